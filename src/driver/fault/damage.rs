//! Effects that let a copy finish and then alter its destination. Each returns `None` if it gave up.

use rand::{Rng, RngExt, SeedableRng};
use rand_chacha::ChaCha8Rng;

use super::canvas::{Canvas, strips};
use super::transfer::advance;
use crate::driver::abi::Side3D;

pub(super) fn flip_bit(canvas: &mut Canvas) -> Option<()> {
    let mut random = ChaCha8Rng::seed_from_u64(canvas.seed());
    let (byte, bit) = (random.random_range(0..canvas.len()), random.random_range(0..8));
    let element = canvas.transfer.dst.element();
    canvas.alter(byte - byte % element, element, |bytes| bytes[(byte % element) as usize] ^= 1 << bit)
}

pub(super) fn swap_rows(canvas: &mut Canvas) -> Option<()> {
    swap(canvas, row(canvas)?)
}

pub(super) fn swap_layers(canvas: &mut Canvas) -> Option<()> {
    swap(canvas, slice(canvas)?)
}

/// A copy between arrays is left alone, so that the swaps of any path cancel.
pub(super) fn cancelling_swap(canvas: &mut Canvas) -> Option<()> {
    (canvas.transfer.src.memory().is_some() != canvas.transfer.dst.memory().is_some()).then_some(())?;
    swap_rows(canvas)
}

pub(super) fn shift_bytes(canvas: &mut Canvas) -> Option<()> {
    shift(canvas, canvas.transfer.element())
}

pub(super) fn shift_rows(canvas: &mut Canvas) -> Option<()> {
    shift(canvas, row(canvas)?)
}

pub(super) fn shift_slices(canvas: &mut Canvas) -> Option<()> {
    shift(canvas, slice(canvas)?)
}

pub(super) fn scramble(canvas: &mut Canvas) -> Option<()> {
    let mut random = ChaCha8Rng::seed_from_u64(canvas.seed());
    strips(canvas.len()).try_for_each(|(offset, len)| canvas.alter(offset, len, |bytes| random.fill_bytes(bytes)))
}

pub(super) fn zero(canvas: &mut Canvas) -> Option<()> {
    strips(canvas.len()).try_for_each(|(offset, len)| canvas.alter(offset, len, |bytes| bytes.fill(0)))
}

pub(super) fn padding_write(canvas: &mut Canvas) -> Option<()> {
    canvas.transfer.dst.memory()?;
    let (side, [width, height, depth]) = (canvas.transfer.dst.side, canvas.size);
    let next_row_follows = side.pitch == width && (height > 1 || (depth > 1 && side.height == 1));
    if next_row_follows {
        return None;
    }
    canvas.move_to(advance(&side, [width, 0, 0])?)?;
    invert(canvas)
}

/// Inverts the first element that the array has beside the box: after it on some axis, or else before it.
pub(super) fn array_overrun(canvas: &mut Canvas) -> Option<()> {
    canvas.transfer.dst.memory().is_none().then_some(())?;
    let (side, [width, height, depth]) = (canvas.transfer.dst.side, canvas.size);
    let neighbours = [
        advance(&side, [width, 0, 0]),
        advance(&side, [0, height, 0]),
        advance(&side, [0, 0, depth]),
        side.x_bytes.checked_sub(canvas.transfer.dst.element()).map(|x_bytes| Side3D { x_bytes, ..side }),
        side.y.checked_sub(1).map(|y| Side3D { y, ..side }),
        side.z.checked_sub(1).map(|z| Side3D { z, ..side }),
    ];
    neighbours.into_iter().flatten().find_map(|side| canvas.move_to(side))?;
    invert(canvas)
}

/// The bytes in a row, if there is a second one.
fn row(canvas: &Canvas) -> Option<u64> {
    (canvas.size[1] > 1).then_some(canvas.size[0])
}

/// The bytes in a slice, if there is a second one.
fn slice(canvas: &Canvas) -> Option<u64> {
    (canvas.size[2] > 1).then_some(canvas.size[0] * canvas.size[1])
}

/// Exchanges the first `run` bytes with the next.
fn swap(canvas: &mut Canvas, run: u64) -> Option<()> {
    strips(run).try_for_each(|(offset, len)| {
        let (first, second) = (canvas.read(offset, len)?, canvas.read(run + offset, len)?);
        canvas.write(offset, &second)?;
        canvas.write(run + offset, &first)
    })
}

/// Gives each byte the value of the one `by` further on. The last `by` bytes stay right.
fn shift(canvas: &mut Canvas, by: u64) -> Option<()> {
    strips(canvas.len() - by).try_for_each(|(offset, len)| {
        let later = canvas.read(offset + by, len)?;
        canvas.write(offset, &later)
    })
}

fn invert(canvas: &mut Canvas) -> Option<()> {
    canvas.alter(0, canvas.len(), |bytes| bytes.iter_mut().for_each(|byte| *byte = !*byte))
}
