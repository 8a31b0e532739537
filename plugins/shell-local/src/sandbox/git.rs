//! Where git keeps a repository, and what in it can make git run a program.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use super::files::read;
use super::paths::{real, subfolders};

/// In a repository.
pub const SENSITIVE: [&str; 4] = ["hooks", "config", "config.worktree", "commondir"];
/// In its record of a linked worktree.
pub const SENSITIVE_IN_WORKTREE: [&str; 3] = ["config.worktree", "commondir", "gitdir"];
/// The most folders that are searched for submodules.
pub const MOST_FOLDERS: usize = 4096;
/// The folders of a repository that hold many more.
const BULK: [&str; 5] = ["objects", "refs", "logs", "lfs", "worktrees"];

/// What `git init`, `clone`, `remote add` and `submodule` write, and who commits.
const HARMLESS: [(&str, &str); 9] = [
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
];

fn named(base: &Path, text: &[u8]) -> PathBuf {
    real(&base.join(OsStr::from_bytes(text.trim_ascii())))
}

/// Where the `.git` file in `root` points.
pub fn named_by(root: &Path) -> Option<PathBuf> {
    Some(named(root, read(&root.join(".git"))?.strip_prefix(b"gitdir:")?))
}

/// The repository of a linked worktree or a submodule at `root`, if it names `root` in return.
/// Anyone can ship a `.git` file, so that alone proves nothing; nor does a record that `is_suspect`.
pub fn repository_of(root: &Path, is_suspect: impl Fn(&Path) -> bool) -> Option<PathBuf> {
    let record = named_by(root).filter(|record| !is_suspect(record))?;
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

/// Where a submodule's repository is checked out.
pub fn checkout_of(repository: &Path) -> Option<PathBuf> {
    let config = String::from_utf8(read(&repository.join("config"))?).ok()?;
    let folder = config.lines().find_map(|line| line.trim().strip_prefix("worktree = "))?;
    Some(named(repository, folder.trim_matches('"').as_bytes()))
}

/// The repository in `folder`, if there is one, and those of its submodules. `None` if there are
/// too many folders to search.
pub fn repositories(folder: &Path) -> Option<Vec<PathBuf>> {
    let (mut found, mut pending) = (Vec::new(), vec![folder.to_owned()]);
    for _ in 0..MOST_FOLDERS {
        let Some(next) = pending.pop() else { return Some(found) };
        let has = |name: &&str| next.join(name).symlink_metadata().is_ok();
        let is_repository = ["HEAD", "config"].iter().any(has);
        if next == folder {
            pending.extend(subfolders(&next.join("modules")));
        } else {
            // A submodule's name may have slashes, and a stray `HEAD` must not hide what is below.
            let is_bulk =
                |it: &PathBuf| is_repository && BULK.iter().any(|name| it.ends_with(name));
            pending.extend(subfolders(&next).filter(|it| !is_bulk(it)));
        }
        found.extend(is_repository.then_some(next));
    }
    None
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
