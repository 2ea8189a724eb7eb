//! The rules of the API. Follows a performance step by step and says which step breaks one, whatever the driver returned.

use std::collections::{BTreeMap, BTreeSet};

use super::order::{Order, Queue, Touch};
use super::{Name, Op, Scenario, Step, Storage, Type, Variant};

/// A rule that a step broke.
#[derive(Clone, Debug, PartialEq, Eq, serde::Serialize)]
pub struct Breach {
    /// A short name for the rule.
    pub rule: &'static str,
    pub what: String,
    /// How such a breach is usually mended.
    pub fix: &'static str,
}

fn breach(rule: &'static str, what: String) -> Option<Breach> {
    let fix = match rule {
        "no-context" | "implicit-device" => "bind the right context or GPU on every thread before its first call",
        "foreign-handle" => "make the handle's own context current first, or keep one handle for each context",
        "dead-handle" | "dead-context" => {
            "end a context or handle only after its last use, and never one that other code shares"
        }
        "shared-name" => "keep a handle for each thread or GPU, not one global",
        "unordered" => "use one stream, or order the two with an event or a wait",
        "stack" => "leave the context stack as it was found: pair each create or push with a pop",
        "plane-copy" => "copy a 3D array with the 3D call",
        _ => "start a fresh process, or fork before the driver starts",
    };
    Some(Breach { rule, what, fix })
}

/// The name whose contents or meaning a step changes.
fn changed_by(op: &Op) -> Option<&Name> {
    match op {
        Op::Fill { memory, .. } | Op::Memset { memory, .. } => Some(memory),
        Op::Copy { to, .. } | Op::LegacyCopy { to, .. } | Op::Fetch { to, .. } => Some(to),
        Op::Destroy(name) | Op::Reset(name) => Some(name),
        Op::Retain { .. } => None,
        op => op.defines().map(|(name, _)| name),
    }
}

/// A context or handle that a step made.
struct Made {
    kind: Type,
    /// A context's own label, or that of a handle's context.
    owner: Option<String>,
    thread: usize,
    line: usize,
    /// The line that ended it.
    ended: Option<usize>,
    is_blocking: bool,
    /// A texture's array.
    over: Option<usize>,
}

pub struct Referee<'a> {
    scenario: &'a Scenario,
    variant: Variant,
    made: Vec<Made>,
    /// What each name stands for now.
    names: BTreeMap<&'a str, usize>,
    /// The names that each thread has itself defined.
    own: BTreeSet<(usize, &'a str)>,
    /// The line that ended each dead context.
    dead: BTreeMap<String, usize>,
    /// How often each primary context is retained.
    retains: BTreeMap<String, u32>,
    /// For each thread, the lines whose contexts are on its stack, and whether it has ever set one.
    stacks: Vec<(Vec<usize>, bool)>,
    /// The live context that each thread has bound, until a step makes that uncertain.
    bound: BTreeMap<usize, String>,
    /// The first line at which a thread no longer had the context that it had bound.
    pub lost_binding: Option<usize>,
    order: Order,
}

impl<'a> Referee<'a> {
    pub fn new(scenario: &'a Scenario, variant: Variant) -> Referee<'a> {
        let (names, own, dead, retains, bound, order) = Default::default();
        let stacks = vec![Default::default(); scenario.threads.len()];
        Referee {
            scenario,
            variant,
            made: Vec::new(),
            names,
            own,
            dead,
            retains,
            stacks,
            bound,
            lost_binding: None,
            order,
        }
    }

    fn find(&self, name: &str) -> Option<(usize, &Made)> {
        self.names.get(name).map(|&number| (number, &self.made[number]))
    }

    /// The label of the context that owns a handle.
    pub fn owner(&self, name: &str) -> Option<&str> {
        self.find(name).filter(|(_, made)| made.kind != Type::Context)?.1.owner.as_deref()
    }

    /// The first rule that a step breaks by being taken while `current` is current.
    pub fn before(&mut self, step: &Step, current: Option<&String>, is_implicit: bool) -> Option<Breach> {
        if self.scenario.is_runtime
            && current.is_some_and(|label| self.retains.contains_key(label))
            && self.needs_context(step)
        {
            // The runtime has started the primary context anew, but not what was in it.
            self.dead.retain(|label, _| Some(label) != current);
        }
        let order = self.queue(step, current);
        if self.bound.get(&step.thread).is_some_and(|bound| Some(bound) != current) {
            // The driver has lost the binding. Blaming the scenario would excuse whatever follows.
            if !matches!(step.op, Op::Verify { .. }) {
                self.lost_binding.get_or_insert(step.line);
            }
            return None;
        }
        self.binding(step, current, is_implicit)
            .or_else(|| step.op.uses().into_iter().find_map(|name| self.handle(step, name, current)))
            .or_else(|| self.rival(step))
            .or(order)
    }

    /// Nothing orders the threads of a race, so none may change what another uses.
    fn rival(&self, step: &Step) -> Option<Breach> {
        let (race, name) = (step.race?, changed_by(&step.op)?);
        let (_, rival) = self.scenario.steps_of(self.variant).find(|(_, other)| {
            let touches = || other.op.uses().contains(&name) || changed_by(&other.op) == Some(name);
            other.race == Some(race) && other.thread != step.thread && !other.op.is_check() && touches()
        })?;
        let thread = &self.scenario.threads[rival.thread];
        breach("unordered", format!("this changes {name} while {thread} may be using it, on line {}", rival.line))
    }

    fn needs_context(&self, step: &Step) -> bool {
        step.op.needs_context(|name| self.scenario.type_of(self.variant, name))
    }

    fn binding(&self, step: &Step, current: Option<&String>, is_implicit: bool) -> Option<Breach> {
        let (thread, (pushes, is_set)) = (&self.scenario.threads[step.thread], &self.stacks[step.thread]);
        let uses_gpu_1 = || {
            self.scenario.steps_of(self.variant).any(|(_, step)| {
                matches!(step.op, Op::SetDevice(1) | Op::Create { gpu: 1, .. } | Op::Retain { gpu: 1, .. })
            })
        };
        match (&step.op, current) {
            (Op::Pop, _) if pushes.is_empty() => breach(
                "stack",
                format!("{thread} pops {}", if *is_set { "a context that it never pushed" } else { "an empty stack" }),
            ),
            (Op::ExpectContext(wanted), _) => {
                let wanted = wanted.as_ref().and_then(|name| self.find(name)?.1.owner.as_ref());
                let cause = pushes
                    .last()
                    .map_or("a step rebound it".to_owned(), |line| format!("line {line} left a context on its stack"));
                if wanted == current {
                    None
                } else {
                    breach("stack", format!("{thread} counts on its context, but {cause}"))
                }
            }
            (Op::Fork { is_fresh: false }, _) => {
                breach("fork", "a forked child uses the driver that its parent started".to_owned())
            }
            (Op::LegacyCopy { .. }, _) if self.scenario.geometry.extent.0[2] > 1 => {
                breach("plane-copy", "this call copies within one plane, but is given a whole 3D array".to_owned())
            }
            _ if !self.needs_context(step) => None,
            (_, None) => breach("no-context", format!("{thread} has no current context")),
            (_, Some(label)) if self.dead.contains_key(label) => breach(
                "dead-context",
                format!("{thread}'s current context, {label}, was ended by line {}", self.dead[label]),
            ),
            _ if is_implicit && uses_gpu_1() => {
                breach("implicit-device", format!("{thread} never chose a GPU, so the runtime silently gave it GPU 0"))
            }
            _ => None,
        }
    }

    fn handle(&self, step: &Step, name: &Name, current: Option<&String>) -> Option<Breach> {
        let ((_, made), threads) = (self.find(name)?, &self.scenario.threads);
        let ended = made.ended.or_else(|| self.made[made.over?].ended.filter(|_| !matches!(step.op, Op::Destroy(_))));
        if let Some(line) = ended.filter(|_| !matches!(step.op, Op::ExpectContext(_))) {
            return breach("dead-handle", format!("{name} is used after line {line} ended it"));
        }
        if made.thread != step.thread && self.own.contains(&(step.thread, name)) {
            let (mine, theirs) = (&threads[step.thread], &threads[made.thread]);
            return breach(
                "shared-name",
                format!("{mine} takes {name} for its own, but {theirs} replaced it on line {}", made.line),
            );
        }
        let is_shareable = match (&step.op, made.kind) {
            (_, Type::Context | Type::Memory(Storage::Pinned | Storage::Pageable)) | (Op::Verify { .. }, _) => true,
            (Op::Wait { .. }, kind) => kind == Type::Event,
            (Op::Copy { is_peer: true, .. }, kind) => kind != Type::Stream,
            _ => false,
        };
        let (owner, current) = (made.owner.as_ref()?, current?);
        if is_shareable || owner == current {
            None
        } else {
            breach("foreign-handle", format!("{name} belongs to {owner}, but {current} is current"))
        }
    }

    /// Puts a step in its stream, and says whether it races with an earlier one.
    fn queue(&mut self, step: &Step, current: Option<&String>) -> Option<Breach> {
        let number = |name: &Name| self.names.get(name.as_str()).copied();
        let is = |name: &Name, storage| self.find(name).is_some_and(|(_, made)| made.kind == Type::Memory(storage));
        let is_on_host = |name| is(name, Storage::Pinned) || is(name, Storage::Pageable);
        let (read, write) = (|name| number(name).map(Touch::Read), |name| number(name).map(Touch::Write));
        let stream = step.op.stream().and_then(|name| self.find(name));
        let context = stream.and_then(|(_, made)| made.owner.as_ref()).or(current).cloned().unwrap_or_default();
        let (queue, is_blocking): (Queue, _) =
            ((context, stream.map(|stream| stream.0)), stream.is_none_or(|(_, made)| made.is_blocking));

        let (mut is_waited_for, mut on_host) = (false, None);
        let touches = match &step.op {
            Op::Fill { memory, .. } if is_on_host(memory) => {
                on_host = write(memory);
                vec![]
            }
            Op::Sum { memory, .. } if is_on_host(memory) => {
                on_host = read(memory);
                vec![]
            }
            // Freeing memory waits for it; destroying a texture is not documented to.
            Op::Destroy(name) if self.find(name).is_some_and(|(_, made)| made.kind == Type::Texture) => {
                on_host = write(name);
                vec![]
            }
            Op::Fill { memory, .. } | Op::Memset { memory, .. } => vec![write(memory)],
            Op::Sum { memory, .. } => vec![read(memory)],
            Op::Fetch { texture, to, .. } => {
                vec![read(texture), self.find(texture).and_then(|(_, made)| made.over).map(Touch::Read), write(to)]
            }
            Op::Copy { from, to, .. } | Op::LegacyCopy { from, to, .. } => {
                is_waited_for =
                    is(to, Storage::Pageable) || (stream.is_none() && (is_on_host(to) || is(from, Storage::Pinned)));
                // Pageable memory is staged before the call returns, though the bytes arrive later.
                vec![read(from).filter(|_| !is(from, Storage::Pageable)), write(to)]
            }
            Op::Hold { .. } | Op::Record { .. } | Op::Wait { .. } => vec![],
            Op::Sync(stream) => {
                self.order.finish(|other| if stream.is_some() { *other == queue } else { other.0 == queue.0 });
                return None;
            }
            Op::Verify { .. } => {
                self.order.finish(|_| true);
                return None;
            }
            Op::Alloc { storage: Storage::Device | Storage::Array, .. } => {
                self.order.finish(|other| other.0 == queue.0);
                return None;
            }
            _ => return None,
        };
        let (touches, event): (Vec<Touch>, _) =
            (touches.into_iter().flatten().collect(), step.op.uses().first().and_then(|name| number(name)));
        let conflict = match on_host {
            Some(touch) => self.order.on_host(touch),
            None => self.order.submit(&queue, is_blocking, step.line, &touches),
        };
        match (&step.op, event) {
            (Op::Record { .. }, Some(event)) => self.order.record(&queue, event),
            (Op::Wait { .. }, Some(event)) => self.order.wait(&queue, event),
            _ if is_waited_for => self.order.finish(|other| *other == queue),
            _ => {}
        }
        let (handle, line) = conflict?;
        let name = self.names.iter().find(|(_, number)| **number == handle).map_or("a handle", |(name, _)| name);
        breach("unordered", format!("nothing makes this wait for line {line}, which also uses {name}"))
    }

    /// Notes what a step that succeeded has changed. `made` is the context that it made or chose.
    pub fn after(&mut self, step: &'a Step, current: Option<&String>, made: Option<&String>) {
        self.rebind(step, current, made);
        let implicit = current.filter(|label| self.scenario.is_runtime && label.starts_with("primary"));
        if let (Op::Retain { .. } | Op::SetDevice(_), Some(label)) = (&step.op, made) {
            self.dead.remove(label);
            *self.retains.entry(label.clone()).or_default() += 1;
            // The same handle serves again, though nothing that was in the context does.
            self.made
                .iter_mut()
                .filter(|old| old.kind == Type::Context && old.owner.as_ref() == made)
                .for_each(|old| old.ended = None);
        } else if let Some(label) = implicit {
            self.retains.entry(label.clone()).or_insert(1);
        }

        match (&step.op, step.op.uses().first().and_then(|name| self.names.get(name.as_str()).copied())) {
            (Op::DeviceReset, _) => self.end_context(made.cloned(), step.line),
            (Op::Reset(_), Some(number)) => self.end_context(self.made[number].owner.clone(), step.line),
            (Op::Destroy(_), Some(number)) if self.made[number].kind == Type::Context => {
                let label = self.made[number].owner.clone();
                self.bound.retain(|_, bound| Some(&*bound) != label.as_ref());
                let retains = label.as_ref().and_then(|label| self.retains.get_mut(label));
                if retains.is_none_or(|count| {
                    *count = count.saturating_sub(1);
                    *count == 0
                }) {
                    self.end_context(label, step.line);
                }
            }
            (Op::Destroy(_), Some(number)) => self.made[number].ended = Some(step.line),
            (op, over) => {
                let Some((name, kind)) = op.defines() else { return };
                let owner = match kind {
                    Type::Context => made,
                    Type::Memory(Storage::Pageable) => None,
                    _ => current,
                };
                let is_blocking = matches!(op, Op::Stream { is_blocking: true, .. });
                self.made.push(Made {
                    kind,
                    owner: owner.cloned(),
                    thread: step.thread,
                    line: step.line,
                    ended: None,
                    is_blocking,
                    over,
                });
                self.names.insert(name, self.made.len() - 1);
                self.own.insert((step.thread, name));
            }
        }
    }

    /// Notes what a step has done to its thread's stack.
    fn rebind(&mut self, step: &Step, current: Option<&String>, made: Option<&String>) {
        let named = step.op.uses().first().and_then(|name| self.find(name));
        let named = named.filter(|(_, made)| made.kind == Type::Context && made.ended.is_none());
        let named = named.and_then(|(_, made)| made.owner.clone());
        let (pushes, is_set) = &mut self.stacks[step.thread];
        match &step.op {
            Op::Create { .. } | Op::Push(_) => pushes.push(step.line),
            Op::Set(Some(_)) | Op::SetDevice(_) => *is_set = true,
            Op::Pop | Op::Set(None) => _ = pushes.pop(),
            // Destroying the current context pops it; releasing a primary one does not.
            Op::Destroy(_)
                if named.as_ref().is_some_and(|label| Some(label) == current && !self.retains.contains_key(label)) =>
            {
                pushes.pop();
            }
            _ => return,
        }
        match named.or(made.cloned()).filter(|_| !matches!(step.op, Op::Destroy(_))) {
            Some(label) => self.bound.insert(step.thread, label),
            None => self.bound.remove(&step.thread),
        };
    }

    fn end_context(&mut self, label: Option<String>, line: usize) {
        let Some(label) = label else { return };
        self.bound.retain(|_, bound| *bound != label);
        self.made
            .iter_mut()
            .filter(|made| made.owner.as_ref() == Some(&label))
            .for_each(|made| _ = made.ended.get_or_insert(line));
        self.order.finish(|queue| queue.0 == label);
        self.dead.insert(label, line);
    }
}
