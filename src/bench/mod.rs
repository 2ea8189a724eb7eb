//! `copycheck bench`: what checking costs, and which way of moving data suits a machine. Whatever is timed is also checked.

mod baseline;
mod model;
mod round_trip;
mod site;
mod small;
pub mod strategies;
mod text;
mod timed;

pub use model::{BenchReport, Order, Part, Row, Section, Trouble};
pub use site::measure;
pub use small::{profile, small_cases};
