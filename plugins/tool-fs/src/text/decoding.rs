//! Decodes a file piece by piece, to the same text as if it were decoded whole.

use std::borrow::Cow;

use encoding_rs::{Decoder, Encoding};

use super::format::Format;
use harness_encoding::{SAMPLE_BYTES, ascii_compatible};

/// A file that is being decoded.
pub struct Decoding {
    format: Format,
    /// `None` while all has been ASCII, which reads alike whatever the encoding turns out to be.
    decoder: Option<Decoder>,
    is_at_start: bool,
}

impl Decoding {
    /// `format` is that of the first piece.
    pub fn new(format: Format) -> Self {
        Self { format, decoder: None, is_at_start: true }
    }

    /// The encoding, as far as is known.
    pub fn encoding(&self) -> &'static Encoding {
        self.format.encoding
    }

    /// How many of `bytes` it used, and their text. The next piece must start with the rest.
    pub fn next<'a>(&mut self, bytes: &'a [u8], is_last: bool) -> (usize, Cow<'a, str>) {
        let is_at_start = std::mem::take(&mut self.is_at_start);
        if self.decoder.is_none() && self.format.is_guessed() {
            let ascii = Encoding::ascii_valid_up_to(bytes);
            let lacks_sample = ascii > 0 && !is_last && bytes.len() - ascii < SAMPLE_BYTES;
            if lacks_sample || ascii == bytes.len() {
                return (ascii, String::from_utf8_lossy(&bytes[..ascii]));
            }
            if !is_at_start {
                self.format.encoding = ascii_compatible(bytes);
            }
        }
        let encoding = self.format.encoding;
        let decoder =
            self.decoder.get_or_insert_with(|| encoding.new_decoder_without_bom_handling());
        let body = &bytes[if is_at_start { self.format.bom } else { 0 }..];
        let mut text =
            String::with_capacity(decoder.max_utf8_buffer_length(body.len()).unwrap_or(0));
        let _ = decoder.decode_to_string(body, &mut text, is_last);
        (bytes.len(), text.into())
    }
}
