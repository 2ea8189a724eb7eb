//! Folds outcomes into a report, in constant memory.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use super::kinship::Kinship;
use super::model::SCHEMA_VERSION;
use super::*;
use crate::case::{Case, Memory, Peer, Side};
use crate::gpu::{Observation, Standing};
use crate::machine::{Gpu, Host};
use crate::run::{Backend, Job, Listed, Outcome, Start, Stopped};
use crate::text::{counted, digest};
use crate::verify::Failure;

/// The most failures that a report lists.
const LISTED_FAILURES: usize = 500;
/// The most different reasons of each kind that are told apart.
const REASONS: usize = 200;

pub struct Ledger<'a> {
    job: &'a Job,
    report: Report,
    /// The GPUs on each of which something must pass.
    required: Vec<Gpu>,
    /// The digest of each group.
    digests: Vec<u64>,
    pairs: BTreeMap<(Gpu, Gpu, &'static str), Counts>,
    observations: BTreeMap<Observation, u64>,
    not_run: Vec<Reason>,
    kinship: Kinship,
    /// The first case of each kind of failure, and its place among the listed failures.
    firsts: Vec<(Case, usize)>,
    shrunk: Vec<Shrunk>,
}

impl Counts {
    fn add(&mut self, standing: &Standing) {
        match standing {
            Standing::Passed => self.passed += 1,
            Standing::Failed(_) => self.failed += 1,
            Standing::Skipped(_) => self.skipped += 1,
            Standing::NotRun(_) => self.not_run += 1,
        }
    }

    /// Counts a case by how it ended on some of its lanes, given as bits.
    ///
    /// A lane that failed on another GPU or pair says nothing about this one, either way.
    fn add_lanes(&mut self, outcome: &Outcome, lanes: u64, is_blamed: bool) {
        match &outcome.standing {
            _ if outcome.failed & lanes != 0 => self.failed += u64::from(is_blamed),
            _ if outcome.passed & lanes == lanes => self.passed += 1,
            Standing::Skipped(_) => self.skipped += 1,
            _ => self.not_run += 1,
        }
    }
}

fn note(reasons: &mut Vec<Reason>, reason: &str, id: &str) {
    let reason = if reasons.len() < REASONS || reasons.iter().any(|known| known.reason == reason) {
        reason
    } else {
        "other reasons"
    };
    match reasons.iter_mut().find(|known| known.reason == reason) {
        Some(known) => known.cases += 1,
        None => reasons.push(Reason { reason: reason.to_owned(), cases: 1, example: id.to_owned() }),
    }
}

impl<'a> Ledger<'a> {
    pub fn new(job: &'a Job, host: Host) -> Ledger<'a> {
        let report = Report {
            schema_version: SCHEMA_VERSION,
            copycheck_version: env!("CARGO_PKG_VERSION").to_owned(),
            backend: if job.backend == Backend::Sim { Backend::Sim } else { Backend::Cuda },
            level: (job.cases.is_empty() && job.duration.is_none()).then_some(job.level),
            seed: job.seed,
            injected: job.inject.as_ref().map(ToString::to_string),
            expected_gpus: job.expect_gpus,
            host,
            ..Report::default()
        };
        let (pairs, observations) = (BTreeMap::new(), BTreeMap::new());
        Ledger {
            job,
            report,
            required: Vec::new(),
            digests: Vec::new(),
            pairs,
            observations,
            not_run: Vec::new(),
            kinship: Kinship::default(),
            firsts: Vec::new(),
            shrunk: Vec::new(),
        }
    }

    pub fn started(&mut self, Start { backend, facts }: &Start) {
        self.report.backend = *backend;
        self.report.api_version = Some(facts.api_version);
        self.report.gpus.extend(facts.gpus.iter().map(|gpu| {
            let (name, uuid, pci) = (gpu.name.clone(), gpu.uuid.clone(), gpu.pci.clone());
            GpuResult { ordinal: gpu.ordinal.0, name, uuid, pci, ..GpuResult::default() }
        }));
    }

    /// The run cannot pass unless a case passes on each of these.
    pub fn require(&mut self, gpus: &[Gpu]) {
        self.required = gpus.to_vec();
    }

    /// Notes something that rules out a pass.
    pub fn problem(&mut self, problem: impl Into<String>) {
        self.report.problems.push(problem.into());
    }

    pub fn totals(&self) -> &Totals {
        &self.report.totals
    }

    pub fn record(&mut self, group: &str, Listed { id, case }: &Listed, outcome: Outcome) {
        let groups = &mut self.report.groups;
        let place = groups.iter().rposition(|known| known.name == group).unwrap_or_else(|| {
            groups.push(Group { name: group.to_owned(), ..Group::default() });
            self.digests.push(0);
            groups.len() - 1
        });
        groups[place].planned += 1;
        groups[place].counts.add(&outcome.standing);
        self.digests[place] = self.digests[place].wrapping_add(digest(id));
        self.record_gpus(case, &outcome);

        let totals = &mut self.report.totals;
        totals.planned += 1;
        totals.bytes_verified += outcome.bytes;
        outcome
            .observations
            .into_iter()
            .for_each(|observation| *self.observations.entry(observation).or_default() += 1);
        match outcome.standing {
            Standing::Passed => {
                totals.passed += 1;
                self.kinship.pass(case);
                totals.host_checked += u64::from(outcome.is_host_checked);
            }
            Standing::Skipped(reason) => {
                totals.skipped += 1;
                note(&mut self.report.skips, &reason, id);
            }
            Standing::NotRun(reason) => {
                totals.not_run += 1;
                note(&mut self.not_run, &reason, id);
            }
            Standing::Failed(failure) => {
                totals.failed += 1;
                let gpu = case.seats().get(failure.lane as usize).map_or(0, |seat| seat.gpu.0);
                let (failure, listed) = (Failure { case: id.clone(), gpu, ..*failure }, self.report.failures.len());
                let is_first = self.kinship.fail(case, &failure, outcome.failed.count_ones(), &self.report.host);
                self.firsts.extend(is_first.then(|| (case.clone(), listed)));
                if is_first || listed < LISTED_FAILURES {
                    self.report
                        .failures
                        .push(Failure { replay: replay::command(self.job, self.report.backend, case), ..failure });
                }
            }
        }
    }

    /// The first failure of each kind, with its case.
    pub fn firsts(&self) -> Vec<(Case, Failure)> {
        self.firsts.iter().map(|(case, place)| (case.clone(), self.report.failures[*place].clone())).collect()
    }

    /// Notes what came of shrinking the next of [`Ledger::firsts`].
    pub fn shrunk(&mut self, shrunk: Shrunk, smallest: Option<&Case>) {
        let replay = smallest.map(|case| replay::command(self.job, self.report.backend, case));
        self.shrunk.push(Shrunk { smallest: smallest.map(Case::to_string), replay, ..shrunk });
    }

    fn record_gpus(&mut self, case: &Case, outcome: &Outcome) {
        let seats = case.seats();
        // The lanes that touch each GPU and each ordered pair, as bits.
        let (mut gpus, mut pairs) = (BTreeMap::<Gpu, u64>::new(), BTreeMap::<_, u64>::new());
        for (lane, &seat) in seats.iter().enumerate() {
            *gpus.entry(seat.gpu).or_default() |= 1 << lane;
            for far in case.far_seats(seat) {
                *gpus.entry(far.gpu).or_default() |= 1 << lane;
                let gpu = |memory: &Memory| if memory.side == Side::Far { far.gpu } else { seat.gpu };
                let on_gpus = || case.memories.iter().enumerate().filter(|(_, memory)| !memory.kind.is_host());
                for ((first, from), (second, to)) in
                    on_gpus().zip(on_gpus().skip(1)).filter(|(from, to)| from.1.side != to.1.side)
                {
                    let access = if second == first + 1 { case.access.into() } else { "host" };
                    *pairs.entry((gpu(from), gpu(to), access)).or_default() |= 1 << lane;
                }
            }
        }
        for (gpu, lanes) in gpus {
            let result = &mut self.report.gpus[gpu.0 as usize];
            let has_failed_lane =
                seats.iter().enumerate().any(|(lane, seat)| seat.gpu == gpu && outcome.failed >> lane & 1 == 1);
            let is_blamed = match outcome.failed_pairs.len() == outcome.failed.count_ones() as usize {
                true => outcome.failed_pairs.as_flattened().contains(&gpu.0),
                false => has_failed_lane || case.peer == Peer::Gpu(gpu),
            };
            result.counts.add_lanes(outcome, lanes, is_blamed);
            if (outcome.passed | outcome.failed) & lanes != 0 {
                result.lanes = result.lanes.max(seats.iter().filter(|seat| seat.gpu == gpu).count() as u32);
            }
        }
        for (pair @ (from, to, _), lanes) in pairs {
            self.pairs.entry(pair).or_default().add_lanes(
                outcome,
                lanes,
                outcome.failed_pairs.contains(&[from.0, to.0]),
            );
        }
    }

    /// `ending` says whether every selected case was reached, or why the run stopped.
    pub fn close(mut self, ending: Result<bool, Stopped>, elapsed: Duration) -> Report {
        match ending {
            Ok(is_complete) => self.report.complete = is_complete,
            Err(Stopped::Unusable(problem)) => self.problem(problem),
            Err(Stopped::Interrupted) => self.report.interrupted = true,
        }
        let Ledger { mut report, required, digests, pairs, observations, not_run, kinship, shrunk, .. } = self;
        report.failure_kinds = kinship.kinds(report.gpus.iter().filter(|gpu| gpu.lanes > 0).count());
        for (kind, shrunk) in report.failure_kinds.iter_mut().zip(shrunk) {
            kind.shrunk = Some(shrunk);
        }
        let untested = |Reason { reason, cases, .. }| format!("{} did not run: {reason}", counted(cases, "case"));
        report.problems.extend(not_run.into_iter().map(untested));
        let idle = |gpu: &&GpuResult| gpu.counts.passed + gpu.counts.failed + gpu.counts.not_run == 0;
        let required: BTreeSet<u32> = required.iter().map(|gpu| gpu.0).collect();
        if report.complete && report.totals.skipped == report.totals.planned {
            report.problems.push("every selected case was skipped, so nothing was tested".to_owned());
        } else if report.complete {
            let idle = report.gpus.iter().filter(idle).filter(|gpu| required.contains(&gpu.ordinal));
            let problem = |gpu: &GpuResult| {
                format!("nothing ran on GPU {}; select more cases, or leave it out with --devices", gpu.ordinal)
            };
            report.problems.extend(idle.map(problem).collect::<Vec<_>>());
        }

        report.groups.iter_mut().zip(digests).for_each(|(group, digest)| group.digest = format!("{digest:016x}"));
        let pair = |((from, to, access), counts): ((Gpu, Gpu, &str), _)| Pair {
            from: from.0,
            to: to.0,
            access: access.to_owned(),
            counts,
        };
        report.pairs = pairs.into_iter().map(pair).collect();
        let observed = |(Observation { subject, behaviour }, cases)| Observed { subject, behaviour, cases };
        report.observations = observations.into_iter().map(observed).collect();
        report.elapsed_s = elapsed.as_millis() as f64 / 1000.0;
        report.verdict = report.earned_verdict();
        report
    }
}
