//! What exists in the driver, as learned from the calls that pass through.
#![allow(unsafe_code)]

use std::collections::{BTreeMap, HashMap};
use std::ffi::CStr;
use std::ops::Range;
use std::sync::atomic::{AtomicU64, Ordering::SeqCst};
use std::sync::{PoisonError, RwLock, RwLockReadGuard, RwLockWriteGuard};
use std::thread::{self, ThreadId};

use strum::VariantArray;

use super::trigger::Memory;
use crate::driver::abi::{ArrayDescriptor, Handle, STREAM_PER_THREAD, format};
use crate::driver::kernel::Kernel;
use crate::driver::{Call, Driver, Status};

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) struct Context {
    pub handle: Handle,
    /// How many contexts the process obtained before this one.
    pub number: u64,
    pub gpu: u64,
}

/// An array as copies see it. The element of a block-compressed array is a block.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) struct Shape {
    pub element: u64,
    /// Bytes, rows and slices. Layers are slices, those of a 1D array included.
    pub extent: [u64; 3],
}

impl Shape {
    pub fn of(descriptor: &ArrayDescriptor) -> Option<Self> {
        use format::*;
        let channels = u64::from(descriptor.channels);
        let (element, block) = match descriptor.format {
            U8 | I8 => (channels, 1),
            U16 | I16 | F16 => (2 * channels, 1),
            U32 | I32 | F32 => (4 * channels, 1),
            UNORM_10_10_10_2 => (4, 1),
            BC1 | BC1_SRGB | BC4 | BC4_SNORM => (8, 4),
            BC2..=BC3_SRGB | BC5..=BC7_SRGB => (16, 4),
            code => {
                let kinds = [(UNORM8, 1), (UNORM16, 2), (SNORM8, 1), (SNORM16, 2)];
                let (first, bytes) = kinds.into_iter().find(|(first, _)| (*first..first + 3).contains(&code))?;
                (bytes << (code - first), 1)
            }
        };
        let width = descriptor.width.div_ceil(block).checked_mul(element).filter(|width| *width > 0)?;
        Some(Self { element, extent: [width, descriptor.height.max(1).div_ceil(block), descriptor.depth.max(1)] })
    }
}

/// Something that a call made.
struct Made<T> {
    what: T,
    owner: Option<Context>,
    /// The [`Ledger::epoch`] that its making began.
    epoch: u64,
}

#[derive(Default)]
pub(super) struct Records {
    contexts_seen: u64,
    contexts: HashMap<Handle, Made<Context>>,
    /// The primary context of each device, and how many times it is retained.
    primaries: HashMap<i32, (Handle, u64)>,
    /// The kind and end of each allocation, by its start. None overlap.
    allocations: BTreeMap<Handle, Made<(Memory, Handle)>>,
    /// Each array, with its mipmapped array if it is a level of one.
    arrays: HashMap<Handle, Made<(Shape, Option<Handle>)>>,
    kernels: HashMap<Handle, Option<Kernel>>,
    captures: Vec<(ThreadId, Handle)>,
}

impl Records {
    pub fn context(&self, handle: Handle) -> Option<Context> {
        self.contexts.get(&handle).map(|made| made.what)
    }

    pub fn context_count(&self) -> usize {
        self.contexts.len()
    }

    pub fn array(&self, handle: Handle) -> Option<(Shape, Option<Context>)> {
        self.arrays.get(&handle).map(|made| (made.what.0, made.owner))
    }

    /// The allocation that holds `address`. Mappings that follow it without a gap count as part of it.
    pub fn allocation(&self, address: Handle) -> Option<(Memory, Range<Handle>, Option<Context>)> {
        let (start, made) = self.allocations.range(..=address).next_back()?;
        let (memory, mut end) = made.what;
        if address >= end {
            return None;
        }
        while let (Memory::Vmm, Some(Made { what: (Memory::Vmm, next), .. })) = (memory, self.allocations.get(&end)) {
            end = *next;
        }
        Some((memory, *start..end, made.owner))
    }

    pub fn kernel(&self, function: Handle) -> Option<Kernel> {
        *self.kernels.get(&function)?
    }

    /// Whether waiting could break a capture. Any capture by this thread counts, as events can pull other streams in.
    pub fn is_capturing(&self, stream: Handle) -> bool {
        let is_shared = stream > STREAM_PER_THREAD;
        self.captures.iter().any(|(by, captured)| (is_shared && *captured == stream) || *by == thread::current().id())
    }

    fn add_context(&mut self, handle: Handle, device: i32, epoch: u64) {
        let what = Context { handle, number: self.contexts_seen, gpu: device.unsigned_abs().into() };
        self.contexts_seen += 1;
        self.contexts.insert(handle, Made { what, owner: None, epoch });
    }

    /// Forgets the allocations that overlap `range` and were made by `epoch`.
    fn free(&mut self, range: Range<Handle>, epoch: u64) {
        let overlapping = self.allocations.range(..range.end).rev().take_while(|(_, made)| made.what.1 > range.start);
        let starts: Vec<_> = overlapping.filter(|(_, made)| made.epoch <= epoch).map(|(start, _)| *start).collect();
        for start in starts {
            self.allocations.remove(&start);
        }
    }

    /// Forgets what went down with a context. Pool memory and mappings belong to the device, and outlive it.
    fn empty_context(&mut self, handle: Handle, epoch: u64) {
        let is_lost = |owner: Option<Context>, made| made <= epoch && owner.is_some_and(|owner| owner.handle == handle);
        self.arrays.retain(|_, made| !is_lost(made.owner, made.epoch));
        self.allocations.retain(|_, made| {
            let lost = made.owner.take_if(|owner| is_lost(Some(*owner), made.epoch)).is_some();
            !lost || matches!(made.what.0, Memory::Pool | Memory::Vmm)
        });
    }
}

/// The records, shared by all threads. No lock is held across a driver call.
#[derive(Default)]
pub(super) struct Ledger {
    records: RwLock<Records>,
    epoch: AtomicU64,
}

impl Ledger {
    pub fn read(&self) -> RwLockReadGuard<'_, Records> {
        self.records.read().unwrap_or_else(PoisonError::into_inner)
    }

    fn write(&self) -> RwLockWriteGuard<'_, Records> {
        self.records.write().unwrap_or_else(PoisonError::into_inner)
    }

    /// Counts the things made. Between a free and our note of it, another thread may be given the same
    /// handle, so a free forgets only what was made before it began.
    fn epoch(&self) -> u64 {
        self.epoch.load(SeqCst)
    }

    fn next_epoch(&self) -> u64 {
        self.epoch.fetch_add(1, SeqCst) + 1
    }

    /// The calling thread's context.
    pub fn current(&self, driver: &dyn Driver) -> Option<Context> {
        // SAFETY: the call only writes a handle.
        let handle = unsafe { driver.get(|out| Call::CtxGetCurrent { out }) }.ok()?;
        self.read().context(handle)
    }

    /// Makes a call, and notes what it made or destroyed.
    ///
    /// # Safety
    ///
    /// As for [`Driver::call`].
    pub unsafe fn pass(&self, driver: &dyn Driver, call: Call) -> Status {
        let epoch = self.epoch();
        // SAFETY: the caller vouches for the arguments.
        let status = unsafe { driver.call(call) };
        if let Call::StreamEndCapture { stream, .. } = call {
            // An invalidated capture ends with an error.
            if status != Status::STREAM_CAPTURE_WRONG_THREAD {
                let is_ours = |by| stream > STREAM_PER_THREAD || by == thread::current().id();
                self.write().captures.retain(|(by, captured)| *captured != stream || !is_ours(*by));
            }
        } else if status == Status::SUCCESS {
            // SAFETY: the call succeeded, so its pointers are valid and its results are written.
            unsafe { self.note_made(driver, call) };
            self.note_destroyed(call, epoch);
        }
        status
    }

    /// # Safety
    ///
    /// `call` must just have succeeded.
    unsafe fn note_made(&self, driver: &dyn Driver, call: Call) {
        let allocate = |start: Handle, bytes: u64, memory| {
            let end = start.saturating_add(bytes);
            let made = Made { what: (memory, end), owner: self.current(driver), epoch: self.next_epoch() };
            if end > start {
                let mut records = self.write();
                records.free(start..end, u64::MAX);
                records.allocations.insert(start, made);
            }
        };
        let add_array = |handle, shape: Option<Shape>, parent| {
            let owner = self.current(driver);
            let mut records = self.write();
            match shape {
                Some(shape) => {
                    records.arrays.insert(handle, Made { what: (shape, parent), owner, epoch: self.next_epoch() })
                }
                None => records.arrays.remove(&handle),
            };
        };
        // SAFETY: every pointer read is an argument or a result of the call, and the level queried is alive.
        unsafe {
            match call {
                Call::CtxCreate { out, device, .. } => self.write().add_context(*out, device, self.next_epoch()),
                Call::PrimaryCtxRetain { out, device } => {
                    let mut records = self.write();
                    let (known, count) = records.primaries.get(&device).copied().unwrap_or_default();
                    records.primaries.insert(device, (*out, count + 1));
                    if known != *out {
                        records.add_context(*out, device, self.next_epoch());
                    }
                }
                Call::MemAlloc { out, bytes } => allocate(*out, bytes, Memory::Device),
                Call::MemAllocPitch { out, pitch, height, .. } => {
                    allocate(*out, height.saturating_mul(*pitch), Memory::Pitched)
                }
                Call::MemAllocManaged { out, bytes, .. } => allocate(*out, bytes, Memory::Managed),
                Call::MemAllocAsync { out, bytes, .. } => allocate(*out, bytes, Memory::Pool),
                Call::MemHostAlloc { out, bytes, .. } => allocate(*out, bytes, Memory::Pinned),
                Call::MemHostRegister { address, bytes, .. } => allocate(address, bytes, Memory::Registered),
                Call::MemMap { address, bytes, .. } => allocate(address, bytes, Memory::Vmm),
                Call::ArrayCreate { out, descriptor } => add_array(*out, Shape::of(&*descriptor), None),
                Call::MipmappedArrayGetLevel { out, mipmapped, .. } => {
                    let array = *out;
                    let descriptor = driver.get(|out| Call::ArrayGetDescriptor { out, array });
                    add_array(array, descriptor.ok().as_ref().and_then(Shape::of), Some(mipmapped));
                }
                Call::ModuleGetFunction { out, name, .. } => {
                    let kernel = Kernel::VARIANTS.iter().find(|kernel| kernel.symbol() == CStr::from_ptr(name));
                    self.write().kernels.insert(*out, kernel.copied());
                }
                Call::StreamBeginCapture { stream, .. } => self.write().captures.push((thread::current().id(), stream)),
                _ => {}
            }
        }
    }

    fn note_destroyed(&self, call: Call, epoch: u64) {
        match call {
            Call::MemFree { address }
            | Call::MemFreeAsync { address, .. }
            | Call::MemFreeHost { address }
            | Call::MemHostUnregister { address } => self.write().free(address..address.saturating_add(1), epoch),
            Call::MemUnmap { address, bytes } => self.write().free(address..address.saturating_add(bytes), epoch),
            Call::ArrayDestroy { array } => {
                let mut records = self.write();
                if records.arrays.get(&array).is_some_and(|made| made.epoch <= epoch) {
                    records.arrays.remove(&array);
                }
            }
            Call::MipmappedArrayDestroy { mipmapped } => {
                self.write().arrays.retain(|_, made| made.what.1 != Some(mipmapped) || made.epoch > epoch)
            }
            Call::CtxDestroy { context } => {
                let mut records = self.write();
                records.empty_context(context, epoch);
                records.contexts.retain(|handle, made| *handle != context || made.epoch > epoch);
            }
            // A primary context keeps its handle, and so its number, when it is retained again.
            Call::PrimaryCtxRelease { device } | Call::PrimaryCtxReset { device } => {
                let mut records = self.write();
                let Some((handle, count)) = records.primaries.get_mut(&device) else { return };
                let is_reset = matches!(call, Call::PrimaryCtxReset { .. });
                *count = count.saturating_sub(u64::from(!is_reset));
                if is_reset || *count == 0 {
                    let handle = *handle;
                    records.empty_context(handle, epoch);
                }
            }
            _ => {}
        }
    }
}

#[cfg(test)]
mod tests {
    use rstest::rstest;

    use super::*;

    #[rstest]
    #[case(format::F32, 4, [5, 0, 0], 16, [80, 1, 1])]
    #[case(format::F16, 1, [5, 0, 7], 2, [10, 1, 7])]
    #[case(format::UNORM8 + 2, 4, [5, 3, 0], 4, [20, 3, 1])]
    #[case(format::SNORM16 + 1, 2, [5, 3, 2], 4, [20, 3, 2])]
    #[case(format::UNORM_10_10_10_2, 4, [5, 3, 0], 4, [20, 3, 1])]
    #[case(format::BC1, 4, [32, 32, 0], 8, [64, 8, 1])]
    #[case(format::BC4_SNORM, 1, [2, 2, 0], 8, [8, 1, 1])]
    #[case(format::BC6H, 3, [8, 12, 5], 16, [32, 3, 5])]
    fn an_array_is_measured_as_copies_see_it(
        #[case] format: u32,
        #[case] channels: u32,
        #[case] size: [u64; 3],
        #[case] element: u64,
        #[case] extent: [u64; 3],
    ) {
        let [width, height, depth] = size;
        let descriptor = ArrayDescriptor { width, height, depth, format, channels, flags: 0 };
        assert_eq!(Shape::of(&descriptor), Some(Shape { element, extent }));
    }

    #[test]
    fn a_late_note_of_a_free_spares_the_next_holder_of_the_address() {
        let mut records = Records::default();
        records.allocations.insert(0x1000, Made { what: (Memory::Device, 0x2000), owner: None, epoch: 5 });
        records.free(0x1000..0x1001, 4);
        assert_eq!(records.allocation(0x1fff), Some((Memory::Device, 0x1000..0x2000, None)));
        records.free(0x1000..0x1001, 5);
        assert_eq!(records.allocation(0x1fff), None);
    }
}
