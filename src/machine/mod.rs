//! What is known about the machine: its GPUs as the driver describes them, and its host.

mod facts;
mod host;
mod limits;
mod query;
mod remedy;

pub use facts::{ComputeMode, Facts, Features, Gpu, GpuFacts};
pub use host::Host;
pub use limits::Limits;
pub use remedy::{explain, explain_load};
