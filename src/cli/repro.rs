//! `run --repro DIR`: a standalone program for each kind of failure, and for each named case that did not fail.

use std::path::{Path, PathBuf};

use super::exit::Error;
use super::output::{Destination, make_folder};
use crate::case::{Case, Legality};
use crate::export::reproducer;
use crate::machine::Facts;
use crate::report::Report;
use crate::text::digest;

/// A folder that has been found writable.
pub struct Folder(PathBuf);

impl Folder {
    pub fn create(path: &Path) -> Result<Folder, Error> {
        make_folder(path)?;
        Destination::check(&path.join("repro.c")).map(|_| Folder(path.to_owned()))
    }

    /// A file's name comes from its text, so nothing with other contents is ever replaced.
    fn write(&self, kind: &str, case: &Case, facts: &Facts, seed: u64, notes: &[String]) -> Result<String, Error> {
        let text = reproducer(case, facts, seed, notes);
        let path = self.0.join(format!("{kind}-{:08x}.c", digest(&text) >> 32));
        Destination::check(&path)?.write(&text)?;
        Ok(path.display().to_string())
    }

    /// Writes the programs, and names those for failures in the report. Gives the paths of the others.
    pub fn fill(&self, report: &mut Report, named: &[Case], facts: &Facts) -> Result<Vec<String>, Error> {
        for place in 0..report.failure_kinds.len() {
            let kind = &report.failure_kinds[place];
            let smallest = kind.shrunk.as_ref().and_then(|shrunk| shrunk.smallest.as_ref());
            let case =
                smallest.unwrap_or(&kind.first).parse::<Case>().map_err(|error| Error::bad_input(error.to_string()))?;
            let driver = report.host.driver_version.as_deref().unwrap_or("unknown");
            let mut notes = vec![format!("Seen on the {} backend, with kernel module {driver}:", report.backend)];
            notes.extend(report.describe_kind(kind).lines().map(str::to_owned));
            notes.extend(
                report
                    .injected
                    .iter()
                    .map(|fault| format!("The fault {fault} was injected by copycheck, and is not in this program.")),
            );
            let path = self.write(&kind.cause.to_string(), &case, facts, report.seed, &notes)?;
            report.failure_kinds[place].reproducer = Some(path);
        }
        let has_failed = |case: &&Case| report.failure_kinds.iter().any(|kind| kind.first == case.to_string());
        let is_possible = |case: &&Case| matches!(case.legality(facts), Legality::Legal | Legality::Refusal);
        let others = named.iter().filter(is_possible).filter(|case| !has_failed(case));
        others.map(|case| self.write("case", case, facts, report.seed, &[])).collect()
    }
}
