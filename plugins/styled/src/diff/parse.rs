//! Reads a unified diff. What it does not understand, it keeps as a note.

use std::ops::Range;

const NO_FILE: &str = "/dev/null";

#[derive(Clone, Copy)]
pub enum Sign {
    Kept,
    Removed,
    Added,
}

pub enum Entry<'a> {
    File(String),
    /// A jump to another place, and its heading.
    Hunk(&'a str),
    Text {
        sign: Sign,
        number: Option<usize>,
        text: &'a str,
    },
    Note(&'a str),
}

/// The numbers of the lines that a hunk has yet to give. Only they tell a removed `-- x` from a
/// file's header.
#[derive(Default)]
struct Hunk {
    old: Range<usize>,
    new: Range<usize>,
}

impl Hunk {
    fn parse(line: &str) -> Option<(Self, &str)> {
        let (ranges, heading) = line.strip_prefix("@@ -")?.split_once(" @@")?;
        let (old, new) = ranges.split_once(" +")?;
        let range = |text: &str| {
            let (start, count) = text.split_once(',').unwrap_or((text, "1"));
            let start: usize = start.parse().ok()?;
            Some(start..start.checked_add(count.parse().ok()?)?)
        };
        Some((Self { old: range(old)?, new: range(new)? }, heading.trim_start_matches(' ')))
    }

    fn take<'a>(&mut self, line: &'a str) -> Option<Entry<'a>> {
        let (sign, text) = signed(line)?;
        let number = match sign {
            Sign::Removed => self.old.next(),
            Sign::Added => self.new.next(),
            Sign::Kept => self.old.next().and(self.new.next()),
        };
        let is_inside = number.is_some() || !self.old.is_empty() || !self.new.is_empty();
        is_inside.then_some(Entry::Text { sign, number, text })
    }
}

pub fn entries(unified: &str) -> Vec<Entry<'_>> {
    let mut lines = unified.split_terminator('\n').peekable();
    let (mut entries, mut hunk) = (Vec::new(), Hunk::default());
    // The file that git's header has named, until its first hunk, and the entry that names it.
    let mut announced: Option<(&str, usize)> = None;
    let mut has_text = false;
    while let Some(line) = lines.next() {
        if let Some(entry) = hunk.take(line) {
            entries.push(entry);
            has_text = true;
            continue;
        }
        if !line.starts_with('\\') {
            hunk = Hunk::default();
        }
        if let Some((next, heading)) = Hunk::parse(line) {
            (hunk, announced) = (next, None);
            entries.extend((has_text || !heading.is_empty()).then_some(Entry::Hunk(heading)));
        } else if let Some(paths) = line.strip_prefix("diff --git ") {
            (announced, has_text) = (Some((paths, entries.len())), false);
            entries.push(Entry::File(same_path(paths).unwrap_or(paths).into()));
        } else if let Some(old) = line.strip_prefix("--- ")
            && let Some(new) = lines.next_if(|next| next.starts_with("+++ "))
        {
            let (old, new) = (old.trim_end_matches('\t'), new[4..].trim_end_matches('\t'));
            let file = Entry::File(title(old, new));
            match announced.take() {
                Some((paths, index)) if agrees(paths, old, new) => entries[index] = file,
                _ => entries.push(file),
            }
            has_text = false;
        } else if announced.is_none() || !is_index(line) {
            entries.push(match signed(line) {
                Some((sign, text)) => Entry::Text { sign, number: None, text },
                None => Entry::Note(line),
            });
        }
    }
    entries
}

fn signed(line: &str) -> Option<(Sign, &str)> {
    match line.split_at_checked(1) {
        Some((" ", text)) => Some((Sign::Kept, text)),
        Some(("-", text)) => Some((Sign::Removed, text)),
        Some(("+", text)) => Some((Sign::Added, text)),
        _ => line.is_empty().then_some((Sign::Kept, "")),
    }
}

/// `x`, of `a/x b/x`.
fn same_path(paths: &str) -> Option<&str> {
    let (old, new) = paths.split_at_checked(paths.len() / 2)?;
    old.strip_prefix("a/").filter(|&old| new.strip_prefix(" b/") == Some(old))
}

/// Whether git's header names no other file than the two lines under it.
fn agrees(paths: &str, old: &str, new: &str) -> bool {
    match (old, new) {
        (NO_FILE, path) | (path, NO_FILE) => {
            same_path(paths).is_some_and(|p| path.get(2..) == Some(p))
        }
        _ => paths == format!("{old} {new}"),
    }
}

fn title(old: &str, new: &str) -> String {
    let (old, new) = match (old.strip_prefix("a/"), new.strip_prefix("b/")) {
        (Some(old), Some(new)) => (old, new),
        (Some(old), None) if new == NO_FILE => (old, new),
        (None, Some(new)) if old == NO_FILE => (old, new),
        _ => (old, new),
    };
    match (old, new) {
        _ if old == new => new.into(),
        (NO_FILE, _) => format!("{new} (new)"),
        (_, NO_FILE) => format!("{old} (deleted)"),
        _ => format!("{old} → {new}"),
    }
}

/// Git's line of hashes, unless it tells of something other than an ordinary file.
fn is_index(line: &str) -> bool {
    let line = line.strip_suffix(" 100644").unwrap_or(line);
    let is_hashes = |text: &str| text.bytes().all(|byte| byte.is_ascii_hexdigit() || byte == b'.');
    line.strip_prefix("index ").is_some_and(|hashes| hashes.contains("..") && is_hashes(hashes))
}
