//! How a text names a file: `@path` or `@"a path"`.

use crate::text::TOKEN;

const OPENING: [char; 3] = ['(', '[', '{'];
const CLOSING: [char; 3] = [')', ']', '}'];
/// Text in these scripts has no space after its punctuation.
const WIDE_PUNCTUATION: [char; 7] = ['，', '。', '、', '；', '：', '！', '？'];

struct Mention {
    /// Where its `@` is.
    start: usize,
    /// As written, but for quotes and their escapes.
    path: String,
    is_quoted: bool,
    /// It runs to the end of the text.
    is_unfinished: bool,
}

/// The paths that `@path` and `@"a path"` name in `text`, in order, with trailing punctuation left
/// off. The `@` must start a word, so an e-mail address is none.
pub fn mentions(text: &str) -> Vec<String> {
    let paths = scan(text).map(|Mention { path, is_quoted, .. }| match is_quoted {
        true => path,
        false => without_punctuation(&path).into(),
    });
    paths.filter(|path| !path.is_empty()).collect()
}

/// Where the mention that `text` ends in starts, and its path so far.
pub fn unfinished(text: &str) -> Option<(usize, String)> {
    let last = scan(text).last().filter(|mention| mention.is_unfinished)?;
    Some((last.start, last.path))
}

/// The mention of `path`. That of a folder is left open, so that typing continues it.
pub fn mention(path: &str) -> String {
    if !path.contains(ends_word) && !path.starts_with('"') && without_punctuation(path) == path {
        return format!("@{path}");
    }
    let escaped = path.replace('\\', "\\\\").replace('"', "\\\"");
    format!("@\"{escaped}{}", if path.ends_with('/') { "" } else { "\"" })
}

fn ends_word(character: char) -> bool {
    character.is_whitespace() || character == TOKEN || WIDE_PUNCTUATION.contains(&character)
}

fn scan(text: &str) -> impl Iterator<Item = Mention> {
    let mut done = 0;
    text.match_indices('@').filter_map(move |(start, _)| {
        let before = text[..start].chars().next_back();
        if start < done || !before.is_none_or(|last| ends_word(last) || OPENING.contains(&last)) {
            return None;
        }
        let rest = &text[start + 1..];
        let (path, length) = match rest.strip_prefix('"') {
            Some(quoted) => unquote(quoted),
            None => {
                let length = rest.find(ends_word);
                (rest[..length.unwrap_or(rest.len())].into(), length)
            }
        };
        done = length.map_or(text.len(), |length| start + 1 + length);
        Some(Mention {
            start,
            path,
            is_quoted: rest.starts_with('"'),
            is_unfinished: length.is_none(),
        })
    })
}

/// The path up to the closing quote or the line's end, and the length that it took with its
/// opening quote, unless the text ended first.
fn unquote(quoted: &str) -> (String, Option<usize>) {
    let mut path = String::new();
    let mut characters = quoted.char_indices().peekable();
    while let Some((at, character)) = characters.next() {
        match character {
            '"' | '\n' | TOKEN => return (path, Some(at + 1)),
            '\\' if let Some((_, next)) = characters.next_if(|(_, c)| matches!(c, '"' | '\\')) => {
                path.push(next);
            }
            _ => path.push(character),
        }
    }
    (path, None)
}

/// A bracket that the path opened is part of it, as are the dots of `..`.
fn without_punctuation(mut path: &str) -> &str {
    let mut unopened = path.matches(CLOSING).count().saturating_sub(path.matches(OPENING).count());
    while !matches!(path, "." | "..") && !path.ends_with("/..") {
        if let Some(rest) = path.strip_suffix(['.', ',', ';', ':', '!', '?', '\'', '"', '`', '…'])
        {
            path = rest;
        } else if let Some(rest) = path.strip_suffix(CLOSING).filter(|_| unopened > 0) {
            (path, unopened) = (rest, unopened - 1);
        } else {
            break;
        }
    }
    path
}
