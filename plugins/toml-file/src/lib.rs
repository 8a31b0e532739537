//! Reads a TOML file as editors save it, and writes it back the same way.

use std::fs::{self, File, Permissions};
use std::io::{self, Read, Write};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use harness_sdk::prelude::*;
use tempfile::NamedTempFile;
use toml_edit::DocumentMut;

/// The most that a file may have.
pub const MAX_BYTES: u64 = 1 << 20;
const MARK: &str = "\u{feff}";

/// How a file was saved.
#[derive(Clone, Copy, Default)]
pub struct Style {
    utf16: Option<fn(u16) -> [u8; 2]>,
    has_mark: bool,
    line_end: Option<&'static str>,
}

/// The text, with `\n` for line ends and no byte order mark.
pub fn read(path: &Path) -> Result<(String, Style)> {
    let mut bytes = Vec::new();
    File::open(path)
        .and_then(|file| file.take(MAX_BYTES + 1).read_to_end(&mut bytes))
        .map_err(at(path))?;
    if bytes.len() as u64 > MAX_BYTES {
        return Err(Error::config("this file may have at most 1 MiB").at(path.display()));
    }
    let utf16: Option<fn(u16) -> [u8; 2]> = match bytes[..] {
        [0xff, 0xfe, ..] | [_, 0, ..] => Some(u16::to_le_bytes),
        [0xfe, 0xff, ..] | [0, _, ..] => Some(u16::to_be_bytes),
        _ => None,
    };
    let text = match (utf16, bytes.as_chunks()) {
        (None, _) => String::from_utf8(bytes).ok(),
        (Some(order), (pairs, [])) => {
            let units =
                pairs.iter().map(|pair| u16::from_ne_bytes(order(u16::from_ne_bytes(*pair))));
            char::decode_utf16(units).map(Result::ok).collect()
        }
        _ => None,
    };
    let text = text.ok_or_else(|| {
        let error = Error::config("this is neither UTF-8 nor UTF-16 text");
        error.at(path.display()).remedy("save the file as UTF-8")
    })?;
    let line_end = ["\r\n", "\r"].into_iter().find(|end| text.contains(end));
    let style = Style { utf16, has_mark: text.starts_with(MARK), line_end };
    Ok((text.trim_start_matches(MARK).replace("\r\n", "\n").replace('\r', "\n"), style))
}

/// An error names the line, and never quotes it.
pub fn parse(text: &str, path: &Path) -> Result<DocumentMut> {
    text.parse().map_err(|error: toml_edit::TomlError| {
        let before = text.get(..error.span().map_or(0, |span| span.start)).unwrap_or_default();
        let place = format!("{}:{}", path.display(), before.split('\n').count());
        Error::config(error.message()).at(place).remedy("correct the TOML")
    })
}

impl Style {
    /// The bytes for `text`, whose lines end in `\n`.
    pub fn encode(self, text: &str) -> Vec<u8> {
        let mark = if self.has_mark { MARK } else { "" };
        let text = mark.to_owned() + &text.replace('\n', self.line_end.unwrap_or("\n"));
        match self.utf16 {
            Some(order) => text.encode_utf16().flat_map(order).collect(),
            None => text.into(),
        }
    }
}

/// A file's next content, on disk beside it. What can fail has been done, and a rename is left.
pub struct Draft {
    file: NamedTempFile,
    path: PathBuf,
}

impl Draft {
    /// If `path` is a link, the file behind it is the one replaced.
    pub fn new(path: &Path, bytes: &[u8]) -> Result<Self> {
        Self::limited(path, bytes, 0o7777)
    }

    /// The same for a file with secrets, which only its owner may then read.
    pub fn private(path: &Path, bytes: &[u8]) -> Result<Self> {
        Self::limited(path, bytes, 0o600)
    }

    fn limited(path: &Path, bytes: &[u8], most: u32) -> Result<Self> {
        let path = path.canonicalize().or_else(|_| std::path::absolute(path)).map_err(at(path))?;
        let old = path.metadata().map(|old| old.permissions()).ok();
        if old.as_ref().is_some_and(Permissions::readonly) {
            return Err(Error::failed(format!("{} is read-only", path.display()))
                .remedy("make it writable, or choose another file"));
        }
        let write = || {
            let folder = path.parent().unwrap_or(&path);
            fs::create_dir_all(folder)?;
            let mut builder = tempfile::Builder::new();
            let old = old.map(|old| Permissions::from_mode(old.mode() & most));
            // Never wider than it will end: whoever opened it meanwhile could go on reading.
            let first = old.clone().unwrap_or(Permissions::from_mode(0o666 & most));
            let mut file = builder.permissions(first).tempfile_in(folder)?;
            old.map(|old| file.as_file().set_permissions(old)).transpose()?;
            file.write_all(bytes)?;
            file.as_file().sync_all().map(|()| file)
        };
        Ok(Self { file: write().map_err(at(&path))?, path })
    }

    /// Puts it in the file's place.
    pub fn commit(self) -> Result<()> {
        self.file.persist(&self.path).map(drop).map_err(|failure| at(&self.path)(failure.error))
    }
}

fn at(path: &Path) -> impl Fn(io::Error) -> Error {
    move |error| Error::from(error).context(path.display())
}
