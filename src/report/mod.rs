//! One result model, its views, and the comparisons of two reports or of many.

mod bandwidth;
#[cfg(feature = "cli")]
pub mod diff;
mod facts;
#[cfg(feature = "cli")]
pub mod fleet;
#[cfg(feature = "cli")]
pub mod html;
#[cfg(feature = "cli")]
pub mod junit;
mod kinship;
mod ledger;
#[cfg(feature = "cli")]
mod merge;
mod model;
mod pairs;
mod replay;
#[cfg(feature = "cli")]
mod stored;
mod terminal;
pub mod waivers;

pub use bandwidth::Bandwidth;
#[cfg(feature = "cli")]
pub(crate) use bandwidth::Route;
pub use ledger::Ledger;
pub use model::*;
#[cfg(feature = "cli")]
pub use stored::Stored;
#[cfg(feature = "cli")]
pub use terminal::SIMULATOR_NOTICE;
