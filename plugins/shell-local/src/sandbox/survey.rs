//! How the hidden and protected paths stand at one moment.

use std::collections::{BTreeMap, BTreeSet};
use std::fs::Metadata;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use harness_checkout::paths::{Identity, Resolved, entries};
use harness_checkout::{Found, SENSITIVE_IN_WORKTREE};

use super::boundary::{Boundary, Zone};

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
        surveyor.git();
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
        let Resolved { real, links, .. } = Resolved::new(path);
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
        contents.links.iter().for_each(|link| self.protected(link));
    }

    fn git(&mut self) {
        let (boundary, mut found) = (self.boundary, Found::default());
        let may_write = &|folder: &Path| boundary.may_write(folder);
        boundary.repositories.iter().for_each(|folder| found.repository(folder, may_write));
        for root in &boundary.roots {
            let dot_git = self.follow(&root.join(".git"));
            if dot_git.symlink_metadata().is_err() && boundary.may_replace(&dot_git) {
                self.survey.marks.insert(dot_git, Mark::NoRepository);
            }
            found.checkout(root, may_write);
        }
        found.paths.iter().for_each(|path| self.protected(path));
        for record in found.worktrees.difference(self.own_worktrees) {
            SENSITIVE_IN_WORKTREE.iter().for_each(|name| self.protected(&record.join(name)));
        }
        let Survey { repositories, worktrees, unsearched, .. } = &mut self.survey;
        (*repositories, *worktrees) = (found.repositories, found.worktrees);
        *unsearched = found.unsearched;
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
