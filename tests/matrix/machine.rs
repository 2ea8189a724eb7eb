//! The machines that cells run on, and which `COPYCHECK_*` variables each of them heeds.

use std::env;
use std::fmt::{self, Display, Formatter};
use std::process::Command;

use crate::common::{Outcome, binary, copycheck};

/// The variables that mean the same on any machine. The others describe the real one, or select a part of it.
const PORTABLE: [&str; 8] = ["WAIVERS", "LEVEL", "SEED", "MANAGED", "INJECT", "WINDOW", "TIMEOUT", "FAIL_FAST"];

/// The variables that `copycheck run` takes in place of the matrix, and the test that each adds here.
pub const EXTRAS: [(&str, &str); 2] = [("COPYCHECK_CASE", "named"), ("COPYCHECK_DURATION", "soak")];

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Machine {
    Cuda,
    /// The simulator, with this many GPUs.
    Sim(u32),
}

impl Machine {
    pub const SIMULATED: [Machine; 4] = [Machine::Sim(1), Machine::Sim(2), Machine::Sim(4), Machine::Sim(8)];

    pub fn named(name: &str) -> Option<Machine> {
        Machine::SIMULATED.into_iter().chain([Machine::Cuda]).find(|machine| machine.to_string() == name)
    }

    pub fn backend(self) -> &'static str {
        if self == Machine::Cuda { "cuda" } else { "sim" }
    }

    /// A `copycheck` command on this machine. The option that names the backend beats the variable.
    pub fn command(self, arguments: &str) -> Command {
        let Machine::Sim(gpus) = self else { return inheriting(&format!("{arguments} --backend cuda")) };
        let mut command = copycheck(&format!("{arguments} --backend sim --sim-gpus {gpus}"));
        // The simulator has none of the real drivers' defects, so no cell of its is skipped.
        command.env("COPYCHECK_KNOWN_DEFECTS", "1");
        for name in PORTABLE.map(|name| format!("COPYCHECK_{name}")) {
            command.envs(env::var_os(&name).map(|value| (name, value)));
        }
        command
    }

    /// The lines that `copycheck list` prints.
    pub fn list(self, options: &str) -> Result<Vec<String>, String> {
        let outcome = Outcome::of(&mut self.command(&format!("list {options}")));
        match outcome.code {
            Some(0) => Ok(outcome.stdout.lines().map(str::to_owned).collect()),
            _ => Err(format!("`copycheck list` {}\n{}", outcome.status(), outcome.stderr)),
        }
    }
}

impl Display for Machine {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        match self {
            Machine::Cuda => write!(f, "cuda"),
            Machine::Sim(gpus) => write!(f, "sim{gpus}"),
        }
    }
}

fn inheriting(arguments: &str) -> Command {
    let mut command = Command::new(binary());
    command.args(arguments.split_whitespace()).env_remove("COPYCHECK_SIM_GPUS");
    for (variable, _) in EXTRAS {
        command.env_remove(variable);
    }
    command
}

pub fn is_profile(name: &str) -> bool {
    env::var_os("NEXTEST_PROFILE").is_some_and(|profile| profile == name)
}

/// Whether the GPU tests may be skipped: nothing of NVIDIA's is here, and nothing says that it should be.
pub fn needs_no_gpu() -> bool {
    let is_demanded = is_profile("gpu") || is_profile("lab");
    !is_demanded && Outcome::of(&mut inheriting("devices --backend auto --json -")).json()["backend"] == "sim"
}
