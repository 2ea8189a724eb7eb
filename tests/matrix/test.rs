//! The kinds of test, their names, and what each must show to pass.

use std::collections::BTreeSet;
use std::env;
use std::fmt::{self, Display, Formatter};
use std::process::Command;
use std::sync::Mutex;

use serde_json::Value;

use crate::common::Outcome;
use crate::error::TestError;
use crate::harness::{CHECKS, Check};
use crate::lab::{self, Variant};
use crate::machine::{EXTRA_RUNS, ExtraRun, Machine, selected_devices};

const EVERY_GPU_NAME: &str = "every_gpu_has_a_cell";
const LISTING_FAILED_NAME: &str = "cells_can_be_listed";

pub enum Test {
    /// Runs one cell, which is a group of cases that `copycheck list --cells` names.
    Cell { machine: Machine, cell: String },
    /// Runs one variant of one of the lab's built-in scenarios.
    Lab { machine: Machine, scenario: String, variant: Variant },
    /// Fails if no cell uses some real GPU. No cell would notice that, as each checks only its own GPUs.
    EveryGpu,
    /// Makes the run that one of [`EXTRA_RUNS`] asks for.
    Extra(&'static ExtraRun),
    /// Takes the place of a machine's cells if they could not be listed, and always fails.
    ListingFailed(Machine),
    /// Tests this test program itself.
    Harness(&'static Check),
}

impl Display for Test {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        match self {
            Test::Cell { machine, cell } => write!(f, "{machine}::{}", cell.replace('/', "::")),
            Test::Lab { machine, scenario, variant } => write!(f, "{machine}::lab::{scenario}::{variant}"),
            Test::EveryGpu => write!(f, "cuda::{EVERY_GPU_NAME}"),
            Test::Extra(run) => write!(f, "cuda::{}", run.test_name),
            Test::ListingFailed(machine) => write!(f, "{machine}::{LISTING_FAILED_NAME}"),
            Test::Harness(check) => write!(f, "harness::{}", check.name),
        }
    }
}

impl Test {
    /// Parses a name that `Display` wrote. It does not check that a cell or a scenario exists; running the test does.
    pub fn from_name(name: &str) -> Option<Test> {
        let (prefix, rest) = name.split_once("::")?;
        if prefix == "harness" {
            return CHECKS.iter().find(|check| check.name == rest).map(Test::Harness);
        }
        let machine = Machine::from_name(prefix)?;
        if let Some((scenario, variant)) = rest.strip_prefix("lab::").and_then(|rest| rest.rsplit_once("::")) {
            return Some(Test::Lab { machine, scenario: scenario.to_owned(), variant: variant.parse().ok()? });
        }
        if rest.contains("::") {
            return Some(Test::Cell { machine, cell: rest.replace("::", "/") });
        }
        match (machine, rest) {
            (_, LISTING_FAILED_NAME) => Some(Test::ListingFailed(machine)),
            (Machine::Cuda, EVERY_GPU_NAME) => Some(Test::EveryGpu),
            (Machine::Cuda, _) => EXTRA_RUNS.iter().find(|run| run.test_name == rest).map(Test::Extra),
            (Machine::Sim(_), _) => None,
        }
    }

    pub fn run(&self) -> Result<(), TestError> {
        match self {
            Test::Cell { machine, cell } => run_cell(*machine, cell),
            Test::Lab { machine, scenario, variant } => lab::run(*machine, scenario, *variant),
            Test::EveryGpu => every_gpu_has_a_cell(),
            Test::Extra(run) => run_extra(run),
            Test::ListingFailed(machine) => {
                // Listing again shows the cause. The test fails even if that works now, because no cell was run.
                machine.list("--cells --runnable")?;
                lab::scenarios()?;
                Err(TestError::ListingFailedEarlier)
            }
            Test::Harness(check) => {
                (check.run)();
                Ok(())
            }
        }
    }
}

/// Runs a command that writes a JSON report, and prints its summary. Returns the report if both it and the exit status
/// show a pass on this machine.
pub fn run_to_passing_report(machine: Machine, command: &mut Command) -> Result<Value, TestError> {
    // One test at a time may use the real GPUs. Nextest has a test group for that, but `cargo test` needs a lock.
    static GPU_LOCK: Mutex<()> = Mutex::new(());
    let _guard = (machine == Machine::Cuda).then(|| GPU_LOCK.lock());

    let outcome = Outcome::of(command);
    print!("{}", outcome.stderr);
    let report = outcome.json();
    if outcome.code != Some(0) {
        Err(TestError::RunFailed { status: outcome.status() })
    } else if report["verdict"] != "pass" {
        Err(TestError::WrongVerdict(report["verdict"].clone()))
    } else if report["backend"] != machine.backend() {
        Err(TestError::WrongBackend { found: report["backend"].clone(), expected: machine.backend() })
    } else {
        Ok(report)
    }
}

/// Like [`run_to_passing_report`], and also requires that some case passed or was waived.
fn run_cases(machine: Machine, command: &mut Command) -> Result<Value, TestError> {
    let report = run_to_passing_report(machine, command)?;
    let total = |name: &str| report["totals"][name].as_u64().unwrap_or(0);
    if total("passed") == 0 && total("waived") == 0 {
        return Err(TestError::NoCasePassed);
    }
    Ok(report)
}

fn run_cell(machine: Machine, cell: &str) -> Result<(), TestError> {
    let mut command = machine.command("run --json -");
    // The sweep's own cell implies `--sweep`, and with any other it would only bring a note that nothing was swept.
    command.arg(format!("--cell={}", globset::escape(cell))).env_remove("COPYCHECK_SWEEP");
    let report = run_cases(machine, &mut command)?;
    match report["groups"].as_array().map(Vec::as_slice) {
        Some([only]) if only["name"] == cell => Ok(()),
        _ => Err(TestError::WrongCell(cell.to_owned())),
    }
}

fn run_extra(run: &ExtraRun) -> Result<(), TestError> {
    let value = env::var_os(run.variable).ok_or(TestError::MissingVariable(run.variable))?;
    let mut command = Machine::Cuda.command("run --json -");
    command.env(run.variable, value).env_remove("COPYCHECK_FILTER").env_remove("COPYCHECK_CELL");
    command.env_remove("COPYCHECK_SWEEP");
    run_cases(Machine::Cuda, &mut command)?;
    Ok(())
}

/// The GPU ordinals in the `gpus=` and `peer=` keys of a case ID.
fn gpus_in_case_id(id: &str) -> impl Iterator<Item = u64> {
    let values = id.split(',').filter_map(|pair| pair.strip_prefix("gpus=").or(pair.strip_prefix("peer=")));
    values.flat_map(|value| value.split('+')).filter_map(|ordinal| ordinal.parse().ok())
}

/// The GPUs that the runnable cases name, under these further options of `copycheck list`.
fn gpus_in_cases(options: &str) -> Result<BTreeSet<u64>, TestError> {
    let case_ids = Machine::Cuda.list(&format!("--runnable {options}"))?;
    Ok(case_ids.iter().flat_map(|id| gpus_in_case_id(id)).collect())
}

/// The case IDs of every MIG instance name GPU 0, so only the `migN/` of its cells says which GPU it is.
fn gpus_in_cells_under_mig() -> Result<BTreeSet<u64>, TestError> {
    let mut used = BTreeSet::new();
    let mut other_cells = String::new();
    for cell in Machine::Cuda.list("--cells --runnable")? {
        match cell.strip_prefix("mig").and_then(|rest| rest.split_once('/')?.0.parse().ok()) {
            Some(instance) => {
                used.insert(instance);
            }
            None => other_cells += &format!(" --cell={}", globset::escape(&cell)),
        }
    }
    if !other_cells.is_empty() {
        used.extend(gpus_in_cases(&other_cells)?);
    }
    Ok(used)
}

fn every_gpu_has_a_cell() -> Result<(), TestError> {
    // `copycheck devices` also fails if NVML shows a GPU that CUDA does not.
    let devices = Outcome::of(&mut Machine::Cuda.command("devices --json -"));
    let inventory = devices.json();
    let length = |list: &str| inventory[list].as_array().map_or(0, Vec::len) as u64;
    let count = length("gpus") + length("further");
    if devices.code != Some(0) || count == 0 {
        return Err(TestError::QueryFailed { subcommand: "devices", status: devices.status(), stderr: devices.stderr });
    }
    // `copycheck list` also fails if COPYCHECK_DEVICES is malformed.
    let used = if length("further") == 0 { gpus_in_cases("")? } else { gpus_in_cells_under_mig()? };
    let selected = selected_devices().unwrap_or_else(|| (0..count).collect());
    println!("The driver shows {count} GPU(s); selected {selected:?}; cells run on {used:?}.");
    let unused: Vec<u64> = selected.difference(&used).copied().collect();
    if unused.is_empty() { Ok(()) } else { Err(TestError::UnusedGpus(unused)) }
}
