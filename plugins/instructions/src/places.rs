//! The folders that may hold instructions, and how far the files in each may reach.

use std::path::{Component, Path, PathBuf};

use futures::future::join_all;
use harness_guidance::{Files, Side, Text, entrance};
use harness_sdk::prelude::*;
use harness_seams::claim::{Claim, Kind};
use harness_seams::fs::{Fs, Metadata, Stat};
use harness_seams::scope::{ScopeExt, permitting};

const USER: &str = "user";
const WRITABLE_BY_ALL: u32 = 0o002;

/// A folder to look in.
#[derive(Clone)]
pub struct Place {
    /// What the model is told that it is: `user`, or a path that ends in a slash.
    pub subject: String,
    pub folder: PathBuf,
    /// For a folder above the workspace: the repository's root.
    root: Option<PathBuf>,
}

impl Place {
    pub fn user(cx: &Context) -> Self {
        Self { subject: USER.into(), folder: cx.folders().config.clone(), root: None }
    }

    /// A folder that the agent may read.
    pub fn within(workspace: &Path, folder: &Path) -> Self {
        let path = folder.strip_prefix(workspace).unwrap_or(folder).to_string_lossy();
        let subject = format!("{}/", if path.is_empty() { "." } else { &path });
        Self { subject, folder: folder.into(), root: None }
    }

    /// The place of a subject that [`Place::within`] made.
    pub fn of_subject(workspace: &Path, subject: &str) -> Option<Self> {
        let is_nested = subject != USER && !subject.starts_with("../");
        is_nested.then(|| Self::within(workspace, &normal(&workspace.join(subject))))
    }

    /// The folders from the repository's root down to the workspace's parent.
    pub async fn above(cx: &Context, workspace: &Path) -> Vec<Self> {
        if stat(cx, &workspace.join(".git")).await.is_some() {
            return Vec::new();
        }
        let folders: Vec<&Path> = workspace.ancestors().skip(1).collect();
        let marks = folders.iter().map(async |folder| stat(cx, &folder.join(".git")).await);
        let marks = join_all(marks.collect::<Vec<_>>()).await;
        let Some(top) = marks.iter().position(Option::is_some) else { return Vec::new() };
        // Any other user could have left a `.git` in such a folder as `/tmp`.
        let mode = stat(cx, folders[top]).await.and_then(|root| root.mode);
        if mode.is_some_and(|mode| mode & WRITABLE_BY_ALL != 0) {
            return Vec::new();
        }
        let places = (0..=top).rev().map(|up| Self {
            subject: "../".repeat(up + 1),
            folder: folders[up].into(),
            root: Some(folders[top].into()),
        });
        places.collect()
    }

    pub fn is_users(&self) -> bool {
        self.subject == USER
    }

    /// What reads `path` for the file `asker`. Only what the agent can't have written may lead to
    /// what the agent can't read. With no asker, `path` is the folder's own file.
    pub fn files(&self, cx: &Context, asker: Option<&Text>, path: &Path) -> Result<Files> {
        if asker.map_or(self.is_users(), |asker| asker.side == Side::User) {
            return Ok(Files::new(cx, Side::User));
        }
        let asker = asker.map_or(path, |asker| Path::new(&asker.path));
        let is_beyond = |path| !cx.scope().readable().iter().any(|it| Path::starts_with(path, it));
        match &self.root {
            Some(root) if is_beyond(asker) && is_beyond(path) && entrance(cx, path).is_none() => {
                Ok(Files::new(&permitted(cx, root)?, Side::Workspace))
            }
            _ => Ok(Files::new(cx, Side::Workspace)),
        }
    }
}

/// Without `.` and `..`, by its text alone.
pub fn normal(path: &Path) -> PathBuf {
    let mut normal = PathBuf::new();
    for part in path.components() {
        match part {
            Component::ParentDir => drop(normal.pop()),
            part => normal.push(part),
        }
    }
    normal
}

async fn stat(cx: &Context, path: &Path) -> Option<Metadata> {
    permitted(cx, path).ok()?.service::<Fs>().stat(Stat::new(path.to_string_lossy())).await.ok()
}

/// A permit counts only where the person could be asked for one, and lifts no bar.
fn permitted(cx: &Context, path: &Path) -> Result<Context> {
    cx.narrow(&permitting(&[Claim::new(Kind::Read, path.to_string_lossy()).beyond(true)]))
}
