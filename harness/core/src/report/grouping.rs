//! Whether two findings show one bug: by why each went wrong, and by where the reader was.

use super::{Finding, Need};
use crate::Fault;
use crate::evidence::Why;
use crate::source::Frame;
use std::collections::BTreeSet;

/// One mistake can show as any of the diagnoses in its family.
pub fn family(why: Why) -> Why {
    match why {
        Why::WeakCheck | Why::RacingCheck => Why::Unlocked,
        Why::CacheOnFileTimes | Why::CacheBadlyChecked | Why::LateFill => Why::CacheUnchecked,
        Why::LostUpdate | Why::CheckThenInsert | Why::DoubleClaim => Why::ReadThenWrite,
        Why::VersionWrittenLate => Why::SplitMigration,
        other => other,
    }
}

pub fn is_about_writes(why: Why) -> bool {
    use Why::*;
    matches!(
        family(why),
        ReadThenWrite
            | DeferredUpgrade
            | NoTimeout
            | LockHeldTooLong
            | ForgottenCommit
            | MissingRollback
            | SharedConnection
            | VersionReadEarly
            | SplitMigration
            | SplitRecovery
            | WalSwitch
            | EarlyReply
            | FilesOutOfStep
    )
}

/// Those that change what the reader meets, and not only when.
pub fn environment_faults(finding: &Finding) -> BTreeSet<Fault> {
    let environment_fault = |fault| match fault {
        Fault::CoarseStat => Some(Fault::FrozenStat),
        Fault::Kill | Fault::OldWriter | Fault::Crash => None,
        fault => Some(fault),
    };
    finding.identity.faults().filter_map(environment_fault).collect()
}

pub fn is_race(finding: &Finding) -> bool {
    finding.identity.needs.contains(&Need::PausedReader)
}

/// To let a finding pass takes more evidence than to list it under another.
pub fn covers(known: &Finding, new: &Finding) -> bool {
    let (ours, theirs) = (&known.explanation, &new.explanation);
    ours.why.and(theirs.why).is_some()
        && ours.at.is_some() == theirs.at.is_some()
        && is_same_bug(known, new)
}

/// Whether `other` is a further symptom of the bug that the plainer `first` shows.
pub fn is_same_bug(first: &Finding, other: &Finding) -> bool {
    let (ours, theirs) = (&first.explanation, &other.explanation);
    let (symptom, same_request) =
        (&first.identity.symptom, first.identity.symptom.request == other.identity.symptom.request);
    let agree = |ours: Option<&Frame>, theirs: Option<&Frame>| {
        ours.zip(theirs).map(|(a, b)| a.is_at(b) || (same_request && a.is_in_function_of(b)))
    };
    let origins = agree(
        ours.origin.as_ref().map(|it| &it.frames[0]),
        theirs.origin.as_ref().map(|it| &it.frames[0]),
    );
    let places = agree(ours.anchor(), theirs.anchor());
    let (needed, also_needed) = (environment_faults(first), environment_faults(other));
    let same_words = (symptom.kind, &symptom.detail)
        == (other.identity.symptom.kind, &other.identity.symptom.detail);
    let (Some(why), Some(other_why)) = (ours.why, theirs.why) else {
        return same_words || (!needed.is_empty() && needed == also_needed);
    };
    match why {
        _ if family(why) != family(other_why) => false,
        // One setting of the connection mends it everywhere.
        Why::NoTimeout
        | Why::SharedConnection
        | Why::WalSwitch
        | Why::StaleLock
        | Why::NoJournal => true,
        Why::VersionReadEarly => places != Some(false),
        Why::EarlyReply | Why::FilesOutOfStep => same_request || places == Some(true),
        _ if is_about_writes(why) => places.unwrap_or(same_request),
        Why::SplitWrite => {
            places == Some(true)
                || (symptom.request.is_some() && same_request)
                || (places.is_none() && same_words)
        }
        // Any statement may be the first of a transaction that never ends.
        Why::HeldSnapshot
            if [ours, theirs]
                .iter()
                .all(|it| it.at.as_ref().is_some_and(|at| at.in_transaction)) =>
        {
            origins != Some(false)
        }
        _ if !matches!(family(why), Why::Unlocked | Why::CacheUnchecked) => places != Some(false),
        _ if !needed.is_subset(&also_needed)
            && (why != other_why || !also_needed.is_subset(&needed)) =>
        {
            false
        }
        // The commit may fall into any statement of the fill, or of a function that it calls.
        Why::LateFill if why == other_why => {
            places != Some(false) || ours.is_inside(theirs) || theirs.is_inside(ours)
        }
        _ if why == other_why && is_race(first) && why != Why::Unlocked => places != Some(false),
        _ if why == other_why => origins != Some(false) || places == Some(true),
        // A race through a hole that is open without one is no new bug.
        _ => origins.is_none_or(|same| same && !is_race(first)),
    }
}
