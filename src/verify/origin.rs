//! Where data comes from: the keys of one attempt at one case on one lane.

use super::pattern::mix;

/// The value that a memset under test writes before it writes zeros.
pub const MARK: u32 = 0xa1b2_c3d4;

/// The byte that fills the third array, which must differ from the one under test. Sixteen of them
/// make a valid block, that does not decode to black, in every compressed format.
pub const THIRD: u8 = 0x23;

/// The low bits of a counter that hold a word's index.
const INDEX_BITS: u32 = 40;

/// One attempt at one case on one lane. All of its keys are offsets from one hash.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Origin(u64);

/// What a key is for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Role {
    /// The data of a round.
    Data(u32),
    /// What lies around the box in the plan's n-th memory or mip level, and in it before the copy.
    Background(u32),
}

impl Origin {
    /// `case` is the digest of the case's ID.
    pub fn new(seed: u64, case: u64, lane: u32, attempt: u64) -> Origin {
        Origin([case, u64::from(lane), attempt].into_iter().fold(mix(!seed), |hash, part| mix(hash ^ mix(part) ^ 1)))
    }

    /// The first of the role's keys that `suits`.
    ///
    /// Only a box under 16 bytes is choosy, and it takes about two keys in five, so 256 never run out.
    pub fn key(self, role: Role, suits: impl Fn(u64) -> bool) -> u64 {
        let role = match role {
            Role::Data(round) => u64::from(round) << 1,
            Role::Background(memory) => u64::from(memory) << 1 | 1,
        };
        let key = |draw: u64| self.0.wrapping_add((role << 8 | draw) << INDEX_BITS);
        (0..256).map(key).find(|&key| suits(key)).unwrap_or(key(0))
    }

    /// The role and the key of a counter, if it can be one of the first `words` of a pattern of this origin.
    pub fn decode(self, counter: u64, words: u64) -> Option<(Role, u64)> {
        let offset = counter.wrapping_sub(self.0);
        let (role, draw, index) =
            (offset >> (INDEX_BITS + 8), (offset >> INDEX_BITS) as u8, offset % (1 << INDEX_BITS));
        let role = if role & 1 == 0 { Role::Data } else { Role::Background }(role as u32 >> 1);
        // Only the memories of a small box draw twice, and each draw admitted makes a chance match likelier.
        (index < words && (draw == 0 || words < 1 << 20)).then(|| (role, counter.wrapping_sub(index)))
    }
}
