//! Writes the headers of a scenario file.

use super::Scenario;
use super::file::FORMAT;
use crate::schedule::{quoted, word};
use std::fmt;
use std::fmt::{Display, Formatter};

impl Display for Scenario {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        writeln!(f, "staleproof {FORMAT}")?;
        if let Some(backend) = &self.backend {
            writeln!(f, "backend {}", word(backend))?;
        }
        if let Some(kind) = self.expect {
            writeln!(f, "expect {kind}")?;
        }
        if let Some(found) = &self.finding {
            let request = found.request.as_deref().map_or("-".into(), word);
            writeln!(f, "finding {} {request} {}", found.kind, quoted(&found.detail))?;
        }
        if let Some(reason) = &self.accept {
            writeln!(
                f,
                "accept {}{}",
                quoted(reason),
                if self.whole_cause { " whole-cause" } else { "" }
            )?;
        }
        for (name, value) in &self.origin {
            writeln!(f, "origin {} {}", word(name), word(value))?;
        }
        write!(f, "\n{}", self.schedule)
    }
}
