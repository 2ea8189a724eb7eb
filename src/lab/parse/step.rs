//! Reads one step. Its verb is a key, and the other keys are that verb's arguments.

use std::ops::Range;

use crate::input::source::{Parsed, mistake};
use crate::input::table::{Table, Value, boolean, choice, name, number, text, unknown};
use crate::lab::{Name, Op, Storage, Type};

/// `stream` comes last, because it is also an argument of most other verbs.
pub const VERBS: &[&str] = &[
    "create",
    "retain",
    "set",
    "push",
    "pop",
    "reset",
    "destroy",
    "alloc",
    "event",
    "texture",
    "load",
    "fill",
    "launch",
    "copy",
    "memset",
    "fetch",
    "hold",
    "record",
    "wait",
    "sync",
    "sum",
    "verify",
    "current",
    "idle",
    "fork",
    "cudaSetDevice",
    "cudaDeviceReset",
    "cudaMemcpyToArray",
    "cudaMemcpyFromArray",
    "stream",
];

/// The longest that a stream can be held back, which is the delay kernel's own bound.
const MAX_HOLD: u64 = 200;

/// What an argument may be.
#[derive(Clone, Copy)]
pub struct Wanted {
    pub what: &'static str,
    pub admits: fn(Type) -> bool,
}

macro_rules! wanted {
    ($($name:ident = $what:literal: $pattern:pat,)*) => {
        $(const $name: Wanted = Wanted { what: $what, admits: |found| matches!(found, $pattern) };)*
    };
}

wanted! {
    CONTEXT = "context": Type::Context,
    MEMORY = "memory": Type::Memory(_),
    LINEAR = "linear memory": Type::Memory(Storage::Device | Storage::Pinned | Storage::Pageable),
    DEVICE = "device memory": Type::Memory(Storage::Device),
    ARRAY = "array": Type::Memory(Storage::Array),
    STREAM = "stream": Type::Stream,
    EVENT = "event": Type::Event,
    TEXTURE = "texture": Type::Texture,
    MODULE = "module": Type::Module,
}
const ANYTHING: Wanted = Wanted { what: "name", admits: |_| true };

/// A name that a step uses, to be checked against the steps before it.
pub struct Use {
    pub name: Name,
    /// `None` for the name of some data.
    pub wanted: Option<Wanted>,
    pub span: Range<usize>,
}

pub struct Reader<'t, 'a> {
    pub table: &'t mut Table<'a>,
    pub thread: &'t str,
    pub uses: Vec<Use>,
}

impl Reader<'_, '_> {
    fn used(&mut self, value: Value, wanted: Wanted) -> Parsed<Name> {
        let name = name(value, self.thread)?;
        self.uses.push(Use { name: name.clone(), wanted: Some(wanted), span: value.span() });
        Ok(name)
    }

    fn argument(&mut self, key: &'static str, wanted: Wanted) -> Parsed<Name> {
        let value = self.table.need(key, &format!("\"the name of the {}\"", wanted.what))?;
        self.used(value, wanted)
    }

    /// A name, unless it is the word that stands for none.
    fn unless(&mut self, word: &str, value: Value, wanted: Wanted) -> Parsed<Option<Name>> {
        if text(value)?.eq_ignore_ascii_case(word) { Ok(None) } else { self.used(value, wanted).map(Some) }
    }

    fn stream(&mut self) -> Parsed<Option<Name>> {
        self.table.get("stream").map_or(Ok(None), |value| self.unless("legacy", value, STREAM))
    }

    fn defined(&self, value: Value) -> Parsed<Name> {
        let name = name(value, self.thread)?;
        match ["none", "legacy", "zeros", "context"].iter().any(|word| word.eq_ignore_ascii_case(&name)) {
            true => mistake(&value.span(), format!("`{name}` has a meaning of its own; choose another name")),
            false => Ok(name),
        }
    }

    fn gpu(&mut self) -> Parsed<u32> {
        self.table.get("gpu").map_or(Ok(0), gpu)
    }

    fn fill(&mut self, memory: Name, module: Option<Name>) -> Parsed<Op> {
        let data = self.table.get("data").map_or(Ok(memory.clone()), |value| self.defined(value))?;
        Ok(Op::Fill { memory, data, module, stream: self.stream()? })
    }

    pub fn op(&mut self) -> Parsed<Op> {
        let Some(&verb) = VERBS.iter().find(|verb| self.table.has(verb)) else {
            let is_argument =
                |key: &str| ["to", "gpu", "memory", "over", "into", "data", "holds", "peer", "blocking"].contains(&key);
            return match self.table.left_over().find(|key| !is_argument(key.get_ref())) {
                Some(key) => mistake(&key.span(), unknown("verb", key.get_ref(), VERBS.iter().copied())),
                None => mistake(&self.table.span, r#"this step does nothing; add a verb, such as create = "A""#),
            };
        };
        let value = self.table.need(verb, "...")?;
        let yes = |op| if boolean(value)? { Ok(op) } else { mistake(&value.span(), "write true, or remove the step") };
        Ok(match verb {
            "create" => Op::Create { name: self.defined(value)?, gpu: self.gpu()? },
            "retain" => Op::Retain { name: self.defined(value)?, gpu: self.gpu()? },
            "set" => Op::Set(self.unless("none", value, CONTEXT)?),
            "push" => Op::Push(self.used(value, CONTEXT)?),
            "pop" => yes(Op::Pop)?,
            "reset" => Op::Reset(self.used(value, CONTEXT)?),
            "destroy" => Op::Destroy(self.used(value, ANYTHING)?),
            "alloc" => {
                use Storage::*;
                let kinds = [("device", Device), ("pinned", Pinned), ("pageable", Pageable), ("array", Array)];
                let storage = self.table.get("memory").map_or(Ok(Device), |value| choice(value, &kinds))?;
                Op::Alloc { name: self.defined(value)?, storage }
            }
            "stream" => Op::Stream { name: self.defined(value)?, is_blocking: self.table.flag("blocking")? },
            "event" => Op::Event(self.defined(value)?),
            "texture" => Op::Texture { name: self.defined(value)?, over: self.argument("over", ARRAY)? },
            "load" => Op::Load(self.defined(value)?),
            "fill" => {
                let memory = self.used(value, LINEAR)?;
                self.fill(memory, None)?
            }
            "launch" => {
                let (module, memory) = (self.used(value, MODULE)?, self.argument("into", DEVICE)?);
                self.fill(memory, Some(module))?
            }
            "copy" => {
                let (from, to) = (self.used(value, MEMORY)?, self.argument("to", MEMORY)?);
                Op::Copy { from, to, stream: self.stream()?, is_peer: self.table.flag("peer")? }
            }
            "memset" => Op::Memset { memory: self.used(value, DEVICE)?, stream: self.stream()? },
            "fetch" => Op::Fetch {
                texture: self.used(value, TEXTURE)?,
                to: self.argument("to", DEVICE)?,
                stream: self.stream()?,
            },
            "hold" => Op::Hold { milliseconds: number(value, 1..=MAX_HOLD)?, stream: self.stream()? },
            "record" => Op::Record { event: self.used(value, EVENT)?, stream: self.stream()? },
            "wait" => Op::Wait { event: self.used(value, EVENT)?, stream: self.stream()? },
            "sync" => Op::Sync(self.unless("context", value, STREAM)?),
            "sum" => Op::Sum { memory: self.used(value, LINEAR)?, stream: self.stream()? },
            "verify" => {
                let memory = self.used(value, MEMORY)?;
                let data = self.table.get("holds").unwrap_or(value);
                let holds = Some(name(data, self.thread)?).filter(|data| !data.eq_ignore_ascii_case("zeros"));
                self.uses.extend(holds.clone().map(|name| Use { name, wanted: None, span: data.span() }));
                Op::Verify { memory, holds }
            }
            "current" => Op::ExpectContext(self.unless("none", value, CONTEXT)?),
            "idle" => Op::ExpectIdle(gpu(value)?),
            "fork" => Op::Fork { is_fresh: choice(value, &[("plain", false), ("exec", true)])? },
            "cudaSetDevice" => Op::SetDevice(gpu(value)?),
            "cudaDeviceReset" => yes(Op::DeviceReset)?,
            "cudaMemcpyToArray" => {
                Op::LegacyCopy { from: self.used(value, DEVICE)?, to: self.argument("to", ARRAY)?, is_to_array: true }
            }
            _ => {
                Op::LegacyCopy { from: self.used(value, ARRAY)?, to: self.argument("to", DEVICE)?, is_to_array: false }
            }
        })
    }
}

fn gpu(value: Value) -> Parsed<u32> {
    number(value, 0..=1).map(|gpu| gpu as u32)
}
