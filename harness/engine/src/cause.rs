use staleproof_core::report;
use std::fmt;

/// One bug, with every finding that it gives. It prints as a report.
#[derive(Clone, Debug, PartialEq)]
pub struct Cause {
    title: String,
    findings: Vec<usize>,
    locations: Vec<(String, usize)>,
    text: String,
}

impl Cause {
    pub(crate) fn of(cause: &report::Cause) -> Self {
        Cause {
            title: cause.title(),
            findings: cause.members.iter().map(|(index, _)| *index).collect(),
            locations: cause.locations().iter().map(|it| (it.file.clone(), it.line)).collect(),
            text: staleproof_core::text::inert(&cause.to_string()),
        }
    }

    /// Why it went wrong, in plain words.
    pub fn title(&self) -> &str {
        &self.title
    }

    /// Indexes into [`Report::findings`](crate::Report::findings), the plainest first.
    pub fn findings(&self) -> &[usize] {
        &self.findings
    }

    /// Files and lines of the reader's source, innermost first. There may be none.
    pub fn locations(&self) -> &[(String, usize)] {
        &self.locations
    }
}

impl fmt::Display for Cause {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.text)
    }
}
