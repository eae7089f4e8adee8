//! Smaller and simpler forms of a schedule, for the minimiser to try.

use super::ablate::{Whole, unpaused, without};
use crate::catalogue;
use crate::report::Need;
use crate::schedule::{Action, Checkpoint, Edit, Point, Schedule, Start, Step, Until, WriterStep};
use staleproof_intercept::Op;
use staleproof_model::{Read, Request};

const MAX_STEPS_FOR_PAIRS: usize = 18;
/// A race takes this many steps at the least, with one to warm the reader.
const SHORT_ENOUGH: usize = 7;
const MAX_AIM: u32 = 12;
/// One page, overflow pages, and several pages.
const SIZES: [(usize, usize); 6] = [(1, 5), (2, 5), (3, 5), (3, 6000), (6, 700), (12, 700)];

/// A step that opens an actor or ends the schedule is rarely spare, so chunks leave those in.
pub fn fewer_steps(schedule: &Schedule) -> Vec<Schedule> {
    let length = schedule.steps.len();
    let sizes =
        std::iter::successors(Some(length / 2), |size| Some(size / 2)).take_while(|size| *size > 1);
    let chunks = sizes.flat_map(|size| {
        (0..length).step_by(size).map(move |first| first..(first + size).min(length - 1))
    });
    let chunks = chunks
        .map(|chunk| schedule.dropping(|index, action| chunk.contains(&index) && !action.opens()));
    chunks.chain((0..length).map(|single| schedule.dropping(|index, _| index == single))).collect()
}

pub fn fewer_pairs(schedule: &Schedule) -> Vec<Schedule> {
    let length = schedule.steps.len();
    let pairs =
        (0..length).flat_map(|first| (first + 1..length - 1).map(move |second| (first, second)));
    let same_actor = |(first, second): &(usize, usize)| {
        schedule.steps[*first].action.process() == schedule.steps[*second].action.process()
    };
    let worthwhile =
        pairs.filter(|pair| length <= MAX_STEPS_FOR_PAIRS && (same_actor(pair) || length > 9));
    let runs = (0..length)
        .flat_map(|first| [3, 4].map(|size| first..first + size))
        .filter(|run| run.end < length);
    (worthwhile
        .map(|(first, second)| schedule.dropping(|index, _| index == first || index == second)))
    .chain(runs.map(|run| schedule.dropping(|index, _| run.contains(&index))))
    .collect()
}

pub fn fewer_actors(schedule: &Schedule) -> Vec<Schedule> {
    let actors: std::collections::BTreeSet<_> =
        schedule.steps.iter().filter_map(|step| step.action.process()).collect();
    let mut candidates = Vec::new();
    for process in actors {
        candidates.push(schedule.dropping(|_, action| action.process() == Some(process)));
        for lower in 1..process.number() {
            let mut merged = schedule.clone();
            let own = merged.steps.iter_mut().filter(|step| step.action.process() == Some(process));
            own.filter_map(|step| step.action.number_mut()).for_each(|number| *number = lower);
            candidates.push(merged);
        }
    }
    candidates
}

pub fn fewer_needs(schedule: &Schedule) -> Vec<Schedule> {
    let pauses = (0..schedule.steps.len()).filter(|index| schedule.steps[*index].until.is_some());
    let single = pauses.flat_map(|pause| {
        [Whole::Early, Whole::Late].map(|when| unpaused(schedule, when, |index, _| index == pause))
    });
    Need::all_in(schedule)
        .into_iter()
        .flat_map(|need| without(schedule, need))
        .chain(single)
        .chain(schedule.start.aged.then(|| Schedule {
            start: Start { aged: false, ..schedule.start },
            steps: schedule.steps.clone(),
        }))
        .collect()
}

pub fn resized(schedule: &Schedule, (rows, width): (usize, usize)) -> Schedule {
    Schedule { start: Start { rows, width, ..schedule.start }, steps: schedule.steps.clone() }
}

pub fn smaller_starts(schedule: &Schedule) -> Vec<Schedule> {
    // The default start needs no line in the scenario, so it beats even an empty one.
    let weight = |(rows, width): (usize, usize)| rows.abs_diff(1) * 100 + rows.max(1) * width;
    let now = weight((schedule.start.rows, schedule.start.width));
    SIZES
        .into_iter()
        .filter(|size| weight(*size) < now)
        .map(|size| resized(schedule, size))
        .collect()
}

/// A first write cycle may only have supplied rows that the start can hold instead.
pub fn without_first_cycle(schedule: &Schedule) -> Vec<Schedule> {
    let closes = |step: &Step| matches!(step.action, Action::Writer(_, WriterStep::Close));
    let Some(close) = schedule.steps.iter().position(closes) else { return Vec::new() };
    let rest = schedule.dropping(|index, action| {
        index <= close && action.process().is_some_and(|process| !process.is_reader())
    });
    [(1, 5), (3, 5), (12, 700)].map(|size| resized(&rest, size)).into()
}

pub fn joined_commits(schedule: &Schedule) -> Vec<Schedule> {
    let join = |second: usize| {
        let mut joined = schedule.clone();
        let mut removed = joined.steps.remove(second);
        joined.steps[second - 1].action.edits_mut()?.append(removed.action.edits_mut()?);
        Some(joined)
    };
    (1..schedule.steps.len()).filter_map(join).collect()
}

/// Two steps of the clock as one, with or without the steps between them.
pub fn joined_times(schedule: &Schedule) -> Vec<Schedule> {
    let spans = schedule.steps.iter().enumerate().filter_map(|(index, step)| {
        if let Action::Clock(span) = step.action { Some((index, span)) } else { None }
    });
    let spans: Vec<_> = spans.collect();
    let join = |group: &[(usize, std::time::Duration)]| {
        let (first, last) = (group[0].0, group[group.len() - 1].0);
        let mut joined = schedule.dropping(|index, _| (first..last).contains(&index));
        joined.steps[first].action = Action::Clock(group.iter().map(|(_, span)| *span).sum());
        joined
    };
    spans.windows(spans.len().max(2)).chain(spans.windows(2)).map(join).collect()
}

/// A schedule with several writes may become shorter only together with a change that is no gain by itself: more
/// rows, larger commits, or a close in place of a checkpoint.
pub fn shorter_variants(schedule: &Schedule) -> Vec<Schedule> {
    let writes = |step: &&Step| {
        matches!(
            step.action,
            Action::Writer(
                _,
                WriterStep::Commit { .. } | WriterStep::Checkpoint(_) | WriterStep::Vacuum
            )
        )
    };
    if schedule.steps.len() <= SHORT_ENOUGH || schedule.steps.iter().filter(writes).count() < 2 {
        return Vec::new();
    }
    let more_rows = resized(schedule, (12, 700));
    let (mut larger, mut closing) = (more_rows.clone(), schedule.clone());
    enlarge_commits(&mut larger);
    for step in &mut closing.steps {
        if let Action::Writer(_, step @ WriterStep::Checkpoint(_)) = &mut step.action {
            *step = WriterStep::Close;
        }
    }
    let passes = [fewer_needs, fewer_actors, fewer_steps];
    let variants = [closing, more_rows, larger];
    let candidates =
        variants.iter().flat_map(|variant| passes.iter().flat_map(|pass| pass(variant)));
    candidates.filter(|candidate| candidate.steps.len() < schedule.steps.len()).collect()
}

fn enlarge_commits(schedule: &mut Schedule) {
    for edits in schedule.steps.iter_mut().filter_map(|step| step.action.edits_mut()) {
        *edits = vec![Edit::Rewrite, Edit::Grow(6)];
    }
}

/// Steps that only build up the data or warm a cache cannot simply go: the pause would then miss
/// its page. These candidates do without them, to be aimed anew.
pub fn without_preparation(schedule: &Schedule) -> Vec<Schedule> {
    let Some(pause) = schedule.steps.iter().rposition(|step| step.until.is_some()) else {
        return Vec::new();
    };
    let paused = schedule.steps[pause].action.pauses();
    let opens_it = |action: &Action| action.process() == paused && action.opens();
    let mut bare = schedule.dropping(|index, action| index < pause && !opens_it(action));
    let mut candidates = vec![bare.clone()];
    enlarge_commits(&mut bare);
    candidates.push(resized(&bare, (12, 700)));
    let singles = (0..pause).filter(|index| !schedule.steps[*index].action.opens());
    candidates.extend(singles.map(|single| schedule.dropping(|index, _| index == single)));
    candidates.retain(|candidate| {
        schedule.steps.len() > SHORT_ENOUGH && candidate.steps.len() < schedule.steps.len()
    });
    candidates
}

/// Each schedule with its last pause at each of the first occurrences of the same operation.
pub fn aimed_anew(schedules: Vec<Schedule>) -> Vec<Schedule> {
    let mut candidates = Vec::new();
    for mut schedule in schedules {
        let last = schedule
            .steps
            .iter()
            .enumerate()
            .rev()
            .find_map(|(index, step)| Some((index, step.until?)));
        let Some((index, Until::Point(point))) = last else { continue };
        let reach =
            if point.event.op == Op::Read { MAX_AIM } else { point.occurrence.min(MAX_AIM) };
        for occurrence in 1..=reach {
            schedule.steps[index].until = Some(Until::Point(Point { occurrence, ..point }));
            candidates.push(schedule.clone());
        }
    }
    candidates
}

pub fn simpler_steps(schedule: &Schedule) -> Vec<Schedule> {
    let mut candidates = Vec::new();
    for (index, step) in schedule.steps.iter().enumerate() {
        for action in simpler(&step.action) {
            candidates.push(schedule.clone());
            candidates.last_mut().expect("just pushed").steps[index].action = action;
        }
    }
    candidates
}

fn simpler(action: &Action) -> Vec<Action> {
    let mut copy = action.clone();
    if let Some(edits) = copy.edits_mut().map(std::mem::take) {
        let with = |edits| {
            let mut action = copy.clone();
            if let Some(place) = action.edits_mut() {
                place.clone_from(&edits);
            }
            action
        };
        return simpler_edits(&edits).into_iter().map(with).collect();
    }
    match action {
        Action::Reader(number, Request::Read(Read::Get(ids))) if *ids != ["a"] => {
            let mut fewer = if ids.len() > 1 { ids.clone() } else { Vec::new() };
            fewer.push("a".into());
            // With every id in reach, the commits are free to become simpler.
            let all = ids.iter().any(|id| id.len() > 1).then(Vec::new);
            all.into_iter()
                .chain(fewer.into_iter().map(|id| vec![id]))
                .map(|ids| Action::read(*number, Read::Get(ids)))
                .collect()
        }
        Action::Writer(number, WriterStep::Checkpoint(mode)) if *mode != Checkpoint::Passive => {
            vec![Action::Writer(*number, WriterStep::Checkpoint(Checkpoint::Passive))]
        }
        Action::Files(step) => {
            Vec::from_iter(catalogue::file_edit(*step).simpler.map(Action::Files))
        }
        _ => Vec::new(),
    }
}

fn simpler_edits(edits: &[Edit]) -> Vec<Vec<Edit>> {
    if let [Edit::Named { name, times, number }] = edits {
        let fewer = [1, times / 2].into_iter().filter(|fewer| (1..*times).contains(fewer));
        return fewer
            .map(|times| vec![Edit::Named { name: name.clone(), times, number: *number }])
            .collect();
    }
    let plainest = [vec![Edit::put("a")], vec![Edit::put("b")]];
    let mut candidates: Vec<_> = plainest.into_iter().take_while(|plain| plain != edits).collect();
    for (index, edit) in edits.iter().enumerate() {
        let with =
            |replacement: &[Edit]| [&edits[..index], replacement, &edits[index + 1..]].concat();
        if edits.len() > 1 {
            candidates.push(with(&[]));
        }
        match edit {
            Edit::Delete(id) if id != "a" => candidates.push(with(&[Edit::Delete("a".into())])),
            Edit::Put { id, .. } if id != "a" && id != "b" => {
                candidates.push(with(&[Edit::Grow(1)]))
            }
            Edit::Grow(count @ 2..) => candidates.push(with(&[Edit::Grow(count / 2)])),
            Edit::Shrink(count @ 2..) => candidates.push(with(&[Edit::Shrink(count / 2)])),
            _ => {}
        }
    }
    candidates
}
