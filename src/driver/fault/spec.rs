//! A fault as text: `NAME`, or `NAME:key=value:key=value`.

use std::fmt;
use std::str::FromStr;

use strum::VariantNames;

use super::catalogue::{CATALOGUE, Entry};
use super::trigger::{Keys, Site, Trigger};
use crate::text::counted;

/// Every key, ordered so that each site takes a prefix of the list.
const KEYS: [&str; 9] = ["every", "after", "times", "gpu", "context", "memory", "leg", "from", "to"];

/// A fault of the [`CATALOGUE`], with any keys that narrow or override its trigger.
///
/// | key | the fault strikes only |
/// |---|---|
/// | `gpu=N` | under a context on that GPU; this lifts a default context |
/// | `context=N` | under the Nth context that the process obtained, from 0 |
/// | `after=N` | once N matching calls have gone by |
/// | `every=N` | the Nth matching call since the last strike, or the next that it can change |
/// | `times=N` | N times in each process |
/// | `memory=KIND` | that kind of linear memory |
/// | `leg=LEG` | `to-array`, `from-array` or `any` copies |
/// | `from=GPU`, `to=GPU` | copies from one context's memory to another's, on those GPUs |
#[derive(Clone, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
#[serde(try_from = "String", into = "String")]
pub struct Fault {
    index: usize,
    keys: Keys,
}

impl Fault {
    /// Its row of the catalogue.
    pub fn entry(&self) -> &'static Entry {
        &CATALOGUE[self.index]
    }

    /// The words that each [complaint](Fault::complaint) starts with.
    pub(crate) const COMPLAINT: &str = "the injected fault";

    /// What is wrong with a run in which it struck so often and nothing failed.
    pub fn complaint(&self, strikes: u64) -> Option<String> {
        match strikes {
            0 => Some(format!("{} never struck, so this run says nothing about it", Fault::COMPLAINT)),
            _ if self.entry().is_slowdown() => None,
            _ => Some(format!("{} struck {}, and no check noticed", Fault::COMPLAINT, counted(strikes, "time"))),
        }
    }

    pub(super) fn trigger(&self) -> Trigger {
        let defaults = self.entry().trigger;
        Trigger { keys: self.keys.or(defaults.keys), ..defaults }
    }
}

/// Why a text does not specify a fault.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{0}")]
pub struct ParseFaultError(String);

impl FromStr for Fault {
    type Err = ParseFaultError;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let mut parts = text.split(':');
        let name = parts.next().unwrap_or_default();
        let names: Vec<_> = CATALOGUE.iter().map(|entry| entry.name).collect();
        let index = names
            .iter()
            .position(|known| *known == name)
            .ok_or_else(|| ParseFaultError(format!("unknown fault `{name}`; {}", choices(name, &names))))?;
        let mut keys = Keys::NONE;
        for part in parts {
            set(&mut keys, CATALOGUE[index].trigger.site, part)
                .map_err(|problem| ParseFaultError(format!("fault {name}: {problem}")))?;
        }
        Ok(Self { index, keys })
    }
}

fn set(keys: &mut Keys, site: Site, part: &str) -> Result<(), String> {
    let (key, value) = part.split_once('=').ok_or_else(|| format!("expected key=value, found `{part}`"))?;
    // A key that means nothing at this site is refused: ignoring it would widen the fault unnoticed.
    let allowed = match site {
        Site::Init => &KEYS[..3],
        Site::Launch(_) => &KEYS[..5],
        Site::Memset => &KEYS[..6],
        Site::Copy => &KEYS[..],
    };
    let number = |least: u64| {
        let parsed = value.parse().ok().filter(|number| *number >= least);
        parsed.ok_or_else(|| format!("`{key}` takes a whole number from {least} up, not `{value}`"))
    };
    let repeated = match allowed.contains(&key).then_some(key) {
        Some("every") => keys.every.replace(number(1)?).is_some(),
        Some("after") => keys.after.replace(number(0)?).is_some(),
        Some("times") => keys.times.replace(number(1)?).is_some(),
        Some("gpu") => keys.gpu.replace(number(0)?).is_some(),
        Some("context") => keys.context.replace(number(0)?).is_some(),
        Some("memory") => keys.memory.replace(word(key, value)?).is_some(),
        Some("leg") => keys.leg.replace(word(key, value)?).is_some(),
        Some("from") => keys.from.replace(number(0)?).is_some(),
        Some("to") => keys.to.replace(number(0)?).is_some(),
        _ => return Err(format!("it has no key `{key}`; {}", choices(key, allowed))),
    };
    if repeated { Err(format!("`{key}` is given twice")) } else { Ok(()) }
}

fn word<T: FromStr + VariantNames>(key: &str, value: &str) -> Result<T, String> {
    value.parse().map_err(|_| format!("unknown {key} `{value}`; {}", choices(value, T::VARIANTS)))
}

/// Lists `known`, after the one nearest to `given` if any is near.
fn choices(given: &str, known: &[&str]) -> String {
    let scored = known.iter().map(|name| (strsim::jaro_winkler(given, name), name));
    let list = known.join(", ");
    match scored.filter(|(score, _)| *score > 0.7).max_by(|a, b| a.0.total_cmp(&b.0)) {
        Some((_, nearest)) => format!("did you mean `{nearest}`? The choices are {list}"),
        None => format!("the choices are {list}"),
    }
}

impl fmt::Display for Fault {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.entry().name)?;
        macro_rules! write_keys {
            ($($key:ident),*) => {
                let Keys { $($key),* } = self.keys;
                $(if let Some(value) = $key {
                    write!(f, ":{}={value}", stringify!($key))?;
                })*
            };
        }
        write_keys!(gpu, context, every, after, times, memory, leg, from, to);
        Ok(())
    }
}

impl fmt::Debug for Fault {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Fault({self})")
    }
}

impl TryFrom<String> for Fault {
    type Error = ParseFaultError;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        text.parse()
    }
}

impl From<Fault> for String {
    fn from(fault: Fault) -> Self {
        fault.to_string()
    }
}

#[cfg(test)]
mod tests {
    use rstest::rstest;

    use super::*;

    fn fault(text: &str) -> Fault {
        text.parse().unwrap()
    }

    #[test]
    fn every_name_selects_its_own_row() {
        for (index, entry) in CATALOGUE.iter().enumerate() {
            assert_eq!(fault(entry.name), Fault { index, keys: Keys::NONE });
            assert_eq!(fault(entry.name).to_string(), entry.name);
        }
    }

    #[rstest]
    #[case("flip-bit:gpu=1:context=2:every=3:after=4:times=5:memory=vmm:leg=to-array:from=6:to=7")]
    #[case("drop-memset:memory=pool")]
    #[case("init-hang:after=0")]
    fn text_and_json_round_trip(#[case] text: &str) {
        assert_eq!(fault(text).to_string(), text);
        let json = serde_json::to_string(&fault(text)).unwrap();
        assert_eq!(json, format!("\"{text}\""));
        assert_eq!(serde_json::from_str::<Fault>(&json).unwrap(), fault(text));
    }

    #[test]
    fn the_order_of_keys_does_not_matter() {
        assert_eq!(fault("peer-zeros:to=0:from=1"), fault("peer-zeros:from=1:to=0"));
    }

    #[rstest]
    #[case("drop-copy", Some(0))]
    #[case("drop-copy:times=1", Some(0))]
    #[case("drop-copy:context=2", Some(2))]
    #[case("drop-copy:gpu=1", None)]
    fn naming_a_lane_replaces_the_default_one(#[case] text: &str, #[case] context: Option<u64>) {
        assert_eq!(fault(text).trigger().keys.context, context);
    }

    #[rstest]
    #[case("flipbit", "did you mean `flip-bit`? The choices are drop-copy, drop-upload,")]
    #[case("", "unknown fault ``; the choices are drop-copy,")]
    #[case("flip-bit:", "expected key=value")]
    #[case("flip-bit:evry=2", "did you mean `every`?")]
    #[case("flip-bit:every=0", "`every` takes a whole number from 1 up")]
    #[case("flip-bit:times=0", "`times` takes a whole number from 1 up")]
    #[case("flip-bit:gpu=-1", "not `-1`")]
    #[case("flip-bit:after=99999999999999999999", "`after` takes a whole number")]
    #[case("flip-bit:gpu=0:gpu=1", "`gpu` is given twice")]
    #[case("flip-bit:memory=pined", "did you mean `pinned`?")]
    #[case("flip-bit:leg=up", "to-array, from-array, any")]
    #[case("skip-kernel:memory=pool", "no key `memory`")]
    #[case("drop-memset:leg=any", "no key `leg`")]
    #[case("init-crash:gpu=0", "no key `gpu`")]
    fn bad_text_is_refused_with_the_reason(#[case] text: &str, #[case] reason: &str) {
        let message = text.parse::<Fault>().unwrap_err().to_string();
        assert!(message.contains(reason), "{message}");
    }
}
