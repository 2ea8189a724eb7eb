//! Compares byte strings a word at a time.

const LOW_BITS: u64 = 0x0101_0101_0101_0101;

/// The little-endian words of `bytes`; the last is padded with zeros.
pub fn words(bytes: &[u8]) -> impl Iterator<Item = u64> {
    let (whole, tail) = bytes.as_chunks::<8>();
    let last = (!tail.is_empty()).then(|| tail.iter().rfold(0, |word, &byte| word << 8 | u64::from(byte)));
    whole.iter().map(|word| u64::from_le_bytes(*word)).chain(last)
}

/// The lowest bit of each byte that is not zero.
#[inline(always)]
pub fn nonzero_bytes(word: u64) -> u64 {
    let word = word | word >> 4;
    let word = word | word >> 2;
    (word | word >> 1) & LOW_BITS
}

/// How many units differ. A unit is a power of two bytes.
pub fn count(a: &[u8], b: &[u8], unit: u64) -> u64 {
    let (spread, counted) = match unit {
        1 => (0x01, LOW_BITS),
        2 => (0x0101, 0x0100_0100_0100_0100),
        _ => return a.chunks(unit as usize).zip(b.chunks(unit as usize)).filter(|(a, b)| a != b).count() as u64,
    };
    // The product adds each byte's mark to the next byte's, so the upper byte of a pair counts for both.
    let units = |(a, b): (u64, u64)| nonzero_bytes(nonzero_bytes(a ^ b).wrapping_mul(spread)) & counted;
    words(a).zip(words(b)).map(|pair| u64::from(units(pair).count_ones())).sum()
}

/// The index of the first byte that differs.
pub fn first(a: &[u8], b: &[u8]) -> Option<usize> {
    let (word, (a, b)) = words(a).zip(words(b)).enumerate().find(|(_, (a, b))| a != b)?;
    Some(8 * word + (a ^ b).trailing_zeros() as usize / 8)
}

/// The index of the last byte that differs.
pub fn last(a: &[u8], b: &[u8]) -> Option<usize> {
    let start = 64 * a.chunks(64).zip(b.chunks(64)).rposition(|(a, b)| a != b)?;
    (start..a.len().min(start + 64)).rfind(|&index| a[index] != b[index])
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn any_two_changed_bytes_are_placed_and_counted() {
        let right = [0x55; 70];
        for (low, high) in (0..70).flat_map(|low| (low..70).map(move |high| (low, high))) {
            let mut found = right;
            (found[low], found[high]) = (0xd5, 0x54);
            assert_eq!((first(&right, &found), last(&right, &found)), (Some(low), Some(high)));
            for unit in [1, 2, 4, 8, 16] {
                assert_eq!(count(&right, &found, unit as u64), 1 + u64::from(low / unit != high / unit));
            }
        }
    }
}
