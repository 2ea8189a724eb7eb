//! Measures how many small cases run in a second, through a supervised worker as in `run`, and where the time goes.
//!
//! A lane is one thread with its own context. With several lanes, each makes every round trip, and all are counted.

use std::cmp::Reverse;
use std::time::Instant;

use itertools::Itertools;

use super::{NotMeasured, Part, Row, Section};
use crate::case::Case;
use crate::gpu::{CaseStatus, Profile};
use crate::machine::{Facts, Gpu};
use crate::run::{BATCH, Executor, ListedCase, Setup, Stopped, reason_not_to_run};

/// The round trips of a row that come first, to open the contexts.
const WARM_UP_TRIPS: usize = 1024;
/// Those that give its rate. They run as in `copycheck run`, which does not time each driver call.
const TIMED_TRIPS: usize = 2 * BATCH;
/// Those that then show where the time goes.
const PROFILED_TRIPS: usize = 2048;
/// How many round trips, each with new data, an array makes in the rows that reuse arrays.
const ROUNDS_PER_REUSED_ARRAY: usize = 8;
/// How many of the costliest driver calls a note names.
const CALLS_IN_NOTE: usize = 6;

/// The cases of one row.
struct Workload {
    name: &'static str,
    lanes: usize,
    /// The round trips that each lane makes with one array.
    rounds: usize,
}

const WORKLOADS: [Workload; 4] = [
    Workload { name: "one lane, new arrays", lanes: 1, rounds: 1 },
    Workload { name: "4 contexts, new arrays", lanes: 4, rounds: 1 },
    Workload { name: "one lane, reused arrays", lanes: 1, rounds: ROUNDS_PER_REUSED_ARRAY },
    Workload { name: "4 contexts, reused arrays", lanes: 4, rounds: ROUNDS_PER_REUSED_ARRAY },
];

/// Measures the part. `executor` must have been started with `setup`.
pub fn small_cases(executor: &mut dyn Executor, setup: &Setup, facts: &Facts, gpu: Gpu) -> Result<Section, Stopped> {
    let mut rows = Vec::new();
    let mut notes = Vec::new();
    for Workload { name, lanes, rounds } in WORKLOADS {
        let id = format!("format=f32x1,extent=128x128,api=2d,submit=stream,rounds={rounds},lanes={lanes},gpus={gpu}");
        let case: Case = id.parse().expect("the ID is valid for any GPU");
        let trips_per_case = lanes * rounds;
        let case_count = (WARM_UP_TRIPS + TIMED_TRIPS + PROFILED_TRIPS) / trips_per_case;
        // A different salt gives each copy of the case different data.
        let cases = (0..case_count as u64).map(|salt| ListedCase::from(Case { salt, ..case.clone() })).collect_vec();
        let (warm_up, measured) = cases.split_at(WARM_UP_TRIPS / trips_per_case);
        let (timed, profiled) = measured.split_at(TIMED_TRIPS / trips_per_case);

        let mut worst_status = reason_not_to_run(&case, setup, facts).unwrap_or(CaseStatus::Passed);
        executor.set_profiled(false);
        run_while_passing(executor, warm_up, &mut worst_status)?;
        let began = Instant::now();
        run_while_passing(executor, timed, &mut worst_status)?;
        let seconds = began.elapsed().as_secs_f64();
        executor.set_profiled(true);
        let time_spent = run_while_passing(executor, profiled, &mut worst_status)?;

        rows.push(Row::of(name, |row| {
            NotMeasured::unless_passed(worst_status, &id)?;
            let row = row.with("round trips a second", TIMED_TRIPS as f64 / seconds);
            let (row, note) = add_profile(row, &time_spent, PROFILED_TRIPS as u64);
            notes.push(note);
            Ok(row)
        }));
    }
    let title = format!(
        "64 KiB cases on one GPU with all checks, summed over lanes; \
         a reused array makes {ROUNDS_PER_REUSED_ARRAY} round trips"
    );
    Ok(Section { part: Part::SmallCases, title, rows, notes })
}

/// Runs batches of cases until `worst_status` is no longer a pass. Returns where the lanes spent their time.
fn run_while_passing(
    executor: &mut dyn Executor,
    cases: &[ListedCase],
    worst_status: &mut CaseStatus,
) -> Result<Profile, Stopped> {
    for batch in cases.chunks(BATCH) {
        if *worst_status != CaseStatus::Passed {
            break;
        }
        executor.run(batch, 0, &mut |_, outcome| {
            if outcome.case_status.severity() > worst_status.severity() {
                *worst_status = outcome.case_status;
            }
        })?;
    }
    Ok(executor.take_profile())
}

/// Adds to a row the time for each of `cases` cases, inside the driver and in our own code.
///
/// Returns the row, and a note that names the costliest driver calls.
pub fn add_profile(row: Row, time_spent: &Profile, cases: u64) -> (Row, String) {
    let microseconds_per_case = |nanoseconds: u64| nanoseconds as f64 / 1e3 / cases as f64;
    let costliest_calls = time_spent
        .calls
        .iter()
        .sorted_by_key(|(_, nanoseconds)| Reverse(*nanoseconds))
        .take(CALLS_IN_NOTE)
        .map(|(call, nanoseconds)| format!("{} {:.1}", call.name(), microseconds_per_case(*nanoseconds)))
        .join(", ");
    let note = format!("{}, in µs each: {costliest_calls}.", row.name);

    let in_driver: u64 = time_spent.calls.iter().map(|(_, nanoseconds)| nanoseconds).sum();
    let in_own_code = time_spent.busy.saturating_sub(in_driver);
    let row = row
        .with("in the driver (µs)", microseconds_per_case(in_driver))
        .with("our own (µs)", microseconds_per_case(in_own_code));
    (row, note)
}
