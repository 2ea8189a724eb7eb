//! Holds the report of a run under a fault to what its row expects.

use super::rows::{Blame, Ending, Row};
use super::sheet::Mark;
use crate::report::{Report, Verdict};
use crate::text::counted;
use crate::verify::Failure;

/// Whether the fault had its effect. A worker that dies in start-up takes its count along, but there the
/// injector strikes on entering `cuInit`, before the driver can, so the call in flight tells.
pub fn has_struck(row: &Row, report: &Report, strikes: u64) -> bool {
    match row.ending {
        Ending::Fails(..) => strikes > 0,
        Ending::NoStart => report.problems.iter().any(|problem| problem.contains(" in cuInit;")),
    }
}

/// How a row fared, and why if it was not caught. `gpus` are those that its cases call A and B,
/// and `spared` are the IDs of the cases that must pass.
pub fn grade(row: &Row, gpus: [u32; 2], spared: &[String], report: &Report, strikes: u64) -> (Mark, Option<String>) {
    let missed = |why: String| (Mark::Missed, Some(why));
    let (totals, problems) = (report.totals, report.problems.join("; "));
    let (cause, step) = match row.ending {
        Ending::Fails(cause, step) => (cause, step),
        Ending::NoStart if report.verdict != Verdict::Inconclusive || report.api_version.is_some() => {
            return missed("the driver started".to_owned());
        }
        Ending::NoStart if has_struck(row, report, strikes) && problems.contains(row.words) => {
            return (Mark::Caught, None);
        }
        Ending::NoStart => return missed(format!("the report does not say `{}` of cuInit", row.words)),
    };
    match report.failures.first() {
        None if totals.planned == 0 || totals.not_run > 0 => (Mark::NotRun, Some(problems)),
        None if strikes > 0 => missed(format!("the fault struck {}, and no check noticed", counted(strikes, "time"))),
        None if totals.skipped > 0 => (Mark::Skipped, report.skips.first().map(|skip| skip.reason.clone())),
        _ if strikes == 0 => missed("the fault never struck".to_owned()),
        Some(failure)
            if report.verdict == Verdict::Fail && totals.failed == 1 && totals.passed == totals.planned - 1 =>
        {
            let flaw = if (failure.cause, &*failure.step) != (cause, step) {
                Some(format!("it should be {cause} in the step `{step}`"))
            } else if spared.contains(&failure.case) {
                Some(format!("{} should pass", failure.case))
            } else if !failure.diagnosis.contains(row.words) {
                Some(format!("the diagnosis should say `{}`", row.words))
            } else {
                misplaced_blame(row.blame, gpus, failure)
            };
            flaw.map_or((Mark::Caught, None), missed)
        }
        _ => missed(format!(
            "one case should fail and the rest pass, but {} of {} passed",
            totals.passed, totals.planned
        )),
    }
}

fn misplaced_blame(blame: Blame, gpus: [u32; 2], failure: &Failure) -> Option<String> {
    match blame {
        Blame::Lane(lane) => {
            let is_alone = failure.pair.is_none() && !failure.notes.iter().any(|note| note.ends_with("failed too"));
            let is_right = is_alone && failure.lane == lane && Some(&failure.gpu) == gpus.get(lane as usize);
            (!is_right).then(|| format!("lane {lane} alone should be blamed"))
        }
        Blame::Either => {
            let other = usize::from(failure.lane == 0);
            let name = format!("lane {other} on GPU {}", gpus[other]);
            (!failure.diagnosis.contains(&name)).then(|| format!("the diagnosis should name {name}"))
        }
        Blame::Pair => (failure.pair != Some(gpus))
            .then(|| format!("the copy from GPU {} to GPU {} should be blamed", gpus[0], gpus[1])),
    }
}
