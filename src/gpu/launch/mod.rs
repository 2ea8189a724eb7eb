//! Launches the kernels that fill and check memory. Their source is in `kernels/`.
//!
//! A [`Launch`] is plain data: a kernel and its one argument, worked out from what a memory should hold. [`Kernels`]
//! queues it on a GPU, and the C exporter prints the very same value, so the two cannot drift apart. The descriptors
//! of the textures and surfaces that the kernels read are shared in the same way.

mod arguments;
mod boxes;
mod kernels;
mod module;
mod sample;
mod table;
mod texture;
mod transfer;

pub use arguments::Launch;
pub use boxes::{BoxKernels, BoxLaunch};
pub use kernels::{BLOCKS_PER_MULTIPROCESSOR, Kernels};
pub use sample::SampleKernel;
pub use table::TableKernel;
pub use texture::{array_resource, linear_resource, mipmapped_resource, point_sampling};
pub use transfer::TransferKernels;
