//! The commands that run a plan, and the one that merges their results.

use crate::arguments::Exploring;
use crate::output::terminal::{Meter, say};
use crate::output::{self, Folder};
use crate::session;
use crate::status::Status;
use staleproof::internal::{
    DEFAULT_SEED, Ending, HARD_STOP, Lab, Named, Plan, Progress, Results, Rig, Scenario,
    built_in_scenarios, conduct, scenarios_in,
};
use staleproof::{Error, Result};
use std::hash::{BuildHasher, RandomState};
use std::path::{Path, PathBuf};
use std::time::Instant;

pub fn check(options: &Exploring) -> Result<Status> {
    let folder = session::scenario_folder(&options.backend);
    let wanted = options.backend.scenarios.is_some() || folder.exists();
    let mut plan = Plan::check();
    plan.scenarios.retain(|_| !options.no_builtin);
    plan.scenarios.splice(..0, if wanted { scenarios_in(&folder)? } else { Vec::new() });
    execute(plan, options)
}

pub fn run(paths: &[PathBuf], options: &Exploring) -> Result<Status> {
    if paths.is_empty() && options.no_builtin {
        return Err(Error::Usage("with --no-builtin, `run` needs a path".into()));
    }
    let scenarios = if paths.is_empty() { built_in_scenarios() } else { gather(paths)? };
    execute(Plan { scenarios, ..Plan::default() }, options)
}

pub fn gather(paths: &[PathBuf]) -> Result<Vec<Named>> {
    let mut scenarios = Vec::new();
    for path in paths {
        match scenarios_in(path)? {
            none if none.is_empty() => {
                return Err(Error::Usage(format!("{} holds no .scenario file", path.display())));
            }
            found => scenarios.extend(found),
        }
    }
    Ok(scenarios)
}

pub fn fuzz(options: &Exploring) -> Result<Status> {
    // Shards must agree on the seed. A short one is easy to copy.
    let seed =
        if options.shard.1 > 1 { DEFAULT_SEED } else { RandomState::new().hash_one(0) >> 32 };
    execute(Plan { fuzz: true, seed, scenarios: accepted(options)?, ..Plan::default() }, options)
}

pub fn sweep(options: &Exploring) -> Result<Status> {
    execute(Plan { sweep: true, scenarios: accepted(options)?, ..Plan::default() }, options)
}

/// Known findings stay known under every explorer.
fn accepted(options: &Exploring) -> Result<Vec<Named>> {
    let folder = session::scenario_folder(&options.backend);
    let all = if folder.exists() { scenarios_in(&folder)? } else { Vec::new() };
    Ok(all.into_iter().filter(|named| named.scenario.accept.is_some()).collect())
}

fn execute(plan: Plan, options: &Exploring) -> Result<Status> {
    let plan = Plan {
        seed: options.seed.unwrap_or(plan.seed),
        cases: options.cases,
        time: options.time,
        preemptions: options.preemptions,
        jobs: options.jobs.map_or(plan.jobs, usize::from),
        shard: options.shard,
        fail_fast: options.fail_fast,
        required: options.require.clone(),
        ..plan
    };
    let backend = session::backend_name(&options.backend);
    let fallback = session::fallback(&options.backend);
    let reason: String = fallback.iter().map(|reason| format!("; {reason}")).collect();
    say(&format!("seed {}, backend {backend}{reason}", plan.seed));
    let subject = match session::subject(&options.backend) {
        Err(error @ Error::Usage(_)) => return Err(error),
        subject => subject,
    };
    let inputs: Vec<_> = plan.scenarios.iter().map(|named| Path::new(&named.name)).collect();
    let mut folder = Folder::claim(&options.out, &inputs)?;
    let unfinished = |results: &Results| Results { interrupted: true, ..results.clone() };
    let nothing_yet = Results {
        backend: backend.into(),
        seed: plan.seed,
        shard: plan.shard,
        ..Results::default()
    };
    folder.write(&unfinished(&nothing_yet))?;

    let started = Instant::now();
    let halt = session::interruption()?.at(plan.time.map(|time| started + time.mul_f64(HARD_STOP)));
    let mut rig = match subject.and_then(|subject| Rig::prepare(subject, plan.time, halt)) {
        Ok(rig) => rig,
        Err(Error::Inconclusive(reason)) => {
            folder.write(&Results { doubts: vec![reason.clone()], ..nothing_yet })?;
            return Err(Error::Inconclusive(reason));
        }
        Err(error) => return Err(error),
    };
    let mut meter = Meter::new(started, plan.time);
    let results = conduct(&rig, &plan, started, &mut |progress: Progress| {
        meter.show(&progress);
        if progress.news { folder.write(&unfinished(progress.results)).map(drop) } else { Ok(()) }
    });
    drop(meter);
    let results = Results { fallback, ..results? };
    rig.halt = rig.halt.at(None);
    let saved = folder.write(&results)?;
    if options.keep_files {
        keep_files(&rig, &results, &saved, &mut folder)?;
    }
    Ok(output::announce(&results, &saved))
}

/// Runs each finding once more, and copies the files as they are after its last step.
fn keep_files(rig: &Rig, results: &Results, saved: &[PathBuf], folder: &mut Folder) -> Result<()> {
    let mut lab = Lab::new(rig)?;
    for (finding, path) in results.findings().into_iter().zip(saved) {
        let scenario = Scenario::parse(finding.scenario(), "a finding")?;
        folder.fill(&path.with_extension("files"), |destination| {
            lab.keep_files = Some(destination.into());
            lab.run(&scenario.schedule, Ending::Abrupt).map(drop)
        })?;
    }
    Ok(())
}

pub fn merge(folders: &[PathBuf], out: &Path) -> Result<Status> {
    let read = |folder: &PathBuf| Ok((folder.display().to_string(), Folder::results_in(folder)?));
    let results = Results::merge(folders.iter().map(read).collect::<Result<_>>()?)?;
    say(&format!("seed {}, backend {}", results.seed, results.backend));
    let saved = Folder::claim(out, &[])?.write(&results)?;
    Ok(output::announce(&results, &saved))
}
