use fastrand::Rng;
use harness_styled::{Line, Style};

/// Characters that have broken terminals or slicing.
#[rustfmt::skip]
pub const AWKWARD: &[&str] = &[
    "漢", "字。", "é", "e\u{301}", "🙂", "👩‍💻", "❤️", "🇫🇷", "\u{200b}", "\u{202e}", "\u{e0041}", "\u{a0}",
    "\u{3000}", "\u{85}", "\u{9b}", "\x1b[31m", "\x1b]0;x\x07", "\0", "\x0b", "\x0c", "\r", "\r\n", "\t",
];

pub fn texts(lines: &[Line]) -> Vec<String> {
    lines.iter().map(Line::text).collect()
}

/// The text of each span in exactly `style`.
pub fn styled(lines: &[Line], style: Style) -> Vec<&str> {
    let spans = lines.iter().flat_map(Line::spans).filter(|span| span.style == style);
    spans.map(|span| span.text.as_str()).collect()
}

/// Up to `most` of the `pieces`, with a numbered word in place of each `W`.
pub fn soup(random: &mut Rng, pieces: &[&str], most: usize) -> String {
    let piece = |index| random.choice(pieces).unwrap().replace('W', &format!("w{index}z"));
    (0..most).map(piece).collect()
}

pub fn assert_harmless(lines: &[Line]) {
    for text in texts(lines) {
        assert!(!text.contains(|c: char| c.is_control() || c == '\u{202e}'), "{text:?}");
    }
}

/// Only a wide character on a screen of one column cannot fit.
pub fn assert_fit(lines: &[Line], width: usize, source: &str) {
    for line in lines {
        assert!(line.width() <= width.max(2), "{:?} in {width} from {source:?}", line.text());
    }
}
