//! Reads JSON with Python's additions: `NaN`, `Infinity`, `-Infinity` and integers of any size.

use super::{Exact, Members, Number};

/// The limit of SQLite's JSON functions, through which the schema passes all metadata.
const MAX_DEPTH: usize = 1000;

type Parsed<T> = Result<T, String>;

pub(super) fn object(json: &[u8]) -> Parsed<Members> {
    let json = str::from_utf8(json).map_err(|error| error.to_string())?;
    let mut parser = Parser { json, rest: json };
    let value = parser.value(0)?;
    parser.skip_space();
    match value {
        _ if !parser.rest.is_empty() => Err(parser.expected("the end")),
        Exact::Object(members) => Ok(members),
        _ => Err("it is not a JSON object".into()),
    }
}

struct Parser<'a> {
    json: &'a str,
    rest: &'a str,
}

impl Parser<'_> {
    fn value(&mut self, depth: usize) -> Parsed<Exact> {
        self.skip_space();
        if depth == MAX_DEPTH && self.rest.starts_with(['{', '[']) {
            return Err(format!("it nests deeper than {MAX_DEPTH} levels"));
        }
        if self.take('{') {
            self.members(depth + 1).map(Exact::Object)
        } else if self.take('[') {
            self.items(depth + 1).map(Exact::List)
        } else if self.rest.starts_with('"') {
            self.text().map(Exact::Text)
        } else {
            self.word()
        }
    }

    fn members(&mut self, depth: usize) -> Parsed<Members> {
        let mut members = Members::new();
        while !self.take('}') {
            if !members.is_empty() {
                self.require(',')?;
            }
            let key = self.text()?;
            self.require(':')?;
            members.insert(key, self.value(depth)?);
        }
        Ok(members)
    }

    fn items(&mut self, depth: usize) -> Parsed<Vec<Exact>> {
        let mut items = Vec::new();
        while !self.take(']') {
            if !items.is_empty() {
                self.require(',')?;
            }
            items.push(self.value(depth)?);
        }
        Ok(items)
    }

    fn text(&mut self) -> Parsed<String> {
        self.skip_space();
        let mut strings = serde_json::Deserializer::from_str(self.rest).into_iter();
        let Some(Ok(text)) = strings.next() else { return Err(self.expected("a valid string")) };
        self.rest = &self.rest[strings.byte_offset()..];
        Ok(text)
    }

    fn word(&mut self) -> Parsed<Exact> {
        let in_word = |letter: char| letter.is_ascii_alphanumeric() || "+-.".contains(letter);
        let rest = self.rest.trim_start_matches(in_word);
        let value = match &self.rest[..self.rest.len() - rest.len()] {
            "null" => Exact::Null,
            "true" => Exact::Bool(true),
            "false" => Exact::Bool(false),
            word => Exact::Number(Number::parse(word).ok_or_else(|| self.expected("a value"))?),
        };
        self.rest = rest;
        Ok(value)
    }

    fn take(&mut self, mark: char) -> bool {
        self.skip_space();
        let Some(rest) = self.rest.strip_prefix(mark) else { return false };
        self.rest = rest;
        true
    }

    fn require(&mut self, mark: char) -> Parsed<()> {
        if self.take(mark) { Ok(()) } else { Err(self.expected(&format!("{mark:?}"))) }
    }

    fn skip_space(&mut self) {
        self.rest = self.rest.trim_start_matches([' ', '\t', '\n', '\r']);
    }

    fn expected(&self, what: &str) -> String {
        format!("expected {what} at byte {}", self.json.len() - self.rest.len())
    }
}
