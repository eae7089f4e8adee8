//! What each of the program's own writes needs before it, and which tables it uses.

use crate::backend::{How, NamedWrite};
use crate::catalogue::OwnWrite;
use crate::error::Result;
use crate::evidence::Observation;
use crate::run::Runner;
use crate::schedule::{Action, Checkpoint, Schedule, Start, WriterStep};
use crate::scratch::{table_changes, tables_read};
use crate::setup::Setup;
use staleproof_intercept::{Event, Op, Role};
use staleproof_model::Request;
use std::collections::BTreeSet;
use std::time::{Duration, Instant};

/// Also returns how long each took. A write that does nothing, even after the others, is left out.
pub fn learn(setup: &Setup) -> Result<Vec<(OwnWrite, Duration)>> {
    let effective = &setup.effects.effective;
    let mut runner = Runner::with_copies(setup)?;
    runner.pool.lists_pages = true;
    let mut learnt = Vec::new();
    for write in setup.backend.writes.iter().filter(|write| write.is_own()) {
        let mut choices = vec![Vec::new()];
        if let Some(place) = effective.iter().position(|name| *name == write.name) {
            let (earlier, later) = (&effective[..place], &effective[place + 1..]);
            choices.extend([earlier.to_vec(), [earlier, later].concat()]);
        }
        choices.dedup();
        for needs in choices {
            if let Some(found) = attempt(&mut runner, write, needs)? {
                learnt.push(found);
                break;
            }
        }
    }
    Ok(learnt)
}

fn attempt(
    runner: &mut Runner,
    write: &NamedWrite,
    needs: Vec<String>,
) -> Result<Option<(OwnWrite, Duration)>> {
    let (setup, scratch) = (runner.setup, runner.pool.workspace.root.clone());
    let is_readers = |name: &String| matches!(setup.write(name), Some(How::Reader));
    let mut steps = Vec::new();
    if needs.iter().chain([&write.name]).any(is_readers) {
        steps.push(Action::Reader(1, Request::Open));
    }
    steps.extend(needs.iter().map(|name| Action::write(2, name)));
    // Either makes a kept connection drop its cache, so that it reads each page from the main file.
    let flush = if setup.uses_wal() {
        WriterStep::Checkpoint(Checkpoint::Truncate)
    } else {
        WriterStep::Vacuum
    };
    if !steps.is_empty() {
        steps.extend([
            Action::open_writer(2),
            Action::Writer(2, flush),
            Action::Writer(2, WriterStep::Close),
        ]);
    }
    let mut case = runner.begin(&Schedule::new(Start::default(), steps))?;
    let (before, seen, started) =
        (case.settled_image().clone(), case.observations().len(), Instant::now());
    case.perform(Action::write(2, &write.name).into())?;
    let (duration, after) = (started.elapsed(), case.settled_image());
    let (mut offsets, mut maps_file, mut keeps_lock) = (Vec::new(), false, false);
    for observed in &case.observations()[seen..] {
        if let Observation::Ran(caller, activity, _) = &observed.what {
            keeps_lock |= caller.is_reader() && activity.keeps_write_lock();
            offsets.extend(&activity.offsets);
            maps_file |= activity
                .points
                .iter()
                .any(|point| point.event == Event { op: Op::Map, role: Role::Db });
        }
    }
    if after.digest() == before.digest() && !keeps_lock {
        return Ok(None);
    }
    let tables_changed: BTreeSet<_> =
        table_changes(&before, after, scratch.path())?.into_keys().collect();
    let mut used = tables_read(after, &offsets, scratch.path())?;
    // It cannot have changed a table unread, so some other way of reading is at work.
    let is_seen = !maps_file && !used.is_empty();
    used.extend(tables_changed.iter().cloned());
    let own = OwnWrite {
        name: write.name.clone(),
        is_readers: is_readers(&write.name),
        takes_number: write.takes_number,
        needs,
        tables_used: is_seen.then_some(used),
        tables_changed,
    };
    Ok(Some((own, duration)))
}
