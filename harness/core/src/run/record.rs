//! What running a schedule leaves behind.

use super::race::Race;
use super::recovery::Recovery;
use crate::evidence::{Circumstance, Line, Observed, Situation};
use crate::image::Image;
use crate::redact::Redactor;
use crate::scenario::Symptom;
use crate::schedule::{Start, Step};
use staleproof_model::{Call, History, Kind, LockFailure, Placement, RowModel, Tick, Violation};
use std::collections::{BTreeMap, BTreeSet};

pub struct Run {
    pub start: Start,
    /// The schedule's steps and then the ending's, with every pause at the point it really reached.
    pub steps: Vec<Step>,
    /// How many of the steps are the schedule's own.
    pub own_steps: usize,
    pub observations: Vec<Observed>,
    pub lines: Vec<Line>,
    pub history: History,
    pub rows: RowModel,
    /// By state.
    pub images: Vec<Option<Image>>,
    /// Each overlap of the program's own writes that has been judged.
    pub races: Vec<Race>,
    /// The folder as each crash left it.
    pub crashed_files: BTreeMap<Tick, Image>,
    /// Set if a crash has been judged.
    pub recovery: Option<Recovery>,
    pub circumstances: BTreeMap<Tick, Circumstance>,
    pub placements: BTreeMap<Tick, Placement>,
    pub violations: Vec<Violation>,
    /// For wrong answers that copies have judged: the one on a clean copy of the state that was due.
    pub due_outputs: crate::reference::Due,
    pub situations: BTreeSet<Situation>,
    /// Why the case has no verdict, if it has none.
    pub abandoned: Option<String>,
    pub read_times: bool,
    pub crossed_second: bool,
    /// Some of the reader's timeouts ended late.
    pub skipped_ticks: bool,
    pub redactor: Redactor,
}

impl Run {
    pub fn line(&self, tick: Tick) -> &Line {
        &self.lines[tick - 1]
    }

    pub fn call(&self, returned: Tick) -> Option<&Call> {
        let calls = &self.history.calls;
        calls.binary_search_by_key(&returned, |call| call.returned).ok().map(|index| &calls[index])
    }

    /// The one that was under way at this moment.
    pub fn race(&self, at: Tick) -> Option<&Race> {
        self.races.iter().find(|race| (race.began()..=race.ended()).contains(&at))
    }

    /// If the violation is about one.
    pub fn recovery_of(&self, violation: &Violation) -> Option<&Recovery> {
        self.recovery.as_ref().filter(|recovery| recovery.crash.last == violation.at)
    }

    /// Fit to be shown.
    pub fn message(&self, violation: &Violation) -> String {
        message(violation, &self.redactor)
    }

    pub fn symptom(&self, violation: &Violation) -> Symptom {
        self.symptom_under(violation, &self.redactor)
    }

    fn symptom_under(&self, violation: &Violation, redactor: &Redactor) -> Symptom {
        let around = self.circumstances.get(&violation.at).copied().unwrap_or_default();
        let detail = match violation.kind {
            Kind::Stale if self.call(violation.at).is_some_and(|call| call.lag.is_some()) => {
                "beyond stale_for".into()
            }
            Kind::Stale | Kind::Backwards if around.restored => "after a restore".into(),
            Kind::Stale | Kind::Backwards if around.wal_held_data => "commit in the WAL".into(),
            Kind::Stale | Kind::Backwards => "commit in the main file".into(),
            Kind::Torn if around.main_file_rewritten => "main file rewritten".into(),
            Kind::Race => self.race(violation.at).map(Race::rival).unwrap_or_default(),
            Kind::Locked => match self.call(violation.at).and_then(Call::lock_failure) {
                Some(LockFailure::NoWait) => "with no wait".into(),
                _ => "after its timeout".into(),
            },
            Kind::Error | Kind::SideEffect | Kind::Contract | Kind::Invariant => {
                gist(&message(violation, redactor))
            }
            _ => String::new(),
        };
        Symptom { kind: violation.kind, request: violation.request.clone(), detail }
    }

    /// The first violation of each kind. Later ones mostly follow from those.
    pub fn first_violations(&self) -> impl Iterator<Item = &Violation> {
        let mut seen = BTreeSet::new();
        self.violations.iter().filter(move |violation| seen.insert(violation.kind))
    }

    /// The symptom may have been saved with its values shown or hidden.
    pub fn violation(&self, symptom: &Symptom) -> Option<&Violation> {
        let redactors = [true, false].map(|shown| self.redactor.showing_values(shown));
        let mut same_kind =
            self.violations.iter().filter(|violation| violation.kind == symptom.kind);
        same_kind.find(|violation| {
            redactors.iter().any(|it| self.symptom_under(violation, it) == *symptom)
        })
    }

    pub fn is_crash_or_first_start(&self) -> bool {
        self.start.first || !self.crashed_files.is_empty()
    }

    pub fn read_followed_commit(&self) -> bool {
        self.placements.keys().any(|returned| self.history.acknowledged_by(*returned) > 0)
    }
}

/// Only an error is in the program's own words.
fn message(violation: &Violation, redactor: &Redactor) -> String {
    match violation.kind {
        Kind::Error | Kind::Locked => redactor.message(&violation.message),
        _ => violation.message.clone(),
    }
}

/// A message's first line without the words that vary from case to case: those that hold a digit
/// or a path, and whatever stands in quotes or brackets.
fn gist(message: &str) -> String {
    static VARYING: std::sync::LazyLock<regex::Regex> = std::sync::LazyLock::new(|| {
        let pattern = r#"\([^)]*\)|`.*`|"[^"]*"|\B'[^']*'|\S*[0-9/]\S*|\s-\s.*"#;
        regex::Regex::new(pattern).expect("a valid pattern")
    });
    let steady = VARYING.replace_all(message.lines().next().unwrap_or_default(), " ");
    crate::text::excerpt(&steady.split_whitespace().collect::<Vec<_>>().join(" "), 80)
}
