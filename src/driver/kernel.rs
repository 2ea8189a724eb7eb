//! The kernels' names and argument structs. `kernels/` says what each field means.
#![allow(missing_docs)]

use std::ffi::CStr;

use super::abi::{Handle, c_structs};

/// The module's text, ready for `cuModuleLoadData`.
pub const PTX: &str = concat!(include_str!("../../kernels/copycheck.ptx"), "\0");

/// The text of the module that only `bench` loads.
pub const TRANSFER_PTX: &str = concat!(include_str!("../../kernels/transfer.ptx"), "\0");

/// The block size that every kernel but the delay is written for.
pub const THREADS: u32 = 256;

/// The kernels of the module. Each takes one argument.
#[derive(Clone, Copy, Debug, PartialEq, Eq, strum::VariantArray)]
pub enum Kernel {
    /// Takes [`LinearArgs`].
    Fill,
    /// Takes [`LinearArgs`].
    Check,
    /// Takes [`ImageArgs`].
    Witness,
    /// Takes [`ImageArgs`].
    WitnessWhole,
    /// Takes [`ImageArgs`].
    Twins,
    /// Takes [`ImageArgs`].
    Paint,
    /// Takes [`ImageArgs`].
    Dump,
    /// Takes nanoseconds, as a `u64`.
    Delay,
}

impl Kernel {
    pub fn symbol(self) -> &'static CStr {
        match self {
            Kernel::Fill => c"cc_fill",
            Kernel::Check => c"cc_check",
            Kernel::Witness => c"cc_witness",
            Kernel::WitnessWhole => c"cc_witness_whole",
            Kernel::Twins => c"cc_twins",
            Kernel::Paint => c"cc_paint",
            Kernel::Dump => c"cc_dump",
            Kernel::Delay => c"cc_delay",
        }
    }
}

/// The kernels of [`TRANSFER_PTX`], which move 4-byte elements. Each takes one argument.
#[derive(Clone, Copy, Debug, PartialEq, Eq, strum::VariantArray)]
pub enum Mover {
    /// Takes [`PackArgs`].
    Pack,
    /// Takes [`GatherArgs`].
    Gather,
}

impl Mover {
    pub fn symbol(self) -> &'static CStr {
        match self {
            Mover::Pack => c"cc_pack",
            Mover::Gather => c"cc_gather",
        }
    }
}

/// Values of [`ImageArgs::view`].
pub mod view {
    pub const D1: u32 = 0;
    pub const D2: u32 = 1;
    pub const D3: u32 = 2;
    pub const D1_LAYERED: u32 = 3;
    pub const D2_LAYERED: u32 = 4;
    pub const CUBEMAP: u32 = 5;
    pub const CUBEMAP_LAYERED: u32 = 6;
    pub const LINEAR: u32 = 7;
}

c_structs! {
    /// The bytes of a box.
    Paint { key: u64, keep: [u64; 4], set: [u64; 4] }

    /// What a checking kernel found.
    Tally {
        token: u64, examined: u64, sum: u64, wrong: u64, first_wrong: u64,
        stray: u64, first_stray: u64, nans_changed: u64,
    }

    /// A pitched box in linear memory, and the bytes around it.
    LinearArgs {
        base: Handle, size: u64, start: u64, width: u64, height: u64, depth: u64, pitch: u64, slice: u64,
        paint: Paint, background: u64, element: u64, tally: Handle, token: u64,
    }

    /// A strided box, and where its elements go with nothing between them.
    PackArgs { from: Handle, to: Handle, width: u64, height: u64, depth: u64, pitch: u64, slice: u64 }

    /// An array, the indices to read, and where their elements go.
    GatherArgs { from: Handle, indices: Handle, to: Handle, length: u64, count: u64 }

    /// A texture or surface, and the box within it.
    ImageArgs {
        image: Handle, other: Handle, origin: u64, pitch: u64, slice: u64,
        paint: Paint, background: u64, tally: Handle, token: u64,
        extent: [u32; 3], at: [u32; 3], region: [u32; 3],
        view: u32, is_surface: u32, is_float: u32, channel_bytes: u32, element: u32, is_mipmapped: u32, level: u32,
    }
}
