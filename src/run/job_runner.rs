//! Takes a job from starting the driver to the finished report.

use std::sync::mpsc::sync_channel;
use std::time::{Duration, Instant};

use super::batches::{BATCH, SHORT_BATCH, send_batches};
use super::lane_thread::LaneError;
use super::report_builder::{Reach, ReportBuilder};
use super::select::{
    Globs, missing_gpus, nothing_selected, unknown_gpus, unselected_sweep, unused_by_named_cases, wrong_gpu_count,
};
use super::shrink::Shrinker;
use super::{Cutoff, Deadline, DriverInfo, Executor, Job, JobError, ListedCase, Outcome, Selection, Setup, Stopped};
use crate::case::Case;
use crate::machine::{Facts, Gpu, GpuFacts, Host};
use crate::report::{Problem, ProblemKind, Report, Totals};

/// How many batches the generating thread may be ahead of the executor.
const BATCHES_AHEAD: usize = 2;
/// Shrinking ends this long before the deadline, which leaves time to close the contexts.
const TIME_TO_CLOSE: Duration = Duration::from_secs(1);

type OnStart<'a> = dyn Fn(&DriverInfo, &Selection) + 'a;
type OnOutcome<'a> = dyn Fn(&Case, &Outcome) + 'a;
type OnBatch<'a> = dyn Fn(&str, usize) + 'a;

/// The callbacks by which a caller follows a run.
#[derive(Default)]
pub struct Hooks<'a> {
    /// Called once the driver has started and the cases are known.
    pub on_start: Option<&'a OnStart<'a>>,
    /// Called as soon as a case has ended, while its contexts are still open.
    pub on_outcome: Option<&'a OnOutcome<'a>>,
    /// Called after each case.
    pub on_progress: Option<&'a dyn Fn(&Totals)>,
    /// Called after each batch that ran, with the cell of its first case and its length. Only a soak mixes cells.
    pub on_batch: Option<&'a OnBatch<'a>>,
}

impl Job {
    /// Starts the driver and selects the cases, for a command that stops if a GPU is missing.
    /// `on_start` is called as soon as the driver has started.
    ///
    /// The outer error says that the job makes no sense, and the inner one why the machine cannot be tested.
    pub(crate) fn prepare(
        &self,
        setup: &Setup,
        executor: &mut dyn Executor,
        on_start: impl FnOnce(&DriverInfo),
    ) -> Result<Result<(DriverInfo, Selection), Stopped>, JobError> {
        self.validate()?;
        let globs = Globs::new(self)?;
        let driver = match executor.start(setup) {
            Ok(driver) => driver,
            Err(stopped) => return Ok(Err(stopped)),
        };
        on_start(&driver);
        if let Some(problem) = missing_gpus(self, &driver.facts) {
            return Ok(Err(Stopped::Unusable(problem)));
        }
        let selection = Selection::new(self, globs, &driver.facts)?;
        if selection.is_empty() {
            return Ok(Err(Stopped::Unusable(nothing_selected(self))));
        }
        Ok(Ok((driver, selection)))
    }
}

/// Runs a job on an executor, and gives its report.
pub fn drive(job: &Job, executor: &mut dyn Executor, hooks: &Hooks) -> Result<Report, JobError> {
    let began = Instant::now();
    let host = Host::read();
    let setup = Setup::new(job, &host);
    job.validate()?;
    let globs = Globs::new(job)?;
    let started = executor.start(&setup);

    let builder = ReportBuilder::new(job, host, globs.exclusions.clone());
    let mut runner = Runner { job, setup, executor, builder, hooks };
    let mut notes = Vec::new();
    let mut ending = match started {
        Ok(driver) => {
            let selection = Selection::new(job, globs, &driver.facts)?;
            notes.extend(unused_by_named_cases(job, &selection, &driver.facts));
            notes.extend(unselected_sweep(job, &selection));
            runner.run(&driver, &selection).map_err(|stopped| runner.explain(stopped, &selection))
        }
        Err(stopped) => Err(stopped),
    };
    let Runner { executor, mut builder, .. } = runner;
    let closed = if ending.is_ok() { executor.finish() } else { Ok(()) };
    if executor.cutoff() == Some(Cutoff::Signal) {
        // Whatever a signal cut short says nothing about the driver.
        ending = Err(Stopped::Interrupted);
    } else if let Err(problem) = closed {
        if problem.kind == ProblemKind::Deadline {
            // Every case has its result, and nothing was stalled.
            notes.push(problem);
        } else {
            let message = format!("the driver failed while it was being closed: {problem}");
            builder.add_problem(Problem::new(ProblemKind::CloseFailed, message));
        }
    }
    let mut report = builder.finish(ending, began.elapsed());
    for note in notes {
        report.add_warning(note);
    }
    Ok(report)
}

/// A job under way.
struct Runner<'a> {
    job: &'a Job,
    setup: Setup,
    executor: &'a mut dyn Executor,
    builder: ReportBuilder<'a>,
    hooks: &'a Hooks<'a>,
}

impl Runner<'_> {
    fn run(&mut self, driver: &DriverInfo, selection: &Selection) -> Result<Reach, Stopped> {
        self.builder.set_driver(driver);
        self.check_gpus(selection, &driver.facts)?;
        if let Some(on_start) = self.hooks.on_start {
            on_start(driver, selection);
        }
        self.builder.require_gpus(&selection.gpus);
        // A limit that is too low rules out a pass even if no selected case reaches it.
        let is_selected = |gpu: &&GpuFacts| self.job.devices.is_empty() || self.job.devices.contains(&gpu.ordinal.0);
        let started = driver.facts.gpus.iter().filter(|gpu| !driver.hidden_gpus.contains(&gpu.ordinal));
        for shortfall in started.filter(is_selected).filter_map(GpuFacts::shortfall) {
            self.builder.add_problem(Problem::new(ProblemKind::UnexpectedMachine, shortfall));
        }
        let reach = self.run_cases(selection, &driver.facts)?;
        match self.shrink_failures(driver) {
            // The run is complete without it.
            Err(Stopped::Interrupted) if self.executor.cutoff() == Some(Cutoff::Deadline) => {}
            shrunk => shrunk?,
        }
        self.check_that_the_fault_was_noticed();
        self.builder.set_loaded_files(&self.executor.loaded_files());
        Ok(reach)
    }

    /// If it was the deadline that stopped the run, gives the problem that says how far the run had got.
    fn explain(&self, stopped: Stopped, selection: &Selection) -> Stopped {
        match (&stopped, self.job.deadline, self.executor.cutoff()) {
            (Stopped::Interrupted, Some(length), Some(Cutoff::Deadline)) => {
                Stopped::Unusable(self.builder.deadline_problem(Deadline(length), selection.cell_count()))
            }
            _ => stopped,
        }
    }

    /// A missing GPU rules out a pass, and the others are still tested. The run stops only if nothing is left of it.
    fn check_gpus(&mut self, selection: &Selection, facts: &Facts) -> Result<(), Stopped> {
        if let Some(problem) = self.job.known_problem.clone() {
            return Err(Stopped::Unusable(problem));
        }
        let found = facts.gpus.len();
        let mut unknown = unknown_gpus(self.job, found);
        let is_empty = selection.is_empty();
        if is_empty && self.executor.cutoff().is_some() {
            // The search for a first case may have been cut short.
            return Err(Stopped::Interrupted);
        }
        let reason_to_stop = is_empty.then(|| unknown.pop().unwrap_or_else(|| nothing_selected(self.job)));
        for problem in wrong_gpu_count(self.job, found).into_iter().chain(unknown) {
            self.builder.add_problem(problem);
        }
        reason_to_stop.map_or(Ok(()), |problem| Err(Stopped::Unusable(problem)))
    }

    fn run_cases(&mut self, selection: &Selection, facts: &Facts) -> Result<Reach, Stopped> {
        let Runner { job, setup, executor, builder, hooks } = self;
        let began = Instant::now();
        let max_len = if job.duration.is_some() || job.fail_fast { SHORT_BATCH } else { BATCH };
        let (sender, batches) = sync_channel(BATCHES_AHEAD);
        std::thread::scope(|scope| {
            // Cases are generated while the GPU works. The thread ends when `batches` is dropped.
            let generate = move || send_batches(selection, max_len, setup, facts, &sender);
            std::thread::Builder::new().spawn_scoped(scope, generate).map_err(|error| {
                Stopped::Unusable(Problem::new(ProblemKind::HostLimit, LaneError::NoThread(error.into()).to_string()))
            })?;
            for batch in batches {
                for (group, listed) in &batch.excluded {
                    builder.exclusions.record(group, listed);
                }
                let mut record = |group: &str, listed: &ListedCase, outcome: Outcome| {
                    if let Some(on_outcome) = hooks.on_outcome {
                        on_outcome(&listed.case, &outcome);
                    }
                    builder.record(group, listed, outcome);
                    if let Some(on_progress) = hooks.on_progress {
                        on_progress(builder.totals());
                    }
                };
                for (group, listed, status) in batch.settled {
                    record(&group, &listed, status.into());
                }
                executor.run(&batch.runnable, 0, &mut |index, outcome| {
                    record(&batch.groups[index], &batch.runnable[index], outcome)
                })?;
                if let (Some(on_batch), Some(group)) = (hooks.on_batch, batch.groups.first()) {
                    on_batch(group, batch.runnable.len());
                }
                if job.fail_fast && builder.totals().failed > 0 {
                    return Ok(Reach::StoppedAtFailure);
                }
                if job.duration.is_some_and(|duration| began.elapsed() >= duration) {
                    return Ok(Reach::AllCases);
                }
            }
            // The batches also run out when the deadline stops the thread that generates them.
            if executor.cutoff().is_some() { Err(Stopped::Interrupted) } else { Ok(Reach::AllCases) }
        })
    }

    /// Shrinks the first failure of each kind. Each gets an equal share of the time that is left.
    fn shrink_failures(&mut self, driver: &DriverInfo) -> Result<(), Stopped> {
        let facts = &driver.facts;
        let spare_time = self.job.deadline.map(|length| Deadline(length).time_left().saturating_sub(TIME_TO_CLOSE));
        let budget = self.job.shrink.min(spare_time.unwrap_or(Duration::MAX));
        if budget.is_zero() {
            return Ok(());
        }
        // A user who replays a case by its ID has no known defect skipped, and so neither does shrinking.
        let setup = Setup { skips_known_defects: false, ..self.setup.clone() };
        let mut shrinker =
            Shrinker { executor: self.executor, setup: &setup, facts, timeout: self.job.timeout, attempt: 0 };
        let began = Instant::now();
        let failures = self.builder.first_failures();
        for (done, (case, failure)) in failures.iter().enumerate() {
            if driver.hidden_gpus.contains(&Gpu(failure.gpu)) {
                // The driver runs without this GPU, so no rerun could meet its failure.
                continue;
            }
            let time_left = budget.saturating_sub(began.elapsed());
            let share = time_left / (failures.len() - done) as u32;
            let (shrunk, smallest) = shrinker.shrink(case, failure, share)?;
            self.builder.add_shrunk(done, shrunk, smallest.as_ref());
        }
        Ok(())
    }

    /// A run under an injected fault must not pass: either the fault never struck, or the checks missed it.
    fn check_that_the_fault_was_noticed(&mut self) {
        let totals = self.builder.totals();
        if totals.failed + totals.waived == 0
            && let Some(fault) = &self.job.inject
            && let Some(message) = fault.problem_if_unnoticed(self.executor.strikes())
        {
            self.builder.add_problem(Problem::new(ProblemKind::FaultUnnoticed, message));
        }
    }
}
