//! The pattern and the background of `common.cuh`, made a piece of a row at a time.

use bytemuck::{cast_slice, cast_slice_mut};

use crate::driver::kernel::Paint;

/// The most bytes handled at once: a whole number of elements, and of the masks' 32-byte period.
pub const PIECE: usize = 2048;

#[inline(always)]
pub fn mix(x: u64) -> u64 {
    let x = x.wrapping_mul(0x9e37_79b9_7f4a_7c15);
    let x = (x ^ (x >> 32)).wrapping_mul(0xd6e8_feb8_6659_fd93);
    x ^ (x >> 32)
}

/// Room for one piece, at any offset within a word. The loops over it use plain indices, which
/// stay fast in the lightly optimised builds that the tests run.
pub struct Buffer([u64; PIECE / 8 + 1]);

impl Buffer {
    pub fn new() -> Self {
        Self([0; PIECE / 8 + 1])
    }

    /// `len` bytes from `column`, a multiple of [`PIECE`], of a row of a box that is `width` bytes wide.
    pub fn paint(&mut self, paint: &Paint, width: u64, row: u64, column: u64, len: usize) -> &[u8] {
        let first = paint.key.wrapping_add(row.wrapping_mul(width.div_ceil(8))).wrapping_add(column / 8);
        let (mut word, words) = (0, len.div_ceil(8));
        while word < words {
            self.0[word] = mix(first.wrapping_add(word as u64)) & paint.keep[word % 4] | paint.set[word % 4];
            word += 1;
        }
        &cast_slice(&self.0)[..len]
    }

    /// `len` bytes of the background from any memory offset.
    pub fn background(&mut self, key: u64, offset: u64, len: usize) -> &[u8] {
        let (first, skew) = (key.wrapping_add(offset / 8), (offset % 8) as usize);
        let (mut word, words) = (0, (skew + len).div_ceil(8));
        while word < words {
            self.0[word] = mix(first.wrapping_add(word as u64));
            word += 1;
        }
        &cast_slice(&self.0)[skew..skew + len]
    }

    /// `len` bytes to read into, followed by zeros up to a whole word.
    pub fn room(&mut self, len: usize) -> &mut [u8] {
        self.0[len / 8] = 0;
        &mut cast_slice_mut(&mut self.0)[..len]
    }

    /// The sum of the squares of the 32-bit words in the last [`room`](Self::room).
    pub fn squares(&self, len: usize) -> u64 {
        let (mut word, words, mut sum) = (0, len.div_ceil(8), 0u64);
        while word < words {
            let (low, high) = (self.0[word] & 0xffff_ffff, self.0[word] >> 32);
            sum = sum.wrapping_add(low.wrapping_mul(low)).wrapping_add(high.wrapping_mul(high));
            word += 1;
        }
        sum
    }
}

/// Calls `visit(from, len)` for each piece of `bytes` bytes.
#[inline(always)]
pub fn pieces(bytes: u64, mut visit: impl FnMut(u64, usize)) {
    let mut from = 0;
    while from < bytes {
        let len = if bytes - from < PIECE as u64 { bytes - from } else { PIECE as u64 };
        visit(from, len as usize);
        from += len;
    }
}
