//! Explains why a text is not in a file, and shows what is.

use std::fmt::Write;
use std::iter;
use std::ops::Range;

use super::document::Document;
use crate::words::clip;

const MAX_LINES: usize = 40;
const MAX_LINE_BYTES: usize = 400;
/// How much of a long line is shown before the place where the likeness starts.
const LEAD_BYTES: usize = 100;

/// The part of a file that comes nearest to a text that it lacks.
pub struct Nearest {
    /// How the two differ.
    pub cause: &'static str,
    /// That part, in numbered lines.
    pub excerpt: String,
}

/// `None` if nothing is like `wanted`, which is in the plain form.
pub fn find(document: &Document<'_>, wanted: &str) -> Option<Nearest> {
    let text = &document.plain;
    let unnumbered = without_numbers(wanted);
    let (cause, range) = match (ignoring_space(text, wanted), unnumbered) {
        (Some(range), _) => ("This differs only in whitespace", range),
        (None, Some(bare)) if let Some(range) = ignoring_space(text, &bare) => {
            ("It holds line numbers, which are not part of the file", range)
        }
        (None, bare) => {
            ("The nearest text is", most_alike(text, bare.as_deref().unwrap_or(wanted))?)
        }
    };
    Some(Nearest { cause, excerpt: excerpt(document, range) })
}

/// `text` without the numbers that a listing puts before each line, if any line has one.
fn without_numbers(text: &str) -> Option<String> {
    fn strip(line: &str) -> &str {
        let numbered = line.trim_start_matches(' ');
        let rest = numbered.trim_start_matches(|it: char| it.is_ascii_digit());
        let bare = rest.strip_prefix(['\t', ':', '|', '→', ' ']).or(rest.is_empty().then_some(""));
        bare.filter(|_| rest.len() < numbered.len()).unwrap_or(line)
    }
    let bare = text.split('\n').map(strip).collect::<Vec<_>>().join("\n");
    (bare != text).then_some(bare)
}

fn ignoring_space(text: &str, wanted: &str) -> Option<Range<usize>> {
    let squeeze = |text: &str| text.split_whitespace().collect::<String>();
    let wanted = Some(squeeze(wanted)).filter(|wanted| !wanted.is_empty())?;
    let start = squeeze(text).find(&wanted)?;
    let solid = text.char_indices().filter(|(_, character)| !character.is_whitespace());
    let mut offsets = solid.flat_map(|(at, character)| at..at + character.len_utf8());
    let first = offsets.nth(start)?;
    Some(first..offsets.take(wanted.len() - 1).last().unwrap_or(first) + 1)
}

/// The run of as many lines as `wanted` has that shares most three-byte pieces with it.
fn most_alike(text: &str, wanted: &str) -> Option<Range<usize>> {
    fn pieces(line: &str) -> impl Iterator<Item = usize> {
        let join = |piece: &[u8]| piece.iter().fold(0, |sum, byte| sum * 61 + usize::from(*byte));
        line.trim().as_bytes().windows(3).map(join)
    }
    let (mut is_wanted, mut wanted_count) = (vec![false; 1 << 20], 0);
    for piece in wanted.lines().flat_map(pieces) {
        is_wanted[piece] = true;
        wanted_count += 1;
    }
    let measure = |line: &str| {
        pieces(line)
            .fold((0, 0), |(shared, all), it| (shared + usize::from(is_wanted[it]), all + 1))
    };
    let height = wanted.lines().count();
    let mut leaving = iter::repeat_n("", height).chain(text.split_inclusive('\n'));
    let (mut window, mut shared, mut all) = (0..0, 0, 0);
    let (mut best, mut best_percent) = (None, 40);
    for (entering, leaving) in text.split_inclusive('\n').zip(&mut leaving) {
        let (gain, loss) = (measure(entering), measure(leaving));
        (shared, all) = (shared + gain.0 - loss.0, all + gain.1 - loss.1);
        window = window.start + leaving.len()..window.end + entering.len();
        let percent = 200 * shared.min(wanted_count) / (all + wanted_count).max(1);
        if percent > best_percent {
            (best, best_percent) = (Some(window.clone()), percent);
        }
    }
    best
}

fn excerpt(document: &Document<'_>, range: Range<usize>) -> String {
    let text = &document.plain;
    let line_start = text[..range.start].rfind('\n').map_or(0, |at| at + 1);
    let start = line_start.max(text.floor_char_boundary(range.start.saturating_sub(LEAD_BYTES)));
    let lines = text[start..].split_inclusive('\n').scan(start, |at, line| {
        Some((std::mem::replace(at, *at + line.len()), line.trim_end_matches('\n')))
    });
    let lines: Vec<_> = lines.take_while(|(at, _)| *at < range.end).take(MAX_LINES).collect();
    let mut excerpt = String::new();
    for (number, (at, line)) in document.lines_of(lines.iter().map(|(at, _)| *at)).zip(&lines) {
        let before = if *at == start && start > line_start { "…" } else { "" };
        let after = if line.len() > MAX_LINE_BYTES { "…" } else { "" };
        let _ = write!(excerpt, "\n{number}\t{before}{}{after}", clip(line, MAX_LINE_BYTES));
    }
    excerpt
}
