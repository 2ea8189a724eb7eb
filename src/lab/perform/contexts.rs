//! The steps that make, bind and end contexts, and the runtime API's part in that.
#![allow(unsafe_code)]

use super::stage::{Context, Stage, Thing};
use crate::driver::abi::Handle;
use crate::driver::{Call, CallError, Driver};
use crate::lab::Name;

type Called<T = ()> = Result<T, CallError>;

/// One thread's view of the stage.
pub struct Actor<'a> {
    pub stage: &'a Stage<'a>,
    pub driver: &'a dyn Driver,
}

impl Actor<'_> {
    /// Makes a call whose arguments are numbers and handles, however stale.
    pub fn call(&self, call: Call) -> Called {
        // SAFETY: there is none to be had: a scenario misuses the driver on purpose, in a process of its own.
        unsafe { self.driver.check(call) }
    }

    /// The same for a call with one result.
    pub fn get<T: Default>(&self, call: impl FnOnce(*mut T) -> Call) -> Called<T> {
        // SAFETY: as for `call`.
        unsafe { self.driver.get(call) }
    }

    pub fn current(&self) -> Handle {
        self.get(|out| Call::CtxGetCurrent { out }).unwrap_or(0)
    }

    pub fn device(&self, gpu: u32) -> i32 {
        self.stage.venue.gpus[gpu as usize].device()
    }

    /// Whether a created context must stand in for this GPU's primary one.
    pub fn is_stood_in_for(&self, gpu: u32) -> bool {
        gpu == 1 && self.device(0) == self.device(1)
    }

    pub fn define(&self, name: &Name, thing: Thing) {
        self.stage.state().things.insert(name.clone(), thing);
    }

    fn enrol(&self, handle: Handle, name: &str, gpu: u32, is_primary: bool) {
        let primary_of = is_primary.then_some(gpu);
        let mut state = self.stage.state();
        if let Some(known) =
            state.contexts.iter_mut().find(|known| primary_of.is_some() && known.primary_of == primary_of)
        {
            (known.handle, known.is_alive, known.retains) = (handle, true, known.retains + 1);
            return;
        }
        let label = (1..).map(|n| if n == 1 { name.to_owned() } else { format!("{name}#{n}") });
        let label = label
            .into_iter()
            .find(|label| state.contexts.iter().all(|known| known.label != *label))
            .unwrap_or_default();
        state.contexts.push(Context { handle, label, gpu, retains: 1, primary_of, is_alive: true, kernels: None });
    }

    pub fn create(&self, name: &Name, gpu: u32) -> Called<Handle> {
        let handle = self.get(|out| Call::CtxCreate { out, flags: 0, device: self.device(gpu) })?;
        self.enrol(handle, name, gpu, false);
        Ok(handle)
    }

    pub fn live_primary(&self, gpu: u32) -> Option<Handle> {
        let state = self.stage.state();
        state.contexts.iter().find(|known| known.primary_of == Some(gpu) && known.is_alive).map(|known| known.handle)
    }

    /// Retains a primary context, without binding it.
    pub fn retain(&self, name: &str, gpu: u32) -> Called<Handle> {
        let device = self.device(gpu);
        let handle = match self.live_primary(gpu) {
            _ if !self.is_stood_in_for(gpu) => self.get(|out| Call::PrimaryCtxRetain { out, device })?,
            Some(handle) => handle,
            None => {
                self.get(|out| Call::CtxCreate { out, flags: 0, device })?;
                self.get(|out| Call::CtxPopCurrent { out })?
            }
        };
        self.enrol(handle, name, gpu, true);
        Ok(handle)
    }

    fn primary_of(&self, handle: Handle) -> Option<u32> {
        self.stage.state().context(handle).and_then(|context| context.primary_of)
    }

    /// Destroys a created context. A primary one is reset, or else released.
    pub fn end(&self, context: Handle, is_reset: bool) -> Called {
        if let Some(known) = self.stage.state().context(context).filter(|known| !is_reset && known.primary_of.is_some())
        {
            known.retains = known.retains.saturating_sub(1);
            // A stand-in lives on for its other holders, as a primary context would.
            if known.retains > 0 && self.is_stood_in_for(known.gpu) {
                return Ok(());
            }
        }
        let primary = self.primary_of(context).filter(|&gpu| !self.is_stood_in_for(gpu)).map(|gpu| self.device(gpu));
        self.call(match primary {
            Some(device) if is_reset => Call::PrimaryCtxReset { device },
            Some(device) => Call::PrimaryCtxRelease { device },
            None => Call::CtxDestroy { context },
        })?;
        if !primary.map_or(Ok(false), |device| self.is_active(device))? {
            let mut state = self.stage.state();
            state.things.values_mut().filter(|thing| thing.owner == context).for_each(|thing| thing.is_freed = true);
            if let Some(context) = state.context(context) {
                (context.is_alive, context.kernels) = (false, None);
            }
        }
        Ok(())
    }

    pub fn is_active(&self, device: i32) -> Called<bool> {
        let mut flags = 0;
        Ok(self.get(|active| Call::PrimaryCtxGetState { device, flags: &raw mut flags, active })? != 0)
    }

    /// `cudaSetDevice`, which binds the GPU's primary context.
    pub fn set_device(&self, gpu: u32) -> Called<Handle> {
        let context = self.live_primary(gpu).map_or_else(|| self.retain(&format!("primary{gpu}"), gpu), Ok)?;
        self.call(Call::CtxSetCurrent { context }).map(|()| context)
    }

    /// What the runtime does before any work. Says whether it bound GPU 0 because nothing was bound.
    ///
    /// It also starts a primary context anew after a reset.
    pub fn bind_implicitly(&self) -> Called<bool> {
        let current = self.current();
        match self.primary_of(current) {
            _ if current == 0 => self.set_device(0).map(|_| true),
            Some(gpu) if self.live_primary(gpu).is_none() => self.set_device(gpu).map(|_| false),
            _ => Ok(false),
        }
    }

    /// `cudaDeviceReset`, which resets the primary context of the thread's GPU, whoever else uses it.
    pub fn reset_device(&self) -> Called<Handle> {
        let current = self.current();
        let gpu = self.stage.state().context(current).map_or(0, |context| context.gpu);
        let primary = self.live_primary(gpu);
        primary.map_or(Ok(0), |context| self.end(context, true).map(|()| context))
    }
}
