//! A machine of simulated GPUs behind the [`Driver`](super::Driver) trait.
//!
//! It is as unhelpful as the documentation allows: work runs only when something waits for it, and
//! new memory holds old data. It imports nothing from outside `driver`, so that it shares no
//! arithmetic with the code that it checks.

mod array;
mod context;
mod copy;
mod device;
mod dispatch;
mod event;
mod format;
mod graph;
mod image;
mod kernels;
mod machine;
mod memory;
mod module;
mod state;
mod store;
mod stream;
#[cfg(test)]
mod tests;
mod vmm;
mod work;

pub use dispatch::Simulator;
pub use machine::{Machine, MachineError};
