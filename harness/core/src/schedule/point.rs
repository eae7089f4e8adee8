//! The names of pause points.

use super::Caller;
use serde::{Deserialize, Serialize};
use staleproof_intercept::{Event, Op, Role};
use std::fmt;

pub const OPS: [(Op, &str); Op::COUNT] = [
    (Op::Open, "open"),
    (Op::Close, "close"),
    (Op::Stat, "stat"),
    (Op::Size, "size"),
    (Op::Read, "read"),
    (Op::Write, "write"),
    (Op::Truncate, "truncate"),
    (Op::Sync, "sync"),
    (Op::Lock, "lock"),
    (Op::Unlock, "unlock"),
    (Op::Map, "map"),
    (Op::Barrier, "barrier"),
    (Op::Remove, "remove"),
    (Op::Sleep, "sleep"),
    (Op::Wake, "wake"),
];

pub const FILES: [(Role, &str); 5] = [
    (Role::Db, "db"),
    (Role::Wal, "wal"),
    (Role::Shm, "shm"),
    (Role::Journal, "journal"),
    (Role::Other, "other"),
];

/// The instant before a file operation, counted among its like within one call. Adding other
/// operations to a backend leaves the name as it is.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Point {
    pub event: Event,
    /// From 1.
    pub occurrence: u32,
}

impl Point {
    pub const FIRST_SLEEP: Point =
        Point { event: Event { op: Op::Sleep, role: Role::Db }, occurrence: 1 };
    pub const FIRST_WAKE: Point =
        Point { event: Event { op: Op::Wake, role: Role::Db }, occurrence: 1 };

    pub fn operation(self) -> String {
        let op = OPS[self.event.op as usize].1;
        match FILES.iter().find(|(role, _)| *role == self.event.role) {
            Some((_, file)) if self.event.op.has_file() => format!("{op} {file}"),
            _ => op.into(),
        }
    }
}

impl fmt::Display for Point {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} #{}", self.operation(), self.occurrence)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum Until {
    Point(Point),
    /// The nth operation of any kind from here on. Generators use it, since they cannot know
    /// a backend's points; findings name the point that it turned out to be.
    Any(u32),
    /// The nth time that the call asks for the write lock for a transaction. Findings name that point too.
    WriteLock(u32),
}

impl fmt::Display for Until {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Until::Point(point) => point.fmt(f),
            Until::Any(count) => write!(f, "any #{count}"),
            Until::WriteLock(count) => write!(f, "write-lock #{count}"),
        }
    }
}

/// One operation of a schedule: the same in every run of it.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct CallPoint {
    pub caller: Caller,
    /// The index of the step that began the call.
    pub step: usize,
    pub point: Point,
}
