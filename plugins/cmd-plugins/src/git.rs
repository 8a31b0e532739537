//! Checks out one revision of a repository.

use std::ffi::OsStr;
use std::path::Path;
use std::process::Command;

use harness_sdk::prelude::*;

use crate::child::{self, Options};

/// Set in a git hook, where they would point every command at the user's own repository.
const AMBIENT: [&str; 5] =
    ["GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE", "GIT_OBJECT_DIRECTORY", "GIT_COMMON_DIR"];

/// `SCHEME://…`, or `[USER@]HOST:PATH`, but not a transport helper's `NAME::…`.
pub fn is_url(word: &str) -> bool {
    word.split_once(':').is_some_and(|(before, after)| {
        let is_plain = |each: char| each.is_alphanumeric() || "@.-_+".contains(each);
        before.starts_with(char::is_alphanumeric)
            && before.chars().all(is_plain)
            && !after.starts_with(':')
    })
}

pub fn is_bare(folder: &Path) -> bool {
    folder.join("HEAD").is_file() && folder.join("objects").is_dir()
}

/// Whether `rev` is `commit`, perhaps cut short.
pub fn abbreviates(rev: &str, commit: &str) -> bool {
    is_hash(rev) && commit.starts_with(&rev.to_ascii_lowercase())
}

fn is_hash(rev: &str) -> bool {
    rev.len() >= 4 && rev.bytes().all(|byte| byte.is_ascii_hexdigit())
}

/// A token can be either half of the login.
pub fn without_login(url: &str) -> String {
    let Some((scheme, rest)) = url.split_once("://") else { return url.into() };
    let login = rest.split('/').next().and_then(|authority| authority.rfind('@'));
    match login.filter(|_| scheme != "ssh") {
        Some(at) => format!("{scheme}://{}", &rest[at + 1..]),
        None => url.into(),
    }
}

/// Makes the folder `to`, and gives the commit.
pub fn check_out(cx: &Context, url: &str, rev: Option<&str>, to: &Path) -> Result<String> {
    let git = |folder: &Path, words: &[&dyn AsRef<OsStr>]| {
        let mut command = Command::new("git");
        command.current_dir(folder).args(["-c", "protocol.ext.allow=never"]).args(words);
        for name in AMBIENT {
            command.env_remove(name);
        }
        let if_missing = "install git, or download the source and add its folder";
        child::run(cx, &mut command, Options { if_missing, asks: true, ..Options::default() })?
            .output()
    };
    git(
        Path::new("."),
        &[&"clone", &"--quiet", &"--no-checkout", &"--origin=origin", &"--", &url, &to],
    )?;
    let rev = rev.unwrap_or("HEAD");
    let resolve = |name: &str| {
        let name = format!("{name}^{{commit}}");
        git(to, &[&"rev-parse", &"--verify", &"--quiet", &"--end-of-options", &name])
    };
    let commit =
        resolve(rev).or_else(|_| resolve(&format!("origin/{rev}"))).map_err(
            |error| match error {
                error if error.is(code::CANCELLED) => error,
                _ => Error::config(format!("it has no revision `{rev}`"))
                    .remedy("give `--rev` a branch, a tag or a commit"),
            },
        )?;
    let commit = commit.trim();
    // Git would take the name over the commit, and whoever can push chooses the names.
    if is_hash(rev) && !abbreviates(rev, commit) {
        let objects = git(to, &[&"rev-parse", &format!("--disambiguate={rev}")])?;
        if objects.lines().any(|object| resolve(object).is_ok_and(|it| it.trim() == object)) {
            return Err(Error::config(format!("`{rev}` is both a commit and a tag or branch"))
                .remedy(format!("give `--rev` the whole commit, `tags/{rev}` or `origin/{rev}`")));
        }
    }
    // A bare hash could be a branch's name too.
    git(to, &[&"checkout", &"--quiet", &"--detach", &format!("{commit}^{{commit}}")])?;
    if to.join(".gitmodules").exists() {
        git(to, &[&"submodule", &"--quiet", &"update", &"--init", &"--recursive"])?;
    }
    Ok(commit.into())
}
