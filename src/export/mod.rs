//! A plan printed as a standalone C program.

mod calls;
mod code;
mod descriptors;
mod kernels;
mod library;
mod names;
mod program;
mod ptx;
mod readback;
mod steps;

pub use program::reproducer;
