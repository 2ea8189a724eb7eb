//! What the `cli` and `matrix` targets share: where the programs are, and how to run them in a known environment.
// Each target uses its own part.
#![allow(dead_code)]

mod outcome;
mod programs;

pub use outcome::Outcome;
pub use programs::{binary, clean, copycheck, has_no_nvidia, standin};
