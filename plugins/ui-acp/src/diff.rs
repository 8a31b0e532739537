//! A unified diff as the protocol's pairs of old and new text, one for each hunk.

use std::iter::Peekable;
use std::path::{Path, PathBuf};

use agent_client_protocol::v1::schema::{Diff, ToolCallContent, ToolCallLocation};
use harness_sdk::prelude::*;
use harness_seams::scope::{DATA, DATA_VARIABLE, HOME, ScopeExt};

use crate::markdown::fenced;

const NO_FILE: &str = "/dev/null";

#[derive(Default)]
pub struct Changes {
    pub content: Vec<ToolCallContent>,
    /// Where each hunk's first change is.
    pub locations: Vec<ToolCallLocation>,
}

#[derive(Default)]
struct Hunk {
    old: String,
    new: String,
    first_change: Option<u32>,
    is_whole: bool,
}

/// `real` is the file's path, if the diff is of one file. What is no diff is shown as it is.
pub fn read(patch: &str, real: Option<&str>, scope: &Scope) -> Changes {
    let (mut lines, mut files) = (patch.split_terminator('\n').peekable(), Vec::new());
    let mut is_cut = false;
    while let Some(line) = lines.next() {
        if let Some(from) = line.strip_prefix("--- ")
            && let Some(to) = lines.next_if(|line| line.starts_with("+++ "))
        {
            let name = if to[4..] == *NO_FILE { from } else { &to[4..] };
            files.push((name, from != NO_FILE, Vec::new()));
        } else if let Some((.., hunks)) = files.last_mut() {
            let hunk = Hunk::read(line, &mut lines);
            is_cut |= line == "…" || hunk.as_ref().is_some_and(|hunk| !hunk.is_whole);
            hunks.extend(hunk);
        }
    }
    let (mut changes, real) = (Changes::default(), real.filter(|_| files.len() == 1));
    for (name, existed, hunks) in files {
        let path = absolute(real.unwrap_or(name), scope);
        for Hunk { old, new, first_change, .. } in hunks {
            changes.content.push(Diff::new(&path, new).old_text(existed.then_some(old)).into());
            changes.locations.push(ToolCallLocation::new(&path).line(first_change));
        }
    }
    if changes.content.is_empty() && !patch.is_empty() {
        changes.content.push(fenced("diff", patch).into());
    } else if is_cut {
        changes.content.push("The change goes on; only its start is shown.".into());
    }
    changes
}

impl Hunk {
    /// Its header says how many lines it has, so one of them may look like a header itself.
    fn read<'a>(header: &str, lines: &mut Peekable<impl Iterator<Item = &'a str>>) -> Option<Self> {
        let mut ranges = header.strip_prefix("@@ -")?.split(' ');
        let (_, mut old_left) = range(ranges.next()?)?;
        let (mut number, mut new_left) = range(ranges.next()?.strip_prefix('+')?)?;
        let mut hunk = Self::default();
        while old_left + new_left > 0
            && let Some(line) = lines.next_if(|line| line.starts_with([' ', '-', '+']))
        {
            let end =
                if lines.next_if(|line| line.starts_with('\\')).is_some() { "" } else { "\n" };
            let (mark, text) = line.split_at(1);
            if mark != " " {
                hunk.first_change.get_or_insert(number.max(1));
            }
            if mark != "+" {
                hunk.old.extend([text, end]);
                old_left = old_left.saturating_sub(1);
            }
            if mark != "-" {
                hunk.new.extend([text, end]);
                (new_left, number) = (new_left.saturating_sub(1), number.saturating_add(1));
            }
        }
        hunk.is_whole = old_left + new_left == 0;
        Some(hunk)
    }
}

/// The first line's number, and how many there are.
fn range(text: &str) -> Option<(u32, u64)> {
    let (start, length) = text.split_once(',').unwrap_or((text, "1"));
    Some((start.parse().ok()?, length.parse::<u32>().ok()?.into()))
}

/// A path as the file tools take it.
pub fn absolute(path: &str, scope: &Scope) -> PathBuf {
    let below = |prefix: &str, label: &str| {
        Some(Path::new(scope.labels.get(label)?).join(Path::new(path).strip_prefix(prefix).ok()?))
    };
    let special = below("~", HOME).or_else(|| below(&format!("${DATA_VARIABLE}"), DATA));
    let path = special.unwrap_or_else(|| Path::new(scope.workspace().unwrap_or("/")).join(path));
    path.components().collect()
}
