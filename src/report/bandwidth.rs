//! The speed of each kind of copy, and what counts as a slowdown beyond the noise.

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

/// The drift of pinned copies on a link that other work is using, in percent.
#[cfg(feature = "cli")]
const BUSY_LINK_DRIFT: f64 = 70.0;

#[cfg(feature = "cli")]
impl Route {
    /// The percentage by which two runs can differ on a healthy machine, however steady each is.
    fn drift(self) -> f64 {
        match self {
            Route::Device => 5.0,
            Route::Peer => 15.0,
            Route::Pinned => 35.0,
            Route::Pageable => 60.0,
        }
    }
}

impl Bandwidth {
    #[cfg(feature = "cli")]
    fn spread(&self) -> f64 {
        self.high_gb_s - self.low_gb_s
    }

    /// Whether this crossed a link to the host that other work seems to share, judging by all of its `run`.
    ///
    /// On an idle host some kind of pinned copy keeps within 1%. One unsteady kind is no such sign: it may be the
    /// driver's doing.
    #[cfg(feature = "cli")]
    fn is_on_a_busy_link(&self, run: &[Bandwidth]) -> bool {
        let pinned = || run.iter().filter(|other| (other.gpu, other.route) == (self.gpu, Route::Pinned));
        let is_unsteady = |other: &Bandwidth| other.spread() > other.median_gb_s / 100.0;
        self.route == Route::Pinned && pinned().count() > 1 && pinned().all(is_unsteady)
    }

    /// The percentage of `before`'s speed that this lacks, if that is beyond the noise; and the noise.
    ///
    /// `run` is all that was measured with this. A disturbance of the earlier run can make nothing look slower.
    #[cfg(feature = "cli")]
    pub(crate) fn slowdown(&self, before: &Bandwidth, run: &[Bandwidth]) -> (Option<f64>, f64) {
        // Both spreads count against the earlier speed, or a slow and wild measurement would explain any loss.
        let percent = |speed: f64| (1e3 * speed / before.median_gb_s.max(1e-3)).round() / 10.0;
        let drift = if self.is_on_a_busy_link(run) { BUSY_LINK_DRIFT } else { self.route.drift() };
        let noise = percent(before.spread() + self.spread()).max(drift);
        (Some(percent(before.median_gb_s - self.median_gb_s)).filter(|&loss| loss > noise), noise)
    }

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

#[cfg(all(test, feature = "cli"))]
mod tests {
    use rstest::rstest;

    use super::*;

    #[rstest]
    #[case::steady_and_slower(Route::Device, &[100.0; 5], &[90.0; 5], true)]
    #[case::within_the_drift(Route::Device, &[100.0; 5], &[96.0; 5], false)]
    #[case::faster(Route::Device, &[100.0; 5], &[200.0; 5], false)]
    #[case::within_the_spread(Route::Device, &[80.0, 90.0, 100.0, 110.0, 120.0], &[85.0; 5], false)]
    #[case::one_stalled_copy_hides_nothing(Route::Device, &[1.0, 100.0, 100.0, 100.0, 100.0], &[90.0; 5], true)]
    #[case::slow_and_wild(Route::Device, &[100.0; 5], &[1.0, 2.0, 10.0, 20.0, 30.0], true)]
    #[case::host_link_drifts(Route::Pinned, &[50.0; 5], &[40.0; 5], false)]
    #[case::half_the_lanes(Route::Pinned, &[50.0; 5], &[25.0; 5], true)]
    fn a_slowdown_must_exceed_the_noise(
        #[case] route: Route,
        #[case] before: &[f64],
        #[case] after: &[f64],
        #[case] is_slower: bool,
    ) {
        let [before, after] =
            [before, after].map(|speeds| Bandwidth { route, ..Bandwidth::default() }.with_samples(speeds.to_vec()));
        assert_eq!(after.slowdown(&before, &[]).0.is_some(), is_slower);
    }

    /// Each kind is its GPU, median and spread. The first row is a run on a shared host, whose driver had not changed.
    #[rstest]
    #[case::busy_host(&[(0, 17.4, 0.8), (0, 29.3, 2.3), (0, 20.0, 3.4), (0, 31.6, 1.4)], false)]
    #[case::far_slower_on_a_busy_host(&[(0, 9.0, 0.8), (0, 29.3, 2.3)], true)]
    #[case::another_kind_is_steady(&[(0, 17.4, 0.8), (0, 29.3, 2.3), (0, 54.9, 0.01)], true)]
    #[case::only_another_gpu_is_unsteady(&[(0, 17.4, 0.8), (1, 29.3, 2.3)], true)]
    fn only_a_link_that_is_unsteady_throughout_is_busy(#[case] run: &[(u32, f64, f64)], #[case] is_slower: bool) {
        let pinned = |&(gpu, median, spread): &(u32, f64, f64)| {
            let kind = Bandwidth { gpu, route: Route::Pinned, ..Bandwidth::default() };
            kind.with_samples(vec![median - spread / 2.0, median, median + spread / 2.0])
        };
        let (before, run) = (pinned(&(0, 38.5, 1.7)), Vec::from_iter(run.iter().map(pinned)));
        assert_eq!(run[0].slowdown(&before, &run).0.is_some(), is_slower);
    }
}
