//! Tests of this test program itself: that it lists the right tests, and that they fail when they should.
//!
//! Each check starts the program again as nextest would. In place of a real driver it gets the stand-in library, a
//! `libcuda.so.1` over the simulator. A "cell" is a named group of cases, and has one test.

use std::collections::BTreeSet;
use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::process::Command;

use crate::common::{Outcome, clean_command, has_no_nvidia, standin};
use crate::lab::scenarios;

/// One test of the harness. It fails by panicking.
pub struct Check {
    pub name: &'static str,
    pub run: fn(),
}

macro_rules! checks {
    ($($check:ident,)*) => { &[$(Check { name: stringify!($check), run: $check },)*] };
}

pub const CHECKS: &[Check] = checks![
    gpu_cells_follow_the_gpus_and_pass_with_a_summary,
    gpu_cells_are_skipped_only_with_no_nvidia_driver_or_gpu,
    the_gpu_and_lab_profiles_never_skip_them,
    simulator_cells_ignore_what_describes_the_real_machine,
    the_backend_variable_never_puts_a_gpu_cell_on_the_simulator,
    a_machine_that_does_not_work_fails_with_the_cause,
    a_failed_listing_fails_even_if_the_machine_recovers,
    cells_with_nothing_to_run_are_ignored,
    a_gpu_left_without_a_cell_fails,
    lanes_shape_the_cells,
    cells_of_some_of_the_selected_gpus_pass,
    a_case_or_a_duration_adds_a_test_and_leaves_the_cells,
    the_sweep_runs_in_its_own_cell_and_no_other_misses_it,
    a_name_that_matches_nothing_fails,
    each_injected_fault_fails_a_cell,
    a_waived_failure_does_not_fail_its_cell,
    cells_reach_every_mig_instance_and_a_hidden_gpu_fails,
    a_cell_needs_one_run_whose_report_shows_a_pass,
    every_scenario_is_a_test_on_one_and_two_simulated_gpus,
    mistakes_reach_a_gpu_only_in_the_lab_profile,
    scenarios_are_ignored_if_a_gpu_of_theirs_is_exclusive,
    a_scenario_needs_a_report_of_itself,
];

const CELL: &str = "cuda::all::small::reported";
const EVERY_GPU: &str = "cuda::every_gpu_has_a_cell";
const LISTING_FAILED: &str = "cuda::cells_can_be_listed";
/// The exit status of a test program in which a test failed.
const FAILED: i32 = 101;

/// The tests that a listing shows.
#[derive(Debug, PartialEq)]
struct Listing {
    enabled: BTreeSet<String>,
    ignored: BTreeSet<String>,
}

impl Listing {
    fn all_enabled(enabled: BTreeSet<String>) -> Listing {
        Listing { enabled, ignored: BTreeSet::new() }
    }
}

/// The environment variables that this program is started with.
#[derive(Clone, Default)]
struct Environment {
    variables: Vec<(&'static str, String)>,
}

impl Environment {
    /// An environment whose driver is the stand-in library, simulating a machine such as `gpus=2`.
    fn with_standin(machine: &str) -> Environment {
        let env = Environment::default().with("COPYCHECK_DRIVER_LIB", standin().display());
        env.with("COPYCHECK_NVML_LIB", standin().display()).with("STANDIN_MACHINE", machine)
    }

    fn with(mut self, variable: &'static str, value: impl ToString) -> Environment {
        self.variables.push((variable, value.to_string()));
        self
    }

    fn command(&self, arguments: &[&str]) -> Command {
        let mut command = clean_command(std::env::current_exe().unwrap());
        command.args(arguments).envs(self.variables.clone());
        command
    }

    fn run(&self, name: &str) -> Outcome {
        Outcome::of(&mut self.command(&["--exact", name, "--nocapture"]))
    }

    /// Lists the tests whose names have this prefix.
    fn list(&self, prefix: &str) -> Listing {
        let names = |arguments: &[&str]| -> BTreeSet<String> {
            let list = Outcome::of(self.command(arguments).args(["--format", "terse", prefix])).exits(0).stdout;
            let names = list.lines().map(|line| line.strip_suffix(": test").unwrap().to_owned());
            names.filter(|name| name.starts_with(prefix)).collect()
        };
        let all = names(&["--list"]);
        let ignored = names(&["--list", "--ignored"]);
        Listing { enabled: &all - &ignored, ignored }
    }
}

fn gpu_cells_follow_the_gpus_and_pass_with_a_summary() {
    let env = Environment::with_standin("gpus=3").with("COPYCHECK_KNOWN_DEFECTS", 1);
    let Listing { enabled, ignored } = env.list("cuda::");
    // No runtime is given to the stand-in.
    assert_eq!(Vec::from_iter(&ignored), ["cuda::all::small::runtime"]);
    assert!(!enabled.iter().any(|name| name.contains("gpu3")), "{enabled:?}");
    for name in [CELL, "cuda::gpu2::small::copies", "cuda::gpus0+1::small::copies"] {
        assert!(enabled.contains(name), "{name} is not in {enabled:?}");
        env.run(name).exits(0).says("PASS  ").says("1 passed");
    }
    assert!(enabled.contains(EVERY_GPU));
    env.run(EVERY_GPU).exits(0);
}

fn gpu_cells_are_skipped_only_with_no_nvidia_driver_or_gpu() {
    let Listing { enabled, ignored } = Environment::default().list("cuda::");
    assert_eq!(enabled.is_empty(), has_no_nvidia(), "{enabled:?}");
    assert!(!enabled.is_empty() || ignored.contains("cuda::gpu0::small::copies"), "{ignored:?}");
}

fn the_gpu_and_lab_profiles_never_skip_them() {
    for profile in ["gpu", "lab"] {
        let Listing { enabled, .. } = Environment::default().with("NEXTEST_PROFILE", profile).list("cuda::");
        assert!(enabled.contains(EVERY_GPU) || enabled.contains(LISTING_FAILED), "{enabled:?}");
    }
}

fn simulator_cells_ignore_what_describes_the_real_machine() {
    let settings = [
        ("COPYCHECK_BACKEND", "cuda"),
        ("COPYCHECK_SIM_GPUS", "3"),
        ("COPYCHECK_EXPECT_GPUS", "7"),
        ("COPYCHECK_DEVICES", "6"),
        ("COPYCHECK_LANES", "5"),
        ("COPYCHECK_FILTER", "nothing"),
        ("COPYCHECK_CELL", "nothing"),
        ("COPYCHECK_EXCLUDE", "*"),
        ("COPYCHECK_CASE", "extent=1"),
        ("COPYCHECK_DURATION", "1h"),
        ("COPYCHECK_MAX_MEMORY", "1"),
        ("COPYCHECK_MAX_HOST_MEMORY", "1"),
    ];
    let env = settings
        .into_iter()
        .fold(Environment::with_standin("init-error=803"), |env, (variable, value)| env.with(variable, value));
    let Listing { enabled, ignored } = env.list("sim");
    assert_eq!((&enabled, ignored.len()), (&Environment::with_standin("").list("sim").enabled, 0));
    for last in ["sim1::gpu0", "sim2::gpu1", "sim4::gpu3", "sim8::gpu7"] {
        assert!(enabled.contains(&format!("{last}::small::copies")), "{enabled:?}");
    }
    env.run("sim2::all::small::reported").exits(0).says("on 2 simulated GPUs");
}

fn the_backend_variable_never_puts_a_gpu_cell_on_the_simulator() {
    let folder = tempfile::tempdir().unwrap();
    std::os::unix::fs::symlink(standin(), folder.path().join("libcuda.so.1")).unwrap();
    for backend in ["sim", "auto"] {
        let env =
            Environment::default().with("LD_LIBRARY_PATH", folder.path().display()).with("COPYCHECK_BACKEND", backend);
        let env = env.with("STANDIN_MACHINE", "init-error=803");
        assert_eq!(env.list("cuda::").enabled, [LISTING_FAILED.to_owned()].into());
        env.run(CELL).exits(FAILED).says("different versions").never_says("SIMULATOR");
    }
}

fn a_machine_that_does_not_work_fails_with_the_cause() {
    let machines = [
        (Environment::with_standin("init-error=34"), "stub"),
        (Environment::with_standin("gpus=2").with("CUDA_VISIBLE_DEVICES", ""), "CUDA_VISIBLE_DEVICES is set but empty"),
        (
            Environment::with_standin("gpus=2").with("COPYCHECK_EXPECT_GPUS", 4),
            "expected 4 GPUs, but the driver shows 2",
        ),
        (Environment::with_standin("gpus=2").with("COPYCHECK_FILTER", "nothing"), "no case matches"),
        (Environment::with_standin("gpus=2").with("COPYCHECK_LANES", "many"), "--lanes"),
        (Environment::default().with("COPYCHECK_EXPECT_GPUS", 999), "`copycheck list` exited with status 3"),
    ];
    for (env, cause) in machines {
        assert_eq!(env.list("cuda::"), Listing::all_enabled([LISTING_FAILED.to_owned()].into()), "{cause}");
        env.run(LISTING_FAILED).exits(FAILED).says(cause);
    }
    let held = Environment::with_standin("gpus=2,mode=held,sick=1");
    assert!(held.list("cuda::").enabled.contains(CELL));
    held.run(CELL).exits(FAILED).says("another process holds the GPU");
}

fn a_failed_listing_fails_even_if_the_machine_recovers() {
    Environment::with_standin("gpus=2").run(LISTING_FAILED).exits(FAILED).says("none was run");
}

fn cells_with_nothing_to_run_are_ignored() {
    let Listing { enabled, ignored } = Environment::with_standin("gpus=1,mode=exclusive").list("cuda::");
    assert!(enabled.contains("cuda::gpu0::small::copies") && ignored.contains("cuda::gpu0-x2::small::copies"));
    assert!(ignored.contains("cuda::gpu0::small::known-defects"));

    let Listing { enabled, ignored } =
        Environment::with_standin("gpus=1").with("COPYCHECK_MAX_HOST_MEMORY", "64KiB").list("cuda::");
    assert!(enabled.contains("cuda::gpu0::small::copies") && ignored.contains("cuda::gpu0::large::host-copies"));

    let env = Environment::with_standin("gpus=1").with("COPYCHECK_CELL", "gpu0/*/{reported,batches}");
    let Listing { enabled, ignored } = env.with("COPYCHECK_EXCLUDE", "*/medium/*").list("cuda::");
    assert!(enabled.contains("cuda::gpu0::small::reported") && ignored.contains("cuda::gpu0::medium::batches"));

    let env = Environment::with_standin("gpus=1,no-pools").with("COPYCHECK_FILTER", "path=pool*");
    assert_eq!(&env.list("cuda::").enabled - &lab_tests("cuda", &["fixed"]), [EVERY_GPU.to_owned()].into());
    env.run(EVERY_GPU).exits(FAILED).says("no cell runs on GPU 0");
    let mut forced = env.command(&["--exact", "cuda::gpu0::small::reported", "--ignored"]);
    Outcome::of(&mut forced).exits(FAILED).says("every selected case was skipped");
}

fn a_gpu_left_without_a_cell_fails() {
    let env = Environment::with_standin("gpus=3").with("COPYCHECK_CELL", "gpu[02]/small/*");
    env.run(EVERY_GPU).exits(FAILED).says("no cell runs on GPU 1;").never_says("on GPU 2;");
    env.with("COPYCHECK_DEVICES", "0,2").run(EVERY_GPU).exits(0);
}

fn lanes_shape_the_cells() {
    let env = Environment::with_standin("gpus=1").with("COPYCHECK_LANES", 4);
    let cell = "cuda::gpu0-x4::small::reported";
    assert!(env.list("cuda::").enabled.contains(cell));
    env.run(cell).exits(0).says("up to 4 contexts at once");
}

fn cells_of_some_of_the_selected_gpus_pass() {
    let env = Environment::with_standin("gpus=3").with("COPYCHECK_DEVICES", "0,2");
    let cell = "cuda::gpu2::small::copies";
    let Listing { enabled, .. } = env.list("cuda::");
    assert!(enabled.contains(cell) && !enabled.contains("cuda::gpu1::small::copies"), "{enabled:?}");
    env.run(cell).exits(0);
}

fn a_case_or_a_duration_adds_a_test_and_leaves_the_cells() {
    let env =
        Environment::with_standin("gpus=1").with("COPYCHECK_CASE", "extent=7x5").with("COPYCHECK_DURATION", "10ms");
    let added = &env.list("cuda::").enabled - &Environment::with_standin("gpus=1").list("cuda::").enabled;
    assert_eq!(added, ["cuda::named", "cuda::soak"].map(str::to_owned).into());
    env.run("cuda::named").exits(0).says("PASS  1 passed");
    for name in ["cuda::soak", "cuda::gpu0::small::reported"] {
        env.run(name).exits(0).says("PASS  ").never_says("PASS  1 passed");
    }
}

fn the_sweep_runs_in_its_own_cell_and_no_other_misses_it() {
    let env = Environment::with_standin("gpus=1").with("COPYCHECK_MAX_MEMORY", "4MiB").with("COPYCHECK_SWEEP", 1);
    env.run("cuda::gpu0::huge::sweep").exits(0).says("the sweep verified");
    env.run("cuda::gpu0::small::reported").exits(0).never_says("no memory was swept");
}

fn a_name_that_matches_nothing_fails() {
    let env = Environment::with_standin("gpus=2");
    for name in ["nothing", "sim3::gpu0::small::copies", "cuda::nothing", "harness::nothing"] {
        env.run(name).exits(FAILED).says("there is no test named");
    }
    for name in ["cuda::gpu2::small::copies", "sim2::gpu0::small::*", "sim2::gpu?::small::copies"] {
        env.run(name).exits(FAILED).says("no case matches");
    }
}

fn each_injected_fault_fails_a_cell() {
    for fault in ["drop-copy", "flip-bit", "swap-rows", "skip-kernel"] {
        for cell in ["cuda::gpu0::small::copies", "sim2::gpu0::small::copies"] {
            Environment::with_standin("gpus=2")
                .with("COPYCHECK_INJECT", fault)
                .run(cell)
                .exits(FAILED)
                .says("status 1")
                .says("replay: ");
        }
    }
}

/// A shell script that takes the place of the `copycheck` binary. It logs its subcommand, prints `$REPORT` and exits
/// with `$STATUS`.
struct FakeBinary {
    env: Environment,
    log: PathBuf,
}

fn fake_binary(folder: &Path) -> FakeBinary {
    let script = folder.join("copycheck");
    let log = folder.join("log");
    fs::write(&script, "#!/bin/sh\necho \"$1\" >>\"$LOG\"\necho \"$REPORT\"\nexit \"$STATUS\"\n").unwrap();
    fs::set_permissions(&script, fs::Permissions::from_mode(0o755)).unwrap();
    let env = Environment::default().with("NEXTEST_BIN_EXE_copycheck", script.display()).with("LOG", log.display());
    FakeBinary { env, log }
}

fn a_cell_needs_one_run_whose_report_shows_a_pass() {
    let folder = tempfile::tempdir().unwrap();
    let FakeBinary { env, log } = fake_binary(folder.path());
    let run = |report: &str, status: i32| env.clone().with("REPORT", report).with("STATUS", status).run(CELL);

    let good = r#"{"verdict":"pass","backend":"cuda","totals":{"passed":1},"groups":[{"name":"all/small/reported"}]}"#;
    run(good, 0).exits(0);
    assert_eq!(fs::read_to_string(&log).unwrap(), "run\n");
    run(good, 3).exits(FAILED).says("status 3");
    run("", 0).exits(FAILED).says("verdict");
    run(&good.replace("\"pass\"", "\"inconclusive\""), 0).exits(FAILED).says("verdict");
    run(&good.replace("cuda", "sim"), 0).exits(FAILED).says("backend");
    run(&good.replace(":1", ":0"), 0).exits(FAILED).says("no case passed");
    run(&good.replace("reported", "sizes"), 0).exits(FAILED).says("not of the cell");
}

/// The names of the tests of these variants of every lab scenario.
fn lab_tests(machine: &str, variants: &[&str]) -> BTreeSet<String> {
    let tests = |name: String| variants.iter().map(move |variant| format!("{machine}::lab::{name}::{variant}"));
    scenarios().unwrap().into_iter().flat_map(tests).collect()
}

fn every_scenario_is_a_test_on_one_and_two_simulated_gpus() {
    let env = Environment::with_standin("").with("COPYCHECK_VARIANT", "mistake");
    let first = &scenarios().unwrap()[0];
    let Listing { enabled, .. } = env.list("sim");
    for (machine, placement) in [("sim1", "two contexts"), ("sim2", "two GPUs")] {
        assert!(enabled.is_superset(&lab_tests(machine, &["mistake", "fixed"])), "{enabled:?}");
        env.run(&format!("{machine}::lab::{first}::fixed")).exits(0).says(placement);
    }
    env.run("sim1::lab::nothing::fixed").exits(FAILED).says("no scenario");
}

fn mistakes_reach_a_gpu_only_in_the_lab_profile() {
    let folder = tempfile::tempdir().unwrap();
    let mistakes = lab_tests("cuda", &["mistake"]);
    let mistake = mistakes.first().unwrap();
    let fake = fake_binary(folder.path());
    let with_profile = |profile| Environment::with_standin("gpus=2").with("NEXTEST_PROFILE", profile);
    for profile in ["default", "gpu"] {
        assert_eq!(with_profile(profile).list("cuda::lab::"), Listing::all_enabled(lab_tests("cuda", &["fixed"])));
        fake.env.clone().with("NEXTEST_PROFILE", profile).run(mistake).exits(FAILED).says("--profile lab");
    }
    assert!(!fake.log.exists(), "the binary was started");
    assert_eq!(with_profile("lab").list("cuda::lab::"), Listing::all_enabled(lab_tests("cuda", &["mistake", "fixed"])));
    with_profile("lab").run(mistake).exits(0);
    with_profile("lab").with("COPYCHECK_EXPECT_GPUS", 4).run(mistake).exits(FAILED).says("expected 4 GPUs");
}

fn scenarios_are_ignored_if_a_gpu_of_theirs_is_exclusive() {
    let env = Environment::with_standin("gpus=3,mode=exclusive,sick=1");
    let fixed_tests = lab_tests("cuda", &["fixed"]);
    assert_eq!(env.list("cuda::lab::"), Listing { enabled: BTreeSet::new(), ignored: fixed_tests.clone() });
    env.run(fixed_tests.first().unwrap()).exits(FAILED).says("exclusive mode");
    assert_eq!(env.with("COPYCHECK_DEVICES", "0,2").list("cuda::lab::"), Listing::all_enabled(fixed_tests));
}

fn a_scenario_needs_a_report_of_itself() {
    let folder = tempfile::tempdir().unwrap();
    let env = fake_binary(folder.path()).env.with("STATUS", 0);
    let run = |report: &str| env.clone().with("REPORT", report).run("cuda::lab::one::fixed");

    let good = r#"{"verdict":"pass","backend":"cuda","scenarios":[{"name":"one","trials":[{"variant":"fixed"}]}]}"#;
    run(good).exits(0);
    run(&good.replace("cuda", "sim")).exits(FAILED).says("backend");
    run(&good.replace("one", "two")).exits(FAILED).says("not of the fixed variant");
    run(&good.replace("fixed", "mistake")).exits(FAILED).says("not of the fixed variant");
}

fn a_waived_failure_does_not_fail_its_cell() {
    let folder = tempfile::tempdir().unwrap();
    let file = folder.path().join("waivers.toml");
    fs::write(&file, "[[waiver]]\ncell = '*/reported'\ncause = 'flipped-bits'\nreason = 'a known flip'").unwrap();
    let env = Environment::with_standin("gpus=2").with("COPYCHECK_WAIVERS", file.display());
    for cell in [CELL, "sim2::all::small::reported"] {
        env.clone().with("COPYCHECK_INJECT", "flip-bit").run(cell).exits(0).says("WITH WAIVERS").says("a known flip");
        env.clone().with("COPYCHECK_INJECT", "drop-copy").run(cell).exits(FAILED);
    }
}

fn cells_reach_every_mig_instance_and_a_hidden_gpu_fails() {
    for driver in ["api=12040", "api=13000"] {
        let env = Environment::with_standin(driver).with("STANDIN_NVML", "mig=2,sick-instance=1");
        let env = env.with("COPYCHECK_EXPECT_GPUS", 2);
        let cells = ["cuda::gpu0::small::reported", "cuda::mig1::gpu0::small::reported"];
        let Listing { enabled, .. } = env.list("cuda::");
        assert!(cells.iter().all(|cell| enabled.contains(*cell)), "{enabled:?}");
        env.run(EVERY_GPU).exits(0);
        env.run(lab_tests("cuda", &["fixed"]).first().unwrap()).exits(0);
        env.clone().with("COPYCHECK_CELL", "gpu0/*").run(EVERY_GPU).exits(FAILED).says("no cell runs on GPU 1");
        env.clone().with("COPYCHECK_CELL", "mig1/*").run(EVERY_GPU).exits(FAILED).says("no cell runs on GPU 0");

        let env = env.with("STANDIN_FAULT", "drop-copy");
        env.run(cells[0]).exits(0).says("on 1 GPU");
        env.run(cells[1]).exits(FAILED).says("nothing arrived");
    }
    Environment::with_standin("gpus=2")
        .with("STANDIN_NVML", "hidden=1")
        .run(EVERY_GPU)
        .exits(FAILED)
        .says("and CUDA does not");
}
