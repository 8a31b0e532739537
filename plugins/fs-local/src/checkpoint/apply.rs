//! Carries out a plan. Each folder is reached by handle and through no link, and each file is put in
//! place by one rename, so a crash leaves none half written.

use std::ffi::OsStr;
use std::fs::File;
use std::io::{self, Write};
use std::os::unix::fs::fchown;
use std::path::{Path, PathBuf};

use cap_std::fs::Dir;
use rustix::fs::{AtFlags, Mode, RawMode, fchmod, fstat, mkdirat, unlinkat};

use super::capture::contents;
use super::plan::{Plan, SINCE, excepted};
use super::store::Store;
use super::tree::{self, Kind, Node, Pair};
use crate::errors::reason;
use crate::place::{Place, descend, folder_in, stat_in};
use crate::write::staged::Staged;

const SET_ID: RawMode = 0o6000;

/// Steps that fail move to the plan's `failed`.
pub fn apply(root: &Place, store: &Store, plan: &mut Plan) {
    let mut failed: Vec<(PathBuf, io::Error)> = Vec::new();
    for (path, step) in plan.steps.iter().rev() {
        if let Some(old) = step.old.filter(|_| must_clear(step))
            && let Err(error) = within(root, path, |folder, name| remove(folder, name, &old))
        {
            failed.push((path.clone(), error));
        }
    }
    give_up(plan, &mut failed);
    for (path, step) in &plan.steps {
        let Some(new) = step.new else { continue };
        let old = step.old.filter(|_| !must_clear(step));
        if let Err(error) = within(root, path, |folder, name| put(store, folder, name, old, &new)) {
            failed.push((path.clone(), error));
        }
    }
    give_up(plan, &mut failed);
}

fn give_up(plan: &mut Plan, failed: &mut Vec<(PathBuf, io::Error)>) {
    for (path, error) in failed.drain(..) {
        let step = plan.steps.remove(&path);
        plan.failed.extend(step.map(|step| excepted(&path, step, &reason(&error))));
    }
}

/// A rename replaces a file or a link, but only with one of those.
fn must_clear(Pair { old, new }: &Pair) -> bool {
    old.map(|it| it.is_tree()) != new.map(|it| it.is_tree())
}

/// Runs `change` in the folder of `path`, which is writable meanwhile.
fn within(
    root: &Place,
    path: &Path,
    change: impl FnOnce(&Dir, &OsStr) -> io::Result<()>,
) -> io::Result<()> {
    let way = Path::new(&root.name).join(path.parent().unwrap_or(path));
    let (folder, name) = (descend(root.parent()?, &way)?, path.file_name().unwrap_or_default());
    let mode = Mode::from_raw_mode(fstat(&folder)?.st_mode);
    if mode.contains(Mode::WUSR) {
        return change(&folder, name);
    }
    let handle = folder_in(&folder, ".".as_ref())?;
    fchmod(&handle, mode | Mode::WUSR)?;
    let changed = change(&folder, name);
    changed.and(fchmod(&handle, mode).map_err(Into::into))
}

fn remove(folder: &Dir, name: &OsStr, old: &Node) -> io::Result<()> {
    if old.is_tree() {
        return Ok(unlinkat(folder, name, AtFlags::REMOVEDIR)?);
    }
    require_unchanged(folder, name, old)?;
    Ok(unlinkat(folder, name, AtFlags::empty())?)
}

fn put(store: &Store, folder: &Dir, name: &OsStr, old: Option<Node>, new: &Node) -> io::Result<()> {
    if new.is_tree() {
        if old.is_none() {
            mkdirat(folder, name, Mode::RWXU)?;
        }
        return set_access(&folder_in(folder, name)?.into(), new);
    }
    let bytes = store.read(&new.hash).map_err(|error| io::Error::other(error.message.clone()))?;
    let staged = if new.kind == Kind::Link {
        Staged::link(folder, &bytes)?
    } else {
        let (staged, mut file) = Staged::empty(folder, Mode::RUSR | Mode::WUSR)?;
        file.write_all(&bytes)?;
        set_access(&file, new)?;
        staged
    };
    match old {
        Some(old) => require_unchanged(folder, name, &old).and_then(|()| staged.replace(name)),
        None => staged.create(name),
    }
}

/// What was saved since the plan was made is in no snapshot.
fn require_unchanged(folder: &Dir, name: &OsStr, node: &Node) -> io::Result<()> {
    let size = stat_in(folder, name)?.st_size as u64;
    match tree::hash(&contents(folder, name, node.kind, size)?) == node.hash {
        true => Ok(()),
        false => Err(io::Error::other(SINCE)),
    }
}

fn set_access(file: &File, node: &Node) -> io::Result<()> {
    let (stat, (user, group)) = (fstat(file)?, node.owner);
    let is_owned =
        (stat.st_uid, stat.st_gid) == node.owner || fchown(file, Some(user), Some(group)).is_ok();
    // Under another owner these bits would grant other rights.
    let mode = Mode::from_raw_mode(RawMode::from(node.mode) & if is_owned { !0 } else { !SET_ID });
    // A file system with fixed modes refuses any change.
    if Mode::from_raw_mode(fstat(file)?.st_mode) != mode {
        fchmod(file, mode)?;
    }
    Ok(())
}
