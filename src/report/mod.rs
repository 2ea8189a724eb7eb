//! One result model, and its views.

#[cfg(feature = "cli")]
pub mod junit;
mod ledger;
mod model;
mod replay;
mod terminal;

pub use ledger::Ledger;
pub use model::{Counts, GpuResult, Group, Observed, Pair, Reason, Report, Totals, Verdict};
#[cfg(feature = "cli")]
pub use terminal::SIMULATOR_NOTICE;
