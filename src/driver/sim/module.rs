//! Modules and launches. The PTX is not run: each kernel is found by name and has a twin in Rust.

use std::ffi::CStr;

use strum::VariantArray;

use super::state::{HANDLE_STEP, Outcome, State, require, require_or};
use crate::driver::Status;
use crate::driver::abi::Handle;
use crate::driver::kernel::{Kernel, Mover, THREADS};

/// A kernel of either module.
#[derive(Clone, Copy, PartialEq)]
pub enum Entry {
    Kernel(Kernel),
    Mover(Mover),
}

/// Every kernel with its name.
fn entries() -> impl Iterator<Item = (Entry, &'static CStr)> {
    let kernels = Kernel::VARIANTS.iter().map(|&kernel| (Entry::Kernel(kernel), kernel.symbol()));
    kernels.chain(Mover::VARIANTS.iter().map(|&mover| (Entry::Mover(mover), mover.symbol())))
}

impl State {
    pub fn load_module(&mut self, image: &CStr) -> Outcome<Handle> {
        let context = self.current()?.handle;
        require_or(image.to_str().is_ok_and(|text| text.contains(".version")), Status::INVALID_IMAGE)?;
        let handle = self.new_handle();
        self.modules.insert(handle, context);
        Ok(handle)
    }

    pub fn unload_module(&mut self, module: Handle) -> Outcome {
        self.finish(*self.modules.get(&module).ok_or(Status::INVALID_HANDLE)?)?;
        self.modules.remove(&module);
        Ok(())
    }

    /// A function's handle is its module's, plus its place among the kernels counting from 1.
    pub fn function(&self, module: Handle, name: &CStr) -> Outcome<Handle> {
        require_or(self.modules.contains_key(&module), Status::INVALID_HANDLE)?;
        let index = entries().position(|(_, symbol)| symbol == name).ok_or(Status::NOT_FOUND)?;
        Ok(module + 1 + index as u64)
    }

    /// The kernel behind a launch, which must belong to the stream's context.
    pub fn check_launch(&self, function: Handle, grid: [u32; 3], block: [u32; 3], stream: Handle) -> Outcome<Entry> {
        let place = function % HANDLE_STEP;
        let is_at_home = self.modules.get(&(function - place)) == Some(&self.streams[&stream].context);
        let kernel = entries().nth((place as usize).wrapping_sub(1)).filter(|_| is_at_home);
        let (kernel, _) = kernel.ok_or(Status::INVALID_HANDLE)?;
        let threads = block[0].saturating_mul(block[1]).saturating_mul(block[2]);
        require((1..=THREADS).contains(&threads) && !grid.contains(&0) && grid[0] <= i32::MAX as u32)?;
        // On a GPU any other shape skips or repeats work, which the twins do not imitate.
        let is_modelled = kernel == Entry::Kernel(Kernel::Delay) || (block[0] == THREADS && grid[1..] == [1, 1]);
        require_or(is_modelled, Status::NOT_SUPPORTED)?;
        Ok(kernel)
    }
}
