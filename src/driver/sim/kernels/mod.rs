//! Twins in Rust of the kernels in `kernels/`, which give the same bytes and the same tallies.

mod image;
mod launch;
mod linear;
mod pattern;
mod tally;
mod texel;
mod transfer;

pub use launch::{Arguments, Launch};
