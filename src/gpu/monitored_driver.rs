//! A driver wrapper that publishes each call in a thread's [`LaneStatus`], and counts allocations to find leaks.
#![allow(unsafe_code)]

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::Instant;

use super::{LaneStatus, StatusTable};
use crate::driver::{Call, CallId, Driver, Status};

/// The driver as one thread uses it.
pub struct MonitoredDriver {
    inner: Arc<dyn Driver>,
    status_table: StatusTable,
    status_index: usize,
    counts: Arc<Counts>,
}

/// A lane shares these with its helpers, as one thread may free what another has allocated.
#[derive(Default)]
struct Counts {
    acquired: AtomicU64,
    released: AtomicU64,
}

impl MonitoredDriver {
    /// Wraps `inner` for the calling thread, which from now on owns the entry at `status_index` of the table.
    pub fn new(inner: Arc<dyn Driver>, status_table: StatusTable, status_index: usize) -> MonitoredDriver {
        LaneStatus::set_own_index(status_index);
        MonitoredDriver { inner, status_table, status_index, counts: Arc::default() }
    }

    /// The same driver for the calling thread, which helps this one's lane and owns the entry at `status_index`.
    pub fn for_helper(&self, status_index: usize) -> MonitoredDriver {
        let driver = MonitoredDriver::new(self.inner(), self.status_table.clone(), status_index);
        MonitoredDriver { counts: self.counts.clone(), ..driver }
    }

    /// Publishes all of `wait` as one call, so that polling does not count as progress. It gets the wrapped driver.
    pub fn wait_in(&self, call: CallId, wait: impl FnOnce(&dyn Driver)) {
        self.lane_status().set_call(Some(call));
        let start = Instant::now();
        wait(&*self.inner);
        if self.is_profiled() {
            self.lane_status().add_call_time(call, start.elapsed());
        }
        self.lane_status().set_call(None);
    }

    /// The wrapped driver.
    pub fn inner(&self) -> Arc<dyn Driver> {
        self.inner.clone()
    }

    /// The thread's entry in the status table.
    pub fn lane_status(&self) -> &LaneStatus {
        &(*self.status_table).as_ref()[self.status_index]
    }

    /// How many allocations and objects have been made through this wrapper.
    pub fn acquired(&self) -> u64 {
        self.counts.acquired.load(Relaxed)
    }

    /// How many of them have not been released.
    pub fn live(&self) -> i64 {
        self.acquired().wrapping_sub(self.counts.released.load(Relaxed)) as i64
    }

    fn is_profiled(&self) -> bool {
        let main_thread = &(*self.status_table).as_ref()[0];
        main_thread.is_profiled.load(Relaxed) != 0
    }

    /// Publishes the call for as long as `make_call` runs.
    fn monitor(&self, id: CallId, make_call: impl FnOnce() -> Status) -> Status {
        let lane_status = self.lane_status();
        lane_status.set_call(Some(id));
        let start = self.is_profiled().then(Instant::now);
        let status = make_call();
        if let Some(start) = start {
            lane_status.add_call_time(id, start.elapsed());
        }
        lane_status.set_call(None);
        if status == Status::SUCCESS {
            self.count_successful_call(id);
        }
        status
    }

    fn count_successful_call(&self, call: CallId) {
        use CallId::*;
        let counter = match call {
            MemAlloc
            | CudaMalloc
            | CudaMallocPitch
            | CudaMalloc3D
            | CudaMallocManaged
            | CudaMallocAsync
            | CudaHostAlloc
            | CudaHostRegister
            | CudaMallocArray
            | CudaMalloc3DArray
            | CudaMallocMipmappedArray
            | MemAllocPitch
            | MemAllocManaged
            | MemAllocAsync
            | MemAllocFromPoolAsync
            | MemPoolCreate
            | MemHostAlloc
            | MemHostRegister
            | IpcOpenMemHandle
            | MemAddressReserve
            | MemCreate
            | MemMap
            | ArrayCreate
            | ArrayCreate2D
            | MipmappedArrayCreate
            | TexObjectCreate
            | SurfObjectCreate
            | StreamCreate
            | StreamCreateWithPriority
            | EventCreate
            | StreamEndCapture
            | GraphCreate
            | GraphInstantiate
            | ModuleLoadData => &self.counts.acquired,
            MemFree
            | CudaFree
            | CudaFreeAsync
            | CudaFreeHost
            | CudaHostUnregister
            | CudaFreeArray
            | CudaFreeMipmappedArray
            | MemFreeAsync
            | MemPoolDestroy
            | MemFreeHost
            | MemHostUnregister
            | IpcCloseMemHandle
            | MemAddressFree
            | MemRelease
            | MemUnmap
            | ArrayDestroy
            | MipmappedArrayDestroy
            | TexObjectDestroy
            | SurfObjectDestroy
            | StreamDestroy
            | EventDestroy
            | GraphDestroy
            | GraphExecDestroy
            | ModuleUnload => &self.counts.released,
            _ => return,
        };
        counter.fetch_add(1, Relaxed);
    }
}

// SAFETY: every address that this wrapper hands out comes from the driver inside it.
unsafe impl Driver for MonitoredDriver {
    unsafe fn call(&self, call: Call) -> Status {
        // Freeing null releases nothing.
        if let Call::CudaFree { address: 0 } = call {
            self.counts.acquired.fetch_add(1, Relaxed);
        }
        // SAFETY: the caller's promise passes on unchanged.
        self.monitor(call.id(), || unsafe { self.inner.call(call) })
    }

    fn has(&self, call: CallId) -> bool {
        self.inner.has(call)
    }

    unsafe fn call_per_thread(&self, call: Call) -> Status {
        // SAFETY: the caller's promise passes on unchanged.
        self.monitor(call.id(), || unsafe { self.inner.call_per_thread(call) })
    }

    fn has_per_thread(&self, call: CallId) -> bool {
        self.inner.has_per_thread(call)
    }
}
