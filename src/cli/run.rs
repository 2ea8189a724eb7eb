//! `copycheck run`.

use std::cell::OnceCell;

use super::args::RunArgs;
use super::entry::interrupt_flag;
use super::exit::{Error, Exit};
use super::output::Destination;
use super::progress::Progress;
use super::repro::Folder;
use crate::report::{SIMULATOR_NOTICE, junit};
use crate::run::process::Supervisor;
use crate::run::{Backend, Hooks, Selection, Start, drive};

pub fn run(args: &RunArgs) -> Result<Exit, Error> {
    let job = args.job()?;
    let [json, xml] = Destination::check_all([&args.json, &args.junit])?;
    let print = |text: &str| Destination::print_beside(&[&json, &xml], text);

    let (folder, started) = (args.repro.as_deref().map(Folder::create).transpose()?, OnceCell::new());
    let mut supervisor = Supervisor::new(job.timeout, interrupt_flag()?);
    let progress = Progress::new();
    let on_start = |start: &Start, selection: &Selection| {
        if start.backend == Backend::Sim {
            let why = if job.backend == Backend::Auto { " This machine has no NVIDIA driver or GPU." } else { "" };
            let _ = print(&format!("{SIMULATOR_NOTICE}{why}"));
        }
        let named = selection.cases().take(job.cases.len()).map(|(_, listed)| listed.case);
        started.get_or_init(|| (named.collect::<Vec<_>>(), start.facts.clone()));
        progress.start(selection, job.duration.is_some());
    };
    let hooks = Hooks { on_start: Some(&on_start), on_progress: Some(&|totals| progress.update(totals)) };
    let mut report = drive(&job, &mut supervisor, &hooks)?;
    drop((progress, supervisor));

    // One destination that fails must not cost the others.
    let exported = folder
        .zip(started.get())
        .map_or(Ok(Vec::new()), |(folder, (named, facts))| folder.fill(&mut report, named, facts));
    let render = || junit::render(&report).map_err(|error| Error::bad_input(error.to_string()));
    let written = [
        exported.and_then(|paths| paths.iter().try_for_each(|path| print(&format!("reproducer: {path}")))),
        json.as_ref().map_or(Ok(()), |json| json.write_json(&report)),
        xml.as_ref().map_or(Ok(()), |xml| xml.write(&render()?)),
        print(&report.to_string()),
    ];
    Exit::of(report.verdict, report.interrupted).unless(written.into_iter().collect())
}
