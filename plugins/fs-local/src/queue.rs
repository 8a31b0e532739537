//! Shares a walk among threads, in path order.

use std::cmp::Ordering;
use std::collections::BinaryHeap;
use std::ffi::{OsStr, OsString};
use std::num::NonZero;
use std::path::Path;
use std::sync::Arc;
use std::thread;

use parking_lot::{Condvar, Mutex};

const MAX_THREADS: usize = 12;
/// Each level may keep a handle open.
pub const MAX_DEPTH: usize = 200;

/// Runs `work` on each core, and waits for all.
pub fn on_each_core(work: impl Fn() + Sync) {
    thread::scope(|threads| {
        for _ in 1..thread::available_parallelism().map_or(1, NonZero::get).min(MAX_THREADS) {
            // With fewer threads it only takes longer.
            let _ = thread::Builder::new().name("fs-walk".into()).spawn_scoped(threads, &work);
        }
        work();
    });
}

/// An entry that waits its turn.
pub struct Entry<P> {
    pub path: OsString,
    pub is_folder: bool,
    pub parent: Arc<P>,
}

impl<P> Entry<P> {
    pub fn name(&self) -> &OsStr {
        Path::new(&self.path).file_name().unwrap_or_default()
    }
}

/// The first path is the greatest, since that is what a heap gives out.
impl<P> Ord for Entry<P> {
    fn cmp(&self, other: &Self) -> Ordering {
        other.path.cmp(&self.path)
    }
}

impl<P> PartialOrd for Entry<P> {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl<P> PartialEq for Entry<P> {
    fn eq(&self, other: &Self) -> bool {
        self.path == other.path
    }
}

impl<P> Eq for Entry<P> {}

pub struct Queue<P> {
    state: Mutex<Pending<P>>,
    changed: Condvar,
}

struct Pending<P> {
    items: BinaryHeap<Entry<P>>,
    /// How many items are being worked on, and so may yet add more.
    taken: usize,
}

/// Hands in what an item led to when it is dropped, so that a panic leaves no thread waiting.
pub struct Turn<'a, P> {
    queue: &'a Queue<P>,
    pub found: Vec<Entry<P>>,
}

impl<P> Queue<P> {
    pub fn new(items: Vec<Entry<P>>) -> Self {
        Self {
            state: Mutex::new(Pending { items: items.into(), taken: 0 }),
            changed: Condvar::new(),
        }
    }

    /// The first item, or `None` once the walk is over.
    pub fn take(&self) -> Option<(Entry<P>, Turn<'_, P>)> {
        let mut state = self.state.lock();
        self.changed.wait_while(&mut state, |state| state.items.is_empty() && state.taken > 0);
        let item = state.items.pop()?;
        state.taken += 1;
        Some((item, Turn { queue: self, found: Vec::new() }))
    }
}

impl<P> Drop for Turn<'_, P> {
    fn drop(&mut self) {
        let mut state = self.queue.state.lock();
        state.items.extend(self.found.drain(..));
        state.taken -= 1;
        self.queue.changed.notify_all();
    }
}
