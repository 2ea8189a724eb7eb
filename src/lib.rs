//! A multi-GPU correctness harness for CUDA array and texture copies.

mod case;
#[doc(hidden)]
pub mod driver;
mod gpu;
mod machine;
mod matrix;
mod text;
mod verify;

pub use case::{Case, CaseError};
