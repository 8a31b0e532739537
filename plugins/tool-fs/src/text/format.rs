//! How a file's text is stored: its encoding, BOM and line ends.

use std::borrow::Cow;
use std::fmt;

use encoding_rs::{DecoderResult, Encoding, UTF_8, UTF_16BE, UTF_16LE};
use harness_sdk::prelude::*;

use crate::words::invalid;
use harness_encoding as detect;

/// How a text file is stored.
#[derive(Clone, Copy)]
pub struct Format {
    /// Its encoding.
    pub encoding: &'static Encoding,
    /// The length of its BOM, or 0.
    pub bom: usize,
    /// The end of its first line, if it has one.
    pub line_end: Option<&'static str>,
}

impl Format {
    /// The format of a file that starts with `bytes`, or `None` if it is binary.
    pub fn of(bytes: &[u8]) -> Option<Self> {
        let head = detect::sample(bytes);
        let (encoding, bom) = Encoding::for_bom(head)
            .or_else(|| Some((detect::bare_utf16(head)?, 0)))
            .unwrap_or((UTF_8, 0));
        let text = encoding.decode_without_bom_handling(&head[bom..]).0;
        if detect::is_binary(&text) {
            return None;
        }
        let line_end = match text.find('\n') {
            Some(at) => Some(if text[..at].ends_with('\r') { "\r\n" } else { "\n" }),
            None => text.contains('\r').then_some("\r"),
        };
        let mut format = Self { encoding, bom, line_end };
        if format.is_guessed() {
            format.encoding = detect::ascii_compatible(bytes);
        }
        Some(format)
    }

    /// Whether the encoding rests on the bytes that are not ASCII, wherever they first appear.
    pub fn is_guessed(&self) -> bool {
        self.bom == 0 && self.encoding.is_ascii_compatible()
    }

    /// The character by which lines are numbered. Where there are line feeds a lone carriage
    /// return does not count, so that the numbers agree with those of `grep` and compilers.
    pub fn separator(&self) -> char {
        if self.line_end == Some("\r") { '\r' } else { '\n' }
    }

    /// The text of bytes that follow the BOM. What is invalid becomes U+FFFD.
    pub fn decode<'a>(&self, body: &'a [u8]) -> Cow<'a, str> {
        self.encoding.decode_without_bom_handling(body).0
    }

    /// The bytes of `text`, provided that they read back as the same text.
    pub fn encode<'a>(&self, text: &'a str) -> Result<Cow<'a, [u8]>> {
        let wide = |write: fn(u16) -> [u8; 2]| Ok(text.encode_utf16().flat_map(write).collect());
        if self.encoding == UTF_16LE {
            return wide(u16::to_le_bytes);
        } else if self.encoding == UTF_16BE {
            return wide(u16::to_be_bytes);
        }
        // An encoder swaps what it lacks for an HTML entity or a look-alike.
        let bytes = self.encoding.encode(text).0;
        let stored = self.decode(&bytes);
        if stored == text {
            return Ok(bytes);
        }
        let differs = text.chars().zip(stored.chars()).find(|(wanted, stored)| wanted != stored);
        let lost = differs.map_or(char::REPLACEMENT_CHARACTER, |(wanted, _)| wanted);
        let (name, number) = (self.encoding.name(), u32::from(lost));
        Err(invalid(
            format!(
                "Nothing changed: the file is in {name}, which has no `{lost}` (U+{number:04X})"
            ),
            "use another character or an escape, or convert the file to UTF-8 first",
        ))
    }
}

impl fmt::Display for Format {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.write_str(self.encoding.name())?;
        if self.bom > 0 {
            out.write_str(" with BOM")?;
        }
        match self.line_end {
            Some("\n") => out.write_str(", LF line ends"),
            Some("\r") => out.write_str(", CR line ends"),
            Some(_) => out.write_str(", CRLF line ends"),
            None => Ok(()),
        }
    }
}

/// Finds where places in decoded text lie in its bytes, in one pass.
pub struct Offsets<'a> {
    encoding: &'static Encoding,
    body: &'a [u8],
    read: usize,
    decoded: usize,
}

impl<'a> Offsets<'a> {
    /// For the text that [`Format::decode`] makes of `body`.
    pub fn new(format: &Format, body: &'a [u8]) -> Self {
        Self { encoding: format.encoding, body, read: 0, decoded: 0 }
    }

    /// The offset in the bytes of a character boundary of the text, at or after the last one.
    pub fn of(&mut self, place: usize) -> usize {
        const MAX_STEP: usize = 256;
        let mut decoder = self.encoding.new_decoder_without_bom_handling();
        let mut scratch = [0; 4 * MAX_STEP + 16];
        while self.decoded < place && self.read < self.body.len() {
            // No byte yields more than four, so this step can't go past the place.
            let step = ((place - self.decoded) / 4).clamp(1, MAX_STEP);
            let end = self.body.len().min(self.read + step);
            let (input, is_last) = (&self.body[self.read..end], end == self.body.len());
            let (outcome, read, written) =
                decoder.decode_to_utf8_without_replacement(input, &mut scratch, is_last);
            self.read += read;
            self.decoded += written;
            if let DecoderResult::Malformed(_, read_ahead) = outcome {
                self.read -= usize::from(read_ahead);
                self.decoded += char::REPLACEMENT_CHARACTER.len_utf8();
                decoder = self.encoding.new_decoder_without_bom_handling();
            }
        }
        self.read
    }
}
