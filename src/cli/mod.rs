//! Argument parsing and exit codes.

mod args;
mod bench;
mod devices;
mod entry;
mod exit;
mod export;
mod lab;
mod list;
mod manual;
mod output;
mod progress;
mod reports;
mod repro;
mod run;
mod saved;
mod selftest;
mod upgrade;

pub use entry::main;
