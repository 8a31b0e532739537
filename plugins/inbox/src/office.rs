//! Every session's mailbox. One exists only while it has a letter, a turn or a watcher.

use std::collections::{BTreeMap, HashMap};
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;

use harness_sdk::prelude::*;
use harness_seams::inbox::Letter;
use harness_seams::scope::{SESSION, ScopeExt};
use harness_seams::session::events::SessionStart;
use harness_seams::session::{EventData, Session};
use parking_lot::Mutex;

use crate::mailbox::Mailbox;

/// With fewer mailboxes than this, those of closed sessions are kept, in case they open again.
const FIRST_SWEEP: usize = 64;

/// A label alone confers nothing, so the caller's identity is part of it.
#[derive(Clone, PartialEq, Eq, Hash)]
pub struct Address {
    session: String,
    identity: BTreeMap<String, String>,
}

impl Address {
    pub fn of(cx: &Context) -> Result<Self> {
        let scope = cx.scope();
        Ok(Self { session: scope.session()?.into(), identity: scope.identity.clone() })
    }

    fn scope(&self) -> Scope {
        let mut scope = Scope::default().label(SESSION, &self.session);
        scope.identity = self.identity.clone();
        scope
    }
}

pub struct Office {
    /// The plugin's own.
    cx: Context,
    mailboxes: Mutex<HashMap<Address, Mailbox>>,
    /// How many of them have letters.
    filled: AtomicUsize,
    next_sweep: AtomicUsize,
}

impl Office {
    pub fn new(cx: Context) -> Self {
        Self { cx, mailboxes: Mutex::default(), filled: 0.into(), next_sweep: FIRST_SWEEP.into() }
    }

    pub fn with<T>(&self, address: &Address, act: impl FnOnce(&mut Mailbox) -> T) -> T {
        let mut mailboxes = self.mailboxes.lock();
        let mailbox = mailboxes.entry(address.clone()).or_default();
        let was_empty = mailbox.is_empty();
        let outcome = act(mailbox);
        match (was_empty, mailbox.is_empty()) {
            (true, false) => _ = self.filled.fetch_add(1, Relaxed),
            (false, true) => _ = self.filled.fetch_sub(1, Relaxed),
            _ => {}
        }
        if mailbox.is_empty() && !mailbox.is_attended() {
            mailboxes.remove(address);
        }
        outcome
    }

    /// Acts on the mailbox of `cx`'s turn. While no letter waits anywhere, it costs one load.
    pub fn in_turn<T: Default>(&self, cx: &Context, act: impl FnOnce(&mut Mailbox) -> T) -> T {
        if self.filled.load(Relaxed) == 0 {
            return T::default();
        }
        let Ok(address) = Address::of(cx) else { return T::default() };
        // A turn that began before this plugin did would never give its letters back.
        self.with(&address, |mailbox| mailbox.turn.is_some().then(|| act(mailbox)))
            .unwrap_or_default()
    }

    pub fn watch(self: Arc<Self>, address: Address) -> impl futures::Stream<Item = Vec<Letter>> {
        let mut changes = self.with(&address, |mailbox| {
            mailbox.watchers += 1;
            mailbox.changed.subscribe()
        });
        changes.mark_changed();
        let unloading = self.cx.cancelled();
        let watcher = Watcher { office: self, address };
        let lists = futures::stream::unfold((watcher, changes), async |(watcher, mut changes)| {
            changes.changed().await.ok()?;
            let list = |mailbox: &mut Mailbox| mailbox.waiting().cloned().collect();
            Some((watcher.office.with(&watcher.address, list), (watcher, changes)))
        });
        lists.take_until(unloading)
    }

    /// Drops the letters of closed sessions, whenever the number of mailboxes has doubled.
    pub async fn sweep(&self) {
        if self.filled.load(Relaxed) < self.next_sweep.load(Relaxed) {
            return;
        }
        let addresses: Vec<Address> = self.mailboxes.lock().keys().cloned().collect();
        for address in addresses {
            let Ok(cx) = self.cx.narrow(&address.scope()) else { continue };
            let start = cx.service::<Session>().latest(SessionStart::TYPE.into()).await;
            if start.is_err_and(|error| error.is(code::NOT_FOUND)) {
                self.with(&address, |mailbox| {
                    if !mailbox.is_attended() {
                        *mailbox = Mailbox::default();
                    }
                });
            }
        }
        self.next_sweep.store(FIRST_SWEEP.max(self.filled.load(Relaxed) * 2), Relaxed);
    }
}

struct Watcher {
    office: Arc<Office>,
    address: Address,
}

impl Drop for Watcher {
    fn drop(&mut self) {
        self.office.with(&self.address, |mailbox| mailbox.watchers -= 1);
    }
}
