//! Waivers: known failures, which are shown as waived and do not fail a run.

mod book;
#[cfg(feature = "cli")]
mod file;
mod rule;

pub use book::Book;
#[cfg(feature = "cli")]
pub use file::load;
pub use rule::{Waiver, WaiverResult, WaiverState};
