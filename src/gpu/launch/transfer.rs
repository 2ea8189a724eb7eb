//! Launches the kernels with which the transfer strategies of `bench` pack and gather data.
#![allow(unsafe_code)]

use std::ptr;

use strum::VariantArray;

use super::kernels::BLOCKS_PER_MULTIPROCESSOR;
use super::module;
use crate::driver::handle::{FunctionHandle, StreamHandle};
use crate::driver::kernel::{THREADS, TRANSFER_PTX, TransferKernel};
use crate::driver::{CallError, Driver};
use crate::gpu::OwnedResources;

/// Those kernels, loaded in one context.
pub struct TransferKernels {
    /// One for each [`TransferKernel`], in order.
    functions: Vec<FunctionHandle>,
    max_blocks: u64,
}

impl TransferKernels {
    /// Loads the module into the current context, and lists it in `owned`.
    pub fn load(
        driver: &dyn Driver,
        multiprocessors: u32,
        owned: &mut OwnedResources,
    ) -> Result<TransferKernels, CallError> {
        let symbols = TransferKernel::VARIANTS.iter().map(|kernel| kernel.symbol());
        let (_, functions) = module::load(driver, TRANSFER_PTX, symbols, owned)?;
        Ok(TransferKernels { functions, max_blocks: u64::from(multiprocessors) * BLOCKS_PER_MULTIPROCESSOR })
    }

    /// Queues a kernel that is to write `elements` elements.
    ///
    /// # Safety
    ///
    /// The module and the stream must be alive. `args` must have the kernel's argument type, and the memory that it
    /// names must stay alive until the kernel has run.
    pub unsafe fn launch<T>(
        &self,
        driver: &dyn Driver,
        kernel: TransferKernel,
        mut args: T,
        elements: u64,
        stream: StreamHandle,
    ) -> Result<(), CallError> {
        let function = self.functions[kernel as usize];
        let blocks = elements.div_ceil(THREADS.into()).min(self.max_blocks).max(1) as u32;
        // SAFETY: the caller's promise.
        unsafe { module::launch(driver, function, blocks, THREADS, ptr::from_mut(&mut args).cast(), stream) }
    }
}
