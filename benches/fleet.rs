//! Times `copycheck fleet` on 1,000 reports of nodes with 8 simulated GPUs, of which one in fifty fails.

use std::fs;
use std::path::Path;
use std::process::{Command, Stdio};
use std::time::Instant;

const NODES: usize = 1000;

fn copycheck(arguments: &str, folder: &Path) -> Command {
    let mut command = Command::new(env!("CARGO_BIN_EXE_copycheck"));
    command.args(arguments.split_whitespace()).current_dir(folder).stderr(Stdio::null());
    command
}

fn main() -> std::io::Result<()> {
    let scratch = tempfile::tempdir()?;
    let run = |options: &str| {
        let line = format!("run --backend sim --sim-gpus 8 --node-name NODE --json - {options}");
        copycheck(&line, scratch.path()).output().map(|output| String::from_utf8_lossy(&output.stdout).into_owned())
    };
    // The baseline is a run of its own: `fleet` will not compare a report with itself.
    let (earlier, later) = (run("--run-id before")?, run("--run-id after")?);
    let (failing, mut bytes) = (run("--run-id after --inject drop-copy:gpu=3 --shrink 0s")?, 0);
    for (folder, healthy, failure_rate) in [("baseline", &earlier, usize::MAX), ("nodes", &later, 50)] {
        fs::create_dir(scratch.path().join(folder))?;
        for node in 1..=NODES {
            let text = if node % failure_rate == 0 { &failing } else { healthy }.replace("NODE", &format!("n{node}"));
            bytes += if folder == "nodes" { text.len() } else { 0 };
            fs::write(scratch.path().join(format!("{folder}/n{node}.json")), text)?;
        }
    }
    println!("{NODES} reports, {} MB", bytes / 1_000_000);
    for options in ["", "--baseline baseline"] {
        let (began, line) = (Instant::now(), format!("fleet nodes --json fleet.json --html fleet.html {options}"));
        let mut fleet = copycheck(&line, scratch.path()).stdout(Stdio::null()).spawn()?;
        let (mut peak, status) = (String::new(), format!("/proc/{}/status", fleet.id()));
        // The kernel keeps the peak, so only the last reading matters.
        while fleet.try_wait()?.is_none() {
            let status = fs::read_to_string(&status).unwrap_or_default();
            peak = status.lines().find_map(|line| line.strip_prefix("VmHWM:")).map_or(peak, |kb| kb.trim().to_owned());
            std::thread::sleep(std::time::Duration::from_millis(1));
        }
        let summary: serde_json::Value = serde_json::from_slice(&fs::read(scratch.path().join("fleet.json"))?)?;
        println!("{line}: {:.1} s, {peak}\n  {}", began.elapsed().as_secs_f64(), summary["headline"]);
    }
    Ok(())
}
