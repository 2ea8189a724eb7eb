//! What is kept of one node's report, so that thousands of reports need not be held in memory whole.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;
use std::time::{Duration, SystemTime};

use itertools::Itertools;

use super::coverage::Coverage;
use super::model::MAX_LINES;
use super::retest::Scope;
use super::{Concern, Node, NodeReason, NodeState, ReasonKind};
use crate::compare::printable;
use crate::compare::properties::{self, Properties};
use crate::machine::{Backend, Version};
use crate::report::waivers::WaiverState;
use crate::report::{Bandwidth, Counts, GpuResult, Pair, ProblemKind, Report, Verdict};
use crate::text::{counted, with_commas};
use crate::verify::Failure;

const DRIVER_KEY: &str = "driver";
const GPUS_TESTED_KEY: &str = "GPUs tested";
/// The key under which `GpuResult::facts` gives the PCIe link.
const LINK_KEY: &str = "link";
/// The properties whose differences cause many others, and so are reported first.
pub const MAJOR_PROPERTIES: [&str; 3] = [GPUS_TESTED_KEY, DRIVER_KEY, LINK_KEY];

/// One run of one node.
pub struct NodeRun {
    /// The node's entry in the summary, which each check adds to.
    pub node: Node,
    pub run_id: Option<String>,
    pub started_at: String,
    pub started: SystemTime,
    pub ended: SystemTime,
    /// When the node's newest run began, which is later than `started` if an earlier run counts.
    pub newest_start: SystemTime,
    pub backend: Backend,
    pub matrix_version: u32,
    /// Whether only some cases or GPUs were chosen. A check is partial too.
    pub is_partial: bool,
    pub has_left_out_gpu: bool,
    /// Whether it ran random cases for a set time, in place of the matrix.
    pub is_soak: bool,
    /// Whether it is of `check`, and not of `run`.
    pub is_check: bool,
    /// Whether it checked or skipped every case that it selected.
    pub has_reached_every_case: bool,
    pub coverage: Coverage,
    pub scope: Scope,
    /// How many of its failures each waiver of `--waivers` covered, under the waiver's index.
    pub waived: BTreeMap<usize, u64>,
    /// Whether it is the later run of a diff, and not a report by itself.
    pub is_from_diff: bool,
    /// Whether its driver is the same as in its baseline.
    pub has_baseline_driver: bool,
    /// Whether any of its speeds has been compared with its baseline's.
    pub has_baseline_speeds: bool,
    /// The topics of the cells that its baseline lacks.
    pub topics_without_baseline: BTreeSet<String>,
    /// What could not be compared with its baseline, as that is of another version of copycheck.
    pub not_compared: Vec<String>,
    /// The product name of its first GPU that started.
    pub gpu_model: String,
    /// All its GPUs, such as "8 x NVIDIA H100 80GB HBM3".
    pub hardware: String,
    pub driver: String,
    module_version: Option<String>,
    library_version: Option<String>,
    pub gpu_uuids: Vec<String>,
    /// What should be the same on all nodes with its GPU model.
    pub properties: Properties,
    /// What should be the same only on those of them that ran the same version of the matrix.
    pub matrix_properties: Properties,
    pub bandwidth: Vec<Bandwidth>,
    /// The bandwidths from each other report that the node wrote for the same run ID.
    pub other_attempts: Vec<Vec<Bandwidth>>,
    pub pairs: Vec<Pair>,
    /// The name of each cell of the matrix, with its counts.
    pub cells: Vec<(String, Counts)>,
}

/// The first failure of a kind, and how many cases failed in that way.
struct TypicalFailure<'a> {
    failure: &'a Failure,
    cases: u64,
}

impl NodeRun {
    /// `path` is the report's file.
    pub fn new(path: &Path, report: &Report) -> NodeRun {
        // A run can pass with an untested GPU only if the user left that GPU out.
        let has_left_out_gpu = report.is_pass() && report.tested_gpu_count() < report.gpus.len();
        let started = humantime::parse_rfc3339(&report.started_at).unwrap_or(SystemTime::UNIX_EPOCH);
        let elapsed = Duration::try_from_secs_f64(report.elapsed_s).unwrap_or_default();
        NodeRun {
            node: summarise_node(path, report),
            run_id: report.run_id.clone(),
            started_at: report.started_at.clone(),
            started,
            ended: started.checked_add(elapsed).unwrap_or(started),
            newest_start: started,
            backend: report.backend,
            matrix_version: report.matrix_version,
            is_partial: report.is_of_some_cases() || has_left_out_gpu,
            has_left_out_gpu,
            is_soak: report.selection.is_soak,
            is_check: report.selection.is_check,
            has_reached_every_case: report.complete && report.totals.not_run == 0,
            coverage: Coverage::of(report),
            scope: Scope::of(report),
            waived: BTreeMap::new(),
            is_from_diff: false,
            has_baseline_driver: false,
            has_baseline_speeds: false,
            topics_without_baseline: BTreeSet::new(),
            not_compared: Vec::new(),
            gpu_model: started_gpus(report).next().map(|gpu| gpu.name.clone()).unwrap_or_default(),
            hardware: describe_hardware(report),
            driver: report.driver(),
            module_version: report.host.driver_version.clone().filter(|_| report.backend == Backend::Cuda),
            library_version: report.library_version().map(str::to_owned),
            gpu_uuids: started_gpus(report).map(|gpu| gpu.uuid.clone()).collect(),
            properties: node_properties(report),
            matrix_properties: matrix_properties(report),
            bandwidth: report.bandwidth.clone(),
            other_attempts: Vec::new(),
            pairs: report.pairs.clone(),
            cells: report.groups.iter().map(|group| (group.name.clone(), group.counts)).collect(),
        }
    }

    /// Its file and its start, which tell it from the node's other runs.
    pub fn label(&self) -> String {
        format!("{} ({})", printable(self.node.report.as_deref().unwrap_or_default()), self.started_at)
    }

    /// Marks the node as untested unless its kernel module and its library are both known to be the expected version.
    pub fn require_driver(&mut self, expected: &Version) {
        let module = self.module_version.as_deref();
        let library = self.library_version.as_deref();
        if let Some(message) = expected.mismatch_with_driver(module, library) {
            self.node.add(Concern::Untested, ReasonKind::UnexpectedDriver, message);
        }
    }
}

/// Sorts runs into groups that have the same key. Each group keeps the order of `runs`.
pub fn group_runs_by<K: Ord>(runs: &mut [NodeRun], key: impl Fn(&NodeRun) -> K) -> BTreeMap<K, Vec<&mut NodeRun>> {
    let mut groups = BTreeMap::<K, Vec<&mut NodeRun>>::new();
    for run in runs {
        groups.entry(key(run)).or_default().push(run);
    }
    groups
}

/// What the report alone says of its node, before any comparison.
fn summarise_node(path: &Path, report: &Report) -> Node {
    let typical_failures = typical_failures(report);
    let state = match report.verdict {
        Verdict::Pass => NodeState::Pass,
        Verdict::Fail => NodeState::Fail,
        Verdict::Inconclusive => NodeState::Untested,
    };
    let mut node = Node {
        name: report.node.clone(),
        state,
        report: Some(path.display().to_string()),
        started_at: Some(report.started_at.clone()),
        counts: report.totals.counts(),
        explanation: report.explanation.clone(),
        failures: typical_failures.iter().take(MAX_LINES).map(|typical| typical.failure.clone()).collect(),
        ..Node::default()
    };
    let sentence = report.explanation_sentence();
    node.add_all(sentence.map(|sentence| NodeReason::new(Concern::of_state(state), ReasonKind::Explanation, sentence)));
    node.add_all(reasons_for_verdict(report, &typical_failures));
    node.add_all(oddities(report));
    node
}

/// One failure of each kind: those with wrong bytes and then the others, the commonest first.
fn typical_failures(report: &Report) -> Vec<TypicalFailure<'_>> {
    let kinds = report.failure_kinds.iter().sorted_by_key(|kind| (!kind.cause.is_wrong_bytes(), Reverse(kind.count)));
    kinds.filter_map(|kind| Some(TypicalFailure { failure: report.first_of(kind)?, cases: kind.count })).collect()
}

/// Why the run did not pass. A kind of failure names no GPU, as only its first case need have been on that one.
fn reasons_for_verdict(report: &Report, typical_failures: &[TypicalFailure]) -> Vec<NodeReason> {
    let mut reasons = Vec::new();
    for &TypicalFailure { failure, cases } in typical_failures {
        let message = format!("{} like this: {}: {}", counted(cases, "case"), failure.step, failure.diagnosis);
        let reason = NodeReason::new(Concern::Failing, ReasonKind::FailedCases, message);
        reasons.push(NodeReason { cause: Some(failure.cause), cases: Some(cases), ..reason });
    }
    for scenario in &report.scenarios {
        if let Some(why) = &scenario.failure {
            let message = format!("{}: {why}", scenario.name);
            reasons.push(NodeReason::new(Concern::Failing, ReasonKind::FailedScenario, message));
        }
    }
    for problem in report.typed_problems() {
        reasons.push(NodeReason::of_problem(Concern::Untested, ReasonKind::Problem, problem));
    }
    if report.early_end().is_some() {
        reasons.push(NodeReason::new(Concern::Untested, ReasonKind::Unfinished, "the run did not finish"));
    }
    reasons
}

/// What deserves a look, although it does not change the node's state.
fn oddities(report: &Report) -> Vec<NodeReason> {
    let mut reasons = Vec::new();
    let mut add = |kind, message: String| reasons.push(NodeReason::new(Concern::Odd, kind, message));
    if let Some(fault) = &report.injected {
        add(ReasonKind::InjectedFault, format!("the fault {fault} was injected"));
    }
    for gpu in &report.gpus {
        if let Some(new_errors) = gpu.new_ecc_errors() {
            add(ReasonKind::EccErrors, format!("GPU {} had ECC errors during the run: {new_errors}", gpu.ordinal));
        } else if let Some(old_errors) = gpu.ecc_after.filter(|errors| errors.uncorrected > 0) {
            add(ReasonKind::EccErrors, format!("GPU {} has had ECC errors: {old_errors}", gpu.ordinal));
        }
    }
    for waiver in &report.waivers {
        match waiver.state {
            WaiverState::Stale => add(ReasonKind::StaleWaiver, waiver.to_string()),
            WaiverState::Expired => add(ReasonKind::ExpiredWaiver, waiver.to_string()),
            WaiverState::Elsewhere | WaiverState::Unmatched | WaiverState::Used => {}
        }
    }
    // ECC errors are already listed above, and what a soak did not reach says nothing about the node.
    let is_odd = |kind| !matches!(kind, ProblemKind::EccErrors | ProblemKind::NotReached | ProblemKind::Deadline);
    let warnings = report.typed_warnings().filter(|warning| is_odd(warning.kind));
    reasons.extend(warnings.map(|warning| NodeReason::of_problem(Concern::Odd, ReasonKind::Warning, warning)));
    reasons
}

fn node_properties(report: &Report) -> Properties {
    let mut all = properties::from_facts(report.host_facts());
    all.extend(properties::from_facts(report.scope()));
    all.insert(DRIVER_KEY.to_owned(), report.driver());
    all.insert("copycheck".to_owned(), report.copycheck_version.clone());

    let mut gpu_values = BTreeMap::<String, BTreeSet<String>>::new();
    for (name, value) in started_gpus(report).flat_map(properties::of_gpu) {
        gpu_values.entry(name).or_default().insert(value);
    }
    for (name, values) in gpu_values {
        all.insert(name, values.iter().join(" and "));
    }

    // A run that did not pass is bound to differ in these, so they would tell nothing new about it.
    if report.is_pass() {
        all.extend(properties::driver_behaviours(report));
        all.insert(GPUS_TESTED_KEY.to_owned(), report.tested_gpu_count().to_string());
    }
    all
}

fn matrix_properties(report: &Report) -> Properties {
    // A run that did not pass is bound to differ in these as well.
    if !report.is_pass() {
        return Properties::new();
    }
    let totals = &report.totals;
    properties::from_facts([
        ("cases skipped", with_commas(totals.skipped)),
        ("cases waived", with_commas(totals.waived)),
    ])
}

fn describe_hardware(report: &Report) -> String {
    if report.gpus.is_empty() {
        return "no GPU found".to_owned();
    }
    let models = started_gpus(report).map(|gpu| &gpu.name).sorted().dedup_with_count();
    let mut parts = models.map(|(count, model)| format!("{count} x {model}")).collect_vec();
    let not_started = report.gpus.len() - started_gpus(report).count();
    if not_started > 0 {
        parts.push(format!("{} that did not start", counted(not_started as u64, "GPU")));
    }
    parts.join(" and ")
}

/// The GPUs whose model, UUID and limits are known.
fn started_gpus(report: &Report) -> impl Iterator<Item = &GpuResult> {
    report.gpus.iter().filter(|gpu| gpu.has_started())
}
