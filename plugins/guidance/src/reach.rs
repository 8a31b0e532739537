//! Finds where a path on this machine comes within the agent's reach.

use std::path::{Component, Path, PathBuf};

use harness_sdk::prelude::*;
use harness_seams::scope::{HIDDEN, ScopeExt, WORLD};

/// More than any system follows.
const MOST_LINKS: usize = 64;

/// The same path from where it first enters a granted folder, if it does. Its real path would not
/// tell: the agent can put a link there that leads out again.
pub fn entrance(cx: &Context, path: &Path) -> Option<PathBuf> {
    let scope = cx.scope();
    if scope.labels.contains_key(WORLD) {
        return None;
    }
    let havens = havens(cx, &scope);
    // Not only the writable ones: an earlier run may have written what this one can only read.
    let is_granted = |step: &Path| {
        scope.readable().iter().map(Path::new).filter(|root| step.starts_with(root)).any(|root| {
            let mut above = havens.iter().map(|(_, real)| real).filter(|it| !root.starts_with(it));
            !above.any(|haven| step.starts_with(haven) || haven.starts_with(step))
        })
    };
    let from_haven =
        havens.iter().find_map(|(given, real)| Some(real.join(path.strip_prefix(given).ok()?)));
    let mut rest = from_haven.unwrap_or_else(|| path.into());
    let (mut real, mut links) = (PathBuf::new(), 0);
    while links <= MOST_LINKS {
        let mut parts = rest.components();
        match parts.next()? {
            Component::ParentDir => drop(real.pop()),
            part => real.push(part),
        }
        rest = parts.as_path().into();
        if is_granted(&real) {
            return Some(real.iter().chain(&rest).collect());
        }
        if let Ok(target) = real.read_link() {
            real.pop();
            (rest, links) = (target.join(rest), links + 1);
        }
    }
    Some(path.into())
}

/// The user's folders that stay hidden inside a granted one, such as the home folder: each as it is
/// named, and its real path. Not every hidden folder, since a deny rule hides some too.
fn havens(cx: &Context, scope: &Scope) -> Vec<(PathBuf, PathBuf)> {
    let home = std::env::home_dir().unwrap_or_default();
    let real_home = home.canonicalize().unwrap_or_default();
    let havens = [cx.folders().config.clone(), home.join(".claude")].map(|given| {
        let real = given.canonicalize().ok()?;
        let named = given.strip_prefix(&home).map_or(given.clone(), |it| real_home.join(it));
        let mut hidden =
            scope.barred(HIDDEN).iter().map(|it| real_home.join(it.trim_start_matches("~/")));
        let is_hidden = hidden.any(|it| real.starts_with(&it) || named == it || given == it);
        is_hidden.then_some((given, real))
    });
    havens.into_iter().flatten().collect()
}
