//! Cuts a box into strips that are read one at a time, and limits how much one lane reads in all.

use super::Window;
use crate::case::Rows;

/// What one lane may read for all its failures together, in bytes. One box gets at most half of what is left.
const BUDGET: u64 = 1 << 30;
/// A box this small is always read whole.
const SMALL: u64 = 64 << 10;
const STRIP: u64 = 1 << 20;
/// The size and number of the strips of a sample, while the budget lasts and afterwards.
const SAMPLES: [(u64, u64); 2] = [(64 << 10, 64), (4 << 10, 8)];
/// What a row costs beyond its bytes: at the least, and at the most, which is a copy of its own.
const ROW_COSTS: [u64; 2] = [32, 8192];

/// What a lane may still read.
#[derive(Clone, Copy, Debug)]
pub struct Budget(pub(super) u64);

impl Default for Budget {
    fn default() -> Budget {
        Budget(BUDGET)
    }
}

/// A grid of strips over a box, and how many of them are to be read.
#[derive(Clone, Copy, Debug)]
pub struct Strips {
    /// The bytes and rows of the box.
    size: [u64; 2],
    /// The same of one strip.
    strip: [u64; 2],
    most: u64,
}

fn row_cost(rows: &Rows) -> u64 {
    let spacing = (rows.end() - rows.start) / (rows.height * rows.depth);
    spacing.clamp(rows.width + ROW_COSTS[0], rows.width + ROW_COSTS[1])
}

impl Budget {
    /// Pays for the whole of a box, if there is enough left.
    pub fn whole(&mut self, rows: &Rows) -> Option<Strips> {
        let cost = row_cost(rows).saturating_mul(rows.height * rows.depth);
        (cost <= SMALL.max(self.0 / 2)).then(|| {
            self.0 = self.0.saturating_sub(cost);
            Strips::new(rows, STRIP, u64::MAX)
        })
    }

    /// Pays for the whole of a box, or else for a sample.
    pub fn strips(&mut self, rows: &Rows) -> Strips {
        self.whole(rows).unwrap_or_else(|| {
            let (bytes, most) = SAMPLES[usize::from(self.0 == 0)];
            self.0 = self.0.saturating_sub(bytes * most);
            Strips::new(rows, bytes, most)
        })
    }
}

impl Strips {
    fn new(rows: &Rows, bytes: u64, most: u64) -> Strips {
        let strip = [rows.width.min(bytes), (bytes / row_cost(rows)).max(1)];
        Strips { size: [rows.width, rows.height * rows.depth], strip, most }
    }

    fn across(&self) -> u64 {
        self.size[0].div_ceil(self.strip[0])
    }

    fn count(&self) -> u64 {
        self.across() * self.size[1].div_ceil(self.strip[1])
    }

    pub fn is_sample(&self) -> bool {
        self.most < self.count()
    }

    /// The strip that holds byte `x` of `row`.
    pub fn holding(&self, row: u64, x: u64) -> Window {
        let span = |axis: usize, at: u64| {
            let start = at - at % self.strip[axis];
            start..self.size[axis].min(start + self.strip[axis])
        };
        Window { bytes: span(0, x), rows: span(1, row) }
    }

    /// The strips to read, in order. A sample is spread evenly, and has the first and the last.
    pub fn all(self) -> impl Iterator<Item = Window> {
        let taken = self.most.min(self.count());
        (0..taken).map(move |nth| {
            let index = if self.is_sample() { nth * (self.count() - 1) / (taken - 1) } else { nth };
            self.holding(index / self.across() * self.strip[1], index % self.across() * self.strip[0])
        })
    }
}
