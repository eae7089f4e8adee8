//! From a finished case's observations to a judged run.

use super::{Case, Run};
use crate::error::Result;
use crate::evidence;
use crate::evidence::{Observation, Visibility};
use crate::reference::{CleanCopies, States};
use crate::schedule::{Action, WriterStep};
use staleproof_model::{self as model, History};

pub fn judge(case: Case, own_steps: usize) -> Result<Run> {
    let Case { setup, scheduler, disk, ledger, recorder, start, steps, skipped_ticks, .. } = case;
    if recorder.state().is_over {
        scheduler.pool.stop_all();
    }
    let has_watcher = recorder.state().readers.values().any(|reader| reader.watches);
    let observations = recorder.into_observations();
    let visibility = if setup.pauses { Visibility::Operations } else { Visibility::RepliesOnly };
    let mut calls = evidence::calls(&observations, visibility);
    if setup.contract.stale_for.is_some() || has_watcher {
        let lags = evidence::lags(&observations, setup.contract.stale_for);
        calls.iter_mut().for_each(|call| call.lag = lags.get(&call.called).copied());
    }
    let mut history = History {
        states: ledger.states,
        calls,
        effects: evidence::side_effects(&observations, setup.file(), &setup.contract.own_files),
        blocked_writes: evidence::blocked_writes(&observations),
        broken: observations
            .iter()
            .filter_map(|it| {
                if let Observation::Broke(message) = &it.what {
                    Some((it.at, message.clone()))
                } else {
                    None
                }
            })
            .collect(),
        corrupted: observations.iter().find_map(|it| match &it.what {
            Observation::Corrupted(problem) => Some((it.at, problem.clone())),
            _ => None,
        }),
        survivors: observations.last().and_then(|last| match &last.what {
            Observation::Audited(texts) => Some((last.at, texts.clone())),
            _ => None,
        }),
    };
    let mut rows = ledger.rows;
    let (judgement, due_outputs) = if setup.capabilities.judged_by_reference {
        let vacuumed =
            steps.iter().any(|step| matches!(step.action, Action::Writer(_, WriterStep::Vacuum)));
        let states = States {
            rows: &rows,
            images: &ledger.images,
            vacuumed: vacuumed && !setup.learns_states,
        };
        CleanCopies::new(setup, &scheduler.pool.root, states)
            .judge(&mut history, !scheduler.pool.is_shrinking)?
    } else {
        (model::judge(&history, &setup.contract.rules, &mut rows), Default::default())
    };
    let abandoned = match setup.halt.is_set() {
        true => Some("the run was stopped".into()),
        false => observations.iter().find_map(|observed| match observed.what {
            Observation::Stuck(who) => {
                Some(format!("{who} did not return while a peer was in its way"))
            }
            _ => None,
        }),
    };
    let run = Run {
        start,
        steps,
        own_steps,
        lines: evidence::lines(&observations),
        history,
        rows,
        circumstances: match judgement.violations.is_empty() {
            true => Default::default(),
            false => evidence::circumstances(&observations, setup.capabilities.is_persistent),
        },
        placements: judgement.placements,
        violations: judgement.violations,
        due_outputs,
        situations: evidence::situations(&observations),
        abandoned,
        read_times: observations
            .iter()
            .any(|it| matches!(&it.what, Observation::Ran(_, activity, _) if activity.read_times)),
        skipped_ticks,
        redactor: setup.backend.redactor.clone(),
        crossed_second: disk.crossed_second(),
        observations,
    };
    // The actors go before their folder does.
    drop(scheduler);
    Ok(run)
}
