//! Plans from made-up traces. A story is written as in the tests of the evidence.

use super::experiment::Rank;
use super::probes::Purpose;
use super::{
    Chain, Probe, ProbeRun, between_calls, guess, inside_calls, opening, plan, probe_at_size,
    probes,
};
use crate::catalogue::{Fault, Profile, Write};
use crate::evidence::tests::story::observe;
use crate::evidence::traces;
use crate::schedule::{Action, Schedule, Step};
use staleproof_model::ReadKind;
use std::time::Duration;

const SNAPSHOT: &str = "[lock shm, read db, unlock shm]";
const TWO_SNAPSHOTS: &str = "[lock shm, read db, unlock shm], [lock shm, read db, unlock shm]";
const GROW: &str = "w1 commit rewrite, grow 6";
const INTO_MAIN_FILE: &str = "w1 open; w1 commit rewrite, grow 6; w1 checkpoint truncate; w1 close";

fn reader() -> Profile {
    Profile {
        reads: vec![ReadKind::Scan],
        uses_wal: true,
        has_rows: true,
        pauses: true,
        is_persistent: true,
        ..Profile::default()
    }
}

fn with_faults(faults: &[Fault]) -> Profile {
    Profile { faults: faults.iter().copied().collect(), ..reader() }
}

fn probed(story: &str) -> ProbeRun {
    let steps: Vec<_> =
        story.split(';').map(|line| line.split([':', '+']).next().unwrap()).collect();
    let schedule: Schedule = steps.join("\n").parse().unwrap();
    let actions = schedule.steps.into_iter().map(|step| step.action).collect();
    Probe { start: reader().usual_start(), purpose: Purpose::Usual, actions }
        .with_traces(traces(&observe(story)))
}

/// A read that did this when it was repeated.
fn warm(operations: &str) -> ProbeRun {
    probed(&format!("r1 open; r1 scan; r1 scan: {operations}"))
}

fn text(steps: &[Step]) -> String {
    steps.iter().map(Step::to_string).collect::<Vec<_>>().join("; ")
}

fn actions(actions: &[Action]) -> String {
    text(&Schedule::new(Default::default(), actions.to_vec()).steps)
}

fn experiments(chains: &[Chain]) -> Vec<String> {
    chains.iter().flat_map(|chain| &chain.experiments).map(|it| text(&it.steps)).collect()
}

fn pauses(chains: &[Chain]) -> Vec<String> {
    let aims = chains.iter().flat_map(|chain| &chain.experiments).filter_map(|it| it.aim.as_ref());
    aims.map(|(point, _)| point.to_string()).collect()
}

fn inside(profile: &Profile, runs: &[ProbeRun]) -> Vec<Chain> {
    inside_calls::chains(profile, runs)
}

#[test]
fn each_window_gets_the_change_that_exposes_it() {
    let rewrite = "w1 open; w1 commit rewrite; w1 checkpoint truncate; w1 close";
    let commit = &format!("w1 open; {GROW}");
    for (operations, rank, wanted) in [
        (SNAPSHOT, Rank::Protected, vec![("read db #1", INTO_MAIN_FILE)]),
        (
            TWO_SNAPSHOTS,
            Rank::Unprotected,
            vec![("lock shm #2", &**commit), ("read db #2", INTO_MAIN_FILE)],
        ),
        (
            "read db, read db",
            Rank::Unprotected,
            vec![("read db #2", rewrite), ("read db #2", INTO_MAIN_FILE)],
        ),
        (
            "stat wal, stat db",
            Rank::Look,
            vec![("stat db #1", commit), ("stat db #1", INTO_MAIN_FILE)],
        ),
    ] {
        let chains = inside(&reader(), &[warm(operations)]);
        let wanted: Vec<_> = wanted
            .iter()
            .map(|(point, steps)| format!("r1 scan until {point}; {steps}; r1 resume"))
            .collect();
        assert_eq!((experiments(&chains), chains[0].rank), (wanted, rank), "{operations}");
        assert_eq!(chains.len(), 1, "{operations}");
        assert_eq!(actions(&chains[0].between), "w1 close; r1 scan");
    }
}

#[test]
fn an_open_writer_stays_open_between_experiments() {
    let chains = inside(
        &reader(),
        &[probed(&format!("w1 open; r1 open; r1 scan; r1 scan: {TWO_SNAPSHOTS}"))],
    );
    assert_eq!(experiments(&chains)[0], format!("r1 scan until lock shm #2; {GROW}; r1 resume"));
    assert_eq!(actions(&chains[0].between), "w1 open; r1 scan");
}

#[test]
fn a_call_is_planned_again_only_if_it_differs() {
    let count = |runs: &[ProbeRun]| experiments(&inside(&reader(), runs)).len();
    let other_read = probed(&format!("r1 open; r1 count; r1 count: {SNAPSHOT}"));
    let mut larger = warm(SNAPSHOT);
    larger.start.rows += 1;
    assert_eq!(count(&[warm(SNAPSHOT), warm("[lock shm, read db, read db, unlock shm]")]), 1);
    assert_eq!(count(&[warm(SNAPSHOT), other_read]), 2);
    assert_eq!(count(&[warm(SNAPSHOT), larger]), 2);
    assert_eq!(count(&[warm(SNAPSHOT), warm(TWO_SNAPSHOTS)]), 3);
    assert_eq!(count(&[warm("read db, read db"), warm("read db, read db, read db")]), 6);
}

#[test]
fn only_a_repeated_read_shares_a_start_among_its_experiments() {
    let cold = probed(&format!("r1 open; r1 scan: {TWO_SNAPSHOTS}"));
    let after_another = probed(&format!("r1 open; r1 count; r1 scan: {TWO_SNAPSHOTS}"));
    assert_eq!(inside(&reader(), std::slice::from_ref(&cold)).len(), 2);
    assert_eq!(inside(&reader(), &[after_another]).len(), 2);
    assert_eq!(inside(&reader(), &[cold, warm(TWO_SNAPSHOTS)]).len(), 1);
}

#[test]
fn the_way_to_the_first_snapshot_is_tried_once() {
    let way = format!("open db, read db, {SNAPSHOT}");
    let cold = |read| probed(&format!("r1 open; r1 {read}: {way}"));
    let reconnecting =
        |read, before| probed(&format!("r1 open; r1 {read}; {before} r1 {read}: {way}"));
    let first = ["read db #1", "lock shm #1", "read db #2"];
    let later = |runs: &[ProbeRun]| {
        let pauses = pauses(&inside(&reader(), runs));
        assert_eq!(pauses[..3], first);
        pauses[3..].to_vec()
    };
    assert_eq!(later(&[cold("scan"), cold("count")]), first[1..]);
    assert_eq!(later(&[reconnecting("scan", ""), reconnecting("count", "")]), first);
    assert_eq!(
        later(&[reconnecting("scan", ""), reconnecting("scan", "files create-wal;")]),
        first[1..]
    );
    // A read that keeps its connection, or has looked at a sidecar, may remember what it saw.
    for way in ["stat db, read db", "stat wal, open db"] {
        let run =
            |before| probed(&format!("r1 open; r1 scan; {before} r1 scan: {way}, {SNAPSHOT}"));
        let count = |runs: &[ProbeRun]| pauses(&inside(&reader(), runs)).len();
        assert_eq!(count(&[run(""), run("files create-wal;")]), 2 * count(&[run("")]), "{way}");
    }
}

#[test]
fn at_a_learnt_size_the_last_windows_get_a_rewrite_first() {
    let story =
        format!("w1 open; r1 open; r1 scan: stat db, read db, {}", [SNAPSHOT; 9].join(", "));
    let run = ProbeRun { purpose: Purpose::LearntSize, ..probed(&story) };
    let profile = Profile { concurrent: true, ..with_faults(&[Fault::IoErrors]) };
    let chains = inside(&profile, std::slice::from_ref(&run));
    assert!(chains.iter().all(|chain| chain.rank == Rank::LearntSize));
    assert_eq!(experiments(&chains)[0], "r1 scan until lock shm #9; w1 commit rewrite; r1 resume");
    assert_eq!((pauses(&chains).len(), &*pauses(&chains)[11]), (12, "lock shm #4"));
    let named = Profile { has_rows: false, ..reader() };
    assert_eq!(pauses(&inside(&named, &[run])).len(), 6);
    let short = ProbeRun {
        purpose: Purpose::LearntSize,
        ..probed(&format!("w1 open; r1 open; r1 scan: stat db, read db, {SNAPSHOT}"))
    };
    assert_eq!(pauses(&inside(&reader(), &[short])), ["lock shm #1"]);
}

#[test]
fn a_concurrent_reader_gets_a_second_call_inside_the_first() {
    let profile = Profile { concurrent: true, ..reader() };
    let chains = inside(&profile, &[warm(&format!("open db, {SNAPSHOT}, sleep, close db"))]);
    let second: Vec<_> = chains
        .into_iter()
        .filter(|chain| text(&chain.experiments[0].steps).contains("r1 scan; r1 resume"))
        .collect();
    assert_eq!(
        pauses(&second)[..6],
        ["open db #1", "lock shm #1", "read db #1", "unlock shm #1", "sleep #1", "close db #1"]
    );
    let overtaking = format!("r1 scan until read db #1; r1 scan; {INTO_MAIN_FILE}; ");
    let endings = [2, 3, 4, 5].map(|nth| format!("r1 resume until open db #{nth}; r1 resume"));
    let wanted: Vec<_> = endings
        .iter()
        .map(String::as_str)
        .chain(["r1 resume"])
        .map(|it| overtaking.clone() + it)
        .collect();
    assert_eq!(experiments(&second)[6..], wanted);
}

#[test]
fn work_in_the_background_is_tried_in_its_first_rounds() {
    let story = format!("r1 open; r1 scan; r1 settle: {}", [SNAPSHOT; 7].join(", "));
    let chains = inside(&reader(), &[probed(&story)]);
    let ends = ["unlock shm #1", "unlock shm #2", "unlock shm #3", "unlock shm #4"];
    assert_eq!(
        pauses(&chains[..1]),
        [&["lock shm #2", "lock shm #3", "lock shm #4"][..], &ends].concat()
    );
    assert_eq!(pauses(&chains[1..]), ["lock shm #1", "unlock shm #7"]);
}

#[test]
fn the_first_and_last_operation_of_each_kind_fails() {
    let chains = inside(
        &with_faults(&[Fault::IoErrors]),
        &[warm("[lock shm, read db, read db, read db, unlock shm]")],
    );
    let wanted = ["lock shm #1", "read db #1", "read db #3"]
        .map(|point| format!("r1 scan until {point}; r1 fail"));
    assert_eq!(experiments(&chains[1..]), wanted);
}

#[test]
fn a_paused_writer_is_read_and_killed() {
    let commit = "w1 commit put a: [lock shm, write wal, sync wal, unlock shm], [lock shm, write wal, sync wal, unlock shm]";
    let close = "w1 close: write db, remove wal";
    let profile = with_faults(&[Fault::Kill, Fault::SilentCommit]);
    let tried = |story: String| {
        let chains = inside(&profile, &[probed(&story)]);
        assert!(chains.iter().all(|chain| chain.start.silent_commits));
        let all = experiments(&chains);
        (all.len(), all.iter().filter(|it| it.contains("w1 kill")).count(), all.last().cloned())
    };
    let last = "w1 commit put a until lock shm #2; w1 kill; r1 scan";
    assert_eq!(tried(format!("w1 open; r1 open; r1 scan; {commit}")), (5, 2, Some(last.into())));
    assert_eq!(tried(format!("w1 open; {commit}")), (0, 0, None));
    let last = "w1 close until write db #1; w1 kill; r1 open; r1 scan";
    assert_eq!(tried(format!("w1 open; {close}")), (3, 1, Some(last.into())));
    assert_eq!(tried(format!("w1 open; r1 open; r1 scan; {close}")).1, 0);
    let both = [
        probed(&format!("w1 open; {close}")),
        probed(&format!("w1 open; r1 open; r1 scan; {close}")),
    ];
    assert_eq!(experiments(&inside(&profile, &both)).len(), 5);
}

#[test]
fn a_read_with_a_cache_comes_first_and_meets_frozen_times() {
    let profile = Profile {
        reads: vec![ReadKind::Count, ReadKind::Scan],
        ..with_faults(&[Fault::FrozenStat])
    };
    for (operations, has_cache) in [
        ("", true),
        (&format!("stat db, {SNAPSHOT}"), true),
        (&format!("stat db, open db, {SNAPSHOT}"), false),
        (SNAPSHOT, false),
    ] {
        let runs = [probed(&format!("r1 open; r1 count: open db; r1 count: {operations}"))];
        let chains = between_calls::chains(&profile, &runs);
        let is_frozen = |chain: &Chain| actions(&chain.before) == "stat freeze; r1 open; r1 count";
        assert_eq!(
            (chains[0].rank == Rank::Cache, chains.iter().any(is_frozen)),
            (has_cache, has_cache),
            "{operations}"
        );
    }
    let not_repeated = [probed(&format!("r1 open; r1 count: {SNAPSHOT}; stat freeze; r1 count"))];
    assert_eq!(between_calls::chains(&profile, &not_repeated)[0].rank, Rank::Change);
}

#[test]
fn faults_come_early_only_for_a_cache_that_lasts() {
    let rank = |is_persistent, operations| {
        let profile = Profile { is_persistent, ..with_faults(&[Fault::Sidecars]) };
        let chain = between_calls::chains(&profile, &[warm(operations)]).pop().unwrap();
        assert_eq!(
            (actions(&chain.before), text(&chain.experiments[0].steps)),
            (String::new(), "files create-shm; r1 open; r1 scan".into())
        );
        chain.rank
    };
    assert_eq!(
        [rank(true, ""), rank(false, ""), rank(true, SNAPSHOT)],
        [Rank::Cache, Rank::Fault, Rank::Fault]
    );
}

#[test]
fn a_commit_comes_just_before_a_call_that_renews_its_connection() {
    let run =
        probed("r1 open; r1 scan: open db; r1 scan: open db; r1 scan; r1 scan; r1 scan: open db");
    let chains = between_calls::chains(&reader(), &[run]);
    let renewals: Vec<_> = chains
        .iter()
        .filter(|it| experiments(std::slice::from_ref(it)) == [format!("{GROW}; r1 scan")])
        .collect();
    assert_eq!(renewals.iter().map(|chain| chain.before.len()).collect::<Vec<_>>(), [5]);
}

#[test]
fn the_opening_and_the_plan_together_hold_each_script_once() {
    let profile = Profile {
        reads: vec![ReadKind::Count, ReadKind::Scan],
        ..with_faults(&[Fault::FrozenStat])
    };
    let suspect = Profile { skips_snapshots: true, ..profile.clone() };
    assert!(opening(&profile).is_empty());
    let mut early = [experiments(&opening(&suspect)), experiments(&plan(&suspect, &[]))].concat();
    assert_eq!(early.remove(0), "w1 open; w1 commit put b; r1 count");
    let mut usual = experiments(&plan(&profile, &[]));
    early.sort();
    usual.sort();
    assert_eq!(early, usual);
    for plain in [
        Profile { has_rows: false, ..suspect.clone() },
        Profile { reads: vec![ReadKind::Scan], ..suspect },
    ] {
        assert!(!experiments(&opening(&plain))[0].contains("put b"));
    }
}

#[test]
fn calls_of_one_rank_take_turns() {
    let cold = |read| probed(&format!("r1 open; r1 {read}: {TWO_SNAPSHOTS}"));
    let chains = plan(&reader(), &[cold("scan"), cold("count")]);
    let paused: Vec<_> = chains.iter().filter_map(Chain::paused_call).cloned().collect();
    assert_eq!(actions(&paused), "r1 scan; r1 count; r1 scan; r1 count");
    assert!(chains.is_sorted_by_key(|chain| chain.rank));
}

#[test]
fn a_reader_that_may_lag_is_read_again_once_its_time_is_up() {
    let profile = Profile { stale_for: Some(Duration::from_millis(700)), ..reader() };
    let (steady, others): (Vec<_>, Vec<_>) = experiments(&plan(&profile, &[warm(SNAPSHOT)]))
        .into_iter()
        .partition(|it| it.matches("clock").count() > 1);
    assert!(others.len() > 1 && others.iter().all(|it| it.ends_with("; clock +800ms; r1 scan")));
    let reads = |pace: &str| steady.iter().map(|it| it.matches(pace).count()).collect::<Vec<_>>();
    assert_eq!([reads("clock +100ms; r1 scan"), reads("clock +20ms; r1 scan")], [[8, 0], [0, 40]]);
}

#[test]
fn an_experiment_counts_only_if_it_paused_the_call_that_was_probed() {
    let chain = &inside(&reader(), &[warm(SNAPSHOT)])[0];
    let (schedule, firsts) = chain.schedule();
    assert_eq!(
        (text(&schedule.steps[..3]), &firsts[..]),
        ("r1 open; r1 scan; r1 scan until read db #1".into(), &[2][..])
    );
    for (story, is_hit) in [
        ("r1 open; r1 scan; r1 scan until read db #1: [lock shm ...", true),
        ("r1 open; r1 scan; r1 scan until read db #1: stat wal, [lock shm ...", false),
        ("r1 open; r1 scan; r1 scan until lock db #1: [lock shm ...", false),
        ("r1 open; r1 scan until read db #1: [lock shm ...", false),
    ] {
        assert_eq!(chain.hits(&traces(&observe(story)), 9, &firsts), [is_hit], "{story}");
    }
    let plain = plan(&reader(), &[])[0].clone();
    assert_eq!(plain.hits(&[], 7, &[4, 7]), [true, false]);
}

#[test]
fn probes_cover_each_read_each_write_and_the_writers_own_cycle() {
    let writes = vec![Write { name: "add".into(), is_readers: false }];
    let profile = Profile { reads: vec![ReadKind::Count, ReadKind::Scan], writes, ..reader() };
    let lists: Vec<_> = probes(&profile).iter().map(|probe| actions(&probe.actions)).collect();
    assert_eq!(
        lists[4..],
        [
            "r1 open; r1 count; r1 scan",
            "r1 open; r1 scan; w1 write add",
            "w1 open; w1 commit rewrite; w1 close"
        ]
    );
    assert_eq!([lists[1].matches("count").count(), lists[3].matches("scan").count()], [3, 15]);
    let watcher = Profile { works_in_background: true, ..reader() };
    let at_size = probe_at_size(&watcher, ReadKind::Scan, 501);
    assert_eq!(
        (at_size.start.rows, &*actions(&at_size.actions)),
        (501, "w1 open; r1 open; r1 scan; w1 commit rewrite; r1 settle; r1 scan")
    );
    assert!(actions(&probes(&watcher)[2].actions).contains("r1 settle"));
    assert_eq!(
        experiments(&plan(&profile, &[]))
            .iter()
            .filter(|it| *it == "w1 write add; r1 count; r1 scan")
            .count(),
        2
    );
}

#[test]
fn the_guess_is_exact_where_nothing_can_be_paused() {
    let profile = Profile { pauses: false, ..with_faults(&[Fault::Kill]) };
    assert_eq!(guess(&profile, 5).0, experiments(&plan(&profile, &[])).len() as u64);
}
