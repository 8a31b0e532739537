//! Where children's logs are. A child's id begins with that of the session at the top, and all
//! below one are in `ID.children` beside it. So a list never reads them, and they go with it.

use std::path::{Path, PathBuf};

use crate::shelf::Found;

const SEPARATOR: char = '_';
const ENDING: &str = "children";

pub fn new_child(caller: &str, log: &Path) -> Found {
    let (_, random) = uuid::Uuid::new_v4().as_u64_pair();
    let top = caller.split(SEPARATOR).next().unwrap_or(caller);
    let id = format!("{top}{SEPARATOR}{:012x}", random & 0xffff_ffff_ffff);
    Found { path: path(home(log), &id), id }
}

/// The log of any session of a workspace's folder.
pub fn path(home: &Path, id: &str) -> PathBuf {
    let folder = id.split_once(SEPARATOR).map_or(home.into(), |(top, _)| folder(home, top));
    folder.join(format!("{id}.jsonl"))
}

pub fn folder(home: &Path, top: &str) -> PathBuf {
    home.join(format!("{top}.{ENDING}"))
}

/// The workspace's folder that a log is in or below.
pub fn home(log: &Path) -> &Path {
    let is_home = |folder: &&Path| folder.extension().is_none_or(|ending| ending != ENDING);
    log.ancestors().skip(1).find(is_home).unwrap_or(log)
}
