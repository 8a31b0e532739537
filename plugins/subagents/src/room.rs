//! Bounds how many agents work at once. Each level of a tree has its own room, so a parent that
//! waits never holds the place that its child needs.

use std::collections::HashMap;
use std::num::NonZeroU16;
use std::sync::Weak;

use harness_sdk::prelude::*;
use harness_seams::child::ancestors;
use harness_seams::scope::ScopeExt;
use parking_lot::Mutex;
use tokio::sync::{OwnedSemaphorePermit, Semaphore};

pub struct Rooms {
    size: usize,
    /// By the session at the top, and the level.
    all: Mutex<HashMap<(String, usize), Weak<Semaphore>>>,
}

impl Rooms {
    pub fn new(size: NonZeroU16) -> Self {
        Self { size: size.get().into(), all: Mutex::default() }
    }

    /// Waits for a place for a child of the session of `cx`.
    pub async fn enter(&self, cx: &Context) -> Result<OwnedSemaphorePermit> {
        let scope = cx.scope();
        let above = ancestors(&scope);
        let top = above.first().map_or(scope.session()?, |top| &top.session);
        let room = self.room((top.into(), above.len()));
        Ok(cx.unless_cancelled(room.acquire_owned()).await??)
    }

    fn room(&self, key: (String, usize)) -> Arc<Semaphore> {
        let mut all = self.all.lock();
        all.get(&key).and_then(Weak::upgrade).unwrap_or_else(|| {
            let room = Arc::new(Semaphore::new(self.size));
            all.retain(|_, room| room.strong_count() > 0);
            all.insert(key, Arc::downgrade(&room));
            room
        })
    }
}
