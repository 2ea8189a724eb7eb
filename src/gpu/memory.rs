//! Allocates each kind of linear memory, directly or from an arena that outlives cases.
#![allow(unsafe_code)]

use super::resource::{Owned, Resource};
use crate::case::{Kind, Layout};
use crate::driver::abi::{self, AccessDescriptor, AllocationProperties, Handle, Location};
use crate::driver::{Call, CallError, Driver};
use crate::machine::Gpu;

/// What every allocation is aligned to, as `cuMemAlloc`'s are.
const ALIGNMENT: u64 = 512;

/// Allocates on one GPU, under the current context, into `owned`.
pub struct Allocator<'a> {
    pub driver: &'a dyn Driver,
    pub gpu: Gpu,
    pub owned: &'a mut Owned,
}

impl Allocator<'_> {
    /// Memory of any kind but an array. `stream` is for pool memory.
    pub fn allocate(&mut self, kind: Kind, bytes: u64, stream: Handle) -> Result<Handle, CallError> {
        let (driver, owned) = (self.driver, &mut *self.owned);
        // SAFETY: each call takes numbers, handles of this driver, and host memory that `owned` keeps alive.
        unsafe {
            match kind {
                Kind::Device | Kind::Pitched | Kind::Array => {
                    owned.acquire(driver, Resource::Device, |out| Call::MemAlloc { out, bytes })
                }
                Kind::Managed => {
                    let flags = abi::ATTACH_GLOBAL;
                    owned.acquire(driver, Resource::Device, |out| Call::MemAllocManaged { out, bytes, flags })
                }
                Kind::Pool => {
                    let resource = |address| Resource::Pool { address, stream };
                    owned.acquire(driver, resource, |out| Call::MemAllocAsync { out, bytes, stream })
                }
                Kind::Pinned => {
                    let flags = abi::HOST_PORTABLE;
                    owned.acquire(driver, Resource::Pinned, |out| Call::MemHostAlloc { out, bytes, flags })
                }
                Kind::Pageable => owned.heap(bytes),
                Kind::Registered => {
                    let address = owned.heap(bytes)?;
                    driver.check(Call::MemHostRegister { address, bytes, flags: abi::HOST_PORTABLE })?;
                    owned.0.push(Resource::Registration(address));
                    Ok(address)
                }
                Kind::Vmm => {
                    let bytes = bytes.next_multiple_of(self.granularity()?);
                    self.map(&[bytes])
                }
            }
        }
    }

    /// Memory from `cuMemAllocPitch` that holds the layout.
    pub fn pitched(&mut self, layout: &Layout) -> Result<Handle, CallError> {
        let (height, mut given) = (layout.size.div_ceil(layout.pitch), 0);
        let mut ask = |width, pitch: *mut u64| {
            let call = |out| Call::MemAllocPitch { out, pitch, width, height, element: 16 };
            // SAFETY: the call writes the two results, and nothing else.
            unsafe { self.owned.acquire(self.driver, Resource::Device, call) }
        };
        let address = ask(layout.extent.0[0] * layout.element, &raw mut given)?;
        // A driver that pads less than its texture alignment is asked for the layout's pitch outright.
        if given >= layout.pitch { Ok(address) } else { ask(layout.pitch, &raw mut given) }
    }

    /// Virtual memory in which one mapping ends and another begins at offset `seam`.
    pub fn seamed(&mut self, bytes: u64, seam: u64) -> Result<Handle, CallError> {
        let granularity = self.granularity()?;
        let sizes = [seam, bytes - seam].map(|size| size.next_multiple_of(granularity));
        Ok(self.map(&sizes)? + sizes[0] - seam)
    }

    fn properties(&self) -> AllocationProperties {
        let location = Location { kind: abi::LOCATION_DEVICE, id: self.gpu.device() };
        AllocationProperties { kind: abi::ALLOCATION_PINNED, location, ..AllocationProperties::default() }
    }

    fn granularity(&self) -> Result<u64, CallError> {
        let properties = &self.properties();
        // SAFETY: the properties outlive the call.
        let granularity =
            unsafe { self.driver.get(|out| Call::MemGetAllocationGranularity { out, properties, option: 0 }) };
        Ok(granularity?.max(ALIGNMENT))
    }

    /// Maps separate pieces of physical memory one after another.
    fn map(&mut self, sizes: &[u64]) -> Result<Handle, CallError> {
        let (properties, total) = (&self.properties(), sizes.iter().sum());
        let (driver, owned) = (self.driver, &mut *self.owned);
        let access = &AccessDescriptor { location: properties.location, flags: abi::ACCESS_READ_WRITE };
        // SAFETY: the structs outlive the calls, and the mappings lie within the reservation.
        unsafe {
            let reserve = |out| Call::MemAddressReserve { out, bytes: total, alignment: 0, hint: 0, flags: 0 };
            let start = owned.acquire(driver, |address| Resource::Reservation { address, bytes: total }, reserve)?;
            let mut address = start;
            for &bytes in sizes {
                let create = |out| Call::MemCreate { out, bytes, properties, flags: 0 };
                let memory = owned.acquire(driver, Resource::Physical, create)?;
                driver.check(Call::MemMap { address, bytes, offset: 0, memory, flags: 0 })?;
                owned.0.push(Resource::Mapping { address, bytes });
                address += bytes;
            }
            driver.check(Call::MemSetAccess { address: start, bytes: total, access, count: 1 })?;
            Ok(start)
        }
    }

    /// An arena of at least `bytes`.
    pub fn arena(&mut self, kind: Kind, bytes: u64) -> Result<Arena, CallError> {
        let mapping = if kind == Kind::Vmm { self.granularity()? } else { bytes };
        let mappings = bytes.div_ceil(mapping);
        let base = match kind {
            Kind::Vmm => self.map(&vec![mapping; mappings as usize])?,
            _ => self.allocate(kind, bytes, abi::STREAM_NULL)?,
        };
        Ok(Arena { kind, base, size: mapping * mappings, mapping, used: 0 })
    }
}

/// One large allocation that a window of small cases shares, because pinning and mapping are slow.
#[derive(Debug)]
pub struct Arena {
    pub kind: Kind,
    base: Handle,
    size: u64,
    /// The size of each of its mappings.
    mapping: u64,
    used: u64,
}

impl Arena {
    /// A part that lies in one mapping or, with `seam`, meets the next at that offset.
    pub fn take(&mut self, bytes: u64, seam: Option<u64>) -> Option<Handle> {
        let start = match seam {
            Some(seam) => (self.used + seam).next_multiple_of(self.mapping) - seam,
            None if bytes > self.mapping => return None,
            None if self.used % self.mapping + bytes > self.mapping => self.used.next_multiple_of(self.mapping),
            None => self.used,
        };
        (start + bytes <= self.size).then(|| {
            self.used = (start + bytes).next_multiple_of(ALIGNMENT);
            self.base + start
        })
    }

    /// Takes all parts back.
    pub fn reset(&mut self) {
        self.used = 0;
    }
}
