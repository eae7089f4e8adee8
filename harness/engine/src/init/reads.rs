//! Which of the program's requests a drafted backend file makes.

use super::program;
use super::program::Tool;
use super::trial::Trial;
use crate::{Error, Result};
use staleproof_core::answers::difference::outline;
use staleproof_core::driver::http_status;
use staleproof_core::preflight;
use staleproof_core::redact::query::without_secrets;
use staleproof_core::text::excerpt;
use staleproof_model::{Answer, Outcome};
use std::collections::BTreeMap;

const MAX_PAGES: usize = 50;

impl Trial<'_> {
    /// Asks an MCP server for its tools, leaves out requests that fail, and tells a backup tool.
    pub fn choose_reads(&mut self) -> Result<()> {
        if self.file.lacks_port() {
            self.told.push("the command names no port, so it is given one in the variable PORT; else write {port} in it".into());
        }
        if self.file.requests.as_ref().is_some_and(|(_, calls)| calls.is_empty()) {
            self.choose_tools()?;
        }
        let answers = preflight::first_answers(self.backend()?, self.halt.clone())?;
        self.file.answers_database = self.file.words.iter().any(|word| word.contains("{out}"))
            && matches!(&*answers[0], Outcome::Answered(Answer::Output(text)) if text.starts_with("SQLite format 3"));
        if answers.iter().any(|answer| matches!(**answer, Outcome::Answered(_))) {
            let redactor = self.redactor.clone();
            self.drop_reads(|read| {
                matches!(*answers[read], Outcome::Failed(_))
                    .then(|| outline(&answers[read], &redactor))
            });
        }
        Ok(())
    }

    pub fn drop_reads(&mut self, reason: impl Fn(usize) -> Option<String>) {
        let Some((_, requests)) = &mut self.file.requests else { return };
        for (read, request) in std::mem::take(requests).into_iter().enumerate() {
            match reason(read) {
                Some(reason) => {
                    let shown = request
                        .as_str()
                        .map_or(request.clone(), |path| without_secrets(path).into());
                    let remark = format!("left out {shown}: {reason}");
                    self.told.push(remark.clone());
                    self.file.remarks.push(remark);
                }
                None => requests.push(request),
            }
        }
    }

    fn choose_tools(&mut self) -> Result<()> {
        let (tools, mut chosen) = (self.list_tools()?, Vec::new());
        let mut by_reason: BTreeMap<&str, Vec<String>> = BTreeMap::new();
        for tool in &tools {
            match tool.objection {
                None => chosen.push(program::tool_call(&tool.name)?),
                Some(reason) => by_reason.entry(reason).or_default().push(excerpt(&tool.name, 60)),
            }
        }
        if chosen.is_empty() {
            let names: Vec<_> = by_reason.into_values().flatten().collect();
            return Err(Error::Usage(format!(
                "no tool is known to read without arguments; name one with --mcp 'TOOL={{\"KEY\": VALUE}}'. The server has: {}",
                names.join(", ")
            )));
        }
        for (reason, names) in by_reason {
            self.remark(format!("left out {}: {reason}", names.join(", ")));
        }
        self.file.requests = Some(("mcp", chosen));
        Ok(())
    }

    fn list_tools(&mut self) -> Result<Vec<Tool>> {
        let (mut tools, mut params) = (Vec::new(), toml::Table::new());
        for _ in 0..MAX_PAGES {
            let request = toml::Table::from_iter([
                ("method".into(), "tools/list".into()),
                ("params".into(), params.clone().into()),
            ]);
            self.file.requests = Some(("mcp", vec![request.into()]));
            let page = preflight::first_answers(self.backend()?, self.halt.clone())?.remove(0);
            let Outcome::Answered(Answer::Fields(fields)) = &*page else {
                let problem = format!("`tools/list` gave {}", outline(&page, &self.redactor));
                if tools.is_empty() {
                    return Err(Error::Inconclusive(problem));
                }
                self.remark(format!("left out the tools on later pages: {problem}"));
                return Ok(tools);
            };
            tools.extend(program::tools(fields));
            let Some(cursor) = program::next_cursor(fields) else { return Ok(tools) };
            params.insert("cursor".into(), cursor.into());
        }
        self.remark(format!("left out the tools after the first {MAX_PAGES} pages"));
        Ok(tools)
    }
}

pub fn unchanging(answer: &Outcome) -> String {
    format!("no drafted write changes its answer{}", status_note(answer))
}

pub fn status_note(answer: &Outcome) -> String {
    match http_status(answer) {
        Some(status @ 300..=399) => format!(
            ", which is a redirection with status {status}; ask for the path that it leads to, or send a login's cookie in `headers`"
        ),
        Some(status @ (401 | 403)) => {
            format!(", which has status {status}; send credentials in `headers`")
        }
        Some(status) => format!(", which has status {status}"),
        None => String::new(),
    }
}
