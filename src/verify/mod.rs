//! The pattern, what each memory should hold, and what it means when it does not.

mod details;
mod diagnose;
mod expectation;
mod failure;
mod origin;
mod pattern;

pub use diagnose::{Scene, Window, examine};
pub use expectation::{Contents, Expectation, first_offset};
pub use failure::{Cause, Failure, Stray, Sums, Wrong};
pub use origin::{MARK, Origin, Role, THIRD};
