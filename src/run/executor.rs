//! The interface of whatever carries cases out: a session in this process, or one in a supervised worker process.
//!
//! A *lane* is a thread with its own CUDA context.

use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use super::{Outcome, Setup};
use crate::case::Case;
use crate::gpu::Profile;
use crate::machine::{Backend, Facts, Gpu, LoadedLibrary};
use crate::report::Problem;

/// A case whose lanes have been given GPUs, and its printed ID.
#[derive(Clone, Debug)]
pub struct ListedCase {
    pub id: String,
    pub case: Case,
}

impl ListedCase {
    /// If this case is a load, the note for a failure of another case of its window.
    pub fn note_as_load(&self) -> Option<String> {
        let advice = "which its replay and its reruns lack; to add the load, give this first";
        self.case.load.then(|| format!("it ran beside a load, {advice}: --case {}", self.id))
    }
}

impl From<Case> for ListedCase {
    fn from(case: Case) -> ListedCase {
        ListedCase { id: case.to_string(), case }
    }
}

/// What is known of a driver that has started.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct DriverInfo {
    /// The backend that is really in use, so never `auto`.
    pub backend: Backend,
    pub facts: Facts,
    /// The driver's library. The simulator has none.
    pub library: Option<LoadedLibrary>,
    /// The GPUs that keep the driver from starting, and that it was therefore started without.
    pub hidden_gpus: Vec<Gpu>,
}

/// Why a run did not get to its end.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Stopped {
    /// The machine cannot be tested, as when its driver does not start.
    Unusable(Problem),
    /// The run was cut off. [`Executor::cutoff`] says by what, and without a deadline it is a signal.
    Interrupted,
}

/// What ends a run from outside.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Cutoff {
    Signal,
    Deadline,
}

/// Receives the index of a case in its batch, and its outcome.
pub type OutcomeSink<'a> = &'a mut dyn FnMut(usize, Outcome);

/// Runs cases on a driver.
pub trait Executor {
    /// Starts the driver. This must be called first.
    fn start(&mut self, setup: &Setup) -> Result<DriverInfo, Stopped>;

    /// Runs a batch of cases that all use the same contexts. Unless the run is cut off, `sink` gets each case once.
    ///
    /// A case that is run again needs another `attempt`, so that it carries other data.
    fn run(&mut self, cases: &[ListedCase], attempt: u64, sink: OutcomeSink) -> Result<(), Stopped>;

    /// Forgets past crashes and hangs, so that GPUs that were given up on are tried again.
    fn forget_incidents(&mut self) {}

    /// Has the next case start in a new process, if this executor has processes.
    fn restart(&mut self) {}

    /// Why the run must end now, if it must.
    fn cutoff(&self) -> Option<Cutoff> {
        None
    }

    /// The files of the driver that the process has loaded.
    fn loaded_files(&mut self) -> Vec<PathBuf>;

    /// Closes all contexts. An error says how the driver failed in doing so, or that the deadline came first.
    fn finish(&mut self) -> Result<(), Problem>;

    /// Has the lanes start or stop timing their driver calls, which slows them a little. They must be idle.
    fn set_profiled(&self, is_profiled: bool);

    /// Where the time of the lanes has gone since this was last asked.
    fn take_profile(&self) -> Profile;

    /// How many calls an injected fault has struck.
    fn strikes(&self) -> u64;
}
