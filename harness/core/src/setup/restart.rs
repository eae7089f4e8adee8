use crate::image::Image;
use crate::schedule::{Action, Point};
use crate::scratch::Schema;
use staleproof_model::Outcome;

/// What the program did when it was started on some files.
pub struct Restart {
    /// Each holds how it started, and then each read's answer. After a write there are two: one from
    /// the process that made it, and one from the next.
    pub rounds: Vec<Vec<Outcome>>,
    /// To the last write.
    pub reply: Option<Outcome>,
    /// The state at the end, or why there is none.
    pub end: Result<EndState, String>,
    /// Where a second crash would interrupt what it has repaired: in which call, after which others.
    pub repairs: Option<(Vec<Action>, Vec<Point>)>,
}

pub struct EndState {
    pub image: Image,
    pub schema: Schema,
    pub broken_invariants: Vec<String>,
}
