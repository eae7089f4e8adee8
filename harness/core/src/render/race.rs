//! A race in words: what happened, beside what each serial order gives.

use crate::answers::as_json;
use crate::answers::difference::{Difference, between, outline};
use crate::evidence::{Observation, walk};
use crate::run::{Race, RaceVerdict, Run};
use crate::text::excerpt;
use serde::{Deserialize, Serialize};
use staleproof_model::{Answer, Noise, Outcome, Tick, Visible, compare};

const MAX_ANSWER: usize = 70;
const MAX_LINE: usize = 110;

pub fn headline(race: &Race) -> String {
    let name = |place: usize| excerpt(&race.overlap.writes[place].title(), 100);
    if race.overlap.writes.iter().all(|write| write.start.is_some()) {
        "race: two first starts overlapped, and the result is not that of one after the other"
            .into()
    } else if race.overlap.is_race {
        format!(
            "race: {} and {} overlapped, and the result matches no order of the two",
            name(0),
            name(1)
        )
    } else {
        format!(
            "race: {} met a peer's write lock, and the result is that of neither all of it nor none of it",
            name(0)
        )
    }
}

/// What a race gave, and then what each serial order gives.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Comparison {
    /// Each a reply or a later read.
    columns: Vec<String>,
    /// Each with its title. An order may lack a write, and so its reply.
    rows: Vec<(String, Vec<Option<String>>)>,
}

/// Writes are known by the lines of the trace on which they began.
pub fn comparison(run: &Run, race: &Race) -> Option<Comparison> {
    let RaceVerdict::Wrong { seen, orders, mismatch } = &race.verdict else { return None };
    let line = |index: &usize| race.overlap.writes[*index].called;
    let mut orders: Vec<_> = orders.iter().collect();
    orders.sort_by_key(|(order, _)| order);
    let mut rows = vec![("What happened:".to_owned(), Vec::new())];
    for (order, _) in &orders {
        let lines: Vec<_> = order.iter().map(|index| line(index).to_string()).collect();
        let title = match &lines[..] {
            [] => "With no write:".into(),
            [only] => format!("Line {only} alone:"),
            lines => format!("Line {}:", lines.join(", then ")),
        };
        rows.push((title, Vec::new()));
    }
    let mut columns = Vec::new();
    let mut add_column = |words: String, got: &Outcome, due: Vec<Option<&Outcome>>| {
        for ((_, parts), shown) in rows.iter_mut().zip(side_by_side(got, &due, run)) {
            parts.push(shown);
        }
        columns.push(words);
    };
    for (index, got) in seen.replies.iter().filter(|_| mismatch.status || mismatch.replies) {
        let due: Vec<_> = orders.iter().map(|(_, serial)| serial.replies.get(index)).collect();
        if due.iter().any(|due| *due != Some(got)) {
            add_column(format!("line {} replied", line(index)), got, due);
        }
    }
    if let Some(read) = mismatch.read {
        let due = orders.iter().map(|(_, serial)| serial.reads.get(read)).collect();
        add_column(format!("{} then gave", race.reads[read]), &seen.reads[read], due);
    }
    Some(Comparison { columns, rows })
}

impl Comparison {
    pub fn lines(&self) -> Vec<String> {
        let parts = |cells: &[Option<String>]| {
            let part = |(words, cell): (&String, &Option<String>)| {
                Some(format!("{words} {}", cell.as_ref()?))
            };
            self.columns.iter().zip(cells).filter_map(part).collect::<Vec<_>>()
        };
        let width = self.rows.iter().map(|(title, _)| title.len()).max().unwrap_or(0);
        let (mut short, mut long) = (Vec::new(), Vec::new());
        for (title, cells) in &self.rows {
            short.push(format!("{title:width$} {}", parts(cells).join("; ")));
            long.push(title.clone());
            long.extend(parts(cells).iter().map(|part| format!("  {part}")));
        }
        if short.iter().all(|line| line.chars().count() <= MAX_LINE) { short } else { long }
    }
}

/// For a call whose timeout ran out behind slow work: how long each of the two took.
pub fn lock_times(run: &Run, at: Tick) -> Option<String> {
    let mut found = None;
    walk(&run.observations, |now, moment, what| {
        if let (Observation::Ran(caller, activity, _), true) = (what, moment == at) {
            found = now
                .slow_holder(*caller)
                .map(|(holder, idle)| (now.calls[&holder].called, idle, activity.slept));
        }
    });
    let (line, idle, slept) = found?;
    Some(format!(
        "By itself, line {line} is idle for {:.1} s while it holds the write lock. Line {at} gave up after {:.1} s.",
        idle.as_secs_f64(),
        slept.as_secs_f64()
    ))
}

/// What was got, and then each that was due. Of a long one only a part that differs is shown.
pub(super) fn side_by_side(
    got: &Outcome,
    due: &[Option<&Outcome>],
    run: &Run,
) -> Vec<Option<String>> {
    let is_long = |outcome: &Outcome| {
        matches!(outcome, Outcome::Answered(_)) && whole(outcome, run).is_none()
    };
    let difference = |due: &Outcome| {
        let all = between(got, due, &run.redactor);
        all.iter()
            .find(|it| is_weighty(it))
            .or(all.first())
            .cloned()
            .filter(|_| is_long(got) || is_long(due))
    };
    let differences: Vec<_> = due.iter().map(|due| difference((*due)?)).collect();
    let mut shown = vec![Some(match differences.iter().flatten().next() {
        Some(Difference { key, answer, .. }) => format!("{answer} at {key}"),
        None => brief(got, run),
    })];
    for (due, difference) in due.iter().zip(differences) {
        let text = match difference {
            Some(Difference { key, model, .. }) => Some(format!("{model} at {key}")),
            None => due.map(|due| brief(due, run)),
        };
        // Two values that are hidden may have the same type and length.
        if run.redactor.is_active() && text == shown[0] && *due != Some(got) {
            shown.push(text.map(|text| format!("{text}, with another value")));
        } else {
            shown.push(text);
        }
    }
    shown
}

/// Whether it is more than one of time or of order.
fn is_weighty(difference: &Difference) -> bool {
    let visible = |text: &String| Visible {
        reads: vec![Outcome::Answered(Answer::Output(text.clone()))],
        ..Visible::default()
    };
    !compare(&[], &visible(&difference.answer), &visible(&difference.model), &Noise::default())
        .is_none()
}

/// If it is short.
fn whole(outcome: &Outcome, run: &Run) -> Option<String> {
    let text = match outcome {
        Outcome::Answered(Answer::Fields(fields)) => as_json(fields, |_| true, &run.redactor),
        Outcome::Answered(Answer::Output(text)) if !run.redactor.is_active() => {
            text.split_whitespace().collect::<Vec<_>>().join(" ")
        }
        _ => return None,
    };
    (!text.is_empty() && text.chars().count() <= MAX_ANSWER)
        .then(|| format!("`{}`", excerpt(&text, MAX_ANSWER)))
}

fn brief(outcome: &Outcome, run: &Run) -> String {
    whole(outcome, run).unwrap_or_else(|| outline(outcome, &run.redactor))
}
