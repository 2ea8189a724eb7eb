//! Which queued work is documented to come before which, tracked with a vector clock for each stream.

use std::collections::BTreeMap;

/// A stream: its context's label, and its number among the scenario's handles, or none for the legacy stream.
pub type Queue = (String, Option<usize>);

/// How many operations of each stream are known to be done.
type Clock = BTreeMap<Queue, u64>;

/// An operation: its stream, its place there, and its line in the file.
#[derive(Clone, Debug)]
struct Mark(Queue, u64, usize);

/// What an operation does to a handle, which goes by its number.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Touch {
    Read(usize),
    Write(usize),
}

#[derive(Default)]
pub struct Order {
    /// Each stream's clock, and whether it synchronises with the legacy stream.
    streams: BTreeMap<Queue, (Clock, bool)>,
    events: BTreeMap<usize, Clock>,
    /// What the host has waited for. Steps take turns, so all threads know it.
    host: Clock,
    /// Each handle's latest write, and the reads since.
    touches: BTreeMap<usize, (Option<Mark>, Vec<Mark>)>,
}

fn merge(into: &mut Clock, from: &Clock) {
    for (queue, &count) in from {
        let known = into.entry(queue.clone()).or_default();
        *known = count.max(*known);
    }
}

impl Order {
    /// The first handle whose earlier use `clock` does not cover, and the line of that use.
    fn conflict(&self, clock: &Clock, touches: &[Touch]) -> Option<(usize, usize)> {
        touches.iter().find_map(|&touch| {
            let (Touch::Read(handle) | Touch::Write(handle)) = touch;
            let (write, reads) = self.touches.get(&handle)?;
            let mut earlier = write.iter().chain(reads.iter().filter(|_| touch == Touch::Write(handle)));
            earlier
                .find(|Mark(queue, place, _)| clock.get(queue).is_none_or(|done| done < place))
                .map(|mark| (handle, mark.2))
        })
    }

    /// Queues an operation. Gives a handle that it may touch too early, and the line that it races with.
    pub fn submit(
        &mut self,
        queue: &Queue,
        is_blocking: bool,
        line: usize,
        touches: &[Touch],
    ) -> Option<(usize, usize)> {
        let mut clock = self.host.clone();
        for (other, (theirs, blocks)) in &self.streams {
            let is_joined = other.0 == queue.0 && is_blocking && *blocks && (other.1.is_none() || queue.1.is_none());
            if other == queue || is_joined {
                merge(&mut clock, theirs);
            }
        }
        let conflict = self.conflict(&clock, touches);
        let place = clock.entry(queue.clone()).or_default();
        *place += 1;
        let mark = Mark(queue.clone(), *place, line);
        for &touch in touches {
            match touch {
                Touch::Read(handle) => self.touches.entry(handle).or_default().1.push(mark.clone()),
                Touch::Write(handle) => _ = self.touches.insert(handle, (Some(mark.clone()), Vec::new())),
            }
        }
        self.streams.insert(queue.clone(), (clock, is_blocking));
        conflict
    }

    /// The same for what the host does at once.
    pub fn on_host(&self, touch: Touch) -> Option<(usize, usize)> {
        self.conflict(&self.host, &[touch])
    }

    pub fn record(&mut self, queue: &Queue, event: usize) {
        self.events.insert(event, self.streams.get(queue).map(|stream| stream.0.clone()).unwrap_or_default());
    }

    pub fn wait(&mut self, queue: &Queue, event: usize) {
        if let (Some((clock, _)), Some(recorded)) = (self.streams.get_mut(queue), self.events.get(&event)) {
            merge(clock, recorded);
        }
    }

    /// The host waits for the streams that `is_meant` picks.
    pub fn finish(&mut self, is_meant: impl Fn(&Queue) -> bool) {
        self.streams
            .iter()
            .filter(|(queue, _)| is_meant(queue))
            .for_each(|(_, (clock, _))| merge(&mut self.host, clock));
    }
}
