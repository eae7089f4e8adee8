//! One schedule, with its full trace.

use crate::arguments::Replaying;
use crate::output::Folder;
use crate::output::terminal::{say, say_finding, say_verdict};
use crate::session;
use crate::status::Status;
use staleproof::internal::{
    self as engine, GENERATOR, Lab, Profile, Results, Rig, Scenario, excerpt, trace,
};
use staleproof::{Error, Finding, Result};

pub fn replay(options: &Replaying) -> Result<Status> {
    let saved = options.file.as_deref().map(Scenario::load).transpose()?;
    let backend = session::backend_name(&options.backend);
    let reason: String =
        session::fallback(&options.backend).iter().map(|reason| format!("; {reason}")).collect();
    match options.seed.zip(options.case) {
        Some((seed, case)) => say(&format!(
            "seed {seed}, case {case}, generator {GENERATOR}, backend {backend}{reason}"
        )),
        None => say(&format!("backend {backend}{reason}")),
    }
    let rig = session::rig(&options.backend)?;
    let seed = options.seed.unwrap_or_default();
    let scenario = saved
        .unwrap_or_else(|| Profile::of(&rig).case(seed, options.case.unwrap_or_default()).into());
    rig.notes
        .iter()
        .cloned()
        .chain(changes_since(&scenario, &rig))
        .for_each(|note| say(&format!("note: {note}")));
    if let Some(obstacle) = rig.obstacle(&scenario) {
        return Err(Error::Inconclusive(format!(
            "the scenario {obstacle}, which is outside this backend's contract here"
        )));
    }
    let lab = &mut Lab::new(&rig)?;
    let run = engine::replay(lab, &scenario)?;
    let recorded = scenario.finding.as_ref().and_then(|symptom| run.violation(symptom));
    let violation = recorded.or(run.violations.first());
    let finding =
        violation.map(|found| engine::as_given(lab, &run, found, scenario.clone())).transpose()?;
    say("");
    match &finding {
        Some(finding) => {
            say_finding(&Finding::with_trace(finding.clone(), trace::rows(&run, rig.file())))
        }
        None => say(&format!("  {}\n{}", scenario.schedule.start, trace::text(&run, rig.file()))),
    }
    for line in run.lines.iter().filter(|line| line.note.contains("never reached")) {
        say(&format!(
            "note: step {} {}, so the race that it describes did not take place",
            line.step + 1,
            line.note
        ));
    }
    let results = Results {
        backend: backend.into(),
        seed,
        shard: (1, 1),
        cases: 1,
        steps: run.steps.len() as u64,
        doubts: run.abandoned.into_iter().collect(),
        candidates: finding.into_iter().collect(),
        ..Results::default()
    };
    if let Some(out) = &options.out {
        Folder::claim(out, options.file.as_deref().as_slice())?.write(&results)?;
    }
    results.doubts.iter().for_each(|doubt| say(doubt));
    say_verdict(results.verdict(), &format!("{}{reason}", results.verdict()));
    Ok(results.verdict().into())
}

/// How the versions and files differ from those that the finding recorded.
fn changes_since(scenario: &Scenario, rig: &Rig) -> Vec<String> {
    let mut now = rig.identity();
    now.push(("generator".into(), GENERATOR.to_string()));
    let change = |(name, then): &(String, String)| {
        let (_, now) = now.iter().find(|(known, now)| known == name && now != then)?;
        Some(match name.strip_prefix("sha256:") {
            Some(file) => format!("{file} has changed since this was found: its SHA-256 differs"),
            None => format!(
                "this was found with {name} {}, which differs from the present {now}",
                excerpt(then, 40)
            ),
        })
    };
    scenario.origin.iter().filter_map(change).collect()
}
