//! What a run covered, left out and concluded, in words.

use super::{Results, Verdict};
use crate::catalogue;
use crate::setup::Setup;
use crate::text::{excerpt, plural};
use std::collections::BTreeMap;

const LINE_WIDTH: usize = 100;
const NAMED_SCENARIOS: usize = 3;

/// A list under its title. No item is broken across lines.
fn wrapped(title: &str, items: impl IntoIterator<Item = String>) -> String {
    const NO_BREAK_SPACE: &str = "\u{a0}";
    let items: Vec<_> = items.into_iter().map(|item| item.replace(' ', NO_BREAK_SPACE)).collect();
    if items.is_empty() {
        return format!("{title}:\n");
    }
    let options = textwrap::Options::new(LINE_WIDTH)
        .initial_indent("  ")
        .subsequent_indent("  ")
        .word_splitter(textwrap::WordSplitter::NoHyphenation)
        .break_words(false);
    format!(
        "{title}:\n{}\n",
        textwrap::fill(&items.join(", "), options).replace(NO_BREAK_SPACE, " ")
    )
}

fn counts(title: &str, counts: &BTreeMap<String, u64>) -> String {
    let (reached, missed): (Vec<_>, Vec<_>) = counts.iter().partition(|(_, count)| **count > 0);
    let title = format!("{title}, {} of {}", reached.len(), counts.len());
    let mut text = wrapped(&title, reached.iter().map(|(name, count)| format!("{name} {count}")));
    if !missed.is_empty() {
        text += &wrapped("  missed", missed.iter().map(|(name, _)| name.to_string()));
    }
    text
}

pub fn coverage(results: &Results) -> String {
    let mut text = String::new();
    if results.explored {
        text += &counts("step kinds", &results.step_kinds);
        text += &counts("situations", &results.situations);
    }
    if !results.raced_pairs.is_empty() {
        let pair =
            |[first, second]: &[String; 2]| excerpt(&format!("{first} against {second}"), 200);
        text += &wrapped("writes raced", results.raced_pairs.iter().map(pair));
    }
    if !results.varying.is_empty() {
        text += &wrapped(
            "not compared in races, since it varies by itself",
            results.varying.iter().cloned(),
        );
    }
    for line in &results.starts {
        text += &format!("starts: {line}\n");
    }
    text + &remarks(results).iter().map(|line| format!("{line}\n")).collect::<String>()
}

/// What was run and what was not, a line each.
pub fn remarks(results: &Results) -> Vec<String> {
    let mut lines = Vec::new();
    if !results.scenarios.is_empty() {
        let mut reasons: BTreeMap<&str, Vec<String>> = BTreeMap::new();
        for scenario in &results.scenarios {
            if let Some(reason) = &scenario.left_out {
                reasons.entry(reason).or_default().push(excerpt(&scenario.name, 200));
            }
        }
        let left_out: usize = reasons.values().map(Vec::len).sum();
        lines.push(format!(
            "scenarios: {} run, {left_out} left out",
            results.scenarios.len() - left_out
        ));
        lines.extend(
            reasons
                .into_iter()
                .map(|(reason, names)| wrapped(&format!("  {reason}"), names).trim_end().into()),
        );
    }
    if let Some(sweep) = results.sweep {
        let extent = match (sweep.pauses, sweep.covered == sweep.total) {
            (false, _) => "partial: only the steps between calls",
            (true, true) => "complete at one preemption",
            (true, false) => "partial at one preemption",
        };
        lines.push(format!(
            "sweep: {} of {} cases, {extent}; {} commuting points skipped",
            sweep.covered, sweep.total, sweep.commuting
        ));
        if sweep.preemptions > 1 {
            lines.push(format!(
                "  {} of {} extended to {} preemptions, in {} more cases",
                sweep.extended, sweep.total, sweep.preemptions, sweep.deeper_cases
            ));
        }
    }
    lines.extend(notices(results));
    lines
}

/// What a verdict must be read with, the weightiest first.
pub fn notices(results: &Results) -> Vec<String> {
    let (known, fixed): (Vec<_>, Vec<_>) =
        results.accepted.iter().partition(|known| known.identity.is_some());
    let mut lines: Vec<_> = fixed
        .iter()
        .map(|it| {
            format!(
                "no longer fails: {}; remove its `accept` line to guard the fix",
                excerpt(&it.name, 200)
            )
        })
        .collect();
    lines.extend(results.notes.iter().map(|note| format!("note: {note}")));
    let own = results
        .scenarios
        .iter()
        .filter(|it| !results.explored || std::path::Path::new(&it.name).exists());
    for scenario in own {
        let name = excerpt(&scenario.name, 200);
        lines.extend(
            scenario.left_out.iter().map(|reason| format!("note: {name} was left out: {reason}")),
        );
        lines.extend(scenario.remarks.iter().map(|remark| format!("note: {name}: {remark}")));
    }
    if let Some(missed @ 1..) = results.essentials.map(|essentials| essentials.missed) {
        lines.push(format!(
            "note: {} not reached, since the call took another way than before",
            plural(missed as usize, "window")
        ));
    }
    if results.abandoned > 0 {
        lines.push(format!(
            "note: {} had no verdict, since a call waited for a peer",
            plural(results.abandoned as usize, "case")
        ));
    }
    let at = lines.len().min(fixed.len() + results.notes.len());
    lines.splice(
        at..at,
        known.iter().map(|it| {
            format!("accepted: {}: {}", excerpt(&it.name, 200), excerpt(&it.reason, 200))
        }),
    );
    lines
}

/// "a, b and c"
fn listed(items: &[String]) -> String {
    match items {
        [others @ .., last] if !others.is_empty() => format!("{} and {last}", others.join(", ")),
        _ => items.concat(),
    }
}

pub fn reads(setup: &Setup) -> String {
    listed(&setup.contract.reads.iter().map(ToString::to_string).collect::<Vec<_>>())
}

pub fn tested_against(setup: &Setup) -> String {
    if !setup.has_writes() {
        return format!("the first start held, as {} showed", reads(setup));
    }
    let writes = match (setup.effects.effective.len(), setup.has_rows()) {
        (0, _) => "commits".into(),
        (named, true) => format!("commits, {}", plural(named, "named write")),
        (named, false) => plural(named, "write"),
    };
    let profile = setup.profile();
    let mut changes = vec![writes];
    changes.extend(
        catalogue::entries(&profile)
            .iter()
            .filter_map(|entry| entry.summary(&profile))
            .map(String::from),
    );
    let lag = setup
        .contract
        .stale_for
        .map(|lag| format!(", lagging by at most {}", crate::text::span(lag)));
    format!("{} held against {}{}", reads(setup), listed(&changes), lag.unwrap_or_default())
}

fn own_writes(results: &Results) -> String {
    let mut text = match (results.raced_pairs.len(), results.met_lock.len()) {
        (0, 0) if results.crashed_write => "no pair of the program's own writes was raced".into(),
        (0, 0) => "no write of the program's was tested".into(),
        (0, writes) => format!(
            "{} of the program's held against a peer's lock; no pair was raced",
            plural(writes, "write")
        ),
        (pairs, _) => format!("{} of the program's own writes raced", plural(pairs, "pair")),
    };
    if results.raced_starts {
        text += "; two first starts raced";
    }
    match results.crashes {
        0 => text,
        1 => text + "; it recovered from 1 crash",
        crashes => format!("{text}; it recovered from {crashes} crashes"),
    }
}

/// What a run that passed has tested.
fn passed(results: &Results) -> String {
    let known = results.accepted.iter().filter(|known| known.identity.is_some()).count();
    let despite = if known > 0 {
        format!(", apart from {}", plural(known, "known finding"))
    } else {
        String::new()
    };
    let cases = plural(results.cases as usize, "case");
    let (what, extent) = match (results.essentials, results.sweep) {
        _ if results.shard.1 > 1 => (
            format!(
                "shard {}/{} found nothing; `merge` judges the whole",
                results.shard.0, results.shard.1
            ),
            cases,
        ),
        (Some(it), _) => (
            format!("{}, in {}", results.tested_against, plural(it.windows as usize, "window")),
            format!(
                "{} of {} essentials and {}",
                it.run,
                it.total,
                plural(results.further_cases as usize, "further case")
            ),
        ),
        _ if !results.explored => {
            let ran: Vec<_> = results
                .scenarios
                .iter()
                .filter(|it| it.left_out.is_none())
                .map(|it| excerpt(&it.name, 200))
                .collect();
            (
                format!(
                    "{} held against {}",
                    excerpt(&results.backend, 200),
                    if ran.len() > NAMED_SCENARIOS {
                        plural(ran.len(), "scenario")
                    } else {
                        listed(&ran)
                    }
                ),
                cases,
            )
        }
        (None, Some(sweep)) => {
            let extent =
                if sweep.pauses && sweep.covered == sweep.total { "complete" } else { "partial" };
            (
                format!("{} held against a {extent} sweep", results.reads),
                format!("{} of {} cases", sweep.covered, sweep.total),
            )
        }
        (None, None) => (
            format!(
                "{} held against {}",
                results.reads,
                plural(results.cases as usize, "generated case")
            ),
            plural(results.steps as usize, "step"),
        ),
    };
    let writes = if (results.explored || results.essentials.is_some()) && results.shard.1 <= 1 {
        format!("\n      {}", own_writes(results))
    } else {
        String::new()
    };
    format!("pass: {what}{despite}{writes}\n      {extent}, in {:.0} s", results.seconds.ceil())
}

/// The verdict, with the doubts about it.
pub fn conclusion(results: &Results) -> String {
    let doubts: String =
        results.all_doubts().iter().map(|doubt| format!("{}\n", doubt.trim_end())).collect();
    let fallback: String = results.fallback.iter().map(|reason| format!("; {reason}")).collect();
    let (cases, seed) =
        (plural(results.cases as usize, "case"), format!("; seed {}{fallback}", results.seed));
    match results.verdict() {
        Verdict::Pass => passed(results) + &seed,
        Verdict::Fail => {
            let (causes, findings) = (
                plural(results.causes().len(), "cause"),
                plural(results.findings().len(), "finding"),
            );
            format!("{causes} (fail: {findings} in {cases}{seed})\n{doubts}").trim_end().into()
        }
        verdict => format!("{doubts}{verdict}: no finding in {cases}{seed}"),
    }
}
