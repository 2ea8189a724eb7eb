//! Tests of reading and judging scenarios. None of them calls a driver.

mod files;
mod judging;
