//! Where schedules come from, and what happens to those that fail.

mod ablate;
mod campaign;
mod cost;
mod essential_work;
mod essentials;
mod explain;
mod feedback;
mod generate;
mod minimise;
mod plan;
mod recovery;
mod reproduce;
mod scenes;
mod sweep;
mod tally;
mod triage;
mod worker;

pub use campaign::{HARD_STOP, Progress, run_plan};
pub use explain::explain;
pub use generate::{GENERATOR, Profile};
pub use plan::{DEFAULT_SEED, Plan};
pub use triage::{as_given, replay};
