//! A hook's script may lie where the agent can write. It is then protected, and since not every
//! sandbox can enforce that, it is never run once it has changed.

use std::collections::HashMap;
use std::path::Path;

use harness_sdk::prelude::*;
use harness_seams::fs::{Access, Fs, Read, Resolve};
use harness_seams::scope::{HOME, PROTECTED, ScopeExt, WORLD};
use parking_lot::Mutex;

use crate::hook::Hook;
use crate::named::{Named, Role};

/// A machine, and a path there.
type Key = (Option<String>, String);
/// The real path and version, if there is a file.
type Stamp = Option<(String, String)>;
type Files = Vec<(String, Role)>;

#[derive(Default)]
pub struct Scripts {
    /// What each command names, by its text and whether it is unsandboxed.
    named: Mutex<HashMap<(String, bool), Files>>,
    /// Each as it was before a turn of this process first had the chance to change it.
    stamps: Mutex<HashMap<Key, Stamp>>,
}

impl Scripts {
    /// The change of scope that keeps a turn from these hooks' files.
    pub async fn protect(&self, cx: &Context, hooks: &[Hook]) -> Result<Scope> {
        let mut protected = Vec::new();
        for hook in hooks {
            self.vouch(cx, hook).await.ok();
            for (path, role) in self.paths(cx, hook) {
                let was_absent = self.stamps.lock().get(&key(cx, &path)) == Some(&None);
                if role != Role::Script && was_absent {
                    continue;
                }
                // What can't be resolved for reading is out of the agent's reach.
                let real = cx.service::<Fs>().resolve(Resolve::new(&path, Access::Read)).await;
                protected
                    .extend(real.ok().map(|real| real.path).filter(|real| is_exposed(cx, real)));
                protected.extend(Some(path).filter(|path| is_exposed(cx, path)));
            }
        }
        Ok(Scope::default().bar(PROTECTED, protected))
    }

    /// Fails if one of the hook's files is not as it first was.
    pub async fn vouch(&self, cx: &Context, hook: &Hook) -> Result<()> {
        let mut changed = None;
        for (path, role) in self.paths(cx, hook) {
            let now = stamp(cx, &path).await?;
            let mut stamps = self.stamps.lock();
            let first = stamps.entry(key(cx, &path)).or_insert_with(|| now.clone());
            let is_code = role == Role::Script || role == Role::Possible && first.is_some();
            if is_code && *first != now {
                changed = Some(path);
            }
        }
        changed.map_or(Ok(()), |path| {
            Err(Error::new(code::DENIED, format!("{path} has changed since the harness started"))
                .remedy("the user must read it, and start the harness again"))
        })
    }

    /// Absolute.
    fn paths(&self, cx: &Context, hook: &Hook) -> Files {
        let named = match &hook.entry.protect {
            Some(paths) => paths.iter().map(|path| (path.clone(), Role::Script)).collect(),
            None => {
                let (mut named, key) =
                    (self.named.lock(), (hook.script("sh"), hook.entry.unsandboxed));
                named.entry(key).or_insert_with(|| Named::by(hook).files).clone()
            }
        };
        let scope = cx.scope();
        let absolute = |path: String| {
            let (start, rest) = match path.strip_prefix("~/") {
                Some(rest) => (scope.labels.get(HOME)?.as_str(), rest),
                None => (scope.workspace().ok()?, path.as_str()),
            };
            let path: std::path::PathBuf = Path::new(start).join(rest).components().collect();
            path.into_os_string().into_string().ok()
        };
        named.into_iter().filter_map(|(path, role)| Some((absolute(path)?, role))).collect()
    }
}

fn key(cx: &Context, path: &str) -> Key {
    (cx.label(WORLD), path.into())
}

fn is_exposed(cx: &Context, path: &str) -> bool {
    let is_plain = !path.split('/').any(|part| part == "..");
    is_plain && cx.scope().writable().iter().any(|folder| Path::new(path).starts_with(folder))
}

/// `None` too for a file beyond the boundary, which is the user's to change.
async fn stamp(cx: &Context, path: &str) -> Result<Stamp> {
    match cx.service::<Fs>().read(Read::new(path).limit(1_u64).versioned(true)).await {
        Ok(file) => Ok(Some((file.path, file.version))),
        Err(error) if error.is(code::UNAVAILABLE) || error.is(code::CANCELLED) => Err(error),
        Err(_) => Ok(None),
    }
}
