//! A boundary as a Landlock ruleset.

use std::collections::BTreeSet;
use std::fs::File;
use std::io;
use std::os::fd::OwnedFd;
use std::path::{Path, PathBuf};

use harness_checkout::paths::entries;
use landlock::{
    ABI, Access, AccessFs, AccessNet, BitFlags, CompatLevel, Compatible, NetPort, PathBeneath,
    Ruleset, RulesetAttr, RulesetCreated, RulesetCreatedAttr, RulesetError, Scope,
};
use rustix::fs::{Mode, OFlags};

use super::boundary::{Boundary, Zone};

/// The first versions of Landlock that control each of these.
pub const TRUNCATION: u8 = 3;
pub const TCP: u8 = 4;
pub const SIGNALS: u8 = 6;
pub const UNIX_SOCKETS: u8 = 9;

/// The rest of `/dev` has the user's terminal and, for root, the disks.
const DEVICES: [&str; 6] =
    ["/dev/null", "/dev/zero", "/dev/full", "/dev/random", "/dev/urandom", "/dev/tty"];

/// The newest version that matters here and that the kernel has, or 0.
pub fn version() -> u8 {
    let versions = [UNIX_SOCKETS, SIGNALS, TCP, TRUNCATION];
    versions.into_iter().find(|version| handling(*version, true).is_ok()).unwrap_or(0)
}

fn abi(version: u8) -> ABI {
    ABI::from(i32::from(version))
}

fn strict() -> Ruleset {
    Ruleset::default().set_compatibility(CompatLevel::HardRequirement)
}

fn handling(version: u8, tcp: bool) -> Result<Ruleset, RulesetError> {
    let mut ruleset = strict().handle_access(AccessFs::from_all(abi(version)))?;
    if tcp && version >= TCP {
        ruleset = ruleset.handle_access(AccessNet::ConnectTcp)?;
    }
    if version >= SIGNALS {
        ruleset = ruleset.scope(Scope::Signal | Scope::AbstractUnixSocket)?;
    }
    Ok(ruleset)
}

/// Refuses only the Unix sockets that were made outside the sandbox.
pub fn for_sockets() -> io::Result<OwnedFd> {
    // Any ruleset forbids moves between folders unless it grants them.
    let handled = strict().handle_access(AccessFs::ResolveUnix | AccessFs::Refer);
    let rule = PathBeneath::new(File::open("/")?, AccessFs::Refer);
    descriptor(handled.and_then(|ruleset| ruleset.create()?.add_rule(rule)))
}

/// If any TCP port is closed, every other gets a rule.
pub fn for_boundary(
    version: u8,
    boundary: &Boundary,
    has_mounts: bool,
    temp: &Path,
    closed_ports: &BTreeSet<u16>,
) -> io::Result<OwnedFd> {
    let build = || {
        let limits_tcp = !closed_ports.is_empty();
        let mut rules = Rules { ruleset: handling(version, limits_tcp)?.create()?, version };
        let read = AccessFs::from_read(abi(version));
        let write = AccessFs::from_all(abi(version))
            & !(AccessFs::ResolveUnix | AccessFs::MakeBlock | AccessFs::MakeChar);
        let closed: BTreeSet<PathBuf> =
            closed(boundary, has_mounts).chain(["/dev".into()]).collect();
        // A right holds for all that is below, and programs must be able to list the home folder.
        rules.grant(Path::new("/"), AccessFs::ReadDir.into())?;
        let readable = boundary.paths_in(Zone::Readable).chain([Path::new("/")]);
        let writable = boundary.paths_in(Zone::Writable).chain(DEVICES.map(Path::new));
        let writable = writable.chain([temp]).map(|path| (path, write));
        for (path, rights) in readable.map(|path| (path, read)).chain(writable) {
            rules.grant_around(path, rights, &closed)?;
        }
        for port in
            (0..=u16::MAX).take_while(|_| limits_tcp).filter(|it| !closed_ports.contains(it))
        {
            (&mut rules.ruleset).add_rule(NetPort::new(port, AccessNet::ConnectTcp))?;
        }
        Ok(rules.ruleset)
    };
    descriptor(build())
}

/// The hidden paths that get no rights. One that a command could make is watched instead.
pub fn closed(boundary: &Boundary, has_mounts: bool) -> impl Iterator<Item = PathBuf> {
    let hidden = boundary.paths_in(Zone::Hidden);
    let hidden = hidden.filter(move |path| !(has_mounts && boundary.is_better_covered(path)));
    hidden.filter(|path| path.exists() || !boundary.may_replace(path)).map(Into::into)
}

fn descriptor(ruleset: Result<RulesetCreated, RulesetError>) -> io::Result<OwnedFd> {
    Option::<OwnedFd>::from(ruleset.map_err(io::Error::other)?)
        .ok_or(io::ErrorKind::Unsupported.into())
}

struct Rules {
    ruleset: RulesetCreated,
    version: u8,
}

impl Rules {
    /// Landlock only allows, so a folder above a closed path gets nothing, and its other entries do.
    fn grant_around(
        &mut self,
        path: &Path,
        rights: BitFlags<AccessFs>,
        closed: &BTreeSet<PathBuf>,
    ) -> Result<(), RulesetError> {
        match closed.iter().find(|it| it.starts_with(path)) {
            None => self.grant(path, rights),
            Some(first) if first == path || path.is_symlink() => Ok(()),
            Some(_) => {
                entries(path).try_for_each(|it| self.grant_around(&it.path(), rights, closed))
            }
        }
    }

    /// A link gets nothing: what it leads to is judged where that is.
    fn grant(&mut self, path: &Path, mut rights: BitFlags<AccessFs>) -> Result<(), RulesetError> {
        let flags = OFlags::PATH | OFlags::NOFOLLOW | OFlags::CLOEXEC;
        let Ok(handle) = rustix::fs::open(path, flags, Mode::empty()).map(File::from) else {
            return Ok(());
        };
        let Some(found) = handle.metadata().ok().filter(|it| !it.is_symlink()) else {
            return Ok(());
        };
        if !found.is_dir() {
            rights &= AccessFs::from_file(abi(self.version));
        }
        if rights.is_empty() {
            return Ok(());
        }
        (&mut self.ruleset).add_rule(PathBeneath::new(handle, rights)).map(drop)
    }
}
