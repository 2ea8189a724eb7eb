//! Many small cases, run through a supervised worker as `run` does, and where the lanes' time goes.

use std::time::Instant;

use super::{Part, Row, Section, Trouble};
use crate::case::Case;
use crate::gpu::{Profile, Standing};
use crate::machine::{Facts, Gpu};
use crate::run::process::Supervisor;
use crate::run::{BATCH, Executor, Listed, Setup, Stopped, obstacle};
use crate::text::join;

/// How many batches are timed, after one that opens the contexts.
const BATCHES: usize = 4;
/// How many of the costliest calls are named.
const NAMED_CALLS: usize = 6;

/// Adds to a row what `cases` cost each lane inside the driver and outside it, and gives the costliest calls.
pub fn profile(row: Row, spent: &Profile, cases: u64) -> (Row, String) {
    let each = |nanoseconds: u64| nanoseconds as f64 / 1e3 / cases as f64;
    let mut calls = spent.calls.clone();
    calls.sort_by_key(|(_, nanoseconds)| std::cmp::Reverse(*nanoseconds));
    let in_driver: u64 = calls.iter().map(|(_, nanoseconds)| nanoseconds).sum();
    let costliest = calls.iter().take(NAMED_CALLS).map(|(call, time)| format!("{} {:.1}", call.name(), each(*time)));
    let note = format!("{}, in us a case: {}.", row.name, join(costliest, ", "));
    let row = row.with("in the driver (us)", each(in_driver));
    (row.with("our own (us)", each(spent.busy.saturating_sub(in_driver))), note)
}

/// `supervisor` has started with `setup`, which asks for a profile.
pub fn small_cases(supervisor: &mut Supervisor, setup: &Setup, facts: &Facts, gpu: Gpu) -> Result<Section, Stopped> {
    let (mut rows, mut notes) = (Vec::new(), Vec::new());
    for (lanes, name) in [(1, "one lane"), (4, "4 contexts on one GPU")] {
        let id = format!("format=f32x1,extent=128x128,api=2d,submit=stream,lanes={lanes},gpus={gpu}");
        let case: Case = id.parse().expect("the ID is valid for any GPU");
        let mut worst = obstacle(&case, setup, facts).unwrap_or(Standing::Passed);
        let (count, mut start) = (BATCH / lanes, None);
        for batch in 0..=BATCHES {
            if worst != Standing::Passed {
                break;
            }
            start = start.or_else(|| (batch == 1).then(|| (Instant::now(), supervisor.take_profile())));
            let salts = batch * count..(batch + 1) * count;
            let cases: Vec<Listed> = salts.map(|salt| Case { salt: salt as u64, ..case.clone() }.into()).collect();
            supervisor.run(&cases, 0, &mut |_, outcome| {
                if outcome.standing.weight() > worst.weight() {
                    worst = outcome.standing;
                }
            })?;
        }
        rows.push(Row::of(name, |row| {
            Trouble::unless_passed(worst, &id)?;
            let (cases, seconds) =
                ((BATCHES * BATCH) as u64, start.map_or(0.0, |(began, _)| began.elapsed().as_secs_f64()));
            let (row, note) =
                profile(row.with("cases a second", cases as f64 / seconds), &supervisor.take_profile(), cases);
            notes.push(note);
            Ok(row)
        }));
    }
    let title = "64 KiB cases with all checks, each with a new array; each lane's round trip counts as one".to_owned();
    Ok(Section { part: Part::SmallCases, title, rows, notes })
}
