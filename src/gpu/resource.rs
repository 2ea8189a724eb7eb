//! What the driver hands out, and how each kind is given back.
#![allow(unsafe_code)]

use std::alloc::{Layout, alloc_zeroed, dealloc};

use crate::driver::abi::Handle;
use crate::driver::{Call, CallError, CallId, Driver, Status};

/// Something to give back, under the context in which it was acquired.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Resource {
    Device(Handle),
    Pool {
        address: Handle,
        stream: Handle,
    },
    Pinned(Handle),
    Heap {
        address: Handle,
        layout: Layout,
    },
    Registration(Handle),
    Reservation {
        address: Handle,
        bytes: u64,
    },
    Physical(Handle),
    Mapping {
        address: Handle,
        bytes: u64,
    },
    Array(Handle),
    Mipmapped(Handle),
    Texture(Handle),
    Surface(Handle),
    Stream(Handle),
    Event(Handle),
    Graph(Handle),
    Executable(Handle),
    Module(Handle),
    /// Access to that context.
    PeerAccess(Handle),
}

/// Resources in the order of their acquisition.
#[derive(Debug, Default)]
pub struct Owned(pub Vec<Resource>);

impl Owned {
    /// Makes a call that hands something out, and keeps it as `kind`.
    ///
    /// # Safety
    ///
    /// As for [`Driver::call`].
    pub unsafe fn acquire(
        &mut self,
        driver: &dyn Driver,
        kind: impl FnOnce(Handle) -> Resource,
        call: impl FnOnce(*mut Handle) -> Call,
    ) -> Result<Handle, CallError> {
        // SAFETY: the caller vouches for the call.
        let handle = unsafe { driver.get(call) }?;
        self.0.push(kind(handle));
        Ok(handle)
    }

    /// Ordinary host memory that starts on a page and is followed by the rest of its last page.
    pub fn heap(&mut self, bytes: u64) -> Result<Handle, CallError> {
        // Pages of up to 64 KiB exist. Aligning by hand lets the allocator hand out untouched zero pages.
        const PAGE: u64 = 1 << 16;
        let full = CallError { call: CallId::MemHostAlloc, status: Status::OUT_OF_MEMORY };
        let layout = Layout::array::<u8>((bytes + 2 * PAGE) as usize).map_err(|_| full)?;
        // SAFETY: the size is not zero.
        let address = unsafe { alloc_zeroed(layout) } as Handle;
        if address == 0 {
            return Err(full);
        }
        self.0.push(Resource::Heap { address, layout });
        Ok(address.next_multiple_of(PAGE))
    }

    /// Gives everything back, latest first, and returns the first error.
    ///
    /// # Safety
    ///
    /// No queued work may still use any of it.
    pub unsafe fn release(&mut self, driver: &dyn Driver) -> Result<(), CallError> {
        let mut outcome = Ok(());
        while let Some(resource) = self.0.pop() {
            let call = match resource {
                Resource::Heap { address, layout } => {
                    // SAFETY: `heap` allocated it with this layout, and it has just left the list.
                    unsafe { dealloc(address as *mut u8, layout) };
                    continue;
                }
                Resource::Device(address) => Call::MemFree { address },
                Resource::Pool { address, stream } => Call::MemFreeAsync { address, stream },
                Resource::Pinned(address) => Call::MemFreeHost { address },
                Resource::Registration(address) => Call::MemHostUnregister { address },
                Resource::Reservation { address, bytes } => Call::MemAddressFree { address, bytes },
                Resource::Physical(memory) => Call::MemRelease { memory },
                Resource::Mapping { address, bytes } => Call::MemUnmap { address, bytes },
                Resource::Array(array) => Call::ArrayDestroy { array },
                Resource::Mipmapped(mipmapped) => Call::MipmappedArrayDestroy { mipmapped },
                Resource::Texture(texture) => Call::TexObjectDestroy { texture },
                Resource::Surface(surface) => Call::SurfObjectDestroy { surface },
                Resource::Stream(stream) => Call::StreamDestroy { stream },
                Resource::Event(event) => Call::EventDestroy { event },
                Resource::Graph(graph) => Call::GraphDestroy { graph },
                Resource::Executable(executable) => Call::GraphExecDestroy { executable },
                Resource::Module(module) => Call::ModuleUnload { module },
                Resource::PeerAccess(peer) => Call::CtxDisablePeerAccess { peer },
            };
            // SAFETY: the handle came from this driver, and is given back once.
            outcome = outcome.and(unsafe { driver.check(call) });
        }
        outcome
    }
}
