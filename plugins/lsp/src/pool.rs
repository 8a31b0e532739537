//! Which server takes a file, and starting it.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::path::Path;
use std::sync::OnceLock;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::{Duration, Instant};

use futures::future::join_all;
use harness_sdk::prelude::*;
use harness_seams::claim::Claim;
use harness_seams::fs::{Fs, Stat};
use harness_seams::scope::ScopeExt;
use harness_seams::tools::ToolUse;
use parking_lot::Mutex;

use crate::config::{Config, Kind};
use crate::server::Server;
use crate::{confine, probe};

const MAX_CRASHES: u32 = 3;
const MAX_SERVERS: usize = 6;
/// How long a refusal by the policies is taken to hold.
const REFUSAL: Duration = Duration::from_secs(60);

pub struct Pool {
    /// The plugin's own, which outlives every call.
    pub cx: Context,
    pub config: Arc<Config>,
    kinds: OnceLock<Vec<Arc<Kind>>>,
    places: Mutex<HashMap<String, Arc<Place>>>,
    /// Grows whenever files may have changed unseen.
    epoch: AtomicU64,
}

/// The servers of one workspace, identity and boundary.
#[derive(Default)]
pub struct Place {
    probing: tokio::sync::Mutex<()>,
    pub installed: Mutex<Option<BTreeSet<String>>>,
    /// By kind.
    pub slots: Mutex<BTreeMap<String, Slot>>,
}

#[derive(Default)]
pub struct Slot {
    /// By root.
    pub servers: BTreeMap<String, Arc<Server>>,
    crashes: u32,
    /// Why it is not started again unasked.
    pub broken: Option<Error>,
    pub refused: Option<(Instant, Error)>,
}

impl Slot {
    /// Counts and forgets the servers that have ended.
    pub fn review(&mut self) -> &mut Self {
        for (_, server) in self.servers.extract_if(.., |_, server| !server.is_running()) {
            let Some(error) = server.link.check().err().filter(|_| !server.is_dismissed()) else {
                continue;
            };
            if !server.link.state.borrow().is_initialized {
                self.broken = Some(error);
                continue;
            }
            self.crashes += 1;
            if self.crashes >= MAX_CRASHES {
                let remedy = "That has happened too often. The user can type `/lsp restart`.";
                self.broken = Some(error.remedy(remedy));
            }
        }
        self.refused.take_if(|(when, _)| when.elapsed() > REFUSAL);
        self
    }
}

impl Place {
    fn slot<T>(&self, kind: &Kind, look: impl FnOnce(&mut Slot) -> T) -> T {
        look(self.slots.lock().entry(kind.name.clone()).or_default().review())
    }

    fn is_missing(&self, kind: &Kind) -> bool {
        self.installed.lock().as_ref().is_some_and(|names| !names.contains(&kind.name))
    }

    pub fn is_probed(&self) -> bool {
        self.installed.lock().is_some()
    }

    pub fn servers(&self) -> Vec<Arc<Server>> {
        let slots = self.slots.lock();
        let all = slots.values().flat_map(|slot| slot.servers.values());
        all.filter(|server| server.is_running()).cloned().collect()
    }
}

impl Pool {
    pub fn new(cx: Context, config: Arc<Config>) -> Self {
        let (kinds, places, epoch) = Default::default();
        Self { cx, config, kinds, places, epoch }
    }

    /// The config was checked at the start.
    pub fn kinds(&self) -> &[Arc<Kind>] {
        self.kinds.get_or_init(|| self.config.kinds().unwrap_or_default())
    }

    pub fn kinds_for<'a>(&'a self, path: &'a str) -> impl Iterator<Item = &'a Arc<Kind>> {
        self.kinds().iter().filter(move |kind| kind.language(path).is_some())
    }

    pub fn epoch(&self) -> u64 {
        self.epoch.load(Ordering::Relaxed)
    }

    pub fn files_may_have_changed(&self) {
        self.epoch.fetch_add(1, Ordering::Relaxed);
    }

    pub fn place(&self, scope: &Scope) -> Result<Arc<Place>> {
        Ok(self.places.lock().entry(confine::key(scope)?).or_default().clone())
    }

    pub fn places(&self) -> Vec<Arc<Place>> {
        self.places.lock().values().cloned().collect()
    }

    /// Whether a server might take this file without anyone being asked. It waits for nothing.
    pub fn has_hope(&self, place: &Place, path: &str) -> bool {
        let is_sound = |slot: &mut Slot| slot.broken.is_none() && slot.refused.is_none();
        self.kinds_for(path).any(|kind| !place.is_missing(kind) && place.slot(kind, is_sound))
    }

    /// Finds out which servers are installed, unless that is known and not to be asked `again`.
    pub async fn probe(&self, cx: &Context, place: &Place, again: bool) -> Result<()> {
        let _alone = place.probing.lock().await;
        if again || !place.is_probed() {
            confine::make_scratch(cx).await;
            let own = self.cx.narrow(&confine::scope(&cx.scope()))?;
            let found = probe::installed(&own, self.kinds()).await;
            *place.installed.lock() = Some(found.clone().unwrap_or_default());
            found?;
        }
        Ok(())
    }

    /// The server for a file, which may still be starting. For the tool's own `call` the person may
    /// be asked, and what was missing or would not start gets another try.
    pub async fn server(
        &self,
        cx: &Context,
        path: &str,
        call: Option<&ToolUse>,
    ) -> Result<Arc<Server>> {
        let scope = cx.scope();
        let place = self.place(&scope)?;
        let is_last_resort = call.is_some() && !self.has_hope(&place, path);
        let mut failure = None;
        for kind in self.kinds_for(path) {
            if is_last_resort {
                place.slot(kind, |slot| drop(slot.broken.take_if(|_| slot.crashes < MAX_CRASHES)));
            }
            let again = is_last_resort && failure.is_none() && place.is_missing(kind);
            let error = match self.try_kind(cx, &place, kind, path, call, again).await {
                Ok(server) => return Ok(server),
                Err(error) => error,
            };
            // That one which is installed fails says more than that another is missing.
            if failure
                .as_ref()
                .is_none_or(|it: &Error| it.is(code::NOT_FOUND) && !error.is(code::NOT_FOUND))
            {
                failure = Some(error);
            }
        }
        Err(failure.unwrap_or_else(|| {
            let file = path.rsplit('/').next().unwrap_or(path);
            Error::new(code::NOT_FOUND, format!("No language server is set up for `{file}`."))
                .remedy("Use grep.")
        }))
    }

    async fn try_kind(
        &self,
        cx: &Context,
        place: &Place,
        kind: &Arc<Kind>,
        path: &str,
        call: Option<&ToolUse>,
        probe_again: bool,
    ) -> Result<Arc<Server>> {
        let refusal = |slot: &mut Slot| slot.refused.clone().filter(|_| call.is_none());
        let known = place.slot(kind, |slot| slot.broken.clone().or(refusal(slot).map(|it| it.1)));
        known.map_or(Ok(()), Err)?;
        let scope = cx.scope();
        let root = find_root(cx, kind, scope.workspace()?, path).await?;
        if let Some(server) = place.slot(kind, |slot| slot.servers.get(&root).cloned()) {
            server.touch();
            return Ok(server);
        }
        let claim = Claim::command(cx, &kind.command, false).await?;
        let allow_unasked = async || {
            let allowed = confine::allow_unasked(cx, claim.clone()).await;
            let refused = allowed.clone().err().map(|error| (Instant::now(), error));
            place.slot(kind, |slot| slot.refused = refused);
            allowed
        };
        // Outside a sandbox, not even the probe is run unless the server could be.
        let is_settled = call.is_none() && !claim.confined && !place.is_probed();
        if is_settled {
            allow_unasked().await?;
        }
        self.probe(cx, place, probe_again).await?;
        if place.is_missing(kind) {
            let cause = format!("The language server {} is not installed.", kind.name);
            return Err(Error::new(code::NOT_FOUND, cause).remedy(kind.remedy()));
        }
        match call {
            Some(call) => confine::allow(cx, call, claim)
                .await
                .map_err(|error| error.context(format_args!("{} may not start", kind.name)))?,
            None if is_settled => {}
            None => allow_unasked().await?,
        }
        let own = self.cx.narrow(&confine::scope(&scope))?;
        let server = place.slot(kind, |slot| {
            slot.refused = None;
            let start = || Server::start(own, kind.clone(), root.clone(), &self.config);
            slot.servers.entry(root.clone()).or_insert_with(start).clone()
        });
        let mut running = place.servers();
        running.sort_by_key(|server| server.unused_for());
        running.iter().skip(MAX_SERVERS).for_each(|server| server.dismiss());
        Ok(server)
    }
}

/// The outermost folder with a marker, since a member of a workspace has one too.
async fn find_root(cx: &Context, kind: &Kind, workspace: &str, path: &str) -> Result<String> {
    let fs = cx.service::<Fs>();
    let folders = Path::new(path).ancestors().skip(1).take_while(|it| it.starts_with(workspace));
    let mut folders = Vec::from_iter(folders.map(|folder| folder.to_string_lossy()));
    if folders.is_empty() {
        folders.push(workspace.into());
    }
    for folder in folders.iter().rev() {
        let markers = kind.roots.iter().map(|name| fs.stat(Stat::new(format!("{folder}/{name}"))));
        if join_all(markers).await.iter().any(Result::is_ok) {
            return Ok(folder.to_string());
        }
    }
    if kind.needs_root {
        let markers = kind.roots.join(" or ");
        let cause = format!("{} needs a {markers} in a folder above this file.", kind.name);
        return Err(Error::new(code::INVALID, cause).remedy("Use grep."));
    }
    Ok(workspace.into())
}
