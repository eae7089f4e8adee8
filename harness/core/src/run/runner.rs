//! Runs cases one after another, reusing actors and scratch space. Each worker has one.

use super::{Case, Ending, ProcessPool, Run, crash_judge, race_judge};
use crate::Fault;
use crate::error::Result;
use crate::schedule::Schedule;
use crate::setup::Setup;
use std::path::Path;

pub struct Runner<'a> {
    pub setup: &'a Setup,
    pub pool: ProcessPool<'a>,
}

impl<'a> Runner<'a> {
    /// Each of its processes starts cold.
    pub fn new(setup: &'a Setup) -> Result<Self> {
        Ok(Runner { setup, pool: ProcessPool::new(setup, setup.cold_workspace()?) })
    }

    /// It rewinds started processes where it can. No finding may rest on such runs alone.
    pub fn with_copies(setup: &'a Setup) -> Result<Self> {
        Ok(Runner { setup, pool: ProcessPool::new(setup, setup.workspace_with_copies()?) })
    }

    /// Runs `work` on new processes that start cold.
    pub fn cold<T>(&mut self, work: impl FnOnce(&mut Self) -> T) -> T {
        self.refresh();
        let Some(rewound) = self.pool.workspace.rewound.take() else { return work(self) };
        self.pool.set_aside = Some(rewound);
        let value = work(self);
        self.refresh();
        self.pool.workspace.rewound = self.pool.set_aside.take();
        value
    }

    /// For a case that may well pass, and in which whole seconds matter only if it says so.
    pub fn explore(&mut self, schedule: &Schedule) -> Result<Run> {
        if Fault::all_in(schedule).contains(&Fault::CoarseStat) {
            self.run(schedule, Ending::Thorough)
        } else {
            self.run_once(schedule, Ending::Thorough)
        }
    }

    /// Runs `work` with a clock that skips most of a reader's ticks. That can trip its watchdog or
    /// upset its count, so no verdict may rest on such a run alone.
    pub fn with_fast_clock<T>(&mut self, work: impl FnOnce(&mut Self) -> T) -> T {
        self.pool.skips_ticks = true;
        let value = work(self);
        self.pool.skips_ticks = false;
        value
    }

    /// A case whose file times happened to straddle a second runs again at the start of one, so
    /// that chance does not decide what a reader that keeps whole seconds sees.
    pub fn run(&mut self, schedule: &Schedule, ending: Ending) -> Result<Run> {
        let run = self.run_once(schedule, ending)?;
        let matters =
            run.violations.is_empty() || Fault::all_in(schedule).contains(&Fault::CoarseStat);
        if run.crossed_second && self.setup.reads_times && matters {
            super::clock::await_new_second();
            return self.run_once(schedule, ending);
        }
        Ok(run)
    }

    /// Copies the files as they are after the schedule's last step.
    pub fn keep_files(&mut self, schedule: &Schedule, destination: &Path) -> Result<()> {
        let case = self.begin(schedule)?;
        case.copy_files_to(destination)?;
        case.finish(Ending::Abrupt).map(drop)
    }

    /// Runs the schedule's steps, and leaves the case open for more.
    pub fn begin(&mut self, schedule: &Schedule) -> Result<Case<'_, 'a>> {
        let mut case = Case::new(&mut self.pool, schedule)?;
        schedule.steps.iter().try_for_each(|step| case.perform(step.clone()))?;
        Ok(case)
    }

    pub fn run_once(&mut self, schedule: &Schedule, ending: Ending) -> Result<Run> {
        let mut run = self.begin(schedule)?.finish(ending)?;
        run.own_steps = schedule.steps.len();
        if self.setup.program_writes() && run.abandoned.is_none() {
            race_judge::judge(&mut self.pool, &mut run)?;
            crash_judge::judge(&mut self.pool, &mut run)?;
        }
        Ok(run)
    }

    /// Ends every actor, so that nothing of earlier cases can affect the next.
    pub fn refresh(&mut self) {
        self.pool.stop_all();
    }
}
