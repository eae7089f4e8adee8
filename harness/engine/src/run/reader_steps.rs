//! Readers' steps, and the evidence gathered while a reader runs.

use super::case::{Case, Flight, Skip};
use super::record::Circumstance;
use super::scratch::Files;
use super::situation::{Happening, Happenings};
use crate::actor::{Activity, Job};
use crate::error::Result;
use crate::schedule::values::resized;
use crate::schedule::{Until, Who};
use staleproof_intercept::{Effect, Role};
use staleproof_model::{self as model, Call, Outcome, Read, ReadError, Request, Touch, Witnesses};
use std::ffi::OsStr;

#[derive(Default)]
pub(super) struct ReaderState {
    pub open: bool,
    /// It has been closed, so that there is something to use after close.
    was_closed: bool,
    /// It has answered since it was opened.
    pub warm: bool,
    pub last_call_failed: bool,
    /// It was denied the right to write a file, since it was opened.
    denied: bool,
    since_open: Happenings,
    pub since_read: Happenings,
}

impl ReaderState {
    pub fn note(&mut self, happening: Happening) {
        self.since_open.add(happening);
        self.since_read.add(happening);
    }
}

impl Case<'_, '_> {
    pub fn reader_step(
        &mut self,
        number: u8,
        request: Request,
        until: Option<Until>,
    ) -> Result<Skip> {
        let (contract, who) = (&self.rig.contract, Who::Reader(number));
        let reader = self.readers.entry(number).or_default();
        let request = match request {
            Request::Write if !contract.refuses_writes => {
                return Ok(Some("not in the contract".into()));
            }
            Request::UseAfterClose if !contract.close_is_final => {
                return Ok(Some("not in the contract".into()));
            }
            Request::UseAfterClose if !reader.was_closed => {
                return Ok(Some(format!("{who} was never closed")));
            }
            Request::Open if reader.open => return Ok(Some(format!("{who} is already open"))),
            Request::Open => {
                *reader = ReaderState { was_closed: reader.was_closed, ..ReaderState::default() };
                request
            }
            Request::UseAfterClose => request,
            _ if !reader.open => return Ok(Some(format!("{who} is not open"))),
            Request::Read(read) => Request::Read(self.spell_out(read)),
            _ => request,
        };
        self.call(who, Job::Reader(request), until).map(|()| None)
    }

    pub fn inspect(&mut self, number: u8) -> Result<Skip> {
        if !self.readers.get(&number).is_some_and(|reader| reader.open) {
            return Ok(Some(format!("r{number} is not open")));
        }
        self.call(Who::Reader(number), Job::Inspect, None).map(|()| None)
    }

    fn spell_out(&self, read: Read) -> Read {
        let fit = |vector: &Vec<f32>| resized(vector, self.rig.subject.database.dimension);
        match read {
            Read::Get(ids) if ids.is_empty() => {
                let used = self.transactions.values.ids.iter().filter(|id| ***id != *"a");
                Read::Get(["a".into()].into_iter().chain(used.map(|id| id.to_string())).collect())
            }
            Read::Nearest { vector, k } => Read::Nearest { vector: fit(&vector), k },
            Read::Rank { shelf, vectors, k } => {
                Read::Rank { shelf, vectors: vectors.iter().map(fit).collect(), k }
            }
            read => read,
        }
    }

    pub fn reader_returned(&mut self, number: u8, flight: Flight, mut outcome: Outcome) {
        if let Outcome::Failed(ReadError { message, .. }) | Outcome::Crashed(message) = &mut outcome
        {
            *message = message.replace(&*self.scratch.root.to_string_lossy(), "{scratch}");
        }
        let Some(request) = flight.request.clone() else { return };
        if matches!(request, Request::Read(_) | Request::Open) {
            self.note_situations(number, &flight);
        }
        let reader = self.readers.entry(number).or_default();
        // A command remembers nothing from one read to the next.
        let exposed =
            if self.rig.subject.commands().is_some() { flight.inside } else { reader.since_open };
        let circumstance = Circumstance {
            wal_held_data: flight.files_at_call.wal_holds_data(),
            main_file_rewritten: exposed.has(Happening::MainFileWritten),
            restored: exposed.has(Happening::Restore),
        };
        reader.last_call_failed = matches!(outcome, Outcome::Failed(_) | Outcome::Crashed(_));
        match (&request, &outcome) {
            (_, Outcome::Crashed(_) | Outcome::Hung) => {
                (reader.open, reader.was_closed) = (false, false)
            }
            (Request::Open, Outcome::Done) => reader.open = true,
            (Request::Close, _) => {
                (reader.open, reader.was_closed) = (false, outcome == Outcome::Done)
            }
            (_, Outcome::Answered(_)) => {
                (reader.warm, reader.since_read) = (true, Happenings::default())
            }
            _ => {}
        }
        if outcome == Outcome::Hung || (request == Request::Close && outcome != Outcome::Done) {
            self.lab.kill(Who::Reader(number), false);
        }
        self.last_line().circumstance = circumstance;
        let witnesses = if self.no_excuses { Witnesses::default() } else { flight.witnesses };
        let (called, returned) = (flight.called, self.lines.len());
        self.history.calls.push(Call { request, called, returned, outcome, witnesses });
    }

    /// Gathers witnesses and side effects from one stretch in which only this reader ran.
    pub fn watch_reader(&mut self, who: Who, before: &Files, activity: &Activity) {
        let lone_sidecar = before.lone_sidecar() || self.files.lone_sidecar();
        let (needs_writer, contended) = (self.needs_writer(before), self.is_contended(who));
        let (visible, journalled) = (self.rig.pauses, self.start.rollback_journal);
        let (Who::Reader(number) | Who::Writer(number)) = who;
        let reader = self.readers.entry(number).or_default();
        reader.denied |= activity.effects.iter().any(|effect| matches!(effect, Effect::Denied(_)));
        let denied = reader.denied;
        let flight = self.flight(who);
        let met_it = if journalled { flight.met_journal } else { denied && flight.tried_sidecars };
        flight.witnesses.lone_sidecar |= lone_sidecar;
        flight.witnesses.lock_refused |= activity.effects.contains(&Effect::LockRefused);
        flight.witnesses.unseen_contention |= contended && !visible;
        flight.witnesses.needs_writer |= needs_writer && (met_it || !visible);
        let during = flight.request.as_ref().map_or("inspect".into(), Request::name);

        let touched = self.touched(before, activity);
        let own =
            |name: &str| self.rig.contract.own_files.iter().any(|ending| name.ends_with(ending));
        let at = self.now();
        for (touch, role, file) in
            touched.into_iter().filter(|(_, role, name)| *role != Role::Other || !own(name))
        {
            let is_sidecar = matches!(role, Role::Wal | Role::Shm);
            let is_housekeeping = match (touch, role) {
                (Touch::Changed, Role::Db) => before.wal_holds_data() || before.has(Role::Journal),
                (Touch::Changed, Role::Wal) => self.files.size(role) < before.size(role),
                (Touch::Changed, Role::Journal) => true,
                (Touch::Removed, _) => is_sidecar || role == Role::Journal,
                _ => false,
            };
            self.history.effects.push(model::Effect {
                at,
                during: during.clone(),
                touch,
                file,
                is_sidecar,
                is_housekeeping,
            });
        }
    }

    fn touched(&mut self, before: &Files, activity: &Activity) -> Vec<(Touch, Role, String)> {
        let mut touched = Vec::new();
        let text = |name: Option<&OsStr>| name.unwrap_or_default().to_string_lossy().into_owned();
        for role in Role::FILES {
            let path = self.scratch.path(role);
            let removed = activity
                .effects
                .iter()
                .any(|effect| matches!(effect, Effect::Removed(gone) if gone == path));
            let touch = match (before.0[role as usize], self.files.0[role as usize]) {
                (Some(old), new) if new.map(|new| new.inode) != Some(old.inode) => Touch::Removed,
                _ if removed => Touch::Removed,
                (None, Some(_)) => Touch::Created,
                (Some(old), Some(new)) if role != Role::Shm => {
                    // Where the bytes cannot be compared, a new time is taken for new bytes.
                    let differs =
                        self.scratch.has_changed(role).unwrap_or(old.modified != new.modified);
                    let written = differs || activity.effects.contains(&Effect::Wrote(role));
                    if old.size == new.size && !(written && new.size > 0) {
                        continue;
                    }
                    Touch::Changed
                }
                _ => continue,
            };
            touched.push((touch, role, text(path.file_name())));
        }
        let known = std::mem::replace(&mut self.file_faults.strangers, self.scratch.strangers());
        let created = self.file_faults.strangers.iter().filter(|name| !known.contains(name));
        touched.extend(created.map(|name| (Touch::Created, Role::Other, text(Some(name)))));
        for effect in &activity.effects {
            if let Effect::Removed(path) = effect
                && self.scratch.site.folder.role(path) == Some(Role::Other)
            {
                touched.push((Touch::Removed, Role::Other, text(path.file_name())));
            }
        }
        touched
    }

    /// Whether reading may take a repair that only a writer can make.
    pub fn needs_writer(&self, files: &Files) -> bool {
        if self.start.rollback_journal {
            return files.has(Role::Journal) && self.transactions.unrecovered;
        }
        // A paused writer may have half written the index, which older SQLite takes for damage.
        let tended = files.has(Role::Shm)
            && self.writers.values().any(|writer| !writer.exclusive)
            && self.flights.keys().all(|who| who.is_reader());
        self.start.read_only && (!tended || self.transactions.unrecovered)
    }
}
