//! Proves that the checker works: injects each known fault, and sees that it is caught and rightly named.

mod course;
mod grade;
mod rows;
mod sheet;
#[cfg(test)]
mod tests;

pub use course::selftest;
pub use rows::ROWS;
pub use sheet::Sheet;
