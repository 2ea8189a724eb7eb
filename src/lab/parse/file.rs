//! Reads a whole scenario: its settings, and its list of steps.

use toml::de::DeTable;

use super::check::{Mentions, check};
use super::step::Reader;
use crate::case::{Case, Format};
use crate::driver::Status;
use crate::input::source::{Mistake, Parsed, mistake, place};
use crate::input::table::{Table, Value, choice, name, number, one_or_more, prose, text, unknown};
use crate::lab::{Geometry, Op, Race, Scenario, Step, Variant};

/// The version of the file format that this reads, and that a file without `version` has.
const VERSION: u64 = 1;
const MAX_STEPS: usize = 500;
const MAX_THREADS: usize = 16;
const MAX_ROUNDS: u64 = 1000;
/// The most bytes in one memory.
const MAX_BYTES: u64 = 64 << 20;

/// The text of a scenario file.
pub fn load(path: &std::path::Path) -> Result<String, String> {
    crate::input::source::load(path, 256 << 10, "a scenario")
}

/// Reads the scenario `name` from `source`. An error names `origin`, the line and the column.
pub fn read(name: &str, origin: &str, source: &str) -> Result<Scenario, String> {
    let syntax = |error: toml::de::Error| Mistake {
        span: error.span().unwrap_or_default(),
        problem: format!(
            "{}; the file must be TOML, with text in quotes and commas between steps",
            error.message().trim_end()
        ),
    };
    let document = DeTable::parse(source).map_err(syntax);
    document
        .and_then(|document| scenario(name, source, document.get_ref()))
        .map_err(|mistake| mistake.shown(origin, source))
}

fn scenario(name: &str, source: &str, document: &DeTable) -> Parsed<Scenario> {
    let mut table = Table::new(document, 0..0)?;
    table.check_version(VERSION)?;
    let about = table.get("about").map(prose).transpose()?.unwrap_or_default();
    let fix = table.get("fix").map(prose).transpose()?;
    let mut scenario = Scenario {
        name: name.to_owned(),
        about,
        fix,
        is_runtime: table
            .get("api")
            .map_or(Ok(false), |value| choice(value, &[("driver", false), ("runtime", true)]))?,
        is_unchecked: table.flag("unchecked")?,
        guarantee: table.get("guarantee").map(error_code).transpose()?,
        geometry: geometry(&mut table)?,
        threads: Vec::new(),
        steps: Vec::new(),
    };
    let declared = table.get("threads");
    for thread in declared.map(one_or_more).unwrap_or_default() {
        add_thread(&mut scenario, thread)?;
    }
    let list = table.need("steps", r#"[{ create = "A" }, { current = "A" }]"#)?;
    table.finish()?;

    let mut steps = Steps { scenario, source, mentions: Vec::new(), are_threads_declared: declared.is_some() };
    steps.read(list, None, None)?;
    let Steps { mut scenario, mentions, .. } = steps;
    let is_runtime = |step: &Step| matches!(step.op, Op::SetDevice(_) | Op::DeviceReset | Op::LegacyCopy { .. });
    scenario.is_runtime |= scenario.steps.iter().any(is_runtime);
    scenario.variants().into_iter().try_for_each(|variant| check(&scenario, variant, &mentions, &list.span()))?;
    Ok(scenario)
}

/// An error's name, with or without the prefix that `cuda.h` gives it.
fn error_code(value: Value) -> Parsed<Status> {
    let word = text(value)?.to_uppercase();
    let (word, errors) = (word.strip_prefix("CUDA_ERROR_").unwrap_or(&word), &Status::NAMED[1..]);
    match errors.iter().find(|(_, name)| *name == word) {
        Some((status, _)) => Ok(*status),
        None => mistake(&value.span(), unknown("error", word, errors.iter().map(|(_, name)| *name))),
    }
}

fn add_thread(scenario: &mut Scenario, value: Value) -> Parsed<usize> {
    let thread = name(value, "$")?;
    match scenario.threads.iter().position(|known| *known == thread) {
        Some(known) => Ok(known),
        None if scenario.threads.len() == MAX_THREADS => {
            mistake(&value.span(), format!("this is past the limit of {MAX_THREADS} threads"))
        }
        None => {
            scenario.threads.push(thread);
            Ok(scenario.threads.len() - 1)
        }
    }
}

/// The sizes mean what they do in a case ID, whose parser checks them.
fn geometry(table: &mut Table) -> Parsed<Geometry> {
    let [extent, format, pitch] = ["extent", "format", "pitch"].map(|key| table.get(key));
    let word = |value: Option<Value>, default: &str| match value.map(text).transpose()? {
        Some(word) if word.contains([',', '-', '=']) => mistake(
            &value.map(|value| value.span()).unwrap_or_default(),
            "give one plain value, such as \"64x64\" or \"f32x1\"",
        ),
        word => Ok(word.unwrap_or(default).to_owned()),
    };
    let row = pitch.map_or(Ok(0), |value| number(value, 1..=MAX_BYTES))?;
    let id = format!("extent={},format={},pitch={row}", word(extent, "64x64")?, word(format, "f32x1")?);
    let blame = |key: &str| {
        [("format", format), ("pitch", pitch)]
            .iter()
            .find(|pair| pair.0 == key)
            .map_or(extent, |pair| pair.1)
            .map(|value| value.span())
            .unwrap_or_default()
    };
    let case = id.parse::<Case>().map_err(|error| Mistake { span: blame(&error.key), problem: error.problem })?;
    let layout = case.usual_layout(case.first());
    if !case.format.is_exact() {
        return mistake(&blame("format"), "a scenario needs an integer or float format, such as f32x1");
    }
    if !(16..=MAX_BYTES).contains(&case.box_bytes()) || layout.slice * case.region.0[2] > MAX_BYTES {
        return mistake(&blame("extent"), "a memory must have 16 bytes to 64 MiB; change `extent`");
    }
    let format = Format::ALL.iter().position(|format| *format == case.format).unwrap_or_default();
    Ok(Geometry { extent: case.region, rank: case.memories[1].shape.rank(), format, pitch: layout.pitch })
}

struct Steps<'a> {
    scenario: Scenario,
    source: &'a str,
    mentions: Vec<Mentions>,
    are_threads_declared: bool,
}

impl Steps<'_> {
    /// The threads that a step is `on`: by default, the first.
    fn threads(&mut self, table: &mut Table) -> Parsed<Vec<usize>> {
        let Some(on) = table.get("on") else {
            if self.scenario.threads.is_empty() {
                self.scenario.threads.push("main".to_owned());
            }
            return Ok(vec![0]);
        };
        let mut threads = Vec::new();
        for value in one_or_more(on) {
            let (known, thread) = (&self.scenario.threads, text(value)?);
            if self.are_threads_declared && !known.iter().any(|known| known == thread) {
                return mistake(&value.span(), unknown("thread", thread, known.iter().map(String::as_str)));
            }
            threads.push(add_thread(&mut self.scenario, value)?);
        }
        if threads.is_empty() {
            mistake(&on.span(), "this names no thread; name one, or remove `on`")
        } else {
            Ok(threads)
        }
    }

    fn read(&mut self, list: Value, race: Option<Race>, outer: Option<Variant>) -> Parsed<()> {
        for item in one_or_more(list) {
            let mut table = Table::of(item, r#"a step must be a table, such as { on = "main", create = "A" }"#)?;
            let only = table
                .get("only")
                .map(|value| choice(value, &[("mistake", Variant::Mistake), ("fixed", Variant::Fixed)]));
            let only = only.transpose()?.or(outer);
            if outer.is_some() && only != outer {
                return mistake(
                    &item.span(),
                    "this step is `only` for the other variant than its race; remove one `only`",
                );
            }
            if table.has("race") {
                if race.is_some() {
                    return mistake(&item.span(), "a race cannot hold another; move this one after it");
                }
                let rounds = number(table.need("race", "100")?, 1..=MAX_ROUNDS)? as u32;
                let race = Race { number: self.scenario.steps.len(), rounds };
                self.read(table.need("steps", "[...]")?, Some(race), only)?;
            } else {
                for thread in self.threads(&mut table)? {
                    if self.scenario.steps.len() == MAX_STEPS {
                        return mistake(&item.span(), format!("this is past the limit of {MAX_STEPS} steps"));
                    }
                    let mut reader =
                        Reader { table: &mut table, thread: &self.scenario.threads[thread], uses: Vec::new() };
                    let op = reader.op()?;
                    self.mentions.push(Mentions { span: item.span(), uses: reader.uses });
                    self.scenario.steps.push(Step {
                        line: place(self.source, item.span().start).0,
                        thread,
                        only,
                        race,
                        op,
                    });
                }
            }
            table.finish()?;
        }
        Ok(())
    }
}
