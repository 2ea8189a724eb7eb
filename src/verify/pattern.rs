//! The pattern: an invertible mix of a key plus a word's index. `kernels/common.cuh` has its twin.

use crate::driver::kernel::Paint;

const FIRST: u64 = 0x9e37_79b9_7f4a_7c15;
const SECOND: u64 = 0xd6e8_feb8_6659_fd93;

/// The word for a counter.
#[inline(always)]
pub fn mix(counter: u64) -> u64 {
    let x = counter.wrapping_mul(FIRST);
    let x = (x ^ (x >> 32)).wrapping_mul(SECOND);
    x ^ (x >> 32)
}

/// The number that an odd one multiplies to 1, wrapping. Each step of Newton's method doubles the right bits.
const fn inverse(odd: u64) -> u64 {
    let mut guess = odd;
    while odd.wrapping_mul(guess) != 1 {
        guess = guess.wrapping_mul(2u64.wrapping_sub(odd.wrapping_mul(guess)));
    }
    guess
}

/// The counter of a word.
pub fn unmix(word: u64) -> u64 {
    let x = (word ^ (word >> 32)).wrapping_mul(const { inverse(SECOND) });
    (x ^ (x >> 32)).wrapping_mul(const { inverse(FIRST) })
}

impl Paint {
    /// The plain pattern of a key.
    pub fn random(key: u64) -> Paint {
        Paint { key, keep: [!0; 4], set: [0; 4] }
    }

    /// One 32-bit value, repeated along each row.
    pub fn constant(value: u32) -> Paint {
        Paint { key: 0, keep: [0; 4], set: [u64::from(value) * 0x1_0000_0001; 4] }
    }

    /// The pattern with every second 16 bytes forced to NaNs with payloads, denormals and -0, for
    /// floats of 2 or 4 bytes. The first 16 bytes stay random, so the data still names its origin.
    pub fn special(key: u64, float_bytes: u64) -> Paint {
        // Bit 0 is set in the NaN and the denormal, or they could be infinity and zero.
        let (keep, set) = match float_bytes {
            2 => ([0x83ff_ffff_83ff_ffff, 0xffff_0000_ffff_0000], [0x0001_7c01_0001_7c01, 0x0000_8000_0000_8000]),
            _ => ([0x807f_ffff_ffff_ffff, 0xffff_ffff_0000_0000], [0x0000_0001_7f80_0001, 0x0000_0000_8000_0000]),
        };
        Paint { key, keep: [!0, !0, keep[0], keep[1]], set: [0, 0, set[0], set[1]] }
    }

    /// Whether it holds special floats.
    pub fn is_special(&self) -> bool {
        self.keep[0] != self.keep[2]
    }

    /// Word `column` of a row whose first word has index `row_start`.
    #[inline(always)]
    pub fn word(&self, row_start: u64, column: u64) -> u64 {
        let phase = (column % 4) as usize;
        mix(self.key.wrapping_add(row_start).wrapping_add(column)) & self.keep[phase] | self.set[phase]
    }

    /// Writes the bytes from `x` onwards of a row whose first word has index `row_start`.
    pub fn write(&self, row_start: u64, x: u64, out: &mut [u8]) {
        let skip = (x % 8) as usize;
        let (head, rest) = out.split_at_mut(((8 - skip) % 8).min(out.len()));
        head.copy_from_slice(&self.word(row_start, x / 8).to_le_bytes()[skip..skip + head.len()]);
        let mut column = x.div_ceil(8);
        let (words, tail) = rest.as_chunks_mut::<8>();
        let mut write_words = |paint: &Paint| {
            for word in &mut *words {
                *word = paint.word(row_start, column).to_le_bytes();
                column += 1;
            }
        };
        // Most data has no masks, and gets a loop that applies none.
        let plain = Paint::random(self.key);
        if *self == plain {
            write_words(&plain)
        } else {
            write_words(self)
        }
        tail.copy_from_slice(&self.word(row_start, column).to_le_bytes()[..tail.len()]);
    }
}

/// The wrapping sum of the squares of the 32-bit little-endian words; the last is padded with zeros.
pub fn sum_of_squares(bytes: &[u8]) -> u64 {
    let (words, tail) = bytes.as_chunks::<4>();
    let mut last = [0; 4];
    last[..tail.len()].copy_from_slice(tail);
    words.iter().chain([&last]).fold(0, |sum: u64, word| sum.wrapping_add(u64::from(u32::from_le_bytes(*word)).pow(2)))
}

#[cfg(test)]
mod tests {
    use rstest::rstest;

    use super::*;

    #[test]
    fn any_stretch_of_a_row_equals_that_part_of_the_whole_row() {
        let paint = Paint::special(u64::MAX - 3, 4);
        let mut whole = [0; 80];
        paint.write(5, 0, &mut whole);
        for (x, len) in (0..40).flat_map(|x| (0..40).map(move |len| (x, len))) {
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
