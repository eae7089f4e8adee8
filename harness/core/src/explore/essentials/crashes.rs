//! The program is crashed at each point of its own writes and its first start that leaves different
//! files, and its first start is raced against another.

use super::experiment::{Chain, Experiment, Rank};
use super::probes::{Probe, ProbeRun, Purpose};
use crate::Fault;
use crate::catalogue::changes::own_writes::{home, opening};
use crate::catalogue::{OwnWrite, Profile};
use crate::evidence::crash_points::{between_changes, changes_files, inside_commit, start_windows};
use crate::evidence::{Trace, spread};
use crate::schedule::{Action, Point, ProcessId, Start, Step};

/// After so many of a call's crashes, the recovery is crashed too.
const MAX_RECOVERIES_OF_WRITE: usize = 3;
const MAX_RECOVERIES_OF_START: usize = 1;

fn crashes(profile: &Profile) -> bool {
    Fault::Crash.entry().applies(profile, profile.has(Fault::Crash))
}

/// It ends with the write.
fn write_probe(profile: &Profile, write: &OwnWrite) -> Probe {
    let process = home(profile, write);
    let needs_reader =
        profile.writes.iter().any(|it| it.is_readers && write.needs.contains(&it.name));
    let mut actions = opening(&[if needs_reader { ProcessId::Reader(1) } else { process }]);
    if let Some(first) = profile.first_start.as_ref().filter(|first| !first.is_in_base) {
        actions.clone_from(&first.steps);
    }
    actions.extend(write.needs.iter().map(|name| Action::write(profile.harness_writer(), name)));
    actions.push(Action::write_in(process, &write.name, None));
    Probe { start: Start::default(), purpose: Purpose::OwnWrite, actions }
}

fn start_probe(profile: &Profile) -> Option<Probe> {
    let actions = profile.first_start.as_ref()?.steps.clone();
    Some(Probe { start: Start::first(), purpose: Purpose::OwnWrite, actions })
}

pub fn probes(profile: &Profile) -> Vec<Probe> {
    let writes = profile.own_writes.iter().filter(|_| crashes(profile));
    writes.map(|write| write_probe(profile, write)).chain(start_probe(profile)).collect()
}

/// About how many experiments there will be.
pub fn guess(profile: &Profile) -> u64 {
    3 * probes(profile).len() as u64
}

pub fn chains(profile: &Profile, runs: &[ProbeRun]) -> Vec<Chain> {
    let mut chains = Vec::new();
    for probe in probes(profile) {
        let Some(run) =
            runs.iter().find(|run| run.start == probe.start && run.actions == probe.actions)
        else {
            continue;
        };
        let is_tested = |trace: &&Trace| {
            if run.start.first { changes_files(trace) } else { trace.step + 1 == run.actions.len() }
        };
        for trace in run.traces.iter().filter(is_tested) {
            let call = ProbedCall { run, trace };
            if crashes(profile) {
                chains.extend(call.crashed());
            }
            if run.start.first {
                chains.extend(call.raced(profile));
            }
        }
    }
    chains
}

struct ProbedCall<'a> {
    run: &'a ProbeRun,
    trace: &'a Trace,
}

impl ProbedCall<'_> {
    fn action(&self) -> &Action {
        &self.run.actions[self.trace.step]
    }

    fn chain(&self, rank: Rank, before: Vec<Action>, steps: Vec<Step>) -> Chain {
        let experiments = vec![Experiment { steps, aim: None }];
        Chain { rank, start: self.run.start, before, between: Vec::new(), experiments }
    }

    fn crashed(&self) -> Vec<Chain> {
        let (process, is_start) = (self.trace.caller.process, self.run.start.first);
        let crash = |rank, call: Step| {
            let before = self.run.actions[..self.trace.step].into();
            self.chain(rank, before, vec![call, Action::Crash(process).into()])
        };
        let paused = |point: Point| Step::paused(self.action().clone(), point);
        let between = between_changes(self.trace, is_start);
        let most = if is_start { MAX_RECOVERIES_OF_START } else { MAX_RECOVERIES_OF_WRITE };
        let with_recovery = spread(between.clone(), most);
        let mut chains = Vec::new();
        for point in between {
            let rank =
                if with_recovery.contains(&point) { Rank::CrashAndRecovery } else { Rank::Crash };
            chains.push(crash(rank, paused(point)));
        }
        chains.extend(inside_commit(self.trace).map(|point| crash(Rank::Crash, paused(point))));
        // A command is gone once it has replied.
        if process.is_reader() && self.action().named_write().is_some() {
            chains.push(crash(Rank::Crash, self.action().clone().into()));
        }
        chains
    }

    /// A second copy has come as far, and then starts inside the first.
    fn raced(&self, profile: &Profile) -> Vec<Chain> {
        let process = self.trace.caller.process;
        if process.is_reader() && profile.instances < 2 {
            return Vec::new();
        }
        let in_second_copy = |action: &Action| {
            let mut action = action.clone();
            action.number_mut().into_iter().for_each(|number| *number += 1);
            action
        };
        let earlier = &self.run.actions[..self.trace.step];
        let opens = earlier.iter().filter(|action| action.opens());
        let before: Vec<_> = earlier.iter().cloned().chain(opens.map(in_second_copy)).collect();
        let race = |point| {
            let rival = in_second_copy(self.action());
            let steps = vec![
                Step::paused(self.action().clone(), point),
                rival.into(),
                Action::resume(process).into(),
            ];
            self.chain(Rank::Race, before.clone(), steps)
        };
        start_windows(self.trace).into_iter().map(race).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::catalogue::FirstStart;
    use crate::catalogue::steps::open_reader;
    use crate::evidence::tests::story::observe;
    use crate::evidence::traces;

    const COMMIT: &str = "[lock shm, {lock shm, write wal, unlock shm}, unlock shm]";

    /// Each experiment, if the last call of every probe commits twice.
    fn planned(profile: &Profile) -> Vec<String> {
        let text =
            |steps: &[Step]| steps.iter().map(Step::to_string).collect::<Vec<_>>().join("; ");
        let run = |probe: Probe| {
            let steps: Vec<_> = probe.actions.iter().cloned().map(Step::from).collect();
            probe.with_traces(traces(&observe(&format!("{}: {COMMIT}, {COMMIT}", text(&steps)))))
        };
        let runs: Vec<_> = probes(profile).into_iter().map(run).collect();
        chains(profile, &runs).iter().map(|chain| text(&chain.schedule().0.steps)).collect()
    }

    #[test]
    fn a_servers_write_is_crashed_between_its_commits_inside_one_and_after_its_reply() {
        let own_writes =
            vec![OwnWrite { name: "a".into(), is_readers: true, ..OwnWrite::default() }];
        let mut profile = Profile { own_writes, ..Profile::default() };
        assert!(planned(&profile).is_empty());
        profile.faults.insert(Fault::Crash);
        let wanted = [" until lock shm #4", " until write wal #2", ""];
        assert_eq!(
            planned(&profile),
            wanted.map(|until| format!("r1 open; r1 write a{until}; r1 crash"))
        );
    }

    #[test]
    fn a_first_start_is_raced_only_where_two_copies_can_run() {
        let first_start = Some(FirstStart { steps: vec![open_reader(1)], is_in_base: true });
        let mut profile = Profile { first_start, instances: 1, ..Profile::default() };
        assert!(planned(&profile).is_empty());
        profile.instances = 2;
        assert_eq!(planned(&profile)[0], "r1 open until lock shm #3; r2 open; r1 resume");
    }
}
