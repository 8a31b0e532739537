//! Turns a file's bytes into an image or PDF that every provider takes, or says why not.

mod pdf;
mod picture;
mod shrink;
mod whole;

use base64::prelude::{BASE64_STANDARD, Engine};
use harness_sdk::prelude::*;
use harness_seams::media::{MAX_RAW_BYTES, Prepared, Preparer, PreparerProvider, Raw, sniff};
use harness_seams::message::Media;

plugin! {
    name: "media",
    provides: [Preparer],
    lazy: true,
    start: async |cx: Context, _| cx.provide::<Preparer>(Arc::new(Local)),
}

struct Local;

/// Bytes that are fit to send.
struct Fit {
    media_type: &'static str,
    bytes: Blob,
    tokens: u64,
    description: String,
}

#[async_trait]
impl PreparerProvider for Local {
    async fn prepare(&self, cx: Context, raw: Raw) -> Result<Prepared> {
        cx.unless_cancelled(cx.blocking(move || prepare(raw))).await?
    }
}

fn prepare(Raw { name, bytes, .. }: Raw) -> Result<Prepared> {
    if bytes.len() as u64 > MAX_RAW_BYTES {
        let cause = format!("it has more than {} MiB", MAX_RAW_BYTES >> 20);
        return Err(unfit(cause, "make a smaller copy"));
    }
    let fit = match sniff(&bytes) {
        Some(pdf::MEDIA_TYPE) => pdf::fit(bytes)?,
        Some(media_type) => picture::fit(media_type, bytes)?,
        None => {
            return Err(unfit(
                "it is no PNG, JPEG, GIF, WebP or PDF",
                "convert it to one of those",
            ));
        }
    };
    let media = Media::new(fit.media_type, BASE64_STANDARD.encode(&*fit.bytes));
    Ok(Prepared::new(media.name(name).tokens(fit.tokens), fit.description))
}

fn unfit(cause: impl Into<String>, remedy: &str) -> Error {
    Error::new(code::INVALID, cause).remedy(remedy)
}

fn damaged(kind: &str, how: impl std::fmt::Display) -> Error {
    let how = how.to_string();
    unfit(format!("the {kind} is damaged: {}", how.trim()), "get a whole copy, or export it again")
}
