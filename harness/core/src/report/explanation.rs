use crate::evidence::Why;
use crate::source::{Frame, Stack};
use serde::{Deserialize, Serialize};

/// A diagnosis, with the reader's stack at each of its operations where that could be had.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Explanation {
    pub why: Option<Why>,
    pub at: Option<Stack>,
    pub before: Option<Stack>,
    pub origin: Option<Stack>,
    pub peer: Option<Stack>,
}

impl Explanation {
    /// Whether the function that `other` points at is on its own stack too.
    pub(super) fn is_inside(&self, other: &Explanation) -> bool {
        let (Some(ours), Some(theirs)) = (&self.at, &other.at) else { return false };
        ours.frames.iter().any(|frame| frame.is_in_function_of(&theirs.frames[0]))
    }

    /// Two statements that go through one helper differ only in its caller.
    pub(super) fn anchor(&self) -> Option<&Frame> {
        let before = match &self.before {
            Some(before) if self.why != Some(Why::Unlocked) => &before.frames[..],
            _ => &[],
        };
        let frames = &self.at.as_ref()?.frames;
        let parted = frames.iter().zip(before).find(|(ours, theirs)| !ours.is_at(theirs));
        parted.map(|(ours, _)| ours).or(frames.first())
    }
}
