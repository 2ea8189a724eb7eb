//! A session: one started driver, and a lane thread for each context that cases have asked for.
//!
//! It cuts a batch of cases into windows, has the lanes run each window together, and merges their results.
//!
//! A *lane* is a thread with its own CUDA context.

use std::collections::{BTreeMap, BTreeSet};
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::mpsc::{Receiver, RecvTimeoutError, channel};
use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::contexts::OpenContexts;
use super::history::History;
use super::lane_thread::{Assignment, LaneAbort, LaneConfig, LaneError, LaneReply, LaneThread};
use super::window::{LaneWork, Window, WindowLimits};
use super::{DriverInfo, LaneSet, ListedCase, Outcome, Setup, SweepCaps};
use crate::case::{Case, ContextId, Peer};
use crate::driver::sim::Machine;
use crate::driver::{CallError, Driver, Status};
use crate::gpu::ipc::Exporters;
use crate::gpu::{Barrier, CaseStatus, LaneResult, LaneStatus, MonitoredDriver, Profile, StatusTable};
use crate::machine::{Backend, DriverFiles, Facts, Gpu, LoadedLibrary, explain_start_error};
use crate::plan::Stage;
use crate::report::{Problem, ProblemKind};
use crate::verify::{Cause, Failure};

/// One sample that the host checks may take at most this fraction of the host's memory cap.
const SAMPLES_PER_HOST_CAP: u64 = 1024;

/// If some lanes have finished a window and the others then take this long, the results so far are reported.
const PARTIAL_REPORT_DELAY: Duration = Duration::from_millis(100);

/// How to run a batch.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct RunOptions {
    /// Each attempt at a case carries other data.
    pub attempt: u64,
    /// The GPUs that have been given up on, and why. Their lanes do not run.
    pub given_up_gpus: BTreeMap<u32, String>,
    /// The lanes to run, if not all. The outcomes then say nothing about the others.
    pub lanes: Option<LaneSet>,
}

impl RunOptions {
    fn selects(&self, lane: u32) -> bool {
        self.lanes.is_none_or(|lanes| lanes.contains(lane))
    }

    /// The GPUs that the selected lanes of a case use, other than those given up on.
    pub fn gpus_used_by(&self, case: &Case) -> BTreeSet<u32> {
        let contexts = (0..).zip(case.contexts());
        // Every lane of a peer case uses every context of it.
        let used = contexts.filter(|&(lane, _)| case.peer != Peer::None || self.selects(lane));
        used.map(|(_, id)| id.gpu.0).filter(|gpu| !self.given_up_gpus.contains_key(gpu)).collect()
    }
}

/// Why the driver did not start.
#[derive(Clone, Debug, Serialize, Deserialize, thiserror::Error)]
#[error("{problem}")]
pub struct StartError {
    pub problem: Problem,
    /// What the call that failed returned. It is `None` if the library could not be loaded.
    pub status: Option<Status>,
}

/// What a session reports as it runs a batch.
#[derive(Debug, Serialize, Deserialize)]
pub enum Progress {
    /// No context would open on these GPUs of the batch.
    NoContext(BTreeSet<u32>),
    /// The outcomes of the next cases, in order.
    Outcomes(Vec<Outcome>),
    /// What the lanes that have finished the present window made of its cases. The others could yet crash or hang.
    Partial(Vec<Outcome>),
    /// A context could not be closed. It is reported at once, as the process may not live to finish.
    CloseFailed(Problem),
}

/// An error after which this process cannot use the driver. No case of the window has been given an outcome.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct FatalError {
    pub failure: Box<Failure>,
    /// How many cases the window has. It is 0 if a context was being opened.
    pub window_len: usize,
    /// The index of the case that made the call, unless the call was the wait for all of them.
    pub index: Option<usize>,
    /// Whether copycheck itself is at fault, and not the driver.
    pub is_panic: bool,
}

pub struct Session {
    setup: Setup,
    /// An address in the driver's library. The simulator has none.
    library_address: Option<usize>,
    contexts: OpenContexts,
    history: History,
    /// It is kept until the lanes have their next one, so that freeing its plans takes none of their time.
    last_assignment: Option<Arc<Assignment>>,
}

/// The lanes that a batch runs on.
struct ActiveLanes {
    /// The number and the context of each lane that can run.
    lanes: Vec<(u32, ContextId)>,
    /// Why some lane cannot run.
    missing: Option<String>,
    /// Why the cases are skipped, if some GPU does not offer their kind of context.
    unsupported: Option<String>,
    limits: WindowLimits,
}

/// A window that is ready to go to the lanes.
struct PreparedWindow {
    window: Arc<Window>,
    /// The plans of the only lane, if they were made ahead.
    plans: Option<LaneWork>,
    not_run_reason: Option<String>,
}

impl Session {
    /// Loads and starts the driver. `exporters` serve a driver library, as the simulator brings its own.
    pub fn open(setup: Setup, status_table: StatusTable, exporters: Exporters) -> Result<Session, StartError> {
        let status = &(*status_table).as_ref()[0];
        Profile::switch((*status_table).as_ref(), setup.is_profiled);
        status.set_busy(true);
        let session = Session::start_driver(setup, status_table.clone(), exporters);
        status.set_busy(false);
        session
    }

    fn start_driver(setup: Setup, status_table: StatusTable, exporters: Exporters) -> Result<Session, StartError> {
        let opened = setup.open_driver(&status_table).map_err(|problem| StartError { problem, status: None })?;
        let monitored = MonitoredDriver::new(opened.driver.clone(), status_table.clone(), 0);
        let facts = Facts::query(&monitored).map_err(|error| StartError {
            problem: Problem::new(ProblemKind::DriverRefused, explain_start_error(error)),
            status: Some(error.status),
        })?;
        if let (Some(_), Err(reason)) = (&setup.runtime_lib, facts.runtime.as_ref()) {
            return Err(StartError { problem: Setup::unusable_runtime(reason), status: None });
        }
        let is_simulated = opened.library_address.is_none();
        let exporters =
            Arc::new(if is_simulated { Exporters::simulated(Machine::new(setup.sim_gpus)) } else { exporters });
        let config = LaneConfig {
            driver: opened.driver,
            status_table,
            facts: Arc::new(facts),
            arenas: setup.arenas(),
            exporters,
        };
        let contexts = OpenContexts::new(config, setup.overlaps_contexts);
        Ok(Session {
            setup,
            library_address: opened.library_address,
            contexts,
            history: History::default(),
            last_assignment: None,
        })
    }

    pub fn driver_info(&self) -> DriverInfo {
        let backend = if self.library_address.is_some() { Backend::Cuda } else { Backend::Sim };
        let library = DriverFiles::find(self.library_address).library.map(|file| LoadedLibrary::driver_at(&file));
        let ordinals = (0..).map(Gpu).zip(&self.setup.visible_gpus);
        let hidden_gpus = ordinals.filter(|(_, is_visible)| !**is_visible).map(|(gpu, _)| gpu).collect();
        DriverInfo { backend, facts: Facts::clone(&self.contexts.config.facts), library, hidden_gpus }
    }

    /// The GPUs on which the session has contexts.
    pub fn open_gpus(&self) -> Vec<u32> {
        self.contexts.gpus()
    }

    pub fn setup(&self) -> &Setup {
        &self.setup
    }

    pub fn driver(&self) -> Arc<dyn Driver> {
        self.contexts.config.driver.clone()
    }

    /// The status of the session's own thread, which is the first in the table.
    fn own_status(&self) -> &LaneStatus {
        &(*self.contexts.config.status_table).as_ref()[0]
    }

    /// Closes every lane. The error is the first that closing a lane has ever met in this session.
    pub fn finish(&mut self) -> Result<(), Problem> {
        self.contexts.close(|_| true);
        self.close_failure().map_or(Ok(()), Err)
    }

    fn close_failure(&self) -> Option<Problem> {
        let error = self.contexts.shutdown_error.as_ref()?;
        Some(Problem::new(ProblemKind::CloseFailed, error.to_string()))
    }

    /// Opens the contexts that the case's selected lanes need, and finds how much memory their GPUs have free.
    fn activate_lanes(&mut self, case: &Case, options: &RunOptions) -> Result<ActiveLanes, FatalError> {
        // A GPU gets all its contexts even if only one of its lanes is to run, as a fault may depend on their being there.
        let gpus = options.gpus_used_by(case);
        let mut wanted = case.contexts();
        wanted.retain(|id| gpus.contains(&id.gpu.0));
        if case.sweep.is_some() {
            // Each context that earlier cases left open holds memory that the sweep would miss.
            self.contexts.close(|open| gpus.contains(&open.gpu.0) && !wanted.contains(open));
        }
        self.contexts.open(&wanted);

        let mut lanes = Vec::new();
        let mut missing = None;
        let mut unsupported = None;
        let mut free_memory = BTreeMap::<Gpu, u64>::new();
        for (number, id) in (0..).zip(case.contexts()) {
            if case.peer == Peer::None && !options.selects(number) {
                continue;
            }
            let mut note_missing = |reason: &dyn std::fmt::Display| {
                missing.get_or_insert_with(|| format!("GPU {} could not be tested: {reason}", id.gpu));
            };
            if let Some(reason) = options.given_up_gpus.get(&id.gpu.0) {
                note_missing(reason);
                continue;
            }
            match self.contexts.thread(id).and_then(LaneThread::free_memory) {
                Ok(free) => {
                    free_memory.insert(id.gpu, free);
                    // The contexts past the lanes' own are their peers', which run nothing themselves.
                    if number < case.lanes {
                        lanes.push((number, id));
                    }
                }
                Err(error @ LaneError::NoGreenContexts(_)) => unsupported = Some(format!("GPU {} {error}", id.gpu)),
                Err(error) => match error.sticky() {
                    Some(error) => return Err(FatalError::in_opening(error, id.gpu)),
                    None => note_missing(&error),
                },
            }
        }
        // The lanes that are left carry on, unless they need the missing one as a peer.
        if missing.is_some() && case.peer != Peer::None {
            lanes.clear();
        }
        // Where the page cache counts as used, only an allocation can tell whether a case fits.
        let facts = &self.contexts.config.facts;
        free_memory.retain(|&gpu, _| facts.gpu(gpu).is_none_or(|gpu| !gpu.features.shares_host_memory));
        let limits = WindowLimits {
            arenas: self.contexts.config.arenas,
            max_cases: self.setup.window,
            max_memory: self.setup.max_memory,
            free_memory,
        };
        Ok(ActiveLanes { lanes, missing, unsupported, limits })
    }

    /// Runs a batch of cases that all use the same contexts, and reports their outcomes in order, a window at a time.
    pub fn run(
        &mut self,
        cases: impl Iterator<Item = ListedCase>,
        options: &RunOptions,
        on_progress: &mut dyn FnMut(Progress),
    ) -> Result<(), FatalError> {
        let mut cases = cases.peekable();
        let Some(first) = cases.peek() else { return Ok(()) };
        let active = self.activate_lanes(&first.case, options)?;
        if active.missing.is_some() {
            let mut unopened = options.gpus_used_by(&first.case);
            for context in self.contexts.all() {
                unopened.remove(&context.context_id.gpu.0);
            }
            on_progress(Progress::NoContext(unopened));
        }
        if let Some(problem) = self.close_failure() {
            on_progress(Progress::CloseFailed(problem));
        }

        if let Some(reason) = active.unsupported {
            let status = active.missing.map_or(CaseStatus::Skipped(reason), CaseStatus::NotRun);
            on_progress(Progress::Outcomes(cases.map(|_| Outcome::from(status.clone())).collect()));
            return Ok(());
        }

        let mut next = self.prepare_window(&mut cases, &active, options);
        while let Some(PreparedWindow { window, plans, not_run_reason }) = next {
            if let Some(reason) = not_run_reason {
                on_progress(Progress::Outcomes(vec![Outcome::not_run(reason); window.cases.len()]));
                next = self.prepare_window(&mut cases, &active, options);
                continue;
            }
            self.own_status().case.store(window.cases.len() as u32, Relaxed);
            let replies = self.start_window(&window, plans, &active);
            // The next window is prepared while the lanes work on this one.
            next = self.prepare_window(&mut cases, &active, options);
            let outcomes = collect_outcomes(&window, replies, &active, on_progress)?;
            self.own_status().case.store(0, Relaxed);
            on_progress(Progress::Outcomes(outcomes));
        }
        Ok(())
    }

    fn prepare_window(
        &self,
        cases: &mut std::iter::Peekable<impl Iterator<Item = ListedCase>>,
        active: &ActiveLanes,
        options: &RunOptions,
    ) -> Option<PreparedWindow> {
        let next = active.limits.take(cases)?;
        let mut not_run_reason = next.not_run_reason;
        if not_run_reason.is_none() && active.lanes.is_empty() {
            not_run_reason = active.missing.clone();
        }
        let window = Arc::new(Window {
            cases: next.cases,
            seed: self.setup.seed,
            attempt: options.attempt,
            max_sample_bytes: self.setup.max_host_memory / SAMPLES_PER_HOST_CAP,
            sweep_caps: SweepCaps::new(&self.setup, self.library_address.is_none()),
        });
        // This thread can keep ahead of one lane. Several lanes make their own plans side by side.
        let plans = match active.lanes[..] {
            // After a panic the lane plans for itself, so that the panic is held against the right window.
            [(lane, _)] if not_run_reason.is_none() => {
                catch_unwind(AssertUnwindSafe(|| window.plans(&self.contexts.config.facts, lane))).ok()
            }
            _ => None,
        };
        Some(PreparedWindow { window, plans, not_run_reason })
    }

    /// Sends a window to its lanes. The receiver gets one reply from each.
    fn start_window(
        &mut self,
        window: &Arc<Window>,
        plans: Option<LaneWork>,
        active: &ActiveLanes,
    ) -> Receiver<LaneReply> {
        self.history.push(window.clone());
        let assignment = Arc::new(Assignment {
            window: window.clone(),
            plans,
            history: Arc::new(self.history.clone()),
            contexts: self.contexts.all(),
            barrier: Barrier::new(active.lanes.len()),
        });
        let (sender, replies) = channel();
        for (lane, id) in &active.lanes {
            self.contexts.note_peers(window.cases.iter().flat_map(|listed| listed.case.far_contexts(*id)));
            if let Ok(thread) = self.contexts.thread(*id) {
                thread.run(&assignment, *lane, &sender);
            }
        }
        self.last_assignment = Some(assignment);
        replies
    }
}

/// Waits for every lane of a window, and merges their results into an outcome for each case.
fn collect_outcomes(
    window: &Window,
    replies: Receiver<LaneReply>,
    active: &ActiveLanes,
    on_progress: &mut dyn FnMut(Progress),
) -> Result<Vec<Outcome>, FatalError> {
    let mut finished = BTreeMap::new();
    let mut first_abort = None;
    // How many lanes' results the latest partial report had.
    let mut reported = 0;
    for _ in &active.lanes {
        let reply = loop {
            match replies.recv_timeout(PARTIAL_REPORT_DELAY) {
                Ok(reply) => break reply,
                Err(RecvTimeoutError::Disconnected) => {
                    return Err(FatalError::of_abort(window, 0, LaneAbort::Panicked));
                }
                Err(RecvTimeoutError::Timeout) if reported == finished.len() => {}
                Err(RecvTimeoutError::Timeout) => {
                    reported = finished.len();
                    on_progress(Progress::Partial(merge_lanes(window, finished.clone(), active)));
                }
            }
        };
        match reply.results {
            Ok(results) => {
                let has_failure = results.iter().any(|result| matches!(result.case_status, CaseStatus::Failed(_)));
                finished.insert(reply.lane, results);
                if has_failure && finished.len() < active.lanes.len() {
                    reported = finished.len();
                    on_progress(Progress::Partial(merge_lanes(window, finished.clone(), active)));
                }
            }
            Err(abort) => {
                first_abort.get_or_insert((reply.lane, abort));
            }
        }
    }
    let Some((lane, abort)) = first_abort else { return Ok(merge_lanes(window, finished, active)) };
    Err(FatalError::of_abort(window, lane, abort))
}

/// `finished` has a result for each case, for each lane that has finished.
fn merge_lanes(window: &Window, finished: BTreeMap<u32, Vec<LaneResult>>, active: &ActiveLanes) -> Vec<Outcome> {
    let blank = Outcome::from(active.missing.clone().map_or(CaseStatus::Passed, CaseStatus::NotRun));
    let mut outcomes = vec![blank; window.cases.len()];
    for (lane, results) in finished {
        for (outcome, result) in outcomes.iter_mut().zip(results) {
            outcome.add_lane(lane, result);
        }
    }
    for outcome in &mut outcomes[1..] {
        if let CaseStatus::Failed(failure) = &mut outcome.case_status {
            failure.notes.extend(window.cases[0].note_as_load());
        }
    }
    outcomes
}

impl FatalError {
    fn sticky_failure(error: CallError) -> Failure {
        let mut failure = Failure::of_call(Cause::StickyError, error);
        // After any error of the wait for a whole window, nothing is known about the work that was queued.
        failure.diagnosis += if error.status.is_sticky() {
            ", which leaves the process unable to use any GPU"
        } else {
            ", so the state of the queued work is unknown"
        };
        failure
    }

    fn in_opening(error: CallError, gpu: Gpu) -> FatalError {
        let failure = Stage::Setup.locate(Failure { gpu: gpu.0, ..FatalError::sticky_failure(error) }, None);
        FatalError { failure: Box::new(failure), window_len: 0, index: None, is_panic: false }
    }

    fn of_abort(window: &Window, lane: u32, abort: LaneAbort) -> FatalError {
        let window_len = window.cases.len();
        let LaneAbort::Sticky(sticky) = abort else {
            let failure = Box::new(Failure::new(Cause::Crash, "copycheck itself panicked; please report this"));
            return FatalError { failure, window_len, index: None, is_panic: true };
        };
        let case = &window.cases[sticky.task.unwrap_or(0)].case;
        let failure = sticky.stage.locate(Failure { lane, ..FatalError::sticky_failure(sticky.error) }, Some(case));
        FatalError { failure: Box::new(sticky.blame.assign(failure)), window_len, index: sticky.task, is_panic: false }
    }
}
