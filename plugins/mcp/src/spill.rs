//! Keeps what is too large for the history as an artifact.

use harness_sdk::prelude::*;
use harness_seams::artifacts::{Artifacts, Store, Stored};

/// How far a cut may move to fall between lines or words, so that it splits no secret.
const SLACK: usize = 200;

pub async fn store(cx: &Context, bytes: Blob) -> Result<Stored> {
    let content = cx.stream(futures::stream::iter([Ok(bytes)]));
    cx.service::<Artifacts>().store(Store::new("mcp", content)).await
}

/// `text`, or about `limit` bytes of its start and end, and where the whole of it is.
pub async fn fit(cx: &Context, text: String, limit: usize) -> String {
    let size = text.len();
    if size <= limit {
        return text;
    }
    let head = &text[..cut(&text, limit * 3 / 4)];
    let tail = &text[cut(&text, size - limit / 4)..];
    let excerpt =
        format!("{head}\n[… {} bytes left out …]\n{tail}", size - head.len() - tail.len());
    // The space keeps the bracket from being read as part of the location.
    match store(cx, text.into()).await {
        Ok(Stored { location, size: kept, capped, .. }) => {
            let what = if capped { format!("The first {kept} are") } else { "All of it is".into() };
            format!(
                "{excerpt}\n[The result has {size} bytes. {what} saved for read_file at {location} ]"
            )
        }
        Err(_) => format!("{excerpt}\n[The result has {size} bytes. Ask for less.]"),
    }
}

fn cut(text: &str, near: usize) -> usize {
    let (from, to) =
        (text.floor_char_boundary(near.saturating_sub(SLACK)), text.floor_char_boundary(near));
    let window = &text[from..to];
    window.rfind('\n').or(window.rfind([' ', ','])).map_or(to, |found| from + found + 1)
}
