//! What the workers share of things that can always be made again.

use quick_cache::{Weighter, unsync};
use std::hash::Hash;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

const EXPECTED_ENTRIES: usize = 1000;

type Entries<K, V> = unsync::Cache<K, (Arc<V>, usize), Bytes>;

pub struct Cache<K, V>(Mutex<Entries<K, V>>);

#[derive(Clone)]
struct Bytes;

impl<K, V> Weighter<K, (V, usize)> for Bytes {
    fn weight(&self, _: &K, (_, bytes): &(V, usize)) -> u64 {
        *bytes as u64
    }
}

impl<K: Hash + Eq, V> Cache<K, V> {
    pub fn new(max_bytes: usize) -> Self {
        Cache(Mutex::new(unsync::Cache::with_weighter(EXPECTED_ENTRIES, max_bytes as u64, Bytes)))
    }

    fn entries(&self) -> MutexGuard<'_, Entries<K, V>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn get(&self, key: &K) -> Option<Arc<V>> {
        self.entries().get(key).map(|(value, _)| value.clone())
    }

    /// If another worker has been quicker, its value stays and is returned.
    pub fn insert(&self, key: K, value: V, bytes: usize) -> Arc<V> {
        let mut entries = self.entries();
        if let Some((known, _)) = entries.get(&key) {
            return known.clone();
        }
        let value = Arc::new(value);
        entries.insert(key, (value.clone(), bytes));
        value
    }

    pub fn clear(&self) {
        self.entries().clear();
    }
}
