//! Times a way over several rounds, and finds out whether its calls wait for their copies.

use std::time::Instant;

use super::rig::Rig;
use crate::bench::model::median;
use crate::bench::{Row, Trouble};

/// How many rounds are timed, after one that is not.
pub const ROUNDS: usize = 5;
/// The column by which ways are ranked.
pub const TIME: &str = "time (ms)";

/// What was seen of one round, or of all of them.
#[derive(Clone, Copy, Default)]
pub struct Timing {
    /// From the first call until the data is where it is wanted.
    pub seconds: f64,
    /// From the first call until the last one returned.
    pub in_calls: f64,
    /// The memories allocated in that time.
    pub allocations: u64,
    /// Whether the first step returned before its copy could begin. `None` if that was not tried.
    pub returns_early: Option<bool>,
}

/// The stopwatch of one round. What a round does outside it, such as filling and checking, is not timed.
pub struct Watch<'a> {
    rig: &'a Rig<'a>,
    is_probe: bool,
    timing: Timing,
}

impl Watch<'_> {
    /// Times `steps` steps from an idle stream, and the wait for what they queued.
    pub fn run(&mut self, steps: u64, mut step: impl FnMut(u64) -> Result<(), Trouble>) -> Result<(), Trouble> {
        let (rig, timing) = (self.rig, &mut self.timing);
        rig.wait()?;
        if self.is_probe {
            rig.hold()?;
        }
        let (allocations, began) = (rig.allocations.get(), Instant::now());
        for number in 0..steps {
            step(number)?;
            // Only the first: thousands of calls fill the driver's queue, and then any call waits.
            if self.is_probe && number == 0 {
                timing.returns_early = Some(rig.is_held()?);
            }
        }
        timing.in_calls += began.elapsed().as_secs_f64();
        rig.wait()?;
        timing.seconds += began.elapsed().as_secs_f64();
        timing.allocations += rig.allocations.get() - allocations;
        Ok(())
    }

    /// Times work that the host does while the GPU is idle.
    pub fn on_host<T>(&mut self, work: impl FnOnce() -> T) -> Result<T, Trouble> {
        self.rig.wait()?;
        let began = Instant::now();
        let outcome = work();
        self.timing.seconds += began.elapsed().as_secs_f64();
        Ok(outcome)
    }
}

impl Rig<'_> {
    /// Runs `round` to warm up, [`ROUNDS`] times for the medians and, with `probes`, once more on a held stream.
    ///
    /// Each round must bring new data and check it. The first that fails ends the measurement.
    pub fn time(
        &self,
        probes: bool,
        mut round: impl FnMut(&mut Watch) -> Result<(), Trouble>,
    ) -> Result<Timing, Trouble> {
        let mut run = |is_probe| {
            let mut watch = Watch { rig: self, is_probe, timing: Timing::default() };
            round(&mut watch).map(|()| watch.timing)
        };
        run(false)?;
        let rounds = (0..ROUNDS).map(|_| run(false)).collect::<Result<Vec<_>, _>>()?;
        Ok(Timing {
            seconds: median(rounds.iter().map(|round| round.seconds).collect()),
            in_calls: median(rounds.iter().map(|round| round.in_calls).collect()),
            allocations: rounds.iter().map(|round| round.allocations).max().unwrap_or(0),
            returns_early: if probes { run(true)?.returns_early } else { None },
        })
    }
}

impl Timing {
    /// Gives a row the columns that all questions share. `extra` is in bytes.
    pub fn show(&self, row: Row, extra: u64) -> Row {
        let row = row.with(TIME, 1e3 * self.seconds).with("in calls (ms)", 1e3 * self.in_calls);
        let row = row.with("extra device memory (B)", extra);
        self.returns_early.into_iter().fold(row, |row, returns_early| row.with("returns early", returns_early))
    }
}
