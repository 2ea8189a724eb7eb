//! Parses and compares driver versions, such as 580.65.06, and ranges of them, such as `>=580.65, <595`.

use std::cmp::Ordering;
use std::fmt;
use std::str::FromStr;

use itertools::Itertools;

use crate::text::or_unknown;

const MAX_PARTS: usize = 4;
/// The first part of a driver's version has three digits, which tells it from a CUDA version such as 13.0.
const MIN_BRANCH: u32 = 100;

/// The text is no driver version.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("`{}` is no driver version, such as 580.65.06 or 580", .text.escape_debug())]
pub struct VersionError {
    text: String,
}

/// Why text is no range of driver versions.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum VersionRangeError {
    #[error("{0}; write a range like \">=580.65, <595\"")]
    BadVersion(VersionError),
    #[error("every bound must hold, so no driver is two versions; give a range, or two waivers")]
    SeveralExactVersions,
}

/// A whole version, or the start of one: 580 stands for every version of that branch.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Version {
    /// The version as it was written, which keeps leading zeros such as that of 580.65.06.
    text: String,
    parts: Vec<u32>,
}

impl FromStr for Version {
    type Err = VersionError;

    fn from_str(text: &str) -> Result<Version, VersionError> {
        let text = text.trim();
        let numbers = text.trim_start_matches(['r', 'R', 'v', 'V']);
        let parts: Option<Vec<u32>> = numbers.split('.').map(parse_part).collect();
        match parts {
            Some(parts) if parts.len() <= MAX_PARTS && parts[0] >= MIN_BRANCH => {
                Ok(Version { text: numbers.to_owned(), parts })
            }
            _ => Err(VersionError { text: text.to_owned() }),
        }
    }
}

/// Parses digits only. [`str::parse`] alone would also accept a `+`.
fn parse_part(part: &str) -> Option<u32> {
    if part.bytes().all(|byte| byte.is_ascii_digit()) { part.parse().ok() } else { None }
}

impl fmt::Display for Version {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.text)
    }
}

impl Version {
    /// Whether `other` is below, equal to or above this version, in as many parts as this one has.
    /// It gives `None` if `other` is no version.
    fn ordering_of(&self, other: &str) -> Option<Ordering> {
        let mut other_parts = other.parse::<Version>().ok()?.parts;
        other_parts.resize(self.parts.len(), 0);
        Some(other_parts.cmp(&self.parts))
    }

    /// Whether `other` is this version, or starts with it.
    pub fn covers(&self, other: &str) -> bool {
        self.ordering_of(other) == Some(Ordering::Equal)
    }

    /// Says what a driver has instead, unless its kernel module and its library are both known to be this version.
    pub fn mismatch_with_driver(&self, module: Option<&str>, library: Option<&str>) -> Option<String> {
        let is_expected = |version: Option<&str>| version.is_some_and(|version| self.covers(version));
        if is_expected(module) && is_expected(library) {
            return None;
        }
        let module = or_unknown(module);
        let library = or_unknown(library);
        Some(format!("expected driver {self}, but the kernel module is {module} and the library is {library}"))
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Operator {
    AtLeast,
    AtMost,
    Above,
    Below,
    Equal,
}

/// How each operator is written. Those of two characters come first, so that `>=` is not read as `>`.
const OPERATORS: [(&str, Operator); 5] = [
    (">=", Operator::AtLeast),
    ("<=", Operator::AtMost),
    (">", Operator::Above),
    ("<", Operator::Below),
    ("=", Operator::Equal),
];

/// One condition of a range, such as `>=580.65`.
#[derive(Clone, Debug)]
struct Bound {
    operator: Operator,
    version: Version,
}

impl Bound {
    /// Parses a bound. A version with no operator must match exactly.
    fn parse(text: &str) -> Result<Bound, VersionError> {
        for (symbol, operator) in OPERATORS {
            if let Some(version) = text.strip_prefix(symbol) {
                return Ok(Bound { operator, version: version.parse()? });
            }
        }
        Ok(Bound { operator: Operator::Equal, version: text.parse()? })
    }

    fn holds_for(&self, version: &str) -> bool {
        self.version.ordering_of(version).is_some_and(|ordering| match self.operator {
            Operator::AtLeast => ordering.is_ge(),
            Operator::AtMost => ordering.is_le(),
            Operator::Above => ordering.is_gt(),
            Operator::Below => ordering.is_lt(),
            Operator::Equal => ordering.is_eq(),
        })
    }
}

/// Bounds that must all hold, such as `>=580.65, <595`.
#[derive(Clone, Debug)]
pub struct VersionRange(Vec<Bound>);

impl FromStr for VersionRange {
    type Err = VersionRangeError;

    fn from_str(text: &str) -> Result<VersionRange, VersionRangeError> {
        let bounds: Vec<Bound> = text
            .split(',')
            .map(|bound| Bound::parse(bound.trim()))
            .try_collect()
            .map_err(VersionRangeError::BadVersion)?;
        // Someone who writes `580, 595` means either version, but the range would match neither.
        if bounds.iter().filter(|bound| bound.operator == Operator::Equal).count() > 1 {
            return Err(VersionRangeError::SeveralExactVersions);
        }
        Ok(VersionRange(bounds))
    }
}

impl VersionRange {
    /// Whether `version` is within the range. Text that is no version never is.
    pub fn covers(&self, version: &str) -> bool {
        self.0.iter().all(|bound| bound.holds_for(version))
    }
}

#[cfg(test)]
mod tests {
    use rstest::rstest;

    use super::*;

    #[rstest]
    #[case("580", "580.178.04", true)]
    #[case("R580", "580.178.04", true)]
    #[case("580.17", "580.178.04", false)]
    #[case("580.178.4", "580.178.04", true)]
    #[case(">=580.65, <595", "580.178.04", true)]
    #[case(">=580.65, <595", "595.45.04", false)]
    #[case(">=580.65, <=595", "595.45.04", true)]
    #[case(">580", "580.178.04", false)]
    #[case("<580.100", "580.95.05", true)]
    #[case(">=470", "unknown", false)]
    fn versions_compare_by_number_in_as_many_parts_as_are_given(
        #[case] range: &str,
        #[case] version: &str,
        #[case] is_covered: bool,
    ) {
        assert_eq!(range.parse::<VersionRange>().unwrap().covers(version), is_covered);
    }

    #[rstest]
    fn nonsense_is_refused(#[values("", "13.0", "580.", "580-595", "~580", "580, 595", "580.+1")] range: &str) {
        assert!(range.parse::<VersionRange>().is_err());
    }
}
