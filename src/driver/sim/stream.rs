//! Streams, which run nothing until something waits, and then in the least convenient legal order.
#![allow(unsafe_code)]

use std::collections::VecDeque;
use std::ffi::c_int;

use super::state::{Outcome, State, require, require_or};
use super::work::Work;
use crate::driver::Status;
use crate::driver::abi::{self, Handle};

/// How a stream is ordered with the legacy stream of its context.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Role {
    Legacy,
    /// Per-thread streams are of this kind too.
    Blocking,
    NonBlocking,
}

/// A point in a stream: the end of the task with this number.
#[derive(Clone, Copy)]
pub struct Mark {
    stream: Handle,
    pub task: u64,
}

struct Task {
    /// Rises across all streams.
    number: u64,
    /// The submitting thread's clock.
    issued: u64,
    after: Vec<Mark>,
    work: Work,
}

pub struct Stream {
    pub context: Handle,
    pub role: Role,
    queue: VecDeque<Task>,
    /// When its last task ended, in simulated nanoseconds.
    clock: u64,
    /// A destroyed stream lives on until its work is done.
    destroyed: bool,
}

/// Ends the process as the real driver does when it follows a dead stream's pointers.
fn segfault() -> ! {
    const SIGSEGV: c_int = 11;
    const DEFAULT_ACTION: usize = 0;
    unsafe extern "C" {
        fn raise(signal: c_int) -> c_int;
        fn signal(signal: c_int, handler: usize) -> usize;
    }
    // SAFETY: neither call touches memory. A handler, such as Rust's own, gets its turn and may
    // return, counting on a fault that repeats; so the signal is raised again without it.
    unsafe {
        raise(SIGSEGV);
        signal(SIGSEGV, DEFAULT_ACTION);
        raise(SIGSEGV);
    }
    std::process::abort()
}

impl State {
    pub fn new_stream(&mut self, context: Handle, role: Role) -> Handle {
        let handle = self.new_handle();
        self.streams.insert(handle, Stream { context, role, queue: VecDeque::new(), clock: 0, destroyed: false });
        handle
    }

    pub fn create_stream(&mut self, flags: u32) -> Outcome<Handle> {
        let context = self.current()?.handle;
        require(flags <= abi::STREAM_NON_BLOCKING)?;
        Ok(self.new_stream(context, if flags == 0 { Role::Blocking } else { Role::NonBlocking }))
    }

    pub fn destroy_stream(&mut self, stream: Handle) -> Outcome {
        require_or(stream > abi::STREAM_PER_THREAD, Status::INVALID_HANDLE)?;
        self.stream(stream)?;
        self.captures.remove(&stream);
        match self.streams.get_mut(&stream) {
            Some(busy) if !busy.queue.is_empty() => busy.destroyed = true,
            _ => drop(self.streams.remove(&stream)),
        }
        Ok(())
    }

    pub fn drop_streams_of(&mut self, context: Handle) {
        self.captures.retain(|_, capture| capture.context != context);
        self.orphans.extend(self.streams.iter().filter(|(_, it)| it.context == context).map(|(handle, _)| handle));
        self.streams.retain(|_, stream| stream.context != context);
    }

    /// The key in `streams` of a stream argument. Only the default streams need a current context.
    pub fn stream(&mut self, stream: Handle) -> Outcome<Handle> {
        match stream {
            abi::STREAM_NULL | abi::STREAM_LEGACY => {
                let (context, legacy) = self.current().map(|context| (context.handle, context.legacy))?;
                self.forbid_captures(Status::STREAM_CAPTURE_IMPLICIT, |it| it.context == context && it.is_blocking)?;
                Ok(legacy)
            }
            abi::STREAM_PER_THREAD => {
                let (context, caller) = (self.current()?, self.caller);
                if let Some(stream) = context.per_thread.get(&caller) {
                    return Ok(*stream);
                }
                let context = context.handle;
                let stream = self.new_stream(context, Role::Blocking);
                self.context_mut(context)?.per_thread.insert(caller, stream);
                Ok(stream)
            }
            _ => match self.streams.get(&stream) {
                Some(found) if !found.destroyed => self.usable(found.context).map(|_| stream),
                None if self.orphans.contains(&stream) => segfault(),
                _ => Err(Status::INVALID_HANDLE),
            },
        }
    }

    /// The end of a stream's queued work, if it has any.
    fn tail(&self, stream: Handle) -> Option<Mark> {
        Some(Mark { stream, task: self.streams.get(&stream)?.queue.back()?.number })
    }

    /// The work of other streams that the legacy-stream rule puts before a stream's next task.
    fn implied_waits(&self, stream: Handle) -> Vec<Mark> {
        let Stream { context, role, .. } = &self.streams[&stream];
        let awaited = match role {
            Role::Legacy => Role::Blocking,
            Role::Blocking => Role::Legacy,
            Role::NonBlocking => return Vec::new(),
        };
        let mut marks = Vec::new();
        for other in &self.contexts[context].busy {
            if *other != stream && self.streams[other].role == awaited {
                marks.extend(self.tail(*other));
            }
        }
        marks
    }

    /// Queues work, or adds it to the stream's capture.
    pub fn submit(&mut self, stream: Handle, work: Work) -> Outcome {
        match self.captures.get_mut(&stream) {
            Some(capture) => capture.add(work),
            None => self.enqueue(stream, work, &[]).map(drop),
        }
    }

    /// Queues work behind the stream's own and behind `waits`.
    pub fn enqueue(&mut self, stream: Handle, work: Work, waits: &[Mark]) -> Outcome<Mark> {
        let mut after = self.implied_waits(stream);
        after.extend_from_slice(waits);
        let (number, issued) = (self.new_handle(), self.thread().clock);
        let Stream { context, queue, .. } = self.streams.get_mut(&stream).ok_or(Status::INVALID_HANDLE)?;
        queue.push_back(Task { number, issued, after, work });
        if queue.len() == 1 {
            let context = *context;
            self.context_mut(context)?.busy.push(stream);
        }
        Ok(Mark { stream, task: number })
    }

    pub fn synchronize_stream(&mut self, stream: Handle) -> Outcome {
        let stream = self.stream(stream)?;
        self.forbid_capture_of(stream)?;
        self.wait_for_stream(stream)
    }

    pub fn wait_for_stream(&mut self, stream: Handle) -> Outcome {
        let Stream { context, role, .. } = self.streams[&stream];
        let mut marks = if role == Role::Legacy { self.implied_waits(stream) } else { Vec::new() };
        marks.extend(self.tail(stream));
        self.advance(marks, true);
        self.usable(context).map(drop)
    }

    /// Runs all of a context's work.
    pub fn drain(&mut self, context: Handle) {
        if let Some(context) = self.contexts.get(&context).filter(|context| !context.busy.is_empty()) {
            self.advance(context.busy.iter().filter_map(|stream| self.tail(*stream)).collect(), true);
        }
    }

    /// The stream's next task, unless the mark has been reached.
    fn next_before(&self, mark: Mark) -> Option<&Task> {
        self.streams.get(&mark.stream)?.queue.front().filter(|task| task.number <= mark.task)
    }

    pub fn is_reached(&self, mark: Mark) -> bool {
        self.next_before(mark).is_none()
    }

    /// How far each stream must get for all of `marks` to be reached.
    fn prerequisites(&self, mut marks: Vec<Mark>) -> Vec<Mark> {
        let mut goals: Vec<Mark> = Vec::new();
        while let Some(mark) = marks.pop() {
            let Some(Stream { queue, .. }) = self.streams.get(&mark.stream) else { continue };
            let seen = match goals.iter_mut().find(|goal| goal.stream == mark.stream) {
                Some(goal) if goal.task >= mark.task => continue,
                Some(goal) => std::mem::replace(&mut goal.task, mark.task),
                None => {
                    goals.push(mark);
                    0
                }
            };
            let unseen = queue.range(queue.partition_point(|task| task.number <= seen)..);
            for task in unseen.take_while(|task| task.number <= mark.task) {
                marks.extend_from_slice(&task.after);
            }
        }
        goals
    }

    /// Runs what `marks` depend on and nothing else. Without `through_delays`, a delay stops its stream.
    ///
    /// Of the tasks that could go next the newest does, so that one which should have waited for an
    /// older one shows it. Delays end only when nothing else can run, the earliest first.
    pub fn advance(&mut self, marks: Vec<Mark>, through_delays: bool) {
        let goals = self.prerequisites(marks);
        loop {
            let mut best: Option<((bool, u64), Handle)> = None;
            for goal in &goals {
                let Some(task) = self.next_before(*goal) else { continue };
                let rank = match task.work {
                    _ if !task.after.iter().all(|mark| self.is_reached(*mark)) => continue,
                    Work::Delay(_) if !through_delays => continue,
                    Work::Delay(time) => (false, !(self.streams[&goal.stream].clock.max(task.issued) + time)),
                    _ => (true, task.number),
                };
                best = best.max(Some((rank, goal.stream)));
            }
            match best {
                Some((_, stream)) => self.run_next(stream),
                None => return,
            }
        }
    }

    fn run_next(&mut self, handle: Handle) {
        let Some(stream) = self.streams.get_mut(&handle) else { return };
        let Some(task) = stream.queue.pop_front() else { return };
        let (context, is_idle, destroyed) = (stream.context, stream.queue.is_empty(), stream.destroyed);
        let mut clock = stream.clock.max(task.issued);
        for mark in &task.after {
            clock = clock.max(self.streams.get(&mark.stream).map_or(0, |other| other.clock));
        }
        let result = self.perform(context, &task.work, task.number, clock);
        clock += result.unwrap_or(0);

        let thread = self.thread();
        thread.clock = thread.clock.max(clock);
        if let Some(context) = self.contexts.get_mut(&context) {
            context.fault = context.fault.or(result.err());
            if is_idle {
                context.busy.retain(|stream| *stream != handle);
            }
        }
        if is_idle && destroyed {
            self.streams.remove(&handle);
        } else if let Some(stream) = self.streams.get_mut(&handle) {
            stream.clock = clock;
        }
    }
}
