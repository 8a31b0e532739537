//! What a row of stretches did to each path.

use std::collections::{BTreeMap, HashSet};
use std::path::{Path, PathBuf};

use harness_sdk::prelude::*;
use harness_seams::fs::snapshots::Stretch;

use super::store::Store;
use super::tree::{Hash, Kind, Node, Pair, parse_id};

const BETWEEN: &str = "also changed between turns";
const UNENDED: &str = "changed at an unknown time";

/// A folder comes before what is in it.
pub type Changes = BTreeMap<PathBuf, Change>;

pub struct Change {
    /// Before its first change, and after its last.
    pub pair: Pair,
    /// The snapshot before its first.
    pub origin: Hash,
    /// Why part of it may be somebody else's work.
    pub doubt: Option<&'static str>,
    /// It was moved here from where no snapshot reaches.
    pub is_only_copy: bool,
}

/// `now` is the snapshot that ends the last stretch, if that has no end of its own.
pub fn net(store: &Store, stretches: &[Stretch], now: &str) -> Result<Changes> {
    let (mut changes, mut at_first) = (Changes::new(), None::<HashSet<Hash>>);
    for (index, Stretch { before, after, .. }) in stretches.iter().enumerate() {
        let next = stretches.get(index + 1).map_or(now, |next| &next.before);
        let (origin, end) = (parse_id(before)?, parse_id(after.as_deref().unwrap_or(next))?);
        let doubt = after.is_none().then_some(UNENDED);
        let mut found = Vec::new();
        let mut note = |path, pair: Pair| found.push((path, pair));
        differences(store, Path::new(""), [Some(origin), Some(end)], &mut note)?;
        let (mut covered, mut only_copies) = (HashSet::new(), HashSet::new());
        for (path, pair) in &found {
            let is_only_copy = changes.get(path).is_some_and(|known| known.is_only_copy);
            let set = if is_only_copy { &mut only_copies } else { &mut covered };
            set.extend(pair.old.filter(has_contents).map(|old| old.hash));
        }
        if at_first.is_none() && found.iter().any(|it| it.1.new.is_some_and(|new| new.was_moved)) {
            at_first = Some(contents(store, parse_id(&stretches[0].before)?)?);
        }
        // `cp -p` over a file looks like a move, but what the first snapshot has is no only copy.
        let is_new = |hash| at_first.as_ref().is_none_or(|all| !all.contains(&hash));
        for (path, pair) in found {
            let is_only_copy = pair.new.filter(has_contents).is_some_and(|new| {
                (new.was_moved && is_new(new.hash) || only_copies.contains(&new.hash))
                    && !covered.contains(&new.hash)
            });
            let known = changes.entry(path).and_modify(|known| {
                let between = (known.pair.new != pair.old).then_some(BETWEEN);
                known.doubt = known.doubt.or(between).or(doubt);
                known.pair.new = pair.new;
                known.is_only_copy |= is_only_copy;
            });
            known.or_insert(Change { pair, origin, doubt, is_only_copy });
        }
    }
    Ok(changes)
}

fn contents(store: &Store, snapshot: Hash) -> Result<HashSet<Hash>> {
    let mut all = HashSet::new();
    let mut note = |_, pair: Pair| all.extend(pair.old.filter(has_contents).map(|it| it.hash));
    differences(store, Path::new(""), [Some(snapshot), None], &mut note)?;
    Ok(all)
}

fn has_contents(node: &Node) -> bool {
    node.gap.is_none() && node.kind != Kind::Folder
}

/// Visits each path that differs between two folders. Nothing is known of what lies below a gap.
fn differences(
    store: &Store,
    folder: &Path,
    trees: [Option<Hash>; 2],
    visit: &mut impl FnMut(PathBuf, Pair),
) -> Result<()> {
    if trees[0] == trees[1] {
        return Ok(());
    }
    let [old, new] =
        trees.map(|hash| hash.map_or_else(|| Ok(Arc::default()), |it| store.tree(&it)));
    let (old, new) = (old?, new?);
    let added = new.0.iter().filter(|(name, _)| old.get(name).is_none());
    for (name, _) in old.0.iter().chain(added) {
        let pair = Pair { old: old.get(name), new: new.get(name) };
        if pair.old != pair.new {
            visit(folder.join(name), pair);
        }
        let below = [pair.old, pair.new].map(|it| it.filter(|it| it.is_tree()).map(|it| it.hash));
        if pair.gap().is_none() && below[0] != below[1] {
            differences(store, &folder.join(name), below, visit)?;
        }
    }
    Ok(())
}
