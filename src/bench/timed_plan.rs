//! Times a case by running the same plan as `run` does, with CUDA events recorded between its steps.
//!
//! The case repeats its round trip for several rounds. The first round allocates and warms up, and is not timed.
#![allow(unsafe_code)]

use itertools::Itertools;

use super::NotMeasured;
use super::arithmetic::median;
use super::lane::{BenchLane, MemoryNeeded};
use crate::case::{Case, Legality};
use crate::gpu::{Barrier, CopyTiming, Task};
use crate::plan::{Check, Plan, PlanInputs, Slot, SlotInit, Stage, Step, Target, lower};
use crate::text::digest;

/// How many rounds are timed.
pub const TIMED_ROUNDS: u32 = 9;

/// The label of the intervals when whole rounds are timed. Timed steps are labelled with their [`Operation`].
const WHOLE_ROUND: usize = 0;

/// The kinds of work that a step can give the GPU.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Operation {
    /// A kernel writes the source's data.
    Fill,
    /// A kernel checks linear memory.
    Compare,
    /// A kernel checks an array by reading it through a texture or surface.
    Witness,
    Memset,
    Copy,
}

impl Operation {
    fn of((stage, step): &(Stage, Step)) -> Option<Operation> {
        match step {
            Step::Fill(..) if *stage != Stage::Setup => Some(Operation::Fill),
            Step::Check(Check { target: Target::Image(..), .. }) => Some(Operation::Witness),
            Step::Check(_) => Some(Operation::Compare),
            Step::Submit(..) if *stage == Stage::Memset => Some(Operation::Memset),
            Step::Submit(..) => Some(Operation::Copy),
            _ => None,
        }
    }
}

/// The time of each step of every timed round.
pub struct StepTimes(Vec<CopyTiming>);

impl StepTimes {
    /// The median seconds of one step of this kind. A round must have at least one.
    pub fn median_step(&self, operation: Operation) -> f64 {
        median(self.seconds(operation))
    }

    /// The mean seconds that a round spends in all its steps of this kind.
    pub fn mean_per_round(&self, operation: Operation) -> f64 {
        self.seconds(operation).sum::<f64>() / f64::from(TIMED_ROUNDS)
    }

    fn seconds(&self, operation: Operation) -> impl Iterator<Item = f64> {
        self.0.iter().filter(move |timing| timing.number == operation as usize).map(|timing| timing.seconds)
    }
}

/// The median seconds of a round with all its checks. `spec` has the keys of the case, such as `extent=64x64,api=2d`.
pub fn time_checked_rounds(bench: &mut BenchLane, spec: &str) -> Result<f64, NotMeasured> {
    let timings = run_timed(bench, spec, |plan, round| {
        plan.start_interval();
        plan.add_steps(round);
        plan.end_interval(WHOLE_ROUND);
    })?;
    Ok(median(timings.iter().map(|timing| timing.seconds)))
}

/// The median seconds from a round's first copy to its last, without the checks between them.
///
/// The source is still filled before that interval, and the result is still checked after it.
pub fn time_bare_rounds(bench: &mut BenchLane, spec: &str) -> Result<f64, NotMeasured> {
    let timings = run_timed(bench, spec, |plan, round| {
        let copies = round.iter().positions(|step| Operation::of(step) == Some(Operation::Copy));
        let timed = copies.minmax().into_option().map_or(0..round.len(), |(first, last)| first..last + 1);
        plan.add_steps(&round[..timed.start]);
        plan.start_interval();
        plan.add_steps(round[timed.clone()].iter().filter(|(_, step)| !matches!(step, Step::Check(_))));
        plan.end_interval(WHOLE_ROUND);
        plan.add_steps(&round[timed.end..]);
    })?;
    Ok(median(timings.iter().map(|timing| timing.seconds)))
}

/// Times each step of each round by itself.
pub fn time_steps(bench: &mut BenchLane, spec: &str) -> Result<StepTimes, NotMeasured> {
    let timings = run_timed(bench, spec, |plan, round| {
        plan.start_interval();
        for step in round {
            plan.add_steps([step]);
            if let Some(operation) = Operation::of(step) {
                plan.end_interval(operation as usize);
            }
        }
    })?;
    Ok(StepTimes(timings))
}

/// Runs the case of `spec`, and returns its timed intervals if it passes.
///
/// `add_round` is given the steps of each round after the first, and adds them to the plan with its timers.
fn run_timed(
    bench: &mut BenchLane,
    spec: &str,
    add_round: impl Fn(&mut TimedPlan, &[(Stage, Step)]),
) -> Result<Vec<CopyTiming>, NotMeasured> {
    let salt = bench.next_serial();
    let id = format!("{spec},submit=stream,rounds={},gpus={},salt={salt}", TIMED_ROUNDS + 1, bench.request.gpu);
    let case = runnable_case(bench, &id)?;
    let inputs = PlanInputs::new(&case, digest(&id), bench.facts, 0, bench.setup.seed, 0, 0);
    let Plan { slots, steps } = lower(&case, &inputs);

    let mut rounds = steps.split(|(_, step)| matches!(step, Step::NextRound));
    let mut timed_plan = TimedPlan::new(slots);
    let warm_up = rounds.next().unwrap_or_default();
    timed_plan.add_steps(warm_up);
    for round in rounds {
        add_round(&mut timed_plan, round);
    }
    run_for_timings(bench, &case, &id, timed_plan)
}

/// Runs the plan of the case with this ID, and returns its timed intervals if it passes.
pub(super) fn run_for_timings(
    bench: &mut BenchLane,
    case: &Case,
    id: &str,
    timed_plan: TimedPlan,
) -> Result<Vec<CopyTiming>, NotMeasured> {
    let task = Task { case: Some(case), plan: &timed_plan.finish() };
    let context = bench.lane.context();
    // SAFETY: the plan was lowered from a valid case, and has only gained timers and lost checks.
    let results = unsafe { bench.lane.run(&[task], &[context], Barrier::new(1).join()) };
    let result = results.map_err(|aborted| aborted.error)?.remove(0);
    NotMeasured::unless_passed(result.case_status, id)?;
    Ok(result.timings)
}

/// Parses a case's ID, and refuses the case if this machine cannot run it.
pub(super) fn runnable_case(bench: &BenchLane, id: &str) -> Result<Case, NotMeasured> {
    let case = id.parse::<Case>().map_err(|error| NotMeasured::Skipped(error.to_string()))?;
    match case.legality(bench.facts) {
        Legality::Unsupported(reason) => return Err(NotMeasured::Skipped(reason)),
        Legality::Blocked(reason) => return Err(NotMeasured::NotRun(reason)),
        Legality::Invalid(error) => return Err(NotMeasured::Skipped(error.to_string())),
        Legality::Legal | Legality::Refusal => {}
    }
    bench.require_memory(MemoryNeeded { device: case.footprint().near, host: 0 })?;
    Ok(case)
}

/// A plan that is being rebuilt with timers, which are events that keep the time at which the stream reaches them.
pub(super) struct TimedPlan {
    slots: Vec<SlotInit>,
    steps: Vec<(Stage, Step)>,
    /// The stream on which the case does all its work.
    stream: Slot,
    timers: Vec<Slot>,
    /// The steps that read the time between two timers. They must wait until all work has ended.
    readings: Vec<Step>,
}

impl TimedPlan {
    pub(super) fn new(slots: Vec<SlotInit>) -> TimedPlan {
        let stream = slots.iter().position(|slot| matches!(slot, SlotInit::Stream(..)));
        let stream = Slot(stream.expect("a case with submit=stream has a stream"));
        TimedPlan { slots, steps: Vec::new(), stream, timers: Vec::new(), readings: Vec::new() }
    }

    pub(super) fn add_steps<'a>(&mut self, steps: impl IntoIterator<Item = &'a (Stage, Step)>) {
        self.steps.extend(steps.into_iter().cloned());
    }

    pub(super) fn start_interval(&mut self) {
        self.record_timer();
    }

    /// Ends the current interval, whose time is reported with `label`, and starts the next.
    pub(super) fn end_interval(&mut self, label: usize) {
        let start = *self.timers.last().expect("an interval was started");
        let end = self.record_timer();
        self.readings.push(Step::MeasureTime { number: label, start, end });
    }

    fn record_timer(&mut self) -> Slot {
        let timer = Slot(self.slots.len());
        self.slots.push(SlotInit::Empty("timer"));
        self.steps.push((Stage::Wait, Step::RecordEvent { event: timer, stream: self.stream }));
        self.timers.push(timer);
        timer
    }

    /// The whole plan: it creates the timers, takes the steps, waits for them and reads the times.
    fn finish(self) -> Plan {
        let mut steps = self.timers.into_iter().map(|timer| (Stage::Setup, Step::CreateTimer(timer))).collect_vec();
        steps.extend(self.steps);
        steps.push((Stage::Wait, Step::Synchronize));
        steps.extend(self.readings.into_iter().map(|reading| (Stage::Wait, reading)));
        Plan { slots: self.slots, steps }
    }
}
