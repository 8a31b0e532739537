//! Finds the `@path` imports of a Markdown text.

use std::ops::Range;

use harness_guidance::is_prose;
use pulldown_cmark::{Event, Parser, Tag};

/// The documents that it names outside code, as written. `\ ` stands for a space.
pub fn find(text: &str) -> Vec<String> {
    let starts_word = |at: &usize| {
        text[..*at].chars().next_back().is_none_or(|it| it.is_whitespace() || "(*".contains(it))
    };
    let marks = text.match_indices('@').map(|(at, _)| at).filter(starts_word);
    let mut named: Vec<_> = marks.filter_map(|at| Some((at, path(&text[at + 1..])?))).collect();
    if !named.is_empty() {
        let quoted = quoted(text);
        named.retain(|(at, _)| !quoted.iter().any(|range| range.contains(at)));
    }
    named.into_iter().map(|(_, path)| path).collect()
}

fn path(rest: &str) -> Option<String> {
    let is_end = |(at, it): &(usize, char)| {
        *at > 1024 || it.is_whitespace() && !(*it == ' ' && rest[..*at].ends_with('\\'))
    };
    let word = &rest[..rest.char_indices().find(is_end).map_or(rest.len(), |(at, _)| at)];
    let word = word.split(['#', '，', '。']).next()?;
    let path = word.trim_end_matches(['.', ',', ';', ':', '!', '?', ')', '*']).replace("\\ ", " ");
    is_prose(&path).then_some(path)
}

/// Code and comments.
fn quoted(text: &str) -> Vec<Range<usize>> {
    let ranges = Parser::new(text).into_offset_iter().filter(|(event, range)| match event {
        Event::Code(_) | Event::Start(Tag::CodeBlock(_)) => true,
        Event::InlineHtml(_) | Event::Start(Tag::HtmlBlock) => {
            text[range.clone()].starts_with("<!--")
        }
        _ => false,
    });
    ranges.map(|(_, range)| range).collect()
}
