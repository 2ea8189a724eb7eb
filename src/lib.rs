//! A multi-GPU correctness harness for CUDA array and texture copies.

#[doc(hidden)]
pub mod driver;
