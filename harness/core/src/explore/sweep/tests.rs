use super::{Scene, Sweep, order, scenes};
use crate::catalogue::{Fault, Profile};
use crate::schedule::{Action, Point, Schedule, Until};
use staleproof_model::ReadKind;

fn points(operations: &str) -> Vec<Point> {
    let point = |operation: &str| {
        let schedule: Schedule = format!("r1 scan until {operation}").parse().unwrap();
        let Some(Until::Point(point)) = schedule.steps[0].until else { panic!("{operation}") };
        point
    };
    operations.split(", ").map(point).collect()
}

fn actions(steps: &str) -> Vec<Action> {
    let schedule: Schedule = steps.replace("; ", "\n").parse().unwrap();
    schedule.steps.into_iter().map(|step| step.action).collect()
}

fn reader() -> Profile {
    Profile {
        reads: vec![ReadKind::Scan],
        uses_wal: true,
        has_rows: true,
        pauses: true,
        ..Profile::default()
    }
}

/// Every case, if each call has one point.
pub fn sweep_schedules(profile: &Profile) -> Vec<Schedule> {
    let probed = scenes(profile, &[]).into_iter().map(|scene| (scene, points("read db #1")));
    let sweep = Sweep::plan(profile, probed.collect(), true);
    (0..sweep.total()).map(|index| sweep.case(index)).collect()
}

#[test]
fn a_point_is_skipped_only_if_the_peer_could_not_tell_it_from_the_last() {
    let reads = "read db #1, read db #2, read db #3";
    for (call, peer, operations, skipped) in [
        ("r1 scan", "w1 commit put a; r1 resume", reads, 2),
        ("r1 scan", "w1 commit put a; w1 close; r1 resume", reads, 0),
        ("r1 scan", "r1 fail", reads, 0),
        ("r1 scan", "w1 commit put a; r1 resume", "read db #1, stat wal #1, read db #2", 0),
        ("w1 vacuum", "r1 scan; w1 resume", "read db #1, write db #1, write db #2", 1),
        (
            "w1 vacuum",
            "r1 scan; w1 resume",
            "write wal #1, write wal #2, write wal #3, sync wal #1",
            1,
        ),
    ] {
        for (reduces, skipped) in [(true, skipped), (false, 0)] {
            let (call, inside) = (actions(call).remove(0), vec![actions(peer)]);
            let scene = Scene {
                start: Default::default(),
                before: Vec::new(),
                call,
                between: Vec::new(),
                inside,
            };
            let sweep = Sweep::plan(&reader(), vec![(scene, points(operations))], reduces);
            assert_eq!(
                (sweep.commuting, sweep.total()),
                (skipped, points(operations).len() as u64 - skipped),
                "{peer}: {operations}"
            );
        }
    }
}

#[test]
fn a_short_sweep_meets_each_kind_of_operation_and_the_middle_of_a_long_run() {
    let all = points("lock shm #1, read db #1, read db #2, read db #3, read db #4, stat wal #1");
    let spread = points("stat wal #1, read db #4, read db #2, lock shm #1, read db #1, read db #3");
    assert_eq!(order::spread(all.into_iter()), spread);
}

#[test]
fn the_sweep_has_failing_operations_and_second_calls() {
    let profile = Profile { concurrent: true, faults: [Fault::IoErrors].into(), ..reader() };
    let cases: Vec<_> = sweep_schedules(&profile).iter().map(Schedule::to_string).collect();
    for ending in ["r1 scan until read db #1\nr1 fail\n", "w1 close\nr1 scan\nr1 resume\n"] {
        assert!(cases.iter().any(|case| case.ends_with(ending)), "{ending}");
    }
}
