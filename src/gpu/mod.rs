//! Runs plans on the driver, and works out whether each case passed.
//!
//! A *lane* is one thread with its own CUDA context current. It is given a *window*: a batch of cases, each lowered to
//! a [`Plan`](crate::plan::Plan). Waiting for the GPU costs more than a small case does, so the lane queues the steps
//! of every plan up to that plan's next wait, waits once for all of them, evaluates the checks that have ended, and
//! goes on. It never binds a context or waits unless a plan asks for it, because either could hide the bug under test.
//!
//! | files | job |
//! |---|---|
//! | `lane`, `context_resources` | open and close a lane, and keep what it reuses from case to case |
//! | `context` | obtain and release each kind of context |
//! | `loan` | lend those to a sequence of calls, which has threads of its own |
//! | `window`, `barrier` | run a window, in step with the other lanes |
//! | `tables` | do the fills and checks of many small cases in one launch |
//! | `execution`, `slots`, `interpret`, `submit`, `sampling` | carry out the steps of one plan |
//! | `peer_access` | switch peer access, and leave alone what a user of the library has enabled |
//! | `grants` | give another GPU access to pool and virtual memory |
//! | `resource`, `memory`, `launch` | allocate, release, and launch kernels |
//! | `tiles` | give sparse and deferred arrays their memory |
//! | `optional_memory`, `ipc` | allocate compressible memory, and open that of another process |
//! | `evaluate`, `proof`, `findings`, `result` | turn the results of checks into a case's status |
//! | `declined` | name what the driver need not offer, and did not |
//! | `blame` | decide which GPU or link a failure is held against |
//! | `earlier_steps`, `readback`, `bad_blocks` | collect what the diagnosis of a failed check needs |
//! | `heartbeat`, `monitored_driver` | publish each thread's progress, so that a hang or crash can be located |

mod bad_blocks;
mod barrier;
mod blame;
mod context;
mod context_resources;
mod declined;
mod earlier_steps;
mod evaluate;
mod execution;
mod findings;
mod grants;
mod heartbeat;
mod interpret;
pub mod ipc;
mod lane;
pub mod launch;
mod loan;
mod memory;
mod monitored_driver;
mod optional_memory;
mod peer_access;
pub mod picture;
mod proof;
mod readback;
mod resource;
mod result;
mod runtime;
mod sampling;
mod slots;
mod submit;
mod tables;
mod tiles;
mod window;
mod write_combined;

pub use barrier::{Barrier, Participant};
pub use blame::Blame;
pub use context::{Context, lacks_green_contexts};
pub use context_resources::RESULT_SLOTS;
pub use declined::Declined;
pub use evaluate::OriginLookup;
pub use heartbeat::{LANE_SLOTS, LaneStatus, Profile, STATUS_SLOTS, StatusTable};
pub use lane::{ArenaSizes, CloseError, Lane};
pub use launch::{Kernels, Launch, array_resource, point_sampling};
pub use loan::Loan;
pub use memory::Allocator;
pub use monitored_driver::MonitoredDriver;
pub use optional_memory::{AllocationError, Unavailable};
pub use peer_access::MAX_PEERS;
pub use proof::prove_kernel_ran;
pub use resource::{OwnedResources, Resource};
pub use result::{CaseStatus, CopyTiming, LaneResult, Observation, Swept};
pub use window::{Task, WindowError};
pub use write_combined::flush_write_combining;
