//! The diagnosis of a finding about the program's own writes or its locks.

use crate::catalogue::steps::open_reader;
use crate::evidence::write_diagnosis::{self, RowEffects};
use crate::evidence::{Diagnosis, Observation};
use crate::run::{Race, Run, Runner};
use crate::schedule::{Action, Schedule, WriterStep};
use crate::scratch::{TableChange, TableChanges};
use staleproof_model::{Kind, LockFailure, Violation};

/// The last that a scenario can name, and so the likeliest to be free.
const SPARE_WRITER: u8 = 9;

pub fn diagnosis(runner: &mut Runner, run: &Run, violation: &Violation) -> Option<Diagnosis> {
    let (observations, at) = (&run.observations, violation.at);
    match violation.kind {
        Kind::Locked if run.call(at)?.lock_failure() == Some(LockFailure::NoWait) => {
            write_diagnosis::no_wait(observations, at, has_timeout(runner, run, violation))
        }
        Kind::Locked => write_diagnosis::held_too_long(observations, at),
        Kind::Obstruction => write_diagnosis::open_transaction(observations, at),
        Kind::Race | Kind::Invariant => {
            let race =
                run.race(at).filter(|race| violation.kind == Kind::Race || race.overlap.is_race)?;
            write_diagnosis::race(observations, &race.overlap, row_effects(race))
        }
        _ => None,
    }
}

/// A deferred upgrade and a missing timeout make the same file operations. But under an exclusive
/// lock the first read is refused too, and only a connection with a timeout waits for that.
fn has_timeout(runner: &mut Runner, run: &Run, violation: &Violation) -> bool {
    let call = run.steps[run.line(violation.at).call].action.clone();
    let mut steps = vec![Action::Writer(SPARE_WRITER, WriterStep::Open { exclusive: true })];
    let reader = call.process().filter(|process| process.is_reader());
    steps.extend(reader.map(|reader| open_reader(reader.number())));
    steps.push(call);
    let observations =
        runner.begin(&Schedule::new(run.start, steps)).and_then(|case| case.into_observations());
    let mut turns = observations.iter().flatten().map(|observed| &observed.what);
    turns.any(|what| matches!(what, Observation::Ran(_, activity, _) if activity.waits > 0))
}

fn row_effects(race: &Race) -> RowEffects {
    let (seen, serial) = (&race.changes, &race.serial.changes);
    let replaced = |changes: &TableChanges| changes.values().map(TableChange::replaced).sum();
    let grew_more = |(table, change): (&String, &TableChange)| {
        change.growth > serial.get(table).map_or(0, |it| it.growth).max(0)
    };
    let writes = race.overlap.writes.len() as i64;
    RowEffects {
        replaced: replaced(seen),
        replaced_serially: replaced(serial),
        added_more: seen.iter().any(grew_more),
        only_added: seen.values().all(|change| change.replaced() == 0 && change.growth >= writes),
        has_idle_write: race.serial.calls.iter().any(|call| !call.has_committed),
    }
}
