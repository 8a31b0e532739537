//! The lines of private keys. Each line gets its own mask, so that line numbers stay true and any
//! page of a key has the masks that the whole has.

use std::ops::Range;

use harness_masks::looks::is_random;
use harness_masks::touches_cut;

use super::{leading, trailing};

/// The widths at which PEM and OpenSSH wrap a key.
const WIDTHS: [usize; 2] = [64, 70];
/// A shorter line may be a word.
const LONG: usize = 16;
/// How many lines, such as `Proc-Type`, may lie between a `BEGIN` and its body.
const MAX_HEADER_LINES: usize = 6;

#[derive(Clone, Copy, PartialEq)]
enum Armor {
    Private,
    Public,
}

/// Encoded lines that follow each other.
struct Run<'a> {
    text: &'a [u8],
    lines: Vec<Range<usize>>,
    opening: Option<Armor>,
    /// Take certificates and the like too.
    takes_all: bool,
    found: Vec<Range<usize>>,
}

/// With neither its `BEGIN` nor its `END` in sight, a block of the right width counts as private.
pub fn find(text: &str, takes_all: bool) -> Vec<Range<usize>> {
    let bytes = text.as_bytes();
    let mut run =
        Run { text: bytes, lines: Vec::new(), opening: None, takes_all, found: Vec::new() };
    let mut dashes = memchr::memmem::find_iter(bytes, "----").peekable();
    let mut header_lines = 0;
    for line in lines(bytes) {
        let has_dashes = std::iter::from_fn(|| dashes.next_if(|at| *at < line.end)).count() > 0;
        let words = &text[line.clone()];
        if has_dashes && (words.contains("-BEGIN ") || words.contains("-END ")) {
            let armor = if words.contains("PRIVATE KEY") { Armor::Private } else { Armor::Public };
            let (begin, end) = (words.rfind("-BEGIN "), words.rfind("-END "));
            run.close(end.map(|_| armor).filter(|_| begin.is_none()));
            (run.opening, header_lines) = ((begin > end).then_some(armor), 0);
            if armor == Armor::Private {
                run.found.extend(unwrapped(bytes, line));
            }
        } else if let Some(body) = body(bytes, line) {
            run.lines.push(body);
        } else if run.has_long_line() {
            // What is left of a string's quotes and commas does not end a block.
            if words.bytes().any(|it| it.is_ascii_alphabetic()) {
                run.close(None);
            }
        } else {
            run.lines.clear();
            header_lines += 1;
            run.opening = run.opening.filter(|_| header_lines <= MAX_HEADER_LINES);
        }
    }
    run.close(None);
    run.found
}

impl Run<'_> {
    fn has_long_line(&self) -> bool {
        self.lines.iter().rev().take(4).any(|line| line.len() >= LONG) || self.lines.len() > 4
    }

    fn close(&mut self, closing: Option<Armor>) {
        let (text, ends) = (self.text, [self.opening.take(), closing]);
        let looks_encoded = |line: &Range<usize>| {
            let line = &text[line.clone()];
            let has = |test: fn(&u8) -> bool| line.iter().any(test);
            has(u8::is_ascii_lowercase) && has(u8::is_ascii_uppercase) && is_random(line)
        };
        let is_padded = |line: &Range<usize>| line.len() > 2 && text[line.end - 1] == b'=';
        // A page can begin at a key's last line, which is shorter than the others.
        let opens_page = |line: &Range<usize>| {
            let number = text[..line.start].strip_suffix(b"\t").filter(|it| *it != b"1");
            line.len().is_multiple_of(4)
                && number.is_some_and(|it| it.iter().all(u8::is_ascii_digit))
        };
        let fits = |it: &Range<usize>| {
            WIDTHS.contains(&it.len()) || it.len() < WIDTHS[1] && opens_page(it)
        };
        let is_private = if ends.contains(&Some(Armor::Private)) {
            self.lines.iter().any(|it| it.len() >= 2 * LONG || looks_encoded(it) || is_padded(it))
        } else {
            (self.takes_all || ends == [None, None])
                && self.lines.iter().any(|it| (self.takes_all || fits(it)) && looks_encoded(it))
        };
        let last = self.lines.last().cloned().filter(|_| closing.is_some());
        let is_part = |line: &Range<usize>| {
            line.len() >= LONG
                || is_padded(line)
                || Some(line) == last.as_ref()
                || touches_cut(text, line)
        };
        self.found.extend(self.lines.drain(..).filter(|line| is_private && is_part(line)));
    }
}

/// Also the lines inside a string, which end in `\n` as an escape.
fn lines(bytes: &[u8]) -> impl Iterator<Item = Range<usize>> {
    let ends =
        memchr::memchr3_iter(b'\n', b'\r', b'\\', bytes).filter_map(|at| match &bytes[at..] {
            [b'\\', b'n' | b'r', ..] => Some(at..at + 2),
            [b'\\', ..] => None,
            _ => Some(at..at + 1),
        });
    let ends = ends.chain(std::iter::once(bytes.len()..bytes.len()));
    let lines = ends.scan(0, |start, end| Some(std::mem::replace(start, end.end)..end.start));
    lines.filter(|line| !line.is_empty())
}

fn is_base64(byte: u8) -> bool {
    byte.is_ascii_alphanumeric() || matches!(byte, b'+' | b'/' | b'=')
}

/// The encoded text of a line that has nothing else but a listing's prefix, quotes and indentation.
fn body(bytes: &[u8], line: Range<usize>) -> Option<Range<usize>> {
    let words = &bytes[line.clone()];
    let words = words.strip_suffix(b" +").unwrap_or(words);
    let end = words.len() - trailing(words, |it| b" \t\"',;\\".contains(&it));
    let mut start = end - trailing(&words[..end], is_base64);
    if start == end {
        return None;
    }
    // The sign of an added line in a diff.
    if words[start] == b'+' && (WIDTHS.contains(&(end - start - 1)) || (end - start) % 4 == 1) {
        start += 1;
    }
    let lead = &words[..start];
    let is_listing = match &lead[..lead.len() - trailing(lead, |it| b" \t\"'+#>".contains(&it))] {
        [] | [b'-'] | [.., b'/', b'/'] => true,
        bare if bare.ends_with("…".as_bytes()) || bare.ends_with(b" ...]") => true,
        [rest @ .., mark @ (b':' | b'-' | b'|')] => {
            let digits = trailing(rest, |it| it.is_ascii_digit() || it == b' ');
            let before = rest[..rest.len() - digits].last();
            digits > 0 && before.is_none_or(|it| it == mark) || lead.ends_with(b":")
        }
        bare => bare.iter().all(|it| it.is_ascii_digit() || *it == b' '),
    };
    // A listing's number alone is an empty line.
    let is_number = words[start..end].iter().all(u8::is_ascii_digit);
    (is_listing && !is_number).then_some(line.start + start..line.start + end)
}

/// The body of a key whose line ends were lost, as by `echo $KEY`.
fn unwrapped(bytes: &[u8], line: Range<usize>) -> Vec<Range<usize>> {
    let (mut found, mut at): (Vec<Range<usize>>, _) = (Vec::new(), line.start);
    while at < line.end {
        let word = at..at + leading(&bytes[at..line.end], is_base64);
        let goes_on =
            found.last().is_some_and(|last| last.end + 1 == at && bytes[last.end] == b' ');
        at = word.end + 1;
        if word.len() >= 3 * LONG || goes_on && !word.is_empty() {
            found.push(word);
        }
    }
    found
}
