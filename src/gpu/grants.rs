//! Gives another GPU access to pool and virtual memory, which peer access between contexts does not cover.
//!
//! Such memory comes from no arena and no default pool, as a grant is for a whole mapping or a whole pool.
#![allow(unsafe_code)]

use super::execution::{Execution, Stop};
use super::memory::Allocator;
use super::peer_access::MAX_PEERS;
use super::resource::Resource;
use super::{Declined, Lane};
use crate::case::Kind;
use crate::driver::abi::{self, AccessDescriptor, Location, PoolProperties};
use crate::driver::handle::Address;
use crate::driver::{Call, CallError, Status};
use crate::machine::Gpu;
use crate::plan::Allocation;

fn location_of(gpu: Gpu) -> Location {
    Location { kind: abi::LOCATION_DEVICE, id: gpu.device() }
}

impl Lane {
    /// Allocates pool memory from a new pool, or virtual memory in new mappings.
    ///
    /// # Safety
    ///
    /// The allocation's stream must outlive the plan.
    pub(super) unsafe fn allocate_grantable(
        &self,
        execution: &mut Execution,
        allocation: &Allocation,
    ) -> Result<Address, CallError> {
        let driver = self.driver();
        let gpu = self.gpu_of(self.current);
        let bytes = allocation.layout.size;
        let stream = execution.slots.stream(allocation.stream);
        let owned = execution.owned_in(self.current);
        if allocation.kind != Kind::Pool {
            let mut allocator = Allocator { driver, gpu, owned };
            return match allocation.seam {
                Some(seam) => allocator.allocate_with_seam(bytes, seam),
                None => allocator.allocate(allocation.kind, bytes),
            };
        }
        let location = location_of(gpu);
        let properties = &PoolProperties { kind: abi::ALLOCATION_PINNED, location, ..PoolProperties::default() };
        // SAFETY: the properties outlive their call, and the caller vouches for the stream.
        unsafe {
            let pool = owned.acquire(driver, Resource::MemoryPool, |out| Call::MemPoolCreate { out, properties })?;
            let allocate = |out| Call::MemAllocFromPoolAsync { out, bytes, pool: pool.raw(), stream: stream.raw() };
            owned.acquire(driver, |address| Resource::Pool { address, stream }, allocate)
        }
    }

    /// Grants `peer` access to memory that [`Lane::allocate_grantable`] gave in the current context, or takes it away.
    ///
    /// # Safety
    ///
    /// If the access is taken away, no queued work of `peer` may use the memory.
    pub(super) unsafe fn set_access(
        &self,
        memory: Address,
        kind: Kind,
        peer: Gpu,
        is_granted: bool,
        execution: &mut Execution,
    ) -> Result<(), Stop> {
        let flags = if is_granted { abi::ACCESS_READ_WRITE } else { abi::ACCESS_NONE };
        let access = &AccessDescriptor { location: location_of(peer), flags };
        let owned = execution.owned_in(self.current);
        let call = if kind == Kind::Pool {
            let pool = owned.pool_of(memory).expect("the memory has a pool of its own");
            Call::MemPoolSetAccess { pool: pool.raw(), access, count: 1 }
        } else {
            let (start, bytes) = owned.reservation_at(memory).expect("the memory has mappings of its own");
            Call::MemSetAccess { address: start.raw(), bytes, access, count: 1 }
        };
        // A calling program's own peers count towards the limit.
        let may_exceed_limit = self.context().is_shared || self.contexts.len() > 1 + MAX_PEERS;
        // SAFETY: the descriptor outlives the call, and the plan owns the pool or the mappings.
        match unsafe { self.driver().check(call) } {
            Err(error) if error.status == Status::TOO_MANY_PEERS && may_exceed_limit => {
                Err(Stop::Declined(Declined::ManyPeers))
            }
            outcome => Ok(outcome?),
        }
    }
}
