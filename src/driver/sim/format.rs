//! Element formats: their sizes, their channel counts and the driver version that brought them.

use super::state::{INVALID, Outcome, require};
use crate::driver::abi::format::*;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Number {
    Integer,
    Float,
    /// Normalised or compressed: a fetch decodes it, and does not give back its bytes.
    Encoded,
}

#[derive(Clone, Copy)]
pub struct Format {
    pub number: Number,
    /// The bytes of an element, or of a block.
    pub element: u64,
    pub channel_bytes: u64,
    /// The texels along each side of an element: 4 for a compressed block, otherwise 1.
    pub side: u64,
}

impl Format {
    pub fn new(code: u32, channels: u32, api: u32) -> Outcome<Self> {
        let plain = |number, channel_bytes| {
            require(matches!(channels, 1 | 2 | 4))?;
            Ok(Self { number, element: channel_bytes * u64::from(channels), channel_bytes, side: 1 })
        };
        let encoded = |since, natural_channels, element, side| {
            require(api >= since && channels == natural_channels)?;
            Ok(Self { number: Number::Encoded, element, channel_bytes: element.min(4), side })
        };
        match code {
            U8 | I8 => plain(Number::Integer, 1),
            U16 | I16 => plain(Number::Integer, 2),
            U32 | I32 => plain(Number::Integer, 4),
            F16 => plain(Number::Float, 2),
            F32 => plain(Number::Float, 4),
            UNORM_10_10_10_2 => encoded(12070, 4, 4, 1),
            BC1 | BC1_SRGB => encoded(11050, 4, 8, 4),
            BC4 | BC4_SNORM => encoded(11050, 1, 8, 4),
            BC5 | BC5_SNORM => encoded(11050, 2, 16, 4),
            BC6H | BC6H_SIGNED => encoded(11050, 3, 16, 4),
            BC2 | BC2_SRGB | BC3 | BC3_SRGB | BC7 | BC7_SRGB => encoded(11050, 4, 16, 4),
            _ => {
                let kinds = [(UNORM8, 1), (UNORM16, 2), (SNORM8, 1), (SNORM16, 2)];
                let kind = kinds.into_iter().find(|(first, _)| (*first..first + 3).contains(&code));
                let (first, channel_bytes) = kind.ok_or(INVALID)?;
                encoded(11050, 1 << (code - first), channel_bytes << (code - first), 1)
            }
        }
    }

    pub fn is_compressed(self) -> bool {
        self.side > 1
    }
}
