//! The report as JUnit XML: one test case for each cell, and one for the run as a whole.

use std::time::Duration;

use quick_junit::{NonSuccessKind, TestCase, TestCaseStatus, TestSuite};

use super::{Report, Verdict};

fn status(kind: NonSuccessKind, message: String) -> TestCaseStatus {
    let mut status = TestCaseStatus::non_success(kind);
    status.set_message(message);
    status
}

/// The XML text.
pub fn render(report: &Report) -> Result<String, quick_junit::SerializeError> {
    let class = format!("copycheck.{}", report.backend);
    let mut suite = TestSuite::new(class.as_str());
    let mut add = |name: &str, status| {
        let mut case = TestCase::new(name, status);
        case.set_classname(class.as_str());
        suite.add_test_case(case);
    };
    for group in &report.groups {
        let (counts, mut skipped) = (group.counts, TestCaseStatus::skipped());
        skipped.set_message(counts.to_string());
        let outcome = match counts {
            _ if counts.failed > 0 => status(NonSuccessKind::Failure, counts.to_string()),
            _ if counts.not_run > 0 => status(NonSuccessKind::Error, counts.to_string()),
            _ if counts.passed == 0 => skipped,
            _ => TestCaseStatus::success(),
        };
        add(&group.name, outcome);
    }
    // Without this, a run that tested nothing would be an empty suite, which CI servers show as green.
    let mut verdict = match report.verdict {
        Verdict::Pass => TestCaseStatus::success(),
        Verdict::Fail => status(NonSuccessKind::Failure, "a check failed".to_owned()),
        Verdict::Inconclusive => status(NonSuccessKind::Error, "the machine could not be tested in full".to_owned()),
    };
    verdict.set_description(report.to_string());
    add("verdict", verdict);

    let mut xml = quick_junit::Report::new("copycheck");
    xml.set_time(Duration::try_from_secs_f64(report.elapsed_s).unwrap_or_default()).add_test_suite(suite);
    xml.to_string()
}
