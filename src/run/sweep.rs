//! Runs a memory sweep on one lane: decides how much to hold, and runs ordinary cases beside it.
//!
//! The size depends on what is free at that moment, so the lane lowers the plan itself. The ordinary cases are further
//! tasks of the same window. They allocate after the sweep has, and nothing is freed until all have ended.
#![allow(unsafe_code)]

use bytesize::{ByteSize, MIB};

use super::window::{HOST_SAMPLE_BYTES, Window, must_run_alone, results_of};
use super::{ListedCase, Setup};
use crate::case::{Case, Legality, Sweep};
use crate::driver::CallError;
use crate::gpu::{
    Barrier, Blame, CaseStatus, Context, Lane, LaneResult, Participant, RESULT_SLOTS, Swept, Task, WindowError,
};
use crate::machine::{Facts, GpuFacts};
use crate::matrix::pressure_cases;
use crate::plan::{Plan, PlanInputs, Stage, lower};
use crate::text::digest;
use crate::verify::{Cause, Failure};

/// A simulated GPU's memory is the host's, and its processor does the work, so a sweep there has only this much.
const SIMULATED_BYTES: u64 = 32 * MIB;
/// What a sweep tries to hold in turn, in eighths of its size, if the driver runs out of memory.
const EIGHTHS_TO_TRY: [u64; 3] = [8, 7, 6];

/// The caps on the memory that is available to a sweep.
#[derive(Clone, Copy, Debug, Default)]
pub struct SweepCaps {
    /// On each GPU.
    device: Option<u64>,
    /// On the host, for all lanes together.
    host: u64,
}

impl SweepCaps {
    pub fn new(setup: &Setup, is_simulated: bool) -> SweepCaps {
        let caps = [setup.max_memory.map(Setup::share_for_cases), is_simulated.then_some(SIMULATED_BYTES)];
        SweepCaps { device: caps.into_iter().flatten().min(), host: Setup::share_for_cases(setup.max_host_memory) }
    }

    /// The memory of which a sweep takes its share, on one of `gpu_count` GPUs.
    pub fn available(&self, gpu: &GpuFacts, free: u64, gpu_count: usize) -> u64 {
        // Such a GPU counts the host's page cache as used, so its free memory says little.
        let room = if gpu.features.shares_host_memory {
            (gpu.total_memory / 2).min(self.host / gpu_count as u64)
        } else {
            free
        };
        room.min(self.device.unwrap_or(u64::MAX))
    }
}

/// One lane's part of a sweep, whose case is the only one of its window.
pub struct LaneSweep<'a> {
    pub window: &'a Window,
    pub facts: &'a Facts,
    pub sweep: Sweep,
    /// The lane's number in the case.
    pub number: u32,
}

impl LaneSweep<'_> {
    /// # Safety
    ///
    /// `contexts` must be as [`Lane::run`] asks.
    pub unsafe fn run(
        &self,
        lane: &mut Lane,
        contexts: &[Context],
        participant: Participant,
    ) -> Result<LaneResult, WindowError> {
        let case = &self.window.cases[0].case;
        let gpu = &self.facts.gpus[lane.context().context_id.gpu.0 as usize];
        let free = match lane.free_memory() {
            Ok(free) => free,
            Err(error) => return failure_to_measure(error, gpu),
        };
        // The lanes of a GPU divide what was free before any of them allocated.
        lane.wait_for_other_lanes(&participant);
        let lanes_here = case.lanes_on_gpu_of(self.number);
        let caps = self.window.sweep_caps;
        let available = caps.available(gpu, free, case.gpus.len());
        let wanted = self.sweep.bytes_of(available);
        let wanted_if_half_free = self.sweep.bytes_of(caps.available(gpu, gpu.total_memory / 2, case.gpus.len()));
        let too_full = (wanted < wanted_if_half_free).then(|| too_full(gpu, free));
        if wanted / lanes_here / 8 * EIGHTHS_TO_TRY[2] < Sweep::MIN_BYTES {
            let reason = "a sweep needs more memory than its keys, --max-memory or --max-host-memory allow";
            return Ok(too_full.unwrap_or(CaseStatus::Skipped(reason.to_owned())).into());
        }

        let pressure = self.cases_that_fit((available - wanted) / lanes_here, caps.host / u64::from(case.lanes));
        let mut participant = Some(participant);
        // A later try could get memory that another lane of this GPU has swept and freed, which would count twice.
        let tries = if lanes_here == 1 { &EIGHTHS_TO_TRY[..] } else { &EIGHTHS_TO_TRY[..1] };
        for (retry, eighths) in tries.iter().enumerate() {
            let bytes = wanted / lanes_here / 8 * eighths;
            let plans = self.plans(bytes, &pressure, retry);
            let cases = self.window.cases.iter().chain(&pressure);
            let tasks: Vec<Task> =
                cases.zip(&plans).map(|(listed, plan)| Task { case: Some(&listed.case), plan }).collect();
            let alone = Barrier::new(1);
            let participant = participant.take().unwrap_or_else(|| alone.join());
            // SAFETY: the plans are lowered from valid cases, and the caller vouches for the contexts.
            let results = unsafe { lane.run(&tasks, contexts, participant) }.map_err(as_error_of_sweep)?;
            let has_failed = results.iter().any(|result| matches!(result.case_status, CaseStatus::Failed(_)));
            // The lane's own arenas can take all that the sweep leaves. So the last try needs only the sweep's blocks.
            let must_fit = if retry + 1 == tries.len() { &results[..1] } else { &results[..] };
            if !has_failed && must_fit.iter().any(|result| result.ran_out_of_memory) {
                continue;
            }
            let swept = Swept { gpu: gpu.ordinal.0, bytes: Sweep::held_bytes(bytes), cases: 0 };
            let mut result = combine(results, &pressure, swept);
            if result.case_status == CaseStatus::Passed {
                result.case_status = too_full.unwrap_or(CaseStatus::Passed);
            }
            return Ok(result);
        }
        let least_tried = if lanes_here == 1 { "even three quarters of its memory" } else { "its memory" };
        Ok(CaseStatus::NotRun(format!(
            "on GPU {}, the sweep could not allocate {least_tried}, though that had been free; \
             find what took it with `nvidia-smi`, or sweep less with --max-memory",
            gpu.ordinal
        ))
        .into())
    }

    /// The ordinary cases that this machine can run, and that fit together in what the sweep leaves.
    fn cases_that_fit(&self, mut device_room: u64, mut host_room: u64) -> Vec<ListedCase> {
        let mut cases = pressure_cases(&self.window.cases[0].case, self.sweep.pressure, self.facts, self.window.seed);
        // The sweep itself needs far fewer than the other half.
        let mut result_room = RESULT_SLOTS / 2;
        cases.retain(|case| {
            let footprint = case.footprint();
            let fits = footprint.near <= device_room && footprint.host <= host_room && results_of(case) <= result_room;
            let is_kept = fits && !must_run_alone(case) && case.legality(self.facts) == Legality::Legal;
            if is_kept {
                device_room -= footprint.near;
                host_room -= footprint.host;
                result_room -= results_of(case);
            }
            is_kept
        });
        cases.into_iter().map(ListedCase::from).collect()
    }

    /// The sweep of `bytes`, and then the ordinary cases. Each `retry` carries other data.
    fn plans(&self, bytes: u64, pressure: &[ListedCase], retry: usize) -> Vec<Plan> {
        let Window { cases, seed, attempt, max_sample_bytes, .. } = self.window;
        let sweep = &cases[0];
        let plan = |case: &Case, digest: u64| {
            let inputs = PlanInputs {
                sweep_bytes: bytes,
                host_check_limit: HOST_SAMPLE_BYTES.min(*max_sample_bytes),
                ..PlanInputs::new(case, digest, self.facts, self.number, *seed, *attempt, retry)
            };
            lower(case, &inputs)
        };
        let mut plans = vec![plan(&sweep.case, digest(&sweep.id))];
        // Another sweep of the same run has the same ordinary cases, which must not have the same data.
        plans.extend(pressure.iter().map(|listed| plan(&listed.case, digest(&listed.id) ^ digest(&sweep.id))));
        plans
    }
}

/// The window has only the sweep, so it answers for the calls of the ordinary cases too.
fn as_error_of_sweep(error: WindowError) -> WindowError {
    let is_of_ordinary_case = error.task.is_some_and(|task| task > 0);
    if is_of_ordinary_case { WindowError { task: Some(0), stage: Stage::Sweep, ..error } } else { error }
}

fn failure_to_measure(error: CallError, gpu: &GpuFacts) -> Result<LaneResult, WindowError> {
    let blame = Blame::on(gpu.ordinal);
    if error.status.is_sticky() {
        return Err(WindowError::new(error, Stage::Setup, blame, Some(0)));
    }
    let failure = blame.assign(Stage::Setup.locate(Failure::of_call(Cause::DriverError, error), None));
    Ok(CaseStatus::Failed(Box::new(failure)).into())
}

/// The status of a sweep that found nothing wrong, on a GPU of which less than half was free.
fn too_full(gpu: &GpuFacts, free: u64) -> CaseStatus {
    CaseStatus::NotRun(format!(
        "GPU {} is too full for a sweep, with {} free; find what holds its memory with `nvidia-smi`, or ask for \
         less with --max-memory",
        gpu.ordinal,
        ByteSize::mib(free >> 20)
    ))
}

/// Folds the results of the ordinary cases into that of the sweep, which comes first.
fn combine(mut results: Vec<LaneResult>, pressure: &[ListedCase], mut swept: Swept) -> LaneResult {
    let mut combined = results.remove(0);
    let is_memory_right = combined.case_status == CaseStatus::Passed;
    for (result, listed) in results.into_iter().zip(pressure) {
        combined.bytes_verified += result.bytes_verified;
        combined.is_host_checked |= result.is_host_checked;
        let mut status = result.case_status;
        match &mut status {
            CaseStatus::Passed => swept.cases += 1,
            // What the driver declines, or has no room for, is left out of the count, and the sweep stands without it.
            CaseStatus::Skipped(_) => continue,
            CaseStatus::NotRun(_) if result.ran_out_of_memory => continue,
            CaseStatus::NotRun(_) => {}
            CaseStatus::Failed(failure) => {
                // The number of a leg would be read as one of the sweep's.
                failure.leg = None;
                let held = ByteSize(swept.bytes);
                failure.notes.push(format!("this is of the case {}, which ran while the sweep held {held}", listed.id));
            }
        }
        if status.severity() > combined.case_status.severity() {
            combined.case_status = status;
        }
    }
    LaneResult { swept: is_memory_right.then_some(swept), ..combined }
}
