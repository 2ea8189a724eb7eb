//! The driver's account of the GPUs, as plain data.

use std::fmt;

use serde::{Deserialize, Serialize};

use super::Limits;

/// A GPU's CUDA ordinal.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Gpu(pub u32);

impl Gpu {
    /// Its `CUdevice`, which is its ordinal in every driver; the query of the facts checks that.
    pub fn device(self) -> i32 {
        self.0 as i32
    }
}

impl fmt::Display for Gpu {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

/// The driver and its GPUs. Reading them needs no context.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Facts {
    /// As `cuDriverGetVersion` gives it: 13000 for CUDA 13.0.
    pub api_version: u32,
    /// Whether the driver has the batched copies.
    pub has_batches: bool,
    pub gpus: Vec<GpuFacts>,
}

/// One GPU.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct GpuFacts {
    pub ordinal: Gpu,
    pub name: String,
    pub uuid: String,
    pub pci: String,
    pub total_memory: u64,
    pub compute_capability: [u32; 2],
    pub multiprocessors: u32,
    pub compute_mode: ComputeMode,
    pub features: Features,
    pub limits: Limits,
    /// The GPUs whose memory this one can access directly.
    pub peers: Vec<Gpu>,
}

/// Who may make contexts on a GPU.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, strum::Display)]
#[serde(rename_all = "kebab-case")]
#[strum(serialize_all = "kebab-case")]
pub enum ComputeMode {
    Default,
    Exclusive,
    Prohibited,
}

/// The kinds of memory that not every GPU has.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Features {
    pub memory_pools: bool,
    pub virtual_memory: bool,
    pub host_register: bool,
    pub managed_memory: bool,
}

impl Facts {
    pub fn gpu(&self, gpu: Gpu) -> Option<&GpuFacts> {
        self.gpus.iter().find(|facts| facts.ordinal == gpu)
    }

    pub fn ordinals(&self) -> Vec<Gpu> {
        self.gpus.iter().map(|gpu| gpu.ordinal).collect()
    }
}

impl GpuFacts {
    /// Whether it takes only one context at a time.
    pub fn is_exclusive(&self) -> bool {
        self.compute_mode == ComputeMode::Exclusive
    }
}
