//! The tables that calls are resolved in. One lock covers them all, so a swap is atomic.

use std::collections::HashMap;
use std::sync::Arc;

use harness_sdk::Error;
use tokio_util::sync::CancellationToken;

use super::instance::Instance;
use super::registered::{Registered, What};
use super::slot::Slot;

type Table = HashMap<String, Vec<Arc<Registered>>>;

/// Entries are shared with their owners, so none is dropped, running plugin code, under the lock.
#[derive(Default)]
pub struct Registry {
    pub services: Table,
    pub hooks: Table,
    pub lists: Table,
    /// Services whose lazy rows have not started.
    pub dormant: HashMap<String, Arc<Slot>>,
    /// Names whose callers queue until the token is cancelled.
    pub paused: HashMap<String, CancellationToken>,
    /// Why no waterfall may run.
    pub halted: Option<Error>,
}

impl Registry {
    /// Also if the provider is dormant, or is being swapped.
    pub fn provides(&self, service: &str) -> bool {
        self.services.get(service).is_some_and(|entries| !entries.is_empty())
            || self.dormant.contains_key(service)
            || self.paused.contains_key(service)
    }

    pub fn insert(&mut self, entry: &Arc<Registered>) {
        let table = match entry.what {
            What::Service(_) => {
                self.dormant.remove(&entry.name);
                &mut self.services
            }
            What::Waterfall(_) | What::Serial(_) | What::Observer(_) => &mut self.hooks,
            What::Contribution { .. } => &mut self.lists,
            What::Undo(_) => return,
        };
        let entries = table.entry(entry.name.clone()).or_default();
        entries.insert(entries.partition_point(|other| other.rank <= entry.rank), entry.clone());
    }

    pub fn remove(&mut self, entry: &Arc<Registered>) {
        for table in [&mut self.services, &mut self.hooks, &mut self.lists] {
            if let Some(entries) = table.get_mut(&entry.name) {
                entries.retain(|other| !Arc::ptr_eq(other, entry));
                if entries.is_empty() {
                    table.remove(&entry.name);
                }
            }
        }
    }

    /// Makes all that `instance` has registered reachable.
    pub fn publish(&mut self, instance: &Instance) {
        instance.set_published(true).iter().for_each(|entry| self.insert(entry));
    }

    /// Makes it unreachable, and returns the names that it was registered under.
    pub fn withdraw(&mut self, instance: &Instance) -> Vec<String> {
        let entries = instance.set_published(false);
        entries.iter().for_each(|entry| self.remove(entry));
        entries.iter().map(|entry| entry.name.clone()).collect()
    }
}
