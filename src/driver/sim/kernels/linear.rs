//! `cc_fill` and `cc_check`: a pitched box in linear memory, and the bytes around it.

use super::launch::Scope;
use super::pattern::{Buffer, pieces};
use super::tally::{close, record};
use crate::driver::Status;
use crate::driver::kernel::{LinearArgs, Tally};
use crate::driver::sim::state::{Outcome, require_or};
use crate::driver::sim::store::Span;
use crate::driver::sim::work::reach;

/// A piece of a row of the box, or of the background.
#[derive(Clone, Copy)]
enum Part {
    Box { row: u64, column: u64 },
    Background,
}

/// Calls `visit(memory, offset in it, length, part)` for every piece that the kernels touch.
fn walk(scope: Scope, a: &LinearArgs, mut visit: impl FnMut(&Span, u64, usize, Part)) -> Outcome<u64> {
    let size = [a.width, a.height, a.depth];
    let (height, depth, len) = match reach(size, a.pitch, a.slice) {
        _ if a.width == 0 || (a.size == 0 && size.contains(&0)) => (0, 0, 0),
        len => (a.height, a.depth, len.ok_or(Status::ILLEGAL_ADDRESS)?),
    };
    let (memory, start) = match a.size {
        0 if len == 0 => return Ok(0),
        0 => (scope.memory(a.base.wrapping_add(a.start), len)?, 0),
        _ => {
            // Otherwise the size of some gap underflows, and the kernels run off through memory.
            let rows_fit = height <= 1 || a.pitch >= a.width;
            let slices_fit = depth <= 1 || a.slice >= (height - 1) * a.pitch + a.width;
            require_or(rows_fit && slices_fit && a.start.saturating_add(len) <= a.size, Status::ILLEGAL_ADDRESS)?;
            require_or(a.base.is_multiple_of(16), Status::MISALIGNED_ADDRESS)?;
            (scope.memory(a.base, a.size.saturating_add(15) & !15)?, a.start)
        }
    };
    let mut covered = 0;
    for z in 0..depth {
        for y in 0..height {
            let (at, row) = (start + z * a.slice + y * a.pitch, z * height + y);
            if a.size != 0 {
                pieces(at - covered, |from, len| visit(&memory, covered + from, len, Part::Background));
                covered = at + a.width;
            }
            pieces(a.width, |column, len| visit(&memory, at + column, len, Part::Box { row, column }));
        }
    }
    pieces(a.size - covered, |from, len| visit(&memory, covered + from, len, Part::Background));
    Ok(a.size.max(a.width * height * depth))
}

pub fn fill(scope: Scope, a: &LinearArgs) -> Outcome<u64> {
    let mut buffer = Buffer::new();
    walk(scope, a, |memory, at, len, part| match part {
        Part::Box { row, column } => memory.write(at, buffer.paint(&a.paint, a.width, row, column, len)),
        Part::Background => memory.write(at, buffer.background(a.background, at, len)),
    })
}

pub fn check(scope: Scope, a: &LinearArgs) -> Outcome<u64> {
    let (mut read, mut expected, mut found) = (Buffer::new(), Buffer::new(), Tally::default());
    let bytes = walk(scope, a, |memory, at, len, part| {
        let got = read.room(len);
        memory.read(at, got);
        found.examined += len as u64;
        match part {
            Part::Box { row, column } => {
                let want = expected.paint(&a.paint, a.width, row, column, len);
                record(&mut found.wrong, &mut found.first_wrong, got, want, a.element, row * a.width + column);
                found.sum = found.sum.wrapping_add(read.squares(len));
            }
            Part::Background => {
                let want = expected.background(a.background, at, len);
                record(&mut found.stray, &mut found.first_stray, got, want, 1, at);
            }
        }
    })?;
    close(scope, a.tally, a.token, &found)?;
    Ok(bytes)
}
