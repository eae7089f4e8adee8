//! One backend, the settings for testing it, and the ways to explore it.

use crate::output::Folder;
use crate::{Backend, Error, Finding, Progress, Report, Result, Schedule};
use proptest::strategy::{BoxedStrategy, Just, Strategy};
use staleproof_backends::{VOCABULARY, built_in_scenarios};
use staleproof_core::backend::BackendSpec;
use staleproof_core::explore::{Generator, HARD_STOP, Plan, TICK};
use staleproof_core::halt::Halt;
use staleproof_core::process::Copies;
use staleproof_core::report::Results;
use staleproof_core::run::Runner;
use staleproof_core::scenario::{NamedScenario, Scenario, scenarios_in};
use staleproof_core::setup::Setup;
use staleproof_core::text::suggest;
use staleproof_core::{explore, preflight};
use std::path::{Path, PathBuf};
use std::sync::atomic::AtomicBool;
use std::sync::{Arc, OnceLock, mpsc};
use std::time::{Duration, Instant};

type Watcher = Box<dyn Fn(&Progress) + Send + Sync>;

/// Tests one backend. With no budget set it uses a fixed seed, and fixed counts unless the reader
/// is slow.
pub struct Harness {
    pub(crate) name: String,
    /// A backend whose `build` command failed is reported by the run, with its results.
    backend: Result<BackendSpec>,
    setup: OnceLock<Result<Setup>>,
    halt: Halt,
    pub(crate) plan: Plan,
    built_in: bool,
    pub(crate) out: Option<PathBuf>,
    keep_files: bool,
    pub(crate) remark: Option<String>,
    watcher: Option<Watcher>,
}

impl Harness {
    /// Fails if the backend's SQL is wrong, or its reader is wrong even on a quiet database.
    pub fn new<B: Backend>(backend: B) -> Result<Self> {
        let name = std::any::type_name::<B>();
        let harness = Harness::of(name, Ok(BackendSpec::in_process(name, Arc::new(backend))));
        harness.setup()?;
        Ok(harness)
    }

    /// Takes the path of a backend file, or `store`, `store:locked`, `planted:NAME` or
    /// `control:NAME`. The set-up check is part of the first run.
    pub fn load(backend: &str) -> Result<Self> {
        match crate::backends::spec(backend) {
            Err(error @ Error::Usage(_)) => Err(error),
            spec => Ok(Harness::of(backend, spec)),
        }
    }

    fn of(name: &str, backend: Result<BackendSpec>) -> Self {
        let (setup, halt, plan, out, keep_files, remark, watcher) = Default::default();
        Harness {
            name: name.into(),
            backend,
            setup,
            halt,
            plan,
            built_in: true,
            out,
            keep_files,
            remark,
            watcher,
        }
    }

    /// Chooses the generated schedules; 1 by default.
    pub fn seed(mut self, seed: u64) -> Self {
        self.plan.seed = seed;
        self
    }

    /// How many cases the sweep and the fuzzer may each run.
    pub fn cases(mut self, cases: u64) -> Self {
        self.plan.cases = Some(cases);
        self
    }

    /// Bounds the whole of each run.
    pub fn time(mut self, time: Duration) -> Self {
        self.plan.time = Some(time);
        self
    }

    /// Adds a scenario file, or a folder of them, to run first. Accepted findings among them do
    /// not fail the check.
    pub fn scenarios(mut self, path: impl AsRef<Path>) -> Result<Self> {
        self.plan.scenarios.splice(..0, scenarios_in(path.as_ref(), &VOCABULARY)?);
        Ok(self)
    }

    /// With `false`, the built-in scenarios are left out.
    pub fn built_in(self, built_in: bool) -> Self {
        Harness { built_in, ..self }
    }

    /// How many workers run side by side; by default one for each core.
    pub fn jobs(mut self, jobs: usize) -> Self {
        self.plan.jobs = jobs.max(1);
        self
    }

    /// Runs only part `index` of `count`, counted from 1. [`Report::merge`] joins the parts.
    pub fn shard(mut self, index: u64, count: u64) -> Result<Self> {
        if !(1..=count).contains(&index) {
            return Err(Error::Usage(format!("there is no shard {index}/{count}")));
        }
        self.plan.shard = (index, count);
        Ok(self)
    }

    /// How many pauses the sweep puts into one case.
    pub fn preemptions(mut self, preemptions: u8) -> Self {
        self.plan.preemptions = preemptions;
        self
    }

    /// Adds one of [`situations`](crate::situations), or `all`, that a run must reach to pass.
    pub fn require(mut self, situation: &str) -> Result<Self> {
        let names = [crate::situations(), vec!["all"]].concat();
        if !names.contains(&situation) {
            return Err(Error::Usage(format!(
                "there is no situation {situation}; {}",
                suggest(situation, &names)
            )));
        }
        self.plan.required.push(situation.into());
        Ok(self)
    }

    /// With `true`, a run stops at its first failing case.
    pub fn fail_fast(mut self, fail_fast: bool) -> Self {
        self.plan.fail_fast = fail_fast;
        self
    }

    /// With `false`, the reader is not traced, and only the steps between calls run.
    pub fn trace(mut self, trace: bool) -> Self {
        if let Ok(backend) = &mut self.backend {
            backend.trace = trace;
        }
        Harness { setup: OnceLock::new(), ..self }
    }

    /// With `true`, every process starts anew. By default a started one is rewound and used again.
    pub fn cold(mut self, cold: bool) -> Self {
        if let Ok(backend) = &mut self.backend {
            backend.copies =
                Arc::new(if cold { Copies::switched_off() } else { Copies::default() });
        }
        Harness { setup: OnceLock::new(), ..self }
    }

    /// With `true`, outputs show values from the database that the backend starts from, and not
    /// only their types and lengths.
    pub fn show_values(mut self, shown: bool) -> Self {
        if let Ok(backend) = &mut self.backend {
            backend.redactor = backend.redactor.showing_values(shown);
        }
        Harness { setup: OnceLock::new(), ..self }
    }

    /// Writes findings and reports into this folder, as they arrive.
    pub fn out(self, folder: impl Into<PathBuf>) -> Self {
        Harness { out: Some(folder.into()), ..self }
    }

    /// With `true` and a folder for [`out`](Self::out), keeps each finding's database files.
    pub fn keep_files(self, keep_files: bool) -> Self {
        Harness { keep_files, ..self }
    }

    /// Words to add to the verdict's line.
    pub fn remark(self, remark: &str) -> Self {
        Harness { remark: Some(remark.into()), ..self }
    }

    /// Raising this flag, as a signal handler may, ends a run and keeps what it has found.
    pub fn stop_on(self, flag: Arc<AtomicBool>) -> Self {
        Harness { halt: Halt::on(flag), setup: OnceLock::new(), ..self }
    }

    /// Is called about ten times a second during a run.
    pub fn watch(self, watcher: impl Fn(&Progress) + Send + Sync + 'static) -> Self {
        Harness { watcher: Some(Box::new(watcher)), ..self }
    }

    /// Runs the scenarios, the essentials, the sweep and the fuzzer, and minimises what they find.
    /// Unless all the essentials run, it does not pass.
    pub fn check(&self) -> Result<Report> {
        let mut scenarios = self.plan.scenarios.clone();
        if self.built_in {
            scenarios.extend(built_in_scenarios());
        }
        self.run_plan(Plan {
            scenarios,
            essentials: true,
            sweep: true,
            fuzz: true,
            ..self.plan.clone()
        })
    }

    /// Runs generated schedules.
    pub fn fuzz(&self) -> Result<Report> {
        self.run_plan(Plan { scenarios: self.accepted(), fuzz: true, ..self.plan.clone() })
    }

    /// Pauses each call at each of its points.
    pub fn sweep(&self) -> Result<Report> {
        self.run_plan(Plan { scenarios: self.accepted(), sweep: true, ..self.plan.clone() })
    }

    /// Runs only these scenario files and folders; with none, the built-in scenarios.
    pub fn run_scenarios(&self, paths: &[PathBuf]) -> Result<Report> {
        let scenarios = match (paths, self.built_in) {
            ([], true) => built_in_scenarios(),
            ([], false) => {
                return Err(Error::Usage(
                    "without the built-in scenarios, a path is needed".into(),
                ));
            }
            _ => gather(paths)?,
        };
        self.run_plan(Plan { scenarios, ..self.plan.clone() })
    }

    /// Schedules within the backend's contract, for use in `proptest!`.
    pub fn schedules(&self) -> BoxedStrategy<Schedule> {
        match self.setup() {
            Ok(setup) => Generator::of(setup).strategy().prop_map(Schedule).boxed(),
            // Running it gives the error.
            Err(_) => Just(Schedule::default()).boxed(),
        }
    }

    /// Runs one schedule and returns its first violation, not minimised.
    pub fn run(&self, schedule: &Schedule) -> Result<Option<Finding>> {
        let (setup, scenario) = (self.setup()?, Scenario::from(schedule.0.clone()));
        if let Some(obstacle) = setup.obstacle(&scenario) {
            return Err(Error::Usage(format!("the schedule {obstacle}, which this backend lacks")));
        }
        let runner = &mut Runner::new(setup)?;
        let run = explore::replay(runner, &scenario)?;
        match (run.violations.first(), &run.abandoned) {
            (Some(first), _) => {
                explore::as_given(runner, &run, first, scenario).map(Finding).map(Some)
            }
            (None, Some(reason)) => Err(Error::Inconclusive(reason.clone())),
            (None, None) => Ok(None),
        }
    }

    pub(crate) fn setup(&self) -> Result<&Setup> {
        let prepare =
            || preflight::prepare(self.backend.clone()?, self.plan.time, self.halt.clone());
        self.setup.get_or_init(prepare).as_ref().map_err(Clone::clone)
    }

    /// The set-up check of a slow program takes a while too.
    fn watched_setup(&self) -> Result<&Setup> {
        let Some(watch) = &self.watcher else { return self.setup() };
        std::thread::scope(|scope| {
            let (_checking, checked) = mpsc::channel::<()>();
            scope.spawn(move || {
                while checked.recv_timeout(TICK) == Err(mpsc::RecvTimeoutError::Timeout) {
                    watch(&Progress::of_setup_check());
                }
            });
            self.setup()
        })
    }

    /// Known findings stay known under every explorer.
    fn accepted(&self) -> Vec<NamedScenario> {
        self.plan
            .scenarios
            .iter()
            .filter(|named| named.scenario.accept.is_some())
            .cloned()
            .collect()
    }

    fn run_plan(&self, plan: Plan) -> Result<Report> {
        let inputs: Vec<_> = plan.scenarios.iter().map(|named| Path::new(&named.name)).collect();
        let mut folder = self.out.as_ref().map(|out| Folder::claim(out, &inputs)).transpose()?;
        let mut write =
            |results: &Results| folder.as_mut().map_or(Ok(Vec::new()), |it| it.write(results));
        let unfinished = |results: &Results| Results { interrupted: true, ..results.clone() };
        let nothing_yet = Results {
            backend: self.name.clone(),
            seed: plan.seed,
            shard: plan.shard,
            ..Results::default()
        };
        write(&unfinished(&nothing_yet))?;

        let started = Instant::now();
        let deadline = self.halt.until(plan.time.map(|time| started + time.mul_f64(HARD_STOP)));
        let setup = match self.watched_setup() {
            Err(Error::Inconclusive(reason)) => {
                write(&Results { doubts: vec![reason.clone()], ..nothing_yet })?;
                return Err(Error::Inconclusive(reason));
            }
            setup => setup?,
        };
        let results = explore::run_plan(setup, &plan, started, &mut |progress| {
            if let Some(watch) = &self.watcher {
                watch(&Progress::of(&progress, started, plan.time));
            }
            if progress.news { write(&unfinished(progress.results)).map(drop) } else { Ok(()) }
        });
        drop(deadline);
        let results = Results { fallback: self.remark.clone(), ..results? };
        let saved = write(&results)?;
        if let (true, Some(folder)) = (self.keep_files, &mut folder) {
            let mut runner = Runner::new(setup)?;
            for (finding, path) in results.findings().into_iter().zip(&saved) {
                let schedule = staleproof_backends::parse(finding.scenario(), "scenario")?.schedule;
                folder.fill(&path.with_extension("files"), |place| {
                    runner.keep_files(&schedule, place)
                })?;
            }
        }
        Ok(Report::of_run(results, saved))
    }
}

pub(crate) fn gather(paths: &[PathBuf]) -> Result<Vec<NamedScenario>> {
    let mut scenarios = Vec::new();
    for path in paths {
        match scenarios_in(path, &VOCABULARY)? {
            none if none.is_empty() => {
                return Err(Error::Usage(format!("{} holds no .scenario file", path.display())));
            }
            found => scenarios.extend(found),
        }
    }
    Ok(scenarios)
}
