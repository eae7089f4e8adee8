//! The user's program and its requests, as `[reader]` will give them.

use crate::{Error, Result};
use staleproof_core::error::Doing;
use std::collections::BTreeMap;
use std::path::Path;
use toml::Value;

/// A tool that does not say whether it only reads is tried if its name holds one of these.
const READING_WORDS: [&str; 12] = [
    "count", "describe", "find", "get", "info", "list", "read", "report", "show", "stats",
    "status", "summary",
];

#[derive(Clone)]
pub enum Requests {
    /// The command runs once for each read.
    None,
    Http(Vec<String>),
    /// Each is `TOOL` or `TOOL=JSON`. With none, the server is asked.
    Mcp(Vec<String>),
}

impl Requests {
    /// The key of `[reader]` that lists them, and its values.
    pub fn listed(&self) -> Result<Option<(&'static str, Vec<Value>)>> {
        Ok(match self {
            Requests::None => None,
            Requests::Http(paths) => Some((
                "http",
                paths
                    .iter()
                    .map(|path| format!("/{}", path.trim_start_matches('/')).into())
                    .collect(),
            )),
            Requests::Mcp(calls) => {
                Some(("mcp", calls.iter().map(|call| tool_call(call)).collect::<Result<_>>()?))
            }
        })
    }
}

pub fn tool_call(call: &str) -> Result<Value> {
    let (tool, arguments) = call.split_once('=').unwrap_or((call, "{}"));
    let arguments: toml::Table = serde_json::from_str(arguments).map_err(|error| {
        Error::Usage(format!(
            "the arguments of the tool {tool} must be a JSON object with no null: {error}"
        ))
    })?;
    let mut table = toml::Table::from_iter([("tool".into(), tool.into())]);
    if !arguments.is_empty() {
        table.insert("arguments".into(), arguments.into());
    }
    Ok(table.into())
}

pub struct Tool {
    pub name: String,
    /// Why it is not called, unless it only reads and needs no argument.
    pub objection: Option<&'static str>,
}

/// From one page of the answer to `tools/list`.
pub fn tools(page: &BTreeMap<String, String>) -> Vec<Tool> {
    let words = regex::Regex::new("[A-Z]?[a-z]+|[A-Z]+").expect("a valid pattern");
    let tool = |index: usize| {
        let field = |name| page.get(&format!("/tools/{index}/{name}"));
        let name: String = serde_json::from_str(field("name")?).ok()?;
        let sounds_so = words
            .find_iter(&name)
            .any(|word| READING_WORDS.contains(&&*word.as_str().to_lowercase()));
        let only_reads = field("annotations/readOnlyHint").map_or(sounds_so, |hint| hint == "true");
        let objection = if !only_reads {
            Some("not known to only read; name any that does after --mcp")
        } else if field("inputSchema/required/0").is_some() {
            Some("arguments are needed; give them as --mcp 'TOOL=JSON'")
        } else {
            None
        };
        Some(Tool { name, objection })
    };
    (0..).map_while(tool).collect()
}

pub fn next_cursor(page: &BTreeMap<String, String>) -> Option<String> {
    serde_json::from_str(page.get("/nextCursor")?).ok()
}

/// Puts `{port}` in the place of a port that the command names.
pub fn with_port(words: &mut [String]) {
    let named = regex::Regex::new(r"(?i)^(\S*port=|\S*:|)\d{4,5}$").expect("a valid pattern");
    let is_chosen = words.iter().any(|word| word.contains("{port}"));
    if let Some(word) = words.iter_mut().rfind(|word| !is_chosen && named.is_match(word)) {
        *word = named.replace(word, "${1}{port}").into();
    }
}

/// The command must never be pointed at the user's own file.
pub fn with_placeholder(command: &[String], database: &Path) -> Result<Vec<String>> {
    let real = database.canonicalize().doing("read", database)?;
    let is_it = |path: &str| Path::new(path).canonicalize().is_ok_and(|path| path == real);
    let in_word = regex::Regex::new(r#"[^\s=:?'"]+"#).expect("a valid pattern");
    let replace =
        |word: &String| {
            if is_it(word) {
                "{db}".into()
            } else {
                in_word
                    .replace_all(word, |part: &regex::Captures| {
                        if is_it(&part[0]) { "{db}".into() } else { part[0].to_owned() }
                    })
                    .into_owned()
            }
        };
    let words: Vec<String> = command.iter().map(replace).collect();
    if !words.iter().any(|word| word.contains("{db}") || word.contains("{dir}")) {
        return Err(Error::Usage(
            "the command does not name the database; write {db} for its path, or {dir} for its folder. For a variable, begin the command with: env NAME={db}".into(),
        ));
    }
    Ok(words)
}
