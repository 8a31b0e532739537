//! The folders that a call works in.

use std::path::{Path, PathBuf};

use harness_sdk::prelude::*;
use harness_seams::claim::Kind;
use harness_seams::scope::{DATA, ScopeExt};
use harness_seams::tools::ToolUse;

use crate::places::normal;

/// What lies below these is not the project's own.
const FOREIGN: [&str; 3] = [".git", "node_modules", "site-packages"];
const MOST_IN_COMMAND: usize = 8;
const MOST_DEEP: usize = 24;

/// Each folder on the way from a granted one to what the call claims, outermost first.
pub fn folders(scope: &Scope, call: &ToolUse) -> Vec<PathBuf> {
    let Ok(workspace) = scope.workspace().map(Path::new) else { return Vec::new() };
    let parent = |path| Vec::from_iter(Path::new(path).parent().map(PathBuf::from));
    let named = call.claims.iter().flat_map(|claim| match claim.kind {
        Kind::Write => parent(&claim.target),
        Kind::Read if call.name == "read_file" => parent(&claim.target),
        Kind::Read => vec![likely_folder(claim.target.clone().into())],
        Kind::Command => in_command(workspace, &claim.target),
        _ => Vec::new(),
    });
    let roots = scope.readable().iter().filter(|root| scope.labels.get(DATA) != Some(root));
    let mut folders = Vec::new();
    for path in named {
        let Some(root) = roots.clone().find(|root| path.starts_with(root)) else { continue };
        let is_own = |name: &&std::ffi::OsStr| !FOREIGN.iter().any(|it| name == it);
        let below = path.strip_prefix(root).into_iter().flatten().take_while(is_own);
        let mut folder = PathBuf::from(root);
        folders.push(folder.clone());
        for name in below.take(MOST_DEEP) {
            folder.push(name);
            folders.push(folder.clone());
        }
    }
    folders.retain(|folder| !workspace.starts_with(folder));
    folders
}

/// A wrong guess costs a look that finds nothing, or waits until a file in the folder is touched.
fn likely_folder(mut path: PathBuf) -> PathBuf {
    if path.extension().is_some() {
        path.pop();
    }
    path
}

/// Where it changes to, and the words that look like paths.
fn in_command(workspace: &Path, script: &str) -> Vec<PathBuf> {
    let words = script.split(|it: char| it.is_whitespace() || ";&|<>()=".contains(it));
    let words = words.map(|word| word.trim_matches(['"', '\''])).filter(|word| !word.is_empty());
    let is_plain =
        |word: &str| word.chars().all(|it| it.is_alphanumeric() || "/._-@+".contains(it));
    let (mut folders, mut current, mut previous) = (Vec::new(), workspace.to_owned(), "");
    for word in words {
        let path = || normal(&current.join(word));
        match std::mem::replace(&mut previous, word) {
            _ if !is_plain(word) || word.starts_with('-') => {}
            "cd" | "pushd" => {
                current = path();
                folders.push(current.clone());
            }
            "-C" => folders.push(path()),
            _ if word.contains('/') => folders.push(likely_folder(path())),
            _ => {}
        }
        if folders.len() == MOST_IN_COMMAND {
            break;
        }
    }
    folders
}
