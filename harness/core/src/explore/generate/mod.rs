//! Generated schedules. proptest draws plain numbers, which it can shrink, and a [`ScheduleBuilder`]
//! spells them out as steps.

mod builder;
mod dice;
mod moves;
mod timeline;

use crate::catalogue::Profile;
use crate::schedule::Schedule;
use crate::setup::Setup;
use builder::ScheduleBuilder;
use dice::Dice;
use proptest::prelude::*;
use proptest::strategy::ValueTree;
use proptest::test_runner::{Config, RngAlgorithm, TestRng, TestRunner};
use rand_chacha::ChaCha8Rng;
use rand_chacha::rand_core::{Rng, SeedableRng};
use std::sync::Arc;

/// Raised whenever a seed comes to mean other schedules. A golden test pins it.
pub const GENERATOR: u32 = 3;

const MAX_MOVES: usize = 20;
/// Each read of a command reader costs a process.
const MAX_COMMAND_MOVES: usize = 8;

pub struct Generator {
    profile: Arc<Profile>,
}

impl Generator {
    pub fn of(setup: &Setup) -> Self {
        Generator::new(setup.profile())
    }

    pub fn new(profile: Profile) -> Self {
        Generator { profile: Arc::new(profile) }
    }

    pub fn strategy(&self) -> impl Strategy<Value = Schedule> + use<> {
        let profile = self.profile.clone();
        let most = if profile.is_persistent { MAX_MOVES } else { MAX_COMMAND_MOVES };
        let moves = prop::collection::vec(any::<[u64; 2]>(), 2..=most);
        (any::<[u64; 3]>(), moves).prop_map(move |(settings, moves)| {
            let mut builder = ScheduleBuilder::new(&profile, settings.map(Dice));
            for [what, when] in moves {
                builder.play(Dice(what), Dice(when));
            }
            builder.finish()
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
