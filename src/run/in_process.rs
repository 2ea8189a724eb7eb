//! The library's executor, which runs cases on threads of the calling process. It cannot survive a crash or a hang.

use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use super::session::{Progress, RunOptions, Session};
use super::{DriverInfo, Executor, ListedCase, Outcome, OutcomeSink, Setup, Stopped};
use crate::gpu::ipc::Exporters;
use crate::gpu::{LaneStatus, Profile, STATUS_SLOTS, StatusTable};
use crate::machine::DriverFiles;
use crate::plan::Stage;
use crate::report::Problem;
use crate::verify::Failure;

/// Numbers the jobs of this process, so that no two of them carry the same data.
static JOBS_STARTED: AtomicU64 = AtomicU64::new(0);

/// Runs cases on threads of this process.
pub struct InProcess {
    status_table: StatusTable,
    /// `None` before the driver starts, and after an error that leaves it unusable.
    session: Option<Session>,
    job_number: u64,
}

impl Default for InProcess {
    fn default() -> InProcess {
        let statuses: Vec<LaneStatus> = (0..STATUS_SLOTS).map(|_| LaneStatus::default()).collect();
        InProcess { status_table: Arc::new(statuses), session: None, job_number: JOBS_STARTED.fetch_add(1, Relaxed) }
    }
}

impl InProcess {
    fn statuses(&self) -> &[LaneStatus] {
        (*self.status_table).as_ref()
    }
}

impl Executor for InProcess {
    fn start(&mut self, setup: &Setup) -> Result<DriverInfo, Stopped> {
        let session = Session::open(setup.clone(), self.status_table.clone(), Exporters::default())
            .map_err(|error| Stopped::Unusable(error.problem))?;
        Ok(self.session.insert(session).driver_info())
    }

    fn run(&mut self, cases: &[ListedCase], attempt: u64, sink: OutcomeSink) -> Result<(), Stopped> {
        let mut finished = 0;
        if let Some(session) = &mut self.session {
            let options = RunOptions { attempt: self.job_number << 32 | attempt, ..RunOptions::default() };
            let mut on_progress = |progress| {
                let Progress::Outcomes(outcomes) = progress else { return };
                for outcome in outcomes {
                    sink(finished, outcome);
                    finished += 1;
                }
            };
            if let Err(fatal) = session.run(cases.iter().cloned(), &options, &mut on_progress) {
                // With no new process to rerun the cases in, the one at fault cannot be found.
                let diagnosis = format!("{}, in this case or in one queued with it", fatal.failure.diagnosis);
                let mut failure = Stage::Wait.locate(Failure { diagnosis, ..*fatal.failure }, None);
                // Nor can the GPU, as every context of the process returns the error.
                let suspects = session.open_gpus();
                if suspects.len() > 1 {
                    failure.suspects = suspects;
                }
                let outcome =
                    if fatal.is_panic { Outcome::not_run(failure.diagnosis) } else { Outcome::of_failure(failure) };
                sink(finished, outcome);
                finished += 1;
                self.session = None;
            }
        }
        for index in finished..cases.len() {
            sink(index, Outcome::not_run("an earlier error left the GPUs in an unknown state in this process"));
        }
        Ok(())
    }

    fn loaded_files(&mut self) -> Vec<PathBuf> {
        DriverFiles::find(None).others
    }

    fn finish(&mut self) -> Result<(), Problem> {
        self.session.as_mut().map_or(Ok(()), Session::finish)
    }

    fn set_profiled(&self, is_profiled: bool) {
        Profile::switch(self.statuses(), is_profiled);
    }

    fn take_profile(&self) -> Profile {
        Profile::take(self.statuses())
    }

    fn strikes(&self) -> u64 {
        self.statuses()[0].strikes.load(Relaxed)
    }
}
