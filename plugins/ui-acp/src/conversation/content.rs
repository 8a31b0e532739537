//! A prompt's blocks, as words and attachments.

use agent_client_protocol::v1::schema::{ContentBlock, EmbeddedResourceResource as Resource};
use base64::prelude::{BASE64_STANDARD, Engine};
use harness_front::attach::Attachments;
use harness_sdk::prelude::*;
use percent_encoding::percent_decode_str;

use crate::failure::invalid;

/// A link is only named. The model reads it with its tools, and so within the boundary and rules.
pub async fn read(cx: &Context, blocks: Vec<ContentBlock>) -> Result<(String, Attachments)> {
    let (mut words, mut files) = (String::new(), Attachments::default());
    for block in blocks {
        let (text, file) = match block {
            ContentBlock::Text(block) => (block.text, None),
            ContentBlock::ResourceLink(link) => (name(&link.uri), None),
            ContentBlock::Image(image) => {
                let name = image.uri.as_deref().map_or_else(|| "image".into(), name);
                (String::new(), Some((name, decode(&image.data)?)))
            }
            ContentBlock::Resource(embedded) => {
                let (uri, bytes) = match embedded.resource {
                    Resource::TextResourceContents(it) => (it.uri, it.text.into_bytes()),
                    Resource::BlobResourceContents(it) => (it.uri, decode(&it.blob)?),
                    _ => return Err(unreadable()),
                };
                (name(&uri), Some((name(&uri), bytes)))
            }
            _ => return Err(unreadable()),
        };
        let touches = |edge: Option<char>| edge.is_some_and(|edge| !edge.is_whitespace());
        if touches(words.chars().next_back()) && touches(text.chars().next()) {
            words.push(' ');
        }
        words += &text;
        if let Some((name, bytes)) = file {
            files.add(cx, &name, &bytes).await.map_err(|error| error.recode(code::INVALID))?;
        }
    }
    Ok((words, files))
}

/// A file's path, with any range of lines after it; or else the address as it is.
fn name(uri: &str) -> String {
    let path = uri.strip_prefix("file://").map(|it| it.strip_prefix("localhost").unwrap_or(it));
    match path.filter(|path| path.starts_with('/')) {
        Some(path) => percent_decode_str(path).decode_utf8_lossy().into(),
        None => uri.into(),
    }
}

fn decode(base64: &str) -> Result<Vec<u8>> {
    let decoded = BASE64_STANDARD.decode(base64);
    decoded.map_err(|error| invalid(format!("an attachment is not in base64: {error}")))
}

fn unreadable() -> Error {
    invalid("the prompt has a kind of content that the agent can't take")
        .remedy("send text, links, images or PDFs")
}
