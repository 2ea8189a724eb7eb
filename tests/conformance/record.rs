//! Prints what a real driver answers to each probe on GPU 0, for the conformance test:
//!
//!     cargo run --example record-driver [LIBRARY] > tests/conformance/GPU-DRIVER.txt

mod probes;

use std::error::Error;
use std::path::PathBuf;
use std::process::ExitCode;

use copycheck::driver::Library;

fn record() -> Result<(), Box<dyn Error>> {
    let library = Library::load(std::env::args_os().nth(1).map(PathBuf::from).as_deref())?;
    Ok(probes::run(&library, &mut |line| println!("{line}"))?)
}

fn main() -> ExitCode {
    record().inspect_err(|error| eprintln!("record-driver: {error}")).map_or(ExitCode::FAILURE, |()| ExitCode::SUCCESS)
}
