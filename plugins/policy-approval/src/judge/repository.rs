//! What git would do here. A repository's config can name programs that git then
//! runs, and one that came in an archive brings its own config.

use std::path::PathBuf;

use harness_script::{Command, Word};
use harness_sdk::prelude::*;
use harness_seams::fs::Kind;

use super::files::{Files, Folders};

/// The settings that `git clone` and everyday use write, by section.
const PLAIN: [(&str, &str); 8] = [
    (
        "core",
        "repositoryformatversion filemode bare logallrefupdates ignorecase precomposeunicode symlinks autocrlf eol",
    ),
    ("remote", "url pushurl fetch tagopt gh-resolved"),
    ("branch", "remote merge rebase vscode-merge-base"),
    ("user", "name email"),
    ("pull", "rebase ff"),
    ("push", "default autosetupremote"),
    ("init", "defaultbranch"),
    ("lfs", "repositoryformatversion"),
];
/// The mode of a submodule in the index. Git would go in, and read the config there.
const SUBMODULE: [u8; 4] = 0o160_000_u32.to_be_bytes();

impl Files {
    pub(super) async fn is_plain_repository(&self) -> bool {
        self.inspect().await.unwrap_or(false)
    }

    /// Whether the repository's config, which no sandboxed command can change, has this remote.
    pub(super) async fn is_remote(&self, name: Option<&Word>) -> bool {
        let Some(name) = name.and_then(Word::literal) else { return false };
        match self.read(".git/config").await {
            Ok(config) => {
                let header = format!("[remote \"{name}\"]");
                String::from_utf8_lossy(&config.bytes).lines().any(|line| line.trim() == header)
            }
            // In a linked worktree or a subfolder the config is out of reach.
            Err(_) => name == "origin",
        }
    }

    /// The file whose changes `git checkout NAME` would throw away.
    pub(super) async fn discarded<'a>(
        &self,
        command: &'a Command,
        folders: &Folders,
    ) -> Option<&'a Word> {
        let (word, entered) = command.git_checkout()?;
        let entered = entered.into_iter().map(|it| self.destination(std::slice::from_ref(it)));
        let (Some(name), Some(entered)) = (word.literal(), entered.collect::<Option<PathBuf>>())
        else {
            return looks_like_file(word).then_some(word);
        };
        let mut is_known = folders.is_complete;
        for folder in folders.known.iter().map(|folder| folder.join(&entered)) {
            match self.stat(&folder.join(&name)).await {
                // Git prefers a branch to a file of the same name.
                Ok(_) => match self.stat(&folder.join(".git/refs/heads").join(&name)).await {
                    Ok(branch) if branch.kind == Kind::File => {}
                    _ => return Some(word),
                },
                Err(error) => is_known &= error.is(code::NOT_FOUND),
            }
        }
        (!is_known && looks_like_file(word)).then_some(word)
    }

    async fn inspect(&self) -> Option<bool> {
        let names = async |folder: &str| {
            let listing = self.list(folder).await.ok()?;
            let is_whole = listing.total == listing.entries.len();
            is_whole.then(|| {
                listing.entries.into_iter().map(|it| it.name.to_lowercase()).collect::<Vec<_>>()
            })
        };
        let read = async |file: &str| {
            let chunk = self.read(file).await.ok()?;
            (chunk.size == chunk.bytes.len() as u64).then_some(chunk.bytes)
        };
        let entries = names(".git").await?;
        let has = |name: &str| entries.iter().any(|entry| entry.starts_with(name));
        // Unless it is whole, git looks for another repository, and the workspace may pose as one.
        let is_whole =
            has("objects") && has("refs") && self.is_missing(&self.workspace().join("HEAD")).await;
        let has_hook =
            has("hooks") && names(".git/hooks").await?.iter().any(|it| it == "post-index-change");
        let has_submodule =
            has("index") && memchr::memmem::find(&read(".git/index").await?, &SUBMODULE).is_some();
        let config = read(".git/config").await?;
        Some(
            is_whole
                && !(has_hook || has_submodule || has("commondir") || has("sharedindex"))
                && read(".git/HEAD").await?.starts_with(b"ref: refs/")
                && is_plain_config(std::str::from_utf8(&config).ok()?),
        )
    }
}

/// `src/a.rs`, but not `fix/a`, `v1.2` or `1.x`.
fn looks_like_file(word: &Word) -> bool {
    word.end().rsplit_once('.').is_some_and(|(_, ending)| {
        ending != "x" && ending.starts_with(char::is_alphabetic) && !ending.contains('/')
    })
}

fn is_plain_config(config: &str) -> bool {
    let mut keys = "";
    config.lines().map(str::trim).all(|line| match line.strip_prefix('[') {
        _ if line.contains(['\\', '\r']) => false,
        _ if line.is_empty() || line.starts_with(['#', ';']) => true,
        Some(header) => {
            let name = header.split([' ', ']']).next().unwrap_or_default();
            keys = PLAIN
                .iter()
                .find(|(section, _)| section.eq_ignore_ascii_case(name))
                .map_or("", |it| it.1);
            // A setting may follow on the same line.
            header.find(']') == Some(header.len().saturating_sub(1))
        }
        None => {
            let name = line.split('=').next().unwrap_or_default().trim();
            keys.split_whitespace().any(|key| key.eq_ignore_ascii_case(name))
        }
    })
}
