//! The set-up check: a plain path, a closed database and no fault. What fails here is the
//! set-up's fault; what fails later is a finding.

use super::account::{describe, difference};
use super::rig::Cache;
use super::scratch::temporary_folder;
use super::{Ending, Lab, Rig, Run, template};
use crate::actor::{Abort, connect, helper_is_available};
use crate::backend::Subject;
use crate::contract::Fault;
use crate::error::{Doing, Error, Result};
use crate::schedule::{Action, Edit, Schedule, Start, WriterStep, broad_read, values};
use staleproof_intercept::{Op, Role, obey_file_modes, tracing_refusal};
use staleproof_model::{Answer, Change, Kind, Outcome, ReadKind, Request, Row, Table};
use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::{Duration, Instant};

const DEFAULT_PATIENCE: Duration = Duration::from_secs(10);
const SHORTEST_PATIENCE: Duration = Duration::from_secs(1);
/// How many times longer than a whole quiet case one call may take before it counts as hung.
const SLOWNESS_ALLOWED: u32 = 10;
const LONGEST_TEXT: usize = 6000;
const QUIET: Start = Start::sized(8, 20);

impl Rig {
    /// `budget` is the time for the whole run, within which a hang must be noticed.
    pub fn prepare(subject: Subject, budget: Option<Duration>, abort: Abort) -> Result<Rig> {
        if let Some(mistake) = subject.database.mistake() {
            return Err(Error::Usage(mistake));
        }
        if subject.contract.reads.is_empty() {
            return Err(Error::Usage("the backend declares no read".into()));
        }
        let refusal = match (subject.is_in_process(), subject.trace) {
            (true, _) => None,
            (false, true) => tracing_refusal(),
            (false, false) => Some("it is switched off".into()),
        };
        let mut rig = Rig {
            contract: subject.contract.clone(),
            notes: Vec::new(),
            abort,
            traced: !subject.is_in_process() && refusal.is_none(),
            pauses: refusal.is_none(),
            has_helper: helper_is_available(),
            patience: subject.timeout.unwrap_or(DEFAULT_PATIENCE),
            brief_patience: Duration::ZERO,
            background: Table::default(),
            texts_query: None,
            base: template::base(&subject.database)?,
            templates: Cache::new(),
            outputs: Cache::new(),
            subject,
        };
        rig.leave_out_what_this_machine_lacks(refusal);
        rig.texts_query = rig.find_texts()?;
        if rig.subject.database.from.is_some() && rig.subject.commands().is_none() {
            rig.background = rig.learn_background()?;
        }
        let started = Instant::now();
        let quiet = rig.check_quiet_reads()?;
        if rig.subject.timeout.is_none() {
            let share = budget.map_or(DEFAULT_PATIENCE, |budget| budget / 8);
            let usual = share.clamp(SHORTEST_PATIENCE, DEFAULT_PATIENCE);
            rig.patience = usual.max(started.elapsed() * SLOWNESS_ALLOWED);
        }
        rig.brief_patience = (started.elapsed() * 3).max(SHORTEST_PATIENCE / 5).min(rig.patience);
        rig.leave_out_what_cannot_reach(&quiet)?;
        Ok(rig)
    }

    fn leave_out(&mut self, fault: Fault, reason: &str) {
        if self.contract.faults.remove(&fault) {
            self.notes.push(format!("the fault {fault} was left out: {reason}"));
        }
    }

    fn leave_out_what_this_machine_lacks(&mut self, tracing_refusal: Option<String>) {
        if let Some(reason) = tracing_refusal {
            self.notes
                .push(format!("pauses inside calls were left out: no tracing here ({reason})"));
            self.leave_out(Fault::FrozenStat, "it needs tracing");
        }
        if !self.has_helper {
            self.leave_out(Fault::Kill, "no helper process can be started");
            self.leave_out(Fault::ReadOnlyDir, "no helper process can be started");
        }
        // The change is permanent, so it is tried on a thread of its own.
        if let Ok(Err(error)) = std::thread::spawn(obey_file_modes).join() {
            self.leave_out(Fault::ReadOnlyDir, &error.to_string());
        }
    }

    fn leave_out_what_cannot_reach(&mut self, quiet: &Run) -> Result<()> {
        let silent = quiet.lines.iter().all(|line| line.points.is_empty());
        if silent && self.traced {
            return Err(Error::Inconclusive(
                "the reader answered without any file operation on the database. It must read the \
                 file itself or through its own children, and must not make itself non-dumpable"
                    .into(),
            ));
        }
        if silent && self.pauses {
            self.pauses = false;
            self.notes.push(
                "pauses inside calls were left out: the reader does not use the default VFS of \
                 staleproof::rusqlite on the calling thread"
                    .into(),
            );
        }
        let mut points = quiet.lines.iter().flat_map(|line| &line.points);
        if self.traced && points.any(|at| (at.event.op, at.event.role) == (Op::Map, Role::Db)) {
            self.notes.push(
                "the reader maps the database into memory, so it cannot be paused between pages; \
                 test it with mmap_size = 0 too"
                    .into(),
            );
        }
        if self.subject.is_in_process() && !quiet.read_times && self.contract.has(Fault::FrozenStat)
        {
            self.notes.push(
                "the fault frozen-stat cannot reach file times read with std::fs, and the reader \
                 did not call staleproof::probe::stat"
                    .into(),
            );
        }
        Ok(())
    }

    /// Tries every statement, and looks for the column in which the texts end up.
    fn find_texts(&mut self) -> Result<Option<String>> {
        let start = self.template(&QUIET)?;
        let folder = temporary_folder(4 * start.bytes.len() as u64)?;
        let path = folder.path().join(&self.subject.database.file);
        std::fs::write(&path, &start.bytes).doing("write", &path)?;
        let before = Table::default().with(&start.rows);
        let mut after = before.clone();
        let edits = [
            Edit::put("a"),
            Edit::Put {
                id: "z".into(),
                text: Some(values::text("z", 1, LONGEST_TEXT)),
                vector: None,
            },
            Edit::Delete("b".into()),
            Edit::Delete("y".into()),
        ];
        template::commit(
            &self.subject.database,
            &path,
            start.values.clone().resolve(&edits, &mut after),
        )?;

        let texts =
            |table: &Table| table.rows().map(|row| row.text.clone()).collect::<BTreeSet<_>>();
        let (wanted, written) = (texts(&after), &texts(&before) | &texts(&after));
        let connection = connect(&path).doing("open", &path)?;
        let list = |sql: &str| -> rusqlite::Result<Vec<String>> {
            Ok(connection.prepare(sql)?.query_map([], |row| row.get(0))?.flatten().collect())
        };
        let queries = list(
            "SELECT format('SELECT \"%w\" FROM \"%w\"', c.name, t.name)
             FROM sqlite_schema t, pragma_table_info(t.name) c WHERE t.type = 'table' AND t.rootpage",
        );
        let holds_exactly = |sql: &String| {
            list(sql).is_ok_and(|found| &found.into_iter().collect() & &written == wanted)
        };
        let query = queries.doing("inspect", &path)?.into_iter().find(holds_exactly);
        if query.is_none() {
            self.notes
                .push("lost writes are not looked for: no column holds :text as it is".into());
        }
        Ok(query)
    }

    fn quiet_run(&self, start: Start, mut steps: Vec<Action>) -> Result<Run> {
        steps.push(Action::Reader(1, Request::Open));
        steps.extend(self.contract.reads.iter().map(|kind| Action::read(1, broad_read(*kind))));
        steps.push(Action::Reader(1, Request::Close));
        let schedule = Schedule { start, steps: steps.into_iter().map(Into::into).collect() };
        let run = Lab::new(self)?.run(&schedule, Ending::Abrupt)?;
        match &run.abandoned {
            Some(reason) => {
                Err(Error::Inconclusive(format!("the set-up check did not finish: {reason}")))
            }
            None => Ok(run),
        }
    }

    /// Takes the reader's word for the rows that an existing database already holds.
    fn learn_background(&self) -> Result<Table> {
        let run = self.quiet_run(Start::sized(0, QUIET.width), Vec::new())?;
        let (mut rows, mut count) = (Vec::new(), 0);
        for call in &run.history.calls {
            match (&call.request, &call.outcome) {
                (Request::Read(read), Outcome::Answered(answer))
                    if read.kind() == ReadKind::Scan =>
                {
                    rows.extend(answer.rows().map(|row| (row.id.clone(), row.text.clone())));
                }
                (_, Outcome::Answered(Answer::Count(counted))) => count = *counted as usize,
                _ => {}
            }
        }
        if !self.contract.reads.contains(&ReadKind::Scan) {
            let unnamed = (0..count.min(self.base.len())).map(|index| format!("existing {index}"));
            rows.extend(unnamed.map(|id| (id, String::new())));
        }
        if !rows.is_empty() && self.contract.reads.contains(&ReadKind::Nearest) {
            return Err(Error::Usage(
                "`nearest` cannot be checked, since the vectors already in the database are unknown; \
                 delete those rows in `setup`"
                    .into(),
            ));
        }
        let vector = values::resized(&[], self.subject.database.dimension);
        let put = |(id, text): (String, String)| {
            Change::Put(Arc::new(Row { id: id.into(), text, vector: vector.clone() }))
        };
        Ok(Table::default().with(&rows.into_iter().map(put).collect::<Vec<_>>()))
    }

    fn check_quiet_reads(&self) -> Result<Run> {
        let cycle = vec![
            Action::open_writer(1),
            Action::commit(1, vec![Edit::Rewrite, Edit::Delete("b".into()), Edit::Grow(3)]),
            Action::Writer(1, WriterStep::Close),
        ];
        let run = self.sound(self.quiet_run(QUIET, Vec::new())?)?;
        if self.subject.writer.is_some() {
            self.sound(self.quiet_run(QUIET, cycle)?)?;
        } else if self.subject.commands().is_some() {
            let changed = self.sound(self.quiet_run(QUIET, cycle)?)?;
            let pairs = run.history.calls.iter().zip(&changed.history.calls);
            if let Some((call, _)) = pairs
                .into_iter()
                .find(|(a, b)| a.outcome == b.outcome && a.outcome != Outcome::Done)
            {
                return Err(Error::Inconclusive(format!(
                    "the output of `{}` does not vary with the writes, so it can show no fault. \
                     Check that `put` and `delete` change what the command prints. Both times it gave:\n  {}",
                    call.request.name(),
                    difference::outline(&call.outcome)
                )));
            }
        }
        Ok(run)
    }

    /// Side effects are left for the explorers, which report them as findings.
    fn sound(&self, run: Run) -> Result<Run> {
        let wrong = run.violations.iter().find(|violation| violation.kind != Kind::SideEffect);
        let failed =
            run.history.calls.iter().find(|call| matches!(call.outcome, Outcome::Failed(_)));
        let problem = match (wrong, failed) {
            (Some(violation), _) if violation.kind == Kind::Hang => format!(
                "{}\nDoes it flush stdout after each reply? If it is only slow, set `timeout` under [reader].",
                describe::headline(&run, violation)
            ),
            (Some(violation), _) => {
                let mut lines = vec![describe::headline(&run, violation)];
                lines.extend(describe::details(&run, violation));
                lines.extend(difference::of(&run, violation).iter().map(ToString::to_string));
                lines.join("\n")
            }
            (None, Some(call)) => {
                format!("{}: {}", call.request.name(), difference::outline(&call.outcome))
            }
            (None, None) => return Ok(run),
        };
        Err(Error::Inconclusive(format!(
            "the backend fails on a quiet database, with no concurrent writer and no fault, so its set-up is wrong.\n{problem}"
        )))
    }
}
