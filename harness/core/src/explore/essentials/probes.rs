//! Undisturbed runs that show how the reader and the writer go about their calls.

use super::time;
use crate::catalogue::Profile;
use crate::catalogue::steps::{close, cycle, grow, open, open_reader, rewrite};
use crate::evidence::Trace;
use crate::schedule::{Action, Caller, Checkpoint, Start, broad_read};
use staleproof_model::ReadKind;

/// To see what a reader does only now and then.
const REPEATS: usize = 12;

#[derive(Clone, Copy, PartialEq)]
pub enum Purpose {
    Usual,
    /// It reads at a size at which a read changes its ways.
    LearntSize,
    /// It ends with one of the program's own writes or its first start, to be raced or crashed from there.
    OwnWrite,
}

#[derive(Clone)]
pub struct Probe {
    pub start: Start,
    pub purpose: Purpose,
    pub actions: Vec<Action>,
}

#[derive(Clone)]
pub struct ProbeRun {
    pub start: Start,
    pub purpose: Purpose,
    pub actions: Vec<Action>,
    /// Of the calls that its actions asked for.
    pub traces: Vec<Trace>,
}

impl Probe {
    pub fn with_traces(self, mut traces: Vec<Trace>) -> ProbeRun {
        let Probe { start, purpose, actions } = self;
        traces.retain(|trace| match actions.get(trace.step) {
            Some(Action::Clock(_) | Action::Settle(_)) => trace.caller == Caller::background(1),
            // A commit that became the reader's own write is no call of the writer's.
            Some(action) => {
                action.process() == Some(trace.caller.process) && !trace.caller.is_background()
            }
            None => false,
        });
        ProbeRun { start, purpose, actions, traces }
    }
}

/// A cache loads when it has expired, and a background task when it is woken.
fn wake(profile: &Profile) -> Option<Action> {
    time::expiry(profile).or(profile.works_in_background.then_some(Action::Settle(1)))
}

pub fn probes(profile: &Profile) -> Vec<Probe> {
    let mut lists = Vec::new();
    for read in profile.each_read(1) {
        let (r1, again) = (open_reader(1), || read.clone());
        lists.push(vec![
            r1.clone(),
            again(),
            again(),
            open(),
            grow(),
            close(),
            again(),
            open(),
            grow(),
            again(),
        ]);
        let mut live = vec![open(), grow(), r1.clone(), again(), again(), grow(), again()];
        live.extend(profile.checkpoint(Checkpoint::Truncate));
        if profile.is_persistent && read == profile.widest_read() {
            live.extend(vec![again(); REPEATS]);
        }
        lists.push(live);
        if let Some(wake) = wake(profile) {
            lists.push(vec![
                open(),
                r1.clone(),
                again(),
                grow(),
                wake.clone(),
                again(),
                grow(),
                wake,
                again(),
            ]);
        }
        // Tearing takes a cache that holds some pages and lacks others.
        for partial in profile.partial_reads().into_iter().filter(|partial| *partial != read) {
            lists.push(vec![r1.clone(), partial, again()]);
        }
    }
    if !profile.writes.is_empty() {
        let writes =
            profile.named_writes().into_iter().flat_map(|write| [profile.widest_read(), write]);
        lists.push([open_reader(1)].into_iter().chain(writes).collect());
    }
    lists.push(cycle(rewrite()));
    let probe = |actions| Probe { start: profile.usual_start(), purpose: Purpose::Usual, actions };
    lists.into_iter().map(probe).collect()
}

/// For a size at which a read changes its way of reading.
pub fn probe_at_size(profile: &Profile, kind: ReadKind, rows: usize) -> Probe {
    let read = Action::read(1, broad_read(kind));
    let mut actions = vec![open(), open_reader(1), read.clone(), rewrite()];
    actions.extend(wake(profile));
    actions.push(read);
    Probe {
        start: Start::sized(rows, Start::default().width),
        purpose: Purpose::LearntSize,
        actions,
    }
}
