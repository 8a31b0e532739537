//! Words, lines, paragraphs and headings, from where glyphs lie. Distances are in ems.

use std::collections::{BTreeMap, BTreeSet};

use harness_seams::documents::Block;
use harness_terms::is_unspaced;
use hayro_interpret::kurbo::{Point, Vec2};

const WORD_GAP: f64 = 0.15;
/// Less than this is a superscript.
const LINE_DROP: f64 = 0.6;
/// A drop of this many times the page's usual one begins a paragraph.
const PARAGRAPH_DROP: f64 = 1.25;
const MAX_LEADING: f64 = 2.4;
/// A heading is this many times as large as most text.
const HEADING_SIZE: f64 = 1.15;
const MAX_HEADING_CHARS: usize = 150;

/// Where a glyph lies.
#[derive(Clone, Copy)]
pub struct Mark {
    pub start: Point,
    pub end: Point,
    /// Of its baseline, with length 1.
    pub direction: Vec2,
    pub size: f64,
}

/// A line, or lines that were joined.
pub struct Lines {
    text: String,
    page: u32,
    /// Of the largest glyph.
    size: f64,
    /// Below the line before.
    drop: f64,
}

pub struct Page {
    number: u32,
    lines: Vec<Lines>,
    last: Option<Mark>,
}

impl Page {
    pub fn new(number: u32) -> Self {
        Self { number, lines: Vec::new(), last: None }
    }

    pub fn add(&mut self, text: &str, mark: Mark) {
        let last = self.last.replace(mark).unwrap_or(mark);
        let (step, em) = (mark.start - last.end, mark.size.max(last.size));
        let (gap, drop) = (step.dot(last.direction) / em, step.cross(last.direction) / em);
        let line = match self.lines.last_mut() {
            // Bold is often made by drawing a glyph twice.
            Some(line)
                if (mark.start - last.start).length() < em * 0.05 && line.text.ends_with(text) =>
            {
                return;
            }
            Some(line) if drop.abs() < LINE_DROP => line,
            _ => self.lines.push_mut(Lines {
                text: String::new(),
                page: self.number,
                size: 0.0,
                drop,
            }),
        };
        let is_apart = !(-2.0..=WORD_GAP).contains(&gap);
        if text.trim().is_empty() || is_apart && (gap > 1.0 || wants_space(&line.text, text)) {
            line.text.extend((!line.text.is_empty() && !line.text.ends_with(' ')).then_some(' '));
        }
        if !text.trim().is_empty() {
            let is_raised = drop < -0.15 && mark.size < last.size * 0.9;
            line.text.extend(
                (is_raised && crate::is_exponent(text) && !line.text.is_empty()).then_some('^'),
            );
            line.text.extend(text.chars().filter(|it| !it.is_control()));
            line.size = line.size.max(mark.size);
        }
    }

    pub fn paragraphs(mut self) -> Vec<Lines> {
        self.lines.retain(|line| !line.text.trim().is_empty());
        let mut drops = Vec::from_iter(
            self.lines.iter().map(|it| it.drop).filter(|it| (0.9..MAX_LEADING).contains(it)),
        );
        drops.sort_by(f64::total_cmp);
        let usual = drops.get(drops.len() / 4).copied().unwrap_or(1.2);
        let mut paragraphs = Vec::<Lines>::new();
        for line in self.lines {
            let follows = line.drop > 0.0 && line.drop < usual * PARAGRAPH_DROP;
            match paragraphs.last_mut() {
                Some(last) if follows && (last.size / line.size - 1.0).abs() < 0.1 => {
                    join(&mut last.text, &line.text)
                }
                _ => paragraphs.push(line),
            }
        }
        paragraphs
    }
}

fn wants_space(before: &str, after: &str) -> bool {
    let is_wide =
        |it: char| is_unspaced(it) && !('가'..='힣').contains(&it) || "，。、；：".contains(it);
    !(before.ends_with(is_wide) && after.starts_with(is_wide))
}

fn join(text: &mut String, line: &str) {
    text.truncate(text.trim_end().len());
    let broken = text
        .strip_suffix(['-', '\u{ad}', '\u{2010}'])
        .filter(|it| it.ends_with(char::is_lowercase));
    // In an address or a path, the hyphen is its own.
    let is_address = line.split(' ').next().is_some_and(|word| word.contains(['@', '/', '_', '-']));
    match broken.filter(|_| line.starts_with(char::is_lowercase)) {
        Some(_) if is_address => {}
        Some(start) => text.truncate(start.len()),
        None => text.extend(wants_space(text, line).then_some(' ')),
    }
    *text += line;
}

/// Each size of heading is a level.
pub fn blocks(paragraphs: Vec<Lines>) -> Vec<Block> {
    let size = |lines: &Lines| (lines.size * 2.0).round() as u32;
    let mut bytes = BTreeMap::<u32, usize>::new();
    paragraphs.iter().for_each(|it| *bytes.entry(size(it)).or_default() += it.text.len());
    let body =
        bytes.iter().max_by_key(|(_, bytes)| **bytes).map_or(0.0, |(size, _)| f64::from(*size));
    // A size that only the cover has is a subtitle's or an author's, unless it is the title's.
    let is_long = paragraphs.last().is_some_and(|last| last.page > 3);
    let inside =
        BTreeSet::from_iter(paragraphs.iter().filter(|it| !is_long || it.page > 1).map(size));
    let sizes = BTreeSet::from_iter(inside.into_iter().chain(bytes.keys().last().copied()));
    let block = |lines: &Lines| {
        let is_heading = f64::from(size(lines)) >= body * HEADING_SIZE
            && sizes.contains(&size(lines))
            && lines.text.chars().count() <= MAX_HEADING_CHARS
            && lines.text.contains(char::is_alphabetic);
        let level = if is_heading {
            sizes.range(size(lines)..).take(u8::MAX.into()).count() as u8
        } else {
            0
        };
        Block::new(lines.text.trim()).page(lines.page).level(level)
    };
    paragraphs.iter().map(block).collect()
}
