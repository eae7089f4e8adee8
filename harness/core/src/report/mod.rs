//! Results as data, and as words.

mod cause;
mod coverage;
mod finding;
mod reasons;
mod results;

pub use cause::{Cause, Explanation};
pub use coverage::{conclusion, coverage, notices, reads, remarks, tested_against};
pub use finding::{CaseId, Finding, Identity, Need};
pub use results::{Accepted, Essentials, Results, ScenarioResult, SweepCoverage, Verdict};
