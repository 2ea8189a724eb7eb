//! Holds the simulator to the recordings of real drivers in this folder, which `record.rs` makes.

mod probes;

use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;

use copycheck::driver::sim::Simulator;

fn simulate(api: &str) -> String {
    let simulator = Simulator::new(format!("gpus=1,api={api}").parse().unwrap());
    let mut lines = Vec::new();
    probes::run(&simulator, &mut |line| lines.push(line)).unwrap();
    lines.join("\n")
}

fn answers(recording: &str) -> BTreeMap<&str, &str> {
    let lines = recording.lines().filter(|line| !line.starts_with('#'));
    lines.map(|line| line.split_once(": ").unwrap_or((line, "no answer"))).collect()
}

/// Each probe that the simulator answers differently, or that only one side has.
fn differences(recording: &str) -> Vec<String> {
    let header = recording.lines().next().and_then(|line| line.rsplit_once(", API "));
    let simulated = simulate(header.expect("a recording starts with `# GPU, API VERSION`").1);
    let (real, simulated) = (answers(recording), answers(&simulated));
    let names: BTreeSet<&str> = real.keys().chain(simulated.keys()).copied().collect();
    let describe = |name| {
        let [real, simulated] = [&real, &simulated].map(|side| side.get(name).copied().unwrap_or("not probed"));
        (real != simulated).then(|| format!("{name}: the driver gave {real}, the simulator {simulated}"))
    };
    names.into_iter().filter_map(describe).collect()
}

#[test]
fn the_simulator_answers_as_every_recorded_driver_did() {
    // Read at run time: an archived test runs far from where it was built.
    let folder = PathBuf::from(std::env::var_os("CARGO_MANIFEST_DIR").unwrap_or_default()).join("tests/conformance");
    let files = std::fs::read_dir(&folder).unwrap().map(|entry| entry.unwrap().path());
    let recordings: Vec<_> = files.filter(|path| path.extension().is_some_and(|it| it == "txt")).collect();
    assert!(!recordings.is_empty(), "no recording in {}; make one with the record-driver example", folder.display());

    let mut found = Vec::new();
    for path in recordings {
        let lines = differences(&std::fs::read_to_string(&path).unwrap());
        found.extend((!lines.is_empty()).then(|| format!("{}\n  {}", path.display(), lines.join("\n  "))));
    }
    assert!(found.is_empty(), "{}", found.join("\n"));
}

#[test]
fn a_changed_missing_or_extra_answer_is_a_difference() {
    let recording = simulate("13000");
    assert_eq!(differences(&recording), [""; 0]);
    assert_eq!(differences(&recording.replacen("INVALID_VALUE", "ok", 1)).len(), 1);
    assert_eq!(differences(recording.rsplit_once('\n').unwrap().0).len(), 1);
    assert_eq!(differences(&format!("{recording}\nretired probe: ok")).len(), 1);
}

#[test]
fn no_two_probes_share_a_name() {
    let recording = simulate("13000");
    assert_eq!(answers(&recording).len(), recording.lines().count() - 1);
}
