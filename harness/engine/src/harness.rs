//! The harness as a library.

use crate::backend::{Backend, Subject};
use crate::error::{Error, Result};
use crate::explore::{Plan, Profile, as_given, conduct, replay, scenarios_in};
use crate::halt::Halt;
use crate::report::{Finding, Results, Verdict};
use crate::run::{Lab, Rig};
use crate::schedule::{Scenario, Schedule};
use proptest::strategy::BoxedStrategy;
use proptest::strategy::Strategy;
use std::fmt;
use std::path::Path;
use std::time::{Duration, Instant};

/// Tests one [`Backend`]. With no budget set it uses a fixed seed and fixed counts, so a test
/// that passes once passes always.
pub struct Harness {
    rig: Rig,
    plan: Plan,
}

impl Harness {
    /// Fails if the backend's SQL is wrong, or its reader is wrong even on a quiet database.
    pub fn new<B: Backend>(backend: B) -> Result<Self> {
        let subject = Subject::in_process(std::any::type_name::<B>(), backend);
        Ok(Harness { rig: Rig::prepare(subject, None, Halt::default())?, plan: Plan::check() })
    }

    pub fn seed(mut self, seed: u64) -> Self {
        self.plan.seed = seed;
        self
    }

    /// How many cases the sweep and the fuzzer may each run.
    pub fn cases(mut self, cases: u64) -> Self {
        self.plan.cases = Some(cases);
        self
    }

    /// Bounds the whole of [`check`](Self::check).
    pub fn time(mut self, time: Duration) -> Self {
        self.plan.time = Some(time);
        self
    }

    /// Adds a scenario file, or a folder of them, to run first. Accepted findings among them do
    /// not fail the check.
    pub fn scenarios(mut self, path: impl AsRef<Path>) -> Result<Self> {
        self.plan.scenarios.splice(..0, scenarios_in(path.as_ref())?);
        Ok(self)
    }

    /// Runs the scenarios, the sweep and the fuzzer, and minimises what they find.
    pub fn check(&self) -> Result<Report> {
        conduct(&self.rig, &self.plan, Instant::now(), &mut |_| Ok(())).map(Report)
    }

    /// Schedules within the backend's contract, for use in `proptest!`.
    pub fn schedules(&self) -> BoxedStrategy<Schedule> {
        Profile::of(&self.rig).strategy().boxed()
    }

    /// Runs one schedule and returns its first violation, not minimised.
    pub fn run(&self, schedule: &Schedule) -> Result<Option<Finding>> {
        let scenario = Scenario::from(schedule.clone());
        if let Some(obstacle) = self.rig.obstacle(&scenario) {
            return Err(Error::Usage(format!("the schedule {obstacle}, which this backend lacks")));
        }
        let lab = &mut Lab::new(&self.rig)?;
        let run = replay(lab, &scenario)?;
        match (run.violations.first(), &run.abandoned) {
            (Some(first), _) => as_given(lab, &run, first, scenario).map(Some),
            (None, Some(reason)) => Err(Error::Inconclusive(reason.clone())),
            (None, None) => Ok(None),
        }
    }
}

/// The outcome of a check. It prints every finding, and what was covered and left out.
pub struct Report(Results);

impl Report {
    pub fn verdict(&self) -> Verdict {
        self.0.verdict()
    }

    pub fn findings(&self) -> Vec<&Finding> {
        self.0.findings()
    }

    /// The faults and pauses that could not reach this backend, and why.
    pub fn left_out(&self) -> &[String] {
        &self.0.notes
    }

    /// Prints the report, and panics with it unless the verdict is a pass.
    #[track_caller]
    pub fn assert_passed(&self) {
        assert!(self.verdict() == Verdict::Pass, "\n{self}");
        println!("{self}");
    }
}

impl fmt::Display for Report {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        writeln!(f, "seed {}\n", self.0.seed)?;
        for finding in self.findings() {
            writeln!(
                f,
                "{finding}\nTo replay it, save this as a .scenario file:\n\n{}",
                finding.scenario()
            )?;
        }
        write!(
            f,
            "{}{}",
            crate::report::coverage(&self.0),
            crate::text::inert(&crate::report::conclusion(&self.0))
        )
    }
}
