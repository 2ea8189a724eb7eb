//! Linear memory of every kind, and the translation of an address to the bytes behind it.
#![allow(unsafe_code)]

use super::context::Context;
use super::device::{ALIGNMENT, Heap};
use super::state::{FIRST_ADDRESS, INVALID, Outcome, State, require, require_or};
use super::store::{Block, Span};
use super::work::Work;
use crate::driver::Status;
use crate::driver::abi::{DEVICE_CPU, Handle};

pub enum Kind {
    Device,
    Managed,
    /// From a stream-ordered pool, and unusable until its stream has reached the allocation.
    Pool {
        ready: bool,
    },
    /// A virtual-memory mapping, and the GPUs that may use it.
    Mapping {
        physical: Handle,
        access: Vec<usize>,
    },
    Pinned,
    Registered,
}

pub struct Region {
    pub kind: Kind,
    pub size: u64,
    /// The host address of the bytes.
    pub bytes: u64,
    /// The bytes, unless they belong to the caller or to a physical allocation.
    pub block: Option<Block>,
    /// The context that takes it along when destroyed. Pools and mappings have none.
    pub owner: Option<Handle>,
    pub gpu: usize,
    /// Whether a stream holds its free.
    pub freeing: bool,
}

/// Who is asking for an address.
#[derive(Clone, Copy)]
pub enum User<'a> {
    /// A call that is checking its arguments, before the work is due.
    Call,
    /// A copy or memset, which reaches any GPU.
    Engine,
    Kernel(&'a Context),
}

impl Region {
    pub fn is_visible_to_host(&self) -> bool {
        matches!(self.kind, Kind::Pinned | Kind::Registered | Kind::Managed)
    }

    pub fn admits(&self, user: User) -> bool {
        match (&self.kind, user) {
            (Kind::Pool { ready: false }, User::Engine | User::Kernel(_)) => false,
            (Kind::Mapping { access, .. }, User::Kernel(context)) => access.contains(&context.gpu),
            (Kind::Mapping { access, .. }, _) => !access.is_empty(),
            (Kind::Device | Kind::Pool { .. }, User::Kernel(context)) => {
                self.gpu == context.gpu || self.owner.is_some_and(|owner| context.peers.contains(&owner))
            }
            _ => true,
        }
    }
}

impl State {
    /// The region that holds an address, and the address's offset in it.
    pub fn region_at(&self, address: u64) -> Option<(&Region, u64)> {
        let (start, region) = self.regions.range(..=address).next_back()?;
        (address - start < region.size).then_some((region, address - start))
    }

    /// The bytes at an address, if all of them are there for this user.
    pub fn span(&self, address: u64, len: u64, user: User) -> Option<Span<'_>> {
        let piece = |address: u64, len: u64| {
            let (region, offset) = self.region_at(address).filter(|(region, _)| region.admits(user))?;
            let len = len.min(region.size - offset);
            // SAFETY: the run is inside the region, which cannot be freed while `self` is borrowed.
            // The caller of the driver keeps registered memory alive.
            let span = unsafe { Span::new(region.bytes + offset, len) };
            Some((span, len, matches!(region.kind, Kind::Mapping { .. })))
        };
        let (mut span, mut found, is_mapping) = piece(address, len)?;
        while found < len {
            let (next, more, _) = piece(address + found, len - found).filter(|_| is_mapping)?;
            span.append(next);
            found += more;
        }
        Some(span)
    }

    fn add_device_region(&mut self, kind: Kind, size: u64, gpu: usize, owner: Option<Handle>) -> Outcome<u64> {
        require_or(size <= self.gpus[gpu].free, Status::OUT_OF_MEMORY)?;
        let address = self.new_addresses(size, ALIGNMENT)?;
        let block = self.gpus[gpu].allocate(Heap::Linear, size)?;
        let region = Region { kind, size, bytes: block.address(), block: Some(block), owner, gpu, freeing: false };
        self.regions.insert(address, region);
        Ok(address)
    }

    pub fn remove_region(&mut self, address: u64) {
        match self.regions.remove(&address) {
            Some(Region { kind: Kind::Pinned, block: Some(block), .. }) => self.host_spares.keep(block),
            Some(Region { block: Some(block), gpu, .. }) => self.gpus[gpu].release(Heap::Linear, block),
            Some(Region { kind: Kind::Mapping { physical, .. }, .. }) => self.unreference(physical),
            _ => {}
        }
    }

    pub fn drop_memory_of(&mut self, context: Handle) {
        let owned = self.regions.iter().filter(|(_, region)| region.owner == Some(context));
        for address in owned.map(|(address, _)| *address).collect::<Vec<_>>() {
            self.remove_region(address);
        }
    }

    pub fn allocate(&mut self, kind: Kind, bytes: u64) -> Outcome<u64> {
        let &Context { handle, gpu, .. } = self.current()?;
        require(bytes > 0)?;
        self.add_device_region(kind, bytes, gpu, Some(handle))
    }

    /// The address and the pitch.
    pub fn allocate_pitched(&mut self, width: u64, height: u64, element: u32) -> Outcome<(u64, u64)> {
        self.current()?;
        require(matches!(element, 4 | 8 | 16))?;
        let pitch = width.checked_next_multiple_of(ALIGNMENT).ok_or(INVALID)?;
        Ok((self.allocate(Kind::Device, pitch.saturating_mul(height))?, pitch))
    }

    pub fn allocate_managed(&mut self, size: u64, flags: u32) -> Outcome<u64> {
        require(matches!(flags, 1 | 2))?;
        let &Context { handle, gpu, .. } = self.current()?;
        require(size > 0)?;
        // The host may touch it, so its address is that of its bytes.
        let block = self.gpus[gpu].allocate(Heap::Linear, size.saturating_add(ALIGNMENT))?;
        let bytes = block.address().next_multiple_of(ALIGNMENT);
        let region =
            Region { kind: Kind::Managed, size, bytes, block: Some(block), owner: Some(handle), gpu, freeing: false };
        self.regions.insert(bytes, region);
        Ok(bytes)
    }

    /// Managed memory has one home here, so there is nothing to move.
    pub fn prefetch(&mut self, address: u64, bytes: u64, device: i32, stream: Handle) -> Outcome {
        let stream = self.stream(stream)?;
        if device != DEVICE_CPU {
            self.gpu(device)?;
        }
        let (region, offset) = self.region_at(address).ok_or(INVALID)?;
        require(matches!(region.kind, Kind::Managed) && (1..=region.size - offset).contains(&bytes))?;
        self.submit(stream, Work::Nothing)
    }

    /// Removes the region that starts at an address, once its context has finished its work.
    fn free_if(&mut self, address: u64, is_right_kind: fn(&Kind) -> bool, otherwise: Status) -> Outcome {
        let region = self.regions.get(&address).filter(|region| is_right_kind(&region.kind) && !region.freeing);
        let finished = region.ok_or(otherwise)?.owner.map_or(Ok(()), |owner| self.finish(owner));
        // Even after a fault: the host may reuse an address that it believes to be unregistered.
        self.remove_region(address);
        finished
    }

    pub fn free(&mut self, address: u64) -> Outcome {
        if address == 0 {
            return Ok(());
        }
        self.free_if(address, |kind| matches!(kind, Kind::Device | Kind::Managed | Kind::Pool { .. }), INVALID)
    }

    /// The stream of a pool call. Allocation nodes of graphs are not modelled.
    fn pool_stream(&mut self, stream: Handle) -> Outcome<Handle> {
        let stream = self.stream(stream)?;
        require_or(self.machine.pools && !self.captures.contains_key(&stream), Status::NOT_SUPPORTED)?;
        Ok(stream)
    }

    pub fn allocate_in_stream(&mut self, bytes: u64, stream: Handle) -> Outcome<u64> {
        let stream = self.pool_stream(stream)?;
        if bytes == 0 {
            return Ok(0);
        }
        let gpu = self.usable(self.streams[&stream].context)?.gpu;
        if bytes > self.gpus[gpu].free {
            // A pool reuses what the stream is about to free.
            self.wait_for_stream(stream)?;
        }
        let address = self.add_device_region(Kind::Pool { ready: false }, bytes, gpu, None)?;
        self.submit(stream, Work::Allocate(address))?;
        Ok(address)
    }

    pub fn free_in_stream(&mut self, address: u64, stream: Handle) -> Outcome {
        let stream = self.pool_stream(stream)?;
        if address == 0 {
            return Ok(());
        }
        let region = self.regions.get_mut(&address).ok_or(INVALID)?;
        require(matches!(region.kind, Kind::Device | Kind::Pool { .. }) && !region.freeing)?;
        region.freeing = true;
        self.submit(stream, Work::Free(address))
    }

    pub fn allocate_pinned(&mut self, size: u64, flags: u32) -> Outcome<u64> {
        let &Context { handle, gpu, .. } = self.current()?;
        require(flags < 8)?;
        if size == 0 {
            return Ok(0);
        }
        let block = self.host_spares.take(size.saturating_add(ALIGNMENT))?;
        let bytes = block.address().next_multiple_of(ALIGNMENT);
        let region =
            Region { kind: Kind::Pinned, size, bytes, block: Some(block), owner: Some(handle), gpu, freeing: false };
        self.regions.insert(bytes, region);
        Ok(bytes)
    }

    /// With unified addressing, kernels reach locked memory at the host's own address.
    pub fn mapped_address(&self, address: u64, flags: u32) -> Outcome<u64> {
        self.current()?;
        let (region, _) = self.region_at(address).ok_or(INVALID)?;
        require(flags == 0 && matches!(region.kind, Kind::Pinned | Kind::Registered)).map(|()| address)
    }

    pub fn free_pinned(&mut self, address: u64) -> Outcome {
        if address == 0 {
            return Ok(());
        }
        self.free_if(address, |kind| matches!(kind, Kind::Pinned), INVALID)
    }

    pub fn register(&mut self, bytes: u64, size: u64, flags: u32) -> Outcome {
        let &Context { handle, gpu, .. } = self.current()?;
        require(bytes != 0 && size != 0 && flags < 16 && bytes.saturating_add(size) < FIRST_ADDRESS)?;
        match self.regions.range(..bytes + size).next_back().filter(|(start, other)| *start + other.size > bytes) {
            Some((_, Region { kind: Kind::Registered, .. })) => return Err(Status::HOST_MEMORY_ALREADY_REGISTERED),
            Some(_) => return Err(INVALID),
            None => {}
        }
        let region =
            Region { kind: Kind::Registered, size, bytes, block: None, owner: Some(handle), gpu, freeing: false };
        self.regions.insert(bytes, region);
        Ok(())
    }

    pub fn unregister(&mut self, address: u64) -> Outcome {
        let known = self.region_at(address).is_some();
        let otherwise = if known { INVALID } else { Status::HOST_MEMORY_NOT_REGISTERED };
        self.free_if(address, |kind| matches!(kind, Kind::Registered), otherwise)
    }
}
