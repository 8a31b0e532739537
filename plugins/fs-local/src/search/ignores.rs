//! Ignore files, with ripgrep's precedence.

use std::io::Read;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use ignore::Match;
use ignore::gitignore::{Gitignore, GitignoreBuilder, gitconfig_excludes_path};
use rustix::fs::Mode;

use crate::place::{Place, QUIETLY, regular};

const MAX_FILE_BYTES: u64 = 1 << 20;

/// The rules in force in one folder. In each list, later rules override earlier ones.
#[derive(Clone, Default)]
pub struct Ignores {
    /// The user's and the repository's excludes, then each `.gitignore` of this repository.
    git: Vec<Arc<Gitignore>>,
    /// Each `.ignore`, which overrides all of git's.
    plain: Vec<Arc<Gitignore>>,
    /// Each `.rgignore`, which overrides those.
    ripgrep: Vec<Arc<Gitignore>>,
}

impl Ignores {
    /// The rules that `start` inherits from the folders above it.
    pub fn above(start: &Place) -> Arc<Self> {
        let folders: Vec<_> = start.real.ancestors().skip(1).collect();
        let granted = if start.name == "." { 0 } else { start.folder.components().count() };
        let in_repository = folders.iter().any(|folder| folder.join(".git").exists());
        folders.iter().enumerate().rev().fold(Arc::default(), |outer, (height, folder)| {
            // A stray `.gitignore` in, say, the home folder has no say outside a repository.
            let heeds_git = in_repository || height < granted;
            outer.enter(folder, |name| {
                (heeds_git || name != ".gitignore") && folder.join(name).exists()
            })
        })
    }

    /// The rules inside `folder`, given which names it `holds`.
    pub fn enter(self: &Arc<Self>, folder: &Path, holds: impl Fn(&str) -> bool) -> Arc<Self> {
        let mut inner = self.clone();
        if holds(".git") {
            let excludes =
                [gitconfig_excludes_path(), Some(git_folder(folder).join("info/exclude"))];
            Arc::make_mut(&mut inner).git =
                excludes.iter().flatten().filter_map(|file| load(folder, file)).collect();
        }
        let rules = |name| holds(name).then(|| load(folder, &folder.join(name))).flatten();
        if let Some(rules) = rules(".gitignore") {
            Arc::make_mut(&mut inner).git.push(rules);
        }
        if let Some(rules) = rules(".ignore") {
            Arc::make_mut(&mut inner).plain.push(rules);
        }
        if let Some(rules) = rules(".rgignore") {
            Arc::make_mut(&mut inner).ripgrep.push(rules);
        }
        inner
    }

    /// Whether the entry at this absolute path is to be left out.
    pub fn hides(&self, path: &Path, is_folder: bool) -> bool {
        ignore(self.git.iter().chain(&self.plain).chain(&self.ripgrep), path, is_folder)
    }

    /// The same by git's rules alone.
    pub fn git_ignores(&self, path: &Path, is_folder: bool) -> bool {
        ignore(self.git.iter(), path, is_folder)
    }
}

fn ignore<'a>(
    weakest_first: impl DoubleEndedIterator<Item = &'a Arc<Gitignore>>,
    path: &Path,
    is_folder: bool,
) -> bool {
    let mut rulings = weakest_first.rev().map(|rules| rules.matched(path, is_folder));
    matches!(rulings.find(|ruling| !ruling.is_none()), Some(Match::Ignore(_)))
}

/// Where a repository keeps its data. In a linked worktree, `.git` is a file that points there.
fn git_folder(repository: &Path) -> PathBuf {
    let dot_git = repository.join(".git");
    let Some(pointer) = read(&dot_git) else { return dot_git };
    let own = repository.join(pointer.trim_start_matches("gitdir:").trim());
    own.join(read(&own.join("commondir")).unwrap_or_default().trim())
}

fn load(base: &Path, file: &Path) -> Option<Arc<Gitignore>> {
    let mut rules = GitignoreBuilder::new(base);
    for line in read(file)?.trim_start_matches('\u{feff}').lines() {
        // As in git, a bad line spoils no other.
        let _ = rules.add_line(None, line);
    }
    rules.build().ok().filter(|rules| !rules.is_empty()).map(Arc::new)
}

/// These files may lie outside the granted folders. Their text never reaches a reply.
fn read(path: &Path) -> Option<String> {
    let handle = path.is_file().then(|| rustix::fs::open(path, QUIETLY, Mode::empty()))?.ok()?;
    let mut bytes = Vec::new();
    regular(handle).ok()?.0.take(MAX_FILE_BYTES).read_to_end(&mut bytes).ok()?;
    Some(String::from_utf8_lossy(&bytes).into())
}
