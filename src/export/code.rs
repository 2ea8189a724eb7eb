//! C statements, and the folding of repeated ones into loops, which keeps a long plan short.

use std::collections::HashMap;

use crate::text::join;

/// Stands in a statement for a number that may change from one repetition to the next.
pub const NUMBER: char = '\u{1}';
/// The same, for a number that is added to what comes before it. A constant 0 is left out.
pub const OFFSET: char = '\u{2}';

/// The fewest repetitions that are worth a loop.
const FEWEST: usize = 3;
/// How many later statements of the same text are tried as the start of a second repetition.
const CANDIDATES: usize = 256;
const COLUMNS: usize = 116;

/// One or more lines of C, with a number for each placeholder.
#[derive(Clone, Debug, Default)]
pub struct Statement {
    pub text: String,
    pub numbers: Vec<u64>,
}

impl From<String> for Statement {
    fn from(text: String) -> Statement {
        Statement { text, numbers: Vec::new() }
    }
}

impl Statement {
    /// Its text, with the next of `values` for each placeholder.
    fn filled(&self, values: &mut impl Iterator<Item = String>) -> String {
        let mut text = String::with_capacity(self.text.len());
        for letter in self.text.chars() {
            match (letter, matches!(letter, NUMBER | OFFSET).then(|| values.next()).flatten()) {
                (OFFSET, Some(value)) if value == "0" => {}
                (OFFSET, Some(value)) => text.extend([" + ", &value]),
                (_, Some(value)) => text.push_str(&value),
                (_, None) => text.push(letter),
            }
        }
        text
    }
}

pub fn indented(text: &str) -> String {
    join(text.split('\n').map(|line| if line.is_empty() { String::new() } else { format!("    {line}") }), "\n")
}

/// Items with `separator` between them, on as few lines as fit the page.
pub fn wrapped(items: impl IntoIterator<Item = impl AsRef<str>>, separator: &str) -> String {
    let (mut text, mut line_start) = (String::new(), 0);
    for item in items {
        let item = item.as_ref();
        if !text.is_empty() && text.len() - line_start + item.len() > COLUMNS - 8 {
            text.extend([separator.trim_end(), "\n"]);
            line_start = text.len();
        } else if !text.is_empty() {
            text.push_str(separator);
        }
        text.push_str(item);
    }
    text
}

/// The statements as text, with a loop for each run of one statement, and then for each run of several.
pub fn folded(statements: Vec<Statement>) -> String {
    let statements = fold(fold(statements, 1, "i"), usize::MAX, "n");
    join(statements.iter().map(|statement| statement.filled(&mut statement.numbers.iter().map(u64::to_string))), "\n")
}

fn fold(statements: Vec<Statement>, longest: usize, counter: &str) -> Vec<Statement> {
    let mut known = HashMap::new();
    let texts: Vec<usize> = statements
        .iter()
        .enumerate()
        .map(|(index, statement)| *known.entry(&statement.text).or_insert(index))
        .collect();
    let (mut out, mut start) = (Vec::new(), 0);
    while start < texts.len() {
        let rest = &texts[start..];
        let periods = (1..=longest.min(rest.len() / FEWEST)).filter(|&period| rest[period] == rest[0]).take(CANDIDATES);
        let count = |period| rest.chunks_exact(period).take_while(|chunk| *chunk == &rest[..period]).count();
        match periods.map(|period| (period, count(period))).find(|&(_, count)| count >= FEWEST) {
            Some((period, count)) => {
                out.push(looped(&statements[start..start + period * count], period, counter).into());
                start += period * count;
            }
            None => {
                out.push(statements[start].clone());
                start += 1;
            }
        }
    }
    out
}

/// A loop over repetitions of `period` statements. Numbers that do not rise evenly come from a table.
fn looped(statements: &[Statement], period: usize, counter: &str) -> String {
    let numbers = |body: &[Statement]| body.iter().flat_map(|statement| statement.numbers.clone()).collect();
    let rows: Vec<Vec<u64>> = statements.chunks(period).map(numbers).collect();
    let mut columns: Vec<Vec<u64>> = Vec::new();
    let mut values = (0..rows[0].len()).map(|place| {
        let column: Vec<u64> = rows.iter().map(|row| row[place]).collect();
        let rise = column[1].checked_sub(column[0]);
        match (column[0], rise.filter(|_| column.windows(2).all(|pair| pair[1].checked_sub(pair[0]) == rise))) {
            (first, Some(0)) => first.to_string(),
            (0, Some(1)) => counter.to_owned(),
            (first, Some(1)) => format!("{first} + {counter}"),
            (0, Some(rise)) => format!("{rise} * {counter}"),
            (first, Some(rise)) => format!("{first} + {rise} * {counter}"),
            (_, None) => {
                let place = columns.iter().position(|known| *known == column).unwrap_or_else(|| {
                    columns.push(column);
                    columns.len() - 1
                });
                format!("table_{counter}[{place}][{counter}]")
            }
        }
    });
    let body = join(statements[..period].iter().map(|statement| statement.filled(&mut values)), "\n");
    let (count, body) = (rows.len(), indented(body.trim_matches('\n')));
    let table = columns.iter().map(|column| format!("{{{}}}", wrapped(column.iter().map(u64::to_string), ",")));
    let table = match columns.len() {
        0 => String::new(),
        _ => format!(
            "    static const u64 table_{counter}[][{count}] = {{\n{}}};\n",
            indented(&indented(&join(table, ",\n")))
        ),
    };
    format!("for (u64 {counter} = 0; {counter} < {count}; {counter}++) {{\n{table}{body}\n}}")
}

#[cfg(test)]
mod tests {
    use rstest::rstest;

    use super::*;

    fn calls(offsets: &[u64]) -> Vec<Statement> {
        offsets.iter().map(|&offset| Statement { text: format!("f(p{OFFSET});"), numbers: vec![offset] }).collect()
    }

    #[rstest]
    #[case::too_few(&[0, 8], "f(p); f(p + 8);")]
    #[case::even(&[4, 12, 20], "for (u64 i = 0; i < 3; i++) { f(p + 4 + 8 * i); }")]
    #[case::uneven(
        &[0, 8, 17],
        "for (u64 i = 0; i < 3; i++) { static const u64 table_i[][3] = { {0,8,17}}; f(p + table_i[0][i]); }"
    )]
    fn a_run_of_one_statement_becomes_a_loop(#[case] offsets: &[u64], #[case] text: &str) {
        assert_eq!(join(folded(calls(offsets)).split_whitespace(), " "), text);
    }

    #[test]
    fn rounds_become_a_loop_around_the_inner_ones() {
        let round = |key| [calls(&[0, 1, 2]), vec![Statement { text: format!("g({NUMBER});"), numbers: vec![key] }]];
        let text = folded((5..9).flat_map(round).flatten().collect());
        let expected = "for (u64 n = 0; n < 4; n++) { for (u64 i = 0; i < 3; i++) { f(p + i); } g(5 + n); }";
        assert_eq!(join(text.split_whitespace(), " "), expected);
    }
}
