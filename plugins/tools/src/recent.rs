//! A cache of the few values that were last used.

use harness_sdk::prelude::*;
use parking_lot::Mutex;

/// Enough for sessions with different servers to take turns.
const CAPACITY: usize = 8;

/// Newest first.
pub struct Recent<K, V>(Mutex<Vec<(K, Arc<V>)>>);

impl<K, V> Default for Recent<K, V> {
    fn default() -> Self {
        Self(Mutex::default())
    }
}

impl<K: PartialEq, V> Recent<K, V> {
    pub fn get_or_make(&self, key: K, make: impl FnOnce() -> V) -> Arc<V> {
        let known = self.0.lock().iter().find(|(other, _)| *other == key).map(|it| it.1.clone());
        let value = known.unwrap_or_else(|| Arc::new(make()));
        let mut entries = self.0.lock();
        entries.retain(|(other, _)| *other != key);
        entries.insert(0, (key, value.clone()));
        entries.truncate(CAPACITY);
        value
    }
}
