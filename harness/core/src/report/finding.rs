//! A broken invariant with its scenario, and what makes two of them the same.

use super::Explanation;
use crate::Fault;
use crate::answers::difference::Difference;
use crate::render::race::Comparison;
use crate::render::trace::TraceRow;
use crate::render::{describe, trace};
use crate::run::Run;
use crate::scenario::{Scenario, Symptom};
use crate::schedule::Schedule;
use serde::{Deserialize, Serialize};
use staleproof_model::{Kind, Read, Request, Violation};
use std::collections::BTreeSet;
use std::fmt;

const MAX_TRACE_ROWS: usize = 200;
const DIFFERENCES_IN_TEXT: usize = 4;

/// Something in a schedule that a failure cannot do without.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Need {
    Fault(Fault),
    WritersInChildren,
    PausedWriter,
    PausedReader,
}

impl Need {
    pub fn all_in(schedule: &Schedule) -> BTreeSet<Need> {
        let paused = schedule
            .steps
            .iter()
            .filter(|step| step.until.is_some())
            .filter_map(|step| step.action.pauses());
        let pauses =
            paused.map(
                |process| if process.is_reader() { Need::PausedReader } else { Need::PausedWriter },
            );
        let writers_in_children =
            schedule.start.writers_in_children.then_some(Need::WritersInChildren);
        Fault::all_in(schedule)
            .into_iter()
            .map(Need::Fault)
            .chain(pauses)
            .chain(writers_in_children)
            .collect()
    }

    /// These only reorder what readers and writers do anyway.
    fn is_timing(self) -> bool {
        !matches!(self, Need::Fault(fault) if fault != Fault::Kill)
    }
}

/// Failures with one symptom and the same needs count as one.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Identity {
    pub symptom: Symptom,
    pub needs: BTreeSet<Need>,
}

impl Identity {
    pub fn faults(&self) -> impl Iterator<Item = Fault> {
        self.needs
            .iter()
            .filter_map(|need| if let Need::Fault(it) = need { Some(*it) } else { None })
    }

    /// A failure that a simpler schedule shows too is not new because a race also leads to it.
    pub fn explains(&self, other: &Identity) -> bool {
        self.symptom == other.symptom
            && self.needs.is_subset(&other.needs)
            && other.needs.difference(&self.needs).all(|need| need.is_timing())
    }
}

/// A case's place in a run. It is the same on every machine, worker and shard.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum CaseId {
    Scenario(u64),
    /// The chain, and the run of it or of a part.
    Essential(u64, u64),
    BuiltIn(u64),
    /// The pass, the planned case, and the case derived from it.
    Sweep(u8, u64, u64),
    /// With whether feedback put another case in the place of the seed's.
    Fuzz(u64, bool),
    /// A schedule that was run as it was given.
    Given,
}

/// A broken invariant, with the shortest scenario found for it. It prints as a report.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Finding {
    pub identity: Identity,
    /// Its identity as first seen, before minimising.
    pub lead: Identity,
    pub case: CaseId,
    /// Which of a command reader's commands went wrong, counted from 0.
    pub command: Option<usize>,
    pub minimised: bool,
    pub steps: usize,
    pub headline: String,
    pub start: String,
    pub trace: Vec<TraceRow>,
    pub serial_orders: Option<Comparison>,
    pub details: Vec<String>,
    pub differences: Vec<Difference>,
    pub persists: Option<bool>,
    pub scenario: String,
    pub explanation: Explanation,
    /// Values from the user's database are shown by type and length.
    pub hides_values: bool,
}

impl Finding {
    /// `scenario` must be what `run` ran.
    pub fn new(
        run: &Run,
        violation: &Violation,
        mut scenario: Scenario,
        file: &str,
        case: CaseId,
    ) -> Self {
        let symptom = run.symptom(violation);
        let identity =
            Identity { symptom: symptom.clone(), needs: Need::all_in(&scenario.schedule) };
        let headline = describe::headline(run, violation);
        let mut trace = trace::rows(run, file);
        trace.truncate(violation.at);
        trace.drain(..violation.at.saturating_sub(MAX_TRACE_ROWS));
        scenario.finding = Some(symptom);
        let start = scenario.schedule.start;
        Finding {
            lead: identity.clone(),
            identity,
            case,
            command: match run.call(violation.at).map(|call| &call.request) {
                Some(Request::Read(Read::Run(command))) => Some(*command),
                _ => None,
            },
            minimised: false,
            steps: scenario.schedule.steps.len(),
            start: if start == Default::default() { String::new() } else { start.to_string() },
            trace,
            serial_orders: describe::serial_orders(run, violation),
            details: describe::details(run, violation),
            differences: describe::differences(run, violation),
            persists: describe::persists(run, violation),
            scenario: format!("# {headline}\n{scenario}"),
            headline,
            explanation: Explanation::default(),
            hides_values: run.redactor.is_active(),
        }
    }

    pub fn kind(&self) -> Kind {
        self.identity.symptom.kind
    }

    /// The protocol's name for the request that went wrong, if one did.
    pub fn read(&self) -> Option<&str> {
        if self.command.is_some() { None } else { self.identity.symptom.request.as_deref() }
    }

    /// The text of a scenario file that replays it.
    pub fn scenario(&self) -> &str {
        &self.scenario
    }

    /// Whether it lasts, and whether it takes a simulated fault.
    pub fn nature(&self) -> String {
        let lasts = match self.persists {
            Some(true) => "The next read is wrong too. ",
            Some(false) => "The next read is right. ",
            None => "",
        };

        let rough = if self.minimised || self.case == CaseId::Given {
            ""
        } else {
            " Not minimised: some steps may be spare."
        };
        match &self.identity.faults().map(Fault::name).collect::<Vec<_>>()[..] {
            [] => format!("{lasts}No simulated fault is involved.{rough}"),
            faults => format!("{lasts}Simulated: {}.{rough}", faults.join(", ")),
        }
    }
}

impl fmt::Display for Finding {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        writeln!(f, "{}\n", self.headline)?;
        self.write_body(f)
    }
}

impl Finding {
    /// All but the headline.
    pub(super) fn write_body(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if !self.start.is_empty() {
            writeln!(f, "  {}", self.start)?;
        }
        writeln!(f, "{}", trace::table(&self.trace))?;
        let orders = self.serial_orders.as_ref().map(Comparison::lines).unwrap_or_default();
        orders
            .iter()
            .chain(&self.details)
            .try_for_each(|line| writeln!(f, "{}", crate::text::inert(line)))?;
        let rows =
            self.differences.iter().filter(|row| row.key != "count").take(DIFFERENCES_IN_TEXT);
        rows.into_iter().try_for_each(|row| writeln!(f, "{row}"))?;
        if self.differences.len() > DIFFERENCES_IN_TEXT {
            writeln!(f, "  ...")?;
        }
        if self.hides_values {
            writeln!(f, "{}", crate::redact::HINT)?;
        }
        f.write_str(&self.nature())
    }
}
