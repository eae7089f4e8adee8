//! Runs one schedule on real files and has the model judge what happened.

pub mod account;
mod case;
mod clock;
mod contents;
mod ending;
mod expect;
mod file_steps;
mod lab;
mod reader_steps;
mod record;
mod reference;
mod rig;
mod scratch;
mod setup;
mod situation;
mod statements;
mod template;
mod temporary;
mod writer_steps;

pub use expect::unmet_expectations;
pub use lab::{Ending, Lab};
pub use record::{Line, Part, Run};
pub use rig::Rig;
pub use situation::Situation;
pub use template::copy_consistently;
