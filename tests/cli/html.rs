//! The HTML page of a run, a diff and a fleet.

use std::fs;
use std::path::Path;

use rstest::rstest;
use serde_json::{Value, json};
use tempfile::TempDir;

use crate::common::{Outcome, copycheck};
use crate::support::TWO_LANES;

const PEERS: &str = "--cell all/small/peers";
const TIMED: &str = "--cell gpu?/large/bandwidth";
/// Text that would run a script if a page did not escape it.
const MARKUP: &str = "\"'><script>alert(1)</script><img/src=x>";

/// A folder in which commands run on the simulator and leave their files.
struct Folder(TempDir);

/// A page's body, known to be self-contained and to start with its verdict.
struct Page(String);

impl Folder {
    fn new() -> Folder {
        Folder(tempfile::tempdir().unwrap())
    }

    fn write(&self, name: &str, text: impl ToString) {
        fs::write(self.0.path().join(name), text.to_string()).unwrap();
    }

    fn read(&self, name: impl AsRef<Path>) -> String {
        fs::read_to_string(self.0.path().join(name)).unwrap()
    }

    fn json(&self, name: &str) -> Value {
        serde_json::from_str(&self.read(name)).unwrap()
    }

    /// Runs a command, which must exit with `code`, and gives the page that it wrote.
    #[track_caller]
    fn page(&self, arguments: &str, code: i32) -> Page {
        Outcome::of(copycheck(&format!("{arguments} --html page.html")).current_dir(&self.0)).exits(code);
        Page::new(&self.read("page.html"))
    }

    /// The same for a run on two simulated GPUs.
    #[track_caller]
    fn run(&self, arguments: &str, code: i32) -> Page {
        self.page(&format!("run --backend sim --sim-gpus 2 {arguments}"), code)
    }

    /// The page of a result after an edit, which must leave it one that can be opened.
    #[track_caller]
    fn edited(&self, result: &Value) -> Page {
        self.write("edited.json", result);
        let outcome = Outcome::of(copycheck("report edited.json --html edited.html").current_dir(&self.0));
        assert!(matches!(outcome.code, Some(0 | 1 | 3)), "{outcome}");
        Page::new(&self.read("edited.html"))
    }
}

impl Page {
    #[track_caller]
    fn new(text: &str) -> Page {
        let (head, body) = text.split_once("<body").unwrap();
        assert!(head.starts_with("<!DOCTYPE html>") && !head.contains("url(") && !head.contains("@import"));
        for tag in text.split('<').skip(1).map(|rest| rest.split('>').next().unwrap()) {
            let name = tag.split(' ').next().unwrap();
            assert!(!["script", "link", "img", "iframe", "object", "embed"].contains(&name), "<{tag}>");
            assert!(!tag.contains(" src=\""), "<{tag}>");
            if let Some((_, target)) = tag.split_once(" href=\"") {
                let id = target.strip_prefix('#').unwrap().split('"').next().unwrap();
                assert!(body.contains(&format!(" id=\"{id}\"")), "<{tag}> leads nowhere");
            }
        }
        let body = body.split_once('>').unwrap().1;
        assert!(body.starts_with("<header class=\"verdict "), "{body}");
        Page(body.to_owned())
    }

    /// The class and the words of the verdict.
    fn verdict(&self) -> [&str; 2] {
        [between(&self.0, "verdict ", "\""), between(between(&self.0, "<h1", "/h1>"), ">", "<")]
    }

    /// What stands before the first section.
    fn top(&self) -> &str {
        between(&self.0, "<header", "<nav>")
    }

    #[track_caller]
    fn section(&self, id: &str) -> &str {
        between(&self.0, &format!("<section id=\"{id}\">"), "</section>")
    }
}

#[track_caller]
fn between<'a>(text: &'a str, start: &str, end: &str) -> &'a str {
    let Some((_, rest)) = text.split_once(start) else { panic!("`{start}` is not in {text}") };
    rest.split_once(end).unwrap().0
}

#[track_caller]
fn assert_has(text: &str, parts: &[&str]) {
    for part in parts {
        assert!(text.contains(part), "`{part}` is not in {text}");
    }
}

/// Changes every value in a result, given the key that it is under.
fn rewrite(value: &mut Value, key: &str, change: &impl Fn(&str, &mut Value)) {
    match value {
        Value::Object(fields) => {
            for (key, field) in fields {
                rewrite(field, key, change);
            }
        }
        Value::Array(items) => {
            for item in items {
                rewrite(item, key, change);
            }
        }
        _ => {}
    }
    change(key, value);
}

/// A failing result of each kind, with cells, pairs and bandwidths.
struct FailingResults {
    run: Value,
    diff: Value,
    fleet: Value,
}

impl FailingResults {
    fn all(self) -> [Value; 3] {
        [self.run, self.diff, self.fleet]
    }
}

/// Also leaves the reports `good.json` and `bad.json` in the folder.
fn failing_results(folder: &Folder) -> FailingResults {
    folder.run(&format!("{PEERS} {TIMED} --node-name a --run-id 7 --json good.json"), 0);
    folder.run(&format!("{PEERS} {TIMED} --node-name b --run-id 7 --inject peer-zeros --shrink 0s --json bad.json"), 1);
    folder.page("diff good.json bad.json --json diff.json", 1);
    folder.page("fleet good.json bad.json --json fleet.json", 1);
    FailingResults { run: folder.json("bad.json"), diff: folder.json("diff.json"), fleet: folder.json("fleet.json") }
}

#[test]
fn a_passing_run_shows_its_cells_pairs_speeds_and_machine() {
    let page = Folder::new().run(&format!("{PEERS} {TIMED} --node-name gpu-17"), 0);
    assert_eq!(page.verdict(), ["pass", "PASS"]);
    assert_has(page.top(), &["SIMULATOR", "gpu-17", "a chosen part of the matrix only"]);
    assert_has(page.section("matrix"), &["all/small/peers: ", "gpu1/large/bandwidth: ", "as --cell takes them"]);
    assert_eq!(page.section("peer-pairs").matches("✓ ok").count(), 2);
    assert_has(page.section("bandwidth"), &["<svg", "On the device", "Host link, pinned", "come from a table"]);
    assert_has(page.section("machine"), &["0000:20:00.0", "class=\"unknown\""]);
    assert!(!page.0.contains("id=\"failures\""));
}

#[test]
fn a_failure_has_its_picture_evidence_and_replay() {
    let folder = Folder::new();
    let page = folder.run(&format!("{TWO_LANES} --inject swap-rows:gpu=1 --json run.json"), 1);
    assert_eq!(page.verdict(), ["fail", "FAIL"]);
    assert_has(page.section("matrix"), &["✓ GPU 0", "✕ GPU 1", "named: 0 passed, 1 failed"]);
    let mut report = folder.json("run.json");
    let replay = format!("<code>{}</code>", report["failures"][0]["replay"].as_str().unwrap());
    assert_has(page.section("failures"), &["rows-swapped", "<path class=\"partly\"", "200 of 3,700 elements", &replay]);
    assert_has(page.section("failures"), &["<pre><span>path=", "\n</span><span>wrong  200 of"]);

    report["failures"][0]["damage"] = Value::Null;
    assert_has(folder.edited(&report).section("failures"), &["No picture", &replay]);
}

#[test]
fn a_health_check_is_called_one_and_offers_no_cells_to_select() {
    let page = Folder::new().page("check --backend sim --sim-gpus 1 --deadline 5m --node-name gpu-17", 0);
    assert_has(page.top(), &["copycheck check on gpu-17"]);
    assert_has(page.section("matrix"), &["/check/"]);
    assert!(!page.section("matrix").contains("--cell"));
}

#[test]
fn every_listed_failure_stands_under_its_kind() {
    let folder = Folder::new();
    let mut report = failing_results(&folder).run;
    let kinds = report["failure_kinds"].as_array().unwrap().clone();
    // This kind stands for several steps, and so is not named as its failures are.
    let linear = kinds.iter().find(|kind| kind["step"] == "linear copy").unwrap();
    let page = folder.edited(&report);
    let count = |part: &str| page.section("failures").matches(part).count();
    assert_eq!(count("class=\"kind\""), kinds.len());
    assert_eq!(count("<article"), report["failures"].as_array().unwrap().len());

    // Two MIG instances can each bring the same kind.
    report["failure_kinds"] = json!([linear, linear]);
    assert_has(
        folder.edited(&report).section("failures"),
        &[&format!("✕ {} cases", 2 * linear["count"].as_u64().unwrap())],
    );
}

#[test]
fn a_run_that_proves_too_little_says_why_and_is_not_green() {
    let folder = Folder::new();
    let page = folder.run(&format!("{TWO_LANES} --expect-gpus 8 --json run.json"), 3);
    assert_eq!(page.verdict(), ["doubt", "INCONCLUSIVE"]);
    assert_has(page.top(), &["Could not test", folder.json("run.json")["problems"][0].as_str().unwrap()]);

    folder.run(&format!("{TWO_LANES} --json run.json"), 0);
    let mut report = folder.json("run.json");
    report["interrupted"] = json!(true);
    report["verdict"] = json!("inconclusive");
    let page = folder.edited(&report);
    assert_eq!(page.verdict(), ["doubt", "INCONCLUSIVE"]);
    assert_has(page.top(), &["was interrupted"]);
    assert_has(&folder.read("edited.html"), &["<body class=\"unproven\">"]);
}

#[test]
fn what_is_waived_never_looks_passed() {
    let folder = Folder::new();
    folder.write("waivers.toml", "[[waiver]]\ncell = \"*/peers\"\nreason = \"<b>IOMMU</b> is on\"");
    let page = folder.run(&format!("{PEERS} --inject peer-zeros --waivers waivers.toml --json run.json"), 0);
    assert_eq!(page.verdict(), ["waived", "PASS WITH WAIVERS"]);
    assert_has(page.section("waivers"), &["&lt;b&gt;IOMMU&lt;/b&gt; is on"]);
    // The fault spoils the copies in one direction only.
    assert_eq!(["◆ waived", "✓ ok"].map(|state| page.section("peer-pairs").matches(state).count()), [1, 1]);
    assert!(!page.section("matrix").contains("tile pass"));
    assert_eq!(folder.page("fleet run.json", 0).verdict(), ["waived", "PASS WITH WAIVERS"]);
    assert_eq!(folder.page("diff run.json run.json", 0).verdict()[0], "waived");
}

#[test]
fn a_diff_marks_the_cells_and_pairs_that_changed() {
    let folder = Folder::new();
    let diff = failing_results(&folder).diff;
    let page = folder.edited(&diff);
    assert_eq!(page.verdict(), ["fail", "SAME DRIVER, REGRESSION"]);
    assert_has(page.top(), &["SIMULATOR", "the later run had the fault peer-zeros injected"]);
    assert_has(page.section("new-failures"), &["copycheck run --case"]);
    assert_has(between(page.section("matrix"), "tile fail changed", "</div>"), &["all/small/peers", "Δ was"]);
    assert_has(between(page.section("peer-pairs"), "Before", "After"), &["✓ ok"]);
    assert_has(between(page.section("peer-pairs"), "After", "</table>"), &["✕ FAIL"]);

    let same = folder.page("diff good.json good.json", 0);
    assert_eq!(same.verdict(), ["plain", "SAME DRIVER, NO REGRESSION"]);
    assert!(!same.section("matrix").contains('Δ'));
    assert_eq!(folder.page("diff bad.json bad.json", 0).verdict(), ["doubt", "SAME DRIVER, STILL FAILING"]);
}

#[test]
fn a_diff_draws_a_slowdown_against_its_noise_and_says_why_it_cannot_compare() {
    let folder = Folder::new();
    folder.run(&format!("{TIMED} --json fast.json"), 0);
    folder.run(&format!("{TIMED} --inject slow-copy:gpu=1 --json slow.json"), 0);
    let page = folder.page("diff fast.json slow.json --max-slowdown 10", 1);
    assert_has(page.section("slowdowns"), &["GPU 1, device to device", "past the limit"]);
    assert_has(
        page.section("bandwidth"),
        &["GPU 1</span><svg class=\"slower\"", "class=\"noise\"", "class=\"before\""],
    );
    assert!(!page.section("bandwidth").contains("GPU 0</span><svg class=\"slower\""));

    folder.run(&format!("{TWO_LANES} --json other.json"), 0);
    let page = folder.page("diff fast.json other.json", 3);
    assert_eq!(page.verdict(), ["doubt", "CANNOT COMPARE"]);
    assert_has(page.top(), &["--cell was"]);
}

#[test]
fn a_fleet_maps_its_nodes_and_names_those_that_need_a_look() {
    let folder = Folder::new();
    failing_results(&folder);
    folder.write("nodes.txt", "a\nb\nc\n");
    folder.write("cut.json", "{");
    let page = folder.page("fleet good.json bad.json cut.json --expect-nodes nodes.txt", 1);
    assert_eq!(page.verdict(), ["fail", "FAIL"]);
    assert_has(page.top(), &["SIMULATOR", "Unreadable reports", "cut.json"]);
    assert_has(page.section("nodes"), &["a: passing", "b: failing", "c: silent"]);
    assert_has(page.section("failing-nodes"), &["<b>b</b>", "copycheck run --case"]);
    assert_has(page.section("silent-nodes"), &["<b>c</b>", "it has no report"]);
    assert_has(page.section("failures"), &["b, GPU ", "<svg"]);
    assert_has(page.section("matrix-of-each-group"), &["2 x Simulated GPU", "all/small/peers: ", "✕ FAIL"]);
    assert_has(page.section("bandwidth"), &["Group 1", "come from a table"]);

    assert_eq!(folder.page("fleet good.json", 0).verdict(), ["pass", "PASS"]);
    assert_eq!(folder.page("fleet good.json --expect-nodes nodes.txt", 3).verdict(), ["doubt", "INCONCLUSIVE"]);
}

#[test]
fn a_thousand_failing_nodes_make_a_page_of_bounded_size() {
    let folder = Folder::new();
    let mut fleet = failing_results(&folder).fleet;
    let failing = fleet["nodes"][1].take();
    let node = |number: u32| {
        let mut node = failing.clone();
        node["name"] = json!(format!("node-{number}"));
        node
    };
    fleet["nodes"] = (0..1000).map(node).collect();
    let page = folder.edited(&fleet);
    assert_has(page.section("failing-nodes"), &["node-0, ", "node-999"]);
    assert_has(page.section("failures"), &["This page leaves out"]);
    assert!(page.0.len() < 2 << 20, "{} bytes", page.0.len());
}

#[test]
fn text_from_a_file_stays_text() {
    let folder = Folder::new();
    // The values under these keys are parsed, so a file with markup in one would be refused.
    let parsed_keys = [
        "kind",
        "verdict",
        "backend",
        "level",
        "started_at",
        "cause",
        "route",
        "state",
        "compute_mode",
        "before",
        "cleared",
        "after",
        "module",
        "iommu",
        "step_kind",
        "problem_kinds",
        "warning_kinds",
        "ending",
        "causes",
        "concern",
        "problem",
    ];
    for mut result in failing_results(&folder).all() {
        rewrite(&mut result, "", &|key, value| {
            let is_copy_kind = key == "kind" && value.as_str().is_some_and(|kind| kind.contains(" to "));
            if let Value::String(text) = value
                && (is_copy_kind || !parsed_keys.contains(&key))
            {
                *text += &format!("{MARKUP}\u{202e}");
            }
        });
        let page = folder.edited(&result).0;
        assert!(page.matches("&quot;'&gt;&lt;script&gt;").count() > 20);
        assert!(!page.contains("<img") && !page.contains("\"'>") && !page.contains('\u{202e}'));
    }
}

#[rstest]
#[case::nothing(json!([]), 0, 0.0)]
#[case::ragged(json!(["", "é#", "#".repeat(100_000)]), u64::MAX, f64::MAX)]
#[case::tall(json!(vec!["#"; 10_000]), u64::MAX, f64::MIN_POSITIVE)]
fn odd_numbers_and_maps_still_make_a_page(#[case] map: Value, #[case] count: u64, #[case] speed: f64) {
    let folder = Folder::new();
    for mut result in failing_results(&folder).all() {
        rewrite(&mut result, "", &|key, value| match key {
            "count" | "total" | "cell" | "elements_read" | "bytes" | "cases" | "memory" if value.is_u64() => {
                *value = json!(count)
            }
            _ if value.is_f64() && key != "elapsed_s" => *value = json!(speed),
            _ => {}
        });
        let pointers = ["/failures/0/damage/map", "/after/failures/0/damage/map", "/nodes/1/failures/0/damage/map"];
        let pointer = pointers.into_iter().find(|pointer| result.pointer(pointer).is_some()).unwrap();
        *result.pointer_mut(pointer).unwrap() = map.clone();
        let page = folder.edited(&result);
        assert_eq!(page.verdict()[0], "fail");
        assert!(page.0.len() < 1 << 20 && !page.0.contains("NaN%") && !page.0.contains("inf%"));
    }
}
