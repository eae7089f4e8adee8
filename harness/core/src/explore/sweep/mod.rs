//! Systematic preemptions: in each starting state, each call is paused at each of its points while
//! each of the catalogue's interruptions and changes runs.

mod order;
mod scenes;
#[cfg(test)]
pub mod tests;

pub use scenes::{Scene, scenes};

use crate::catalogue::Profile;
use crate::catalogue::steps::{close, cycle, grow, open, rewrite};
use crate::evidence::Part;
use crate::run::Run;
use crate::schedule::{Action, MANY_ROWS, Point, ProcessId, Schedule, Step};

#[derive(Clone, Copy)]
struct SweepCase {
    scene: usize,
    /// The index among the scene's `inside`, or with no point among its `between`.
    peer: usize,
    point: Option<Point>,
}

pub struct Sweep {
    scenes: Vec<Scene>,
    /// Breadth first: all that a peer can do gets a case before any gets a second.
    cases: Vec<SweepCase>,
    /// How many points were left out.
    pub commuting: u64,
}

impl Sweep {
    /// Each scene comes with the points of its call. With `reduces`, a point is left out if it can
    /// show nothing that the one before it does not.
    pub fn plan(profile: &Profile, scenes: Vec<(Scene, Vec<Point>)>, reduces: bool) -> Sweep {
        let mut ranked = Vec::new();
        let mut commuting = 0;
        for (index, (scene, points)) in scenes.iter().enumerate() {
            // A large case costs as much as many small ones.
            let cost = if scene.start.rows >= MANY_ROWS { 2 } else { 1 };
            for peer in 0..scene.between.len() {
                ranked.push((cost, SweepCase { scene: index, peer, point: None }));
            }
            let first_turn = if scene.between.is_empty() { 1 } else { 2 };
            for (peer, actions) in scene.inside.iter().enumerate() {
                let is_distinct = |at: &usize| {
                    !(reduces && profile.uses_wal && order::commutes(scene, actions, points, *at))
                };
                let mut kept =
                    order::spread((0..points.len()).filter(is_distinct).map(|at| points[at]));
                order::stagger(profile, &scene.call, &mut kept);
                commuting += (points.len() - kept.len()) as u64;
                for (point, turn) in kept.into_iter().zip(first_turn..) {
                    ranked
                        .push((turn * cost, SweepCase { scene: index, peer, point: Some(point) }));
                }
            }
        }
        ranked.sort_by_key(|(turn, _)| *turn);
        Sweep {
            scenes: scenes.into_iter().map(|(scene, _)| scene).collect(),
            cases: ranked.into_iter().map(|(_, case)| case).collect(),
            commuting,
        }
    }

    pub fn total(&self) -> u64 {
        self.cases.len() as u64
    }

    pub fn case(&self, index: u64) -> Schedule {
        let SweepCase { scene, peer, point } = self.cases[index as usize];
        let Scene { start, before, call, between, inside } = &self.scenes[scene];
        let Some(point) = point else {
            return Schedule::new(
                *start,
                before.iter().chain(&between[peer]).chain([call]).cloned(),
            );
        };
        let mut schedule =
            Schedule::new(*start, before.iter().chain([call]).chain(&inside[peer]).cloned());
        schedule.steps[before.len()] = Step::paused(call.clone(), point);
        schedule
    }
}

/// Those that the step's own call passed.
pub fn points_of(run: &Run, step: usize) -> Vec<Point> {
    let process = |step: usize| run.steps[step].action.process();
    let mut points = Vec::new();
    for line in run.lines.iter().filter(|line| line.step == step) {
        if line.part != Part::Audit
            && line.background.is_none()
            && process(line.call) == process(step)
        {
            points.extend(&line.points);
        }
    }
    points
}

/// Every way to add one preemption after the last one that `run` had.
pub fn deeper(profile: &Profile, run: &Run) -> Vec<Schedule> {
    let steps = &run.steps[..run.own_steps.min(run.steps.len())];
    let Some(last_pause) = steps.iter().rposition(|step| step.until.is_some()) else {
        return Vec::new();
    };
    let mut schedules = Vec::new();
    for (index, step) in steps.iter().enumerate().skip(last_pause + 1) {
        let (Some(process), true) = (step.action.process(), step.action.can_pause()) else {
            continue;
        };
        let peers = match (steps[last_pause].action.process(), process) {
            // The call that was paused overtakes the one that interrupted it.
            (Some(outer), _) if outer != process => vec![vec![Action::resume(outer)]],
            (_, ProcessId::Reader(_)) => {
                vec![vec![open(), grow()], cycle(rewrite()), vec![close()]]
            }
            (_, ProcessId::Writer(_)) => vec![vec![profile.widest_read()]],
        };
        for point in points_of(run, index) {
            for actions in &peers {
                let mut preempted = vec![Step::paused(step.action.clone(), point)];
                preempted.extend(
                    actions.iter().cloned().chain([Action::resume(process)]).map(Step::from),
                );
                let steps = [&steps[..index], &preempted, &steps[index + 1..]].concat();
                schedules.push(Schedule { start: run.start, steps });
            }
        }
    }
    schedules
}
