//! Generated schedules. proptest draws plain numbers, which it can shrink, and [`ScheduleBuilder`] spells
//! them out as steps.

mod additions;
mod author;
mod moves;

use crate::contract::{Contract, Fault};
use crate::schedule::{Action, Schedule, Times};
use crate::setup::Setup;
use author::ScheduleBuilder;
use proptest::prelude::*;
use proptest::strategy::ValueTree;
use proptest::test_runner::{Config, RngAlgorithm, TestRng, TestRunner};
use rand_chacha::ChaCha8Rng;
use rand_chacha::rand_core::{Rng, SeedableRng};

/// Raised whenever a seed comes to mean other schedules. A golden test pins it.
pub const GENERATOR: u32 = 2;

const MAX_MOVES: usize = 20;
/// Each read of a command reader costs a process.
const MAX_COMMAND_MOVES: usize = 8;

/// A number that is spent a few choices at a time. Zero makes the simplest choices.
#[derive(Clone, Copy, Debug)]
struct Dice(u64);

impl Dice {
    fn below(&mut self, bound: usize) -> usize {
        let choice = self.0 % bound as u64;
        self.0 /= bound as u64;
        choice as usize
    }

    fn one_in(&mut self, odds: usize) -> bool {
        self.below(odds) == odds - 1
    }

    fn pick<T: Clone>(&mut self, choices: &[T]) -> T {
        choices[self.below(choices.len())].clone()
    }
}

/// All that a generator knows about a backend.
#[derive(Clone)]
pub struct Profile {
    own_reads: Option<&'static dyn crate::backend::OwnReads>,
    contract: Contract,
    pauses: bool,
    in_process: bool,
    has_application: bool,
    writes: Vec<String>,
    has_rows: bool,
    /// All writes go through the first reader, so a second would stand for a peer that there is not.
    is_alone: bool,
    /// Whether the reader lives from one read to the next, as a command does not.
    stays_alive: bool,
    concurrent: bool,
    works_in_background: bool,
}

impl Profile {
    pub fn of(setup: &Setup) -> Self {
        Profile {
            own_reads: setup.backend.own_reads,
            contract: setup.contract.clone(),
            pauses: setup.pauses,
            in_process: setup.capabilities.shares_process,
            writes: setup.backend.writes.iter().map(|write| write.name.clone()).collect(),
            has_rows: setup.has_rows(),
            is_alone: !setup.has_rows()
                && setup
                    .backend
                    .writes
                    .iter()
                    .all(|write| matches!(write.how, crate::backend::How::Reader)),
            has_application: setup.backend.writer.is_some(),
            stays_alive: setup.capabilities.is_persistent,
            concurrent: setup.capabilities.concurrent,
            works_in_background: setup.works_in_background,
        }
    }

    fn times(&self, wanted: Times) -> Action {
        let beyond = wanted == Times::Frozen && !self.contract.has(Fault::FrozenStat);
        Action::Stat(if beyond { Times::Coarse } else { wanted })
    }

    pub fn strategy(&self) -> impl Strategy<Value = Schedule> + use<> {
        let profile = self.clone();
        let most = if self.stays_alive { MAX_MOVES } else { MAX_COMMAND_MOVES };
        let moves = prop::collection::vec(any::<(u64, u64)>(), 2..=most);
        (any::<(u64, u64)>(), moves).prop_map(move |((setting, swarm), moves)| {
            let mut author = ScheduleBuilder::new(&profile, Dice(setting), Dice(swarm));
            moves.into_iter().for_each(|(what, when)| author.play(Dice(what), Dice(when)));
            additions::weave(&profile, author.finish(), swarm)
        })
    }

    /// Depends on nothing but the profile, the seed and the index.
    pub fn case(&self, seed: u64, index: u64) -> Schedule {
        let mut stream = ChaCha8Rng::seed_from_u64(seed);
        stream.set_stream(index);
        let mut key = [0; 32];
        stream.fill_bytes(&mut key);
        let config = Config { failure_persistence: None, ..Config::default() };
        let mut runner =
            TestRunner::new_with_rng(config, TestRng::from_seed(RngAlgorithm::ChaCha, &key));
        self.strategy().new_tree(&mut runner).expect("the strategy rejects nothing").current()
    }
}
