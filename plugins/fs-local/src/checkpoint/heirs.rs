//! Finds the paths that may hold the only copy of something that no snapshot has.

use std::collections::{HashMap, HashSet};
use std::path::{Path, PathBuf};

use harness_sdk::prelude::*;

use super::changes::Changes;
use super::report::shown;
use super::store::Store;
use super::tree::{Gap, Hash, Kind, Node, Pair};

const MOVED: &str = "moved from a place that is not covered";
/// Names and extensions of what tools make again.
const DERIVED: &str = "target build dist node_modules __pycache__ .venv venv .tox .pytest_cache \
    .mypy_cache .ruff_cache .cache .gradle .next coverage .coverage htmlcov .DS_Store";
const DERIVED_EXTENSIONS: &str = "pyc o class egg-info tsbuildinfo";
const ARCHIVE_EXTENSIONS: &str = "tar tgz gz bz2 xz zst zip 7z";
/// The smallest losses fit wherever the others do.
const MOST_LOSSES: usize = 64;

/// Something uncovered that is gone.
struct Loss {
    name: String,
    stem: String,
    /// Unknown for a folder.
    bytes: Option<u64>,
    is_derived: bool,
}

/// A file with contents that the rewind would leave nowhere.
struct Written<'a> {
    path: &'a Path,
    bytes: u64,
    /// Unless it is new.
    old_bytes: Option<u64>,
    is_text: bool,
}

/// Each such path, with the reason to leave it.
pub fn find(store: &Store, changes: &Changes) -> Result<HashMap<PathBuf, String>> {
    let moved = changes.iter().filter(|(_, it)| it.is_only_copy && it.pair.new.is_some());
    let mut heirs: HashMap<_, _> = moved.map(|(path, _)| (path.clone(), MOVED.into())).collect();
    let losses = losses(changes);
    let written = if losses.is_empty() { Vec::new() } else { written(store, changes)? };
    let added_bytes = written.iter().filter(|it| it.old_bytes.is_none()).map(|it| it.bytes).sum();
    for file in &written {
        let fitting = losses.iter().filter(|loss| loss.fits(file, added_bytes));
        if let Some(loss) = fitting.min_by_key(|loss| !loss.resembles(file)) {
            heirs.insert(file.path.into(), format!("may hold what was in {}", loss.name));
        }
    }

    // A new folder stays whole: a repository is broken without its empty folders.
    let is_new = |path: &&Path| changes.get(*path).is_some_and(|it| it.pair.old.is_none());
    let top = |path: &Path| path.ancestors().take_while(is_new).last().map(Path::to_owned);
    let mut tops = HashMap::new();
    for (path, reason) in changes.keys().filter_map(|path| heirs.get_key_value(path)) {
        tops.entry(top(path).unwrap_or_else(|| path.clone())).or_insert_with(|| reason.clone());
    }
    for path in changes.keys().filter(|_| !tops.is_empty()) {
        if let Some(reason) = top(path).and_then(|top| tops.get(&top)) {
            heirs.entry(path.clone()).or_insert_with(|| reason.clone());
        }
    }
    Ok(heirs)
}

fn losses(changes: &Changes) -> Vec<Loss> {
    // What was moved to another uncovered place is safe. A file is known by its size and time.
    let identity = |path: &Path, node: Node| match node.left_out_bytes() {
        Some(_) => (node.hash, None),
        None => (node.hash, path.file_name().map(ToOwned::to_owned)),
    };
    let arrived = changes.iter().filter_map(|(path, change)| {
        let new = change.pair.new.filter(|new| new.gap.is_some())?;
        Some(identity(path, new))
    });
    let arrived: HashSet<_> = arrived.collect();
    let losses = changes.iter().filter_map(|(path, change)| {
        let old = change.pair.old.filter(|_| is_lost(change.pair))?;
        (!arrived.contains(&identity(path, old))).then(|| Loss::new(path, old))
    });
    let mut losses: Vec<Loss> = losses.collect();
    losses.sort_by_key(|loss| (loss.is_derived, loss.bytes));
    losses.truncate(MOST_LOSSES);
    losses
}

fn is_lost(Pair { old, new }: Pair) -> bool {
    let Some(old) = old.filter(|it| it.gap.is_some_and(|gap| gap != Gap::Special)) else {
        return false;
    };
    if old.kind == Kind::Link || old.left_out_bytes() == Some(0) {
        return false;
    }
    new.is_none_or(|new| match old.left_out_bytes().zip(new.left_out_bytes()) {
        _ if new.kind != old.kind => true,
        Some((old, new)) => new < old / 2,
        None => old.gap == Some(Gap::Large) && new.gap.is_none(),
    })
}

fn written<'a>(store: &Store, changes: &'a Changes) -> Result<Vec<Written<'a>>> {
    let file = |node: Option<Node>| node.filter(|it| it.kind == Kind::File && it.gap.is_none());
    let returning: HashSet<Hash> =
        changes.values().filter_map(|it| Some(file(it.pair.old)?.hash)).collect();
    let mut written = Vec::new();
    for (path, change) in changes {
        let Some(new) = file(change.pair.new).filter(|it| !returning.contains(&it.hash)) else {
            continue;
        };
        let old = file(change.pair.old).map(|old| store.read(&old.hash)).transpose()?;
        let bytes = store.read(&new.hash)?;
        written.push(Written {
            path,
            bytes: bytes.len() as u64,
            old_bytes: old.map(|old| old.len() as u64),
            is_text: !bytes.contains(&0) && str::from_utf8(&bytes).is_ok(),
        });
    }
    written.retain(|it| it.bytes > 0);
    Ok(written)
}

impl Loss {
    fn new(path: &Path, node: Node) -> Self {
        let is_hidden = node.gap == Some(Gap::Hidden);
        let name = path.file_name().unwrap_or_default().to_string_lossy();
        Self {
            name: if is_hidden { "a hidden path".into() } else { shown(path, Some(node)) },
            stem: name.split('.').find(|it| !it.is_empty()).unwrap_or(&name).into(),
            bytes: node.left_out_bytes(),
            is_derived: DERIVED.split(' ').any(|it| it == name)
                || has_extension(path, DERIVED_EXTENSIONS),
        }
    }

    /// `added_bytes` is the size of all new files, among which it may have been split.
    fn fits(&self, file: &Written<'_>, added_bytes: u64) -> bool {
        match (self.bytes, file.old_bytes) {
            _ if self.is_derived => has_extension(file.path, ARCHIVE_EXTENSIONS),
            _ if !file.is_text => true,
            (None, old) => old.is_none(),
            (Some(lost), None) => added_bytes >= lost / 2 || self.resembles(file),
            (Some(lost), Some(old)) => file.bytes == lost || file.bytes.saturating_sub(old) >= lost,
        }
    }

    fn resembles(&self, file: &Written<'_>) -> bool {
        file.path.to_string_lossy().contains(&self.stem)
    }
}

fn has_extension(path: &Path, among: &str) -> bool {
    path.extension().is_some_and(|extension| among.split(' ').any(|it| extension == it))
}
