//! Whether a copy of a started process does what a cold start does.
//!
//! The same steps run on one process, then on another, and then on a copy of the first. A word that
//! the first shares only with its copy comes from its start, as a random id from a seed does.

use crate::catalogue::steps::open_reader;
use crate::error::Result;
use crate::evidence::{Observation, traces};
use crate::run::Runner;
use crate::schedule::{Action, Point, Schedule, Start};
use crate::scratch::table_changes;
use crate::setup::Setup;
use staleproof_model::Outcome;
use std::collections::BTreeSet;
use std::mem::{Discriminant, discriminant};

/// Two runs share shorter words by chance.
const MIN_WORD_LENGTH: usize = 4;
/// One copy may differ by chance, as by a duration.
const ATTEMPTS: usize = 3;

struct Behaviour {
    /// Of each call.
    operations: Vec<Vec<Point>>,
    endings: Vec<Discriminant<Outcome>>,
    /// In the replies and in the changed rows.
    words: BTreeSet<String>,
}

impl Behaviour {
    fn has_trace_of(&self, other: &Behaviour) -> bool {
        self.operations == other.operations && self.endings == other.endings
    }
}

pub fn compare_with_cold_start(setup: &Setup) -> Result<()> {
    let mut runner = Runner::with_copies(setup)?;
    let Some(rewound) = runner.pool.workspace.rewound.clone() else { return Ok(()) };
    let original = observe(&mut runner)?;
    if rewound.is_empty() {
        return Ok(());
    }
    let cold = observe(&mut Runner::with_copies(setup)?)?;
    let mut fixed_words = &original.words - &cold.words;
    let mut differs = original.has_trace_of(&cold);
    for _ in 0..ATTEMPTS {
        let copy = observe(&mut runner)?;
        fixed_words = &fixed_words & &copy.words;
        differs &= !copy.has_trace_of(&cold);
        if fixed_words.is_empty() && !differs {
            return Ok(());
        }
    }
    setup.give_up_copies(if differs {
        "a copy does not do what a cold start does"
    } else {
        "copies repeat a value that differs from one cold start to the next, such as a random id"
    });
    Ok(())
}

fn observe(runner: &mut Runner) -> Result<Behaviour> {
    let (setup, scratch) = (runner.setup, runner.pool.workspace.root.clone());
    let mut case = runner.begin(&Schedule::new(Start::default(), [open_reader(1)]))?;
    let before = case.settled_image().clone();
    let own_writes = setup.backend.writes.iter().filter(|write| write.is_own());
    let writes = own_writes.map(|write| Action::write(2, &write.name));
    for action in writes.chain(setup.profile().each_read(1)) {
        case.perform(action.into())?;
    }
    let after = case.settled_image().clone();
    let observations = case.into_observations()?;
    runner.refresh();

    let (mut text, mut endings) = (String::new(), Vec::new());
    if setup.program_writes() {
        text = format!("{:?}", table_changes(&before, &after, scratch.path())?);
    }
    for observed in &observations {
        if let Observation::Replied(_, outcome) | Observation::Printed(_, outcome) = &observed.what
        {
            endings.push(discriminant(outcome));
            // An error comes with a log, which may well name the process.
            if let Outcome::Answered(answer) = outcome {
                text += &format!("{answer:?}");
            }
        }
    }
    let text = text.replace(&*scratch.path().to_string_lossy(), "");
    let words = text.split(|letter: char| !letter.is_alphanumeric());
    Ok(Behaviour {
        operations: traces(&observations).into_iter().map(|trace| trace.points).collect(),
        endings,
        words: words.filter(|word| word.len() >= MIN_WORD_LENGTH).map(String::from).collect(),
    })
}
