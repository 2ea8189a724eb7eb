//! Pairs the bandwidths of two runs, and finds where a slowdown could lie unseen.

use super::compare::Sides;
use super::noise::is_host_busy;
use super::{Findings, Speed};
use crate::report::Bandwidth;
use crate::text::join;

impl Findings {
    pub(super) fn compare_speeds(&mut self, sides: &Sides, max_slowdown: Option<f64>) {
        let (earlier, later) = (&sides.before.bandwidth, &sides.after.bandwidth);
        for old in earlier {
            let is_same = |new: &&Bandwidth| {
                (Some(new.gpu), &new.kind, new.bytes) == (sides.later(old.gpu), &old.kind, old.bytes)
            };
            self.speeds.extend(later.iter().find(is_same).map(|new| Speed::of(old, new, later)));
        }
        let mut doubts = Vec::from_iter(self.speeds.iter().filter_map(|speed| speed.doubt(max_slowdown)));

        // These can hide a loss of any size, so they are past any limit.
        let missing = earlier.len() - self.speeds.len();
        let missing =
            (missing > 0).then(|| format!("{missing} of the earlier bandwidths have no later one to compare"));
        let calmed = sides.gpus.iter().filter_map(|&(old, new)| {
            Some(new?.ordinal).filter(|&new| is_host_busy(earlier, old.ordinal) && !is_host_busy(later, new))
        });
        let calmed = Some(join(calmed, ", ")).filter(|gpus| !gpus.is_empty()).map(|gpus| {
            format!(
                "only the earlier run seems to have had a busy host, which can hide a slowdown of the host copies of \
                 GPU {gpus}; compare with a run on an idle one"
            )
        });
        doubts.extend(missing.into_iter().chain(calmed).map(|words| (words, max_slowdown.is_some())));
        for (words, is_past_limit) in doubts {
            if is_past_limit { &mut self.obstacles } else { &mut self.notes }.push(words);
        }
    }
}
