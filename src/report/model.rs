//! The report of a run. Its JSON form is what `--json` writes.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::waivers::WaiverResult;
use super::{Bandwidth, Excluded, Explanation, FailureSites, LabOutcome, ProblemKind, WorkloadResult};
use crate::machine::Backend;
use crate::machine::{ComputeMode, Ecc, Host, Link, LoadedLibrary, Xid};
use crate::matrix::Level;
use crate::verify::{Cause, Failure, StepKind};

/// The version of the JSON form.
pub const SCHEMA_VERSION: u32 = 1;

/// The version of the matrix. It rises with each release that adds cells, or changes the cases of one.
pub const MATRIX_VERSION: u32 = 2;

/// Whether the newer of two versions of the matrix may have only the first of the cases that the older has in a cell.
pub(crate) fn is_cell_shortened(cell: &str, level: Option<Level>, older_version: u32, newer_version: u32) -> bool {
    level == Some(Level::Quick) && cell.ends_with("/small/copies") && older_version < 2 && newer_version >= 2
}

/// Which command a JSON file comes from.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, strum::Display, schemars::JsonSchema)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum Kind {
    #[default]
    Run,
    Diff,
    Fleet,
    Watch,
}

/// What a run shows.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, schemars::JsonSchema)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum Verdict {
    /// Every selected case passed, is waived or is a listed skip, and something passed on every selected GPU.
    Pass,
    /// A check failed.
    Fail,
    /// Nothing failed, but something that should have been tested was not.
    #[default]
    Inconclusive,
}

/// The result of a job. Printing it gives the summary that the command prints.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, schemars::JsonSchema)]
#[non_exhaustive]
#[must_use = "a report may hold a failure"]
pub struct Report {
    /// The version of the JSON format.
    pub schema_version: u32,
    /// Always `run`.
    pub(crate) kind: Kind,
    /// The version of copycheck.
    pub copycheck_version: String,
    /// The version of its matrix. A higher one has more cells. It is 0 in a report from before this field.
    #[serde(default)]
    pub(crate) matrix_version: u32,
    /// What the run shows.
    pub verdict: Verdict,
    /// The smallest explanation of all failures. It is null if nothing failed and no GPU was left untested.
    #[serde(default)]
    pub(crate) explanation: Option<Explanation>,
    /// The driver that was used, or tried: never `auto`.
    pub backend: Backend,
    /// The name of the machine: `--node-name`, or else its host name.
    pub node: String,
    /// What `--run-id` gave, which the reports of one run of a fleet share.
    pub run_id: Option<String>,
    /// When the run began, in UTC, as RFC 3339 writes it.
    pub started_at: String,
    /// The time from start to verdict, in seconds.
    pub elapsed_s: f64,
    /// The level of the matrix; `None` for named cases, a workload, a soak and a health check.
    pub level: Option<Level>,
    /// The seed of the matrix and of the data.
    pub seed: u64,
    /// The other options that chose the cases.
    pub(crate) selection: Options,
    /// The fault that was injected.
    pub injected: Option<String>,
    /// The GPU count that was checked, if any.
    pub expected_gpus: Option<u32>,
    /// The driver version that was checked, if any.
    pub expected_driver: Option<String>,
    /// Whether every selected case was reached.
    pub complete: bool,
    /// Whether a signal ended the run.
    pub interrupted: bool,
    /// The driver's API version, such as 13000 for CUDA 13.0.
    pub api_version: Option<u32>,
    /// The version of the CUDA runtime that the cases with `via=runtime` call, in the same form; null if there is none.
    #[serde(default)]
    pub runtime_version: Option<u32>,
    /// The driver's library, as it was loaded; null on the simulator, or if it did not start.
    pub(crate) library: Option<LoadedLibrary>,
    /// The driver's other libraries that the process had loaded by the end, such as its compiler.
    pub(crate) other_libraries: Vec<LoadedLibrary>,
    /// The host. Here and in `gpus`, a fact that could not be read is null.
    pub(crate) host: Host,
    /// The counts of the whole run.
    pub totals: Totals,
    /// Why the run proves less than it should, each with the next step.
    pub problems: Vec<String>,
    /// The kind of each problem, in the same order.
    #[serde(default)]
    pub(crate) problem_kinds: Vec<ProblemKind>,
    /// What is worth knowing, and leaves the verdict alone.
    pub warnings: Vec<String>,
    /// The kind of each warning, in the same order.
    #[serde(default)]
    pub(crate) warning_kinds: Vec<ProblemKind>,
    /// Each GPU that the driver shows.
    pub gpus: Vec<GpuResult>,
    /// The copies from one context to another.
    pub pairs: Vec<Pair>,
    /// The counts of each cell.
    pub groups: Vec<Group>,
    /// The speed of each kind of copy on each GPU.
    pub bandwidth: Vec<Bandwidth>,
    /// What became of each waiver.
    pub(crate) waivers: Vec<WaiverResult>,
    /// What the scenarios of the lab did, if `upgrade --lab` ran them.
    pub(crate) scenarios: Vec<ScenarioOutcome>,
    /// Why cases were skipped.
    pub skips: Vec<Reason>,
    /// What the driver happened to do where no document binds it.
    pub observations: Vec<Observed>,
    /// The first failures, and the first of each kind and each group. `totals.failed` counts them all.
    pub failures: Vec<Failure>,
    /// All failures, sorted by their cause and step.
    pub failure_kinds: Vec<FailureKind>,
    /// Where all the failures lie.
    #[serde(default)]
    pub(crate) failure_sites: FailureSites,
    /// With `--workload`, what became of the program's copies.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) workload: Option<WorkloadResult>,
    /// With `--exclude`, how many cases were left out.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) excluded: Option<Excluded>,
}

/// The options, besides the level and the seed, that chose a run's cases.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, schemars::JsonSchema)]
pub struct Options {
    pub filters: Vec<String>,
    pub cells: Vec<String>,
    /// The globs of `--exclude`.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub excludes: Vec<String>,
    /// The IDs of the cases that were named.
    pub cases: Vec<String>,
    pub is_soak: bool,
    /// Whether the cases are those of `copycheck check`, which are far fewer than a run's.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub is_check: bool,
    pub devices: Vec<u32>,
    pub lanes: Option<u32>,
    pub managed: bool,
    pub known_defects: bool,
    /// Whether `--sweep` added the memory sweep to a level that lacks it.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub sweep: bool,
    /// With `--workload`, a digest of its cases: equal digests mean the same distinct copies.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub workload: Option<String>,
}

/// What one variant of a scenario did.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, schemars::JsonSchema)]
pub struct ScenarioOutcome {
    /// The scenario and its variant.
    pub name: String,
    /// How it ended, in words.
    pub outcome: String,
    /// How it ended. It is null only if a report from before this field had words that fit no ending.
    #[serde(default)]
    pub ending: Option<LabOutcome>,
    /// Why this fails the run, if it does.
    pub failure: Option<String>,
}

/// The failures with one cause in one kind of step, or those in which one call returned one error.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, schemars::JsonSchema)]
#[non_exhaustive]
pub struct FailureKind {
    /// Their cause.
    pub cause: Cause,
    /// Their step. If they have a `call`, it is the step of the first.
    pub step: String,
    /// The kind of that step.
    #[serde(default)]
    pub(crate) step_kind: StepKind,
    /// For a `driver-error`, the call that failed in all of them.
    #[serde(default)]
    pub(crate) call: Option<String>,
    /// The `CUresult` that this call returned.
    #[serde(default)]
    pub(crate) error_code: Option<u32>,
    /// How many there are.
    pub count: u64,
    /// The ID of the first, which is among the report's `failures`.
    pub first: String,
    /// The GPU of the first.
    pub gpu: u32,
    /// What they all have and most passing cases lack, the rarest first.
    pub shared: Vec<String>,
    /// What is known to cause such failures, unless the run has ruled it out.
    pub hints: Vec<String>,
    /// What running the first again showed, if there was time.
    pub shrunk: Option<Shrunk>,
    /// The standalone program that was written for them.
    pub reproducer: Option<String>,
}

/// What came of running a failed case again, and smaller ones like it.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, schemars::JsonSchema)]
#[non_exhaustive]
pub struct Shrunk {
    /// How often it was run again.
    pub reruns: u32,
    /// How many of those runs failed. Fewer than all means that it is intermittent.
    pub failed_again: u32,
    /// The ID of the smallest case that failed.
    pub smallest: Option<String>,
    /// A whole command line that runs that case.
    pub replay: Option<String>,
    /// Whether every simpler case was tried before the time ran out.
    pub is_minimal: bool,
    /// Whether it passes as the first case of a new process, so that a replay or a reproducer may not show it.
    pub needs_earlier_cases: bool,
    /// Changes, each of which makes the smallest case pass.
    pub passes_with: Vec<String>,
}

/// How many cases ended in each way.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, schemars::JsonSchema)]
#[non_exhaustive]
pub struct Counts {
    /// Checked and right.
    pub passed: u64,
    /// Checked and wrong.
    pub failed: u64,
    /// Checked and wrong, but covered by a waiver.
    pub waived: u64,
    /// Left out for a listed reason.
    pub skipped: u64,
    /// Should have run, and could not.
    pub not_run: u64,
}

/// The counts of a whole run. A case counts once, however many lanes ran it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, schemars::JsonSchema)]
#[non_exhaustive]
pub struct Totals {
    /// All cases reached: the sum of the next five.
    pub planned: u64,
    /// Checked and right.
    pub passed: u64,
    /// Checked and wrong.
    pub failed: u64,
    /// Checked and wrong, but covered by a waiver.
    pub waived: u64,
    /// Left out for a listed reason.
    pub skipped: u64,
    /// Should have run, and could not.
    pub not_run: u64,
    /// The bytes that checks compared and found right, on all lanes.
    pub bytes_verified: u64,
    /// The passed cases whose final bytes the host compared itself.
    pub host_checked: u64,
    /// The passed cases that are sequences.
    #[serde(default)]
    pub sequences: u64,
    /// The steps that those took, on all lanes.
    #[serde(default)]
    pub sequence_steps: u64,
    /// The states of the model that they reached. Where a run has several parts, it is the most that one part reached.
    #[serde(default)]
    pub sequence_states: u64,
}

/// One GPU's part in a run.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, schemars::JsonSchema)]
#[non_exhaustive]
pub struct GpuResult {
    /// Its CUDA ordinal.
    pub ordinal: u32,
    /// Its product name.
    pub name: String,
    /// Its UUID.
    pub uuid: String,
    /// Its PCI address.
    pub pci: String,
    /// Its memory, in bytes.
    pub(crate) memory: u64,
    pub(crate) compute_mode: Option<ComputeMode>,
    /// Whether it is a MIG instance.
    pub(crate) is_mig: Option<bool>,
    /// Its PCIe link under load. It is null if the GPU had no load.
    pub(crate) link: Option<Link>,
    pub(crate) ecc_before: Option<Ecc>,
    pub(crate) ecc_after: Option<Ecc>,
    /// The codes of the Xid errors that the driver reported for it during the run, whichever process met them.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub(crate) xids: Vec<Xid>,
    /// Its limits and features, by name.
    pub(crate) limits: BTreeMap<String, String>,
    /// The most lanes that ran on it at once.
    pub lanes: u32,
    /// By how many its passed array copies outnumber the waived ones, in the direction where that is least.
    #[serde(default)]
    pub(crate) array_margin: u64,
    /// The memory that a sweep verified on it. It leaves out the part of any lane that found wrong bytes.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) sweep: Option<super::SweepResult>,
    /// The cases that used it, by how they ended on it.
    #[serde(flatten)]
    pub counts: Counts,
}

/// The direct copies from one GPU to another, or between two contexts of one.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, schemars::JsonSchema)]
#[non_exhaustive]
pub struct Pair {
    /// The source's GPU.
    pub from: u32,
    /// The destination's GPU.
    pub to: u32,
    /// The state of peer access: `off`, `on` or `revoked`; or `host` for the control through host memory.
    pub access: String,
    /// The cases with such a copy.
    #[serde(flatten)]
    pub counts: Counts,
}

/// One cell of the matrix: the cases of one size and kind on one set of lanes. Named cases are one such group too.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, schemars::JsonSchema)]
#[non_exhaustive]
pub struct Group {
    /// Its name.
    pub name: String,
    /// All its cases that were reached.
    pub planned: u64,
    /// How they ended.
    #[serde(flatten)]
    pub counts: Counts,
    /// A digest of their IDs, in any order: equal digests mean the same cases.
    pub digest: String,
    /// Such a digest of the cases that were checked: passed, failed or waived.
    pub checked_digest: String,
    /// Such a digest of the cases that failed and were not waived.
    pub failed_digest: String,
    /// Such a digest of the cases that were waived.
    pub waived_digest: String,
}

/// One reason for skipping.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, schemars::JsonSchema)]
#[non_exhaustive]
pub struct Reason {
    /// The reason.
    pub reason: String,
    /// How many cases it applies to.
    pub cases: u64,
    /// The ID of the first.
    pub example: String,
}

/// One behaviour of the driver.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, schemars::JsonSchema)]
#[non_exhaustive]
pub struct Observed {
    /// What was tried.
    pub subject: String,
    /// What the driver did.
    pub behaviour: String,
    /// In how many cases.
    pub cases: u64,
}

impl Report {
    /// Whether the verdict is a pass. An inconclusive run is not one.
    pub fn is_pass(&self) -> bool {
        self.verdict == Verdict::Pass
    }

    /// The verdict that follows from the rest of the report. Nothing else decides a verdict.
    pub(crate) fn earned_verdict(&self) -> Verdict {
        let Totals { passed, failed, waived, not_run, .. } = self.totals;
        // A user who chooses cases may choose only known failures.
        let has_proof = passed > 0 || (waived > 0 && self.selection.is_part());
        if failed > 0 || self.scenarios.iter().any(|scenario| scenario.failure.is_some()) {
            Verdict::Fail
        } else if has_proof && not_run == 0 && self.problems.is_empty() && self.complete && !self.interrupted {
            Verdict::Pass
        } else {
            Verdict::Inconclusive
        }
    }

    /// The first failure of a kind, which is shown as its example.
    pub(crate) fn first_of(&self, kind: &FailureKind) -> Option<&Failure> {
        self.failures.iter().find(|failure| failure.case == kind.first && failure.gpu == kind.gpu)
    }
}

impl Options {
    /// Whether they choose some cases, as opposed to the whole matrix or a soak.
    pub fn is_part(&self) -> bool {
        let matches_everything = |glob: &String| glob.trim_matches(['*', '/', ' ']).is_empty();
        let narrows = |globs: &[String]| !globs.is_empty() && !globs.iter().any(matches_everything);
        narrows(&self.filters) || narrows(&self.cells) || !self.cases.is_empty() || self.workload.is_some()
    }
}

impl Counts {
    /// The cases whose bytes were looked at.
    pub(crate) fn checked(&self) -> u64 {
        self.passed + self.failed + self.waived
    }
}

impl std::ops::AddAssign for Counts {
    fn add_assign(&mut self, other: Counts) {
        self.passed += other.passed;
        self.failed += other.failed;
        self.waived += other.waived;
        self.skipped += other.skipped;
        self.not_run += other.not_run;
    }
}

impl Totals {
    pub(crate) fn counts(&self) -> Counts {
        let Totals { passed, failed, waived, skipped, not_run, .. } = *self;
        Counts { passed, failed, waived, skipped, not_run }
    }
}
