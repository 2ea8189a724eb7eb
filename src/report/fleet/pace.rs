//! Finds the GPUs that are slower than their like.

use std::collections::BTreeMap;

use super::State;
use super::entry::{Entry, abridged};
use crate::report::Bandwidth;
use crate::report::diff::Speed;

/// Among fewer nodes or GPUs than this, none is the odd one out.
pub const QUORUM: usize = 3;

/// What the GPUs of some nodes usually reach.
pub struct Usual {
    pub speeds: Vec<Bandwidth>,
    /// How many of the nodes timed anything.
    nodes: usize,
    /// How many bandwidths such a node has.
    timed: usize,
}

impl Usual {
    pub fn of(members: &[&mut Entry]) -> Usual {
        let mut kinds = BTreeMap::<_, (&Bandwidth, Vec<f64>)>::new();
        for speed in members.iter().flat_map(|entry| &entry.bandwidth) {
            let kind = kinds.entry((speed.route, &speed.kind, speed.bytes));
            kind.or_insert((speed, Vec::new())).1.push(speed.median_gb_s);
        }
        let usual = |(first, mut speeds): (&Bandwidth, Vec<f64>)| {
            speeds.sort_by(f64::total_cmp);
            // The faster of two middle values, so that one slow node of two shows.
            let median_gb_s = speeds[speeds.len() / 2];
            Bandwidth { gpu: 0, median_gb_s, ..first.clone().with_samples(speeds) }
        };
        let mut counts = Vec::from_iter(members.iter().map(|entry| entry.bandwidth.len()).filter(|&count| count > 0));
        counts.sort_unstable();
        let timed = counts.get(counts.len() / 2).copied().unwrap_or(0);
        Usual { speeds: kinds.into_values().map(usual).collect(), nodes: counts.len(), timed }
    }

    /// What this group's GPUs are held to. `pool` is all nodes with its hardware, and `groups` are those by driver.
    ///
    /// The first nodes on a new driver must not be their own measure, nor a few fast ones that of the many.
    pub fn measure<'a>(&'a self, pool: &Usual, groups: impl Iterator<Item = &'a Usual> + Clone) -> Usual {
        let has_quorum = groups.clone().any(|group| group.nodes >= QUORUM);
        let least = if has_quorum { self.nodes.max(QUORUM) } else { 0 };
        let measures: Vec<&Usual> = groups.filter(|group| group.nodes >= least).chain([self]).collect();
        let best = |pooled: &Bandwidth| {
            let medians = measures.iter().filter_map(|group| Some(group.find(pooled)?.median_gb_s));
            steady(pooled, medians.fold(pooled.median_gb_s, f64::max))
        };
        Usual { speeds: pool.speeds.iter().map(best).collect(), ..*pool }
    }

    fn find(&self, like: &Bandwidth) -> Option<&Bandwidth> {
        self.speeds.iter().find(|usual| (&usual.kind, usual.bytes) == (&like.kind, like.bytes))
    }
}

/// A measure with no spread: that GPUs differ is what is looked for, and must not pass for noise.
fn steady(kind: &Bandwidth, median_gb_s: f64) -> Bandwidth {
    Bandwidth { low_gb_s: median_gb_s, median_gb_s, high_gb_s: median_gb_s, ..kind.clone() }
}

/// For each of one node's reports, its greatest loss in percent against the fastest of them, beyond the drift.
pub fn losses(tries: &[Entry]) -> Vec<f64> {
    let mut fastest = BTreeMap::<_, f64>::new();
    for speed in tries.iter().flat_map(|entry| &entry.bandwidth) {
        let best = fastest.entry((speed.gpu, &speed.kind, speed.bytes)).or_default();
        *best = best.max(speed.median_gb_s);
    }
    let greatest = |Entry { bandwidth, .. }: &Entry| {
        let loss = |own: &Bandwidth| {
            let speed = Speed::of(&steady(own, fastest[&(own.gpu, &own.kind, own.bytes)]), own, bandwidth);
            speed.slowdown.or(speed.doubtful)
        };
        bandwidth.iter().filter_map(loss).fold(0.0, f64::max)
    };
    tries.iter().map(greatest).collect()
}

pub fn note_slow(entry: &mut Entry, measure: &Usual, max_slowdown: Option<f64>) {
    let Entry { bandwidth, node, has_compared_speeds, .. } = entry;
    let among = |line: String| format!("among like GPUs, {line}");
    let usual_for = |own: &Bandwidth| measure.find(own).filter(|usual| usual.samples as usize >= QUORUM);
    let mut slow: Vec<Speed> =
        bandwidth.iter().filter_map(|own| Some(Speed::of(usual_for(own)?, own, bandwidth))).collect();

    // A loss that a busy host may explain makes a node odd, and untested if it is past the user's limit.
    let doubts = slow.iter().filter_map(|speed| speed.doubt(max_slowdown));
    let (past, within): (Vec<_>, Vec<_>) = doubts.partition(|(_, is_past_limit)| *is_past_limit);
    let lines = |doubts: Vec<(String, bool)>| abridged(doubts.into_iter().map(|(words, _)| among(words)));
    lines(past).into_iter().for_each(|line| node.worsen(State::Untested, line));
    node.odd.extend(lines(within));

    // A node's own GPUs show one that is slow, but not that all are.
    let is_measured = *has_compared_speeds || (!slow.is_empty() && measure.nodes > 1);
    if max_slowdown.is_some() && !is_measured && node.state == State::Pass {
        let reason = "--max-slowdown is given, and it has no bandwidth to hold against a baseline, or against like nodes \
                      with three GPUs in all";
        node.worsen(State::Untested, reason.to_owned());
    }
    // A copy that fails under a waiver has no speed.
    let untimed = measure.timed.saturating_sub(bandwidth.len());
    if max_slowdown.is_some() && untimed > 0 && node.state == State::Pass {
        let reason =
            format!("--max-slowdown is given, and it has no speed for {untimed} of the copies that like nodes timed");
        node.worsen(State::Untested, reason);
    }
    slow.retain(|speed| speed.slowdown.is_some());
    slow.sort_by(|one, other| other.slowdown.unwrap_or(0.0).total_cmp(&one.slowdown.unwrap_or(0.0)));
    if let Some(limit) = max_slowdown.filter(|_| slow.first().is_some_and(|worst| worst.slowdown > max_slowdown)) {
        node.worsen(State::Fail, format!("it is over {limit}% slower than like nodes"));
    }
    node.slow.extend(abridged(slow.iter().map(|speed| among(speed.to_string()))));
}
