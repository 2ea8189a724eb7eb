//! Virtual memory management: reserved addresses, physical allocations and the mappings between them.

use super::device::Heap;
use super::memory::{Kind, Region};
use super::state::{INVALID, Outcome, State, require, require_or};
use super::store::Block;
use crate::driver::Status;
use crate::driver::abi::{self, AccessDescriptor, AllocationProperties, Handle, Location};

const GRANULARITY: u64 = 2 << 20;

pub struct Physical {
    block: Block,
    gpu: usize,
    released: bool,
    /// Its mappings, and its handle until that is released.
    references: u32,
}

fn whole_granules(bytes: u64) -> Outcome {
    require(bytes != 0 && bytes.is_multiple_of(GRANULARITY))
}

impl State {
    fn require_vmm(&self) -> Outcome {
        require_or(self.machine.vmm, Status::NOT_SUPPORTED)
    }

    fn gpu_at(&self, location: Location) -> Outcome<usize> {
        require(location.kind == abi::LOCATION_DEVICE)?;
        self.gpu(location.id)
    }

    fn gpu_for(&self, properties: AllocationProperties) -> Outcome<usize> {
        self.require_vmm()?;
        require(properties.kind == abi::ALLOCATION_PINNED)?;
        self.gpu_at(properties.location)
    }

    pub fn granularity(&self, properties: AllocationProperties, option: u32) -> Outcome<u64> {
        self.gpu_for(properties)?;
        require(option <= 1)?;
        Ok(GRANULARITY)
    }

    pub fn reserve(&mut self, bytes: u64, alignment: u64, flags: u64) -> Outcome<u64> {
        self.require_vmm()?;
        whole_granules(bytes)?;
        require(flags == 0 && (alignment == 0 || alignment.is_power_of_two()))?;
        let address = self.new_addresses(bytes, alignment.max(GRANULARITY))?;
        self.reservations.insert(address, bytes);
        Ok(address)
    }

    pub fn unreserve(&mut self, address: u64, bytes: u64) -> Outcome {
        require(self.reservations.get(&address) == Some(&bytes))?;
        require(self.regions.range(address..address + bytes).next().is_none())?;
        self.reservations.remove(&address);
        Ok(())
    }

    pub fn create_physical(&mut self, bytes: u64, properties: AllocationProperties, flags: u64) -> Outcome<Handle> {
        let gpu = self.gpu_for(properties)?;
        whole_granules(bytes)?;
        require(flags == 0)?;
        let block = self.gpus[gpu].allocate(Heap::Linear, bytes)?;
        let handle = self.new_handle();
        self.physical.insert(handle, Physical { block, gpu, released: false, references: 1 });
        Ok(handle)
    }

    pub fn release_physical(&mut self, handle: Handle) -> Outcome {
        self.physical.get_mut(&handle).filter(|physical| !physical.released).ok_or(INVALID)?.released = true;
        self.unreference(handle);
        Ok(())
    }

    pub fn unreference(&mut self, handle: Handle) {
        let Some(mut physical) = self.physical.remove(&handle) else { return };
        physical.references -= 1;
        if physical.references == 0 {
            self.gpus[physical.gpu].release(Heap::Linear, physical.block);
        } else {
            self.physical.insert(handle, physical);
        }
    }

    pub fn map(&mut self, address: u64, size: u64, offset: u64, handle: Handle, flags: u64) -> Outcome {
        whole_granules(address)?;
        whole_granules(size)?;
        require(flags == 0)?;
        require_or(offset == 0, Status::NOT_SUPPORTED)?;
        let end = address.checked_add(size).ok_or(INVALID)?;
        require(self.reservations.range(..=address).next_back().is_some_and(|(start, bytes)| end <= start + bytes))?;
        require(self.regions.range(..end).next_back().is_none_or(|(start, other)| start + other.size <= address))?;
        let physical = self.physical.get_mut(&handle).filter(|physical| !physical.released).ok_or(INVALID)?;
        require(size <= physical.block.size())?;
        physical.references += 1;
        let kind = Kind::Mapping { physical: handle, access: Vec::new() };
        let (bytes, gpu) = (physical.block.address(), physical.gpu);
        self.regions.insert(address, Region { kind, size, bytes, block: None, owner: None, gpu, freeing: false });
        Ok(())
    }

    /// The mappings that exactly fill a range.
    fn mappings(&self, address: u64, bytes: u64) -> Outcome<Vec<u64>> {
        let (mut found, mut next) = (Vec::new(), address);
        while next - address < bytes {
            let region = self.regions.get(&next).filter(|region| matches!(region.kind, Kind::Mapping { .. }));
            found.push(next);
            next += region.ok_or(INVALID)?.size;
        }
        require(bytes != 0 && next - address == bytes)?;
        Ok(found)
    }

    pub fn unmap(&mut self, address: u64, bytes: u64) -> Outcome {
        self.mappings(address, bytes)?.into_iter().for_each(|mapping| self.remove_region(mapping));
        Ok(())
    }

    pub fn set_access(&mut self, address: u64, bytes: u64, grants: &[AccessDescriptor]) -> Outcome {
        let mappings = self.mappings(address, bytes)?;
        require(!grants.is_empty())?;
        for grant in grants {
            let gpu = self.gpu_at(grant.location)?;
            // Read-only access is not modelled.
            require_or(grant.flags != 1, Status::NOT_SUPPORTED)?;
            require(matches!(grant.flags, 0 | abi::ACCESS_READ_WRITE))?;
            for mapping in &mappings {
                let home = self.regions[mapping].gpu;
                require_or(home == gpu || self.can_access_peer(gpu, home), Status::INVALID_DEVICE)?;
                if let Some(Region { kind: Kind::Mapping { access, .. }, .. }) = self.regions.get_mut(mapping) {
                    access.retain(|other| *other != gpu);
                    access.extend((grant.flags != 0).then_some(gpu));
                }
            }
        }
        Ok(())
    }
}
