//! The speed of each kind of copy.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use crate::case::{Case, Kind, Memory};
use crate::gpu::Lap;

/// The speed of one kind of copy on one GPU, timed with events. The copies were also checked.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "cli", derive(schemars::JsonSchema))]
#[non_exhaustive]
pub struct Bandwidth {
    /// The GPU that made the copies.
    pub gpu: u32,
    /// From what to what, such as "device to 2d array".
    pub kind: String,
    /// The slowest thing that the bytes crossed.
    pub(crate) route: Route,
    /// The bytes in one copy.
    pub bytes: u64,
    /// How many copies were timed.
    pub samples: u32,
    /// Their median, in 10^9 bytes a second.
    pub median_gb_s: f64,
    /// Their lower quartile.
    pub low_gb_s: f64,
    /// Their upper quartile.
    pub high_gb_s: f64,
}

/// What bounds the speed of a copy.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[cfg_attr(feature = "cli", derive(schemars::JsonSchema))]
#[serde(rename_all = "lowercase")]
pub enum Route {
    /// The GPU's own memory.
    #[default]
    Device,
    /// The link between two GPUs.
    Peer,
    /// The link to the host.
    Pinned,
    /// The processor, which stages the bytes.
    Pageable,
}

impl Bandwidth {
    /// The same kind of copy, with these speeds in place of its own.
    pub(crate) fn with_samples(self, mut speeds: Vec<f64>) -> Bandwidth {
        speeds.sort_by(f64::total_cmp);
        let last = speeds.len() - 1;
        let [low_gb_s, median_gb_s, high_gb_s] =
            [last / 4, last / 2, last - last / 4].map(|place| (speeds[place] * 1e3).round() / 1e3);
        Bandwidth { samples: speeds.len() as u32, median_gb_s, low_gb_s, high_gb_s, ..self }
    }
}

/// The speeds that timed cases have shown, in the order in which their kinds first came.
#[derive(Default)]
pub struct Speeds {
    places: BTreeMap<(u32, String, u64), usize>,
    kinds: Vec<(Bandwidth, Vec<f64>)>,
}

impl Speeds {
    pub fn record(&mut self, case: &Case, laps: &[Lap]) {
        for lap in laps.iter().filter(|lap| lap.seconds > 0.0) {
            let (from, to) = (&case.memories[lap.number], &case.memories[lap.number + 1]);
            let name = |memory: &Memory| {
                let owner = if memory.side == case.first().side || memory.kind.is_host() { "" } else { "peer " };
                let shape = if memory.is_array() { format!("{} ", memory.shape) } else { String::new() };
                format!("{owner}{shape}{}", memory.kind)
            };
            let route = match [from.kind, to.kind] {
                kinds if kinds.contains(&Kind::Pageable) || kinds.contains(&Kind::Managed) => Route::Pageable,
                kinds if kinds.iter().any(|kind| kind.is_host()) => Route::Pinned,
                _ if from.crosses_to(to) => Route::Peer,
                _ => Route::Device,
            };
            let (gpu, kind, bytes) = (case.gpus[0].0, format!("{} to {}", name(from), name(to)), case.box_bytes());
            let place = *self.places.entry((gpu, kind.clone(), bytes)).or_insert_with(|| {
                self.kinds.push((Bandwidth { gpu, kind, route, bytes, ..Bandwidth::default() }, Vec::new()));
                self.kinds.len() - 1
            });
            self.kinds[place].1.push(bytes as f64 / lap.seconds / 1e9);
        }
    }

    pub fn close(self) -> Vec<Bandwidth> {
        self.kinds.into_iter().map(|(kind, speeds)| kind.with_samples(speeds)).collect()
    }
}
