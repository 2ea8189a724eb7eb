//! Filling and verifying a user's own memory, in the user's own context.

mod buffer;
mod pattern;
mod plans;
#[cfg(test)]
mod tests;

pub use buffer::Buffer;
pub use pattern::{CheckError, Pattern};
