//! The machine to simulate, healthy or not, and its one-line description.

use std::str::FromStr;

use bytesize::ByteSize;

use crate::driver::{CallId, Status};

const MOST_GPUS: u32 = 256;

/// Who may create a context on a GPU.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Mode {
    Shared,
    Exclusive,
    /// Exclusive, and another process has it.
    Held,
    Prohibited,
}

/// What a [`Simulator`](super::Simulator) pretends to be. It parses from comma-separated settings:
///
/// | setting | meaning | default |
/// |---|---|---|
/// | `gpus=N` | how many GPUs | 4 |
/// | `memory=BYTES` | the memory of each | 1 GiB |
/// | `free=BYTES` | someone else holds the rest | all of it |
/// | `mode=exclusive`, `held` or `prohibited` | the compute mode; `held` is exclusive and taken | shared |
/// | `sick=GPU` | `free` and `mode` apply to this GPU alone | every GPU |
/// | `init-error=CODE` | what `cuInit` returns | 0 |
/// | `api=VERSION` | the driver's API version, which decides its calls and formats | 13000 |
/// | `serial=N` | the number in the first GPU's UUID | 0 |
/// | `no-pools`, `no-vmm`, `no-peers` | a feature is missing | |
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Machine {
    pub(super) gpus: u32,
    pub(super) memory: u64,
    free: Option<u64>,
    mode: Mode,
    sick: Option<u32>,
    pub(super) init: Status,
    pub(super) api: u32,
    pub(super) serial: u32,
    pub(super) pools: bool,
    pub(super) vmm: bool,
    pub(super) peers: bool,
}

/// A description of a machine that makes no sense.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("bad simulator setting `{setting}`: expected {expected}")]
pub struct MachineError {
    setting: String,
    expected: &'static str,
}

impl Machine {
    /// A healthy machine.
    pub fn new(gpus: u32) -> Self {
        Self {
            gpus,
            memory: 1 << 30,
            free: None,
            mode: Mode::Shared,
            sick: None,
            init: Status::SUCCESS,
            api: 13000,
            serial: 0,
            pools: true,
            vmm: true,
            peers: true,
        }
    }

    /// How many GPUs it has.
    pub fn gpus(&self) -> u32 {
        self.gpus
    }

    /// The UUID of a GPU.
    pub fn uuid(&self, gpu: u32) -> [u8; 16] {
        let mut uuid = *b"simulated-gp\0\0\0\0";
        uuid[12..].copy_from_slice(&self.serial.wrapping_add(gpu).to_be_bytes());
        uuid
    }

    fn is_sick(&self, gpu: u32) -> bool {
        self.sick.is_none_or(|sick| sick == gpu)
    }

    pub(super) fn free_on(&self, gpu: u32) -> u64 {
        self.free.filter(|_| self.is_sick(gpu)).map_or(self.memory, |free| free.min(self.memory))
    }

    pub(super) fn mode_of(&self, gpu: u32) -> Mode {
        if self.is_sick(gpu) { self.mode } else { Mode::Shared }
    }

    pub(super) fn has(&self, call: CallId) -> bool {
        match call {
            CallId::MemcpyBatchAsync | CallId::Memcpy3DBatchAsync => self.api >= 13000,
            CallId::MemcpyBatchAsync12 | CallId::Memcpy3DBatchAsync12 => self.api >= 12080,
            _ => true,
        }
    }

    /// Applies one setting, or says what was expected in its place.
    fn apply(&mut self, setting: &str) -> Result<(), &'static str> {
        let number = |text: &str| text.parse::<u32>().map_err(|_| "a whole number");
        let size = |text: &str| text.parse::<ByteSize>().map(|size| size.0).map_err(|_| "a size, such as 64MiB");
        match setting.split_once('=') {
            Some(("gpus", text)) => {
                self.gpus = Some(number(text)?).filter(|gpus| *gpus <= MOST_GPUS).ok_or("at most 256 GPUs")?;
            }
            Some(("memory", text)) => self.memory = size(text)?,
            Some(("free", text)) => self.free = Some(size(text)?),
            Some(("sick", text)) => self.sick = Some(number(text)?),
            Some(("mode", "exclusive")) => self.mode = Mode::Exclusive,
            Some(("mode", "held")) => self.mode = Mode::Held,
            Some(("mode", "prohibited")) => self.mode = Mode::Prohibited,
            Some(("mode", _)) => return Err("exclusive, held or prohibited"),
            Some(("init-error", text)) => self.init = Status(number(text)?),
            Some(("api", text)) => self.api = number(text)?,
            Some(("serial", text)) => self.serial = number(text)?,
            None if setting == "no-pools" => self.pools = false,
            None if setting == "no-vmm" => self.vmm = false,
            None if setting == "no-peers" => self.peers = false,
            _ => {
                return Err(
                    "gpus=, memory=, free=, sick=, mode=, init-error=, api=, serial=, no-pools, no-vmm or no-peers",
                );
            }
        }
        Ok(())
    }
}

impl FromStr for Machine {
    type Err = MachineError;

    fn from_str(text: &str) -> Result<Self, MachineError> {
        let mut machine = Machine::new(4);
        for setting in text.split(',').map(str::trim).filter(|setting| !setting.is_empty()) {
            machine.apply(setting).map_err(|expected| MachineError { setting: setting.into(), expected })?;
        }
        match machine.sick {
            Some(sick) if sick >= machine.gpus => {
                Err(MachineError { setting: format!("sick={sick}"), expected: "one of the machine's GPUs" })
            }
            _ => Ok(machine),
        }
    }
}
