//! A table in which each thread of a worker process publishes what it is doing.
//!
//! The table lies in memory that the worker shares with its supervisor. When the worker hangs or crashes, the
//! supervisor reads it to name the thread, the case and the driver call. That is why it holds only atomic integers.
//!
//! Entry 0 belongs to the main thread. Those that follow belong to *lanes*, the threads that run cases, each in one
//! context. The last belong to the *helpers* that a lane starts for a sequence of calls.

use std::cell::Cell;
use std::sync::Arc;
use std::sync::atomic::{AtomicU32, AtomicU64, Ordering::Relaxed};
use std::time::{Duration, Instant};

use crate::case::Sequence;
use crate::driver::CallId;
use crate::machine::Gpu;
use crate::plan::Stage;

/// How many entries of a status table are for the main thread and the lanes.
pub const LANE_SLOTS: usize = 512;
/// The most lanes of one case.
const MAX_LANES: usize = 64;
/// The most threads of a sequence, which has up to two contexts.
const THREADS_PER_LANE: usize = 2 * Sequence::MAX_THREADS as usize;
/// How many entries a status table has.
pub const STATUS_SLOTS: usize = LANE_SLOTS + MAX_LANES * THREADS_PER_LANE;

/// The entries of all threads of a process.
pub type StatusTable = Arc<dyn AsRef<[LaneStatus]> + Send + Sync>;

/// What one thread is doing. Only that thread writes it, and all zeros mean that it is idle.
///
/// The alignment keeps two threads' entries out of the same cache line.
#[derive(Debug, Default)]
#[repr(C, align(128))]
pub struct LaneStatus {
    /// A counter that grows whenever the thread gets anything done.
    pub progress: AtomicU64,
    /// 1 while the thread should be making progress, and 0 while it waits for work or for other lanes.
    pub busy: AtomicU32,
    /// The [`CallId`] of the driver call in flight plus 1, or 0 for none.
    pub call: AtomicU32,
    /// The index of the current case in its batch plus 1, or 0 for none. Entry 0 holds the size of the batch.
    pub case: AtomicU32,
    /// The current [`Stage`], as one of [`stage_code`].
    stage: AtomicU32,
    /// For a copy between contexts, the source's GPU plus 1 in the high half, and the destination's in the low half.
    pair: AtomicU32,
    /// The lane's number in the current case.
    pub lane: AtomicU32,
    /// The lane's GPU.
    pub gpu: AtomicU32,
    /// 1 if this thread received a fatal signal.
    pub crashed: AtomicU32,
    /// In entry 0, how many faults have been injected.
    pub strikes: AtomicU64,
    /// In entry 0, 1 if lanes are to time their driver calls.
    pub is_profiled: AtomicU32,
    busy_nanoseconds: AtomicU64,
    call_nanoseconds: PerCall,
}

/// One counter for each [`CallId`].
#[derive(Debug)]
#[repr(transparent)]
struct PerCall([AtomicU64; CallId::WITH_RUNTIME.len()]);

impl Default for PerCall {
    fn default() -> PerCall {
        PerCall([const { AtomicU64::new(0) }; CallId::WITH_RUNTIME.len()])
    }
}

/// The codes of the stages. Those of a copy and of a mip level have its number added.
mod stage_code {
    pub const SETUP: u32 = 0;
    pub const FILL: u32 = 1;
    pub const MEMSET: u32 = 2;
    pub const HOST_CHECK: u32 = 3;
    pub const CLEAN_UP: u32 = 4;
    pub const WAIT: u32 = 5;
    pub const SEQUENCE: u32 = 6;
    pub const SAMPLING: u32 = 0x20;
    pub const SWEEP: u32 = 0x21;
    pub const LEG: u32 = 0x100;
    pub const LEVEL: u32 = 0x200;
    pub const PLANE: u32 = 0x300;
    pub const NUMBER_MASK: u32 = 0xff;
}

thread_local! {
    static OWN_INDEX: Cell<Option<usize>> = const { Cell::new(None) };
    static BUSY_SINCE: Cell<Option<Instant>> = const { Cell::new(None) };
}

impl LaneStatus {
    /// The index of the calling thread's entry, if it has one. It is safe to call from a signal handler.
    pub fn own_index() -> Option<usize> {
        OWN_INDEX.get()
    }

    /// The index of the entry for that thread of a sequence, on the lane with that number in the current case.
    pub fn helper_slot(lane: u32, thread: usize) -> usize {
        LANE_SLOTS + lane as usize * THREADS_PER_LANE + thread
    }

    pub(super) fn set_own_index(index: usize) {
        OWN_INDEX.set(Some(index));
    }

    /// Shows that the thread is still making progress.
    pub fn tick(&self) {
        // There is only one writer, so this needs no locked instruction.
        self.progress.store(self.progress.load(Relaxed) + 1, Relaxed);
    }

    /// Says whether a lack of progress from now on would be a hang.
    pub fn set_busy(&self, is_busy: bool) {
        self.tick();
        let now = Instant::now();
        if let Some(since) = BUSY_SINCE.replace(is_busy.then_some(now)) {
            self.busy_nanoseconds.fetch_add((now - since).as_nanos() as u64, Relaxed);
        }
        self.busy.store(u32::from(is_busy), Relaxed);
    }

    /// Publishes the index of the current case in its batch.
    pub fn set_case(&self, index: Option<usize>) {
        self.case.store(index.map_or(0, |index| index as u32 + 1), Relaxed);
    }

    /// Publishes the driver call that is in flight.
    pub(super) fn set_call(&self, call: Option<CallId>) {
        self.call.store(call.map_or(0, |call| call as u32 + 1), Relaxed);
        self.tick();
    }

    pub(super) fn add_call_time(&self, call: CallId, time: Duration) {
        self.call_nanoseconds.0[call as usize].fetch_add(time.as_nanos() as u64, Relaxed);
    }

    /// Publishes the current stage. The check of a copy's source is published as that copy.
    pub fn set_stage(&self, stage: Stage) {
        let code = match stage {
            Stage::Setup | Stage::Buffer => stage_code::SETUP,
            Stage::Fill => stage_code::FILL,
            Stage::Memset => stage_code::MEMSET,
            Stage::HostCheck | Stage::ExporterCheck => stage_code::HOST_CHECK,
            Stage::CleanUp => stage_code::CLEAN_UP,
            Stage::Sequence => stage_code::SEQUENCE,
            Stage::Sampling => stage_code::SAMPLING,
            Stage::Sweep => stage_code::SWEEP,
            Stage::Wait => stage_code::WAIT,
            Stage::Leg(leg, _) | Stage::Source(leg, _) => stage_code::LEG + leg as u32,
            Stage::Level(level, _) => stage_code::LEVEL + level,
            Stage::Plane(plane, _) => stage_code::PLANE + plane,
        };
        let pair = stage.pair().map_or(0, |[from, to]| (from + 1) << 16 | (to + 1));
        self.stage.store(code, Relaxed);
        self.pair.store(pair, Relaxed);
    }

    /// The stage that was published last.
    pub fn stage(&self) -> Stage {
        let code = self.stage.load(Relaxed);
        let number = code & stage_code::NUMBER_MASK;
        match code {
            stage_code::SETUP => Stage::Setup,
            stage_code::FILL => Stage::Fill,
            stage_code::MEMSET => Stage::Memset,
            stage_code::HOST_CHECK => Stage::HostCheck,
            stage_code::CLEAN_UP => Stage::CleanUp,
            stage_code::SEQUENCE => Stage::Sequence,
            stage_code::SAMPLING => Stage::Sampling,
            stage_code::SWEEP => Stage::Sweep,
            stage_code::WAIT => Stage::Wait,
            stage_code::PLANE.. => Stage::Plane(number, self.gpu_pair()),
            stage_code::LEVEL.. => Stage::Level(number, self.gpu_pair()),
            _ => Stage::Leg(number as usize, self.gpu_pair()),
        }
    }

    fn gpu_pair(&self) -> Option<[Gpu; 2]> {
        let pair = self.pair.load(Relaxed);
        if pair == 0 {
            return None;
        }
        let from = Gpu((pair >> 16) - 1);
        let to = Gpu((pair & 0xffff) - 1);
        Some([from, to])
    }
}

/// Where the time of all lanes went.
pub struct Profile {
    /// The nanoseconds for which they were busy.
    pub busy: u64,
    /// The nanoseconds of that which they spent in each driver call.
    pub calls: Vec<(CallId, u64)>,
}

impl Profile {
    /// Says whether the threads of a status table are to time their driver calls from now on.
    pub fn switch(table: &[LaneStatus], is_on: bool) {
        if let Some(main_thread) = table.first() {
            main_thread.is_profiled.store(is_on.into(), Relaxed);
        }
    }

    /// Sums the times of all lanes in a status table, and resets them to zero. The lanes must be idle.
    pub fn take(table: &[LaneStatus]) -> Profile {
        let lanes = table.get(1..).unwrap_or_default();
        let busy = lanes.iter().map(|lane| lane.busy_nanoseconds.swap(0, Relaxed)).sum();
        let take_call_time =
            |call: CallId| lanes.iter().map(|lane| lane.call_nanoseconds.0[call as usize].swap(0, Relaxed)).sum();
        let calls = CallId::WITH_RUNTIME.iter().map(|&call| (call, take_call_time(call))).collect();
        Profile { busy, calls }
    }
}
