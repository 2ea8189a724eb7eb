//! Tests the sequences that have the key `with`: on healthy machines, on lacking ones, and on faulty ones.

use rstest::rstest;
use serde_json::json;

use crate::support::{counts, on, sim};

/// The arguments for a few sequences with these further keys.
fn cases(keys: &str) -> String {
    (1..=6).map(|number| format!(" --case sequence={number},threads={},gpus=0,{keys}", number % 2 + 1)).collect()
}

#[test]
fn the_cell_passes_whole_on_a_healthy_machine_and_leaks_nothing() {
    let report = sim("run --devices 0 --json - --cell */mixed-sequences").exits(0).json();
    assert_eq!(counts(&report["totals"]), [60, 0, 0], "{report}");
    assert_eq!(report["problems"], json!([]));
}

#[rstest]
#[case("video", "no-video", "declines a small array of the video format ")]
#[case("video", "api=12040", "the format needs a driver for CUDA 12.")]
#[case("sparse", "no-sparse", "GPU 0 has no sparse arrays")]
#[case("compressible", "no-compression", "GPU 0 has no compressible memory")]
#[case("runtime", "api=13000", "no CUDA runtime was found")]
#[case("ipc,context=created", "api=13000", "primary context")]
fn what_a_machine_lacks_is_a_listed_skip(#[case] extra: &str, #[case] machine: &str, #[case] reason: &str) {
    let report = on(&format!("gpus=1,{machine}"), &format!("run --json - {}", cases(&format!("with={extra}")))).json();
    assert_eq!(counts(&report["totals"]), [0, 0, 6], "{report}");
    assert!(report.to_string().contains(reason), "{report}");
}

#[rstest]
#[case("sparse", "", "drop-mapping")]
#[case("runtime", "", "flat-tail")]
#[case("compressible", ",actions=60", "compressed-zeros")]
#[case("sampling", ",actions=60", "clamp-addresses")]
#[case("peer-memory", ",peer=1", "peer-pool-drop")]
#[case("peer-calls", ",peer=1", "ordinary-peer-drop")]
fn a_fault_fails_sequences_only_with_its_extra(#[case] extra: &str, #[case] keys: &str, #[case] fault: &str) {
    let run = |extra: &str| {
        sim(&format!("run --json - --shrink 0s --inject {fault} {}", cases(&format!("with={extra}{keys}"))))
    };
    run("none").exits(3).says("the injected fault never struck");
    let report = run(extra).exits(1).json();
    assert_eq!(report["failures"][0]["step_kind"], "sequence");
}

#[test]
fn planes_that_share_memory_fail() {
    // Only two of the formats have the third plane that this fault needs.
    let cases: String =
        (1..=24).map(|number| format!(" --case sequence={number},actions=6,with=video,gpus=0")).collect();
    sim(&format!("run --shrink 0s --inject shared-plane {cases}")).exits(1).says("array");
}

#[test]
fn a_failure_shrinks_to_the_extra_that_it_needs() {
    let arguments = "run --inject drop-mapping --case sequence=1,with=video+sparse+runtime,gpus=0";
    sim(arguments).exits(1).says(",with=sparse,keep=");
}
