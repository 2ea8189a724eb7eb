//! Finds lost coverage: the GPUs, peer pairs, scenarios and cases that the earlier run checked and the later did not.
//!
//! This counts as a regression, because a driver that hides a GPU or drops a feature would otherwise look healthy.

use super::cells::cells_by_name;
use super::run_pair::{RunPair, describe_gpu, describe_peer_pair};
use super::{Finding, Findings};
use crate::report::{GpuResult, Group, ProblemKind, is_cell_shortened};
use crate::text::{counted, with_commas};

impl Findings {
    pub(super) fn find_lost_coverage(&mut self, runs: &RunPair) {
        self.classify_problems(runs);
        self.find_lost_scenarios(runs);

        // With other GPUs every cell has other cases, and a list of those would add nothing.
        let lost_gpus = lost_gpus(runs);
        if !lost_gpus.is_empty() {
            self.lost_coverage.extend(lost_gpus);
        } else if runs.after.tested_gpu_count() > runs.before.tested_gpu_count() {
            self.cannot_compare("the later run tested more GPUs, so its cases are others");
        } else {
            self.find_lost_peer_pairs(runs);
            self.find_lost_cases(runs);
        }
    }

    /// A problem says what a run could not test. A new one is lost coverage, unless it is about `--inject`.
    fn classify_problems(&mut self, runs: &RunPair) {
        let not_run_in_new_cells: u64 = runs.new_cells().map(|cell| cell.counts.not_run).sum();
        let has_run_all_old_cells = not_run_in_new_cells > 0 && not_run_in_new_cells == runs.after.totals.not_run;
        for problem in runs.after.typed_problems() {
            if problem.kind == ProblemKind::CasesNotRun && has_run_all_old_cells {
                self.cannot_compare(format!("in the new cells, {problem}"));
            } else if runs.before.problems.contains(&problem.message) {
                self.cannot_compare(format!("both runs could not test in full: {problem}"));
            } else if problem.kind == ProblemKind::FaultUnnoticed {
                self.cannot_compare(problem.message);
            } else {
                self.lost_coverage.push(Finding::new("could not test", problem.message));
            }
        }
    }

    fn find_lost_scenarios(&mut self, runs: &RunPair) {
        for old in &runs.before.scenarios {
            if !runs.after.scenarios.iter().any(|new| new.name == old.name) {
                self.lost_coverage.push(Finding::new(format!("scenario {}", old.name), "was not run"));
            }
        }
    }

    fn find_lost_peer_pairs(&mut self, runs: &RunPair) {
        // A pair's count can fall for two innocent reasons, and then only a fall to 0 is a loss. A case that fails on
        // one pair is not counted for its other pairs. And cases are assigned to pairs by ordinal, so a renumbered
        // pair gets another share of them. The counts of another matrix take in other cells.
        let totals = &runs.after.totals;
        let are_counts_comparable =
            totals.failed + totals.waived == 0 && !runs.is_renumbered() && runs.has_same_matrix();
        for old in &runs.before.pairs {
            let new = runs.after.pairs.iter().find(|new| runs.is_same_peer_pair(old, new));
            let checked_before = old.counts.checked();
            let checked_now = new.map_or(0, |new| new.counts.checked());
            if checked_now < checked_before && (checked_now == 0 || are_counts_comparable) {
                let detail =
                    format!("{} checked, against {} before", counted(checked_now, "case"), with_commas(checked_before));
                self.lost_coverage.push(Finding::new(describe_peer_pair(old), detail));
            }
        }
    }

    fn find_lost_cases(&mut self, runs: &RunPair) {
        let have_limits_changed = runs.common_gpus().any(|(old, new)| has_other_limits(old, new));
        let vanished = if runs.after.matrix_version < runs.before.matrix_version {
            "vanished, as the later run is of an older copycheck"
        } else {
            "vanished"
        };
        let new_cells = cells_by_name(runs.after);
        let mut has_any_cell_changed = false;
        for old in runs.before.groups.iter().filter(|old| old.counts.checked() > 0) {
            match new_cells.get(old.name.as_str()) {
                None => self.lost_coverage.push(Finding::of_cases(&old.name, old.counts.checked(), vanished)),
                Some(new) if new.group.checked_digest == old.checked_digest => {}
                Some(new) => {
                    has_any_cell_changed = true;
                    self.explain_changed_cell(runs, old, &new.group, have_limits_changed);
                }
            }
        }
        if has_any_cell_changed {
            self.find_new_skips(runs);
        }
    }

    /// Adds a finding for a cell in which the two runs checked different cases.
    fn explain_changed_cell(&mut self, runs: &RunPair, old: &Group, new: &Group, have_limits_changed: bool) {
        let name = &old.name;
        let checked_before = old.counts.checked();
        let checked_now = new.counts.checked();
        let has_same_planned_cases = old.digest == new.digest;
        let may_be_shorter =
            is_cell_shortened(name, runs.after.level, runs.before.matrix_version, runs.after.matrix_version);
        if new.planned < old.planned && may_be_shorter {
            self.explain_shortened_cell(old, new);
        } else if checked_now < checked_before {
            let what_happened = if has_same_planned_cases { "became skips or did not run" } else { "vanished" };
            self.lost_coverage.push(Finding::of_cases(name, checked_before - checked_now, what_happened));
        } else if has_same_planned_cases && checked_now > checked_before {
            self.changes.push(Finding::of_cases(name, checked_now - checked_before, "newly checked"));
        } else if !has_same_planned_cases && have_limits_changed {
            self.changes.push(Finding::new(name, "has other cases, as the GPU's limits or memory changed"));
        } else if !has_same_planned_cases && !runs.has_same_matrix() {
            self.not_compared.push(Finding::new(name, "has other cases in this version of the matrix, and no fewer"));
        } else {
            self.lost_coverage.push(Finding::new(name, "some cases that were checked are not, and others are instead"));
        }
    }

    /// The later cases are the first of the earlier ones, so the same driver leaves no more of them unchecked.
    fn explain_shortened_cell(&mut self, old: &Group, new: &Group) {
        let unchecked = |cell: &Group| cell.planned.saturating_sub(cell.counts.checked());
        let lost = unchecked(new).saturating_sub(unchecked(old));
        if lost > 0 {
            self.lost_coverage.push(Finding::of_cases(&old.name, lost, "became skips or did not run"));
        } else {
            let kept = with_commas(new.planned);
            let detail = format!("has {kept} of its {} in this version of the matrix", counted(old.planned, "case"));
            self.not_compared.push(Finding::new(&old.name, detail));
        }
    }

    /// These findings say why cases were lost. They also catch new skips in a cell that gained more than it lost.
    fn find_new_skips(&mut self, runs: &RunPair) {
        // A report does not say which cell a skip is in, so any reason may account for all those of the new cells.
        let skipped_in_new_cells: u64 = runs.new_cells().map(|cell| cell.counts.skipped).sum();
        for new in &runs.after.skips {
            let skipped_before =
                runs.before.skips.iter().find(|old| old.reason == new.reason).map_or(0, |old| old.cases);
            if new.cases.saturating_sub(skipped_in_new_cells) > skipped_before {
                let detail = format!("{} more: {}", counted(new.cases - skipped_before, "case"), new.reason);
                self.lost_coverage.push(Finding::new("skipped", detail));
            }
        }
    }
}

/// Only the limits that both reports record count, as another version of copycheck may record others.
fn has_other_limits(old: &GpuResult, new: &GpuResult) -> bool {
    let has_changed = |(name, value)| new.limits.get::<String>(name).is_some_and(|later| later != value);
    old.memory != new.memory || old.limits.iter().any(has_changed)
}

/// A finding for each GPU that only the earlier run tested.
fn lost_gpus(runs: &RunPair) -> Vec<Finding> {
    let mut findings = Vec::new();
    for gpu in runs.gpus.iter().filter(|gpu| gpu.old.counts.checked() > 0) {
        let detail = match gpu.new {
            None => "is gone",
            Some(new) if !new.has_started() => "did not start",
            Some(new) if new.counts.checked() == 0 => "is not tested",
            Some(_) => continue,
        };
        findings.push(Finding::new(describe_gpu(gpu.old), detail));
    }
    findings
}
