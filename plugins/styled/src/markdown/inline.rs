//! Emphasis, code and links within a line.

use std::ops::Range;

use pulldown_cmark::{Event, LinkType, Options, Parser, Tag};

use crate::line::{Line, Style};
use crate::verbatim::revealed;

/// Makes the parser take whatever follows for a paragraph.
const LEAD: &str = "x ";
/// Before anything else, a backslash more likely belongs to a path or a pattern.
const ESCAPED: [char; 10] = ['*', '_', '`', '|', '~', '#', '<', '>', '[', ']'];

/// A tag that has not ended.
struct Open {
    style: Style,
    /// What is shown when it ends.
    suffix: Line,
}

pub fn inline(text: &str, base: Style) -> Line {
    if !text.contains(['*', '_', '`', '~', '[', '\\', '&']) {
        return Line::new(text.trim_end(), base);
    }
    // The parser would take a lone CR for the end of a line, and replace NUL.
    let source = format!("{LEAD}{}", text.replace('\r', "\\r").replace('\0', "\\u{0}"));
    let (mut line, mut open, mut seen) = (Line::default(), Vec::<Open>::new(), 0);
    let mut copied = 0..0;
    for (event, range) in Parser::new_ext(&source, Options::ENABLE_STRIKETHROUGH).into_offset_iter()
    {
        let style = open.last().map_or(base, |open| open.style);
        let place = Place::new(&source, range.clone());
        match event {
            _ if copied.contains(&range.start) => {}
            // As in `handlers[name](event)`.
            Event::Start(Tag::Link { .. }) if place.before.ends_with(is_word) => {
                line.push(place.text, style);
                copied = range.clone();
            }
            Event::Start(tag) => {
                open.push(place.begin(&tag, style, &mut line));
                continue;
            }
            Event::End(_) => line = line.then(open.pop().map(|o| o.suffix).unwrap_or_default()),
            Event::Text(text) => {
                let is_escaped = range.start > seen && place.before.ends_with('\\');
                if is_escaped && !text.starts_with(ESCAPED) {
                    line.push("\\", style);
                }
                line.push(text.get(LEAD.len().saturating_sub(range.start)..).unwrap_or(""), style);
            }
            Event::Code(text) => line.push(&revealed(&text), style.and(Style::CYAN)),
            _ => line.push(place.text, style),
        }
        seen = range.end;
    }
    line
}

/// Some markup and what surrounds it.
struct Place<'a> {
    before: &'a str,
    text: &'a str,
    after: &'a str,
}

impl<'a> Place<'a> {
    fn new(source: &'a str, range: Range<usize>) -> Self {
        let part = |range| source.get(range).unwrap_or_default();
        let (before, after) = (part(0..range.start), part(range.end..source.len()));
        Self { before, text: part(range), after }
    }

    fn begin(&self, tag: &Tag, style: Style, line: &mut Line) -> Open {
        let styled = |more| Open { style: style.and(more), suffix: Line::default() };
        let mut literal = |prefix: &str, suffix: &str| {
            line.push(prefix, style);
            Open { style, suffix: Line::new(suffix, style) }
        };
        let marker = |length| self.text.get(..length).unwrap_or_default();
        match tag {
            Tag::Emphasis if self.is_emphasis() => styled(Style::ITALIC),
            Tag::Strong if self.is_strong() => styled(Style::BOLD),
            Tag::Strikethrough if marker(2) == "~~" => styled(Style::STRUCK),
            Tag::Emphasis | Tag::Strikethrough => literal(marker(1), marker(1)),
            Tag::Strong => literal(marker(2), marker(2)),
            // `<std::vec>` is one too.
            Tag::Link { link_type: LinkType::Autolink | LinkType::Email, .. } => literal("<", ">"),
            Tag::Link { dest_url, title, .. } | Tag::Image { dest_url, title, .. } => {
                if matches!(tag, Tag::Image { .. }) {
                    line.push("image: ", style.and(Style::DIM));
                }
                self.link(dest_url, title, style)
            }
            _ => styled(Style::PLAIN),
        }
    }

    fn link(&self, address: &str, title: &str, style: Style) -> Open {
        let label = self.text.strip_prefix('[').and_then(|text| text.split_once("]("));
        let is_shown = label.is_some_and(|(label, _)| label.trim_matches('`') == address)
            && revealed(address) == address;
        let mut suffix = Line::default();
        if !is_shown {
            suffix = Line::new(" (", style).with(&revealed(address), style.and(Style::BLUE));
            suffix.push(")", style);
        }
        if !title.is_empty() {
            suffix.push(&format!(" \"{title}\""), style);
        }
        Open { style: style.and(Style::UNDERLINED), suffix }
    }

    /// Not `2*x + 3*y`, `src/*.rs and tests/*.rs` or `*.c,*.h`.
    fn is_emphasis(&self) -> bool {
        let is_pattern = self.text.starts_with("*.") || self.after.starts_with(is_word);
        !is_pattern && !self.before.ends_with(|c| is_word(c) || "/.)]".contains(c))
    }

    /// Not `__init__`, `x**2 + y**2` or `a/**/b and c/**/d`.
    fn is_strong(&self) -> bool {
        let is_dunder = self.text.starts_with('_') && self.text.chars().all(is_word);
        let is_power =
            self.before.ends_with(|c| is_word(c) || c == ')') && self.after.starts_with(is_word);
        let is_pattern = self.text.ends_with("/**")
            && (self.before.ends_with('/') || self.after.starts_with('/'));
        !(is_dunder || is_power || is_pattern)
    }
}

fn is_word(character: char) -> bool {
    character.is_ascii_alphanumeric() || character == '_'
}
