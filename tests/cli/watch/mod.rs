//! Tests of `copycheck watch` on running programs, over the stand-in driver with two GPUs.
//!
//! The programs are in `tests/watch/standin/`. Comments in them mark the lines that must be reported, which `marks`
//! reads. `program` compiles and watches them. The tests that compile exported programs need `cuda.h`, so they
//! are ignored unless asked for, as `scripts/test-programs` does.

mod exported;
mod findings;
mod marks;
mod memories;
mod processes;
mod program;
mod sequences;
mod video;
mod volume;
