//! What `copycheck watch` reads and writes: saved traces, suppression files, its reports, and its exit statuses.

use std::ffi::OsStr;
use std::fs;
use std::os::unix::ffi::OsStrExt;

use rstest::rstest;
use serde_json::{Value, json};

use crate::common::{Outcome, copycheck, standin};
use crate::support::WorkDir;

/// It is after every file of a test was written, so that none counts as changed since.
const STARTED_AT: &str = "2999-01-01T00:00:00Z";
const SOURCE: &str = "void worker(void) {\n\tcuMemAlloc(&buffer, 64);\n}\n";
const INVALID_CONTEXT: u32 = 201;
const SUPPRESS_ALL_HERE: &str = "[[suppress]]\nrule = 'no-context'\nreason = 'known'";

/// The entries of a program that makes one call many times, from `worker` at line 2 of `src/app.c`.
struct Trace(Vec<Value>);

impl Trace {
    fn new() -> Trace {
        let frames = json!([
            {"file": "src/app.c", "line": 2, "function": "worker(int)", "library": "/opt/bin/app", "offset": 16},
            {"file": null, "line": null, "function": "spawn", "library": "/opt/lib/libpool.so.3", "offset": 32},
        ]);
        Trace(vec![
            json!({"format": "copycheck-trace", "version": 1}),
            json!({"Start": {"command": ["./app", "two words"], "started_at": STARTED_AT,
                "driver_library": "libcuda.so.1", "driver_version": "580.1", "sees_kernel_arguments": true}}),
            json!({"Site": {"api": "driver", "runtime_call": null, "frames": frames}}),
            json!({"Process": {"id": 0, "pid": 70, "executable": "/opt/bin/app", "is_forked_after_init": false}}),
        ])
    }

    fn step(mut self, symbol: &str, call: Value, result: u32) -> Trace {
        let event = json!({"thread": 71, "context": null, "call": call, "result": result, "site": 0});
        let step =
            json!({"process": 0, "began_us": 5, "symbol": symbol, "role": "Call", "event": event, "detail": "None"});
        self.0.push(json!({"Step": step}));
        self
    }

    fn correct() -> Trace {
        Trace::new().step("cuInit", json!("Other"), 0)
    }

    /// It allocates twice with no current context.
    fn mistaken() -> Trace {
        let rows = json!({"start": 0, "width": 64, "height": 1, "depth": 1, "pitch": 64, "slice": 64});
        let allocation = json!({"kind": "Device", "rows": rows, "element": 1});
        let call =
            json!({"Allocate": {"memory": {"value": 4096, "generation": 0}, "allocation": allocation, "stream": null}});
        Trace::correct().step("cuMemAlloc_v2", call.clone(), INVALID_CONTEXT).step(
            "cuMemAlloc_v2",
            call,
            INVALID_CONTEXT,
        )
    }

    /// Changes the latest step, which was made in the context with this handle.
    fn with(mut self, context: &Value, detail: Value) -> Trace {
        let step = &mut self.0.last_mut().unwrap()["Step"];
        step["event"]["context"] = context.clone();
        step["detail"] = detail;
        self
    }

    /// It copies one layer of an array to another, which is legal and which drivers are known to get wrong.
    fn hitting_a_defect() -> Trace {
        const LAYERED: u32 = 1;
        let context = json!({"value": 256, "generation": 0});
        let array = json!({"value": 512, "generation": 0});
        let rows = json!({"start": 0, "width": 8, "height": 8, "depth": 2, "pitch": 8, "slice": 64});
        let allocation = json!({"kind": "Array", "rows": rows, "element": 1});
        let array_facts = json!({"extent": [8, 8, 2], "format": 1, "channels": 1, "flags": LAYERED});
        let layer = |z: u64| json!({"memory": array, "start": 0, "at": [0, 0, z], "pitch": 8, "slice": 64});
        let copy = json!({"call": "Plain", "from": layer(0), "to": layer(1), "size": [8, 8, 1]});
        let submit =
            json!({"stream": {"Legacy": context}, "work": {"Copy": copy}, "accesses": [], "returns": "Queued"});
        let copy_facts = json!({"form": "ThreeD", "is_async": false, "is_unified": false, "is_per_thread": false});
        Trace::correct()
            .step("cuCtxCreate_v2", json!({"CreateContext": {"context": context, "gpu": 0}}), 0)
            .step("cuArray3DCreate_v2", json!({"Allocate": {"memory": array, "allocation": allocation}}), 0)
            .with(&context, json!({"Array": array_facts}))
            .step("cuMemcpy3D_v2", json!({"Submit": submit}), 0)
            .with(&context, json!({"Copy": copy_facts}))
    }

    fn ending(mut self, exit: Value, losses: &[&str]) -> Trace {
        self.0.push(json!({"ProcessEnd": 0}));
        self.0.push(json!({"End": {"exit": exit, "elapsed_s": 0.5, "losses": losses}}));
        self
    }

    fn exiting(self, status: i32) -> Trace {
        self.ending(json!({"Code": status}), &[])
    }

    /// A folder that has this as `app.trace`, and the program's source.
    fn saved(self) -> WorkDir {
        let dir = WorkDir::new();
        dir.write("app.trace", self.0.iter().map(|entry| format!("{entry}\n")).collect::<String>());
        dir.write("src/app.c", SOURCE);
        dir
    }
}

/// A folder that has the report of one mistake as `app.json`.
fn with_report() -> WorkDir {
    let dir = Trace::mistaken().exiting(0).saved();
    dir.run("watch --from app.trace --json app.json").exits(1);
    dir
}

#[rstest]
#[case(Trace::correct().exiting(0), 0, "PASS: 0 errors, 0 warnings in 1 call; the program exited with status 0")]
#[case(Trace::mistaken().exiting(0), 1, "FAIL: 1 error, 0 warnings in 3 calls; the program exited with status 0")]
#[case(Trace::correct().exiting(7), 1, "the program exited with status 7")]
#[case(Trace::correct().ending(json!({"Signal": 9}), &[]), 1, "the program was ended by SIGKILL")]
#[case(Trace::new().exiting(0), 3, "INCONCLUSIVE: no CUDA call was seen; the program exited with status 0")]
#[case(Trace::correct().ending(json!({"Code": 0}), &["A ring overflowed."]), 3, "calls may have been missed")]
#[case::cut_short(Trace::correct(), 3, "calls may have been missed; it is not known how the program ended")]
#[case::cut_short_after_an_error(Trace::mistaken(), 1, "FAIL: 1 error")]
fn the_last_line_and_the_status_give_the_verdict(#[case] trace: Trace, #[case] status: i32, #[case] words: &str) {
    let dir = trace.saved();
    let outcome = dir.run("watch --from app.trace --json app.json").exits(status);
    assert!(outcome.stdout.lines().last().unwrap().contains(words), "{outcome}");
    assert_eq!(dir.run("report app.json").exits(status).stdout, outcome.stdout);
}

#[test]
fn a_finding_reads_like_a_message_of_a_compiler() {
    let dir = with_report();
    dir.edit("app.json", "worded.json", |report| {
        let finding = &mut report["findings"][0];
        finding["message"] = json!("no context is current");
        finding["fix"] = json!("bind one");
        finding["scenario"] = json!("no-context-calls");
        finding["related"] = json!([{"label": "it was unbound here", "location": "reset in libx.so", "frames": []}]);
        report["notes"] = json!([]);
        report["unobserved"] = json!([{"symbol": "cuMemcpyNew", "location": "app.c:9", "count": 2}]);
    });
    let expected = "\
error[no-context]: no context is current
 --> src/app.c:2:5
  |
2 |     cuMemAlloc(&buffer, 64);
  |     ^^^^^^^^^^^^^^^^^^^^^^^^
  |
  = call: cuMemAlloc, on thread 71 of process 70, 2 times
  = in: worker(int) at src/app.c:2
  = from: spawn in /opt/lib/libpool.so.3
note: it was unbound here
 --> reset in libx.so
  = fix: bind one
  = see: copycheck lab run no-context-calls

Unobserved: cuMemcpyNew was called 2 times, first at app.c:9, and not checked.
FAIL: 1 error, 0 warnings in 3 calls; the program exited with status 0
";
    assert_eq!(dir.run("report worded.json").exits(1).stdout, expected);
}

#[test]
fn a_line_is_shown_only_from_a_regular_file_that_has_not_changed() {
    let dir = with_report();
    dir.edit("app.json", "old.json", |report| report["started_at"] = json!("2001-01-01T00:00:00Z"));
    dir.run("report old.json").exits(1).says("--> src/app.c:2").never_says("&buffer").never_says("-g");

    fs::remove_file(dir.path("src/app.c")).unwrap();
    Outcome::of(std::process::Command::new("mkfifo").arg(dir.path("src/app.c"))).exits(0);
    dir.run("report app.json").exits(1).says("--> src/app.c:2");

    dir.edit("app.json", "bare.json", |report| report["findings"][0]["frames"][0]["line"] = Value::Null);
    dir.run("report bare.json").exits(1).says("Compile with -g");
}

#[test]
fn text_from_a_trace_or_a_source_stays_text() {
    let odd = "\u{1b}[2J<script>\nPASS";
    let mut trace = Trace::mistaken().ending(json!({"Code": 0}), &[odd]);
    trace.0[1]["Start"]["command"] = json!([odd]);
    trace.0[2]["Site"]["frames"][0]["function"] = json!(odd);
    let dir = trace.saved();
    dir.write("src/app.c", "\n\u{1b}[2J \u{202e}漢\r\n");
    let text = dir.run("watch --from app.trace --html app.html --junit app.xml").exits(1).says("漢").stdout;
    assert!(!text.contains(['\u{1b}', '\u{202e}']) && !text.contains("\nPASS"), "{text}");
    for file in ["app.html", "app.xml"].map(|name| dir.read(name)) {
        assert!(file.contains("&lt;script") && !file.contains("<script"), "{file}");
        assert!(!file.contains(['\u{1b}', '漢']), "{file}");
    }
}

#[test]
fn the_timeline_has_threads_streams_marks_and_gaps() {
    let dir = with_report();
    dir.edit("app.json", "long.json", |report| {
        let call = |number: u64, thread: u32, stream: Option<&str>| {
            json!({"number": number, "began_us": number, "pid": 70, "thread": thread, "stream": stream,
                "call": "cuMemcpy", "location": "app.c:2", "error": null})
        };
        report["calls_seen"] = json!(2000);
        report["findings"][0]["call_number"] = json!(1503);
        report["timeline"] = json!([call(1, 71, None), call(2, 72, Some("stream 5")), call(1503, 71, None)]);
    });
    dir.run("report long.json --html long.html").exits(1);
    let page = dir.read("long.html");
    for part in [">thread 71<", ">thread 72<", ">stream 5<", "1,500 calls not shown", "497 calls not shown"] {
        assert!(page.contains(part), "{part}");
    }
    assert!(page.contains(r##"href="#call-1503""##) && page.contains(r#"id="call-1503" class="marked fail""#));
    assert_eq!(page.matches("class=\"marked").count(), 1);
}

#[test]
fn the_timeline_keeps_the_ends_of_stream_names_and_locations() {
    let dir = with_report();
    let streams = ["default stream of thread 4000001", "default stream in context 0x100000000000010"];
    dir.edit("app.json", "long.json", |report| {
        let call = |number: u64, stream: &str| {
            json!({"number": number, "began_us": number, "pid": 4_000_000 + number, "thread": 71, "stream": stream,
                "call": "cuMemcpy", "location": "földer/".repeat(20) + "app.c:1234", "error": "CUDA_ERROR_UNKNOWN"})
        };
        report["calls_seen"] = json!(2);
        report["findings"][0]["call_number"] = json!(1);
        report["timeline"] = json!([call(1, streams[0]), call(2, streams[1])]);
    });
    dir.run("report long.json --html long.html").exits(1);
    let page = dir.read("long.html");
    for stream in streams {
        assert!(page.contains(&format!("{stream}<title>")), "{stream}");
    }
    assert_eq!(page.matches("/app.c:1234</tspan> <tspan class=\"refused\">").count(), 2);
    assert!(page.contains("not at its repeats"));
}

#[test]
fn a_known_defect_is_a_warning_that_can_be_suppressed_by_the_name_that_it_shows() {
    let dir = Trace::hitting_a_defect().exiting(0).saved();
    let outcome = dir.run("watch --from app.trace --json -").exits(0).says("known driver defect").says("1 warning");
    dir.write("s.toml", format!("[[suppress]]\nrule = {}\nreason = 'known'", outcome.json()["findings"][0]["rule"]));
    dir.run("watch --from app.trace --suppress s.toml").exits(0).says("0 warnings, 1 suppressed");
}

#[test]
fn a_suppression_of_one_caller_leaves_the_defect_warning_of_another() {
    let mut trace = Trace::hitting_a_defect();
    let mut site = trace.0[2].clone();
    site["Site"]["frames"][1]["function"] = json!("other");
    let mut copy = trace.0.last().unwrap().clone();
    copy["Step"]["event"]["site"] = json!(1);
    trace.0.extend([site, copy]);
    let dir = trace.exiting(0).saved();
    dir.write("s.toml", "[[suppress]]\nfunction = 'spawn'\nreason = 'known'");
    dir.run("watch --from app.trace --suppress s.toml").exits(0).says("1 warning, 1 suppressed");
}

#[test]
fn other_commands_know_the_report_for_what_it_is() {
    let dir = with_report();
    let report: Value = serde_json::from_str(&dir.read("app.json")).unwrap();
    assert_eq!((&report["kind"], &report["schema_version"]), (&json!("watch"), &json!(1)));
    dir.run("diff app.json app.json").exits(2).says("comes from `watch`, where the report of a `run` is needed");
    dir.run("fleet .").exits(2).says("comes from `watch`");
    dir.run("watch --from app.json").exits(2).says("is not a copycheck trace");
    dir.edit("app.json", "edited.json", |report| report["verdict"] = json!("pass"));
    dir.run("report edited.json").exits(2).says("its verdict does not follow");
}

#[rstest]
#[case("rule = 'NO-CONTEXT'", true)]
#[case("rule = 'unordered'", false)]
#[case("location = 'app.c'", true)]
#[case("location = 'src/app.c:2'", true)]
#[case("location = 'app.c:20'", false)]
#[case("location = 'pp.c'", false)]
#[case("function = 'worker'", true)]
#[case("function = 'work'", false)]
#[case::a_caller("library = 'libpool.so*'", true)]
#[case::two_frames("function = 'spawn'\nlocation = '*.c'", true)]
#[case::one_key_differs("function = 'spawn'\nlibrary = 'libother*'", false)]
fn a_suppression_covers_what_matches_all_its_keys(#[case] keys: &str, #[case] is_covered: bool) {
    let dir = Trace::mistaken().exiting(0).saved();
    dir.write("s.toml", format!("\u{feff}[[suppress]]\r\n{keys}\r\nReason = 'known'\r\n"));
    let outcome = dir.run("watch --from app.trace --suppress s.toml --json -");
    let lengths = ["findings", "suppressed"].map(|list| outcome.json()[list].as_array().map(Vec::len));
    if is_covered {
        outcome
            .exits(0)
            .says("Suppressed 1 finding: known")
            .says("PASS: 0 errors, 0 warnings, 1 suppressed in 3 calls");
        assert_eq!(lengths, [Some(0), Some(1)]);
    } else {
        outcome.exits(1).says("Unused suppression");
        assert_eq!(lengths, [Some(1), Some(0)]);
    }
}

#[rstest]
#[case(Trace::mistaken().exiting(1), 1)]
#[case(Trace::mistaken().ending(json!({"Code": 0}), &["A ring overflowed."]), 3)]
#[case(Trace::mistaken(), 3)]
#[case(Trace::new().exiting(0), 3)]
fn a_suppression_hides_nothing_but_findings(#[case] trace: Trace, #[case] status: i32) {
    let dir = trace.saved();
    dir.write("s.toml", SUPPRESS_ALL_HERE);
    dir.run("watch --from app.trace --suppress s.toml").exits(status).never_says("error[");
}

#[rstest]
#[case("", "the file is empty")]
#[case("version = 2", "this copycheck reads version 1")]
#[case("[[supress]]", "did you mean `suppress`?")]
#[case(
    "[[suppress]]\nrule = 'no-contxt'\nreason = 'x'",
    "s.toml:2:8: unknown rule `no-contxt`; did you mean `no-context`?"
)]
#[case("[[suppress]]\nfuncton = 'f'\nreason = 'x'", "did you mean `function`?")]
#[case("[[suppress]]\nfunction = 'f'", "`reason` is missing")]
#[case("[[suppress]]\nfunction = 'f'\nreason = ' '", "the reason is empty")]
#[case("[[suppress]]\nfunction = '[f'\nreason = 'x'", "unclosed character class")]
#[case("[[suppress]]\nreason = 'x'", "would suppress every finding")]
#[case("[[suppress]]\nlocation = '*:*'\nlibrary = '{a,*}'\nreason = 'x'", "would suppress every finding")]
fn a_bad_suppression_file_is_refused_before_the_program_runs(#[case] text: &str, #[case] words: &str) {
    let dir = WorkDir::new();
    dir.write("s.toml", text);
    dir.run("watch --suppress s.toml -- touch ran").exits(2).says(words);
    assert!(!dir.path("ran").exists());
}

#[rstest]
#[case(include_str!("../fixtures/v1/suppressions.toml"), 0)]
#[case(include_str!("../../examples/suppressions.toml"), 1)]
fn the_published_suppression_files_are_read(#[case] text: &str, #[case] status: i32) {
    let dir = Trace::mistaken().exiting(0).saved();
    dir.write("s.toml", text);
    dir.run("watch --from app.trace --suppress s.toml").exits(status).says("Unused suppression");
}

#[rstest]
#[case("", "<PROGRAM>")]
#[case("--from app.trace -- touch ran", "cannot be used with")]
#[case("--from app.trace --trace other", "cannot be used with")]
#[case("--from missing", "the file does not exist")]
#[case("--from app.trace --json app.trace", "would replace app.trace")]
#[case("--suppress s.toml --trace s.toml -- touch ran", "would replace s.toml")]
#[case("--trace bin/job -- ./bin/job", "would replace ./bin/job")]
#[case::found_through_the_path("--html bin/job -- job", "would replace bin/job")]
#[case::an_argument("--json bin/job -- sh bin/job", "would replace bin/job")]
#[case("--json out --trace out -- touch ran", "would both go to out")]
#[case("--trace - -- touch ran", "cannot go to standard output")]
#[case("--trace nowhere/t -- touch ran", "its folder does not exist")]
fn bad_usage_runs_nothing(#[case] arguments: &str, #[case] words: &str) {
    let dir = Trace::correct().exiting(0).saved();
    dir.write("s.toml", SUPPRESS_ALL_HERE);
    dir.write("bin/job", "touch ran");
    dir.run(&format!("PATH=bin:/usr/bin:/bin watch {arguments}")).exits(2).says(words);
    assert!(!dir.path("ran").exists());
}

#[rstest]
#[case::missing("-- ./missing", 2)]
#[case::not_executable("-- src/app.c", 2)]
#[case::no_driver("--driver-lib missing.so -- true", 3)]
fn a_failed_start_keeps_an_earlier_trace(#[case] arguments: &str, #[case] status: i32) {
    let dir = Trace::correct().exiting(0).saved();
    let before = dir.read("app.trace");
    dir.run(&format!("watch --trace app.trace {arguments}")).exits(status).never_says("INCONCLUSIVE");
    assert_eq!(dir.read("app.trace"), before);
}

#[test]
fn a_live_program_keeps_its_output_and_arguments_and_its_trace_gives_the_same_report() {
    let dir = WorkDir::new();
    let mut command = copycheck("watch --trace app.trace --driver-lib");
    command.arg(standin()).args(["--", "printf", "%s%s", "--json"]).arg(OsStr::from_bytes(b"\xff"));
    let output = command.current_dir(dir.path("")).output().unwrap();
    assert_eq!(output.stdout, b"--json\xff");
    let live = Outcome::from(output).exits(3).says("no CUDA call was seen");
    assert_eq!(dir.run("watch --from app.trace").exits(3).stdout, live.stderr);
}

#[test]
fn a_trace_reaches_its_file_while_the_program_is_silent() {
    let dir = WorkDir::new();
    dir.write("wait.sh", "for _ in $(seq 600); do grep -qs Start app.trace && exit; sleep 0.1; done; exit 1");
    dir.run("watch --trace app.trace -- sh wait.sh").exits(3).says("exited with status 0");
}

#[test]
fn a_full_disk_costs_the_trace_but_not_the_report() {
    let dir = WorkDir::new();
    let outcome = dir.run("watch --trace /dev/full --json app.json -- false").exits(1);
    outcome.says("cannot write the whole trace to /dev/full: No space left").says("exited with status 1");
    dir.run("report app.json").exits(1);
}
