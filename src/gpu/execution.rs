//! The state of one plan while it runs, and the result that follows from that state when it ends.

use super::blame::Blame;
use super::findings::Findings;
use super::resource::OwnedResources;
use super::slots::Slots;
use super::{CaseStatus, Declined, LaneResult, Task, Unavailable};
use crate::case::{Case, ContextId};
use crate::driver::{CallError, Status};
use crate::machine::explain_start_error;
use crate::plan::{Plan, Stage, Step};
use crate::verify::{Cause, Failure};

const DELAY_TOO_SHORT: &str =
    "no delay could hold a stream back, so ordering was not tested; unset CUDA_LAUNCH_BLOCKING";
const CALLERS_ACCESS_IS_ON: &str = "the calling program has enabled peer access, so it cannot be off or revoked";

/// Why a plan stopped before its last step.
#[derive(Clone, Copy, Debug)]
pub enum Stop {
    /// A call that should have succeeded returned an error.
    Error(CallError),
    /// A failure has been recorded, and going on would show nothing more.
    Failed,
    /// The driver refused an array that exceeds a limit, as it should.
    Refused,
    /// The driver declined something that it need not support.
    Declined(Declined),
    /// A kind of memory that the case needs cannot be had.
    Unavailable(Unavailable),
    /// The case needs peer access to be off, and the program that uses the library has enabled it.
    CallersAccessIsOn,
}

impl From<CallError> for Stop {
    fn from(error: CallError) -> Stop {
        Stop::Error(error)
    }
}

/// Where and why a plan stopped early.
#[derive(Clone, Copy, Debug)]
pub struct Stopped {
    pub stage: Stage,
    pub blame: Blame,
    pub reason: Stop,
}

/// A plan in progress.
pub struct Execution<'a> {
    pub case: Option<&'a Case>,
    pub plan: &'a Plan,
    /// The lane's own context, which is current when the plan starts.
    pub own_context: ContextId,
    /// Its place in its window.
    pub task_index: usize,
    /// Whether its small fills and checks are launched together with those of other plans.
    pub uses_tables: bool,
    /// Whether one of those has yet to be launched.
    pub has_queued_job: bool,
    steps_taken: usize,
    pub slots: Slots,
    /// What the plan has acquired in each context, indexed like the lane's list of contexts.
    owned: Vec<OwnedResources>,
    /// Its allocations minus its frees. They are counted at the driver, so that a mistake in `owned` shows as a leak.
    pub live_resources: i64,
    /// Later rounds repeat the first with new data, and must allocate nothing.
    pub is_past_first_round: bool,
    /// The GPU's free bytes at the latest [`Step::NoteFreeMemory`].
    pub free_memory: Option<u64>,
    pub stopped: Option<Stopped>,
    pub findings: Findings,
}

impl<'a> Execution<'a> {
    /// An execution before its first step, with no slots yet.
    pub fn new(task: &'a Task, task_index: usize, own_context: ContextId) -> Execution<'a> {
        Execution {
            case: task.case,
            plan: task.plan,
            own_context,
            task_index,
            uses_tables: false,
            has_queued_job: false,
            steps_taken: 0,
            slots: Slots::with_capacity(task.plan.slots.len()),
            owned: Vec::new(),
            live_resources: 0,
            is_past_first_round: false,
            free_memory: None,
            stopped: None,
            findings: Findings::default(),
        }
    }

    /// Moves on to the next step, unless the plan has ended or stopped.
    pub fn take_next_step(&mut self) -> Option<&'a (Stage, Step)> {
        if self.stopped.is_some() {
            return None;
        }
        let step = self.plan.steps.get(self.steps_taken)?;
        self.steps_taken += 1;
        Some(step)
    }

    /// The index of the step that is being carried out.
    pub fn step_index(&self) -> usize {
        self.steps_taken - 1
    }

    /// What the plan has acquired in the lane's context at that index.
    pub fn owned_in(&mut self, context_index: usize) -> &mut OwnedResources {
        if self.owned.len() <= context_index {
            self.owned.resize_with(context_index + 1, OwnedResources::default);
        }
        &mut self.owned[context_index]
    }

    pub fn take_owned(&mut self) -> Vec<OwnedResources> {
        std::mem::take(&mut self.owned)
    }

    pub fn stop(&mut self, stage: Stage, blame: Blame, reason: Stop) {
        self.stopped = Some(Stopped { stage, blame, reason });
    }

    /// Records a failure, unless there is an earlier one. The plan goes on.
    pub fn fail(&mut self, stage: Stage, blame: Blame, failure: Failure) {
        if self.findings.failure.is_none() {
            self.findings.failure = Some(blame.assign(stage.locate(failure, self.case)));
        }
    }

    /// Records a failure of the call that the present step has made.
    pub fn fail_in_call(&mut self, stage: Stage, failure: Failure) {
        self.fail(stage, self.blame_for_call(self.step_index()), failure);
    }

    /// The result, once the plan has ended and been cleaned up.
    pub fn into_result(mut self) -> LaneResult {
        // A recorded failure outranks whatever stopped the plan, which may be only a consequence of it.
        let mut case_status = match self.findings.failure.take() {
            Some(failure) => CaseStatus::Failed(Box::new(failure)),
            None => self.status_without_recorded_failure(),
        };
        let mut findings = self.findings;
        // Such a number is no speed, and JSON cannot even carry some of them.
        if findings.impossible_time().is_some() {
            findings.timings.clear();
        }
        if let CaseStatus::Failed(failure) = &mut case_status {
            failure.sums = findings.sums_to_report();
        }
        // A user's buffer has no case, and is on the one GPU that the user chose.
        if let CaseStatus::NotRun(reason) = &mut case_status
            && self.case.is_some()
        {
            let gpu = self.stopped.map_or(self.own_context.gpu, |stopped| stopped.blame.gpu);
            *reason = format!("on GPU {gpu}, {reason}");
        }
        LaneResult {
            delay_was_too_short: findings.delay_was_too_short && matches!(case_status, CaseStatus::NotRun(_)),
            case_status,
            bytes_verified: findings.bytes_verified,
            is_host_checked: findings.is_host_checked,
            observations: findings.observations,
            timings: findings.timings,
            sequence_steps: 0,
            ran_out_of_memory: self.stopped.is_some_and(Stopped::is_out_of_memory),
            swept: None,
        }
    }

    fn status_without_recorded_failure(&self) -> CaseStatus {
        match self.stopped {
            Some(stopped) => stopped.status(self.case),
            None if self.findings.delay_was_too_short => CaseStatus::NotRun(DELAY_TOO_SHORT.to_owned()),
            None if self.findings.bytes_verified == 0 => CaseStatus::NotRun("the case checked no bytes".to_owned()),
            None => match self.findings.impossible_time() {
                Some(seconds) => CaseStatus::NotRun(format!(
                    "the bytes were right, but no speed could be measured, as cuEventElapsedTime gave {}",
                    describe_time(seconds)
                )),
                None => CaseStatus::Passed,
            },
        }
    }
}

/// Names the kind of an impossible time. It leaves out the number, so that a report can count such cases together.
fn describe_time(seconds: f64) -> &'static str {
    if seconds.is_nan() {
        "NaN"
    } else if seconds < 0.0 {
        "a negative time"
    } else if seconds == 0.0 {
        "0 every time"
    } else {
        "an infinite time"
    }
}

impl Stopped {
    fn is_out_of_memory(self) -> bool {
        matches!(self.reason, Stop::Error(error) if error.status == Status::OUT_OF_MEMORY)
    }

    fn status(self, case: Option<&Case>) -> CaseStatus {
        match self.reason {
            Stop::Error(error) if self.is_out_of_memory() => CaseStatus::NotRun(explain_start_error(error)),
            Stop::Error(error) => {
                let mut failure = Failure::of_call(Cause::DriverError, error);
                failure.diagnosis += " unexpectedly";
                CaseStatus::Failed(Box::new(self.blame.assign(self.stage.locate(failure, case))))
            }
            Stop::Declined(declined) => declined.case_status(),
            Stop::Unavailable(reason) => reason.case_status(),
            Stop::CallersAccessIsOn => CaseStatus::Skipped(CALLERS_ACCESS_IS_ON.to_owned()),
            Stop::Refused => CaseStatus::Passed,
            Stop::Failed => CaseStatus::NotRun("the case stopped early".to_owned()),
        }
    }
}
