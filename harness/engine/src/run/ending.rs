//! Every case ends the same way, so that a poisoned cache shows and a reader that always refuses
//! cannot pass.

use super::case::Case;
use super::{Ending, Part};
use crate::actor::{Job, Reply, Stop};
use crate::error::Result;
use crate::schedule::{Action, Who, WriterStep, broad_read};
use crate::sql::connect;
use staleproof_intercept::Role;
use staleproof_model::{Outcome, Request, Touch};
use std::collections::HashSet;

impl Case<'_, '_> {
    pub fn end(&mut self, ending: Ending) -> Result<()> {
        while let Some(who) = self.paused_actor().filter(|_| !self.is_over()) {
            self.perform(Action::Resume(who).into())?;
        }
        if ending == Ending::Thorough {
            self.prove_recovery()?;
        }
        for reader in self.open_readers() {
            self.perform(Action::Reader(reader, Request::Close).into())?;
        }
        if self.is_over() {
            self.lab.refresh();
            return Ok(());
        }
        self.reset_actors()?;
        // A command's database need not keep what `put` gave it, so the model's rows count
        // against the command only once it has tampered with the files.
        let tampered = self.history.effects.iter().any(|effect| effect.touch != Touch::Created);
        let accountable = tampered || self.rig.subject.commands().is_none();
        if ending == Ending::Thorough && self.history.states.len() > 1 && accountable {
            self.find_survivors();
        }
        Ok(())
    }

    fn open_readers(&self) -> Vec<u8> {
        self.readers.iter().filter(|(_, reader)| reader.open).map(|(number, _)| *number).collect()
    }

    fn on_writers(
        &mut self,
        step: WriterStep,
        chosen: fn(&super::writer_steps::WriterState) -> bool,
    ) -> Result<()> {
        let numbers: Vec<_> =
            self.writers.iter().filter(|(_, writer)| chosen(writer)).map(|(n, _)| *n).collect();
        numbers
            .into_iter()
            .try_for_each(|number| self.perform(Action::Writer(number, step.clone()).into()))
    }

    /// Returns whether every read was answered.
    fn read_everything(&mut self, readers: &[u8]) -> Result<bool> {
        let mut answered = true;
        for (reader, kind) in readers
            .iter()
            .flat_map(|reader| self.rig.contract.reads.iter().map(move |kind| (reader, kind)))
        {
            self.perform(Action::read(*reader, broad_read(*kind)).into())?;
            answered &= !self.readers[reader].last_call_failed;
        }
        Ok(answered)
    }

    fn prove_recovery(&mut self) -> Result<()> {
        self.on_writers(WriterStep::Rollback, |writer| writer.draft.is_some())?;
        let veterans = self.open_readers();
        let answered = self.read_everything(&veterans)?;

        let steps_before_repair = self.steps.len();
        self.on_writers(WriterStep::Close, |writer| writer.exclusive)?;
        if self.needs_writer(&self.files)
            || (self.files.lone_sidecar() && !self.start.rollback_journal)
        {
            let idle = |number: &u8| {
                !self.writers.contains_key(number) && !self.rig.is_application(Who::Writer(*number))
            };
            let number = (1..=u8::MAX).find(idle).expect("a scenario has at most nine writers");
            self.perform(Action::open_writer(number).into())?;
            // In a read-only folder the sidecars are there only while a writer keeps them.
            if !self.start.read_only || !self.files.has(Role::Wal) {
                self.perform(Action::Writer(number, WriterStep::Close).into())?;
            }
        }
        let repaired = self.steps.len() > steps_before_repair;

        self.no_excuses = true;
        // A newcomer may see a commit in doubt, which the veterans must then see too.
        let in_doubt = self.transactions.has_doubts();
        if self.readers.is_empty() || (in_doubt && veterans.len() == self.readers.len()) {
            let unused = (1..=u8::MAX).find(|number| !self.readers.contains_key(number));
            self.readers.entry(unused.expect("a scenario has at most nine readers")).or_default();
        }
        let newcomers: Vec<_> =
            self.readers.keys().copied().filter(|number| !veterans.contains(number)).collect();
        newcomers
            .iter()
            .try_for_each(|reader| self.perform(Action::Reader(*reader, Request::Open).into()))?;
        self.read_everything(&newcomers)?;
        if !answered || repaired || in_doubt {
            self.read_everything(&veterans)?;
        }
        Ok(())
    }

    fn reset_actors(&mut self) -> Result<()> {
        let readers = self.readers.keys().copied().map(Who::Reader);
        let writers = self.writers.keys().copied().map(Who::Writer);
        let kept_after_close = self.rig.contract.close_is_final;
        let actors: Vec<_> = readers.filter(|_| kept_after_close).chain(writers).collect();
        for who in actors {
            let job = if who.is_reader() {
                Job::Reset
            } else {
                Job::Writer(crate::actor::WriterJob::Close)
            };
            let lease = self.lease(None);
            let (stop, _) =
                self.lab.actor(who, self.apart)?.start(job, &self.scratch.site, lease)?;
            if matches!(stop, Stop::Stuck | Stop::Done(Reply::Reader(Outcome::Crashed(_)))) {
                self.lab.kill(who, self.apart);
            }
        }
        Ok(())
    }

    fn find_survivors(&mut self) {
        let Some(query) =
            self.rig.texts_query.as_ref().filter(|_| self.rig.background.count() == 0)
        else {
            return;
        };
        let drafts = self.history.drafts.iter().map(|(_, table)| table);
        let tables = self.history.states.iter().map(|state| &state.table).chain(drafts);
        let written: HashSet<_> =
            tables.flat_map(|table| table.rows()).map(|row| &*row.text).collect();
        let read = connect(self.scratch.path(Role::Db), &self.rig.halt).and_then(|connection| {
            connection.execute_batch("PRAGMA synchronous = OFF")?;
            let mut statement = connection.prepare(query)?;
            let ours = |row: &rusqlite::Row| {
                Ok(row
                    .get_ref(0)?
                    .as_str()
                    .ok()
                    .filter(|text| written.contains(text))
                    .map(String::from))
            };
            statement.query_map([], ours)?.filter_map(|text| text.transpose()).collect()
        });
        let survivors = match read {
            Ok(survivors) => survivors,
            Err(error)
                if error.sqlite_error_code() == Some(rusqlite::ErrorCode::DatabaseCorrupt) =>
            {
                Vec::new()
            }
            // A lock that a closed reader leaked says nothing about the data.
            Err(_) => return,
        };
        self.history.survivors = Some((self.now(), survivors));
        self.write_line(Part::Audit, String::new());
    }
}
