//! Tests of this test program. Each starts it as nextest would, with the stand-in library for a driver.

use std::collections::BTreeSet;
use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::process::Command;

use crate::common::{Outcome, clean, has_no_nvidia, standin};
use crate::lab::scenarios;

pub type Check = (&'static str, fn());

macro_rules! checks {
    ($($check:ident,)*) => { &[$((stringify!($check), $check),)*] };
}

pub const CHECKS: &[Check] = checks![
    gpu_cells_follow_the_gpus_and_pass_with_a_summary,
    gpu_cells_are_skipped_only_with_no_nvidia_driver_or_gpu,
    the_gpu_and_lab_profiles_never_skip_them,
    simulator_cells_ignore_what_describes_the_real_machine,
    the_backend_variable_never_puts_a_gpu_cell_on_the_simulator,
    a_machine_that_does_not_work_fails_with_the_cause,
    a_listing_that_failed_is_not_redeemed_by_a_recovery,
    cells_with_nothing_to_run_are_ignored,
    a_gpu_left_without_a_cell_fails,
    lanes_shape_the_cells,
    cells_of_some_of_the_selected_gpus_pass,
    a_case_or_a_duration_adds_a_test_and_leaves_the_cells,
    a_name_that_matches_nothing_fails,
    each_injected_fault_fails_a_cell,
    a_waived_failure_does_not_fail_its_cell,
    cells_reach_every_mig_instance_and_a_hidden_gpu_fails,
    a_cell_needs_one_run_whose_report_earns_the_pass,
    every_scenario_is_a_test_on_one_and_two_simulated_gpus,
    mistakes_reach_a_gpu_only_in_the_lab_profile,
    scenarios_are_ignored_if_a_gpu_of_theirs_is_exclusive,
    a_scenario_needs_a_report_of_itself,
];

const CELL: &str = "cuda::all::small::reported";
const EVERY_GPU: &str = "cuda::every_gpu_has_a_cell";
const UNLISTED: &str = "cuda::cells_can_be_listed";
/// The exit status of a test program in which a test failed.
const FAILED: i32 = 101;

/// The variables that this program is started with.
#[derive(Clone, Default)]
struct Rig(Vec<(&'static str, String)>);

impl Rig {
    fn on(machine: &str) -> Rig {
        let rig = Rig::default().with("COPYCHECK_DRIVER_LIB", standin().display());
        rig.with("COPYCHECK_NVML_LIB", standin().display()).with("STANDIN_MACHINE", machine)
    }

    fn with(mut self, variable: &'static str, value: impl ToString) -> Rig {
        self.0.push((variable, value.to_string()));
        self
    }

    fn command(&self, arguments: &[&str]) -> Command {
        let mut command = clean(std::env::current_exe().unwrap());
        command.args(arguments).envs(self.0.clone());
        command
    }

    fn run(&self, name: &str) -> Outcome {
        Outcome::of(&mut self.command(&["--exact", name, "--nocapture"]))
    }

    /// The tests with this prefix that would be run, and those that would be skipped.
    fn list(&self, prefix: &str) -> (BTreeSet<String>, BTreeSet<String>) {
        let [all, ignored] = [&["--list"][..], &["--list", "--ignored"]].map(|arguments| {
            let list = Outcome::of(self.command(arguments).args(["--format", "terse"])).exits(0).stdout;
            let names = list.lines().map(|line| line.strip_suffix(": test").unwrap().to_owned());
            names.filter(|name| name.starts_with(prefix)).collect::<BTreeSet<_>>()
        });
        (&all - &ignored, ignored)
    }
}

fn gpu_cells_follow_the_gpus_and_pass_with_a_summary() {
    let rig = Rig::on("gpus=3").with("COPYCHECK_KNOWN_DEFECTS", 1);
    let (live, ignored) = rig.list("cuda::");
    assert!(ignored.is_empty(), "{ignored:?}");
    assert!(!live.iter().any(|name| name.contains("gpu3")), "{live:?}");
    for name in [CELL, "cuda::gpu2::small::copies", "cuda::gpus0+1::small::copies"] {
        assert!(live.contains(name), "{name} is not in {live:?}");
        rig.run(name).exits(0).says("PASS  ").says("1 passed");
    }
    assert!(live.contains(EVERY_GPU));
    rig.run(EVERY_GPU).exits(0);
}

fn gpu_cells_are_skipped_only_with_no_nvidia_driver_or_gpu() {
    let (live, ignored) = Rig::default().list("cuda::");
    assert_eq!(live.is_empty(), has_no_nvidia(), "{live:?}");
    assert!(!live.is_empty() || ignored.contains("cuda::gpu0::small::copies"), "{ignored:?}");
}

fn the_gpu_and_lab_profiles_never_skip_them() {
    for profile in ["gpu", "lab"] {
        let (live, _) = Rig::default().with("NEXTEST_PROFILE", profile).list("cuda::");
        assert!(live.contains(EVERY_GPU) || live.contains(UNLISTED), "{live:?}");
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
        ("COPYCHECK_CASE", "extent=1"),
        ("COPYCHECK_DURATION", "1h"),
        ("COPYCHECK_MAX_MEMORY", "1"),
        ("COPYCHECK_MAX_HOST_MEMORY", "1"),
    ];
    let rig = settings.into_iter().fold(Rig::on("init-error=803"), |rig, (variable, value)| rig.with(variable, value));
    let (live, ignored) = rig.list("sim");
    assert_eq!((&live, ignored.len()), (&Rig::on("").list("sim").0, 0));
    for last in ["sim1::gpu0", "sim2::gpu1", "sim4::gpu3", "sim8::gpu7"] {
        assert!(live.contains(&format!("{last}::small::copies")), "{live:?}");
    }
    rig.run("sim2::all::small::reported").exits(0).says("on 2 simulated GPUs");
}

fn the_backend_variable_never_puts_a_gpu_cell_on_the_simulator() {
    let folder = tempfile::tempdir().unwrap();
    std::os::unix::fs::symlink(standin(), folder.path().join("libcuda.so.1")).unwrap();
    for backend in ["sim", "auto"] {
        let rig = Rig::default().with("LD_LIBRARY_PATH", folder.path().display()).with("COPYCHECK_BACKEND", backend);
        let rig = rig.with("STANDIN_MACHINE", "init-error=803");
        assert_eq!(rig.list("cuda::").0, [UNLISTED.to_owned()].into());
        rig.run(CELL).exits(FAILED).says("different versions").never_says("SIMULATOR");
    }
}

fn a_machine_that_does_not_work_fails_with_the_cause() {
    let machines = [
        (Rig::on("init-error=34"), "stub"),
        (Rig::on("gpus=2").with("CUDA_VISIBLE_DEVICES", ""), "CUDA_VISIBLE_DEVICES is set but empty"),
        (Rig::on("gpus=2").with("COPYCHECK_EXPECT_GPUS", 4), "expected 4 GPUs, but the driver shows 2"),
        (Rig::on("gpus=2").with("COPYCHECK_FILTER", "nothing"), "no case matches"),
        (Rig::on("gpus=2").with("COPYCHECK_LANES", "many"), "--lanes"),
        (Rig::default().with("COPYCHECK_EXPECT_GPUS", 999), "`copycheck list` exited with status 3"),
    ];
    for (rig, cause) in machines {
        assert_eq!(rig.list("cuda::"), ([UNLISTED.to_owned()].into(), [].into()), "{cause}");
        rig.run(UNLISTED).exits(FAILED).says(cause);
    }
    let held = Rig::on("gpus=2,mode=held,sick=1");
    assert!(held.list("cuda::").0.contains(CELL));
    held.run(CELL).exits(FAILED).says("another process holds the GPU");
}

fn a_listing_that_failed_is_not_redeemed_by_a_recovery() {
    Rig::on("gpus=2").run(UNLISTED).exits(FAILED).says("none was run");
}

fn cells_with_nothing_to_run_are_ignored() {
    let (live, ignored) = Rig::on("gpus=1,mode=exclusive").list("cuda::");
    assert!(live.contains("cuda::gpu0::small::copies") && ignored.contains("cuda::gpu0-x2::small::copies"));
    assert!(ignored.contains("cuda::gpu0::small::known-defects"));

    let (live, ignored) = Rig::on("gpus=1").with("COPYCHECK_MAX_HOST_MEMORY", "64KiB").list("cuda::");
    assert!(live.contains("cuda::gpu0::small::copies") && ignored.contains("cuda::gpu0::large::host-copies"));

    let rig = Rig::on("gpus=1,no-pools").with("COPYCHECK_FILTER", "path=pool*");
    assert_eq!(&rig.list("cuda::").0 - &lab_tests("cuda", &["fixed"]), [EVERY_GPU.to_owned()].into());
    rig.run(EVERY_GPU).exits(FAILED).says("no cell runs on GPU 0");
    let mut forced = rig.command(&["--exact", "cuda::gpu0::small::reported", "--ignored"]);
    Outcome::of(&mut forced).exits(FAILED).says("every selected case was skipped");
}

fn a_gpu_left_without_a_cell_fails() {
    let rig = Rig::on("gpus=3").with("COPYCHECK_CELL", "gpu[02]/small/*");
    rig.run(EVERY_GPU).exits(FAILED).says("no cell runs on GPU 1;").never_says("on GPU 2;");
    rig.with("COPYCHECK_DEVICES", "0,2").run(EVERY_GPU).exits(0);
}

fn lanes_shape_the_cells() {
    let (rig, cell) = (Rig::on("gpus=1").with("COPYCHECK_LANES", 4), "cuda::gpu0-x4::small::reported");
    assert!(rig.list("cuda::").0.contains(cell));
    rig.run(cell).exits(0).says("up to 4 contexts at once");
}

fn cells_of_some_of_the_selected_gpus_pass() {
    let (rig, cell) = (Rig::on("gpus=3").with("COPYCHECK_DEVICES", "0,2"), "cuda::gpu2::small::copies");
    let (live, _) = rig.list("cuda::");
    assert!(live.contains(cell) && !live.contains("cuda::gpu1::small::copies"), "{live:?}");
    rig.run(cell).exits(0);
}

fn a_case_or_a_duration_adds_a_test_and_leaves_the_cells() {
    let rig = Rig::on("gpus=1").with("COPYCHECK_CASE", "extent=7x5").with("COPYCHECK_DURATION", "10ms");
    let added = &rig.list("cuda::").0 - &Rig::on("gpus=1").list("cuda::").0;
    assert_eq!(added, ["cuda::named", "cuda::soak"].map(str::to_owned).into());
    rig.run("cuda::named").exits(0).says("PASS  1 passed");
    for name in ["cuda::soak", "cuda::gpu0::small::reported"] {
        rig.run(name).exits(0).says("PASS  ").never_says("PASS  1 passed");
    }
}

fn a_name_that_matches_nothing_fails() {
    let rig = Rig::on("gpus=2");
    for name in ["nothing", "sim3::gpu0::small::copies", "cuda::nothing", "harness::nothing"] {
        rig.run(name).exits(FAILED).says("there is no test named");
    }
    for name in ["cuda::gpu2::small::copies", "sim2::gpu0::small::*", "sim2::gpu?::small::copies"] {
        rig.run(name).exits(FAILED).says("no case matches");
    }
}

fn each_injected_fault_fails_a_cell() {
    for fault in ["drop-copy", "flip-bit", "swap-rows", "skip-kernel"] {
        for cell in ["cuda::gpu0::small::copies", "sim2::gpu0::small::copies"] {
            Rig::on("gpus=2").with("COPYCHECK_INJECT", fault).run(cell).exits(FAILED).says("status 1").says("replay: ");
        }
    }
}

/// A script takes the binary's place: it logs its command, prints a report and exits with a status.
fn scripted(folder: &Path) -> (Rig, PathBuf) {
    let (script, log) = (folder.join("copycheck"), folder.join("log"));
    fs::write(&script, "#!/bin/sh\necho \"$1\" >>\"$LOG\"\necho \"$REPORT\"\nexit \"$STATUS\"\n").unwrap();
    fs::set_permissions(&script, fs::Permissions::from_mode(0o755)).unwrap();
    (Rig::default().with("NEXTEST_BIN_EXE_copycheck", script.display()).with("LOG", log.display()), log)
}

fn a_cell_needs_one_run_whose_report_earns_the_pass() {
    let folder = tempfile::tempdir().unwrap();
    let (rig, log) = scripted(folder.path());
    let run = |report: &str, status: i32| rig.clone().with("REPORT", report).with("STATUS", status).run(CELL);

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

fn lab_tests(machine: &str, variants: &[&str]) -> BTreeSet<String> {
    let tests = |name: String| variants.iter().map(move |variant| format!("{machine}::lab::{name}::{variant}"));
    scenarios().unwrap().into_iter().flat_map(tests).collect()
}

fn every_scenario_is_a_test_on_one_and_two_simulated_gpus() {
    let (rig, first) = (Rig::on("").with("COPYCHECK_VARIANT", "mistake"), &scenarios().unwrap()[0]);
    let (live, _) = rig.list("sim");
    for (machine, placement) in [("sim1", "two contexts"), ("sim2", "two GPUs")] {
        assert!(live.is_superset(&lab_tests(machine, &["mistake", "fixed"])), "{live:?}");
        rig.run(&format!("{machine}::lab::{first}::fixed")).exits(0).says(placement);
    }
    rig.run("sim1::lab::nothing::fixed").exits(FAILED).says("no scenario");
}

fn mistakes_reach_a_gpu_only_in_the_lab_profile() {
    let (folder, mistakes) = (tempfile::tempdir().unwrap(), lab_tests("cuda", &["mistake"]));
    let (mistake, (script, log)) = (mistakes.first().unwrap(), scripted(folder.path()));
    let under = |profile| Rig::on("gpus=2").with("NEXTEST_PROFILE", profile);
    for profile in ["default", "gpu"] {
        assert_eq!(under(profile).list("cuda::lab::"), (lab_tests("cuda", &["fixed"]), [].into()));
        script.clone().with("NEXTEST_PROFILE", profile).run(mistake).exits(FAILED).says("--profile lab");
    }
    assert!(!log.exists(), "the binary was started");
    assert_eq!(under("lab").list("cuda::lab::"), (lab_tests("cuda", &["mistake", "fixed"]), [].into()));
    under("lab").run(mistake).exits(0);
    under("lab").with("COPYCHECK_EXPECT_GPUS", 4).run(mistake).exits(FAILED).says("expected 4 GPUs");
}

fn scenarios_are_ignored_if_a_gpu_of_theirs_is_exclusive() {
    let (rig, twins) = (Rig::on("gpus=3,mode=exclusive,sick=1"), lab_tests("cuda", &["fixed"]));
    assert_eq!(rig.list("cuda::lab::"), ([].into(), twins.clone()));
    rig.run(twins.first().unwrap()).exits(FAILED).says("exclusive mode");
    assert_eq!(rig.with("COPYCHECK_DEVICES", "0,2").list("cuda::lab::"), (twins, [].into()));
}

fn a_scenario_needs_a_report_of_itself() {
    let folder = tempfile::tempdir().unwrap();
    let rig = scripted(folder.path()).0.with("STATUS", 0);
    let run = |report: &str| rig.clone().with("REPORT", report).run("cuda::lab::one::fixed");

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
    let rig = Rig::on("gpus=2").with("COPYCHECK_WAIVERS", file.display());
    for cell in [CELL, "sim2::all::small::reported"] {
        rig.clone().with("COPYCHECK_INJECT", "flip-bit").run(cell).exits(0).says("WITH WAIVERS").says("a known flip");
        rig.clone().with("COPYCHECK_INJECT", "drop-copy").run(cell).exits(FAILED);
    }
}

fn cells_reach_every_mig_instance_and_a_hidden_gpu_fails() {
    let (rig, cell) = (Rig::on("gpus=1").with("STANDIN_NVML", "mig=2,sick-instance=1"), "cuda::gpu0::small::reported");
    rig.run(cell).exits(0).says("on 2 GPUs");
    rig.with("STANDIN_FAULT", "drop-copy").run(cell).exits(FAILED).says("nothing arrived");
    Rig::on("gpus=2").with("STANDIN_NVML", "hidden=1").run(EVERY_GPU).exits(FAILED).says("and CUDA does not");
}
