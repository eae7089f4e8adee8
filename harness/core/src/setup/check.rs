//! The set-up check: a plain path, a closed database and no fault. What fails here is the
//! set-up's fault; what fails later is a finding.

use super::{Cache, Setup, base, effects, statements, untraced};
use crate::backend::{BackendSpec, NamedWrite};
use crate::contract::Fault;
use crate::error::{Error, Result};
use crate::evidence::Observation;
use crate::evidence::{traces, windows};
use crate::expectations::Variation;
use crate::halt::Halt;
use crate::process::helper_is_available;
use crate::render::{describe, difference};
use crate::run::{Ending, Line, Run, Runner};
use crate::schedule::{Action, Edit, Schedule, Start, broad_read, values};
use crate::text::excerpt;
use staleproof_intercept::{Op, Refusal, Role, obey_file_modes, tracing_refusal};
use staleproof_model::{Answer, Call, Change, Kind, Outcome, ReadKind, Request, Row, Table};
use std::sync::Arc;
use std::time::{Duration, Instant};

const DEFAULT_TIMEOUT: Duration = Duration::from_secs(10);
const SHORTEST_TIMEOUT: Duration = Duration::from_secs(1);
/// How many times longer than a whole quiet case one call may take before it counts as hung.
const SLOWNESS_ALLOWED: u32 = 10;
/// How the output of a copying tool begins.
const DATABASE_HEADER: &str = "SQLite format 3";
/// SQLite's words for SQLITE_CANTOPEN.
const CANNOT_OPEN: &str = "unable to open database";
pub(super) const QUIET: Start = Start::sized(8, 20);

/// Why a backend failed its set-up check.
pub enum SetupFailure {
    /// A read's answer does not depend on the writes.
    Insensitive(String),
    /// An answer differs between two runs on one state.
    Varies(Variation, String),
    Other(Error),
}

impl From<Error> for SetupFailure {
    fn from(error: Error) -> Self {
        SetupFailure::Other(error)
    }
}

impl From<SetupFailure> for Error {
    fn from(failure: SetupFailure) -> Self {
        match failure {
            SetupFailure::Other(error) => error,
            SetupFailure::Insensitive(reason) | SetupFailure::Varies(_, reason) => {
                Error::Inconclusive(reason)
            }
        }
    }
}

type Checked<T> = std::result::Result<T, SetupFailure>;

impl Setup {
    /// `budget` is the time for the whole run, within which a hang must be noticed.
    pub fn prepare(backend: BackendSpec, budget: Option<Duration>, halt: Halt) -> Result<Setup> {
        Setup::examine(backend, budget, halt.clone()).map_err(|failure| match failure {
            SetupFailure::Other(error) if halt.is_set() => Error::Inconclusive(format!(
                "{} during the set-up check: {error}",
                if halt.is_raised() { "the run was interrupted" } else { "the time ran out" }
            )),
            failure => failure.into(),
        })
    }

    pub fn examine(
        mut backend: BackendSpec,
        budget: Option<Duration>,
        halt: Halt,
    ) -> Checked<Setup> {
        backend.writes.sort_by(|left, right| left.name.cmp(&right.name));
        let mut setup = Setup::before_reading(backend, halt)?;
        let started = Instant::now();
        let quiet = setup.check_quiet_reads().map_err(|error| setup.failure(error))?;
        let took = started.elapsed();
        if setup.capabilities.judged_by_reference {
            setup.effects = effects::learn(&setup)?;
            setup.put_writes_in_order();
            setup.templates = Cache::new();
        }
        if setup.backend.timeout.is_none() {
            let share = budget.map_or(DEFAULT_TIMEOUT, |budget| budget / 8);
            let usual = share.clamp(SHORTEST_TIMEOUT, DEFAULT_TIMEOUT);
            setup.timeout = usual.max(took * SLOWNESS_ALLOWED);
        }
        setup.brief_timeout = (took * 3).max(SHORTEST_TIMEOUT / 5).min(setup.timeout);
        setup.reads_times = quiet.read_times;
        setup.works_in_background |= quiet
            .observations
            .iter()
            .any(|it| matches!(&it.what, Observation::Ran(_, activity, _) if activity.watches));
        let calls = traces(&quiet.observations).into_iter().filter(|trace| trace.who.is_reader());
        setup.skips_snapshots = calls.clone().all(|trace| trace.snapshots.is_empty());
        setup.quiet_windows = calls.map(|trace| windows(&trace).len()).sum();
        setup.leave_out_what_cannot_reach(&quiet)?;
        Ok(setup)
    }

    pub(super) fn before_reading(backend: BackendSpec, halt: Halt) -> Result<Setup> {
        if let Some(mistake) = backend.database.mistake() {
            return Err(Error::Usage(mistake));
        }
        if backend.contract.reads.is_empty() {
            return Err(Error::Usage("the backend declares no read".into()));
        }
        let (mut capabilities, database) = (backend.driver.capabilities(), &backend.database);
        if backend.writes.is_empty() && !backend.workload.has_rows(database) {
            return Err(Error::Usage("the database needs `put`".into()));
        }
        let learns_states = !backend.writes.is_empty()
            || !database.invariant.is_empty()
            || backend.contract.rules.commits
            || !backend.workload.deletes(database)
            || (backend.writer.is_some() && capabilities.judged_by_reference);
        capabilities.judged_by_reference |= learns_states;
        let refusal = match (capabilities.shares_process, backend.trace) {
            (true, _) => None,
            (false, true) => match tracing_refusal() {
                Some(Refusal::Partial(cause)) => {
                    return Err(Error::Inconclusive(format!(
                        "this machine allows ptrace, but not all that tracing needs ({cause}). \
                         Allow that call, or use --no-trace to run only the steps between calls"
                    )));
                }
                Some(Refusal::Whole(cause)) => Some(cause),
                None => None,
            },
            (false, false) => Some("it is switched off".into()),
        };
        if let (Some(reason), Some(_)) = (&refusal, backend.contract.stale_for) {
            return Err(Error::Inconclusive(format!(
                "`stale_for` needs tracing for its virtual clock, and there is none here ({reason})"
            )));
        }
        if let Some(reason) = &refusal {
            untraced::refuse_if_unsafe(&backend, reason)?;
        }
        let base = base::make(&backend, refusal.is_none(), &halt)?;
        let mut setup = Setup {
            learns_states,
            works_in_background: backend.contract.stale_for.is_some(),
            extra_files: base.extra_files,
            checks_integrity: base.is_sound,
            effects: Default::default(),
            variation: Default::default(),
            contract: backend.contract.clone(),
            notes: base.notes,
            base: base.image,
            halt,
            reads_times: false,
            pace: Default::default(),
            quiet_windows: 0,
            skips_snapshots: false,
            traced: !capabilities.shares_process && refusal.is_none(),
            pauses: refusal.is_none(),
            has_helper: helper_is_available(),
            timeout: backend.timeout.unwrap_or(DEFAULT_TIMEOUT),
            brief_timeout: Duration::ZERO,
            existing_rows: Table::default(),
            texts_query: None,
            templates: Cache::new(),
            outputs: Cache::new(),
            capabilities,
            backend,
        };
        setup.leave_out_what_this_machine_lacks(refusal);
        if !setup.uses_wal() {
            setup.contract.faults.retain(|fault| {
                !matches!(fault, Fault::Sidecars | Fault::OldWriter | Fault::RollbackJournal)
            });
        }
        if setup.has_rows() {
            setup.texts_query = statements::find_texts(&setup)?.filter(|_| !learns_states);
        }
        if setup.texts_query.is_none() && !learns_states {
            setup
                .notes
                .push("lost writes are not looked for: no column holds :text as it is".into());
        }
        let has_row_reads = setup
            .contract
            .reads
            .iter()
            .any(|kind| !matches!(kind, ReadKind::Run(_) | ReadKind::Query(_)));
        let may_have_rows = setup.backend.database.from.is_some() || setup.backend.create.is_some();
        if may_have_rows && has_row_reads && !learns_states {
            setup.existing_rows = setup.learn_existing_rows()?;
        }
        Ok(setup)
    }

    /// Explorers make the writes in a row, so each comes after any that it needs.
    fn put_writes_in_order(&mut self) {
        let effective = &self.effects.effective;
        let place =
            |name: &String| effective.iter().position(|it| it == name).unwrap_or(usize::MAX);
        self.backend.writes.sort_by_key(|write| (place(&write.name), write.name.clone()));
        for write in self.backend.writes.iter().filter(|write| !effective.contains(&write.name)) {
            self.notes.push(format!(
                "the write {} never changed the database, so it tests nothing",
                excerpt(&write.name, 100)
            ));
        }
    }

    pub(super) fn failure(&self, error: Error) -> SetupFailure {
        match self.variation.get() {
            Some(variation) => SetupFailure::Varies(variation.clone(), error.to_string()),
            None => SetupFailure::Other(error),
        }
    }

    fn leave_out(&mut self, fault: Fault, reason: &str) {
        if self.contract.faults.remove(&fault) {
            self.notes.push(format!("the fault {fault} was left out: {reason}"));
        }
    }

    fn leave_out_what_this_machine_lacks(&mut self, tracing_refusal: Option<String>) {
        if let Some(reason) = tracing_refusal {
            let remedy = match (self.backend.trace, cfg!(target_os = "linux")) {
                (false, _) => "leave out --no-trace",
                (true, true) => "allow ptrace",
                (true, false) => "run it on Linux, in a container or in CI",
            };
            self.notes.push(format!("pauses inside calls were left out: no tracing here ({reason}). So were frozen-stat and io-errors, and most torn reads and races cannot be found; for those, {remedy}"));
            self.contract.faults.retain(|fault| {
                !matches!(fault, Fault::FrozenStat | Fault::CoarseStat | Fault::IoErrors)
            });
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
        let of_reader = |line: &&Line| {
            quiet.steps[line.call].action.who() == Some(crate::schedule::Who::Reader(1))
        };
        let mut points = quiet.lines.iter().filter(of_reader).flat_map(|line| &line.points);
        let silent = points.clone().next().is_none();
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
        if self.traced && points.any(|at| (at.event.op, at.event.role) == (Op::Map, Role::Db)) {
            self.notes.push(
                "the reader maps the database into memory, so it cannot be paused between pages; \
                 test it with mmap_size = 0 too"
                    .into(),
            );
        }
        if self.capabilities.shares_process
            && !quiet.read_times
            && self.contract.has(Fault::FrozenStat)
        {
            self.notes.push(
                "the fault frozen-stat cannot reach file times read with std::fs, and the reader \
                 did not call staleproof::probe::stat"
                    .into(),
            );
        }
        Ok(())
    }

    pub(super) fn quiet_run(&self, start: Start, mut steps: Vec<Action>) -> Result<Run> {
        steps.push(Action::Reader(1, Request::Open));
        steps.extend(self.contract.reads.iter().map(|kind| Action::read(1, broad_read(*kind))));
        steps.push(Action::Reader(1, Request::Close));
        let schedule = Schedule { start, steps: steps.into_iter().map(Into::into).collect() };
        let run = Runner::new(self)?.run(&schedule, Ending::Abrupt)?;
        match &run.abandoned {
            Some(reason) => {
                Err(Error::Inconclusive(format!("the set-up check did not finish: {reason}")))
            }
            None => Ok(run),
        }
    }

    /// Takes the reader's word for the rows that an existing database already holds.
    fn learn_existing_rows(&self) -> Result<Table> {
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
            let unnamed = (0..count.min(self.base.size())).map(|index| format!("existing {index}"));
            rows.extend(unnamed.map(|id| (id, String::new())));
        }
        if !rows.is_empty() && self.contract.reads.contains(&ReadKind::Nearest) {
            return Err(Error::Usage(
                "`nearest` cannot be checked, since the vectors already in the database are unknown; \
                 delete those rows in `setup`"
                    .into(),
            ));
        }
        let vector = values::resized(&[], self.backend.database.dimension);
        let put = |(id, text): (String, String)| {
            Change::Put(Arc::new(Row { id: id.into(), text, vector: vector.clone() }))
        };
        Ok(Table::default().with(&rows.into_iter().map(put).collect::<Vec<_>>()))
    }

    /// A read may need a write to have something to show, and another write may spoil it.
    fn quiet_run_after_some_write(&self) -> Result<Run> {
        let cycle = |write: &NamedWrite| {
            statements::cycle(2, vec![Edit::Named { name: write.name.clone(), times: 1 }])
        };
        let mut first_problem = None;
        for steps in self.backend.writes.iter().map(cycle).chain([Vec::new()]) {
            let run = self.quiet_run(QUIET, steps)?;
            let failed_to_read = |call: &Call| {
                matches!((&call.request, &call.outcome), (Request::Read(_), Outcome::Failed(_)))
            };
            if run.history.corrupted.is_some() {
                continue;
            } else if !run.history.calls.iter().any(failed_to_read) {
                return self.sound(run);
            }
            first_problem = first_problem.or(Some(run));
        }
        let corrupts = || Error::Inconclusive("the program damages even a quiet database".into());
        self.sound(first_problem.ok_or_else(corrupts)?)
    }

    fn check_quiet_reads(&self) -> Result<Run> {
        if !self.has_rows() {
            return self.quiet_run_after_some_write();
        }
        // The harness's own writer comes first, so that a fault in the SQL is not laid on `[writer]`.
        let run = statements::try_on_reader(self)?;
        if self.backend.writer.is_some() {
            let written = self.quiet_run(QUIET, statements::cycle(1, statements::every_edit()))?;
            if written.history.acknowledged_by(written.lines.len()) == 0 {
                let mut notes = written.lines.iter().filter(|line| !line.notes.is_empty());
                return Err(Error::Inconclusive(format!(
                    "the [writer] cannot commit on a quiet database, so nothing would be tested: {}",
                    excerpt(
                        &notes.next().map(|line| line.note(&written.redactor)).unwrap_or_default(),
                        300
                    )
                )));
            }
            self.sound(written)?;
        }
        Ok(run)
    }

    fn needs_sidecars(&self, run: &Run) -> bool {
        let cannot_open = |call: &Call| matches!(&call.outcome, Outcome::Failed(error) if error.message.contains(CANNOT_OPEN));
        let beside_writer = || {
            self.quiet_run(QUIET, vec![Action::open_writer(2)])
                .is_ok_and(|it| !it.history.calls.iter().any(cannot_open))
        };
        self.uses_wal() && run.history.calls.iter().any(cannot_open) && beside_writer()
    }

    /// Side effects are left for the explorers, which report them as findings.
    pub(super) fn sound(&self, run: Run) -> Result<Run> {
        let is_database = |call: &Call| matches!(&call.outcome, Outcome::Answered(Answer::Output(text)) if text.starts_with(DATABASE_HEADER));
        if run.history.calls.iter().any(is_database) {
            return Err(Error::Inconclusive(
                "the command's output is a database. Two copies of one state differ in their \
                 bytes, so it cannot be judged as text; add `answer = \"database\"` under [reader]"
                    .into(),
            ));
        }
        let wrong = run.violations.iter().find(|violation| {
            !matches!(violation.kind, Kind::SideEffect | Kind::Invariant | Kind::Corrupt)
        });
        let failed = run.history.calls.iter().find(|call| {
            matches!(call.outcome, Outcome::Failed(_))
                && !matches!(call.request, Request::Apply(..))
        });
        let problem = match (wrong, failed) {
            (Some(violation), _) if violation.kind == Kind::Hang => format!(
                "{}\nThe limit for a call is {:?}. Does it flush stdout after each reply? If it is only slow, set `timeout` under [reader].",
                describe::headline(&run, violation),
                self.timeout
            ),
            (Some(violation), _) => {
                let mut lines = vec![describe::headline(&run, violation)];
                lines.extend(describe::details(&run, violation));
                lines.extend(difference::of(&run, violation).iter().map(ToString::to_string));
                lines.join("\n")
            }
            (None, Some(call)) => {
                let Outcome::Failed(error) = &call.outcome else { return Ok(run) };
                let message = run.redactor.message(&error.message);
                let lines = message.lines().map(|line| excerpt(line, 300));
                format!("{}: {}", call.request.name(), lines.collect::<Vec<_>>().join("\n"))
            }
            (None, None) => return Ok(run),
        };
        if self.needs_sidecars(&run) {
            return Err(Error::Inconclusive(format!(
                "the reader cannot open a WAL database that has no -wal and -shm, though it can while a writer keeps them. \
   Apple's SQLite is like that when it opens read-only. Use another build of SQLite, such as Homebrew's or python.org's; \
   or open read-write with PRAGMA query_only, and leave out any `checkpoints = false` under [contract].\n{problem}"
            )));
        }
        Err(Error::Inconclusive(format!(
            "the backend fails on a quiet database, with no concurrent writer and no fault, so its set-up is wrong.\n{problem}"
        )))
    }
}
