//! Sorts a job's cases into batches for the executor, and sets aside those that are not even tried.
//!
//! A *soak* is a run of random cases for a given time.

use std::sync::mpsc::SyncSender;

use bytesize::ByteSize;

use super::{ListedCase, Selection, Setup};
use crate::case::{Case, ContextId, Legality};
use crate::gpu::CaseStatus;
use crate::machine::Facts;

/// The most cases that go to the executor at once. The lanes are idle for about 2 ms between two batches.
pub const BATCH: usize = 8192;
/// The most cases that go to it at once where the run may have to stop soon: in a soak, or at the first failure.
pub const SHORT_BATCH: usize = 128;

/// Consecutive cases that use the same contexts in the same way. Each comes with the name of its group in the report.
#[derive(Default)]
pub struct Batch {
    first_group: String,
    contexts: Vec<ContextId>,
    pub runnable: Vec<ListedCase>,
    /// The group of each of those.
    pub groups: Vec<String>,
    /// The cases whose status is known without running them.
    pub settled: Vec<(String, ListedCase, CaseStatus)>,
    /// The cases that `--exclude` leaves out. They are only counted.
    pub excluded: Vec<(String, ListedCase)>,
}

impl Batch {
    fn len(&self) -> usize {
        self.runnable.len() + self.settled.len() + self.excluded.len()
    }

    fn accepts(&self, case: &Case, contexts: &[ContextId], max_len: usize) -> bool {
        let has_same_lanes = |last: &ListedCase| last.case.lanes == case.lanes && last.case.peer == case.peer;
        // A batch that has a load goes on to the next one if it can, so that no case loses its load.
        let has_load = self.runnable.first().is_some_and(|first| first.case.load);
        let max_len = if has_load && !case.load { 2 * max_len } else { max_len };
        self.len() < max_len && contexts == self.contexts && self.runnable.last().is_none_or(has_same_lanes)
    }
}

/// Sends the cases as batches of about `max_len`, until they run out or nobody receives them.
pub fn send_batches(selection: &Selection, max_len: usize, setup: &Setup, facts: &Facts, sender: &SyncSender<Batch>) {
    let mut batch = Batch::default();
    for (group, listed) in selection.cases_with_excluded() {
        let contexts = listed.case.contexts();
        // A cell gets the same windows whichever other cells are run. The groups of a soak are mixed.
        let starts_cell = group != batch.first_group && !selection.is_soak();
        if starts_cell || !batch.accepts(&listed.case, &contexts, max_len) {
            let full =
                std::mem::replace(&mut batch, Batch { first_group: group.clone(), contexts, ..Batch::default() });
            if full.len() > 0 && sender.send(full).is_err() {
                return;
            }
        }
        if selection.exclusions.leave_out(&group, &listed) {
            batch.excluded.push((group, listed));
            continue;
        }
        match reason_not_to_run(&listed.case, setup, facts) {
            Some(status) => batch.settled.push((group, listed, status)),
            None => {
                batch.runnable.push(listed);
                batch.groups.push(group);
            }
        }
    }
    // An error means only that the run has already stopped.
    let _ = sender.send(batch);
}

/// The status of a case that is not even tried on this machine, or `None` if it should run.
pub fn reason_not_to_run(case: &Case, setup: &Setup, facts: &Facts) -> Option<CaseStatus> {
    let obstacle = match case.legality(facts) {
        Legality::Legal | Legality::Refusal => None,
        Legality::Blocked(reason) => Some(reason),
        Legality::Unsupported(reason) => return Some(CaseStatus::Skipped(reason)),
        Legality::Invalid(error) => {
            return Some(CaseStatus::NotRun(format!("the case is impossible here: {error}")));
        }
    };
    if setup.skips_known_defects
        && let Some(defect) = case.known_defect()
    {
        return Some(CaseStatus::Skipped(format!("known driver defect: {defect}; --known-defects runs these")));
    }

    let too_large = |option: &str, cap: u64| {
        Some(CaseStatus::Skipped(format!("the case needs more than {option} leaves of {}", ByteSize(cap))))
    };
    let footprint = case.footprint();
    if let Some(cap) = setup.max_memory
        && case.contexts().iter().any(|context| footprint.on(case, context.gpu) > Setup::share_for_cases(cap))
    {
        return too_large("--max-memory", cap);
    }
    if footprint.on_host(case) > Setup::share_for_cases(setup.max_host_memory) {
        return too_large("--max-host-memory", setup.max_host_memory);
    }
    // This comes last, as a case that would be skipped anyway is no loss.
    obstacle.map(CaseStatus::NotRun)
}
