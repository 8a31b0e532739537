//! Reopens a log for writing, however its last writer ended.

use std::fs::{File, OpenOptions, TryLockError};
use std::io::{self, Read, Write};
use std::ops::Range;
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};

use harness_sdk::prelude::*;
use harness_seams::session::Event;
use harness_seams::session::events::SessionStart;

use crate::line::{FORMAT, Fields};
use crate::log::Log;
use crate::projection::Projection;

pub fn reopen(id: &str, path: PathBuf) -> Result<Log> {
    let trouble = |error: io::Error| {
        Error::failed(format!("cannot open the session log: {error}")).at(path.display())
    };
    let mut file = OpenOptions::new().read(true).append(true).open(&path).map_err(trouble)?;
    match file.try_lock() {
        Ok(()) => {}
        Err(TryLockError::Error(error)) => return Err(trouble(error)),
        Err(TryLockError::WouldBlock) => {
            return Err(Error::new(
                code::CONFLICT,
                format!("session {id} is in use by another run"),
            )
            .at(path.display())
            .remedy("wait for that run to end, or start a new session"));
        }
    }
    let mut bytes = Vec::new();
    file.read_to_end(&mut bytes).map_err(trouble)?;
    check_format(&bytes).map_err(|error| error.at(format!("{}:1", path.display())))?;
    mend_end(&mut file, &mut bytes, &path).map_err(trouble)?;
    let length = bytes.len() as u64;
    let projection = project(&Arc::new(bytes), &path);
    Ok(Log::resume(id, path, file, length, projection))
}

fn check_format(bytes: &[u8]) -> Result<()> {
    let first = bytes.split(|byte| *byte == b'\n').next().unwrap_or_default();
    let start =
        serde_json::from_slice::<Event>(first).ok().and_then(|event| event.get::<SessionStart>());
    match start.map(|start| start.format) {
        Some(..=FORMAT) => Ok(()),
        Some(newer) => Err(Error::failed(format!(
            "this log has format {newer}, and this version reads up to {FORMAT}"
        ))
        .remedy("update harness")),
        None => Err(Error::failed("this log does not begin with a `session/start` event")
            .remedy("start a new session")),
    }
}

/// Ends an event that lacks only its newline, and sets a torn one aside.
fn mend_end(file: &mut File, bytes: &mut Vec<u8>, path: &Path) -> io::Result<()> {
    let whole = memchr::memrchr(b'\n', bytes).map_or(0, |at| at + 1);
    if whole == bytes.len() {
        return Ok(());
    }
    bytes.push(b'\n');
    if Fields::read(&bytes[whole..]).is_some() {
        return file.write_all(b"\n");
    }
    let aside = path.with_extension("torn");
    OpenOptions::new()
        .append(true)
        .create(true)
        .mode(0o600)
        .open(&aside)?
        .write_all(&bytes[whole..])?;
    tracing::warn!("the session log's last line was incomplete, and is now in {}", aside.display());
    bytes.truncate(whole);
    file.set_len(whole as u64)
}

/// Messages stay in the one buffer that the file was read into.
fn project(bytes: &Arc<Vec<u8>>, path: &Path) -> Projection {
    let blob = |part: &[u8]| {
        let start = part.as_ptr().addr() - bytes.as_ptr().addr();
        Blob::new(Slice(bytes.clone(), start..start + part.len()))
    };
    let mut projection = Projection::default();
    let mut latest = std::collections::HashMap::new();
    let mut damaged = Vec::new();
    let mut start = 0;
    for (number, end) in (1usize..).zip(memchr::memchr_iter(b'\n', bytes)) {
        let line = &bytes[std::mem::replace(&mut start, end + 1)..end];
        match Fields::read(line) {
            Some((seq, fields)) => {
                let message = fields.message.map(|message| blob(message.get().as_bytes()));
                projection.apply(seq, message, fields.tokens.unwrap_or(0), fields.replaces);
                latest.insert(fields.kind, line);
            }
            None if line.trim_ascii().is_empty() => {}
            None => damaged.push(number),
        }
    }
    if let Some(first) = damaged.first() {
        tracing::warn!(
            "skipping {} unreadable lines of the session log\n  at {}:{first}",
            damaged.len(),
            path.display()
        );
    }
    projection.latest = latest.into_iter().map(|(kind, line)| (kind.into(), blob(line))).collect();
    projection
}

struct Slice(Arc<Vec<u8>>, Range<usize>);

impl AsRef<[u8]> for Slice {
    fn as_ref(&self) -> &[u8] {
        &self.0[self.1.clone()]
    }
}
