//! Each effect and trigger, over the simulator, through plain driver calls.

mod effects;
mod failures;
mod rig;
mod triggers;
