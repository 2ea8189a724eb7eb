//! One test for each cell of the matrix and each scenario of the lab, on simulated machines and on the GPUs of this one.
//!
//! A test runs the `copycheck` binary, whose worker process survives a driver that crashes or hangs.

#[path = "../common/mod.rs"]
mod common;
mod harness;
mod lab;
mod listing;
mod machine;
mod test;

use std::process::ExitCode;

use libtest_mimic::{Arguments, Trial};

use test::Test;

fn trial(name: String, is_ignored: bool) -> Trial {
    let run = {
        let name = name.clone();
        move || Ok(Test::named(&name).ok_or_else(|| format!("there is no test named `{name}`"))?.run()?)
    };
    Trial::test(name, run).with_ignored_flag(is_ignored)
}

fn main() -> ExitCode {
    let arguments = Arguments::from_args();
    let trials = match &arguments.filter {
        // This is how nextest runs a test. The name says it all, and the test is run whatever has become of the
        // machine: nextest would show one that had vanished from a fresh list, or was now ignored, as passed.
        Some(name) if arguments.exact && !arguments.list => vec![trial(name.clone(), arguments.ignored)],
        _ => listing::all().into_iter().map(|(test, is_ignored)| trial(test.to_string(), is_ignored)).collect(),
    };
    libtest_mimic::run(&arguments, trials).exit_code()
}
