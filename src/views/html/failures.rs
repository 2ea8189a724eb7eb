//! Failures by kind. A kind is all the failures with one cause in one kind of step, or with one error of one call.
//!
//! The first failure of each kind is shown in full, with a picture of its wrong elements, its evidence and the command
//! that replays it. The others are collapsed.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::iter::once;

use itertools::Itertools;
use maud::{Markup, html};

use super::damage;
use super::tone::Tone;
use super::widgets::{MAX_ROWS, clipped, collapsed, command, limit_to, long_list, omission_note};
use crate::compare::fleet::Node;
use crate::report::{FailureKind, Report};
use crate::text::{counted, or_unknown, with_commas};
use crate::verify::{Cause, Failure};

/// How many kinds are shown before the rest are collapsed.
const VISIBLE_KINDS: usize = 3;
/// How many lines of a kind's analysis are shown before the rest are collapsed.
const VISIBLE_ANALYSIS_LINES: usize = 20;
/// The most failures of a fleet that are drawn. Its nodes mostly repeat each other, so this is lower than for a run.
const MAX_FLEET_FAILURES: usize = 300;

/// A failure, and where it happened.
struct LocatedFailure<'a> {
    /// Such as "GPU 1 (0000:20:00.0)" or "node-7, GPU 1".
    location: String,
    failure: &'a Failure,
}

/// What the failures of one kind share. Kinds that are equally common are shown in the order of this type.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct KindKey<'a> {
    cause: Cause,
    /// The call that failed, or else the kind of step.
    place: &'a str,
    error_code: Option<u32>,
}

/// Everything that the page has of one kind.
#[derive(Default)]
struct KindGroup<'a> {
    /// The report's records of the kind. There can be several, because each MIG instance brings its own.
    records: Vec<&'a FailureKind>,
    /// How many failures of the kind are listed, whether or not there is room to draw them.
    listed: u64,
    drawn: Vec<LocatedFailure<'a>>,
}

impl KindKey<'_> {
    fn of_record(record: &FailureKind) -> KindKey<'_> {
        let place = record.call.as_deref().unwrap_or(record.step_kind.name());
        KindKey { cause: record.cause, place, error_code: record.error_code }
    }

    fn of(failure: &Failure) -> KindKey<'_> {
        let call = failure.call_at_fault();
        let place = call.unwrap_or(failure.step_kind.name());
        KindKey { cause: failure.cause, place, error_code: call.and(failure.error_code) }
    }
}

impl KindGroup<'_> {
    /// A report's records also count the failures that it does not list. A fleet has no such records.
    fn count(&self) -> u64 {
        self.records.iter().map(|record| record.count).reduce(u64::saturating_add).unwrap_or(self.listed)
    }
}

/// The failures of one run.
pub fn of_run(report: &Report) -> Markup {
    let mut failures = Vec::new();
    for failure in &report.failures {
        let pci = or_unknown(report.pci_address(failure.gpu).map(clipped));
        let location = failure.unplaced_words().unwrap_or_else(|| format!("GPU {} ({pci})", failure.gpu));
        failures.push(LocatedFailure { location, failure });
    }
    let listed = failures.len() as u64;
    html! {
        @if listed < report.totals.failed {
            p.aside {
                "The report counts " (counted(report.totals.failed, "failure")) " and lists " (with_commas(listed))
                ": the first, and the first of each kind and each cell."
            }
        }
        (by_kind(failures, &report.failure_kinds, MAX_ROWS, "case"))
    }
}

/// The failures of a fleet, in which each node lists one failure of each of its commonest kinds.
pub fn of_fleet(nodes: &[Node]) -> Markup {
    let mut failures = Vec::new();
    for node in nodes {
        for failure in &node.failures {
            let place = failure.unplaced_words().unwrap_or_else(|| format!("GPU {}", failure.gpu));
            failures.push(LocatedFailure { location: format!("{}, {place}", clipped(&node.name)), failure });
        }
    }
    by_kind(failures, &[], MAX_FLEET_FAILURES, "node")
}

/// Draws at most `limit` failures: the kinds with wrong bytes and then the others, the commonest first.
///
/// `count_noun` says what a kind's count is a count of.
fn by_kind(failures: Vec<LocatedFailure>, records: &[FailureKind], limit: usize, count_noun: &str) -> Markup {
    let mut groups = BTreeMap::<KindKey, KindGroup>::new();
    for record in records {
        groups.entry(KindKey::of_record(record)).or_default().records.push(record);
    }

    // The limit spares the first failure of each kind, so that no kind goes unseen.
    let mut candidates = Vec::new();
    for located in failures {
        let group = groups.entry(KindKey::of(located.failure)).or_default();
        let is_first_of_kind = group.listed == 0;
        group.listed += 1;
        candidates.push((located, is_first_of_kind));
    }
    let shown = limit_to(candidates, limit, |(_, is_first_of_kind)| *is_first_of_kind);
    for (located, _) in shown.items {
        groups.entry(KindKey::of(located.failure)).or_default().drawn.push(located);
    }

    let groups = groups
        .into_iter()
        .sorted_by_key(|(key, group)| (!key.cause.is_wrong_bytes(), Reverse(group.count())))
        .collect_vec();
    html! {
        (long_list(&groups, VISIBLE_KINDS, "kinds of failure", |(key, group)| kind_block(*key, group, count_noun)))
        (omission_note(shown.omitted, "listed failures"))
    }
}

fn kind_block(key: KindKey, group: &KindGroup, count_noun: &str) -> Markup {
    let badge = Tone::Fail.badge(&counted(group.count(), count_noun));
    let others = group.drawn.get(1..).unwrap_or_default();
    html! {
        .kind {
            h3 { (badge) " " (key.cause) " " small { "in " (clipped(key.place)) } }
            @if let Some(first) = group.drawn.first() { (failure_card(first)) }
            (long_list(&group.records, 1, "findings of other instances", |record| analysis(record)))
            @if !others.is_empty() {
                (collapsed(&format!("{} like this", counted(others.len() as u64, "more failure")), html! {
                    @for other in others { (failure_card(other)) }
                }))
            }
        }
    }
}

fn failure_card(located: &LocatedFailure) -> Markup {
    let failure = located.failure;
    // The evidence leaves out its map of the damage in letters, because the picture takes its place.
    let evidence = Failure { damage: None, ..failure.clone() }.details();
    html! {
        article.failure {
            p { b { (failure.diagnosis) } }
            p.aside {
                (located.location)
                @if failure.suspects.is_empty() {
                    ", lane " (failure.lane)
                    @if let Some([from, to]) = failure.pair { ", from GPU " (from) " to GPU " (to) }
                }
                ", " (failure.step) ", in " (failure.group)
            }
            .evidence {
                (damage::picture(failure))
                // Each line is an element, so that the style sheet can indent the part of it that wraps.
                pre { @for line in once(&failure.case).chain(&evidence) { span { (line) "\n" } } }
            }
            (command("Replay", &failure.replay))
        }
    }
}

/// What the run learnt about a kind, and the command that replays its smallest failing case.
fn analysis(record: &FailureKind) -> Markup {
    let lines = record.analysis_lines();
    let smallest_replay = record.shrunk.as_ref().and_then(|shrunk| shrunk.replay.as_ref());
    html! {
        @if !lines.is_empty() {
            ul { (long_list(&lines, VISIBLE_ANALYSIS_LINES, "lines", |line| html! { li { (line) } })) }
        }
        @if let Some(replay) = smallest_replay { (command("Smallest", replay)) }
    }
}
