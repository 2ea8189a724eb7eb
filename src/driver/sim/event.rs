//! Events: marks in streams that can be waited for, polled and timed.

use super::state::{Outcome, State, require, require_or};
use super::stream::Mark;
use super::work::Work;
use crate::driver::Status;
use crate::driver::abi::{EVENT_DISABLE_TIMING, Handle};

/// Polling this often counts as waiting, so that a loop on `cuEventQuery` ends as it would on a GPU.
const PATIENCE: u32 = 1000;

pub struct Event {
    pub context: Handle,
    is_timed: bool,
    /// Its latest record.
    mark: Option<Mark>,
    /// When that was reached, in simulated nanoseconds.
    time: u64,
    polls: u32,
}

impl State {
    pub fn create_event(&mut self, flags: u32) -> Outcome<Handle> {
        let context = self.current()?.handle;
        require(flags < 8)?;
        let (handle, is_timed) = (self.new_handle(), flags & EVENT_DISABLE_TIMING == 0);
        self.events.insert(handle, Event { context, is_timed, mark: None, time: 0, polls: 0 });
        Ok(handle)
    }

    pub fn destroy_event(&mut self, event: Handle) -> Outcome {
        self.events.remove(&event).map(drop).ok_or(Status::INVALID_HANDLE)
    }

    fn event(&mut self, event: Handle) -> Outcome<&mut Event> {
        self.events.get_mut(&event).ok_or(Status::INVALID_HANDLE)
    }

    /// The stream of an event call. Captures that fork and join through events are not modelled.
    fn event_stream(&mut self, stream: Handle) -> Outcome<Handle> {
        let stream = self.stream(stream)?;
        require_or(!self.captures.contains_key(&stream), Status::NOT_SUPPORTED)?;
        Ok(stream)
    }

    pub fn record_event(&mut self, event: Handle, stream: Handle) -> Outcome {
        let stream = self.event_stream(stream)?;
        require_or(self.streams[&stream].context == self.event(event)?.context, Status::INVALID_HANDLE)?;
        let mark = self.enqueue(stream, Work::Record(event), &[])?;
        let event = self.event(event)?;
        (event.mark, event.polls) = (Some(mark), 0);
        Ok(())
    }

    /// Notes when a record was reached, unless a later one has replaced it.
    pub fn stamp_event(&mut self, event: Handle, task: u64, time: u64) {
        if let Some(event) = self.events.get_mut(&event).filter(|it| it.mark.is_some_and(|mark| mark.task == task)) {
            event.time = time;
        }
    }

    pub fn wait_for_event(&mut self, stream: Handle, event: Handle, flags: u32) -> Outcome {
        let stream = self.event_stream(stream)?;
        require(flags == 0)?;
        let mark = self.event(event)?.mark;
        self.enqueue(stream, Work::Nothing, mark.as_slice()).map(drop)
    }

    fn reach(&mut self, event: Handle, through_delays: bool) -> Outcome {
        let &mut Event { context, mark, .. } = self.event(event)?;
        self.advance(mark.into_iter().collect(), through_delays);
        self.usable(context)?;
        require_or(mark.is_none_or(|mark| self.is_reached(mark)), Status::NOT_READY)
    }

    pub fn synchronize_event(&mut self, event: Handle) -> Outcome {
        self.reach(event, true)
    }

    pub fn query_event(&mut self, event: Handle) -> Outcome {
        let polls = &mut self.event(event)?.polls;
        *polls = polls.saturating_add(1);
        let is_waiting = *polls > PATIENCE;
        self.reach(event, is_waiting)
    }

    pub fn elapsed_milliseconds(&mut self, start: Handle, end: Handle) -> Outcome<f32> {
        let context = self.event(start)?.context;
        for event in [start, end] {
            let event = self.event(event)?;
            require_or(event.is_timed && event.mark.is_some() && event.context == context, Status::INVALID_HANDLE)?;
        }
        self.query_event(start)?;
        self.query_event(end)?;
        Ok(((self.event(end)?.time as f64 - self.event(start)?.time as f64) / 1e6) as f32)
    }
}
