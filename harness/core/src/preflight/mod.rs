//! The set-up check: a plain path, a closed database and no fault. What fails here is the
//! set-up's fault; what fails later is a finding.

mod copies;
mod effects;
mod failure;
mod first_start;
mod late_writes;
mod limits;
mod own_writes;
mod quiet;
mod rehearsal;
mod stale;
mod statements;
mod survey;
mod untraced;

pub use failure::SetupFailure;
pub use rehearsal::{Called, Rehearsal};
pub use stale::{ExpiringCache, expiring_cache};
pub use staleproof_intercept::{Census, FoundDatabase};
pub use survey::{A_SECOND, Reach, Survey, survey};

use crate::backend::BackendSpec;
use crate::catalogue::Requirement;
use crate::error::{Error, Result};
use crate::evidence::{Observation, traces, windows};
use crate::halt::Halt;
use crate::process::helper_is_available;
use crate::run::Run;
use crate::setup::{Cache, Setup, base};
use crate::text::excerpt;
use limits::{leave_out_what_cannot_reach, leave_out_what_this_machine_lacks};
use quiet::{
    QUIET, cycle, learn_existing_rows, quiet_run, quiet_run_after_some_write, require_pass,
};
use staleproof_intercept::{Refusal, tracing_refusal};
use staleproof_model::{ReadKind, Table};
use std::time::{Duration, Instant};

const DEFAULT_TIMEOUT: Duration = Duration::from_secs(10);
const SHORTEST_TIMEOUT: Duration = Duration::from_secs(1);
/// How many times longer than a whole quiet case one call may take before it counts as hung.
const SLOWNESS_ALLOWED: u32 = 10;
const MAX_TEMPLATE_BYTES: usize = 64 << 20;
const MAX_OUTPUT_BYTES: usize = 32 << 20;

type Checked<T> = std::result::Result<T, SetupFailure>;

/// `budget` is the time for the whole run, within which a hang must be noticed.
pub fn prepare(backend: BackendSpec, budget: Option<Duration>, halt: Halt) -> Result<Setup> {
    let isolation = backend.isolation.clone();
    let mut setup = examine(backend.clone(), budget, halt.clone());
    if setup.is_err() && backend.copies.are_in_use() && !halt.is_set() {
        backend.copies.distrust("the set-up check failed on copies");
        setup = examine(backend, budget, halt.clone());
    }
    setup.map_err(|failure| match failure {
        SetupFailure::Other(error) if halt.is_set() => Error::Inconclusive(format!(
            "{} during the set-up check: {error}",
            if halt.is_raised() { "the run was interrupted" } else { "the time ran out" }
        )),
        failure => Error::from(failure).with_line(isolation.refusals()),
    })
}

pub fn examine(mut backend: BackendSpec, budget: Option<Duration>, halt: Halt) -> Checked<Setup> {
    backend.writes.sort_by(|left, right| left.name.cmp(&right.name));
    let mut setup = before_reading(backend, halt)?;
    late_writes::learn(&mut setup)?;
    copies::compare_with_cold_start(&setup)?;
    let started = Instant::now();
    let quiet = check_quiet_reads(&setup).map_err(|error| SetupFailure::of(&setup, error))?;
    let took = started.elapsed();
    if setup.capabilities.judged_by_reference && setup.has_writes() {
        setup.effects = effects::learn(&setup)?;
        put_writes_in_order(&mut setup);
        setup.templates.clear();
        if setup.pauses {
            for (write, duration) in own_writes::learn(&setup)? {
                setup.effects.durations.insert(write.name.clone(), duration);
                setup.effects.own_writes.push(write);
            }
        }
    }
    if setup.backend.timeout.is_none() {
        let share = budget.map_or(DEFAULT_TIMEOUT, |budget| budget / 8);
        let usual = share.clamp(SHORTEST_TIMEOUT, DEFAULT_TIMEOUT);
        let slowest_write = setup.effects.durations.values().copied().max().unwrap_or_default();
        let first_start = setup.first_start.as_ref().map(|it| it.duration).unwrap_or_default();
        setup.timeout = usual.max(took.max(slowest_write).max(first_start) * SLOWNESS_ALLOWED);
    }
    setup.brief_timeout = (took * 3).max(SHORTEST_TIMEOUT / 5).min(setup.timeout);
    setup.reads_times = quiet.read_times;
    setup.works_in_background |= quiet
        .observations
        .iter()
        .any(|it| matches!(&it.what, Observation::Ran(_, activity, _) if activity.watches));
    let calls = traces(&quiet.observations).into_iter().filter(|trace| trace.caller.is_reader());
    setup.skips_snapshots = calls.clone().all(|trace| trace.snapshots.is_empty());
    setup.quiet_windows = calls.map(|trace| windows(&trace).len()).sum();
    leave_out_what_cannot_reach(&mut setup, &quiet)?;
    Ok(setup)
}

fn before_reading(backend: BackendSpec, halt: Halt) -> Result<Setup> {
    if let Some(mistake) = backend.database.mistake() {
        return Err(Error::Usage(mistake));
    }
    if backend.contract.reads.is_empty() {
        return Err(Error::Usage("the backend declares no read".into()));
    }
    let (mut capabilities, database) = (backend.driver.capabilities(), &backend.database);
    if capabilities.shares_process && database.is_made_by_program() {
        return Err(Error::Usage(
            "the database needs `setup`, or `from` to start from an existing one".into(),
        ));
    }
    let learns_states = !backend.writes.is_empty()
        || !database.invariant.is_empty()
        || backend.contract.rules.commits
        || database.is_made_by_program()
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
        first_start: None,
        late_writes: Default::default(),
        checks_integrity: base.is_sound,
        effects: Default::default(),
        variation: Default::default(),
        contract: backend.contract.clone(),
        notes: base.notes,
        templates: Cache::new(MAX_TEMPLATE_BYTES + 8 * base.image.size()),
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
        outputs: Cache::new(MAX_OUTPUT_BYTES),
        serial_runs: Cache::new(MAX_OUTPUT_BYTES),
        restarts: Cache::new(MAX_OUTPUT_BYTES),
        idle_workspaces: Default::default(),
        capabilities,
        backend,
    };
    first_start::learn(&mut setup, base.invariant_mistake)?;
    if !setup.has_writes() && (setup.first_start.is_none() || !setup.traced) {
        return Err(Error::Usage("[database] needs `put`, or the file a [[write]]".into()));
    }
    // With no tracing, no wait can be seen.
    setup.contract.rules.waits =
        setup.pauses && setup.contract.waits.unwrap_or(setup.program_writes());
    leave_out_what_this_machine_lacks(&mut setup, refusal);
    if !setup.uses_wal() {
        limits::remove_faults(&mut setup, Requirement::Wal);
    }
    if setup.has_rows() {
        let texts_query = statements::find_texts(&setup)?;
        if !learns_states {
            setup.texts_query = texts_query;
        }
    }
    if setup.texts_query.is_none() && !learns_states {
        setup.notes.push("lost writes are not looked for: no column holds :text as it is".into());
    }
    let has_row_reads = setup
        .contract
        .reads
        .iter()
        .any(|kind| !matches!(kind, ReadKind::Run(_) | ReadKind::Query(_)));
    let may_have_rows = setup.backend.database.from.is_some() || setup.backend.create.is_some();
    if may_have_rows && has_row_reads && !learns_states {
        setup.existing_rows = learn_existing_rows(&setup)?;
    }
    Ok(setup)
}

/// Explorers make the writes in a row, so each comes after any that it needs.
fn put_writes_in_order(setup: &mut Setup) {
    let effective = &setup.effects.effective;
    let place = |name: &String| effective.iter().position(|it| it == name).unwrap_or(usize::MAX);
    setup.backend.writes.sort_by_key(|write| (place(&write.name), write.name.clone()));
    for write in setup.backend.writes.iter().filter(|write| !effective.contains(&write.name)) {
        setup.notes.push(format!(
            "the write {} never changed the database, so it tests nothing",
            excerpt(&write.name, 100)
        ));
    }
}

fn check_quiet_reads(setup: &Setup) -> Result<Run> {
    if !setup.has_rows() {
        return quiet_run_after_some_write(setup);
    }
    // The harness's own writer comes first, so that a fault in the SQL is not laid on `[writer]`.
    let run = statements::try_on_reader(setup)?;
    if setup.backend.writer.is_some() {
        let written = quiet_run(setup, QUIET, cycle(1, statements::every_edit()))?;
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
        require_pass(setup, written)?;
    }
    Ok(run)
}
