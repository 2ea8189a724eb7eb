//! A window: consecutive cases that each lane queues together, so that one wait for the GPU serves them all.
//!
//! A *lane* is a thread with its own CUDA context.

use std::collections::BTreeMap;
use std::iter::Peekable;

use bytesize::ByteSize;

use super::{ListedCase, Setup, SweepCaps};
use crate::case::{Case, Order, Peer, Sweep};
use crate::gpu::{ArenaSizes, RESULT_SLOTS};
use crate::machine::{Facts, Gpu};
use crate::plan::{Plan, PlanInputs, lower};
use crate::sequence::PreparedSequence;
use crate::text::digest;
use crate::verify::pattern::mix;
use crate::verify::{Origin, Role};

/// Besides the first case of each window, the host checks the bytes of one case in this many.
const HOST_SAMPLE_INTERVAL: u64 = 16;
/// The largest memory that the host checks as such a sample.
pub const HOST_SAMPLE_BYTES: u64 = 1 << 20;
/// The most kernel results that the checks of one memory need, besides one for each mip level.
const RESULTS_PER_MEMORY: u64 = 6;

/// The cases of one window, and what their data is drawn from.
pub struct Window {
    pub cases: Vec<ListedCase>,
    pub seed: u64,
    pub attempt: u64,
    /// The largest memory that there is room on the host to download as a sample.
    pub max_sample_bytes: u64,
    pub sweep_caps: SweepCaps,
}

/// What one lane runs for a window.
pub enum LaneWork {
    /// A plan for each case.
    Plans(Vec<Plan>),
    /// A sequence has a window to itself, but for a load that comes before it.
    Sequence { sequence: Box<PreparedSequence>, load: Option<Plan> },
    /// A sweep has a window to itself. Its plan depends on what is free when it starts.
    Sweep(Sweep),
}

impl Window {
    /// One lane's plan for the case at `index`. Each `retry` carries other data.
    pub fn plan(&self, facts: &Facts, lane: u32, index: usize, retry: usize) -> Plan {
        let ListedCase { id, case } = &self.cases[index];
        let digest = digest(id);
        // A load is too large to be a sample, so the case after it counts as the first.
        let is_first = index <= usize::from(self.cases[0].case.load);
        let is_sampled = is_first || is_host_sample(digest);
        let host_check_limit = if is_sampled { HOST_SAMPLE_BYTES.min(self.max_sample_bytes) } else { 0 };
        let inputs = PlanInputs::new(case, digest, facts, lane, self.seed, self.attempt, retry);
        lower(case, &PlanInputs { host_check_limit, ..inputs })
    }

    /// One lane's work for the first try of every case.
    pub fn plans(&self, facts: &Facts, lane: u32) -> LaneWork {
        if let Some(sweep) = self.cases[0].case.sweep {
            return LaneWork::Sweep(sweep);
        }
        if let [before @ .., ListedCase { id, case }] = &self.cases[..]
            && let Some(sequence) = &case.sequence
        {
            let key = Origin::new(self.seed, digest(id), lane, self.attempt).key(Role::Data(0), |_| true);
            let contexts = if case.peer == Peer::None { 1 } else { 2 };
            let sequence = Box::new(PreparedSequence::new(&sequence.in_context(case.context), contexts, key));
            let load = (!before.is_empty()).then(|| self.plan(facts, lane, 0, 0));
            return LaneWork::Sequence { sequence, load };
        }
        LaneWork::Plans((0..self.cases.len()).map(|index| self.plan(facts, lane, index, 0)).collect())
    }
}

/// Whether the host checks the case whose ID has this digest.
fn is_host_sample(digest: u64) -> bool {
    // IDs that differ only at their end share most bits of their digests. Unmixed, such cases would be chosen in runs.
    mix(digest).is_multiple_of(HOST_SAMPLE_INTERVAL)
}

/// What the cases of one window may take in all.
pub struct WindowLimits {
    pub arenas: ArenaSizes,
    pub max_cases: u32,
    /// The value of `--max-memory`.
    pub max_memory: Option<u64>,
    /// The free memory of each GPU that the cases use.
    pub free_memory: BTreeMap<Gpu, u64>,
}

/// The next cases of a batch.
pub struct NextCases {
    pub cases: Vec<ListedCase>,
    /// Why they cannot run, if they cannot.
    pub not_run_reason: Option<String>,
}

impl WindowLimits {
    /// Takes as many cases as fit in one window, or else the one case for which a GPU is too full.
    pub fn take(&self, cases: &mut Peekable<impl Iterator<Item = ListedCase>>) -> Option<NextCases> {
        let first = cases.next()?;
        let not_run_reason = self.memory_shortage(&first.case);
        let mut room = Room {
            device_bytes: self.arenas.device,
            host_bytes: self.arenas.host,
            results: RESULT_SLOTS,
            cases: self.max_cases.into(),
        };
        let has_load = first.case.load && not_run_reason.is_none() && room.reserve_for_load(&first.case);
        let can_share = has_load || (not_run_reason.is_none() && room.reserve(&first.case));
        let is_sequence_that_fits = |next: &ListedCase| {
            next.case.sequence.is_some() && next.case.peer == Peer::None && self.fit_together(&first.case, &next.case)
        };
        let sequence = if has_load { cases.next_if(is_sequence_that_fits) } else { None };
        let mut taken = vec![first];
        if let Some(sequence) = sequence {
            taken.push(sequence);
        } else if can_share {
            let mut fits = |next: &ListedCase| room.reserve(&next.case) && self.memory_shortage(&next.case).is_none();
            while let Some(next) = cases.next_if(&mut fits) {
                taken.push(next);
            }
        }
        Some(NextCases { cases: taken, not_run_reason })
    }

    /// Whether each GPU has room for both at once. Unlike small cases, a sequence is not bounded by the arenas.
    fn fit_together(&self, load: &Case, sequence: &Case) -> bool {
        let cap = self.max_memory.map_or(u64::MAX, Setup::share_for_cases);
        load.gpus.iter().all(|&gpu| {
            let needed = load.footprint().on(load, gpu) + sequence.footprint().on(sequence, gpu);
            needed <= cap && self.free_memory.get(&gpu).is_none_or(|&free| needed <= usable_part(free))
        })
    }

    /// Names a GPU on which the case would take more than nine tenths of the free memory.
    fn memory_shortage(&self, case: &Case) -> Option<String> {
        let footprint = case.footprint();
        let (gpu, free) = self.free_memory.iter().find(|&(&gpu, &free)| footprint.on(case, gpu) > usable_part(free))?;
        let whole_mebibytes = ByteSize::mib(free >> 20);
        Some(format!(
            "GPU {gpu} is too full for some cases, with {whole_mebibytes} free; find what holds its memory with \
             `nvidia-smi`, or skip them with --max-memory"
        ))
    }
}

/// The part of a GPU's free memory that cases may take.
fn usable_part(free: u64) -> u64 {
    free / 10 * 9
}

/// What is still free in a window that is being filled.
struct Room {
    device_bytes: u64,
    host_bytes: u64,
    results: u64,
    cases: u64,
}

impl Room {
    /// Takes the result slots for a load, which allocates its own memory. Says whether other cases can join it.
    fn reserve_for_load(&mut self, load: &Case) -> bool {
        let has_room = self.cases > 1 && results_of(load) < self.results;
        if has_room {
            self.results -= results_of(load);
            self.cases -= 1;
        }
        has_room
    }

    /// Takes what the case needs, and says whether it fitted.
    fn reserve(&mut self, case: &Case) -> bool {
        let footprint = case.footprint();
        let results = results_of(case);
        let fits = !must_run_alone(case)
            && !case.load
            && footprint.near <= self.device_bytes
            && footprint.host <= self.host_bytes
            && results <= self.results
            && self.cases > 0;
        if fits {
            self.device_bytes -= footprint.near;
            self.host_bytes -= footprint.host;
            self.results -= results;
            self.cases -= 1;
        }
        fits
    }
}

/// The most kernel results that a case needs between two waits.
pub(super) fn results_of(case: &Case) -> u64 {
    case.memories.iter().map(|memory| RESULTS_PER_MEMORY + u64::from(memory.mips)).sum()
}

/// These cases time their calls, switch peer access that other cases would see, watch the free memory, or wait in
/// their own ways.
pub(super) fn must_run_alone(case: &Case) -> bool {
    case.sequence.is_some()
        || case.sweep.is_some()
        || case.order != Order::None
        || case.timed > 0
        || case.peer != Peer::None
        || case.is_long_loop()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn samples_are_spread_evenly_over_cases_that_differ_only_in_their_salt() {
        let is_sample = |salt: &u64| is_host_sample(digest(&format!("extent=128x128,gpus=0,salt={salt}")));
        for first_salt in (0..20_000).step_by(1000) {
            let samples = (first_salt..first_salt + 1000).filter(is_sample).count();
            assert!((35..=90).contains(&samples), "{samples} of the 1,000 cases from salt {first_salt}");
        }
    }
}
