//! The lane threads. Each opens one context, and then runs the windows that it is sent.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::mpsc::{Receiver, Sender, channel};
use std::thread::JoinHandle;

use super::Listed;
use super::history::{History, Roster};
use crate::case::Seat;
use crate::driver::{CallError, Driver};
use crate::gpu::{ArenaSizes, Board, Breakdown, Context, Lane, LaneResult, Meeting, Standing, Task, Watched};
use crate::machine::{Facts, explain};
use crate::plan::{Draw, Plan, lower};
use crate::text::digest;

/// Besides the first case of each window, the host checks one case in this many.
const HOST_SAMPLE: u64 = 16;
/// The largest memory that the host checks as a sample.
pub const HOST_SAMPLE_BYTES: u64 = 1 << 20;

/// Cases that lanes queue together.
pub struct Window {
    pub roster: Arc<Roster>,
    /// This window and those before it.
    pub history: Arc<History>,
    pub contexts: Vec<Context>,
    /// The largest memory that there is room to download as a sample.
    pub sample_room: u64,
    pub meeting: Meeting,
}

/// What a lane made of a window. An error gives the lane's last words.
pub type Answer = Result<Vec<LaneResult>, Option<Breakdown>>;

enum Request {
    /// Run the window as the lane of that number, with these plans or else its own.
    Run(Arc<Window>, u32, Option<Vec<Plan>>, Sender<(u32, Answer)>),
    FreeMemory(Sender<Result<u64, CallError>>),
    LeavePeers(Sender<Result<(), CallError>>),
}

/// A lane thread, as the thread that directs it sees it.
pub struct Hand {
    pub context: Context,
    requests: Sender<Request>,
    thread: JoinHandle<Result<(), String>>,
}

/// What every lane thread of a session starts with.
#[derive(Clone)]
pub struct Outfit {
    pub driver: Arc<dyn Driver>,
    pub board: Board,
    pub facts: Arc<Facts>,
    pub arenas: ArenaSizes,
}

impl Hand {
    /// Starts a thread, and waits until it has bound the context of `seat`.
    pub fn hire(outfit: Outfit, seat: Seat, post: usize) -> Result<Hand, String> {
        let ((requests, inbox), (opened, opening)) = (channel(), channel());
        let work = move || {
            let own = &(*outfit.board).as_ref()[post];
            own.gpu.store(seat.gpu.0, Relaxed);
            own.set_busy(true);
            let watched = Watched::new(outfit.driver.clone(), outfit.board.clone(), post);
            let lane = Lane::open(watched, outfit.facts.clone(), seat, outfit.arenas);
            own.set_busy(false);
            let _ = opened.send(lane.as_ref().map(Lane::context).map_err(|&error| explain(error)));
            let closed = lane.map_or(Ok(()), |lane| serve(lane, &outfit.facts, &inbox));
            own.set_busy(false);
            closed
        };
        let name = format!("gpu{}-context{}", seat.gpu, seat.number);
        let thread =
            std::thread::Builder::new().name(name).spawn(work).map_err(|error| format!("no thread: {error}"))?;
        let context = opening.recv().map_err(|_| "its thread panicked".to_owned())??;
        Ok(Hand { context, requests, thread })
    }

    /// Sets the lane to work. Its answer comes to `answers`.
    pub fn run(&self, window: &Arc<Window>, lane: u32, plans: Option<Vec<Plan>>, answers: &Sender<(u32, Answer)>) {
        if self.requests.send(Request::Run(window.clone(), lane, plans, answers.clone())).is_err() {
            drop(window.meeting.join());
            let _ = answers.send((lane, Err(None)));
        }
    }

    fn ask<T>(&self, request: fn(Sender<T>) -> Request) -> Option<T> {
        let (reply, answer) = channel();
        self.requests.send(request(reply)).ok().and_then(|()| answer.recv().ok())
    }

    pub fn free_memory(&self) -> Result<u64, String> {
        self.ask(Request::FreeMemory).ok_or("its thread panicked")?.map_err(explain)
    }

    /// Closes lanes. None closes before all have left the others' contexts.
    pub fn dismiss(hands: Vec<Hand>) -> Result<(), String> {
        let left = hands.iter().filter_map(|hand| hand.ask(Request::LeavePeers)).fold(Ok(()), Result::and);
        let close = |Hand { requests, thread, .. }| {
            drop(requests);
            thread.join().unwrap_or_else(|_| Err("a lane's thread panicked".to_owned()))
        };
        hands.into_iter().map(close).fold(left.map_err(|error| error.to_string()), Result::and)
    }
}

fn serve(mut lane: Lane, facts: &Facts, inbox: &Receiver<Request>) -> Result<(), String> {
    for request in inbox {
        lane.post().set_busy(true);
        match request {
            Request::Run(window, number, plans, answers) => {
                lane.post().lane.store(number, Relaxed);
                // A panic must still be answered, or the directing thread would wait for ever.
                let answer = catch_unwind(AssertUnwindSafe(|| run(&mut lane, facts, &window, number, plans)));
                let answer = answer.map_or(Err(None), |answer| answer.map_err(Some));
                let is_broken = answer.is_err();
                lane.post().set_busy(false);
                let _ = answers.send((number, answer));
                if is_broken {
                    // Queued work may still use what the lane holds, so nothing is given back.
                    return Ok(());
                }
            }
            Request::FreeMemory(reply) => _ = reply.send(lane.free_memory()),
            Request::LeavePeers(reply) => _ = reply.send(lane.leave_peers()),
        }
        lane.post().set_busy(false);
    }
    lane.post().set_busy(true);
    lane.close()
}

impl Roster {
    /// One lane's plan for the case at `place`. `sample_room` is as in a [`Window`].
    fn plan(&self, facts: &Facts, sample_room: u64, lane: u32, place: usize, retry: usize) -> Plan {
        let Listed { id, case } = &self.cases[place];
        let digest = digest(id);
        let is_sampled = place == 0 || (digest >> 32).is_multiple_of(HOST_SAMPLE);
        let host_check_limit = if is_sampled { HOST_SAMPLE_BYTES.min(sample_room) } else { 0 };
        let draw = Draw::new(case, digest, facts, lane, self.seed, self.attempt, retry);
        lower(case, &Draw { host_check_limit, ..draw })
    }

    /// Its plans for the first try of every case.
    pub fn plans(&self, facts: &Facts, sample_room: u64, lane: u32) -> Vec<Plan> {
        (0..self.cases.len()).map(|place| self.plan(facts, sample_room, lane, place, 0)).collect()
    }
}

fn run(
    lane: &mut Lane,
    facts: &Facts,
    window: &Window,
    number: u32,
    plans: Option<Vec<Plan>>,
) -> Result<Vec<LaneResult>, Breakdown> {
    let Window { roster, sample_room, .. } = window;
    lane.lineage = Some(window.history.clone());
    let member = window.meeting.join();
    let plans = plans.unwrap_or_else(|| roster.plans(facts, *sample_room, number));
    let tasks: Vec<Task> =
        roster.cases.iter().zip(plans).map(|(listed, plan)| Task { case: Some(&listed.case), plan }).collect();
    let mut results = lane.run(&tasks, &window.contexts, member)?;
    for (place, result) in results.iter_mut().enumerate() {
        for retry in 1..Draw::TRIES {
            if result.was_too_late {
                let task =
                    Task { case: tasks[place].case, plan: roster.plan(facts, *sample_room, number, place, retry) };
                *result = lane.run(&[task], &window.contexts, Meeting::new(1).join())?.remove(0);
            }
        }
    }
    for result in &mut results {
        if let Standing::NotRun(reason) = &mut result.standing {
            reason.insert_str(0, &format!("on GPU {}, ", lane.context().seat.gpu));
        }
    }
    Ok(results)
}
