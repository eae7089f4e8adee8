//! Ways to know a state's right answers, besides the model's `RowModel`.

mod copies;

pub use copies::CleanCopies;
