//! Small things that the stock plugins do with text. They are no part of the promised API.

use std::borrow::Cow;
use std::fmt::Display;
use std::ops::Range;

/// Such as `1 file` or `2 files`.
pub fn counted(count: impl Display, noun: &str) -> String {
    let count = count.to_string();
    format!("{count} {noun}{}", if count == "1" { "" } else { "s" })
}

/// At most `most` bytes of `text`, and then `…` if there was more.
pub fn shortened(text: &str, most: usize) -> Cow<'_, str> {
    match text.len() > most {
        true => format!("{}…", &text[..text.floor_char_boundary(most)]).into(),
        false => text.into(),
    }
}

/// The same for `most` characters.
pub fn shortened_chars(text: &str, most: usize) -> Cow<'_, str> {
    shortened(text, text.char_indices().nth(most).map_or(text.len(), |(at, _)| at))
}

/// The words of a line that a person typed, each with where it is. Quotes group only if they open a word, or
/// the value of a `key=`, and close it. An apostrophe, a `#` or a backslash is just a character.
pub fn typed_words(line: &str) -> impl Iterator<Item = (String, Range<usize>)> {
    let mut end = 0;
    std::iter::from_fn(move || {
        let rest = line[end..].trim_start();
        let (start, bare) = (line.len() - rest.len(), rest.split_whitespace().next()?);
        let quoted = |key: usize| {
            let quote = rest[key..].chars().next().filter(|it| matches!(it, '"' | '\''))?;
            let (inner, after) = rest[key + 1..].split_once(quote)?;
            let ends_word = after.chars().next().is_none_or(char::is_whitespace);
            ends_word.then(|| (format!("{}{inner}", &rest[..key]), rest.len() - after.len()))
        };
        let grouped = quoted(0).or_else(|| quoted(bare.find('=')? + 1));
        let (word, length) = grouped.unwrap_or_else(|| (bare.into(), bare.len()));
        end = start + length;
        Some((word, start..end))
    })
}

/// Whether it could steer a terminal, or reorder the text around it. Line ends and tabs count.
pub fn steers(character: char) -> bool {
    character.is_control() || matches!(character, '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
}

/// Whether `name` fits `pattern`, in which `*` stands for anything.
pub fn fits(pattern: &str, name: &str) -> bool {
    let mut pieces = pattern.split('*');
    let rest = name.strip_prefix(pieces.next().unwrap_or_default());
    let Some(last) = pieces.next_back() else { return pattern == name };
    let inside = rest.and_then(|rest| rest.strip_suffix(last));
    inside
        .and_then(|rest| pieces.try_fold(rest, |rest, piece| Some(rest.split_once(piece)?.1)))
        .is_some()
}
