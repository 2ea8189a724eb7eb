//! Holds the calls that a case is said to need to those that it makes when it runs.
#![allow(unsafe_code)]

use std::collections::BTreeSet;
use std::sync::mpsc::channel;
use std::sync::{Arc, Mutex};

use rstest::rstest;

use super::history::History;
use super::lane_thread::{Assignment, LaneConfig, LaneThread, OpeningLane};
use super::window::Window;
use crate::case::{Access, Case, Expect, Legality};
use crate::driver::sim::Simulator;
use crate::driver::{Call, CallId, Driver, Status};
use crate::gpu::{ArenaSizes, Barrier, CaseStatus, LaneStatus};
use crate::machine::Facts;
use crate::matrix::{Level, Scope, cells};

type Symbols = BTreeSet<&'static str>;

struct Recorder {
    inner: Simulator,
    made: Mutex<Symbols>,
}

// SAFETY: every address that this wrapper hands out comes from the driver inside it.
unsafe impl Driver for Recorder {
    unsafe fn call(&self, call: Call) -> Status {
        self.made.lock().unwrap().insert(call.id().symbol());
        // SAFETY: the caller's promise passes on unchanged.
        unsafe { self.inner.call(call) }
    }

    fn has(&self, call: CallId) -> bool {
        self.inner.has(call)
    }

    unsafe fn call_per_thread(&self, call: Call) -> Status {
        let id = call.id();
        self.made.lock().unwrap().extend([id.symbol(), id.per_thread_symbol().unwrap()]);
        // SAFETY: the caller's promise passes on unchanged.
        unsafe { self.inner.call_per_thread(call) }
    }

    fn has_per_thread(&self, call: CallId) -> bool {
        self.inner.has_per_thread(call)
    }
}

/// Runs a case as a session would, from start-up to shutdown. It gives the calls, and whether the case passed.
fn calls_made(case: &Case, machine: &str) -> (Symbols, bool) {
    let recorder = Arc::new(Recorder { inner: Simulator::new(machine.parse().unwrap()), made: Mutex::default() });
    let config = LaneConfig {
        driver: recorder.clone(),
        status_table: Arc::new([(); 9].map(|()| LaneStatus::default())),
        facts: Arc::new(Facts::query(&*recorder).unwrap()),
        arenas: ArenaSizes::default(),
        exporters: Arc::new(crate::gpu::ipc::Exporters::simulated(machine.parse().unwrap())),
    };
    let spawn =
        |(status_slot, id)| OpeningLane::start(config.clone(), id, status_slot).and_then(OpeningLane::wait).unwrap();
    let threads: Vec<LaneThread> = (1..).zip(case.contexts()).map(spawn).collect();
    threads[0].free_memory().unwrap();
    let assignment = Arc::new(Assignment {
        plans: None,
        window: Arc::new(Window {
            cases: vec![case.clone().into()],
            seed: 1,
            attempt: 0,
            max_sample_bytes: u64::MAX,
            sweep_caps: Default::default(),
        }),
        history: Arc::new(History::default()),
        contexts: threads.iter().map(|thread| thread.context).collect(),
        barrier: Barrier::new(case.lanes as usize),
    });
    let (sender, replies) = channel();
    for (lane, thread) in (0..case.lanes).zip(&threads) {
        thread.run(&assignment, lane, &sender);
    }
    drop(sender);
    let results: Vec<_> = replies.iter().flat_map(|reply| reply.results.unwrap()).collect();
    LaneThread::close_in_rounds(threads.into_iter().map(|thread| vec![thread]).collect(), []).unwrap();

    let mut made = recorder.made.lock().unwrap().clone();
    // A lane asks this only of a driver that has the call.
    made.remove(CallId::PrimaryCtxGetState.symbol());
    // Every run asks these as it starts, but only of a runtime that is there.
    made.remove(CallId::CudaRuntimeGetVersion.symbol());
    made.remove(CallId::CudaGetDeviceCount.symbol());
    // The question is asked of every pair at start-up, but only these cases depend on the answer.
    if case.access == Access::Off {
        made.remove(CallId::DeviceCanAccessPeer.symbol());
    }
    (made, results.iter().all(|result| result.case_status == CaseStatus::Passed))
}

#[rstest]
#[case("gpu0/small/copies", 13000, 220)]
#[case("gpu0-x2/small/copies", 12080, 100)]
#[case("all/small/pairs", 13000, 150)]
#[case("all/small/crossings", 13000, 200)]
#[case("all/small/ordering", 13000, 50)]
#[case("all/small/refusals", 13000, 100)]
#[case("all/small/peers", 13000, 25)]
#[case("all/small/peer-ordering", 13000, 3)]
#[case("all/small/peers-at-once", 13000, 20)]
#[case("all/small/entry-points", 13000, 700)]
#[case("all/small/memories", 13000, 180)]
#[case("all/small/runtime", 13000, 150)]
#[case("all/small/sparse", 13000, 30)]
#[case("all/small/video", 13000, 150)]
#[case("gpu0/large/bandwidth", 13000, 1)]
fn a_case_makes_the_calls_that_it_is_said_to_need(#[case] name: &str, #[case] api: u32, #[case] count: usize) {
    let machine = format!("gpus=2,memory=256MiB,api={api}");
    let facts = Facts::simulated(&machine);
    let scope = Scope { level: Level::Quick, seed: 1, gpus: facts.ordinals(), lanes: None, managed: true };
    let cell = cells(&facts, &scope).into_iter().find(|cell| cell.name == name).unwrap();
    let runnable = cell.cases().filter(|case| matches!(case.legality(&facts), Legality::Legal | Legality::Refusal));
    let mut passes = 0;
    for case in runnable.take(count) {
        let needed = case.needed_calls(api).into_iter().chain(CallId::ESSENTIAL.iter().copied());
        let per_thread = case.needed_per_thread_calls(api).into_iter().filter_map(CallId::per_thread_symbol);
        let needed: Symbols = needed.map(CallId::symbol).chain(per_thread).collect();
        let (made, has_passed) = calls_made(&case, &machine);
        assert_eq!(&made - &needed, Symbols::new(), "{case} makes calls that are not listed");
        // A case that the driver refuses or declines stops early.
        if has_passed && case.expect == Expect::Exact {
            assert_eq!(&needed - &made, Symbols::new(), "{case} does without calls that are listed");
        }
        passes += usize::from(has_passed);
    }
    assert!(passes > count / 2, "only {passes} cases passed");
}

#[test]
fn a_missing_per_thread_symbol_blocks_only_the_cases_that_call_it() {
    let facts = Facts { missing_per_thread_calls: vec![CallId::Memcpy2D], ..Facts::simulated("gpus=1") };
    let legality = |keys: &str| format!("extent=8x8,lanes=1,gpus=0,{keys}").parse::<Case>().unwrap().legality(&facts);
    let blocked = legality("api=2d,symbols=per-thread");
    assert!(matches!(blocked, Legality::Blocked(reason) if reason.contains("cuMemcpy2D_v2_ptds")));
    assert!(matches!(legality("api=2d"), Legality::Legal));
    assert!(matches!(legality("api=3d,symbols=per-thread"), Legality::Legal));
}
