//! Says what a harness is made of, and starts it.

use std::path::{Path, PathBuf, absolute};
use std::sync::Arc;

use futures::FutureExt;
use harness_kernel::compose::{Composition, Layers, Origin, Setting, Shelf, Standing, Trust};
use harness_kernel::load::{LibHeader, Linked, Loader};
use harness_kernel::{Assembly, Recipe, Supervisor, user_folders};
use harness_sdk::prelude::*;
use harness_sdk::protocol::Folders;
use harness_sdk::{Addition, NoConfig};
use harness_seams::approval::Pending;
use harness_seams::scope::HIDDEN;
use harness_seams::tools::Tool;
use tokio::runtime::Handle;
use tokio::sync::{Mutex, oneshot};
use tokio::task::spawn_blocking;

use crate::approvals::{Approver, Ruling};
use crate::{Harness, Running};

/// A folder in which no file can be.
const NOWHERE: &str = "/dev/null";

type Setup = Box<dyn FnOnce(&Context) -> Result<()> + Send>;

/// Made by [`Harness::builder`]. Any mistake is reported by [`Builder::start`].
#[derive(Default)]
#[must_use]
pub struct Builder {
    layers: Layers,
    workspace: Option<PathBuf>,
    home: Option<PathBuf>,
    install: Option<PathBuf>,
    has_user_config: bool,
    linked: Vec<Linked>,
    setups: Vec<Setup>,
    approver: Option<Approver>,
    mistake: Option<Error>,
}

impl Builder {
    pub(crate) fn new(profile: String) -> Self {
        Self { layers: Layers { profile, ..Layers::default() }, ..Self::default() }
    }

    /// Works in this folder, and not in the process's own, which stays as it is.
    pub fn workspace(mut self, folder: impl Into<PathBuf>) -> Self {
        self.workspace = Some(folder.into());
        self
    }

    /// Sets `ROW.KEY`, over every other layer.
    pub fn set(mut self, key: &str, value: impl Serialize) -> Self {
        match setting(key, value) {
            Ok(setting) => self.layers.settings.push(setting),
            Err(error) => drop(self.mistake.get_or_insert(error)),
        }
        self
    }

    /// Lays a config file over the profile, and over any earlier file.
    pub fn config_file(mut self, file: impl Into<PathBuf>) -> Self {
        self.layers.files.push(file.into());
        self
    }

    /// Also takes the user's config, profiles, bundles and plugins, and the workspace's config if
    /// the user has trusted it.
    pub fn user_config(mut self) -> Self {
        self.has_user_config = true;
        self
    }

    /// Also takes config from `HARNESS_<ROW>_<KEY>` variables.
    pub fn environment(mut self) -> Self {
        let variables = std::env::vars_os();
        let text = variables
            .filter_map(|(name, text)| name.into_string().ok().zip(text.into_string().ok()));
        self.layers.environment = text.collect();
        self
    }

    /// Keeps sessions and caches in this folder, which stands for `$HARNESS_HOME`. Both are hidden
    /// from the agent.
    pub fn home(mut self, folder: impl Into<PathBuf>) -> Self {
        self.home = Some(folder.into());
        self
    }

    /// Loads plugins from the install in `prefix`, before any that are linked in. Its `bin/harness`
    /// runs the rows that say `isolate`.
    pub fn install(mut self, prefix: impl Into<PathBuf>) -> Self {
        self.install = Some(prefix.into());
        self
    }

    /// Lets a row `use` a plugin that the program links in, given its crate's `PLUGIN`.
    pub fn link(mut self, name: &'static str, plugin: &'static LibHeader) -> Self {
        self.linked.push((name, plugin));
        self
    }

    /// Offers a tool to the model, under the same rules as any other.
    pub fn tool(self, tool: Tool<NoConfig>) -> Self {
        self.add(Arc::new(NoConfig {}), tool)
    }

    /// Registers a tool or a listener, as the `adds` of a plugin can. A tool gets `state` from
    /// [`Call::config`](harness_seams::tools::Call::config).
    pub fn add<S>(mut self, state: Arc<S>, addition: impl Addition<S> + Send + 'static) -> Self
    where
        S: Send + Sync + 'static,
    {
        self.setups.push(Box::new(move |cx| addition.add(cx, &state)));
        self
    }

    /// Decides on each call that needs approval. Without this, or if it panics, such a call is denied.
    pub fn on_approval<R>(mut self, decide: impl Fn(Pending) -> R + Send + Sync + 'static) -> Self
    where
        R: Future<Output: Into<Ruling>> + Send + 'static,
    {
        self.approver = Some(Arc::new(move |pending| decide(pending).map(Into::into).boxed()));
        self
    }

    /// Checks every row's config, and starts the plugins. If this future is dropped, whatever has
    /// been started is stopped in the background.
    pub async fn start(self) -> Result<Harness> {
        let (tokio, (caller, started)) = (Handle::try_current()?, oneshot::channel());
        // A task of its own, since a boot that is dropped half way would leave its processes.
        let booting = tokio.spawn(async move {
            let outcome = self.boot(|| caller.is_closed()).await;
            // A harness that nobody receives is dropped, which shuts it down.
            drop(caller.send(outcome));
        });
        booting.await?;
        started.await?
    }

    async fn boot(mut self, is_unwanted: impl Fn() -> bool) -> Result<Harness> {
        let (setups, approver) = (std::mem::take(&mut self.setups), self.approver.take());
        // The workspace hides only the folders in use, which `home` makes other than the user's.
        let users = user_folders().into_iter().flat_map(|it| [it.config, it.data, it.cache]);
        let hidden = Scope::default().bar(HIDDEN, users.map(|it| it.display().to_string()));
        let (recipe, assembly, folders) = spawn_blocking(move || self.load()).await??;
        if is_unwanted() {
            spawn_blocking(move || drop(assembly));
            return Err(Error::cancelled());
        }
        let supervisor = Supervisor::new(recipe, &assembly, folders).await?;
        let (cx, canceller) = supervisor.kernel().context().narrow(&hidden)?.cancellable()?;
        let (tokio, in_use, reloading) = (Handle::try_current()?, Arc::default(), Mutex::default());
        let running = Running { supervisor, cx, canceller, approver, tokio, in_use, reloading };
        let harness = Harness(Arc::new(running));
        let booted = match setups.into_iter().try_for_each(|setup| setup(harness.context())) {
            Ok(()) => harness.0.supervisor.boot(None).await,
            failed => failed,
        };
        if let Err(error) = booted {
            harness.shutdown().await;
            return Err(error);
        }
        Ok(harness)
    }

    /// Blocks, since it reads files, opens libraries, and waits for each process plugin to greet.
    fn load(mut self) -> Result<(Recipe, Assembly, Folders)> {
        let (recipe, assembly, folders) = self.compose()?;
        assembly.fault.clone().map_or(Ok(()), Err)?;
        for part in assembly.chosen(None)? {
            // The part remembers a failure, and the boot warns of it.
            if let (Err(error), None) = (part.row(), &part.spec.optional) {
                return Err(error);
            }
        }
        Ok((recipe, assembly, folders))
    }

    fn compose(&mut self) -> Result<(Recipe, Assembly, Folders)> {
        self.mistake.take().map_or(Ok(()), Err)?;
        let folders = match self.home.as_ref().map(absolute).transpose()? {
            Some(home) => Folders::new(&home, &home, home.join("cache")),
            None => user_folders()?,
        };
        let mut layers = std::mem::take(&mut self.layers);
        if let Some(folder) = &self.workspace {
            let folder = folder.canonicalize().map_err(|error| {
                Error::config(format!("cannot work in {}: {error}", folder.display()))
                    .remedy("give `workspace` a folder that exists")
            })?;
            layers.settings.push(setting("workspace.root", folder)?);
        }
        let (mut own, mut trust) = (Folders::new(NOWHERE, NOWHERE, &folders.cache), None);
        if self.has_user_config {
            let found = Trust::of(self.workspace.as_deref().unwrap_or(Path::new(".")), &folders)?;
            let found = found.covering(
                &Shelf::new(harness::STOCK, &folders.config).declarations(&layers.profile)?.json,
            );
            layers.workspace_config = trusted(found.standing(), &found.folder());
            let files = found.json_standings().into_iter();
            layers.workspace_json = files.filter_map(|(path, it)| trusted(it, &path)).collect();
            (own, trust) = (folders.clone(), Some(found));
        }
        #[cfg(feature = "bundled")]
        self.linked.extend(harness::linked::PLUGINS);
        let install = self.install.as_ref().map(absolute).transpose()?;
        let program = install.as_ref().map(|prefix| prefix.join("bin/harness"));
        let loader = Loader::new(&own, install.as_deref(), &self.linked).launcher(program.clone());
        let shelf = Shelf::new(harness::STOCK, &own.config);
        let composition = Composition::new(&shelf, &layers)?;
        composition.warnings.iter().for_each(|warning| tracing::warn!("{warning}"));
        let assembly = Assembly::new(composition, &loader);
        let recipe = Recipe::new(&shelf, layers, loader).program(program);
        Ok((trust.into_iter().fold(recipe, Recipe::trust), assembly, folders))
    }
}

fn trusted(standing: Standing, path: &Path) -> Option<harness_kernel::compose::Pinned> {
    match standing {
        Standing::Trusted(config) => return config,
        Standing::Empty => {}
        Standing::Untrusted | Standing::Changed(_) => {
            tracing::warn!("ignoring {}, which is not trusted as it is", path.display());
        }
    }
    None
}

/// As TOML, so that text stays text whatever it spells.
fn setting(key: &str, value: impl Serialize) -> Result<Setting> {
    let origin = format!("the program's setting of `{key}`");
    let unfit = |cause: String| Error::config(cause).at(&origin);
    if key.contains('=') {
        return Err(unfit("a key can't contain `=`".into()).remedy("give the value separately"));
    }
    let value = toml::Value::try_from(value).map_err(|error| {
        unfit(format!("config can't hold this value: {error}"))
            .remedy("give text, a number, a boolean, a list or a table")
    })?;
    Setting::parse(&format!("{key}={value}"), &Origin::named(&origin))
}
