//! Copies a log. It takes no lock: a log only grows, and only whole events are copied.

use std::fs::{self, DirBuilder, File, OpenOptions};
use std::io::{self, BufRead, BufReader, BufWriter, Write};
use std::os::unix::fs::{DirBuilderExt, OpenOptionsExt};
use std::path::Path;

use harness_sdk::prelude::*;
use harness_seams::session::events::{SessionStart, TurnStart};
use harness_seams::session::{Event, EventData};

use crate::family;
use crate::line::{FORMAT, Line, check_format, salvage};
use crate::shelf::Found;
use crate::summary::Head;

const REWIND_BEGIN: &str = "rewind/begin";
const REWIND_END: &str = "rewind/end";

/// The copy's id. It is kept beside its parent, and appears whole or not at all.
pub fn fork(parent: &Found, last_turn: Option<u64>) -> Result<String> {
    let id = uuid::Uuid::now_v7().to_string();
    let path = family::path(family::home(&parent.path), &id);
    let draft = path.with_extension("draft");
    let venue = Head::read(&parent.path).and_then(|head| head.venue).unwrap_or_default();
    let start = SessionStart::new(FORMAT, &id, &venue.workspace).parent(&parent.id);
    let start = Line::new(&venue.event(&start)?, 1, true)?;
    let copied = copy(&parent.path, &draft, &start.json, last_turn)
        .and_then(|()| Ok(fs::rename(&draft, &path)?));
    copied.map(|()| id).map_err(|error| {
        let _ = fs::remove_file(&draft);
        error.context(format!("cannot fork session {}", parent.id))
    })
}

fn copy(from: &Path, to: &Path, start: &[u8], last_turn: Option<u64>) -> Result<()> {
    let mut reader = BufReader::with_capacity(1 << 16, File::open(from)?);
    check_format(reader.fill_buf()?, from)?;
    let mut out = BufWriter::with_capacity(1 << 16, create(to)?);
    out.write_all(&[start, b"\n"].concat())?;
    let mut turns = 0;
    // A rewind's events, until its last shows whether it belongs in the copy.
    let mut held = Vec::new();
    'lines: for line in reader.split(b'\n') {
        for (_, fields, json) in salvage(&line?) {
            if fields.kind == TurnStart::TYPE {
                let event = serde_json::from_slice::<Event>(json).ok();
                turns = event.and_then(|event| event.get::<TurnStart>()).map_or(turns, |s| s.turn);
                if last_turn.is_some_and(|last| turns > last) {
                    break 'lines;
                }
            }
            // A rewind that follows the turn would take it out of the copy.
            if fields.restores.is_some() && last_turn == Some(turns) {
                held.clear();
                break 'lines;
            }
            if fields.kind == REWIND_BEGIN || fields.kind == REWIND_END {
                out.write_all(&std::mem::take(&mut held))?;
            }
            if !held.is_empty() || fields.kind == REWIND_BEGIN && last_turn == Some(turns) {
                held.extend([json, b"\n"].concat());
            } else if fields.kind != SessionStart::TYPE {
                out.write_all(json)?;
                out.write_all(b"\n")?;
            }
        }
    }
    if let Some(last) = last_turn.filter(|last| *last > turns) {
        return Err(Error::config(format!("it has no turn {last}; its last is {turns}"))
            .remedy("`harness sessions show` numbers the turns"));
    }
    out.write_all(&held)?;
    out.flush()?;
    Ok(out.get_ref().sync_data()?)
}

/// Makes a file, and its folders, that only its owner can read.
pub fn create(path: &Path) -> io::Result<File> {
    DirBuilder::new().recursive(true).mode(0o700).create(path.parent().unwrap_or(path))?;
    OpenOptions::new().read(true).append(true).create_new(true).mode(0o600).open(path)
}
