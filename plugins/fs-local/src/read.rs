//! Reading part of a file.

use std::fs::File;
use std::io::{self, Read as _, Seek, SeekFrom};

use harness_sdk::prelude::*;
use harness_seams::fs::{Access, Chunk, MAX_BYTES, Read};
use rustix::fs::{OFlags, Stat};

use crate::errors::OnPath;
use crate::place::{Place, file_in};
use crate::version;

/// Serves `read`.
pub fn read(cx: &Context, request: &Read) -> Result<Chunk> {
    let (scope, path) = (cx.scope(), &request.path);
    let (real, (file, stat)) = match open_directly(&scope, path) {
        Some(opened) => opened,
        None => {
            let place = Place::of(&scope, Access::Read, path)?;
            let opened = place.parent().and_then(|at| file_in(at, &place.name, OFlags::RDONLY));
            (place.shown(), opened.on("read", path)?)
        }
    };
    read_range(real, &file, stat.st_size.unsigned_abs(), request).on("read", path)
}

fn read_range(real: String, mut file: &File, size: u64, request: &Read) -> io::Result<Chunk> {
    let (offset, limit) = (request.offset, request.limit.unwrap_or(MAX_BYTES).min(MAX_BYTES));
    let wants_all = offset == 0 && size <= limit;
    // Taken first: if the file changes meanwhile, the version is stale and a write is refused.
    let version = (request.versioned && !wants_all).then(|| version::of_file(file)).transpose()?;
    let mut bytes = Vec::with_capacity(size.saturating_sub(offset).min(limit) as usize + 1);
    if offset > 0 {
        file.seek(SeekFrom::Start(offset.min(size)))?;
    }
    let count = file.take(limit).read_to_end(&mut bytes)? as u64;
    // What was read outranks the metadata, which is wrong for a growing or virtual file.
    let size =
        if offset == 0 && count < limit { count } else { size.max(offset.min(size) + count) };
    let version = version.or_else(|| request.versioned.then(|| version::of_bytes(&bytes)));
    Ok(Chunk::new(real, bytes, size).version(version.unwrap_or_default()))
}

/// The usual case, in three system calls. If the kernel meets no link on the way, the path as
/// written is the real one, and judging it by its text is sound.
#[cfg(target_os = "linux")]
fn open_directly(scope: &Scope, path: &str) -> Option<(String, (File, Stat))> {
    use std::path::{Component, PathBuf};

    use harness_seams::scope::ScopeExt;
    use rustix::fs::{CWD, Mode, ResolveFlags, openat2};

    use crate::bars::Hidden;
    use crate::place::{QUIETLY, absolute, regular, text};

    let real: PathBuf = absolute(scope, path).ok()?.components().collect();
    let is_granted =
        scope.readable().iter().any(|root| root.starts_with('/') && real.starts_with(root));
    let climbs = real.components().any(|part| part == Component::ParentDir);
    if !is_granted || climbs || !real.symlink_metadata().ok()?.is_file() {
        return None;
    }
    if Hidden::of(scope).ok()?.covers(&real) {
        return None;
    }
    let handle = openat2(CWD, &real, QUIETLY, Mode::empty(), ResolveFlags::NO_SYMLINKS).ok()?;
    Some((text(real), regular(handle).ok()?))
}

#[cfg(not(target_os = "linux"))]
fn open_directly(_: &Scope, _: &str) -> Option<(String, (File, Stat))> {
    None
}
