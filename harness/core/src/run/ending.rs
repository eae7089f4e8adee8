//! Every case ends the same way, so that a poisoned cache shows and a reader that always refuses
//! cannot pass.

use super::Case;
use super::scheduler::Turn;
use crate::error::Result;
use crate::evidence::{self, Observation, WriterState};
use crate::process::{Job, Reply, Stop, TurnOptions, WriterJob};
use crate::schedule::{Action, Who, WriterStep, broad_read};
use crate::sql::connect;
use staleproof_intercept::Role;
use staleproof_model::{Outcome, Request, RowModel, Touch};
use std::collections::HashSet;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Ending {
    /// Every reader must prove that it has recovered, and every commit that it has survived.
    Thorough,
    /// Only what is needed to leave the actors idle.
    Abrupt,
}

pub fn end(case: &mut Case, ending: Ending) -> Result<()> {
    while let Some(who) = case.scheduler.next_paused().filter(|_| !case.is_over()) {
        case.perform(Action::Resume(who.actor()).into())?;
    }
    if ending == Ending::Thorough {
        prove_recovery(case)?;
    }
    for reader in case.state().open_readers() {
        case.perform(Action::Reader(reader, Request::Close).into())?;
    }
    if case.is_over() {
        return Ok(());
    }
    reset_actors(case)?;
    if ending == Ending::Thorough
        && is_accountable(case)
        && let Some(texts) = survivors(case)
    {
        case.record_line(Observation::Audited(texts));
    }
    Ok(())
}

fn on_writers(case: &mut Case, step: WriterStep, chosen: fn(&WriterState) -> bool) -> Result<()> {
    let writers = case.state().writers.iter().filter(|(_, writer)| chosen(writer));
    let steps: Vec<_> = writers.map(|(number, _)| Action::Writer(*number, step.clone())).collect();
    steps.into_iter().try_for_each(|step| case.perform(step.into()))
}

/// Returns whether every read was answered.
fn read_everything(case: &mut Case, readers: &[u8]) -> Result<bool> {
    let mut answered = true;
    for reader in readers {
        for kind in &case.setup.contract.reads {
            case.perform(Action::read(*reader, broad_read(*kind)).into())?;
            answered &= !case.state().reader(*reader).last_call_failed;
        }
    }
    Ok(answered)
}

fn repair(case: &mut Case) -> Result<()> {
    on_writers(case, WriterStep::Close, |writer| writer.exclusive)?;
    let now = case.state();
    if !now.needs_writer(&now.files) && (!now.files.lone_sidecar() || now.start.rollback_journal) {
        return Ok(());
    }
    let idle = |number: &u8| {
        !now.writers.contains_key(number) && !case.setup.writer(*number, false).is_users_code
    };
    let number = (1..=u8::MAX).find(idle).expect("a scenario has at most nine writers");
    case.perform(Action::open_writer(number).into())?;
    // In a read-only folder the sidecars are there only while a writer keeps them.
    if !case.state().start.read_only || !case.state().files.has(Role::Wal) {
        case.perform(Action::Writer(number, WriterStep::Close).into())?;
    }
    Ok(())
}

fn prove_recovery(case: &mut Case) -> Result<()> {
    on_writers(case, WriterStep::Rollback, |writer| writer.in_transaction)?;
    let open_readers = case.state().open_readers();
    let answered = read_everything(case, &open_readers)?;
    let steps_before_repair = case.steps.len();
    repair(case)?;
    let repaired = case.steps.len() > steps_before_repair;

    case.recorder.record(Observation::ExcusesEnded);
    let (readers, in_doubt) = (&case.state().readers, case.state().in_doubt);
    let mut new_readers: Vec<_> =
        readers.keys().copied().filter(|it| !open_readers.contains(it)).collect();
    // A newcomer may see a commit in doubt, which the veterans must then see too.
    if new_readers.is_empty() && (open_readers.is_empty() || in_doubt) {
        new_readers.extend((1..=u8::MAX).find(|number| !readers.contains_key(number)));
    }
    for reader in &new_readers {
        case.perform(Action::Reader(*reader, Request::Open).into())?;
    }
    read_everything(case, &new_readers)?;
    if !answered || repaired || in_doubt {
        read_everything(case, &open_readers)?;
    }
    outlast_caches(case)
}

/// Steady reads show an entry that each hit renews, and the read after a quiet time a change that
/// was marked as seen and never loaded.
fn outlast_caches(case: &mut Case) -> Result<()> {
    const STEADY_READS: u32 = 3;
    let Some(span) = case.setup.contract.stale_for.map(evidence::beyond) else { return Ok(()) };
    let part =
        std::time::Duration::from_millis((span.as_millis() as u64).div_ceil(STEADY_READS.into()));
    for span in [part; STEADY_READS as usize].into_iter().chain([span]) {
        case.perform(Action::Clock(span).into())?;
        read_everything(case, &case.state().open_readers())?;
    }
    Ok(())
}

fn reset_actors(case: &mut Case) -> Result<()> {
    let now = case.state();
    let kept = now.readers.keys().filter(|_| case.setup.contract.close_is_final);
    let resets = kept.map(|number| (Who::Reader(*number), Job::Reset));
    let closes =
        now.writers.keys().map(|number| (Who::Writer(*number), Job::Writer(WriterJob::Close)));
    for (who, job) in resets.chain(closes).collect::<Vec<_>>() {
        let (stop, _) = case.scheduler.give_turn(
            who,
            Turn::Start(job),
            case.disk.paths(),
            TurnOptions {
                times: case.disk.times(),
                timeout: case.scheduler.pool.timeout,
                ..TurnOptions::default()
            },
        )?;
        if matches!(stop, Stop::Stuck | Stop::Done(Reply::Reader(Outcome::Crashed(_)))) {
            case.scheduler.kill(who);
        }
    }
    case.scheduler.keep_actors();
    Ok(())
}

/// Where answers come from copies, the database need not keep what `put` gave it. The model's rows
/// then count against the reader only once it has tampered with the files.
fn is_accountable(case: &Case) -> bool {
    let setup = case.setup;
    let tampered = || {
        let effects =
            evidence::side_effects(case.observations(), setup.file(), &setup.contract.own_files);
        effects.iter().any(|effect| effect.touch != Touch::Created)
    };
    case.ledger.states.len() > 1 && (!setup.capabilities.judged_by_reference || tampered())
}

/// Which of the texts written in this case a fresh connection finds, if that can be told.
fn survivors(case: &Case) -> Option<Vec<String>> {
    let query =
        case.setup.texts_query.as_ref().filter(|_| case.setup.existing_rows.count() == 0)?;
    let RowModel { states, drafts, .. } = &case.ledger.rows;
    let tables = states.iter().chain(drafts.iter().map(|(_, table)| table));
    let mut rows: Vec<_> = tables.flat_map(|table| table.rows()).collect();
    // States share most of their rows, and a text is long to hash.
    rows.sort_unstable_by_key(|row| std::sync::Arc::as_ptr(row));
    rows.dedup_by_key(|row| std::sync::Arc::as_ptr(row));
    let written: HashSet<_> = rows.iter().map(|row| &*row.text).collect();
    let read = connect(case.disk.path(Role::Db), &case.setup.halt).and_then(|connection| {
        connection.execute_batch("PRAGMA synchronous = OFF")?;
        let ours = |row: &rusqlite::Row| {
            Ok(row
                .get_ref(0)?
                .as_str()
                .ok()
                .filter(|text| written.contains(text))
                .map(String::from))
        };
        connection
            .prepare(query)?
            .query_map([], ours)?
            .filter_map(|text| text.transpose())
            .collect()
    });
    match read {
        Err(error) if error.sqlite_error_code() == Some(rusqlite::ErrorCode::DatabaseCorrupt) => {
            Some(Vec::new())
        }
        // A lock that a closed reader leaked says nothing about the data.
        read => read.ok(),
    }
}
