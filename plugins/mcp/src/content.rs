//! Turns the protocol's content blocks into text and media for the model.

use base64::Engine as _;
use base64::engine::general_purpose::STANDARD_NO_PAD;
use harness_sdk::prelude::*;
use harness_seams::media::{Preparer, Raw, sniff};
use harness_seams::message::Media;

use crate::spill;
use crate::text::{self, at};

/// How many images and files one result may bring.
const MAX_BINARIES: usize = 10;

pub struct Content<'a> {
    cx: &'a Context,
    texts: Vec<String>,
    media: Vec<Media>,
    binaries: usize,
}

impl<'a> Content<'a> {
    pub fn new(cx: &'a Context) -> Self {
        Self { cx, texts: Vec::new(), media: Vec::new(), binaries: 0 }
    }

    pub fn say(&mut self, text: impl Into<String>) {
        self.texts.push(text.into());
    }

    pub fn finish(self) -> (String, Vec<Media>) {
        let text = self.texts.join("\n");
        (if text.trim().is_empty() { "(no content)".into() } else { text }, self.media)
    }

    /// Adds the result of `tools/call`.
    pub async fn add_result(&mut self, result: &Value) {
        let blocks = blocks(result);
        for block in blocks {
            self.add(block).await;
        }
        let structured = &result["structuredContent"];
        if !structured.is_null() && !is_repeated(structured, blocks) {
            self.say(structured.to_string());
        }
    }

    pub async fn add(&mut self, block: &Value) {
        match (at(block, "type"), block["text"].as_str().or(block.as_str())) {
            (_, Some(text)) => self.say(text),
            (kind @ ("image" | "audio"), _) => self.add_binary(kind, block, "data").await,
            ("resource", _) => {
                self.say(format!("[resource {} ]", at(&block["resource"], "uri")));
                self.add_resource(&block["resource"]).await;
            }
            ("resource_link", _) => self.say(format!("[link to resource {} ]", describe(block))),
            (kind, _) => {
                self.say(format!("[content of the unknown type `{}`]", text::line(kind, 40)))
            }
        }
    }

    /// Adds the contents of one resource.
    pub async fn add_resource(&mut self, resource: &Value) {
        match resource["text"].as_str() {
            Some(text) => self.say(text),
            None => self.add_binary("file", resource, "blob").await,
        }
    }

    async fn add_binary(&mut self, kind: &str, holder: &Value, key: &str) {
        let label = text::line(&format!("{kind} {}", at(holder, "mimeType")), 80);
        self.binaries += 1;
        let taken = self.take(kind, &label, at(holder, key)).await;
        self.say(taken.unwrap_or_else(|error| format!("[{label} left out: {}]", error.message)));
    }

    async fn take(&mut self, kind: &str, label: &str, encoded: &str) -> Result<String> {
        if self.binaries > MAX_BINARIES {
            return Err(Error::failed(format!("a result may have {MAX_BINARIES}")));
        }
        let bare = encoded.bytes().filter(|byte| !byte.is_ascii_whitespace() && *byte != b'=');
        let bytes = STANDARD_NO_PAD.decode(Vec::from_iter(bare));
        let bytes = bytes.map_err(|_| Error::failed("it is not base64"))?;
        if sniff(&bytes).is_some() {
            let prepared = self.cx.service::<Preparer>().prepare(Raw::new(kind, bytes)).await?;
            self.media.push(prepared.media);
            return Ok(format!("[attached: {}]", prepared.description));
        }
        match std::str::from_utf8(&bytes) {
            Ok(text) if kind != "audio" && !text.contains('\0') => Ok(text.into()),
            _ => {
                let stored = spill::store(self.cx, bytes.into()).await?;
                Ok(format!("[{label} of {} bytes, saved at {} ]", stored.size, stored.location))
            }
        }
    }
}

/// A resource, a link to one or a template, in a line.
pub fn describe(resource: &Value) -> String {
    let uri = resource["uri"].as_str().unwrap_or(at(resource, "uriTemplate"));
    let about = ["name", "mimeType", "description"].map(|key| text::line(at(resource, key), 200));
    let about = Vec::from_iter(about.into_iter().filter(|it| !it.is_empty() && it != uri));
    match about.is_empty() {
        true => uri.into(),
        false => format!("{uri} ({})", about.join("; ")),
    }
}

/// Whether the blocks are `structured` over again: as JSON, or as what it wraps under one key.
fn is_repeated(structured: &Value, blocks: &[Value]) -> bool {
    let says = |block: &Value, value: &Value| {
        let parsed = || serde_json::from_str::<Value>(at(block, "text"));
        block == value || block["text"] == *value || parsed().is_ok_and(|it| it == *value)
    };
    let wrapper = structured.as_object().filter(|fields| fields.len() == 1);
    let is_said = |value: &Value| {
        let items = value.as_array().filter(|items| items.len() == blocks.len());
        !value.is_null() && blocks.iter().any(|block| says(block, value))
            || items.is_some_and(|items| std::iter::zip(blocks, items).all(|(a, b)| says(a, b)))
    };
    !blocks.is_empty()
        && wrapper.into_iter().flat_map(|it| it.values()).chain([structured]).any(is_said)
}

/// The `content` of a result or a message, which may be one block or a list.
pub fn blocks(holder: &Value) -> &[Value] {
    match &holder["content"] {
        Value::Null => &[],
        Value::Array(blocks) => blocks,
        lone => std::slice::from_ref(lone),
    }
}
