//! Argument parsing and exit codes.

mod args;
mod devices;
mod entry;
mod exit;
mod export;
mod lab;
mod list;
mod output;
mod progress;
mod repro;
mod run;
mod selftest;

pub use entry::main;
