//! `cc_pack` and `cc_gather`, which move 4-byte elements.

use super::launch::Scope;
use crate::driver::Status;
use crate::driver::kernel::{GatherArgs, PackArgs};
use crate::driver::sim::state::{Outcome, require_or};
use crate::driver::sim::store::Span;
use crate::driver::sim::work::reach;

fn elements(scope: Scope<'_>, address: u64, count: u64) -> Outcome<Span<'_>> {
    require_or(address.is_multiple_of(4), Status::MISALIGNED_ADDRESS)?;
    scope.memory(address, count.saturating_mul(4))
}

pub fn pack(scope: Scope, a: &PackArgs) -> Outcome<u64> {
    let count = a.width.saturating_mul(a.height).saturating_mul(a.depth);
    if count == 0 {
        return Ok(0);
    }
    let spanned = reach([a.width, a.height, a.depth], a.pitch, a.slice).ok_or(Status::ILLEGAL_ADDRESS)?;
    let (from, to) = (elements(scope, a.from, spanned)?, elements(scope, a.to, count)?);
    for z in 0..a.depth {
        for y in 0..a.height {
            to.copy_from(4 * (z * a.height + y) * a.width, &from, 4 * (z * a.slice + y * a.pitch), 4 * a.width);
        }
    }
    Ok(8 * count)
}

pub fn gather(scope: Scope, a: &GatherArgs) -> Outcome<u64> {
    if a.count == 0 {
        return Ok(0);
    }
    let (indices, to) = (elements(scope, a.indices, a.count)?, elements(scope, a.to, a.count)?);
    let from = elements(scope, a.from, a.length)?;
    for place in 0..a.count {
        let mut bytes = [0; 4];
        indices.read(4 * place, &mut bytes);
        match u64::from(u32::from_le_bytes(bytes)) {
            index if index < a.length => to.copy_from(4 * place, &from, 4 * index, 4),
            _ => to.write(4 * place, &[0; 4]),
        }
    }
    Ok(12 * a.count)
}
