//! Groups findings into causes: by why each went wrong, and by where the reader was.

use super::reasons::{effect, reason};
use super::{Finding, Need};
use crate::contract::Fault;
use crate::evidence::Why;
use crate::source::{Frame, Stack};
use serde::{Deserialize, Serialize};
use staleproof_model::Kind;
use std::collections::{BTreeMap, BTreeSet};
use std::fmt;

const CALLERS_IN_TEXT: usize = 2;

/// A diagnosis, with the reader's stack at each of its operations where that could be had.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Explanation {
    pub why: Option<Why>,
    pub at: Option<Stack>,
    pub before: Option<Stack>,
    pub origin: Option<Stack>,
}

/// One bug.
pub struct Cause<'a> {
    /// Indexes into the list of findings, each with its finding. The plainest comes first.
    pub members: Vec<(usize, &'a Finding)>,
}

/// One mistake can show as any of the diagnoses in its family.
fn family(why: Why) -> Why {
    match why {
        Why::WeakCheck | Why::RacingCheck => Why::Unlocked,
        Why::CacheOnFileTimes | Why::CacheBadlyChecked | Why::LateFill => Why::CacheUnchecked,
        other => other,
    }
}

/// Those that change what the reader meets, and not only when.
fn environment_faults(finding: &Finding) -> BTreeSet<Fault> {
    let environment_fault = |fault| match fault {
        Fault::CoarseStat => Some(Fault::FrozenStat),
        Fault::Kill | Fault::OldWriter => None,
        fault => Some(fault),
    };
    finding.identity.faults().filter_map(environment_fault).collect()
}

fn is_race(finding: &Finding) -> bool {
    finding.identity.needs.contains(&Need::PausedReader)
}

impl Explanation {
    /// Two statements that go through one helper differ only in its caller.
    fn anchor(&self) -> Option<&Frame> {
        let before = self
            .before
            .iter()
            .filter(|_| self.why != Some(Why::Unlocked))
            .flat_map(|it| &it.frames);
        let frames = &self.at.as_ref()?.frames;
        let parted = frames.iter().zip(before).find(|(ours, theirs)| !ours.is_at(theirs));
        parted.map(|(ours, _)| ours).or(frames.first())
    }
}

/// To let a finding pass takes more evidence than to list it under another.
pub(super) fn covers(known: &Finding, new: &Finding) -> bool {
    let (ours, theirs) = (&known.explanation, &new.explanation);
    ours.why.and(theirs.why).is_some()
        && ours.at.is_some() == theirs.at.is_some()
        && is_same_bug(known, new)
}

/// Whether `other` is a further symptom of the bug that the plainer `first` shows.
fn is_same_bug(first: &Finding, other: &Finding) -> bool {
    let (ours, theirs) = (&first.explanation, &other.explanation);
    let (symptom, same_request) =
        (&first.identity.symptom, first.identity.symptom.request == other.identity.symptom.request);
    let agree = |ours: Option<&Frame>, theirs: Option<&Frame>| {
        let same_function =
            |(a, b): (&Frame, &Frame)| (&a.path, &a.function) == (&b.path, &b.function);
        ours.zip(theirs).map(|(a, b)| a.is_at(b) || (same_request && same_function((a, b))))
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
        Why::SplitWrite => places.unwrap_or(same_words),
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
        _ if why == other_why && is_race(first) && why != Why::Unlocked => places != Some(false),
        _ if why == other_why => origins != Some(false) || places == Some(true),
        // A race through a hole that is open without one is no new bug.
        _ => origins.is_none_or(|same| same && !is_race(first)),
    }
}

impl<'a> Cause<'a> {
    pub fn all(findings: &[&'a Finding]) -> Vec<Cause<'a>> {
        let mut plainest: Vec<_> = findings.iter().copied().enumerate().collect();
        plainest.sort_by_key(|(_, it)| {
            (
                it.explanation.why.is_none(),
                !it.minimised,
                is_race(it),
                environment_faults(it).len(),
                it.kind(),
                it.identity.needs.len(),
                it.steps,
            )
        });
        let mut causes: Vec<Cause> = Vec::new();
        for (index, finding) in plainest {
            let is_alike = |member: &Finding, lead: &Finding| {
                member.explanation.why == lead.explanation.why
                    && is_race(member) == is_race(lead)
                    && environment_faults(member) == environment_faults(lead)
            };
            let takes_it = |cause: &&mut Cause| {
                cause.members.iter().any(|(_, member)| {
                    is_alike(member, cause.lead()) && is_same_bug(member, finding)
                })
            };
            match causes.iter_mut().find(takes_it) {
                Some(cause) => cause.members.push((index, finding)),
                None => causes.push(Cause { members: vec![(index, finding)] }),
            }
        }
        causes
    }

    pub fn lead(&self) -> &'a Finding {
        self.members[0].1
    }

    pub fn title(&self) -> String {
        let (lead, why) = (self.lead(), self.lead().explanation.why);
        let caller = match lead.identity.symptom.request.as_deref() {
            Some("run") => "the command",
            Some(request) => request,
            None if lead.kind() == Kind::Invariant => "a committed state",
            None => "the reader",
        };
        let title = match why.map(reason) {
            None => return lead.headline.clone(),
            Some(reason) if reason.is_seen && lead.minimised && lead.kind() != Kind::Error => {
                reason.title.into()
            }
            Some(reason) => format!("likely {}", reason.title),
        };
        format!(
            "{}{}: {caller} {}",
            title[..1].to_uppercase(),
            &title[1..],
            effect(lead.kind(), why)
        )
    }

    pub fn fix(&self) -> Option<&'static str> {
        self.lead().explanation.why.map(|why| reason(why).fix)
    }

    /// Innermost first.
    pub fn locations(&self) -> &'a [Frame] {
        self.lead().explanation.at.as_ref().map_or(&[], |stack| &stack.frames)
    }

    /// The other places that bear on it, each after a few words.
    pub fn related(&self) -> Vec<(&'static str, &'a Frame)> {
        let Explanation { why, at, before, origin } = &self.lead().explanation;
        let is_new = |frame: &&Frame| self.locations().iter().all(|shown| !shown.is_at(frame));
        let made =
            if why.map(family) == Some(Why::CacheUnchecked) { "loaded at" } else { "opened at" };
        let passed = if *why == Some(Why::Unlocked) { "overtaken at" } else { "after" };
        let before =
            before.iter().filter_map(|stack| Some((passed, stack.frames.iter().rfind(is_new)?)));
        let origin =
            origin.iter().filter_map(|stack| Some((made, stack.frames.first().filter(is_new)?)));
        before.chain(origin).filter(|_| at.is_some()).collect()
    }

    /// The statements on either side of the window.
    pub fn statements(&self) -> Option<[&'a str; 2]> {
        let Explanation { why, at, before, .. } = &self.lead().explanation;
        let sql = |stack: &'a Option<Stack>| stack.as_ref()?.sql.as_deref();
        Some([sql(before)?, sql(at)?]).filter(|_| *why == Some(Why::TwoSnapshots))
    }

    /// Its other symptoms, in one line.
    pub fn also(&self) -> Option<String> {
        let mut by_kind: BTreeMap<Kind, BTreeSet<&str>> = BTreeMap::new();
        let name =
            |finding: &'a Finding| (finding.kind(), finding.identity.symptom.request.as_deref());
        for (kind, request) in
            self.members.iter().map(|(_, it)| name(it)).filter(|it| *it != name(self.lead()))
        {
            by_kind.entry(kind).or_default().extend(request);
        }
        let group =
            |(kind, requests): (Kind, BTreeSet<&str>)| match Vec::from_iter(requests).join(", ") {
                none if none.is_empty() => kind.to_string(),
                requests => format!("{kind} in {requests}"),
            };
        (!by_kind.is_empty()).then(|| {
            format!(
                "Also seen as: {}.",
                by_kind.into_iter().map(group).collect::<Vec<_>>().join("; ")
            )
        })
    }
}

impl fmt::Display for Cause<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.fix().is_some() {
            writeln!(f, "{}\n", self.title())?;
        }
        let mut place = Vec::new();
        let source = |frame: &Frame| frame.text().map(|text| format!("  {} | {text}", frame.line));
        if let [innermost, callers @ ..] = self.locations() {
            place.push(format!("  {innermost}"));
            place.extend(source(innermost));
            place.extend(
                callers
                    .iter()
                    .take(CALLERS_IN_TEXT)
                    .map(|caller| format!("  called from {caller}")),
            );
        }
        for (words, frame) in self.related() {
            place.push(format!("  {words} {frame}"));
            place.extend(source(frame));
        }
        place.extend(self.statements().map(|[before, after]| {
            format!("  SQL before the window: {before}\n  SQL after it:          {after}")
        }));
        let place: String = place.iter().map(|line| format!("{line}\n")).collect();
        let (place, finding) =
            (if place.is_empty() { place } else { place + "\n" }, self.lead().to_string());
        match (self.fix(), finding.split_once("\n\n")) {
            (None, Some((headline, rest))) => write!(f, "{headline}\n\n{place}{rest}")?,
            _ => write!(f, "{place}{finding}")?,
        }
        self.also().into_iter().try_for_each(|also| write!(f, "\n{also}"))?;
        self.fix().into_iter().try_for_each(|fix| write!(f, "\nFix: {fix}"))
    }
}
