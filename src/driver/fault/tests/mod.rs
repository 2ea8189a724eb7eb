//! Each effect, over the simulator, through plain driver calls.
