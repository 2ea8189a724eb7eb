//! Reads scenario files, which are TOML.

mod check;
mod file;
mod source;
mod step;
mod table;

pub use file::read;
pub use source::load;
