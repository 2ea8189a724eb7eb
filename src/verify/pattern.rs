//! The pattern that cases copy, as the host computes it. `kernels/common.cuh` computes the same on the GPU.
//!
//! Each 64-bit word is [`mix`] of a *counter*, which is the pattern's key plus the word's index. Each row starts a new
//! word. The hash is invertible, so [`unmix`] of any word that is found gives back its key and its index.

use crate::driver::kernel::Paint;

/// The size of one word of the pattern.
pub const WORD_BYTES: u64 = 8;

const FIRST_MULTIPLIER: u64 = 0x9e37_79b9_7f4a_7c15;
const SECOND_MULTIPLIER: u64 = 0xd6e8_feb8_6659_fd93;

/// Hashes a counter to its word.
#[inline(always)]
pub fn mix(counter: u64) -> u64 {
    finish_mix(counter.wrapping_mul(FIRST_MULTIPLIER))
}

/// The steps of [`mix`] that follow its first multiplication.
#[inline(always)]
fn finish_mix(product: u64) -> u64 {
    let x = (product ^ (product >> 32)).wrapping_mul(SECOND_MULTIPLIER);
    x ^ (x >> 32)
}

/// The inverse of [`mix`], which gives the counter of a word.
pub fn unmix(word: u64) -> u64 {
    let x = (word ^ (word >> 32)).wrapping_mul(const { modular_inverse(SECOND_MULTIPLIER) });
    (x ^ (x >> 32)).wrapping_mul(const { modular_inverse(FIRST_MULTIPLIER) })
}

/// The inverse of an odd number modulo 2^64, by Newton's method. Each step doubles the number of correct bits.
const fn modular_inverse(odd: u64) -> u64 {
    let mut guess = odd;
    while odd.wrapping_mul(guess) != 1 {
        guess = guess.wrapping_mul(2u64.wrapping_sub(odd.wrapping_mul(guess)));
    }
    guess
}

/// The bits to keep and the bits to set in two words of the pattern, to force special floats there.
///
/// Bit 0 is set in each NaN and each denormal, because otherwise they could come out as infinity and zero.
struct SpecialFloatMasks {
    keep: [u64; 2],
    set: [u64; 2],
}

/// These give a NaN, a denormal, a NaN and a denormal, and then -0, a random value, -0 and a random value.
const F16_MASKS: SpecialFloatMasks = SpecialFloatMasks {
    keep: [0x83ff_ffff_83ff_ffff, 0xffff_0000_ffff_0000],
    set: [0x0001_7c01_0001_7c01, 0x0000_8000_0000_8000],
};

/// These give a NaN and a denormal, and then -0 and a random value.
const F32_MASKS: SpecialFloatMasks = SpecialFloatMasks {
    keep: [0x807f_ffff_ffff_ffff, 0xffff_ffff_0000_0000],
    set: [0x0000_0001_7f80_0001, 0x0000_0000_8000_0000],
};

impl Paint {
    /// The plain pattern of a key, with no bits forced.
    pub fn random(key: u64) -> Paint {
        Paint { key, keep: [!0; 4], set: [0; 4] }
    }

    /// One 32-bit value, repeated along each row.
    pub fn constant(value: u32) -> Paint {
        let word = u64::from(value) << 32 | u64::from(value);
        Paint { key: 0, keep: [0; 4], set: [word; 4] }
    }

    /// The pattern with the second 16 bytes of every 32 forced to special floats: NaNs with payloads, denormals and -0.
    ///
    /// `float_bytes` is 2 or 4. The first 16 bytes stay random, so that the data can still be decoded.
    pub fn special(key: u64, float_bytes: u64) -> Paint {
        let SpecialFloatMasks { keep, set } = if float_bytes == 2 { F16_MASKS } else { F32_MASKS };
        Paint { key, keep: [!0, !0, keep[0], keep[1]], set: [0, 0, set[0], set[1]] }
    }

    /// The data of one round of `data=compressible`. Every second round has zeros, one value or mostly zeros, in turn.
    pub fn of_compressible_round(key: u64, round: u32) -> Paint {
        match round % 6 {
            1 => Paint { key, ..Paint::constant(0) },
            3 => Paint { key, ..Paint::constant(mix(key) as u32) },
            5 => Paint { key, keep: [!0, 0, 0, 0], set: [0; 4] },
            _ => Paint::random(key),
        }
    }

    /// Whether it holds special floats. No other kind sets bits in only one half of 32 bytes.
    pub fn is_special(&self) -> bool {
        self.set[0] != self.set[2]
    }

    /// Whether it is a constant.
    pub(super) fn has_no_random_bits(&self) -> bool {
        self.keep == [0; 4]
    }

    /// The word at index `column` of a row. `row_start` is the index, in the whole pattern, of the row's first word.
    #[inline(always)]
    pub fn word(&self, row_start: u64, column: u64) -> u64 {
        let counter = self.key.wrapping_add(row_start).wrapping_add(column);
        let mask_index = (column % 4) as usize;
        mix(counter) & self.keep[mask_index] | self.set[mask_index]
    }

    /// Writes the bytes of a row from byte `x` on. `row_start` is as for [`Paint::word`].
    pub fn write(&self, row_start: u64, x: u64, out: &mut [u8]) {
        // The output is the end of one word, then whole words, and then the start of another.
        let head_len = (x.next_multiple_of(WORD_BYTES) - x) as usize;
        let (head, rest) = out.split_at_mut(head_len.min(out.len()));
        let (whole_words, tail) = rest.as_chunks_mut::<{ WORD_BYTES as usize }>();

        let head_word = self.word(row_start, x / WORD_BYTES).to_le_bytes();
        head.copy_from_slice(&head_word[(x % WORD_BYTES) as usize..][..head.len()]);

        let first_column = x.div_ceil(WORD_BYTES);
        if *self == Paint::random(self.key) {
            write_unmasked(self.key.wrapping_add(row_start).wrapping_add(first_column), whole_words);
        } else {
            for (column, word) in (first_column..).zip(&mut *whole_words) {
                *word = self.word(row_start, column).to_le_bytes();
            }
        }

        let tail_column = first_column + whole_words.len() as u64;
        tail.copy_from_slice(&self.word(row_start, tail_column).to_le_bytes()[..tail.len()]);
    }
}

/// Writes [`mix`] of each counter from `first_counter` on. Most data has no masks, so this loop decides the host's speed.
fn write_unmasked(first_counter: u64, words: &mut [[u8; WORD_BYTES as usize]]) {
    // Each counter is one more than the last, so an addition can take the place of the first multiplication.
    let mut product = first_counter.wrapping_mul(FIRST_MULTIPLIER);
    for word in words {
        *word = finish_mix(product).to_le_bytes();
        product = product.wrapping_add(FIRST_MULTIPLIER);
    }
}

/// The checksum of a check: the wrapping sum of the squares of the 32-bit little-endian words.
///
/// The last word is padded with zeros.
pub fn sum_of_squares(bytes: &[u8]) -> u64 {
    let (words, tail) = bytes.as_chunks::<4>();
    let mut padded_tail = [0; 4];
    padded_tail[..tail.len()].copy_from_slice(tail);
    let squares = words.iter().chain([&padded_tail]).map(|word| u64::from(u32::from_le_bytes(*word)).pow(2));
    squares.fold(0, u64::wrapping_add)
}

#[cfg(test)]
mod tests {
    use rstest::rstest;

    use super::*;

    /// The counters wrap around within the row.
    #[rstest]
    fn any_range_of_a_row_equals_that_part_of_its_words(
        #[values(Paint::random(u64::MAX - 8), Paint::special(u64::MAX - 8, 4))] paint: Paint,
    ) {
        let whole: Vec<u8> = (0..10).flat_map(|column| paint.word(5, column).to_le_bytes()).collect();
        for (x, len) in itertools::iproduct!(0..40, 0..40) {
            let mut part = vec![0; len];
            paint.write(5, x as u64, &mut part);
            assert_eq!(part, whole[x..x + len]);
        }
    }

    #[rstest]
    fn a_word_gives_back_its_counter(#[values(0, 1, 1 << 40, 0x1234_5678_9abc_def0, u64::MAX)] counter: u64) {
        assert_eq!(unmix(mix(counter)), counter);
    }

    #[test]
    fn special_floats_hold_a_nan_a_denormal_and_minus_zero() {
        for key in 0..100 {
            let mut row = [0; 32];
            Paint::special(key, 4).write(0, 0, &mut row);
            let floats: Vec<f32> = row.as_chunks().0.iter().map(|bytes| f32::from_le_bytes(*bytes)).collect();
            assert!(floats[4].is_nan() && floats[5].is_subnormal());
            assert_eq!(floats[6].to_bits(), (-0.0f32).to_bits());

            Paint::special(key, 2).write(0, 0, &mut row);
            let halves: Vec<u16> = row.as_chunks().0.iter().map(|bytes| u16::from_le_bytes(*bytes)).collect();
            assert!(halves[8] & 0x7fff > 0x7c00 && (1..0x400).contains(&(halves[9] & 0x7fff)));
            assert_eq!(halves[12], 0x8000);
        }
    }

    #[rstest]
    #[case::empty(&[], 0)]
    #[case::padded(&[3, 0, 0, 0, 0, 1], 9 + 65536)]
    #[case::wrapping(&[0xff; 8], 0xffff_fffc_0000_0002)]
    fn sums_are_exact(#[case] bytes: &[u8], #[case] sum: u64) {
        assert_eq!(sum_of_squares(bytes), sum);
    }
}
