//! Effects that only change a copy's arguments, and so also work under capture and in graph nodes.

use super::transfer::{Transfer, advance};
use crate::driver::abi::{Memcpy3D, Side3D};

/// Reads the source from its right origin, but with a pitch one element wider, or else narrower.
pub(super) fn wrong_pitch(transfer: &Transfer) -> Option<Memcpy3D> {
    if transfer.src.memory().is_none() || transfer.size[1..] == [1, 1] {
        return None;
    }
    let right = advance(&transfer.src.side, [0; 3])?;
    let pitches = [right.pitch.checked_add(transfer.element()), right.pitch.checked_sub(transfer.element())];
    let mut sides = pitches.into_iter().flatten().map(|pitch| Side3D { pitch, ..right });
    let src = sides.find(|side| transfer.src.holds(side, transfer.size))?;
    Some(Memcpy3D { src, ..transfer.copy() })
}

/// Halves the outermost dimension that has more than one element.
pub(super) fn truncate(transfer: &Transfer) -> Option<Memcpy3D> {
    let mut copy = transfer.copy();
    if copy.depth > 1 {
        copy.depth /= 2;
    } else if copy.height > 1 {
        copy.height /= 2;
    } else {
        copy.width_bytes = copy.width_bytes / transfer.element() / 2 * transfer.element();
    }
    (copy.width_bytes > 0).then_some(copy)
}

pub(super) fn ignore_offsets(transfer: &Transfer) -> Option<Memcpy3D> {
    let src = Side3D { y: 0, z: 0, ..transfer.src.side };
    let applies = transfer.is_3d && src != transfer.src.side && transfer.src.holds(&src, transfer.size);
    applies.then(|| Memcpy3D { src, ..transfer.copy() })
}
