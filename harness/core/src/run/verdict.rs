//! From a finished case's observations to a judged run.

use super::ledger::Ledger;
use super::record::Run;
use super::recorder::Recorder;
use crate::error::Result;
use crate::evidence::{self, Observation, Observed, Visibility};
use crate::image::Image;
use crate::reference::{CleanCopies, Reference, States};
use crate::schedule::{Action, Start, Step, WriterStep};
use crate::setup::Setup;
use staleproof_model::{History, State, Tick};
use std::collections::BTreeMap;

/// All that a case leaves.
pub struct Finished {
    pub start: Start,
    pub steps: Vec<Step>,
    pub own_steps: usize,
    pub ledger: Ledger,
    pub recorder: Recorder,
    pub skipped_ticks: bool,
    pub crossed_second: bool,
    pub crashed_files: BTreeMap<Tick, Image>,
}

/// With `rechecks`, makes sure that an answer which matches nothing is not merely volatile.
pub fn judge(reference: &Reference, finished: Finished, rechecks: bool) -> Result<Run> {
    let Finished {
        start,
        steps,
        own_steps,
        ledger,
        recorder,
        skipped_ticks,
        crossed_second,
        crashed_files,
    } = finished;
    let setup = reference.setup;
    let has_watcher = recorder.state().readers.values().any(|reader| reader.watches);
    let observations = recorder.into_observations();
    // What follows a crash is a restart on files that may hold half a write.
    let crash = observations.iter().position(|it| matches!(it.what, Observation::Crashed(_)));
    let before_crash = &observations[..crash.unwrap_or(observations.len())];
    let mut history = history(setup, before_crash, ledger.states, has_watcher);
    let mut rows = ledger.rows;
    let (judgement, due_outputs) = if setup.capabilities.judged_by_reference {
        let vacuums = |step: &Step| matches!(step.action, Action::Writer(_, WriterStep::Vacuum));
        let vacuumed = !setup.learns_states && steps.iter().any(vacuums);
        let states = States { rows: &rows, images: &ledger.images, vacuumed };
        CleanCopies::new(reference, states).judge(&mut history, rechecks)?
    } else {
        (staleproof_model::judge(&history, &setup.contract.rules, &mut rows), BTreeMap::new())
    };
    let circumstances = if judgement.violations.is_empty() {
        BTreeMap::new()
    } else {
        evidence::circumstances(&observations, setup.capabilities.is_persistent)
    };
    let read_times =
        |it: &Observed| matches!(&it.what, Observation::Ran(_, activity, _) if activity.read_times);
    Ok(Run {
        start,
        steps,
        own_steps,
        lines: evidence::lines(&observations),
        history,
        rows,
        images: ledger.images,
        races: Vec::new(),
        crashed_files,
        recovery: None,
        circumstances,
        placements: judgement.placements,
        violations: judgement.violations,
        due_outputs,
        situations: evidence::situations(&observations),
        abandoned: why_abandoned(setup, &observations),
        read_times: observations.iter().any(read_times),
        skipped_ticks,
        redactor: setup.backend.redactor.clone(),
        crossed_second,
        observations,
    })
}

fn history(
    setup: &Setup,
    observations: &[Observed],
    states: Vec<State>,
    has_watcher: bool,
) -> History {
    let visibility = if setup.pauses { Visibility::Operations } else { Visibility::RepliesOnly };
    let mut history = History {
        states,
        calls: evidence::calls(observations, visibility),
        effects: evidence::side_effects(observations, setup.file(), &setup.contract),
        blocked_writes: evidence::blocked_writes(observations),
        ..History::default()
    };
    if setup.contract.stale_for.is_some() || has_watcher {
        let lags = evidence::lags(observations, setup.contract.stale_for);
        for call in &mut history.calls {
            call.lag = lags.get(&call.called).copied();
        }
    }
    for Observed { at, what } in observations {
        match what {
            Observation::Broke(message) => history.broken.push((*at, message.clone())),
            Observation::Corrupted(problem) if history.corrupted.is_none() => {
                history.corrupted = Some((*at, problem.clone()))
            }
            Observation::Audited(texts) => history.survivors = Some((*at, texts.clone())),
            _ => {}
        }
    }
    history
}

fn why_abandoned(setup: &Setup, observations: &[Observed]) -> Option<String> {
    if setup.halt.is_set() {
        return Some("the run was stopped".into());
    }
    observations.iter().find_map(|observed| match observed.what {
        Observation::Stuck(caller) => {
            Some(format!("{} did not return while a peer was in its way", caller.process))
        }
        _ => None,
    })
}
