//! Text shown as it is, with nothing hidden.

use unicode_segmentation::UnicodeSegmentation;

use crate::line::{Line, Style, width};

const TAB_STOP: usize = 4;

/// One line for each line of a program's or file's text. Tabs reach tab stops, and escape
/// sequences and invisible characters are spelt out.
pub fn plain(text: &str, style: Style) -> Vec<Line> {
    text.lines().map(|line| verbatim([(line, style)])).collect()
}

/// One line from its pieces.
pub(crate) fn verbatim<'a>(pieces: impl IntoIterator<Item = (&'a str, Style)>) -> Line {
    let (mut line, mut column) = (Line::default(), 0);
    for (piece, style) in pieces {
        for (index, part) in piece.split('\t').enumerate() {
            let padding = if index == 0 { 0 } else { TAB_STOP - column % TAB_STOP };
            let shown = " ".repeat(padding) + &revealed(part);
            column += width(&shown);
            line.push(&shown, style);
        }
    }
    line
}

/// `text` with an escape in place of each character that would leave no mark.
pub(crate) fn revealed(text: &str) -> String {
    if text.bytes().all(|byte| matches!(byte, b' '..=b'~')) {
        return text.into();
    }
    let mut shown = String::with_capacity(text.len());
    for grapheme in text.graphemes(true) {
        let mut before = None;
        for character in grapheme.chars() {
            if character.is_control() || is_invisible(character) && !shapes(before, character) {
                shown.extend(character.escape_default());
            } else {
                shown.push(character);
            }
            before = Some(character);
        }
    }
    shown
}

/// `text` with an escape in place of each character that looks like a space but, to a shell or a
/// compiler, is none.
pub(crate) fn odd_spaces_revealed(text: &str) -> String {
    let mut shown = String::with_capacity(text.len());
    for character in text.chars() {
        if !character.is_ascii() && (character.is_whitespace() || character == '\u{2800}') {
            shown.extend(character.escape_default());
        } else {
            shown.push(character);
        }
    }
    shown
}

/// Unicode's default-ignorable characters, and its line and paragraph separators.
fn is_invisible(character: char) -> bool {
    matches!(
        u32::from(character),
        0xad | 0x34f | 0x61c | 0x115f | 0x1160 | 0x17b4 | 0x17b5 | 0x180b..=0x180f
            | 0x200b..=0x200f | 0x2028..=0x202e | 0x2060..=0x206f | 0x3164 | 0xfe00..=0xfe0f
            | 0xfeff | 0xffa0 | 0xfff0..=0xfffb | 0x1bca0..=0x1bca3 | 0x1d173..=0x1d17a
            | 0xe0000..=0xe0fff
    )
}

/// Whether `character` does its honest work: choosing or joining the forms of emoji and of
/// scripts that need it.
fn shapes(before: Option<char>, character: char) -> bool {
    let Some(before) = before.filter(|before| !before.is_ascii()) else { return false };
    match character {
        '\u{fe0e}' | '\u{fe0f}' => !is_invisible(before),
        '\u{200c}' | '\u{200d}' => before == '\u{fe0f}' || !is_invisible(before),
        _ => false,
    }
}
