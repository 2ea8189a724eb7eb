//! A multi-GPU correctness harness for CUDA array and texture copies.

mod case;
#[doc(hidden)]
pub mod driver;
mod machine;
mod text;

pub use case::{Case, CaseError};
