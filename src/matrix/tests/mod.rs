//! Tests of the matrix. They judge it by the cases that come out.

mod contents;
mod lists;
mod machines;
mod proof;
mod soak;
