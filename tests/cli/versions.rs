//! `diff` and `fleet` over reports from two versions of copycheck, of which the newer has more cells.

use serde_json::{Value, json};

use crate::support::WorkDir;

const OLD_CELLS: &str = "--cell */reported";
const NEW_CELLS: &str = "--cell */reported --cell */small/sequences";
const RELEASED: &str = include_str!("../fixtures/v1/h100-580.178.04.json");

fn run(work_dir: &WorkDir, variables: &str, cells: &str, file: &str) {
    let (folder, name) = file.trim_end_matches(".json").split_once('/').unwrap();
    std::fs::create_dir_all(work_dir.path(folder)).unwrap();
    let machine = "STANDIN_MACHINE=gpus=1,memory=256MiB";
    work_dir.run(&format!("{machine} {variables} run {cells} --run-id {folder} --node-name {name} --json {file}"));
}

/// Writes what the first release, which has no sequences and fewer features, would write for the newer run's options.
fn run_older(work_dir: &WorkDir, variables: &str, file: &str) {
    run(work_dir, variables, OLD_CELLS, file);
    work_dir.edit(file, file, |report| {
        report.as_object_mut().unwrap().remove("matrix_version").unwrap();
        report["selection"]["cells"] = json!(["*/reported", "*/small/sequences"]);
        let released: Value = serde_json::from_str(RELEASED).unwrap();
        let limits = report["gpus"][0]["limits"].as_object_mut().unwrap();
        limits.retain(|name, _| released["gpus"][0]["limits"].get(name).is_some());
    });
}

fn run_newer(work_dir: &WorkDir, variables: &str, file: &str) {
    run(work_dir, variables, NEW_CELLS, file);
}

/// Adds `cases` to the count called `ending`, and to the planned cases if that part of a report has those.
fn add_cases(part: &mut Value, ending: &str, cases: u64) {
    for count in [ending, "planned"] {
        if let Some(known) = part[count].as_u64() {
            part[count] = (known + cases).into();
        }
    }
}

/// The released report as `old.json`, and as `new.json` with a further cell, observation and limit.
fn released_and_newer(ending: &str) -> WorkDir {
    let work_dir = WorkDir::new();
    work_dir.write("old.json", RELEASED);
    work_dir.edit("old.json", "new.json", |report| {
        report["matrix_version"] = 1.into();
        let mut cell = report["groups"][0].clone();
        for count in ["planned", "passed", "failed", "waived", "skipped", "not_run"] {
            cell[count] = 0.into();
        }
        cell["name"] = "gpu0/small/sequences".into();
        add_cases(&mut cell, ending, 5);
        add_cases(&mut report["totals"], ending, 5);
        report["groups"].as_array_mut().unwrap().push(cell);
        let observation = json!({"subject": "an update of a graph", "behaviour": "refused", "cases": 1});
        report["observations"].as_array_mut().unwrap().push(observation);
        report["gpus"][0]["limits"]["a new limit"] = "7".into();
        if ending == "skipped" {
            let skip = json!({"reason": "GPU 0 has no sparse arrays", "cases": 5, "example": "sequence=1,with=sparse"});
            report["skips"].as_array_mut().unwrap().push(skip);
        }
        if ending == "not_run" {
            report["verdict"] = "inconclusive".into();
            report["problems"] = json!(["5 cases could not run"]);
            report["problem_kinds"] = json!(["cases-not-run"]);
        }
    });
    work_dir
}

#[test]
fn what_a_newer_version_adds_is_no_regression() {
    let work_dir = released_and_newer("passed");
    let outcome = work_dir.run("diff old.json new.json").exits(0).says("NO REGRESSION").says("1 new cell");
    let outcome = outcome.says("gpu0/small/sequences: 5 passed").says("Not compared").says("a new limit of GPU 0");
    outcome.says("an update of a graph").never_says("Changed behaviour");
}

#[test]
fn a_new_cell_of_skips_is_named_and_hides_no_skip_in_an_old_cell() {
    let work_dir = released_and_newer("skipped");
    let outcome = work_dir.run("diff old.json new.json").exits(0).says("gpu0/small/sequences: 5 skipped");
    outcome.says("only what both runs cover is compared").never_says("Lost coverage");

    work_dir.edit("new.json", "new.json", |report| {
        for pointer in ["/groups/0", "/totals"] {
            let counts = report.pointer_mut(pointer).unwrap();
            counts["passed"] = (counts["passed"].as_u64().unwrap() - 1).into();
            counts["skipped"] = (counts["skipped"].as_u64().unwrap() + 1).into();
        }
        report["groups"][0]["checked_digest"] = report["groups"][1]["checked_digest"].clone();
        report["skips"].as_array_mut().unwrap().last_mut().unwrap()["cases"] = 6.into();
    });
    work_dir.run("diff old.json new.json").exits(1).says("gpu0/small/reported: 1 case became skips");
}

#[test]
fn features_that_a_released_report_lacks_are_no_change() {
    let work_dir = released_and_newer("passed");
    let today = work_dir.run("run --case extent=8 --json -").exits(0).json();
    work_dir.edit("new.json", "new.json", |report| {
        let limits = report["gpus"][0]["limits"].as_object_mut().unwrap();
        for (name, value) in today["gpus"][0]["limits"].as_object().unwrap() {
            limits.entry(name).or_insert(value.clone());
        }
    });
    let outcome = work_dir.run("diff old.json new.json").exits(0).never_says("Changed behaviour");
    outcome.says("Not compared").says("sparse arrays of GPU 0");
}

#[test]
fn a_new_cell_that_could_not_run_is_named_and_is_no_lost_coverage() {
    let outcome = released_and_newer("not_run").run("diff old.json new.json").exits(3);
    outcome.says("CANNOT COMPARE").says("in the new cells, 5 cases could not run").never_says("Lost coverage");
}

#[test]
fn a_cell_that_an_older_version_lacks_is_lost_coverage() {
    let outcome = released_and_newer("passed").run("diff new.json old.json").exits(1).never_says("CANNOT COMPARE");
    outcome.says("gpu0/small/sequences: 5 cases vanished, as the later run is of an older copycheck");
}

/// Has `new.json` be of version 2, with 10,000 cases in `small/copies`, of which `skipped` were skipped.
fn shorten_small_copies(work_dir: &WorkDir, skipped: u64) {
    work_dir.edit("new.json", "new.json", |report| {
        report["matrix_version"] = 2.into();
        let cells = report["groups"].as_array().unwrap();
        let index = cells.iter().position(|cell| cell["name"] == "gpu0/small/copies").unwrap();
        for (count, now) in [("planned", 10_000), ("passed", 10_000 - skipped), ("skipped", skipped)] {
            let before = std::mem::replace(&mut report["groups"][index][count], now.into()).as_u64().unwrap();
            report["totals"][count] = (report["totals"][count].as_u64().unwrap() + now - before).into();
        }
        for digest in ["digest", "checked_digest"] {
            report["groups"][index][digest] = report["groups"][0][digest].clone();
        }
    });
}

#[test]
fn the_cell_that_a_newer_version_shortens_is_no_regression_unless_it_skips_more() {
    let work_dir = released_and_newer("skipped");
    shorten_small_copies(&work_dir, 30);
    let outcome = work_dir.run("diff old.json new.json").exits(0).never_says("Lost coverage");
    outcome.says("gpu0/small/copies: has 10,000 of its 38,000 cases");

    // The newer node skips a larger share of its cases, and for a reason that only its new cell has.
    work_dir.edit("new.json", "new.json", |report| {
        report["node"] = "another".into();
        report["gpus"][0]["uuid"] = "GPU-00000000-0000-0000-0000-000000000001".into();
    });
    work_dir.run("fleet old.json new.json").exits(0).says("2 of 2 nodes passed");

    shorten_small_copies(&work_dir, 5000);
    work_dir.run("diff old.json new.json").exits(1).says("Lost coverage").says("became skips or did not run");
}

#[test]
fn no_cell_of_the_full_level_is_excused_as_shortened() {
    let work_dir = released_and_newer("passed");
    shorten_small_copies(&work_dir, 0);
    for file in ["old.json", "new.json"] {
        work_dir.edit(file, file, |report| report["level"] = "full".into());
    }
    work_dir.run("diff old.json new.json").exits(1).says("Lost coverage").says("gpu0/small/copies");
}

#[test]
fn a_failure_in_a_new_cell_fails_and_has_no_baseline() {
    let work_dir = WorkDir::new();
    run_older(&work_dir, "STANDIN_FAULT=flip-bit", "then/n1.json");
    run_newer(&work_dir, "STANDIN_FAULT=flip-bit", "now/n1.json");
    work_dir.run("diff then/n1.json now/n1.json").exits(1).says("its cell is new, so it has no baseline");
    work_dir.run("fleet now --baseline then").exits(1).says("in new cells, with no baseline");
}

#[test]
fn a_fleet_of_both_versions_passes_and_says_so() {
    let work_dir = WorkDir::new();
    for node in ["n1", "n2"] {
        run_older(&work_dir, "", &format!("then/{node}.json"));
    }
    run_newer(&work_dir, "", "now/n1.json");
    run_older(&work_dir, "", "now/n2.json");
    let outcome = work_dir.run("fleet now --baseline then").exits(0).says("2 of 2 nodes passed");
    let outcome = outcome.says("1 on an older copycheck").says("without small/sequences");
    outcome.says("1 node ran new cells, which have no baseline: small/sequences");

    // An older node that skips what both versions have is still found.
    run_older(&work_dir, "COPYCHECK_MAX_MEMORY=1MiB", "now/n2.json");
    work_dir.run("fleet now").exits(3).says("it skipped what like nodes checked");
}

#[test]
fn features_that_only_newer_nodes_record_make_no_node_odd() {
    let work_dir = WorkDir::new();
    let machine = |serial: u32| format!("STANDIN_MACHINE=gpus=1,memory=256MiB,serial={serial}0");
    for number in 1..=3 {
        run(&work_dir, &machine(number), OLD_CELLS, &format!("now/n{number}.json"));
    }
    run_older(&work_dir, &machine(4), "now/n4.json");
    work_dir.edit("now/n4.json", "now/n4.json", |report| report["selection"]["cells"] = json!(["*/reported"]));
    work_dir.run("fleet now").exits(0).says("4 of 4 nodes passed").never_says("odd");
}

#[test]
fn a_cap_on_memory_is_no_regression_since_an_older_baseline() {
    let work_dir = WorkDir::new();
    run_older(&work_dir, "", "then/n1.json");
    run_newer(&work_dir, "COPYCHECK_MAX_MEMORY=1MiB", "now/n1.json");
    work_dir.run("fleet now --baseline then").exits(3).says("it skipped what its baseline checked");
}
