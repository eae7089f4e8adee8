//! A run as the command prints it. Whoever prints it takes the colours out where they are unwanted.

use super::replay_line;
use anstyle::AnsiColor;
use staleproof_core::report::{Cause, Results, Verdict, conclusion, coverage, notices};
use staleproof_core::text::{excerpt, inert, plural};
use std::path::PathBuf;

/// The rest are listed by title, so that the first stays within reach.
const CAUSES_IN_FULL: usize = 6;
/// With the seed's line and the verdict's two, a pass then takes five.
const NOTICES: usize = 2;

fn bold(colour: AnsiColor, text: &str) -> String {
    let style = colour.on_default().bold();
    format!("{style}{}{style:#}", inert(text))
}

pub fn cause(cause: &Cause) -> String {
    let text = cause.to_string();
    let (title, rest) = text.split_once('\n').unwrap_or((&text, ""));
    format!("{}\n{rest}", bold(AnsiColor::Red, title))
}

pub fn verdict(verdict: Verdict, text: &str) -> String {
    let colour = match verdict {
        Verdict::Pass => AnsiColor::Green,
        Verdict::Fail => AnsiColor::Red,
        _ => AnsiColor::Yellow,
    };
    bold(colour, text)
}

/// What ran and what did not, in full.
pub fn details(results: &Results) -> String {
    let ran = results.scenarios.iter().filter(|it| !results.explored && it.left_out.is_none());
    let lines = ran.map(|it| {
        format!(
            "{} {}\n",
            if it.failure.is_some() { "FAIL" } else { "ok  " },
            excerpt(&it.name, 200)
        )
    });
    lines.collect::<String>() + &coverage(results)
}

fn brief_notices(results: &Results) -> Vec<String> {
    let mut lines = notices(results);
    let more = lines.len().saturating_sub(NOTICES);
    lines.truncate(NOTICES);
    if more > 0
        && let Some(last) = lines.last_mut()
    {
        *last += &format!(" (--verbose shows {})", plural(more, "more note"));
    }
    lines
}

/// `saved` holds the scenario file of each finding, if they were saved.
pub fn render(results: &Results, saved: &[PathBuf]) -> String {
    let (causes, notices) = (results.causes(), brief_notices(results));
    let verdict = verdict(results.verdict(), &conclusion(results));
    if causes.is_empty() {
        return [notices, vec![verdict]].concat().join("\n");
    }
    let mut parts = vec![[vec![verdict], notices].concat().join("\n")];
    for (place, it) in causes.iter().enumerate() {
        let number = if causes.len() > 1 { format!("{}. ", place + 1) } else { String::new() };
        let location =
            it.locations().first().map(|frame| format!("\n  {frame}")).unwrap_or_default();
        let text = if place < CAUSES_IN_FULL {
            cause(it)
        } else {
            bold(AnsiColor::Red, &it.title()) + &location
        };
        parts.push(format!("{number}{text}{}", replay_line(it, saved, &results.backend)));
    }
    parts.join("\n\n")
}
