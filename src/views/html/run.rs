//! The page of one run.

use maud::{Markup, html};

use super::bandwidth::{self, Bar};
use super::matrix::{self, Tile};
use super::page::{Banner, Figure, Page, Section};
use super::peer_pairs::{self, CaptionedPairs};
use super::tone::Tone;
use super::widgets::{fact_list, notice};
use super::{failures, machine, records};
use crate::machine::Backend;
use crate::report::Report;

pub fn page(report: &Report) -> Page {
    let totals = &report.totals;
    let command = if report.selection.is_check { "check" } else { "run" };
    Page {
        subject: format!("{command} on {}", report.node),
        banner: Banner { tone: Tone::of_run(report), text: report.verdict_words() },
        explanation: report.explanation_sentence().map(str::to_owned),
        headline: report.headline(),
        context: context(report),
        is_simulated: report.backend == Backend::Sim,
        notices: notices(report),
        figures: vec![
            Figure { count: totals.failed, label: "failed", tone: Tone::Fail },
            Figure { count: totals.not_run, label: "not run", tone: Tone::Doubt },
            Figure { count: totals.waived, label: "waived", tone: Tone::Waived },
            Figure { count: totals.skipped, label: "skipped", tone: Tone::Plain },
            Figure { count: totals.passed, label: "passed", tone: Tone::Pass },
        ],
        sections: sections(report),
    }
}

fn context(report: &Report) -> Vec<String> {
    let mut phrases = vec![format!("driver: {}", report.driver())];
    if let Some(level) = report.level {
        phrases.push(format!("level {level}"));
    }
    if report.selection.workload.is_some() {
        phrases.push("the copies of one program only".to_owned());
    } else if report.selection.is_check {
        phrases.push(format!("a health check only, with seed {}", report.seed));
    } else if report.selection.is_part() {
        phrases.push("a chosen part of the matrix only".to_owned());
    }
    phrases.extend(report.exclusion_lines());
    if let Some(id) = &report.run_id {
        phrases.push(format!("run {id}"));
    }
    phrases.push(report.started_at.clone());
    phrases
}

fn notices(report: &Report) -> Vec<Markup> {
    let mut failed_scenarios = Vec::new();
    for scenario in &report.scenarios {
        if let Some(why) = &scenario.failure {
            failed_scenarios.push(format!("{}: {why}", scenario.name));
        }
    }
    vec![
        notice(Tone::Fail, "Failed scenarios", &failed_scenarios),
        notice(Tone::Doubt, "Could not test", &records::problem_lines(report)),
        notice(Tone::Plain, "Workload", &records::workload_lines(report)),
        notice(Tone::Plain, "Notes", &records::warning_lines(report)),
    ]
}

fn sections(report: &Report) -> Vec<Section> {
    let tiles = report.groups.iter().map(|cell| Tile::new(&cell.name, cell.counts)).collect();
    let pairs = CaptionedPairs { caption: "Peer copies", pairs: &report.pairs };
    let bars = Bar::of_run(&report.bandwidth, &[]);
    let mut sections = vec![
        Section::new("Matrix", html! { (machine::gpu_tiles(report)) (matrix::heat_map(tiles)) }),
        Section::new("Failures", failures::of_run(report)),
        Section::new("Peer pairs", peer_pairs::tables(&[pairs])),
        Section::new("Bandwidth", bandwidth::charts(bars, "the timed copies", report.backend == Backend::Sim)),
        Section::new(
            "Machine",
            html! {
                (fact_list(&machine::run_facts(report)))
                (machine::gpus_and_libraries(report))
            },
        ),
    ];
    sections.extend(records::sections(report));
    sections
}
