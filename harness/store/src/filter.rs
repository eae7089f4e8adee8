//! Filters on metadata and text. They are evaluated here, so no key or value ever becomes SQL.

use crate::metadata::Exact;
use crate::{Error, Record, Result};
use serde_json::Value;
use std::cmp::Ordering;

const MAX_DEPTH: usize = 64;

/// A condition on records. The default accepts all.
#[derive(Clone, Debug, Default)]
pub struct Filter {
    clause: Clause,
    pub(crate) tests: Vec<Test>,
}

#[derive(Clone, Debug)]
enum Clause {
    All(Vec<Clause>),
    Any(Vec<Clause>),
    /// An index into [`Filter::tests`].
    Test(usize),
}

impl Default for Clause {
    fn default() -> Self {
        Clause::All(Vec::new())
    }
}

#[derive(Clone, Debug)]
pub(crate) enum Test {
    Key(String, Comparison),
    TextContains(String),
}

#[derive(Clone, Debug)]
pub(crate) enum Comparison {
    OneOf(Vec<Exact>),
    NoneOf(Vec<Exact>),
    Ordered(Exact, fn(Ordering) -> bool),
    Contains(String),
}

type ParseEntry = fn(&str, &Value) -> Result<Vec<Test>>;

impl Filter {
    /// Accepts every record.
    pub fn all() -> Self {
        Filter::default()
    }

    /// Adds a condition on metadata, such as `{"room": "hall", "size": {"$gt": 3}}`.
    pub fn metadata(self, condition: &Value) -> Result<Self> {
        self.and(condition, metadata_tests)
    }

    /// Adds a condition on text, such as `{"$contains": "alpha"}`.
    pub fn text(self, condition: &Value) -> Result<Self> {
        self.and(condition, |operator, operand| match operator {
            "$contains" => Ok(vec![Test::TextContains(fragment(operand)?)]),
            _ => Err(bad(format!("text takes $contains, $and and $or, not {operator:?}"))),
        })
    }

    fn and(mut self, condition: &Value, entry: ParseEntry) -> Result<Self> {
        let added = self.parse(condition, entry, 0)?;
        Ok(Filter { clause: Clause::All(vec![self.clause, added]), tests: self.tests })
    }

    fn parse(&mut self, condition: &Value, entry: ParseEntry, depth: usize) -> Result<Clause> {
        if depth > MAX_DEPTH {
            return Err(bad(format!("it nests deeper than {MAX_DEPTH} levels")));
        }
        let object =
            condition.as_object().ok_or_else(|| bad(format!("{condition} is not an object")))?;
        let mut clauses = Vec::new();
        for (key, value) in object {
            if key == "$and" || key == "$or" {
                let parts = list(key, value)?.iter().map(|part| self.parse(part, entry, depth + 1));
                let join = if key == "$and" { Clause::All } else { Clause::Any };
                clauses.push(join(parts.collect::<Result<_>>()?));
                continue;
            }
            for test in entry(key, value)? {
                clauses.push(Clause::Test(self.tests.len()));
                self.tests.push(test);
            }
        }
        Ok(Clause::All(clauses))
    }

    /// The filter's verdict on each of `rows` rows, given those of each of its tests.
    pub(crate) fn combine(&self, rows: usize, mut verdicts: Vec<Vec<bool>>) -> Vec<bool> {
        self.clause.combine(rows, &mut verdicts)
    }

    pub(crate) fn accepts(&self, record: &Record) -> bool {
        let verdict = |test: &Test| match test {
            Test::Key(key, test) => test.holds(&record.exact_value(key)),
            Test::TextContains(fragment) => record.text.contains(fragment),
        };
        self.combine(1, self.tests.iter().map(|test| vec![verdict(test)]).collect())[0]
    }
}

impl Clause {
    /// Works on whole columns, which the compiler turns into SIMD.
    fn combine(&self, rows: usize, verdicts: &mut [Vec<bool>]) -> Vec<bool> {
        let (clauses, needs_all) = match self {
            Clause::Test(index) => return std::mem::take(&mut verdicts[*index]),
            Clause::All(clauses) => (clauses, true),
            Clause::Any(clauses) => (clauses, false),
        };
        let mut result = vec![needs_all; rows];
        for clause in clauses {
            for (so_far, next) in result.iter_mut().zip(clause.combine(rows, verdicts)) {
                *so_far = if needs_all { *so_far & next } else { *so_far | next };
            }
        }
        result
    }
}

impl Comparison {
    /// A missing key is null.
    pub fn holds(&self, actual: &Exact) -> bool {
        let equal = |wanted| actual.equals(wanted);
        match self {
            Comparison::OneOf(values) => values.iter().any(equal),
            Comparison::NoneOf(values) => !values.iter().any(equal),
            Comparison::Ordered(bound, accepts) => actual.order(bound).is_some_and(accepts),
            Comparison::Contains(fragment) if actual.is_falsy() => fragment.is_empty(),
            // MemPalace turns a boolean into a number first, but not one inside a list.
            Comparison::Contains(fragment) if *actual == Exact::Bool(true) => {
                "1".contains(fragment)
            }
            Comparison::Contains(fragment) => actual.printed().contains(fragment),
        }
    }
}

fn metadata_tests(key: &str, condition: &Value) -> Result<Vec<Test>> {
    if key.starts_with('$') {
        return Err(bad(format!("{key:?} cannot stand where a key, $and or $or belongs")));
    }
    let test = |operator: &str, operand: &Value| {
        let values =
            || list(operator, operand).map(|items| items.iter().map(Exact::from).collect());
        let comparison = match operator {
            "$eq" => Comparison::OneOf(vec![operand.into()]),
            "$ne" => Comparison::NoneOf(vec![operand.into()]),
            "$in" => Comparison::OneOf(values()?),
            "$nin" => Comparison::NoneOf(values()?),
            "$gt" => Comparison::Ordered(operand.into(), Ordering::is_gt),
            "$gte" => Comparison::Ordered(operand.into(), Ordering::is_ge),
            "$lt" => Comparison::Ordered(operand.into(), Ordering::is_lt),
            "$lte" => Comparison::Ordered(operand.into(), Ordering::is_le),
            "$contains" => Comparison::Contains(fragment(operand)?),
            _ => return Err(bad(format!("unknown operator {operator:?} on {key:?}"))),
        };
        Ok(Test::Key(key.into(), comparison))
    };
    match condition {
        Value::Object(tests) => tests.iter().map(|(name, operand)| test(name, operand)).collect(),
        value => Ok(vec![test("$eq", value)?]),
    }
}

fn list<'a>(operator: &str, operand: &'a Value) -> Result<&'a Vec<Value>> {
    operand.as_array().ok_or_else(|| bad(format!("{operator} takes a list, not {operand}")))
}

fn fragment(operand: &Value) -> Result<String> {
    match operand {
        Value::String(_) | Value::Number(_) => Ok(Exact::from(operand).printed().into()),
        _ => Err(bad(format!("$contains takes text or a number, not {operand}"))),
    }
}

fn bad(reason: String) -> Error {
    Error::BadFilter(reason)
}

/// Which records to get or delete.
#[derive(Clone, Debug, Default)]
pub struct Selection {
    pub(crate) ids: Option<Vec<String>>,
    pub(crate) filter: Filter,
    pub(crate) offset: usize,
    pub(crate) limit: Option<usize>,
}

impl Selection {
    /// Every record, oldest first.
    pub fn all() -> Self {
        Selection::default()
    }

    /// These records, in this order. Unknown ids are left out.
    pub fn ids(ids: impl IntoIterator<Item = impl Into<String>>) -> Self {
        Selection { ids: Some(ids.into_iter().map(Into::into).collect()), ..Selection::all() }
    }

    /// Keeps only the records that pass `filter`, which replaces any earlier one.
    pub fn filter(self, filter: Filter) -> Self {
        Selection { filter, ..self }
    }

    /// Skips `offset` of the filtered records and keeps the next `limit`.
    pub fn page(self, offset: usize, limit: usize) -> Self {
        Selection { offset, limit: Some(limit), ..self }
    }
}
