//! The simulator as a caller sees it, through the `Driver` trait.
#![allow(unsafe_code)]

#[macro_use]
mod rig;

mod contexts;
mod copies;
mod kernels;
mod ordering;
