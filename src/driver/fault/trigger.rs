//! When a fault strikes: which calls it picks, and how often.

use std::cell::Cell;
use std::sync::OnceLock;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use super::ledger::Context;
use super::transfer::Transfer;
use crate::driver::kernel::Kernel;

/// A kind of linear memory.
#[derive(Clone, Copy, Debug, PartialEq, Eq, strum::Display, strum::EnumString, strum::VariantNames)]
#[strum(serialize_all = "kebab-case")]
pub(super) enum Memory {
    Device,
    Pitched,
    Pool,
    Vmm,
    Pinned,
    Registered,
    Pageable,
    Managed,
}

impl Memory {
    pub fn is_host(self) -> bool {
        matches!(self, Memory::Pinned | Memory::Registered | Memory::Pageable)
    }
}

/// A part of the round trip. A copy between arrays is both legs.
#[derive(Clone, Copy, Debug, PartialEq, Eq, strum::Display, strum::EnumString, strum::VariantNames)]
#[strum(serialize_all = "kebab-case")]
pub(super) enum Leg {
    ToArray,
    FromArray,
    Any,
}

/// The kind of call that a fault lives in.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Site {
    /// Any copy but `cuMemcpyDtoH` and its asynchronous form, which carry the checker's results.
    Copy,
    /// Any memset but `cuMemsetD8Async`, which clears the checker's results.
    Memset,
    Launch(&'static [Kernel]),
    Init,
}

/// The end of a copy that must be in the chosen kind of memory.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum End {
    Source,
    Destination,
    Either,
}

/// The conditions that a specification can set.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Keys {
    pub gpu: Option<u64>,
    pub context: Option<u64>,
    pub every: Option<u64>,
    pub after: Option<u64>,
    pub times: Option<u64>,
    pub memory: Option<Memory>,
    pub leg: Option<Leg>,
    pub from: Option<u64>,
    pub to: Option<u64>,
}

impl Keys {
    pub const NONE: Keys = Keys {
        gpu: None,
        context: None,
        every: None,
        after: None,
        times: None,
        memory: None,
        leg: None,
        from: None,
        to: None,
    };

    /// These keys, with `defaults` for those not set.
    pub fn or(self, defaults: Keys) -> Keys {
        Keys {
            gpu: self.gpu.or(defaults.gpu),
            // Naming a GPU picks the lane. Keeping a default context too would match nothing on most GPUs.
            context: self.context.or(defaults.context.filter(|_| self.gpu.is_none())),
            every: self.every.or(defaults.every),
            after: self.after.or(defaults.after),
            times: self.times.or(defaults.times),
            memory: self.memory.or(defaults.memory),
            leg: self.leg.or(defaults.leg),
            from: self.from.or(defaults.from),
            to: self.to.or(defaults.to),
        }
    }
}

/// The calls that a fault picks.
#[derive(Clone, Copy, Debug)]
pub(super) struct Trigger {
    pub site: Site,
    pub keys: Keys,
    pub end: End,
    /// Only copies between one ordered pair: the GPUs that the keys name, or else the first contexts seen.
    pub one_pair: bool,
}

impl Trigger {
    pub const fn on(site: Site) -> Self {
        Self { site, keys: Keys::NONE, end: End::Either, one_pair: false }
    }

    pub const fn with_memory(self, memory: Memory, end: End) -> Self {
        Self { keys: Keys { memory: Some(memory), ..self.keys }, end, ..self }
    }

    pub fn picks_lane(&self, context: Context) -> bool {
        allows(self.keys.gpu, context.gpu) && allows(self.keys.context, context.number)
    }

    pub fn picks_memory(&self, memory: Option<Memory>) -> bool {
        self.keys.memory.is_none() || self.keys.memory == memory
    }

    pub fn picks_leg(&self, from_array: bool, to_array: bool) -> bool {
        match self.keys.leg {
            Some(Leg::FromArray) => from_array,
            Some(Leg::ToArray) => to_array,
            Some(Leg::Any) | None => true,
        }
    }

    /// Whether the copy's leg, memories and GPUs are the chosen ones, whichever lane makes it.
    pub fn picks_route(&self, transfer: &Transfer) -> bool {
        let (src, dst) = (transfer.src.memory(), transfer.dst.memory());
        let memory = (self.end != End::Destination && self.picks_memory(src))
            || (self.end != End::Source && self.picks_memory(dst));
        let peers = match transfer.peers() {
            Some((from, to)) => allows(self.keys.from, from.gpu) && allows(self.keys.to, to.gpu),
            None => !self.one_pair && self.keys.from.is_none() && self.keys.to.is_none(),
        };
        self.picks_leg(src.is_none(), dst.is_none()) && memory && peers
    }
}

fn allows(key: Option<u64>, value: u64) -> bool {
    key.is_none_or(|wanted| wanted == value)
}

/// A trigger with its counts.
pub(super) struct Gate {
    pub trigger: Trigger,
    picked: AtomicU64,
    /// The count of picked calls at which the fault is next due. It stays due until it really strikes.
    due_at: AtomicU64,
    strikes_left: AtomicU64,
    pair: OnceLock<(u64, u64)>,
    on_strike: Box<dyn Fn() + Send + Sync>,
}

impl Gate {
    pub fn new(trigger: Trigger, on_strike: Box<dyn Fn() + Send + Sync>) -> Self {
        let Keys { every, after, times, .. } = trigger.keys;
        Self {
            trigger,
            picked: AtomicU64::new(0),
            due_at: AtomicU64::new(after.unwrap_or(0).saturating_add(every.unwrap_or(1))),
            strikes_left: AtomicU64::new(times.unwrap_or(u64::MAX)),
            pair: OnceLock::new(),
            on_strike,
        }
    }

    pub fn is_spent(&self) -> bool {
        self.strikes_left.load(Relaxed) == 0
    }

    /// Counts a call that the trigger picked, and grants a shot at it if the fault is due.
    pub fn count(&self) -> Option<Shot<'_>> {
        let ticket = self.picked.fetch_add(1, Relaxed) + 1;
        (ticket >= self.due_at.load(Relaxed)).then(|| Shot { gate: self, ticket, fired: Cell::new(None) })
    }

    /// Grants a shot at a copy made under `context`, if the trigger picks it and the fault is due.
    pub fn aim(&self, transfer: &Transfer, context: Context) -> Option<Shot<'_>> {
        if !self.trigger.picks_lane(context) || !self.trigger.picks_route(transfer) {
            return None;
        }
        if self.trigger.one_pair && self.trigger.keys.from.and(self.trigger.keys.to).is_none() {
            let pair = transfer.peers().map(|(from, to)| (from.number, to.number))?;
            if *self.pair.get_or_init(|| pair) != pair {
                return None;
            }
        }
        self.count()
    }

    /// Takes the strike, unless another thread took this turn or the last one in the meantime.
    fn claim(&self, ticket: u64) -> bool {
        let every = self.trigger.keys.every.unwrap_or(1);
        let take_turn = |due_at| (ticket >= due_at).then(|| ticket.saturating_add(every));
        (every == 1 || self.due_at.fetch_update(Relaxed, Relaxed, take_turn).is_ok())
            && self.strikes_left.fetch_update(Relaxed, Relaxed, |left| left.checked_sub(1)).is_ok()
    }
}

/// Leave to strike one call. It counts for nothing unless it is fired.
pub(super) struct Shot<'a> {
    gate: &'a Gate,
    /// How many calls the trigger has picked, this one included.
    pub ticket: u64,
    fired: Cell<Option<bool>>,
}

impl Shot<'_> {
    /// To be asked just before changing anything: whether to go ahead. The first yes reports the strike.
    pub fn fire(&self) -> bool {
        self.fired.get().unwrap_or_else(|| {
            let claimed = self.gate.claim(self.ticket);
            self.fired.set(Some(claimed));
            if claimed {
                (self.gate.on_strike)();
            }
            claimed
        })
    }
}
