//! A row's place in the kernel, from before it starts until it is retired.

use std::sync::Arc;
use std::time::Duration;

use harness_abi::Host;
use harness_sdk::codec::encode;
use harness_sdk::protocol::Setup;
use harness_sdk::{Error, Result, code};
use tokio::sync::OnceCell;

use super::host::InstanceHost;
use super::instance::Instance;
use super::registry::Registry;
use super::{Core, Row};

const START_LIMIT: Duration = Duration::from_secs(60);

pub struct Slot {
    pub row: Arc<Row>,
    pub order: usize,
    started: OnceCell<Result<Arc<Instance>>>,
}

impl Slot {
    pub fn new(row: Arc<Row>, order: usize) -> Arc<Self> {
        Arc::new(Self { row, order, started: OnceCell::new() })
    }

    /// `None` until a start has ended.
    pub fn outcome(&self) -> Option<&Result<Arc<Instance>>> {
        self.started.get()
    }

    /// Starts the row, but leaves it unreachable until [`Slot::publish`].
    pub async fn start(&self, core: &Arc<Core>) -> Result<()> {
        self.started.get_or_init(|| self.apply(core)).await.clone().map(drop)
    }

    /// Starts a dormant row, once, in a task that outlives a caller who gives up.
    pub async fn wake(self: Arc<Self>, core: Arc<Core>) -> Result<()> {
        let tokio = core.tokio.clone();
        let waking = tokio.spawn(async move {
            let start = async {
                let instance = self.apply(&core).await?;
                core.registry.write().publish(&instance);
                Ok(instance)
            };
            self.started.get_or_init(|| start).await.clone().map(drop)
        });
        waking.await?
    }

    /// Makes the row reachable: as it is if it has started, and else as dormant.
    pub fn publish(self: &Arc<Self>, registry: &mut Registry) {
        match self.outcome() {
            Some(Ok(instance)) => registry.publish(instance),
            _ => {
                let services = self.row.manifest.provides.iter();
                registry.dormant.extend(services.map(|each| (each.name.clone(), self.clone())));
            }
        }
    }

    /// Waits out a start that is under way, and prevents a later one. Callers of a row that never
    /// started look again, once `then` has changed the registry.
    pub async fn withdraw(
        self: &Arc<Self>,
        core: &Core,
        then: impl FnOnce(&mut Registry, Vec<String>),
    ) -> Option<Arc<Instance>> {
        let mut then = Some(then);
        let mut take_out = |instance: Option<&Arc<Instance>>| {
            let mut registry = core.registry.write();
            registry.dormant.retain(|_, slot| !Arc::ptr_eq(slot, self));
            let mut names =
                instance.map(|instance| registry.withdraw(instance)).unwrap_or_default();
            names.extend(self.row.manifest.provides.iter().map(|each| each.name.clone()));
            if let Some(then) = then.take() {
                then(&mut registry, names);
            }
        };
        let never_started = async {
            take_out(None);
            // An instance with nothing in it lets queued callers go on to the successor.
            Ok(Instance::new(self.row.clone(), self.order, core.tokio.clone()))
        };
        let instance = self.started.get_or_init(|| never_started).await.as_ref().ok();
        take_out(instance);
        instance.cloned()
    }

    async fn apply(&self, core: &Arc<Core>) -> Result<Arc<Instance>> {
        let instance = Instance::new(self.row.clone(), self.order, core.tokio.clone());
        let applied = tokio::time::timeout(START_LIMIT, apply(core, &instance)).await;
        let too_slow = |_| Err(Error::new(code::TIMEOUT, format!("it took over {START_LIMIT:?}")));
        if let Err(error) = applied.unwrap_or_else(too_slow) {
            instance.dispose(Duration::ZERO).await;
            return Err(self
                .row
                .locate(error.context(format_args!("`{}` cannot start", self.row.id))));
        }
        tracing::debug!("`{}` has started", self.row.id);
        Ok(instance)
    }
}

async fn apply(core: &Arc<Core>, instance: &Arc<Instance>) -> Result<()> {
    let row = &instance.row;
    let plugin = (row.open)()?;
    let host = Host::new(InstanceHost { core: core.clone(), instance: instance.clone() });
    let setup = encode(&Setup::new(&row.id, row.config.clone(), core.folders.clone()))?;
    Error::from_reply(plugin.apply(host, instance.context.clone(), setup).await)?;
    match instance.missing_service() {
        Some(service) => Err(Error::failed(format!("it did not register `{service}`"))
            .remedy("call `provide` in its `start`, or take the service out of `provides`")),
        None => Ok(()),
    }
}
