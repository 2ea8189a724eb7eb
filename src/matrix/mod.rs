//! Device facts in, cases out. Nothing here needs a GPU.

mod bandwidth;
mod cell;
mod cover;
mod crew;
mod dice;
mod draw;
mod fixed;
mod limits;
mod peers;
mod recipe;
mod scope;
mod site;
mod sizes;
mod sizing;
mod soak;
#[cfg(test)]
mod tests;
mod themes;

pub use cell::{Cell, cells};
pub use scope::{Level, Scope};
pub use soak::soak;
