//! Marks what changed within a line.

use similar::{Algorithm, DiffTag, capture_diff_slices};
use unicode_segmentation::UnicodeSegmentation;

use crate::line::{Line, Style};
use crate::verbatim::{odd_spaces_revealed, verbatim};

/// Comparing is quadratic, so a longer stretch counts as changed throughout.
const MAX_COMPARED_WORDS: usize = 200;

/// `text` with the words that `partner` lacks marked, and with odd white space made visible.
pub fn marked(text: &str, partner: Option<&str>, style: Style) -> Line {
    let words = words(text);
    let changes = partner.and_then(|partner| changes(&words, &self::words(partner)));
    let trailing = words.iter().rposition(|word| !word.trim().is_empty()).map_or(0, |at| at + 1);
    let mut pieces: Vec<(String, Style)> = Vec::new();
    for (index, word) in words.iter().enumerate() {
        let is_changed = changes.as_ref().is_some_and(|changes| changes[index]);
        let style = if is_changed { style.and(Style::REVERSED) } else { style };
        if pieces.last().is_none_or(|(_, last)| *last != style) {
            pieces.push((String::new(), style));
        }
        let Some((piece, _)) = pieces.last_mut() else { continue };
        match *word {
            " " if index >= trailing => piece.push('·'),
            "\t" if index >= trailing || is_changed => piece.push_str("→\t"),
            _ => piece.push_str(&odd_spaces_revealed(word)),
        }
    }
    verbatim(pieces.iter().map(|(piece, style)| (piece.as_str(), *style)))
}

/// Names and numbers, and every other grapheme by itself.
fn words(text: &str) -> Vec<&str> {
    let is_name = |text: &str| text.starts_with(|c: char| c.is_alphanumeric() || c == '_');
    let (mut words, mut start) = (Vec::new(), 0);
    for (at, grapheme) in text.grapheme_indices(true).skip(1) {
        if !(is_name(grapheme) && is_name(&text[start..])) {
            words.push(&text[start..at]);
            start = at;
        }
    }
    words.push(&text[start..]);
    words
}

/// Which of `words` changed, unless so many did that marks would not help.
fn changes(words: &[&str], others: &[&str]) -> Option<Vec<bool>> {
    let start = words.iter().zip(others).take_while(|(a, b)| a == b).count();
    let ends = words[start..].iter().rev().zip(others[start..].iter().rev());
    let end = ends.take_while(|(a, b)| a == b).count();
    let (ours, theirs) = (&words[start..words.len() - end], &others[start..others.len() - end]);
    let mut changes = vec![false; words.len()];
    let middle = &mut changes[start..start + ours.len()];
    middle.fill(true);
    if ours.len().max(theirs.len()) <= MAX_COMPARED_WORDS {
        let steps = capture_diff_slices(Algorithm::Myers, ours, theirs);
        for step in steps.iter().filter(|step| step.tag() == DiffTag::Equal) {
            middle[step.old_range()].fill(false);
        }
    }
    let ink = |word: &&str| word.trim().len();
    let kept = words.iter().zip(&changes).filter(|(_, is_changed)| !**is_changed);
    let kept: usize = kept.map(|(word, _)| ink(word)).sum();
    (kept * 5 >= words.iter().chain(others).map(ink).sum()).then_some(changes)
}
