//! Tests of the memory sweep: when it runs, how much it holds, and what it says of bad memory.

use rstest::rstest;
use serde_json::{Value, json};

use crate::support::{WorkDir, could_not_test, on, sim};

const MIB: u64 = 1 << 20;
/// It has just enough arrays to meet the faults of bad memory.
const SMALL: &str = "--case sweep=90,hold-mib=13,pressure=0";

fn swept_mib(report: &Value, gpu: usize) -> f64 {
    report["gpus"][gpu]["sweep"]["bytes"].as_u64().unwrap() as f64 / MIB as f64
}

#[rstest]
#[case("", false)]
#[case("--cell all/*", false)]
#[case("--sweep", true)]
#[case("--cell */sweep", true)]
#[case("--level full --cell all/huge/*", true)]
fn only_the_full_level_and_a_request_have_the_sweep(#[case] options: &str, #[case] is_listed: bool) {
    let outcome = sim(&format!("list --cells {options}")).exits(0);
    assert_eq!(outcome.stdout.lines().any(|cell| cell == "all/huge/sweep"), is_listed, "{outcome}");
}

#[rstest]
#[case("--cell all/small/reported", true)]
#[case("--cell all/small/reported --cell */sweep --filter path=*", true)]
#[case("--cell */sweep --filter sweep=*", false)]
fn a_requested_sweep_that_the_selection_leaves_out_gets_a_note(#[case] selection: &str, #[case] has_note: bool) {
    let outcome = sim(&format!("run --sweep --max-memory 4MiB {selection}")).exits(0);
    assert_eq!(outcome.stdout.contains("Note: no memory was swept"), has_note, "{outcome}");
    assert_eq!(outcome.stdout.contains("the sweep verified"), !has_note, "{outcome}");
}

#[test]
fn it_holds_nine_tenths_of_the_free_memory_which_the_lanes_of_a_gpu_divide() {
    let outcome = on("gpus=1,memory=256MiB,free=140MiB", "run --cell */sweep --lanes 2 --window 1 --json -");
    let report = outcome.exits(0).says("the sweep verified 4").json();
    assert!((120.0..=126.0).contains(&swept_mib(&report, 0)), "{report}");
    let sweep = &report["gpus"][0]["sweep"];
    assert!((sweep["share"].as_f64().unwrap() - swept_mib(&report, 0) / 256.0).abs() < 0.001);
    assert!(sweep["cases_under_pressure"].as_u64().unwrap() > 64, "{sweep}");
}

/// Each sweep has nine tenths of 12 MiB on each GPU, which is cut to whole pairs of blocks.
#[rstest]
#[case::max_memory("gpus=2", "--max-memory 16MiB")]
#[case::exclusive_mode("gpus=2,mode=exclusive", "--max-memory 16MiB")]
#[case::shared_host_memory("gpus=2,integrated", "--max-host-memory 32MiB")]
fn it_keeps_within_a_cap_and_says_that_it_was_small(#[case] machine: &str, #[case] cap: &str) {
    let outcome = on(machine, &format!("run --case sweep=90,pressure=4,lanes=2 {cap} --json -")).exits(0);
    let report = outcome.says("Note: the sweep verified less than half of the memory of GPU 0,1").json();
    assert_eq!([swept_mib(&report, 0), swept_mib(&report, 1)], [10.5; 2]);
}

#[test]
fn a_gpu_that_others_have_filled_is_swept_and_is_no_pass() {
    let outcome = on("gpus=1,free=8MiB", "run --case sweep=90,pressure=0 --window 1 --json -");
    assert!(swept_mib(&could_not_test(outcome, &["GPU 0 is too full for a sweep"]), 0) > 6.0);
}

/// A lane allocates its arena of 16 MiB after it has read the free memory, so that stands in for another process.
#[rstest]
#[case::less_is_enough("free=26MiB", "too full for a sweep", Some(18.0))]
#[case::nothing_is_enough("free=12MiB", "could not allocate even three quarters", None)]
fn memory_that_goes_meanwhile_fails_no_gpu(#[case] free: &str, #[case] words: &str, #[case] mib: Option<f64>) {
    let outcome = on(&format!("gpus=1,{free}"), "run --case sweep=95,pressure=0 --json -");
    let report = could_not_test(outcome, &[words]);
    assert_eq!(report["gpus"][0].get("sweep").map(|_| swept_mib(&report, 0)), mib);
}

/// A second try could take the memory that the other lane has freed, and the two would claim more than there is.
#[test]
fn lanes_that_share_a_gpu_do_not_try_again_with_less() {
    let line = "run --case sweep=95,pressure=0,lanes=2 --json -";
    could_not_test(on("gpus=1,free=12MiB", line), &["could not allocate its memory"]);
    // Here there is room for the blocks of one lane. The lanes race for it, and either or neither may get it.
    let report = on("gpus=1,free=44MiB", line).exits(3).json();
    assert!(report["gpus"][0]["sweep"].is_null() || swept_mib(&report, 0) < 21.0, "{report}");
}

/// What the sweep leaves to each lane is less than the arenas that the ordinary cases need.
#[test]
fn ordinary_cases_that_find_no_room_are_left_out_where_lanes_share_a_gpu() {
    let report = on("gpus=1,memory=256MiB,free=140MiB", "run --cell */sweep --lanes 2 --json -").exits(0).json();
    assert!(swept_mib(&report, 0) >= 120.0, "{report}");
    let cases = report["gpus"][0]["sweep"]["cases_under_pressure"].as_u64().unwrap();
    assert!(cases < 120, "{cases}");
}

#[test]
fn an_exported_sweep_always_has_something_to_check() {
    sim("export --case sweep=90,hold-mib=1,lanes=4,gpus=0").exits(0).says("cuMemcpy2DAsync");
}

#[test]
fn an_aliased_page_names_both_blocks_and_their_addresses() {
    let outcome = sim(&format!("run {SMALL} --inject aliased-page:leg=from-array:times=1 --shrink 0s --json -"));
    let report = outcome.exits(1).says("holds the data of byte 0 of linear block").json();
    assert_eq!(report["failures"][0]["cause"], "aliased");
    assert_eq!(report["gpus"][0]["sweep"], Value::Null);
    let [block] = &report["failures"][0]["bad_blocks"].as_array().unwrap()[..] else { panic!("{report}") };
    assert_eq!([&block["block"], &block["wrong_elements"]], [&json!("linear block 1"), &json!(256)]);
    assert!(block["address"].as_str().unwrap().starts_with("0x"));
    assert!(block["holds_data_of"].as_str().unwrap().starts_with("byte 0 of linear block 2, at address 0x"));
}

#[test]
fn a_stuck_bit_is_named_in_each_bad_block() {
    let report = sim(&format!("run {SMALL} --inject stuck-bit --shrink 0s --json -")).exits(1).says("(bit 5)").json();
    let blocks = report["failures"][0]["bad_blocks"].as_array().unwrap();
    assert!(blocks.len() > 1 && blocks.iter().all(|block| block["bits"] == json!([5]) && block["offset"] == 131072));
}

#[rstest]
fn other_cases_do_not_reach_the_bad_memory(#[values("aliased-page", "stuck-bit")] fault: &str) {
    sim(&format!("run --cell all/medium/copies --inject {fault}")).exits(3).says("never struck");
}

#[test]
fn a_failure_of_an_ordinary_case_fails_the_sweep_and_names_that_case() {
    let outcome = sim("run --case sweep=50,hold-mib=1 --inject drop-memset --shrink 0s").exits(1);
    outcome.says("this is of the case path=").says("which ran while the sweep held 1.0 MiB");
}

#[test]
fn a_failing_sweep_is_shrunk_and_gets_a_reproducer() {
    let work_dir = WorkDir::new();
    let line =
        "run --backend sim --case sweep=90,hold-mib=4,pressure=2 --inject flip-bit --shrink 60s --repro out --json -";
    let report = work_dir.run(line).exits(1).json();
    let kind = &report["failure_kinds"][0];
    assert_eq!(kind["shrunk"]["smallest"], "sweep=90,hold-mib=1,pressure=0,lanes=1,gpus=0");
    assert!(work_dir.read(kind["reproducer"].as_str().unwrap()).contains("cuSurfObjectCreate"));
}

#[test]
fn another_share_is_no_difference_and_the_page_shows_it() {
    let work_dir = WorkDir::new();
    for (name, cap) in [("a", "16MiB"), ("b", "8MiB")] {
        let outputs = format!("--node-name {name} --json {name}.json --html {name}.html");
        work_dir.run(&format!("run --cell */sweep --max-memory {cap} {outputs}")).exits(0);
    }
    assert!(work_dir.read("a.html").contains("the sweep verified 1.0% of its memory"));
    work_dir.run("diff a.json b.json").exits(0);
    work_dir.run("fleet a.json b.json").exits(0).says("2 of 2 nodes passed");
}

#[rstest]
#[case("--case sweep=96", "must be 1 to 95 percent")]
#[case("--case sweep=90,format=u8x1", "does not apply to a sweep")]
#[case("--case pressure=3", "needs `sweep`")]
#[case("--case sweep=90,rounds=9", "a sweep has at most 8")]
#[case("--sweep --duration 1s", "--sweep adds to a level")]
fn bad_requests_are_refused(#[case] options: &str, #[case] words: &str) {
    sim(&format!("run {options}")).exits(2).says(words);
}

#[test]
fn bench_times_the_sweep_against_its_copies_only_if_it_passes() {
    let report = sim("bench --only sweep --size 1MiB --json -").exits(0).json();
    let figures = report["sections"][0]["rows"][0]["figures"].as_array().unwrap();
    let ratio = figures.iter().find(|figure| figure["name"] == "over bare").unwrap()["value"].as_f64().unwrap();
    // On the simulator each step takes about as long, and a pair of blocks has eight besides its two copies.
    assert!((4.0..6.0).contains(&ratio), "{ratio}");
    sim("bench --only sweep --size 1MiB --inject flip-bit").exits(1).says("FAILED");
}
