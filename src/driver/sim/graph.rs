//! Stream capture and graphs.

use std::collections::BinaryHeap;

use super::state::{INVALID, Outcome, State, require, require_or};
use super::stream::{Mark, Role};
use super::work::Work;
use crate::driver::Status;
use crate::driver::abi::{Handle, Memcpy3D, MemsetParams};

const CAPTURE_GLOBAL: u32 = 0;
const CAPTURE_RELAXED: u32 = 2;

pub struct Capture {
    pub context: Handle,
    pub is_blocking: bool,
    stream: Handle,
    thread: u64,
    mode: u32,
    /// None once a forbidden call has spoilt the capture.
    work: Option<Vec<Work>>,
}

impl Capture {
    pub fn add(&mut self, work: Work) -> Outcome {
        self.work.as_mut().ok_or(Status::STREAM_CAPTURE_INVALIDATED)?.push(work);
        Ok(())
    }
}

struct Node {
    handle: Handle,
    /// Indices of earlier nodes.
    after: Vec<usize>,
    work: Work,
}

#[derive(Default)]
pub struct Graph {
    /// In the order of their handles.
    nodes: Vec<Node>,
}

impl Graph {
    /// The newest node that is free to run goes first, so that a missing edge shows.
    fn schedule(&self) -> Vec<Work> {
        let mut waits: Vec<usize> = self.nodes.iter().map(|node| node.after.len()).collect();
        let mut followers = vec![Vec::new(); self.nodes.len()];
        for (index, node) in self.nodes.iter().enumerate() {
            node.after.iter().for_each(|earlier| followers[*earlier].push(index));
        }
        let mut ready: BinaryHeap<usize> = (0..waits.len()).filter(|index| waits[*index] == 0).collect();
        let mut order = Vec::new();
        while let Some(index) = ready.pop() {
            order.push(self.nodes[index].work.clone());
            for follower in &followers[index] {
                waits[*follower] -= 1;
                ready.extend((waits[*follower] == 0).then_some(*follower));
            }
        }
        order
    }
}

pub struct Executable {
    work: Vec<Work>,
    /// The end of its latest launch, which the next one waits for.
    last: Option<Mark>,
}

impl State {
    /// Fails with `status` if any capture is one that the present call is illegal in, and spoils those.
    pub fn forbid_captures(&mut self, status: Status, forbids: impl Fn(&Capture) -> bool) -> Outcome {
        let mut outcome = Ok(());
        for capture in self.captures.values_mut().filter(|capture| forbids(capture)) {
            capture.work = None;
            outcome = Err(status);
        }
        outcome
    }

    pub fn forbid_capture_of(&mut self, stream: Handle) -> Outcome {
        self.forbid_captures(Status::STREAM_CAPTURE_UNSUPPORTED, |capture| capture.stream == stream)
    }

    /// Refuses a call that the documentation terms potentially unsafe during a capture.
    pub fn forbid_unsafe_call(&mut self) -> Outcome {
        let caller = self.caller;
        self.forbid_captures(Status::STREAM_CAPTURE_UNSUPPORTED, |capture| {
            capture.mode == CAPTURE_GLOBAL || (capture.mode != CAPTURE_RELAXED && capture.thread == caller)
        })
    }

    pub fn begin_capture(&mut self, stream: Handle, mode: u32) -> Outcome {
        let stream = self.stream(stream)?;
        let (context, role) = (self.streams[&stream].context, self.streams[&stream].role);
        require(mode <= CAPTURE_RELAXED)?;
        require_or(role != Role::Legacy, Status::STREAM_CAPTURE_UNSUPPORTED)?;
        require_or(!self.captures.contains_key(&stream), Status::ILLEGAL_STATE)?;
        let (is_blocking, thread) = (role == Role::Blocking, self.caller);
        self.captures.insert(stream, Capture { context, is_blocking, stream, thread, mode, work: Some(Vec::new()) });
        Ok(())
    }

    pub fn end_capture(&mut self, stream: Handle) -> Outcome<Handle> {
        let stream = self.stream(stream)?;
        let capture = self.captures.remove(&stream).ok_or(Status::ILLEGAL_STATE)?;
        require_or(
            capture.mode == CAPTURE_RELAXED || capture.thread == self.caller,
            Status::STREAM_CAPTURE_WRONG_THREAD,
        )?;
        let chain = capture.work.ok_or(Status::STREAM_CAPTURE_INVALIDATED)?;
        let (graph, mut last) = (self.create_graph(0)?, None);
        for work in chain {
            last = Some(self.add_node(graph, last.as_slice(), work)?);
        }
        Ok(graph)
    }

    pub fn create_graph(&mut self, flags: u32) -> Outcome<Handle> {
        require(flags == 0)?;
        let handle = self.new_handle();
        self.graphs.insert(handle, Graph::default());
        Ok(handle)
    }

    pub fn destroy_graph(&mut self, graph: Handle) -> Outcome {
        self.graphs.remove(&graph).map(drop).ok_or(INVALID)
    }

    fn add_node(&mut self, graph: Handle, after: &[Handle], work: Work) -> Outcome<Handle> {
        let handle = self.new_handle();
        let nodes = &mut self.graphs.get_mut(&graph).ok_or(INVALID)?.nodes;
        let index_of = |earlier: &Handle| nodes.binary_search_by_key(earlier, |node| node.handle).map_err(|_| INVALID);
        let mut after = after.iter().map(index_of).collect::<Outcome<Vec<_>>>()?;
        after.sort_unstable();
        require(after.windows(2).all(|pair| pair[0] != pair[1]))?;
        nodes.push(Node { handle, after, work });
        Ok(handle)
    }

    pub fn add_copy_node(&mut self, graph: Handle, after: &[Handle], copy: Memcpy3D, on: Handle) -> Outcome<Handle> {
        self.named(on)?;
        require(copy.src.context == 0 && copy.dst.context == 0)?;
        let transfer = self.plan_copy(&copy)?.ok_or(INVALID)?;
        self.add_node(graph, after, Work::Copy(transfer))
    }

    pub fn add_set_node(&mut self, graph: Handle, after: &[Handle], set: MemsetParams, on: Handle) -> Outcome<Handle> {
        self.named(on)?;
        require(self.check_memset(&set)?)?;
        self.add_node(graph, after, Work::Set(set))
    }

    pub fn instantiate(&mut self, graph: Handle, flags: u64) -> Outcome<Handle> {
        self.current()?;
        require(flags < 16)?;
        let work = self.graphs.get(&graph).ok_or(INVALID)?.schedule();
        let handle = self.new_handle();
        self.executables.insert(handle, Executable { work, last: None });
        Ok(handle)
    }

    pub fn destroy_executable(&mut self, executable: Handle) -> Outcome {
        self.executables.remove(&executable).map(drop).ok_or(INVALID)
    }

    pub fn launch_graph(&mut self, handle: Handle, stream: Handle) -> Outcome {
        let stream = self.stream(stream)?;
        self.forbid_capture_of(stream)?;
        let executable = self.executables.get(&handle).ok_or(INVALID)?;
        let (all, mut last) = (executable.work.clone(), executable.last);
        // Nothing tells the simulator when pageable memory goes away, so it never keeps such an address.
        let must_wait = all.iter().any(|work| matches!(work, Work::Copy(copy) if copy.touches_pageable()));
        for work in all {
            last = Some(self.enqueue(stream, work, last.as_slice())?);
        }
        self.executables.entry(handle).and_modify(|executable| executable.last = last);
        if must_wait { self.wait_for_stream(stream) } else { Ok(()) }
    }
}
