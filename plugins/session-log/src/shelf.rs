//! Where logs are: `sessions/WORKSPACE/ID.jsonl`, or with an owner `sessions/owned/TENANT/USER/ID.jsonl`, so
//! that one workspace's or one user's are found without looking at the others.

use std::fs;
use std::io::ErrorKind;
use std::path::{Path, PathBuf};

use harness_sdk::prelude::*;
use harness_seams::session::{Query, Summary};

use crate::summary::Head;
use crate::venue::{Owner, Venue};
use crate::{family, recover};

/// How many of an ambiguous id's sessions an error names.
const CANDIDATES: usize = 5;
const OWNED: &str = "owned";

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

    pub fn path(&self, venue: &Venue, id: &str) -> PathBuf {
        self.folder(&venue.to_string(), &venue.owner).join(format!("{id}.jsonl"))
    }

    /// Of those that `viewer` sees, the session with this id, or the only one whose id begins or ends so.
    pub fn find(&self, id: &str, viewer: &Owner) -> Result<Found> {
        let is_plain = |byte: u8| byte.is_ascii_alphanumeric() || b"-_".contains(&byte);
        let is_seen = |found: &Found| viewer.is_machine() || viewer.sees(&found.owner());
        let mut found = Vec::new();
        if !id.is_empty() && id.bytes().all(is_plain) {
            let folders = self.folders(viewer);
            let mut named = folders
                .iter()
                .map(|folder| Found { id: id.into(), path: family::path(folder, id) });
            if let Some(exact) = named.find(|it| it.path.is_file() && is_seen(it)) {
                return Ok(exact);
            }
            let all = folders.iter().flat_map(|folder| logs(folder));
            found.extend(
                all.filter(|log| log.id.starts_with(id) || log.id.ends_with(id)).filter(is_seen),
            );
        }
        if found.len() > 1 {
            let some: Vec<&str> = found.iter().take(CANDIDATES).map(|log| &*log.id).collect();
            let cause =
                format!("`{id}` fits {} sessions, such as {}", found.len(), some.join(", "));
            return Err(Error::config(cause).remedy("give more of the id; its end differs most"));
        }
        found.pop().ok_or_else(|| self.absent(id))
    }

    /// The same, if it is this very owner's.
    pub fn find_own(&self, id: &str, owner: &Owner) -> Result<Found> {
        let found = self.find(id, owner)?;
        if found.owner() == *owner { Ok(found) } else { Err(self.absent(id)) }
    }

    fn absent(&self, id: &str) -> Error {
        Error::new(code::NOT_FOUND, format!("there is no session `{id}`"))
            .at(self.0.display())
            .remedy("`harness sessions list` shows the ids")
    }

    /// Removes a session that has no writer, and gives its whole id.
    pub fn delete(&self, id: &str, viewer: &Owner) -> Result<String> {
        let found = self.find(id, viewer)?;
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
        let folders = match &query.workspace {
            Some(workspace) => vec![self.folder(workspace, owner)],
            None => self.folders(owner),
        };
        let logs =
            folders.iter().flat_map(|folder| logs(folder)).filter_map(|Found { id, path }| {
                // An empty one is being made, or its maker died at once.
                let file = path.metadata().ok().filter(|file| file.is_file() && file.len() > 0)?;
                let updated = jiff::Timestamp::try_from(file.modified().ok()?).ok()?;
                let position = format!("{:020}-{id}", updated.as_nanosecond().max(0));
                (query.after.is_empty() || position < query.after)
                    .then_some((position, updated, id, path))
            });
        let mut logs: Vec<_> = logs.collect();
        logs.sort_unstable_by(|one, other| other.0.cmp(&one.0));
        let summaries = logs.into_iter().filter_map(|(position, updated, id, path)| {
            let Some(Head { venue, kind, title }) = Head::read(&path) else {
                tracing::warn!("skipping {}, which is not a session log", path.display());
                return None;
            };
            if query.kind != "*" && query.kind != kind {
                return None;
            }
            let held_by = venue.as_ref().map(|it| it.owner.clone()).unwrap_or_default();
            // A workspace's are listed in order to go on with one, which only its owner may.
            let is_seen =
                if query.workspace.is_some() { held_by == *owner } else { owner.sees(&held_by) };
            if !is_seen || query.of_users && held_by.user.is_none() {
                return None;
            }
            // If its start is lost, its folder still tells.
            let workspace = venue.map(|venue| venue.to_string());
            let workspace = workspace.or_else(|| query.workspace.clone()).unwrap_or_default();
            let summary =
                Summary::new(id, title, workspace, format!("{updated:.0}")).position(position);
            Some(
                summary
                    .tenant(held_by.tenant.unwrap_or_default())
                    .user(held_by.user.unwrap_or_default()),
            )
        });
        let is_wanted = |summary: &Summary| {
            query.workspace.as_ref().is_none_or(|wanted| *wanted == summary.workspace)
        };
        Ok(summaries.filter(is_wanted).take(query.limit.unwrap_or(usize::MAX)).collect())
    }

    /// Those that can hold a log which `viewer` sees.
    fn folders(&self, viewer: &Owner) -> Vec<PathBuf> {
        let owned = self.0.join(OWNED);
        match viewer {
            Owner { user: Some(_), .. } => vec![self.folder("", viewer)],
            Owner { tenant: Some(tenant), .. } => entries(&owned.join(hash(tenant))).collect(),
            _ => entries(&self.0)
                .chain(entries(&owned).flat_map(|tenant| entries(&tenant)))
                .collect(),
        }
    }

    /// A workspace's has its own name too, for people. An owner's has none, since it outlasts an erasure.
    fn folder(&self, workspace: &str, owner: &Owner) -> PathBuf {
        if !owner.is_machine() {
            let [tenant, user] =
                [&owner.tenant, &owner.user].map(|it| hash(it.as_deref().unwrap_or_default()));
            return self.0.join(OWNED).join(tenant).join(user);
        }
        let name = workspace.rsplit('/').next().unwrap_or_default();
        let name: String = name
            .chars()
            .filter(|each| each.is_ascii_alphanumeric() || "-_".contains(*each))
            .take(40)
            .collect();
        self.0.join(format!("{name}-{}", hash(workspace)).trim_start_matches('-'))
    }
}

impl Found {
    pub fn owner(&self) -> Owner {
        Head::read(&self.path).and_then(|head| head.venue).unwrap_or_default().owner
    }
}

/// FNV-1a: the result is stored, so it must never change. Two names may share one, so it decides no access.
fn hash(name: &str) -> String {
    let step = |hash: u32, byte| (hash ^ u32::from(byte)).wrapping_mul(0x0100_0193);
    format!("{:08x}", name.bytes().fold(0x811c_9dc5, step))
}

fn entries(folder: &Path) -> impl Iterator<Item = PathBuf> + use<> {
    folder.read_dir().into_iter().flatten().flatten().map(|entry| entry.path())
}

fn logs(folder: &Path) -> impl Iterator<Item = Found> + use<> {
    entries(folder).filter_map(|path| {
        Some(Found { id: path.file_name()?.to_str()?.strip_suffix(".jsonl")?.into(), path })
    })
}
