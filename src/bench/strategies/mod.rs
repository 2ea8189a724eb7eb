//! Transfer strategies: four questions about moving data, each answered by trying every way on this machine.

mod memory;
mod rig;
mod rows;
mod scalars;
mod section;
mod sizes;
mod slice;
#[cfg(test)]
mod tests;
mod view;
mod watch;

pub use section::measure;
pub use sizes::Sizes;
