//! A run on a whole machine: the workers of its parts, and what NVML shows before, during and after their work.

mod finish;

use std::cell::RefCell;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::time::{Instant, SystemTime};

use itertools::Itertools;

use super::Supervisor;
use super::launch::Launcher;
use super::layout::{Device, Layout, Survey, shows_only, view_of};
use super::link_readings::{LinkReadings, was_load};
use super::nvml_reader::NvmlReader;
use super::parts::{Part, check_named_cases};
use super::time_limits::TimeLimits;
use crate::case::Case;
use crate::machine::{Backend, Facts, Gpu, Host, NvmlFailure, NvmlGpu, NvmlSnapshot};
use crate::report::{Problem, ProblemKind, Report};
use crate::run::select::{Globs, nothing_selected, unknown_gpus, wrong_gpu_count};
use crate::run::{
    Cutoff, Deadline, DriverInfo, Executor, Hooks, Job, JobError, Outcome, Selection, Setup, Stopped, drive,
};
use crate::text::or_unknown;

/// A machine whose driver has been asked to start.
pub struct Node<'a> {
    job: &'a Job,
    began: Instant,
    started_at: SystemTime,
    launcher: Launcher,
    /// The supervisor of the first part, until that part is tested.
    supervisor: Option<Supervisor>,
    /// It is kept for as long as it gives snapshots.
    nvml: Option<NvmlReader>,
    pub host: Host,
    /// What the worker of the first part found.
    pub start: Result<DriverInfo, Stopped>,
    /// NVML's account of the GPUs before the run.
    pub snapshot: Option<NvmlSnapshot>,
    pub layout: Layout,
    /// The ordinal of each GPU that keeps the driver from starting, and its problem.
    unstarted_gpus: Vec<(u32, Problem)>,
    nvml_findings: Findings,
    links: LinkReadings,
}

/// What is wrong with a machine, apart from the results of its cases.
#[derive(Clone, Default)]
pub struct Findings {
    /// Each of these rules out a pass.
    pub problems: Vec<Problem>,
    pub warnings: Vec<Problem>,
}

/// The cases of one part, and what decides whether each can run there.
pub struct PartSelection {
    pub setup: Setup,
    pub facts: Facts,
    pub selection: Selection,
}

impl<'a> Node<'a> {
    /// Starts the driver and NVML, and compares their lists of GPUs.
    pub fn open(job: &'a Job, interrupt: Arc<AtomicBool>) -> Result<Node<'a>, JobError> {
        job.validate()?;
        Globs::new(job)?;
        let began = Instant::now();
        let started_at = SystemTime::now();
        let host = Host::read();
        let setup = Setup::new(job, &host);
        let limits = TimeLimits::new(job.timeout, interrupt).with_deadline(job.deadline.map(Deadline));
        let start_nvml = || NvmlReader::start(job.nvml_lib.clone(), &limits);
        // NVML starts beside the driver, unless it is not yet known whether that will be the simulator.
        let mut nvml = (setup.backend == Backend::Cuda).then(start_nvml);
        let mut supervisor = Supervisor::within(limits.clone());
        let start = supervisor.start(&setup);
        if nvml.is_none() && start.as_ref().is_ok_and(|driver| driver.backend == Backend::Cuda) {
            nvml = Some(start_nvml());
        }
        let mut node = Node {
            job,
            began,
            started_at,
            launcher: Launcher { limits },
            supervisor: Some(supervisor),
            nvml,
            host,
            start,
            snapshot: None,
            layout: Layout::default(),
            unstarted_gpus: Vec::new(),
            nvml_findings: Findings::default(),
            links: LinkReadings::default(),
        };
        node.snapshot = node.receive_snapshot();
        if let Some(version) = node.snapshot.as_ref().and_then(|snapshot| snapshot.driver_version.clone()) {
            node.host.driver_version = Some(version);
        }
        node.find_parts(&setup);
        Ok(node)
    }

    /// Finds the machine's parts, and leaves a worker that sees just the first of them.
    fn find_parts(&mut self, setup: &Setup) {
        let Ok(driver) = &self.start else { return };
        let mut mask = std::env::var("CUDA_VISIBLE_DEVICES").ok();
        let survey = Survey { launcher: &self.launcher, setup, nvml: self.snapshot.as_ref(), mask: mask.clone() };
        self.layout = survey.layout(driver);

        let first = self.layout.parts[0].clone();
        if first.mask.is_some() {
            mask = first.mask.clone();
            self.supervisor = Some(self.new_supervisor());
        }
        let mut supervisor = self.take_supervisor(&first);
        self.start = self.start_part(&first, &mut supervisor);
        let problems = supervisor.hidden_gpu_problems();
        self.unstarted_gpus = problems.map(|(gpu, problem)| (gpu, self.with_identity(gpu, problem, &mask))).collect();
        self.supervisor = Some(supervisor);
    }

    fn new_supervisor(&self) -> Supervisor {
        Supervisor::within(self.launcher.limits.clone())
    }

    fn take_supervisor(&mut self, part: &Part) -> Supervisor {
        self.supervisor.take().filter(|_| part.is_first()).unwrap_or_else(|| self.new_supervisor())
    }

    /// Starts the driver for a part. It is of no use if it shows other devices, as results would go to the wrong ones.
    fn start_part(&self, part: &Part, supervisor: &mut Supervisor) -> Result<DriverInfo, Stopped> {
        let setup = Setup { backend: Backend::Cuda, ..Setup::new(&part.settings(self.job), &self.host) };
        let driver = supervisor.start(&setup)?;
        match &part.mask {
            Some(mask) if !shows_only(&driver, self.devices_of(part)) => {
                let message = format!("CUDA showed another GPU when it was asked for {mask}");
                Err(Stopped::Unusable(Problem::new(ProblemKind::HiddenGpu, message)))
            }
            _ => Ok(driver),
        }
    }

    fn devices_of(&self, part: &Part) -> &[Device] {
        &self.layout.devices[part.gpus.start as usize..part.gpus.end as usize]
    }

    /// Adds to the problem of a GPU that keeps the driver from starting which card that is, as far as NVML can tell.
    fn with_identity(&self, gpu: u32, problem: Problem, mask: &Option<String>) -> Problem {
        let (Ok(driver), Some(nvml)) = (&self.start, &self.snapshot) else { return problem };
        let candidates = view_of(driver, mask.clone()).candidates_for(Gpu(gpu), nvml).unwrap_or_default();
        let describe = |card: &&NvmlGpu| format!("{} ({})", card.uuid, or_unknown(card.pci.as_ref()));
        let identity = match candidates.as_slice() {
            [] => return problem,
            [card] => describe(card),
            cards => format!("one of {}", cards.iter().map(describe).join(", ")),
        };
        Problem::new(problem.kind, format!("{problem}; it is {identity}"))
    }

    fn take_snapshot(&mut self) -> Option<NvmlSnapshot> {
        self.nvml.as_mut()?.request_snapshot();
        self.receive_snapshot()
    }

    fn receive_snapshot(&mut self) -> Option<NvmlSnapshot> {
        match self.nvml.as_mut()?.receive_snapshot() {
            Ok(snapshot) => return Some(snapshot),
            // Where the driver did not start either, its own error says all there is to say.
            Err(_) if self.start.is_err() || self.launcher.limits.cutoff() == Some(Cutoff::Signal) => {}
            Err(NvmlFailure::Unhealthy(_)) if self.launcher.limits.is_cut_off() => {
                let message = "NVML had not answered when the deadline came, so errors that it counted are unknown";
                self.nvml_findings.problems.push(Problem::new(ProblemKind::Deadline, message));
            }
            Err(NvmlFailure::Absent(why)) if self.snapshot.is_none() && self.job.nvml_lib.is_none() => {
                let message = format!(
                    "NVML could not be read, so links and ECC counters are unknown, and a GPU that CUDA does not show \
                     goes unnoticed: {why}"
                );
                self.nvml_findings.warnings.push(Problem::new(ProblemKind::Nvml, message));
            }
            Err(NvmlFailure::Absent(why) | NvmlFailure::Unhealthy(why)) => {
                let message = format!("NVML failed: {why}; check `nvidia-smi` and `dmesg` for Xid errors");
                self.nvml_findings.problems.push(Problem::new(ProblemKind::Nvml, message));
            }
        }
        self.nvml = None;
        None
    }

    /// All that is known to be wrong. `is_wanted` says whether the user asked for the GPU with that ordinal.
    pub fn findings(&self, is_wanted: impl Fn(u32) -> bool) -> Findings {
        let mut problems = self.unmet_expectations();
        let mut warnings = self.nvml_findings.warnings.clone();
        for (gpu, problem) in &self.unstarted_gpus {
            let list = if is_wanted(*gpu) { &mut problems } else { &mut warnings };
            list.push(problem.clone());
        }
        problems.extend_from_slice(&self.nvml_findings.problems);

        // A user who says which GPUs are wanted is only warned about the others.
        let Job { devices, cases, cells, .. } = self.job;
        let cells_name_gpus = !cells.is_empty() && cells.iter().all(|cell| names_its_gpus(cell));
        let names_gpus = cells_name_gpus || !devices.is_empty() || !cases.is_empty();
        let as_problem = |message| Problem::new(ProblemKind::HiddenGpu, message);
        warnings.extend(self.layout.audit.warnings.iter().map(as_problem));
        let list = if names_gpus { &mut warnings } else { &mut problems };
        list.extend(self.layout.audit.problems.iter().map(as_problem));
        Findings { problems, warnings }
    }

    /// The ways in which the machine's driver and GPUs are not those that the user expects or asks for.
    fn unmet_expectations(&self) -> Vec<Problem> {
        if self.layout.parts.is_empty() {
            return Vec::new();
        }
        let found = self.layout.devices.len();
        let wrong_driver = self.start.as_ref().ok().and_then(|driver| self.wrong_driver(driver));
        wrong_driver.into_iter().chain(wrong_gpu_count(self.job, found)).chain(unknown_gpus(self.job, found)).collect()
    }

    fn wrong_driver(&self, driver: &DriverInfo) -> Option<Problem> {
        let expected = self.job.expect_driver.as_ref()?;
        let library = driver.library.as_ref().and_then(|library| library.version.as_deref());
        let module = self.host.driver_version.as_deref().filter(|_| driver.backend == Backend::Cuda);
        let mismatch = expected.mismatch_with_driver(module, library)?;
        let message = format!("{mismatch}; after an upgrade, reboot or reload the module");
        Some(Problem::new(ProblemKind::UnexpectedMachine, message))
    }

    /// The parts of which the job may ask something, each with its share of the job.
    fn shares(&self) -> Result<Vec<(Part, Job)>, JobError> {
        check_named_cases(self.job, &self.layout.parts)?;
        Ok(self.layout.parts.iter().filter_map(|part| Some((part.clone(), part.share_of(self.job)?))).collect())
    }

    /// Why a job has no case on this machine.
    fn why_nothing_is_selected(&self) -> Problem {
        unknown_gpus(self.job, self.layout.devices.len())
            .into_iter()
            .next()
            .unwrap_or_else(|| nothing_selected(self.job))
    }

    /// The cases that [`Node::test`] would run, and the problems that leave their list short of what was asked for.
    pub fn select(&mut self) -> Result<(Vec<PartSelection>, Vec<Problem>), JobError> {
        let mut selections = Vec::new();
        let mut problems = self.unmet_expectations();
        if let (Err(Stopped::Unusable(problem)), []) = (&self.start, self.layout.parts.as_slice()) {
            return Ok((selections, vec![problem.clone()]));
        }
        for (part, job) in self.shares()? {
            let mut supervisor = self.take_supervisor(&part);
            match self.start_part(&part, &mut supervisor) {
                Ok(DriverInfo { facts, .. }) => {
                    let selection = Selection::new(&job, Globs::new(&job)?, &facts)?;
                    selections.push(PartSelection { setup: Setup::new(&job, &self.host), facts, selection });
                }
                Err(Stopped::Unusable(problem)) => {
                    let devices = self.devices_of(&part).iter().map(|device| &device.uuid).join(",");
                    problems.push(Problem::new(problem.kind, format!("on {devices}, {problem}")));
                }
                Err(Stopped::Interrupted) => break,
            }
        }
        if problems.is_empty() && selections.iter().all(|part| part.selection.is_empty()) {
            problems.push(nothing_selected(self.job));
        }
        Ok((selections, problems))
    }

    /// Runs the job on every GPU and MIG instance.
    pub fn test(mut self, hooks: &Hooks) -> Result<Report, JobError> {
        let mut merged: Option<Report> = None;
        for (part, job) in self.shares()? {
            if let Some(report) = &mut merged
                && (report.interrupted || (job.fail_fast && report.totals.failed > 0))
            {
                report.complete = false;
                break;
            }
            if let Some(report) = &mut merged
                && self.launcher.limits.cutoff() == Some(Cutoff::Deadline)
            {
                let message =
                    format!("the deadline came before GPU {} and those after it were tested", part.gpus.start);
                report.add_problem(Problem::new(ProblemKind::Deadline, message));
                report.complete = false;
                break;
            }
            let report = self.test_part(&part, job, hooks)?;
            match &mut merged {
                Some(earlier) => earlier.absorb(report),
                None => merged = Some(report),
            }
        }
        let report = match merged {
            Some(report) => report,
            None => self.report_of_no_run(hooks)?,
        };
        Ok(self.finish(report))
    }

    /// The report if the driver did not start, or the job asks nothing of any part.
    fn report_of_no_run(&mut self, hooks: &Hooks) -> Result<Report, JobError> {
        let known_problem = Some(self.why_nothing_is_selected());
        let job = Job { known_problem, cases: Vec::new(), ..self.job.clone() };
        let mut supervisor = self.supervisor.take().unwrap_or_else(|| self.new_supervisor());
        let mut report = drive(&job, &mut supervisor, hooks)?;
        report.level = report.level.filter(|_| self.job.cases.is_empty());
        Ok(report)
    }

    fn test_part(&mut self, part: &Part, mut job: Job, hooks: &Hooks) -> Result<Report, JobError> {
        let mut supervisor = self.take_supervisor(part);
        let started = self.start_part(part, &mut supervisor);
        job.backend = started.as_ref().map_or(Backend::Cuda, |driver| driver.backend);
        if let Err(Stopped::Unusable(problem)) = &started {
            job.known_problem = Some(problem.clone());
        }
        let node = RefCell::new(&mut *self);
        let on_outcome = |case: &Case, outcome: &Outcome| node.borrow_mut().read_links(part, case, outcome);
        let mut report = drive(&job, &mut supervisor, &Hooks { on_outcome: Some(&on_outcome), ..*hooks })?;
        supervisor.restart();

        if started.is_err() {
            // Whatever CUDA showed is not this part.
            report.gpus.clear();
            // It leaves its problem, and the run has not stopped, as the other parts are still tested.
            report.complete = !self.launcher.limits.is_cut_off();
        }
        if !job.cells.is_empty() && report.problem_kinds == [ProblemKind::NothingSelected] {
            // Each part has only some of the machine's cells.
            report.problems.clear();
            report.problem_kinds.clear();
            report.complete = true;
        }
        if self.layout.parts.len() > 1
            && let [Device { uuid, is_instance: true, .. }] = self.devices_of(part)
        {
            report.renumber_instance(part.gpus.start, uuid);
        }
        Ok(report)
    }

    /// Reads the links of the GPUs that a case has just put under load.
    fn read_links(&mut self, part: &Part, case: &Case, outcome: &Outcome) {
        if self.nvml.is_none() || !was_load(case, outcome) {
            return;
        }
        let loaded = case.lane_contexts().into_iter().map(|context| part.gpus.start + context.gpu.0).unique();
        let wanted: Vec<u32> = loaded.filter(|&gpu| self.links.wants_another(gpu, case)).collect();
        if !wanted.is_empty()
            && let Some(snapshot) = self.take_snapshot()
        {
            for gpu in wanted {
                self.links.record(gpu, &self.layout.devices[gpu as usize].uuid, &snapshot);
            }
        }
    }
}

/// Whether a `--cell` pattern fixes its GPUs, as `gpu0/*` and `mig2/*` do.
fn names_its_gpus(cell_pattern: &str) -> bool {
    let placement = cell_pattern.split('/').next().unwrap_or_default().trim().to_lowercase();
    (placement.starts_with("gpu") || placement.starts_with("mig")) && !placement.contains(['*', '?', '[', '{'])
}
