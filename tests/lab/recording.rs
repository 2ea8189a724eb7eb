//! Turns the report of `lab run --json` into a recording: one line for each scenario and variant.

use serde_json::Value;

/// How a recording begins.
pub const HEADER: &str = "# Lab outcomes on ";

/// The file to commit. Only a whole run on one real GPU makes one.
pub fn recording(report: &Value) -> Result<String, String> {
    let lines = lines(report)?;
    let placement = report["placement"].as_str().unwrap_or_default();
    // The stand-in library is the simulator too, though its backend is `cuda`.
    if report["backend"] != "cuda" || placement.contains("Simulated") {
        return Err("the report is of the simulator, and a recording is of a real driver".to_owned());
    }
    if !placement.starts_with("two contexts") {
        return Err("a recording is of one GPU; choose it with `lab run --devices`".to_owned());
    }
    let version = report["api_version"].as_u64().ok_or("the report has no API version")?;
    Ok(format!("{HEADER}{placement}, API version {version}. Made by scripts/record-lab.\n{}\n", lines.join("\n")))
}

pub fn lines(report: &Value) -> Result<Vec<String>, String> {
    let scenarios = report["scenarios"].as_array().filter(|_| report["kind"] == "lab");
    let scenarios = scenarios.ok_or("this is no report of `copycheck lab run --json`")?;
    if scenarios.is_empty() || report["interrupted"] != false {
        return Err("the run did not finish".to_owned());
    }
    let mut lines = Vec::new();
    for scenario in scenarios {
        let (name, trials) = (text(&scenario["name"]), scenario["trials"].as_array().map_or(&[][..], Vec::as_slice));
        if trials.len() != 1 + usize::from(scenario["has_twin"] == true) {
            return Err(format!("not every variant of {name} was run"));
        }
        let has_race = trials.iter().any(|trial| !trial["bad_rounds"].is_null());
        for trial in trials {
            let is_chance = has_race && trial["variant"] == "mistake";
            let result = if is_chance { "a race, so not compared".to_owned() } else { result(trial) };
            lines.push(format!("{name} {}: {result}", text(&trial["variant"])));
        }
    }
    Ok(lines)
}

/// How a crash or a hang came about is left out: undefined behaviour does not repeat so exactly.
fn result(trial: &Value) -> String {
    let outcome = text(&trial["outcome"]);
    let is_wrong = outcome == "silently-wrong";
    let detail = (is_wrong || outcome == "refused").then(|| text(&trial["detail"]));
    let error = (is_wrong && !trial["error"].is_null()).then(|| format!("after error {}", text(&trial["error"])));
    let rule = trial["timeline"].as_array().into_iter().flatten().find_map(|row| row["breach"]["rule"].as_str());
    let parts = [Some(outcome), detail, error, rule.map(|rule| format!("breaks {rule}"))];
    parts.into_iter().flatten().collect::<Vec<_>>().join("; ")
}

fn text(value: &Value) -> String {
    value.as_str().map_or_else(|| value.to_string(), str::to_owned)
}
