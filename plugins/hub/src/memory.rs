//! Refuses what would not fit, since a failed allocation ends the whole process.

use std::fs;
use std::path::Path;

use harness_sdk::prelude::*;
use rustix::process::{Resource, getrlimit};

use crate::size;

/// The code of an error for lack of memory or disk.
pub const NO_ROOM: &str = "no_room";
/// For threads' stacks and working buffers.
const MARGIN: u64 = 128 << 20;

/// Fails unless so many more bytes can be had. Where the system does not say, they can.
pub fn require(bytes: u64, what: &str) -> Result<()> {
    let wanted = bytes.saturating_add(MARGIN);
    match [in_machine(), in_group(), in_address_space()].into_iter().flatten().min() {
        Some(free) if free < wanted => {
            let cause =
                format!("{what} needs {} of memory, and {} is free", size(wanted), size(free));
            Err(Error::new(NO_ROOM, cause)
                .remedy("close other programs, raise the limit, or choose a smaller model"))
        }
        _ => Ok(()),
    }
}

pub(crate) fn require_disk(folder: &Path, bytes: u64) -> Result<()> {
    match rustix::fs::statvfs(folder).map(|disk| disk.f_bavail.saturating_mul(disk.f_frsize)) {
        Ok(free) if free < bytes => {
            let cause = format!("it needs {} of disk, and {} is free", size(bytes), size(free));
            Err(Error::new(NO_ROOM, cause)
                .at(folder.display())
                .remedy("make room, or set the row's `folder`"))
        }
        _ => Ok(()),
    }
}

fn in_machine() -> Option<u64> {
    Some(number("/proc/meminfo", "MemAvailable:")? << 10)
}

fn in_address_space() -> Option<u64> {
    Some(
        getrlimit(Resource::As)
            .current?
            .saturating_sub(number("/proc/self/status", "VmSize:")? << 10),
    )
}

/// A container's limit, or that of a group above it. Cached files give way.
fn in_group() -> Option<u64> {
    let groups = fs::read_to_string("/proc/self/cgroup").ok()?;
    let own = groups.lines().find_map(|line| line.strip_prefix("0::/"))?;
    let free = Path::new(own).ancestors().filter_map(|group| {
        let folder = Path::new("/sys/fs/cgroup").join(group);
        Some(
            number(folder.join("memory.max"), "")?
                .saturating_sub(number(folder.join("memory.stat"), "anon ")?),
        )
    });
    free.min()
}

fn number(file: impl AsRef<Path>, label: &str) -> Option<u64> {
    let text = fs::read_to_string(file).ok()?;
    text.lines().find_map(|line| line.strip_prefix(label))?.split_whitespace().next()?.parse().ok()
}
