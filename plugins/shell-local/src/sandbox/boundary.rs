//! What a scope lets commands reach, as real paths.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use harness_checkout::paths::{Resolved, real};
use harness_sdk::prelude::*;
use harness_seams::scope::{HIDDEN, PROTECTED, SESSION, Sandbox, ScopeExt};

use super::{caches, git};
use crate::config::Environment;

/// All that a sandbox depends on. Commands share one only if these are equal.
#[derive(PartialEq)]
pub struct Terms {
    pub session: Option<String>,
    is_read_only: bool,
    readable: Vec<String>,
    writable: Vec<String>,
    hidden: Vec<String>,
    protected: Vec<String>,
}

impl Terms {
    pub fn of(scope: &Scope) -> Self {
        let is_read_only = scope.sandbox().ok().is_none_or(|mode| mode == Sandbox::ReadOnly);
        Self {
            session: scope.labels.get(SESSION).cloned(),
            is_read_only,
            readable: [scope.readable(), scope.writable()].concat(),
            writable: if is_read_only { Vec::new() } else { scope.writable().into() },
            hidden: scope.barred(HIDDEN).into(),
            protected: scope.barred(PROTECTED).into(),
        }
    }

    pub fn granted(&self) -> impl Iterator<Item = &Path> {
        self.readable.iter().map(Path::new)
    }
}

/// What holds at and below a path, down to the next that has a zone.
#[derive(Clone, Copy, PartialEq)]
pub enum Zone {
    Hidden,
    Readable,
    Writable,
}

#[derive(Default)]
pub struct Boundary {
    pub is_read_only: bool,
    /// Parents come first. What has no zone is readable.
    pub zones: BTreeMap<PathBuf, Zone>,
    /// The granted folders that can be written, each of which may be a checkout.
    pub roots: Vec<PathBuf>,
    /// The repositories elsewhere that those are linked to.
    pub repositories: Vec<PathBuf>,
    /// As given: links in these may change.
    pub hidden: Vec<PathBuf>,
    pub protected: Vec<PathBuf>,
}

impl Boundary {
    pub fn new(terms: &Terms, environment: &Environment, has_caches: bool) -> Self {
        let home = std::env::home_dir().filter(|home| home.is_absolute());
        let expand = |path: &String| match path.strip_prefix("~/") {
            Some(rest) => Some(home.as_ref()?.join(rest)),
            None => std::path::absolute(path).ok(),
        };
        let hidden: Vec<_> = terms.hidden.iter().filter_map(expand).collect();
        let mut boundary = Self {
            is_read_only: terms.is_read_only,
            zones: hidden.iter().map(|path| (real(path), Zone::Hidden)).collect(),
            hidden,
            protected: terms.protected.iter().filter_map(expand).collect(),
            ..Self::default()
        };
        for root in granted(&terms.writable) {
            if boundary.open(&root) {
                boundary.roots.push(root);
            }
        }
        for folder in granted(&terms.readable) {
            if !boundary.may_write(&folder) {
                boundary.zones.insert(folder, Zone::Readable);
            }
        }
        if has_caches && !boundary.roots.is_empty() {
            boundary.open_caches(environment, home.as_deref());
        }
        boundary.open_repositories();
        boundary
    }

    pub fn zone(&self, path: &Path) -> Zone {
        path.ancestors().find_map(|it| self.zones.get(it)).copied().unwrap_or(Zone::Readable)
    }

    pub fn may_write(&self, path: &Path) -> bool {
        self.zone(path) == Zone::Writable
    }

    /// Whether a command could make, replace or remove what is at `path`, if nothing protected it.
    pub fn may_replace(&self, path: &Path) -> bool {
        path.parent().is_some_and(|parent| self.may_write(parent))
    }

    pub fn has_grant_below(&self, path: &Path) -> bool {
        self.zones.iter().any(|(it, zone)| *zone != Zone::Hidden && it.starts_with(path))
    }

    /// Whether Landlock, if it has a mount namespace, leaves this hidden path to a mount. By itself
    /// it would have to close the writable folders above it.
    pub fn is_better_covered(&self, hidden: &Path) -> bool {
        self.may_replace(hidden) && !self.has_grant_below(hidden)
    }

    pub fn paths_in(&self, zone: Zone) -> impl Iterator<Item = &Path> {
        self.zones.iter().filter(move |it| *it.1 == zone).map(|it| it.0.as_path())
    }

    /// Makes a folder writable unless it is protected, and says whether it now is.
    fn open(&mut self, folder: &Path) -> bool {
        if self.protected.iter().any(|path| folder.starts_with(real(path))) {
            return false;
        }
        if !self.may_write(folder) {
            self.zones.insert(folder.into(), Zone::Writable);
        }
        true
    }

    fn open_caches(&mut self, environment: &Environment, home: Option<&Path>) {
        let path: Vec<_> = environment.folders("PATH").map(|folder| real(&folder)).collect();
        let precious = path.iter().chain(self.zones.keys()).cloned().chain(home.map(real));
        let precious: Vec<_> = precious.chain([real(&std::env::temp_dir())]).collect();
        for cache in caches::all(environment) {
            let Resolved { real: folder, links, .. } = Resolved::new(&cache.folder);
            let is_safe = self.zone(&folder) == Zone::Readable
                && !precious.iter().any(|it| it.starts_with(&folder))
                && !links.iter().any(|(link, _)| self.may_replace(link));
            let make =
                || cache.is_wanted(&path, &self.roots) && std::fs::create_dir_all(&folder).is_ok();
            if is_safe && (folder.is_dir() || make()) {
                self.open(&folder);
            }
        }
    }

    fn open_repositories(&mut self) {
        for root in self.roots.clone() {
            let is_suspect = |record: &Path| self.zone(record) != Zone::Readable;
            if let Some(repository) = git::repository_of(&root, is_suspect)
                && self.open(&repository)
            {
                self.repositories.push(repository);
            }
        }
    }
}

/// A grant is a real path. One that now leads elsewhere has been swapped for a link.
fn granted(folders: &[String]) -> Vec<PathBuf> {
    let mut folders: Vec<_> = folders.iter().map(PathBuf::from).collect();
    folders.retain(|folder| folder.is_dir() && real(folder) == *folder);
    folders.sort();
    folders
}
