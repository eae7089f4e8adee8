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
use crate::text::pattern;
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
    let mut original = observe(&mut runner)?;
    // A snapshot may have come at a bad moment.
    if rewound.is_empty() {
        original = observe(&mut runner)?;
    }
    if rewound.is_empty() {
        setup.give_up_copies("none could be rewound in the set-up check");
        return Ok(());
    }
    let cold = observe(&mut Runner::new(setup)?)?;
    let mut fixed_words = &original.words - &cold.words;
    // Where two cold starts differ, a copy's trace tells nothing.
    let mut is_trace_fine = !original.has_trace_of(&cold);
    for _ in 0..ATTEMPTS {
        let copy = observe(&mut runner)?;
        fixed_words = &fixed_words & &copy.words;
        is_trace_fine |= copy.has_trace_of(&cold);
        if fixed_words.is_empty() && is_trace_fine {
            return Ok(());
        }
    }
    setup.give_up_copies(if is_trace_fine {
        "copies repeat a value that differs from one cold start to the next, such as a random id"
    } else {
        "a copy does not do what a cold start does"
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
    let case_folder =
        pattern(&format!(r"{}/[\w-]+", regex::escape(&scratch.path().to_string_lossy())));
    let text = case_folder.replace_all(&text, "");
    let words = text.split(|letter: char| !letter.is_alphanumeric());
    Ok(Behaviour {
        operations: traces(&observations).into_iter().map(|trace| trace.points).collect(),
        endings,
        words: words.filter(|word| word.len() >= MIN_WORD_LENGTH).map(String::from).collect(),
    })
}
