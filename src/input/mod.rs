//! Reads the files that people write and save: their text, and typed values out of TOML.

pub mod source;
pub mod table;
