//! Runs a failed case again, and reduces it to the smallest case that still fails.

use std::collections::HashSet;
use std::time::{Duration, Instant};

use super::drive::obstacle;
use super::{Executor, Listed, Setup, Stopped};
use crate::case::Case;
use crate::gpu::Standing;
use crate::machine::{Facts, Gpu};
use crate::report::Shrunk;
use crate::verify::{Cause, Failure};

/// How often a failed case is run again.
const RERUNS: u32 = 5;

pub struct Shrinker<'a> {
    pub executor: &'a mut dyn Executor,
    pub setup: &'a Setup,
    pub facts: &'a Facts,
    /// What a hang costs.
    pub timeout: Duration,
    /// The latest attempt, so that every run carries new data.
    pub attempt: u64,
}

/// The result of shrinking, with the smallest case itself.
pub type Reduced = (Shrunk, Option<Case>);

impl Shrinker<'_> {
    /// Whether the case fails; `None` if it could not be run.
    fn fails(&mut self, case: &Case) -> Result<Option<bool>, Stopped> {
        let mut verdict = None;
        self.attempt += 1;
        self.executor.forgive();
        self.executor.run(&[Listed::from(case.clone())], self.attempt, &mut |_, outcome| {
            verdict = match outcome.standing {
                Standing::Failed(_) => Some(true),
                Standing::Passed => Some(false),
                Standing::Skipped(_) | Standing::NotRun(_) => None,
            }
        })?;
        Ok(verdict)
    }

    /// Starts no run after `budget` is spent. The failure stands whatever the reruns show.
    pub fn shrink(&mut self, case: &Case, failure: &Failure, budget: Duration) -> Result<Reduced, Stopped> {
        let (began, mut shrunk) = (Instant::now(), Shrunk::default());
        let cost = if failure.cause == Cause::Hang { self.timeout } else { Duration::ZERO };
        let has_time = |budget: Duration| began.elapsed() + cost < budget;
        while shrunk.reruns < RERUNS && has_time(if shrunk.reruns == 0 { budget } else { budget / 2 }) {
            let Some(failed) = self.fails(case)? else { break };
            shrunk.reruns += 1;
            shrunk.failed_again += u32::from(failed);
        }
        if shrunk.failed_again == 0 {
            return Ok((shrunk, None));
        }

        // An intermittent failure gets enough tries to show about 19 times in 20.
        let tries =
            if shrunk.failed_again == shrunk.reruns { 1 } else { (3 * shrunk.reruns).div_ceil(shrunk.failed_again) };
        let suspects = failure.pair.unwrap_or([failure.gpu; 2]).map(Gpu);
        let (mut smallest, mut passed) = (case.clone(), HashSet::new());
        'reduce: loop {
            shrunk.passes_with.clear();
            for (label, candidate) in smallest.simpler(suspects) {
                // A smaller case must not slip into a defect that has nothing to do with this failure.
                let is_other_defect =
                    candidate.known_defect().is_some_and(|defect| Some(defect) != case.known_defect());
                if is_other_defect || obstacle(&candidate, self.setup, self.facts).is_some() {
                    continue;
                }
                let mut verdict = Some(false);
                for _ in (0..tries).filter(|_| !passed.contains(&candidate)) {
                    if !has_time(budget) {
                        break 'reduce;
                    }
                    verdict = self.fails(&candidate)?;
                    if verdict != Some(false) {
                        break;
                    }
                }
                match verdict {
                    Some(true) => {
                        smallest = candidate;
                        continue 'reduce;
                    }
                    Some(false) => {
                        shrunk.passes_with.extend(label.filter(|label| !shrunk.passes_with.contains(label)));
                        passed.insert(candidate);
                    }
                    None => {}
                }
            }
            shrunk.is_minimal = true;
            break;
        }
        Ok((shrunk, Some(smallest)))
    }
}
