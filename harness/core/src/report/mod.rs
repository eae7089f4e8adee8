//! Results as data, and as words.

mod cause;
mod coverage;
mod explanation;
mod finding;
mod grouping;
mod reasons;
mod results;
#[cfg(test)]
mod tests;

pub use cause::Cause;
pub use coverage::{conclusion, coverage, notices, reads, remarks, tested_against};
pub use explanation::Explanation;
pub use finding::{CaseId, Finding, Identity, Need};
pub use reasons::shows_statements;
pub use results::{Accepted, Essentials, Results, ScenarioResult, SweepCoverage, Verdict};
