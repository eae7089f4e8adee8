//! Reads the scenario format.

use super::file::FORMAT;
use super::tokens::{Parsed, Tokens};
use super::{Scenario, Symptom, Vocabulary};
use crate::catalogue;
use crate::schedule::{
    Action, Edit, FILES, OPS, Point, ProcessId, Slot, Start, Step, Until, WriterStep,
};
use staleproof_intercept::{Event, Role};
use staleproof_model::{Argument, Parameter, Read, Request, Verb};

const MAX_STEPS: usize = 10_000;
pub const MAX_ROWS: usize = 100_000;
const MAX_WIDTH: usize = 100_000;
const MAX_TEXT_BYTES: usize = 64 << 20;
const MAX_WRITE_NUMBER: usize = 999_999;
const MAX_ACTORS: u8 = 9;

const HEADERS: [&str; 7] =
    ["staleproof", "backend", "expect", "finding", "accept", "origin", "start"];
const READER_STEPS: [&str; 16] = [
    "kill", "crash", "settle", "fail", "query", "open", "count", "get", "scan", "nearest", "run",
    "write", "close", "reuse", "inspect", "resume",
];
const WRITER_STEPS: [&str; 12] = [
    "lock",
    "crash",
    "write",
    "open",
    "commit",
    "spill",
    "rollback",
    "checkpoint",
    "vacuum",
    "close",
    "kill",
    "resume",
];
const FACTS: [&str; 6] = ["count", "rows", "top", "text", "distance", "error"];

pub fn scenario(text: &str, vocabulary: &Vocabulary) -> Parsed<Scenario> {
    let mut scenario = Scenario::default();
    let text = text.trim_start_matches('\u{feff}');
    let mut grown = 0;
    for (index, line) in text.lines().flat_map(|line| line.split('\r')).enumerate() {
        let tokens = &mut Tokens::new(line, index + 1);
        if tokens.at_end() {
            continue;
        }
        match HEADERS.into_iter().find(|header| tokens.keyword(header)) {
            Some(name) => header(name, tokens, &mut scenario)?,
            None => {
                let mut step = step(tokens, vocabulary)?;
                for edit in step.action.edits_mut().into_iter().flatten() {
                    grown += if let Edit::Grow(count) | Edit::Named { times: count, .. } = edit {
                        *count
                    } else {
                        0
                    };
                }
                scenario.schedule.steps.push(step);
            }
        }
        if !tokens.at_end() {
            return Err(tokens.mistake(r#"the line should end here; text goes in "straight quotes", and a comment starts with #."#));
        }
        let (start, steps) = (scenario.schedule.start, scenario.schedule.steps.len());
        let rows = start.rows + grown;
        if steps > MAX_STEPS || rows > MAX_ROWS || rows * start.width > MAX_TEXT_BYTES {
            return Err(Tokens::new(line, index + 1).mistake(format!(
                "a scenario may hold {MAX_STEPS} steps, {MAX_ROWS} rows and 64 MiB of text; split this one"
            )));
        }
    }
    if scenario.schedule.steps.is_empty() {
        return Err(Tokens::new("", 1).mistake("there is no step; begin with `r1 open`"));
    }
    Ok(scenario)
}

fn header(name: &str, tokens: &mut Tokens, scenario: &mut Scenario) -> Parsed<()> {
    match name {
        "staleproof" => {
            let newer =
                tokens.mistake("this format is newer than this release; upgrade staleproof");
            if tokens.number(1..=9999)? > FORMAT {
                return Err(newer);
            }
        }
        "backend" => scenario.backend = Some(tokens.text("a backend's name")?),
        "expect" => scenario.expect = Some(tokens.variant("a kind of finding")?),
        "finding" => {
            let kind = tokens.variant("a kind of finding")?;
            let request = Some(tokens.text("a read's name")?).filter(|name| name != "-");
            scenario.finding = Some(Symptom { kind, request, detail: tokens.text("the detail")? });
        }
        "accept" => {
            scenario.accept = Some(tokens.text("the reason")?);
            scenario.whole_cause = tokens.keyword("whole-cause");
        }
        "origin" => scenario.origin.push((tokens.text("a name")?, tokens.text("a value")?)),
        _ if !scenario.schedule.steps.is_empty() => {
            return Err(tokens.mistake("move `start` above the first step"));
        }
        _ => start(tokens, &mut scenario.schedule.start)?,
    }
    Ok(())
}

fn start(tokens: &mut Tokens, start: &mut Start) -> Parsed<()> {
    let options = [
        "rows",
        "width",
        "rollback-journal",
        "path",
        "read-only-dir",
        "writers-apart",
        "old-writer",
        "new-writer",
        "aged",
        "silent-commits",
        "first",
    ];
    while !tokens.at_end() {
        match tokens.one_of("an option of `start`", &options)? {
            "rows" => start.rows = tokens.number(0..=MAX_ROWS)?,
            "width" => start.width = tokens.number(1..=MAX_WIDTH)?,
            "rollback-journal" => start.rollback_journal = true,
            "path" => start.path = Some(tokens.variant("a kind of path")?),
            "read-only-dir" => start.read_only = true,
            "old-writer" => start.old_writer = Some(true),
            "new-writer" => start.old_writer = Some(false),
            "first" => start.first = true,
            "aged" => start.aged = true,
            "silent-commits" => start.silent_commits = true,
            _ => start.writers_in_children = true,
        }
    }
    Ok(())
}

fn step(tokens: &mut Tokens, vocabulary: &Vocabulary) -> Parsed<Step> {
    let action = if tokens.keyword("files") {
        let steps: Vec<_> = catalogue::file_edits().map(|edit| (edit.step, edit.step.0)).collect();
        Action::Files(tokens.choice("a file step", &steps)?)
    } else if tokens.keyword("clock") {
        tokens.symbol("+");
        let span = crate::text::parse_span(tokens.peek()).map_err(|problem| {
            tokens.mistake(format!("write a time such as +5s or +1h30m here; {problem}"))
        })?;
        tokens.text("a time")?;
        Action::Clock(span)
    } else if tokens.keyword("stat") {
        Action::Stat(tokens.variant("a stat step")?)
    } else {
        let mut actors = (1..=MAX_ACTORS)
            .flat_map(|number| [ProcessId::Reader(number), ProcessId::Writer(number)]);
        match actors.find(|process| tokens.keyword(&process.to_string())) {
            Some(ProcessId::Writer(number)) => writer_step(number, tokens)?,
            Some(reader) => reader_step(reader.number(), tokens, vocabulary)?,
            None => {
                let choices = [&["r1", "w1", "files", "stat", "clock"][..], &HEADERS].concat();
                return Err(tokens.unknown("an actor (r1 to r9, w1 to w9) or a header", &choices));
            }
        }
    };
    let mut step = Step::from(action);
    if step.action.can_pause() && tokens.keyword("until") {
        step.until = Some(until(tokens)?);
    }
    if tokens.symbol("=>") {
        step.expect = separated(tokens, |tokens| {
            Ok((
                tokens.one_of("a fact", &[&FACTS[..], vocabulary.facts].concat())?.into(),
                tokens.text("its value")?,
            ))
        })?;
    }
    Ok(step)
}

fn separated<T>(tokens: &mut Tokens, item: impl Fn(&mut Tokens) -> Parsed<T>) -> Parsed<Vec<T>> {
    let mut items = vec![item(tokens)?];
    while tokens.symbol(",") {
        items.push(item(tokens)?);
    }
    Ok(items)
}

fn until(tokens: &mut Tokens) -> Parsed<Until> {
    if tokens.keyword("any") {
        return Ok(Until::Any(occurrence(tokens)?));
    }
    if tokens.keyword("write-lock") {
        return Ok(Until::WriteLock(occurrence(tokens)?));
    }
    let op = tokens.choice("a file operation", &OPS)?;
    let role = if op.has_file() { tokens.choice("a file", &FILES)? } else { Role::Db };
    Ok(Until::Point(Point { event: Event { op, role }, occurrence: occurrence(tokens)? }))
}

fn occurrence(tokens: &mut Tokens) -> Parsed<u32> {
    if !tokens.symbol("#") {
        return Err(tokens.mistake("say which occurrence, as in `stat wal #1`"));
    }
    Ok(tokens.number(1..=u32::MAX as usize)? as u32)
}

fn reader_step(number: u8, tokens: &mut Tokens, vocabulary: &Vocabulary) -> Parsed<Action> {
    let one_or =
        |tokens: &mut Tokens| if tokens.at_number() { tokens.number(1..=MAX_ROWS) } else { Ok(1) };
    if let Some(verb) = vocabulary.reads.iter().find(|verb| tokens.keyword(verb.name())) {
        return Ok(Action::read(number, own_read(*verb, tokens)?));
    }
    let choices: Vec<_> =
        READER_STEPS.into_iter().chain(vocabulary.reads.iter().map(|verb| verb.name())).collect();
    let read = match tokens.one_of("a reader's step", &choices)? {
        "open" => return Ok(Action::Reader(number, Request::Open)),
        "close" => return Ok(Action::Reader(number, Request::Close)),
        "write" if is_at_step_end(tokens) => {
            return Ok(Action::Reader(number, Request::ForbiddenWrite));
        }
        "write" => {
            let name = tokens.text("a write's name")?;
            return Ok(Action::write_in(ProcessId::Reader(number), &name, write_number(tokens)?));
        }
        "query" => Read::Query(crate::text::intern(&tokens.text("a query's name or number")?)),
        "reuse" => return Ok(Action::Reader(number, Request::UseAfterClose)),
        "inspect" => return Ok(Action::Inspect(number)),
        "resume" if tokens.keyword("second") => {
            return Ok(Action::Resume(ProcessId::Reader(number).slot(Slot::Second)));
        }
        "resume" => return Ok(Action::resume(ProcessId::Reader(number))),
        "kill" => return Ok(Action::Kill(ProcessId::Reader(number))),
        "crash" => return Ok(Action::Crash(ProcessId::Reader(number))),
        "settle" => return Ok(Action::Settle(number)),
        "fail" => return Ok(Action::Fail(number)),
        "count" => Read::Count,
        "scan" => Read::Scan,
        "get" => Read::Get(ids(tokens)?),
        "nearest" => Read::Nearest { vector: tokens.vector()?, k: one_or(tokens)? },
        _ => Read::Run(one_or(tokens)? - 1),
    };
    Ok(Action::read(number, read))
}

fn own_read(verb: Verb, tokens: &mut Tokens) -> Parsed<Read> {
    let mut arguments = Vec::new();
    for parameter in verb.0.parameters {
        arguments.push(match parameter {
            Parameter::Keyword(word) => {
                Argument::Word(tokens.one_of("the next word", &[word])?.into())
            }
            Parameter::Number(highest) => Argument::Number(tokens.number(0..=*highest)?),
            Parameter::Count if tokens.at_number() => {
                Argument::Number(tokens.number(1..=MAX_ROWS)?)
            }
            Parameter::Count => Argument::Number(1),
            Parameter::Word => Argument::Word(tokens.text("a word")?),
            Parameter::Vectors => Argument::Vector(tokens.vector()?),
        });
        while matches!(parameter, Parameter::Vectors) && tokens.at("[") {
            arguments.push(Argument::Vector(tokens.vector()?));
        }
    }
    Ok(Read::Own(verb, arguments))
}

fn is_at_step_end(tokens: &Tokens) -> bool {
    tokens.at_end() || tokens.at("=>") || tokens.peek().eq_ignore_ascii_case("until")
}

fn named(tokens: &mut Tokens) -> Parsed<Vec<Edit>> {
    let name = tokens.text("a write's name")?;
    let times = if tokens.keyword("times") { tokens.number(1..=MAX_ROWS)? } else { 1 };
    Ok(vec![Edit::Named { name, times, number: write_number(tokens)? }])
}

fn write_number(tokens: &mut Tokens) -> Parsed<Option<usize>> {
    tokens.keyword("n").then(|| tokens.number(1..=MAX_WRITE_NUMBER)).transpose()
}

/// Distinct, as the protocol promises.
fn ids(tokens: &mut Tokens) -> Parsed<Vec<String>> {
    if tokens.keyword("all") {
        return Ok(Vec::new());
    }
    let mut ids = vec![tokens.text("an id, or `all`,")?];
    while !is_at_step_end(tokens) {
        tokens.symbol(",");
        ids.push(tokens.text("an id")?);
    }
    let mut seen = std::collections::HashSet::new();
    ids.retain(|id| seen.insert(id.clone()));
    Ok(ids)
}

fn writer_step(number: u8, tokens: &mut Tokens) -> Parsed<Action> {
    let step = match tokens.one_of("a writer's step", &WRITER_STEPS)? {
        "kill" => return Ok(Action::kill_writer(number)),
        "crash" => return Ok(Action::Crash(ProcessId::Writer(number))),
        "resume" => return Ok(Action::resume(ProcessId::Writer(number))),
        "open" => WriterStep::Open { exclusive: tokens.keyword("exclusive") },
        "commit" => {
            WriterStep::Commit { bare: tokens.keyword("bare"), edits: separated(tokens, edit)? }
        }
        "write" => WriterStep::Commit { edits: named(tokens)?, bare: false },
        "spill" if tokens.keyword("write") => WriterStep::Spill(named(tokens)?),
        "spill" => WriterStep::Spill(separated(tokens, edit)?),
        "lock" => WriterStep::Lock,
        "rollback" => WriterStep::Rollback,
        "checkpoint" => WriterStep::Checkpoint(tokens.variant("a checkpoint mode")?),
        "vacuum" => WriterStep::Vacuum,
        _ => WriterStep::Close,
    };
    Ok(Action::Writer(number, step))
}

fn edit(tokens: &mut Tokens) -> Parsed<Edit> {
    Ok(match tokens.one_of("an edit", &["put", "delete", "rewrite", "grow", "shrink"])? {
        "put" => Edit::Put {
            id: tokens.text("an id")?,
            text: tokens.at("\"").then(|| tokens.text("the text")).transpose()?,
            vector: tokens.at("[").then(|| tokens.vector()).transpose()?,
        },
        "delete" => Edit::Delete(tokens.text("an id")?),
        "rewrite" => Edit::Rewrite,
        "grow" => Edit::Grow(tokens.number(1..=MAX_ROWS)?),
        _ => Edit::Shrink(tokens.number(1..=MAX_ROWS)?),
    })
}
