//! Runs one schedule on real files, and has the model judge what happened.

mod audit;
mod binding;
mod case;
mod clock;
mod commits;
mod crash_judge;
mod disk;
mod ending;
mod executor;
mod expect;
mod file_steps;
mod jobs;
mod ledger;
mod permits;
mod pool;
mod race;
mod race_judge;
mod record;
mod recorder;
mod recovery;
mod restart;
mod runner;
mod scheduler;
mod serial;
mod turns;
mod undisturbed;
mod verdict;

pub use case::Case;
pub use ending::Ending;
pub use expect::unmet_expectations;
pub use pool::ProcessPool;
pub use race::{Race, RaceVerdict};
pub use record::Run;
pub use recovery::{Recovery, RecoveryEvidence, RecoveryVerdict, Whole};
pub use runner::Runner;
