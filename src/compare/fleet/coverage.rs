//! Finds the nodes that checked less than others, because they selected fewer cases or skipped more.
//!
//! Counts of cases also follow from the hardware: more GPUs have more pairs, and a GPU that lacks a feature skips the
//! cases that need it. So counts are compared exactly only between runs with the same [`Equipment`]. Between other
//! runs, only a gross difference counts.
//! Between runs of different versions of the matrix, only the cells that all versions have in full are counted.

use itertools::Itertools;

use super::equipment::Equipment;
use super::node_run::{NodeRun, group_runs_by};
use super::versions::{newer_topics, older_nodes, topic_of};
use super::{Concern, NodeState, ReasonKind};
use crate::matrix::Level;
use crate::report::{Counts, Options, Reason, Report, is_cell_shortened};
use crate::text::{counted, with_commas};

/// How much one run checked, and what decided that.
#[derive(Clone)]
pub struct Coverage {
    equipment: Equipment,
    gpu_count: usize,
    level: Option<Level>,
    selection: Options,
    counts: Counts,
    skips: Vec<Reason>,
    /// How many cases `--exclude` left out.
    excluded: u64,
}

impl Coverage {
    pub fn of(report: &Report) -> Coverage {
        Coverage {
            equipment: Equipment::of(report),
            gpu_count: report.gpus.len(),
            level: report.level,
            selection: report.selection.clone(),
            counts: report.totals.counts(),
            skips: report.skips.clone(),
            excluded: report.excluded_count(),
        }
    }

    /// Describes the skips that the equipment does not explain, such as those for a cap on memory.
    ///
    /// There are such if `other` has the same equipment, skipped less, and lacks one of this run's reasons to skip.
    pub fn extra_skips(&self, other: &Coverage) -> Option<String> {
        if !self.equipment.matches(&other.equipment) || self.skipped_share() <= other.skipped_share() {
            return None;
        }
        let is_extra = |own: &&Reason| other.skips.iter().all(|theirs| theirs.reason != own.reason);
        let commonest = self.skips.iter().filter(is_extra).max_by_key(|skip| skip.cases)?;
        Some(format!("{}: {}", counted(commonest.cases, "case"), commonest.reason))
    }

    fn skipped_share(&self) -> f64 {
        self.counts.skipped as f64 / (self.counts.checked() + self.counts.skipped).max(1) as f64
    }

    fn checked_per_gpu(&self) -> u64 {
        self.counts.checked() / self.gpu_count.max(1) as u64
    }

    /// The seed is left out, as another seed draws other cases and not fewer.
    pub fn has_same_selection(&self, other: &Coverage) -> bool {
        self.level == other.level && self.selection == other.selection
    }

    fn is_workload(&self) -> bool {
        self.selection.workload.is_some()
    }

    /// Whether it selected and checked less than a run with the same equipment. A soak's count follows from its time.
    fn is_narrower_than(&self, other: &Coverage) -> bool {
        !self.selection.is_soak && !self.has_same_selection(other) && self.counts.checked() < other.counts.checked()
    }

    /// Whether it checked so much less than a run with any equipment that the equipment cannot be the reason.
    fn is_far_short_of(&self, other: &Coverage) -> bool {
        // A chosen part may be all about one feature, but no feature accounts for half of the whole matrix.
        let has_skipped_most = !self.selection.is_part() && self.counts.skipped > self.counts.checked();
        let has_cause = has_skipped_most || !self.has_same_selection(other);
        !self.selection.is_soak && has_cause && 2 * self.checked_per_gpu() < other.checked_per_gpu()
    }
}

/// Marks each passing node that checked less than another as untested.
pub fn mark_lesser_coverage(runs: &mut [NodeRun]) {
    let is_mixed = !older_nodes(runs).is_empty();
    let newer_topics = newer_topics(runs);
    group_runs_by(runs, |run| run.matrix_version).into_values().for_each(mark_lesser_among);
    if is_mixed {
        Equipment::keep_common_limits(runs.iter_mut().map(|run| &mut run.coverage.equipment).collect());
        let (oldest, newest) = runs.iter().map(|run| run.matrix_version).minmax().into_option().unwrap_or_default();
        // A cell is left out of every run's counts or of none, so that runs of different levels stay comparable.
        let levels = runs.iter().map(|run| run.coverage.level).dedup().collect_vec();
        let is_shortened = |cell: &str| levels.iter().any(|&level| is_cell_shortened(cell, level, oldest, newest));
        let is_common = |cell: &str| !newer_topics.contains(topic_of(cell)) && !is_shortened(cell);
        for run in runs.iter_mut() {
            run.coverage.counts = Counts::default();
            for (_, counts) in run.cells.iter().filter(|(name, _)| is_common(name)) {
                run.coverage.counts += *counts;
            }
        }
        mark_lesser_among(runs.iter_mut().collect());
    }
}

fn mark_lesser_among(runs: Vec<&mut NodeRun>) {
    let widest_of_all = widest(runs.iter().map(|run| &**run));
    for same_equipment in runs.into_iter().into_group_map_by(|run| run.coverage.equipment.clone()).into_values() {
        let widest_alike = widest(same_equipment.iter().map(|run| &**run));
        let least_skipping = least_skipping(&same_equipment);
        let has_whole_run = same_equipment.iter().any(|run| !run.is_partial && !run.is_soak);
        for run in same_equipment.into_iter().filter(|run| run.node.state == NodeState::Pass) {
            let own = &run.coverage;
            let checked = counted(own.counts.checked(), "case");
            let with_same_selection = least_skipping.as_ref().filter(|other| own.has_same_selection(other));
            let reason = if own.is_workload() && widest_of_all.as_ref().is_some_and(|other| !other.is_workload()) {
                "it replayed only the copies of one program, where another node ran other cases".to_owned()
            } else if own.excluded > 0 && has_whole_run {
                format!("it left out {} with --exclude, where a like node left out none", counted(own.excluded, "case"))
            } else if let Some(skips) = with_same_selection.and_then(|other| own.extra_skips(other)) {
                format!("it skipped what like nodes checked, such as {skips}")
            } else if let Some(other) = widest_alike.as_ref().filter(|other| own.is_narrower_than(other)) {
                let most = with_commas(other.counts.checked());
                format!("it selected fewer cases: it checked {checked}, where a like node checked {most}")
            } else if widest_of_all.as_ref().is_some_and(|other| own.is_far_short_of(other)) {
                format!("it checked {checked}, which is under half as many for each GPU as another node checked")
            } else {
                continue;
            };
            run.node.add(Concern::Untested, ReasonKind::LessCoverage, reason);
        }
    }
}

/// The coverage of the run that checked the most cases for each GPU, other than in a soak. However many copies a
/// workload has, it comes last.
fn widest<'a>(runs: impl Iterator<Item = &'a NodeRun>) -> Option<Coverage> {
    let coverages = runs.map(|run| &run.coverage).filter(|coverage| !coverage.selection.is_soak);
    coverages
        .max_by_key(|coverage| (!coverage.is_workload(), coverage.checked_per_gpu(), coverage.counts.checked()))
        .cloned()
}

/// The coverage of the run that skipped the smallest share of its cases.
///
/// A run that ended early or selected other cases may just not have met a reason to skip. So the candidates are the
/// finished runs that have the selection of the largest.
fn least_skipping(runs: &[&mut NodeRun]) -> Option<Coverage> {
    let reached = |coverage: &Coverage| coverage.counts.checked() + coverage.counts.skipped;
    let finished = runs.iter().filter(|run| run.has_reached_every_case).map(|run| &run.coverage);
    let largest = finished.clone().max_by_key(|coverage| (!coverage.selection.is_soak, reached(coverage)))?;
    let candidates = finished.filter(|coverage| coverage.has_same_selection(largest));
    candidates.min_by(|one, other| one.skipped_share().total_cmp(&other.skipped_share())).cloned()
}
