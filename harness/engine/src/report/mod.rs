//! Results as data, and as words.

mod coverage;
pub mod describe;
pub mod difference;
mod finding;
mod results;
pub mod trace;

pub use coverage::{conclusion, coverage, remarks};
pub use finding::{CaseId, Cause, Finding, Need};
pub use results::{Accepted, Results, ScenarioResult, SweepCoverage, Verdict};
