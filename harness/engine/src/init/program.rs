//! The user's program and its requests, as `[reader]` will give them.

use super::credentials::{Credentials, is_credential};
use super::own_write::Candidate;
use crate::{Error, Result};
use staleproof_core::redact::query::without_secrets;
use staleproof_core::text::excerpt;
use staleproof_core::text::pattern;
use toml::Value;

#[derive(Clone, Default)]
pub enum Requests {
    /// The command runs once for each read.
    #[default]
    None,
    Http(Vec<String>),
    /// Each is `TOOL` or `TOOL=JSON`. With none, the server is asked.
    Mcp(Vec<String>),
}

impl Requests {
    /// The key of `[reader]` that lists them, and its values.
    pub fn listed(
        &self,
        credentials: &mut Credentials,
    ) -> Result<Option<(&'static str, Vec<Value>)>> {
        Ok(match self {
            Requests::None => None,
            Requests::Http(paths) => {
                Some(("http", paths.iter().map(|path| http_path(path, credentials)).collect()))
            }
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

/// Whether the command is told where the copy is.
pub fn names_copy(words: &[String]) -> bool {
    words.iter().any(|word| word.contains("{db}") || word.contains("{dir}"))
}

/// Each is named by the words that set it apart from the reader's command.
///
/// Each line is split into words as a shell would. One that needs more of a shell is given to one.
pub fn writing_commands(lines: &[String], reader: &[String]) -> Result<Vec<Candidate>> {
    let needs_shell =
        pattern(r#"^\w+=|^(?:[^'"\\]|'[^']*'|"(?:[^"\\$`]|\\.)*"|\\.)*(?:[|&;<>$`]|"[^"]*[$`])"#);
    let mut candidates = Vec::<Candidate>::new();
    for line in lines.iter().map(|line| line.trim()) {
        let mut words = shlex::split(line).filter(|words| !words.is_empty()).ok_or_else(|| {
            Error::Usage(format!("the write {line:?} is empty, or has a quote that is not closed"))
        })?;
        let shared = words.iter().zip(reader).take_while(|(ours, theirs)| ours == theirs).count();
        let own = words[shared.min(words.len() - 1)..].iter().filter(|word| !word.contains('{'));
        let mut name = excerpt(&own.cloned().collect::<Vec<_>>().join(" "), 40);
        if name.is_empty() {
            name = "write".into();
        }
        if candidates.iter().any(|other| other.name == name) {
            name += &format!(" ({})", candidates.len() + 1);
        }
        if needs_shell.is_match(line) {
            words = vec!["sh".into(), "-c".into(), line.into()];
        }
        candidates.push(Candidate { name, key: "run", forms: vec![words.into()] });
    }
    Ok(candidates)
}

/// From the root, and with a placeholder for each credential in its query.
fn http_path(given: &str, credentials: &mut Credentials) -> Value {
    let parameter = pattern(r"([?&])([^&=]+)=([^&]*)");
    let kept = |found: &regex::Captures| {
        let value = percent_encoding::percent_decode_str(&found[3]).decode_utf8_lossy();
        if is_credential(&found[2], &value) {
            format!("{}{}={}", &found[1], &found[2], credentials.keep(&found[2], &value))
        } else {
            found[0].into()
        }
    };
    format!("/{}", parameter.replace_all(given.trim_start_matches('/'), kept)).into()
}

/// A request as messages name it.
pub fn shown(request: &Value) -> String {
    let text = |key| request.get(key).and_then(Value::as_str);
    match (request.as_str(), text("method").zip(text("path"))) {
        (Some(path), _) => Value::from(without_secrets(path)).to_string(),
        (_, Some((method, path))) => format!("{method} {}", without_secrets(path)),
        _ => request.to_string(),
    }
}
