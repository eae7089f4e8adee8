//! Spells an operation out as the job that its process is sent.

use super::ledger::Ledger;
use crate::backend::How;
use crate::evidence::CaseState;
use crate::process::{Job, WriterJob};
use crate::schedule::values::resized;
use crate::schedule::{Caller, Edit, Operation, WriterStep};
use crate::setup::Setup;
use staleproof_model::{Argument, Read, Request, Tick};

/// Fills in what a step leaves open: a write's number, every id, or a vector's length.
pub fn complete(operation: &mut Operation, dimension: usize, ledger: &mut Ledger) {
    match operation {
        Operation::Request(request) => complete_request(request, dimension, ledger),
        Operation::Write(WriterStep::Commit { edits, .. } | WriterStep::Spill(edits)) => {
            if let [Edit::Named { times, number, .. }] = &mut edits[..] {
                *number = Some(ledger.number_from(*number, *times));
            }
        }
        _ => {}
    }
}

fn complete_request(request: &mut Request, dimension: usize, ledger: &mut Ledger) {
    match request {
        Request::NamedWrite { serial, .. } => {
            *serial = ledger.number_from((*serial > 0).then_some(*serial), 1)
        }
        Request::Read(Read::Get(ids)) if ids.is_empty() => *ids = ledger.ids(),
        Request::Read(Read::Nearest { vector, .. }) => *vector = resized(vector, dimension),
        Request::Read(Read::Own(_, arguments)) => {
            for argument in arguments {
                if let Argument::Vector(vector) = argument {
                    *vector = resized(vector, dimension);
                }
            }
        }
        _ => {}
    }
}

/// A write is entered in the ledger as begun.
pub fn job(
    setup: &Setup,
    caller: Caller,
    operation: &Operation,
    state: &CaseState,
    ledger: &mut Ledger,
    now: Tick,
) -> Job {
    let step = match operation {
        Operation::Request(request) => return Job::Request(request.clone()),
        Operation::Inspect => return Job::Inspect,
        Operation::Settle => return Job::Settle,
        Operation::Write(step) => step,
    };
    if let [Edit::Named { name, times, number: Some(serial) }] = step.edits() {
        let Some(How::Sql(sql)) = setup.write(name) else {
            return Job::Request(Request::NamedWrite { name: name.clone(), serial: *serial });
        };
        let commits = matches!(step, WriterStep::Commit { .. });
        let serials = *serial..serial + times;
        return Job::Writer(WriterJob::Named { sql: sql.clone(), serials, commits });
    }
    let continues = state.writers.get(&caller.number()).is_some_and(|it| it.in_transaction);
    Job::Writer(match step {
        WriterStep::Open { exclusive } => WriterJob::Open { exclusive: *exclusive },
        WriterStep::Commit { edits, bare } => {
            let (changes, image) = ledger.begin_commit(caller, edits, continues, now);
            WriterJob::Commit { changes, bare: *bare, image }
        }
        WriterStep::Spill(edits) => WriterJob::Spill(ledger.begin_draft(edits, continues, now)),
        WriterStep::Lock => WriterJob::Lock { waits: !state.is_contended(caller) },
        WriterStep::Rollback => WriterJob::Rollback,
        WriterStep::Checkpoint(mode) => WriterJob::Checkpoint(*mode),
        WriterStep::Vacuum => WriterJob::Vacuum,
        WriterStep::Close => WriterJob::Close,
    })
}
