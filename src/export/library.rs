//! The C helpers, and the choice of those that a program uses.
//!
//! Each file is a list of parts with a blank line between them. A part defines one macro, type or function.

use std::collections::HashSet;

use crate::text::join;

/// The types and state that every program has.
pub const BASE: &str = include_str!("c/base.h");

const FILES: [&str; 5] = [
    include_str!("c/pattern.c"),
    include_str!("c/checks.c"),
    include_str!("c/memory.c"),
    include_str!("c/calls.c"),
    include_str!("c/lanes.c"),
];

/// The helpers that some code needs.
pub struct Helpers {
    /// Macros, types and prototypes, which go before that code.
    pub declarations: String,
    /// Functions, which go after it.
    pub definitions: String,
}

fn is_word(letter: char) -> bool {
    letter.is_ascii_alphanumeric() || letter == '_'
}

/// The identifiers of C or PTX text, outside comments and strings.
pub fn words(text: &str) -> impl Iterator<Item = &str> {
    let code = text.lines().filter_map(|line| line.split("//").next()).flat_map(|line| line.split('"').step_by(2));
    code.flat_map(|code| code.split(|letter| !is_word(letter)))
        .filter(|word| word.starts_with(|first: char| !first.is_ascii_digit()))
}

/// The parts, each with its name, that `roots` name, and those that they name in turn. Their order is kept.
pub fn reachable<'a>(parts: &[(&'a str, &'a str)], roots: impl IntoIterator<Item = &'a str>) -> Vec<&'a str> {
    let (mut wanted, mut is_taken): (HashSet<&str>, _) = (roots.into_iter().collect(), vec![false; parts.len()]);
    while let Some(next) = (0..parts.len()).find(|&index| !is_taken[index] && wanted.contains(parts[index].0)) {
        is_taken[next] = true;
        wanted.extend(words(parts[next].1));
    }
    parts.iter().zip(is_taken).filter(|(_, is_taken)| *is_taken).map(|(part, _)| part.1).collect()
}

/// A function's text from its return type to its closing bracket.
fn signature(part: &str) -> Option<&str> {
    let start = part.lines().take_while(|line| line.starts_with("//")).map(|line| line.len() + 1).sum();
    let code = part.get(start..).filter(|code| !code.starts_with('#') && !code.starts_with("typedef"))?;
    code.split(" {\n").next()
}

fn name(part: &str) -> Option<&str> {
    match signature(part) {
        Some(signature) => words(signature.split('(').next()?).last(),
        None => part.split_once("#define").map_or(words(part).last(), |(_, rest)| words(rest).next()),
    }
}

/// The helpers that `code` uses, and those that `roots` name.
pub fn helpers(code: &str, roots: &[&str]) -> Helpers {
    helpers_among(&FILES, code, roots)
}

fn parts<'a>(files: &[&'a str]) -> Vec<(&'a str, &'a str)> {
    files.iter().flat_map(|file| file.trim_end().split("\n\n")).filter_map(|part| Some((name(part)?, part))).collect()
}

/// The parts of these names, for programs that have other helpers.
pub fn shared(names: &[&str]) -> String {
    let all = [parts(&[BASE]), parts(&FILES)].concat();
    join(all.iter().filter(|(name, _)| names.contains(name)).map(|(_, part)| part), "\n\n")
}

/// The same as [`helpers`], from other files.
pub fn helpers_among(files: &[&str], code: &str, roots: &[&str]) -> Helpers {
    let used = reachable(&parts(files), words(code).chain(roots.iter().copied()));
    let (functions, others): (Vec<&str>, Vec<&str>) = used.into_iter().partition(|part| signature(part).is_some());
    let prototypes = functions.iter().filter_map(|part| signature(part)).filter(|text| text.starts_with("static"));
    let prototypes = join(prototypes.map(|signature| format!("{signature};")), "\n");
    Helpers { declarations: format!("{}\n\n{prototypes}", others.join("\n\n")), definitions: functions.join("\n\n") }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_helpers_that_code_calls_are_taken() {
        let helpers = helpers("x = pattern_word(p, 0, 0, 0); // fill_host\nputs(\"check_host\");", &[]);
        let names: Vec<_> = helpers.definitions.split("\n\n").filter_map(name).collect();
        assert_eq!(names, ["mix", "pattern_word"]);
    }
}
