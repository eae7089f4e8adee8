//! Leaves out the faults and pauses that cannot reach the reader, with a note for each.

use crate::Fault;
use crate::catalogue::Requirement;
use crate::error::{Error, Result};
use crate::evidence::Line;
use crate::run::Run;
use crate::schedule::ProcessId;
use crate::setup::Setup;
use staleproof_intercept::{Op, Role, obey_file_modes};
use std::collections::BTreeSet;

/// Takes the faults that need this out of the contract, and returns them.
pub fn remove_faults(setup: &mut Setup, lacking: Requirement) -> Vec<Fault> {
    let needs_it = |fault: &Fault| fault.entry().requirements().contains(&lacking);
    let (removed, kept): (BTreeSet<_>, _) =
        setup.contract.faults.iter().copied().partition(needs_it);
    setup.contract.faults = kept;
    removed.into_iter().collect()
}

fn leave_out(setup: &mut Setup, lacking: Requirement, reason: &str) {
    for fault in remove_faults(setup, lacking) {
        setup.notes.push(format!("the fault {fault} was left out: {reason}"));
    }
}

pub fn leave_out_what_this_machine_lacks(setup: &mut Setup, tracing_refusal: Option<String>) {
    if let Some(reason) = tracing_refusal {
        let remedy = match (setup.backend.trace, cfg!(target_os = "linux")) {
            (false, _) => "leave out --no-trace",
            (true, true) => "allow ptrace",
            (true, false) => "run it on Linux, in a container or in CI",
        };
        setup.notes.push(format!("pauses inside calls were left out: no tracing here ({reason}). So were frozen-stat and io-errors, and most torn reads and races cannot be found; for those, {remedy}"));
        remove_faults(setup, Requirement::Tracing);
    }
    if !setup.has_helper {
        leave_out(setup, Requirement::Helper, "no helper process can be started");
    }
    // The change is permanent, so it is tried on a thread of its own.
    if let Ok(Err(error)) = std::thread::spawn(obey_file_modes).join() {
        leave_out(setup, Requirement::FileModes, &error.to_string());
    }
}

pub fn leave_out_what_cannot_reach(setup: &mut Setup, quiet: &Run) -> Result<()> {
    let of_reader =
        |line: &&Line| quiet.steps[line.call].action.process() == Some(ProcessId::Reader(1));
    let mut points = quiet.lines.iter().filter(of_reader).flat_map(|line| &line.points);
    let silent = points.clone().next().is_none();
    if silent && setup.traced {
        return Err(Error::Inconclusive(
            "the reader answered without any file operation on the database. It must read the \
                 file itself or through its own children, and must not make itself non-dumpable"
                .into(),
        ));
    }
    if silent && setup.pauses {
        setup.pauses = false;
        setup.notes.push(
            "pauses inside calls were left out: the reader does not use the default VFS of \
                 staleproof::rusqlite on the calling thread"
                .into(),
        );
    }
    if setup.traced && points.any(|at| (at.event.op, at.event.role) == (Op::Map, Role::Db)) {
        setup.notes.push(
            "the reader maps the database into memory, so it cannot be paused between pages; \
                 test it with mmap_size = 0 too"
                .into(),
        );
    }
    if setup.capabilities.shares_process
        && !quiet.read_times
        && setup.contract.has(Fault::FrozenStat)
    {
        setup.notes.push(
            "the fault frozen-stat cannot reach file times read with std::fs, and the reader \
                 did not call staleproof::probe::stat"
                .into(),
        );
    }
    Ok(())
}
