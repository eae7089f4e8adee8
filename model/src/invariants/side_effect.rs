//! A reader leaves the files as they are, save for what its contract allows.

use crate::{Effect, Expectations, History, Kind, Rules, Touch, Violation};

const ALLOW_CHECKPOINTS: &str = "\nAny read-write connection may checkpoint and remove sidecars. \
    If yours is meant to, set `checkpoints = true` under [contract].";
const ALLOW_COMMITS: &str =
    "\nIf the reader is meant to write, add `commits = true` under [contract].";

pub fn check(history: &History, rules: &Rules, _: &mut dyn Expectations) -> Vec<Violation> {
    history.effects.iter().filter_map(|effect| side_effect(effect, rules)).collect()
}

fn side_effect(effect: &Effect, rules: &Rules) -> Option<Violation> {
    let verb = match effect.touch {
        _ if effect.is_housekeeping && (rules.checkpoints || rules.commits) => return None,
        _ if effect.is_commit && rules.commits => return None,
        Touch::Created if effect.is_sidecar && rules.creates_sidecars => return None,
        Touch::Created => "created",
        Touch::Changed => "changed",
        Touch::Removed => "removed",
    };
    let advice = match effect {
        Effect { is_housekeeping: true, .. } => ALLOW_CHECKPOINTS,
        Effect { is_commit: true, is_sidecar: true, .. } => ALLOW_COMMITS,
        _ => "",
    };
    Some(Violation {
        kind: Kind::SideEffect,
        at: effect.at,
        request: Some(effect.during.clone()),
        message: format!("{verb} {}{advice}", effect.file),
    })
}
