//! Describing, listing and removing the entries of a folder.

use std::ffi::{OsStr, OsString};
use std::io;
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::ffi::OsStrExt;

use harness_sdk::prelude::*;
use harness_seams::fs::{
    Access, Entry, Kind, List, Listing, MAX_ITEMS, Metadata, Remove, Removed, Stat,
};
use rustix::fs::{AtFlags, FileType};

use crate::bars::Hidden;
use crate::errors::{OnPath, invalid};
use crate::place::{Place, folder_in, kind, stat_in, text};
use crate::write::sync_folder;

/// Serves `stat`.
pub fn stat(cx: &Context, Stat { path, .. }: &Stat) -> Result<Metadata> {
    let scope = cx.scope();
    let place = Place::of(&scope, Access::Read, path)?;
    let link = Place::of_entry(&scope, path).ok().and_then(|entry| {
        let target = target(entry.parent().ok()?, &entry.name)?;
        Some((entry, target))
    });
    let describe = |place: &Place| stat_in(place.parent()?, &place.name);
    let stat = match (describe(&place), &link) {
        (Err(error), Some((entry, _))) if error.kind() == io::ErrorKind::NotFound => {
            describe(entry)
        }
        (stat, _) => stat,
    };
    let stat = stat.on("examine", path)?;
    #[allow(clippy::useless_conversion, reason = "the field is narrower on macOS")]
    let mode = u32::from(stat.st_mode) & 0o7777;
    Ok(Metadata::new(place.shown(), kind(&stat), stat.st_size.unsigned_abs())
        .modified(stat.st_mtime)
        .mode(mode)
        .target(link.map(|(_, target)| target)))
}

/// Serves `list`.
pub fn list(cx: &Context, List { path, limit, .. }: &List) -> Result<Listing> {
    let scope = cx.scope();
    let place = Place::of(&scope, Access::Read, path)?;
    let folder = place.parent().and_then(|at| folder_in(at, &place.name)).on("list", path)?;
    let mut names = names(&folder).on("list", path)?;
    let hidden = Hidden::of(&scope)?;
    let hides = hidden.below(&place.real);
    names.retain(|(name, kind)| !hides(&place.real.join(name), *kind == FileType::Symlink));
    names.sort_unstable_by(|(a, _), (b, _)| a.cmp(b));
    let entries = names.iter().take(item_limit(*limit)).map(|(name, file_type)| {
        let entry = |kind| Entry::new(text(name), kind);
        match file_type {
            FileType::Directory => entry(Kind::Folder),
            FileType::Symlink => entry(Kind::Link).target(target(&folder, name)),
            FileType::RegularFile => entry(Kind::File)
                .size(stat_in(&folder, name).map_or(0, |stat| stat.st_size.unsigned_abs())),
            _ => entry(Kind::Special),
        }
    });
    Ok(Listing::new(entries.collect::<Vec<_>>(), names.len()))
}

/// Serves `remove`.
pub fn remove(cx: &Context, Remove { path, .. }: &Remove) -> Result<Removed> {
    let place = Place::of(&cx.scope(), Access::Remove, path)?;
    if place.name == "." {
        let message = format!("`{}` is a granted folder, which can't be removed", place.shown());
        return Err(invalid(message, "name something inside it"));
    }
    let folder = place.parent().on("remove", path)?;
    let kind = kind(&stat_in(&folder, &place.name).on("remove", path)?);
    let flags = if kind == Kind::Folder { AtFlags::REMOVEDIR } else { AtFlags::empty() };
    rustix::fs::unlinkat(&folder, &place.name, flags).on("remove", path)?;
    sync_folder(&folder);
    Ok(Removed::new(place.shown(), kind))
}

/// How many items a reply may hold.
pub fn item_limit(asked: Option<usize>) -> usize {
    asked.unwrap_or(MAX_ITEMS).min(MAX_ITEMS)
}

/// Every entry of an open folder, in no order.
pub fn names(folder: &OwnedFd) -> io::Result<Vec<(OsString, FileType)>> {
    let mut names = Vec::new();
    for entry in rustix::fs::Dir::new(folder.try_clone()?)? {
        let entry = entry?;
        let name = OsStr::from_bytes(entry.file_name().to_bytes());
        let file_type = match entry.file_type() {
            _ if name == "." || name == ".." => continue,
            // Some file systems leave the type out of a listing.
            FileType::Unknown => stat_in(folder, name)
                .map_or(FileType::Unknown, |stat| FileType::from_raw_mode(stat.st_mode)),
            known => known,
        };
        names.push((name.to_owned(), file_type));
    }
    Ok(names)
}

fn target(folder: impl AsFd, name: &OsStr) -> Option<String> {
    Some(rustix::fs::readlinkat(folder, name, Vec::new()).ok()?.to_string_lossy().into())
}
