//! A group of findings that show one bug, and its report.

use super::grouping::{environment_faults, family, is_race, is_same_bug};
use super::reasons::{effect, page, reason, shows_statements};
use super::{Explanation, Finding};
use crate::evidence::Why;
use crate::source::{Frame, Stack};
use staleproof_model::Kind;
use std::collections::{BTreeMap, BTreeSet};
use std::fmt;

const CALLERS_IN_TEXT: usize = 2;

/// One bug.
pub struct Cause<'a> {
    /// Indexes into the list of findings, each with its finding. The plainest comes first.
    pub members: Vec<(usize, &'a Finding)>,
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
                // It shows the serial orders, which a broken invariant does not.
                it.kind() != Kind::Race,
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
            Some(_) if lead.command == Some(0) => "the command",
            Some(request) => request,
            None if lead.kind() == Kind::Invariant => "a committed state",
            None if matches!(why, Some(Why::ForgottenCommit | Why::MissingRollback)) => {
                "the program"
            }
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

    pub fn page(&self) -> &'static str {
        page(self.lead().kind(), self.lead().explanation.why)
    }

    /// Innermost first.
    pub fn locations(&self) -> &'a [Frame] {
        self.lead().explanation.at.as_ref().map_or(&[], |stack| &stack.frames)
    }

    /// The other places that bear on it, each after a few words.
    pub fn related(&self) -> Vec<(&'static str, &'a Frame)> {
        let Explanation { why, at, before, origin, peer } = &self.lead().explanation;
        let is_new = |frame: &&Frame| self.locations().iter().all(|shown| !shown.is_at(frame));
        let made =
            if why.map(family) == Some(Why::CacheUnchecked) { "loaded at" } else { "opened at" };
        let passed = if *why == Some(Why::Unlocked) { "overtaken at" } else { "after" };
        let before =
            before.iter().filter_map(|stack| Some((passed, stack.frames.iter().rfind(is_new)?)));
        let origin =
            origin.iter().filter_map(|stack| Some((made, stack.frames.first().filter(is_new)?)));
        let peer = peer.iter().map(|stack| ("the other call at", &stack.frames[0]));
        if at.is_some() { before.chain(origin).chain(peer).collect() } else { Vec::new() }
    }

    /// The statements that bear on it, each after a few words.
    pub fn statements(&self) -> Vec<(&'static str, &'a str)> {
        let Explanation { why, at, before, peer, .. } = &self.lead().explanation;
        let sql = |words, stack: &'a Option<Stack>| Some((words, stack.as_ref()?.sql.as_deref()?));
        let mut statements = match (sql("SQL before the window", before), sql("SQL after it", at)) {
            _ if !why.is_some_and(shows_statements) => return Vec::new(),
            (Some(before), Some(after)) => vec![before, after],
            _ if *why == Some(Why::TwoSnapshots) => Vec::new(),
            _ => Vec::from_iter(sql("SQL", at)),
        };
        statements.extend(sql("SQL of the other call", peer));
        statements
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
        let statements = self.statements();
        let width = statements.iter().map(|(words, _)| words.len() + 1).max().unwrap_or(0);
        place.extend(
            statements.iter().map(|(words, sql)| format!("  {:width$} {sql}", format!("{words}:"))),
        );
        let place: String = place.iter().map(|line| format!("{line}\n")).collect();
        let place = if place.is_empty() { place } else { place + "\n" };
        // With no diagnosis, the headline is the title.
        let lead = self.lead();
        match self.fix() {
            Some(_) => write!(f, "{place}{}\n\n", lead.headline)?,
            None => write!(f, "{}\n\n{place}", lead.headline)?,
        }
        lead.write_body(f)?;
        self.also().into_iter().try_for_each(|also| write!(f, "\n{also}"))?;
        self.fix().into_iter().try_for_each(|fix| write!(f, "\nFix: {fix}"))?;
        write!(f, "\nManual: {}", self.page())
    }
}
