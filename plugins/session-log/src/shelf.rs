//! Where logs are: `sessions/WORKSPACE/ID.jsonl`, so that one workspace's are found without
//! looking at the others.

use std::fs;
use std::io::ErrorKind;
use std::path::{Path, PathBuf};

use harness_sdk::prelude::*;
use harness_seams::session::{Query, Summary};

use crate::summary::Head;
use crate::venue::Owner;
use crate::{family, recover};

/// How many of an ambiguous id's sessions an error names.
const CANDIDATES: usize = 5;

/// A session on the shelf.
pub struct Found {
    pub id: String,
    pub path: PathBuf,
}

#[derive(Clone)]
pub struct Shelf(Arc<Path>);

impl Shelf {
    pub fn new(root: PathBuf) -> Self {
        Self(root.into())
    }

    pub fn path(&self, workspace: &str, id: &str) -> PathBuf {
        self.folder(workspace).join(format!("{id}.jsonl"))
    }

    /// The session with this id, or the only one whose id begins or ends so.
    pub fn find(&self, id: &str) -> Result<Found> {
        let is_plain = |byte: u8| byte.is_ascii_alphanumeric() || b"-_".contains(&byte);
        let mut found = Vec::new();
        if !id.is_empty() && id.bytes().all(is_plain) {
            let mut paths = entries(&self.0).map(|folder| family::path(&folder, id));
            if let Some(path) = paths.find(|path| path.is_file()) {
                return Ok(Found { id: id.into(), path });
            }
            let all = entries(&self.0).flat_map(|folder| logs(&folder));
            found.extend(all.filter(|log| log.id.starts_with(id) || log.id.ends_with(id)));
        }
        if found.len() > 1 {
            let some: Vec<&str> = found.iter().take(CANDIDATES).map(|log| &*log.id).collect();
            let cause =
                format!("`{id}` fits {} sessions, such as {}", found.len(), some.join(", "));
            return Err(Error::config(cause).remedy("give more of the id; its end differs most"));
        }
        found.pop().ok_or_else(|| self.absent(id))
    }

    /// The same, if it is this owner's.
    pub fn find_own(&self, id: &str, owner: &Owner) -> Result<Found> {
        let found = self.find(id)?;
        let venue = Head::read(&found.path).and_then(|head| head.venue).unwrap_or_default();
        if venue.owner == *owner { Ok(found) } else { Err(self.absent(id)) }
    }

    fn absent(&self, id: &str) -> Error {
        Error::new(code::NOT_FOUND, format!("there is no session `{id}`"))
            .at(self.0.display())
            .remedy("`harness sessions list` shows the ids")
    }

    /// Removes a session that has no writer, and gives its whole id.
    pub fn delete(&self, id: &str) -> Result<String> {
        let found = self.find(id)?;
        let _lock = recover::lock(&found)?;
        let children = family::folder(family::home(&found.path), &found.id);
        for path in [children, found.path.with_extension("torn"), found.path] {
            let remove = if path.is_dir() { fs::remove_dir_all } else { fs::remove_file };
            if let Err(error) = remove(&path)
                && error.kind() != ErrorKind::NotFound
            {
                return Err(Error::from(error).context("cannot delete it").at(path.display()));
            }
        }
        Ok(found.id)
    }

    /// Reads only the start of each log that it lists.
    pub fn list(&self, query: &Query, owner: &Owner) -> Result<Vec<Summary>> {
        let folders: Vec<PathBuf> = match &query.workspace {
            Some(workspace) => vec![self.folder(workspace)],
            None => entries(&self.0).collect(),
        };
        let logs =
            folders.iter().flat_map(|folder| logs(folder)).filter_map(|Found { id, path }| {
                // An empty one is being made, or its maker died at once.
                let file = path.metadata().ok().filter(|file| file.is_file() && file.len() > 0)?;
                Some((file.modified().ok()?, id, path))
            });
        let mut logs: Vec<_> = logs.collect();
        logs.sort_unstable_by(|one, other| other.cmp(one));
        let summaries = logs.into_iter().filter_map(|(updated, id, path)| {
            let Some(Head { venue, kind, title }) = Head::read(&path) else {
                tracing::warn!("skipping {}, which is not a session log", path.display());
                return None;
            };
            if query.kind != "*" && query.kind != kind {
                return None;
            }
            // The machine's own user sees all, but goes on only with their own.
            let sees_all = query.workspace.is_none() && *owner == Owner::default();
            if !sees_all && venue.as_ref().map_or(&Owner::default(), |it| &it.owner) != owner {
                return None;
            }
            // If its start is lost, its folder still tells.
            let workspace = venue.map(|venue| venue.to_string());
            let workspace = workspace.or_else(|| query.workspace.clone()).unwrap_or_default();
            let updated = format!("{:.0}", jiff::Timestamp::try_from(updated).ok()?);
            Some(Summary::new(id, title, workspace, updated))
        });
        let is_wanted = |summary: &Summary| {
            query.workspace.as_ref().is_none_or(|wanted| *wanted == summary.workspace)
        };
        Ok(summaries.filter(is_wanted).take(query.limit.unwrap_or(usize::MAX)).collect())
    }

    /// The workspace's own name, for people, and a hash of its path.
    fn folder(&self, workspace: &str) -> PathBuf {
        let name = workspace.rsplit('/').next().unwrap_or_default();
        let name: String = name
            .chars()
            .filter(|each| each.is_ascii_alphanumeric() || "-_".contains(*each))
            .take(40)
            .collect();
        // FNV-1a: the name is stored, so the hash must never change.
        let hash = workspace
            .bytes()
            .fold(0x811c_9dc5_u32, |hash, byte| (hash ^ u32::from(byte)).wrapping_mul(0x0100_0193));
        self.0.join(format!("{name}-{hash:08x}").trim_start_matches('-'))
    }
}

fn entries(folder: &Path) -> impl Iterator<Item = PathBuf> + use<> {
    folder.read_dir().into_iter().flatten().flatten().map(|entry| entry.path())
}

fn logs(folder: &Path) -> impl Iterator<Item = Found> + use<> {
    entries(folder).filter_map(|path| {
        Some(Found { id: path.file_name()?.to_str()?.strip_suffix(".jsonl")?.into(), path })
    })
}
