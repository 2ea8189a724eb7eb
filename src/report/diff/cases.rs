//! Which cases newly fail, which are fixed, and which are no longer checked.
//!
//! A report counts its cases by cell and lists only its first failures. The digests tell when equal counts hide
//! other cases.

use std::collections::BTreeMap;

use super::compare::Sides;
use super::{Finding, Findings};
use crate::driver::fault::Fault;
use crate::report::{Counts, GpuResult, Group, Pair, Report};
use crate::text::{counted, grouped};
use crate::verify::Failure;

/// A cell, and the failures of it that its report lists, by case.
#[derive(Default)]
struct Cell<'a> {
    group: Group,
    listed: BTreeMap<&'a str, &'a Failure>,
}

impl Cell<'_> {
    fn lists_all(&self) -> bool {
        self.listed.len() as u64 == self.group.counts.failed
    }
}

fn cells(report: &Report) -> BTreeMap<&str, Cell<'_>> {
    let cell = |group: &Group| Cell { group: group.clone(), listed: BTreeMap::new() };
    let mut cells: BTreeMap<_, _> = report.groups.iter().map(|group| (group.name.as_str(), cell(group))).collect();
    for failure in &report.failures {
        cells.entry(&failure.group).or_default().listed.insert(&failure.case, failure);
    }
    cells
}

fn of_failure(failure: &Failure) -> Finding {
    let Failure { case, gpu, step, diagnosis, replay, .. } = failure;
    Finding { cases: 1, replay: Some(replay.clone()), ..Finding::new(case, format!("GPU {gpu}, {step}: {diagnosis}")) }
}

fn name_gpu(gpu: &GpuResult) -> String {
    format!("GPU {} ({}, {})", gpu.ordinal, gpu.pci, gpu.uuid)
}

fn name_pair(Pair { from, to, access, .. }: &Pair) -> String {
    format!("peer copies from GPU {from} to GPU {to}, access {access}")
}

impl Sides<'_> {
    fn is_same_pair(&self, old: &Pair, new: &Pair) -> bool {
        (self.later(old.from), self.later(old.to), &old.access) == (Some(new.from), Some(new.to), &new.access)
    }
}

impl Findings {
    pub(super) fn find_new_failures(&mut self, sides: &Sides) {
        // These say where, and also notice a case that failed on one GPU before and fails on two now.
        let earlier_gpu =
            |new: &GpuResult| sides.gpus.iter().find(|(_, later)| *later == Some(new)).map(|gpu| gpu.0.counts);
        let earlier_pair =
            |new: &Pair| sides.before.pairs.iter().find(|old| sides.is_same_pair(old, new)).map(|old| old.counts);
        let gpus = sides.after.gpus.iter().map(|gpu| (name_gpu(gpu), earlier_gpu(gpu), gpu.counts));
        let failed_pairs = sides.after.pairs.iter().filter(|pair| pair.counts.failed > 0);
        for (subject, old, new) in
            gpus.chain(failed_pairs.map(|pair| (name_pair(pair), earlier_pair(pair), pair.counts)))
        {
            let Counts { failed: old, waived, .. } = old.unwrap_or_default();
            let detail = format!("{} failed, against {} before", counted(new.failed, "case"), grouped(old));
            let detail =
                if waived > 0 { format!("{detail} and {} that a waiver covered", grouped(waived)) } else { detail };
            self.new_failures.extend((new.failed > old).then(|| Finding::new(subject, detail)));
        }

        let (before, absent, mut unlisted) = (cells(sides.before), Cell::default(), Vec::new());
        for (name, new) in cells(sides.after).iter().filter(|(_, cell)| cell.group.counts.failed > 0) {
            let old = before.get(name).unwrap_or(&absent);
            let (were, are) = (old.group.counts.failed, new.group.counts.failed);
            let is_worse = |is: &&&Failure| {
                is.cause.is_incident() && old.listed.get(is.case.as_str()).is_some_and(|was| !was.cause.is_incident())
            };
            self.new_failures.extend(new.listed.values().filter(is_worse).map(|failure| of_failure(failure)));
            if (were, &old.group.failed_digest) == (are, &new.group.failed_digest) {
                continue;
            }
            let is_new = |failure: &&&Failure| old.lists_all() && !old.listed.contains_key(failure.case.as_str());
            let named: Vec<Finding> = new.listed.values().filter(is_new).map(|failure| of_failure(failure)).collect();
            // As many failures as before, and other ones, means that at least one is new.
            let least = if are >= were { (are - were).max(1) } else { 0 };
            let unnamed = least.saturating_sub(named.len() as u64);
            if named.is_empty() && unnamed == 0 && !(old.lists_all() && new.lists_all()) {
                self.obstacles.push(format!(
                    "in {name}, {} failed before and {} now, which is too many to tell whether any is new; compare runs \
                     of that cell alone",
                    counted(were, "case"),
                    grouped(are)
                ));
            }
            self.new_failures.extend(named);
            unlisted
                .extend((unnamed > 0).then(|| Finding::of_cases(name, unnamed, "newly failed beyond those listed")));
        }
        self.new_failures.extend(unlisted);

        for new in &sides.after.scenarios {
            let has_failed_before =
                sides.before.scenarios.iter().any(|old| old.name == new.name && old.failure.is_some());
            let failure = new.failure.as_ref().filter(|_| !has_failed_before);
            self.new_failures.extend(failure.map(|why| Finding::new(format!("scenario {}", new.name), why)));
        }
    }

    pub(super) fn find_fixes(&mut self, sides: &Sides) {
        let after = cells(sides.after);
        for (name, old) in cells(sides.before) {
            // A failure that is no longer checked has not been fixed.
            let Some(new) = after.get(name).filter(|new| new.group.checked_digest == old.group.checked_digest) else {
                continue;
            };
            let (were, are) = (old.group.counts, new.group.counts);
            let is_fixed = |failure: &&&Failure| {
                new.lists_all() && are.waived == 0 && !new.listed.contains_key(failure.case.as_str())
            };
            let fixed = old.listed.values().filter(is_fixed).map(|failure| of_failure(failure));
            let named: Vec<_> =
                fixed.map(|was| Finding { detail: format!("was {}", was.detail), replay: None, ..was }).collect();
            let unnamed = are.passed.saturating_sub(were.passed + named.len() as u64);
            self.fixes.extend(named);
            self.fixes.extend((unnamed > 0).then(|| Finding::of_cases(name, unnamed, "newly passed")));

            let is_swapped = are.waived == were.waived && new.group.waived_digest != old.group.waived_digest;
            let detail = || {
                format!(
                    "{} waived, against {} before; {} passed, against {}",
                    counted(are.waived, "failed case"),
                    grouped(were.waived),
                    grouped(are.passed),
                    grouped(were.passed)
                )
            };
            self.changes.extend((are.waived > were.waived).then(|| Finding::new(name, detail())));
            self.changes.extend(is_swapped.then(|| Finding::new(name, "other cases fail under a waiver than before")));
            for (case, was) in &old.listed {
                let is = new.listed.get(case).filter(|is| (is.cause, &is.step) != (was.cause, &was.step));
                let detail =
                    |is: &&Failure| format!("was {} in {}, and is {} in {}", was.cause, was.step, is.cause, is.step);
                self.changes.extend(is.map(|is| Finding::new(*case, detail(is))));
            }
        }
        for old in sides.before.scenarios.iter().filter(|old| old.failure.is_some()) {
            let new = sides.after.scenarios.iter().find(|new| new.name == old.name && new.failure.is_none());
            self.fixes.extend(new.map(|new| Finding::new(format!("scenario {}", new.name), "no longer fails")));
        }
    }

    pub(super) fn find_lost_coverage(&mut self, sides: &Sides) {
        let Sides { before, after, .. } = *sides;
        for problem in &after.problems {
            match before.problems.contains(problem) {
                true => self.obstacles.push(format!("both runs could not test in full: {problem}")),
                false if problem.contains(Fault::COMPLAINT) => self.obstacles.push(problem.clone()),
                false => self.lost_coverage.push(Finding::new("could not test", problem)),
            }
        }
        let is_tested = |gpu: &GpuResult| gpu.counts.checked() > 0;
        let lost = sides.gpus.iter().filter(|(old, new)| is_tested(old) && !new.is_some_and(is_tested));
        let lost: Vec<_> = lost
            .map(|(old, new)| Finding::new(name_gpu(old), if new.is_some() { "is not tested" } else { "is gone" }))
            .collect();
        let is_vanished = |name: &&String| !after.scenarios.iter().any(|new| new.name == **name);
        let vanished = before.scenarios.iter().map(|old| &old.name).filter(is_vanished);
        self.lost_coverage.extend(vanished.map(|name| Finding::new(format!("scenario {name}"), "was not run")));

        // With other GPUs every cell has other cases, and to list them would say nothing more.
        let tested = |report: &Report| report.gpus.iter().filter(|gpu| is_tested(gpu)).count();
        if !lost.is_empty() {
            return self.lost_coverage.extend(lost);
        } else if tested(after) > tested(before) {
            return self.obstacles.push("the later run tested more GPUs, so its cases are others".to_owned());
        }
        for old in &before.pairs {
            let new = after.pairs.iter().find(|new| sides.is_same_pair(old, new));
            let [were, are] =
                [old.counts, new.map_or(Counts::default(), |new| new.counts)].map(|counts| counts.checked());
            // A case that fails on one pair says nothing of its others, and is counted for none of them.
            let is_lost = are < were && (are == 0 || after.totals.failed + after.totals.waived == 0);
            let detail = format!("{} checked, against {} before", counted(are, "case"), grouped(were));
            self.lost_coverage.extend(is_lost.then(|| Finding::new(name_pair(old), detail)));
        }
        self.find_lost_cases(sides);
    }

    fn find_lost_cases(&mut self, sides: &Sides) {
        let Sides { before, after, .. } = *sides;
        let has_other_sizes = sides
            .gpus
            .iter()
            .any(|(old, new)| new.is_some_and(|new| (&old.limits, old.memory) != (&new.limits, new.memory)));
        let (later, mut has_moved) = (cells(after), false);
        for old in before.groups.iter().filter(|old| old.counts.checked() > 0) {
            let (name, were) = (&old.name, old.counts.checked());
            let Some(Cell { group: new, .. }) = later.get(name.as_str()) else {
                self.lost_coverage.push(Finding::of_cases(name, were, "vanished"));
                continue;
            };
            let (are, is_same_list) = (new.counts.checked(), old.digest == new.digest);
            if old.checked_digest == new.checked_digest {
                continue;
            }
            has_moved = true;
            if are < were {
                let fate = if is_same_list { "became skips or did not run" } else { "vanished" };
                self.lost_coverage.push(Finding::of_cases(name, were - are, fate));
            } else if is_same_list && are > were {
                self.changes.push(Finding::of_cases(name, are - were, "newly checked"));
            } else if !is_same_list && has_other_sizes {
                self.changes.push(Finding::new(name, "has other cases, as the GPU's limits or memory changed"));
            } else {
                self.lost_coverage
                    .push(Finding::new(name, "some cases that were checked are not, and others are instead"));
            }
        }
        // This gives the reasons, and notices new skips in a cell that gained more than it lost.
        for skip in after.skips.iter().filter(|_| has_moved) {
            let were = before.skips.iter().find(|old| old.reason == skip.reason).map_or(0, |old| old.cases);
            let detail = |more| format!("{} more: {}", counted(more, "case"), skip.reason);
            let more = Some(skip.cases.saturating_sub(were)).filter(|&more| more > 0);
            self.lost_coverage.extend(more.map(|more| Finding::new("skipped", detail(more))));
        }
    }
}
