//! Finds the built programs. Paths are read at run time, as an archived test runs far from where it was built.

use std::env;
use std::ffi::OsStr;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use super::Outcome;

/// The `copycheck` binary.
pub fn binary() -> PathBuf {
    env::var_os("NEXTEST_BIN_EXE_copycheck").unwrap_or_else(|| env!("CARGO_BIN_EXE_copycheck").into()).into()
}

/// The stand-in for `libcuda.so.1`. Cargo builds it with the tests, unless it is told to build one target.
pub fn standin() -> PathBuf {
    let path = binary().with_file_name("examples/libstandin.so");
    let modified = |path: &Path| fs::metadata(path).and_then(|file| file.modified()).ok();
    // Cargo lists the library's sources beside it. An archive has no such list, and cannot go stale.
    let sources = fs::read_to_string(path.with_extension("d")).unwrap_or_default();
    let newest = sources.split_whitespace().filter_map(|source| modified(source.as_ref())).max();
    let is_current = path.is_file() && modified(&path) >= newest;
    assert!(is_current, "{} is missing or stale; run `cargo build --example standin`", path.display());
    path
}

/// A command that inherits none of the settings that describe this machine or this test run.
pub fn clean(program: impl AsRef<OsStr>) -> Command {
    let mut command = Command::new(program);
    let prefixes = ["COPYCHECK_", "STANDIN_", "CUDA_VISIBLE_DEVICES", "NEXTEST_PROFILE"];
    for (name, _) in env::vars_os() {
        if prefixes.iter().any(|prefix| name.to_string_lossy().starts_with(prefix)) {
            command.env_remove(name);
        }
    }
    command
}

/// `copycheck` with these arguments, which are split at spaces, in a clean environment.
pub fn copycheck(arguments: &str) -> Command {
    let mut command = clean(binary());
    // The NVML of a machine with real GPUs would find that the stand-in driver leaves them untested.
    command.env("COPYCHECK_NVML_LIB", binary().with_file_name("examples/libstandin.so"));
    command.args(arguments.split_whitespace());
    command
}

/// Whether this machine has neither an NVIDIA driver nor an NVIDIA GPU.
pub fn has_no_nvidia() -> bool {
    Outcome::of(&mut copycheck("devices --backend auto --json -")).json()["backend"] == "sim"
}
