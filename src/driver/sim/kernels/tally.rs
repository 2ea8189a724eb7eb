//! Counting mismatches, and adding a kernel's findings to the tally in memory.

use super::launch::Scope;
use crate::driver::Status;
use crate::driver::kernel::Tally;
use crate::driver::sim::state::{Outcome, require_or};

/// Counts the `unit`-byte pieces that differ, and keeps the lowest wrong offset with the byte found
/// there, inverted. The bytes start a unit.
pub fn record(count: &mut u64, first: &mut u64, got: &[u8], want: &[u8], unit: u64, offset: u64) {
    if got == want {
        return;
    }
    // The kernels look at 16 bytes at a time, so no piece is longer.
    let piece_mask = !((unit as usize).wrapping_sub(1) & 15);
    let mut last_piece = usize::MAX;
    for index in 0..got.len() {
        if got[index] != want[index] && index & piece_mask != last_piece {
            last_piece = index & piece_mask;
            *count += 1;
            *first = (*first).max(!(offset.wrapping_add(index as u64) << 8 | u64::from(got[index])));
        }
    }
}

/// Does what the kernels' atomics do: whatever the tally held is added to, not replaced.
pub fn close(scope: Scope, address: u64, token: u64, found: &Tally) -> Outcome {
    let span = scope.memory(address, size_of::<Tally>() as u64)?;
    require_or(address.is_multiple_of(8), Status::MISALIGNED_ADDRESS)?;
    let mut words = [0u64; 8];
    span.read(0, bytemuck::cast_slice_mut(&mut words));
    let [_, examined, sum, wrong, first_wrong, stray, first_stray, nans_changed] = words;
    let words = [
        token,
        examined.wrapping_add(found.examined),
        sum.wrapping_add(found.sum),
        wrong.wrapping_add(found.wrong),
        first_wrong.max(found.first_wrong),
        stray.wrapping_add(found.stray),
        first_stray.max(found.first_stray),
        nans_changed.wrapping_add(found.nans_changed),
    ];
    span.write(0, bytemuck::cast_slice(&words));
    Ok(())
}
