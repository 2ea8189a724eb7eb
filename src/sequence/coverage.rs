//! Measures what sequences cover. The driver is closed, so coverage is counted in states of the model.
//!
//! A state is a kind of call with the kinds of its memories and its stream, or a kind of wait with the kinds of work
//! before and after it. A soak uses this to favour programs that reach states which it has not yet seen.

use std::collections::{HashMap, HashSet};
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};
use std::mem::{Discriminant, discriminant};

use super::{Data, GraphUpdate, Memory, Op, Program, Region, StreamKind, Work, World};
use crate::case::{Addressing, Api, Backing, Case, Kind, Peer, Sequence, Via};

/// How many programs a soak looks at for each one that it runs.
const CANDIDATES: u64 = 3;
/// What the numbers of those programs differ by. It is odd and large, so that no two sequences share a candidate.
const CANDIDATE_STRIDE: u64 = 0x9e37_79b9_7f4a_7c15;
/// No state is added once this many are known. The pairs around a wait keep giving new states for hours, and a soak
/// must not grow for as long as it runs. This many digests take 9 MiB.
const MAX_STATES: usize = 900_000;

/// A memory without its size and its format.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
struct MemoryClass {
    kind: Kind,
    backing: Backing,
    is_video: bool,
}

impl MemoryClass {
    fn of(memory: &Memory) -> MemoryClass {
        let array = memory.array();
        MemoryClass {
            kind: memory.kind(),
            backing: array.map_or(Backing::Plain, |array| array.backing),
            is_video: array.is_some_and(|array| array.format.plane.is_some()),
        }
    }
}

/// A step that reads or writes memory, without its sizes and addresses.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
enum Activity {
    Host { op: Discriminant<Op>, memory: MemoryClass },
    Queued { work: Discriminant<Work>, from: Option<MemoryClass>, to: MemoryClass, stream: StreamKind },
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
enum State {
    Call {
        activity: Activity,
        api: Option<(Api, Addressing, Via)>,
        is_async: bool,
        is_graph: bool,
    },
    Data {
        data: Data,
        memory: MemoryClass,
    },
    Update {
        how: GraphUpdate,
        is_captured: bool,
        node: Discriminant<Work>,
    },
    /// `after` comes next on the thread that waited for `before`.
    Wait {
        before: Activity,
        wait: Discriminant<Op>,
        after: Activity,
    },
}

/// The digests of the states that some programs have reached.
#[derive(Default)]
pub struct Coverage(HashSet<u64>);

impl Coverage {
    pub fn state_count(&self) -> usize {
        self.0.len()
    }

    /// Adds the states of a case, if it is a sequence.
    pub fn add(&mut self, case: &Case) {
        if let Some(sequence) = &case.sequence {
            self.remember(states_of(sequence, case));
        }
    }

    /// Gives a sequence the number, among a few, whose program reaches the most new states, and adds those.
    pub fn favour_new_states(&mut self, mut case: Case) -> Case {
        let Some(sequence) = &case.sequence else { return case };
        let candidates = (0..CANDIDATES).map(|index| {
            let number = sequence.number.wrapping_add(index.wrapping_mul(CANDIDATE_STRIDE));
            let candidate = Sequence { number, ..sequence.clone() };
            let new_states = &states_of(&candidate, &case) - &self.0;
            (candidate, new_states)
        });
        let (best, new_states) = candidates.max_by_key(|(_, states)| states.len()).expect("there are candidates");
        self.remember(new_states);
        case.sequence = Some(best);
        case
    }

    /// Adds all the states of one program, or none. A part would depend on the order of the set, and then a seed would
    /// not repeat its soak.
    fn remember(&mut self, states: HashSet<u64>) {
        if self.0.len() < MAX_STATES {
            self.0.extend(states);
        }
    }
}

/// Gives the digest of each state that the sequence reaches.
fn states_of(sequence: &Sequence, case: &Case) -> HashSet<u64> {
    let program = Program::of(&sequence.in_context(case.context), if case.peer == Peer::None { 1 } else { 2 });
    let mut walk = Walk::default();
    for step in &program.steps {
        walk.follow(step.thread, &step.op, &program.world);
    }
    let hasher = BuildHasherDefault::<DefaultHasher>::default();
    walk.states.iter().map(|state| hasher.hash_one(state)).collect()
}

/// Follows a program, and remembers the latest work behind each thing that can be waited for.
#[derive(Default)]
struct Walk {
    states: HashSet<State>,
    in_stream: HashMap<usize, Activity>,
    behind_event: HashMap<usize, Activity>,
    behind_host_function: HashMap<usize, Activity>,
    /// For each thread, the wait that it has just made, and what that was for.
    waits: HashMap<usize, (Activity, Discriminant<Op>)>,
}

impl Walk {
    fn follow(&mut self, thread: usize, op: &Op, world: &World) {
        let kind = |region: Region| MemoryClass::of(&world.memories[region.memory]);
        let awaited = match *op {
            Op::SynchronizeStream { stream } | Op::QueryStream { stream } => self.in_stream.get(&stream),
            Op::WaitEvent { event, .. } | Op::SynchronizeEvent { event } | Op::QueryEvent { event } => {
                self.behind_event.get(&event)
            }
            Op::AwaitHostFunction { function } => self.behind_host_function.get(&function),
            _ => None,
        };
        if let Some(&before) = awaited {
            self.waits.insert(thread, (before, discriminant(op)));
        }
        match *op {
            Op::RecordEvent { event, stream } => {
                self.behind_event.extend(self.in_stream.get(&stream).map(|&work| (event, work)))
            }
            Op::LaunchHostFunction { function, stream } => {
                self.behind_host_function.extend(self.in_stream.get(&stream).map(|&work| (function, work)));
            }
            Op::HostWrite { region, data } => {
                self.states.insert(State::Data { data, memory: kind(region) });
                self.end_wait(thread, Activity::Host { op: discriminant(op), memory: kind(region) });
            }
            Op::HostCheck { region } => {
                self.end_wait(thread, Activity::Host { op: discriminant(op), memory: kind(region) })
            }
            Op::UpdateGraph { ref nodes, capture, how, .. } => {
                let update = |node| State::Update { how, is_captured: capture.is_some(), node: discriminant(node) };
                self.states.extend(nodes.iter().map(update));
            }
            Op::Submit { stream, .. } | Op::LaunchGraph { stream, .. } => {
                let is_async = !matches!(op, Op::Submit { is_async: false, .. });
                let is_graph = matches!(op, Op::LaunchGraph { .. });
                for work in op.works() {
                    let activity = Activity::Queued {
                        work: discriminant(work),
                        from: work.source(world).map(kind),
                        to: kind(work.destination(world)),
                        stream: world.streams[stream].kind,
                    };
                    let api = work.transfer().map(|transfer| (transfer.api, transfer.addressing, transfer.via));
                    self.states.insert(State::Call { activity, api, is_async, is_graph });
                    self.in_stream.insert(stream, activity);
                    self.end_wait(thread, activity);
                }
            }
            _ => {}
        }
    }

    fn end_wait(&mut self, thread: usize, after: Activity) {
        if let Some((before, wait)) = self.waits.remove(&thread) {
            self.states.insert(State::Wait { before, wait, after });
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn favouring_new_states_reaches_more_of_them() {
        let mut plain = Coverage::default();
        let mut favoured = Coverage::default();
        let mut recounted = Coverage::default();
        for number in 0..100 {
            let case = Case::of_sequence(Sequence { number, ..Sequence::default() });
            plain.add(&case);
            recounted.add(&favoured.favour_new_states(case));
        }
        assert!(
            favoured.state_count() > plain.state_count() * 11 / 10,
            "{} against {}",
            favoured.state_count(),
            plain.state_count()
        );
        assert_eq!(recounted.state_count(), favoured.state_count());
    }

    #[test]
    fn the_last_program_below_the_limit_counts_whole_and_later_ones_add_nothing() {
        let case = |number| Case::of_sequence(Sequence { number, ..Sequence::default() });
        let mut alone = Coverage::default();
        alone.add(&case(0));
        let mut coverage = Coverage((1..MAX_STATES as u64).collect());
        coverage.add(&case(0));
        let count = MAX_STATES - 1 + alone.state_count();
        assert_eq!(coverage.state_count(), count);

        coverage.add(&case(1));
        coverage.favour_new_states(case(2));
        assert_eq!(coverage.state_count(), count);
    }
}
