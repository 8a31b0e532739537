//! Which back end works on this machine.

use std::path::{Path, PathBuf};

use harness_checkout::paths::Resolved;

use super::backend::{Backend, Loopback};
use super::boundary::Terms;
use super::ruleset::{self, TCP, TRUNCATION};
use super::{caches, seccomp};
use crate::Machine;
use crate::config::Choice;

/// The best back end that starts, and why none better did.
pub fn run(machine: &Machine, terms: &Terms) -> (Option<Backend>, Vec<String>) {
    let choice = machine.config.backend;
    if choice == Choice::None {
        return (None, vec!["The setting `backend` of `shell-local` is `none`.".into()]);
    } else if seccomp::ARCHITECTURE.is_none() {
        return (None, vec!["There is no seccomp filter for this processor.".into()]);
    }
    let version = ruleset::version().min(machine.config.landlock_abi.unwrap_or(u8::MAX));
    let mut faults = Vec::new();
    let mut found = None;
    if choice != Choice::Landlock {
        found = bubblewrap(machine, terms, version).map_err(|fault| faults.push(fault)).ok();
    }
    if found.is_none() && choice != Choice::Bubblewrap {
        found = landlock(machine, version).map_err(|fault| faults.push(fault)).ok();
    }
    (found, faults)
}

fn bubblewrap(machine: &Machine, terms: &Terms, landlock: u8) -> Result<Backend, String> {
    let program = find_bubblewrap(machine, terms)
        .ok_or("`bwrap` is not on PATH: install the package `bubblewrap`.")?;
    let backend = Backend { bubblewrap: Some(program), loopback: Loopback::Own, landlock };
    backend.tried(machine).map_err(|error| {
        format!(
            "bubblewrap does not work here ({}). It needs user namespaces, which containers and \
             AppArmor often forbid.",
            error.message
        )
    })
}

/// It runs unconfined, so it must not come from where a command or a repository could put it.
fn find_bubblewrap(machine: &Machine, terms: &Terms) -> Option<PathBuf> {
    let caches = caches::all(&machine.environment).map(|cache| cache.folder);
    let suspect: Vec<PathBuf> = terms.granted().map(Into::into).chain(caches).collect();
    let is_safe = |path: &Path| !suspect.iter().any(|folder| path.starts_with(folder));
    let path = std::env::var_os("PATH")?;
    std::env::split_paths(&path).filter(|folder| folder.is_absolute()).find_map(|folder| {
        let Resolved { real, links, .. } = Resolved::new(&folder.join("bwrap"));
        (real.is_file() && is_safe(&real) && links.iter().all(|it| is_safe(&it.0))).then_some(real)
    })
}

fn landlock(machine: &Machine, landlock: u8) -> Result<Backend, String> {
    if landlock < TRUNCATION {
        return Err("Landlock is off or too old: it needs Linux 6.2 or later.".into());
    }
    let attempt = |loopback| Backend { bubblewrap: None, loopback, landlock }.tried(machine);
    let better = [(Loopback::Own, machine.config.namespaces), (Loopback::Shared, landlock >= TCP)];
    let found = better.into_iter().filter(|it| it.1).find_map(|it| attempt(it.0).ok());
    let found = found.map_or_else(|| attempt(Loopback::None), Ok);
    found.map_err(|error| format!("Landlock does not work here ({}).", error.message))
}
