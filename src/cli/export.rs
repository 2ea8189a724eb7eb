//! `copycheck export`.

use std::path::PathBuf;

use clap::Args;
use clap::builder::BoolishValueParser;

use super::args::{DriverArgs, number};
use super::exit::{Error, Exit};
use super::output::{Destination, say};
use crate::case::{Case, Legality};
use crate::export::reproducer;
use crate::machine::Host;
use crate::run::process::Supervisor;
use crate::run::{Backend, Job, JobError, Setup};

const SIMULATED: &str =
    "The GPUs named in the program are the simulator's; it runs on whatever driver it is linked to.";

#[derive(Debug, Args)]
pub struct ExportArgs {
    /// The case to export, such as path=pinned-array-device,extent=640x480
    #[arg(long, env = "COPYCHECK_CASE", value_name = "SPEC")]
    case: String,
    /// Where the C file goes; - is standard output
    #[arg(long, value_name = "FILE", default_value = "-")]
    out: PathBuf,
    /// Only these GPUs, by CUDA ordinal, such as 0,2
    #[arg(long, env = "COPYCHECK_DEVICES", value_name = "LIST", value_delimiter = ',', value_parser = number::<u32>)]
    devices: Vec<u32>,
    /// Run the case on this many lanes; more lanes than GPUs means several contexts on one GPU
    #[arg(long, env = "COPYCHECK_LANES", value_name = "N", value_parser = number::<u32>)]
    lanes: Option<u32>,
    /// The seed of the data
    #[arg(long, env = "COPYCHECK_SEED", value_name = "N", default_value_t = Job::new().seed, value_parser = number::<u64>)]
    seed: u64,
    /// Allow managed memory; it can hang a virtualised GPU
    #[arg(long, env = "COPYCHECK_MANAGED", value_parser = BoolishValueParser::new())]
    managed: bool,
    #[command(flatten)]
    driver: DriverArgs,
}

pub fn export(args: &ExportArgs) -> Result<Exit, Error> {
    let ExportArgs { lanes, seed, managed, .. } = *args;
    let case = Case::parse(&args.case, lanes).map_err(|error| JobError::in_case(&args.case, &error))?;
    let job = Job { cases: vec![case], devices: args.devices.clone(), lanes, seed, managed, ..args.driver.job() };
    let out = Destination::check(&args.out)?;
    let setup = Setup::new(&job, &Host::read());
    let (start, selection) = job.prepare(&setup, &mut Supervisor::new(job.timeout, Default::default()), |_| ())??;
    let notes = Vec::from_iter((start.backend == Backend::Sim).then(|| SIMULATED.to_owned()));
    if job.backend == Backend::Auto {
        notes.iter().for_each(say);
    }
    for (_, listed) in selection.cases() {
        if let Legality::Unsupported(reason) = listed.case.legality(&start.facts) {
            let message = format!("{} cannot run on this machine: {reason}", listed.id);
            return Err(Error { exit: Exit::CouldNotTest, message });
        }
        out.write(&reproducer(&listed.case, &start.facts, seed, &notes))?;
    }
    Ok(Exit::Passed)
}
