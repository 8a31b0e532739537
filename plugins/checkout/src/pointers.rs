//! The files in which git names other places.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use crate::paths::{read, real};

const LONGEST_TEXT: u64 = 1 << 20;
const MOST_INCLUDES: usize = 100;

/// The real path that `text` names from `base`.
pub fn named(base: &Path, text: &[u8]) -> PathBuf {
    real(&base.join(OsStr::from_bytes(text.trim_ascii())))
}

/// Where the `.git` file of `checkout` points.
pub fn named_in(file: &Path, checkout: &Path) -> Option<PathBuf> {
    Some(named(checkout, read(file, LONGEST_TEXT)?.strip_prefix(b"gitdir:")?))
}

/// The repository that a linked worktree's record names.
pub fn common_of(record: &Path) -> Option<PathBuf> {
    Some(named(record, &read(&real(&record.join("commondir")), LONGEST_TEXT)?))
}

/// Where a submodule's repository is checked out.
pub fn checkout_of(repository: &Path) -> Option<PathBuf> {
    let config = String::from_utf8(read(&repository.join("config"), LONGEST_TEXT)?).ok()?;
    let folder = config.lines().find_map(|line| line.trim().strip_prefix("worktree = "))?;
    Some(named(repository, folder.trim_matches('"').as_bytes()))
}

/// The files that a config includes, under any condition, and those that they include.
pub(crate) fn included_by(config: &Path) -> Vec<PathBuf> {
    let (mut found, mut pending) = (Vec::new(), vec![config.to_owned()]);
    while let Some(file) = pending.pop().filter(|_| found.len() < MOST_INCLUDES) {
        let Some(text) = read(&real(&file), LONGEST_TEXT) else { continue };
        for path in includes(&String::from_utf8_lossy(&text)).take(MOST_INCLUDES) {
            let at_home = path.strip_prefix("~/").zip(std::env::home_dir());
            let path =
                at_home.map_or_else(|| file.with_file_name(path), |(it, home)| home.join(it));
            pending.push(path.clone());
            found.push(path);
        }
    }
    found
}

fn includes(config: &str) -> impl Iterator<Item = &str> {
    let mut is_inside = false;
    config.lines().filter_map(move |line| {
        let mut line = line.trim().trim_start_matches('\u{feff}');
        if let Some((header, rest)) = line.strip_prefix('[').and_then(|it| it.rsplit_once(']')) {
            (is_inside, line) = (header.to_ascii_lowercase().starts_with("include"), rest);
        }
        let (key, value) = line.split_once('=').filter(|_| is_inside)?;
        let value = match value.trim().strip_prefix('"') {
            Some(quoted) => quoted.split('"').next()?,
            None => value.split(['#', ';']).next()?.trim(),
        };
        (key.trim().eq_ignore_ascii_case("path") && !value.is_empty()).then_some(value)
    })
}
