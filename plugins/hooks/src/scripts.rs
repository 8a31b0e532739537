//! A hook's script may lie where the agent can write. It is then protected, and since not every
//! sandbox can enforce that, it is never run once it has changed.

use std::collections::HashMap;
use std::path::Path;

use harness_script::Script;
use harness_sdk::prelude::*;
use harness_seams::fs::{Access, Fs, Read, Resolve};
use harness_seams::scope::{HOME, PROTECTED, ScopeExt, WORLD};
use parking_lot::Mutex;

use crate::hook::Hook;

/// Programs whose first plain argument is their script. A version may follow the name.
const INTERPRETERS: &str =
    ". source sh bash dash zsh fish pwsh python pypy node deno bun tsx ruby perl php lua uv";

/// A machine, and a path there.
type Key = (Option<String>, String);
/// The real path and version, if there is a file.
type Stamp = Option<(String, String)>;

#[derive(Default)]
pub struct Scripts {
    /// What each command names.
    named: Mutex<HashMap<String, Vec<String>>>,
    /// Each as it was before a turn of this process first had the chance to change it.
    stamps: Mutex<HashMap<Key, Stamp>>,
}

impl Scripts {
    /// The change of scope that keeps a turn from these hooks' files.
    pub async fn protect(&self, cx: &Context, hooks: &[Hook]) -> Result<Scope> {
        let mut protected = Vec::new();
        for hook in hooks {
            self.vouch(cx, hook).await.ok();
            for path in self.paths(cx, hook) {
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
        for path in self.paths(cx, hook) {
            let now = stamp(cx, &path).await?;
            let key = (cx.scope().labels.remove(WORLD), path.clone());
            if *self.stamps.lock().entry(key).or_insert_with(|| now.clone()) != now {
                changed = Some(path);
            }
        }
        changed.map_or(Ok(()), |path| {
            Err(Error::new(code::DENIED, format!("{path} has changed since the harness started"))
                .remedy("the user must read it, and start the harness again"))
        })
    }

    /// Absolute.
    fn paths(&self, cx: &Context, hook: &Hook) -> Vec<String> {
        let named = hook.entry.protect.clone().unwrap_or_else(|| {
            let mut named = self.named.lock();
            named.entry(hook.script("sh")).or_insert_with_key(|script| named_in(script)).clone()
        });
        let scope = cx.scope();
        let absolute = |path: String| {
            let (start, rest) = match path.strip_prefix("~/") {
                Some(rest) => (scope.labels.get(HOME)?.as_str(), rest),
                None => (scope.workspace().ok()?, path.as_str()),
            };
            let path: std::path::PathBuf = Path::new(start).join(rest).components().collect();
            path.into_os_string().into_string().ok()
        };
        named.into_iter().filter_map(absolute).collect()
    }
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

/// Each program that is given by its path, and each interpreter's script.
fn named_in(script: &str) -> Vec<String> {
    let mut named = Vec::new();
    for command in Script::parse(script).commands {
        named.extend(command.words[0].path().filter(|path| path.contains('/')));
        let program = command.program().unwrap_or_default();
        let name = program.trim_end_matches(|it: char| it.is_ascii_digit() || it == '.');
        if program == "." || INTERPRETERS.split(' ').any(|known| known == name) {
            let words = command.arguments().iter().map(|word| word.path().unwrap_or_default());
            let mut words =
                words.take_while(|word| !matches!(word.as_str(), "-c" | "-m" | "--eval"));
            let first = words.find(|word| !word.starts_with('-') && word != "run");
            named.extend(first.filter(|word| is_file_name(word)));
        }
    }
    named
}

/// Not a subcommand, as in `uv run pytest`, or code, as in `node -e 'a.b()'`.
fn is_file_name(word: &str) -> bool {
    word.contains(['.', '/']) && !word.contains(['(', ';', '$', '*', '\n', '{'])
}
