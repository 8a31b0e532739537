//! How the hidden and protected paths stand at one moment.

use std::collections::{BTreeMap, BTreeSet};
use std::fs::Metadata;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use super::boundary::{Boundary, Zone};
use super::git;
use super::paths::{Identity, Resolved, entries, subfolders};

/// Of a protected folder. Beyond them, a change may go unreported.
const MOST_ENTRIES: usize = 2000;

/// What is at a path that commands must not change, in a folder that they can.
#[derive(Clone, PartialEq)]
pub enum Mark {
    Missing,
    /// A missing `.git`, where a folder may come, but no pointer to another.
    NoRepository,
    Link(PathBuf),
    Present {
        identity: Identity,
        /// Changes with anything at or below the path.
        stamp: u64,
        /// A file there has a hard link, which no mount protects.
        has_alias: bool,
    },
}

#[derive(Default)]
pub struct Survey {
    pub marks: BTreeMap<PathBuf, Mark>,
    /// The hidden paths that exist, and that no other covers.
    pub hidden: BTreeMap<PathBuf, Identity>,
    pub repositories: BTreeSet<PathBuf>,
    /// The repositories' records of their linked worktrees.
    pub worktrees: BTreeSet<PathBuf>,
    /// A repository that has too many folders to search for submodules.
    pub unsearched: Option<PathBuf>,
}

impl Survey {
    /// The records in `own_worktrees` were made by commands, which may remove them again.
    pub fn take(boundary: &Boundary, own_worktrees: &BTreeSet<PathBuf>) -> Self {
        let mut surveyor = Surveyor { boundary, own_worktrees, survey: Self::default() };
        boundary.hidden.iter().for_each(|path| surveyor.hidden(path));
        boundary.protected.iter().for_each(|path| surveyor.protected(path));
        boundary.roots.iter().for_each(|root| surveyor.checkout(root));
        boundary.repositories.iter().for_each(|folder| surveyor.repository(folder));
        surveyor.survey
    }
}

struct Surveyor<'a> {
    boundary: &'a Boundary,
    own_worktrees: &'a BTreeSet<PathBuf>,
    survey: Survey,
}

impl Surveyor<'_> {
    /// Marks the links on the way that a command could turn elsewhere.
    fn follow(&mut self, path: &Path) -> PathBuf {
        let Resolved { real, links } = Resolved::new(path);
        let links = links.into_iter().filter(|(link, _)| self.boundary.may_replace(link));
        self.survey.marks.extend(links.map(|(link, target)| (link, Mark::Link(target))));
        real
    }

    fn hidden(&mut self, path: &Path) {
        let real = self.follow(path);
        let is_granted = self.boundary.zones.get(&real).is_some_and(|zone| *zone != Zone::Hidden);
        if is_granted || real.parent().is_some_and(|it| self.boundary.zone(it) == Zone::Hidden) {
            return;
        }
        if let Ok(found) = real.symlink_metadata() {
            self.survey.hidden.insert(real, Identity::from(&found));
        } else if self.boundary.may_replace(&real) {
            self.survey.marks.insert(real, Mark::Missing);
        }
    }

    fn protected(&mut self, path: &Path) {
        let real = self.follow(path);
        let is_open = self.boundary.may_replace(&real) && self.boundary.may_write(&real);
        if !is_open || self.survey.marks.contains_key(&real) {
            return;
        }
        let mut contents = Contents::default();
        let mark = real.symlink_metadata().map_or(Mark::Missing, |found| {
            contents.add(&real, &found);
            let (stamp, has_alias) = (contents.hasher.finish(), contents.has_alias);
            Mark::Present { identity: Identity::from(&found), stamp, has_alias }
        });
        self.survey.marks.insert(real, mark);
        // A hook is often a link to a script in the checkout.
        contents.links.iter().for_each(|link| self.protected(link));
    }

    fn checkout(&mut self, root: &Path) {
        let dot_git = self.follow(&root.join(".git"));
        match dot_git.symlink_metadata() {
            Ok(found) if found.is_dir() => self.repository(&dot_git),
            Ok(_) => {
                self.protected(&dot_git);
                // A linked worktree's record belongs to a repository that is surveyed whole.
                let named = git::named_by(root).filter(|it| !it.join("commondir").exists());
                named.iter().for_each(|folder| self.repository(folder));
            }
            Err(_) if self.boundary.may_replace(&dot_git) => {
                self.survey.marks.insert(dot_git, Mark::NoRepository);
            }
            Err(_) => {}
        }
        // With this, git could take the checkout itself for a repository, and read its `config`.
        match root.join("HEAD") {
            head if head.symlink_metadata().is_err() => self.protected(&head),
            _ if root.join("objects").is_dir() => self.repository(root),
            _ => {}
        }
    }

    fn repository(&mut self, folder: &Path) {
        if !self.boundary.may_write(folder) {
            return;
        }
        let Some(repositories) = git::repositories(folder) else {
            self.survey.unsearched = Some(folder.into());
            return;
        };
        for repository in repositories {
            git::SENSITIVE.iter().for_each(|name| self.protected(&repository.join(name)));
            let pointer = git::checkout_of(&repository).map(|checkout| checkout.join(".git"));
            pointer.iter().filter(|it| it.is_file()).for_each(|it| self.protected(it));
            for record in subfolders(&repository.join("worktrees")) {
                if !self.own_worktrees.contains(&record) {
                    let files = git::SENSITIVE_IN_WORKTREE.map(|name| record.join(name));
                    files.iter().for_each(|file| self.protected(file));
                }
                self.survey.worktrees.insert(record);
            }
            self.survey.repositories.insert(repository);
        }
    }
}

#[derive(Default)]
struct Contents {
    hasher: DefaultHasher,
    count: usize,
    has_alias: bool,
    links: Vec<PathBuf>,
}

impl Contents {
    fn add(&mut self, path: &Path, found: &Metadata) {
        (found.ino(), found.ctime(), found.ctime_nsec(), found.len()).hash(&mut self.hasher);
        self.count += 1;
        self.has_alias |= found.is_file() && found.nlink() > 1;
        if found.is_symlink() {
            self.links.push(path.into());
        } else if found.is_dir() {
            for entry in entries(path) {
                if self.count >= MOST_ENTRIES {
                    return;
                } else if let Ok(found) = entry.metadata() {
                    self.add(&entry.path(), &found);
                }
            }
        }
    }
}
