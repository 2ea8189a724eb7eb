//! All that a diagnosis starts from.

use std::ops::Range;

use super::{Contents, Expectation, Role};
use crate::driver::kernel::{Paint, Tally};

/// A part of a box: a range of bytes in each of a range of rows, counted through all slices.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Window {
    pub bytes: Range<u64>,
    pub rows: Range<u64>,
}

/// What the step under test should have done to the memory.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Act {
    Copy,
    Memset,
    /// A memset that had to wait for a write that was held back.
    HeldMemset,
    Fill,
    /// Nothing: it is a mip level that was not copied to.
    SpareLevel(u32),
    /// Nothing, or nothing that is known.
    Other,
}

/// Whose pattern a word belongs to.
#[derive(Clone, Debug, PartialEq)]
pub struct Provenance {
    /// The case's ID, unless it is the failing case.
    pub case: Option<String>,
    /// The lane and its GPU, unless the data can be the failing lane's own leftovers.
    pub lane: Option<(u32, u32)>,
    /// Data is numbered by its round.
    pub role: Role,
    pub paint: Paint,
    /// The pattern has at most this many words.
    pub words: u64,
}

/// A failed check.
pub struct Scene<'a> {
    pub act: Act,
    pub expected: &'a Expectation,
    /// What the box held before the step under test.
    pub prior: Contents,
    /// The sum of that, if a check took it.
    pub prior_sum: Option<u64>,
    /// The memory that the box was copied from.
    pub source: Option<&'a Expectation>,
    /// What the check found.
    pub tally: &'a Tally,
    /// Finds the recent pattern that has this counter.
    pub trace: &'a dyn Fn(u64) -> Option<Provenance>,
    /// Reads part of the box, tightly packed. It gives `None` once the evidence is overwritten.
    pub read: &'a dyn Fn(&Window) -> Option<Vec<u8>>,
}

/// A stretch of one row of the box.
#[derive(Clone, Copy)]
pub struct Piece<'a> {
    pub row: u64,
    pub x: u64,
    pub found: &'a [u8],
    pub wanted: &'a [u8],
}

impl Piece<'_> {
    /// At most `len` bytes, from `skip` bytes in.
    pub fn part(self, skip: usize, len: usize) -> Self {
        let part = skip..self.found.len().min(skip + len);
        Piece { row: self.row, x: self.x + skip as u64, found: &self.found[part.clone()], wanted: &self.wanted[part] }
    }
}
