//! A failure's evidence as lines of text.

use std::fmt::{self, Display, Formatter};

use super::{Failure, Sums};
use crate::text::{counted, grouped, join};

impl Display for Sums {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        let [before, cleared, after] = [self.before, self.cleared, self.after].map(|sum| match sum {
            None => "-".to_owned(),
            Some(0) => "0".to_owned(),
            Some(sum) => format!("{sum:#018x}"),
        });
        write!(f, "before {before}, cleared {cleared}, after {after}")
    }
}

impl Failure {
    /// The evidence, a line at a time.
    pub(crate) fn details(&self) -> Vec<String> {
        let (sums, mut lines) = (&self.sums, Vec::new());
        lines.extend((*sums != Sums::default()).then(|| format!("sums   {sums}")));
        lines.extend(self.wrong.as_ref().map(|wrong| {
            let (count, total, first) =
                (grouped(wrong.count), counted(wrong.total, "element"), join(wrong.first, ", "));
            format!("wrong  {count} of {total}; first at ({first}): expected {}, found {}", wrong.expected, wrong.found)
        }));
        lines.extend(self.stray.as_ref().map(|stray| {
            let (count, first, expected, found) = (counted(stray.count, "byte"), stray.first, stray.expected, stray.found);
            format!("stray  {count} outside the box; first {first:+} from its start: expected {expected:#04x}, found {found:#04x}")
        }));
        lines.extend(self.notes.iter().cloned());
        lines
    }
}
