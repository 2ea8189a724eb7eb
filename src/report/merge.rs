//! Joins the reports of a machine's MIG instances, each of which had a process to itself.

use super::{Counts, Report};

impl Report {
    /// Adds the run of a further instance. Its GPUs are numbered on from ours; its case IDs keep their own numbers.
    pub(crate) fn absorb(&mut self, mut other: Report, uuid: &str) {
        let first = self.gpus.len() as u32;
        let rename = |group: &mut String| *group = format!("mig{first}/{group}");
        other.gpus.iter_mut().for_each(|gpu| gpu.ordinal += first);
        other.pairs.iter_mut().for_each(|pair| (pair.from, pair.to) = (pair.from + first, pair.to + first));
        other.bandwidth.iter_mut().for_each(|speed| speed.gpu += first);
        other.groups.iter_mut().for_each(|group| rename(&mut group.name));
        other.failure_kinds.iter_mut().for_each(|kind| kind.gpu += first);
        for failure in &mut other.failures {
            (failure.gpu, failure.pair) = (failure.gpu + first, failure.pair.map(|pair| pair.map(|gpu| gpu + first)));
            rename(&mut failure.group);
        }
        self.gpus.extend(other.gpus);
        self.pairs.extend(other.pairs);
        self.bandwidth.extend(other.bandwidth);
        self.groups.extend(other.groups);
        self.failure_kinds.extend(other.failure_kinds);
        self.failures.extend(other.failures);
        self.problems.extend(other.problems.iter().map(|problem| format!("on {uuid}, {problem}")));
        self.complete &= other.complete;
        self.interrupted |= other.interrupted;

        let (totals, mut counts) = (&mut self.totals, other.totals.counts());
        counts += totals.counts();
        Counts {
            passed: totals.passed,
            failed: totals.failed,
            waived: totals.waived,
            skipped: totals.skipped,
            not_run: totals.not_run,
        } = counts;
        totals.planned += other.totals.planned;
        totals.bytes_verified += other.totals.bytes_verified;
        totals.host_checked += other.totals.host_checked;

        for skip in other.skips {
            match self.skips.iter_mut().find(|known| known.reason == skip.reason) {
                Some(known) => known.cases += skip.cases,
                None => self.skips.push(skip),
            }
        }
        for seen in other.observations {
            let mut known = self.observations.iter_mut();
            match known.find(|known| (&known.subject, &known.behaviour) == (&seen.subject, &seen.behaviour)) {
                Some(known) => known.cases += seen.cases,
                None => self.observations.push(seen),
            }
        }
        for (ours, theirs) in self.waivers.iter_mut().zip(other.waivers) {
            (ours.waived, ours.passed) = (ours.waived + theirs.waived, ours.passed + theirs.passed);
            (ours.state, ours.example) = (ours.state.max(theirs.state), ours.example.take().or(theirs.example));
        }
    }
}
