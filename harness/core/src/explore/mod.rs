//! Where schedules come from, and what happens to those that fail.

mod ablate;
mod campaign;
mod candidates;
mod cost;
mod essentials;
mod explain;
mod explain_writes;
mod feedback;
mod generate;
mod lead;
mod minimise;
mod plan;
mod recovery;
mod reproduce;
mod shared;
mod sizes;
mod stages;
mod sweep;
mod tally;
mod triage;
mod worker;

pub use campaign::{HARD_STOP, Progress, TICK, run_plan};
pub use explain::explain;
pub use generate::{GENERATOR, Generator};
pub use plan::{DEFAULT_SEED, Plan};
#[cfg(test)]
pub(crate) use sweep::tests::sweep_schedules;
pub use triage::{as_given, replay};
