//! Drives the `fs` seam over real files.

#![allow(clippy::unwrap_used, reason = "a test's helpers fail by panicking too")]

mod boundary;
mod checkpoints;
mod conformance;
mod files;
mod search;

use std::fmt::Debug;
use std::fs;
use std::path::{Path, PathBuf};

use harness_sdk::prelude::*;
use harness_seams::fs::Fs;
use harness_seams::scope::{READABLE, WORKSPACE, WRITABLE};
use harness_testkit::Bench;

struct World {
    bench: Bench,
    fs: Fs,
}

impl World {
    async fn new() -> Self {
        let bench =
            Bench::rig().plugin(&harness_fs_local::PLUGIN, json!({})).start().await.unwrap();
        Self { fs: bench.cx().service(), bench }
    }

    /// A client with its own workspace and grants.
    fn scoped(&self, workspace: &str, readable: &[&str], writable: &[&str]) -> Fs {
        let absolute = |path: &&str| self.path(path).display().to_string();
        let scope = Scope::default()
            .label(WORKSPACE, absolute(&workspace))
            .grant(READABLE, readable.iter().map(absolute))
            .grant(WRITABLE, writable.iter().map(absolute));
        self.bench.kernel().context().narrow(&scope).unwrap().service()
    }

    /// A client in the usual scope, with `change` made to it.
    fn narrowed(&self, change: Scope) -> Fs {
        self.bench.cx().narrow(&change).unwrap().service()
    }

    fn shown(&self, relative: &str) -> String {
        self.path(relative).display().to_string()
    }

    /// A path from the workspace. A leading `../` stays within the scratch folder.
    fn path(&self, relative: &str) -> PathBuf {
        match relative.strip_prefix("../") {
            Some(beside) => self.bench.workspace().with_file_name(beside),
            None => self.bench.workspace().join(relative),
        }
    }

    fn put(&self, relative: &str, content: impl AsRef<[u8]>) -> PathBuf {
        let path = self.path(relative);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(&path, content).unwrap();
        path
    }

    fn link(&self, relative: &str, target: impl AsRef<Path>) {
        std::os::unix::fs::symlink(target, self.path(relative)).unwrap();
    }

    fn names(&self, relative: &str) -> Vec<String> {
        let entries = self.path(relative).read_dir().unwrap();
        let mut names: Vec<_> =
            entries.map(|it| it.unwrap().file_name().display().to_string()).collect();
        names.sort();
        names
    }
}

#[track_caller]
fn assert_fails<T: Debug>(outcome: Result<T>, code: &str, words: &str) {
    let error = outcome.unwrap_err();
    assert!(error.is(code) && error.to_string().contains(words), "{error:?}");
}
