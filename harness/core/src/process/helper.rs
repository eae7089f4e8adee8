//! A copy of the running program that plays a writer, or looks at locks, in another process.
//!
//! It takes over before `main`, so it works from any binary that links this crate, test binaries
//! included. It ends when its input does, so it cannot outlive the harness.

use super::{Actor, CasePaths, Halt, Job, LocalWriter, Segment, Threaded, TurnOptions};
use crate::database::Database;
use crate::error::{Doing, Error, Result};
use crate::workload::{Statements, Workload};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use staleproof_intercept::{Lock, before_main, strongest_lock};
use std::io::{BufRead, BufReader, Write};
use std::os::unix::process::CommandExt;
use std::path::PathBuf;
use std::process::{Child, ChildStdin, ChildStdout, Command, Stdio};
use std::sync::atomic::{AtomicBool, Ordering};

const ROLE: &str = "STALEPROOF_HELPER";

static HOOK_RAN: AtomicBool = AtomicBool::new(false);

before_main!(TAKE_OVER, take_over);

extern "C" fn take_over() {
    HOOK_RAN.store(true, Ordering::Relaxed);
    become_helper(&Statements);
}

/// To be called before `main`, for each workload. It returns unless this process was started as
/// that workload's helper.
pub fn become_helper(workload: &'static dyn Workload) {
    if std::env::var_os(ROLE).is_some_and(|role| role == workload.name()) {
        std::process::exit(i32::from(serve(workload).is_err()));
    }
}

/// Where the hook does not run, a copy of the program would run its `main` instead.
pub fn helper_is_available() -> bool {
    let answers = || Helper::spawn(Halt::default())?.strongest_lock("/dev/null".into());
    HOOK_RAN.load(Ordering::Relaxed) && answers().is_ok()
}

#[derive(Serialize, Deserialize)]
enum Order {
    Become(Database),
    Start(Job, CasePaths, TurnOptions),
    Resume(TurnOptions),
    Probe(PathBuf),
}

fn serve(workload: &'static dyn Workload) -> std::result::Result<(), Box<dyn std::error::Error>> {
    let mut writer = None;
    for line in std::io::stdin().lines() {
        let reply = match (serde_json::from_str(&line?)?, &mut writer) {
            (Order::Become(database), _) => {
                let local = LocalWriter::new(database, workload, Halt::default());
                writer = Some(Threaded::new(local, false, Halt::default())?);
                continue;
            }
            (Order::Probe(path), _) => serde_json::to_string(&strongest_lock(&path)?)?,
            (Order::Start(job, paths, turn_options), Some(writer)) => {
                serde_json::to_string(&writer.start(job, &paths, turn_options)?)?
            }
            (Order::Resume(turn_options), Some(writer)) => {
                serde_json::to_string(&writer.resume(turn_options)?)?
            }
            (_, None) => break,
        };
        std::io::stdout().write_all((reply + "\n").as_bytes())?;
    }
    Ok(())
}

pub struct Helper {
    child: Child,
    input: ChildStdin,
    output: BufReader<ChildStdout>,
    halt: Halt,
}

impl Helper {
    pub fn spawn(halt: Halt) -> Result<Self> {
        Helper::playing(&Statements, halt)
    }

    fn playing(workload: &dyn Workload, halt: Halt) -> Result<Self> {
        // On Linux this name still works after a rebuild has replaced the file.
        let program = if cfg!(target_os = "linux") {
            PathBuf::from("/proc/self/exe")
        } else {
            std::env::current_exe().doing("find", "this program")?
        };
        let mut command = Command::new(&program);
        command
            .env(ROLE, workload.name())
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .process_group(0);
        let mut child = command.spawn().doing("start", &program)?;
        let (input, output) = child.stdin.take().zip(child.stdout.take()).expect("both are piped");
        Ok(Helper { child, input, output: BufReader::new(output), halt })
    }

    pub fn writer(database: &Database, workload: &dyn Workload, halt: Halt) -> Result<Self> {
        let mut helper = Helper::playing(workload, halt)?;
        helper.send(&Order::Become(database.clone()))?;
        Ok(helper)
    }

    /// The strongest lock that any process holds on the file.
    pub fn strongest_lock(&mut self, path: PathBuf) -> Result<Lock> {
        self.ask(&Order::Probe(path))
    }

    fn send(&mut self, order: &Order) -> Result<()> {
        let line = serde_json::to_string(order).map_err(lost)? + "\n";
        self.input.write_all(line.as_bytes()).map_err(lost)
    }

    fn ask<T: DeserializeOwned>(&mut self, order: &Order) -> Result<T> {
        self.send(order)?;
        while !super::await_ready(self.output.get_ref(), rustix::event::PollFlags::IN) {
            if self.halt.is_set() {
                return Err(lost("the run was stopped"));
            }
        }
        let mut line = String::new();
        self.output.read_line(&mut line).map_err(lost)?;
        serde_json::from_str(&line).map_err(lost)
    }
}

fn lost(error: impl std::fmt::Display) -> Error {
    Error::Inconclusive(format!("the harness's helper process stopped answering: {error}"))
}

impl Actor for Helper {
    fn start(&mut self, job: Job, paths: &CasePaths, turn_options: TurnOptions) -> Result<Segment> {
        self.ask(&Order::Start(job, paths.clone(), turn_options))
    }

    fn resume(&mut self, turn_options: TurnOptions) -> Result<Segment> {
        self.ask(&Order::Resume(turn_options))
    }
}

impl Drop for Helper {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}
