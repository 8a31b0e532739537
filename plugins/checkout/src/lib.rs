//! Finds the paths in a checkout that can make git run a program, so that the file tools and the
//! sandbox protect the same ones. It runs no git, since the checkout may be a stranger's.

mod index;
pub mod paths;
pub mod pointers;

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use paths::{entries, real, subfolders};

/// In a repository.
pub const SENSITIVE: [&str; 4] = ["hooks", "config", "config.worktree", "commondir"];
/// In its record of a linked worktree.
pub const SENSITIVE_IN_WORKTREE: [&str; 3] = ["config.worktree", "commondir", "gitdir"];
/// The most folders of one repository that are searched for submodules.
pub const MOST_FOLDERS: usize = 4096;
/// The folders of a repository that hold many more.
const BULK: [&str; 5] = ["objects", "refs", "logs", "lfs", "worktrees"];

/// What has been found so far.
#[derive(Default)]
pub struct Found {
    /// What must not change, or come to exist. These may be links.
    pub paths: BTreeSet<PathBuf>,
    /// The repositories that exist.
    pub repositories: BTreeSet<PathBuf>,
    /// Their records of linked worktrees.
    pub worktrees: BTreeSet<PathBuf>,
    /// A repository that has too many folders to search them all.
    pub unsearched: Option<PathBuf>,
    searched: BTreeSet<PathBuf>,
}

/// Says whether a folder can be written. Any other needs no protection.
pub type MayWrite<'a> = &'a dyn Fn(&Path) -> bool;

impl Found {
    /// Adds the checkout at this real path, and each one inside it that its git would enter.
    pub fn checkout(&mut self, root: &Path, may_write: MayWrite<'_>) {
        // With both of these, git could take the checkout itself for a repository.
        match ["HEAD", "objects"].iter().find(|name| root.join(name).symlink_metadata().is_err()) {
            Some(missing) => drop(self.paths.insert(root.join(missing))),
            None => self.repository(root, may_write),
        }
        let (mut pending, mut seen) = (vec![root.to_owned()], BTreeSet::new());
        while let Some(checkout) = pending.pop() {
            if let Some(own) = self.dot_git(&checkout, may_write) {
                let nested = index::gitlinks(&own).into_iter().map(|it| real(&checkout.join(it)));
                pending.extend(nested.filter(|it| may_write(it) && seen.insert(it.clone())));
            }
        }
    }

    /// Gives the folder that holds the checkout's index.
    fn dot_git(&mut self, checkout: &Path, may_write: MayWrite<'_>) -> Option<PathBuf> {
        let dot_git = real(&checkout.join(".git"));
        if dot_git.symlink_metadata().ok()?.is_dir() {
            self.repository(&dot_git, may_write);
            return Some(dot_git);
        }
        let own = pointers::named_in(&dot_git, checkout);
        self.paths.insert(dot_git);
        // A linked worktree's record is not a repository, but part of the one that it names.
        let common = pointers::common_of(own.as_ref()?);
        self.repository(common.as_ref().or(own.as_ref())?, may_write);
        if common.is_some() && !self.worktrees.contains(own.as_ref()?) {
            self.paths
                .extend(SENSITIVE_IN_WORKTREE.iter().flat_map(|it| Some(own.as_ref()?.join(it))));
        }
        own
    }

    /// Adds the repository that is, or may come to be, in `folder`; and those of its submodules.
    pub fn repository(&mut self, folder: &Path, may_write: MayWrite<'_>) {
        if !may_write(folder) || !self.searched.insert(folder.into()) {
            return;
        }
        self.paths.extend(SENSITIVE.map(|name| folder.join(name)));
        let mut pending = vec![folder.to_owned()];
        for _ in 0..MOST_FOLDERS {
            let Some(next) = pending.pop() else { return };
            let has = |name: &&str| next.join(name).symlink_metadata().is_ok();
            let is_repository = ["HEAD", "config", "commondir"].iter().any(has);
            if next == folder {
                pending.extend(subfolders(&next.join("modules")));
            } else {
                // A submodule's name may have slashes, and a stray `HEAD` must not hide what is below.
                let is_bulk =
                    |it: &PathBuf| is_repository && BULK.iter().any(|name| it.ends_with(name));
                pending.extend(subfolders(&next).filter(|it| !is_bulk(it)));
            }
            if is_repository {
                self.add(next);
            }
        }
        self.unsearched = Some(folder.into());
    }

    fn add(&mut self, repository: PathBuf) {
        self.paths.extend(SENSITIVE.map(|name| repository.join(name)));
        // A hook is often a link to a script in the checkout.
        let hooks = entries(&real(&repository.join("hooks")));
        let links = hooks.filter(|hook| hook.file_type().is_ok_and(|kind| kind.is_symlink()));
        self.paths.extend(links.map(|hook| hook.path()));
        for config in ["config", "config.worktree"] {
            self.paths.extend(pointers::included_by(&repository.join(config)));
        }
        let pointer = pointers::checkout_of(&repository).map(|checkout| checkout.join(".git"));
        self.paths.extend(pointer.filter(|it| it.is_file()));
        self.worktrees.extend(subfolders(&repository.join("worktrees")));
        self.repositories.insert(repository);
    }
}

/// The paths that git tracks in a checkout, relative to it. A few may be spurious.
pub fn tracked(checkout: &Path) -> Vec<PathBuf> {
    let dot_git = checkout.join(".git");
    let own = pointers::named_in(&dot_git, checkout).unwrap_or(dot_git);
    let indexes = entries(&own).filter(|entry| {
        let name = entry.file_name();
        name == "index" || name.as_encoded_bytes().starts_with(b"sharedindex.")
    });
    indexes.flat_map(|entry| index::names(&entry.path(), true)).collect()
}

/// Whether git tracks anything at or below this entry at the top of a checkout.
pub fn is_tracked(path: &Path) -> bool {
    let Some((checkout, name)) = path.parent().zip(path.file_name()) else { return false };
    tracked(checkout).iter().any(|tracked| tracked.starts_with(name))
}
