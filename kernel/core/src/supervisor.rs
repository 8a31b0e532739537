//! Runs a composition for a program, and keeps it in step with the files that it came from.

mod recipe;
mod reload;
mod transition;

use std::sync::{Arc, Weak};
use std::time::Instant;

use harness_sdk::host::{self, About, Booted, Change, Host, HostProvider, Reload, Reloading};
use harness_sdk::prelude::async_trait;
use harness_sdk::protocol::Folders;
use harness_sdk::{Context, Definition, Error, NoConfig, Result, code};
use tokio::sync::Mutex;

use crate::{Assembly, Kernel, Row, State};

pub use recipe::Recipe;
use reload::Live;

const CLOSING_LIMIT: std::time::Duration = std::time::Duration::from_secs(10);

/// The row that provides `host`. No config file is likely to take its id.
const OWN_ROW: &str = "(host)";

/// A [`Kernel`] with the `host` service. End it with [`Supervisor::shutdown`].
#[derive(Clone)]
pub struct Supervisor(Arc<Shared>);

struct Shared {
    kernel: Kernel,
    own_row: Row,
    tokio: tokio::runtime::Handle,
    /// Never held across plugin code, which may ask `about` at any time.
    sources: parking_lot::Mutex<Sources>,
    /// Absent before the boot and after the shutdown. A reload holds it throughout.
    live: Mutex<Option<Live>>,
    pinned: parking_lot::Mutex<Vec<String>>,
}

struct Sources {
    recipe: Recipe,
    /// The last that was composed, whether or not it took effect.
    assembly: Assembly,
}

impl Supervisor {
    /// `assembly` is what `recipe` gives now. None of its rows starts yet.
    pub async fn new(recipe: Recipe, assembly: &Assembly, folders: Folders) -> Result<Self> {
        let kernel = Kernel::new(folders).await?;
        let ids: Vec<&str> = assembly.parts.iter().map(|part| &*part.spec.id).collect();
        kernel.reserve(&ids).await;
        let service = Arc::new(Service(Default::default()));
        let provider = service.clone();
        let plugin = Definition::<NoConfig>::new("host")
            .provides::<Host>()
            .start(move |cx, _| std::future::ready(cx.provide::<Host>(provider.clone())));
        let shared = Arc::new(Shared {
            kernel,
            own_row: Row::new(OWN_ROW, plugin.build())?,
            tokio: tokio::runtime::Handle::try_current()?,
            sources: Sources { recipe, assembly: assembly.clone() }.into(),
            live: Mutex::default(),
            pinned: Default::default(),
        });
        service.0.get_or_init(|| Arc::downgrade(&shared));
        shared.kernel.boot(vec![shared.own_row.clone()]).await?;
        Ok(Self(shared))
    }

    /// The kernel that runs the rows.
    pub fn kernel(&self) -> &Kernel {
        &self.0.kernel
    }

    /// Boots as [`Assembly::boot`] does, and then [checks](Supervisor::check).
    pub async fn boot(&self, only: Option<&str>) -> Result<()> {
        let assembly = self.0.sources.lock().assembly.clone();
        assembly.boot(self.kernel(), only).await?;
        self.check().await?;
        let mut running = Vec::new();
        for part in assembly.chosen(only)? {
            if !matches!(self.kernel().state(&part.spec.id).await, None | Some(State::Failed(_))) {
                running.push(part.clone());
            }
        }
        *self.0.live.lock().await = Some(Live::new(assembly, only, running));
        Ok(())
    }

    /// Asks the hook [`Booted`].
    pub async fn check(&self) -> Result<()> {
        self.0.check().await
    }

    /// From now on no reload swaps or stops this row, nor stops one that it needs.
    pub fn pin(&self, row: &str) {
        self.0.pinned.lock().push(row.into());
    }

    /// What [`Host::reload`] does. Once begun it runs to its end, even if this future is dropped.
    pub async fn reload(&self, request: Reload) -> Result<Vec<Change>> {
        let shared = self.0.clone();
        let reloading = self.0.tokio.spawn(async move {
            let mut live = shared.live.lock().await;
            let began = Instant::now();
            let live = live.as_mut().ok_or_else(not_running)?;
            shared.kernel.context().serial::<Reloading>(&()).await?;
            let outcome = live.reload(&shared, request).await;
            tracing::debug!("the reload took {:?}", began.elapsed());
            outcome
        });
        reloading.await?
    }

    /// Waits for a reload that is under way, and stops every row.
    pub async fn shutdown(&self) {
        *self.0.live.lock().await = None;
        let closing = self.kernel().context().serial::<host::Closing>(&());
        if let Ok(Err(error)) = tokio::time::timeout(CLOSING_LIMIT, closing).await {
            tracing::debug!("a listener of `host/closing` failed: {error}");
        }
        self.kernel().shutdown().await;
    }
}

impl Shared {
    async fn check(&self) -> Result<()> {
        self.kernel.context().serial::<Booted>(&()).await.map(drop)
    }
}

/// Weak, since the kernel holds it.
struct Service(std::sync::OnceLock<Weak<Shared>>);

impl Service {
    fn supervisor(&self) -> Result<Supervisor> {
        self.0.get().and_then(Weak::upgrade).map(Supervisor).ok_or_else(not_running)
    }
}

#[async_trait]
impl HostProvider for Service {
    async fn about(&self, _: Context, (): ()) -> Result<About> {
        let supervisor = self.supervisor()?;
        let sources = supervisor.0.sources.lock();
        Ok(sources.recipe.about(&sources.assembly))
    }

    async fn reload(&self, _: Context, request: Reload) -> Result<Vec<Change>> {
        self.supervisor()?.reload(request).await
    }

    async fn rows(&self, _: Context, (): ()) -> Result<Vec<host::Row>> {
        let supervisor = self.supervisor()?;
        let parts = supervisor.0.sources.lock().assembly.parts.clone();
        let mut rows = Vec::new();
        for part in parts {
            rows.push(part.listed(match supervisor.kernel().state(&part.spec.id).await {
                Some(State::Active | State::Dormant) => "active",
                Some(State::Waiting) => "waiting",
                Some(State::Failed(_)) => "failed",
                None => "not started",
            }));
        }
        Ok(rows)
    }
}

fn not_running() -> Error {
    Error::new(code::UNAVAILABLE, "nothing can be reloaded before the boot or after the shutdown")
}
