//! Takes typed values out of a TOML table, and complains about what is wrong or left over.

use std::ops::Range;

use toml::Spanned;
use toml::de::{DeTable, DeValue};

use super::source::{Parsed, mistake};
use crate::text::{did_you_mean, join};

pub type Value<'a> = &'a Spanned<DeValue<'a>>;

/// The longest name.
const MAX_NAME: usize = 32;

/// A table whose keys are read in any letter case.
pub struct Table<'a> {
    pub span: Range<usize>,
    entries: Vec<(Spanned<String>, Value<'a>)>,
    /// The keys that have been asked for.
    asked: Vec<&'static str>,
}

/// Says that `word` is none of `names`.
pub fn unknown<'a>(what: &str, word: &str, names: impl Iterator<Item = &'a str> + Clone) -> String {
    let suggestion = did_you_mean(word, names.clone());
    let help = match join(names, ", ") {
        _ if !suggestion.is_empty() => suggestion,
        list if list.is_empty() => "; an earlier step must make it".to_owned(),
        list => format!("; the choices are {list}"),
    };
    format!("unknown {what} `{}`{help}", word.chars().take(60).collect::<String>().escape_debug())
}

impl<'a> Table<'a> {
    pub fn new(table: &'a DeTable<'a>, span: Range<usize>) -> Parsed<Table<'a>> {
        let mut entries: Vec<(Spanned<String>, Value)> = Vec::new();
        for (key, value) in table {
            let name = key.get_ref().trim().to_lowercase();
            if entries.iter().any(|(earlier, _)| *earlier.get_ref() == name) {
                return mistake(&key.span(), format!("`{}` is given twice; remove one", name.escape_debug()));
            }
            entries.push((Spanned::new(key.span(), name), value));
        }
        entries.sort_by_key(|(key, _)| key.span().start);
        Ok(Table { span, entries, asked: Vec::new() })
    }

    /// `problem` is the complaint about a value that is no table.
    pub fn of(value: Value<'a>, problem: &str) -> Parsed<Table<'a>> {
        match value.get_ref() {
            DeValue::Table(table) => Table::new(table, value.span()),
            _ => mistake(&value.span(), problem),
        }
    }

    pub fn has(&self, key: &str) -> bool {
        self.entries.iter().any(|(name, _)| name.get_ref().eq_ignore_ascii_case(key))
    }

    pub fn get(&mut self, key: &'static str) -> Option<Value<'a>> {
        self.asked.push(key);
        self.entries.iter().find(|(name, _)| name.get_ref().eq_ignore_ascii_case(key)).map(|(_, value)| *value)
    }

    /// A value that must be there. `example` shows one.
    pub fn need(&mut self, key: &'static str, example: &str) -> Parsed<Value<'a>> {
        match self.get(key) {
            Some(value) => Ok(value),
            // A misspelt key explains a missing one best.
            None => match self.left_over().find(|name| !did_you_mean(name.get_ref(), [key]).is_empty()) {
                Some(name) => mistake(&name.span(), unknown("key", name.get_ref(), [key].into_iter())),
                None => mistake(&self.span, format!("`{key}` is missing; add {key} = {example}")),
            },
        }
    }

    /// Refuses a file whose `version` is not the one that is read.
    pub fn check_version(&mut self, known: u64) -> Parsed<()> {
        match self.get("version").filter(|version| number(version, known..=known).is_err()) {
            Some(version) => mistake(
                &version.span(),
                format!("this copycheck reads version {known}; a later one needs a newer copycheck"),
            ),
            None => Ok(()),
        }
    }

    pub fn flag(&mut self, key: &'static str) -> Parsed<bool> {
        self.get(key).map_or(Ok(false), boolean)
    }

    /// The keys that nobody has asked for.
    pub fn left_over(&self) -> impl Iterator<Item = &Spanned<String>> {
        let is_asked = |name: &Spanned<String>| self.asked.iter().any(|key| name.get_ref().eq_ignore_ascii_case(key));
        self.entries.iter().map(|(name, _)| name).filter(move |name| !is_asked(name))
    }

    pub fn finish(&self) -> Parsed<()> {
        match self.left_over().next() {
            Some(key) => mistake(&key.span(), unknown("key", key.get_ref(), self.asked.iter().copied())),
            None => Ok(()),
        }
    }
}

pub fn text(value: Value<'_>) -> Parsed<&str> {
    value
        .get_ref()
        .as_str()
        .map_or_else(|| mistake(&value.span(), "this must be text; put it in quotes"), |text| Ok(text.trim()))
}

/// Text on one line, however it was laid out.
pub fn prose(value: Value<'_>) -> Parsed<String> {
    Ok(text(value)?.split_whitespace().collect::<Vec<_>>().join(" ").replace(char::is_control, " "))
}

pub fn boolean(value: Value) -> Parsed<bool> {
    value.get_ref().as_bool().map_or_else(|| mistake(&value.span(), "this must be true or false, with no quotes"), Ok)
}

pub fn number(value: Value, range: std::ops::RangeInclusive<u64>) -> Parsed<u64> {
    let read =
        value.get_ref().as_integer().and_then(|integer| u64::from_str_radix(integer.as_str(), integer.radix()).ok());
    let problem = || format!("this must be a whole number from {} to {}, with no quotes", range.start(), range.end());
    read.filter(|number| range.contains(number)).map_or_else(|| mistake(&value.span(), problem()), Ok)
}

/// One of some words, in any letter case.
pub fn choice<T: Copy>(value: Value, choices: &[(&str, T)]) -> Parsed<T> {
    let word = text(value)?;
    match choices.iter().find(|(name, _)| name.eq_ignore_ascii_case(word)) {
        Some((_, chosen)) => Ok(*chosen),
        None => mistake(&value.span(), unknown("value", word, choices.iter().map(|(name, _)| *name))),
    }
}

/// A name, in which `$` stands for `thread`.
pub fn name(value: Value, thread: &str) -> Parsed<String> {
    let name = text(value)?.replace('$', thread);
    if (1..=MAX_NAME).contains(&name.len())
        && name.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"_-.".contains(&byte))
    {
        return Ok(name);
    }
    mistake(&value.span(), format!("a name must be 1 to {MAX_NAME} letters, digits, `_`, `-` or `.`"))
}

/// The items of a list, or else the value itself.
pub fn one_or_more(value: Value<'_>) -> Vec<Value<'_>> {
    value.get_ref().as_array().map_or_else(|| vec![value], |items| items.iter().collect())
}
