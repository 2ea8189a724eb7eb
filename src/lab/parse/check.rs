//! What makes a whole scenario senseless. Misuse of the driver is not that: it is what scenarios are for.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;

use super::step::Use;
use crate::input::source::{Parsed, mistake};
use crate::input::table::unknown;
use crate::lab::{Op, Scenario, Storage, Type, Variant};

/// The most contexts that a scenario may create, each of which takes about 500 MiB.
const MAX_CONTEXTS: usize = 8;
/// The most bytes that all of its memories may take.
const MAX_MEMORY: u64 = 1 << 30;

/// Where a step is in the file, and the names that it uses.
pub struct Mentions {
    pub span: Range<usize>,
    pub uses: Vec<Use>,
}

/// `mentions` has an entry for each step, and `whole` is where the list of steps is.
pub fn check(scenario: &Scenario, variant: Variant, mentions: &[Mentions], whole: &Range<usize>) -> Parsed<()> {
    let (mut types, mut data, mut primaries) =
        (BTreeMap::<&str, Type>::new(), BTreeSet::<&str>::new(), BTreeSet::new());
    let (mut contexts, mut memories, geometry) = (0, 0, scenario.geometry);
    let within = if scenario.variants().len() > 1 { format!(" in the {variant} variant") } else { String::new() };
    for (place, step) in scenario.steps_of(variant) {
        let Mentions { span, uses } = &mentions[place];
        for Use { name, wanted, span } in uses {
            let problem = match (wanted, types.get(name.as_str())) {
                (None, _) if data.contains(name.as_str()) => continue,
                (None, _) => unknown("data", name, data.iter().copied().chain(["zeros"])),
                (Some(wanted), Some(&found)) if (wanted.admits)(found) => continue,
                (Some(wanted), Some(_)) => format!("`{name}` is no {}; name one that is", wanted.what),
                (Some(wanted), None) => unknown(
                    wanted.what,
                    name,
                    types.iter().filter(|(_, found)| (wanted.admits)(**found)).map(|(name, _)| *name),
                ),
            };
            return mistake(span, problem + &within);
        }
        if let Some((name, new)) = step.op.defines()
            && types.insert(name, new).is_some_and(|old| old != new)
        {
            return mistake(
                span,
                format!("`{name}` already stands for something of another kind; choose another name"),
            );
        }
        let is_packed = geometry.pitch == geometry.layout(Storage::Array).pitch;
        let is_on_host = |name: &str| matches!(types[name], Type::Memory(Storage::Pinned | Storage::Pageable));
        contexts += usize::from(matches!(step.op, Op::Create { .. }));
        memories += u64::from(matches!(step.op, Op::Alloc { .. }));
        let problem = match &step.op {
            _ if contexts > MAX_CONTEXTS => format!("this is past the limit of {MAX_CONTEXTS} created contexts"),
            _ if memories * geometry.bytes() > MAX_MEMORY => {
                "this is past the limit of 1 GiB of memory; lower `extent`".to_owned()
            }
            Op::Create { .. } | Op::Alloc { .. } | Op::Load(_) | Op::Sum { .. } | Op::Fork { .. }
                if step.race.is_some() =>
            {
                "this step cannot be repeated in a race; move it before or after".to_owned()
            }
            Op::Reset(name) if !primaries.contains(name) => {
                format!("`{name}` is no primary context; `destroy` it, or get it with `retain`")
            }
            Op::Fetch { .. } | Op::LegacyCopy { .. } if !is_packed => {
                "this step needs rows with no padding; remove `pitch`".to_owned()
            }
            Op::Fill { memory, stream: Some(_), .. } | Op::Sum { memory, stream: Some(_) } if is_on_host(memory) => {
                "the host does this step itself, in no stream; remove `stream`".to_owned()
            }
            Op::Retain { name, .. } => {
                primaries.insert(name);
                continue;
            }
            Op::Fill { data: name, .. } => {
                data.insert(name);
                continue;
            }
            _ => continue,
        };
        return mistake(span, problem);
    }
    if scenario.steps_of(variant).any(|(_, step)| step.op.is_check()) {
        return Ok(());
    }
    mistake(whole, format!("nothing is checked{within}; add a `verify`, `current` or `idle` step"))
}
