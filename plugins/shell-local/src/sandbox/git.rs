//! Which repository elsewhere a checkout may write, and which settings a new one may keep.

use std::path::{Path, PathBuf};

use harness_checkout::pointers::{checkout_of, named, named_in};

use super::files::read;

/// What `git init`, `clone`, `remote add` and `submodule` write, and who commits.
const HARMLESS: [(&str, &str); 10] = [
    (
        "core",
        "repositoryformatversion filemode bare logallrefupdates ignorecase precomposeunicode \
         symlinks autocrlf eol quotepath worktree",
    ),
    ("extensions", "objectformat refstorage"),
    ("remote", "url fetch tagopt promisor partialclonefilter"),
    ("branch", "remote merge rebase"),
    ("submodule", "active url"),
    ("user", "name email"),
    ("init", "defaultbranch"),
    ("commit", "gpgsign"),
    ("pull", "rebase ff"),
    ("push", "default autosetupremote"),
];

/// The repository of a linked worktree or a submodule at `root`, if it names `root` in return.
/// Anyone can ship a `.git` file, so that alone proves nothing; nor does a record that `is_suspect`.
pub fn repository_of(root: &Path, is_suspect: impl Fn(&Path) -> bool) -> Option<PathBuf> {
    let record = named_in(&root.join(".git"), root).filter(|record| !is_suspect(record))?;
    let repository = match read(&record.join("commondir")) {
        Some(common) => {
            let common = named(&record, &common);
            let is_mutual = named(&record, &read(&record.join("gitdir"))?) == root.join(".git");
            (is_mutual && record.parent()? == common.join("worktrees")).then_some(common)?
        }
        None => (checkout_of(&record)? == root).then_some(record)?,
    };
    (repository.join("HEAD").is_file() && repository.join("objects").is_dir()).then_some(repository)
}

/// The lines of a repository's config that plainly can't make git run anything, or check files out
/// where `may_write` refuses.
pub fn harmless_part(
    repository: &Path,
    config: &[u8],
    may_write: impl Fn(&Path) -> bool,
) -> Vec<u8> {
    let (mut kept, mut keys) = (Vec::new(), "");
    for line in config.split_inclusive(|byte| *byte == b'\n') {
        let text = String::from_utf8_lossy(line.trim_ascii());
        // A backslash can join lines, and git reads a key on a header's line too.
        let is_plain = !text.contains(|it: char| it == '\\' || it.is_control());
        let is_kept = if let Some(header) = text.strip_prefix('[') {
            let header = header.strip_suffix(']').filter(|it| is_plain && !it.contains(']'));
            let section = header.and_then(|it| it.split(' ').next()).unwrap_or_default();
            let known = HARMLESS.iter().find(|it| it.0.eq_ignore_ascii_case(section));
            keys = known.map_or("", |it| it.1);
            !keys.is_empty()
        } else {
            let (key, value) = text.split_once('=').unwrap_or((&text, ""));
            let key = keys.split_whitespace().find(|it| it.eq_ignore_ascii_case(key.trim_ascii()));
            let is_harmless = key.is_some_and(|key| match key {
                "worktree" => {
                    !value.contains(['"', '#', ';', '~', '%'])
                        && may_write(&named(repository, value.as_bytes()))
                }
                // `NAME::ADDRESS` runs a remote helper.
                _ => !value.replace('"', "").contains("::"),
            });
            text.is_empty() || is_plain && is_harmless
        };
        if is_kept {
            kept.extend(line);
        }
    }
    kept
}
