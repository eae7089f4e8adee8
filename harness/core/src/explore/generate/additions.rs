//! Steps that only some readers can take, woven into a schedule that has been written without them.

use super::{Dice, Profile, moves};
use crate::contract::Fault;
use crate::evidence::beyond;
use crate::schedule::{Action, Caller, ProcessId, Schedule, Step, WriterStep, broad_read};
use rand_chacha::ChaCha8Rng;
use rand_chacha::rand_core::{Rng, SeedableRng};
use std::collections::BTreeSet;

pub(super) fn weave(
    profile: &Profile,
    Schedule { mut start, steps }: Schedule,
    seed: u64,
) -> Schedule {
    let (contract, mut stream) = (&profile.contract, ChaCha8Rng::seed_from_u64(seed));
    start.silent_commits = contract.has(Fault::SilentCommit);
    let (mut woven, mut paused) = (Vec::<Step>::new(), BTreeSet::new());
    // A background that is paused here goes on before the next step of a reader.
    let mut is_in_background = false;
    for mut step in steps {
        let (dice, process) = (&mut Dice(stream.next_u64()), step.action.process());
        if is_in_background && process.is_some_and(ProcessId::is_reader) {
            is_in_background = false;
            woven.push(Action::resume(ProcessId::Reader(1)).into());
        }
        if let Action::Resume(Caller { process: ProcessId::Reader(number), .. }) = step.action {
            let second = Action::read(number, broad_read(dice.pick(&contract.reads)));
            woven.extend((profile.concurrent && dice.one_in(2)).then(|| second.into()));
            if contract.has(Fault::IoErrors) && step.until.is_none() && dice.one_in(2) {
                step.action = Action::Fail(number);
            }
        }
        match (process, step.until) {
            (Some(process), Some(_)) => paused.insert(process),
            (Some(process), None) => paused.remove(&process),
            (None, _) => false,
        };
        let commits = matches!(step.action, Action::Writer(_, WriterStep::Commit { .. }));
        woven.push(step);
        if profile.works_in_background
            && paused.is_empty()
            && !is_in_background
            && dice.one_in(if commits { 2 } else { 6 })
        {
            let span = contract.stale_for.map(|lag| beyond(lag) / dice.pick(&[1, 1, 2, 10]));
            let until = dice.one_in(3).then(|| moves::pause(true, &start, dice));
            is_in_background = until.is_some();
            woven.push(Step { until, ..span.map_or(Action::Settle(1), Action::Clock).into() });
        }
    }
    Schedule { start, steps: woven }
}
