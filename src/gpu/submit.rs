//! Submits copies and memsets: as direct calls, under stream capture, or as the nodes of a graph.
//!
//! # Safety
//!
//! Every unsafe function here has the same contract: the work must stay within memories that live until it has ended,
//! and the streams and contexts must be alive.
#![allow(unsafe_code)]

use std::ptr;

use super::execution::{Execution, Stop};
use super::resource::Resource;
use super::{Declined, Lane};
use crate::case::Symbols;
use crate::driver::expecting_refusal;
use crate::driver::handle::{ContextHandle, GraphExecHandle, GraphHandle, StreamHandle};
use crate::driver::{Call, CallError, abi};
use crate::plan::{BatchApi, Refusal, Slot, Stage, Work};
use crate::verify::{Cause, Failure};

/// CUDA 13.0, as `cuDriverGetVersion` gives it.
const CUDA_13: u32 = 13000;

impl Lane {
    /// Makes the call, and compares its result with what the documentation allows. With no stream it is synchronous.
    pub(super) unsafe fn submit(
        &self,
        execution: &mut Execution,
        stage: Stage,
        work: &Work,
        stream: Option<StreamHandle>,
        symbols: Symbols,
    ) -> Result<(), Stop> {
        let batch_api = if self.facts.api_version >= CUDA_13 { BatchApi::Cuda13 } else { BatchApi::Cuda12 };
        let make_call = |call| match symbols {
            // SAFETY: the caller's promise.
            Symbols::Legacy => unsafe { self.driver().check(call) },
            // SAFETY: the caller's promise.
            Symbols::PerThread => unsafe { self.driver().check_per_thread(call) },
        };
        let outcome = expecting_refusal(!matches!(work.refusal(), Refusal::Never), || {
            work.with_call(&|slot| execution.slots.copy_operand(slot), stream, batch_api, make_call)
        });
        match (work.refusal(), outcome) {
            (Refusal::Never, Ok(())) => {}
            (Refusal::Required, Ok(())) => {
                execution.fail_in_call(stage, Failure::new(Cause::NotRefused, "a box outside the array was accepted"));
            }
            // `cuda.h` promises no particular error. The checks that follow show whether anything was written.
            (Refusal::Required, Err(error)) if !error.status.is_sticky() => {
                execution.findings.observe_refusal("a box outside an array", error.status);
            }
            (Refusal::Allowed(copy), Ok(())) => execution.findings.observe(copy.description(), "accepted"),
            (Refusal::Allowed(copy), Err(error)) if copy.refusals().contains(&error.status) => {
                execution.findings.observe_refusal(copy.description(), error.status);
                return Err(Stop::Declined(Declined::Copy(copy)));
            }
            (_, Err(error)) => return Err(Stop::Error(error)),
        }
        Ok(())
    }

    /// Instantiates a graph of `work`. It is captured from the stream in `capture`, or else built node by node.
    pub(super) unsafe fn create_graph(
        &self,
        execution: &mut Execution,
        stage: Stage,
        work: &[Work],
        capture: Option<Slot>,
        context: Slot,
        symbols: Symbols,
    ) -> Result<GraphExecHandle, Stop> {
        // SAFETY: the caller's promise.
        unsafe {
            let graph = match capture {
                Some(stream) => self.capture_graph(execution.slots.stream(stream), execution, stage, work, symbols)?,
                None => self.build_graph(execution.slots.context(context), execution, work)?,
            };
            let instantiate = |out| Call::GraphInstantiate { out, graph: graph.raw(), flags: 0 };
            Ok(self.acquire(execution, Resource::GraphExec, instantiate)?)
        }
    }

    unsafe fn capture_graph(
        &self,
        stream: StreamHandle,
        execution: &mut Execution,
        stage: Stage,
        work: &[Work],
        symbols: Symbols,
    ) -> Result<GraphHandle, Stop> {
        // SAFETY: the caller's promise.
        unsafe {
            self.driver().check(Call::StreamBeginCapture { stream: stream.raw(), mode: abi::CAPTURE_THREAD_LOCAL })?;
            let submitted = work.iter().try_for_each(|work| self.submit(execution, stage, work, Some(stream), symbols));
            // The capture must end even after an error, because later cases use the same stream.
            let end_capture = |out| Call::StreamEndCapture { stream: stream.raw(), out };
            let graph = self.acquire(execution, Resource::Graph, end_capture);
            submitted?;
            Ok(graph?)
        }
    }

    unsafe fn build_graph(
        &self,
        context: ContextHandle,
        execution: &mut Execution,
        work: &[Work],
    ) -> Result<GraphHandle, CallError> {
        // SAFETY: the call writes one handle.
        let handle = unsafe { self.acquire(execution, Resource::Graph, |out| Call::GraphCreate { out, flags: 0 }) }?;
        let graph = handle.raw();
        let context = context.raw();
        let resolve = &|slot| execution.slots.copy_operand(slot);
        // The copies or memsets of one graph never overlap, so no node depends on another.
        let after = ptr::null();
        for work in work {
            match work {
                Work::Copy(copy) => {
                    let copy = &copy.memcpy_3d(resolve);
                    let add = |out| Call::GraphAddMemcpyNode { out, graph, after, after_count: 0, copy, context };
                    // SAFETY: the parameters outlive the call, and the caller vouches for what they name.
                    unsafe { self.driver().get(add) }?;
                }
                Work::Memset(memset) => {
                    let params = &memset.node_params(resolve);
                    let add = |out| Call::GraphAddMemsetNode { out, graph, after, after_count: 0, params, context };
                    // SAFETY: as for a copy.
                    unsafe { self.driver().get(add) }?;
                }
            }
        }
        Ok(handle)
    }
}
