//! The application's own commands: the one that makes its database, and those that write to it.

use super::{
    Actor, CasePaths, Exit, Gate, Job, Placeholders, ProcessOptions, Program, Reply, Segment, Stop,
    Supervised, Supervision, TurnOptions, last_lines,
};
use crate::backend::{How, NamedWrite};
use crate::error::Result;
use crate::halt::Halt;
use crate::workload::WriterOutcome;
use std::process::ExitStatus;

fn start(
    program: &Program,
    placeholders: &Placeholders,
    supervision: &Supervision,
    halt: &Halt,
    paths: &CasePaths,
    turn_options: TurnOptions,
) -> Result<Supervised<ExitStatus>> {
    let gate = Gate::new(halt.clone(), None);
    gate.begin(paths, turn_options);
    let listen = |output, exit: Exit, gate: &Gate<ExitStatus>| {
        // Without its output the status still tells.
        let _ = exit.log.follow(output);
        gate.finish(exit.wait());
    };
    Ok(Supervised::spawn(program, placeholders, supervision, gate, listen)?.0)
}

/// If the command does not succeed, returns how it ended and what it printed last.
pub fn run_to_end(
    program: &Program,
    paths: &CasePaths,
    supervision: &Supervision,
    halt: &Halt,
    turn_options: TurnOptions,
) -> Result<Option<String>> {
    let placeholders = Placeholders::new(paths, 1);
    let process = start(program, &placeholders, supervision, halt, paths, turn_options)?;
    let exit = match process.wait()?.0 {
        Stop::Done(status) if status.success() => return Ok(None),
        Stop::Done(status) => format!("ended with {status}"),
        _ => "did not end in time".into(),
    };
    let lines = last_lines(&placeholders.hide(&process.log.take()));
    Ok(Some([exit].into_iter().chain(lines).collect::<Vec<_>>().join("\n  ")))
}

/// Plays a writer for the named writes that are commands.
pub struct Errands {
    writes: Vec<NamedWrite>,
    options: ProcessOptions,
    running: Option<(Supervised<ExitStatus>, Placeholders)>,
}

impl Errands {
    pub fn new(writes: &[NamedWrite], options: ProcessOptions) -> Self {
        Errands { writes: writes.into(), options, running: None }
    }

    fn wait(&mut self) -> Result<Segment> {
        let (stop, activity) = self.running.as_ref().expect("a command is running").0.wait()?;
        let reply = |status: ExitStatus| {
            let (process, placeholders) = self.running.take().expect("it just ended");
            let last_words =
                last_lines(&placeholders.hide(&process.log.take())).pop().unwrap_or_default();
            Reply::Writer(match status.success() {
                true => WriterOutcome::Done,
                false => WriterOutcome::Failed(format!("{last_words} ({status})")),
            })
        };
        Ok((stop.map(reply), activity))
    }
}

impl Actor for Errands {
    fn start(&mut self, job: Job, paths: &CasePaths, turn_options: TurnOptions) -> Result<Segment> {
        let Job::Errand(name, serial) = job else { return Ok(super::nothing()) };
        let Some(How::Run(program)) =
            self.writes.iter().find(|it| it.name == name).map(|it| &it.how)
        else {
            return Ok(super::nothing());
        };
        let (ProcessOptions { supervision, halt, .. }, placeholders) =
            (&self.options, Placeholders::new(paths, 1).with_serial(serial));
        self.running = Some((
            start(program, &placeholders, supervision, halt, paths, turn_options)?,
            placeholders,
        ));
        self.wait()
    }

    fn resume(&mut self, turn_options: TurnOptions) -> Result<Segment> {
        self.running.iter().for_each(|(process, _)| process.release(turn_options));
        self.wait()
    }
}
