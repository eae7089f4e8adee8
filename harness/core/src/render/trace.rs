//! The logical trace of a run: no time, path, inode number or salt appears in it.

use crate::answers::difference::outline;
use crate::evidence::{Line, Note, Part};
use crate::redact::Redactor;
use crate::run::Run;
use crate::schedule::{Action, Times, WriterStep};
use crate::text::excerpt;
use serde::{Deserialize, Serialize};
use staleproof_intercept::{Op, Role};
use staleproof_model::{Kind, Outcome, Placement, Request, Violation};
use std::fmt::Write;

const MAX_ACTION: usize = 60;
/// A longer action pushes its own result aside, and not the whole column.
const ACTION_COLUMN: usize = 32;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct TraceRow {
    pub number: usize,
    /// The step that began its call.
    pub call: usize,
    pub actor: String,
    pub action: String,
    pub result: String,
    /// What is wrong with this line.
    pub flaw: String,
    /// The state that an answer shows, and those it was allowed to show.
    pub window: String,
    pub wal: Option<u64>,
    pub shm: bool,
    pub journal: bool,
    pub times: String,
    /// Whether the call is still under way after this line.
    pub unfinished: bool,
    /// Whether the harness added this step at the end of the case.
    pub ending: bool,
}

pub fn rows(run: &Run, file: &str) -> Vec<TraceRow> {
    rows_under(run, file, &run.redactor)
}

fn rows_under(run: &Run, file: &str, redactor: &Redactor) -> Vec<TraceRow> {
    run.lines.iter().zip(1..).map(|(line, number)| row(run, line, number, file, redactor)).collect()
}

/// The rows that a second run of its steps should give. That asks for no pause that was missed.
pub fn rows_to_repeat(run: &Run, file: &str) -> Vec<TraceRow> {
    let repeated = |(mut line, number): (Line, usize)| {
        line.notes.retain(|note| !matches!(note, Note::NeverReached(_)));
        row(run, &line, number, file, &run.redactor)
    };
    run.lines.iter().cloned().zip(1..).map(repeated).collect()
}

fn row(run: &Run, line: &Line, number: usize, file: &str, redactor: &Redactor) -> TraceRow {
    let (actor, what) = match (line.part, line.background) {
        (Part::Audit, _) => ("files".into(), "audit".into()),
        (_, Some(reader)) => (format!("r{reader}"), "background".into()),
        _ => run.steps[line.call].action.words(),
    };
    let what = excerpt(&what, MAX_ACTION);
    let verb = what.split(' ').next().unwrap_or_default();
    let action = match line.part {
        Part::First => format!("{what} ..."),
        Part::Middle => format!("... {verb} ..."),
        Part::Last => format!("... {verb}"),
        _ => what.clone(),
    };
    let pause = line.paused_at.map(|point| {
        let operation = point.operation();
        match (point.event.op, &run.steps[line.call].action) {
            (Op::Sleep, Action::Writer(_, WriterStep::Lock)) => {
                return "holds the write lock".into();
            }
            (Op::Sleep, _) => return format!("paused in sleep #{}", point.occurrence),
            (Op::Wake, _) => return "paused as it lets the other call go on".into(),
            _ => {}
        }
        let verb = operation.split(' ').next().unwrap_or_default();
        if point.event.role == Role::Other {
            return format!(
                "paused before {verb} #{} of a file beside the database",
                point.occurrence
            );
        }
        format!("paused before {verb} {file}{} #{}", point.event.role.suffix(), point.occurrence)
    });
    let facts = line
        .facts
        .iter()
        .map(|(name, value)| format!("{name} {value}"))
        .collect::<Vec<_>>()
        .join(", ");
    let note = format!(
        "{}{}",
        if line.part == Part::Skipped && !line.notes.is_empty() { "skipped: " } else { "" },
        excerpt(&line.note(redactor), 200)
    );
    let parts = [
        reply(run, line, number).map(|outcome| outline(outcome, redactor)),
        pause,
        Some(redactor.message(&facts)),
        Some(note),
    ];
    let window = run.placements.get(&number).map(window).unwrap_or_default();
    let flaws = run.violations.iter().filter(|violation| violation.at == number).map(|violation| {
        match violation.kind {
            Kind::Stale | Kind::Torn | Kind::Uncommitted | Kind::Backwards => window.clone(),
            Kind::Invariant => "breaks an invariant".into(),
            Kind::Corrupt => "leaves the database damaged".into(),
            Kind::Race => "matches no serial order".into(),
            Kind::HalfDone => "leaves it half done".into(),
            Kind::LostWrite if run.recovery_of(violation).is_some() => {
                "loses what was acknowledged".into()
            }
            Kind::Locked if run.call(number).is_some_and(|call| call.waits.has_waited) => {
                "the program held the lock too long".into()
            }
            Kind::Locked => "did not wait".into(),
            Kind::Error => "nothing excuses this".into(),
            _ => excerpt(violation.message.lines().next().unwrap_or_default(), 100),
        }
    });
    TraceRow {
        number,
        call: line.call,
        actor,
        action,
        result: parts
            .into_iter()
            .flatten()
            .filter(|part| !part.is_empty())
            .collect::<Vec<_>>()
            .join("; "),
        flaw: flaws.collect::<Vec<_>>().join("; "),
        wal: line.files.size(Role::Wal),
        shm: line.files.has(Role::Shm),
        journal: line.files.has(Role::Journal),
        times: match line.times {
            Times::Running => "",
            Times::Frozen => "frozen",
            Times::Coarse => "coarse",
        }
        .into(),
        unfinished: matches!(line.part, Part::First | Part::Middle),
        ending: line.step >= run.own_steps || line.part == Part::Audit,
        window,
    }
}

/// A write's reply may hold a time or a random id, which no trace shows. A command's failure is in
/// the line's notes.
fn reply<'a>(run: &'a Run, line: &Line, number: usize) -> Option<&'a Outcome> {
    let call = run.call(number)?;
    let is_command = matches!(run.steps[line.call].action, Action::Writer(..));
    match (&call.request, &call.outcome) {
        (Request::NamedWrite { .. }, Outcome::Answered(_)) => None,
        _ if is_command => None,
        (_, outcome) => Some(outcome),
    }
}

fn window(placement: &Placement) -> String {
    let shown =
        placement.matched.map_or("no committed state".into(), |state| format!("state {state}"));
    match (placement.oldest, placement.newest) {
        (oldest, newest) if oldest >= newest => format!("{shown}; allowed: state {oldest}"),
        (oldest, newest) => format!("{shown}; allowed: states {oldest} to {newest}"),
    }
}

pub fn table(rows: &[TraceRow]) -> String {
    let widest = |width: fn(&TraceRow) -> usize| rows.iter().map(width).max().unwrap_or(0);
    let numbers = widest(|row| row.number.to_string().len());
    let actors = widest(|row| row.actor.len());
    let actions = widest(|row| row.action.chars().count()).min(ACTION_COLUMN);
    let (mut text, mut in_ending) = (String::new(), false);
    for row in rows {
        if row.ending && !std::mem::replace(&mut in_ending, true) {
            text += "  -- the ending that every case gets --\n";
        }
        let TraceRow { number, actor, action, result, flaw, .. } = row;
        let flaw = if flaw.is_empty() { String::new() } else { format!("   <- {flaw}") };
        let line =
            format!("  {number:>numbers$}  {actor:<actors$}  {action:<actions$}   {result}{flaw}");
        writeln!(text, "{}", line.trim_end()).expect("a string accepts writes");
    }
    text
}

/// Where two runs of one schedule first differ.
pub fn divergence(first: &[TraceRow], second: &[TraceRow]) -> String {
    let logical = |row: &TraceRow| (row.action.clone(), row.result.clone(), row.flaw.clone());
    let same = first.iter().zip(second).take_while(|(a, b)| logical(a) == logical(b)).count();
    let show = |rows: &[TraceRow]| match rows.get(same) {
        Some(row) => table(&[TraceRow { ending: false, ..row.clone() }]),
        None => "  (the end)\n".into(),
    };
    format!("at first:\n{}on a fresh reader:\n{}", show(first), show(second))
}

/// The whole trace, as a snapshot holds it.
pub fn text(run: &Run, file: &str) -> String {
    table(&rows(run, file))
}

/// Where a run first departs from its pinned trace. Spacing and line endings do not count, nor
/// whether it was pinned with its values shown.
pub fn departure(run: &Run, file: &str, pinned: &str) -> Option<Violation> {
    let numbered = |text: &str| -> Vec<String> {
        let lines = text.lines().map(|line| line.split_whitespace().collect::<Vec<_>>().join(" "));
        lines.filter(|line| line.starts_with(|first: char| first.is_ascii_digit())).collect()
    };
    let (now, pinned) = (numbered(&text(run, file)), numbered(pinned));
    let forms = [true, false]
        .map(|shown| numbered(&table(&rows_under(run, file, &run.redactor.showing_values(shown)))));
    let differs = |index: &usize| forms.iter().all(|form| form.get(*index) != pinned.get(*index));
    let index = (0..now.len().max(pinned.len())).find(differs)?;
    let show = |lines: &[String]| excerpt(lines.get(index).map_or("(the end)", |line| line), 200);
    let message = format!(
        "the trace differs from the pinned one\n  pinned: {}\n  now:    {}",
        run.redactor.message(&show(&pinned)),
        show(&now)
    );
    Some(Violation {
        kind: Kind::Contract,
        at: (index + 1).min(run.lines.len()),
        request: None,
        message,
    })
}
