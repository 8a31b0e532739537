//! The lifecycle: boot, swap, remove and shut down.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use futures::StreamExt;
use futures::stream::FuturesUnordered;
use harness_sdk::protocol::Folders;
use harness_sdk::{Context, Definition, Error, NoConfig, Result, code};
use tokio::sync::Mutex;
use tokio_util::sync::CancellationToken;

use super::instance::Instance;
use super::slot::Slot;
use super::{Core, Entry, Row, plan};

const DRAIN_ON_SWAP: Duration = Duration::from_secs(30);
const DRAIN_ON_SHUTDOWN: Duration = Duration::from_secs(2);

/// What has become of a row.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub enum State {
    /// It is running.
    Active,
    /// It is lazy, and none of its services has been called.
    Dormant,
    /// A service that it needs was removed. It starts again when that returns.
    Waiting,
    /// It could not start.
    Failed(Error),
}

/// Runs plugins, on the tokio runtime in which it was made. End it with [`Kernel::shutdown`]:
/// dropping it undoes nothing. Its methods should be awaited to their end.
pub struct Kernel {
    core: Arc<Core>,
    rows: Mutex<Rows>,
    own: Arc<Slot>,
    context: Context,
    drain: Duration,
}

#[derive(Default)]
struct Rows {
    /// In the order in which they started.
    running: Vec<Arc<Slot>>,
    waiting: Vec<Arc<Row>>,
    failed: HashMap<String, Error>,
    /// An id keeps its place for good, so that a reload never reorders listeners.
    orders: HashMap<String, usize>,
}

impl Kernel {
    /// A kernel with no rows.
    pub async fn new(folders: Folders) -> Result<Self> {
        let tokio = tokio::runtime::Handle::try_current()?;
        let core = Arc::new(Core { registry: Default::default(), folders, tokio });
        let (sender, context) = std::sync::mpsc::channel();
        let plugin = Definition::<NoConfig>::new("host")
            .start(move |cx, _| std::future::ready(sender.send(cx).map_err(Error::from)));
        let own = Slot::new(Arc::new(Row::new("host", plugin.build())?), usize::MAX);
        own.start(&core).await?;
        own.publish(&mut core.registry.write());
        let context = context.try_recv()?;
        Ok(Self { core, rows: Mutex::default(), own, context, drain: DRAIN_ON_SWAP })
    }

    /// Sets how long a swapped or removed plugin gets to finish its calls and streams.
    #[must_use]
    pub fn drain_deadline(mut self, deadline: Duration) -> Self {
        self.drain = deadline;
        self
    }

    /// The embedding program's own context, with which it can do what a plugin can.
    pub fn context(&self) -> &Context {
        &self.context
    }

    /// Starts each row once all that it needs is active. Nothing starts if the manifests show that
    /// a row can't; if a start fails, the rows that this call started are stopped again.
    pub async fn boot(&self, new: Vec<Row>) -> Result<()> {
        let mut rows = self.rows.lock().await;
        let mut pending: Vec<Arc<Row>> = Vec::new();
        for row in new {
            if rows.find(&row.id).is_some() || pending.iter().any(|other| other.id == row.id) {
                return Err(Error::config(format!("two rows have the id `{}`", row.id)));
            }
            rows.order_of(&row.id);
            pending.push(Arc::new(row));
        }
        let before: Vec<Arc<Slot>> = rows.running.clone();
        let mut outcome = Ok(());
        while outcome.is_ok() && !pending.is_empty() {
            outcome = rows.prune(&mut pending);
            if outcome.is_ok() {
                outcome = self.start_ready(&mut rows, &mut pending).await;
            }
        }
        if outcome.is_err() {
            let is_new = |slot: &Arc<Slot>| !before.iter().any(|old| Arc::ptr_eq(old, slot));
            self.stop_where(&mut rows, Duration::ZERO, is_new).await;
        }
        outcome
    }

    /// Replaces the row that has this id, or adds it. Dependents keep running, and no call is
    /// lost. If the new plugin fails to start, the old one goes on.
    pub async fn swap(&self, row: Row) -> Result<()> {
        self.replace(&row.id.clone(), row).await
    }

    /// As [`Kernel::swap`], but `row` takes the place of the row `id`, whatever its own id is.
    pub async fn replace(&self, id: &str, row: Row) -> Result<()> {
        let mut rows = self.rows.lock().await;
        if id != row.id && rows.find(&row.id).is_some() {
            return Err(Error::config(format!("two rows have the id `{}`", row.id)));
        }
        let old = rows.find(id).cloned();
        let others = rows.running.iter().map(|slot| &*slot.row).filter(|other| other.id != id);
        let mut proposed: Vec<&Row> = others.chain([&row]).collect();
        // Rows that lose a service are stopped below; any other problem refuses the swap.
        while let Some((index, error)) = plan::first_problem(&[], &proposed) {
            if proposed[index].id == row.id || error.details.get("unmet").is_none() {
                return Err(error);
            }
            proposed.remove(index);
        }
        let kept = proposed.iter().map(|row| row.id.clone());
        let kept: Vec<String> = kept.chain([id.into()]).collect();
        let new = rows.slot(Arc::new(row));
        match &old {
            Some(old) if old.row.manifest.exclusive => {
                self.stop_then_start(&mut rows, old, &new).await?
            }
            _ => new.start(&self.core).await?,
        }
        let stopped =
            self.stop_where(&mut rows, self.drain, |slot| !kept.contains(&slot.row.id)).await;
        rows.forget(id);
        rows.forget(&new.row.id);
        rows.waiting.extend(stopped);
        match old.filter(|old| !old.row.manifest.exclusive) {
            Some(old) => {
                let old = old.withdraw(&self.core, |registry, _| new.publish(registry)).await;
                rows.running.push(new);
                if let Some(old) = old {
                    old.dispose(self.drain).await;
                }
            }
            None => self.resume(&mut rows, new),
        }
        self.restart_waiting(&mut rows).await;
        Ok(())
    }

    /// Stops a row, after the rows that need its services. Those wait for another provider.
    pub async fn remove(&self, id: &str) -> Result<()> {
        let mut rows = self.rows.lock().await;
        if rows.state(id).is_none() {
            return Err(Error::new(code::NOT_FOUND, format!("there is no row `{id}`")));
        }
        let stopped = self.stop_with_dependents(&mut rows, id).await;
        rows.waiting.extend(stopped);
        rows.forget(id);
        Ok(())
    }

    /// Has every waterfall fail for this reason, or run again. A row that should be running and is
    /// not may have been one of their checks.
    pub fn halt(&self, reason: Option<Error>) {
        self.core.registry.write().halted = reason;
    }

    /// Starts every dormant row now.
    pub async fn wake_all(&self) {
        let slots = self.rows.lock().await.running.clone();
        for slot in slots.into_iter().filter(|slot| slot.outcome().is_none()) {
            // A failure shows in the row's state.
            let _ = slot.wake(self.core.clone()).await;
        }
    }

    /// What has become of the row with this id.
    pub async fn state(&self, id: &str) -> Option<State> {
        self.rows.lock().await.state(id)
    }

    /// What the row with this id has registered, if it has started.
    pub async fn entries(&self, id: &str) -> Option<Vec<Entry>> {
        Some(self.instance(id).await?.entries().iter().map(|entry| entry.describe()).collect())
    }

    /// Whether the row is still serving a call or a stream after `patience`.
    pub async fn is_busy(&self, id: &str, patience: Duration) -> bool {
        let Some(instance) = self.instance(id).await else { return false };
        match patience.is_zero() {
            true => instance.is_busy(),
            false => tokio::time::timeout(patience, instance.idle()).await.is_err(),
        }
    }

    /// Fixes the order of rows that may start later, and so that of their listeners.
    pub async fn reserve(&self, ids: &[&str]) {
        let mut rows = self.rows.lock().await;
        for id in ids {
            rows.order_of(id);
        }
    }

    /// Stops every row, dependents first.
    pub async fn shutdown(&self) {
        let mut rows = self.rows.lock().await;
        self.stop(&self.own, DRAIN_ON_SHUTDOWN).await;
        self.stop_where(&mut rows, DRAIN_ON_SHUTDOWN, |_| true).await;
        rows.waiting.clear();
    }

    async fn instance(&self, id: &str) -> Option<Arc<Instance>> {
        self.rows.lock().await.find(id)?.outcome()?.clone().ok()
    }

    /// Starts rows of `pending`, together where it can, until no more are ready.
    async fn start_ready(&self, rows: &mut Rows, pending: &mut Vec<Arc<Row>>) -> Result<()> {
        let mut starting = FuturesUnordered::new();
        let mut outcome = Ok(());
        loop {
            let running = rows.running_rows();
            let is_ready = |row: &mut Arc<Row>| outcome.is_ok() && plan::is_ready(row, &running);
            for row in pending.extract_if(.., is_ready).collect::<Vec<_>>() {
                let slot = rows.slot(row);
                starting.push(async move {
                    let lazy = slot.row.manifest.lazy;
                    (if lazy { Ok(()) } else { slot.start(&self.core).await }, slot)
                });
            }
            match starting.next().await {
                None => return outcome,
                Some((Ok(()), slot)) => {
                    slot.publish(&mut self.core.registry.write());
                    rows.failed.remove(&slot.row.id);
                    rows.running.push(slot);
                }
                Some((Err(error), slot)) => outcome = outcome.and(rows.fail(&slot.row, error)),
            }
        }
    }

    /// For a plugin that holds something exclusive. Whatever it served stays paused until
    /// [`Kernel::resume`], so that callers neither fail nor slip past its listeners.
    async fn stop_then_start(&self, rows: &mut Rows, old: &Arc<Slot>, new: &Slot) -> Result<()> {
        let pause = CancellationToken::new();
        let withdrawn = old.withdraw(&self.core, |registry, names| {
            registry.paused.extend(names.into_iter().map(|name| (name, pause.clone())));
        });
        if let Some(instance) = withdrawn.await {
            instance.dispose(self.drain).await;
        }
        let Err(error) = new.start(&self.core).await else { return Ok(()) };
        let again = rows.slot(old.row.clone());
        if let Err(lost) = again.start(&self.core).await {
            self.unpause();
            let stopped = self.stop_with_dependents(rows, &old.row.id).await;
            rows.waiting.extend(stopped);
            rows.forget(&old.row.id);
            tracing::error!("{lost}");
            rows.failed.insert(old.row.id.clone(), lost);
        } else {
            rows.forget(&old.row.id);
            self.resume(rows, again);
        }
        Err(error)
    }

    fn resume(&self, rows: &mut Rows, slot: Arc<Slot>) {
        slot.publish(&mut self.core.registry.write());
        rows.running.push(slot);
        self.unpause();
    }

    fn unpause(&self) {
        let paused = std::mem::take(&mut self.core.registry.write().paused);
        paused.values().for_each(CancellationToken::cancel);
    }

    async fn restart_waiting(&self, rows: &mut Rows) {
        let mut waiting = std::mem::take(&mut rows.waiting);
        while let Err(error) = self.start_ready(rows, &mut waiting).await {
            tracing::error!("{error}");
        }
        rows.waiting = waiting;
    }

    async fn stop_with_dependents(&self, rows: &mut Rows, id: &str) -> Vec<Arc<Row>> {
        let mut kept = rows.running_rows();
        kept.retain(|row| row.id != id);
        let doomed = plan::orphans(&kept).into_iter().map(|row| row.id.clone());
        let doomed: Vec<String> = doomed.chain([id.into()]).collect();
        self.stop_where(rows, self.drain, |slot| doomed.contains(&slot.row.id)).await
    }

    /// Stops the chosen rows, each before any that it needs, and returns them.
    async fn stop_where(
        &self,
        rows: &mut Rows,
        drain: Duration,
        is_chosen: impl Fn(&Arc<Slot>) -> bool,
    ) -> Vec<Arc<Row>> {
        let mut chosen: Vec<_> = rows.running.extract_if(.., |slot| is_chosen(slot)).collect();
        let mut stopped = Vec::new();
        while !chosen.is_empty() {
            let is_needed =
                |slot: &Arc<Slot>| chosen.iter().any(|other| other.row.depends_on(&slot.row));
            let slot = chosen.remove(chosen.iter().rposition(|slot| !is_needed(slot)).unwrap_or(0));
            self.stop(&slot, drain).await;
            stopped.push(slot.row.clone());
        }
        stopped
    }

    async fn stop(&self, slot: &Arc<Slot>, drain: Duration) {
        if let Some(instance) = slot.withdraw(&self.core, |_, _| {}).await {
            instance.dispose(drain).await;
        }
    }
}

impl Rows {
    fn find(&self, id: &str) -> Option<&Arc<Slot>> {
        self.running.iter().find(|slot| slot.row.id == id)
    }

    fn running_rows(&self) -> Vec<&Row> {
        self.running.iter().map(|slot| &*slot.row).collect()
    }

    fn order_of(&mut self, id: &str) -> usize {
        let next = self.orders.len();
        *self.orders.entry(id.into()).or_insert(next)
    }

    fn slot(&mut self, row: Arc<Row>) -> Arc<Slot> {
        let order = self.order_of(&row.id);
        Slot::new(row, order)
    }

    fn state(&self, id: &str) -> Option<State> {
        match self.find(id).map(|slot| slot.outcome()) {
            Some(Some(Ok(_))) => Some(State::Active),
            Some(Some(Err(error))) => Some(State::Failed(error.clone())),
            Some(None) => Some(State::Dormant),
            None if self.waiting.iter().any(|row| row.id == id) => Some(State::Waiting),
            None => self.failed.get(id).cloned().map(State::Failed),
        }
    }

    fn forget(&mut self, id: &str) {
        self.running.retain(|slot| slot.row.id != id);
        self.waiting.retain(|row| row.id != id);
        self.failed.remove(id);
    }

    /// Records a failure, which is the caller's too unless the row is optional.
    fn fail(&mut self, row: &Row, error: Error) -> Result<()> {
        self.failed.insert(row.id.clone(), error.clone());
        if row.optional { Ok(()) } else { Err(error) }
    }

    /// Takes out the optional rows that can never start, and fails on any other.
    fn prune(&mut self, pending: &mut Vec<Arc<Row>>) -> Result<()> {
        loop {
            let rows: Vec<&Row> = pending.iter().map(Arc::as_ref).collect();
            let Some((index, error)) = plan::first_problem(&self.running_rows(), &rows) else {
                return Ok(());
            };
            self.fail(&pending.remove(index), error)?;
        }
    }
}
