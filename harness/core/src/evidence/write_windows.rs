//! The places in one of the program's own writes at which another write can change its outcome.

use super::{Stage, Trace, stages};
use staleproof_intercept::Op;

/// A write of many transactions gets its first, middle and last.
const MAX_TRANSACTIONS: usize = 3;
/// Of the gaps between two reads, which the window before the next transaction mostly stands for.
const MAX_BETWEEN_READS: usize = 2;

/// In order of how likely a fault is there.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum WriteGap {
    /// After all that it has read, and before the snapshot in which it writes.
    BeforeTransaction,
    BeforeWriteLock,
    /// As late as it holds the write lock.
    HoldingWriteLock,
    BetweenReads,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct WriteWindow {
    pub gap: WriteGap,
    /// Which of its requests for the write lock the window belongs to or comes before, from 1.
    pub transaction: usize,
    /// Of the point to pause at, in the trace.
    pub index: usize,
    /// The same for a peer in the same process. That can read only once a statement has ended, and a
    /// statement's start may be too late.
    pub index_in_process: usize,
}

pub fn write_windows(trace: &Trace) -> Vec<WriteWindow> {
    let locks = &trace.write_locks;
    let mut snapshots = stages(trace);
    snapshots.retain(|(stage, _)| *stage == Stage::Snapshot);
    let chosen = spread(Vec::from_iter(0..locks.len()), MAX_TRANSACTIONS);
    let (mut windows, mut between_reads) = (Vec::new(), Vec::new());
    for pair in snapshots.windows(2) {
        let (earlier, later) = (&pair[0].1, &pair[1].1);
        let next_lock = locks.partition_point(|lock| lock.asked < later.start);
        let writes = locks.get(next_lock).is_some_and(|lock| later.contains(&lock.asked));
        let window = |gap| WriteWindow {
            gap,
            transaction: next_lock + 1,
            index: later.start,
            index_in_process: earlier.end - 1,
        };
        if !writes {
            between_reads.push(window(WriteGap::BetweenReads));
        } else if chosen.contains(&next_lock) {
            windows.push(window(WriteGap::BeforeTransaction));
        }
    }
    windows.extend(spread(between_reads, MAX_BETWEEN_READS));
    for place in chosen {
        let lock = locks[place];
        let window = |gap, index| WriteWindow {
            gap,
            transaction: place + 1,
            index,
            index_in_process: index,
        };
        windows.push(window(WriteGap::BeforeWriteLock, lock.asked));
        let Some(released) = lock.released else { continue };
        let last_write =
            (lock.asked..released).rfind(|index| trace.points[*index].event.op == Op::Write);
        windows.push(window(WriteGap::HoldingWriteLock, last_write.unwrap_or(released)));
    }
    windows.retain(|window| window.index < trace.points.len());
    windows.sort_by_key(|window| window.gap);
    windows
}

/// At most so many, evenly spaced and with the last among them.
pub fn spread<T: Copy>(all: Vec<T>, most: usize) -> Vec<T> {
    if all.len() <= most {
        return all;
    } else if most == 1 {
        return vec![all[all.len() - 1]];
    }
    (0..most).map(|place| all[place * (all.len() - 1) / (most - 1)]).collect()
}
