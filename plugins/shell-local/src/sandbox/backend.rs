//! Starting a sandbox with one back end, and what that leaves open.

use std::collections::BTreeSet;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use harness_sdk::prelude::*;

use super::boundary::{Boundary, Zone};
use super::mounts::Mounts;
use super::network;
use super::ruleset::{self, SIGNALS, UNIX_SOCKETS};
use super::seccomp::Filter;
use super::warden::{Launch, Temp, Warden};
use crate::Machine;
use crate::wire::Restriction;

const NAMESPACES: [&str; 7] = [
    "--unshare-pid",
    "--unshare-net",
    "--unshare-ipc",
    "--unshare-uts",
    "--unshare-cgroup-try",
    "--as-pid-1",
    "--die-with-parent",
];
const FIRST_UNPRIVILEGED_PORT: u16 = 1024;

#[derive(Clone, Copy, PartialEq)]
pub enum Loopback {
    /// In a network namespace, which comes with others.
    Own,
    /// The host's, and no other interface.
    Shared,
    None,
}

pub struct Backend {
    /// Without it, Landlock does the work.
    pub bubblewrap: Option<PathBuf>,
    pub loopback: Loopback,
    /// Landlock's version, or 0.
    pub landlock: u8,
}

/// A sandbox that has just started.
pub struct Started {
    pub warden: Warden,
    pub mounts: Option<Mounts>,
    /// The temp folder, as commands know it.
    pub temp: PathBuf,
    /// On a shared loopback: those of the host's own services.
    pub closed_ports: BTreeSet<u16>,
}

impl Backend {
    pub fn name(&self) -> &'static str {
        if self.bubblewrap.is_some() { "bubblewrap" } else { "landlock" }
    }

    pub fn gaps(&self) -> Vec<String> {
        let is_landlock = self.bubblewrap.is_none();
        let gaps = [
            (
                !is_landlock && self.landlock < UNIX_SOCKETS,
                "Before Landlock ABI 9, a Unix socket outside /run and /tmp is hidden only if it was \
                 bound by its full path, in this network namespace, before the command began.",
            ),
            (
                is_landlock,
                "A change to .git/hooks, .git/config or another protected path is reported, not \
                 prevented.",
            ),
            (is_landlock, "Commands can list hidden folders and other processes."),
            (
                self.loopback != Loopback::Own,
                "Commands can change the modes and times of the user's files anywhere.",
            ),
            (is_landlock, "/tmp and terminals can't be written; $TMPDIR can."),
            (self.loopback != Loopback::Own, "/dev/shm can't be written."),
            (
                is_landlock && self.landlock < SIGNALS,
                "Commands can signal the user's other processes.",
            ),
            (
                is_landlock && self.landlock < UNIX_SOCKETS,
                "Commands can't use Unix sockets at all.",
            ),
            (
                self.loopback == Loopback::Shared,
                "There is no network namespace: commands have no UDP, and share the host's \
                 loopback, where they can reach a service that starts after the session's first command.",
            ),
            (
                self.loopback == Loopback::None,
                "There is no network namespace: commands have no network, not even loopback.",
            ),
        ];
        gaps.into_iter().filter(|(holds, _)| *holds).map(|(_, gap)| gap.into()).collect()
    }

    pub fn start(&self, machine: &Machine, boundary: &Boundary) -> Result<Started> {
        let closed_ports = match self.loopback {
            Loopback::Shared => {
                (0..FIRST_UNPRIVILEGED_PORT).chain(network::host_ports()?).collect()
            }
            _ => BTreeSet::new(),
        };
        self.start_with(machine, boundary, closed_ports)
    }

    /// Starts an empty sandbox, to see whether it works.
    pub fn tried(self, machine: &Machine) -> Result<Self> {
        let started = self.start_with(machine, &Boundary::default(), BTreeSet::new())?;
        if started.mounts.is_some() {
            started.warden.restrict(&[(Restriction::Freeze, &started.temp)])?;
        }
        Ok(self)
    }

    fn start_with(
        &self,
        machine: &Machine,
        boundary: &Boundary,
        closed_ports: BTreeSet<u16>,
    ) -> Result<Started> {
        let (temp, mut launch, mut mounts) = (Temp::new()?, Launch::default(), None);
        // Root without capabilities could not work in another user's checkout.
        let is_foreign = |root: &PathBuf| root.metadata().is_ok_and(|found| found.uid() != 0);
        let is_root = rustix::process::geteuid().is_root();
        launch.confinement.overrides_modes = is_root && boundary.roots.iter().any(is_foreign);
        if let Some(program) = &self.bubblewrap {
            let covers_sockets = self.landlock < UNIX_SOCKETS;
            let mounts = mounts.insert(Mounts::new(boundary, &machine.environment, covers_sockets));
            launch.wrapper = bubblewrap(program, boundary)?;
            launch.wrapper.extend(mounts.arguments(&temp.0));
            launch.ruleset = (!covers_sockets).then(ruleset::for_sockets).transpose()?;
            launch.confinement.filter = Filter::usual().finish();
        } else {
            let has_mounts = self.loopback == Loopback::Own;
            mounts = has_mounts.then(Mounts::default);
            let ruleset =
                ruleset::for_boundary(self.landlock, boundary, has_mounts, &temp.0, &closed_ports);
            launch.ruleset = Some(ruleset?);
            self.complete_landlock(boundary, &temp.0, &mut launch);
        }
        let is_mounted = mounts.as_ref().is_some_and(Mounts::has_own_temp);
        let inner_temp = if is_mounted { "/tmp".into() } else { temp.0.clone() };
        let warden = Warden::start(&machine.cache, temp, launch)?;
        Ok(Started { warden, mounts, temp: inner_temp, closed_ports })
    }

    /// Has seccomp and namespaces refuse what Landlock does not.
    fn complete_landlock(&self, boundary: &Boundary, temp: &Path, launch: &mut Launch) {
        let mut filter = Filter::usual();
        filter.refuse_setuid_bit();
        if boundary.is_read_only && self.loopback != Loopback::Own {
            filter.refuse_metadata();
        }
        if self.landlock < UNIX_SOCKETS {
            filter.refuse_unix_sockets();
        }
        match self.loopback {
            Loopback::Own => {
                let writable = boundary.paths_in(Zone::Writable).chain([temp]);
                launch.confinement.isolated_folders = writable.map(Into::into).collect();
            }
            Loopback::Shared => {
                filter.refuse_shared_channels(true);
                launch.confinement.socket_filter = Filter::handing_over_sockets().finish();
            }
            Loopback::None => filter.refuse_shared_channels(false),
        }
        launch.confinement.filter = filter.finish();
    }
}

/// The command line, up to the mounts.
fn bubblewrap(program: &Path, boundary: &Boundary) -> Result<Vec<std::ffi::OsString>> {
    if boundary.may_replace(program) {
        return Err(Error::new(code::DENIED, "commands could replace `bwrap`")
            .at(program.display())
            .remedy("install it elsewhere, or set `backend = \"landlock\"` for `shell-local`"));
    }
    // In a user namespace, root could not open other users' files. In a container it needs one.
    let options =
        NAMESPACES.into_iter().chain((!may_make_namespaces()).then_some("--unshare-user"));
    Ok([program.into()].into_iter().chain(options.map(Into::into)).collect())
}

fn may_make_namespaces() -> bool {
    const CAP_SYS_ADMIN: u64 = 1 << 21;
    let status = std::fs::read_to_string("/proc/self/status").unwrap_or_default();
    let held = status.lines().find_map(|line| line.strip_prefix("CapEff:"));
    held.and_then(|it| u64::from_str_radix(it.trim(), 16).ok())
        .is_some_and(|it| it & CAP_SYS_ADMIN != 0)
}
