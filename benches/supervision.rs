//! Prints what supervision costs: `quick` under the command, beside `quick` through the library,
//! which has no worker. An argument names the `copycheck` binary.

use std::env;
use std::error::Error;
use std::process::{Command, Stdio};
use std::time::Instant;

const RUNS: usize = 3;
const IN_PROCESS: &str = "--in-process";

fn seconds(command: &mut Command) -> Result<f64, Box<dyn Error>> {
    let began = Instant::now();
    let status = command.stdout(Stdio::null()).status()?;
    if status.success() { Ok(began.elapsed().as_secs_f64()) } else { Err(format!("a run ended with {status}").into()) }
}

fn main() -> Result<(), Box<dyn Error>> {
    if env::args().any(|argument| argument == IN_PROCESS) {
        let report = copycheck::Job::new().run()?;
        return if report.is_pass() { Ok(()) } else { Err(report.to_string().into()) };
    }
    let named = env::args().skip(1).find(|argument| !argument.starts_with('-'));
    let binary = named.unwrap_or_else(|| env!("CARGO_BIN_EXE_copycheck").to_owned());
    // Each run gets a new process, so that both kinds pay for starting the driver.
    let (mut bare, mut supervised) = (Vec::new(), Vec::new());
    for _ in 0..RUNS {
        bare.push(seconds(Command::new(env::current_exe()?).arg(IN_PROCESS))?);
        supervised.push(seconds(Command::new(&binary).arg("run"))?);
    }
    [&mut bare, &mut supervised].into_iter().for_each(|times| times.sort_by(f64::total_cmp));
    println!("in process  {bare:.2?} s\nsupervised  {supervised:.2?} s");
    println!("supervision adds {:.1}% to the median", 100.0 * (supervised[RUNS / 2] / bare[RUNS / 2] - 1.0));
    Ok(())
}
