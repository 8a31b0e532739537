//! Facts about this machine.

use std::env::consts::{ARCH, OS};
use std::path::Path;

use harness_seams::scope::Sandbox;
use harness_seams::shell::{Info, LOCAL};

/// What costs nothing to find out.
pub fn outline(shell: &Path) -> Info {
    Info::new(LOCAL, OS, ARCH, shell.to_string_lossy()).terminals(true)
}

pub fn describe(shell: &Path, backend: Option<&str>) -> Info {
    let uname = rustix::system::uname();
    let kernel = [uname.sysname(), uname.release()].map(|part| part.to_string_lossy()).join(" ");
    let cpus = std::thread::available_parallelism().ok();
    let confining = backend.iter().flat_map(|_| [Sandbox::ReadOnly, Sandbox::Workspace]);
    outline(shell)
        .enforces(confining.chain([Sandbox::Off]).collect::<Vec<_>>())
        .sandbox(backend.unwrap_or_default())
        .protects(backend == Some("bubblewrap"))
        .os_version(distribution().map_or(kernel.clone(), |name| format!("{name}, {kernel}")))
        .hostname(uname.nodename().to_string_lossy())
        .cpus(cpus.and_then(|cpus| u32::try_from(cpus.get()).ok()))
}

fn distribution() -> Option<String> {
    let release = std::fs::read_to_string("/etc/os-release").ok()?;
    let name = release.lines().find_map(|line| line.strip_prefix("PRETTY_NAME="))?;
    Some(name.trim_matches(['"', '\'']).into())
}
