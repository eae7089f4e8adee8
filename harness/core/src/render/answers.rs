//! A wrong answer beside those that the read was allowed to give.

use crate::answers::as_json;
use crate::run::Run;
use crate::text::excerpt;
use staleproof_model::{Answer, Outcome, Tick};
use std::collections::{BTreeMap, BTreeSet};

/// Of a longer answer only the parts that differ are shown, and only so many.
const MAX_WHOLE_LEAVES: usize = 12;
const MAX_DIFFERING_LEAVES: usize = 4;
const MAX_LINE: usize = 240;

type Fields = BTreeMap<String, String>;

fn fields(outcome: &Outcome) -> Option<&Fields> {
    if let Outcome::Answered(Answer::Fields(fields)) = outcome { Some(fields) } else { None }
}

/// Empty unless the call that returned then gave a wrong answer in JSON.
pub fn beside_allowed(run: &Run, at: Tick) -> Vec<String> {
    let got = run.call(at).and_then(|call| fields(&call.outcome));
    let (Some(got), Some(allowed)) = (got, run.due_outputs.get(&at)) else { return Vec::new() };
    let mut rows = vec![("It returned:".to_owned(), got)];
    for (state, outcome) in allowed {
        rows.extend(fields(outcome).map(|due| (format!("State {state} gives:"), due)));
    }
    if rows.len() == 1 {
        return Vec::new();
    }
    let mut differing = BTreeSet::new();
    for (_, due) in &rows[1..] {
        let pointers: BTreeSet<_> = got.keys().chain(due.keys()).collect();
        let differs = pointers.into_iter().filter(|it| got.get(*it) != due.get(*it));
        differing.extend(differs.map(String::as_str).take(MAX_DIFFERING_LEAVES));
    }
    let is_short = rows.iter().all(|(_, answer)| answer.len() <= MAX_WHOLE_LEAVES);
    let width = rows.iter().map(|(title, _)| title.len()).max().unwrap_or(0);
    let line = |(title, answer): &(String, &Fields)| {
        let json =
            as_json(answer, |pointer| is_short || differing.contains(pointer), &run.redactor);
        format!("{title:width$} {}", excerpt(&json, MAX_LINE))
    };
    rows.iter().map(line).collect()
}
