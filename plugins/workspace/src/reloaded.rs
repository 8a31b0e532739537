//! The files from which a reload takes config or code. An agent that changed one would get out.

use std::collections::{BTreeMap, BTreeSet};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use futures::lock::Mutex;
use harness_checkout::paths::{Resolved, real};
use harness_sdk::host::Host;
use harness_sdk::prelude::*;
use harness_seams::scope::in_workspace;
use harness_seams::scope::{HIDDEN, PROTECTED, Sandbox, ScopeExt};
use harness_seams::shell::Shell;

use crate::worlds::if_provided;

/// Changes with any write or replacement, and can't be set back.
type Stamp = Option<(u64, u64, i64, i64)>;

/// Those that lie where the agent can write, each as it was before a turn first had the chance.
#[derive(Default)]
pub struct Exposed {
    here: Stamps,
    /// Those that another machine may see, through a bind mount or by being this one.
    shared: Stamps,
}

#[derive(Default)]
struct Stamps(Mutex<BTreeMap<PathBuf, Stamp>>);

impl Stamps {
    async fn take(&self, files: &[PathBuf]) {
        let mut seen = self.0.lock().await;
        for file in files {
            seen.entry(file.clone()).or_insert_with(|| stamp(file));
        }
    }

    async fn changed(&self) -> Option<String> {
        let seen = self.0.lock().await;
        let (file, _) = seen.iter().find(|(file, before)| stamp(file) != **before)?;
        Some(file.display().to_string())
    }
}

impl Exposed {
    /// Adds those that `scope` would let the agent change to its protected paths.
    pub async fn protect(&self, cx: &Context, scope: Scope) -> Result<Scope> {
        let files = files(cx, |path| is_open(&scope, path)).await?;
        self.here.take(&files).await;
        let names = files.into_iter().map(|file| {
            file.into_os_string().into_string().map_err(|file| {
                Error::config(format!("cannot protect {}: its path is not UTF-8", file.display()))
                    .remedy("rename it, or move it out of the workspace")
            })
        });
        Ok(scope.bar(PROTECTED, names.collect::<Result<BTreeSet<_>>>()?))
    }

    /// For a `scope` on another machine, whose folders may really be these or the `near` one.
    /// Nothing can be barred, since the files' names there are not known.
    pub async fn watch(&self, cx: &Context, scope: &Scope, near: &str) -> Result<()> {
        let working = std::env::current_dir().into_iter().flat_map(|it| [it.join(near), it]);
        let folders = scope.readable().iter().map(PathBuf::from).chain(working);
        let folders: Vec<_> = folders.map(|folder| real(&folder)).collect();
        let files = files(cx, |path| folders.iter().any(|it| path.starts_with(it))).await?;
        self.shared.take(&files).await;
        Ok(())
    }

    /// Refuses a reload if one has changed, and the sandbox would have let a command do that.
    pub async fn vouch(&self, cx: &Context) -> Result<()> {
        if let Some(file) = self.shared.changed().await {
            return Err(refusal(format!(
                "{file} has changed, and the other machine may share the folder that holds it"
            )));
        }
        let Some(file) = self.here.changed().await else { return Ok(()) };
        let cx = in_workspace(cx).await?;
        let mode = cx.scope().sandbox()?;
        let Some(shell) = if_provided::<Shell, _>(cx.service::<Shell>().info(()).await)? else {
            return Ok(());
        };
        // With no sandbox, a command was allowed by the user and has all their rights anyway.
        if shell.protects || mode == Sandbox::Off || !shell.enforces.contains(&mode) {
            return Ok(());
        }
        let cause = format!(
            "{file} has changed, and {} can't keep commands from changing it",
            shell.sandbox
        );
        Err(refusal(cause))
    }
}

/// Those that are reachable. Replacing a link on the way does as much as changing the file.
async fn files(cx: &Context, is_reachable: impl Fn(&Path) -> bool) -> Result<Vec<PathBuf>> {
    let about = if_provided::<Host, _>(cx.service::<Host>().about(()).await)?;
    let mut files = about.map(|about| about.files).unwrap_or_default();
    // Most are libraries, in one folder.
    let mut folders = BTreeMap::new();
    files.retain(|file| {
        let Resolved { real, links, .. } = match file.parent().zip(file.file_name()) {
            Some((folder, name)) => folders
                .entry(folder.to_owned())
                .or_insert_with(|| Resolved::new(folder))
                .join(name.as_ref()),
            None => Resolved::new(file),
        };
        links.iter().map(|(link, _)| link).chain([&real]).any(|path| is_reachable(path))
    });
    Ok(files)
}

fn refusal(cause: String) -> Error {
    Error::new(code::DENIED, cause).remedy(
        "read it, then start the harness again; a file outside the workspace and the working \
         folder reloads at once",
    )
}

fn stamp(file: &Path) -> Stamp {
    std::fs::metadata(file).ok().map(|it| (it.dev(), it.ino(), it.ctime(), it.ctime_nsec()))
}

fn is_open(scope: &Scope, path: &Path) -> bool {
    let holds = |folder: &&String| path.starts_with(folder);
    // A granted folder at or below a hidden one stays open.
    let is_shut = |root: &String| {
        scope.barred(HIDDEN).iter().filter(holds).any(|it| !Path::new(root).starts_with(it))
    };
    scope.writable().iter().filter(holds).any(|root| !is_shut(root))
        && !scope.barred(PROTECTED).iter().any(|folder| holds(&folder))
}
