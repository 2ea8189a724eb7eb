//! The plan interpreter: everything that one lane does with the driver.

mod circumstances;
mod evidence;
mod interpret;
mod judge;
mod lane;
pub mod launch;
mod meeting;
mod memory;
mod resource;
mod station;
mod watch;

#[cfg(feature = "cli")]
pub use interpret::MOST_PEERS;
pub use judge::{LaneResult, Lap, Lineage, Observation, Standing};
pub use lane::{ArenaSizes, Breakdown, Context, Lane, Task};
#[cfg(feature = "cli")]
pub use launch::{Kernels, Launch, array_resource, point_sampling};
pub use meeting::Meeting;
#[cfg(feature = "cli")]
pub use memory::Allocator;
#[cfg(feature = "cli")]
pub use resource::{Owned, Resource};
pub use station::TALLIES;
#[cfg(feature = "cli")]
pub use watch::Profile;
pub use watch::{Board, POSTS, Post, Watched};
