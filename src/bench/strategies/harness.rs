//! The stream, the kernels and the source of new data that all transfer strategies share.
#![allow(unsafe_code)]

use std::cell::Cell;

use crate::bench::NotMeasured;
use crate::bench::arithmetic::pattern_key;
use crate::bench::lane::BenchLane;
use crate::case::Kind;
use crate::driver::handle::{Address, EventHandle, StreamHandle};
use crate::driver::kernel::{Kernel, Tally, TransferKernel};
use crate::driver::{Call, CallError, Driver, Status, abi};
use crate::gpu::launch::TransferKernels;
use crate::gpu::{Allocator, Kernels, Launch, OwnedResources, Resource, prove_kernel_ran};
use crate::machine::GpuFacts;
use crate::verify::Expectation;

/// The size of a [`Tally`], which is the result of the kernel that checks a buffer.
const TALLY_BYTES: u64 = size_of::<Tally>() as u64;
/// How long [`Harness::delay_stream`] holds the stream back. It is far longer than a call that only queues work.
const DELAY_NANOSECONDS: u64 = 50_000_000;
/// The low bits of a key's serial number, which count the keys of one harness.
const KEY_COUNTER_BITS: u32 = 24;

/// What every strategy works with. All their GPU work goes on its one stream.
pub struct Harness<'a> {
    pub bench: &'a BenchLane<'a>,
    pub driver: &'a dyn Driver,
    pub gpu: &'a GpuFacts,
    /// How many buffers the strategies have allocated so far.
    pub allocations: Cell<u64>,
    stream: StreamHandle,
    /// Whether anything was queued on the stream since the last wait.
    has_queued_work: Cell<bool>,
    /// The kernels that fill and check buffers.
    kernels: Kernels,
    transfer_kernels: TransferKernels,
    /// The event that is recorded after a delay.
    end_of_delay: EventHandle,
    device_tally: Address,
    host_tally: Address,
    last_key_serial: Cell<u64>,
}

impl<'a> Harness<'a> {
    /// Sets up a harness, runs `work` with it, and releases it.
    pub fn with<T>(bench: &mut BenchLane, work: impl FnOnce(&Harness) -> T) -> Result<T, NotMeasured> {
        let serial = bench.next_serial();
        let mut owned = OwnedResources::default();
        let outcome = Harness::open(bench, serial, &mut owned).map(|harness| work(&harness));
        // SAFETY: work is queued only inside `with_buffers`, which waits for it before it returns.
        let released = unsafe { owned.release(bench.lane.driver()) };
        let outcome = outcome?;
        match released {
            // After a sticky error nothing can be released. The row that caused it already reports it.
            Err(error) if !error.status.is_sticky() => Err(error.into()),
            _ => Ok(outcome),
        }
    }

    fn open(bench: &'a BenchLane<'a>, serial: u64, owned: &mut OwnedResources) -> Result<Harness<'a>, CallError> {
        let driver = bench.lane.driver();
        let gpu = bench.gpu();
        let kernels = Kernels::load(driver, gpu.multiprocessors, owned)?;
        let mut allocator = Allocator { driver, gpu: gpu.ordinal, owned };
        let device_tally = allocator.allocate(Kind::Device, TALLY_BYTES)?;
        let host_tally = allocator.allocate(Kind::Pinned, TALLY_BYTES)?;

        let transfer_kernels = TransferKernels::load(driver, gpu.multiprocessors, owned)?;

        let create_stream = |out| Call::StreamCreate { out, flags: abi::STREAM_NON_BLOCKING };
        // SAFETY: the call writes one handle.
        let stream = unsafe { owned.acquire(driver, Resource::Stream, create_stream) }?;
        let create_event = |out| Call::EventCreate { out, flags: abi::EVENT_DISABLE_TIMING };
        // SAFETY: the call writes one handle.
        let end_of_delay = unsafe { owned.acquire(driver, Resource::Event, create_event) }?;
        Ok(Harness {
            bench,
            driver,
            gpu,
            allocations: Cell::new(0),
            stream,
            has_queued_work: Cell::new(false),
            kernels,
            transfer_kernels,
            end_of_delay,
            device_tally,
            host_tally,
            last_key_serial: Cell::new(serial << KEY_COUNTER_BITS),
        })
    }

    /// The key of a data pattern that shares no words with any earlier one.
    pub fn next_key(&self) -> u64 {
        let serial = self.last_key_serial.get() + 1;
        self.last_key_serial.set(serial);
        pattern_key(serial)
    }

    /// Tells the supervisor that the thread is making progress, during long work on the host.
    pub fn heartbeat(&self) {
        self.bench.lane.status().tick();
    }

    /// The free memory of the GPU, in bytes.
    pub fn free_memory(&self) -> Result<u64, CallError> {
        self.bench.lane.free_memory()
    }

    /// Whether the GPU has the feature that a `CUdevice_attribute` stands for.
    pub fn gpu_supports(&self, attribute: u32) -> Result<bool, CallError> {
        let device = self.gpu.ordinal.device();
        // SAFETY: the call writes one number.
        let value = unsafe { self.driver.get(|out| Call::DeviceGetAttribute { out, attribute, device }) }?;
        Ok(value != 0)
    }

    /// Skips a strategy that needs managed memory, unless the user allows that and the GPU has it.
    pub fn require_managed_memory(&self) -> Result<(), NotMeasured> {
        if !self.bench.request.managed {
            return Err(NotMeasured::Skipped("it needs --managed".to_owned()));
        }
        if !self.gpu.features.managed_memory {
            return Err(NotMeasured::Skipped("the GPU has no managed memory".to_owned()));
        }
        Ok(())
    }

    /// The stream, for a caller that is about to queue work on it.
    pub fn stream_for_work(&self) -> StreamHandle {
        self.has_queued_work.set(true);
        self.stream
    }

    /// Waits for all queued work. If there is none it makes no call, so it adds nothing to a measured time.
    pub fn wait(&self) -> Result<(), CallError> {
        if self.has_queued_work.get() {
            // SAFETY: the stream lives as long as the harness.
            unsafe { self.driver.check(Call::StreamSynchronize { stream: self.stream.raw() }) }?;
            self.has_queued_work.set(false);
        }
        Ok(())
    }

    /// Queues a kernel that only takes time, so that whatever is queued next cannot start yet.
    pub fn delay_stream(&self) -> Result<(), CallError> {
        let stream = self.stream_for_work();
        // SAFETY: the delay touches no memory, and the event lives as long as the harness.
        unsafe {
            self.kernels.launch(self.driver, Launch::Delay(DELAY_NANOSECONDS), stream)?;
            self.driver.check(Call::EventRecord { event: self.end_of_delay.raw(), stream: stream.raw() })
        }
    }

    /// Whether the last delay is still running, which proves that nothing queued after it has ended.
    pub fn is_stream_delayed(&self) -> Result<bool, CallError> {
        // SAFETY: the event lives as long as the harness.
        match unsafe { self.driver.check(Call::EventQuery { event: self.end_of_delay.raw() }) } {
            Ok(()) => Ok(false),
            Err(error) if error.status == Status::NOT_READY => Ok(true),
            Err(error) => Err(error),
        }
    }

    /// Queues a kernel that writes `contents` to the memory at `base`.
    ///
    /// # Safety
    ///
    /// The memory must have the layout that `contents` gives, and live until the next wait.
    pub unsafe fn fill_by_kernel(&self, base: Address, contents: &Expectation) -> Result<(), CallError> {
        let launch = Launch::linear(Kernel::Fill, base, contents);
        // SAFETY: the caller vouches for the memory.
        unsafe { self.kernels.launch(self.driver, launch, self.stream_for_work()) }
    }

    /// Has a kernel compare the memory at `base` with `expected`. Fails unless the kernel proves that it saw all of it.
    ///
    /// # Safety
    ///
    /// The memory must have the layout that `expected` gives.
    pub unsafe fn check_by_kernel(&self, base: Address, expected: &Expectation) -> Result<Tally, NotMeasured> {
        let token = self.next_key();
        let stream = self.stream_for_work();
        let on_device = self.device_tally.raw();
        let on_host = self.host_tally.raw();
        let clear_tally = Call::MemsetD8Async { dst: on_device, value: 0, count: TALLY_BYTES, stream: stream.raw() };
        let launch = Launch::linear(Kernel::Check, base, expected).with_result_slot(self.device_tally, token);
        let fetch_tally =
            Call::MemcpyDtoHAsync { dst: on_host, src: on_device, bytes: TALLY_BYTES, stream: stream.raw() };
        // SAFETY: the caller vouches for the memory. Both tallies have the right size, and the host's is read only
        // after the wait.
        let tally = unsafe {
            self.driver.check(clear_tally)?;
            self.kernels.launch(self.driver, launch, stream)?;
            self.driver.check(fetch_tally)?;
            self.wait()?;
            self.host_tally.as_ptr::<Tally>().read_volatile()
        };
        if prove_kernel_ran(&tally, token, expected.linear_bytes()).is_err() {
            return Err(NotMeasured::Failed("the kernel that checks the destination did not examine it".to_owned()));
        }
        Ok(tally)
    }

    /// Queues the pack or the gather kernel, to write `elements` elements.
    ///
    /// # Safety
    ///
    /// `args` must have the kernel's argument type, and the memory that it names must live until the next wait.
    pub unsafe fn launch<T>(&self, kernel: TransferKernel, args: T, elements: u64) -> Result<(), CallError> {
        // SAFETY: the module and the stream live as long as the harness, and the caller vouches for the rest.
        unsafe { self.transfer_kernels.launch(self.driver, kernel, args, elements, self.stream_for_work()) }
    }
}
