//! One collection's vectors, and exact top-k ranking over them: a scan of their codes, and then the
//! exact distances of the rows that can still win.

use crate::Result;
use crate::codes::{Codes, Query};
use crate::filter::{Filter, Test};
use crate::kernel::Kernel;
use crate::metadata::Exact;
use crate::record::decode_vector;
use crate::tables::{self, Documents};
use rusqlite::Row;
use std::collections::{BinaryHeap, HashMap};

/// A smaller share of a scan does not repay starting a thread.
const NUMBERS_PER_THREAD: usize = 1 << 22;
const MAX_CACHED_KEYS: usize = 16;

pub(crate) struct Matrix {
    kernel: Kernel,
    /// The dimension, padded with a zero to an even one.
    width: usize,
    codes: Codes,
    /// The vectors that some query could not rule out, each with its squared length.
    exact: HashMap<usize, (Vec<f32>, f64)>,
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
        let width = if capacity > 0 { dimension.next_multiple_of(2) } else { 0 };
        let mut codes = Codes::with_capacity(kernel, capacity, width)?;
        let (mut rowids, mut row) = (Vec::with_capacity(capacity), vec![0.0; width]);
        each_row(documents, "embedding", |rowid, stored| {
            let blob = stored.get_ref(1)?.as_blob().map_err(rusqlite::Error::from)?;
            if blob.len() == dimension * size_of::<f32>() && rowids.len() < capacity {
                row.iter_mut().zip(decode_vector(blob)).for_each(|(place, number)| *place = number);
                codes.push(&row);
                rowids.push(rowid);
            }
            Ok(())
        })?;
        Ok(Matrix { kernel, width, codes, exact: HashMap::new(), rowids, keys: HashMap::new() })
    }

    /// For each row, whether `filter` accepts it.
    pub fn candidates(&mut self, documents: &Documents, filter: &Filter) -> Result<Vec<bool>> {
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
        Ok(filter.combine(self.rowids.len(), verdicts))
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
    pub fn top(
        &mut self,
        documents: &Documents,
        candidates: &[bool],
        query: &[f32],
        k: usize,
    ) -> Result<Vec<(i64, f32)>> {
        if k == 0 {
            return Ok(Vec::new());
        }
        let query = self.padded(query.iter().copied());
        let mut contenders = self.contenders(candidates, &self.codes.query(&query), k);
        contenders.sort_unstable_by(|left, right| left.0.total_cmp(&right.0));
        let (mut best, query_square) = (Smallest::new(k), self.kernel.square(&query));
        for (least, position) in contenders {
            if least > best.limit {
                break;
            }
            if !self.exact.contains_key(&position) {
                let row = documents.with_embedding(self.rowids[position], |blob| {
                    self.padded(decode_vector(blob))
                })?;
                let square = self.kernel.square(&row);
                self.exact.insert(position, (row, square));
            }
            let (row, square) = &self.exact[&position];
            best.offer(self.kernel.distance((row, *square), (&query, query_square)), position);
        }
        let best = best.heap.into_sorted_vec().into_iter();
        Ok(best
            .map(|(distance, position)| (self.rowids[position], f32::from_bits(distance)))
            .collect())
    }

    fn padded(&self, numbers: impl Iterator<Item = f32>) -> Vec<f32> {
        numbers.chain(std::iter::repeat(0.0)).take(self.width).collect()
    }

    /// The rows that the codes cannot rule out, each after the least that its distance can be.
    fn contenders(&self, candidates: &[bool], query: &Query, k: usize) -> Vec<(f32, usize)> {
        let scan = |share: std::ops::Range<usize>| {
            let (mut kept, mut surest) = (Vec::new(), Smallest::new(k));
            self.codes.bound_each(
                share.filter(|position| candidates[*position]),
                query,
                |position, least, most| {
                    if least <= surest.limit {
                        kept.push((least, position));
                        surest.offer(most.max(0.0), position);
                    }
                },
            );
            kept.retain(|(least, _)| *least <= surest.limit);
            kept
        };
        let rows = candidates.len();
        let worthwhile = candidates.iter().filter(|accepted| **accepted).count() * self.width
            / NUMBERS_PER_THREAD;
        if worthwhile < 2 {
            return scan(0..rows);
        }
        let threads = std::thread::available_parallelism().map_or(1, usize::from);
        let length = rows.div_ceil(threads.min(worthwhile));
        let mut shares = (0..rows).step_by(length).map(|first| first..rows.min(first + length));
        let own_share = shares.next().unwrap_or_default();
        std::thread::scope(|scope| {
            let others: Vec<_> = shares.map(|share| scope.spawn(|| scan(share))).collect();
            let own = scan(own_share);
            others
                .into_iter()
                .flat_map(|other| other.join().expect("a scan does not panic"))
                .chain(own)
                .collect()
        })
    }
}

/// The `k` smallest distances so far. They are never negative, so their bits sort as they do.
struct Smallest {
    k: usize,
    heap: BinaryHeap<(u32, usize)>,
    /// No greater distance can enter.
    limit: f32,
}

impl Smallest {
    fn new(k: usize) -> Self {
        Smallest { k, heap: BinaryHeap::new(), limit: f32::INFINITY }
    }

    fn offer(&mut self, distance: f32, position: usize) {
        self.heap.push((distance.to_bits(), position));
        if self.heap.len() > self.k {
            self.heap.pop();
        }
        if self.heap.len() == self.k
            && let Some((worst, _)) = self.heap.peek()
        {
            self.limit = f32::from_bits(*worst);
        }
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
