use super::*;
use crate::explore::{Generator, sweep_schedules};
use crate::files::{FileState, Files};
use staleproof_model::ReadKind;

fn listing(fault: Fault) -> Profile {
    let own_write =
        (fault == Fault::Crash).then(|| OwnWrite { name: "a".into(), ..OwnWrite::default() });
    Profile {
        reads: vec![ReadKind::Scan],
        faults: [fault].into(),
        uses_wal: true,
        has_rows: true,
        pauses: true,
        is_persistent: true,
        concurrent: true,
        writes: own_write
            .iter()
            .map(|it| Write { name: it.name.clone(), is_readers: false })
            .collect(),
        own_writes: own_write.into_iter().collect(),
        ..Profile::default()
    }
}

#[test]
fn the_sweep_and_the_fuzzer_inflict_the_fault_that_is_listed_and_no_other() {
    // Any close may bring `old-writer` about, so no schedule asks for it.
    for fault in Fault::VARIANTS.iter().copied().filter(|fault| *fault != Fault::OldWriter) {
        let generator = Generator::new(listing(fault));
        let generated = (0..300).map(|case| generator.case(1, case)).collect();
        for (explorer, schedules) in
            [("sweep", sweep_schedules(&listing(fault))), ("fuzzer", generated)]
        {
            let mut faults: BTreeSet<_> = schedules.iter().flat_map(Fault::all_in).collect();
            if fault == Fault::FrozenStat {
                faults.remove(&Fault::CoarseStat);
            }
            assert_eq!(faults, [fault].into(), "{explorer}");
        }
    }
}

#[test]
fn each_way_to_do_without_a_fault_does_without_it() {
    for fault in Fault::VARIANTS {
        for schedule in sweep_schedules(&listing(*fault)) {
            for rest in fault.entry().without(&schedule) {
                assert!(!Fault::all_in(&rest).contains(fault), "{fault}: {rest}");
            }
        }
    }
}

#[test]
fn no_two_edits_share_a_name() {
    let names: BTreeSet<_> = file_edits().map(|edit| edit.step.0).collect();
    assert_eq!(names.len(), file_edits().count());
}

#[test]
fn a_wal_is_edited_only_where_sqlite_allows_it() {
    use Attachment::{ImmutableReaders, Nobody, Somebody};
    use faults::sidecars::{CREATE_WAL, JUNK_WAL, REMOVE_WAL};
    let attached = Some("somebody is attached");
    for (step, wal, attachment, wal_is_untouched, refusal) in [
        (CREATE_WAL, None, Nobody, false, None),
        (CREATE_WAL, None, ImmutableReaders, false, None),
        (CREATE_WAL, None, Somebody, false, attached),
        (CREATE_WAL, Some(0), Nobody, false, Some("it exists")),
        (REMOVE_WAL, Some(0), ImmutableReaders, true, None),
        (REMOVE_WAL, Some(0), ImmutableReaders, false, attached),
        (REMOVE_WAL, Some(4152), Nobody, false, Some("it is not empty")),
        (REMOVE_WAL, None, Nobody, false, Some("it does not exist")),
        (JUNK_WAL, Some(4152), Nobody, false, None),
        (JUNK_WAL, Some(4152), ImmutableReaders, false, attached),
    ] {
        let wal = wal.map(|size| FileState { size, inode: 1, modified: (0, 0) });
        let now = Conditions {
            files: Files([None, wal, None, None]),
            attachment,
            wal_is_untouched,
            ..Conditions::default()
        };
        assert_eq!((file_edit(step).refusal)(&now), refusal, "{step:?} on {wal:?}");
    }
}
