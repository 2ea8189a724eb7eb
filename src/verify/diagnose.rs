//! Says what is wrong with a memory whose check failed.

use std::ops::Range;

use super::{Cause, Contents, Expectation, Failure, Stray, Wrong, first_offset};
use crate::driver::kernel::{Paint, Tally};

/// A part of a box: a range of bytes in each of a range of rows, counted through all slices.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Window {
    pub bytes: Range<u64>,
    pub rows: Range<u64>,
}

/// A failed check.
pub struct Scene<'a> {
    pub expected: &'a Expectation,
    /// What the box held before the step under test.
    pub prior: Contents,
    /// What the check found.
    pub tally: &'a Tally,
    /// Reads part of the box, tightly packed. It gives `None` once the evidence is overwritten.
    pub read: &'a mut dyn FnMut(&Window) -> Option<Vec<u8>>,
}

fn hex(bytes: impl DoubleEndedIterator<Item = Option<u8>>) -> String {
    let digits = bytes.rev().map(|byte| byte.map_or("??".to_owned(), |byte| format!("{byte:02x}")));
    format!("0x{}", digits.collect::<String>())
}

/// Describes the damage that a tally counts.
pub fn examine(scene: &mut Scene) -> Failure {
    let (expected, tally) = (scene.expected, scene.tally);
    let stray = (tally.stray > 0).then(|| {
        let ((offset, found), mut wanted) = (first_offset(tally.first_stray), [0]);
        Paint::random(expected.background).write(0, offset, &mut wanted);
        Stray { count: tally.stray, first: offset as i64 - expected.rows().start as i64, expected: wanted[0], found }
    });
    let (offset, byte) = first_offset(tally.first_wrong);
    let (rows, element) = (expected.rows(), expected.layout.element);
    if tally.wrong == 0 {
        return Failure { stray, ..Failure::new(Cause::OutsideBox, "bytes outside the box were changed") };
    }
    if offset >= rows.bytes() {
        return Failure::new(Cause::Unrecognised, "the check reported a mismatch at an impossible place");
    }

    let (row, x, within) = (offset / rows.width, offset % rows.width / element * element, (offset % element) as usize);
    let [mut wanted, mut before] = [(); 2].map(|()| vec![0; element as usize]);
    expected.write_box(Contents::Painted(expected.paint), row, x, &mut wanted);
    expected.write_box(scene.prior, row, x, &mut before);
    // The check's own record of the byte outranks a later read, which may find it changed.
    let read = (scene.read)(&Window { bytes: x..x + element, rows: row..row + 1 }).filter(|read| read[within] == byte);
    let recorded = |index: usize| if index == within { Some(byte) } else { (index < within).then(|| wanted[index]) };
    let found = (0..wanted.len()).map(|index| read.as_ref().map_or_else(|| recorded(index), |read| Some(read[index])));
    let wrong = Wrong {
        count: tally.wrong,
        total: expected.region.count(),
        first: [x / element, row % rows.height, row / rows.height],
        expected: hex(wanted.iter().copied().map(Some)),
        found: hex(found),
    };
    let failure = if scene.prior == Contents::Painted(Paint::constant(0)) && tally.sum == 0 && before[within] == byte {
        Failure::new(Cause::NothingArrived, "nothing arrived, though the call returned success")
    } else {
        Failure::new(Cause::Unrecognised, "the bytes are wrong, though every call returned success")
    };
    Failure { wrong: Some(wrong), stray, ..failure }
}
