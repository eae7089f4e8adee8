//! Each of the program's own writes, paused in its windows while a rival runs or the harness takes
//! the write lock. Every such experiment begins from a fresh state, as its serial runs do.

use super::experiment::{Chain, Experiment, Rank};
use super::probes::{Probe, ProbeRun, Purpose};
use crate::catalogue::changes::own_writes::{Rival, home, lock_beside, opening, rivals};
use crate::catalogue::{OwnWrite, Profile};
use crate::evidence::{Trace, WriteGap, WriteWindow, write_windows};
use crate::schedule::{Action, Point, ProcessId, Start, Step, Until};

/// A write in one state of the database, with the processes that it and its rival need.
#[derive(Clone)]
struct Setting {
    before: Vec<Action>,
    process: ProcessId,
    write: Action,
    /// Its `{n}`.
    number: usize,
}

struct Pairing<'a> {
    setting: Setting,
    rival: Rival<'a>,
    /// The rival's `{n}`.
    number: usize,
    /// It gets every window, and not only those after its reads.
    is_thorough: bool,
}

impl Setting {
    /// With `repeats`, the write has been made once before with the same arguments.
    fn new(profile: &Profile, write: &OwnWrite, rival: Option<Rival>, repeats: bool) -> Self {
        let process = home(profile, write);
        let mut needs = &write.needs;
        if let Some(rival) = rival.filter(|rival| rival.write.needs.len() > needs.len()) {
            needs = &rival.write.needs;
        }
        let mut processes = vec![process];
        processes.extend(rival.map(|rival| rival.process));
        if profile.writes.iter().any(|other| other.is_readers && needs.contains(&other.name)) {
            processes.push(ProcessId::Reader(1));
        }
        let mut before = opening(&processes);
        before.extend(needs.iter().map(|name| Action::write(profile.harness_writer(), name)));
        let number = needs.len() + 1;
        if repeats {
            before.push(Action::write_in(process, &write.name, None));
        }
        let given = (repeats && write.takes_number).then_some(number);
        Setting { before, process, write: Action::write_in(process, &write.name, given), number }
    }

    fn actions(&self) -> Vec<Action> {
        [&self.before[..], std::slice::from_ref(&self.write)].concat()
    }

    fn trace<'a>(&self, runs: &'a [ProbeRun]) -> Option<&'a Trace> {
        let run = runs
            .iter()
            .find(|run| run.start == Start::default() && run.actions == self.actions())?;
        run.traces.iter().find(|trace| trace.step == self.before.len())
    }

    fn chain(&self, rank: Rank, experiment: Experiment) -> Chain {
        Chain {
            rank,
            start: Start::default(),
            before: self.before.clone(),
            between: Vec::new(),
            experiments: vec![experiment],
        }
    }

    fn paused(&self, trace: &Trace, index: usize, then: Vec<Step>) -> Experiment {
        let point = trace.points[index];
        let steps = [vec![Step::paused(self.write.clone(), point)], then].concat();
        Experiment { steps, aim: Some((point, trace.shape_until(index))) }
    }
}

fn pairings(profile: &Profile) -> Vec<Pairing<'_>> {
    let mut pairings = Vec::new();
    for write in &profile.own_writes {
        for rival in rivals(profile, write) {
            let is_itself = rival.write.name == write.name;
            // The first call may insert what later ones update.
            for repeats in [false, true].into_iter().filter(|repeats| is_itself || !repeats) {
                let setting = Setting::new(profile, write, Some(rival), repeats);
                let mut numbers = vec![setting.number + 1];
                if write.takes_number && rival.write.takes_number {
                    numbers.push(setting.number);
                }
                for number in numbers {
                    let is_thorough = !repeats && number != setting.number;
                    pairings.push(Pairing { setting: setting.clone(), rival, number, is_thorough });
                }
            }
        }
    }
    pairings
}

pub fn probes(profile: &Profile) -> Vec<Probe> {
    let alone = profile.own_writes.iter().map(|write| Setting::new(profile, write, None, false));
    let mut probes: Vec<Probe> = Vec::new();
    for setting in alone.chain(pairings(profile).into_iter().map(|pairing| pairing.setting)) {
        let actions = setting.actions();
        if probes.iter().all(|probe| probe.actions != actions) {
            probes.push(Probe { start: Start::default(), purpose: Purpose::OwnWrite, actions });
        }
    }
    probes
}

/// About how many experiments there will be.
pub fn guess(profile: &Profile) -> u64 {
    2 * (pairings(profile).len() + profile.own_writes.len()) as u64
}

pub fn chains(profile: &Profile, runs: &[ProbeRun]) -> Vec<Chain> {
    let mut chains = Vec::new();
    for pairing in pairings(profile) {
        let Some(trace) = pairing.setting.trace(runs) else { continue };
        for window in write_windows(trace) {
            chains.extend(pairing.in_window(trace, window));
        }
    }
    for write in &profile.own_writes {
        chains.extend(against_lock(profile, write, runs));
    }
    chains
}

impl Pairing<'_> {
    fn in_window(&self, trace: &Trace, window: WriteWindow) -> Vec<Chain> {
        let Pairing { setting, rival, number, is_thorough } = self;
        let follows_reads = window.gap == WriteGap::BeforeTransaction;
        if !follows_reads && !is_thorough {
            return Vec::new();
        }
        let rank = if follows_reads { Rank::Race } else { Rank::Locking };
        let given = (rival.write.takes_number && *number == setting.number).then_some(*number);
        let overtake = Step::from(Action::write_in(rival.process, &rival.write.name, given));
        let resume = Step::from(Action::resume(setting.process));
        if rival.process == setting.process {
            // The rival may wait for a mutex that the paused call holds, and is to get it first.
            let hand_over = Step::paused(resume.action.clone(), Point::FIRST_WAKE);
            let steps = vec![overtake, hand_over, resume];
            return vec![
                setting.chain(rank, setting.paused(trace, window.index_in_process, steps)),
            ];
        }
        let mut experiments =
            vec![setting.paused(trace, window.index, vec![overtake.clone(), resume.clone()])];
        // With one transaction each, that would only be the same race with the roles swapped.
        if follows_reads && *is_thorough && trace.write_locks.len() > 1 {
            let until = Some(Until::WriteLock(window.transaction as u32));
            let steps =
                vec![Step { until, ..overtake }, resume, Action::resume(rival.process).into()];
            experiments.push(setting.paused(trace, window.index, steps));
        }
        experiments.into_iter().map(|experiment| setting.chain(rank, experiment)).collect()
    }
}

fn against_lock(profile: &Profile, write: &OwnWrite, runs: &[ProbeRun]) -> Vec<Chain> {
    let (setting, lock) = (Setting::new(profile, write, None, false), lock_beside(profile, write));
    let hold = Step::paused(lock.clone(), Point::FIRST_SLEEP);
    let release = Step::from(Action::resume(lock.process().expect("a writer takes the lock")));
    let made = Step::from(setting.write.clone());

    // A write that is refused for its arguments may leave its transaction open too.
    let again = Action::write_in(
        setting.process,
        &write.name,
        write.takes_number.then_some(setting.number),
    );
    let mut experiments = Vec::new();
    if write.is_readers {
        experiments.push(Experiment::from(vec![
            setting.write.clone(),
            lock.clone(),
            again,
            lock.clone(),
        ]));
    }
    let afterwards = vec![release, made.clone(), lock.into()];
    let held =
        Experiment { steps: [vec![hold.clone(), made], afterwards.clone()].concat(), aim: None };
    if let Some(trace) = setting.trace(runs) {
        for window in write_windows(trace) {
            if window.gap == WriteGap::BeforeWriteLock && window.transaction > 1 {
                let steps = vec![hold.clone(), Action::resume(setting.process).into()];
                experiments.push(setting.paused(
                    trace,
                    window.index,
                    [steps, afterwards.clone()].concat(),
                ));
            }
        }
    }
    let others = experiments.into_iter().map(|experiment| setting.chain(Rank::Locking, experiment));
    others.chain([setting.chain(Rank::HeldLock, held)]).collect()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::evidence::tests::story::observe;
    use crate::evidence::traces;

    const READ: &str = "[lock shm, read db, unlock shm]";
    const TRANSACTION: &str =
        "[lock shm, {lock shm, write wal, write wal, unlock shm}, unlock shm]";

    fn write(name: &str, uses: &str, changes: &str) -> OwnWrite {
        let tables = |names: &str| names.split(' ').map(String::from).collect();
        OwnWrite {
            name: name.into(),
            is_readers: true,
            tables_used: Some(tables(uses)),
            tables_changed: tables(changes),
            ..OwnWrite::default()
        }
    }

    fn server(own_writes: Vec<OwnWrite>, instances: u8) -> Profile {
        Profile { own_writes, instances, concurrent: instances == 1, ..Profile::default() }
    }

    /// Each experiment after its lead-in, if every write makes these operations.
    fn planned(profile: &Profile, operations: &str) -> Vec<String> {
        let text =
            |steps: &[Step]| steps.iter().map(Step::to_string).collect::<Vec<_>>().join("; ");
        let run = |probe: Probe| {
            let steps: Vec<_> = probe.actions.iter().cloned().map(Step::from).collect();
            probe.with_traces(traces(&observe(&format!("{}: {operations}", text(&steps)))))
        };
        let runs: Vec<_> = probes(profile).into_iter().map(run).collect();
        chains(profile, &runs).iter().map(|chain| text(&chain.schedule().0.steps)).collect()
    }

    #[test]
    fn two_processes_meet_before_the_transaction_at_its_lock_and_under_that() {
        let plan =
            planned(&server(vec![write("a", "t", "t")], 2), &format!("{READ}, {TRANSACTION}"));
        let race = |before, point| {
            format!("r1 open; r2 open; {before}r1 write a until {point}; r2 write a; r1 resume")
        };
        assert_eq!(
            plan,
            [
                race("", "lock shm #2"),
                race("", "lock shm #3"),
                race("", "write wal #2"),
                race("r1 write a; ", "lock shm #2"),
                "r1 open; r1 write a; w1 lock; r1 write a; w1 lock".into(),
                "r1 open; w1 lock until sleep #1; r1 write a; w1 resume; r1 write a; w1 lock"
                    .into(),
            ]
        );
    }

    #[test]
    fn in_one_process_the_rival_gets_the_mutex_as_the_read_ends() {
        let plan =
            planned(&server(vec![write("a", "t", "t")], 1), &format!("{READ}, {TRANSACTION}"));
        assert_eq!(
            plan[0],
            "r1 open; r1 write a until unlock shm #1; r1 write a; r1 resume until wake #1; r1 resume"
        );
    }

    #[test]
    fn a_write_with_arguments_meets_itself_with_the_same_ones_too() {
        let profile = server(vec![OwnWrite { takes_number: true, ..write("a", "t", "t") }], 2);
        let plan = planned(&profile, &format!("{READ}, {TRANSACTION}"));
        assert!(plan.contains(
            &"r1 open; r2 open; r1 write a until lock shm #2; r2 write a n 1; r1 resume".into()
        ));
    }

    #[test]
    fn a_later_transaction_meets_the_lock_and_a_rival_that_has_come_as_far() {
        let plan = planned(
            &server(vec![write("a", "t", "t")], 2),
            &format!("{TRANSACTION}, {TRANSACTION}"),
        );
        for wanted in [
            "r1 write a until lock shm #3; r2 write a until write-lock #2; r1 resume; r2 resume",
            "r1 write a until lock shm #4; w1 lock until sleep #1; r1 resume; w1 resume; r1 write a; w1 lock",
        ] {
            assert!(plan.iter().any(|steps| steps.ends_with(wanted)), "{wanted}: {plan:#?}");
        }
    }

    #[test]
    fn writes_are_raced_only_if_one_changes_what_the_other_uses() {
        let pairs = |writes| {
            let profile = server(writes, 2);
            let names = |it: Pairing| {
                format!("{}{}", it.setting.write.named_write().unwrap(), it.rival.write.name)
            };
            let mut pairs: Vec<_> = pairings(&profile).into_iter().map(names).collect();
            pairs.dedup();
            pairs
        };
        assert_eq!(
            pairs(vec![write("a", "users t", "t"), write("b", "users u", "u")]),
            ["aa", "bb"]
        );
        assert_eq!(
            pairs(vec![write("a", "u t", "t"), write("b", "u", "u")]),
            ["aa", "ab", "ba", "bb"]
        );
        let unseen = OwnWrite { tables_used: None, ..write("a", "t", "t") };
        assert_eq!(pairs(vec![unseen, write("b", "u", "u")]).len(), 4);
    }
}
