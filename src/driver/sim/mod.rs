//! The multi-GPU simulator.
