//! Judges writes that overlapped. What their callers can see must be what some order of the same
//! writes gives when they run one after another.

mod canonical;
mod noise;
mod tokens;

pub use noise::Noise;

use crate::{Outcome, Tick};
use std::collections::BTreeMap;
use std::ops::Range;

/// One of the writes that are judged together.
#[derive(Clone, Debug)]
pub struct RacedWrite {
    pub name: String,
    pub called: Tick,
    pub returned: Tick,
    pub reply: ReplyRule,
}

/// What a write's reply has to agree with.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum ReplyRule {
    Whole,
    /// Only whether it succeeded. Its words may tell of a retry, or of a later commit.
    Status,
    /// It was cleanly refused. It may count as never made.
    Refused,
    /// It ran out of time for a lock. It may count as never made, or as made whole.
    TimedOut,
}

/// What callers can see of one run.
#[derive(Clone, Debug, Default)]
pub struct Visible {
    /// By the index of the write.
    pub replies: BTreeMap<usize, Outcome>,
    /// Each read's answer afterwards.
    pub reads: Vec<Outcome>,
}

/// Where two runs differ.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Mismatch {
    /// A write failed in one and succeeded in the other, or failed in another way.
    pub status: bool,
    /// The first read whose answer differs.
    pub read: Option<usize>,
    /// In what the replies say, or in how their ids and tokens are linked to the reads.
    pub replies: bool,
}

impl Mismatch {
    pub fn is_none(self) -> bool {
        self == Mismatch::default()
    }
}

/// Each order in which the writes may have taken effect, as their indexes. Those that hold every
/// write come first.
pub fn serial_orders(writes: &[RacedWrite]) -> Vec<Vec<usize>> {
    let mut orders = Vec::new();
    extend_order(writes, &mut Vec::new(), &mut orders);
    orders.sort_by_key(|order| std::cmp::Reverse(order.len()));
    orders
}

fn extend_order(writes: &[RacedWrite], order: &mut Vec<usize>, orders: &mut Vec<Vec<usize>>) {
    let left: Vec<_> = (0..writes.len()).filter(|index| !order.contains(index)).collect();
    let may_be_left_out =
        |index: &usize| matches!(writes[*index].reply, ReplyRule::Refused | ReplyRule::TimedOut);
    if left.iter().all(may_be_left_out) {
        orders.push(order.clone());
    }
    for next in left {
        let ended_earlier = order.iter().any(|made| writes[next].returned < writes[*made].called);
        if !ended_earlier {
            order.push(next);
            extend_order(writes, order, orders);
            order.pop();
        }
    }
}

/// Compares a run with a serial one. Writes that the serial run left out are left out of both.
pub fn compare(writes: &[RacedWrite], seen: &Visible, serial: &Visible, noise: &Noise) -> Mismatch {
    let (mut mismatch, mut compared) = (Mismatch::default(), Vec::new());
    for (index, due) in &serial.replies {
        let rule = writes[*index].reply;
        if rule != ReplyRule::TimedOut {
            mismatch.status |=
                seen.replies.get(index).map(tokens::status) != Some(tokens::status(due));
        }
        if rule == ReplyRule::Whole {
            compared.push(*index);
        }
    }
    let is_same = |replies: &[usize], reads: Range<usize>| {
        let form =
            |run| canonical::form(&tokens::of_run(writes, run, replies, reads.clone()), noise);
        form(seen) == form(serial)
    };
    let reads = seen.reads.len();
    mismatch.read = (0..reads).find(|read| !is_same(&[], *read..read + 1));
    mismatch.replies = !is_same(&compared, if mismatch.read.is_some() { 0..0 } else { 0..reads });
    mismatch
}
