//! What a worker says as it performs a scenario. It is said as it happens, so that a crash loses nothing.

use serde::{Deserialize, Serialize};

use crate::driver::Status;

/// Contexts go by a label that is unique within one performance.
pub type Label = String;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Event {
    /// `context` is current on the thread; `is_implicit` says that the runtime has just bound it by itself.
    Began { step: usize, round: u32, context: Option<Label>, is_implicit: bool },
    /// The latest step to begin has returned. `made` is the context that it created, retained or selected.
    Ended { status: Status, made: Option<Label>, found: Option<Found> },
    /// The wait for all work, after the last step, returned this error.
    Settled(Status),
    /// The value of a `sum` step; none if its kernel never ran.
    Summed { step: usize, sum: Option<u64> },
}

/// What a check found in place of what it expected.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Found {
    Zeros,
    /// The data of that name.
    Data(String),
    /// The right data, but of an earlier round of a race.
    Stale,
    /// So many elements are wrong, in no way that has a name.
    Other(u64),
    /// The memory no longer exists.
    Gone,
    Context(Option<Label>),
    Awake,
}

/// How a performance ended.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Ending {
    Finished,
    /// The text says how.
    Crashed(String),
    Hung(String),
}
