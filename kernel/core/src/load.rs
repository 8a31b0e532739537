//! Finds plugins by name or path, and loads them.

mod cache;
mod inspect;
mod library;
mod process;
mod sameness;
mod standby;

use std::env::consts::{DLL_PREFIX, DLL_SUFFIX};
use std::ffi::OsString;
use std::fmt;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use harness_abi::Plugin;
use harness_sdk::protocol::{Folders, Manifest};
use harness_sdk::{Error, Result};

use crate::compose::RowSpec;
use cache::Known;
use process::{Form, PATIENCE};

pub use harness_abi::abi_stable::library::LibHeader;
pub use library::{check_layouts, open as open_library, open_linked};
pub use process::{Command, Program, serve};

/// A plugin that is linked into the program: its name, and its crate's `PLUGIN`.
pub type Linked = (&'static str, &'static LibHeader);

/// Where a plugin's code is.
#[derive(Clone)]
#[non_exhaustive]
pub enum Source {
    /// In this shared library.
    Library(PathBuf),
    /// In the program itself.
    Linked(&'static LibHeader),
    /// In a process of its own.
    Process(Program),
}

impl Source {
    /// The files that hold its code, as far as they are known.
    pub fn files(&self) -> Vec<PathBuf> {
        match self {
            Self::Library(path) => vec![path.clone()],
            Self::Linked(_) => Vec::new(),
            Self::Process(program) => program.files(),
        }
    }

    /// Differs whenever the code may, or the way in which it runs.
    pub fn fingerprint(&self) -> String {
        let stamps: Vec<_> = self.files().iter().map(|file| cache::stamp(file).ok()).collect();
        match self {
            Self::Linked(header) => format!("{:p}", *header),
            Self::Library(_) => format!("{self} {stamps:?}"),
            Self::Process(program) => format!("{self} {stamps:?} {:?}", program.manner()),
        }
    }
}

impl fmt::Display for Source {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Library(path) => path.display().fmt(out),
            Self::Linked(_) => out.write_str("linked"),
            Self::Process(program) => program.fmt(out),
        }
    }
}

/// A plugin's manifest, and the means to get its code, which may not be in memory yet.
#[derive(Clone)]
pub struct Loaded {
    /// What it says of itself.
    pub manifest: Arc<Manifest>,
    pub(crate) open: Open,
}

pub(crate) type Open = Arc<dyn Fn() -> Result<Plugin> + Send + Sync>;

/// Searches `$HARNESS_PLUGIN_PATH`, the user's `plugins/`, the install folder, and then the
/// linked-in set.
#[derive(Clone)]
pub struct Loader {
    search: Vec<PathBuf>,
    install: Option<PathBuf>,
    linked: Vec<Linked>,
    launcher: Option<PathBuf>,
    variables: Vec<(OsString, OsString)>,
    cache: PathBuf,
}

impl Loader {
    /// `prefix` is the folder that has the install's `bin/` and `lib/`.
    pub fn new(folders: &Folders, prefix: Option<&Path>, linked: &[Linked]) -> Self {
        let path = std::env::var_os("HARNESS_PLUGIN_PATH").unwrap_or_default();
        let install = prefix.map(|prefix| prefix.join("lib/harness/plugins"));
        let search = std::env::split_paths(&path)
            .filter_map(|folder| std::path::absolute(folder).ok())
            .chain([folders.data.join("plugins")])
            .chain(install.clone());
        Self {
            search: search.collect(),
            install,
            linked: linked.to_vec(),
            launcher: None,
            variables: Vec::new(),
            cache: folders.cache.clone(),
        }
    }

    /// Names the launcher's executable, without which no row can be isolated.
    #[must_use]
    pub fn launcher(mut self, program: Option<PathBuf>) -> Self {
        self.launcher = program;
        self
    }

    /// Adds to the environment of an isolated row's process.
    #[must_use]
    pub fn variables(mut self, variables: Vec<(OsString, OsString)>) -> Self {
        self.variables = variables;
        self
    }

    /// Where code can come from besides a row's own files.
    pub(crate) fn places(&self) -> impl Iterator<Item = PathBuf> {
        self.search.iter().chain(&self.launcher).cloned()
    }

    /// Whether `plugin` is a library's path and not a name.
    pub fn is_path(plugin: &str) -> bool {
        plugin.contains(std::path::is_separator) || plugin.ends_with(DLL_SUFFIX)
    }

    /// Where a row's plugin is, and how it is to run.
    pub fn source_of(&self, row: &RowSpec) -> Result<Source> {
        let form = match (&row.command, &row.isolated) {
            (Some(command), _) => Form::Command(command.clone()),
            (None, Some(_)) => self.isolated(&row.plugin)?,
            (None, None) if let Some((1.., origin)) = &row.memory_mib => {
                return Err(Error::config(
                    "`memory_mib` holds only for a plugin in a process of its own",
                )
                .at(origin)
                .remedy("add `isolate = true`, or set it to 0"));
            }
            (None, None) => return self.find(&row.plugin),
        };
        let patience = row.patience_s.as_ref().map_or(PATIENCE, |it| Duration::from_secs(it.0));
        let patience = Some(patience).filter(|it| !it.is_zero());
        let memory =
            row.memory_mib.as_ref().map(|it| it.0.saturating_mul(1 << 20)).filter(|it| *it > 0);
        Ok(Source::Process(Program { form, patience, memory }))
    }

    /// Finds a plugin by its name or its library's path.
    pub fn find(&self, plugin: &str) -> Result<Source> {
        if Self::is_path(plugin) {
            return Ok(Source::Library(std::path::absolute(plugin)?));
        }
        self.named(plugin).ok_or_else(|| self.not_found(plugin, &file_names(plugin)[0]))
    }

    /// Whether there is such a plugin.
    pub(crate) fn has(&self, plugin: &str) -> bool {
        if Self::is_path(plugin) {
            Path::new(plugin).exists()
        } else {
            self.named(plugin).is_some()
        }
    }

    fn named(&self, plugin: &str) -> Option<Source> {
        let files = file_names(plugin);
        // The user's folder is seldom there, and one look at it spares three.
        let is_there =
            |folder: &&PathBuf| Some(*folder) == self.install.as_ref() || folder.exists();
        let folders = self.search.iter().filter(is_there);
        let mut paths = folders.flat_map(|folder| files.iter().map(|file| folder.join(file)));
        let library = paths.find(|path| path.exists()).map(Source::Library);
        let linked = || self.linked.iter().find(|(name, _)| *name == plugin);
        library.or_else(|| linked().map(|(_, header)| Source::Linked(header)))
    }

    /// Reads a plugin's manifest. That starts its process, or loads its library unless it is lazy
    /// or declarative, and was seen before.
    pub fn load(&self, source: &Source) -> Result<Loaded> {
        let path = match source {
            Source::Linked(header) => return Loaded::of(open_linked(header)?),
            Source::Process(program) => return program.load(),
            Source::Library(path) => path.clone(),
        };
        let is_installed =
            self.install.as_deref().is_some_and(|install| path.parent() == Some(install));
        let copy_to = (!is_installed).then(|| self.cache.clone());
        let entry = cache::Entry::new(&self.cache, &path);
        let open: Open = Arc::new(move || library::open(&path, copy_to.as_deref()));
        let Some(entry) = entry else { return Loaded::of(open()?) };
        let (Loaded { manifest, open }, recordings) = match entry.read() {
            Some(Known { manifest, recordings }) => (Loaded { manifest, open }, recordings),
            None => {
                let loaded = Loaded::of(open()?)?;
                if loaded.manifest.lazy {
                    entry.write(&Known { manifest: loaded.manifest.clone(), recordings: vec![] });
                }
                (loaded, Vec::new())
            }
        };
        if !manifest.declarative {
            return Ok(Loaded { manifest, open });
        }
        let plugin = standby::plugin(open, entry, Known { manifest: manifest.clone(), recordings });
        Ok(Loaded { manifest, open: Arc::new(move || Ok(plugin.clone())) })
    }

    fn isolated(&self, plugin: &str) -> Result<Form> {
        let code = Box::new(self.find(plugin)?);
        let name = if let Source::Library(_) = *code { code.to_string() } else { plugin.into() };
        let launcher = self.launcher.clone().ok_or_else(|| {
            Error::config("`isolate` needs the `harness` program, which this host has not named")
                .remedy("name it to the loader, or remove `isolate`")
        })?;
        Ok(Form::Isolated { launcher, name, code, variables: self.variables.clone() })
    }

    fn not_found(&self, plugin: &str, file: &str) -> Error {
        let names = self.names();
        let error = Error::config(format!("there is no plugin named `{plugin}`"));
        let folders: Vec<_> =
            self.search.iter().map(|folder| folder.display().to_string()).collect();
        let put = format!("put {file} in {}, or disable the row", folders.join(" or "));
        match harness_schema::nearest(plugin, names.iter().map(String::as_str)) {
            Some(near) => error.remedy(format!("did you mean `{near}`? If not, {put}")),
            None => error.remedy(put),
        }
    }

    fn names(&self) -> Vec<String> {
        let files =
            self.search.iter().filter_map(|folder| folder.read_dir().ok()).flatten().flatten();
        let names = files.filter_map(|file| {
            let file = file.file_name().into_string().ok()?;
            let stem = file.strip_suffix(DLL_SUFFIX)?.trim_start_matches(DLL_PREFIX);
            Some(stem.trim_start_matches("harness_").replace('_', "-"))
        });
        names.chain(self.linked.iter().map(|(name, _)| (*name).into())).collect()
    }
}

impl Loaded {
    pub(crate) fn of(plugin: Plugin) -> Result<Self> {
        let manifest = serde_json::from_str(plugin.manifest())
            .map_err(|error| Error::config(format!("a plugin's manifest is malformed: {error}")))?;
        Ok(Self { manifest, open: Arc::new(move || Ok(plugin.clone())) })
    }
}

/// What a plugin's library may be called, the usual name first.
fn file_names(plugin: &str) -> [String; 3] {
    let stem = plugin.replace('-', "_");
    [
        format!("{DLL_PREFIX}harness_{stem}{DLL_SUFFIX}"),
        format!("{DLL_PREFIX}{stem}{DLL_SUFFIX}"),
        format!("{plugin}{DLL_SUFFIX}"),
    ]
}
