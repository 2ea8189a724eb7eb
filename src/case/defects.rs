//! Legal cases that every driver tried gets wrong. `docs/driver-defects.md` shows each with a standalone program.
//!
//! They would fail every healthy machine, so the matrix keeps them in one cell that is skipped unless asked for.

use super::{Case, Expect, Memory, Shape};

/// Whether a copy from the first memory to the second runs into a defect.
type Test = fn(&Case, &Memory, &Memory) -> bool;

const DEFECTS: [(&str, Test); 2] = [
    ("device copies of 1D layered arrays ignore the slice height", |case, from, to| {
        let is_misplaced = |array: &Memory, linear: &Memory| {
            array.shape == Shape::D1Layered && linear.kind.is_device_linear() && linear.extent.0[1] > 1
        };
        case.region.0[2] > 1 && (is_misplaced(from, to) || is_misplaced(to, from))
    }),
    ("rows over 32 KiB from an array to unaligned device memory come out wrong", |case, from, to| {
        let rows = case.usual_layout(to).rows(to.at, case.region);
        let starts = [(true, rows.start), (rows.height > 1, rows.pitch), (rows.depth > 1, rows.slice)];
        let is_unaligned = starts.iter().any(|&(counts, bytes)| counts && bytes % 4 != 0);
        from.is_array() && to.kind.is_device_linear() && case.format.bytes >= 8 && rows.width > 32 << 10 && is_unaligned
    }),
];

impl Case {
    /// The known defect that the case runs into, if any.
    pub(crate) fn known_defect(&self) -> Option<&'static str> {
        let is_hit = |test: Test| self.expect == Expect::Exact && self.legs().any(|(from, to)| test(self, from, to));
        DEFECTS.iter().find(|(_, test)| is_hit(*test)).map(|(name, _)| *name)
    }
}
