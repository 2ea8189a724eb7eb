//! Tests of lane threads on the simulator, with a driver that stalls or fails at a chosen call.
#![allow(unsafe_code)]

use std::sync::atomic::{AtomicU64, Ordering::SeqCst};
use std::sync::mpsc::{Receiver, channel};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use rstest::rstest;

use super::history::History;
use super::lane_thread::{Assignment, LaneAbort, LaneConfig, LaneThread, OpeningLane};
use super::window::Window;
use crate::case::Case;
use crate::driver::sim::{Machine, Simulator};
use crate::driver::{Call, CallId, Driver, Status};
use crate::gpu::{ArenaSizes, Barrier, CaseStatus, LaneResult, LaneStatus};
use crate::machine::{Facts, Gpu};
use crate::verify::StepKind;

/// Stops the thread of GPU 0 inside one of its calls.
struct Gate {
    inner: Simulator,
    /// How many more calls that thread makes, the one in which it stops included.
    countdown: AtomicU64,
    /// A message here lets the thread go on.
    opened: Mutex<Receiver<()>>,
}

// SAFETY: every address that this wrapper hands out comes from the driver inside it.
unsafe impl Driver for Gate {
    unsafe fn call(&self, call: Call) -> Status {
        if std::thread::current().name() == Some("gpu0-context0") && self.countdown.fetch_sub(1, SeqCst) == 1 {
            self.opened.lock().unwrap().recv().unwrap();
        }
        // SAFETY: the caller's promise passes on unchanged.
        unsafe { self.inner.call(call) }
    }

    fn has(&self, call: CallId) -> bool {
        self.inner.has(call)
    }
}

/// Lanes must not hold each other up: between the start of a window and its end, they share no lock.
#[test]
fn a_lane_finishes_its_window_whichever_call_another_is_stuck_in() {
    let (open, opened) = channel();
    let gate = Arc::new(Gate {
        inner: Simulator::new(Machine::new(2)),
        countdown: AtomicU64::new(u64::MAX),
        opened: Mutex::new(opened),
    });
    let config = LaneConfig {
        driver: gate.clone(),
        status_table: Arc::new([(); 3].map(|()| LaneStatus::default())),
        facts: Arc::new(Facts::query(&*gate).unwrap()),
        arenas: ArenaSizes::default(),
        exporters: Arc::default(),
    };
    let cases = ["extent=16x4,submit=stream", "path=pinned-array-pool,extent=5x3x2,submit=graph,rounds=2"]
        .map(|id| format!("{id},gpus=0+1").parse::<Case>().unwrap());
    let threads: Vec<LaneThread> = (1..)
        .zip(cases[0].lane_contexts())
        .map(|(status_slot, id)| {
            OpeningLane::start(config.clone(), id, status_slot).and_then(OpeningLane::wait).unwrap()
        })
        .collect();

    let start_window = |attempt| {
        let cases = cases.iter().cloned().map(Into::into).collect();
        let assignment = Arc::new(Assignment {
            plans: None,
            window: Arc::new(Window {
                cases,
                seed: 1,
                attempt,
                max_sample_bytes: u64::MAX,
                sweep_caps: Default::default(),
            }),
            history: Arc::new(History::default()),
            contexts: threads.iter().map(|thread| thread.context).collect(),
            barrier: Barrier::new(2),
        });
        let (sender, replies) = channel();
        for (lane, thread) in (0..).zip(&threads) {
            thread.run(&assignment, lane, &sender);
        }
        replies
    };
    gate.countdown.store(u64::MAX, SeqCst);
    assert_eq!(start_window(0).iter().count(), 2);
    let calls = u64::MAX - gate.countdown.load(SeqCst);
    assert!(calls > 50, "{calls}");

    for stop in 1..=calls {
        gate.countdown.store(stop, SeqCst);
        let replies = start_window(stop);
        let first = replies.recv_timeout(Duration::from_secs(60)).expect("lane 1 waits for lane 0");
        assert_eq!(first.lane, 1, "call {stop}");
        assert!(first.results.unwrap().iter().all(|result| result.case_status == CaseStatus::Passed), "call {stop}");
        open.send(()).unwrap();
        assert_eq!(replies.recv().unwrap().lane, 0);
    }
    LaneThread::close_in_rounds(threads.into_iter().map(|thread| vec![thread]).collect(), []).unwrap();
}

/// Answers a call in place of the simulator, or gives `None` to let it through.
type Script = Box<dyn FnMut(&Call) -> Option<Status> + Send>;

struct Scripted {
    inner: Box<dyn Driver>,
    script: Mutex<Script>,
}

// SAFETY: every address that this wrapper hands out comes from the driver inside it.
unsafe impl Driver for Scripted {
    unsafe fn call(&self, call: Call) -> Status {
        let answer = self.script.lock().unwrap_or_else(|poisoned| poisoned.into_inner())(&call);
        // SAFETY: the caller's promise passes on unchanged.
        answer.unwrap_or_else(|| unsafe { self.inner.call(call) })
    }

    fn has(&self, call: CallId) -> bool {
        self.inner.has(call)
    }
}

/// A program with two GPUs that runs a case of one lane.
struct Caller {
    driver: Arc<Scripted>,
    facts: Arc<Facts>,
}

impl Caller {
    fn new() -> Caller {
        let script: Script = Box::new(|_| None);
        let driver =
            Arc::new(Scripted { inner: Box::new(Simulator::new(Machine::new(2))), script: Mutex::new(script) });
        let facts = Arc::new(Facts::query(&*driver).unwrap());
        Caller { driver, facts }
    }

    fn retain_primary_contexts(&self) -> [u64; 2] {
        // SAFETY: the call writes one handle.
        [0, 1].map(|device| unsafe { self.driver.inner.get(|out| Call::PrimaryCtxRetain { out, device }) }.unwrap())
    }

    /// Makes a call in a context, past the script.
    fn call_in(&self, context: u64, call: Call) -> Status {
        // SAFETY: the tests pass contexts that they have retained, and calls that take only those.
        unsafe {
            self.driver.inner.check(Call::CtxSetCurrent { context }).unwrap();
            self.driver.inner.call(call)
        }
    }

    fn free_memory(&self, context: u64) -> u64 {
        let mut free = 0;
        assert_eq!(self.call_in(context, Call::MemGetInfo { free: &raw mut free, total: &mut 0 }), Status::SUCCESS);
        free
    }

    fn run(&self, id: &str, script: Script) -> Result<LaneResult, LaneAbort> {
        self.run_window(vec![id.parse().unwrap()], script).map(|mut results| results.remove(0))
    }

    /// Opens the cases' contexts, runs them together under the script, and closes the contexts.
    fn run_window(&self, cases: Vec<Case>, script: Script) -> Result<Vec<LaneResult>, LaneAbort> {
        let config = LaneConfig {
            driver: self.driver.clone(),
            status_table: Arc::new([(); 3].map(|()| LaneStatus::default())),
            facts: self.facts.clone(),
            arenas: ArenaSizes::default(),
            exporters: Arc::default(),
        };
        let spawn = |(status_slot, id)| {
            OpeningLane::start(config.clone(), id, status_slot).and_then(OpeningLane::wait).unwrap()
        };
        let threads: Vec<LaneThread> = (1..).zip(cases[0].contexts()).map(spawn).collect();
        let assignment = Arc::new(Assignment {
            plans: None,
            window: Arc::new(Window {
                cases: cases.into_iter().map(Into::into).collect(),
                seed: 1,
                attempt: 0,
                max_sample_bytes: u64::MAX,
                sweep_caps: Default::default(),
            }),
            history: Arc::new(History::default()),
            contexts: threads.iter().map(|thread| thread.context).collect(),
            barrier: Barrier::new(1),
        });
        *self.driver.script.lock().unwrap() = script;
        let (sender, replies) = channel();
        threads[0].run(&assignment, 0, &sender);
        let results = replies.recv().unwrap().results;
        // A release that fails leaks its resource. Nothing else may.
        let has_failed_release = results.iter().flatten().any(|result| {
            matches!(&result.case_status, CaseStatus::Failed(failure) if failure.step_kind == StepKind::CleanUp)
        });
        assert_eq!(
            LaneThread::close_in_rounds(threads.into_iter().map(|thread| vec![thread]).collect(), []).is_err(),
            has_failed_release
        );
        results
    }
}

const PUSH: &str = "path=device-device,extent=64,api=1d,submit=stream,gpus=0,peer=1,side=near-far,access=on";

/// Fails the call of that kind with that number, from 1.
fn fail_once(id: CallId, number: u32, status: Status) -> Script {
    let mut seen = 0;
    Box::new(move |call| {
        seen += u32::from(call.id() == id);
        (call.id() == id && seen == number).then_some(status)
    })
}

/// The lane makes its own resources in the peer's context first, with a memory, a module and a wait.
#[rstest]
#[case::enabling_access(CallId::CtxEnablePeerAccess, 1, 0, Some([0, 1]))]
#[case::enabling_access_back(CallId::CtxEnablePeerAccess, 2, 1, Some([1, 0]))]
#[case::disabling_access(CallId::CtxDisablePeerAccess, 2, 1, Some([1, 0]))]
#[case::waiting_for_the_other_context(CallId::StreamWaitEvent, 1, 1, Some([0, 1]))]
#[case::recording_an_event(CallId::EventRecord, 2, 1, None)]
#[case::loading_kernels_in_the_peer(CallId::ModuleLoadData, 1, 1, None)]
#[case::allocating_near(CallId::MemAlloc, 2, 0, None)]
#[case::allocating_far(CallId::MemAlloc, 3, 1, None)]
#[case::cleaning_up_far(CallId::EventDestroy, 1, 1, None)]
fn a_failed_call_is_held_against_its_own_gpu_or_link(
    #[case] call: CallId,
    #[case] number: u32,
    #[case] gpu: u32,
    #[case] pair: Option<[u32; 2]>,
) {
    let result = Caller::new().run(PUSH, fail_once(call, number, Status::UNKNOWN)).unwrap();
    let CaseStatus::Failed(failure) = result.case_status else { panic!("{result:?}") };
    assert_eq!(failure.gpu, gpu, "{failure:?}");
    assert_eq!(failure.pair, pair, "{failure:?}");
}

#[test]
fn access_that_is_on_in_contexts_that_nobody_else_holds_is_a_failure() {
    let script = fail_once(CallId::CtxEnablePeerAccess, 1, Status::PEER_ACCESS_ALREADY_ENABLED);
    assert!(matches!(Caller::new().run(PUSH, script).unwrap().case_status, CaseStatus::Failed(_)));
}

#[rstest]
#[case::failed_copy(fail_once(CallId::MemcpyPeerAsync, 1, Status::UNKNOWN))]
#[case::failed_disabling(fail_once(CallId::CtxDisablePeerAccess, 1, Status::UNKNOWN))]
#[case::failed_wait(fail_once(CallId::CtxSynchronize, 2, Status::UNKNOWN))]
#[case::panic(Box::new(|call: &Call| (call.id() == CallId::MemcpyPeerAsync).then(|| panic!("as the test asks"))))]
fn the_callers_peer_access_is_as_before_however_a_case_ends(#[case] script: Script) {
    let caller = Caller::new();
    let [near, far] = caller.retain_primary_contexts();
    assert_eq!(caller.call_in(far, Call::CtxEnablePeerAccess { peer: near, flags: 0 }), Status::SUCCESS);
    let result = caller.run(PUSH, script);
    assert!(!result.is_ok_and(|result| result.case_status == CaseStatus::Passed));
    assert_eq!(caller.call_in(near, Call::CtxDisablePeerAccess { peer: far }), Status::PEER_ACCESS_NOT_ENABLED);
    assert_eq!(caller.call_in(far, Call::CtxDisablePeerAccess { peer: near }), Status::SUCCESS);
}

#[test]
fn a_wait_that_fails_without_a_sticky_error_names_its_gpu_and_leaks_nothing() {
    let caller = Caller::new();
    let contexts = caller.retain_primary_contexts();
    let free_before = contexts.map(|context| caller.free_memory(context));
    // After the one that sets up the peer's context, the lane waits twice in its own.
    let result = caller.run(PUSH, fail_once(CallId::CtxSynchronize, 4, Status::UNKNOWN));
    let Err(LaneAbort::Sticky(aborted)) = result else { panic!("{result:?}") };
    assert_eq!(aborted.blame.gpu, Gpu(1));
    assert_eq!(contexts.map(|context| caller.free_memory(context)), free_before);
}

#[rstest]
#[case(f32::NAN, "NaN")]
#[case(-1.0, "a negative time")]
#[case(f32::INFINITY, "an infinite time")]
#[case(0.0, "0 every time")]
fn an_impossible_event_time_is_neither_a_speed_nor_a_failure(#[case] time: f32, #[case] words: &str) {
    let script = Box::new(move |call: &Call| {
        let Call::EventElapsedTime { milliseconds, .. } = *call else { return None };
        // SAFETY: the lane passes a pointer to one number.
        unsafe { milliseconds.write(time) };
        Some(Status::SUCCESS)
    });
    let result = Caller::new().run("extent=8x8,submit=stream,timed=3,gpus=0", script).unwrap();
    assert!(matches!(&result.case_status, CaseStatus::NotRun(reason) if reason.ends_with(words)), "{result:?}");
    assert!(result.timings.is_empty());
}

#[rstest]
#[case(Status::OUT_OF_MEMORY)]
#[case(Status::NOT_SUPPORTED)]
#[case(Status::ILLEGAL_ADDRESS)]
fn an_array_past_a_limit_may_be_refused_with_any_error_that_is_not_sticky(#[case] status: Status) {
    let id = "path=pinned-array,format=u8x1,extent=200000x2,region=4x2,expect=refused,gpus=0";
    match Caller::new().run(id, fail_once(CallId::ArrayCreate, 1, status)) {
        Ok(result) => {
            assert!(!status.is_sticky());
            assert_eq!(result.case_status, CaseStatus::Passed);
            assert_eq!(result.observations[0].behaviour, format!("refused with {status}"));
        }
        Err(_) => assert!(status.is_sticky()),
    }
}

/// No injected fault strikes a table. Here each launch of one in turn does nothing, and returns the status.
#[rstest]
fn a_table_that_never_runs_fails_its_cases(#[values(Status::SUCCESS, Status::UNKNOWN)] status: Status) {
    let cases: Vec<Case> = (0..24).map(|salt| format!("extent=8x8,gpus=0,salt={salt}").parse().unwrap()).collect();
    for lost_table in 1.. {
        let tables = Arc::new(AtomicU64::new(0));
        let seen = tables.clone();
        let script = Box::new(move |call: &Call| {
            // Only a table's grid has several rows.
            let is_table = matches!(call, Call::LaunchKernel { grid_y: 2.., .. });
            (is_table && seen.fetch_add(1, SeqCst) + 1 == lost_table).then_some(status)
        });
        let results = Caller::new().run_window(cases.clone(), script).unwrap();
        let has_failed = |result: &LaneResult| matches!(result.case_status, CaseStatus::Failed(_));
        if tables.load(SeqCst) < lost_table {
            assert!(lost_table > 4, "the window has only {tables:?} tables");
            assert!(results.iter().all(|result| result.case_status == CaseStatus::Passed));
            break;
        }
        assert!(results.iter().any(has_failed), "table {lost_table}");
        // These two launch their own kernels.
        assert_eq!([&results[0].case_status, &results[15].case_status], [&CaseStatus::Passed; 2], "table {lost_table}");
    }
}
