//! Where the damage lies, and which bits it touches.

use std::collections::BTreeSet;
use std::ops::Range;

use super::scene::Piece;
use super::{Damage, Expectation, Window, differ};

/// The most columns and lines of a map.
const MAP: [u64; 2] = [48, 8];
/// The most positions of flipped bits that are listed.
const LISTED_BITS: usize = 4;

/// What the strips read so far show.
pub struct Survey {
    element: u64,
    height: u64,
    /// The elements and rows in one cell of the map.
    cell: [u64; 2],
    columns: usize,
    /// For each cell, the elements read and those that are wrong.
    cells: Vec<[u64; 2]>,
    pub wrong_bytes: u64,
    /// The least and the greatest x, y and z of a wrong byte; x is in bytes.
    pub corners: [[u64; 3]; 2],
    /// Until the damage is too heavy for that: the number of flipped bits, and their positions in an element.
    flips: Option<(u64, BTreeSet<u64>)>,
}

/// The cells of `size` that a range touches, each with its share of the range.
fn shares(range: Range<u64>, size: u64) -> impl Iterator<Item = (usize, Range<u64>)> {
    (range.start / size..range.end.div_ceil(size))
        .map(move |cell| (cell as usize, range.start.max(cell * size)..range.end.min((cell + 1) * size)))
}

impl Survey {
    pub fn new(expected: &Expectation) -> Survey {
        let [width, height, depth] = expected.region.0;
        let cell = [width.div_ceil(MAP[0]), (height * depth).div_ceil(MAP[1])];
        let columns = width.div_ceil(cell[0]) as usize;
        Survey {
            element: expected.layout.element,
            height,
            cell,
            columns,
            cells: vec![[0; 2]; columns * (height * depth).div_ceil(cell[1]) as usize],
            wrong_bytes: 0,
            corners: [[u64::MAX; 3], [0; 3]],
            flips: Some((0, BTreeSet::new())),
        }
    }

    pub fn note_read(&mut self, window: &Window) {
        for (line, rows) in shares(window.rows.clone(), self.cell[1]) {
            for (column, bytes) in shares(window.bytes.clone(), self.cell[0] * self.element) {
                self.cells[line * self.columns + column][0] +=
                    (rows.end - rows.start) * (bytes.end - bytes.start) / self.element;
            }
        }
    }

    pub fn add(&mut self, Piece { row, x, found, wanted }: Piece) {
        let Some(last) = differ::last(found, wanted) else { return };
        let first = differ::first(found, wanted).unwrap_or(last);
        for at in [first, last].map(|at| [x + at as u64, row % self.height, row / self.height]) {
            let [least, greatest] = self.corners;
            self.corners = [[0, 1, 2].map(|a| least[a].min(at[a])), [0, 1, 2].map(|a| greatest[a].max(at[a]))];
        }
        self.wrong_bytes += differ::count(found, wanted, 1);
        let line = (row / self.cell[1]) as usize;
        for (column, bytes) in shares(x..x + found.len() as u64, self.cell[0] * self.element) {
            let part = (bytes.start - x) as usize..(bytes.end - x) as usize;
            self.cells[line * self.columns + column][1] +=
                differ::count(&found[part.clone()], &wanted[part], self.element);
        }
        self.flips = self.flips.take().and_then(|(mut count, mut positions)| {
            for (word, (found, wanted)) in (0..).zip(differ::words(found).zip(differ::words(wanted))) {
                let mut flipped = found ^ wanted;
                // Two flips in one byte are as likely to be a random byte.
                (flipped.count_ones() == differ::nonzero_bytes(flipped).count_ones()).then_some(())?;
                while flipped != 0 {
                    positions.insert((8 * x + 64 * word + u64::from(flipped.trailing_zeros())) % (8 * self.element));
                    (count, flipped) = (count + 1, flipped & (flipped - 1));
                }
            }
            Some((count, positions))
        });
    }

    pub fn elements_read(&self) -> u64 {
        self.cells.iter().map(|cell| cell[0]).sum()
    }

    pub fn wrong_elements(&self) -> u64 {
        self.cells.iter().map(|cell| cell[1]).sum()
    }

    /// How many bits flipped and which bits of an element they are, if no wrong byte has more than one.
    ///
    /// The positions are `None` if there are too many to list.
    pub fn flips(&self) -> Option<(u64, Option<&BTreeSet<u64>>)> {
        let (count, positions) = self.flips.as_ref().filter(|flips| flips.0 > 0)?;
        Some((*count, (positions.len() <= LISTED_BITS).then_some(positions)))
    }

    pub fn damage(&self) -> Damage {
        let [from, to] = self.corners.map(|[x, y, z]| [x / self.element, y, z]);
        let mark = |&[read, wrong]: &[u64; 2]| match wrong {
            _ if read == 0 => '?',
            0 => '.',
            // One byte in 256 is right by chance.
            _ if wrong * 10 >= read * 9 => '#',
            _ => '+',
        };
        let map = self.cells.chunks(self.columns).map(|line| line.iter().map(mark).collect()).collect();
        Damage { from, to, elements_read: self.elements_read(), cell: self.cell, map }
    }
}
