//! The lab's built-in scenarios as tests: which there are, where they may run, and what each must show.

use std::env;

use crate::common::{Outcome, copycheck};
use crate::machine::{Machine, is_profile};
use crate::test::passing_report;

pub const VARIANTS: [&str; 2] = ["mistake", "fixed"];

pub fn scenarios() -> Result<Vec<String>, String> {
    let outcome = Outcome::of(&mut copycheck("lab list"));
    let names: Vec<String> =
        outcome.stdout.lines().filter_map(|line| line.split_whitespace().next()).map(str::to_owned).collect();
    if outcome.code == Some(0) && !names.is_empty() {
        Ok(names)
    } else {
        Err(format!("`copycheck lab list`: {outcome}"))
    }
}

/// Mistakes can log Xid errors, so only the `lab` profile lets them reach a real GPU.
pub fn is_allowed(machine: Machine, variant: &str) -> bool {
    machine != Machine::Cuda || variant == "fixed" || is_profile("lab")
}

/// Whether one of the two GPUs that the lab would take admits a single context, where scenarios need several.
pub fn is_shut_out() -> bool {
    let devices = Outcome::of(&mut Machine::Cuda.command("devices --json -")).json();
    let list = env::var("COPYCHECK_DEVICES").ok();
    let is_named = |list: &String, ordinal| list.split(',').any(|named| named.trim().parse().ok() == ordinal);
    let gpus = devices["gpus"].as_array().into_iter().flatten();
    let selected = gpus.filter(|gpu| list.as_ref().is_none_or(|list| is_named(list, gpu["ordinal"].as_u64())));
    selected.take(2).any(|gpu| gpu["compute_mode"] == "exclusive")
}

pub fn run(machine: Machine, scenario: &str, variant: &str) -> Result<(), String> {
    if !is_allowed(machine, variant) {
        return Err("a mistake can log Xid errors, so it runs on a GPU only with `--profile lab`".to_owned());
    }
    let mut command = machine.command("lab run --json -");
    let report = passing_report(machine, command.args(["--variant", variant, "--", scenario]))?;
    let (result, others) = (&report["scenarios"][0], &report["scenarios"][1]);
    match result["trials"].as_array().map(Vec::as_slice) {
        Some([trial]) if trial["variant"] == variant && result["name"] == scenario && others.is_null() => Ok(()),
        _ => Err(format!("the report is not of the {variant} variant of {scenario} alone")),
    }
}
