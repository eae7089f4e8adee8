//! Chooses the reads, the writes, the login and the starting state from a recording, by trying them.

use super::exchange::{Exchange, route, route_of_call};
use super::fields::{self, Field, Place};
use super::login::{self, Plan, SessionDraft};
use super::proxy::Recorded;
use crate::init::credentials::is_credential;
use crate::init::own_write::Candidate;
use crate::init::trial::Trial;
use crate::{Error, Result};
use regex::Regex;
use staleproof_core::other_files::OtherFiles;
use staleproof_core::preflight::FoundDatabase;
use staleproof_core::text::pattern;
use staleproof_core::text::plural;
use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;
use std::sync::{Arc, LazyLock};

/// Of the requests to one route, this many are tried.
const MAX_TRIED_READS: usize = 6;
const MAX_TRIED_WRITES: usize = 2;
/// And this many of its reads are kept.
const MAX_KEPT_READS: usize = 2;
const MAX_STATES: usize = 6;
const MAX_NAMED: usize = 8;

/// The places of the requests worth trying, by route, in the order of the routes' first requests.
type Routes = Vec<(String, Vec<usize>)>;

struct Chosen<'a> {
    recorded: &'a Recorded,
    sign_ins: BTreeSet<usize>,
    reads: Routes,
    writes: Routes,
}

/// How well one plan does from one state.
#[derive(Clone, Copy, Default, PartialEq, PartialOrd)]
struct Score {
    writes: usize,
    reads: usize,
}

/// `folder` held the server's private files.
pub fn draft(
    trial: &mut Trial,
    recorded: &Recorded,
    found: &[FoundDatabase],
    wanted: Option<&Path>,
    folder: &Path,
) -> Result<()> {
    let all = &recorded.exchanges;
    if all.is_empty() {
        return Err(Error::Inconclusive(
            "no request was recorded, so no backend was written".into(),
        ));
    }
    trial.told.push(format!("recorded {}", plural(all.len(), "request")));
    let sign_ins = login::sign_ins(all);
    // A database of sessions is written by sign-ins and by reads.
    let rank = |database: &FoundDatabase| {
        let writing =
            all.iter().enumerate().filter(|(_, it)| it.written.contains(&database.usual_path));
        let weight = |(place, it): (usize, &Exchange)| {
            if it.is_safe() || sign_ins.contains(&place) { -1 } else { 2 }
        };
        (writing.map(weight).sum::<i64>(), database.locks)
    };
    let database = trial.choose_database(found, wanted, rank)?;
    trial.file.path = Some(trial.portable(&database.usual_path));
    trial.original = database.usual_path.canonicalize().ok();

    let chosen = Chosen::sort(trial, recorded, sign_ins, &database.usual_path);
    if chosen.reads.is_empty() {
        return Err(Error::Inconclusive(
            "no request that reads succeeded, so no backend was written; also open the pages that show what you change".into(),
        ));
    }
    let within = database.copy.strip_prefix(folder).unwrap_or(&database.copy);
    let candidates = chosen.choose_start(trial, within)?;
    trial.steady_reads()?;
    let mut tried = trial.try_own_writes(&candidates)?;
    let requests = trial.file.requests.as_ref().map_or(&[][..], |(_, requests)| requests);
    let mut counts = BTreeMap::<_, usize>::new();
    for read in &tried.changed {
        let count = counts.entry(route_of_call(&requests[*read])).or_default();
        *count += 1;
        if *count > MAX_KEPT_READS {
            tried.surplus.insert(*read);
        }
    }
    if trial.keep_own_writes(tried) { trial.prune() } else { trial.draft_sql(None) }
}

impl<'a> Chosen<'a> {
    fn sort(
        trial: &mut Trial,
        recorded: &'a Recorded,
        sign_ins: BTreeSet<usize>,
        database: &Path,
    ) -> Self {
        let all = &recorded.exchanges;
        let is_sound = |it: &&Exchange| it.status < 400 && !it.is_static();
        let routes = |is_wanted: &dyn Fn(&Exchange) -> bool| -> BTreeSet<_> {
            all.iter().filter(is_sound).filter(|it| is_wanted(it)).map(route).collect()
        };
        let mut writing = routes(&|it| it.written.contains(database));
        let safe = routes(&Exchange::is_safe);
        // A server that notes each visit in a session still has reads.
        if writing.intersection(&safe).count() * 2 > safe.len() {
            writing.retain(|route| !safe.contains(route));
        }
        let signing_in: BTreeSet<_> = sign_ins.iter().map(|place| route(&all[*place])).collect();
        let mut chosen = Chosen { recorded, sign_ins, reads: Vec::new(), writes: Vec::new() };
        let mut left_out = BTreeMap::new();
        for (place, exchange) in all.iter().enumerate() {
            let route = route(exchange);
            let reason = match exchange.status {
                _ if exchange.is_static() => "static files",
                400.. => "no request succeeded",
                _ if signing_in.contains(&route) => {
                    "a session begins there, so it can only be part of the login"
                }
                _ if login::signs_out(exchange) => "the session or its password might change",
                _ if exchange.body.is_none() => "the body is not text",
                _ if writing.contains(&route) && exchange.written.contains(database) => {
                    add(&mut chosen.writes, all, place, MAX_TRIED_WRITES);
                    continue;
                }
                300.. if exchange.is_safe() => "only a redirect",
                _ if !writing.contains(&route)
                    && ["GET", "POST"].contains(&exchange.method.as_str()) =>
                {
                    add(&mut chosen.reads, all, place, MAX_TRIED_READS);
                    continue;
                }
                _ => "nothing was written",
            };
            left_out.entry(route).or_insert(reason);
        }
        left_out
            .retain(|route, _| !chosen.reads.iter().chain(&chosen.writes).any(|it| it.0 == *route));
        for reason in BTreeSet::from_iter(left_out.values()) {
            let routes =
                left_out.iter().filter(|(_, other)| *other == reason).map(|(route, _)| &**route);
            let mut names: Vec<_> = routes.collect();
            let more = format!("{} more", names.len().saturating_sub(MAX_NAMED));
            if names.len() > MAX_NAMED {
                names.splice(MAX_NAMED.., [&*more]);
            }
            trial.remark(format!("left out {}: {reason}", names.join(", ")));
        }
        chosen
    }

    /// Leaves the best state and login in the draft, and returns the writes as they are to be sent.
    fn choose_start(&self, trial: &mut Trial, within: &Path) -> Result<Vec<Candidate>> {
        let all = &self.recorded.exchanges;
        let kept: Vec<_> =
            self.reads.iter().chain(&self.writes).flat_map(|(_, places)| places.clone()).collect();
        let plans = login::plans(all, &self.sign_ins, &kept);
        let perfect = Score { writes: self.writes.len(), reads: self.reads.len() };
        // The last state has every id that was made, unless a request removed it or used it up.
        let (mut states, mut next) = (vec![self.recorded.last_state.clone()], 0);
        let (mut best, mut first_problem) = (None::<(Score, usize, Plan)>, None);
        while next < states.len().min(MAX_STATES) && best.is_none_or(|(score, ..)| score != perfect)
        {
            (trial.progress)("replaying the requests on a fresh server");
            trial.start_from_snapshot(&states[next], within)?;
            for plan in &plans {
                let (score, failed) = match self.replay(trial, *plan) {
                    Err(problem) if !trial.halt.is_set() => {
                        first_problem.get_or_insert(problem);
                        continue;
                    }
                    replayed => replayed?,
                };
                if best.is_none_or(|(best, ..)| score > best) {
                    best = Some((score, next, *plan));
                    self.add_states_before(&failed, &mut states);
                }
                // If most of it works, the rest is for another state to mend.
                if score.reads * 2 > perfect.reads && score.writes * 2 >= perfect.writes {
                    break;
                }
            }
            next += 1;
        }
        let Some((_, state, plan)) = best else {
            let error = Error::Inconclusive(
                "no backend was written, since the recording cannot be replayed".into(),
            );
            return Err(error.with_line(first_problem.map(|problem| problem.to_string())));
        };
        if plan == Plan::Recorded {
            trial.remark("no login could be replayed, so the recorded cookies and tokens are sent. When they expire, record again, and log in with a password".into());
            trial.told.extend(first_problem.map(|problem| problem.to_string()));
        }
        trial.start_from_snapshot(&states[state], within)?;
        Ok(self.apply(trial, plan))
    }

    /// Later states come first.
    fn add_states_before(&self, failed: &[usize], states: &mut Vec<Arc<OtherFiles>>) {
        for (_, places) in failed.iter().rev().map(|write| &self.writes[*write]) {
            if let Some(state) = &self.recorded.exchanges[places[0]].state_before
                && !states.iter().any(|known| Arc::ptr_eq(known, state))
            {
                states.push(state.clone());
            }
        }
    }

    /// Also returns the places of the writes that fail.
    fn replay(&self, trial: &mut Trial, plan: Plan) -> Result<(Score, Vec<usize>)> {
        let candidates = self.apply(trial, plan);
        let forms = candidates.iter().flat_map(Candidate::all_forms).collect();
        let mut rehearsal = trial.rehearsal_with(forms)?;
        trial.open(&mut rehearsal)?;
        let answers = rehearsal.read_all()?;
        trial.require_some_read(&answers, &rehearsal.log())?;
        let mut answers = answers.into_iter();
        let (mut score, mut failed) = (Score::default(), Vec::new());
        for (_, places) in &self.reads {
            let working =
                answers.by_ref().take(places.len()).filter(|it| trial.failure(it).is_none());
            score.reads += working.count().min(1);
        }
        for (place, candidate) in candidates.iter().enumerate() {
            let mut works = false;
            for form in candidate.all_forms() {
                works = works || trial.objection(&rehearsal.write(&form.name)?).is_none();
            }
            if works {
                score.writes += 1;
            } else {
                failed.push(place);
            }
        }
        Ok((score, failed))
    }

    /// Puts the plan's login and reads into the draft, and returns its writes.
    fn apply(&self, trial: &mut Trial, plan: Plan) -> Vec<Candidate> {
        let all = &self.recorded.exchanges;
        let mut session = SessionDraft::new(all, &self.recorded.host, plan, &self.sign_ins);
        let places = self.reads.iter().flat_map(|(_, places)| places);
        let reads = places.map(|place| fields::shortest(session.call(*place, &|_| None))).collect();
        let mut candidates = Vec::new();
        for (route, places) in &self.writes {
            let mut forms: Vec<toml::Value> = Vec::new();
            for place in places {
                let as_recorded = session.call(*place, &|_| None);
                let with_new_texts = session.call(*place, &|field| new_text(field, &all[..*place]));
                let with_all_new = session.call(*place, &|field| new_text(field, &[]));
                for form in [as_recorded, with_new_texts, with_all_new].map(toml::Value::from) {
                    if !forms.contains(&form) {
                        forms.push(form);
                    }
                }
            }
            candidates.push(Candidate { name: route.clone(), key: "http", forms });
        }
        trial.file.requests = Some(("http", reads));
        (trial.file.logins, trial.file.credentials) = (session.logins(), session.credentials);
        candidates
    }
}

/// Unless the route has enough, or one that differs only in its credentials.
fn add(routes: &mut Routes, all: &[Exchange], place: usize, limit: usize) {
    let route = route(&all[place]);
    let Some((_, places)) = routes.iter_mut().find(|(known, _)| *known == route) else {
        return routes.push((route, vec![place]));
    };
    let form = |place: usize| {
        let without_credentials =
            &mut |field: &Field| is_credential(&field.name, &field.value).then(String::new);
        fields::call(&all[place], "none", without_credentials)
    };
    if places.len() < limit && !places.iter().any(|other| form(*other) == form(place)) {
        places.push(place);
    }
}

/// For what the user typed, as opposed to a number, a date, or a choice that a reply offered.
fn new_text(field: &Field, earlier: &[Exchange]) -> Option<String> {
    static FIXED: LazyLock<Regex> = LazyLock::new(|| {
        pattern(r"^([\d\s.,:+TZ/-]*|true|false|null|on|off|#?[0-9a-fA-F-]{6,}|/.*)$")
    });
    let value = &field.value;
    if field.place == Place::Header
        || FIXED.is_match(value)
        || earlier.iter().any(|exchange| exchange.reply.contains(value))
    {
        return None;
    }
    let text = match value {
        _ if value.starts_with("http") && value.contains("://") => "https://example.com/{text}",
        _ if value.contains('@') && !value.contains(' ') => "{text}@example.com",
        _ => "{text}",
    };
    Some(text.into())
}
