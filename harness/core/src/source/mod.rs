//! Where in its own source a reader is.
//!
//! A finding's scenario runs once more, with a [`Sampler`] that takes the reader's stack at a few
//! chosen operations. Nothing here is loaded in a run that is judged.

mod dump;
mod helper;
mod installed;
mod sampler;

pub use sampler::Sampler;

use installed::{ProgramNames, is_installed};
use serde::{Deserialize, Serialize};
use std::path::{Path, PathBuf};

const LINES_AROUND: usize = 2;
const MAX_FRAMES: usize = 6;
const MAX_LINE: usize = 160;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Frame {
    pub path: PathBuf,
    /// As the user would type it where the run began.
    pub file: String,
    pub line: usize,
    pub function: String,
    /// The line and its neighbours, each after its number.
    pub source: Vec<(usize, String)>,
}

/// A reader at one file operation.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Stack {
    /// The user's own, innermost first. There is at least one.
    pub frames: Vec<Frame>,
    /// The statement that it began last.
    pub sql: Option<String>,
    /// It has run BEGIN, and nothing to end that.
    pub in_transaction: bool,
}

impl Frame {
    pub fn text(&self) -> Option<&str> {
        self.source.iter().find(|(number, _)| *number == self.line).map(|(_, text)| &**text)
    }

    pub fn is_at(&self, other: &Frame) -> bool {
        (&self.path, self.line) == (&other.path, other.line)
    }

    pub fn is_in_function_of(&self, other: &Frame) -> bool {
        (&self.path, &self.function) == (&other.path, &other.function)
    }

    fn read(path: PathBuf, line: usize, function: &str, folder: &Path) -> Frame {
        let text = crate::input::read_text(&path).unwrap_or_default();
        let near = (1..)
            .zip(text.trim_start_matches('\u{feff}').lines())
            .filter(|(number, _)| line.abs_diff(*number) <= LINES_AROUND);
        let source = near
            .map(|(number, text)| {
                (number, crate::text::excerpt(&text.replace('\t', "    "), MAX_LINE))
            })
            .collect();
        let bases = [std::env::current_dir().unwrap_or_default(), folder.into()];
        let short = bases
            .iter()
            .filter(|base| base.parent().is_some())
            .find_map(|base| path.strip_prefix(base).ok())
            .unwrap_or(&path);
        let (file, function) = (
            crate::text::excerpt(&short.to_string_lossy(), 500),
            crate::text::excerpt(function, 100),
        );
        Frame { path, file, line, function, source }
    }
}

impl std::fmt::Display for Frame {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{}:{}", self.file, self.line)?;
        if self.function.is_empty() { Ok(()) } else { write!(f, ", in {}", self.function) }
    }
}

impl Stack {
    /// Leaves out the innermost functions that only pass on their caller's statement.
    pub fn skip_helpers(&mut self) {
        while self.frames.len() > 1
            && helper::is_one_line_helper(&self.frames[0].source, self.frames[0].line)
        {
            self.frames.remove(0);
        }
    }

    /// Installed packages are folded away, unless they are `listed` or the program is one itself.
    fn of(
        dump: dump::Dump,
        folder: &Path,
        listed: &[PathBuf],
        program: &ProgramNames,
    ) -> Option<Stack> {
        let real = dump
            .frames
            .iter()
            .filter_map(|frame| Some((folder.join(&frame.path).canonicalize().ok()?, frame)));
        let (own, installed): (Vec<_>, Vec<_>) =
            real.partition(|(path, _)| listed.contains(path) || !is_installed(path));
        let is_launcher = |(path, _): &(PathBuf, _)| {
            path.extension().is_none() && path.parent().is_some_and(|it| it.ends_with("bin"))
        };
        let mut kept = own;
        if kept.iter().all(is_launcher) && !installed.is_empty() {
            kept = installed;
            if kept.iter().any(|(path, _)| program.include(path)) {
                kept.retain(|(path, _)| program.include(path));
            }
        }
        let frames = kept
            .into_iter()
            .take(MAX_FRAMES)
            .map(|(path, frame)| Frame::read(path, frame.line, &frame.function, folder));
        Some(Stack { frames: frames.collect(), sql: dump.sql, in_transaction: dump.in_transaction })
            .filter(|stack| !stack.frames.is_empty())
    }
}
