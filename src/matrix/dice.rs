//! Seeded choices, in integers only, so that every machine draws the same.

use rand::{RngExt, SeedableRng};
use rand_chacha::ChaCha8Rng;

use crate::text::digest;

/// The source of one cell's choices.
pub struct Dice(ChaCha8Rng);

impl Dice {
    pub fn new(seed: u64, name: &str) -> Dice {
        let mut key = [0; 32];
        key[..8].copy_from_slice(&seed.to_le_bytes());
        key[8..16].copy_from_slice(&digest(name).to_le_bytes());
        Dice(ChaCha8Rng::from_seed(key))
    }

    /// A number from `least` to `most`, both included; `least` if there is none.
    pub fn between(&mut self, least: u64, most: u64) -> u64 {
        if least >= most { least } else { self.0.random_range(least..=most) }
    }

    /// The same, with each power of two about equally likely.
    pub fn scale(&mut self, least: u64, most: u64) -> u64 {
        let power = 1 << self.between(least.max(1).ilog2().into(), most.max(1).ilog2().into());
        self.between(least.max(power), most.min(2 * power - 1))
    }

    pub fn percent(&mut self, chance: u32) -> bool {
        self.0.random_range(0..100) < chance
    }

    pub fn pick<T: Copy>(&mut self, values: &[T]) -> T {
        values[self.between(0, values.len() as u64 - 1) as usize]
    }

    /// One of the values, as often as its weight says.
    pub fn weighted<T: Copy>(&mut self, values: &[(T, u32)]) -> T {
        let mut left = self.0.random_range(0..values.iter().map(|(_, weight)| weight).sum::<u32>());
        for &(value, weight) in values {
            match left.checked_sub(weight) {
                Some(rest) => left = rest,
                None => return value,
            }
        }
        values[0].0
    }

    /// A length of at most `most` and mostly over half of it, favouring those that drivers get wrong.
    pub fn edge(&mut self, most: u64) -> u64 {
        let most = most.max(1);
        let (power, any) = (1 << most.ilog2(), self.between(most.div_ceil(2), most));
        let is_prime = |&n: &u64| (2..=n.isqrt()).all(|divisor| n % divisor != 0);
        match self.between(0, 5) {
            0 => power,
            1 => (power - 1).max(1),
            2 => (power + 1).min(most),
            3 => (1..=any).rev().find(is_prime).unwrap_or(1),
            _ => any,
        }
    }
}
