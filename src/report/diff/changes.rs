//! What differs without being wrong: the driver's behaviour, the machine, its limits and its speed.

use std::collections::{BTreeMap, BTreeSet};

use super::compare::Sides;
use super::{Finding, Findings, Speed};
use crate::report::{Bandwidth, GpuResult, Report};
use crate::text::join;

type Named = BTreeMap<String, String>;

impl Report {
    /// For each thing that no document binds, all that the driver was seen to do.
    pub(crate) fn behaviours(&self) -> Named {
        let mut seen = BTreeMap::<_, BTreeSet<_>>::new();
        self.observations
            .iter()
            .for_each(|one| _ = seen.entry(one.subject.clone()).or_default().insert(&one.behaviour));
        seen.into_iter().map(|(subject, behaviours)| (subject, join(behaviours, " or "))).collect()
    }
}

impl GpuResult {
    /// Its settings and limits, by name.
    pub(crate) fn traits(&self) -> Named {
        let facts = self.facts().into_iter().chain([("memory", format!("{} MiB", self.memory >> 20))]);
        facts.map(|(name, value)| (name.to_owned(), value)).chain(self.limits.clone()).collect()
    }
}

/// Each name whose value differs, and how.
fn differences(old: &Named, new: &Named) -> Vec<(String, String)> {
    let value = |side: &'_ Named, name: &String| side.get(name).map_or("not seen".to_owned(), String::clone);
    let names: BTreeSet<&String> =
        old.keys().chain(new.keys()).filter(|&name| old.get(name) != new.get(name)).collect();
    names
        .into_iter()
        .map(|name| (name.clone(), format!("was {}, and is {}", value(old, name), value(new, name))))
        .collect()
}

impl Findings {
    pub(super) fn find_changes(&mut self, sides: &Sides) {
        // Nothing is known of a driver that tested nothing, and lost coverage has said so.
        if sides.after.totals.counts().checked() == 0 {
            return;
        }
        let of_run = |report: &Report| {
            let host = report.host_facts().into_iter().map(|(name, value)| (name.to_owned(), value));
            let scenarios = report.scenarios.iter().map(|one| (format!("scenario {}", one.name), one.outcome.clone()));
            report.behaviours().into_iter().chain(host).chain(scenarios).collect()
        };
        let changed = differences(&of_run(sides.before), &of_run(sides.after));
        self.changes.extend(changed.into_iter().map(|(subject, detail)| Finding::new(subject, detail)));

        // A change that several GPUs share is said once.
        let mut shared = BTreeMap::<_, Vec<u32>>::new();
        for (old, new) in sides.gpus.iter().filter_map(|&(old, new)| Some((old, new?))) {
            let mut changed = differences(&old.traits(), &new.traits());
            changed
                .extend((old.ordinal != new.ordinal).then(|| ("ordinal".to_owned(), format!("was {}", old.ordinal))));
            changed.extend(
                new.new_ecc_errors().map(|errors| ("ECC errors during the run".to_owned(), errors.to_string())),
            );
            changed.into_iter().for_each(|change| shared.entry(change).or_default().push(new.ordinal));
        }
        let finding =
            |((name, detail), gpus)| Finding::new(format!("{name} of GPU {}", join::<u32>(gpus, ", ")), detail);
        self.changes.extend(shared.into_iter().map(finding));
    }

    pub(super) fn compare_speeds(&mut self, sides: &Sides) {
        let run = &sides.after.bandwidth;
        for old in &sides.before.bandwidth {
            let is_same = |new: &&Bandwidth| {
                (Some(new.gpu), &new.kind, new.bytes) == (sides.later(old.gpu), &old.kind, old.bytes)
            };
            self.speeds.extend(run.iter().find(is_same).map(|new| Speed::of(old, new, run)));
        }
        let missing = sides.before.bandwidth.len() - self.speeds.len();
        self.notes
            .extend((missing > 0).then(|| format!("{missing} of the earlier bandwidths have no later one to compare")));
    }
}

impl Speed {
    /// What to say of a loss that may be the host's doing, and whether it is more than the user allows.
    pub fn doubt(&self, max_slowdown: Option<f64>) -> Option<(String, bool)> {
        let (Speed { gpu, kind, .. }, loss) = (self, self.doubtful?);
        let words = format!(
            "GPU {gpu}, {kind} is {loss:.0}% slower, but all its pinned copies were unsteady, as on a busy host; \
             repeat the run on an idle one"
        );
        Some((words, max_slowdown.is_some_and(|limit| loss > limit)))
    }

    /// `run` is all that was measured with `after`.
    pub fn of(before: &Bandwidth, after: &Bandwidth, run: &[Bandwidth]) -> Speed {
        let (slowdown, noise) = after.slowdown(before, run);
        let (before_gb_s, after_gb_s) = (before.median_gb_s, after.median_gb_s);
        let doubtful = after.slowdown(before, &[]).0.filter(|_| slowdown.is_none());
        Speed { gpu: after.gpu, kind: after.kind.clone(), before_gb_s, after_gb_s, slowdown, noise, doubtful }
    }
}
