//! Small questions whose answers the simulator must share with a real driver.
//!
//! A probe launches no kernel and uses no managed memory. A call that it expects to be refused stays
//! inside memory that the probes own, unless a real driver is already known to refuse it.
#![allow(unsafe_code)]

#[macro_use]
mod session;

mod arrays;
mod contexts;
mod copies;
mod memory;
mod streams;

pub use session::run;
