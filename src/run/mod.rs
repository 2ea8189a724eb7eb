//! Runs a job: selects its cases, has lanes carry them out, and folds the outcomes into a report.

mod crew;
#[cfg(test)]
mod crew_tests;
mod drive;
mod executor;
mod history;
mod job;
#[cfg(feature = "cli")]
pub mod process;
mod select;
mod session;
mod setup;
mod shrink;

#[cfg(feature = "cli")]
pub use crew::HOST_SAMPLE_BYTES;
#[cfg(feature = "cli")]
pub use drive::{BATCH, obstacle};
pub use drive::{Hooks, drive};
#[cfg(all(test, feature = "cli"))]
pub use executor::InProcess;
pub use executor::{Executor, Listed, Outcome, Start, Stopped};
pub use job::{Backend, Job, JobError};
pub use select::Selection;
#[cfg(feature = "cli")]
pub use select::unknown_gpu;
pub use setup::Setup;
