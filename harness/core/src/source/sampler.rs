//! Takes stacks at chosen operations, into one log that the harness and the reader both append to.
//!
//! Python and Node load an agent through their environment. Python's prints the stack on a signal,
//! which the tracer sends as the operation returns. Node's prints it on the way into each call
//! that can reach a file. Go prints its stacks on SIGQUIT. In process, the reader's own thread is
//! at hand.

use super::installed::ProgramNames;
use super::{Stack, dump};
use crate::error::{Doing, Result};
use crate::schedule::{CallPoint, Caller, Point};
use crate::temporary::Temporary;
use rustix::process::Signal;
use staleproof_intercept::Task;
use std::ffi::OsString;
use std::fs;
use std::fs::File;
use std::io::{Read, Write};
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::{Mutex, MutexGuard, PoisonError};

const LOG: &str = "stacks";
const NODE_AGENT: &str = "preload.cjs";
/// The type and name of the ELF note that holds a Go program's build id.
const GO_NOTE: &[u8] = b"\x04\0\0\0Go\0\0";
const GO_NOTE_WITHIN: u64 = 32 << 10;
const AGENTS: [(&str, &str); 2] = [
    ("sitecustomize.py", include_str!("sitecustomize.py")),
    (NODE_AGENT, include_str!("preload.cjs")),
];

#[derive(Debug)]
pub struct Sampler {
    folder: PathBuf,
    log: File,
    wanted: Vec<CallPoint>,
    state: Mutex<State>,
}

#[derive(Debug, Default)]
struct State {
    /// The call that has the turn, and the step that began it.
    call: Option<(Caller, usize)>,
    /// Where the reader was started.
    working_folder: PathBuf,
    /// The words that tell which installed package is the program.
    program: ProgramNames,
    errors: Vec<u8>,
}

impl Sampler {
    pub fn new(root: &Temporary, wanted: Vec<CallPoint>) -> Result<Self> {
        let folder = root.new_path();
        let create = || {
            fs::create_dir(&folder)?;
            AGENTS.iter().try_for_each(|(name, text)| fs::write(folder.join(name), text))?;
            File::options().create(true).append(true).open(folder.join(LOG))
        };
        Ok(Sampler {
            log: create().doing("create", &folder)?,
            folder,
            wanted,
            state: Mutex::default(),
        })
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn add_agents(&self, command: &mut Command) {
        self.state().working_folder =
            command.get_current_dir().and_then(|it| it.canonicalize().ok()).unwrap_or_default();
        self.state().program.add(command);
        let require = format!(
            "--enable-source-maps --require {}",
            serde_json::Value::from(self.folder.join(NODE_AGENT).to_string_lossy())
        );
        for (name, ours, separator) in [
            ("PYTHONPATH", self.folder.clone().into(), ":"),
            ("NODE_OPTIONS", OsString::from(require), " "),
        ] {
            let given = command
                .get_envs()
                .find(|(key, _)| *key == name)
                .and_then(|(_, value)| value.map(OsString::from));
            let parts: Vec<_> =
                [ours].into_iter().chain(given.or_else(|| std::env::var_os(name))).collect();
            command.env(name, parts.join(separator.as_ref()));
        }
    }

    pub fn give_turn(&self, caller: Caller, step: usize) {
        self.state().call = Some((caller, step));
    }

    fn mark(&self, word: &str, point: Point, before: impl FnOnce() -> String) -> Option<usize> {
        let call = self.state().call;
        let place = self.wanted.iter().position(|call_point| {
            Some((call_point.caller, call_point.step)) == call && call_point.point == point
        });
        // With no mark there is no location, and the finding stands without one.
        place.filter(|place| {
            (&self.log).write_all(format!("{}\n{word} {place}\n", before()).as_bytes()).is_ok()
        })
    }

    pub fn reached(&self, task: Task, point: Point) {
        self.mark(dump::REACHED, point, || match task {
            Task::OWN => {
                format!("\n{}\n{}", dump::CALL, std::backtrace::Backtrace::force_capture())
            }
            _ => format!(
                "\n{}{}\n{}{}",
                dump::PROCESS,
                process_of(task).unwrap_or_default(),
                dump::TASK,
                task.0
            ),
        });
    }

    /// Returns which sample the operation is, if any.
    pub fn passes(&self, point: Point) -> Option<usize> {
        self.mark(dump::PASSES, point, String::new)
    }

    /// Programs ignore SIGURG unless they ask for it. Go's dump is its end, so it gives one sample.
    pub fn signal(&self, task: Task, sample: usize) -> Option<i32> {
        let mut start = Vec::new();
        File::open(format!("/proc/{}/exe", task.0))
            .ok()?
            .take(GO_NOTE_WITHIN)
            .read_to_end(&mut start)
            .ok()?;
        if start.windows(GO_NOTE.len()).any(|bytes| bytes == GO_NOTE) {
            (sample == 0).then_some(Signal::QUIT.as_raw())
        } else {
            Some(Signal::URG.as_raw())
        }
    }

    /// Takes what the reader writes to stderr.
    pub fn take_stderr(&self, bytes: &[u8]) {
        self.state().errors.extend(bytes);
    }

    /// `listed` are files that count as the user's wherever they lie.
    pub fn stack(&self, call_point: CallPoint, listed: &[PathBuf]) -> Option<Stack> {
        let log = fs::read(self.folder.join(LOG)).ok()?;
        let sample = self.wanted.iter().position(|it| *it == call_point)?;
        let of_go = if sample == 0 {
            dump::parse_go(&String::from_utf8_lossy(&self.state().errors))
        } else {
            None
        };
        let mut dump = of_go.or_else(|| dump::parse(&String::from_utf8_lossy(&log), sample))?;
        dump.frames.retain(|frame| !Path::new(&frame.path).starts_with(&self.folder));
        let state = self.state();
        Stack::of(dump, &state.working_folder, listed, &state.program)
    }
}

fn process_of(task: Task) -> Option<String> {
    let status = fs::read_to_string(format!("/proc/{}/status", task.0)).ok()?;
    status.lines().find_map(|line| Some(line.strip_prefix("Tgid:")?.trim().into()))
}
