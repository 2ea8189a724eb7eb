//! The `copycheck` binary.

fn main() {}
