//! Which GPUs and which cases a job asks for on a machine.

use std::collections::HashSet;

use globset::{GlobBuilder, GlobSet, GlobSetBuilder};
use itertools::Itertools;

use super::exclusions::Exclusions;
use super::workload::PlacedWorkload;
use super::{Deadline, Job, JobError, ListedCase, Workload};
use crate::case::{Case, Legality, Peer};
use crate::machine::{Facts, Gpu};
use crate::matrix::{self, Cell, Scope};
use crate::report::{Problem, ProblemKind};
use crate::sequence::Coverage;
use crate::text::counted;
use crate::text::glob_past_limits;

/// The report's group for the cases that the user named by ID.
const NAMED_GROUP: &str = "named";
const MISSING_GPU_REMEDY: &str = "check `nvidia-smi` and CUDA_VISIBLE_DEVICES";
/// A soak ends if this many cases in a row are unwanted, as its globs then leave it nothing to draw.
const MAX_UNWANTED_IN_A_ROW: usize = 50_000;

/// Cases, each with the name of its group in the report.
pub type Cases = Box<dyn Iterator<Item = (String, ListedCase)> + Send>;

/// The cases of a job. It can list them any number of times.
#[derive(Clone)]
pub struct Selection {
    /// The GPUs on each of which something must pass.
    pub gpus: Vec<Gpu>,
    /// What comes before the name of each group.
    group_prefix: String,
    source: Source,
    pub exclusions: Exclusions,
    /// Generated cases end early once this has passed, as a narrow glob can make the search for the next one long.
    deadline: Option<Deadline>,
}

#[derive(Clone)]
enum Source {
    Named(Vec<ListedCase>),
    Workload(PlacedWorkload),
    /// The cases of these cells whose IDs match the filter.
    Matrix {
        cells: Vec<Cell>,
        filter: Option<GlobSet>,
    },
    /// Random cases, of the groups whose names match after this prefix.
    Soak {
        facts: Facts,
        scope: Scope,
        groups: Option<GlobSet>,
        group_prefix: String,
    },
}

/// The `--filter`, `--cell` and `--exclude` patterns of a job, compiled before the driver starts. `None` selects everything.
pub struct Globs {
    cases: Option<GlobSet>,
    cells: Option<GlobSet>,
    pub exclusions: Exclusions,
}

impl Globs {
    pub fn new(job: &Job) -> Result<Globs, JobError> {
        let cases = compile(&job.filters).map_err(|error| JobError(format!("--filter: {error}")))?;
        let cells = compile(&job.cells).map_err(|error| JobError(format!("--cell: {error}")))?;
        if let Some(limits) = job.excludes.iter().find_map(|pattern| glob_past_limits(pattern)) {
            return Err(JobError(format!("--exclude: {limits}")));
        }
        let excluded = compile(&job.excludes).map_err(|error| JobError(format!("--exclude: {error}")))?;
        Ok(Globs { cases, cells, exclusions: Exclusions(excluded) })
    }
}

fn compile(patterns: &[String]) -> Result<Option<GlobSet>, globset::Error> {
    if patterns.is_empty() {
        return Ok(None);
    }
    let mut set = GlobSetBuilder::new();
    for pattern in patterns {
        set.add(GlobBuilder::new(pattern.trim()).case_insensitive(true).build()?);
    }
    set.build().map(Some)
}

/// The problem of a job that selects no case.
pub fn nothing_selected(job: &Job) -> Problem {
    if job.workload.is_some() {
        return Workload::nothing_to_run();
    }
    let message = "no case matches; a glob must match a whole ID or cell name, as '*format=u8x1*' does, and \
                   `copycheck list` shows what there is";
    Problem::new(ProblemKind::NothingSelected, message)
}

/// The problem if `found` GPUs are not as many as the job expects.
pub fn wrong_gpu_count(job: &Job, found: usize) -> Option<Problem> {
    let expected = job.expect_gpus.filter(|&expected| expected as usize != found)?;
    let expected = counted(expected.into(), "GPU");
    let found = counted(found as u64, "GPU");
    let message = format!("expected {expected}, but the driver shows {found}; {MISSING_GPU_REMEDY}");
    Some(Problem::new(ProblemKind::UnexpectedMachine, message))
}

/// The GPUs that a case's ID names, for its lanes or as its peer.
pub fn named_gpus(case: &Case) -> impl Iterator<Item = Gpu> + '_ {
    let peer = if let Peer::Gpu(gpu) = case.peer { Some(gpu) } else { None };
    case.gpus.iter().copied().chain(peer)
}

/// A problem for each GPU that the job chooses, and that is not among the `found` GPUs of the machine.
pub fn unknown_gpus(job: &Job, found: usize) -> Vec<Problem> {
    let chosen = job.devices.iter().copied().map(Gpu).chain(job.cases.iter().flat_map(named_gpus));
    let shown = counted(found as u64, "GPU");
    let as_problem = |gpu: Gpu| {
        let message = format!("GPU {gpu} was asked for, but the driver shows {shown}; {MISSING_GPU_REMEDY}");
        Problem::new(ProblemKind::UnexpectedMachine, message)
    };
    chosen.filter(|gpu| gpu.0 as usize >= found).unique().map(as_problem).collect()
}

/// The first problem if the machine does not have the GPUs that the job asks for, in either of those ways.
pub fn missing_gpus(job: &Job, facts: &Facts) -> Option<Problem> {
    let found = facts.gpus.len();
    wrong_gpu_count(job, found).or_else(|| unknown_gpus(job, found).into_iter().next())
}

/// The error of a named case that uses a GPU which `--devices` leaves out.
pub fn outside_devices(case: &Case, gpu: Gpu, devices: &[u32]) -> JobError {
    JobError(format!("{case} uses GPU {gpu}, but --devices is {}", devices.iter().join(",")))
}

/// A note if the user left the placing of named cases to copycheck, and they have too few lanes for the machine.
pub fn unused_by_named_cases(job: &Job, selection: &Selection, facts: &Facts) -> Option<Problem> {
    let unplaced = job.cases.iter().find(|case| case.gpus.is_empty())?;
    let all = facts.ordinals();
    let unused = all.iter().filter(|gpu| !selection.gpus.contains(gpu)).collect_vec();
    if !job.devices.is_empty() || unused.is_empty() {
        return None;
    }
    let lanes = all.len() as u32;
    let on_every_gpu = Case { lanes, ..unplaced.clone() }.placed(&all);
    let advice = if matches!(on_every_gpu.legality(facts), Legality::Invalid(_)) {
        "--devices chooses another GPU".to_owned()
    } else if unplaced.lanes == job.lanes.unwrap_or(1) {
        format!("--lanes {lanes} tests all {lanes}")
    } else {
        format!("lanes={lanes} in its ID tests all {lanes}")
    };
    let unused = unused.iter().join(",");
    let message = format!("a named case takes one GPU for each lane, so GPU {unused} was not tested; {advice}");
    Some(Problem::new(ProblemKind::NotReached, message))
}

/// A note if `--sweep` adds a sweep that `--cell` or `--filter` then leaves out.
pub fn unselected_sweep(job: &Job, selection: &Selection) -> Option<Problem> {
    let Source::Matrix { cells, filter } = &selection.source else { return None };
    let mut sweeps = cells.iter().filter(|cell| cell.name.ends_with("/sweep")).flat_map(Cell::cases);
    let is_selected = |sweep: Case| filter.as_ref().is_none_or(|globs| globs.is_match(sweep.to_string()));
    let message = "no memory was swept, as --cell or --filter leaves out what --sweep adds; \
                   --cell '*/sweep' and --filter 'sweep=*' select it";
    (job.sweep && !sweeps.any(is_selected)).then(|| Problem::new(ProblemKind::NotReached, message))
}

impl Selection {
    /// It leaves out the GPUs that the machine lacks, and the named cases that need them; see [`unknown_gpus`].
    pub fn new(job: &Job, globs: Globs, facts: &Facts) -> Result<Selection, JobError> {
        let mut gpus = facts.ordinals();
        if !job.devices.is_empty() {
            gpus.retain(|gpu| job.devices.contains(&gpu.0));
        }
        let group_prefix = job.group_prefix.clone();
        let select = |gpus, source| Selection {
            gpus,
            group_prefix: group_prefix.clone(),
            source,
            exclusions: globs.exclusions,
            deadline: job.deadline.map(Deadline),
        };
        if gpus.is_empty() {
            return Ok(select(gpus, Source::Named(Vec::new())));
        }
        let scope =
            Scope { level: job.level, seed: job.seed, gpus: gpus.clone(), lanes: job.lanes, managed: job.managed };
        if job.duration.is_some() {
            let group_prefix = group_prefix.clone();
            return Ok(select(gpus, Source::Soak { facts: facts.clone(), scope, groups: globs.cells, group_prefix }));
        }
        if let Some(workload) = job.workload.clone() {
            let lanes = job.lanes.unwrap_or(1);
            let placed = PlacedWorkload {
                workload,
                facts: std::sync::Arc::new(Facts::clone(facts)),
                gpus: gpus.clone(),
                lanes,
                allows_managed: job.managed,
            };
            return Ok(select(gpus, Source::Workload(placed)));
        }
        if !job.cases.is_empty() {
            let named = Selection::place_named_cases(job, &mut gpus, facts)?;
            return Ok(select(gpus, Source::Named(named)));
        }
        let mut cells = if job.is_check { matrix::check_cells(facts, &scope) } else { matrix::cells(facts, &scope) };
        if job.has_sweep() {
            cells.extend(matrix::sweep_cells(facts, &scope));
        }
        if let Some(names) = &globs.cells {
            cells.retain(|cell| names.is_match(format!("{group_prefix}{}", cell.name)));
            // A cell's name says which GPUs it uses, so whoever chooses cells may leave any GPU out.
            gpus.clear();
        }
        Ok(select(gpus, Source::Matrix { cells, filter: globs.cases }))
    }

    /// Also reduces `gpus` to those that must be tested.
    fn place_named_cases(job: &Job, gpus: &mut Vec<Gpu>, facts: &Facts) -> Result<Vec<ListedCase>, JobError> {
        let mut named = Vec::new();
        let mut seen_ids = HashSet::new();
        let mut used_gpus = HashSet::new();
        let has_its_gpus = |case: &&Case| named_gpus(case).all(|gpu| facts.gpu(gpu).is_some());
        for case in job.cases.iter().filter(has_its_gpus) {
            let listed = ListedCase::from(case.clone().placed(gpus));
            if let Legality::Invalid(error) = listed.case.legality(facts) {
                return Err(JobError::in_case(&listed.id, &error));
            }
            for context in listed.case.contexts() {
                if !gpus.contains(&context.gpu) {
                    return Err(outside_devices(&listed.case, context.gpu, &job.devices));
                }
                used_gpus.insert(context.gpu);
            }
            if seen_ids.insert(listed.id.clone()) {
                named.push(listed);
            }
        }
        // Only a GPU that `--devices` names must be tested though no case uses it.
        if job.devices.is_empty() {
            gpus.retain(|gpu| used_gpus.contains(gpu));
        }
        Ok(named)
    }

    /// The cases to run, in order. Those of a soak never end.
    pub fn cases(&self) -> Cases {
        let exclusions = self.exclusions.clone();
        Box::new(self.cases_with_excluded().filter(move |(group, listed)| !exclusions.leave_out(group, listed)))
    }

    /// The same, with those that `--exclude` leaves out.
    pub fn cases_with_excluded(&self) -> Cases {
        let prefix = self.group_prefix.clone();
        let cases = self.source.clone().cases(self.deadline).map(move |(mut group, listed)| {
            group.insert_str(0, &prefix);
            (group, listed)
        });
        if !self.is_soak() {
            return Box::new(cases);
        }
        let exclusions = self.exclusions.clone();
        Box::new(while_some_are_wanted(cases, move |(group, listed)| !exclusions.leave_out(group, listed)))
    }

    pub fn is_soak(&self) -> bool {
        matches!(self.source, Source::Soak { .. })
    }

    /// Whether it has no case, even before `--exclude` leaves some out.
    pub fn is_empty(&self) -> bool {
        self.cases_with_excluded().next().is_none()
    }

    /// How many cells it has, if that is known without generating their cases.
    pub fn cell_count(&self) -> Option<usize> {
        match &self.source {
            Source::Matrix { cells, filter: None } => Some(cells.len()),
            _ => None,
        }
    }

    /// The names of the groups that have a wanted case, in order.
    pub fn groups(&self, is_wanted: impl Fn(&ListedCase) -> bool) -> Vec<String> {
        // Each cell is asked by itself, so that it stops generating cases at the first that is wanted.
        let sources = match &self.source {
            Source::Matrix { cells, filter } => {
                cells.iter().map(|cell| Source::Matrix { cells: vec![cell.clone()], filter: filter.clone() }).collect()
            }
            Source::Workload(_) => {
                return self.cases().filter(|(_, listed)| is_wanted(listed)).map(|(group, _)| group).dedup().collect();
            }
            source => vec![source.clone()],
        };
        let first_wanted = |source: Source| {
            let mut cases =
                source.cases(self.deadline).map(|(group, listed)| (format!("{}{group}", self.group_prefix), listed));
            cases.find(|(group, listed)| !self.exclusions.leave_out(group, listed) && is_wanted(listed))
        };
        sources.into_iter().filter_map(first_wanted).map(|(group, _)| group).collect()
    }
}

/// All the items of an endless list, until [`MAX_UNWANTED_IN_A_ROW`] are unwanted.
fn while_some_are_wanted<T>(items: impl Iterator<Item = T>, is_wanted: impl Fn(&T) -> bool) -> impl Iterator<Item = T> {
    let mut unwanted_in_a_row = 0;
    items.take_while(move |item| {
        unwanted_in_a_row = if is_wanted(item) { 0 } else { unwanted_in_a_row + 1 };
        unwanted_in_a_row < MAX_UNWANTED_IN_A_ROW
    })
}

impl Source {
    fn cases(self, deadline: Option<Deadline>) -> Cases {
        let is_in_time = move || !deadline.is_some_and(Deadline::has_passed);
        match self {
            Source::Named(cases) => Box::new(cases.into_iter().map(|listed| (NAMED_GROUP.to_owned(), listed))),
            Source::Workload(placed) => placed.cases(),
            Source::Soak { facts, scope, groups, group_prefix } => {
                let is_wanted = move |(group, _): &(String, Case)| {
                    groups.as_ref().is_none_or(|names| names.is_match(format!("{group_prefix}{group}")))
                };
                let mut coverage = Coverage::default();
                let drawn = matrix::soak(&facts, &scope).take_while(move |_| is_in_time());
                let cases = while_some_are_wanted(drawn, is_wanted.clone()).filter(is_wanted);
                Box::new(cases.map(move |(group, case)| (group, coverage.favour_new_states(case).into())))
            }
            Source::Matrix { cells, filter } => {
                let cases_of = |cell: Cell| cell.cases().map(move |case| (cell.name.clone(), ListedCase::from(case)));
                let all = cells.into_iter().flat_map(cases_of).take_while(move |_| is_in_time());
                Box::new(all.filter(move |(_, listed)| filter.as_ref().is_none_or(|globs| globs.is_match(&listed.id))))
            }
        }
    }
}
