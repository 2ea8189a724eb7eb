//! Takes the steps of one thread of a program.
//!
//! # Safety
//!
//! Every unsafe function of a [`ThreadRunner`] has the same contract: it must be given the thread's next step, or a part
//! of it. A program is legal and has no race, so each handle is then alive, and each box lies within its memory.

use std::collections::BTreeSet;
use std::ffi::c_void;
use std::io;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::{Acquire, Release};

use super::shared::Shared;
use crate::driver::abi::{self, Handle};
use crate::driver::handle::StreamHandle;
use crate::driver::{Call, CallError, CallId, Driver, Status};
use crate::gpu::{AllocationError, Declined, Launch, Loan, MonitoredDriver, Observation, Resource, Unavailable};
use crate::plan::{Slot, Stage};
use crate::sequence::{Op, Step, StreamKind, StreamSpec, Work};

/// How long held work is kept back. The host needs far less to queue it and come to the next step.
pub const HOLD_NANOSECONDS: u64 = 80_000;

/// Why a program cannot pass.
#[derive(Debug)]
pub enum Problem {
    Call(CallError),
    /// A check found these bytes in its box, row after row.
    WrongBytes(Vec<u8>),
    ContextChanged {
        bound: Handle,
        current: Handle,
    },
    /// A plane is not as `cuda.h` promises. The text says how.
    WrongPlane(String),
    /// The driver declines this, which it need not offer.
    Declined(Declined),
    Unavailable(Unavailable),
    NoThread(io::Error),
    /// Allocations outnumber frees by this many.
    Leak(i64),
}

impl From<AllocationError> for Problem {
    fn from(error: AllocationError) -> Problem {
        match error {
            AllocationError::Call(error) => Problem::Call(error),
            AllocationError::Unavailable(reason) => Problem::Unavailable(reason),
        }
    }
}

impl From<CallError> for Problem {
    fn from(error: CallError) -> Problem {
        Problem::Call(error)
    }
}

/// A problem, and where it was met.
#[derive(Debug)]
pub struct Stop {
    pub problem: Problem,
    pub stage: Stage,
    /// An index into the program's contexts.
    pub context: usize,
    pub step: Option<usize>,
}

impl Stop {
    pub fn outside_steps(stage: Stage, context: usize, problem: Problem) -> Stop {
        Stop { problem, stage, context, step: None }
    }
}

/// What one or more threads did.
#[derive(Default)]
pub struct ThreadReport {
    pub steps_taken: u64,
    pub bytes_verified: u64,
    pub observations: BTreeSet<Observation>,
    pub stops: Vec<Stop>,
}

impl ThreadReport {
    pub fn add(&mut self, other: ThreadReport) {
        self.steps_taken += other.steps_taken;
        self.bytes_verified += other.bytes_verified;
        self.observations.extend(other.observations);
        self.stops.extend(other.stops);
    }
}

pub struct ThreadRunner<'a> {
    pub(super) shared: &'a Shared<'a>,
    monitored: &'a MonitoredDriver,
    pub(super) driver: &'a dyn Driver,
    thread: usize,
    pub(super) context: usize,
    pub(super) loan: &'a Loan,
    /// Has room for the largest box that the thread checks, so that a check need not allocate before it reads.
    pub(super) found: Vec<u8>,
    pub(super) report: ThreadReport,
}

/// Keeps the other threads from waiting for ever for one that has panicked.
struct StopOnPanic<'a>(&'a Shared<'a>);

impl Drop for StopOnPanic<'_> {
    fn drop(&mut self) {
        if std::thread::panicking() {
            self.0.stop_all();
        }
    }
}

/// The host function. It takes over one reference to its flag, which thus outlives a program that was cut short.
unsafe extern "C" fn set_flag(flag: *mut c_void) {
    // SAFETY: the pointer came from `Arc::into_raw`, and the driver calls this once.
    let flag = unsafe { Arc::from_raw(flag.cast_const().cast::<AtomicBool>()) };
    flag.store(true, Release);
}

impl<'a> ThreadRunner<'a> {
    /// Thread 0 must be the lane, with its own context current.
    pub fn new(shared: &'a Shared<'a>, driver: &'a MonitoredDriver, thread: usize) -> ThreadRunner<'a> {
        let checked_bytes = |step: &Step| match step.op {
            Op::HostCheck { region } if step.thread == thread => region.rows.bytes(),
            _ => 0,
        };
        let largest_check = shared.program.steps.iter().map(checked_bytes).max().unwrap_or(0);
        ThreadRunner {
            shared,
            monitored: driver,
            driver,
            thread,
            context: shared.program.world.context_of(thread),
            loan: shared.loan_of(thread),
            // Any value but 0 has the pages touched now.
            found: vec![u8::MAX; largest_check as usize],
            report: ThreadReport::default(),
        }
    }

    pub fn run(mut self) -> ThreadReport {
        let _guard = StopOnPanic(self.shared);
        self.monitored.lane_status().set_stage(Stage::Sequence);
        if let Err(stop) = self.take_steps() {
            self.shared.stop_all();
            self.report.stops.push(stop);
        }
        // This follows a failure too, as a changed context would explain it, and must be undone before clean-up.
        if let Err(problem) = self.assert_context() {
            self.shared.stop_all();
            self.report.stops.push(Stop::outside_steps(Stage::Sequence, self.context, problem));
        }
        self.report
    }

    fn take_steps(&mut self) -> Result<(), Stop> {
        let shared = self.shared;
        let thread = self.thread;
        let context = self.context;
        if thread > 0 {
            // SAFETY: the lane keeps the context alive until this thread has ended.
            let bound = unsafe { self.driver.check(Call::CtxSetCurrent { context: self.loan.context.handle.raw() }) };
            bound.map_err(|error| Stop::outside_steps(Stage::Setup, context, error.into()))?;
        }
        for (index, step) in shared.program.steps.iter().enumerate().filter(|(_, step)| step.thread == thread) {
            if shared.is_stopping() {
                break;
            }
            // SAFETY: it is the thread's next step, and no wait before it was cut short.
            let taken = unsafe { self.take_step(index, &step.op) };
            taken.map_err(|problem| Stop { problem, stage: Stage::Sequence, context, step: Some(index) })?;
            // A wait that was cut short must not let another thread go on.
            if shared.is_stopping() {
                break;
            }
            shared.finish_step(index);
            self.monitored.lane_status().tick();
            self.report.steps_taken += 1;
        }
        Ok(())
    }

    fn assert_context(&self) -> Result<(), Problem> {
        let bound = self.loan.context.handle.raw();
        // SAFETY: the call writes one handle.
        let current = unsafe { self.driver.get(|out| Call::CtxGetCurrent { out }) }?;
        let was_never_bound = self.report.stops.iter().any(|stop| stop.stage == Stage::Setup);
        if current == bound || was_never_bound { Ok(()) } else { Err(Problem::ContextChanged { bound, current }) }
    }

    unsafe fn take_step(&mut self, index: usize, op: &Op) -> Result<(), Problem> {
        let shared = self.shared;
        let driver = self.driver;
        let event_handle = |event: usize| shared.events[event].get().raw();
        // SAFETY: the caller vouches for the step.
        unsafe {
            match *op {
                Op::Join { thread } => self.join(index, thread),

                Op::CreateStream { stream } => self.create_stream(stream)?,
                Op::DestroyStream { stream } => shared.streams[stream].destroy(driver)?,
                Op::CreateEvent { event } => {
                    let create = |out| Call::EventCreate { out, flags: abi::EVENT_DISABLE_TIMING };
                    shared.events[event]
                        .create(self.context, |owned| owned.acquire(driver, Resource::Event, create))?;
                }
                Op::DestroyEvent { event } => shared.events[event].destroy(driver)?,
                Op::Create { memory, stream } => self.create_memory(memory, stream)?,
                Op::Free { memory, stream } => self.free_memory(memory, stream)?,

                Op::HostWrite { region, .. } => self.write_on_host(index, region),
                Op::HostCheck { region } => self.check_on_host(index, region)?,
                Op::Submit { ref work, stream, is_async, is_held } => {
                    self.hold(stream, is_held)?;
                    self.submit(work, stream, is_async)?;
                }

                Op::BuildGraph { graph, ref nodes, capture } => self.build_graph(graph, nodes, capture)?,
                Op::UpdateGraph { graph, ref nodes, capture, how } => self.update_graph(graph, nodes, capture, how)?,
                Op::LaunchGraph { graph, stream, is_held, .. } => {
                    let executable = shared.graphs[graph].get().executable.raw();
                    self.hold(stream, is_held)?;
                    driver.check(Call::GraphLaunch { executable, stream: self.stream(stream).raw() })?;
                }
                Op::DestroyGraph { graph } => shared.graphs[graph].destroy(driver)?,

                Op::RecordEvent { event, stream } => {
                    driver
                        .check(Call::EventRecord { event: event_handle(event), stream: self.stream(stream).raw() })?;
                }
                Op::WaitEvent { event, stream } => {
                    let stream = self.stream(stream).raw();
                    driver.check(Call::StreamWaitEvent { stream, event: event_handle(event), flags: 0 })?;
                }
                Op::SynchronizeStream { stream } => {
                    driver.check(Call::StreamSynchronize { stream: self.stream(stream).raw() })?;
                }
                Op::QueryStream { stream } => self.poll(Call::StreamQuery { stream: self.stream(stream).raw() })?,
                Op::SynchronizeEvent { event } => {
                    driver.check(Call::EventSynchronize { event: event_handle(event) })?
                }
                Op::QueryEvent { event } => self.poll(Call::EventQuery { event: event_handle(event) })?,
                Op::LaunchHostFunction { function, stream } => {
                    let data = Arc::into_raw(shared.flags[function].clone()).cast_mut().cast();
                    let stream = self.stream(stream).raw();
                    driver.check(Call::LaunchHostFunc { stream, function: Some(set_flag), data })?;
                }
                Op::AwaitHostFunction { function } => self.await_host_function(index, function),
            }
        }
        Ok(())
    }

    /// Waits for another thread. This one counts as idle meanwhile, so that the other's hang is not blamed on it.
    fn wait_as_idle(&self, is_ready: impl Fn() -> bool) {
        if !is_ready() {
            self.monitored.lane_status().set_busy(false);
            self.shared.wait_until(is_ready);
            self.monitored.lane_status().set_busy(true);
        }
    }

    fn join(&self, index: usize, thread: usize) {
        if let Some(awaited) = self.shared.program.steps[..index].iter().rposition(|step| step.thread == thread) {
            self.wait_as_idle(|| self.shared.has_finished(awaited));
        }
    }

    fn await_host_function(&self, index: usize, function: usize) {
        let shared = self.shared;
        let has_run = || shared.flags[function].load(Acquire);
        let launches_it =
            |step: &Step| matches!(step.op, Op::LaunchHostFunction { function: it, .. } if it == function);
        let launch = shared.program.steps[..index].iter().rposition(launches_it).expect("it is launched first");
        // Later steps take it that the launch has returned, and may destroy its stream.
        self.wait_as_idle(|| shared.has_finished(launch));
        self.monitored.wait_in(CallId::LaunchHostFunc, |_| shared.wait_until(has_run));
    }

    /// Repeats a query until the work that it asks about has finished.
    unsafe fn poll(&self, query: Call) -> Result<(), CallError> {
        let mut status = Status::NOT_READY;
        self.monitored.wait_in(query.id(), |driver| {
            self.shared.wait_until(|| {
                // SAFETY: the caller vouches for the query.
                status = unsafe { driver.call(query) };
                status != Status::NOT_READY
            });
        });
        match status {
            // It is still not ready only if all threads are to stop.
            Status::SUCCESS | Status::NOT_READY => Ok(()),
            status => Err(CallError { call: query.id(), status }),
        }
    }

    /// The handle by which the usual symbols name a stream.
    pub(super) fn stream(&self, stream: usize) -> StreamHandle {
        match self.shared.program.world.streams[stream].kind {
            StreamKind::Null => StreamHandle::NULL,
            StreamKind::Legacy => StreamHandle::LEGACY,
            StreamKind::PerThread | StreamKind::PerThreadSymbols => StreamHandle::PER_THREAD,
            StreamKind::Blocking | StreamKind::NonBlocking => self.shared.streams[stream].get(),
        }
    }

    fn create_stream(&self, stream: usize) -> Result<(), CallError> {
        let StreamSpec { kind, priority, .. } = self.shared.program.world.streams[stream];
        let flags = if kind == StreamKind::NonBlocking { abi::STREAM_NON_BLOCKING } else { 0 };
        let create = |out| match priority {
            0 => Call::StreamCreate { out, flags },
            _ => Call::StreamCreateWithPriority { out, flags, priority },
        };
        // SAFETY: the call writes one handle.
        self.shared.streams[stream]
            .create(self.context, |owned| unsafe { owned.acquire(self.driver, Resource::Stream, create) })
    }

    unsafe fn hold(&self, stream: usize, is_held: bool) -> Result<(), CallError> {
        if !is_held {
            return Ok(());
        }
        // SAFETY: the kernel touches no memory, and the caller vouches for the stream.
        unsafe { self.loan.kernels.launch(self.driver, Launch::Delay(HOLD_NANOSECONDS), self.stream(stream)) }
    }

    /// The context, array or address in a slot of the program's world.
    pub(super) fn resolve(&self, slot: Slot) -> Handle {
        let world = &self.shared.program.world;
        if slot.0 < world.contexts {
            self.shared.loan(slot.0).context.handle.raw()
        } else {
            self.shared.memories[world.memory_in(slot)].get().operand()
        }
    }

    pub(super) unsafe fn submit(&self, work: &Work, stream: usize, is_async: bool) -> Result<(), CallError> {
        let Some(call) = work.as_call() else {
            // SAFETY: the caller's promise.
            return unsafe { self.launch_box_kernel(work, self.stream(stream)) };
        };
        let is_per_thread = self.shared.program.world.streams[stream].kind == StreamKind::PerThreadSymbols;
        let handle = if is_per_thread && !work.is_batch() { StreamHandle::NULL } else { self.stream(stream) };
        // SAFETY: the caller's promise.
        let make_call =
            |call| unsafe { if is_per_thread { self.driver.check_per_thread(call) } else { self.driver.check(call) } };
        call.with_call(&|slot| self.resolve(slot), is_async.then_some(handle), self.shared.batch_api, make_call)
    }
}
