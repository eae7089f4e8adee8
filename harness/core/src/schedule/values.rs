//! The rows behind a schedule's edits. Saved scenarios depend on every formula here.

use super::{Edit, Start};
use staleproof_model::{Change, Row, Table};
use std::collections::BTreeSet;
use std::sync::Arc;

const LETTERS: usize = 26;
/// What generated reads ask to be near to.
pub const QUERY_VECTORS: [[f32; 2]; 4] = [[1.0, 0.0], [0.0, -1.0], [-3.0, 4.0], [1.0, 1.0]];

/// The id of the `index`th row: `a` to `z`, then `k26` and so on.
pub fn id(index: usize) -> String {
    match index {
        0..LETTERS => char::from(b'a' + index as u8).into(),
        _ => format!("k{index}"),
    }
}

/// An integer that stands for an id, for tables with integer keys. JavaScript can hold it.
pub fn number(id: &str) -> i64 {
    let digit = |letter: char| if letter.is_uppercase() { None } else { letter.to_digit(36) };
    let digits: Option<Vec<_>> = id.chars().map(digit).collect();
    match digits.filter(|digits| digits.len() <= 8) {
        Some(digits) => digits.iter().fold(0, |sum, digit| sum * 37 + i64::from(*digit) + 1),
        None => (1 << 48) + (scramble(id, 0) >> 16) as i64,
    }
}

/// Names its row and its write, and is filled so that every overflow page differs between writes.
pub fn text(id: &str, serial: usize, width: usize) -> String {
    let mut text = format!("{id}v{serial:03}");
    let filler = char::from(b'a' + (serial % LETTERS) as u8);
    let padding = width.saturating_sub(text.len());
    text.extend([' '].into_iter().chain(std::iter::repeat(filler)).take(padding));
    if padding == 1 {
        text.replace_range(text.len() - 1.., ".");
    }
    text
}

/// What `:text` and `{text}` stand for in a named write: unique, and of one length.
pub fn write_text(serial: usize) -> String {
    format!("text{serial:06}")
}

fn scramble(id: &str, serial: usize) -> u64 {
    let mix = |hash: u64, byte: u8| {
        (hash ^ u64::from(byte)).wrapping_mul(0x9e37_79b9_7f4a_7c15).rotate_left(29)
    };
    id.bytes().chain((serial as u64).to_le_bytes()).fold(1, mix)
}

/// Never zero, where cosine distance is a matter of convention.
fn vector(id: &str, serial: usize) -> Vec<f32> {
    let hash = scramble(id, serial);
    [hash, hash >> 32].map(|bits| f32::from((bits % 1000) as u16) * 2.0 - 999.0).into()
}

pub fn resized(vector: &[f32], dimension: usize) -> Vec<f32> {
    vector.iter().copied().chain(std::iter::repeat(0.0)).take(dimension).collect()
}

/// Turns edits into rows, for one case.
#[derive(Clone)]
pub struct Values {
    dimension: usize,
    width: usize,
    /// How many writes have been resolved.
    serial: usize,
    next_index: usize,
    /// Every id written so far. Rows that an existing database brought along are not among them.
    pub ids: BTreeSet<Arc<str>>,
}

impl Values {
    /// Also returns the starting rows, of which the first is `a` = "alpha" `[1, 0]`.
    pub fn start(start: &Start, dimension: usize) -> (Self, Vec<Change>) {
        let (width, next_index) = (start.width, start.rows.max(LETTERS));
        let mut values = Values { dimension, width, serial: 0, next_index, ids: BTreeSet::new() };
        let alpha = format!("alpha{}", &text("a", 0, width)[5..]);
        let row = |index| match index {
            0 => values.put("a", Some(&alpha), Some(&[1.0, 0.0]), width),
            _ => values.put(&id(index), None, None, width),
        };
        let rows = (0..start.rows).map(row).collect();
        (values, rows)
    }

    /// Applies `edits` to `table` and returns the changes that did it.
    pub fn resolve(&mut self, edits: &[Edit], table: &mut Table) -> Vec<Change> {
        self.serial += 1;
        let mut all = Vec::new();
        for edit in edits {
            let changes = self.changes(edit, table);
            for change in changes.iter() {
                table.apply(change);
            }
            all.extend(changes);
        }
        all
    }

    fn changes(&mut self, edit: &Edit, table: &Table) -> Vec<Change> {
        let ours = |ids: &BTreeSet<Arc<str>>| -> Vec<_> {
            table.oldest_first().into_iter().filter(|row| ids.contains(&row.id)).collect()
        };
        match edit {
            Edit::Put { id, text, vector } => {
                let width = table.get(id).map_or(self.width, |row| row.text.len());
                vec![self.put(id, text.as_deref(), vector.as_deref(), width)]
            }
            Edit::Named { .. } => Vec::new(),
            Edit::Delete(id) => vec![Change::Delete(id.as_str().into())],
            Edit::Rewrite => {
                let rows = ours(&self.ids).into_iter();
                rows.map(|row| self.put(&row.id, None, None, row.text.len())).collect()
            }
            Edit::Grow(count) => {
                let first = self.next_index;
                self.next_index += count;
                (first..first + count)
                    .map(|index| self.put(&id(index), None, None, self.width))
                    .collect()
            }
            Edit::Shrink(count) => {
                let newest = ours(&self.ids).into_iter().rev().take(*count);
                newest.map(|row| Change::Delete(row.id.clone())).collect()
            }
        }
    }

    fn put(&mut self, id: &str, given: Option<&str>, at: Option<&[f32]>, width: usize) -> Change {
        let row = Row {
            id: id.into(),
            text: given.map_or_else(|| text(id, self.serial, width), String::from),
            vector: resized(at.unwrap_or(&vector(id, self.serial)), self.dimension),
        };
        self.ids.insert(row.id.clone());
        Change::Put(Arc::new(row))
    }
}
