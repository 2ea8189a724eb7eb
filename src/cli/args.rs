//! The commands and their options.

use std::path::PathBuf;
use std::time::Duration;

use bytesize::ByteSize;
use clap::builder::{BoolishValueParser, PossibleValuesParser, TypedValueParser};
use clap::{Args, Parser, Subcommand};

use super::exit::Error;
use crate::case::Case;
use crate::driver::fault::Fault;
use crate::matrix::Level;
use crate::run::process::WORKER_COMMAND;
use crate::run::{Backend, Job, JobError};

const EXIT_STATUS: &str =
    "Exit status: 0 passed, 1 a check failed, 2 bad usage or input, 3 could not test, 130 interrupted.";

/// Proves that CUDA array and texture copies deliver the right bytes on every GPU at once.
#[derive(Debug, Parser)]
#[command(name = "copycheck", version, after_help = EXIT_STATUS, max_term_width = 110)]
pub struct Cli {
    #[command(subcommand)]
    pub command: Command,
}

#[derive(Debug, Subcommand)]
pub enum Command {
    /// Run the matrix, a part of it, or named cases
    #[command(after_help = EXIT_STATUS)]
    Run(Box<RunArgs>),
    /// Print the selected case IDs, one a line
    List(ListArgs),
    /// Show the GPUs, their limits and peer access, the driver and the host
    Devices(DevicesArgs),
    /// Write a case as a standalone C program, without running it
    Export(super::export::ExportArgs),
    /// Inject every known fault, and show that each is caught and rightly named
    #[command(after_help = EXIT_STATUS)]
    Selftest(super::selftest::SelftestArgs),
    /// Reproduce, explain and export context-binding bugs
    #[command(subcommand)]
    Lab(super::lab::LabCommand),
    #[command(name = WORKER_COMMAND, hide = true)]
    Worker { board: i32 },
}

/// A parser for an enum that has `FromStr`, which lists its names in the help.
fn one_of<T: std::str::FromStr<Err = strum::ParseError> + Clone + Send + Sync + 'static>(
    names: &'static [&'static str],
) -> impl TypedValueParser<Value = T> {
    PossibleValuesParser::new(names).try_map(|name| name.parse::<T>())
}

fn duration(text: &str) -> Result<Duration, String> {
    humantime::parse_duration(text.trim()).map_err(|error| format!("{error}; write it like 500ms, 30s or 10m"))
}

fn size(text: &str) -> Result<u64, String> {
    text.trim().parse::<ByteSize>().map(|size| size.0).map_err(|_| "write a size like 512MiB or 4GB".to_owned())
}

pub fn number<T: std::str::FromStr<Err = std::num::ParseIntError>>(text: &str) -> Result<T, String> {
    text.trim().parse().map_err(|error| format!("{error}"))
}

#[derive(Debug, Args)]
#[command(next_help_heading = "Driver")]
pub struct DriverArgs {
    /// The driver to use; `auto` takes the simulator only where there is no NVIDIA driver and no NVIDIA GPU
    #[arg(long, env = "COPYCHECK_BACKEND", default_value = "cuda", ignore_case = true)]
    #[arg(value_parser = one_of::<Backend>(&["cuda", "sim", "auto"]))]
    backend: Backend,
    /// How many GPUs the simulator has
    #[arg(long, env = "COPYCHECK_SIM_GPUS", value_name = "N", default_value_t = Job::new().sim_gpus, value_parser = number::<u32>)]
    sim_gpus: u32,
    /// Use this libcuda, a file or its folder, in place of the installed one
    #[arg(long, env = "COPYCHECK_DRIVER_LIB", value_name = "PATH")]
    driver_lib: Option<PathBuf>,
    /// Exit 3 unless the driver shows exactly this many GPUs
    #[arg(long, env = "COPYCHECK_EXPECT_GPUS", value_name = "N", value_parser = number::<u32>)]
    expect_gpus: Option<u32>,
    /// A lane's longest time without progress; starting the driver or a context gets twice as long
    #[arg(long, env = "COPYCHECK_TIMEOUT", value_name = "TIME", default_value = "30s", value_parser = duration)]
    timeout: Duration,
}

#[derive(Debug, Args)]
#[command(next_help_heading = "Selection")]
pub struct SelectArgs {
    /// How much of the matrix to cover
    #[arg(long, env = "COPYCHECK_LEVEL", default_value = "quick", ignore_case = true)]
    #[arg(value_parser = one_of::<Level>(&["quick", "full"]))]
    level: Level,
    /// Only the cases whose whole ID matches, such as '*format=u8x4*'; may be repeated
    #[arg(long, env = "COPYCHECK_FILTER", value_name = "GLOB")]
    filter: Vec<String>,
    /// Only the cells whose name matches, such as 'gpu0/*'; may be repeated
    #[arg(long, env = "COPYCHECK_CELL", value_name = "GLOB")]
    cell: Vec<String>,
    /// This case in place of the matrix, such as path=pinned-array-device,extent=640x480; may be repeated
    #[arg(long, env = "COPYCHECK_CASE", value_name = "SPEC")]
    case: Vec<String>,
    /// Only these GPUs, by CUDA ordinal, such as 0,2
    #[arg(long, env = "COPYCHECK_DEVICES", value_name = "LIST", value_delimiter = ',', value_parser = number::<u32>)]
    devices: Vec<u32>,
    /// Run every case on this many lanes; more lanes than GPUs means several contexts on one GPU
    #[arg(long, env = "COPYCHECK_LANES", value_name = "N", value_parser = number::<u32>)]
    lanes: Option<u32>,
    /// The seed of the matrix and of the data
    #[arg(long, env = "COPYCHECK_SEED", value_name = "N", default_value_t = Job::new().seed, value_parser = number::<u64>)]
    seed: u64,
    /// Test managed memory too; it can hang a virtualised GPU
    #[arg(long, env = "COPYCHECK_MANAGED", value_parser = BoolishValueParser::new())]
    managed: bool,
    /// Run the cases that current drivers are known to get wrong, to see whether this one still does
    #[arg(long, env = "COPYCHECK_KNOWN_DEFECTS", value_parser = BoolishValueParser::new())]
    known_defects: bool,
    /// The most memory that cases use on each GPU; larger cases are skipped [default: 90% of what is free]
    #[arg(long, env = "COPYCHECK_MAX_MEMORY", value_name = "SIZE", value_parser = size)]
    max_memory: Option<u64>,
    /// The most host memory that all lanes together use [default: 4GiB, or half of a lower cgroup limit]
    #[arg(long, env = "COPYCHECK_MAX_HOST_MEMORY", value_name = "SIZE", value_parser = size)]
    max_host_memory: Option<u64>,
}

#[derive(Debug, Args)]
pub struct RunArgs {
    #[command(flatten)]
    select: SelectArgs,
    /// Soak on random cases for this long, in place of the matrix
    #[arg(long, env = "COPYCHECK_DURATION", value_name = "TIME", value_parser = duration)]
    duration: Option<Duration>,
    #[command(flatten)]
    driver: DriverArgs,
    /// Make the driver misbehave, to see that the run fails; a wrong name lists the faults
    #[arg(long, env = "COPYCHECK_INJECT", value_name = "FAULT")]
    inject: Option<Fault>,
    /// The most cases that a lane queues for one wait; with 1, each case also makes its own allocations
    #[arg(long, env = "COPYCHECK_WINDOW", value_name = "N", default_value_t = Job::new().window, help_heading = "Running")]
    window: u32,
    /// Stop soon after the first failure
    #[arg(long, env = "COPYCHECK_FAIL_FAST", value_parser = BoolishValueParser::new(), help_heading = "Running")]
    fail_fast: bool,
    /// The time to spend on running failures again and making them smaller; 0s for none
    #[arg(long, env = "COPYCHECK_SHRINK", value_name = "TIME", default_value = "10s", value_parser = duration, help_heading = "Running")]
    shrink: Duration,
    /// Write the report as JSON; - is standard output
    #[arg(long, value_name = "FILE", help_heading = "Reports")]
    pub json: Option<PathBuf>,
    /// Write the report as JUnit XML; - is standard output
    #[arg(long, value_name = "FILE", help_heading = "Reports")]
    pub junit: Option<PathBuf>,
    /// Write a standalone C program for each kind of failure, and for each case named, into this folder
    #[arg(long, env = "COPYCHECK_REPRO", value_name = "DIR", help_heading = "Reports")]
    pub repro: Option<PathBuf>,
}

#[derive(Debug, Args)]
pub struct ListArgs {
    /// Print the names of the cells in place of the IDs
    #[arg(long)]
    pub cells: bool,
    /// Leave out the cases that this machine would skip
    #[arg(long)]
    pub runnable: bool,
    #[command(flatten)]
    select: SelectArgs,
    #[command(flatten)]
    driver: DriverArgs,
}

#[derive(Debug, Args)]
pub struct DevicesArgs {
    /// Write the facts as JSON; - is standard output
    #[arg(long, value_name = "FILE")]
    pub json: Option<PathBuf>,
    #[command(flatten)]
    pub driver: DriverArgs,
}

impl DriverArgs {
    pub fn job(&self) -> Job {
        let DriverArgs { backend, sim_gpus, expect_gpus, timeout, .. } = *self;
        Job { backend, sim_gpus, expect_gpus, timeout, driver_lib: self.driver_lib.clone(), ..Job::new() }
    }
}

impl SelectArgs {
    fn apply(&self, job: Job) -> Result<Job, Error> {
        let SelectArgs { level, lanes, seed, managed, known_defects, max_memory, max_host_memory, .. } = *self;
        let parse = |id: &String| Case::parse(id, lanes).map_err(|error| JobError::in_case(id, &error));
        let cases = self.case.iter().map(parse).collect::<Result<_, _>>()?;
        let (filters, cells, devices) = (self.filter.clone(), self.cell.clone(), self.devices.clone());
        Ok(Job {
            level,
            filters,
            cells,
            cases,
            devices,
            lanes,
            seed,
            managed,
            known_defects,
            max_memory,
            max_host_memory,
            ..job
        })
    }
}

impl RunArgs {
    pub fn job(&self) -> Result<Job, Error> {
        let RunArgs { duration, window, shrink, fail_fast, .. } = *self;
        let job = self.select.apply(self.driver.job())?;
        Ok(Job { duration, inject: self.inject.clone(), window, shrink, fail_fast, ..job })
    }
}

impl ListArgs {
    pub fn job(&self) -> Result<Job, Error> {
        self.select.apply(self.driver.job())
    }
}
