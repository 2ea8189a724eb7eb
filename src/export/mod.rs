//! A plan, or a scenario of the lab, printed as a standalone C program.

mod calls;
mod code;
mod descriptors;
mod kernels;
mod library;
mod names;
mod program;
mod ptx;
mod readback;
mod scenario;
mod steps;

pub use program::reproducer;
pub use scenario::{scenario_ending, scenario_program};
