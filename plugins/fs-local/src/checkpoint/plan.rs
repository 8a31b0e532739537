//! Decides which changes can be taken back without harm.

use std::collections::{BTreeMap, HashMap};
use std::path::{Path, PathBuf};

use harness_sdk::prelude::*;
use harness_seams::fs::snapshots::Excepted;

use super::changes::{Change, Changes};
use super::report::shown;
use super::store::Store;
use super::tree::{Hash, Node, Pair};

pub const SINCE: &str = "changed since";
const NO_FOLDER: &str = "its folder has been replaced";
const NOT_EMPTY: &str = "it holds files that stay";

/// Each pair is a path as it is now, and as it is to be.
#[derive(Default)]
pub struct Plan {
    pub steps: BTreeMap<PathBuf, Pair>,
    /// These stay, since one of the two states is not in the store.
    pub unrecorded: BTreeMap<PathBuf, Pair>,
    pub skipped: Vec<Excepted>,
    pub failed: Vec<Excepted>,
}

type IsProtected<'a> = &'a dyn Fn(&Path) -> bool;

impl Plan {
    pub fn new(
        store: &Store,
        changes: &Changes,
        heirs: &HashMap<PathBuf, String>,
        now: Hash,
        force: bool,
        is_protected: IsProtected<'_>,
    ) -> Result<Self> {
        let mut plan = Self::default();
        for (path, Change { pair, origin, doubt, .. }) in changes {
            let step = Pair { old: store.node_at(&now, path)?, new: pair.old };
            if step.old == step.new || pair.old == pair.new && doubt.is_none() {
                continue;
            }
            // This reason comes first, since it is the one to read before using force.
            let doubt = heirs.get(path).map(String::as_str).or(*doubt);
            let doubt = doubt.or((step.old != pair.new).then_some(SINCE)).filter(|_| !force);
            let may_replace = |folder: &Path| force && !is_protected(folder);
            if step.gap().is_some() {
                plan.unrecorded.insert(path.clone(), step);
            } else if is_protected(path) {
                plan.failed.push(excepted(path, step, "protected"));
            } else if let Some(doubt) = doubt {
                plan.skipped.push(excepted(path, step, doubt));
            } else if step.new.is_none()
                || plan.make_way(store, path, [&now, origin], &may_replace)?
            {
                plan.steps.insert(path.clone(), step);
            } else {
                plan.skipped.push(excepted(path, step, NO_FOLDER));
            }
        }
        plan.spare_folders(store)?;
        plan.steps.retain(|_, step| step.old != step.new);
        Ok(plan)
    }

    /// Sees to it that the folders above `path` will exist, as they did in the snapshot `origin`.
    fn make_way(
        &mut self,
        store: &Store,
        path: &Path,
        [now, origin]: [&Hash; 2],
        may_replace: IsProtected<'_>,
    ) -> Result<bool> {
        let mut needed = Vec::new();
        for folder in path.ancestors().skip(1).filter(|it| !it.as_os_str().is_empty()) {
            let old = store.node_at(now, folder)?;
            match self.steps.get(folder).map_or(old, |step| step.new) {
                Some(node) if node.is_tree() => break,
                Some(_) if !may_replace(folder) => return Ok(false),
                _ => {}
            }
            let new = old.filter(Node::is_tree).or(store.node_at(origin, folder)?);
            needed.push((folder.to_owned(), Pair { old, new }));
        }
        self.steps.extend(needed);
        Ok(true)
    }

    /// A folder goes only if all that is in it does.
    fn spare_folders(&mut self, store: &Store) -> Result<()> {
        let leaving =
            self.steps.iter().rev().filter(|(_, it)| !it.new.is_some_and(|it| it.is_tree()));
        let leaving: Vec<(PathBuf, Node)> = leaving
            .filter_map(|(path, step)| Some((path.clone(), step.old.filter(Node::is_tree)?)))
            .collect();
        for (path, folder) in leaving {
            let goes = |name| self.steps.get(&path.join(name)).is_some_and(|it| it.new.is_none());
            if !store.tree(&folder.hash)?.0.iter().all(|(name, _)| goes(name.clone())) {
                self.steps.remove(&path);
                self.skipped.push(Excepted::new(shown(&path, Some(folder)), NOT_EMPTY));
            }
        }
        Ok(())
    }
}

pub fn excepted(path: &Path, step: Pair, reason: &str) -> Excepted {
    Excepted::new(shown(path, step.new.or(step.old)), reason)
}
