//! Reads scenario files, which are TOML.

mod check;
mod file;
mod step;

pub use file::{load, read};
