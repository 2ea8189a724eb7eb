//! Reads a waiver file, which is TOML.

use std::path::Path;

use globset::{GlobBuilder, GlobMatcher};
use strum::VariantArray;
use toml::de::DeTable;

use super::Waiver;
use crate::input::source::{self, Mistake, Parsed, mistake};
use crate::input::table::{Table, Value, choice, one_or_more, prose, text};
use crate::text::join;
use crate::verify::Cause;

/// The version of the file format that this reads, and that a file without `version` has.
const VERSION: u64 = 1;
const MAX_BYTES: u64 = 256 << 10;
const MAX_WAIVERS: usize = 500;
const MAX_GLOB: usize = 1024;

/// The waivers in a file. An error names the line and the column.
pub fn load(path: &Path) -> Result<Vec<Waiver>, String> {
    let text = source::load(path, MAX_BYTES, "a waiver file")?;
    let syntax = |error: toml::de::Error| Mistake {
        span: error.span().unwrap_or_default(),
        problem: format!("{}; the file must be TOML, with text in quotes", error.message().trim_end()),
    };
    let read = DeTable::parse(&text).map_err(syntax).and_then(|document| waivers(document.get_ref()));
    read.map_err(|mistake| mistake.shown(&path.display().to_string(), &text))
}

fn waivers(document: &DeTable) -> Parsed<Vec<Waiver>> {
    let mut table = Table::new(document, 0..0)?;
    let has_version = table.has("version");
    table.check_version(VERSION)?;
    let list = table.get("waiver").map(one_or_more).unwrap_or_default();
    table.finish()?;
    match list.get(MAX_WAIVERS) {
        Some(excess) => mistake(&excess.span(), format!("this is past the limit of {MAX_WAIVERS} waivers")),
        None if list.is_empty() && !has_version => {
            mistake(&(0..0), "the file is empty; add a [[waiver]], or `version = 1` if there is meant to be none")
        }
        None => list.into_iter().map(waiver).collect(),
    }
}

fn waiver(value: Value) -> Parsed<Waiver> {
    let mut table = Table::of(value, "a waiver must be a table; start each with [[waiver]]")?;
    let keys = ["case", "cell", "gpu", "driver", "cause"];
    let parts @ [case, cell, gpu, driver, cause] = keys.map(|key| table.get(key));
    let reason = table.need("reason", r#""why this is known, and where it is tracked""#)?;
    table.finish()?;
    if case.is_none() && cell.is_none() {
        return mistake(&table.span, r#"`case` is missing; add a pattern such as case = "*format=u8x4*""#);
    }
    if prose(reason)?.is_empty() {
        return mistake(&reason.span(), "the reason is empty; say why this failure is known");
    }
    let causes: Vec<(&str, Cause)> = Cause::VARIANTS.iter().map(|&cause| (cause.into(), cause)).collect();
    let range = |value: Value| text(value)?.parse().or_else(|problem: String| mistake(&value.span(), problem));
    let given = keys.iter().zip(parts).filter_map(|(key, part)| Some(format!("{key} {}", prose(part?).ok()?)));
    Ok(Waiver {
        case: case.map(glob).transpose()?,
        cell: cell.map(glob).transpose()?,
        gpu: gpu.map(glob).transpose()?,
        drivers: driver.map(range).transpose()?,
        cause: cause.map(|value| choice(value, &causes)).transpose()?,
        pattern: join(given, "; "),
        reason: prose(reason)?,
    })
}

fn glob(value: Value) -> Parsed<GlobMatcher> {
    let pattern = text(value)?;
    // Braces nest, and the matcher panics past a depth of its own.
    if !(1..=MAX_GLOB).contains(&pattern.len()) || pattern.matches('{').count() > 16 {
        return mistake(&value.span(), format!("a pattern must have 1 to {MAX_GLOB} bytes, and at most 16 `{{`"));
    }
    match GlobBuilder::new(pattern).case_insensitive(true).build() {
        Ok(glob) => Ok(glob.compile_matcher()),
        Err(error) => mistake(&value.span(), error.kind().to_string()),
    }
}
