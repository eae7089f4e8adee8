//! A race in words: what happened, beside what each serial order gives.

use crate::answers::difference::{Difference, between, in_one_line, outline};
use crate::evidence::{Observation, walk};
use crate::run::{Race, RaceVerdict, Run};
use crate::text::excerpt;
use staleproof_model::{Answer, Outcome, Tick, Visible};

const MAX_ANSWER: usize = 70;
const MAX_LINE: usize = 110;

pub fn headline(race: &Race) -> String {
    let name = |place: usize| excerpt(&race.overlap.writes[place].name, 100);
    if race.overlap.is_race {
        format!(
            "race: write {} and write {} overlapped, and the result matches no order of the two",
            name(0),
            name(1)
        )
    } else {
        format!(
            "race: write {} met a peer's write lock, and the result is that of neither all of it nor none of it",
            name(0)
        )
    }
}

/// Writes are known by the lines of the trace on which they began.
pub fn comparison(run: &Run, race: &Race) -> Vec<String> {
    let RaceVerdict::Wrong { seen, orders, mismatch } = &race.verdict else { return Vec::new() };
    let line = |index: &usize| race.overlap.writes[*index].called;
    // A reply that is the same every time tells nothing.
    let is_telling = |index: &usize| {
        orders.iter().any(|(_, serial)| serial.replies.get(index) != seen.replies.get(index))
    };
    let parts = |visible: &Visible| {
        let mut parts = Vec::new();
        for (index, outcome) in visible.replies.iter().filter(|(index, _)| is_telling(index)) {
            parts.push(format!("line {} replied {}", line(index), brief(outcome, run)));
        }
        if let Some(read) = mismatch.read {
            parts.push(format!(
                "{} then gave {}",
                race.reads[read],
                brief(&visible.reads[read], run)
            ));
        }
        parts
    };
    let mut rows = vec![("What happened:".to_owned(), parts(seen))];
    let mut orders: Vec<_> = orders.iter().collect();
    orders.sort_by_key(|(order, _)| order);
    for (order, visible) in orders {
        let lines: Vec<_> = order.iter().map(|index| line(index).to_string()).collect();
        let title = match &lines[..] {
            [] => "With no write:".into(),
            [only] => format!("Line {only} alone:"),
            lines => format!("Line {}:", lines.join(", then ")),
        };
        rows.push((title, parts(visible)));
    }
    let width = rows.iter().map(|(title, _)| title.len()).max().unwrap_or(0);
    let short: Vec<_> =
        rows.iter().map(|(title, parts)| format!("{title:width$} {}", parts.join("; "))).collect();
    if short.iter().all(|line| line.chars().count() <= MAX_LINE) {
        return short;
    }
    let mut lines = Vec::new();
    for (title, parts) in rows {
        lines.push(title);
        lines.extend(parts.iter().map(|part| format!("  {part}")));
    }
    lines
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

/// Where an answer is too long to be shown whole: how it differs from that of the closest order.
pub fn differences(run: &Run, race: &Race) -> Vec<Difference> {
    let RaceVerdict::Wrong { seen, orders, mismatch } = &race.verdict else { return Vec::new() };
    let Some(read) = mismatch.read else { return Vec::new() };
    let (got, due) = (&seen.reads[read], &orders[0].1.reads[read]);
    if [got, due].iter().all(|outcome| whole(outcome, run).is_some()) {
        return Vec::new();
    }
    between(got, due, &run.redactor)
}

/// If it is short.
fn whole(outcome: &Outcome, run: &Run) -> Option<String> {
    let text = match outcome {
        Outcome::Answered(answer @ Answer::Fields(_)) => in_one_line(answer, &run.redactor),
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
