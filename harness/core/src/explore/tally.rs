//! Counts what really ran.

use crate::contract::Fault;
use crate::evidence::{Part, Situation};
use crate::report::Results;
use crate::run::Run;
use crate::schedule::{
    Action, Checkpoint, Edit, FileStep, ProcessId, Times, WriterStep, broad_read,
};
use crate::setup::Setup;
use staleproof_model::Request;
use strum::VariantArray;

/// Lists everything that could happen with a count of zero, so that what did not is seen.
pub fn expect_everything(results: &mut Results, setup: &Setup) {
    let contract = &setup.contract;
    let reads = contract.reads.iter().map(|kind| Request::Read(broad_read(*kind)));
    let optional = [
        (contract.refuses_writes, Request::ForbiddenWrite),
        (contract.close_is_final, Request::UseAfterClose),
    ];
    let optional =
        optional.into_iter().filter_map(|(declared, request)| declared.then_some(request));
    let requests = reads.chain([Request::Open, Request::Close]).chain(optional);
    let edits = vec![
        Edit::put(""),
        Edit::Delete(String::new()),
        Edit::Rewrite,
        Edit::Grow(1),
        Edit::Shrink(1),
    ];
    let named =
        setup.backend.writes.first().map(|it| Edit::Named { name: it.name.clone(), times: 1 });
    let is_offered = |edit: &Edit| {
        setup.has_rows() && (!setup.is_append_only() || matches!(edit, Edit::Grow(_)))
    };
    let edits = edits.into_iter().filter(is_offered).chain(named).collect();
    let writes = [
        WriterStep::Open { exclusive: false },
        WriterStep::Open { exclusive: true },
        WriterStep::Commit { edits, bare: false },
        WriterStep::Spill(Vec::new()),
        WriterStep::Rollback,
        WriterStep::Vacuum,
        WriterStep::Close,
    ];
    let actions = (requests.map(|request| Action::Reader(1, request)))
        .chain(
            writes
                .into_iter()
                .chain(
                    Checkpoint::VARIANTS
                        .iter()
                        .copied()
                        .filter(|_| setup.uses_wal())
                        .map(WriterStep::Checkpoint),
                )
                .map(|step| Action::Writer(1, step)),
        )
        .chain(
            [ProcessId::Reader(1), ProcessId::Writer(1)]
                .into_iter()
                .filter(|_| setup.pauses)
                .map(Action::resume),
        )
        .chain([Action::kill_writer(1), Action::Fail(1)])
        .chain(contract.stale_for.map(Action::Clock))
        .chain(FileStep::VARIANTS.iter().copied().map(Action::Files))
        .chain(Times::VARIANTS.iter().copied().map(Action::Stat));
    let possible =
        actions.filter(|action| action.fault().is_none_or(|fault: Fault| contract.has(fault)));
    results.step_kinds.extend(possible.flat_map(|action| action.kinds()).map(|kind| (kind, 0)));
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
    for situation in &run.situations {
        results.situations.get_mut(situation.name()).into_iter().for_each(|count| *count += 1);
    }
}
