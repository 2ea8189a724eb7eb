//! Prints the recording of a `lab run --json` report, for `scripts/record-lab`.

mod recording;

use std::process::ExitCode;
use std::{env, fs};

fn record() -> Result<String, String> {
    let arguments: Vec<_> = env::args_os().skip(1).collect();
    let [path] = &arguments[..] else { return Err("usage: scripts/record-lab REPORT.json".to_owned()) };
    let text = fs::read_to_string(path).map_err(|error| error.to_string());
    let report = text.and_then(|text| serde_json::from_str(&text).map_err(|error| error.to_string()));
    report.and_then(|report| recording::recording(&report)).map_err(|error| format!("{}: {error}", path.display()))
}

fn main() -> ExitCode {
    match record() {
        Ok(recording) => {
            print!("{recording}");
            ExitCode::SUCCESS
        }
        Err(error) => {
            eprintln!("{error}");
            ExitCode::from(2)
        }
    }
}
