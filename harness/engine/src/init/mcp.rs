//! Asks an MCP server for its tools, and drafts calls to them.

use super::own_write::{Candidate, OwnWrite};
use super::program;
use super::start::{self, Start};
use super::tools::{self, Seen, Tool};
use super::trial::Trial;
use crate::{Error, Result};
use staleproof_core::answers::difference::outline;
use staleproof_core::other_files::OtherFiles;
use staleproof_core::text::excerpt;
use staleproof_model::{Answer, Outcome};
use std::collections::BTreeMap;
use std::path::Path;

const MAX_PAGES: usize = 50;

impl Trial<'_> {
    pub fn list_tools(&mut self) -> Result<Vec<Tool>> {
        (self.progress)("asking the server for its tools");
        let given = self.file.requests.take();
        let tools = self.list_pages();
        self.file.requests = given;
        tools
    }

    fn list_pages(&mut self) -> Result<Vec<Tool>> {
        let (mut tools, mut params) = (Vec::new(), toml::Table::new());
        for _ in 0..MAX_PAGES {
            let request = toml::Table::from_iter([
                ("method".into(), "tools/list".into()),
                ("params".into(), params.clone().into()),
            ]);
            self.file.requests = Some(("mcp", vec![request.into()]));
            let mut rehearsal = self.rehearsal()?;
            self.open(&mut rehearsal)?;
            let page = rehearsal.read(0)?;
            let Outcome::Answered(Answer::Fields(fields)) = &page else {
                let problem = format!("`tools/list` gave {}", outline(&page, &self.redactor));
                if tools.is_empty() {
                    return Err(Error::Inconclusive(problem));
                }
                self.remark(format!("left out the tools on later pages: {problem}"));
                return Ok(tools);
            };
            tools.extend(tools::tools(fields));
            let Some(cursor) = tools::next_cursor(fields) else { return Ok(tools) };
            params.insert("cursor".into(), cursor.into());
        }
        self.remark(format!("left out the tools after the first {MAX_PAGES} pages"));
        Ok(tools)
    }

    /// With `tries_writes`, the other tools are not left out yet.
    pub fn choose_reading_tools(&mut self, tools: &[Tool], tries_writes: bool) -> Result<()> {
        let (mut chosen, mut by_reason) = (Vec::new(), BTreeMap::<_, Vec<_>>::new());
        for tool in tools {
            let reason = match (tool.only_reads, tool.needs_arguments()) {
                (true, false) => {
                    chosen.push(program::tool_call(&tool.name)?);
                    continue;
                }
                (true, true) => "arguments are needed; give them as --mcp 'TOOL=JSON'",
                (false, _) if tries_writes => continue,
                (false, _) => "not known to only read; name any that does after --mcp",
            };
            by_reason.entry(reason).or_default().push(excerpt(&tool.name, 60));
        }
        if chosen.is_empty() {
            let names: Vec<_> = tools.iter().map(|tool| excerpt(&tool.name, 60)).collect();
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

    /// The tools that may write, less any that the user has named as reads. Those that need an id
    /// come last.
    pub fn writing_tools<'t>(&self, tools: &'t [Tool]) -> Vec<&'t Tool> {
        let reads = self.file.requests.iter().flat_map(|(_, calls)| calls);
        let reads: Vec<_> = reads.filter_map(|call| call.get("tool")?.as_str()).collect();
        let mut writing: Vec<_> =
            tools.iter().filter(|tool| !tool.only_reads && !reads.contains(&&*tool.name)).collect();
        writing.sort_by_key(|tool| tool.needs_id());
        writing
    }

    /// A call to each tool that needs no id.
    pub fn first_calls(tools: &[&Tool]) -> Vec<OwnWrite> {
        let creating = tools.iter().filter(|tool| !tool.needs_id());
        creating.filter_map(|tool| tool.candidate(&Seen::default()).all_forms().next()).collect()
    }

    /// Where the database holds nothing with an id, the server makes something. If its id is
    /// random, the cases start from that state.
    pub fn tool_candidates(&mut self, tools: &[&Tool]) -> Result<Vec<Candidate>> {
        let creating = Self::first_calls(tools);
        let (mut rehearsal, mut seen) = (self.rehearsal_with(creating.clone())?, Seen::default());
        self.open(&mut rehearsal)?;
        rehearsal.read_all()?.iter().for_each(|answer| seen.add(answer));
        if !seen.has_id() && tools.iter().any(|tool| tool.needs_id()) {
            // Its texts must not be those of any case's writes.
            rehearsal.skip_numbers();
            for write in creating {
                let called = rehearsal.write(&write.name)?;
                if self.objection(&called).is_some() {
                    continue;
                }
                seen.add(&called.outcome);
                rehearsal.read_all()?.iter().for_each(|answer| seen.add(answer));
                if seen.has_id() && seen.has_counted_ids() {
                    break;
                } else if seen.has_id() {
                    let snapshot = start::snapshot(rehearsal.folder(), &OtherFiles::default())?;
                    if let Start::Existing { from, .. } = &self.file.start {
                        self.file.path.get_or_insert(from.clone());
                    }
                    self.start_from_snapshot(&snapshot, Path::new(&self.file.name.clone()))?;
                    break;
                }
            }
        }
        Ok(tools.iter().map(|tool| tool.candidate(&seen)).collect())
    }
}
