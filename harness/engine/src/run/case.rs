//! The state of one running case, and the loop that lets one actor run at a time.

use super::clock::Clock;
use super::file_steps::FileFaults;
use super::reader_steps::ReaderState;
use super::record::Circumstance;
use super::scratch::{Files, Scratch};
use super::situation::{Happening, Happenings};
use super::template::Template;
use super::writer_steps::{Transactions, WriterState};
use super::{Ending, Lab, Line, Part, Rig, Run, Situation, reference};
use crate::actor::{Activity, Job, Lease, Reply, Stop};
use crate::contract::Fault;
use crate::error::Result;
use crate::schedule::{Action, Schedule, Start, Step, Until, Who};
use staleproof_intercept::{Effect, Op, Role};
use staleproof_model::{History, Outcome, Request, Tick, Witnesses};
use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

/// A call that has begun and not returned.
pub(super) struct Flight {
    pub step: usize,
    pub request: Option<Request>,
    pub called: Tick,
    /// Paused by a step, as opposed to running or waiting for a lock.
    pub paused: bool,
    pub witnesses: Witnesses,
    pub files_at_call: Files,
    pub inside: Happenings,
    /// It was paused before reading a page, with no snapshot of the WAL to protect it.
    pub paused_in_immutable_scan: bool,
    /// It did more with a sidecar than ask whether it exists.
    pub tried_sidecars: bool,
    /// It looked at a rollback journal that existed.
    pub met_journal: bool,
    pub used_wal_index: bool,
    pub wrote_main_file: bool,
}

/// Why a step did not run.
pub(super) type Skip = Option<String>;

pub(super) struct Case<'l, 'r> {
    pub lab: &'l mut Lab<'r>,
    pub rig: &'r Rig,
    pub start: Start,
    pub template: Arc<Template>,
    pub scratch: Scratch,
    /// Whether the harness's writers run in child processes.
    pub apart: bool,
    pub files: Files,
    pub clock: Clock,
    pub steps: Vec<Step>,
    pub lines: Vec<Line>,
    pub history: History,
    pub flights: BTreeMap<Who, Flight>,
    pub readers: BTreeMap<u8, ReaderState>,
    /// The open ones.
    pub writers: BTreeMap<u8, WriterState>,
    pub transactions: Transactions,
    pub file_faults: FileFaults,
    pub situations: BTreeSet<Situation>,
    pub since_any_read: Happenings,
    /// Set for the last reads of a case, which must succeed.
    pub no_excuses: bool,
    pub abandoned: Option<String>,
    pub read_times: bool,
}

impl<'l, 'r> Case<'l, 'r> {
    pub fn new(lab: &'l mut Lab<'r>, schedule: &Schedule) -> Result<Self> {
        let (rig, start) = (lab.rig, schedule.start);
        let template = rig.template(&start)?;
        let scratch = Scratch::create(
            lab.new_path(),
            &rig.subject.database.file,
            start.path,
            &template.bytes,
        )?;
        // Connections in one process share their index, and would share its being read-only.
        let shares_read_only = start.read_only && rig.subject.is_in_process();
        let apart = start.apart || shares_read_only || schedule.faults().contains(&Fault::Kill);
        Ok(Case {
            lab,
            rig,
            start,
            apart: apart && rig.has_helper,
            files: scratch.observe(),
            scratch,
            clock: Clock::new(start.aged),
            steps: Vec::new(),
            lines: Vec::new(),
            history: History::new(rig.background.with(&template.rows)),
            flights: BTreeMap::new(),
            readers: BTreeMap::new(),
            writers: BTreeMap::new(),
            transactions: Transactions::new(template.values.clone()),
            template,
            file_faults: FileFaults::default(),
            situations: BTreeSet::new(),
            since_any_read: Happenings::default(),
            no_excuses: false,
            abandoned: None,
            read_times: false,
        })
    }

    pub fn run(mut self, schedule: &Schedule, ending: Ending) -> Result<Run> {
        schedule.steps.iter().try_for_each(|step| self.perform(step.clone()))?;
        if let Some(destination) = self.lab.keep_files.take() {
            self.scratch.copy_to(&destination)?;
        }
        self.end(ending)?;
        let (judgement, due_outputs) = reference::judge(&mut self)?;
        if self.rig.halt.is_set() {
            self.abandoned = Some("the run was stopped".into());
        }
        Ok(Run {
            start: self.start,
            steps: self.steps,
            own_steps: schedule.steps.len(),
            lines: self.lines,
            history: self.history,
            placements: judgement.placements,
            violations: judgement.violations,
            due_outputs,
            situations: self.situations,
            abandoned: self.abandoned,
            read_times: self.read_times,
            crossed_second: self.clock.crossed_second(),
        })
    }

    /// After a hang a reader may still hold locks, so nothing that follows could be judged.
    pub fn is_over(&self) -> bool {
        let hung = self.history.calls.last().is_some_and(|call| call.outcome == Outcome::Hung);
        hung || self.abandoned.is_some() || self.rig.halt.is_set()
    }

    pub fn perform(&mut self, step: Step) -> Result<()> {
        if self.is_over() {
            return Ok(());
        }
        let (action, until) = (step.action.clone(), step.until);
        self.steps.push(Step { until: None, ..step });
        let in_flight = action.who().filter(|who| self.flights.contains_key(who));
        let skip = match (action, in_flight) {
            (Action::Resume(who), Some(_)) => self.drive(who, None, until).map(|()| None)?,
            (Action::Resume(who), None) => Some(format!("{who} is not paused")),
            (Action::Kill(writer), _) => self.kill_writer(writer),
            (_, Some(who)) => Some(format!("{who} is paused")),
            (Action::Reader(reader, request), _) => self.reader_step(reader, request, until)?,
            (Action::Inspect(reader), _) => self.inspect(reader)?,
            (Action::Writer(writer, step), _) => self.writer_step(writer, step, until)?,
            (Action::Files(step), _) => self.file_step(step)?,
            (Action::Stat(times), _) => {
                self.clock.set(times);
                self.write_line(Part::Whole, String::new());
                None
            }
        };
        if let Some(reason) = skip {
            self.write_line(Part::Skipped, reason);
        }
        Ok(())
    }

    /// The tick of the line that will be written next.
    pub fn now(&self) -> Tick {
        self.lines.len() + 1
    }

    pub fn write_line(&mut self, part: Part, note: String) -> &mut Line {
        let step = self.steps.len().saturating_sub(1);
        self.lines.push(Line {
            step,
            call: step,
            part,
            note,
            points: Vec::new(),
            paused_at: None,
            files: self.files,
            times: self.clock.mode,
            facts: Vec::new(),
            cleaned_up: false,
            circumstance: Circumstance::default(),
        });
        self.lines.last_mut().expect("just pushed")
    }

    pub fn call(&mut self, who: Who, job: Job, until: Option<Until>) -> Result<()> {
        let flight = Flight {
            step: self.steps.len() - 1,
            request: if let Job::Reader(request) = &job { Some(request.clone()) } else { None },
            called: self.now(),
            paused: false,
            witnesses: Witnesses::default(),
            files_at_call: self.files,
            inside: Happenings::default(),
            paused_in_immutable_scan: false,
            tried_sidecars: false,
            met_journal: false,
            used_wal_index: false,
            wrote_main_file: false,
        };
        self.flights.insert(who, flight);
        self.drive(who, Some(job), until)
    }

    pub fn flight(&mut self, who: Who) -> &mut Flight {
        self.flights.get_mut(&who).expect("the actor is in a call")
    }

    /// Writers first, since theirs are the locks that others wait for.
    pub fn paused_actor(&self) -> Option<Who> {
        self.flights.iter().rev().find(|(_, flight)| flight.paused).map(|(who, _)| *who)
    }

    /// Whether someone other than `who` and the idle readers may be holding a lock.
    pub fn is_contended(&self, who: Who) -> bool {
        let holds_lock = |(number, writer): (&u8, &WriterState)| {
            Who::Writer(*number) != who && (writer.exclusive || writer.draft.is_some())
        };
        self.flights.keys().any(|other| *other != who) || self.writers.iter().any(holds_lock)
    }

    /// Runs `who` until it returns or pauses. Whenever it waits for a lock, a paused peer finishes.
    fn drive(&mut self, who: Who, mut job: Option<Job>, until: Option<Until>) -> Result<()> {
        self.flight(who).paused = false;
        loop {
            let is_first = job.is_some();
            let (stop, activity) = self.segment(who, job.take(), until)?;
            let part = match (is_first, matches!(stop, Stop::Done(_) | Stop::Stuck)) {
                (true, true) => Part::Whole,
                (true, false) => Part::First,
                (false, false) => Part::Middle,
                (false, true) => Part::Last,
            };
            let call = self.flight(who).step;
            let line = self.write_line(part, String::new());
            (line.call, line.points) = (call, activity.points);
            let reply = match stop {
                Stop::Paused(point) => {
                    line.paused_at = Some(point);
                    self.steps.last_mut().expect("a step is running").until =
                        Some(Until::Point(point));
                    let flight = self.flight(who);
                    flight.paused = true;
                    flight.paused_in_immutable_scan |=
                        point.event.op == Op::Read && !flight.used_wal_index;
                    return Ok(());
                }
                Stop::Yielded => {
                    line.note = "waits for a lock".into();
                    self.paused_actor().map_or(Ok(()), |holder| self.drive(holder, None, None))?;
                    if self.is_over() {
                        return Ok(());
                    }
                    continue;
                }
                Stop::Stuck if !who.is_reader() || self.is_contended(who) || self.is_over() => {
                    self.abandoned =
                        Some(format!("{who} did not return while a peer was in its way"));
                    return Ok(());
                }
                Stop::Stuck => Reply::Reader(Outcome::Hung),
                Stop::Done(reply) => reply,
            };
            let flight = self.flights.remove(&who).expect("the actor is in a call");
            match (who, reply) {
                (Who::Reader(number), Reply::Reader(outcome)) => {
                    self.reader_returned(number, flight, outcome)
                }
                (Who::Writer(number), Reply::Writer(outcome)) => {
                    self.writer_returned(number, &flight, outcome)?
                }
                (_, Reply::Facts(facts)) => self.last_line().facts = facts,
                (_, reply) => unreachable!("{who} cannot reply {reply:?}"),
            }
            if let Some(Until::Point(point)) = until {
                let note = &mut self.last_line().note;
                *note +=
                    &format!("{}never reached {point}", if note.is_empty() { "" } else { "; " });
            }
            return Ok(());
        }
    }

    pub fn last_line(&mut self) -> &mut Line {
        self.lines.last_mut().expect("a line was just written")
    }

    pub fn lease(&self, until: Option<Until>) -> Lease {
        let may_yield = self.paused_actor().is_some();
        Lease { until, may_yield, times: self.clock.shown(), patience: self.lab.patience }
    }

    fn segment(
        &mut self,
        who: Who,
        job: Option<Job>,
        until: Option<Until>,
    ) -> Result<(Stop, Activity)> {
        let (lease, before) = (self.lease(until), self.files);
        if who.is_reader() && !self.rig.subject.is_in_process() {
            self.scratch.remember_contents(&before);
        }
        let confined = who.is_reader() && self.start.read_only;
        if confined {
            self.scratch.set_writable(false);
        }
        let actor = self.lab.actor(who, self.apart)?;
        let segment = match job {
            Some(job) => actor.start(job, &self.scratch.site, lease),
            None => actor.resume(lease),
        };
        if confined {
            self.scratch.set_writable(true);
        }
        let (stop, activity) = segment?;
        let written = |role| activity.effects.contains(&Effect::Wrote(role));
        let wrote_main_file = self.observe_files(written)[Role::Db as usize];
        self.read_times |= activity.read_times;
        let journal_ended = before.has(Role::Journal) && !self.files.has(Role::Journal);
        let wal_cut = self.files.size(Role::Wal) < before.size(Role::Wal);
        for (_, flight) in self.flights.iter_mut().filter(|(other, _)| **other != who) {
            flight.witnesses.peer_step = true;
            flight.witnesses.wal_cut |= wal_cut;
            // SQLite takes a journal for hot if it vanishes between two of its checks.
            flight.witnesses.needs_writer |= flight.met_journal && journal_ended;
        }
        let flight = self.flight(who);
        flight.wrote_main_file |= wrote_main_file;
        for event in activity.points.iter().map(|point| point.event) {
            flight.met_journal |= event.role == Role::Journal && before.has(Role::Journal);
            flight.tried_sidecars |=
                matches!(event.role, Role::Wal | Role::Shm) && event.op != Op::Stat;
            flight.used_wal_index |= event.role == Role::Shm && event.op == Op::Lock;
        }
        self.watch_sidecars(who, &before, &activity);
        if who.is_reader() {
            self.watch_reader(who, &before, &activity);
        } else if self.rig.is_application(who) {
            self.file_faults.strangers = self.scratch.strangers();
        }
        Ok((stop, activity))
    }

    /// Looks at the files again and advances the time of each that changed. Returns which did.
    pub fn observe_files(&mut self, written: impl Fn(Role) -> bool) -> [bool; 4] {
        let before = std::mem::replace(&mut self.files, self.scratch.observe());
        let shape =
            |files: &Files, role| files.0[role as usize].map(|file| (file.size, file.inode));
        let changed = Role::FILES
            .map(|role| written(role) || shape(&before, role) != shape(&self.files, role));
        for role in Role::FILES.into_iter().filter(|role| changed[*role as usize]) {
            self.clock.touch(role);
            if before.has(role) != self.files.has(role) {
                self.clock.touch(Role::Folder);
            }
        }
        if changed[Role::Db as usize] {
            self.note(Happening::MainFileWritten);
            self.note_times();
        }
        changed
    }
}
