//! A reader's expected answers: its own, started fresh on a clean, quiet copy of each state.

use crate::account::difference;
use crate::actor::{Job, Reply, Stop, Supervision, Terms};
use crate::driver::Place;
use crate::error::{Doing, Error, Result};
use crate::run::{Scratch, Temporary};
use crate::setup::Setup;
use crate::sql::connect;
use crate::text::sha256;
use staleproof_model::{
    self as model, Answer, Expectations, History, Judgement, Outcome, Read, ReadError, Request,
    RowModel, StateId, Tick,
};
use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::Arc;

pub struct CleanCopies<'a> {
    setup: &'a Setup,
    root: &'a Temporary,
    rows: &'a RowModel,
    start: &'a [u8],
    images: &'a [PathBuf],
    /// VACUUM may renumber rows and reorder the schema, so either form of a state is then right.
    vacuumed: bool,
    error: Option<Error>,
}

impl<'a> CleanCopies<'a> {
    pub fn new(
        setup: &'a Setup,
        root: &'a Temporary,
        rows: &'a RowModel,
        start: &'a [u8],
        images: &'a [PathBuf],
        vacuumed: bool,
    ) -> Self {
        CleanCopies { setup, root, rows, start, images, vacuumed, error: None }
    }

    /// Also returns, for each wrong output, the one that was due.
    pub fn judge(
        mut self,
        history: &History,
        recheck: bool,
    ) -> Result<(Judgement, BTreeMap<Tick, String>)> {
        let judgement = model::judge(history, &self.setup.contract.rules, &mut self);
        let mut due_outputs = BTreeMap::new();
        for call in &history.calls {
            let placement =
                judgement.placements.get(&call.returned).filter(|placed| placed.fault.is_some());
            if let (Some(placement), Request::Read(read), None) =
                (placement, &call.request, &self.error)
            {
                match self.steady_output(
                    placement.oldest,
                    read,
                    recheck && placement.matched.is_none(),
                ) {
                    Ok(due) => drop(due_outputs.insert(call.returned, due)),
                    Err(error) => self.error = Some(error),
                }
            }
        }
        match self.error {
            None => Ok((judgement, due_outputs)),
            Some(_) if self.setup.halt.is_set() => Ok(Default::default()),
            Some(error) => Err(error),
        }
    }

    /// A writer that was killed before its commit began leaves no image, and no such state.
    fn image(&self, state: StateId) -> Option<Vec<u8>> {
        state
            .checked_sub(1)
            .map_or(Some(self.start.into()), |index| std::fs::read(&self.images[index]).ok())
    }

    fn cached(&mut self, image: &[u8], vacuum: bool, read: &Read) -> Result<Arc<Outcome>> {
        let setup = self.setup;
        setup.output((format!("{}{vacuum}", sha256(image)), format!("{read:?}")), || {
            let outcome = self.run(image, vacuum, read)?;
            let bytes =
                if let Outcome::Answered(Answer::Output(text)) = &outcome { text.len() } else { 0 };
            Ok((outcome, bytes + 256))
        })
    }

    fn run(&mut self, image: &[u8], vacuum: bool, read: &Read) -> Result<Outcome> {
        let subject = &self.setup.subject;
        let copy = Scratch::create(self.root.new_path(), &subject.database.file, None, image)?;
        if vacuum {
            let path = &copy.site.path;
            connect(path, &self.setup.halt)
                .and_then(|connection| connection.execute_batch("VACUUM"))
                .doing("vacuum", path)?;
        }
        let supervision =
            Supervision { traced: false, obeys_file_modes: false, owner: self.root.path().into() };
        let place =
            Place { own_path: copy.root.join("own"), supervision, halt: self.setup.halt.clone() };
        let mut reader = subject.driver.start(place)?;
        let terms = Terms { patience: self.setup.patience, ..Terms::default() };
        let mut ask = |request| match reader.start(Job::Reader(request), &copy.site, terms)? {
            (Stop::Done(Reply::Reader(outcome)), _) => Ok(outcome),
            _ => Err(Error::Inconclusive(
                "the reader does not finish on a clean copy of the database".into(),
            )),
        };
        ask(Request::Open)?;
        ask(Request::Read(read.clone()))
    }

    fn any(&mut self, state: StateId, read: &Read, test: impl Fn(&Outcome) -> bool) -> bool {
        let Some(image) = self.image(state).filter(|_| self.error.is_none()) else { return false };
        let forms = [false, true].into_iter().take(1 + usize::from(self.vacuumed));
        forms.into_iter().any(|vacuum| match self.cached(&image, vacuum, read) {
            Ok(outcome) => test(&outcome),
            Err(error) => {
                self.error = Some(error);
                false
            }
        })
    }

    /// With `recheck`, makes sure that an output which matched nothing is not merely volatile.
    fn steady_output(&mut self, state: StateId, read: &Read, recheck: bool) -> Result<String> {
        let image = self.image(state).unwrap_or_default();
        let due = self.cached(&image, false, read)?;
        if recheck
            && let again = self.run(&image, false, read)?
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

impl Expectations for CleanCopies<'_> {
    fn fits(&mut self, state: StateId, read: &Read, answer: &Answer) -> bool {
        self.any(state, read, |due| matches!(due, Outcome::Answered(due) if due == answer))
    }

    fn fails(&mut self, state: StateId, read: &Read, error: &ReadError) -> bool {
        self.any(
            state,
            read,
            |due| matches!(due, Outcome::Failed(due) if due.message == error.message),
        )
    }

    fn shows_draft(&self, moment: Tick, newest: StateId, read: &Read, answer: &Answer) -> bool {
        self.rows.shows_draft(moment, newest, read, answer)
    }

    fn has_texts(&self, state: StateId, texts: &[String]) -> bool {
        self.rows.has_texts(state, texts)
    }
}
