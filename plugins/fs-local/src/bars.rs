//! What a scope bars, whatever it grants.

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use globset::{GlobBuilder, GlobSet};
use harness_checkout::Found;
use harness_checkout::paths::Resolved;
use harness_sdk::prelude::*;
use harness_seams::scope::{HIDDEN, HIDDEN_GLOBS, PROTECTED, PROTECTED_GLOBS, ScopeExt};
use parking_lot::Mutex;

use crate::place::{real_entry, real_path};

/// Following the links of every hidden path would cost more than the read that it guards.
const FRESH: Duration = Duration::from_secs(1);
const MOST_KEPT: usize = 16;
/// There, the usual file system takes names that differ in case for the same.
const FOLDS_CASE: bool = cfg!(target_os = "macos");

static PATHS: Recent<Vec<PathBuf>> = Recent::new(FRESH);
static GLOBS: Recent<GlobSet> = Recent::new(Duration::MAX);

/// What may be neither read nor changed.
pub struct Hidden<'a> {
    paths: Arc<Vec<PathBuf>>,
    globs: Arc<GlobSet>,
    granted: &'a [String],
}

impl<'a> Hidden<'a> {
    pub fn of(scope: &'a Scope) -> Result<Self> {
        Ok(Self {
            paths: PATHS.get(scope.barred(HIDDEN), |all| Ok(with_real_paths(all)))?,
            globs: GLOBS.get(scope.barred(HIDDEN_GLOBS), compile)?,
            granted: scope.readable(),
        })
    }

    /// Whether this real path, or a folder above it, is hidden.
    pub fn covers(&self, real: &Path) -> bool {
        let is_lifted = |hidden: &Path| {
            let mut roots = self.granted.iter().map(Path::new);
            roots.any(|root| root.starts_with(hidden) && real.starts_with(root))
        };
        self.paths.iter().any(|hidden| lies_in(real, hidden) && !is_lifted(hidden))
            || matches_at_or_above(&self.globs, real)
    }

    /// A quicker test for the entries of a search that starts at a path which is not hidden, and
    /// enters no folder that is.
    pub fn below(&self, start: &Path) -> impl Fn(&Path, bool) -> bool + Sync {
        let near: Vec<_> = self.paths.iter().filter(|path| lies_in(path, start)).collect();
        move |entry, is_link| match is_link {
            true => self.covers(entry) || real_path(entry).is_ok_and(|real| self.covers(&real)),
            false => {
                self.globs.is_match(entry)
                    || near.iter().any(|hidden| lies_in(entry, hidden)) && self.covers(entry)
            }
        }
    }
}

/// What may not be changed: by the scope, or because it can make git run a program. It is not
/// kept between calls, since these lie where a command can change the links.
pub struct Protected<'a> {
    scope: &'a Scope,
    paths: Vec<PathBuf>,
    globs: Arc<GlobSet>,
}

impl<'a> Protected<'a> {
    pub fn of(scope: &'a Scope) -> Result<Self> {
        let mut git = Found::default();
        let may_write =
            &|folder: &Path| scope.writable().iter().any(|root| folder.starts_with(root));
        scope.writable().iter().for_each(|root| git.checkout(root.as_ref(), may_write));
        let mut paths = with_real_paths(scope.barred(PROTECTED));
        paths.extend(git.paths.iter().flat_map(|path| entry_and_target(path)));
        Ok(Self { scope, paths, globs: GLOBS.get(scope.barred(PROTECTED_GLOBS), compile)? })
    }

    /// Whether changing this real path would change, replace or remove something protected.
    pub fn covers(&self, real: &Path) -> bool {
        let Self { scope, paths, globs } = self;
        let is_root = scope.writable().iter().any(|root| Path::new(root).starts_with(real));
        // With a link on the way to it gone, another file could take a protected one's name.
        let mut links =
            scope.barred(PROTECTED).iter().flat_map(|it| Resolved::new(it.as_ref()).links);
        real.is_symlink() && links.any(|(link, _)| lies_in(real, &link))
            || paths.iter().any(|path| lies_in(real, path) || !is_root && lies_in(path, real))
            || matches_at_or_above(globs, real)
    }
}

fn lies_in(path: &Path, folder: &Path) -> bool {
    let folded = |path: &Path| PathBuf::from(path.to_string_lossy().to_lowercase());
    if FOLDS_CASE { folded(path).starts_with(folded(folder)) } else { path.starts_with(folder) }
}

fn matches_at_or_above(globs: &GlobSet, path: &Path) -> bool {
    !globs.is_empty() && path.ancestors().any(|path| globs.is_match(path))
}

fn with_real_paths(entries: &[String]) -> Vec<PathBuf> {
    let home = std::env::home_dir();
    let (mut paths, mut folders) = (Vec::new(), HashMap::new());
    for entry in entries {
        let path = match entry.strip_prefix("~/") {
            Some(rest) => home.as_ref().map(|home| home.join(rest)),
            None => Some(PathBuf::from(entry)),
        };
        let Some(path) = path.filter(|path| path.is_absolute()) else { continue };
        let Some(entry) = real_entry_among(&path, &mut folders) else { continue };
        let target = entry.is_symlink().then(|| real_path(&entry).ok()).flatten();
        paths.extend([entry].into_iter().chain(target));
    }
    paths
}

/// As [`real_entry`]. Most bars lie in a few folders, which `known` has resolved only once.
fn real_entry_among(path: &Path, known: &mut HashMap<PathBuf, Option<PathBuf>>) -> Option<PathBuf> {
    let Some((folder, name)) = path.parent().zip(path.file_name()) else {
        return real_path(path).ok();
    };
    let real = known.entry(folder.into()).or_insert_with(|| real_path(folder).ok());
    Some(real.as_ref()?.join(name))
}

/// The path as an entry of its real folder, and where it leads if it is a link.
fn entry_and_target(path: &Path) -> impl Iterator<Item = PathBuf> + use<> {
    real_entry(path).into_iter().chain(real_path(path))
}

/// A bar that can't be understood stops every call, since it may have been meant for this one.
fn compile(patterns: &[String]) -> Result<GlobSet> {
    let unusable = |error| Error::new(code::DENIED, format!("the scope has a bad bar: {error}"));
    let mut set = GlobSet::builder();
    for pattern in patterns {
        let mut glob = GlobBuilder::new(pattern);
        set.add(
            glob.literal_separator(true).case_insensitive(FOLDS_CASE).build().map_err(unusable)?,
        );
    }
    set.build().map_err(unusable)
}

/// What was last made from a few lists of entries.
struct Recent<T> {
    lifetime: Duration,
    made: Mutex<Vec<Made<T>>>,
}

struct Made<T> {
    from: Vec<String>,
    at: Instant,
    value: Arc<T>,
}

impl<T> Recent<T> {
    const fn new(lifetime: Duration) -> Self {
        Self { lifetime, made: Mutex::new(Vec::new()) }
    }

    fn get(&self, from: &[String], make: impl Fn(&[String]) -> Result<T>) -> Result<Arc<T>> {
        let is_fit = |made: &&Made<T>| made.from == from && made.at.elapsed() < self.lifetime;
        // Held throughout, so that first calls which come together share one resolution.
        let mut made = self.made.lock();
        if let Some(made) = made.iter().find(is_fit) {
            return Ok(made.value.clone());
        }
        let value = Arc::new(make(from)?);
        made.retain(|made| made.from != from);
        made.truncate(MOST_KEPT - 1);
        made.insert(0, Made { from: from.to_vec(), at: Instant::now(), value: value.clone() });
        Ok(value)
    }
}
