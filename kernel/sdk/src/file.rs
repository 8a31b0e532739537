//! Reads the files that people save, within a limit, and replaces them safely.
//!
//! These are for this machine's files, such as a plugin's settings or keys, and they block. A
//! workspace may be elsewhere, and is read through its service.

mod draft;

use std::fmt::Display;
use std::fs::File;
use std::io::Read;
use std::path::Path;

pub use self::draft::Draft;
use crate::{Error, Result, code};

const MARK: char = '\u{feff}';

/// How a text was saved. The default is plain UTF-8.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Style {
    utf16: Option<Order>,
    has_mark: bool,
    line_end: Option<&'static str>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Order {
    Little,
    Big,
}

/// All of `source`. It fails with `invalid` as soon as that passes `most` bytes.
pub fn bytes(source: impl Read, most: u64) -> Result<Vec<u8>> {
    let mut bytes = Vec::new();
    source.take(most.saturating_add(1)).read_to_end(&mut bytes)?;
    if bytes.len() as u64 <= most {
        return Ok(bytes);
    }
    let unit =
        [(20, "MiB"), (10, "KiB")].into_iter().find(|it| most > 0 && most.trailing_zeros() >= it.0);
    let (shift, unit) = unit.unwrap_or((0, "bytes"));
    Err(Error::new(code::INVALID, format!("it has more than {} {unit}", most >> shift))
        .remedy("check that this is what you meant, or split it"))
}

/// A file of at most `most` bytes. It fails with `not_found` if there is none.
pub fn read(path: impl AsRef<Path>, most: u64) -> Result<Vec<u8>> {
    let path = path.as_ref();
    let file = File::open(path).map_err(|error| Error::io(error, path))?;
    bytes(file, most).map_err(|error| error.at(path.display()))
}

/// [`read`], and then [`decode`].
pub fn read_text(path: impl AsRef<Path>, most: u64) -> Result<String> {
    Ok(decode(&read(&path, most)?, path.as_ref().display())?.0)
}

/// Certificates or keys, for a parser that knows no byte order mark. Its comments may be in any encoding.
#[doc(hidden)]
pub fn read_pem(path: impl AsRef<Path>) -> Result<Vec<u8>> {
    let bytes = read(path, 8 << 20)?;
    Ok(decode(&bytes, "").map_or(bytes, |(text, _)| text.into()))
}

/// The text of UTF-8 or UTF-16, with no byte order mark and with `\n` for each line end. No other
/// encoding is guessed at. An error is placed at `name` and the line, which it never quotes.
pub fn decode(bytes: &[u8], name: impl Display) -> Result<(String, Style)> {
    let utf16 = Order::of(bytes);
    let (text, is_whole) = match utf16 {
        Some(order) => {
            let text = order.valid_start(bytes);
            let is_whole = text.encode_utf16().count() * 2 == bytes.len();
            (text, is_whole)
        }
        None => {
            let valid = bytes.utf8_chunks().next().map_or("", |chunk| chunk.valid());
            (valid.to_owned(), valid.len() == bytes.len())
        }
    };
    let [feeds, returns, both] = ["\n", "\r", "\r\n"].map(|end| text.matches(end).count());
    let ends = [(returns - both, Some("\r")), (both, Some("\r\n")), (feeds - both, None)];
    let line_end = ends.into_iter().max_by_key(|(count, _)| *count).and_then(|(_, end)| end);
    let style = Style { utf16, has_mark: text.starts_with(MARK), line_end };
    let text = text.trim_start_matches(MARK).replace("\r\n", "\n").replace('\r', "\n");
    if !is_whole {
        return Err(Error::new(code::INVALID, "it is neither UTF-8 nor UTF-16 text")
            .at(format!("{name}:{}", text.split('\n').count()))
            .remedy("save it as UTF-8"));
    }
    Ok((text, style))
}

/// The bytes that save `text` in place of a file that begins with `head`, which need not be text. They keep its byte
/// order mark and that mark's encoding, and `\r\n` if most lines have that, unless `text` has a `\r`.
pub fn encode_replacement(head: &[u8], text: &str) -> Vec<u8> {
    let utf16 = Order::marked(head);
    let old = utf16.map_or_else(|| String::from_utf8_lossy(head), |it| it.valid_start(head).into());
    let style = Style { utf16, has_mark: old.starts_with(MARK), line_end: Some("\r\n") };
    let has_both = 2 * old.matches("\r\n").count() > old.matches('\n').count();
    if has_both && !text.contains('\r') { style.encode(text) } else { style.bytes(text) }
}

impl Style {
    /// The bytes that save `text` in this way. Each line gets the end that most lines had.
    pub fn encode(self, text: &str) -> Vec<u8> {
        self.bytes(&text.replace("\r\n", "\n").replace('\n', self.line_end.unwrap_or("\n")))
    }

    fn bytes(self, text: &str) -> Vec<u8> {
        let lacks_mark = self.has_mark && !text.starts_with(MARK);
        let text = String::from_iter(lacks_mark.then_some(MARK)) + text;
        match self.utf16 {
            Some(order) => {
                text.encode_utf16().flat_map(|it| order.turn(it.to_be_bytes())).collect()
            }
            None => text.into(),
        }
    }
}

impl Order {
    /// Without a mark, UTF-16 shows in the zeros of its ASCII: the first character, and any other.
    fn of(bytes: &[u8]) -> Option<Self> {
        let recurs = |at| bytes.len() == 2 || bytes.iter().skip(at).step_by(2).any(|it| *it == 0);
        Self::marked(bytes).or_else(|| match bytes {
            [_, 0, ..] if recurs(3) => Some(Self::Little),
            [0, _, ..] if recurs(2) => Some(Self::Big),
            _ => None,
        })
    }

    fn marked(bytes: &[u8]) -> Option<Self> {
        match bytes {
            [0xff, 0xfe, ..] => Some(Self::Little),
            [0xfe, 0xff, ..] => Some(Self::Big),
            _ => None,
        }
    }

    /// The text, as far as it is valid.
    fn valid_start(self, bytes: &[u8]) -> String {
        let units = bytes.as_chunks().0.iter().map(|pair| u16::from_be_bytes(self.turn(*pair)));
        char::decode_utf16(units).map_while(Result::ok).collect()
    }

    /// Between this order and the big one, either way.
    fn turn(self, [first, second]: [u8; 2]) -> [u8; 2] {
        if self == Self::Big { [first, second] } else { [second, first] }
    }
}
