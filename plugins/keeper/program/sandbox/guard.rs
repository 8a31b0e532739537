//! The guard stays outside a sandbox, and clears up after it even if the harness was killed.

use std::ffi::{OsStr, OsString};
use std::fs::{self, File, Permissions};
use std::io;
use std::os::unix::fs::PermissionsExt;
use std::path::Path;
use std::process::Command;

use super::children::Children;
use super::during;
use crate::sys;

/// Runs `program` with this executable as its stdout, so that it can start the warden from there.
pub fn run(temp: &Path, program: &OsStr, args: &[OsString]) -> io::Result<()> {
    let outcome = watch(program, args);
    if fs::remove_dir_all(temp).is_err() {
        unlock(temp);
        let _ = fs::remove_dir_all(temp);
    }
    outcome
}

fn watch(program: &OsStr, args: &[OsString]) -> io::Result<()> {
    let signals = sys::detach()?;
    let mut command = Command::new(program);
    command.args(args).stdout(File::open("/proc/self/exe")?);
    let mut children = Children::default();
    children.add(sys::spawn_in_session(command, false).map_err(during(program.display()))?);
    while !children.is_empty() {
        signals.wait(&[], None);
        children.tend(&signals);
    }
    Ok(())
}

/// Some programs leave folders that can't be emptied as they are.
fn unlock(folder: &Path) {
    let _ = fs::set_permissions(folder, Permissions::from_mode(0o700));
    for entry in fs::read_dir(folder).into_iter().flatten().flatten() {
        if entry.file_type().is_ok_and(|kind| kind.is_dir()) {
            unlock(&entry.path());
        }
    }
}
