//! Runs a *window* on one thread: a batch of plans that are interleaved, so that they share their waits for the GPU.
#![allow(unsafe_code)]

use super::barrier::{Barrier, Participant};
use super::blame::Blame;
use super::execution::{Execution, Stop};
use super::lane::OWN_CONTEXT;
use super::slots::SlotValue;
use super::tables::uses_tables;
use super::{Context, Lane, LaneResult};
use crate::case::{Case, ContextId};
use crate::driver::handle::StreamHandle;
use crate::driver::{Call, CallError, CallId};
use crate::plan::{Plan, SlotInit, Stage, Step, StreamKind};
use crate::verify::{Cause, Failure};

/// One thread's part of one case.
pub struct Task<'a> {
    /// The case that the plan was lowered from. A check of a user's own buffer has none.
    pub case: Option<&'a Case>,
    pub plan: &'a Plan,
}

/// An error that ends a window with no results: a sticky error in any call, or any error in the wait.
///
/// Only a sticky error leaves the process unable to use its GPUs. Any other shows that queued work failed, and not whose.
#[derive(Clone, Copy, Debug)]
pub struct WindowError {
    pub error: CallError,
    pub stage: Stage,
    /// Where it was seen. A sticky error may have come from any GPU of the process.
    pub blame: Blame,
    /// The index of the task that made the call, or `None` if it was the wait that all of them share.
    pub task: Option<usize>,
    /// Whether all queued work is known to have ended, so that the lane can be closed as usual.
    pub has_work_ended: bool,
}

impl WindowError {
    pub fn new(error: CallError, stage: Stage, blame: Blame, task: Option<usize>) -> WindowError {
        WindowError { error, stage, blame, task, has_work_ended: false }
    }
}

/// A load whose copies have been queued.
pub struct QueuedLoad {
    stream: StreamHandle,
    /// What [`Lane::wait_for_load`] returned, if it failed.
    error: Option<CallError>,
}

/// Where [`Lane::advance`] left a plan.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Progress {
    /// It has a job in a table, which must be launched before it can go on.
    NeedsLaunch,
    /// It may have queued work, which must end before it can go on or be cleaned up.
    NeedsWait,
    Finished,
}

impl Lane {
    /// Runs every task up to its next wait, waits once for all of them, and repeats that until all have ended.
    ///
    /// `participant` joins this lane to the others that run the same cases. The results are in the order of `tasks`.
    ///
    /// # Safety
    ///
    /// The steps go to the driver unchecked. So each plan must:
    /// - use only handles that are alive, and stay within the layouts of its memories;
    /// - synchronize before the host touches memory that queued work uses, and after its last queued work.
    ///
    /// [`lower`](crate::plan::lower) makes such plans from valid cases.
    ///
    /// `contexts` must hold each context that the plans name, and those must stay alive until this lane has released
    /// its resources in them. After a panic, work may still be queued, so the lane may only be dropped.
    pub unsafe fn run(
        &mut self,
        tasks: &[Task],
        contexts: &[Context],
        participant: Participant,
    ) -> Result<Vec<LaneResult>, WindowError> {
        // SAFETY: the caller vouches for the contexts.
        let mut executions = unsafe { self.start_all(tasks, contexts) };
        self.wait_for_other_lanes(&participant);
        // SAFETY: the caller vouches for the plans.
        unsafe {
            let progress = self.advance_all(&mut executions, &participant)?;
            self.run_to_end(executions, progress, participant)
        }
    }

    /// Queues the copies of `load`, calls `work` while the GPU is busy with them, and then finishes the load.
    ///
    /// The load must use only the lane's own context. If `work` fails, the lane may only be dropped.
    ///
    /// # Safety
    ///
    /// As for [`Lane::run`].
    pub unsafe fn run_under_load<T>(
        &mut self,
        load: &Task,
        contexts: &[Context],
        work: impl FnOnce(&mut Lane) -> Result<T, WindowError>,
    ) -> Result<(LaneResult, T), WindowError> {
        let alone = Barrier::new(1);
        let participant = alone.join();
        // SAFETY: the caller vouches for the plan and the contexts.
        unsafe {
            let mut executions = self.start_all(std::slice::from_ref(load), contexts);
            let progress = self.advance_all(&mut executions, &participant)?;
            let stream = self.contexts[OWN_CONTEXT].stream(StreamKind::NonBlocking, 0, true);
            self.queued_load = Some(QueuedLoad { stream, error: None });
            let output = work(self);
            let error = self.queued_load.take().and_then(|load| load.error);
            let output = output?;
            if let Some(error) = error
                && executions[0].stopped.is_none()
            {
                executions[0].stop(Stage::Wait, Blame::on(self.gpu_of(OWN_CONTEXT)), Stop::Error(error));
            }
            // That work has ended its own window, but the load is still to be waited for.
            self.contexts[OWN_CONTEXT].is_in_use = true;
            let result = self.run_to_end(executions, progress, participant)?.remove(0);
            Ok((result, output))
        }
    }

    /// Waits for the load, if there is one, and keeps any error for the load's result.
    ///
    /// The work beside a load calls this before it waits for the whole context, or it would get the load's error.
    pub fn wait_for_load(&mut self) {
        let Some(QueuedLoad { stream, .. }) = self.queued_load else { return };
        if !self.driver().has(CallId::StreamSynchronize) {
            return;
        }
        // SAFETY: the stream lives as long as the lane.
        let waited = unsafe { self.driver().check(Call::StreamSynchronize { stream: stream.raw() }) };
        self.queued_load = Some(QueuedLoad { stream, error: waited.err() });
    }

    /// Takes plans that [`Lane::advance_all`] has left with this `progress` to their ends, and cleans up after them.
    ///
    /// # Safety
    ///
    /// The plans must be as [`Lane::run`] asks.
    unsafe fn run_to_end(
        &mut self,
        mut executions: Vec<Execution>,
        mut progress: Progress,
        participant: Participant,
    ) -> Result<Vec<LaneResult>, WindowError> {
        loop {
            if progress == Progress::NeedsWait
                && let Err(failed_wait) = self.synchronize()
            {
                drop(participant);
                return Err(self.abandon(executions, failed_wait));
            }
            for (index, execution) in executions.iter_mut().enumerate() {
                self.status().set_case(Some(index));
                // SAFETY: all queued work has ended, and nothing has been released.
                unsafe { self.evaluate_checks(execution) };
            }
            if progress == Progress::Finished {
                break;
            }
            // SAFETY: the caller vouches for the plans.
            progress = unsafe { self.advance_all(&mut executions, &participant) }?;
        }
        drop(participant);

        self.status().set_stage(Stage::CleanUp);
        // SAFETY: all queued work has ended.
        let clean_up = |(index, execution)| unsafe { self.clean_up(execution, index) };
        let results = executions.into_iter().enumerate().map(clean_up).collect();
        self.end_window();
        results
    }

    /// # Safety
    ///
    /// `contexts` must be as [`Lane::run`] asks.
    unsafe fn start_all<'a>(&mut self, tasks: &'a [Task], contexts: &[Context]) -> Vec<Execution<'a>> {
        self.queued_jobs.clear();
        // SAFETY: the caller's promise.
        (0..tasks.len()).map(|index| unsafe { self.start(tasks, index, contexts) }).collect()
    }

    /// Gives a plan's slots their first values. If that fails, the execution has stopped before its first step.
    ///
    /// # Safety
    ///
    /// `contexts` must be as [`Lane::run`] asks.
    unsafe fn start<'a>(&mut self, tasks: &'a [Task], task_index: usize, contexts: &[Context]) -> Execution<'a> {
        let task = &tasks[task_index];
        let has_load = tasks[0].case.is_some_and(|case| case.load);
        let mut execution = Execution::new(task, task_index, self.context().context_id);
        execution.uses_tables = uses_tables(task_index, tasks.len());
        for &init in &task.plan.slots {
            // SAFETY: the caller's promise.
            match unsafe { self.first_value(init, task_index, has_load, contexts) } {
                Ok(value) => execution.slots.push(value),
                Err(error) => {
                    let context = init.context().unwrap_or(execution.own_context);
                    execution.stop(Stage::Setup, Blame::on(context.gpu), Stop::Error(error));
                    return execution;
                }
            }
        }
        self.skip_if_callers_access_is_on(&mut execution);
        execution
    }

    /// # Safety
    ///
    /// `contexts` must be as [`Lane::run`] asks.
    unsafe fn first_value(
        &mut self,
        init: SlotInit,
        task_index: usize,
        has_load: bool,
        contexts: &[Context],
    ) -> Result<SlotValue, CallError> {
        let mut use_context = |id: ContextId| -> Result<usize, CallError> {
            let context = contexts.iter().find(|known| known.context_id == id).expect("the plan's contexts are open");
            // SAFETY: the caller's promise.
            let index = unsafe { self.find_or_add_context(*context) }?;
            self.contexts[index].is_in_use = true;
            Ok(index)
        };
        Ok(match init {
            SlotInit::Empty(_) | SlotInit::Staging => SlotValue::Empty,
            SlotInit::DefaultStream(stream) => SlotValue::Stream(stream),
            SlotInit::UserMemory(address) => SlotValue::Address(address),
            SlotInit::UserArray(array) => SlotValue::Array(array),
            SlotInit::Kernels(id) => SlotValue::Kernels(use_context(id)?),
            SlotInit::Context(id) => {
                let index = use_context(id)?;
                SlotValue::Context(self.contexts[index].context.handle)
            }
            SlotInit::Stream(id, kind) => {
                let index = use_context(id)?;
                SlotValue::Stream(self.contexts[index].stream(kind, task_index, has_load))
            }
        })
    }

    /// Takes every plan to its next wait or its end, in passes that each end with a launch of the tables.
    ///
    /// # Safety
    ///
    /// The plans must be as [`Lane::run`] asks.
    unsafe fn advance_all(
        &mut self,
        executions: &mut [Execution],
        participant: &Participant,
    ) -> Result<Progress, WindowError> {
        let mut progress = Progress::Finished;
        let mut moving: Vec<usize> = (0..executions.len()).collect();
        while !moving.is_empty() {
            for index in std::mem::take(&mut moving) {
                let execution = &mut executions[index];
                self.status().set_case(Some(index));
                // SAFETY: the caller's promise.
                match unsafe { self.advance(execution, participant) } {
                    Progress::NeedsLaunch => {
                        progress = Progress::NeedsWait;
                        moving.push(index);
                    }
                    Progress::NeedsWait => progress = Progress::NeedsWait,
                    Progress::Finished => {}
                }
                if let Some(stopped) = execution.stopped
                    && let Stop::Error(error) = stopped.reason
                    && error.status.is_sticky()
                {
                    return Err(WindowError::new(error, stopped.stage, stopped.blame, Some(index)));
                }
            }
            // SAFETY: the caller's promise.
            unsafe { self.launch_tables(executions) }?;
        }
        Ok(progress)
    }

    /// Carries out steps until the plan waits for the GPU or for a table, ends, or stops early.
    ///
    /// # Safety
    ///
    /// The plan must be as [`Lane::run`] asks.
    unsafe fn advance(&mut self, execution: &mut Execution, participant: &Participant) -> Progress {
        while let Some(&(stage, ref step)) = execution.take_next_step() {
            self.status().set_stage(stage);
            match step {
                Step::Synchronize => return Progress::NeedsWait,
                Step::Barrier => {
                    self.wait_for_other_lanes(participant);
                    continue;
                }
                _ => {}
            }

            let acquired_before = self.driver.acquired();
            let live_before = self.driver.live();
            // SAFETY: the caller's promise.
            let outcome = unsafe { self.interpret(execution, stage, step) };
            let outcome = outcome.map_err(|stop| self.excuse_missing_video_format(execution, step, stop));
            execution.live_resources += self.driver.live() - live_before;
            let repeats_a_round = execution.is_past_first_round && stage != Stage::Sampling;
            if repeats_a_round && self.driver.acquired() != acquired_before {
                execution.fail_in_call(stage, Failure::new(Cause::Leak, "a later round allocated something"));
            }

            if let Err(reason) = outcome {
                execution.stop(stage, execution.blame_for_call(execution.step_index()), reason);
                if self.current != OWN_CONTEXT {
                    // The next plan expects the lane's own context. If this fails, that plan's first step reports it.
                    let _ = self.make_current(OWN_CONTEXT);
                }
                return Progress::NeedsWait;
            }
            if execution.must_launch_jobs() {
                return Progress::NeedsLaunch;
            }
        }
        Progress::Finished
    }

    /// The lane counts as idle meanwhile, so that another lane's hang is not blamed on it.
    pub fn wait_for_other_lanes(&self, participant: &Participant) {
        self.status().set_busy(false);
        participant.wait();
        self.status().set_busy(true);
    }

    /// Waits for every context that the window uses, and downloads the results of its checks.
    fn synchronize(&mut self) -> Result<(), WindowError> {
        self.status().set_case(None);
        self.status().set_stage(Stage::Wait);
        for index in 0..self.contexts.len() {
            if self.contexts[index].is_in_use {
                self.in_context(index, |lane| lane.contexts[index].synchronize(&lane.driver))
                    .map_err(|error| WindowError::new(error, Stage::Wait, Blame::on(self.gpu_of(index)), None))?;
            }
        }
        Ok(())
    }

    /// Ends a window whose wait has failed. Unless the error is sticky, the process goes on, and so gets back all that
    /// can safely be released. Further errors are ignored, as the first is the one to report.
    fn abandon(&mut self, executions: Vec<Execution>, failed_wait: WindowError) -> WindowError {
        if failed_wait.error.status.is_sticky() {
            return failed_wait;
        }
        let has_work_ended = self.synchronize().is_ok();
        let _ = self.restore_peer_access();
        for mut execution in executions {
            for (context_index, mut owned) in execution.take_owned().into_iter().enumerate().rev() {
                if has_work_ended || !owned.has_unguarded_memory() {
                    // SAFETY: the work has ended, or else the driver keeps all of these alive until it has.
                    let _ = self.in_context(context_index, |lane| unsafe { owned.release(&lane.driver) });
                }
            }
        }
        self.end_window();
        WindowError { has_work_ended, ..failed_wait }
    }

    /// Makes the arenas free for the next window.
    pub fn end_window(&mut self) {
        for resources in &mut self.contexts {
            resources.end_window();
        }
        self.status().set_case(None);
    }

    /// Releases what an execution owns, checks that nothing has leaked, and gives its result.
    ///
    /// # Safety
    ///
    /// All of its queued work must have ended.
    unsafe fn clean_up(&mut self, mut execution: Execution, task_index: usize) -> Result<LaneResult, WindowError> {
        self.status().set_case(Some(task_index));
        let mut errors = Vec::new();
        // A case that switches peer access has a window to itself, so whatever is still enabled is this one's.
        errors.extend(self.restore_peer_access().err());
        let live_before = self.driver.live();
        let mut first_error = None;
        for (context_index, mut owned) in execution.take_owned().into_iter().enumerate().rev() {
            if owned.is_empty() {
                continue;
            }
            // SAFETY: the caller's promise.
            let released = self.in_context(context_index, |lane| unsafe { owned.release(&lane.driver) });
            errors.extend(released.err().map(|error| (Blame::on(self.gpu_of(context_index)), error)));
        }
        for (blame, error) in errors {
            if error.status.is_sticky() {
                return Err(WindowError::new(error, Stage::CleanUp, blame, Some(task_index)));
            }
            first_error.get_or_insert((blame, error));
        }
        let released = live_before - self.driver.live();
        let leaked = execution.live_resources - released;
        let imbalance = format!("allocations outnumber frees by {leaked}");
        match first_error {
            Some((blame, error)) if leaked != 0 => {
                let mut failure = Failure::of_call(Cause::Leak, error);
                failure.diagnosis += &format!(", so {imbalance}");
                execution.fail(Stage::CleanUp, blame, failure);
            }
            Some((blame, error)) => execution.fail(Stage::CleanUp, blame, Failure::of_call(Cause::DriverError, error)),
            None if leaked != 0 => {
                let blame = Blame::on(execution.own_context.gpu);
                execution.fail(Stage::CleanUp, blame, Failure::new(Cause::Leak, imbalance));
            }
            None => {}
        }
        Ok(execution.into_result())
    }
}
