//! A reader's expected answers: its own, started fresh on a clean, quiet copy of each state.

use super::Variation;
use crate::actor::{Job, Reply, Stop, Terms};
use crate::driver::Place;
use crate::error::{Doing, Error, Result};
use crate::image::Image;
use crate::run::{Scratch, Temporary};
use crate::schedule::broad_read;
use crate::setup::Setup;
use crate::sql::connect;
use staleproof_model::{
    self as model, Answer, Expectations, History, Judgement, Outcome, Read, ReadError, Request,
    RowModel, StateId, Tick,
};
use std::borrow::Cow;
use std::collections::BTreeMap;
use std::sync::Arc;

/// One case's states.
pub struct States<'a> {
    pub rows: &'a RowModel,
    /// A writer that was killed before its commit began leaves no image, and no such state.
    pub images: &'a [Option<Image>],
    /// VACUUM may renumber rows and reorder the schema, so either form of a state is then right.
    pub vacuumed: bool,
}

pub struct CleanCopies<'a> {
    setup: &'a Setup,
    root: &'a Temporary,
    states: States<'a>,
    error: Option<Error>,
}

/// For each wrong answer, the one that was due.
type Due = BTreeMap<Tick, Arc<Outcome>>;

impl<'a> CleanCopies<'a> {
    pub fn new(setup: &'a Setup, root: &'a Temporary, states: States<'a>) -> Self {
        CleanCopies { setup, root, states, error: None }
    }

    /// With `recheck`, makes sure that an answer which matches nothing is not merely volatile.
    pub fn judge(mut self, history: &History, recheck: bool) -> Result<(Judgement, Due)> {
        let judgement = model::judge(history, &self.setup.contract.rules, &mut self);
        match self.error.take().map_or_else(|| self.due(history, &judgement, recheck), Err) {
            Ok(due) => Ok((judgement, due)),
            Err(_) if self.setup.halt.is_set() => Ok(Default::default()),
            Err(error) => Err(error),
        }
    }

    pub fn broad_answers(mut self, state: StateId) -> Result<Vec<Arc<Outcome>>> {
        let reads = self.setup.contract.reads.iter().map(|kind| broad_read(*kind));
        let reads = reads
            .map(|read| if read == Read::Get(Vec::new()) { Read::Get(self.ids()) } else { read });
        reads
            .collect::<Vec<_>>()
            .iter()
            .filter_map(|read| self.answer(state, false, read).transpose())
            .collect()
    }

    fn ids(&self) -> Vec<String> {
        let rows = self
            .states
            .rows
            .states
            .iter()
            .flat_map(|table| table.rows())
            .map(|row| row.id.to_string());
        rows.chain(["a".into()]).collect::<std::collections::BTreeSet<_>>().into_iter().collect()
    }

    fn due(&mut self, history: &History, judgement: &Judgement, recheck: bool) -> Result<Due> {
        let (mut all, mut steady) = (Due::new(), Vec::new());
        for call in &history.calls {
            let wrong = judgement.placements.get(&call.returned).filter(|it| it.fault.is_some());
            let (Some(wrong), Request::Read(read)) = (wrong, &call.request) else { continue };
            if self.is_modelled(read) {
                continue;
            }
            let Some(due) = self.answer(wrong.oldest, false, read)? else { continue };
            if recheck && wrong.matched.is_none() && !steady.contains(&read) {
                let again = self.ask(wrong.oldest, false, std::slice::from_ref(read))?.remove(0);
                if again != *due {
                    let variation = self.setup.variation.get_or_init(|| {
                        Variation::between(&due, &again, &self.setup.subject.redactor)
                    });
                    return Err(Error::Inconclusive(format!(
                        "{}: {}",
                        read.kind(),
                        variation.explain(&due, &again, &self.setup.subject.redactor)
                    )));
                }
                steady.push(read);
            }
            all.insert(call.returned, due);
        }
        Ok(all)
    }

    /// The row model is the stronger judge, where it knows the answer.
    fn is_modelled(&self, read: &Read) -> bool {
        !self.setup.learns_states && !matches!(read, Read::Run(_) | Read::Query(_))
    }

    fn answer(
        &mut self,
        state: StateId,
        vacuum: bool,
        read: &Read,
    ) -> Result<Option<Arc<Outcome>>> {
        let Some(digest) = self.states.images[state].as_ref().map(Image::digest) else {
            return Ok(None);
        };
        let key = |read: &Read| (format!("{digest}{vacuum}"), format!("{read:?}"));
        let sized = |outcome: Outcome| {
            let bytes = format!("{outcome:?}").len() + 256;
            Ok((outcome, bytes))
        };
        let make = || {
            // One start serves all the queries, unless each may change the state.
            let shares_start =
                self.setup.capabilities.remembers && !self.setup.contract.rules.commits;
            let others = self.setup.contract.reads.iter().map(|kind| broad_read(*kind));
            let others = others
                .filter(|other| shares_start && other != read && matches!(other, Read::Query(_)));
            let reads: Vec<_> = [read.clone()].into_iter().chain(others).collect();
            let mut outcomes = self.ask(state, vacuum, &reads)?;
            for (other, outcome) in reads[1..].iter().zip(outcomes.split_off(1)) {
                self.setup.output(key(other), || sized(outcome))?;
            }
            sized(outcomes.remove(0))
        };
        self.setup.output(key(read), make).map(Some)
    }

    fn ask(&self, state: StateId, vacuum: bool, reads: &[Read]) -> Result<Vec<Outcome>> {
        let (setup, image) = (self.setup, self.states.images[state].as_ref());
        let image = image.expect("only a state with an image is asked about");
        let copy = Scratch::create(self.root.new_path(), setup.file(), None, image)?
            .furnished(&setup.furniture)?;
        let path = &copy.site.path;
        if vacuum {
            // If the schema does not allow it here, the case's own VACUUM was skipped too.
            let _ = connect(path, &setup.halt).doing("open", path)?.execute_batch("VACUUM");
        }
        if let Some(answer) = setup.subject.driver.answer_from(path) {
            return Ok(vec![Outcome::Answered(answer); reads.len()]);
        }
        let place = Place {
            number: 1,
            own_path: copy.root.join("own"),
            supervision: setup.supervision(self.root.path()),
            halt: setup.halt.clone(),
        };
        let mut reader = setup.subject.driver.start(place)?;
        let terms = Terms::undisturbed(setup.patience);
        let mut ask = |request| match reader.start(Job::Reader(request), &copy.site, terms)? {
            (Stop::Done(Reply::Reader(Outcome::Answered(answer))), _) => {
                Ok(Outcome::Answered(unordered(&answer).into_owned()))
            }
            (Stop::Done(Reply::Reader(outcome)), _) => Ok(outcome),
            _ => Err(Error::Inconclusive(
                "the reader does not finish on a clean copy of the database".into(),
            )),
        };
        let outcomes = match ask(Request::Open)? {
            Outcome::Done => reads
                .iter()
                .map(|read| ask(Request::Read(read.clone())))
                .collect::<Result<Vec<_>>>()?,
            failure => vec![failure],
        };
        let broken = |outcome: &&Outcome| {
            outcomes.len() < reads.len() || matches!(outcome, Outcome::Crashed(_))
        };
        if let Some(outcome) = outcomes.iter().find(broken) {
            let problem = crate::account::difference::outline(outcome, &setup.subject.redactor);
            return Err(Error::Inconclusive(format!(
                "the reader fails on a clean copy of a state: {problem}"
            )));
        }
        // A reader in this process is let go of properly. A process is simply ended.
        if setup.capabilities.shares_process {
            ask(Request::Close)?;
        }
        Ok(outcomes)
    }

    fn any(&mut self, state: StateId, read: &Read, test: impl Fn(&Outcome) -> bool) -> bool {
        let forms = [false, true].into_iter().take(1 + usize::from(self.states.vacuumed));
        forms.into_iter().any(|vacuum| {
            let due =
                if self.error.is_some() { Ok(None) } else { self.answer(state, vacuum, read) };
            due.map_err(|error| self.error = Some(error))
                .ok()
                .flatten()
                .is_some_and(|due| test(&due))
        })
    }
}

/// Rows may come in any order, unless they are ranked.
fn unordered(answer: &Answer) -> Cow<'_, Answer> {
    match answer {
        Answer::Rows(rows) if rows.iter().all(|row| row.distance.is_none()) => {
            let mut rows = rows.clone();
            rows.sort_by(|left, right| (&left.id, &left.text).cmp(&(&right.id, &right.text)));
            Cow::Owned(Answer::Rows(rows))
        }
        other => Cow::Borrowed(other),
    }
}

impl Expectations for CleanCopies<'_> {
    fn fits(&mut self, state: StateId, read: &Read, answer: &Answer) -> bool {
        if self.is_modelled(read) {
            return model::agrees(&self.states.rows.states[state], read, answer);
        }
        let answer = unordered(answer);
        self.any(state, read, |due| matches!(due, Outcome::Answered(due) if *due == *answer))
    }

    /// What follows a message's first line is a log, which may hold times.
    fn fails(&mut self, state: StateId, read: &Read, error: &ReadError) -> bool {
        let is_same = |due: &ReadError| {
            due.kind == error.kind && due.message.lines().next() == error.message.lines().next()
        };
        !self.is_modelled(read)
            && self.any(state, read, |due| matches!(due, Outcome::Failed(due) if is_same(due)))
    }

    fn shows_draft(&self, moment: Tick, newest: StateId, read: &Read, answer: &Answer) -> bool {
        self.states.rows.shows_draft(moment, newest, read, answer)
    }

    fn has_texts(&self, state: StateId, texts: &[String]) -> bool {
        self.states.rows.has_texts(state, texts)
    }
}
