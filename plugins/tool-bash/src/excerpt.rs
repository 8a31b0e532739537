//! Chooses the part of an output that the model sees.

use std::borrow::Cow;

use crate::capture::Capture;
use crate::plain::Plain;

/// The most bytes shown.
const BUDGET: usize = 16_000;
/// The head's share. The tail gets more, since that is where errors and summaries are.
const HEAD: usize = 6_000;
/// When not everything fits, a line keeps this many bytes at each end.
const LINE_EDGE: usize = 1_000;
/// Room for a note on what was left out.
const NOTE: usize = 60;

pub struct Excerpt {
    pub text: String,
    /// More than terminal formatting was left out.
    pub partial: bool,
}

impl Excerpt {
    pub fn of(capture: &Capture) -> Self {
        if capture.overflowed() {
            let head = Plain::of(without_torn_end(capture.head())).lines;
            let tail = Plain::of(without_torn_start(&capture.tail())).lines;
            let head = fit(head.iter(), HEAD);
            let tail = fit(tail.iter().rev(), BUDGET - NOTE - size(&head));
            return Self::join(head, Some("[... middle left out ...]".into()), tail);
        }
        let Plain { lines, had_binary } = Plain::of(&[capture.head(), &capture.tail()].concat());
        if size(&lines) <= BUDGET {
            return Self { text: lines.join("\n"), partial: had_binary };
        }
        let head = fit(lines.iter(), HEAD);
        let tail = fit(lines[head.len()..].iter().rev(), BUDGET - NOTE - size(&head));
        let (first, last) = (head.len() + 1, lines.len() - tail.len());
        let gap = (first <= last).then(|| format!("[... lines {first} to {last} left out ...]"));
        // The numbers would not be those of the stored file.
        let gap = gap.map(|gap| if had_binary { "[... middle left out ...]".into() } else { gap });
        Self::join(head, gap, tail)
    }

    fn join(
        head: Vec<Cow<'_, str>>,
        gap: Option<String>,
        reversed_tail: Vec<Cow<'_, str>>,
    ) -> Self {
        let lines =
            head.into_iter().chain(gap.map(Cow::from)).chain(reversed_tail.into_iter().rev());
        Self { text: lines.collect::<Vec<_>>().join("\n"), partial: true }
    }
}

fn size(lines: &[impl AsRef<str>]) -> usize {
    lines.iter().map(|line| line.as_ref().len() + 1).sum()
}

/// As many of `lines` as `room` holds, once long ones are shortened.
fn fit<'a>(lines: impl Iterator<Item = &'a String>, room: usize) -> Vec<Cow<'a, str>> {
    let mut used = 0;
    let fits = |line: &Cow<'_, str>| {
        used += line.len() + 1;
        used <= room
    };
    lines.map(|line| shorten(line)).take_while(fits).collect()
}

fn shorten(line: &str) -> Cow<'_, str> {
    if line.len() <= 2 * LINE_EDGE + NOTE {
        return line.into();
    }
    let start = &line[..line.floor_char_boundary(LINE_EDGE)];
    let end = &line[line.ceil_char_boundary(line.len() - LINE_EDGE)..];
    format!("{start}[... long line cut ...]{end}").into()
}

fn is_continuation(byte: &u8) -> bool {
    byte & 0xc0 == 0x80
}

/// Drops the last character, which may be incomplete, unless it is ASCII.
fn without_torn_end(bytes: &[u8]) -> &[u8] {
    let continuations = bytes.iter().rev().take(3).take_while(|byte| is_continuation(byte)).count();
    match &bytes[..bytes.len() - continuations] {
        [rest @ .., 0xc0..=0xff] => rest,
        _ => bytes,
    }
}

pub fn without_torn_start(bytes: &[u8]) -> &[u8] {
    &bytes[bytes.iter().take(3).take_while(|byte| is_continuation(byte)).count()..]
}

#[cfg(test)]
mod tests {
    use super::*;

    fn excerpt(output: impl Into<Vec<u8>>) -> Excerpt {
        let mut capture = Capture::default();
        capture.push(output.into().into());
        Excerpt::of(&capture)
    }

    #[test]
    fn what_fits_once_plain_is_shown_whole() {
        let line = "x".repeat(BUDGET - 1);
        assert_eq!(excerpt(line.clone()).text, line);
        let progress = excerpt("\x1b[32m 10%\r".repeat(10_000) + "100%\ndone\n");
        assert_eq!((progress.text.as_str(), progress.partial), ("100%\ndone", false));
    }

    #[test]
    fn the_gap_names_the_lines_left_out() {
        let text = excerpt((1..=9000).map(|n| format!("{n}\n")).collect::<String>()).text;
        let (head, rest) = text.split_once("\n[... lines ").unwrap();
        let (gap, tail) = rest.split_once(" left out ...]\n").unwrap();
        let number = |line: Option<&str>| line.unwrap().parse::<u32>().unwrap();
        let (before, after) = (number(head.lines().last()), number(tail.lines().next()));
        assert_eq!(gap, format!("{} to {}", before + 1, after - 1));
    }

    #[test]
    fn both_ends_survive_and_no_character_is_split() {
        for unit in ["x", "é", "漢", "🙂", "漢\n", "\x1b[1m🙂"] {
            for size in [17_000, 100_000, 262_140, 600_000] {
                for pad in ["", "a", "ab", "abc"] {
                    let body = unit.repeat(size / unit.len());
                    let Excerpt { text, .. } = excerpt(format!("first{pad}{body}{pad}last\n"));
                    assert!(text.starts_with("first") && text.ends_with("last"), "{unit} {size}");
                    assert!(text.len() <= BUDGET && !text.contains('\u{fffd}'), "{unit} {size}");
                }
            }
        }
    }

    #[test]
    fn any_bytes_give_bounded_plain_text() {
        let mut random = fastrand::Rng::with_seed(1);
        let alphabet = b"\x1b\x1b[]P;0Gm\r\n\x08\0\x07\x9b\xc2\xe6\xff abcdefghijkl";
        for _ in 0..60 {
            let size = 1 << random.u32(..20);
            let output = (0..size).map(|_| alphabet[random.usize(..alphabet.len())]);
            let text = excerpt(output.collect::<Vec<_>>()).text;
            assert!(text.len() <= BUDGET);
            assert!(!text.contains(|c: char| c.is_control() && c != '\n'));
        }
    }
}
