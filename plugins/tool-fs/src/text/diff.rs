//! What differs between two texts.

use std::fmt::Write;
use std::ops::Range;
use std::time::Duration;

use similar::{DiffTag, TextDiff};

use crate::words::clip;

/// After this a diff gets coarser, and is still right.
const PATIENCE: Duration = Duration::from_millis(500);
/// What a unified diff calls a file that is not there.
const NO_FILE: &str = "/dev/null";

/// Where a diff, and each of its lines, is cut.
#[derive(Clone, Copy)]
pub struct Limits {
    pub bytes: usize,
    pub line_bytes: usize,
}

/// A diff for people to look at. The counts are of the whole, even if the text is cut.
pub struct Unified {
    /// A last line of `…` says that it was cut short.
    pub text: String,
    pub added: usize,
    pub removed: usize,
}

/// The byte ranges of `old` that give way, in order, each with the range of `new` that follows.
pub fn changes(old: &str, new: &str) -> Vec<(Range<usize>, Range<usize>)> {
    let [old_lines, new_lines] =
        [old, new].map(|text| text.split_inclusive('\n').collect::<Vec<_>>());
    let diff = TextDiff::configure().timeout(PATIENCE).diff_slices(&old_lines, &new_lines);
    let (mut changes, mut old_at, mut new_at) = (Vec::new(), 0, 0);
    for step in diff.ops() {
        let (from, to) = (&old_lines[step.old_range()], &new_lines[step.new_range()]);
        // Lines that are rewritten one for one each keep their own end.
        let group = if from.len() == to.len() { 1 } else { from.len().max(to.len()) };
        let length = |lines: &[&str], first| -> usize {
            lines.iter().skip(first).take(group).map(|line| line.len()).sum()
        };
        for first in (0..from.len().max(to.len())).step_by(group) {
            let (from, to) =
                (old_at..old_at + length(from, first), new_at..new_at + length(to, first));
            (old_at, new_at) = (from.end, to.end);
            if step.tag() != DiffTag::Equal {
                let (start, end) = shared_ends(&old[from.clone()], &new[to.clone()]);
                changes.push((from.start + start..from.end - end, to.start + start..to.end - end));
            }
        }
    }
    changes
}

/// How many bytes two texts share at the start, and then at the end.
fn shared_ends(a: &str, b: &str) -> (usize, usize) {
    let same = |(a, b): (char, char)| (a == b).then_some(a.len_utf8());
    let start: usize = a.chars().zip(b.chars()).map_while(same).sum();
    (start, a[start..].chars().rev().zip(b[start..].chars().rev()).map_while(same).sum())
}

/// `None` stands for no file.
pub fn unified(path: &str, old: Option<&str>, new: Option<&str>, limits: Limits) -> Unified {
    let [from, to] = [old, new].map(|text| text.map_or(NO_FILE, |_| path));
    let (old, new) = (old.unwrap_or_default(), new.unwrap_or_default());
    let diff = TextDiff::configure().timeout(PATIENCE).diff_lines(old, new);
    let changed = || diff.ops().iter().filter(|step| step.tag() != DiffTag::Equal);
    let mut text = format!("--- {from}\n+++ {to}\n");
    'hunks: for hunk in diff.unified_diff().iter_hunks() {
        let _ = writeln!(text, "{}", hunk.header());
        for change in hunk.iter_changes() {
            if text.len() > limits.bytes {
                text.push_str("…\n");
                break 'hunks;
            }
            let line = change.value().trim_end_matches(['\r', '\n']);
            let cut = if line.len() > limits.line_bytes { "…" } else { "" };
            let _ = writeln!(text, "{}{}{cut}", change.tag(), clip(line, limits.line_bytes));
            if change.missing_newline() {
                text.push_str("\\ No newline at end of file\n");
            }
        }
    }
    Unified {
        text,
        added: changed().map(|step| step.new_range().len()).sum(),
        removed: changed().map(|step| step.old_range().len()).sum(),
    }
}
