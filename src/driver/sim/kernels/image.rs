//! The kernels of `image.cuh`, which go through a texture or a surface.

use super::launch::Scope;
use super::pattern::{Buffer, mix, pieces};
use super::tally::{close, record};
use super::texel::Port;
use crate::driver::Status;
use crate::driver::kernel::{ImageArgs, Paint, Tally, view};
use crate::driver::sim::state::{Outcome, require_or};

/// Neighbouring elements of one row, all inside the box or all outside it.
struct Run<'a> {
    first: [u64; 3],
    in_box: bool,
    /// In the box, or else in the memory that the background comes from.
    offset: u64,
    want: &'a [u8],
}

fn element_of(a: &ImageArgs) -> Outcome<u64> {
    require_or(matches!(a.element, 1 | 2 | 4 | 8 | 16), Status::LAUNCH_FAILED)?;
    Ok(a.element.into())
}

/// The background of elements that do not start at a multiple of their size. The kernel takes each
/// from one word and the upper half of its 16 bytes, so they are not the bytes at that offset.
fn skewed_background<'a>(buffer: &'a mut Buffer, a: &ImageArgs, offset: u64, len: usize) -> &'a [u8] {
    let bytes = buffer.room(len);
    for (index, element) in bytes.chunks_mut(a.element as usize).enumerate() {
        let at = offset.wrapping_add(index as u64 * u64::from(a.element));
        let low = mix(a.background.wrapping_add(at / 8)) >> (8 * (at % 8));
        let high = mix(a.background.wrapping_add((at / 8) | 1));
        element.copy_from_slice(&(u128::from(high) << 64 | u128::from(low)).to_le_bytes()[..element.len()]);
    }
    bytes
}

/// Visits the whole extent with what it should hold, and returns its bytes.
fn walk(a: &ImageArgs, mut visit: impl FnMut(Run)) -> Outcome<u64> {
    let element = element_of(a)?;
    let [extent, at, region] = [a.extent, a.at, a.region].map(|triple| triple.map(u64::from));
    let (width, mut buffer) = (region[0] * element, Buffer::new());
    for z in 0..extent[2] {
        for y in 0..extent[1] {
            let (box_y, box_z) = (y.wrapping_sub(at[1]), z.wrapping_sub(at[2]));
            let (mut left, mut right) = (0, 0);
            if box_y < region[1] && box_z < region[2] {
                (left, right) = (at[0].min(extent[0]), (at[0] + region[0]).min(extent[0]));
                let row = box_z * region[1] + box_y;
                pieces((right - left) * element, |column, len| {
                    let (first, offset) = ([left + column / element, y, z], row.wrapping_mul(width) + column);
                    visit(Run { first, in_box: true, offset, want: buffer.paint(&a.paint, width, row, column, len) });
                });
            }
            let row_start = a.origin.wrapping_add(z.wrapping_mul(a.slice)).wrapping_add(y.wrapping_mul(a.pitch));
            let mut background = |start: u64, end: u64| {
                pieces((end - start) * element, |from, len| {
                    let offset = row_start.wrapping_add(start * element + from);
                    let want = match offset % element {
                        0 => buffer.background(a.background, offset, len),
                        _ => skewed_background(&mut buffer, a, offset, len),
                    };
                    visit(Run { first: [start + from / element, y, z], in_box: false, offset, want });
                });
            };
            background(0, left);
            background(right, extent[0]);
        }
    }
    Ok(extent[0] * extent[1] * extent[2] * element)
}

/// Puts right each NaN that a float fetch may have quietened or replaced, and counts them.
fn restore_nans(got: &mut [u8], want: &[u8], channel_bytes: u32) -> u64 {
    let (size, magnitude, infinity, quiet) =
        if channel_bytes == 2 { (2, 0x7fff, 0x7c00, 0x200) } else { (4, 0x7fff_ffff, 0x7f80_0000, 0x40_0000) };
    let bits = |bytes: &[u8]| bytes.iter().rev().fold(0, |bits, byte| bits << 8 | u32::from(*byte));
    let mut restored = 0;
    for (got, want) in got.chunks_mut(size).zip(want.chunks(size)) {
        let (g, w) = (bits(got), bits(want));
        if g != w && w & magnitude > infinity && [w | quiet, magnitude, infinity | quiet].contains(&g) {
            got.copy_from_slice(want);
            restored += 1;
        }
    }
    restored
}

pub fn witness(scope: Scope, a: &ImageArgs) -> Outcome<u64> {
    let (port, mut read, mut found) = (Port::open(scope, a.image, a)?, Buffer::new(), Tally::default());
    found.examined = walk(a, |Run { first, in_box, offset, want }| {
        let got = read.room(want.len());
        port.read(first, got);
        if got != want {
            if a.is_float != 0 && a.is_surface == 0 {
                found.nans_changed += restore_nans(got, want, a.channel_bytes);
            }
            if in_box {
                record(&mut found.wrong, &mut found.first_wrong, got, want, a.element.into(), offset);
            } else {
                record(&mut found.stray, &mut found.first_stray, got, want, 1, offset);
            }
        }
        if in_box {
            found.sum = found.sum.wrapping_add(read.squares(want.len()));
        }
    })?;
    close(scope, a.tally, a.token, &found)?;
    Ok(found.examined)
}

/// The fast kernel takes its conditions for granted, so this does too: whatever the arguments say,
/// it reads whole 16-byte chunks of a 2D or 3D texture with elements of 4 bytes or more, all as the box and with no masks.
pub fn witness_whole(scope: Scope, a: &ImageArgs) -> Outcome<u64> {
    let element = if matches!(a.element, 4 | 8) { a.element } else { 16 };
    let (view, depth) = if a.view == view::D3 { (view::D3, a.extent[2]) } else { (view::D2, a.extent[2].min(1)) };
    let extent = [a.extent[0] - a.extent[0] % (16 / element), a.extent[1], depth];
    let paint = Paint { keep: [u64::MAX; 4], set: [0; 4], ..a.paint };
    let whole = ImageArgs { paint, extent, at: [0; 3], region: extent, view, is_surface: 0, element, ..*a };
    witness(scope, &whole)
}

/// Texels are taken to differ just when their elements' or blocks' bytes do.
pub fn twins(scope: Scope, a: &ImageArgs) -> Outcome<u64> {
    let textures = ImageArgs { is_surface: 0, ..*a };
    let (one, other) = (Port::open(scope, a.image, &textures)?, Port::open(scope, a.other, &textures)?);
    let [width, height, depth] = a.extent.map(u64::from);
    let mut found = Tally { examined: width * height * depth, ..Tally::default() };
    let mut bytes = 0;
    if let Some(format) = one.format().or(other.format()) {
        let (one, other, side, element) = (one.undecoded(format), other.undecoded(format), format.side, format.element);
        let (mut left, mut right) = (Buffer::new(), Buffer::new());
        for z in 0..depth {
            for row in 0..height.div_ceil(side) {
                pieces(width.div_ceil(side) * element, |from, len| {
                    let (p, q) = (left.room(len), right.room(len));
                    one.read([from / element, row, z], p);
                    other.read([from / element, row, z], q);
                    bytes += 2 * len as u64;
                    if p == q {
                        return;
                    }
                    let pairs = p.chunks(element as usize).zip(q.chunks(element as usize));
                    for (column, _) in (from / element..).zip(pairs).filter(|(_, (p, q))| p != q) {
                        let (x, y) = (column * side, row * side);
                        found.wrong += side.min(width - x) * side.min(height - y);
                        found.first_wrong = found.first_wrong.max(!(((z * height + y) * width + x) << 8));
                    }
                });
            }
        }
    }
    close(scope, a.tally, a.token, &found)?;
    Ok(bytes)
}

pub fn paint(scope: Scope, a: &ImageArgs) -> Outcome<u64> {
    let port = Port::open(scope, a.image, &ImageArgs { is_surface: 1, ..*a })?;
    walk(a, |run| port.write(run.first, run.want))
}

pub fn dump(scope: Scope, a: &ImageArgs) -> Outcome<u64> {
    let (element, port, mut buffer) = (element_of(a)?, Port::open(scope, a.image, a)?, Buffer::new());
    let [at, region] = [a.at, a.region].map(|triple| triple.map(u64::from));
    let (width, rows) = (region[0] * element, region[1] * region[2]);
    let bytes = width.saturating_mul(rows);
    if bytes != 0 {
        let memory = scope.memory(a.other, bytes)?;
        for row in 0..rows {
            pieces(width, |column, len| {
                let run = buffer.room(len);
                port.read([at[0] + column / element, at[1] + row % region[1], at[2] + row / region[1]], run);
                memory.write(row * width + column, run);
            });
        }
    }
    Ok(bytes)
}
