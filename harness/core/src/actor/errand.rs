//! The application's own commands: the one that makes its database, and those that write to it.

use super::{
    Actor, Ending, Gate, Job, Reply, Segment, Site, Stop, Supervised, Supervision, Terms,
    WriterOutcome, last_lines,
};
use crate::backend::{How, NamedWrite, Places, Program};
use crate::driver::Place;
use crate::error::Result;
use crate::halt::Halt;
use std::process::ExitStatus;

fn start(
    program: &Program,
    places: &Places,
    supervision: &Supervision,
    halt: &Halt,
    site: &Site,
    terms: Terms,
) -> Result<Supervised<ExitStatus>> {
    let gate = Gate::new(halt.clone(), None);
    gate.begin(site, terms);
    let listen = |output, ending: Ending, gate: &Gate<ExitStatus>| {
        // Without its output the status still tells.
        let _ = ending.log.follow(output);
        gate.finish(ending.wait());
    };
    Ok(Supervised::spawn(program, places, supervision, gate, listen)?.0)
}

/// If the command does not succeed, returns how it ended and what it printed last.
pub fn run_to_end(
    program: &Program,
    site: &Site,
    supervision: &Supervision,
    halt: &Halt,
    terms: Terms,
) -> Result<Option<String>> {
    let places = Places::new(site, 1);
    let process = start(program, &places, supervision, halt, site, terms)?;
    let ending = match process.wait()?.0 {
        Stop::Done(status) if status.success() => return Ok(None),
        Stop::Done(status) => format!("ended with {status}"),
        _ => "did not end in time".into(),
    };
    let lines = last_lines(&places.hide(&process.log.take()));
    Ok(Some([ending].into_iter().chain(lines).collect::<Vec<_>>().join("\n  ")))
}

/// Plays a writer for the named writes that are commands.
pub struct Errands {
    writes: Vec<NamedWrite>,
    place: Place,
    running: Option<(Supervised<ExitStatus>, Places)>,
}

impl Errands {
    pub fn new(writes: &[NamedWrite], place: Place) -> Self {
        Errands { writes: writes.into(), place, running: None }
    }

    fn wait(&mut self) -> Result<Segment> {
        let (stop, activity) = self.running.as_ref().expect("a command is running").0.wait()?;
        let reply = |status: ExitStatus| {
            let (process, places) = self.running.take().expect("it just ended");
            let last_words =
                last_lines(&places.hide(&process.log.take())).pop().unwrap_or_default();
            Reply::Writer(match status.success() {
                true => WriterOutcome::Done,
                false => WriterOutcome::Failed(format!("{last_words} ({status})")),
            })
        };
        Ok((stop.map(reply), activity))
    }
}

impl Actor for Errands {
    fn start(&mut self, job: Job, site: &Site, terms: Terms) -> Result<Segment> {
        let Job::Errand(name, serial) = job else { return Ok(super::nothing()) };
        let Some(How::Run(program)) =
            self.writes.iter().find(|it| it.name == name).map(|it| &it.how)
        else {
            return Ok(super::nothing());
        };
        let (Place { supervision, halt, .. }, places) =
            (&self.place, Places::new(site, 1).with_serial(serial));
        self.running = Some((start(program, &places, supervision, halt, site, terms)?, places));
        self.wait()
    }

    fn resume(&mut self, terms: Terms) -> Result<Segment> {
        self.running.iter().for_each(|(process, _)| process.release(terms));
        self.wait()
    }
}
