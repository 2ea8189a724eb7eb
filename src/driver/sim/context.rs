//! Contexts: each thread's stack of them, primary contexts, peer access and destruction.

use std::collections::BTreeMap;

use super::image::Images;
use super::machine::Mode;
use super::state::{INVALID, Outcome, State, require, require_or};
use super::stream::Role;
use crate::driver::Status;
use crate::driver::abi::Handle;

#[derive(Default)]
pub struct Thread {
    stack: Vec<Handle>,
    /// Simulated nanoseconds, which pass only while the thread waits.
    pub clock: u64,
}

/// A live context. A destroyed one is only a handle, perhaps still on some thread's stack.
pub struct Context {
    pub handle: Handle,
    pub gpu: usize,
    /// Once work has faulted, every call gives this.
    pub fault: Option<Status>,
    pub legacy: Handle,
    pub per_thread: BTreeMap<u64, Handle>,
    /// The streams that hold work.
    pub busy: Vec<Handle>,
    /// The contexts whose memory this one's kernels may use.
    pub peers: Vec<Handle>,
    pub images: Images,
}

impl State {
    pub fn thread(&mut self) -> &mut Thread {
        self.threads.entry(self.caller).or_default()
    }

    /// The top of the calling thread's stack, alive or not.
    pub fn bound(&self) -> Option<Handle> {
        self.threads.get(&self.caller)?.stack.last().copied()
    }

    /// The current context, which must be usable.
    pub fn current(&self) -> Outcome<&Context> {
        self.usable(self.bound().ok_or(Status::INVALID_CONTEXT)?)
    }

    pub fn usable(&self, context: Handle) -> Outcome<&Context> {
        let context = self.contexts.get(&context).ok_or(Status::CONTEXT_IS_DESTROYED)?;
        context.fault.map_or(Ok(context), Err)
    }

    /// A context that was passed as an argument.
    pub fn named(&self, context: Handle) -> Outcome<&Context> {
        self.contexts.get(&context).ok_or(Status::INVALID_CONTEXT)
    }

    pub fn context_mut(&mut self, context: Handle) -> Outcome<&mut Context> {
        self.contexts.get_mut(&context).ok_or(Status::CONTEXT_IS_DESTROYED)
    }

    fn is_primary(&self, context: Handle) -> bool {
        self.gpus.iter().any(|gpu| gpu.primary == context)
    }

    fn open(&mut self, handle: Handle, gpu: usize) -> Outcome {
        let available = match self.gpus[gpu].mode {
            Mode::Shared => true,
            Mode::Exclusive => self.contexts.values().all(|context| context.gpu != gpu),
            Mode::Held | Mode::Prohibited => false,
        };
        require_or(available, Status::DEVICE_UNAVAILABLE)?;
        let context = Context {
            handle,
            gpu,
            fault: None,
            legacy: self.new_stream(handle, Role::Legacy),
            per_thread: BTreeMap::new(),
            busy: Vec::new(),
            peers: Vec::new(),
            images: Images::default(),
        };
        self.contexts.insert(handle, context);
        Ok(())
    }

    /// Finishes a context's work, then takes away all that it owns.
    fn close(&mut self, context: Handle) {
        self.drain(context);
        self.contexts.remove(&context);
        self.contexts.values_mut().for_each(|other| other.peers.retain(|peer| *peer != context));
        self.modules.retain(|_, owner| *owner != context);
        self.events.retain(|_, event| event.context != context);
        self.drop_streams_of(context);
        self.drop_memory_of(context);
        self.drop_arrays_of(context);
    }

    pub fn retain_primary(&mut self, device: i32) -> Outcome<Handle> {
        let gpu = self.gpu(device)?;
        let primary = self.gpus[gpu].primary;
        if !self.contexts.contains_key(&primary) {
            self.open(primary, gpu)?;
        }
        self.gpus[gpu].retains += 1;
        Ok(primary)
    }

    pub fn release_primary(&mut self, device: i32) -> Outcome {
        let gpu = self.gpu(device)?;
        let retains = &mut self.gpus[gpu].retains;
        *retains = retains.checked_sub(1).ok_or(Status::INVALID_CONTEXT)?;
        if *retains == 0 { self.reset_primary(device) } else { Ok(()) }
    }

    pub fn reset_primary(&mut self, device: i32) -> Outcome {
        self.close(self.gpus[self.gpu(device)?].primary);
        Ok(())
    }

    pub fn primary_is_active(&self, device: i32) -> Outcome<bool> {
        Ok(self.contexts.contains_key(&self.gpus[self.gpu(device)?].primary))
    }

    pub fn create_context(&mut self, flags: u32, device: i32) -> Outcome<Handle> {
        let gpu = self.gpu(device)?;
        require(flags <= 0xff)?;
        let handle = self.new_handle();
        self.open(handle, gpu)?;
        self.thread().stack.push(handle);
        Ok(handle)
    }

    pub fn destroy_context(&mut self, context: Handle) -> Outcome {
        require(context != 0)?;
        require_or(self.contexts.contains_key(&context) && !self.is_primary(context), Status::INVALID_CONTEXT)?;
        self.close(context);
        self.thread().stack.pop_if(|top| *top == context);
        Ok(())
    }

    fn bindable(&self, context: Handle) -> Outcome {
        require_or(self.contexts.contains_key(&context) || self.is_primary(context), Status::INVALID_CONTEXT)
    }

    pub fn set_current(&mut self, context: Handle) -> Outcome {
        if context != 0 {
            self.bindable(context)?;
        }
        let stack = &mut self.thread().stack;
        stack.pop();
        stack.extend((context != 0).then_some(context));
        Ok(())
    }

    pub fn push_current(&mut self, context: Handle) -> Outcome {
        if context == 0 {
            return Err(INVALID);
        }
        self.bindable(context)?;
        self.thread().stack.push(context);
        Ok(())
    }

    pub fn pop_current(&mut self) -> Outcome<Handle> {
        self.thread().stack.pop().ok_or(Status::INVALID_CONTEXT)
    }

    pub fn current_device(&self) -> Outcome<i32> {
        let context = self.contexts.get(&self.bound().ok_or(Status::INVALID_CONTEXT)?);
        Ok(context.ok_or(Status::CONTEXT_IS_DESTROYED)?.gpu as i32)
    }

    pub fn synchronize_context(&mut self) -> Outcome {
        let context = self.current()?.handle;
        self.forbid_captures(Status::STREAM_CAPTURE_UNSUPPORTED, |capture| capture.context == context)?;
        self.finish(context)
    }

    /// Waits for all of a context's work, and reports its fault if it has one.
    pub fn finish(&mut self, context: Handle) -> Outcome {
        self.drain(context);
        self.usable(context).map(drop)
    }

    pub fn enable_peer(&mut self, peer: Handle, flags: u32) -> Outcome {
        let (context, other) = (self.current()?, self.named(peer)?);
        require(flags == 0)?;
        require_or(self.can_access_peer(context.gpu, other.gpu), Status::PEER_ACCESS_UNSUPPORTED)?;
        require_or(!context.peers.contains(&peer), Status::PEER_ACCESS_ALREADY_ENABLED)?;
        self.context_mut(context.handle)?.peers.push(peer);
        Ok(())
    }

    pub fn disable_peer(&mut self, peer: Handle) -> Outcome {
        let context = self.current()?;
        self.named(peer)?;
        require_or(context.peers.contains(&peer), Status::PEER_ACCESS_NOT_ENABLED)?;
        self.context_mut(context.handle)?.peers.retain(|other| *other != peer);
        Ok(())
    }
}
