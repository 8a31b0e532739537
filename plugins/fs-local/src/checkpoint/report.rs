//! Puts differences into a reply: a list of paths, and a unified diff.

use std::path::Path;
use std::time::Duration;

use harness_sdk::prelude::*;
use harness_seams::fs::snapshots::{Change, Changed, Comparison, Excepted};
use similar::TextDiff;

use super::cut;
use super::store::Store;
use super::tree::{Gap, Kind, Node, Pair};
use crate::place::text;

/// After this long the lines of a file are matched less well.
const PATIENCE: Duration = Duration::from_millis(200);
const CUT: &str = "The diff is cut short here.\n";

pub fn comparison<'a>(
    store: &Store,
    pairs: impl Iterator<Item = (&'a Path, Pair)>,
    patch_bytes: u64,
) -> Result<Comparison> {
    let (mut report, room) =
        (Comparison::new(), usize::try_from(patch_bytes).unwrap_or(usize::MAX));
    for (path, pair) in pairs.filter(|(_, pair)| pair.old != pair.new) {
        let name = shown(path, pair.new.or(pair.old));
        match (pair.gap(), pair.old, pair.new) {
            (Some(Gap::Hidden), ..) => {}
            (Some(gap), ..) => report.unrecorded.push(Excepted::new(name, gap.reason())),
            (_, None, _) => report.changed.push(Changed::new(name, Change::Added)),
            (_, _, None) => report.changed.push(Changed::new(name, Change::Removed)),
            _ => report.changed.push(Changed::new(name, Change::Modified)),
        }
        if pair.gap().is_none() && room > 0 && report.patch.len() <= room {
            report.patch += &patch(store, path, pair)?;
        }
    }
    if report.patch.len() > room {
        let kept = &report.patch[..report.patch.floor_char_boundary(room)];
        report.patch.truncate(kept.rfind('\n').map_or(0, |at| at + 1));
        report.patch += CUT;
    }
    report.more = cut(&mut report.changed);
    cut(&mut report.unrecorded);
    Ok(report)
}

pub fn shown(path: &Path, node: Option<Node>) -> String {
    text(path) + if node.is_some_and(|node| node.kind == Kind::Folder) { "/" } else { "" }
}

/// In git's form, which has nothing to say of a folder.
fn patch(store: &Store, path: &Path, pair: Pair) -> Result<String> {
    let [old, new] = [pair.old, pair.new].map(|node| node.filter(|it| it.kind != Kind::Folder));
    let name = text(path).replace(char::is_control, "\u{fffd}");
    let mode = |node: Node| {
        u32::from(node.mode) | if node.kind == Kind::Link { 0o120_000 } else { 0o100_000 }
    };
    let modes = match (old.map(mode), new.map(mode)) {
        (None, None) => return Ok(String::new()),
        (None, Some(new)) => format!("new file mode {new:o}\n"),
        (Some(old), None) => format!("deleted file mode {old:o}\n"),
        (Some(old), Some(new)) if old != new => format!("old mode {old:o}\nnew mode {new:o}\n"),
        _ => String::new(),
    };
    let [from, to] = [(old, "a"), (new, "b")]
        .map(|(node, side)| node.map_or("/dev/null".into(), |_| format!("{side}/{name}")));
    let [old, new] = [old, new].map(|it| it.map_or(Ok(Vec::new()), |it| store.read(&it.hash)));
    let (old, new) = (old?, new?);
    let body = if old == new {
        String::new()
    } else if old.contains(&0) || new.contains(&0) {
        format!("Binary files {from} and {to} differ\n")
    } else {
        let (old, new) = (String::from_utf8_lossy(&old), String::from_utf8_lossy(&new));
        let lines = TextDiff::configure().timeout(PATIENCE).diff_lines(&*old, &*new);
        lines.unified_diff().header(&from, &to).to_string()
    };
    Ok(format!("diff --git a/{name} b/{name}\n{modes}{body}"))
}
