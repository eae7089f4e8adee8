//! Metadata as Python's `json` writes it, which is more than a [`serde_json::Value`] can hold.

mod compare;
mod number;
mod parse;
mod python;

use crate::{Error, Result};
use number::Number;
use serde_json::Value;
use std::collections::BTreeMap;
use std::fmt::{self, Display};

/// The keys and JSON values attached to a record.
pub type Metadata = serde_json::Map<String, serde_json::Value>;

/// A metadata value, with nothing rounded.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub(crate) enum Exact {
    #[default]
    Null,
    Bool(bool),
    Number(Number),
    Text(String),
    List(Vec<Exact>),
    Object(Members),
}

pub(crate) type Members = BTreeMap<String, Exact>;

/// Reads the `metadata_json` of the record `id`.
pub(crate) fn decode(id: &str, json: &[u8]) -> Result<Members> {
    parse::object(json).map_err(|reason| Error::BadMetadata { id: id.into(), reason })
}

/// Refuses what [`decode`] would refuse, so that no write leaves a record unreadable.
pub(crate) fn encode(id: &str, members: Members) -> Result<String> {
    let json = Exact::Object(members).to_string();
    decode(id, json.as_bytes())?;
    Ok(json)
}

/// The nearest that [`Metadata`] comes to `members`.
pub(crate) fn view(members: &Members) -> Metadata {
    members.iter().map(|(key, value)| (key.clone(), value.view())).collect()
}

/// Undoes [`view`] wherever `edited` still shows what `stored` did.
pub(crate) fn restore(edited: &Metadata, stored: &Members) -> Members {
    let member = |(key, value): (&String, _)| (key.clone(), Exact::restore(value, stored.get(key)));
    edited.iter().map(member).collect()
}

/// Items are matched by position: from the end in an unchanged tail, which an insertion or a
/// removal has shifted, and otherwise from the start.
fn restore_items(edited: &[Value], stored: &[Exact]) -> Vec<Exact> {
    let unchanged = |(edited, stored): &(&Value, &Exact)| **edited == stored.view();
    let head = edited.iter().zip(stored).take_while(unchanged).count();
    let backwards = edited[head..].iter().rev().zip(stored[head..].iter().rev());
    let tail = backwards.take_while(unchanged).count();
    let (stored, kept) = stored.split_at(stored.len() - tail);
    let item = |(place, item): (usize, _)| match stored.get(place) {
        Some(stored) if place < head => stored.clone(),
        stored => Exact::restore(item, stored),
    };
    edited[..edited.len() - tail].iter().enumerate().map(item).chain(kept.to_vec()).collect()
}

impl Exact {
    /// Whether [`view`] loses nothing of this value.
    pub fn survives_view(&self) -> bool {
        match self {
            Exact::Number(number) => Exact::from(&number.view()) == *self,
            Exact::List(items) => items.iter().all(Exact::survives_view),
            Exact::Object(members) => members.values().all(Exact::survives_view),
            Exact::Null | Exact::Bool(_) | Exact::Text(_) => true,
        }
    }

    fn view(&self) -> Value {
        match self {
            Exact::Null => Value::Null,
            Exact::Bool(truth) => Value::Bool(*truth),
            Exact::Number(number) => number.view(),
            Exact::Text(text) => Value::String(text.clone()),
            Exact::List(items) => items.iter().map(Exact::view).collect(),
            Exact::Object(members) => Value::Object(view(members)),
        }
    }

    /// [`restore`] for one value.
    pub fn restore(edited: &Value, stored: Option<&Exact>) -> Exact {
        match (edited, stored) {
            (Value::Object(edited), Some(Exact::Object(stored))) => {
                Exact::Object(restore(edited, stored))
            }
            (Value::Array(edited), Some(Exact::List(stored))) => {
                Exact::List(restore_items(edited, stored))
            }
            (_, Some(stored @ Exact::Number(number))) if number.view() == *edited => stored.clone(),
            _ => Exact::from(edited),
        }
    }
}

impl From<&Value> for Exact {
    fn from(value: &Value) -> Self {
        match value {
            Value::Null => Exact::Null,
            Value::Bool(truth) => Exact::Bool(*truth),
            Value::Number(number) => Exact::Number(number.into()),
            Value::String(text) => Exact::Text(text.clone()),
            Value::Array(items) => Exact::List(items.iter().map(Exact::from).collect()),
            Value::Object(members) => Exact::Object(restore(members, &Members::new())),
        }
    }
}

/// The stored form.
impl Display for Exact {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        let separator = |place| if place == 0 { "" } else { "," };
        match self {
            Exact::Number(number) => out.write_str(number.literal()),
            Exact::List(items) => {
                out.write_str("[")?;
                for (place, item) in items.iter().enumerate() {
                    out.write_str(separator(place))?;
                    item.fmt(out)?;
                }
                out.write_str("]")
            }
            Exact::Object(members) => {
                out.write_str("{")?;
                for (place, (key, value)) in members.iter().enumerate() {
                    write!(out, "{}{}:", separator(place), Value::from(key.as_str()))?;
                    value.fmt(out)?;
                }
                out.write_str("}")
            }
            Exact::Null | Exact::Bool(_) | Exact::Text(_) => self.view().fmt(out),
        }
    }
}
