//! Files as a server sees them: URIs, text and positions.

use harness_sdk::prelude::*;
use harness_seams::fs::{Fs, Read};
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, percent_decode_str, utf8_percent_encode};

const MAX_FILE: u64 = 2 << 20;
/// How far from the given line a name is looked for.
const NEARBY: usize = 3;
const ESCAPED: &AsciiSet =
    &NON_ALPHANUMERIC.remove(b'/').remove(b'-').remove(b'.').remove(b'_').remove(b'~');

pub fn uri(path: &str) -> String {
    format!("file://{}", utf8_percent_encode(path, ESCAPED))
}

/// Servers escape in different ways, so URIs are only ever compared as paths.
pub fn path_of(uri: &Value) -> Option<String> {
    let rest = uri.as_str()?.strip_prefix("file:")?;
    let path = rest.strip_prefix("//localhost").or(rest.strip_prefix("//")).unwrap_or(rest);
    Some(percent_decode_str(path).decode_utf8().ok()?.into()).filter(|_| path.starts_with('/'))
}

pub fn is_within(path: &str, folder: &str) -> bool {
    std::path::Path::new(path).starts_with(folder)
}

/// On one line, and from the workspace if it lies there.
pub fn shown(path: &str, workspace: &str) -> String {
    let inside = path.strip_prefix(workspace).and_then(|rest| rest.strip_prefix('/'));
    inside.unwrap_or(if path == workspace { "." } else { path }).replace(char::is_control, "?")
}

/// Without a BOM, and with `\n` for every line end, which moves no position.
pub async fn read(cx: &Context, path: &str) -> Result<Arc<str>> {
    let chunk = cx.service::<Fs>().read(Read::new(path).limit(MAX_FILE)).await?;
    if !chunk.is_whole() || chunk.bytes.contains(&0) {
        let cause = format!("`{path}` is over {} MiB, or is not UTF-8 text.", MAX_FILE >> 20);
        return Err(Error::new(code::INVALID, cause).remedy("Use grep."));
    }
    let text = String::from_utf8_lossy(&chunk.bytes);
    let text = text.strip_prefix('\u{feff}').unwrap_or(&text);
    Ok(text.replace("\r\n", "\n").replace('\r', "\n").into())
}

/// One line of at most `limit` bytes. It ends at a word, since half a secret would not be masked.
pub fn clip(text: &str, limit: usize) -> String {
    let mut line = String::new();
    for word in text.split(|it: char| it.is_whitespace() || it.is_control()) {
        if line.len() + word.len() > limit {
            return line + "…";
        } else if !word.is_empty() {
            line.extend([word, " "]);
        }
    }
    line.pop();
    line
}

/// The LSP position of `symbol` on or near `line`, which counts from 1, or else where it first is.
/// Of `a.b` or `a::b`, it is that of `b`.
pub fn locate(text: &str, line: Option<usize>, symbol: &str) -> Option<Value> {
    let is_part = |letter: char| letter.is_alphanumeric() || "_$".contains(letter);
    let whole = symbol.trim().trim_end_matches(['(', ')', '!']);
    let name = whole.rsplit(|letter| !is_part(letter)).next().filter(|name| !name.is_empty());
    let name = name.unwrap_or(whole);
    let column = |row: &str, wanted: &str| {
        let is_alone = |at: &usize| {
            !row[..*at].ends_with(is_part) && !row[at + wanted.len()..].starts_with(is_part)
        };
        let at = row.match_indices(wanted).map(|(at, _)| at).find(is_alone)?;
        Some(row[..at + wanted.len() - name.len()].encode_utf16().count())
    };
    let distance = |index: usize| line.map_or(0, |line| line.abs_diff(index + 1));
    let near = text.lines().enumerate().filter(|(index, _)| distance(*index) <= NEARBY);
    let found = near.filter_map(|(index, row)| {
        Some((index, column(row, whole).or_else(|| column(row, name))?))
    });
    let (line, character) = found.min_by_key(|(index, _)| distance(*index))?;
    Some(json!({"line": line, "character": character}))
}

/// The line where a range begins, from 0.
pub fn first_line(range: &Value) -> usize {
    range["start"]["line"].as_u64().map_or(0, |line| line.min(u32::MAX.into()) as usize)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn uris_round_trip() {
        let path = "/a b/100%/ü#?😀.rs";
        assert_eq!(path_of(&uri(path).into()).unwrap(), path);
        assert_eq!(path_of(&"file:/a%3ab".into()).unwrap(), "/a:b");
        assert_eq!(path_of(&"file://host/a".into()), None);
    }

    #[test]
    fn names_are_found_as_words_in_utf16() {
        let text = "let total = 1;\n'😀é' + subtotal + total + cart.total\n\n\n\n\n";
        let at = |line, symbol| locate(text, line, symbol).map(|it| it.to_string());
        assert_eq!(at(Some(2), "total").unwrap(), r#"{"line":1,"character":19}"#);
        assert_eq!(at(Some(4), "cart.total()").unwrap(), r#"{"line":1,"character":32}"#);
        assert_eq!(at(None, "Cart::total").unwrap(), r#"{"line":0,"character":4}"#);
        assert_eq!((at(Some(6), "total"), at(None, "tota")), (None, None));
    }
}
