//! Reads the sampler's log: our marks, the agents' lines, and stacks as each runtime prints them.

use crate::text::pattern;
use regex::{Captures, Regex};
use std::sync::LazyLock;

pub const REACHED: &str = "@reached";
pub const PASSES: &str = "@passes";
/// A stack follows, and holds until the matching `@returned`.
pub const CALL: &str = "@call";
/// The id of the task that has reached the operation follows.
pub const TASK: &str = "@task ";
/// The id of that task's process follows.
pub const PROCESS: &str = "@process ";
/// The id of the thread that has written the next entry follows.
const AUTHOR: &str = "@by ";
/// A task's id follows, and then the stack of whoever has given it its present work.
const HANDED: &str = "@handed ";
const RETURNED: &str = "@returned";
const SQL: &str = "@sql ";
/// Python's standard library lies in this folder.
const STANDARD: &str = "@standard ";

#[derive(Debug, PartialEq)]
pub struct RawFrame {
    pub path: String,
    pub line: usize,
    pub function: String,
}

#[derive(Debug, PartialEq)]
pub struct Dump {
    /// Innermost first.
    pub frames: Vec<RawFrame>,
    pub sql: Option<String>,
    pub in_transaction: bool,
}

static PYTHON: LazyLock<Regex> = LazyLock::new(|| {
    pattern(r#"(?m)^  File "(?<path>.+)", line (?<line>\d+) in (?<function>.+)$"#)
});
static V8: LazyLock<Regex> = LazyLock::new(|| {
    pattern(r"(?m)^    at (?:async )?(?:(?<function>[^/\n]+?) \()?(?<path>.+):(?<line>\d+):\d+\)?$")
});
static RUST: LazyLock<Regex> = LazyLock::new(|| {
    pattern(r"(?m)^ +\d+: (?<function>.+)\n +at (?<path>.+?):(?<line>\d+)(?::\d+)?$")
});
static GO: LazyLock<Regex> =
    LazyLock::new(|| pattern(r"(?m)^(?<function>\S+)\([^()\n]*\)\n\t(?<path>.+):(?<line>\d+)\b"));
static TRANSACTION: LazyLock<Regex> =
    LazyLock::new(|| pattern(r"(?mi)^@sql (?:(?<begin>begin)|commit|end|rollback)\b"));
static WRITE: LazyLock<Regex> =
    LazyLock::new(|| pattern(r"(?i)^(insert|update|delete|replace|create|alter|drop)\b"));
static ENDING: LazyLock<Regex> = LazyLock::new(|| pattern(r"(?i)^(commit|end|rollback)\b"));
static ESCAPE: LazyLock<Regex> =
    LazyLock::new(|| pattern(r"\\(?:x[0-9a-f]{2}|u[0-9a-f]{4}|U[0-9a-f]{8})"));

fn frames(text: &str, pattern: &Regex) -> Vec<RawFrame> {
    let frame = |found: Captures| {
        let function = found.name("function").map_or("", |name| name.as_str());
        Some(RawFrame {
            path: found["path"].into(),
            line: found["line"].parse().ok()?,
            function: function.into(),
        })
    };
    pattern.captures_iter(text).filter_map(frame).collect()
}

/// Python's fault handler writes only ASCII.
fn unescaped(text: &str) -> String {
    let letter = |found: &Captures| {
        u32::from_str_radix(&found[0][2..], 16)
            .ok()
            .and_then(char::from_u32)
            .map(String::from)
            .unwrap_or_default()
    };
    ESCAPE.replace_all(text, letter).into()
}

/// The innermost call that has not returned.
fn open_call(log: &str) -> Option<&str> {
    let mut calls = Vec::new();
    for entry in log.split("\n@") {
        match entry.lines().next() {
            Some(word) if word == &CALL[1..] => calls.push(entry),
            Some(word) if word == &RETURNED[1..] => drop(calls.pop()),
            _ => {}
        }
    }
    calls.pop()
}

/// Without the entries that other threads have written.
fn written_by(log: &str, is_chosen: impl Fn(&str) -> bool) -> String {
    let (mut kept, mut is_foreign) = (Vec::new(), false);
    for entry in log.split("\n@") {
        if let Some(thread) = entry.strip_prefix(&AUTHOR[1..]) {
            is_foreign = !is_chosen(thread);
        } else if !std::mem::take(&mut is_foreign) {
            kept.push(entry);
        }
    }
    kept.join("\n@")
}

fn statements(log: &str) -> impl DoubleEndedIterator<Item = &str> {
    log.lines().filter_map(|line| line.strip_prefix(SQL))
}

/// The last statement before the operation. A BEGIN says little, so it comes with the first that writes after it.
fn statement(before: &str, after: &str) -> Option<String> {
    let last = statements(before).next_back()?;
    let mut transaction = statements(after).take_while(|sql| !ENDING.is_match(sql));
    let write = transaction
        .find(|sql| WRITE.is_match(sql))
        .filter(|_| last.to_uppercase().starts_with("BEGIN"));
    let sql = write.map_or(last.into(), |write| format!("{}; {write}", last.trim_end_matches(';')));
    Some(crate::text::excerpt(&sql, 200))
}

pub fn parse(log: &str, sample: usize) -> Option<Dump> {
    let (before, after) = log.split_once(&format!("\n{REACHED} {sample}\n"))?;
    let last = |word| before.lines().rev().find_map(|line| line.strip_prefix(word));
    let signalled = after
        .split_once(&format!("\n{PASSES} {sample}\n"))
        .and_then(|(_, rest)| rest.split(REACHED).next()?.split(PASSES).next());
    let entries = signalled.unwrap_or_default().split("\n@");
    let signalled: Vec<_> = entries.filter(|entry| !entry.starts_with(&HANDED[1..])).collect();
    let mut found = frames(&unescaped(&signalled.join("\n")), &PYTHON);
    if !found.is_empty()
        && let Some(task) = last(TASK)
        && let Some((_, rest)) = before.rsplit_once(&format!("\n{HANDED}{task}\n"))
    {
        found.extend(frames(rest.split("\n@").next().unwrap_or_default(), &PYTHON));
    }
    let is_standard = |frame: &RawFrame| {
        let inside = last(STANDARD).and_then(|folder| frame.path.strip_prefix(folder));
        inside.is_some_and(|rest| !rest.contains("-packages/"))
    };
    found.retain(|frame| !is_standard(frame));
    let of_main_thread =
        |log| written_by(log, |thread| last(PROCESS).is_none_or(|main| main == thread));
    let of_thread = |log| written_by(log, |thread| last(TASK).is_none_or(|own| own == thread));
    // A pool of threads may run the statements that the main thread has logged.
    let (before, after) = match of_thread(before) {
        own if statements(&own).next().is_some() => (own, of_thread(after)),
        _ => (of_main_thread(before), of_main_thread(after)),
    };
    if found.is_empty() {
        let call = open_call(&before)?;
        found = frames(call, &V8);
        for frame in &mut found {
            if let Some(url) = frame.path.strip_prefix("file://") {
                frame.path = percent_encoding::percent_decode_str(url).decode_utf8_lossy().into();
            }
        }
        let is_ours = |frame: &RawFrame| {
            ["staleproof_core::", "staleproof_intercept::"]
                .iter()
                .any(|name| frame.function.trim_start_matches('<').starts_with(name))
        };
        found.extend(frames(call, &RUST).into_iter().filter(|frame| !is_ours(frame)));
    }
    let in_transaction = TRANSACTION
        .captures_iter(&before)
        .last()
        .is_some_and(|found| found.name("begin").is_some());
    Some(Dump { frames: found, in_transaction, sql: statement(&before, &after) })
}

/// The goroutine that got the signal comes first, after the scheduler's own.
pub fn parse_go(errors: &str) -> Option<Dump> {
    let dump = errors.split_once("SIGQUIT: quit")?.1;
    let mut found =
        frames(dump.split("\ngoroutine ").skip(1).find(|stack| !stack.starts_with("0 "))?, &GO);
    let standard = found.iter().find_map(|frame| {
        Some(
            frame
                .path
                .split_once("/src/runtime/")
                .or(frame.path.split_once("/src/syscall/"))?
                .0
                .to_owned()
                + "/src/",
        )
    })?;
    found.retain(|frame| !frame.path.starts_with(&standard) && !frame.path.contains("/pkg/mod/"));
    Some(Dump { frames: found, sql: None, in_transaction: false })
}

#[cfg(test)]
mod tests {
    use super::*;

    fn told(log: &str, sample: usize) -> Vec<String> {
        let frames = parse(log, sample).map(|dump| dump.frames).unwrap_or_default();
        frames
            .iter()
            .map(|frame| format!("{} {} {}", frame.path, frame.line, frame.function))
            .collect()
    }

    #[test]
    fn pythons_stack_follows_its_own_operation_and_leaves_out_the_standard_library() {
        let log = "@standard /py/\n@sql SELECT 1\n@reached 0\n@sql SELECT 2\n@reached 1\n\n@passes 1\n\n@passes 0\n\
            Stack (most recent call first):\n  File \"/py/shutil.py\", line 9 in copy\n  File \"/caf\\xe9/a.py\", line 4 in scan\n";
        assert_eq!((told(log, 0), told(log, 1)), (vec!["/café/a.py 4 scan".into()], vec![]));
        assert_eq!(parse(log, 0).unwrap().sql.unwrap(), "SELECT 1");
    }

    #[test]
    fn a_thread_that_took_its_work_from_a_queue_is_called_by_whoever_put_it_there() {
        let log = "\n@handed 7\n  File \"/a.py\", line 1 in old\n\n@handed 7\n  File \"/a.py\", line 2 in new\n\n@handed 8\n  \
            File \"/a.py\", line 3 in other\n\n@task 7\n@reached 0\n\n@passes 0\n  File \"/library.py\", line 9 in run\n\n@handed 7\n  File \"/a.py\", line 4 in later\n@end\n";
        assert_eq!(told(log, 0), ["/library.py 9 run", "/a.py 2 new"]);
    }

    #[test]
    fn the_sql_is_that_of_the_same_thread_and_a_begin_comes_with_its_write() {
        let log = "\n@by 2\n@sql BEGIN IMMEDIATE\n\n@by 3\n@sql COMMIT\n\n@process 1\n@task 2\n@reached 0\n\n@passes 0\n  \
            File \"/a.py\", line 4 in add\n\n@by 3\n@sql DELETE FROM b\n\n@by 2\n@sql SELECT 1\n\n@by 2\n@sql UPDATE a SET n = 1\n";
        assert_eq!(parse(log, 0).unwrap().sql.unwrap(), "BEGIN IMMEDIATE; UPDATE a SET n = 1");
    }

    #[test]
    fn a_call_that_has_returned_is_not_blamed() {
        let log = "\n@call\n    at async Db.scan (file:///my%20app/a.mjs:7:3)\n    at /b (old)/c.js:2:1\n@call\n    at f (/d.js:1:1)\n@returned\n@reached 0\n@returned\n@reached 1\n";
        assert_eq!(told(log, 0), ["/my app/a.mjs 7 Db.scan", "/b (old)/c.js 2 "]);
        assert_eq!(told(log, 1), [""; 0]);
    }
}
