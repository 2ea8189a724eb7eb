//! The one table of faults: what each is called, when it strikes and what it does.

use super::canvas::Canvas;
use super::replay::Whose;
use super::transfer::Transfer;
use super::trigger::{End, Keys, Leg, Memory, Site, Trigger};
use super::{damage, rewrite};
use crate::driver::Status;
use crate::driver::abi::Memcpy3D;
use crate::driver::kernel::Kernel;

/// One kind of fault.
#[derive(Debug)]
pub struct Entry {
    /// The name that selects it.
    pub name: &'static str,
    /// What it does, in one line.
    pub description: &'static str,
    pub(super) trigger: Trigger,
    pub(super) effect: Effect,
}

impl Entry {
    /// Whether it leaves every result right, so that only a comparison of bandwidth can notice it.
    pub fn is_slowdown(&self) -> bool {
        matches!(self.effect, Effect::Repeat)
    }
}

/// What happens to a call that the trigger picks.
#[derive(Clone, Copy, Debug)]
pub(super) enum Effect {
    /// The call returns success and does nothing.
    Drop,
    /// The copy is made with other arguments, if the function finds some.
    Rewrite(fn(&Transfer) -> Option<Memcpy3D>),
    /// The copy is made and waited for, and then the function alters its destination.
    Damage(fn(&mut Canvas) -> Option<()>),
    /// The copy is made and waited for, and then overwritten with the bytes of another.
    Replay(Whose),
    /// The copy runs at once, ahead of whatever its stream holds.
    Reorder,
    /// The copy is made twice, so that it is right and takes twice as long.
    Repeat,
    /// The call returns this and does nothing.
    Fail(Status),
    /// The call fails, and so does all later work under its context.
    Poison,
    Crash,
    Hang,
}

const fn copies(leg: Leg) -> Trigger {
    Trigger { keys: Keys { leg: Some(leg), ..Keys::NONE }, ..Trigger::on(Site::Copy) }
}

const DOWNLOAD: Trigger = copies(Leg::FromArray);
const UPLOAD: Trigger = copies(Leg::ToArray);
const ANY_COPY: Trigger = copies(Leg::Any);

/// Every fault that can be injected.
pub const CATALOGUE: &[Entry] = &[
    Entry {
        name: "drop-copy",
        description: "on one lane, a copy from an array returns success and does nothing",
        trigger: Trigger { keys: Keys { context: Some(0), ..DOWNLOAD.keys }, ..DOWNLOAD },
        effect: Effect::Drop,
    },
    Entry {
        name: "drop-upload",
        description: "a copy to an array returns success and does nothing",
        trigger: UPLOAD,
        effect: Effect::Drop,
    },
    Entry {
        name: "flip-bit",
        description: "one bit of one byte arrives flipped",
        trigger: DOWNLOAD,
        effect: Effect::Damage(damage::flip_bit),
    },
    Entry {
        name: "rare-flip",
        description: "one bit arrives flipped, once in 3000 copies",
        trigger: Trigger { keys: Keys { every: Some(3000), ..DOWNLOAD.keys }, ..DOWNLOAD },
        effect: Effect::Damage(damage::flip_bit),
    },
    Entry {
        name: "swap-rows",
        description: "the first two rows change places",
        trigger: DOWNLOAD,
        effect: Effect::Damage(damage::swap_rows),
    },
    Entry {
        name: "swap-layers",
        description: "the first two layers or slices change places",
        trigger: DOWNLOAD,
        effect: Effect::Damage(damage::swap_layers),
    },
    Entry {
        name: "shift-bytes",
        description: "the contents of the box arrive one element early",
        trigger: DOWNLOAD,
        effect: Effect::Damage(damage::shift_bytes),
    },
    Entry {
        name: "shift-rows",
        description: "the contents of the box arrive one row early",
        trigger: DOWNLOAD,
        effect: Effect::Damage(damage::shift_rows),
    },
    Entry {
        name: "shift-slices",
        description: "the contents of the box arrive one slice early",
        trigger: DOWNLOAD,
        effect: Effect::Damage(damage::shift_slices),
    },
    Entry {
        name: "wrong-pitch",
        description: "a copy to an array reads its source with a pitch that is one element off",
        trigger: UPLOAD,
        effect: Effect::Rewrite(rewrite::wrong_pitch),
    },
    Entry {
        name: "truncate",
        description: "only the first half arrives",
        trigger: DOWNLOAD,
        effect: Effect::Rewrite(rewrite::truncate),
    },
    Entry {
        name: "stale-data",
        description: "a copy delivers the bytes of its context's previous copy of the same size",
        trigger: DOWNLOAD,
        effect: Effect::Replay(Whose::Own),
    },
    Entry {
        name: "other-lane",
        description: "a copy delivers the bytes of another context's latest copy of the same size",
        trigger: DOWNLOAD,
        effect: Effect::Replay(Whose::Other),
    },
    Entry {
        name: "cancelling-swap",
        description: "the first two rows change places on the way into an array, and again on the way out",
        trigger: ANY_COPY,
        effect: Effect::Damage(damage::cancelling_swap),
    },
    Entry {
        name: "padding-write",
        description: "the copy is right, but the byte after its first row changes too",
        trigger: DOWNLOAD,
        effect: Effect::Damage(damage::padding_write),
    },
    Entry {
        name: "array-overrun",
        description: "a copy to part of an array also changes the element next to it",
        trigger: UPLOAD,
        effect: Effect::Damage(damage::array_overrun),
    },
    Entry {
        name: "scramble",
        description: "random bytes arrive",
        trigger: DOWNLOAD,
        effect: Effect::Damage(damage::scramble),
    },
    Entry {
        name: "pool-offset",
        description: "a 3D copy from pool memory ignores its source's y and z offsets",
        trigger: ANY_COPY.with_memory(Memory::Pool, End::Source),
        effect: Effect::Rewrite(rewrite::ignore_offsets),
    },
    Entry {
        name: "peer-zeros",
        description: "copies between one ordered pair of contexts deliver zeros",
        trigger: Trigger { one_pair: true, ..ANY_COPY },
        effect: Effect::Damage(damage::zero),
    },
    Entry {
        name: "pinned-flip",
        description: "one bit arrives flipped, in pinned memory only",
        trigger: DOWNLOAD.with_memory(Memory::Pinned, End::Destination),
        effect: Effect::Damage(damage::flip_bit),
    },
    Entry {
        name: "ignore-order",
        description: "an asynchronous copy runs at once, ahead of the work on its stream",
        trigger: ANY_COPY,
        effect: Effect::Reorder,
    },
    Entry {
        name: "slow-copy",
        description: "a copy is right, and takes twice as long",
        trigger: ANY_COPY,
        effect: Effect::Repeat,
    },
    Entry {
        name: "drop-memset",
        description: "a memset returns success and does nothing",
        trigger: Trigger::on(Site::Memset),
        effect: Effect::Drop,
    },
    Entry {
        name: "skip-kernel",
        description: "the kernel that checks linear memory never runs",
        trigger: Trigger::on(Site::Launch(&[Kernel::Check])),
        effect: Effect::Drop,
    },
    Entry {
        name: "skip-witness",
        description: "the kernels that check an array never run",
        trigger: Trigger::on(Site::Launch(&[Kernel::Witness, Kernel::WitnessWhole])),
        effect: Effect::Drop,
    },
    Entry {
        name: "copy-error",
        description: "a copy returns 12345, an error code that has no name",
        trigger: DOWNLOAD,
        effect: Effect::Fail(Status(12345)),
    },
    Entry {
        name: "sticky-error",
        description: "from one copy on, all work under its context returns an illegal address",
        trigger: DOWNLOAD,
        effect: Effect::Poison,
    },
    Entry {
        name: "crash",
        description: "the process has a segmentation fault inside a copy",
        trigger: DOWNLOAD,
        effect: Effect::Crash,
    },
    Entry { name: "hang", description: "a copy never returns", trigger: DOWNLOAD, effect: Effect::Hang },
    Entry {
        name: "init-crash",
        description: "the process has a segmentation fault inside cuInit",
        trigger: Trigger::on(Site::Init),
        effect: Effect::Crash,
    },
    Entry {
        name: "init-hang",
        description: "cuInit never returns",
        trigger: Trigger::on(Site::Init),
        effect: Effect::Hang,
    },
];
