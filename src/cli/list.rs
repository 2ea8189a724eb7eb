//! `copycheck list`.

use std::io::{self, BufWriter, Write};

use super::args::ListArgs;
use super::exit::{Error, Exit};
use super::output::{printed, say};
use crate::gpu::Standing;
use crate::machine::Host;
use crate::report::SIMULATOR_NOTICE;
use crate::run::process::Supervisor;
use crate::run::{Backend, Listed, Setup, obstacle};

pub fn list(args: &ListArgs) -> Result<Exit, Error> {
    let job = args.job()?;
    let setup = Setup::new(&job, &Host::read());
    let (start, selection) = job.prepare(&setup, &mut Supervisor::new(job.timeout, Default::default()), |_| ())??;
    if job.backend == Backend::Auto && start.backend == Backend::Sim {
        say(SIMULATOR_NOTICE);
    }
    let is_wanted = |listed: &Listed| {
        !args.runnable || !matches!(obstacle(&listed.case, &setup, &start.facts), Some(Standing::Skipped(_)))
    };
    let mut lines: Box<dyn Iterator<Item = String>> = match args.cells {
        true => Box::new(selection.groups(is_wanted).into_iter()),
        false => Box::new(selection.cases().filter(|(_, listed)| is_wanted(listed)).map(|(_, listed)| listed.id)),
    };
    let mut out = BufWriter::new(io::stdout().lock());
    printed(lines.try_for_each(|line| writeln!(out, "{line}")).and_then(|()| out.flush()))?;
    Ok(Exit::Passed)
}
