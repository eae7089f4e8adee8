//! A reader's expected answers: its own, started fresh on a clean, quiet copy of each state.

use super::Reference;
use crate::answers::difference::outline;
use crate::answers::{Variation, busy_phrases};
use crate::error::{Error, Result};
use crate::image::Image;
use crate::schedule::broad_read;
use crate::setup::Setup;
use staleproof_model::{
    self as model, Answer, ErrorKind, Expectations, History, Judgement, Outcome, Read, ReadError,
    Request, RowModel, StateId, Tick,
};
use std::borrow::Cow;
use std::collections::BTreeMap;
use std::sync::Arc;

/// What an answer costs in the cache, besides its text.
const CACHE_ENTRY_BYTES: usize = 256;
const STATES_SHOWN: usize = 3;

/// One case's states.
pub struct States<'a> {
    pub rows: &'a RowModel,
    /// A writer that was killed before its commit began leaves no image, and no such state.
    pub images: &'a [Option<Image>],
    /// VACUUM may renumber rows and reorder the schema, so either form of a state is then right.
    pub vacuumed: bool,
}

#[derive(Clone, Copy, Debug)]
enum Form {
    AsCommitted,
    Vacuumed,
}

pub struct CleanCopies<'a> {
    setup: &'a Setup,
    reference: &'a Reference<'a>,
    states: States<'a>,
    error: Option<Error>,
}

/// For each wrong answer, those of the oldest state that it was allowed to show and of the next few.
pub type Due = BTreeMap<Tick, BTreeMap<StateId, Arc<Outcome>>>;

impl<'a> CleanCopies<'a> {
    pub fn new(reference: &'a Reference<'a>, states: States<'a>) -> Self {
        CleanCopies { setup: reference.setup, reference, states, error: None }
    }

    /// With `recheck`, makes sure that an answer which matches nothing is not merely volatile.
    pub fn judge(mut self, history: &mut History, recheck: bool) -> Result<(Judgement, Due)> {
        match self.try_to_judge(history, recheck) {
            Err(_) if self.setup.halt.is_set() => Ok(Default::default()),
            judged => judged,
        }
    }

    fn try_to_judge(&mut self, history: &mut History, recheck: bool) -> Result<(Judgement, Due)> {
        let (mut judgement, mut due) = self.judge_once(history)?;
        if reread_as_busy(history, &judgement, &due) {
            (judgement, due) = self.judge_once(history)?;
        }
        if recheck {
            self.refuse_variation(history, &judgement, &due)?;
        }
        Ok((judgement, due))
    }

    fn judge_once(&mut self, history: &History) -> Result<(Judgement, Due)> {
        let setup = self.setup;
        let judgement = model::judge(history, &setup.contract.rules, self);
        if let Some(error) = self.error.take() {
            return Err(error);
        }
        let mut due = Due::new();
        for call in &history.calls {
            let wrong = judgement.placements.get(&call.returned).filter(|it| it.fault.is_some());
            let (Some(wrong), Request::Read(read)) = (wrong, &call.request) else { continue };
            if self.is_modelled(read) {
                continue;
            }
            for state in (wrong.oldest..=wrong.newest.max(wrong.oldest)).take(STATES_SHOWN) {
                let Some(answer) = self.answer(state, Form::AsCommitted, read)? else { break };
                due.entry(call.returned).or_default().insert(state, answer);
            }
        }
        Ok((judgement, due))
    }

    pub fn broad_answers(mut self, state: StateId) -> Result<Vec<Arc<Outcome>>> {
        let reads = self.setup.contract.reads.iter().map(|kind| broad_read(*kind));
        let reads = reads
            .map(|read| if read == Read::Get(Vec::new()) { Read::Get(self.ids()) } else { read });
        reads
            .collect::<Vec<_>>()
            .iter()
            .filter_map(|read| self.answer(state, Form::AsCommitted, read).transpose())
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

    /// Repeats the reads up to each one that matched no state, with no commit among them. If its
    /// answer then differs too, as a request counter does, no write is to blame.
    fn refuse_variation(&self, history: &History, judgement: &Judgement, due: &Due) -> Result<()> {
        let (mut so_far, mut steady) = (Vec::new(), Vec::new());
        for call in &history.calls {
            let Request::Read(read) = &call.request else { continue };
            so_far.push(read.clone());
            let Some(due) = oldest_due(due, call.returned) else { continue };
            let placement = judgement.placements[&call.returned];
            if placement.matched.is_some() || steady.contains(&read) {
                continue;
            }
            steady.push(read);
            let mut reads = vec![read.clone()];
            if self.setup.capabilities.is_persistent {
                reads.extend_from_slice(&so_far);
            }
            let outcomes = self.ask(placement.oldest, Form::AsCommitted, &reads)?;
            // A reader that starts to fail with use has a fault, and not a variation.
            let mut answers =
                reads.iter().zip(&outcomes).enumerate().filter(|(place, (other, outcome))| {
                    *other == read && (*place == 0 || matches!(outcome, Outcome::Answered(_)))
                });
            if let Some((_, (_, again))) = answers.find(|(_, (_, outcome))| **outcome != **due) {
                let redactor = &self.setup.backend.redactor;
                let variation = Variation::between(due, again, redactor);
                let explanation = variation.explain(due, again, redactor);
                self.setup.variation.get_or_init(|| variation);
                return Err(Error::Inconclusive(format!("{}: {explanation}", read.kind())));
            }
        }
        Ok(())
    }

    /// The row model is the stronger judge, where it knows the answer.
    fn is_modelled(&self, read: &Read) -> bool {
        !self.setup.learns_states && !matches!(read, Read::Run(_) | Read::Query(_))
    }

    fn answer(&mut self, state: StateId, form: Form, read: &Read) -> Result<Option<Arc<Outcome>>> {
        let Some(digest) = self.states.images[state].as_ref().map(Image::digest) else {
            return Ok(None);
        };
        let key = |read: &Read| (format!("{digest}{form:?}"), format!("{read:?}"));
        let cache = &self.setup.outputs;
        if let Some(outcome) = cache.get(&key(read)) {
            return Ok(Some(outcome));
        }
        let mut reads = vec![read.clone()];
        // One start serves all the queries, up to one that changes the state.
        if self.setup.capabilities.is_persistent {
            let all = self.setup.contract.reads.iter().map(|kind| broad_read(*kind));
            reads.extend(all.filter(|other| other != read && matches!(other, Read::Query(_))));
        }
        let mut answers = Vec::new();
        for (read, outcome) in reads.iter().zip(self.ask(state, form, &reads)?) {
            let bytes = format!("{outcome:?}").len() + CACHE_ENTRY_BYTES;
            answers.push(cache.insert(key(read), outcome, bytes));
        }
        Ok(answers.into_iter().next())
    }

    /// It stops after a read that may have committed, since the next would be on another state.
    fn ask(&self, state: StateId, form: Form, reads: &[Read]) -> Result<Vec<Outcome>> {
        let setup = self.setup;
        let image =
            self.states.images[state].as_ref().expect("only a state with an image is asked about");
        let calls: Vec<_> = reads.iter().cloned().map(Request::Read).collect();
        let replay = match form {
            Form::AsCommitted => self.reference.replay(image, &calls)?,
            Form::Vacuumed => self.reference.replay(&self.reference.vacuumed(image)?, &calls)?,
        };
        let broken = |outcome: &Outcome| {
            let problem = outline(outcome, &setup.backend.redactor);
            Error::Inconclusive(format!("the reader fails on a clean copy of a state: {problem}"))
        };
        match replay.start {
            Outcome::Done => {}
            failure @ Outcome::Failed(_) if reads.len() == 1 => return Ok(vec![failure]),
            failure => return Err(broken(&failure)),
        }
        let mut outcomes = Vec::new();
        for reply in replay.replies {
            outcomes.push(match reply.outcome {
                Outcome::Crashed(_) => return Err(broken(&reply.outcome)),
                Outcome::Answered(answer) => Outcome::Answered(unordered(&answer).into_owned()),
                outcome => outcome,
            });
            if setup.contract.rules.commits && (reply.has_written || !setup.pauses) {
                break;
            }
        }
        Ok(outcomes)
    }

    /// Whether the read's answer on some form of the state passes the test. An error is kept for later.
    fn any(&mut self, state: StateId, read: &Read, test: impl Fn(&Outcome) -> bool) -> bool {
        let forms: &[Form] = if self.states.vacuumed {
            &[Form::AsCommitted, Form::Vacuumed]
        } else {
            &[Form::AsCommitted]
        };
        for form in forms {
            if self.error.is_some() {
                break;
            }
            match self.answer(state, *form, read) {
                Ok(Some(due)) if test(&due) => return true,
                Ok(_) => {}
                Err(error) => self.error = Some(error),
            }
        }
        false
    }
}

fn oldest_due(due: &Due, returned: Tick) -> Option<&Arc<Outcome>> {
    due.get(&returned)?.values().next()
}

/// A program may catch SQLite's busy error and return it in an answer. Such an answer, if it matches
/// no state, is judged as that error. Returns whether there was one.
fn reread_as_busy(history: &mut History, judgement: &Judgement, due: &Due) -> bool {
    let phrases = |outcome: &Outcome| match outcome {
        Outcome::Answered(Answer::Output(text)) => busy_phrases(text),
        Outcome::Answered(Answer::Fields(fields)) => {
            fields.values().map(|text| busy_phrases(text)).sum()
        }
        _ => 0,
    };
    let mut found = false;
    for call in &mut history.calls {
        let Some(due) = oldest_due(due, call.returned) else { continue };
        if judgement.placements[&call.returned].matched.is_none()
            && phrases(&call.outcome) > phrases(due)
        {
            let message = "the answer says that the database is locked";
            call.outcome = Outcome::Failed(ReadError::new(ErrorKind::Busy, message));
            found = true;
        }
    }
    found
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
