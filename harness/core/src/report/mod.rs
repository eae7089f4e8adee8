//! Results as data, and as words.

mod coverage;
mod finding;
mod results;

pub use coverage::{conclusion, coverage, remarks, ruled_out};
pub use finding::{CaseId, Cause, Finding, Need};
pub use results::{Accepted, Essentials, Results, ScenarioResult, SweepCoverage, Verdict};
