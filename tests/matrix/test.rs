//! The kinds of test, their names, and what each must show to pass.

use std::collections::BTreeSet;
use std::env;
use std::fmt::{self, Display, Formatter};
use std::process::Command;
use std::sync::Mutex;

use serde_json::Value;

use crate::common::Outcome;
use crate::harness::{CHECKS, Check};
use crate::lab;
use crate::machine::{EXTRAS, Machine};

const EVERY_GPU: &str = "every_gpu_has_a_cell";
const UNLISTED: &str = "cells_can_be_listed";

pub enum Test {
    /// A cell, by its name in `copycheck list --cells`.
    Cell(Machine, String),
    /// A built-in scenario, and one of its variants.
    Lab(Machine, String, &'static str),
    /// A cell answers only for its own GPUs, so this looks for one that no cell uses.
    EveryGpu,
    /// What one of [`EXTRAS`] asks for.
    Extra(&'static (&'static str, &'static str)),
    /// Stands for the cells of a machine that could not be listed, and always fails.
    Unlisted(Machine),
    Harness(&'static Check),
}

impl Display for Test {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        match self {
            Test::Cell(machine, cell) => write!(f, "{machine}::{}", cell.replace('/', "::")),
            Test::Lab(machine, scenario, variant) => write!(f, "{machine}::lab::{scenario}::{variant}"),
            Test::EveryGpu => write!(f, "cuda::{EVERY_GPU}"),
            Test::Extra((_, name)) => write!(f, "cuda::{name}"),
            Test::Unlisted(machine) => write!(f, "{machine}::{UNLISTED}"),
            Test::Harness((name, _)) => write!(f, "harness::{name}"),
        }
    }
}

impl Test {
    pub fn named(name: &str) -> Option<Test> {
        let (first, rest) = name.split_once("::")?;
        if first == "harness" {
            return CHECKS.iter().find(|check| check.0 == rest).map(Test::Harness);
        }
        if let Some((scenario, variant)) = rest.strip_prefix("lab::").and_then(|rest| rest.rsplit_once("::")) {
            let variant = lab::VARIANTS.into_iter().find(|known| *known == variant)?;
            return Some(Test::Lab(Machine::named(first)?, scenario.to_owned(), variant));
        }
        match (Machine::named(first)?, rest) {
            (machine, UNLISTED) => Some(Test::Unlisted(machine)),
            (machine, cell) if cell.contains("::") => Some(Test::Cell(machine, cell.replace("::", "/"))),
            (Machine::Cuda, EVERY_GPU) => Some(Test::EveryGpu),
            (Machine::Cuda, _) => EXTRAS.iter().find(|extra| extra.1 == rest).map(Test::Extra),
            (Machine::Sim(_), _) => None,
        }
    }

    pub fn run(&self) -> Result<(), String> {
        match self {
            Test::Cell(machine, cell) => run_cell(*machine, cell),
            Test::Lab(machine, scenario, variant) => lab::run(*machine, scenario, variant),
            Test::EveryGpu => every_gpu_has_a_cell(),
            Test::Extra((variable, _)) => {
                let value = env::var_os(variable).ok_or_else(|| format!("this test needs {variable}"))?;
                let mut command = Machine::Cuda.command("run --json -");
                command.env(variable, value).env_remove("COPYCHECK_FILTER").env_remove("COPYCHECK_CELL");
                passing_cases(Machine::Cuda, &mut command).map(drop)
            }
            Test::Unlisted(machine) => {
                machine.list("--cells --runnable")?;
                lab::scenarios()?;
                Err("the cells could not be listed when this run began, so none was run; they can be now".to_owned())
            }
            Test::Harness((_, check)) => {
                check();
                Ok(())
            }
        }
    }
}

/// Makes a run and prints its summary. The exit status and the report must both show a pass on this machine.
pub fn passing_report(machine: Machine, command: &mut Command) -> Result<Value, String> {
    // Plain `cargo test` has threads where nextest has a test group.
    static GPUS: Mutex<()> = Mutex::new(());
    let _turn = (machine == Machine::Cuda).then(|| GPUS.lock());

    let outcome = Outcome::of(command);
    print!("{}", outcome.stderr);
    let report = outcome.json();
    if outcome.code != Some(0) {
        Err(format!("`copycheck` {}", outcome.status()))
    } else if report["verdict"] != "pass" {
        Err(format!("the report's verdict is {}", report["verdict"]))
    } else if report["backend"] != machine.backend() {
        Err(format!("the report's backend is {}, not {}", report["backend"], machine.backend()))
    } else {
        Ok(report)
    }
}

fn passing_cases(machine: Machine, command: &mut Command) -> Result<Value, String> {
    let report = passing_report(machine, command)?;
    let is_zero = |count: &&str| report["totals"][count].as_u64().unwrap_or(0) == 0;
    if ["passed", "waived"].iter().all(is_zero) { Err("no case passed".to_owned()) } else { Ok(report) }
}

fn run_cell(machine: Machine, cell: &str) -> Result<(), String> {
    let mut command = machine.command("run --json -");
    let report = passing_cases(machine, command.arg(format!("--cell={}", globset::escape(cell))))?;
    let is_of_an_instance =
        |group: &Value| group["name"].as_str().is_some_and(|name| name.ends_with(&format!("/{cell}")));
    match report["groups"].as_array().map(Vec::as_slice) {
        // Each further MIG instance has the cell too, under a prefix.
        Some([group, further @ ..]) if group["name"] == cell && further.iter().all(is_of_an_instance) => Ok(()),
        _ => Err(format!("the report is not of the cell {cell} alone")),
    }
}

/// The GPUs that a case ID names: those of its lanes, and its peer.
fn gpus_of(id: &str) -> impl Iterator<Item = u64> {
    let values = id.split(',').filter_map(|pair| pair.strip_prefix("gpus=").or(pair.strip_prefix("peer=")));
    values.flat_map(|value| value.split('+')).filter_map(|ordinal| ordinal.parse().ok())
}

fn every_gpu_has_a_cell() -> Result<(), String> {
    // This fails if NVML shows a GPU that CUDA does not.
    let devices = Outcome::of(&mut Machine::Cuda.command("devices --json -"));
    let count = devices.json()["gpus"].as_array().map_or(0, Vec::len) as u64;
    if devices.code != Some(0) || count == 0 {
        return Err(format!("`copycheck devices` {}\n{}", devices.status(), devices.stderr));
    }
    // This refuses a malformed COPYCHECK_DEVICES too.
    let used: BTreeSet<u64> = Machine::Cuda.list("--runnable")?.iter().flat_map(|id| gpus_of(id)).collect();
    let selected: BTreeSet<u64> = match env::var("COPYCHECK_DEVICES") {
        Ok(list) => list.split(',').filter_map(|ordinal| ordinal.trim().parse().ok()).collect(),
        Err(_) => (0..count).collect(),
    };
    let complaint =
        |gpu| format!("no cell runs on GPU {gpu}; select more cases, or leave it out with COPYCHECK_DEVICES");
    let complaints: Vec<String> = selected.difference(&used).map(complaint).collect();
    println!("The driver shows {count} GPU(s); selected {selected:?}; cells run on {used:?}.");
    if complaints.is_empty() { Ok(()) } else { Err(complaints.join("\n")) }
}
