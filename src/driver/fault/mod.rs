//! Fault injection: a wrapper that makes any driver misbehave, so that the checker can be seen to notice.
//!
//! A fault is a trigger and an effect. It sees only driver calls, and makes only legal ones of its own.

mod canvas;
mod catalogue;
mod damage;
mod decode;
mod injector;
mod ledger;
mod replay;
mod rewrite;
mod spec;
#[cfg(test)]
mod tests;
mod transfer;
mod trigger;

pub use catalogue::{CATALOGUE, Entry};
pub use injector::Injector;
pub use spec::{Fault, ParseFaultError};
