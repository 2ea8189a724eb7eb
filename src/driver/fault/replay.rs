//! Effects that deliver the bytes of another copy, and the recordings that they draw on.

use std::collections::VecDeque;
use std::sync::{Arc, Condvar, Mutex, PoisonError};
use std::time::Duration;

use super::canvas::{Canvas, STRIP};

/// How much of a copy is recorded. In a larger box, only that much is replaced.
const LONGEST: u64 = 4 * STRIP;
/// Beyond either limit, the oldest recordings are dropped.
const MOST_BYTES: usize = 128 << 20;
const MOST_RECORDINGS: usize = 1024;

/// How long a lane waits for another lane's copy, and how often in one process.
const PATIENCE: Duration = Duration::from_millis(200);
const MOST_WAITS: u32 = 8;

/// Which context's bytes a copy delivers.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Whose {
    Own,
    Other,
}

/// What a context's latest copy of some size rightly held.
struct Recording {
    context: u64,
    size: [u64; 3],
    bytes: Arc<[u8]>,
    /// The contexts that were given it. Each then looks for a newer one, so that lanes in step trade current data.
    played_to: Vec<u64>,
}

#[derive(Default)]
struct Shelf {
    /// Oldest first.
    recordings: VecDeque<Recording>,
    waits: u32,
}

impl Shelf {
    /// Adds a recording, and returns the bytes of the one that it replaces.
    fn put(&mut self, new: Recording) -> Option<Arc<[u8]>> {
        let index = self.recordings.iter().position(|old| (old.context, old.size) == (new.context, new.size));
        let old = index.and_then(|index| self.recordings.remove(index));
        self.recordings.push_back(new);
        while self.recordings.len() > MOST_RECORDINGS
            || self.recordings.iter().map(|recording| recording.bytes.len()).sum::<usize>() > MOST_BYTES
        {
            self.recordings.pop_front();
        }
        old.map(|old| old.bytes)
    }

    fn latest_of_another(&mut self, context: u64, size: [u64; 3]) -> Option<&mut Recording> {
        let is_news = |other: &Recording| other.context != context && !other.played_to.contains(&context);
        self.recordings.iter_mut().rev().find(|other| other.size == size && is_news(other))
    }
}

#[derive(Default)]
pub(super) struct Recorder {
    shelf: Mutex<Shelf>,
    added: Condvar,
}

impl Recorder {
    /// Records a copy made under the context of that number, and returns the recording that it replaces.
    pub fn record(&self, canvas: &mut Canvas, context: u64) -> Option<Arc<[u8]>> {
        let bytes = canvas.read(0, canvas.len().min(LONGEST))?.into();
        let recording = Recording { context, size: canvas.size, bytes, played_to: Vec::new() };
        let previous = self.shelf.lock().unwrap_or_else(PoisonError::into_inner).put(recording);
        self.added.notify_all();
        previous
    }

    /// The latest recording of that size by another context, which may take a short wait.
    pub fn of_another(&self, context: u64, size: [u64; 3]) -> Option<Arc<[u8]>> {
        let mut shelf = self.shelf.lock().unwrap_or_else(PoisonError::into_inner);
        let is_missing = |shelf: &mut Shelf| shelf.latest_of_another(context, size).is_none();
        if shelf.waits < MOST_WAITS && is_missing(&mut shelf) {
            shelf.waits += 1;
            shelf =
                self.added.wait_timeout_while(shelf, PATIENCE, is_missing).unwrap_or_else(PoisonError::into_inner).0;
        }
        let recording = shelf.latest_of_another(context, size)?;
        recording.played_to.push(context);
        Some(Arc::clone(&recording.bytes))
    }
}
