//! The scope that states the boundary: what is granted, what may be asked for, and what is barred.

use std::path::{Path, PathBuf};

use harness_sdk::prelude::*;
use harness_sdk::protocol::Folders;
use harness_seams::claim::Kind;
use harness_seams::scope::{self, Sandbox};

use crate::Config;

/// Where programs keep credentials, below the home folder.
const CREDENTIALS: &str = ".ssh .gnupg .netrc .git-credentials .config/git/credentials .config/gh \
    .config/glab-cli .aws .azure .config/gcloud .oci .config/doctl .kube .docker/config.json \
    .config/containers/auth.json .vault-token .terraform.d/credentials.tfrc.json .config/rclone \
    .config/sops .config/op .password-store .local/share/keyrings Library/Keychains .pgpass .my.cnf \
    .pypirc .cargo/credentials .cargo/credentials.toml .gem/credentials .cache/huggingface/token \
    .cache/huggingface/stored_tokens .codex .claude .claude.json .gemini .pi .local/share/opencode \
    .mozilla .config/google-chrome .config/chromium .bash_history .zsh_history";

/// A change to one of these runs code later, outside the sandbox.
const PROTECTED: [&str; 3] = [".git/hooks", ".git/config", ".harness"];
/// The file tools have no business in these, at any depth of a granted folder.
const PROTECTED_BELOW: &str = "/**/{.git,.harness}";
/// Nor in a repository elsewhere, even with approval.
const PROTECTED_ANYWHERE: &str = "/**/.git/**/{hooks,config,config.worktree,commondir,gitdir}";

pub fn scope(config: &Config, folders: &Folders) -> Result<Scope> {
    let workspace = real_folder(Path::new("."))?;
    let added = config.add_dirs.iter().map(|folder| real_folder(folder));
    let roots: Vec<String> =
        [Ok(workspace.clone())].into_iter().chain(added).collect::<Result<_>>()?;
    let protected: Vec<String> = roots
        .iter()
        .flat_map(|root| PROTECTED.map(|name| text(&Path::new(root).join(name))))
        .chain(config.protect.iter().map(|path| text(&Path::new(&workspace).join(path))))
        .collect();
    let may_write = config.sandbox != Sandbox::ReadOnly;
    let data = may_write.then(|| data_folder(folders, &workspace)).flatten();
    let granted: Vec<&String> = roots.iter().chain(&data).collect();
    let askable = Kind::ALL
        .into_iter()
        .filter(|kind| may_write || !matches!(kind, Kind::Write | Kind::Command));
    let scope = Scope::default()
        .label(scope::WORKSPACE, &workspace)
        .grant(scope::READABLE, granted.iter().copied())
        .grant(scope::WRITABLE, granted.iter().copied().filter(|_| may_write))
        .grant(scope::SANDBOX, config.sandbox.grant())
        .grant(scope::ASKABLE, askable.map(Kind::name))
        .bar(scope::HIDDEN, hidden(config, folders, &workspace)?)
        .bar(scope::PROTECTED, protected)
        .bar(scope::PROTECTED_GLOBS, roots.iter().map(|root| literal(root) + PROTECTED_BELOW))
        .bar(scope::PROTECTED_GLOBS, [PROTECTED_ANYWHERE]);
    Ok(data.into_iter().fold(scope, |scope, data| scope.label(scope::DATA, data)))
}

fn hidden(config: &Config, folders: &Folders, workspace: &str) -> Result<Vec<String>> {
    let usual: Vec<String> = CREDENTIALS.split_whitespace().map(|it| format!("~/{it}")).collect();
    let revealed: Vec<&str> = config.reveal.iter().map(|path| path.trim_end_matches('/')).collect();
    if let Some(unknown) = revealed.iter().find(|path| !usual.iter().any(|it| it == *path)) {
        return Err(Error::config(format!("`reveal` names `{unknown}`, which is not hidden"))
            .remedy(format!("name one of: {}", usual.join(", "))));
    }
    let own = [&folders.config, &folders.data, &folders.cache].map(|folder| text(folder));
    let added = config.hide.iter().map(|path| match path.starts_with("~/") {
        true => path.clone(),
        false => text(&Path::new(workspace).join(path)),
    });
    let usual = usual.into_iter().filter(|path| !revealed.contains(&path.as_str()));
    Ok(usual.chain(own).chain(added).collect())
}

/// One for each workspace, so that a stranger's repository can leave no note for another's agent.
fn data_folder(folders: &Folders, workspace: &str) -> Option<String> {
    let key = format!("{:016x}", xxhash_rust::xxh3::xxh3_64(workspace.as_bytes()));
    let folder: PathBuf = folders.data.join("agent").join(key);
    let mut builder = std::fs::DirBuilder::new();
    std::os::unix::fs::DirBuilderExt::mode(builder.recursive(true), 0o700).create(&folder).ok()?;
    real_folder(&folder).ok()
}

fn real_folder(folder: &Path) -> Result<String> {
    let unusable = |cause: &dyn std::fmt::Display| {
        Error::config(format!("cannot use the folder {}: {cause}", folder.display()))
            .remedy("check `--add-dir`, `add_dirs` and the current folder")
    };
    let real = folder.canonicalize().map_err(|error| unusable(&error))?;
    if !real.is_dir() {
        return Err(unusable(&"it is a file"));
    }
    real.into_os_string().into_string().map_err(|_| unusable(&"its path is not UTF-8"))
}

fn text(path: &Path) -> String {
    path.to_string_lossy().into()
}

/// A glob that matches only this folder.
fn literal(folder: &str) -> String {
    let escaped = |it: char| "*?[]{}\\".contains(it).then_some('\\').into_iter().chain([it]);
    folder.trim_end_matches('/').chars().flat_map(escaped).collect()
}
