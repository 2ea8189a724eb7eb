//! A file's text as people save it, and places in it.

use std::fs::File;
use std::io::Read;
use std::ops::Range;
use std::path::Path;

use encoding_rs::{Encoding, UTF_8};

/// A mistake, and the bytes of the text that it is about.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Mistake {
    pub span: Range<usize>,
    pub problem: String,
}

pub type Parsed<T> = Result<T, Mistake>;

pub fn mistake<T>(span: &Range<usize>, problem: impl Into<String>) -> Parsed<T> {
    Err(Mistake { span: span.clone(), problem: problem.into() })
}

/// The text of a file in UTF-8, or in UTF-16 with a byte order mark. `what` may have up to `limit` bytes.
pub fn read(path: &Path, limit: u64, what: &str) -> Result<String, String> {
    let mut bytes = Vec::new();
    let read = File::open(path).and_then(|file| file.take(limit + 1).read_to_end(&mut bytes));
    read.map_err(|error| format!("cannot read {}: {error}", path.display()))?;
    if bytes.len() as u64 > limit {
        let limit = if limit < 1 << 20 { format!("{} KiB", limit >> 10) } else { format!("{} MiB", limit >> 20) };
        return Err(format!("{} is past the limit of {limit} for {what}", path.display()));
    }
    let (encoding, mark) = Encoding::for_bom(&bytes).unwrap_or((UTF_8, 0));
    let text = encoding
        .decode_without_bom_handling_and_without_replacement(&bytes[mark..])
        .filter(|text| !text.contains('\0'));
    let refusal = || format!("{} is not text in UTF-8, or in UTF-16 with a byte order mark", path.display());
    text.map(String::from).ok_or_else(refusal)
}

/// The same for a file that is typed by hand, with plain line ends and spaces.
pub fn load(path: &Path, limit: u64, what: &str) -> Result<String, String> {
    let text = read(path, limit, what)?;
    // Text pasted from a web page has no-break spaces, which nobody can see and TOML refuses.
    Ok(text.replace("\r\n", "\n").replace('\r', "\n").replace('\u{a0}', " "))
}

/// The line and column of a byte, from 1.
pub fn place(text: &str, offset: usize) -> (usize, usize) {
    let before = text.get(..offset).unwrap_or(text);
    (before.matches('\n').count() + 1, before.rsplit('\n').next().unwrap_or_default().chars().count() + 1)
}

impl Mistake {
    /// The mistake as a compiler would show it.
    pub fn shown(&self, origin: &str, text: &str) -> String {
        let (line, column) = place(text, self.span.start);
        let skipped = column.saturating_sub(100);
        let visible = |c: char| if c.is_control() { ' ' } else { c };
        let source: String =
            text.lines().nth(line - 1).unwrap_or_default().chars().skip(skipped).take(160).map(visible).collect();
        format!("{origin}:{line}:{column}: {}\n  {source}\n  {}^", self.problem, " ".repeat(column - 1 - skipped))
    }
}
