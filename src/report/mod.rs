//! One result model, and its views.

#[cfg(feature = "cli")]
pub mod junit;
mod kinship;
mod ledger;
mod model;
mod replay;
mod terminal;

pub use ledger::Ledger;
pub use model::{Counts, FailureKind, GpuResult, Group, Observed, Pair, Reason, Report, Shrunk, Totals, Verdict};
#[cfg(feature = "cli")]
pub use terminal::SIMULATOR_NOTICE;
