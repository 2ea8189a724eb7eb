//! Short ways to run the binary on a made-up machine.

use std::process::Command;

use serde_json::Value;

use crate::common::{Outcome, copycheck, standin};

/// A round trip on two lanes, with enough rows for every fault to have something to spoil.
pub const TWO_LANES: &str = "--case extent=100x37,api=2d,lanes=2";

/// Runs a command on a simulator with two GPUs.
pub fn sim(arguments: &str) -> Outcome {
    Outcome::of(&mut copycheck(&format!("{arguments} --backend sim --sim-gpus 2")))
}

/// A command whose driver is the stand-in library, describing this machine.
pub fn command_on(machine: &str, arguments: &str) -> Command {
    let mut command = copycheck(arguments);
    command.arg("--driver-lib").arg(standin()).env("STANDIN_MACHINE", machine);
    command
}

pub fn on(machine: &str, arguments: &str) -> Outcome {
    Outcome::of(&mut command_on(machine, arguments))
}

/// Runs a command on a healthy machine with two GPUs, through the real loader.
pub fn loaded(arguments: &str) -> Outcome {
    on("gpus=2", arguments)
}

/// The passed, failed and skipped cases of a report's totals, GPU or group.
pub fn counts(part: &Value) -> [u64; 3] {
    ["passed", "failed", "skipped"].map(|count| part[count].as_u64().unwrap())
}

/// Asserts that a run with `--json -` could not test, and that its summary and its report both say these words.
#[track_caller]
pub fn could_not_test(outcome: Outcome, words: &[&str]) -> Value {
    let outcome = words.iter().fold(outcome.exits(3), |outcome, words| outcome.says(words));
    let report = outcome.says("INCONCLUSIVE").json();
    assert_eq!(report["verdict"], "inconclusive");
    let problems = report["problems"].to_string();
    assert!(words.iter().all(|words| problems.contains(words)), "{problems}");
    report
}
