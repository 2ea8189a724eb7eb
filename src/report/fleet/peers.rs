//! Holds nodes against their like: groups them, and finds the odd and the slow ones.

use std::collections::BTreeMap;

use super::entry::{Entry, abridged};
use super::{NodeGroup, State};
use crate::report::diff::Speed;
use crate::report::{Bandwidth, Counts, Pair};
use crate::run::Backend;

/// Among fewer nodes or GPUs than this, none is the odd one out.
const QUORUM: usize = 3;

fn sort_by<K: Ord>(entries: &mut [Entry], key: impl Fn(&Entry) -> K) -> BTreeMap<K, Vec<&mut Entry>> {
    let mut sorted = BTreeMap::<_, Vec<_>>::new();
    entries.iter_mut().for_each(|entry| sorted.entry(key(entry)).or_default().push(entry));
    sorted
}

/// Notes where a node differs from more than half of the nodes with its kind of GPU.
pub fn find_odd(entries: &mut [Entry]) {
    for like in sort_by(entries, |entry| entry.model.clone()).into_values() {
        let mut votes = BTreeMap::<&String, BTreeMap<&String, usize>>::new();
        for (name, value) in like.iter().flat_map(|entry| &entry.traits) {
            *votes.entry(name).or_default().entry(value).or_default() += 1;
        }
        let majority = |(name, values): (&String, BTreeMap<&String, usize>)| {
            let voters: usize = values.values().sum();
            let (value, _) = values.into_iter().find(|(_, count)| voters >= QUORUM && 2 * count > voters)?;
            Some((name.clone(), value.clone()))
        };
        let usual: Vec<(String, String)> = votes.into_iter().filter_map(majority).collect();
        for Entry { traits, node, .. } in like {
            let differs = |(name, usual): &(String, String)| {
                let own = traits.get(name).filter(|own| *own != usual)?;
                // Much else follows from these, so they come first.
                let is_minor = !["GPUs tested", "driver", "link"].contains(&name.as_str());
                Some((is_minor, format!("{name}: {own}, where most have {usual}")))
            };
            let mut lines: Vec<_> = usual.iter().filter_map(differs).collect();
            lines.sort();
            node.odd.extend(abridged(lines.into_iter().map(|(_, line)| line)));
        }
    }

    // Every simulator has the same UUIDs.
    let mut owners = BTreeMap::<String, String>::new();
    for Entry { uuids, node, .. } in entries.iter_mut().filter(|entry| entry.backend == Backend::Cuda) {
        let taken = uuids.iter().find_map(|uuid| Some((uuid, owners.get(uuid)?)));
        node.odd.extend(taken.map(|(uuid, owner)| format!("{uuid} is also in the report of {owner}")));
        uuids.iter().for_each(|uuid| _ = owners.entry(uuid.clone()).or_insert_with(|| node.name.clone()));
    }
}

/// What the GPUs of some nodes usually reach.
struct Usual {
    speeds: Vec<Bandwidth>,
    /// How many of the nodes timed anything.
    nodes: usize,
}

/// The groups, the largest first. Notes each GPU that is slower than its like.
pub fn group(entries: &mut [Entry], max_slowdown: Option<f64>) -> Vec<NodeGroup> {
    let sorted = sort_by(entries, |entry| (entry.hardware.clone(), entry.driver.clone()));
    let usuals: Vec<_> = sorted.iter().map(|((hardware, _), members)| (hardware.clone(), Usual::of(members))).collect();
    let mut groups = Vec::new();
    for (((hardware, driver), members), (_, usual)) in sorted.into_iter().zip(&usuals) {
        let (mut pairs, mut cells) = (BTreeMap::<_, Counts>::new(), BTreeMap::<_, Counts>::new());
        for entry in &members {
            entry
                .pairs
                .iter()
                .for_each(|pair| *pairs.entry((pair.from, pair.to, pair.access.clone())).or_default() += pair.counts);
            entry.cells.iter().for_each(|(name, counts)| *cells.entry(name.clone()).or_default() += *counts);
        }
        // The first nodes on a new driver must not be their own measure, nor a few fast ones that of the many.
        let like = usuals.iter().filter(|(other, _)| *other == hardware).map(|(_, other)| other);
        let measure = Usual::best(like.filter(|other| usual.nodes < QUORUM || other.nodes >= usual.nodes));
        let nodes = members.iter().map(|entry| entry.node.name.clone()).collect();
        members.into_iter().for_each(|entry| note_slow(entry, &measure, max_slowdown));
        groups.push(NodeGroup {
            hardware,
            driver,
            nodes,
            bandwidth: usual.speeds.clone(),
            pairs: pairs.into_iter().map(|((from, to, access), counts)| Pair { from, to, access, counts }).collect(),
            cells: cells.into_iter().collect(),
        });
    }
    groups.sort_by_key(|group| std::cmp::Reverse(group.nodes.len()));
    groups
}

impl Usual {
    fn of(members: &[&mut Entry]) -> Usual {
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
        let nodes = members.iter().filter(|entry| !entry.bandwidth.is_empty()).count();
        Usual { speeds: kinds.into_values().map(usual).collect(), nodes }
    }

    /// For each kind of copy, the fastest of some groups. Their nodes and GPUs count together.
    fn best<'a>(groups: impl Iterator<Item = &'a Usual>) -> Usual {
        let (mut kinds, mut nodes) = (BTreeMap::<_, Bandwidth>::new(), 0);
        for group in groups {
            nodes += group.nodes;
            for speed in &group.speeds {
                let best = kinds.entry((&speed.kind, speed.bytes)).or_default();
                let faster = if speed.median_gb_s >= best.median_gb_s { speed } else { &*best };
                *best = Bandwidth { samples: best.samples + speed.samples, ..faster.clone() };
            }
        }
        Usual { speeds: kinds.into_values().collect(), nodes }
    }
}

fn note_slow(Entry { bandwidth, node, has_compared_speeds, .. }: &mut Entry, usual: &Usual, max_slowdown: Option<f64>) {
    let usual_for = |own: &Bandwidth| {
        let usual = usual.speeds.iter().find(|usual| (&usual.kind, usual.bytes) == (&own.kind, own.bytes))?;
        // The slow GPUs themselves widen the lower quartile, and must not pass for noise.
        (usual.samples as usize >= QUORUM).then(|| Bandwidth { low_gb_s: usual.median_gb_s, ..usual.clone() })
    };
    let mut slow: Vec<Speed> =
        bandwidth.iter().filter_map(|own| Some(Speed::of(&usual_for(own)?, own, bandwidth))).collect();
    node.note_doubts(&slow, max_slowdown, |doubt| format!("among like GPUs, {doubt}"));
    // A node's own GPUs show one that is slow, but not that all are.
    let is_measured = *has_compared_speeds || (!slow.is_empty() && usual.nodes > 1);
    if max_slowdown.is_some() && !is_measured && node.state == State::Pass {
        let reason = "--max-slowdown is given, and it has no bandwidth to hold against a baseline, or against like nodes \
                      with three GPUs in all";
        node.worsen(State::Untested, reason.to_owned());
    }
    slow.retain(|speed| speed.slowdown.is_some());
    slow.sort_by(|one, other| other.slowdown.unwrap_or(0.0).total_cmp(&one.slowdown.unwrap_or(0.0)));
    if let Some(limit) = max_slowdown.filter(|_| slow.first().is_some_and(|worst| worst.slowdown > max_slowdown)) {
        node.worsen(State::Fail, format!("it is over {limit}% slower than like nodes"));
    }
    node.slow.extend(abridged(slow.iter().map(|speed| format!("among like GPUs, {speed}"))));
}
