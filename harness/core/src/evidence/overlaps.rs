//! Groups of the program's own writes that have to be judged together.

use super::{CaseState, Observation, Observed, walk};
use crate::schedule::{Caller, Operation, ProcessId, WriterStep};
use staleproof_model::{Call, ErrorKind, LockFailure, Outcome, Request, Tick};

/// Each further write multiplies the orders to be run.
const MAX_WRITES: usize = 3;
/// What reports call a first start, where they would name a write.
pub const THE_START: &str = "the start";

/// Writes that overlapped each other or the harness's `lock`. After one that was turned away the
/// next belongs to them too, since it must still work.
#[derive(Clone, Debug, Default)]
pub struct Overlap {
    /// The index of the step that began the first.
    pub first_step: usize,
    pub writes: Vec<OverlappingWrite>,
    /// Whether two of them were under way at once.
    pub is_race: bool,
    pub met_lock: bool,
}

#[derive(Clone, Debug)]
pub struct OverlappingWrite {
    pub process: ProcessId,
    /// Set if it is no named write, but a first start.
    pub start: Option<Request>,
    pub name: String,
    /// Its `{n}`.
    pub number: usize,
    pub called: Tick,
    pub returned: Tick,
    /// How many file operations it made.
    pub operations: usize,
    /// How often it took the write lock.
    pub transactions: usize,
    /// Another write committed after a commit of its own, and before its reply.
    pub was_overtaken_after_commit: bool,
    /// It committed again after that.
    pub was_split: bool,
}

impl OverlappingWrite {
    pub fn title(&self) -> String {
        if self.start.is_some() { THE_START.into() } else { format!("write {}", self.name) }
    }
}

struct Member {
    caller: Caller,
    write: OverlappingWrite,
    has_committed: bool,
    has_returned: bool,
}

#[derive(Default)]
struct Group {
    overlap: Overlap,
    members: Vec<Member>,
    /// Something besides these writes may have changed the outcome, so no serial run stands for it.
    is_disturbed: bool,
    awaits_next_write: bool,
}

impl Group {
    fn member(&mut self, caller: Caller) -> Option<&mut Member> {
        self.members.iter_mut().find(|member| member.caller == caller && !member.has_returned)
    }

    fn is_under_way(&self) -> bool {
        self.members.iter().any(|member| !member.has_returned)
    }

    fn begin(&mut self, now: &CaseState, at: Tick, caller: Caller, operation: &Operation) {
        let (name, number) = operation.named_write().unwrap_or((THE_START, 0));
        if self.members.is_empty() {
            self.overlap.first_step = now.step;
            self.is_disturbed =
                now.calls.values().any(|call| call.writer_step() != Some(&WriterStep::Lock))
                    || now.writers.values().any(|writer| writer.in_transaction || writer.exclusive)
                    || now.in_doubt;
        }
        self.overlap.is_race |= self.is_under_way();
        self.overlap.met_lock |= now.is_locked();
        self.awaits_next_write = false;
        let write = OverlappingWrite {
            process: caller.process,
            start: operation.request().filter(|_| operation.may_be_start()).cloned(),
            name: name.into(),
            number,
            called: at,
            returned: at,
            operations: 0,
            transactions: 0,
            was_overtaken_after_commit: false,
            was_split: false,
        };
        self.members.push(Member { caller, write, has_committed: false, has_returned: false });
    }

    fn commit(&mut self, by: Caller) {
        for member in self.members.iter_mut().filter(|member| !member.has_returned) {
            if member.caller == by {
                member.has_committed = true;
                member.write.was_split |= member.write.was_overtaken_after_commit;
            } else {
                member.write.was_overtaken_after_commit |= member.has_committed;
            }
        }
    }

    /// If the group can be judged.
    fn close(&mut self) -> Option<Overlap> {
        let can_be_judged =
            !self.is_under_way() && !self.is_disturbed && self.members.len() <= MAX_WRITES;
        let Group { overlap, members, .. } = std::mem::take(self);
        let writes = members.into_iter().map(|member| member.write).collect();
        (can_be_judged && (overlap.is_race || overlap.met_lock))
            .then_some(Overlap { writes, ..overlap })
    }
}

/// `is_own` tells the program's own writes by their names.
pub fn overlaps(
    observations: &[Observed],
    calls: &[Call],
    is_own: impl Fn(&str) -> bool,
) -> Vec<Overlap> {
    let (mut found, mut group) = (Vec::new(), Group::default());
    walk(observations, |now, at, what| {
        let mut disturbs = false;
        match what {
            Observation::Called(caller, operation) => match operation.named_write() {
                Some(write) if is_own(write.0) => group.begin(now, at, *caller, operation),
                None if now.start.first && operation.may_be_start() => {
                    group.begin(now, at, *caller, operation)
                }
                _ if **operation == Operation::Write(WriterStep::Lock) => {
                    group.overlap.met_lock |= group.is_under_way()
                }
                _ => {
                    disturbs = matches!(
                        operation.writer_step(),
                        Some(WriterStep::Commit { .. } | WriterStep::Spill(_))
                    )
                }
            },
            Observation::Ran(caller, activity, _) => {
                if let Some(member) = group.member(*caller) {
                    member.write.operations += activity.points.len();
                    member.write.transactions += activity.transactions();
                }
                disturbs = activity.failed_with.is_some();
            }
            Observation::Committed { by: Some(caller), .. } if group.member(*caller).is_some() => {
                group.commit(*caller)
            }
            Observation::Replied(caller, _) | Observation::Printed(caller, _) => {
                let Some(member) = group.member(*caller) else { return };
                (member.has_returned, member.write.returned) = (true, at);
                group.awaits_next_write |=
                    calls.iter().any(|call| call.returned == at && was_turned_away(call));
                let is_full = group.members.len() >= MAX_WRITES;
                if !group.is_under_way() && (is_full || !group.awaits_next_write) {
                    found.extend(group.close());
                }
            }
            Observation::Committed { .. }
            | Observation::Killed(..)
            | Observation::Edited(..)
            | Observation::Passed => disturbs = true,
            _ => {}
        }
        if disturbs && group.is_under_way() {
            group.is_disturbed = true;
        } else if disturbs {
            found.extend(group.close());
        }
    });
    found.extend(group.close());
    found
}

fn was_turned_away(call: &Call) -> bool {
    call.lock_failure() == Some(LockFailure::HeldUp)
        || matches!(&call.outcome, Outcome::Failed(error) if error.kind == ErrorKind::Refused)
}
