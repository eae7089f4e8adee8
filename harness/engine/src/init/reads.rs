//! Which of the program's requests a drafted backend file makes.

use super::program::shown;
use super::trial::Trial;
use crate::{Error, Result};
use staleproof_core::answers::difference::outline;
use staleproof_core::driver::http_status;
use staleproof_model::{Answer, Outcome};

impl Trial<'_> {
    /// Leaves out requests that fail, and tells a backup tool.
    pub fn choose_reads(&mut self) -> Result<()> {
        (self.progress)("trying the reads");
        let mut rehearsal = self.rehearsal()?;
        self.open(&mut rehearsal)?;
        let answers = rehearsal.read_all()?;
        self.require_access(&answers, &rehearsal.log())?;
        self.file.answers_database = self.file.words.iter().any(|word| word.contains("{out}"))
            && matches!(&answers[0], Outcome::Answered(Answer::Output(text)) if text.starts_with("SQLite format 3"));
        if answers.iter().any(|answer| matches!(answer, Outcome::Answered(_))) {
            let redactor = self.redactor.clone();
            self.drop_reads(|read| {
                matches!(answers[read], Outcome::Failed(_))
                    .then(|| outline(&answers[read], &redactor))
            });
        }
        Ok(())
    }

    /// No write can mend a request that the server turns away.
    pub fn require_access(&self, answers: &[Outcome], log: &[String]) -> Result<()> {
        let is_refused = |answer| matches!(http_status(answer), Some(400..=403 | 405));
        let (Some((_, requests)), Some(answer), true) =
            (&self.file.requests, answers.last(), answers.iter().all(is_refused))
        else {
            return Ok(());
        };
        let error = Error::Usage(format!(
            "no backend was written: {} has status {}",
            requests.last().map(shown).unwrap_or_default(),
            http_status(answer).unwrap_or_default()
        ));
        let advice = "Correct --http, send credentials with --header \"Name: value\", or log in under `staleproof record`";
        Err(error.with_line(self.log_lines(log)).with_line(Some(advice.into())))
    }

    /// `log` is that of the last read.
    pub fn require_some_read(&self, answers: &[Outcome], log: &[String]) -> Result<()> {
        let failures: Option<Vec<_>> = answers.iter().map(|answer| self.failure(answer)).collect();
        let last_request = self.file.requests.as_ref().and_then(|(_, requests)| requests.last());
        let Some((failure, request)) = failures.and_then(|mut all| all.pop()).zip(last_request)
        else {
            return Ok(());
        };
        let error =
            Error::Inconclusive(format!("on a fresh server, {} gave {failure}", shown(request)));
        Err(error.with_line(self.log_lines(log)))
    }

    pub fn log_lines(&self, log: &[String]) -> Option<String> {
        let line = |line: &String| format!("  log: {}", self.redactor.message(line));
        (!log.is_empty()).then(|| log.iter().map(line).collect::<Vec<_>>().join("\n"))
    }

    /// If there is a reason against every one, all stay, and the set-up check says what is wrong.
    pub fn drop_reads(&mut self, reason: impl Fn(usize) -> Option<String>) {
        let Some((_, requests)) = &mut self.file.requests else { return };
        if (0..requests.len()).all(|read| reason(read).is_some()) {
            return;
        }
        for (read, request) in std::mem::take(requests).into_iter().enumerate() {
            match reason(read) {
                Some(reason) => {
                    let remark = format!("left out {}: {reason}", shown(&request));
                    self.told.push(remark.clone());
                    self.file.remarks.push(remark);
                }
                None => requests.push(request),
            }
        }
    }
}

pub fn unchanging(answer: &Outcome) -> String {
    format!("no drafted write changes its answer{}", status_note(answer))
}

pub fn status_note(answer: &Outcome) -> String {
    match http_status(answer) {
        Some(status @ 300..=399) => {
            format!(", which is a redirection with status {status}; it leads away from the server")
        }
        Some(status @ (401 | 403)) => {
            format!(", which has status {status}; send credentials with --header")
        }
        Some(status) => format!(", which has status {status}"),
        None => String::new(),
    }
}
