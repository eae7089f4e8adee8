//! One collection's vectors in memory, and exact top-k ranking over them.

use crate::Result;
use crate::filter::{Filter, Test};
use crate::kernel::{Kernel, wide_dot};
use crate::metadata::Exact;
use crate::record::decode_vector;
use crate::tables::{self, Documents};
use crate::vectors::{ROUGH_ERROR, Vectors};
use rusqlite::Row;
use std::collections::{BinaryHeap, HashMap};
use std::ops::RangeInclusive;

/// Squared lengths for which float32 products neither overflow nor lose precision.
const NARROW_SQUARES: RangeInclusive<f64> = 1e-24..=1e24;
/// A smaller share of a scan does not repay starting a thread.
const NUMBERS_PER_THREAD: usize = 1 << 20;
const MAX_CACHED_KEYS: usize = 16;

pub(crate) struct Matrix {
    kernel: Kernel,
    dimension: usize,
    vectors: Vectors,
    squares: Vec<f64>,
    /// Ascending, so that ties by position are ties by rowid.
    rowids: Vec<i64>,
    keys: HashMap<String, Column>,
}

/// One metadata key of every row. Each distinct value is stored, and tested, once.
struct Column {
    values: Vec<Exact>,
    codes: Vec<u32>,
}

impl Matrix {
    pub fn load(documents: &Documents) -> Result<Self> {
        let (kernel, dimension) = (Kernel::detect(), documents.dimension.unwrap_or(0));
        let capacity = capacity(documents, dimension)?;
        // An empty matrix has no use for a dimension, which may be garbage too.
        let mut vectors =
            Vectors::with_capacity(capacity, if capacity > 0 { dimension } else { 0 })?;
        let (mut squares, mut rowids, mut row) = (Vec::new(), Vec::new(), vectors.blank_row());
        each_row(documents, "embedding", |rowid, stored| {
            let blob = stored.get_ref(1)?.as_blob().map_err(rusqlite::Error::from)?;
            if blob.len() == dimension * size_of::<f32>() && rowids.len() < capacity {
                row.iter_mut().zip(decode_vector(blob)).for_each(|(place, number)| *place = number);
                vectors.set(rowids.len(), &row);
                squares.push(square(kernel, &row));
                rowids.push(rowid);
            }
            Ok(())
        })?;
        Ok(Matrix { kernel, dimension, vectors, squares, rowids, keys: HashMap::new() })
    }

    /// The positions of the rows that `filter` accepts.
    pub fn candidates(&mut self, documents: &Documents, filter: &Filter) -> Result<Vec<usize>> {
        let mut verdicts = Vec::new();
        for test in &filter.tests {
            verdicts.push(match test {
                Test::Key(key, comparison) => {
                    let column = self.column(documents, key)?;
                    let passing: Vec<_> =
                        column.values.iter().map(|v| comparison.holds(v)).collect();
                    column.codes.iter().map(|code| passing[*code as usize]).collect()
                }
                Test::TextContains(fragment) => self.derive(documents, "document", |row| {
                    let text = row.get_ref(1)?.as_str().map_err(rusqlite::Error::from)?;
                    Ok(text.contains(fragment))
                })?,
            });
        }
        let accepted = filter.combine(self.rowids.len(), verdicts);
        Ok((0..accepted.len()).filter(|row| accepted[*row]).collect())
    }

    fn column(&mut self, documents: &Documents, key: &str) -> Result<&Column> {
        if !self.keys.contains_key(key) {
            let mut values = vec![Exact::Null];
            let mut known = HashMap::from([(Exact::Null, 0)]);
            let codes = self.derive(documents, "id, metadata_json", |row| {
                let value = tables::members(row, 1, 2)?.remove(key).unwrap_or_default();
                Ok(*known.entry(value).or_insert_with_key(|value| {
                    values.push(value.clone());
                    values.len() as u32 - 1
                }))
            })?;
            if self.keys.len() == MAX_CACHED_KEYS {
                self.keys.clear();
            }
            self.keys.insert(key.into(), Column { values, codes });
        }
        Ok(&self.keys[key])
    }

    /// One value for each row of the matrix, from its rowid and `columns`.
    fn derive<T: Clone + Default>(
        &self,
        documents: &Documents,
        columns: &str,
        mut derive: impl FnMut(&Row) -> Result<T>,
    ) -> Result<Vec<T>> {
        let mut derived = vec![T::default(); self.rowids.len()];
        each_row(documents, columns, |rowid, row| {
            if let Ok(position) = self.rowids.binary_search(&rowid) {
                derived[position] = derive(row)?;
            }
            Ok(())
        })?;
        Ok(derived)
    }

    /// The rowids and distances of the `k` candidates nearest to `query`.
    pub fn top(&self, candidates: &[usize], query: &[f32], k: usize) -> Vec<(i64, f32)> {
        let worthwhile = candidates.len() * self.dimension / NUMBERS_PER_THREAD;
        let mut best = if worthwhile < 2 {
            self.scan(candidates, query, k)
        } else {
            let threads = std::thread::available_parallelism().map_or(1, usize::from);
            let mut shares = candidates.chunks(candidates.len().div_ceil(threads.min(worthwhile)));
            let own_share = shares.next().unwrap_or_default();
            std::thread::scope(|scope| {
                let others: Vec<_> =
                    shares.map(|share| scope.spawn(move || self.scan(share, query, k))).collect();
                let mut best = self.scan(own_share, query, k);
                for other in others {
                    best.extend(other.join().expect("a scan does not panic"));
                }
                best
            })
        };
        best.sort_unstable();
        let best = best.into_iter().take(k);
        best.map(|(distance, position)| (self.rowids[position], f32::from_bits(distance))).collect()
    }

    /// Distances are never negative, so their bits sort as they do.
    fn scan(&self, candidates: &[usize], query: &[f32], k: usize) -> Vec<(u32, usize)> {
        let (mut padded, mut row) = (self.vectors.blank_row(), self.vectors.blank_row());
        padded.iter_mut().zip(query).for_each(|(place, number)| *place = *number);
        let (query, query_square) = (&padded[..], square(self.kernel, &padded));
        let mut best = BinaryHeap::new();
        let mut limit = f32::INFINITY;
        for &position in candidates {
            if self.least_distance(position, query, query_square) > limit.into() {
                continue;
            }
            self.vectors.get(position, &mut row);
            let distance = self.distance(&row, self.squares[position], query, query_square);
            best.push((distance.to_bits(), position));
            if best.len() > k {
                best.pop();
                limit = best.peek().map_or(0.0, |(worst, _)| f32::from_bits(*worst));
            }
        }
        best.into_vec()
    }

    /// No more than the row's distance. Errors of a given share in each number move a cosine by at
    /// most that share (Cauchy-Schwarz), and so does the rounding of the rough and the exact sum.
    fn least_distance(&self, position: usize, query: &[f32], query_square: f64) -> f64 {
        let square = self.squares[position];
        if !are_narrow(square, query_square) {
            return 0.0;
        }
        let dot = f64::from(self.vectors.rough_dot(self.kernel, position, query));
        let rounding = (2 * query.len() + 4) as f64 * f64::from(f32::EPSILON);
        1.0 - dot / (square * query_square).sqrt() - ROUGH_ERROR - rounding
    }

    fn distance(&self, row: &[f32], square: f64, query: &[f32], query_square: f64) -> f32 {
        let dot = if are_narrow(square, query_square) {
            self.kernel.dot(row, query).into()
        } else {
            wide_dot(row, query)
        };
        let cosine = dot / (square * query_square).sqrt();
        if cosine.is_nan() { 1.0 } else { (1.0 - cosine.clamp(-1.0, 1.0)) as f32 }
    }
}

/// Before validation a count or a dimension may be garbage, but no matrix outgrows its file.
fn capacity(documents: &Documents, dimension: usize) -> Result<usize> {
    let pragma =
        |name| documents.connection.pragma_query_value(None, name, |row| row.get::<_, u32>(0));
    let file_bytes = u64::from(pragma("page_count")?) * u64::from(pragma("page_size")?);
    let fitting = file_bytes.checked_div((dimension * size_of::<f32>()) as u64).unwrap_or(0);
    Ok(documents.count()?.min(fitting) as usize)
}

fn are_narrow(square: f64, other: f64) -> bool {
    NARROW_SQUARES.contains(&square) && NARROW_SQUARES.contains(&other)
}

fn square(kernel: Kernel, vector: &[f32]) -> f64 {
    let narrow = kernel.dot(vector, vector).into();
    if NARROW_SQUARES.contains(&narrow) { narrow } else { wide_dot(vector, vector) }
}

fn each_row(
    documents: &Documents,
    columns: &str,
    mut visit: impl FnMut(i64, &Row) -> Result<()>,
) -> Result<()> {
    let sql =
        format!("SELECT rowid, {columns} FROM documents WHERE collection_id = ? ORDER BY rowid");
    let mut statement = documents.connection.prepare_cached(&sql)?;
    let mut rows = statement.query([documents.collection])?;
    while let Some(row) = rows.next()? {
        visit(row.get(0)?, row)?;
    }
    Ok(())
}
