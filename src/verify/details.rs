//! A failure's evidence as lines of text.

use std::fmt::{self, Display, Formatter};

use super::{Damage, Failure, Sums};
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

impl Damage {
    /// The bounding box, and the map where that adds something.
    fn lines(&self) -> Vec<String> {
        if self.from == self.to {
            return Vec::new();
        }
        let mut lines = vec![format!("within ({}) to ({})", join(self.from, ", "), join(self.to, ", "))];
        if self.map.iter().any(|line| line.contains(['+', '.'])) {
            let (across, down) = (counted(self.cell[0], "element"), counted(self.cell[1], "row"));
            let unread = if self.map.iter().any(|line| line.contains('?')) { ", ? not read" } else { "" };
            lines.push(format!("map    a cell is {across} by {down}: # wrong, + partly wrong, . right{unread}"));
            lines.extend(self.map.iter().map(|line| format!("       {line}")));
        }
        lines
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
        if let Some(excerpt) = &self.excerpt {
            lines.push(format!("bytes  expected {}", excerpt.expected));
            lines.push(format!("       found    {}", excerpt.found));
        }
        lines.extend(self.damage.iter().flat_map(Damage::lines));
        lines.extend(self.stray.as_ref().map(|stray| {
            let (count, first, expected, found) = (counted(stray.count, "byte"), stray.first, stray.expected, stray.found);
            let place = if self.wrong.is_some() { format!(", in {}", stray.place) } else { String::new() };
            format!("stray  {count} outside the box; first {first:+} from its start{place}: expected {expected:#04x}, found {found:#04x}")
        }));
        lines.extend(self.notes.iter().cloned());
        lines
    }
}
