//! What running a schedule leaves behind.

use super::Situation;
use super::scratch::Files;
use crate::schedule::{Point, Start, Step, Symptom, Times};
use staleproof_model::{Call, History, Kind, Placement, Tick, Violation};
use std::collections::{BTreeMap, BTreeSet};

/// Which part of a call a line shows.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Part {
    Whole,
    First,
    Middle,
    Last,
    Skipped,
    /// The look that a fresh connection takes at the very end.
    Audit,
}

/// One stretch in which one actor ran. Line `n`, counted from 1, is the history's tick `n`.
#[derive(Clone, Debug)]
pub struct Line {
    /// The step that was being carried out.
    pub step: usize,
    /// The step that began this call. It differs from `step` after a pause.
    pub call: usize,
    pub part: Part,
    pub note: String,
    pub points: Vec<Point>,
    pub paused_at: Option<Point>,
    pub files: Files,
    pub times: Times,
    pub facts: Vec<(String, String)>,
    /// The writer removed the sidecars as only older SQLite would.
    pub cleaned_up: bool,
    /// What set a read's circumstances apart: where a missed commit lay, or what tore it.
    pub circumstance: Circumstance,
}

#[derive(Clone, Copy, Debug, Default)]
pub struct Circumstance {
    pub wal_held_data: bool,
    pub main_file_rewritten: bool,
    pub restored: bool,
}

pub struct Run {
    pub start: Start,
    /// The schedule's steps and then the ending's, with every pause at the point it really reached.
    pub steps: Vec<Step>,
    /// How many of the steps are the schedule's own.
    pub own_steps: usize,
    pub lines: Vec<Line>,
    pub history: History,
    pub placements: BTreeMap<Tick, Placement>,
    pub violations: Vec<Violation>,
    /// For a command's wrong answers: what it prints on a clean copy of the state that was due.
    pub due_outputs: BTreeMap<Tick, String>,
    pub situations: BTreeSet<Situation>,
    /// Why the case has no verdict, if it has none.
    pub abandoned: Option<String>,
    pub read_times: bool,
    pub crossed_second: bool,
}

impl Run {
    pub fn line(&self, tick: Tick) -> &Line {
        &self.lines[tick - 1]
    }

    pub fn call(&self, returned: Tick) -> Option<&Call> {
        let calls = &self.history.calls;
        calls.binary_search_by_key(&returned, |call| call.returned).ok().map(|index| &calls[index])
    }

    pub fn symptom(&self, violation: &Violation) -> Symptom {
        let around = self.line(violation.at).circumstance;
        let detail = match violation.kind {
            Kind::Stale | Kind::Backwards if around.restored => "after a restore".into(),
            Kind::Stale | Kind::Backwards if around.wal_held_data => "commit in the WAL".into(),
            Kind::Stale | Kind::Backwards => "commit in the main file".into(),
            Kind::Torn if around.main_file_rewritten => "main file rewritten".into(),
            Kind::Error | Kind::SideEffect | Kind::Contract => gist(&violation.message),
            _ => String::new(),
        };
        Symptom { kind: violation.kind, request: violation.request.clone(), detail }
    }

    /// The first violation of each kind. Later ones mostly follow from those.
    pub fn first_violations(&self) -> impl Iterator<Item = &Violation> {
        let mut seen = BTreeSet::new();
        self.violations.iter().filter(move |violation| seen.insert(violation.kind))
    }

    pub fn violation(&self, symptom: &Symptom) -> Option<&Violation> {
        let same_kind = self.violations.iter().filter(|violation| violation.kind == symptom.kind);
        same_kind.into_iter().find(|violation| self.symptom(violation) == *symptom)
    }

    pub fn read_followed_commit(&self) -> bool {
        self.placements.keys().any(|returned| self.history.acknowledged_by(*returned) > 0)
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
