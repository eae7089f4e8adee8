//! Writes the scenario format.

use super::{Action, Edit, Schedule, Slot, Start, Step, WriterStep};
use staleproof_model::{Argument, Read, Request};
use std::fmt;
use std::fmt::{Display, Formatter};

pub fn ends_word(letter: char) -> bool {
    letter.is_whitespace()
        || letter.is_control()
        || "\"[],#=\u{201c}\u{201d}\u{feff}".contains(letter)
}

pub fn is_word(text: &str) -> bool {
    !text.is_empty() && !text.contains(ends_word) && !text.starts_with('\'')
}

pub fn quoted(text: &str) -> String {
    // JSON leaves a few controls as they are, and a terminal would obey them.
    let escape = |letter: char| {
        if letter.is_control() { format!("\\u{:04x}", u32::from(letter)) } else { letter.into() }
    };
    serde_json::Value::from(text).to_string().chars().map(escape).collect()
}

/// Bare where that reads back the same.
pub fn word(text: &str) -> String {
    let reserved = ["until", "all"].iter().any(|keyword| text.eq_ignore_ascii_case(keyword));
    if is_word(text) && !reserved { text.into() } else { quoted(text) }
}

fn joined(items: impl IntoIterator<Item = impl ToString>, separator: &str) -> String {
    items.into_iter().map(|item| item.to_string()).collect::<Vec<_>>().join(separator)
}

fn vector(numbers: &[f32]) -> String {
    format!("[{}]", joined(numbers, ", "))
}

fn named_write(name: &str, times: usize, number: Option<usize>) -> String {
    let mut text = format!("write {}", word(name));
    if times > 1 {
        text += &format!(" times {times}");
    }
    if let Some(number) = number {
        text += &format!(" n {number}");
    }
    text
}

impl Display for Edit {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        match self {
            Edit::Put { id, text, vector: at } => {
                let parts =
                    [Some(word(id)), text.as_deref().map(quoted), at.as_deref().map(vector)];
                write!(f, "put {}", joined(parts.into_iter().flatten(), " "))
            }
            Edit::Delete(id) => write!(f, "delete {}", word(id)),
            Edit::Named { name, times, number } => f.write_str(&named_write(name, *times, *number)),
            Edit::Rewrite => f.write_str("rewrite"),
            Edit::Grow(count) => write!(f, "grow {count}"),
            Edit::Shrink(count) => write!(f, "shrink {count}"),
        }
    }
}

impl Display for WriterStep {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        match self {
            WriterStep::Open { exclusive: false } => f.write_str("open"),
            WriterStep::Open { exclusive: true } => f.write_str("open exclusive"),
            WriterStep::Commit { edits, .. } if self.named().is_some() => edits[0].fmt(f),
            WriterStep::Commit { edits, bare: false } => {
                write!(f, "commit {}", joined(edits, ", "))
            }
            WriterStep::Commit { edits, bare: true } => {
                write!(f, "commit bare {}", joined(edits, ", "))
            }
            WriterStep::Spill(edits) => write!(f, "spill {}", joined(edits, ", ")),
            WriterStep::Lock => f.write_str("lock"),
            WriterStep::Rollback => f.write_str("rollback"),
            WriterStep::Checkpoint(mode) => write!(f, "checkpoint {mode}"),
            WriterStep::Vacuum => f.write_str("vacuum"),
            WriterStep::Close => f.write_str("close"),
        }
    }
}

fn read(read: &Read) -> String {
    match read {
        Read::Get(ids) if ids.is_empty() => "get all".into(),
        Read::Get(ids) => format!("get {}", joined(ids.iter().map(|id| word(id)), " ")),
        Read::Nearest { vector: at, k } => format!("nearest {} {k}", vector(at)),
        Read::Own(verb, arguments) => {
            let shown = arguments.iter().map(|argument| match argument {
                Argument::Word(text) => word(text),
                Argument::Number(number) => number.to_string(),
                Argument::Vector(at) => vector(at),
            });
            joined([verb.name().into()].into_iter().chain(shown), " ")
        }
        Read::Query(name) => format!("query {}", word(name)),
        plain => plain.kind().to_string(),
    }
}

impl Action {
    /// The step's two halves: who acts, and what they do.
    pub fn words(&self) -> (String, String) {
        let what = match self {
            Action::Files(step) => return ("files".into(), step.0.into()),
            Action::Stat(times) => return ("stat".into(), times.to_string()),
            Action::Reader(_, Request::Read(asked)) => read(asked),
            Action::Reader(_, Request::NamedWrite { name, serial }) => {
                named_write(name, 1, (*serial > 0).then_some(*serial))
            }
            Action::Reader(_, request) => request.name(),
            Action::Inspect(_) => "inspect".into(),
            Action::Writer(_, step) => step.to_string(),
            Action::Resume(caller) if caller.slot == Slot::Second => "resume second".into(),
            Action::Resume(_) => "resume".into(),
            Action::Kill(_) => "kill".into(),
            Action::Crash(_) => "crash".into(),
            Action::Clock(span) => {
                return ("clock".into(), format!("+{}", crate::text::span(*span)));
            }
            Action::Settle(_) => "settle".into(),
            Action::Fail(_) => "fail".into(),
        };
        (joined(self.process(), ""), what)
    }
}

impl Display for Step {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        let (process, what) = self.action.words();
        write!(f, "{process} {what}")?;
        if let Some(until) = self.until {
            write!(f, " until {until}")?;
        }
        if !self.expect.is_empty() {
            let pairs = self.expect.iter().map(|(name, value)| format!("{name} {}", word(value)));
            write!(f, " => {}", joined(pairs, ", "))?;
        }
        Ok(())
    }
}

impl Display for Start {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        let (size, usual) = ((self.rows, self.width), Start::default());
        let shows_size = !self.first || size != (usual.rows, usual.width);
        f.write_str("start")?;
        let options = [
            self.first.then(|| "first".into()),
            shows_size.then(|| format!("rows {} width {}", self.rows, self.width)),
            self.rollback_journal.then(|| "rollback-journal".into()),
            self.path.map(|path| format!("path {path}")),
            self.read_only.then(|| "read-only-dir".into()),
            self.writers_in_children.then(|| "writers-apart".into()),
            self.old_writer.map(|old| if old { "old-writer" } else { "new-writer" }.into()),
            self.aged.then(|| "aged".into()),
            self.silent_commits.then(|| "silent-commits".into()),
        ];
        options.into_iter().flatten().try_for_each(|option| write!(f, " {option}"))
    }
}

impl Display for Schedule {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        if self.start != Start::default() {
            writeln!(f, "{}", self.start)?;
        }
        self.steps.iter().try_for_each(|step| writeln!(f, "{step}"))
    }
}

/// proptest shows a failing input in this form, which can be saved as a scenario.
impl fmt::Debug for Schedule {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        write!(f, "\n{self}")
    }
}
