//! Writers' steps, and the history of commits that they make.

use super::Part;
use super::case::{Case, Flight, Skip};
use super::situation::Happening;
use crate::actor::{Job, WriterJob, WriterOutcome};
use crate::error::{Error, Result};
use crate::schedule::values::Values;
use crate::schedule::{Action, Checkpoint, Edit, MANY_ROWS, Until, Who, WriterStep};
use staleproof_intercept::Role;
use staleproof_model::{Change, Fate, State, Table};
use std::collections::BTreeSet;
use std::path::PathBuf;
use std::sync::Arc;

#[derive(Default)]
pub(super) struct WriterState {
    pub exclusive: bool,
    /// What its open transaction holds.
    pub draft: Option<Table>,
}

pub(super) struct Transactions {
    pub values: Values,
    /// The ids that commits in doubt have touched. The next commit writes them again, so that its
    /// state is the same whether those commits survived or not.
    doubtful: BTreeSet<Arc<str>>,
    /// The ids that the transaction under way has touched.
    touched: BTreeSet<Arc<str>>,
    /// A writer was killed, and none has taken the write lock since.
    pub unrecovered: bool,
    pub vacuumed: bool,
    /// For command readers, the page-level copy of each state after the first.
    pub images: Vec<PathBuf>,
}

impl Transactions {
    pub fn new(values: Values) -> Self {
        let (doubtful, touched) = Default::default();
        Transactions {
            values,
            doubtful,
            touched,
            unrecovered: false,
            vacuumed: false,
            images: Vec::new(),
        }
    }

    pub fn has_doubts(&self) -> bool {
        !self.doubtful.is_empty()
    }

    pub fn settle(&mut self) {
        self.doubtful.clear();
        self.unrecovered = false;
    }
}

impl Case<'_, '_> {
    pub fn writer_step(
        &mut self,
        number: u8,
        step: WriterStep,
        until: Option<Until>,
    ) -> Result<Skip> {
        if let Some(reason) = self.why_not(number, &step) {
            return Ok(Some(reason));
        }
        let job = match step {
            WriterStep::Open { exclusive } => WriterJob::Open { exclusive },
            WriterStep::Commit { edits, bare } => {
                let (table, changes) = self.resolve(number, &edits);
                let image = self.begin_state(table);
                WriterJob::Commit { changes, bare, image }
            }
            WriterStep::Spill(edits) => {
                let (table, changes) = self.resolve(number, &edits);
                self.history.drafts.push((self.now(), table.clone()));
                self.writers.entry(number).or_default().draft = Some(table);
                WriterJob::Spill(changes)
            }
            WriterStep::Rollback => WriterJob::Rollback,
            WriterStep::Checkpoint(mode) => WriterJob::Checkpoint(mode),
            WriterStep::Vacuum => {
                self.transactions.vacuumed = true;
                WriterJob::Vacuum
            }
            WriterStep::Close => WriterJob::Close,
        };
        self.call(Who::Writer(number), Job::Writer(job), until).map(|()| None)
    }

    fn why_not(&self, number: u8, step: &WriterStep) -> Skip {
        use WriterStep::*;
        let who = Who::Writer(number);
        let in_protocol =
            matches!(step, Open { exclusive: false } | Commit { bare: false, .. } | Close);
        if self.rig.is_application(who) && !in_protocol {
            return Some("the application's writer has no such step".into());
        }
        let Some(writer) = self.writers.get(&number) else {
            return (!matches!(step, Open { .. })).then(|| format!("{who} is not open"));
        };
        match step {
            Open { .. } => Some(format!("{who} is already open")),
            Rollback if writer.draft.is_none() => Some("no transaction is open".into()),
            Checkpoint(_) | Vacuum if writer.draft.is_some() => {
                Some("a transaction is open".into())
            }
            Checkpoint(_) if self.start.rollback_journal => Some("not in WAL mode".into()),
            // One transaction at a time keeps the order of commits the order of steps.
            Commit { .. } | Spill(_) => {
                let writing = |(other, state): &(&u8, &WriterState)| {
                    **other != number && (state.draft.is_some() || self.is_committing(**other))
                };
                self.writers
                    .iter()
                    .find(writing)
                    .map(|(other, _)| format!("w{other} is in a transaction"))
            }
            _ => None,
        }
    }

    pub fn step_of(&self, flight: &Flight) -> Option<&WriterStep> {
        match &self.steps[flight.step].action {
            Action::Writer(_, step) => Some(step),
            _ => None,
        }
    }

    fn is_committing(&self, number: u8) -> bool {
        let step = self.flights.get(&Who::Writer(number)).and_then(|flight| self.step_of(flight));
        matches!(step, Some(WriterStep::Commit { .. }))
    }

    /// The index of the newest state that is certain.
    pub fn settled(&self) -> usize {
        self.history.acknowledged_by(self.now())
    }

    fn resolve(&mut self, number: u8, edits: &[Edit]) -> (Table, Vec<Change>) {
        let settled = &self.history.states[self.settled()].table;
        let transactions = &mut self.transactions;
        let (mut table, mut changes) = match &self.writers[&number].draft {
            Some(draft) => (draft.clone(), Vec::new()),
            None => {
                transactions.touched.clear();
                // Deleting first gives each row the same place in either case.
                let doubtful = transactions.doubtful.iter();
                let restored =
                    doubtful.clone().filter_map(|id| settled.get(id).cloned()).map(Change::Put);
                let undo: Vec<_> = doubtful.cloned().map(Change::Delete).chain(restored).collect();
                (settled.with(&undo), undo)
            }
        };
        changes.extend(transactions.values.resolve(edits, &mut table));
        transactions.touched.extend(changes.iter().map(|change| change.id().clone()));
        (table, changes)
    }

    /// Adds a state to the history, in doubt for now. Returns where its image belongs.
    pub fn begin_state(&mut self, table: Table) -> Option<PathBuf> {
        let name = format!("state-{}-{}", self.history.states.len(), self.now());
        self.history.states.push(State { table, started: self.now(), fate: Fate::InDoubt });
        let image = self.rig.subject.commands().map(|_| self.scratch.root.join(name));
        self.transactions.images.extend(image.clone());
        image
    }

    /// Marks the newest state as committed on line `at`, and returns that line's note.
    pub fn acknowledge(&mut self, at: usize) -> String {
        let index = self.history.states.len() - 1;
        self.history.states[index].fate = Fate::Acknowledged(at);
        self.transactions.settle();
        format!("state {index}")
    }

    fn leave_in_doubt(&mut self) -> String {
        self.transactions.doubtful.append(&mut self.transactions.touched);
        format!("state {} is in doubt", self.history.states.len() - 1)
    }

    pub fn writer_returned(
        &mut self,
        number: u8,
        flight: &Flight,
        outcome: WriterOutcome,
    ) -> Result<()> {
        let step =
            self.step_of(flight).expect("a writer's call comes from a writer's step").clone();
        let who = Who::Writer(number);
        let reason = match outcome {
            WriterOutcome::Done => {
                self.last_line().note = self.succeeded(number, &step, flight);
                // It may have been past its own recovery when a peer was killed.
                self.transactions.unrecovered |= flight.inside.has(Happening::Kill);
                if step == WriterStep::Close && !self.rig.is_application(who) {
                    self.clean_up_as_older_sqlite()?;
                }
                return Ok(());
            }
            WriterOutcome::Rejected(reason) if self.rig.halt.is_set() => reason,
            WriterOutcome::Rejected(reason) if self.rig.is_application(who) => {
                return Err(Error::Inconclusive(reason));
            }
            WriterOutcome::Rejected(reason)
                if self.history.effects.iter().all(|effect| effect.is_sidecar) =>
            {
                return Err(Error::Usage(reason));
            }
            WriterOutcome::Rejected(reason) | WriterOutcome::Failed(reason) => reason,
            WriterOutcome::Busy => {
                let blocked = match step {
                    WriterStep::Open { exclusive: false } | WriterStep::Commit { .. } => {
                        Some("writes")
                    }
                    WriterStep::Checkpoint(Checkpoint::Truncate) => Some("a checkpoint"),
                    _ => None,
                };
                let exclusive = self.writers.get(&number).is_some_and(|writer| writer.exclusive);
                let explained = exclusive || self.is_contended(who) || flight.witnesses.peer_step;
                let at = self.lines.len();
                self.history
                    .blocked_writes
                    .extend(blocked.map(|step| (at, step.into(), explained)));
                "busy".into()
            }
        };
        self.writers.entry(number).and_modify(|writer| writer.draft = None);
        let note = match step {
            // We cannot know how far the application got.
            WriterStep::Commit { .. } if self.rig.is_application(who) => {
                format!("{reason}; {}", self.leave_in_doubt())
            }
            WriterStep::Commit { .. } => {
                let undone = self.history.states.pop();
                self.history.drafts.extend(undone.map(|state| (state.started, state.table)));
                self.transactions.images.pop();
                reason
            }
            WriterStep::Close => {
                self.writers.remove(&number);
                self.lab.kill(who, self.apart);
                reason
            }
            _ => reason,
        };
        let line = self.last_line();
        line.note = note;
        // A busy checkpoint has still copied what it could.
        if line.part == Part::Whole && !matches!(step, WriterStep::Checkpoint(_)) {
            line.part = Part::Skipped;
        }
        Ok(())
    }

    fn succeeded(&mut self, number: u8, step: &WriterStep, flight: &Flight) -> String {
        let (before, after) = (flight.files_at_call, self.files);
        let ends_transaction = !matches!(step, WriterStep::Spill(_) | WriterStep::Close);
        if ends_transaction {
            self.writers.entry(number).or_default().draft = None;
        }
        match step {
            WriterStep::Open { exclusive } => {
                self.writers.insert(number, WriterState { exclusive: *exclusive, draft: None });
                self.transactions.unrecovered &=
                    self.start.rollback_journal && after.has(Role::Journal);
                self.note(Happening::WriterOpen);
            }
            WriterStep::Commit { edits, .. } => {
                self.note(Happening::Commit);
                if before.wal_holds_data() && before.size(Role::Wal) == after.size(Role::Wal) {
                    self.note(Happening::WalReuse);
                }
                if edits.contains(&Edit::Rewrite) && self.start.rows >= MANY_ROWS {
                    self.note(Happening::LargeRewrite);
                }
                let undid =
                    if self.transactions.has_doubts() { ", undoing what was in doubt" } else { "" };
                return self.acknowledge(self.lines.len()) + undid;
            }
            WriterStep::Spill(_) => return "not committed".into(),
            WriterStep::Rollback => self.note(Happening::Rollback),
            WriterStep::Checkpoint(_) => self.note(Happening::Checkpoint),
            WriterStep::Vacuum => self.note(Happening::Vacuum),
            WriterStep::Close => {
                self.writers.remove(&number);
                self.note(Happening::WriterClose);
            }
        }
        if after.size(Role::Db) > before.size(Role::Db) {
            self.note(Happening::Growth);
        }
        let sidecars = match (step, before.has(Role::Wal), after.has(Role::Wal)) {
            (WriterStep::Close, true, false) => Some("removed the sidecars"),
            (WriterStep::Close, _, true) => Some("left the sidecars"),
            _ => None,
        };
        let rewrote = flight.wrote_main_file.then_some("rewrote the main file");
        rewrote.into_iter().chain(sidecars).collect::<Vec<_>>().join(", ")
    }

    pub fn kill_writer(&mut self, number: u8) -> Skip {
        let who = Who::Writer(number);
        if !self.writers.contains_key(&number) && !self.flights.contains_key(&who) {
            return Some(format!("{who} is not open"));
        }
        if !self.apart && !self.rig.is_application(who) {
            return Some("no helper process can be started".into());
        }
        self.lab.kill(who, self.apart);
        let note = if self.is_committing(number) { self.leave_in_doubt() } else { String::new() };
        self.flights.remove(&who);
        self.writers.remove(&number);
        self.flights.values_mut().for_each(|flight| flight.witnesses.peer_step = true);
        self.transactions.unrecovered = true;
        self.observe_files(|_| false);
        self.note(Happening::Kill);
        self.write_line(Part::Whole, note);
        None
    }
}
