//! What one thread keeps in one context from case to case: kernels, streams, result slots and arenas.
//!
//! A *result slot* is a [`Tally`] in device memory, into which one launch of a checking kernel writes what it found.
//! All slots are downloaded together after each wait. A *window* is the batch of cases that are queued together.
#![allow(unsafe_code)]

use strum::VariantArray;

use super::Context;
use super::launch::{BoxKernels, Kernels, SampleKernel, TableKernel};
use super::memory::{Allocator, Arena};
use super::resource::{OwnedResources, Resource};
use crate::case::{Format, Kind};
use crate::driver::abi;
use crate::driver::handle::{Address, StreamHandle};
use crate::driver::kernel::Tally;
use crate::driver::{Call, CallError, Driver};
use crate::geometry::{Dims, Shape};
use crate::machine::GpuFacts;
use crate::plan::{Allocation, StreamKind};

/// The most checks that may be queued in one context between two waits.
pub const RESULT_SLOTS: u64 = 4096;
/// The cases of a window rotate among this many non-blocking streams, so that their small kernels overlap.
const ROTATING_STREAMS: usize = 4;
const TALLY_BYTES: u64 = size_of::<Tally>() as u64;

pub struct ContextResources {
    pub context: Context,
    pub kernels: Kernels,
    /// They are loaded only once a sequence of calls runs in the context.
    pub box_kernels: Option<BoxKernels>,
    /// It is loaded only once a case checks sampling in the context.
    sample_kernel: Option<SampleKernel>,
    /// It is loaded only once a window in the context has many cases.
    table_kernel: Option<TableKernel>,
    /// One stream of each [`StreamKind`], followed by the rest of the rotating streams.
    streams: Vec<StreamHandle>,
    device_results: Address,
    /// Pinned memory to which the result slots are downloaded.
    host_results: Address,
    /// How many result slots have been taken since the last wait.
    results_taken: u64,
    /// At most one arena for each kind of memory.
    arenas: Vec<Arena>,
    is_pool_kept_warm: bool,
    /// Whether the current window has work in this context.
    pub is_in_use: bool,
    owned: OwnedResources,
}

/// The result slot of one launch.
#[derive(Clone, Copy, Debug)]
pub struct ResultSlot {
    index: u64,
    /// Where the kernel writes.
    pub address: Address,
}

impl ContextResources {
    /// Creates the resources. `context` must be current.
    pub fn create(driver: &dyn Driver, gpu: &GpuFacts, context: Context) -> Result<ContextResources, CallError> {
        let mut owned = OwnedResources::default();
        let created = ContextResources::create_in(driver, gpu, context, &mut owned);
        if created.is_err() {
            // SAFETY: at most one memset is queued, and freeing its device memory waits for it.
            // The first error is the one to report, so a second is ignored.
            let _ = unsafe { owned.release(driver) };
        }
        created
    }

    /// On success, the result takes over all that is in `owned`.
    fn create_in(
        driver: &dyn Driver,
        gpu: &GpuFacts,
        context: Context,
        owned: &mut OwnedResources,
    ) -> Result<ContextResources, CallError> {
        let kernels = Kernels::load(driver, gpu.multiprocessors, owned)?;

        let result_bytes = RESULT_SLOTS * TALLY_BYTES;
        let mut allocator = Allocator { driver, gpu: context.context_id.gpu, owned };
        let device_results = allocator.allocate(Kind::Device, result_bytes);
        let host_results = allocator.allocate(Kind::Pinned, result_bytes);
        let device_results = device_results?;
        let host_results = host_results?;

        let streams = create_streams(driver, owned)?;
        let descriptor = &Shape::D1.descriptor(Dims([1; 3]), Format::U8X1, false);
        // SAFETY: the descriptor outlives its call, and the memset stays within the result slots.
        unsafe {
            // While one small array lives, the driver keeps the block from which it makes others, which is faster.
            owned.acquire(driver, Resource::Array, |out| Call::ArrayCreate { out, descriptor })?;
            let stream = streams[0].raw();
            driver.check(Call::MemsetD8Async { dst: device_results.raw(), value: 0, count: result_bytes, stream })?;
            driver.check(Call::CtxSynchronize {})?;
        }
        Ok(ContextResources {
            context,
            kernels,
            box_kernels: None,
            sample_kernel: None,
            table_kernel: None,
            streams,
            device_results,
            host_results,
            results_taken: 0,
            arenas: Vec::new(),
            is_pool_kept_warm: false,
            is_in_use: false,
            owned: std::mem::take(owned),
        })
    }

    /// The context must be current.
    pub fn load_box_kernels(&mut self, driver: &dyn Driver) -> Result<BoxKernels, CallError> {
        let loaded = BoxKernels::load(driver, &mut self.owned)?;
        Ok(self.box_kernels.insert(loaded).clone())
    }

    /// Loads the kernel on first use. The context must be current.
    pub fn sample_kernel(&mut self, driver: &dyn Driver) -> Result<SampleKernel, CallError> {
        load_once(&mut self.sample_kernel, || SampleKernel::load(driver, &mut self.owned))
    }

    /// Loads the kernel on first use. The context must be current.
    pub fn table_kernel(&mut self, driver: &dyn Driver) -> Result<TableKernel, CallError> {
        load_once(&mut self.table_kernel, || TableKernel::load(driver, &mut self.owned))
    }

    /// The stream of this kind for the case at `case_index` of its window.
    ///
    /// If the window starts with a load, no other case gets the load's stream, on which it would have to wait.
    pub fn stream(&self, kind: StreamKind, case_index: usize, has_load: bool) -> StreamHandle {
        let is_beside_load = has_load && case_index > 0;
        let rotation =
            if is_beside_load { 1 + case_index % (ROTATING_STREAMS - 1) } else { case_index % ROTATING_STREAMS };
        if kind == StreamKind::NonBlocking && rotation > 0 {
            self.streams[StreamKind::VARIANTS.len() + rotation - 1]
        } else {
            self.streams[kind as usize]
        }
    }

    /// Takes the next result slot, which holds zeros.
    pub fn take_result_slot(&mut self) -> ResultSlot {
        let index = self.results_taken;
        assert!(index < RESULT_SLOTS, "a window was given more checks than it has result slots");
        self.results_taken += 1;
        ResultSlot { index, address: self.device_results + index * TALLY_BYTES }
    }

    /// What a result slot held at the last wait.
    pub fn read_result(&self, slot: ResultSlot) -> Tally {
        let address = self.host_results + slot.index * TALLY_BYTES;
        // SAFETY: the index is below `RESULT_SLOTS`, and the pinned memory lives until `release`. Only `synchronize`
        // queues a write to it, and waits for that.
        unsafe { address.as_ptr::<Tally>().read_volatile() }
    }

    /// Waits for the context, which must be current. Then downloads the result slots and zeroes them for reuse.
    ///
    /// A faulty driver cannot turn this into a false pass. If it drops the download, the launch tokens are stale. If
    /// it drops the memset, the next counts are too high.
    pub fn synchronize(&mut self, driver: &dyn Driver) -> Result<(), CallError> {
        let bytes = std::mem::take(&mut self.results_taken) * TALLY_BYTES;
        let device = self.device_results.raw();
        let stream = self.streams[0].raw();
        // SAFETY: both buffers hold `RESULT_SLOTS` slots, and the second wait ends all use of them.
        unsafe {
            driver.check(Call::CtxSynchronize {})?;
            if bytes > 0 {
                driver.check(Call::MemcpyDtoHAsync { dst: self.host_results.raw(), src: device, bytes, stream })?;
                driver.check(Call::MemsetD8Async { dst: device, value: 0, count: bytes, stream })?;
                driver.check(Call::CtxSynchronize {})?;
            }
        }
        Ok(())
    }

    /// Serves an allocation from the arena for its kind, which is created with `arena_bytes` on first use.
    ///
    /// Returns `None` if the allocation does not fit, or is of a kind that has no arena.
    pub fn allocate_from_arena(
        &mut self,
        driver: &dyn Driver,
        allocation: &Allocation,
        arena_bytes: u64,
    ) -> Result<Option<Address>, CallError> {
        let kind = allocation.kind;
        let bytes = allocation.layout.size;
        if kind == Kind::Pitched || bytes > arena_bytes {
            return Ok(None);
        }
        let mut allocator = Allocator { driver, gpu: self.context.context_id.gpu, owned: &mut self.owned };
        if kind == Kind::Pool {
            // An empty pool gives up its memory at every wait, and is slow to get it back. One byte prevents that.
            if !self.is_pool_kept_warm {
                self.is_pool_kept_warm = true;
                // SAFETY: the stream was created before this memory, so it is released after it.
                unsafe { allocator.allocate_from_pool(1, self.streams[0]) }?;
            }
            return Ok(None);
        }
        let gpu = allocator.gpu;
        let arena = self.arena(kind, |owned| Allocator { driver, gpu, owned }.allocate_arena(kind, arena_bytes))?;
        Ok(arena.take(bytes, allocation.seam))
    }

    /// The arena for a kind of memory. If there is none yet, `create` makes it and lists what it has allocated.
    pub fn arena<E>(
        &mut self,
        kind: Kind,
        create: impl FnOnce(&mut OwnedResources) -> Result<Arena, E>,
    ) -> Result<&mut Arena, E> {
        let index = self.arenas.iter().position(|arena| arena.kind == kind).unwrap_or(self.arenas.len());
        if index == self.arenas.len() {
            self.arenas.push(create(&mut self.owned)?);
        }
        Ok(&mut self.arenas[index])
    }

    /// Makes the arenas free for the next window.
    pub fn end_window(&mut self) {
        for arena in &mut self.arenas {
            arena.reset();
        }
        self.is_in_use = false;
    }

    /// Releases everything. The context must be current.
    ///
    /// # Safety
    ///
    /// No work may be queued, and the resources may not be used afterwards.
    pub unsafe fn release(&mut self, driver: &dyn Driver) -> Result<(), CallError> {
        // SAFETY: the caller's promise.
        unsafe { self.owned.release(driver) }
    }
}

fn load_once<K: Copy>(kernel: &mut Option<K>, load: impl FnOnce() -> Result<K, CallError>) -> Result<K, CallError> {
    match *kernel {
        Some(loaded) => Ok(loaded),
        None => Ok(*kernel.insert(load()?)),
    }
}

fn create_streams(driver: &dyn Driver, owned: &mut OwnedResources) -> Result<Vec<StreamHandle>, CallError> {
    let more_rotating = [StreamKind::NonBlocking; ROTATING_STREAMS - 1];
    let mut streams = Vec::new();
    for &kind in StreamKind::VARIANTS.iter().chain(&more_rotating) {
        let flags = if kind == StreamKind::Blocking { 0 } else { abi::STREAM_NON_BLOCKING };
        // SAFETY: the call writes one handle.
        streams.push(unsafe { owned.acquire(driver, Resource::Stream, |out| Call::StreamCreate { out, flags }) }?);
    }
    Ok(streams)
}
