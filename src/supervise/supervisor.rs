//! The command's executor. It runs cases in a worker, and goes on in a new one after a crash, a hang or a sticky error.
//!
//! A *lane* is a thread with its own CUDA context.

use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::time::Duration;

use super::batch::BatchRunner;
use super::case_worker::CaseWorker;
use super::give_up::IncidentCounts;
use super::incident::failed_start;
use super::isolation::Isolator;
use super::launch::Launcher;
use super::protocol::{Reply, Request};
use super::startup::{self, HiddenGpu, Started};
use super::time_limits::TimeLimits;
use super::worker_handle::{Worker, WorkerError};
use crate::bench::{BenchRequest, NotMeasured, Section};
use crate::case::Case;
use crate::gpu::{LaneStatus, Profile};
use crate::report::{Problem, ProblemKind};
use crate::run::{Cutoff, DriverInfo, Executor, ListedCase, Outcome, OutcomeSink, Setup, Stopped};

pub struct Supervisor {
    launcher: Launcher,
    /// What the first worker found, or why it did not start.
    first_start: Option<Result<DriverInfo, Stopped>>,
    /// There is one once the driver has started.
    worker: Option<CaseWorker>,
    counts: IncidentCounts,
    hidden_gpus: Vec<HiddenGpu>,
}

impl Supervisor {
    /// `timeout` is a lane's longest time without progress. Setting `interrupt` ends the run.
    pub fn new(timeout: Duration, interrupt: Arc<AtomicBool>) -> Supervisor {
        Supervisor::within(TimeLimits::new(timeout, interrupt))
    }

    pub(super) fn within(limits: TimeLimits) -> Supervisor {
        Supervisor {
            launcher: Launcher { limits },
            first_start: None,
            worker: None,
            counts: IncidentCounts::default(),
            hidden_gpus: Vec::new(),
        }
    }

    /// Has the worker measure a part of `bench`.
    pub fn measure(&mut self, request: BenchRequest) -> Result<Section, Stopped> {
        let part = request.part;
        if let Some(worker) = &mut self.worker {
            worker.ensure_process();
        }
        let error = match self.ask(Request::Measure(request)) {
            Some(Ok(Reply::Measured(section))) => return Ok(section),
            _ if self.cutoff().is_some() => return Err(Stopped::Interrupted),
            Some(Ok(_)) => WorkerError::UnexpectedReply,
            Some(Err(error)) => error,
            None => {
                let problem = Problem::new(ProblemKind::DriverRefused, "the driver did not start again");
                return Err(Stopped::Unusable(problem));
            }
        };
        Ok(Section::not_measured(part, NotMeasured::Failed(error.to_string())))
    }

    /// Sends a request to the present worker process, if there is one, and waits for its reply.
    fn ask(&mut self, request: Request) -> Option<Result<Reply, WorkerError>> {
        let process = self.worker.as_mut()?.process_mut()?;
        Some(process.ask(request))
    }

    /// The status table of the present worker. It is empty if there is none.
    fn statuses(&self) -> &[LaneStatus] {
        self.worker.as_ref().and_then(CaseWorker::process).map_or(&[], Worker::statuses)
    }

    fn start_first_worker(&mut self, setup: &Setup) -> Result<DriverInfo, Stopped> {
        let Started { worker, setup, driver, hidden_gpus } = startup::start(&self.launcher, setup)?;
        self.worker = Some(CaseWorker::new(self.launcher.clone(), setup, driver.facts.clone(), worker));
        self.hidden_gpus = hidden_gpus;
        self.forget_incidents();
        Ok(driver)
    }

    /// A problem for each GPU that the driver had to be started without.
    pub fn hidden_gpu_problems(&self) -> impl Iterator<Item = (u32, Problem)> + '_ {
        self.hidden_gpus.iter().map(|HiddenGpu { ordinal: gpu, reason, .. }| {
            (*gpu, Problem::new(ProblemKind::GpuUntested, format!("GPU {gpu} could not be tested: {reason}")))
        })
    }
}

/// Fails each GPU that hung the driver's start, once, in the first case that needs it.
fn add_failed_starts(hidden_gpus: &mut [HiddenGpu], case: &Case, outcome: &mut Outcome) {
    for HiddenGpu { ordinal, hang, .. } in hidden_gpus {
        let is_needed = |_: &mut String| case.contexts().iter().any(|context| context.gpu.0 == *ordinal);
        if let Some(diagnosis) = hang.take_if(is_needed) {
            let note = "with one GPU visible at a time, the driver stalled for this one, and started for others";
            outcome.merge(failed_start(case, *ordinal, diagnosis, note));
        }
    }
}

impl Executor for Supervisor {
    /// Asked again, it gives the same answer.
    fn start(&mut self, setup: &Setup) -> Result<DriverInfo, Stopped> {
        let first_start = self.first_start.take().unwrap_or_else(|| self.start_first_worker(setup));
        self.first_start.insert(first_start).clone()
    }

    fn run(&mut self, cases: &[ListedCase], attempt: u64, sink: OutcomeSink) -> Result<(), Stopped> {
        let worker = self.worker.as_mut().expect("the driver is started before any case is run");
        let isolator = Isolator { worker, counts: &mut self.counts, attempt, rerun_failures: Vec::new() };
        let hidden_gpus = &mut self.hidden_gpus;
        BatchRunner::run(isolator, cases, &mut |index, mut outcome| {
            add_failed_starts(hidden_gpus, &cases[index].case, &mut outcome);
            sink(index, outcome);
        });
        if self.cutoff().is_some() { Err(Stopped::Interrupted) } else { Ok(()) }
    }

    fn restart(&mut self) {
        if let Some(worker) = &mut self.worker {
            worker.restart();
        }
    }

    fn cutoff(&self) -> Option<Cutoff> {
        self.launcher.limits.cutoff()
    }

    fn forget_incidents(&mut self) {
        self.counts = IncidentCounts::default();
        for hidden in &self.hidden_gpus {
            self.counts.give_up_on_gpu(hidden.ordinal, hidden.reason.clone());
        }
    }

    fn loaded_files(&mut self) -> Vec<PathBuf> {
        // A worker that does not answer this will not finish either, which is where that is reported.
        match self.ask(Request::LoadedFiles) {
            Some(Ok(Reply::LoadedFiles(files))) => files.into_iter().map(PathBuf::from).collect(),
            _ => Vec::new(),
        }
    }

    fn finish(&mut self) -> Result<(), Problem> {
        if let Some(problem) = self.worker.as_mut().and_then(|worker| worker.close_failure.take()) {
            return Err(problem);
        }
        let Some(process) = self.worker.as_mut().and_then(CaseWorker::process_mut) else { return Ok(()) };
        let as_problem = |error: WorkerError| match error {
            WorkerError::CutOff { stalls: None } => Problem::new(
                ProblemKind::Deadline,
                "the deadline came before the driver had closed, so that is untested",
            ),
            error => Problem::new(ProblemKind::CloseFailed, error.to_string()),
        };
        match process.ask(Request::Finish).map_err(as_problem)? {
            Reply::Finished(closed) => closed?,
            _ => return Err(as_problem(WorkerError::UnexpectedReply)),
        }
        process.shut_down().map_err(as_problem)
    }

    fn set_profiled(&self, is_profiled: bool) {
        Profile::switch(self.statuses(), is_profiled);
    }

    fn take_profile(&self) -> Profile {
        Profile::take(self.statuses())
    }

    fn strikes(&self) -> u64 {
        self.worker.as_ref().map_or(0, CaseWorker::strikes)
    }
}
