//! The list of tests. Skips are decided here, because nextest shows a test that is ignored later as passed.

use std::env;

use crate::harness::CHECKS;
use crate::lab;
use crate::machine::{EXTRAS, Machine, needs_no_gpu};
use crate::test::Test;

/// Tests, each with whether it is ignored.
type Tests = Vec<(Test, bool)>;

pub fn all() -> Tests {
    let mut tests = real();
    for machine in Machine::SIMULATED {
        tests.extend(cells_and_scenarios(machine).unwrap_or_else(|_| vec![(Test::Unlisted(machine), false)]));
    }
    tests.extend(CHECKS.iter().map(|check| (Test::Harness(check), false)));
    tests
}

/// A cell is ignored if the machine would skip every case in it.
fn cells(machine: Machine) -> Result<Tests, String> {
    let (cells, runnable) = (machine.list("--cells")?, machine.list("--cells --runnable")?);
    Ok(cells.into_iter().map(|cell| (Test::Cell(machine, cell.clone()), !runnable.contains(&cell))).collect())
}

fn scenarios(machine: Machine) -> Result<Vec<Test>, String> {
    let variants = lab::VARIANTS.into_iter().filter(|variant| lab::is_allowed(machine, variant));
    let tests = |name: String| variants.clone().map(move |variant| Test::Lab(machine, name.clone(), variant));
    Ok(lab::scenarios()?.into_iter().flat_map(tests).collect())
}

fn cells_and_scenarios(machine: Machine) -> Result<Tests, String> {
    let mut tests = cells(machine)?;
    // The lab never uses more than two GPUs.
    if !matches!(machine, Machine::Sim(3..)) {
        let is_ignored = machine == Machine::Cuda && lab::is_shut_out();
        tests.extend(scenarios(machine)?.into_iter().map(|test| (test, is_ignored)));
    }
    Ok(tests)
}

fn real() -> Tests {
    let extras = EXTRAS.iter().filter(|(variable, _)| env::var_os(variable).is_some()).map(Test::Extra);
    let others = [Test::EveryGpu].into_iter().chain(extras);
    if needs_no_gpu() {
        // The cells of a machine with one GPU show what is being missed.
        let cells = Machine::Sim(1).list("--cells").unwrap_or_default();
        let cells = cells.into_iter().map(|cell| Test::Cell(Machine::Cuda, cell));
        let scenarios = scenarios(Machine::Cuda).unwrap_or_default();
        return cells.chain(scenarios).chain(others).map(|test| (test, true)).collect();
    }
    match cells_and_scenarios(Machine::Cuda) {
        Ok(cells) => cells.into_iter().chain(others.map(|test| (test, false))).collect(),
        Err(_) => vec![(Test::Unlisted(Machine::Cuda), false)],
    }
}
