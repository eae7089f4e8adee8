//! Judges what a program shows after a crash. That must be what some undisturbed run shows: one
//! without the interrupted write, or one with all of it.

use crate::{Noise, Outcome, Visible, compare};

/// How much of a restart's answers must be as in an undisturbed run.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Demand {
    Answers,
    /// A batch may be left half done. Each read must still succeed.
    Statuses,
}

/// `seen` and `due` each begin with how the program started. Returns the index of the first outcome
/// that differs. A failed start always does, though the undisturbed one may fail too.
pub fn first_difference(
    seen: &[Outcome],
    due: &[Outcome],
    demand: Demand,
    noise: &Noise,
) -> Option<usize> {
    if seen.first() != Some(&Outcome::Done) {
        return Some(0);
    }
    let visible = |outcomes: &[Outcome]| {
        let reduced = |outcome: &Outcome| match outcome {
            Outcome::Answered(_) if demand == Demand::Statuses => Outcome::Done,
            other => other.clone(),
        };
        Visible { reads: outcomes.iter().map(reduced).collect(), ..Visible::default() }
    };
    let mismatch = compare(&[], &visible(seen), &visible(due), noise);
    // Each answer may be right by itself, while their ids are linked in another way.
    mismatch.read.or(mismatch.replies.then_some(seen.len() - 1))
}
