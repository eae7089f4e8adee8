//! How an answer differs from the one that was due, row by row.

use crate::redact::Redactor;
use crate::text::{excerpt, plural};
use serde::{Deserialize, Serialize};
use staleproof_model::{Answer, DISTANCE_TOLERANCE, Found, Outcome};
use std::collections::{BTreeMap, BTreeSet};
use std::fmt;

const MAX_ROWS: usize = 12;
const MAX_TEXT: usize = 40;
const MAX_OUTPUT_LINE: usize = 48;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Difference {
    /// An id, or a line number.
    pub key: String,
    pub answer: String,
    pub model: String,
}

impl Difference {
    pub fn labelled(&self, model: &str, answer: &str) -> String {
        if self.model.is_empty() {
            format!("  {} {}", self.key, self.answer)
        } else {
            format!("  {}: {answer} {}, {model} {}", self.key, self.answer, self.model)
        }
    }
}

impl fmt::Display for Difference {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.labelled("expected", "got"))
    }
}

pub fn between(got: &Outcome, due: &Outcome, redactor: &Redactor) -> Vec<Difference> {
    let whole = |key: &str| {
        vec![Difference {
            key: key.into(),
            answer: outline(got, redactor),
            model: outline(due, redactor),
        }]
    };
    let (Outcome::Answered(got), Outcome::Answered(due)) = (got, due) else {
        return whole("answer");
    };
    match (got, due) {
        (Answer::Output(got), Answer::Output(due)) => of_texts(got, due, redactor),
        (Answer::Fields(got), Answer::Fields(due)) => of_fields(got, due, redactor),
        (Answer::Count(_), Answer::Count(_)) => whole("count"),
        (Answer::Rows(_) | Answer::Lists(_), Answer::Rows(_) | Answer::Lists(_)) => {
            of_rows(got, due, redactor)
        }
        _ => whole("answer"),
    }
}

fn stand_in_for_leaf(pointer: &str, value: &str, redactor: &Redactor) -> Option<String> {
    if pointer == super::STATUS { None } else { redactor.stand_in_for_json(value) }
}

fn of_fields(
    got: &BTreeMap<String, String>,
    due: &BTreeMap<String, String>,
    redactor: &Redactor,
) -> Vec<Difference> {
    let keys: BTreeSet<_> = got.keys().chain(due.keys()).collect();
    bounded(keys.into_iter().filter(|key| got.get(*key) != due.get(*key)), |key| {
        let stand_in = |value: &str| stand_in_for_leaf(key, value, redactor);
        let leaves =
            of_lines(got.get(key).map(|it| &**it), due.get(key).map(|it| &**it), &stand_in);
        // Where one answer has `null` or `[]`, the other may have values further down.
        let inside = format!("{key}/");
        let below = |fields: &BTreeMap<String, String>| {
            let values = fields
                .range(inside.clone()..)
                .take_while(|(it, _)| it.starts_with(&inside))
                .count();
            (values > 0).then(|| plural(values, "value"))
        };
        Difference {
            key: if key.is_empty() { "answer".into() } else { excerpt(&redactor.message(key), 80) },
            answer: below(got).unwrap_or(leaves.answer),
            model: below(due).unwrap_or(leaves.model),
        }
    })
}

fn of_rows(answer: &Answer, due: &Answer, redactor: &Redactor) -> Vec<Difference> {
    let mut pairs: BTreeMap<&str, [Vec<&Found>; 2]> = BTreeMap::new();
    for (side, rows) in [answer, due].into_iter().enumerate() {
        rows.rows().for_each(|row| pairs.entry(&row.id).or_default()[side].push(row));
    }
    let same = |got: &Found, due: &Found| {
        let close = |(got, due): (f64, f64)| (got - due).abs() <= DISTANCE_TOLERANCE;
        got.text == due.text && got.distance.zip(due.distance).is_none_or(close)
    };
    let show = |rows: &[&Found]| match rows {
        [] => "nothing".into(),
        [one] => value(one, redactor),
        [first, ..] => format!("{} ({} times)", value(first, redactor), rows.len()),
    };
    let differs = |[got, due]: &[Vec<&Found>; 2]| {
        got.len() != due.len() || !got.iter().zip(due).all(|(a, b)| same(a, b))
    };
    let rows = pairs.iter().filter(|(_, pair)| differs(pair));
    let rows = bounded(rows, |(_, [got, due])| {
        let key = got.iter().chain(due).next().map(|row| id(row, redactor)).unwrap_or_default();
        match (&got[..], &due[..]) {
            ([got], [due])
                if got.text != due.text && shared_start(&got.text, &due.text) >= MAX_TEXT =>
            {
                Difference {
                    key,
                    ..of_lines(Some(&got.text), Some(&due.text), &|text| redactor.stand_in(text))
                }
            }
            _ => Difference { key, answer: show(got), model: show(due) },
        }
    });
    if !rows.is_empty() {
        return rows;
    }
    let order = |answer: &Answer| {
        excerpt(&answer.rows().map(|row| id(row, redactor)).collect::<Vec<_>>().join(" "), 60)
    };
    vec![Difference { key: "order".into(), answer: order(answer), model: order(due) }]
}

fn of_texts(answer: &str, due: &str, redactor: &Redactor) -> Vec<Difference> {
    let [answer, due] = [answer, due].map(|text| text.lines().collect::<Vec<_>>());
    let pairs = (0..answer.len().max(due.len()))
        .map(|index| (index, answer.get(index).copied(), due.get(index).copied()));
    let differing = pairs.filter(|(_, got, wanted)| got != wanted);
    bounded(differing, |(index, got, wanted)| Difference {
        key: format!("line {}", index + 1),
        ..of_lines(got, wanted, &|line| redactor.stand_in(line))
    })
}

fn shared_start(left: &str, right: &str) -> usize {
    left.chars().zip(right.chars()).take_while(|(a, b)| a == b).count()
}

/// Shows both from a little before their first difference.
fn of_lines(
    got: Option<&str>,
    wanted: Option<&str>,
    stand_in: &dyn Fn(&str) -> Option<String>,
) -> Difference {
    let shared = got.zip(wanted).map_or(0, |(got, wanted)| shared_start(got, wanted));
    let skipped = if shared > MAX_OUTPUT_LINE / 2 { shared - 12 } else { 0 };
    let show = |line: Option<&str>| {
        line.map_or("nothing".into(), |line| {
            if let Some(stand_in) = stand_in(line) {
                return stand_in;
            }
            let rest: String = line.chars().skip(skipped).take(MAX_OUTPUT_LINE + 1).collect();
            format!("`{}{}`", if skipped > 0 { "..." } else { "" }, excerpt(&rest, MAX_OUTPUT_LINE))
        })
    };
    Difference { key: String::new(), answer: show(got), model: show(wanted) }
}

fn bounded<T>(
    mut all: impl Iterator<Item = T>,
    describe: impl Fn(T) -> Difference,
) -> Vec<Difference> {
    let mut shown: Vec<_> = all.by_ref().take(MAX_ROWS).map(describe).collect();
    if let more @ 1.. = all.count() {
        shown.push(Difference {
            key: "and".into(),
            answer: format!("{more} more"),
            model: String::new(),
        });
    }
    shown
}

/// A row whose text the harness made has an id of the harness's too.
fn id(row: &Found, redactor: &Redactor) -> String {
    let stand_in = redactor.stand_in(&row.text).and(redactor.stand_in(&row.id));
    stand_in.unwrap_or_else(|| excerpt(&redactor.message(&row.id), MAX_TEXT))
}

fn value(row: &Found, redactor: &Redactor) -> String {
    if let Some(stand_in) = redactor.stand_in(&row.text) {
        return stand_in;
    }
    // Generated texts end in a long run of one letter, which says nothing.
    let is_filler =
        |word: &&str| word.len() > 8 && word.bytes().all(|byte| byte == word.as_bytes()[0]);
    let text = match row.text.rsplit_once(' ').filter(|(_, last)| is_filler(last)) {
        Some((start, filler)) => {
            format!("{} {}...", excerpt(start, MAX_TEXT), excerpt(&filler[..1], 1))
        }
        None => excerpt(&row.text, MAX_TEXT),
    };
    // Adding zero turns -0.0, which rounding can give, into 0.0.
    let distance =
        row.distance.map(|distance| format!(" at {:.3}", (distance * 1e3).round() / 1e3 + 0.0));
    format!("\"{text}\"{}", distance.unwrap_or_default())
}

/// An outcome in a few words.
pub fn outline(outcome: &Outcome, redactor: &Redactor) -> String {
    let first_line =
        |text: &str| excerpt(&redactor.message(text.lines().next().unwrap_or_default()), 100);
    match outcome {
        Outcome::Done => String::new(),
        Outcome::Hung => "no answer".into(),
        Outcome::Crashed(message) => first_line(message),
        Outcome::Failed(error) => format!("error {}: {}", error.kind, first_line(&error.message)),
        Outcome::Answered(Answer::Count(count)) => count.to_string(),
        Outcome::Answered(Answer::Fields(fields)) => match fields.len() {
            0..=3 => excerpt(&super::as_json(fields, |_| true, redactor), 60),
            values => plural(values, "value"),
        },
        Outcome::Answered(Answer::Output(text)) => match text.lines().count() {
            0 => "no output".into(),
            1 => redactor
                .stand_in(text.trim_end())
                .unwrap_or_else(|| format!("`{}`", excerpt(text.trim_end(), MAX_TEXT))),
            lines => plural(lines, "line"),
        },
        Outcome::Answered(answer) => match answer.rows().count() {
            1 | 2 => {
                let rows = answer
                    .rows()
                    .map(|row| format!("{} {}", id(row, redactor), value(row, redactor)));
                rows.collect::<Vec<_>>().join(", ")
            }
            rows => plural(rows, "row"),
        },
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn values_in_place_of_an_empty_list_are_not_called_nothing() {
        let fields = |leaves: &[(&str, &str)]| {
            leaves.iter().map(|&(key, value)| (key.into(), value.into())).collect()
        };
        let got = fields(&[("/items/0", "1"), ("/items/1", "2"), ("/itemsLeft", "0")]);
        let due = fields(&[("/items", "[]"), ("/itemsLeft", "0")]);
        let lines: Vec<_> =
            of_fields(&got, &due, &Redactor::default()).iter().map(Difference::to_string).collect();
        assert_eq!(lines[0], "  /items: got 2 values, expected `[]`");
        assert_eq!(lines[1], "  /items/0: got `1`, expected nothing");
    }
}
