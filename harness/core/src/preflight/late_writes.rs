//! Which of a server's writes reply first, and commit on a timer.

use crate::backend::How;
use crate::catalogue::steps::open_reader;
use crate::error::Result;
use crate::evidence::Observation;
use crate::run::Runner;
use crate::schedule::{Action, Schedule, Start};
use crate::setup::Setup;
use std::collections::{BTreeMap, BTreeSet};

pub fn learn(setup: &mut Setup) -> Result<()> {
    let of_reader = setup.backend.writes.iter().filter(|write| matches!(write.how, How::Reader));
    setup.late_writes = of_reader.map(|write| write.name.clone()).collect();
    if setup.traced && !setup.late_writes.is_empty() {
        setup.late_writes = those_that_are_late(setup)?;
    } else {
        setup.late_writes.clear();
    }
    Ok(())
}

fn those_that_are_late(setup: &Setup) -> Result<BTreeSet<String>> {
    let mut runner = Runner::with_copies(setup)?;
    let mut case = runner.begin(&Schedule::new(Start::default(), [open_reader(1)]))?;
    let (mut late, mut idle) = (BTreeSet::new(), Vec::from_iter(&setup.late_writes));
    // A write may have nothing to do until another has been made.
    let mut tried_on = BTreeMap::new();
    for _ in 0..2 {
        for name in std::mem::take(&mut idle) {
            let (before, seen) = (case.settled(), case.observations().len());
            if tried_on.insert(name, before) == Some(before) {
                continue;
            }
            case.perform(Action::write(2, name).into())?;
            let mut turns = case.observations()[seen..].iter().map(|observed| &observed.what);
            if turns.any(
                |what| matches!(what, Observation::Ran(_, activity, _) if activity.commits_late),
            ) {
                late.insert(name.clone());
            } else if case.settled() == before {
                idle.push(name);
            }
        }
    }
    Ok(late)
}
