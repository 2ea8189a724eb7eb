//! A crash, a hang or a sticky error, as the board and the worker's last words describe it.

use std::os::unix::process::ExitStatusExt;
use std::sync::atomic::Ordering::Relaxed;

use super::child::Silence;
use crate::driver::CallId;
use crate::gpu::Post;
use crate::run::Listed;
use crate::run::session::Broken;
use crate::verify::{Cause, Failure};

#[derive(Clone, Debug)]
pub struct Incident {
    pub failure: Failure,
    /// How many cases were under way; none if a context was being opened.
    pub window: usize,
    /// Which of them was being worked on.
    pub place: Option<usize>,
    /// The GPU of the thread at fault, if a thread is known to be.
    pub gpu: Option<u32>,
}

impl Incident {
    /// `pending` are the cases without an outcome, in order.
    pub fn from_last_words(broken: Broken, pending: &[&Listed]) -> Incident {
        let Broken { lane, step, pair, diagnosis, window, place } = broken;
        let gpu = pending.first().and_then(|listed| Some(listed.case.seats().get(lane as usize)?.gpu.0));
        Incident {
            failure: Failure { lane, step, pair, ..Failure::new(Cause::StickyError, diagnosis) },
            window,
            place,
            gpu,
        }
    }

    pub fn from_silence(silence: Silence, posts: &[Post], pending: &[&Listed]) -> Incident {
        let (cause, post, what) = match silence {
            Silence::Stalled(post, time) => (
                Cause::Hang,
                post.map(|post| &posts[post]),
                format!("no progress for {}", humantime::format_duration(time)),
            ),
            Silence::Died(status) => {
                let how = match status.map(|status| (status.signal(), status.code())) {
                    Some((Some(signal), _)) => {
                        signal_hook::low_level::signal_name(signal).map_or(format!("signal {signal}"), str::to_owned)
                    }
                    Some((_, Some(code))) => format!("exit status {code}"),
                    _ => "no status".to_owned(),
                };
                // A thread of the driver's own has no post; then the one lane inside a call is the best guess.
                let mut in_calls = posts.iter().filter(|post| post.call.load(Relaxed) != 0);
                let only = in_calls.next().filter(|_| in_calls.next().is_none());
                let post = posts.iter().find(|post| post.crashed.load(Relaxed) != 0).or(only);
                (Cause::Crash, post, format!("the worker process died with {how}"))
            }
            Silence::Interrupted => (Cause::Crash, None, "the worker process was interrupted".to_owned()),
        };
        let window = (posts[0].case.load(Relaxed) as usize).min(pending.len());
        let call = post.and_then(|post| CallId::ALL.get((post.call.load(Relaxed) as usize).checked_sub(1)?));
        let diagnosis = match (post, call) {
            (_, Some(call)) => format!("{what} in {}", call.name()),
            (Some(_), None) => format!("{what}, outside any driver call"),
            (None, None) => format!("{what}; which lane is at fault is not known"),
        };
        let lane = post.filter(|&post| !std::ptr::eq(post, &posts[0]));
        let place =
            lane.and_then(|post| (post.case.load(Relaxed) as usize).checked_sub(1)).filter(|&place| place < window);
        let stage = lane.map(Post::stage).filter(|_| window > 0).unwrap_or_default();
        let stage = if place.is_none() && window > 0 { crate::plan::Stage::Wait } else { stage };
        let step = pending.get(place.unwrap_or(0)).map(|listed| stage.describe(Some(&listed.case))).unwrap_or_default();
        let number = lane.filter(|_| window > 0).map_or(0, |post| post.lane.load(Relaxed));
        let failure = Failure { lane: number, step, pair: stage.pair(), ..Failure::new(cause, diagnosis) };
        Incident { failure, window, place, gpu: lane.map(|post| post.gpu.load(Relaxed)) }
    }

    /// The case at fault, if that is certain. A sticky error can surface in any later call.
    pub fn culprit(&self) -> Option<usize> {
        if self.window <= 1 { Some(0) } else { self.place.filter(|_| self.failure.cause != Cause::StickyError) }
    }
}
