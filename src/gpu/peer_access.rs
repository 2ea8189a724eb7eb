//! Switches peer access on and off, and leaves alone any that the program around the library has enabled.
//!
//! A GPU's primary context belongs to the whole process, and so does the peer access between two of them. A context is
//! *shared* if other code held it before its lane did. Access between two shared contexts may be on already, and is then
//! the *caller's*. Between any other two contexts, access that is on already is a fault of the driver.
#![allow(unsafe_code)]

use std::collections::HashMap;
use std::sync::{Mutex, PoisonError};

use itertools::Itertools;

use super::blame::Blame;
use super::execution::{Execution, Stop};
use super::lane::OWN_CONTEXT;
use super::{Context, Declined, Lane};
use crate::case::{Access, ContextId, Peer};
use crate::driver::{Call, CallError, Status};
use crate::plan::{SlotInit, Stage};

/// How many peers every system must allow a GPU to access at once.
pub const MAX_PEERS: usize = 8;

/// A probe switches access on for a moment, which another lane's probe must not take for the caller's.
static PROBE_LOCK: Mutex<()> = Mutex::new(());

/// One context's access to the memory of another.
#[derive(Clone, Copy, Debug)]
struct Direction {
    /// The index of the accessing context in the lane's list.
    from: usize,
    to: Context,
}

/// What a lane knows about peer access.
#[derive(Debug, Default)]
pub struct PeerAccess {
    /// What the lane has enabled, and must disable again.
    enabled: Vec<Direction>,
    /// Whether the caller has enabled access from one context to another, for each two that have been probed.
    probed: HashMap<[ContextId; 2], bool>,
}

impl Lane {
    /// Lets the current context access `peer`.
    ///
    /// # Safety
    ///
    /// The peer must stay alive until the access has been disabled.
    pub(super) unsafe fn enable_peer(&mut self, peer: Context, execution: &Execution) -> Result<(), Stop> {
        let own = self.contexts[self.current].context;
        let was_found_off = self.peer_access.probed.get(&[own.context_id, peer.context_id]) == Some(&false);
        let may_be_callers = own.is_shared && peer.is_shared && !was_found_off;
        let wants_all_peers = execution.case.is_some_and(|case| case.peer == Peer::All);
        // The caller's own peers count towards the limit.
        let may_exceed_limit = own.is_shared || (wants_all_peers && self.contexts.len() > 1 + MAX_PEERS);
        // SAFETY: the caller's promise.
        match unsafe { self.try_to_enable(peer) } {
            Err(error) if error.status == Status::PEER_ACCESS_ALREADY_ENABLED && may_be_callers => Ok(()),
            Err(error) if error.status == Status::TOO_MANY_PEERS && may_exceed_limit => {
                Err(Stop::Declined(Declined::ManyPeers))
            }
            outcome => Ok(outcome?),
        }
    }

    /// # Safety
    ///
    /// As for [`Lane::enable_peer`].
    unsafe fn try_to_enable(&mut self, peer: Context) -> Result<(), CallError> {
        // SAFETY: the caller's promise.
        unsafe { self.driver().check(Call::CtxEnablePeerAccess { peer: peer.handle.raw(), flags: 0 }) }?;
        self.peer_access.enabled.push(Direction { from: self.current, to: peer });
        Ok(())
    }

    /// Ends the current context's access to `peer`, if this lane enabled it.
    pub(super) fn disable_peer(&mut self, peer: Context) -> Result<(), CallError> {
        let is_wanted = |known: &Direction| known.from == self.current && known.to.handle == peer.handle;
        let Some(position) = self.peer_access.enabled.iter().position(is_wanted) else { return Ok(()) };
        // SAFETY: whoever enabled the access promised that the peer is still alive.
        unsafe { self.driver().check(Call::CtxDisablePeerAccess { peer: peer.handle.raw() }) }?;
        self.peer_access.enabled.remove(position);
        Ok(())
    }

    /// Disables all the access that the lane has enabled. It goes on after an error, and returns the first.
    pub fn restore_peer_access(&mut self) -> Result<(), (Blame, CallError)> {
        let mut outcome = Ok(());
        for Direction { from, to } in self.peer_access.enabled.clone() {
            let disabled = self.make_current(from).and_then(|()| self.disable_peer(to));
            let returned = self.make_current(OWN_CONTEXT);
            outcome = outcome.and(disabled.and(returned).map_err(|error| (self.blame_for_access(from, to), error)));
        }
        self.peer_access.enabled.clear();
        outcome
    }

    /// Stops a case that needs peer access to be off, if the caller has enabled it between two of the case's contexts.
    ///
    /// No lane may be running a step meanwhile.
    pub(super) fn skip_if_callers_access_is_on(&mut self, execution: &mut Execution) {
        if execution.case.is_none_or(|case| case.peer == Peer::None || case.access == Access::On) {
            return;
        }
        let is_shared_by_plan = |context: Context| {
            context.is_shared && execution.plan.slots.contains(&SlotInit::Context(context.context_id))
        };
        let shared = self.contexts.iter().positions(|resources| is_shared_by_plan(resources.context)).collect_vec();
        for (&from, &to) in shared.iter().cartesian_product(&shared).filter(|(from, to)| from != to) {
            let to = self.contexts[to].context;
            let reason = match self.is_callers_access_on(from, to) {
                Ok(false) => continue,
                Ok(true) => Stop::CallersAccessIsOn,
                Err(error) => Stop::Error(error),
            };
            execution.stop(Stage::Setup, self.blame_for_access(from, to), reason);
            return;
        }
    }

    fn is_callers_access_on(&mut self, from: usize, to: Context) -> Result<bool, CallError> {
        let own = self.contexts[from].context.context_id;
        if !self.facts.gpus[own.gpu.0 as usize].peers.contains(&to.context_id.gpu) {
            return Ok(false);
        }
        let key = [own, to.context_id];
        if let Some(&is_on) = self.peer_access.probed.get(&key) {
            return Ok(is_on);
        }
        let is_on = self.in_context(from, |lane| lane.probe(to))?;
        self.peer_access.probed.insert(key, is_on);
        Ok(is_on)
    }

    /// Whether the current context can access `peer` already. No call tells that, so this tries to enable it.
    fn probe(&mut self, peer: Context) -> Result<bool, CallError> {
        let _lock = PROBE_LOCK.lock().unwrap_or_else(PoisonError::into_inner);
        // SAFETY: the lane has resources in the peer, which therefore outlives the window.
        match unsafe { self.try_to_enable(peer) } {
            Ok(()) => self.disable_peer(peer).map(|()| false),
            Err(error) if error.status == Status::PEER_ACCESS_ALREADY_ENABLED => Ok(true),
            Err(error) if error.status == Status::TOO_MANY_PEERS => Ok(false),
            Err(error) => Err(error),
        }
    }

    fn blame_for_access(&self, from: usize, to: Context) -> Blame {
        let gpu = self.gpu_of(from);
        Blame { gpu, pair: Some([gpu, to.context_id.gpu]) }
    }
}
