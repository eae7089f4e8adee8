//! A command reader's expected answers: its own output on a clean, quiet copy of each state.

use super::account::difference;
use super::case::Case;
use super::scratch::Scratch;
use super::{Lab, Rig};
use crate::actor::{Actor, CommandReader, Job, Lease, Reply, Stop, Supervision};
use crate::error::{Doing, Error, Result};
use crate::sql::connect;
use crate::text::sha256;
use staleproof_model::{
    self as model, Answer, Judgement, NoCommands, Outcome, Read, Reference, Request, Tick,
};
use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::Arc;

/// Also returns, for each wrong output, the one that was due.
pub(super) fn judge(case: &mut Case) -> Result<(Judgement, BTreeMap<Tick, String>)> {
    let (history, rules) = (&case.history, &case.rig.contract.rules);
    if case.rig.subject.commands().is_none() {
        return Ok((model::judge(history, rules, &mut NoCommands), BTreeMap::new()));
    }
    let mut copies = CleanCopies {
        rig: case.rig,
        lab: case.lab,
        start: &case.template.bytes,
        images: &case.transactions.images,
        vacuumed: case.transactions.vacuumed,
        error: None,
    };
    let judgement = model::judge(history, rules, &mut copies);
    let mut due_outputs = BTreeMap::new();
    for call in &history.calls {
        let placement =
            judgement.placements.get(&call.returned).filter(|placed| placed.fault.is_some());
        if let (Some(placement), Request::Read(Read::Run(command)), None) =
            (placement, &call.request, &copies.error)
        {
            match copies.steady_output(placement.oldest, *command, placement.matched.is_none()) {
                Ok(due) => drop(due_outputs.insert(call.returned, due)),
                Err(error) => copies.error = Some(error),
            }
        }
    }
    match copies.error {
        None => Ok((judgement, due_outputs)),
        Some(_) if case.rig.halt.is_set() => Ok(Default::default()),
        Some(error) => Err(error),
    }
}

struct CleanCopies<'a, 'r> {
    rig: &'r Rig,
    lab: &'a mut Lab<'r>,
    start: &'a [u8],
    images: &'a [PathBuf],
    /// VACUUM may renumber rows and reorder the schema, so either form of a state is then right.
    vacuumed: bool,
    error: Option<Error>,
}

impl CleanCopies<'_, '_> {
    /// A writer that was killed before its commit began leaves no image, and no such state.
    fn image(&self, state: usize) -> Option<Vec<u8>> {
        state
            .checked_sub(1)
            .map_or(Some(self.start.into()), |index| std::fs::read(&self.images[index]).ok())
    }

    fn cached(&mut self, image: &[u8], vacuum: bool, command: usize) -> Result<Arc<Outcome>> {
        let rig = self.rig;
        rig.output((format!("{}{vacuum}", sha256(image)), command), || {
            let outcome = self.run(image, vacuum, command)?;
            let bytes =
                if let Outcome::Answered(Answer::Output(text)) = &outcome { text.len() } else { 0 };
            Ok((outcome, bytes + 256))
        })
    }

    fn run(&mut self, image: &[u8], vacuum: bool, command: usize) -> Result<Outcome> {
        let subject = &self.rig.subject;
        let copy = Scratch::create(self.lab.new_path(), &subject.database.file, None, image)?;
        if vacuum {
            let path = &copy.site.path;
            connect(path, &self.rig.halt)
                .and_then(|connection| connection.execute_batch("VACUUM"))
                .doing("vacuum", path)?;
        }
        let commands = subject.commands().expect("only command readers get here").clone();
        let untraced =
            Supervision { traced: false, obeys_file_modes: false, owner: self.lab.root().into() };
        let mut reader =
            CommandReader::new(commands, untraced, copy.root.join("answer"), self.rig.halt.clone());
        let lease = Lease { patience: self.rig.patience, ..Lease::default() };
        match reader.start(Job::Reader(Request::Read(Read::Run(command))), &copy.site, lease)? {
            (Stop::Done(Reply::Reader(outcome)), _) => Ok(outcome),
            _ => Err(Error::Inconclusive(
                "the command does not finish on a clean copy of the database".into(),
            )),
        }
    }

    fn any(&mut self, state: usize, command: usize, test: impl Fn(&Outcome) -> bool) -> bool {
        let Some(image) = self.image(state).filter(|_| self.error.is_none()) else { return false };
        let forms = [false, true].into_iter().take(1 + usize::from(self.vacuumed));
        forms.into_iter().any(|vacuum| match self.cached(&image, vacuum, command) {
            Ok(outcome) => test(&outcome),
            Err(error) => {
                self.error = Some(error);
                false
            }
        })
    }

    /// With `recheck`, makes sure that an output which matched nothing is not merely volatile.
    fn steady_output(&mut self, state: usize, command: usize, recheck: bool) -> Result<String> {
        let image = self.image(state).unwrap_or_default();
        let due = self.cached(&image, false, command)?;
        if recheck
            && let again = self.run(&image, false, command)?
            && again != *due
        {
            let lines =
                difference::of_texts(&difference::text_of(&again), &difference::text_of(&due));
            let lines: Vec<_> = lines.iter().map(|line| line.labelled("once", "then")).collect();
            let advice = match (&again, &*due) {
                (Outcome::Answered(_), Outcome::Answered(_)) => {
                    "Hide the varying text with `mask` under [reader]."
                }
                _ => "It sometimes fails with no writer present.",
            };
            return Err(Error::Inconclusive(format!(
                "the command's output varies on one and the same state, so it cannot be judged. \
                 {advice}\n{}",
                lines.join("\n")
            )));
        }
        Ok(difference::text_of(&due))
    }
}

impl Reference for CleanCopies<'_, '_> {
    fn prints(&mut self, state: usize, command: usize, output: &str) -> bool {
        self.any(
            state,
            command,
            |due| matches!(due, Outcome::Answered(Answer::Output(text)) if text == output),
        )
    }

    fn fails(&mut self, state: usize, command: usize, message: &str) -> bool {
        self.any(
            state,
            command,
            |due| matches!(due, Outcome::Failed(error) if error.message == message),
        )
    }
}
