//! Experiments, and chains of them that share one start of the reader.

use crate::catalogue::Profile;
use crate::evidence::{Shape, Trace};
use crate::explore::cost::Effort;
use crate::schedule::{Action, Point, ProcessId, Schedule, Start, Step, Until};

/// So that workers and shards can share a long list of experiments.
const MAX_CHAIN: usize = 12;
/// A reader that starts for every read saves only its lead-in by a chain.
const MAX_CHAIN_OF_STARTS: usize = 4;

/// Lower ranks run first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Rank {
    /// Changes and faults between the calls of a reader whose warm call takes no snapshot.
    Cache,
    /// A write finds the write lock taken.
    HeldLock,
    /// A write is overtaken between its reads and its transaction.
    Race,
    /// A write meets the write lock later on, or is met while it holds that.
    Locking,
    /// The program is crashed, and then again inside its recovery, if it has one.
    CrashAndRecovery,
    Crash,
    LearntSize,
    /// Between snapshots, or among unlocked reads.
    Unprotected,
    Change,
    Fault,
    Look,
    Writer,
    Protected,
}

#[derive(Clone)]
pub struct Experiment {
    pub steps: Vec<Step>,
    /// For one that begins by pausing a call: where, and what the call must have done by then.
    pub aim: Option<(Point, Shape)>,
}

impl From<Vec<Action>> for Experiment {
    fn from(actions: Vec<Action>) -> Self {
        Experiment { steps: actions.into_iter().map(Step::from).collect(), aim: None }
    }
}

/// It is one legal history, however many experiments it holds.
#[derive(Clone)]
pub struct Chain {
    pub rank: Rank,
    pub start: Start,
    pub before: Vec<Action>,
    /// What should bring things back to where `before` left them.
    pub between: Vec<Action>,
    pub experiments: Vec<Experiment>,
}

impl Chain {
    pub fn with(&self, experiments: &[Experiment]) -> Chain {
        let (before, between) = (self.before.clone(), self.between.clone());
        Chain {
            rank: self.rank,
            start: self.start,
            before,
            between,
            experiments: experiments.into(),
        }
    }

    /// The call that its first experiment pauses.
    pub fn paused_call(&self) -> Option<&Action> {
        let first = self.experiments.first()?;
        first.aim.is_some().then(|| &first.steps[0].action)
    }

    /// The same, with a second crash inside the restart. That makes these `calls`, and is paused in the last.
    pub fn with_second_crash(&self, calls: &[Action], point: Point) -> Chain {
        let mut chain = Chain { rank: Rank::Crash, ..self.clone() };
        let steps = &mut chain.experiments[0].steps;
        steps.extend(calls.iter().cloned().map(Step::from));
        steps.last_mut().expect("a restart makes a call").until = Some(Until::Point(point));
        steps.push(Action::Crash(ProcessId::Reader(1)).into());
        chain
    }

    /// With `shares_start` false, each experiment gets a chain of its own.
    pub fn divided(&self, profile: &Profile, shares_start: bool) -> Vec<Chain> {
        let longest = if profile.is_persistent { MAX_CHAIN } else { MAX_CHAIN_OF_STARTS };
        self.experiments
            .chunks(if shares_start { longest } else { 1 })
            .map(|part| self.with(part))
            .collect()
    }

    /// Also returns the index of each experiment's first step.
    pub fn schedule(&self) -> (Schedule, Vec<usize>) {
        let (mut steps, mut firsts) = (Vec::new(), Vec::new());
        for experiment in &self.experiments {
            let leading = if firsts.is_empty() { &self.before } else { &self.between };
            steps.extend(leading.iter().cloned().map(Step::from));
            firsts.push(steps.len());
            steps.extend(experiment.steps.iter().cloned());
        }
        (Schedule { start: self.start, steps }, firsts)
    }

    pub fn effort(&self, profile: &Profile) -> Effort {
        Effort::of(profile, &self.schedule().0)
    }

    /// For each experiment, whether it took place as planned. An earlier one may have changed the
    /// reader's ways for good. `traces` and `steps` are those of the run.
    pub fn hits(&self, traces: &[Trace], steps: usize, firsts: &[usize]) -> Vec<bool> {
        let hit = |(experiment, first): (&Experiment, &usize)| match &experiment.aim {
            None => *first < steps,
            Some((point, shape)) => traces.iter().any(|trace| {
                trace.step == *first && trace.paused_at == Some(*point) && trace.shape() == *shape
            }),
        };
        self.experiments.iter().zip(firsts).map(hit).collect()
    }
}
