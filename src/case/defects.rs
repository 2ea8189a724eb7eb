//! Legal cases that every driver tried gets wrong. `docs/driver-defects.md` shows each with a standalone program.
//!
//! They would fail every healthy machine, so the matrix keeps them in one cell that is skipped unless asked for.

use super::{Case, Expect, Memory, Shape};

impl Case {
    /// The known defect that the case runs into, if any.
    pub(crate) fn known_defect(&self) -> Option<&'static str> {
        let is_misplaced = |array: &Memory, linear: &Memory| {
            array.shape == Shape::D1Layered && !linear.is_array() && linear.extent.0[1] > 1
        };
        let has_layers = self.region.0[2] > 1 && self.expect == Expect::Exact;
        let is_hit = has_layers && self.legs().any(|(from, to)| is_misplaced(from, to) || is_misplaced(to, from));
        is_hit.then_some("copies to and from 1D layered arrays ignore the slice height of linear memory")
    }
}
