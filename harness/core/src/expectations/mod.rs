//! Ways to know a state's right answers, besides the model's `RowModel`.

mod copies;
mod masks;
mod variation;

pub use copies::{CleanCopies, States};
pub use variation::Variation;
