//! Lanes must not hold each other up: between the start of a window and its end, they share no lock.
#![allow(unsafe_code)]

use std::sync::atomic::{AtomicU64, Ordering::SeqCst};
use std::sync::mpsc::{Receiver, channel};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use super::crew::{Hand, Outfit, Window};
use super::history::{History, Roster};
use crate::case::Case;
use crate::driver::sim::{Machine, Simulator};
use crate::driver::{Call, CallId, Driver, Status};
use crate::gpu::{ArenaSizes, Meeting, Post, Standing};
use crate::machine::Facts;

/// Stops the thread of GPU 0 inside one of its calls.
struct Gate {
    inner: Simulator,
    /// That thread's calls until the one in which it stops.
    countdown: AtomicU64,
    opened: Mutex<Receiver<()>>,
}

impl Driver for Gate {
    unsafe fn call(&self, call: Call) -> Status {
        if std::thread::current().name() == Some("gpu0-context0") && self.countdown.fetch_sub(1, SeqCst) == 1 {
            self.opened.lock().unwrap().recv().unwrap();
        }
        // SAFETY: the caller's promise passes on unchanged.
        unsafe { self.inner.call(call) }
    }

    fn has(&self, call: CallId) -> bool {
        self.inner.has(call)
    }
}

#[test]
fn a_lane_finishes_its_window_whichever_call_another_is_stuck_in() {
    let (open, opened) = channel();
    let (inner, countdown) = (Simulator::new(Machine::new(2)), AtomicU64::new(u64::MAX));
    let gate = Arc::new(Gate { inner, countdown, opened: Mutex::new(opened) });
    let (facts, board) = (Arc::new(Facts::query(&*gate).unwrap()), Arc::new([(); 3].map(|()| Post::default())));
    let outfit = Outfit { driver: gate.clone(), board, facts, arenas: ArenaSizes::default() };
    let cases = ["extent=16x4,submit=stream", "path=pinned-array-pool,extent=5x3x2,submit=graph,rounds=2"]
        .map(|id| format!("{id},gpus=0+1").parse::<Case>().unwrap());
    let hands: Vec<Hand> =
        (1..).zip(cases[0].seats()).map(|(post, seat)| Hand::hire(outfit.clone(), seat, post).unwrap()).collect();

    let start = |attempt| {
        let window = Arc::new(Window {
            roster: Roster::new(cases.iter().cloned().map(Into::into).collect(), 1, attempt),
            history: Arc::new(History::default()),
            contexts: hands.iter().map(|hand| hand.context).collect(),
            sample_room: u64::MAX,
            meeting: Meeting::new(2),
        });
        let (answers, inbox) = channel();
        (0..).zip(&hands).for_each(|(lane, hand)| hand.run(&window, lane, None, &answers));
        inbox
    };
    gate.countdown.store(u64::MAX, SeqCst);
    assert_eq!(start(0).iter().count(), 2);
    let calls = u64::MAX - gate.countdown.load(SeqCst);
    assert!(calls > 50, "{calls}");

    for stop in 1..=calls {
        gate.countdown.store(stop, SeqCst);
        let inbox = start(stop);
        let (lane, results) = inbox.recv_timeout(Duration::from_secs(60)).expect("lane 1 waits for lane 0");
        assert!(lane == 1 && results.unwrap().iter().all(|result| result.standing == Standing::Passed), "call {stop}");
        open.send(()).unwrap();
        assert_eq!(inbox.recv().unwrap().0, 0);
    }
    Hand::dismiss(hands).unwrap();
}
