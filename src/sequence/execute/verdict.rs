//! Turns what stopped the threads of a program into the status of its case.

use super::shared::Shared;
use super::thread::{Problem, Stop};
use crate::driver::{CallError, Status};
use crate::gpu::{self, CaseStatus, Context, WindowError};
use crate::machine::explain_start_error;
use crate::plan::Stage;
use crate::sequence::Op;
use crate::sequence::diagnose::{Blame, WrongRead};
use crate::verify::{Cause, Failure};

/// A failure lists the whole program if it has no more steps than this.
const MAX_LISTED_STEPS: usize = 40;

/// An error after which queued work may still be running, so that nothing can be released.
pub fn window_error(error: CallError, stage: Stage, seen_in: Context) -> WindowError {
    let blame = gpu::Blame::on(seen_in.context_id.gpu);
    WindowError { error, stage, blame, task: Some(0), has_work_ended: false }
}

pub fn abort_if_sticky(stops: &[Stop], contexts: &[Context]) -> Result<(), WindowError> {
    stops.iter().try_for_each(|stop| match stop.problem {
        Problem::Call(error) if error.status.is_sticky() => {
            Err(window_error(error, stop.stage, contexts[stop.context]))
        }
        _ => Ok(()),
    })
}

/// The status that the most telling of the stops gives, if there are any.
///
/// # Safety
///
/// If a check found wrong bytes, its memory is read again, so the lane must not have taken that back.
pub unsafe fn status_of(stops: &[Stop], shared: &Shared, contexts: &[Context]) -> Option<CaseStatus> {
    // A changed context explains other failures, and an earlier step's failure may explain a later one's.
    let rank = |stop: &&Stop| match stop.problem {
        Problem::ContextChanged { .. } => (0, 0),
        Problem::Call(error) if error.status == Status::OUT_OF_MEMORY => (2, 0),
        Problem::NoThread(_) => (2, 0),
        Problem::Declined(_) | Problem::Unavailable(_) => (3, 0),
        _ => (1, stop.step.unwrap_or(usize::MAX)),
    };
    let stop = stops.iter().min_by_key(rank)?;
    let program = shared.program;
    let gpu = |context: usize| contexts[context].context_id.gpu;
    let own_blame = Blame { context: stop.context, pair: None, is_unplaced: false };
    let (failure, blame) = match stop.problem {
        Problem::Call(error) if error.status == Status::OUT_OF_MEMORY => {
            return Some(CaseStatus::NotRun(format!("on GPU {}, {}", gpu(stop.context), explain_start_error(error))));
        }
        Problem::NoThread(ref error) => {
            return Some(CaseStatus::NotRun(format!(
                "the host refused a new thread: {error}; raise the limit on processes or on memory (`ulimit -u`, \
                 `ulimit -v`)"
            )));
        }
        Problem::Call(error) => {
            let mut failure = Failure::of_call(Cause::DriverError, error);
            failure.diagnosis += " unexpectedly";
            failure.notes.extend(stop.step.map(|step| format!("it failed in {}", program.describe_step(step))));
            (failure, stop.step.map_or(own_blame, |step| Blame::for_call(program, step)))
        }
        Problem::ContextChanged { bound, current } => {
            let diagnosis = format!("a thread's current context is {current:#x}, though it bound {bound:#x}");
            (Failure::new(Cause::ContextChanged, diagnosis), own_blame)
        }
        Problem::Declined(declined) => return Some(declined.case_status()),
        Problem::Unavailable(reason) => return Some(reason.case_status()),
        Problem::WrongPlane(ref diagnosis) => (Failure::new(Cause::Unrecognised, diagnosis.clone()), own_blame),
        Problem::Leak(count) => {
            (Failure::new(Cause::Leak, format!("allocations outnumber frees by {count}")), own_blame)
        }
        Problem::WrongBytes(ref found) => {
            let step = stop.step.expect("only a step checks bytes");
            let Op::HostCheck { region } = program.steps[step].op else {
                unreachable!("only a check finds wrong bytes")
            };
            let mut found_later = vec![0; found.len()];
            // SAFETY: the caller's promise.
            unsafe { shared.read_host(region, &mut found_later) };
            WrongRead { program, shadow: shared.shadow, step, region, found, found_later: &found_later }.diagnose()
        }
    };
    let mut failure = stop.stage.locate(failure, None);
    failure.gpu = gpu(blame.context).0;
    failure.pair = blame.pair.map(|pair| pair.map(|context| gpu(context).0));
    if blame.is_unplaced && gpu(0) != gpu(1) {
        failure.pair = None;
        failure.suspects = vec![gpu(0).0.min(gpu(1).0), gpu(0).0.max(gpu(1).0)];
    }
    if stop.step.is_some() && program.steps.len() <= MAX_LISTED_STEPS {
        failure.notes.push("the whole program follows".to_owned());
        failure.notes.extend(program.to_string().lines().map(str::to_owned));
    }
    Some(CaseStatus::Failed(Box::new(failure)))
}
