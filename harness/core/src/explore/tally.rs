//! Counts what really ran.

use super::sweep::scenes;
use crate::Fault;
use crate::catalogue::changes::own_writes::lock_beside;
use crate::catalogue::steps::{close, open, open_reader};
use crate::evidence::{Part, Situation};
use crate::report::Results;
use crate::run::{Race, RaceVerdict, Recovery, RecoveryVerdict, Run};
use crate::schedule::{Action, Checkpoint, Edit, ProcessId, WriterStep};
use crate::setup::Setup;
use crate::text::excerpt;
use staleproof_model::Request;
use strum::VariantArray;

/// Lists everything that could happen with a count of zero, so that what did not is seen.
pub fn expect_everything(results: &mut Results, setup: &Setup) {
    let profile = setup.profile();
    let mut actions = vec![open_reader(1), Action::Reader(1, Request::Close), open(), close()];
    actions.extend(profile.each_read(1));
    let mut writes = vec![WriterStep::Spill(Vec::new()), WriterStep::Rollback, WriterStep::Vacuum];
    if profile.uses_wal {
        writes.extend(Checkpoint::VARIANTS.iter().copied().map(WriterStep::Checkpoint));
    }
    actions.extend(writes.into_iter().map(|step| Action::Writer(1, step)));
    if profile.has_rows {
        actions.push(Action::commit(1, vec![Edit::Grow(1)]));
    }
    if profile.has_rows && !profile.is_append_only {
        let edits =
            vec![Edit::put(""), Edit::Delete(String::new()), Edit::Rewrite, Edit::Shrink(1)];
        actions.push(Action::commit(1, edits));
    }
    actions.extend(profile.named_writes());
    actions.extend(profile.own_writes.iter().map(|write| lock_beside(&profile, write)));
    if profile.pauses {
        actions.extend([ProcessId::Reader(1), ProcessId::Writer(1)].map(Action::resume));
    }
    actions.extend(profile.stale_for.map(Action::Clock));
    // The steps of faults and of misuse are whichever the sweep would take.
    for scene in scenes(&profile, &[]) {
        let steps = [vec![scene.before], scene.between, scene.inside].concat().concat();
        actions.extend(
            steps
                .into_iter()
                .filter(|it| Fault::of(it).is_some() || matches!(it, Action::Reader(..))),
        );
    }
    let is_offered = |action: &&Action| {
        !matches!(action, Action::Writer(_, WriterStep::Commit { bare: true, .. }))
    };
    results
        .step_kinds
        .extend(actions.iter().filter(is_offered).flat_map(Action::kinds).map(|kind| (kind, 0)));
    let contract = &setup.contract;
    let situations = Situation::VARIANTS
        .iter()
        .copied()
        .filter(|situation| situation.applies(contract, setup.pauses, setup.uses_wal()));
    results.situations.extend(situations.map(|situation| (situation.name().into(), 0)));
}

pub fn count(results: &mut Results, run: &Run) {
    results.cases += 1;
    results.steps += run.steps.len() as u64;
    results.abandoned += u64::from(run.abandoned.is_some());
    results.read_followed_commit |= run.read_followed_commit();
    let mut last_step = None;
    for line in run.lines.iter().filter(|line| line.part != Part::Audit) {
        let action = &run.steps[line.step].action;
        if last_step.replace(line.step) != Some(line.step) && line.part != Part::Skipped {
            action
                .kinds()
                .into_iter()
                .for_each(|kind| *results.step_kinds.entry(kind).or_default() += 1);
        }
        if let Some(point) = line.paused_at {
            let side =
                if action.pauses().is_some_and(ProcessId::is_reader) { "reader" } else { "writer" };
            *results.pause_points.entry(format!("{side} {}", point.operation())).or_default() += 1;
        }
    }
    for race in &run.races {
        count_race(results, race);
    }
    if let Some(recovery) = &run.recovery {
        count_crash(results, recovery);
    }
    for situation in &run.situations {
        if let Some(count) = results.situations.get_mut(situation.name()) {
            *count += 1;
        }
    }
}

fn add_once(lines: &mut Vec<String>, line: String) {
    if !lines.contains(&line) {
        lines.push(line);
    }
}

fn count_crash(results: &mut Results, recovery: &Recovery) {
    let reason = match recovery.verdict {
        RecoveryVerdict::TooVaried => {
            "the reads vary too much from one undisturbed run to the next. Name what varies in `ignore` or `mask` under [reader]"
        }
        RecoveryVerdict::NotRepeatable => {
            "that write fails in a new process on the same files. It may rely on what an earlier one has left in memory"
        }
        RecoveryVerdict::Right => {
            results.crashes += 1;
            results.crashed_write |= recovery.crash.write().is_some();
            return;
        }
        _ => return,
    };
    let doubt = format!(
        "a crash inside {} cannot be judged, since {reason}",
        excerpt(&recovery.title(), 200)
    );
    add_once(&mut results.doubts, doubt);
}

fn count_race(results: &mut Results, race: &Race) {
    let names = race.names();
    let pair = excerpt(&format!("{} {}", race.title(), race.rival()), 200);
    results.varying.extend(race.left_out.iter().map(|part| excerpt(part, 200)));

    match &race.verdict {
        RaceVerdict::TooVaried => {
            let doubt = format!(
                "{pair} cannot be judged, since its replies or the reads after it vary too much from one serial run to the next. \
                 Name what varies in `ignore` or `mask` under [reader]"
            );
            return add_once(&mut results.doubts, doubt);
        }
        RaceVerdict::Right { other_rows } => {
            for table in other_rows {
                let note = format!(
                    "a race left rows in the table {} that no serial order leaves. No read or invariant shows it; add one if it matters",
                    excerpt(table, 100)
                );
                add_once(&mut results.notes, note);
            }
        }
        RaceVerdict::Wrong { .. } => {}
    }
    if race.overlap.writes.iter().all(|write| write.start.is_some()) {
        results.raced_starts = true;
    } else if race.overlap.is_race {
        let [first, second] = [0, 1].map(|place| &race.overlap.writes[place].name);
        results.raced_pairs.insert([first.min(second).clone(), first.max(second).clone()]);
    } else {
        results.met_lock.insert(names[0].into());
    }
}
