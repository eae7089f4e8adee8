//! The tools of an MCP server: which of them read, and arguments for those that write.

use super::credentials::words;
use super::own_write::Candidate;
use serde_json::{Map, Value, json};
use staleproof_core::text::pattern;
use staleproof_model::{Answer, Outcome};
use std::collections::BTreeMap;

/// A tool that does not say whether it only reads is taken to if its name holds one of these.
const READING_WORDS: [&str; 12] = [
    "count", "describe", "find", "get", "info", "list", "read", "report", "show", "stats",
    "status", "summary",
];
/// Unless the name begins with one of these, as in `set_status`.
const WRITING_WORDS: [&str; 9] =
    ["add", "create", "delete", "edit", "mark", "remove", "set", "update", "write"];
const MAX_DEPTH: usize = 4;

/// An answer's leaves as JSON, by their pointers.
type Fields = BTreeMap<String, String>;

pub struct Tool {
    pub name: String,
    pub only_reads: bool,
    schema: Fields,
}

/// From one page of the answer to `tools/list`.
pub fn tools(page: &Fields) -> Vec<Tool> {
    let tool = |index: usize| {
        let field = |name| page.get(&format!("/tools/{index}/{name}"));
        let name: String = serde_json::from_str(field("name")?).ok()?;
        let words = words(&name);
        let sounds_so = words.iter().any(|word| READING_WORDS.contains(&&**word))
            && !WRITING_WORDS.contains(&&*words[0]);
        let only_reads = field("annotations/readOnlyHint").map_or(sounds_so, |hint| hint == "true");
        let prefix = format!("/tools/{index}/inputSchema");
        let within = |(pointer, leaf): (&String, &String)| {
            Some((pointer.strip_prefix(&prefix)?.to_owned(), leaf.clone()))
        };
        Some(Tool { name, only_reads, schema: page.iter().filter_map(within).collect() })
    };
    (0..).map_while(tool).collect()
}

pub fn next_cursor(page: &Fields) -> Option<String> {
    serde_json::from_str(page.get("/nextCursor")?).ok()
}

/// The values in the tools' own answers, by the last word of each one's name.
#[derive(Default)]
pub struct Seen(BTreeMap<String, Value>);

impl Seen {
    pub fn add(&mut self, outcome: &Outcome) {
        let Outcome::Answered(Answer::Fields(fields)) = outcome else { return };
        let in_text = pattern(r"(?i)(?:#|\bid\b\W{1,3})([\w-]*\d[\w-]*)");
        for (pointer, leaf) in fields {
            let Ok(value @ (Value::Number(_) | Value::String(_))) = serde_json::from_str(leaf)
            else {
                continue;
            };
            if let Some(found) = value.as_str().and_then(|text| in_text.captures(text)) {
                self.0.entry("id".into()).or_insert(found[1].into());
            }
            if !pointer.starts_with("/content/") || pointer.matches('/').count() > 3 {
                let name = pointer.rsplit('/').next().unwrap_or_default();
                self.0.entry(words(name).join("_")).or_insert(value);
            }
        }
    }

    pub fn has_id(&self) -> bool {
        self.0.keys().any(|name| is_id(name))
    }

    /// Whether the ids are such as a fresh start would give again.
    pub fn has_counted_ids(&self) -> bool {
        let is_count = |id: &Value| id.to_string().trim_matches('"').parse::<u16>().is_ok();
        self.0.iter().filter(|(name, _)| is_id(name)).all(|(_, id)| is_count(id))
    }

    fn value(&self, name: &str) -> Option<&Value> {
        let words = words(name);
        self.0.get(&words.join("_")).or_else(|| self.0.get(words.last()?.trim_end_matches('s')))
    }
}

fn is_id(name: &str) -> bool {
    words(name).last().is_some_and(|last| ["id", "ids", "uuid"].contains(&&**last))
}

impl Tool {
    fn leaf(&self, pointer: &str) -> Option<Value> {
        serde_json::from_str(self.schema.get(pointer)?).ok()
    }

    fn required(&self, object: &str) -> Vec<String> {
        let name = |index| Some(self.leaf(&format!("{object}/required/{index}"))?.as_str()?.into());
        (0..).map_while(name).collect()
    }

    pub fn needs_arguments(&self) -> bool {
        !self.required("").is_empty()
    }

    pub fn needs_id(&self) -> bool {
        self.required("").iter().any(|name| is_id(name))
    }

    /// The forms have new texts, or values that the answers hold, and may add an optional text,
    /// without which an update changes nothing.
    pub fn candidate(&self, seen: &Seen) -> Candidate {
        let [new, known] = [false, true]
            .map(|prefers_seen| Arguments { tool: self, seen, prefers_seen }.object("", 0));
        let mut all = vec![new.clone(), known];
        let optional =
            self.schema.iter().filter(|(_, leaf)| *leaf == "\"string\"").filter_map(|it| {
                let name = it.0.strip_prefix("/properties/")?.split('/').next()?;
                (!new.contains_key(name) && !is_id(name)).then_some(name)
            });
        all.extend(optional.take(MAX_DEPTH).map(|name| {
            let arguments = Arguments { tool: self, seen, prefers_seen: false };
            let value = arguments.value(name, &format!("/properties/{name}"), 0);
            new.clone().into_iter().chain([(name.into(), value)]).collect()
        }));
        all.dedup();
        let call =
            |arguments| toml::Value::try_from(json!({ "tool": self.name, "arguments": arguments }));
        Candidate {
            name: self.name.clone(),
            key: "mcp",
            forms: all.into_iter().flat_map(call).collect(),
        }
    }
}

struct Arguments<'a> {
    tool: &'a Tool,
    seen: &'a Seen,
    /// For every argument, and not only for ids.
    prefers_seen: bool,
}

impl Arguments<'_> {
    fn object(&self, schema: &str, depth: usize) -> Map<String, Value> {
        let property = |name: String| {
            let value = self.value(&name, &format!("{schema}/properties/{name}"), depth);
            (name, value)
        };
        self.tool.required(schema).into_iter().map(property).collect()
    }

    fn value(&self, name: &str, schema: &str, depth: usize) -> Value {
        let leaf = |key: &str| self.tool.leaf(&format!("{schema}/{key}"));
        let text = |key: &str| leaf(key).and_then(|it| Some(it.as_str()?.to_owned()));
        let has = |key: &str| {
            self.tool.schema.keys().any(|it| it.starts_with(&format!("{schema}/{key}/")))
        };
        if depth > MAX_DEPTH {
            return "{text}".into();
        } else if let Some(fixed) = leaf("const").or(leaf("enum/0")).filter(|it| !it.is_null()) {
            return fixed;
        } else if let Some(target) = text("$ref") {
            return self.value(name, target.trim_start_matches('#'), depth + 1);
        } else if let Some(choice) = ["anyOf", "oneOf", "allOf"].into_iter().find(|key| has(key)) {
            return self.value(name, &format!("{schema}/{choice}/0"), depth + 1);
        }
        let seen = self.seen.value(name).filter(|_| self.prefers_seen || is_id(name));
        let seen = seen.map(|it| it.as_str().map_or(it.to_string(), String::from));
        match text("type").or(text("type/0")).as_deref() {
            Some("integer" | "number") => match seen.and_then(|it| it.parse::<i64>().ok()) {
                Some(number) => number.into(),
                None => leaf("minimum").and_then(|it| it.as_i64()).unwrap_or(1).max(1).into(),
            },
            Some("boolean") => true.into(),
            Some("array") => json!([self.value(name, &format!("{schema}/items"), depth + 1)]),
            Some("object") => self.object(schema, depth + 1).into(),
            _ => seen.map_or_else(|| new_text(text("format").as_deref()).into(), Value::from),
        }
    }
}

fn new_text(format: Option<&str>) -> &'static str {
    match format {
        Some("date") => "2030-01-01",
        Some("date-time") => "2030-01-01T00:00:00Z",
        Some("email") => "{text}@example.com",
        Some("uri" | "url") => "https://example.com/{text}",
        _ => "{text}",
    }
}
