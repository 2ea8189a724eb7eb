//! Fills or verifies a user's buffer, by running a plan on the calling thread and in its current context.
#![allow(unsafe_code)]

use std::sync::Arc;

use super::buffer_plan::{Operation, Request};
use super::{Buffer, CheckError};
use crate::case::{ContextId, Kind};
use crate::driver::handle::{Address, ArrayHandle, ContextHandle};
use crate::driver::kernel::Paint;
use crate::driver::{Call, CallError, Driver};
use crate::gpu::{Barrier, CaseStatus, Context, Lane, LaneStatus, MonitoredDriver, Task, WindowError};
use crate::machine::{Facts, Gpu, explain_start_error};
use crate::plan::Plan;

impl From<CallError> for CheckError {
    fn from(error: CallError) -> CheckError {
        CheckError::Unchecked(explain_start_error(error))
    }
}

/// Fills the buffer with `paint`, or verifies that it holds it.
///
/// # Safety
///
/// The buffer must describe live memory that the current context can access, and that nothing else is using.
pub unsafe fn fill_or_verify(
    driver: Arc<dyn Driver>,
    buffer: Buffer,
    paint: Paint,
    operation: Operation,
) -> Result<(), CheckError> {
    let layout = buffer.layout()?;
    let facts = Facts::query(&*driver)?;
    let context = current_context(&*driver)?;
    let request = Request { operation, paint, context_id: context.context_id };
    let plan = if buffer.kind == Kind::Array {
        let array = ArrayHandle(buffer.handle);
        // SAFETY: the call writes one descriptor, and the caller vouches for the array.
        let descriptor = unsafe { driver.get(|out| Call::ArrayGetDescriptor { out, array: array.raw() }) }?;
        request.array_plan(array, &descriptor)?
    } else {
        request.linear_plan(Address(buffer.handle), buffer.kind, layout)
    };

    // SAFETY: the context is current. The plan stays within the buffer, for which the caller vouches.
    match unsafe { run(driver, facts, context, plan) }? {
        CaseStatus::Passed => Ok(()),
        CaseStatus::Failed(failure) => Err(CheckError::Failed(failure)),
        CaseStatus::Skipped(reason) | CaseStatus::NotRun(reason) => Err(CheckError::Unchecked(reason)),
    }
}

fn current_context(driver: &dyn Driver) -> Result<Context, CheckError> {
    // SAFETY: the call writes one handle.
    let handle = ContextHandle(unsafe { driver.get(|out| Call::CtxGetCurrent { out }) }?);
    if handle == ContextHandle::NULL {
        let reason = "this thread has no current context; bind the buffer's first";
        return Err(CheckError::Unchecked(reason.to_owned()));
    }
    // SAFETY: the call writes one number.
    let device = unsafe { driver.get(|out| Call::CtxGetDevice { out }) }?;
    // The plan has only this context, so its number among the GPU's contexts does not matter.
    Ok(Context { context_id: ContextId::new(Gpu(device as u32), 0), handle, is_shared: true, green: None })
}

/// # Safety
///
/// The context must be current, and the plan must be as [`Lane::run`] asks.
unsafe fn run(driver: Arc<dyn Driver>, facts: Facts, context: Context, plan: Plan) -> Result<CaseStatus, CallError> {
    // No supervisor watches this thread, so nothing reads its status.
    let status_table = Arc::new([LaneStatus::default()]);
    let driver = MonitoredDriver::new(driver, status_table, 0);
    // SAFETY: the context is current, and the lane ends within this function.
    let mut lane = unsafe { Lane::adopt(driver, Arc::new(facts), context) }?;
    let task = Task { case: None, plan: &plan };
    // SAFETY: the caller vouches for the plan.
    let outcome = unsafe { lane.run(&[task], &[context], Barrier::new(1).join()) };
    let mut results = match outcome {
        Ok(results) => results,
        Err(WindowError { error, .. }) => {
            // This lane has no arenas, so it holds only what the driver itself keeps alive for any queued work.
            if !error.status.is_sticky() {
                // The first error is the one to report.
                let _ = lane.release_resources();
            }
            return Err(error);
        }
    };
    lane.release_resources()?;
    Ok(results.remove(0).case_status)
}
