//! The faults to inject, the cases to run under each, and what the report must then say.

use crate::verify::Cause::{self, *};

/// What a run under a fault must end in.
#[derive(Clone, Copy, Debug)]
pub enum Ending {
    /// Failures with this cause, at this step.
    Fails(Cause, &'static str),
    /// The driver does not start, and the run says that it could not test.
    NoStart,
}

/// Who must be blamed.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Blame {
    /// This lane, and no other.
    Lane(u32),
    /// Either of two lanes, for holding the data of the other.
    Either,
    /// The copy from the first GPU to the second.
    Pair,
}

/// One fault and its cases. In a case, `A` and `B` stand for two GPUs, which are the same where there is only one.
#[derive(Clone, Copy, Debug)]
pub struct Row {
    pub fault: &'static str,
    /// Exactly one of these must fail.
    pub cases: &'static [&'static str],
    /// Cases that the fault does not touch, and that must pass beside them.
    pub spared: &'static [&'static str],
    pub ending: Ending,
    pub blame: Blame,
    /// What the diagnosis must say.
    pub words: &'static str,
}

const UP: &str = "copy to array";
const DOWN: &str = "copy from array";

const PLANE: &[&str] = &["extent=100x37,gpus=A"];
const SOLID: &[&str] = &["extent=20x9x5,submit=stream,gpus=A"];
const TWO_LANES: &[&str] = &["extent=100x37,lanes=2,gpus=A+B"];
const PART: &[&str] = &["extent=100x37,region=60x20,at=8x4,gpus=A"];
const PADDED: &[&str] = &["extent=100x37,pitch=512,gpus=A"];

const fn row(
    fault: &'static str,
    cases: &'static [&'static str],
    cause: Cause,
    step: &'static str,
    words: &'static str,
) -> Row {
    Row { fault, cases, spared: &[], ending: Ending::Fails(cause, step), blame: Blame::Lane(0), words }
}

const fn start_up(fault: &'static str, words: &'static str) -> Row {
    Row { fault, cases: PLANE, spared: &[], ending: Ending::NoStart, blame: Blame::Lane(0), words }
}

impl Row {
    const fn blaming(self, blame: Blame) -> Row {
        Row { blame, ..self }
    }

    const fn sparing(self, spared: &'static [&'static str]) -> Row {
        Row { spared, ..self }
    }
}

const THOUSANDS: &[&str] = &[
    "extent=16x4,rounds=1000,salt=1,gpus=A",
    "extent=16x4,rounds=1000,salt=2,gpus=A",
    "extent=16x4,rounds=1000,salt=3,gpus=A",
];
const TWO_CASES: &[&str] = &["extent=100x37,salt=1,gpus=A", "extent=100x37,salt=2,gpus=A"];
const TWO_ROUNDS: &[&str] = &["extent=100x37,rounds=2,gpus=A"];
const POOL_BOX: &[&str] = &["path=pool-pinned,format=u32x2,extent=4x4x4,region=4x2x2,at=0x1x1-0x0x0,gpus=A"];
const DEVICE_BOX: &[&str] = &["path=device-pinned,format=u32x2,extent=4x4x4,region=4x2x2,at=0x1x1-0x0x0,gpus=A"];
const THERE_AND_BACK: &[&str] = &["path=device-device-device,extent=4096,api=1d,side=near-far-near,gpus=A,peer=B"];
const BACK: &[&str] = &["path=device-device,extent=4096,api=1d,side=far-near,gpus=A,peer=B"];
const TO_PINNED: &[&str] = &["path=device-array-pinned,extent=100x37,gpus=A"];
const TO_PAGEABLE: &[&str] = &["path=device-array-pageable,extent=100x37,gpus=A"];
const HELD_BACK: &[&str] = &["path=device-array,extent=100x37,submit=stream,order=stream,gpus=A"];
const COMPRESSED: &[&str] = &["format=bc1,extent=16x16,gpus=A"];

/// Every row of the self-test.
pub const ROWS: &[Row] = &[
    row("drop-copy:context=1", TWO_LANES, NothingArrived, DOWN, "nothing arrived").blaming(Blame::Lane(1)),
    row("drop-upload:after=1", PART, NothingArrived, UP, "still holds its background"),
    row("truncate", PLANE, Truncated, DOWN, "18 of 37 rows"),
    row("flip-bit", PLANE, FlippedBits, DOWN, "1 bit flipped"),
    row("rare-flip", THOUSANDS, FlippedBits, DOWN, "1 bit flipped"),
    row("pinned-flip", TO_PINNED, FlippedBits, DOWN, "1 bit flipped").sparing(TO_PAGEABLE),
    row("swap-rows", PLANE, RowsSwapped, DOWN, "row 0 and row 1"),
    row("swap-layers", SOLID, LayersSwapped, DOWN, "0 and 1"),
    row("cancelling-swap", PLANE, RowsSwapped, UP, "row 0 and row 1"),
    row("shift-bytes", PLANE, Shifted, DOWN, "4 bytes early"),
    row("shift-rows", PLANE, Shifted, DOWN, "1 row early"),
    row("shift-slices", SOLID, Shifted, DOWN, "1 slice early"),
    row("wrong-pitch", PADDED, WrongPitch, UP, "516 bytes apart, not 512"),
    row("pool-offset", POOL_BOX, OffsetIgnored, "copy pool to pinned", "y = 1, z = 1").sparing(DEVICE_BOX),
    row("stale-data", TWO_CASES, StaleData, DOWN, "salt=1"),
    row("stale-data", TWO_ROUNDS, StaleData, DOWN, "round 1 of this case"),
    row("other-lane", TWO_LANES, OtherLane, DOWN, "of this case").blaming(Blame::Either),
    row("peer-zeros", THERE_AND_BACK, Zeros, "copy device to device", "zeros").blaming(Blame::Pair).sparing(BACK),
    row("padding-write", PADDED, OutsideBox, DOWN, "the padding after row 0"),
    row("array-overrun", PART, OutsideBox, UP, "element (68, 4, 0)"),
    row("scramble", PLANE, Unrecognised, DOWN, "unrecognised"),
    row("swap-rows:leg=to-array", COMPRESSED, RowsSwapped, UP, "twin array"),
    row("ignore-order", HELD_BACK, OutOfOrder, UP, "read its source before"),
    row("drop-memset", &["extent=100x37,memset=d32,gpus=A"], MemsetDidNothing, "memset", "did nothing"),
    row("skip-kernel", PLANE, KernelNotRun, "fill the source", "compare kernel never ran"),
    row("skip-witness", PLANE, KernelNotRun, UP, "witness kernel never ran"),
    row("copy-error", PLANE, DriverError, DOWN, "12345"),
    row("sticky-error", PLANE, StickyError, DOWN, "ILLEGAL_ADDRESS"),
    row("crash", PLANE, Crash, DOWN, "SIGSEGV in cuMemcpy3D"),
    row("hang", PLANE, Hang, DOWN, "in cuMemcpy3D"),
    start_up("init-crash", "SIGSEGV in cuInit"),
    start_up("init-hang", "no progress for"),
];
