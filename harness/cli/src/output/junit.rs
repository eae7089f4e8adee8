//! junit.xml: a test for each scenario and each finding, and one for the run as a whole.

use quick_junit::{NonSuccessKind, Report, TestCase, TestCaseStatus, TestSuite};
use staleproof::internal::{Results, conclusion, excerpt};

pub fn render(results: &Results) -> String {
    let problem = |kind, message: &str, description: &str| {
        let mut status = TestCaseStatus::non_success(kind);
        // XML has no way to write these two characters.
        let legal = |text: &str| text.replace(['\u{fffe}', '\u{ffff}'], "\u{fffd}");
        status.set_message(legal(message)).set_description(legal(description));
        status
    };
    let mut suite = TestSuite::new("staleproof");
    let mut add = |class: &str, name: &str, status| {
        let mut case = TestCase::new(excerpt(name, 300), status);
        case.set_classname(class);
        suite.add_test_case(case);
    };
    // A scenario that fails appears below, as the finding that it gave.
    for scenario in results.scenarios.iter().filter(|scenario| scenario.failure.is_none()) {
        let mut status = if scenario.left_out.is_some() {
            TestCaseStatus::skipped()
        } else {
            TestCaseStatus::success()
        };
        if let Some(reason) = &scenario.left_out {
            status.set_message(reason.as_str());
        }
        add("scenarios", &scenario.name, status);
    }
    for known in results.accepted.iter().filter(|known| known.cause.is_some()) {
        let mut status = TestCaseStatus::skipped();
        status.set_message(format!("accepted: {}", excerpt(&known.reason, 300)));
        add("scenarios", &known.name, status);
    }
    for (finding, number) in results.findings().into_iter().zip(1..) {
        let name = format!("{number}: {} {}", finding.kind(), finding.read().unwrap_or_default());
        add(
            "findings",
            name.trim_end(),
            problem(NonSuccessKind::Failure, &finding.headline, &finding.to_string()),
        );
    }
    let conclusive = match results.all_doubts().is_empty() {
        true => TestCaseStatus::success(),
        false => problem(NonSuccessKind::Error, "inconclusive", &conclusion(results)),
    };
    add("run", "is conclusive", conclusive);
    let mut report = Report::new("staleproof");
    report.add_test_suite(suite);
    report.to_string().expect("a string accepts writes")
}
