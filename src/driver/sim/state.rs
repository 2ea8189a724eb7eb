//! Everything that the simulated driver knows. Each sibling module adds the calls of one topic.

use std::collections::{BTreeMap, BTreeSet};

use super::Machine;
use super::array::{Array, Mipmap};
use super::context::{Context, Thread};
use super::device::Gpu;
use super::event::Event;
use super::graph::{Capture, Executable, Graph};
use super::memory::Region;
use super::store::Spares;
use super::stream::Stream;
use super::vmm::Physical;
use crate::driver::Status;
use crate::driver::abi::Handle;

pub type Outcome<T = ()> = Result<T, Status>;

/// The driver's commonest answer to a bad argument.
pub const INVALID: Status = Status::INVALID_VALUE;

/// Device addresses start above every host address, so using one on the host crashes.
pub const FIRST_ADDRESS: u64 = 1 << 57;

/// Handles are this far apart, which leaves a module room to number its functions.
pub const HANDLE_STEP: u64 = 16;

pub fn require(condition: bool) -> Outcome {
    require_or(condition, INVALID)
}

pub fn require_or(condition: bool, otherwise: Status) -> Outcome {
    if condition { Ok(()) } else { Err(otherwise) }
}

pub struct State {
    pub machine: Machine,
    /// Empty until `cuInit` succeeds.
    pub gpus: Vec<Gpu>,
    /// The thread that is making the present call.
    pub caller: u64,
    pub threads: BTreeMap<u64, Thread>,
    pub contexts: BTreeMap<Handle, Context>,
    /// The context of each module.
    pub modules: BTreeMap<Handle, Handle>,

    pub streams: BTreeMap<Handle, Stream>,
    /// Streams that went with their context.
    pub orphans: BTreeSet<Handle>,
    pub events: BTreeMap<Handle, Event>,
    /// By the stream that is being captured.
    pub captures: BTreeMap<Handle, Capture>,
    pub graphs: BTreeMap<Handle, Graph>,
    pub executables: BTreeMap<Handle, Executable>,

    /// Device, pinned and registered memory, by address.
    pub regions: BTreeMap<u64, Region>,
    /// The size of each reserved range of addresses.
    pub reservations: BTreeMap<u64, u64>,
    pub physical: BTreeMap<Handle, Physical>,
    pub host_spares: Spares,
    pub arrays: BTreeMap<Handle, Array>,
    pub mipmaps: BTreeMap<Handle, Mipmap>,

    last_handle: Handle,
    next_address: u64,
}

impl State {
    pub fn new(machine: Machine) -> Self {
        Self {
            machine,
            gpus: Vec::new(),
            caller: 0,
            threads: BTreeMap::new(),
            contexts: BTreeMap::new(),
            modules: BTreeMap::new(),
            streams: BTreeMap::new(),
            orphans: BTreeSet::new(),
            events: BTreeMap::new(),
            captures: BTreeMap::new(),
            graphs: BTreeMap::new(),
            executables: BTreeMap::new(),
            regions: BTreeMap::new(),
            reservations: BTreeMap::new(),
            physical: BTreeMap::new(),
            host_spares: Spares::default(),
            arrays: BTreeMap::new(),
            mipmaps: BTreeMap::new(),
            last_handle: 1 << 56,
            next_address: FIRST_ADDRESS,
        }
    }

    /// Handles rise and are never reused, so a stale one is always noticed.
    pub fn new_handle(&mut self) -> Handle {
        self.last_handle += HANDLE_STEP;
        self.last_handle
    }

    /// Addresses that were never used before, with a hole after them that catches an overrun.
    pub fn new_addresses(&mut self, bytes: u64, alignment: u64) -> Outcome<u64> {
        const HOLE: u64 = 1 << 20;
        let start = self.next_address.checked_next_multiple_of(alignment).ok_or(Status::OUT_OF_MEMORY)?;
        let end = start.checked_add(bytes).filter(|end| *end < 1 << 63).ok_or(Status::OUT_OF_MEMORY)?;
        self.next_address = end + HOLE;
        Ok(start)
    }
}
