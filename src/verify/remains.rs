//! What a check's own tally shows once the bytes are gone: its sum and its first wrong byte.

use super::pattern::sum_of_squares;
use super::strips::Budget;
use super::{Act, Contents, Expectation, Failure, Scene, first_offset, naming};

/// The sum that a box has with these contents, if the budget allows working it out.
fn sum(expected: &Expectation, contents: Contents, budget: &mut Budget) -> Option<u64> {
    let (mut total, mut buffer) = (0u64, Vec::new());
    for window in budget.whole(&expected.rows())?.all() {
        buffer.resize((window.bytes.end - window.bytes.start) as usize, 0);
        for row in window.rows {
            expected.write_box(contents, row, window.bytes.start, &mut buffer);
            total = total.wrapping_add(sum_of_squares(&buffer));
        }
    }
    Some(total)
}

/// Names the cause if the sum is exactly what it would give.
pub fn infer(scene: &Scene, budget: &mut Budget) -> Option<Failure> {
    let (expected, tally, rows) = (scene.expected, scene.tally, scene.expected.rows());
    let (offset, byte) = first_offset(tally.first_wrong);
    let (row, x) = (offset / rows.width, offset % rows.width);
    // The 32-bit word around the first wrong byte.
    let word = |memory: &Expectation, contents| {
        let mut word = [0; 4];
        memory.write_box(contents, row, x / 4 * 4, &mut word[..(rows.width - x / 4 * 4).min(4) as usize]);
        word
    };
    let within = (x % 4) as usize;

    // Between contexts, the write that is held back is a copy of the source's background.
    let (memory, before) = match (scene.prior, scene.source) {
        (Contents::Unknown, Some(source)) if scene.act == Act::HeldMemset => (source, Contents::Background),
        (prior, _) => (expected, prior),
    };
    if before != Contents::Unknown
        && word(memory, before)[within] == byte
        && scene.prior_sum.or_else(|| sum(memory, before, budget)) == Some(tally.sum)
    {
        return Some(naming::unchanged(scene));
    }
    if tally.sum == 0 && byte == 0 {
        return Some(naming::zeros(scene, "the box"));
    }
    let right = word(expected, Contents::Painted(expected.paint));
    let (flip, mut found) = (right[within] ^ byte, right);
    found[within] = byte;
    (tally.wrong == 1 && flip.is_power_of_two()).then_some(())?;
    let rest = sum(expected, Contents::Painted(expected.paint), budget)?.wrapping_sub(sum_of_squares(&right));
    let position = 8 * (x % expected.layout.element) + u64::from(flip.trailing_zeros());
    (rest.wrapping_add(sum_of_squares(&found)) == tally.sum).then(|| naming::flipped(1, Some(&[position].into())))
}
