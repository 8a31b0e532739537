//! Finds the files that shell words name, through `fs`.

use std::path::{Path, PathBuf};
use std::sync::OnceLock;

use harness_script::{Atom, Script, Word};
use harness_sdk::prelude::*;
use harness_seams::fs::{
    Access, Chunk, Fs, List, Listing, MAX_BYTES, Metadata, Read, Resolve, Resolved, Stat,
};
use harness_seams::scope::{HIDDEN, HIDDEN_GLOBS, HOME, ScopeExt, WORLD};

use crate::rule::Rule;
use crate::rule::path::tidy;
use crate::rule::wild::Wild;

const MAX_FOLDERS: usize = 16;

pub struct Files {
    fs: Fs,
    pub scope: Arc<Scope>,
    home: Option<PathBuf>,
    outage: OnceLock<Error>,
}

/// The folders in which a script's commands may run.
pub struct Folders {
    pub known: Vec<PathBuf>,
    /// There are no others.
    pub is_complete: bool,
}

impl Files {
    pub fn new(cx: &Context) -> Self {
        let scope = cx.scope();
        let local = || std::env::home_dir().map(|home| home.canonicalize().unwrap_or(home));
        let home = match scope.labels.get(HOME) {
            None if !scope.labels.contains_key(WORLD) => local(),
            home => home.map(PathBuf::from),
        };
        Self { fs: cx.service(), scope, home, outage: OnceLock::new() }
    }

    /// The user's home folder in the workspace's world.
    pub fn home(&self) -> Option<&Path> {
        self.home.as_deref()
    }

    /// Fails if `fs` could not be asked something, so that what was concluded here is unsound.
    pub fn vouch(&self) -> Result<()> {
        let Some(outage) = self.outage.get() else { return Ok(()) };
        let cause = format!("the rules could not be checked, so nothing ran ({})", outage.message);
        Err(Error::new(code::UNAVAILABLE, cause).remedy("try again"))
    }

    /// Passes an answer on, and remembers if there was none to be had.
    pub(super) fn noting<T>(&self, answer: Result<T>) -> Result<T> {
        // On this machine, `unavailable` is a profile that has no `fs`.
        let is_lost = |error: &Error| match &*error.code {
            code::UNAVAILABLE => self.scope.labels.contains_key(WORLD),
            other => {
                [code::UNKNOWN_OUTCOME, code::TIMEOUT, code::PANIC, code::CONFIG].contains(&other)
            }
        };
        answer.inspect_err(|error| _ = is_lost(error).then(|| self.outage.set(error.clone())))
    }

    pub(super) async fn stat(&self, path: &Path) -> Result<Metadata> {
        self.noting(self.fs.stat(Stat::new(path.to_string_lossy())).await)
    }

    pub(super) async fn list(&self, folder: &str) -> Result<Listing> {
        self.noting(self.fs.list(List::new(folder)).await)
    }

    pub(super) async fn read(&self, file: &str) -> Result<Chunk> {
        self.noting(self.fs.read(Read::new(file).limit(MAX_BYTES)).await)
    }

    pub fn workspace(&self) -> &Path {
        Path::new(self.scope.workspace().unwrap_or("/"))
    }

    /// `None` if it is barred, or can't be resolved.
    pub async fn resolve(&self, path: &Path, access: Access) -> Option<Resolved> {
        self.noting(self.fs.resolve(Resolve::new(path.to_str()?, access)).await).ok()
    }

    /// Where `path` leads, even if it is barred.
    pub async fn real(&self, path: &Path) -> PathBuf {
        match self.noting(self.fs.resolve(Resolve::new(path.to_string_lossy(), Access::Read)).await)
        {
            Ok(real) => real.path.into(),
            Err(error) => error.details["path"].as_str().map_or_else(|| tidy(path), PathBuf::from),
        }
    }

    pub async fn is_missing(&self, path: &Path) -> bool {
        let stat = self.stat(path).await;
        stat.is_err_and(|error| !error.is(code::DENIED) && !error.is(code::UNAVAILABLE))
    }

    /// Where a deny or ask rule's pattern starts: as written, and where links there lead.
    pub async fn starts(&self, rule: &Rule) -> Vec<PathBuf> {
        let Some(pattern) = &rule.path else { return Vec::new() };
        let mut starts = Vec::new();
        for root in super::roots(rule, &self.scope) {
            let Some(start) = pattern.start(root, self.home()) else { continue };
            if start != root {
                starts.push(self.real(&start).await);
            }
            starts.push(start);
        }
        starts.dedup();
        starts
    }

    /// Whether the scope hides anything in or below `folder`.
    pub fn hides_below(&self, folder: &Path) -> bool {
        let mut hidden = self.scope.barred(HIDDEN).iter().map(|path| self.expand_home(path));
        !self.scope.barred(HIDDEN_GLOBS).is_empty()
            || hidden.any(|path| path.is_none_or(|path| path.starts_with(folder)))
    }

    /// Any `cd` may fail or be skipped, so each adds to the folders and takes none away.
    pub fn folders(&self, script: &Script) -> Folders {
        let mut folders = Folders { known: vec![self.workspace().into()], is_complete: true };
        for command in &script.commands {
            let program = command.program();
            if !matches!(program.as_deref(), None | Some("cd" | "pushd" | "popd" | "source" | "."))
            {
                continue;
            }
            let target =
                self.destination(command.arguments()).filter(|_| program.as_deref() == Some("cd"));
            match target.filter(|_| folders.known.len() <= MAX_FOLDERS) {
                Some(target) => {
                    folders.is_complete &= target.is_absolute() || !command.repeats;
                    let reached: Vec<_> =
                        folders.known.iter().map(|from| from.join(&target)).collect();
                    folders.known.extend(reached);
                    folders.known.sort();
                    folders.known.dedup();
                }
                None => folders.is_complete = false,
            }
        }
        folders
    }

    /// The absolute paths that `word` may name from `folder`. `None` if they can't all be known.
    pub async fn expand(&self, word: &Word, folder: &Path) -> Option<Vec<PathBuf>> {
        let path = folder.join(self.expand_home(&word.path()?)?);
        if !word.is_glob() {
            return Some(vec![path]);
        }
        let slash = word.0.iter().rposition(|atom| atom.character() == Some('/'));
        let (above, name) = word.0.split_at(slash.map_or(0, |at| at + 1));
        if name.is_empty() || Word(above.into()).is_glob() {
            return None;
        }
        let parent = path.parent()?;
        let listing = self.list(parent.to_str()?).await;
        let listing = match listing {
            Err(error) if error.is(code::NOT_FOUND) => return Some(Vec::new()),
            listing => listing.ok().filter(|listing| listing.total == listing.entries.len())?,
        };
        let (pattern, shows_dots) = (widened(name), Word(name.into()).start().starts_with('.'));
        let names = listing.entries.iter().map(|entry| &entry.name);
        let names =
            names.filter(|name| pattern.matches(name) && (shows_dots || !name.starts_with('.')));
        Some(names.map(|name| parent.join(name)).collect())
    }

    /// The same, but `None` if a glob could also give what no listing shows, or a name that passes
    /// for an option.
    pub async fn expand_fully(&self, word: &Word, folder: &Path) -> Option<Vec<PathBuf>> {
        let found = self.expand(word, folder).await?;
        if !word.is_glob() {
            return Some(found);
        }
        let glob = folder.join(self.expand_home(&word.path()?)?);
        let is_odd = |path: &PathBuf| {
            let name = path.file_name().unwrap_or_default().to_string_lossy();
            name.starts_with(['-', '(', '!']) || name.contains(char::REPLACEMENT_CHARACTER)
        };
        let may_climb = glob.file_name()?.to_str()?.starts_with('.');
        let hides = self.hides_below(&self.real(glob.parent()?).await);
        (!may_climb && !hides && !found.iter().any(is_odd)).then_some(found)
    }

    /// The folder of a plain `cd`. With `..` bash goes back along links, unlike everything else.
    pub fn destination(&self, arguments: &[Word]) -> Option<PathBuf> {
        let [word] = arguments else { return None };
        let text = word.path().filter(|text| word.is_literal() && !text.starts_with('-'))?;
        self.expand_home(&text).filter(|_| !text.split('/').any(|part| part == ".."))
    }

    fn expand_home(&self, path: &str) -> Option<PathBuf> {
        match path.strip_prefix('~') {
            Some(rest) => Some(self.home()?.join(rest.trim_start_matches('/'))),
            None => Some(path.into()),
        }
    }
}

/// A pattern that matches at least what the shell's glob does.
fn widened(glob: &[Atom]) -> Wild {
    let open = glob.iter().position(|atom| *atom == Atom::Bare('[')).unwrap_or(usize::MAX);
    let close = glob.iter().rposition(|atom| *atom == Atom::Bare(']')).unwrap_or(0);
    let atoms = glob.iter().enumerate().filter(|(_, atom)| **atom != Atom::Quotes);
    let is_wild =
        |at, atom: &Atom| (open..=close).contains(&at) || matches!(atom, Atom::Bare('*' | '?'));
    atoms.map(|(at, atom)| atom.character().filter(|_| !is_wild(at, atom))).collect()
}
