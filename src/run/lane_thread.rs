//! The lane threads. Each binds one context, and then runs the windows of cases that the session sends it.
#![allow(unsafe_code)]

use std::fs::File;
use std::io;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::mpsc::{Receiver, Sender, channel};
use std::thread::JoinHandle;

use super::history::History;
use super::sweep::LaneSweep;
use super::window::{LaneWork, Window};
use crate::case::ContextId;
use crate::driver::{CallError, Driver};
use crate::gpu::ipc::Exporters;
use crate::gpu::{
    ArenaSizes, Barrier, CloseError, Context, Lane, LaneResult, MonitoredDriver, StatusTable, Task, WindowError,
    lacks_green_contexts,
};
use crate::machine::{Facts, explain_start_error};
use crate::plan::PlanInputs;

/// A little more than the file descriptors that one context holds.
const FILES_PER_CONTEXT: usize = 32;
/// Linux's error number for a process that has reached its limit on open files.
const EMFILE: i32 = 24;

/// A window, and all that its lanes need to run it together.
pub struct Assignment {
    pub window: Arc<Window>,
    /// The plans of the only lane, if they were made ahead. Otherwise each lane makes its own.
    pub plans: Option<LaneWork>,
    /// This window and those before it.
    pub history: Arc<History>,
    /// Every open context, as a case may use its peers'.
    pub contexts: Vec<Context>,
    pub barrier: Barrier,
}

/// Why a lane could not finish its window. It takes no more work after this.
#[derive(Clone, Copy, Debug)]
pub enum LaneAbort {
    /// The error is sticky, or came from the wait for the whole window.
    Sticky(WindowError),
    Panicked,
}

/// What one lane made of a window.
pub struct LaneReply {
    pub lane: u32,
    /// A result for each case, in order.
    pub results: Result<Vec<LaneResult>, LaneAbort>,
}

/// Why a lane's context cannot be used.
#[derive(Clone, Debug, thiserror::Error)]
pub enum LaneError {
    #[error("{}", explain_start_error(*.0))]
    Driver(CallError),
    #[error(
        "{0}, and the process is at its limit on open files, of which each context needs about 20; raise the hard \
         limit (`ulimit -Hn`), or use fewer lanes"
    )]
    TooManyFiles(CallError),
    #[error("the host refused a new thread: {0}; raise the limit on processes or on memory (`ulimit -u`, `ulimit -v`)")]
    NoThread(Arc<io::Error>),
    #[error("offers no green contexts: {0}")]
    NoGreenContexts(CallError),
    #[error("its thread panicked")]
    Panicked,
}

impl LaneError {
    /// The driver has no error code for running out of file descriptors, so this looks for itself.
    fn of_opening(error: CallError) -> LaneError {
        if lacks_green_contexts(error) {
            return LaneError::NoGreenContexts(error);
        }
        let spare: io::Result<Vec<File>> = (0..FILES_PER_CONTEXT).map(|_| File::open("/dev/null")).collect();
        match spare {
            Err(why) if why.raw_os_error() == Some(EMFILE) && !error.status.is_sticky() => {
                LaneError::TooManyFiles(error)
            }
            _ => LaneError::Driver(error),
        }
    }

    /// The error, if it leaves the whole process unable to use the driver.
    pub fn sticky(&self) -> Option<CallError> {
        match self {
            LaneError::Driver(error) if error.status.is_sticky() => Some(*error),
            _ => None,
        }
    }
}

/// What went wrong while lanes were being closed.
#[derive(Clone, Debug, thiserror::Error)]
pub enum ShutdownError {
    #[error(transparent)]
    LeavePeers(CallError),
    #[error(transparent)]
    Close(CloseError),
    #[error("a lane's thread panicked")]
    Panicked,
}

enum Request {
    /// Runs the window as the lane of that number.
    Run {
        assignment: Arc<Assignment>,
        lane: u32,
        reply: Sender<LaneReply>,
    },
    FreeMemory(Sender<Result<u64, CallError>>),
    LeavePeers(Sender<Result<(), CallError>>),
}

/// What every lane thread of a session starts with.
#[derive(Clone)]
pub struct LaneConfig {
    pub driver: Arc<dyn Driver>,
    pub status_table: StatusTable,
    pub facts: Arc<Facts>,
    pub arenas: ArenaSizes,
    pub exporters: Arc<Exporters>,
}

/// The session's handle on one lane thread.
pub struct LaneThread {
    pub context: Context,
    pub status_slot: usize,
    requests: Sender<Request>,
    thread: JoinHandle<Result<(), CloseError>>,
}

/// A lane thread that may not have its context yet.
pub struct OpeningLane {
    status_slot: usize,
    opened: Receiver<Result<Context, CallError>>,
    requests: Sender<Request>,
    thread: JoinHandle<Result<(), CloseError>>,
}

impl OpeningLane {
    /// Starts a thread that opens the context. It publishes its progress in `status_slot`.
    pub fn start(config: LaneConfig, id: ContextId, status_slot: usize) -> Result<OpeningLane, LaneError> {
        let (requests, inbox) = channel();
        let (opened_sender, opened) = channel();
        let body = move || {
            let status = &(*config.status_table).as_ref()[status_slot];
            status.gpu.store(id.gpu.0, Relaxed);
            status.set_busy(true);
            let driver = MonitoredDriver::new(config.driver.clone(), config.status_table.clone(), status_slot);
            let lane = Lane::open(driver, config.facts.clone(), id, config.arenas);
            status.set_busy(false);
            let _ = opened_sender.send(lane.as_ref().map(Lane::context).map_err(|&error| error));
            let closed = lane.map_or(Ok(()), |mut lane| {
                lane.exporters = config.exporters.clone();
                serve(lane, &config.facts, &inbox)
            });
            status.set_busy(false);
            closed
        };
        let builder = std::thread::Builder::new().name(format!("gpu{}-context{}", id.gpu, id.number));
        let thread = builder.spawn(body).map_err(|error| LaneError::NoThread(Arc::new(error)))?;
        Ok(OpeningLane { status_slot, opened, requests, thread })
    }

    /// Waits until the thread has bound its context.
    pub fn wait(self) -> Result<LaneThread, LaneError> {
        let OpeningLane { status_slot, opened, requests, thread } = self;
        let context = opened.recv().map_err(|_| LaneError::Panicked)?.map_err(LaneError::of_opening)?;
        Ok(LaneThread { status_slot, context, requests, thread })
    }
}

impl LaneThread {
    /// Has the thread run a window as the lane of that number. Its results go to `reply`.
    pub fn run(&self, assignment: &Arc<Assignment>, lane: u32, reply: &Sender<LaneReply>) {
        let request = Request::Run { assignment: assignment.clone(), lane, reply: reply.clone() };
        if self.requests.send(request).is_err() {
            // The thread has gone. Joining and leaving the barrier keeps the other lanes from waiting for it.
            drop(assignment.barrier.join());
            let _ = reply.send(LaneReply { lane, results: Err(LaneAbort::Panicked) });
        }
    }

    /// Sends a request and waits for its answer. `None` means that the thread has gone.
    fn ask<T>(&self, request: fn(Sender<T>) -> Request) -> Option<T> {
        let (reply, answer) = channel();
        self.requests.send(request(reply)).ok()?;
        answer.recv().ok()
    }

    /// The free memory of the lane's GPU.
    pub fn free_memory(&self) -> Result<u64, LaneError> {
        self.ask(Request::FreeMemory).ok_or(LaneError::Panicked)?.map_err(LaneError::Driver)
    }

    /// Closes the lanes of each round together, and gives the first error. Those in `staying` remain open.
    pub fn close_in_rounds<'a>(
        rounds: Vec<Vec<LaneThread>>,
        staying: impl IntoIterator<Item = &'a LaneThread>,
    ) -> Result<(), ShutdownError> {
        // A lane keeps streams and kernels in its peers' contexts, so no context may close before all have freed those.
        let leave_peers = |outcome: Result<(), ShutdownError>, thread: &LaneThread| {
            let left = thread.ask(Request::LeavePeers).unwrap_or(Ok(()));
            outcome.and(left.map_err(ShutdownError::LeavePeers))
        };
        let mut outcome = staying.into_iter().fold(Ok(()), leave_peers);
        outcome = rounds.iter().flatten().fold(outcome, leave_peers);
        for round in rounds {
            let closing: Vec<_> = round.into_iter().map(LaneThread::hang_up).collect();
            for thread in closing {
                let closed = match thread.join() {
                    Ok(closed) => closed.map_err(ShutdownError::Close),
                    Err(_) => Err(ShutdownError::Panicked),
                };
                outcome = outcome.and(closed);
            }
        }
        outcome
    }

    /// Has the thread close its lane and end.
    fn hang_up(self) -> JoinHandle<Result<(), CloseError>> {
        drop(self.requests);
        self.thread
    }
}

/// Answers requests until the session hangs up, and then closes the lane. A reply that nobody awaits is dropped.
fn serve(mut lane: Lane, facts: &Facts, inbox: &Receiver<Request>) -> Result<(), CloseError> {
    for request in inbox {
        lane.status().set_busy(true);
        match request {
            Request::Run { assignment, lane: number, reply } => {
                lane.status().lane.store(number, Relaxed);
                // A panic must still be answered, or the session would wait for ever.
                let run = AssertUnwindSafe(|| run_window(&mut lane, facts, &assignment, number));
                let results = match catch_unwind(run) {
                    Ok(results) => results.map_err(LaneAbort::Sticky),
                    Err(_) => Err(LaneAbort::Panicked),
                };
                // The lane must not be the last to hold earlier windows, or it would spend its time on freeing them.
                lane.origin_lookup = None;
                let can_close = match results {
                    Ok(_) => true,
                    Err(LaneAbort::Sticky(aborted)) => aborted.has_work_ended,
                    Err(LaneAbort::Panicked) => {
                        // A user of the library may share these contexts. The panic is the error to report.
                        let _ = lane.restore_peer_access();
                        false
                    }
                };
                lane.status().set_busy(false);
                let _ = reply.send(LaneReply { lane: number, results });
                if !can_close {
                    // Queued work may still use what the lane holds, so nothing is freed.
                    return Ok(());
                }
            }
            Request::FreeMemory(reply) => {
                let _ = reply.send(lane.free_memory());
            }
            Request::LeavePeers(reply) => {
                let _ = reply.send(lane.release_peer_resources());
            }
        }
        lane.status().set_busy(false);
    }
    lane.status().set_busy(true);
    lane.close()
}

fn run_window(
    lane: &mut Lane,
    facts: &Facts,
    assignment: &Assignment,
    number: u32,
) -> Result<Vec<LaneResult>, WindowError> {
    let Assignment { window, plans, history, contexts, barrier } = assignment;
    lane.origin_lookup = Some(history.clone());
    let member = barrier.join();
    let work = match plans {
        Some(made_ahead) => made_ahead,
        None => &window.plans(facts, number),
    };
    let plans = match work {
        LaneWork::Plans(plans) => plans,
        &LaneWork::Sweep(sweep) => {
            // SAFETY: the session keeps the contexts open until every lane has replied.
            return Ok(vec![unsafe { LaneSweep { window, facts, sweep, number }.run(lane, contexts, member) }?]);
        }
        LaneWork::Sequence { sequence, load } => {
            let index = window.cases.len() - 1;
            let own = lane.context();
            let peers = window.cases[index].case.far_contexts(own.context_id);
            let peer = contexts.iter().find(|open| peers.contains(&open.context_id));
            let used: Vec<Context> = [own].into_iter().chain(peer.copied()).collect();
            let run_sequence = |lane: &mut Lane| {
                lane.status().set_case(Some(index));
                // SAFETY: the session keeps the contexts open until every lane has left its peers. An error ends the lane.
                unsafe { sequence.run(lane, &used, member) }.map_err(|error| WindowError { task: Some(index), ..error })
            };
            let Some(plan) = load else { return Ok(vec![run_sequence(lane)?]) };
            let load = Task { case: Some(&window.cases[0].case), plan };
            // SAFETY: the plan is lowered from a case, and a load has no peer.
            let (of_load, of_sequence) = unsafe { lane.run_under_load(&load, contexts, run_sequence) }?;
            return Ok(vec![of_load, of_sequence]);
        }
    };
    let tasks: Vec<Task> =
        window.cases.iter().zip(plans).map(|(listed, plan)| Task { case: Some(&listed.case), plan }).collect();
    // SAFETY: the plans are lowered from cases, so they touch only memory that they allocate. The session keeps the
    // contexts open until every lane has replied.
    let mut results = unsafe { lane.run(&tasks, contexts, member) }?;

    // A test of ordering proves nothing if the earlier work had already ended. It is tried again with a longer delay.
    for (index, result) in results.iter_mut().enumerate() {
        for retry in 1..PlanInputs::TRIES {
            if !result.delay_was_too_short {
                break;
            }
            let task = Task { case: tasks[index].case, plan: &window.plan(facts, number, index, retry) };
            // SAFETY: as above.
            *result = unsafe { lane.run(&[task], contexts, Barrier::new(1).join()) }?.remove(0);
        }
    }
    Ok(results)
}
