//! Joins a text from JSON strings, which may part it anywhere, even inside a surrogate pair.

use std::fmt;

use serde::de::{Deserializer as _, Visitor};
use serde_json::value::RawValue;

/// A text so far.
#[derive(Default)]
pub struct Fragments {
    text: String,
    /// The first half of a pair, whose second has not come.
    high: Option<u16>,
    /// How much of `text` was handed out by `fresh`.
    shown: usize,
}

impl Fragments {
    /// Appends a string's text, or the JSON of anything else. Returns its length on the wire.
    pub fn push(&mut self, leaf: &RawValue) -> usize {
        let json = leaf.get();
        match json.strip_prefix('"').and_then(|rest| rest.strip_suffix('"')) {
            // The JSON was checked when it was borrowed, and as bytes any escape is allowed.
            Some(text) if text.contains('\\') => {
                let _ = serde_json::Deserializer::from_str(json).deserialize_bytes(&mut *self);
            }
            text => self.push_str(text.unwrap_or(json)),
        }
        json.len().saturating_sub(2)
    }

    /// All of it.
    pub fn as_str(&self) -> &str {
        &self.text
    }

    /// What was added since the last time, if anything.
    pub fn fresh(&mut self) -> Option<&str> {
        let from = std::mem::replace(&mut self.shown, self.text.len());
        Some(&self.text[from..]).filter(|text| !text.is_empty())
    }

    /// Gives up the text.
    pub fn into_string(self) -> String {
        self.text
    }

    /// Appends plain text.
    pub fn push_str(&mut self, text: &str) {
        if !text.is_empty() && self.high.take().is_some() {
            self.text.push(char::REPLACEMENT_CHARACTER);
        }
        self.text.push_str(text);
    }

    fn push_surrogate(&mut self, half: u16) {
        let high = self.high.take();
        self.high = Some(half).filter(|half| (0xD800..0xDC00).contains(half));
        let units = high.into_iter().chain(self.high.is_none().then_some(half));
        self.text
            .extend(char::decode_utf16(units).map(|c| c.unwrap_or(char::REPLACEMENT_CHARACTER)));
    }
}

/// serde_json gives a string's bytes as UTF-8 in which a lone surrogate takes three bytes.
impl Visitor<'_> for &mut Fragments {
    type Value = ();

    fn expecting(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.write_str("a string")
    }

    fn visit_bytes<E>(self, mut bytes: &[u8]) -> Result<(), E> {
        while let Some(chunk) = bytes.utf8_chunks().next() {
            self.push_str(chunk.valid());
            let [_, middle, last, rest @ ..] = &bytes[chunk.valid().len()..] else { break };
            self.push_surrogate(0xD000 | u16::from(middle & 0x3F) << 6 | u16::from(last & 0x3F));
            bytes = rest;
        }
        Ok(())
    }
}
