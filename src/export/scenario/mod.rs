//! A scenario of the lab printed as a standalone program.
//!
//! The helpers in `c/` follow `lab::perform`. Those that both kinds of program use are valid as C and as C++.

mod cast;
mod driver;
mod program;
mod runtime;

pub use program::{scenario_ending, scenario_program};
