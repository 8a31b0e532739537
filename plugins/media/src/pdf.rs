//! Checks a PDF for what makes providers refuse one, without parsing all of it.

use std::io::Read;

use flate2::bufread::ZlibDecoder;
use harness_sdk::prelude::*;
use memchr::memmem;

use crate::{Fit, damaged, unfit};

pub const MEDIA_TYPE: &str = "application/pdf";

const MAX_BYTES: usize = 10 << 20;
const MAX_PAGES: u64 = 100;
const MAX_INFLATED_BYTES: usize = 32 << 20;
const MAX_OBJECT_STREAMS: usize = 10_000;
/// How far from the end readers look for the trailer.
const TRAILER_BYTES: usize = 1024;
/// A page goes to the model as its text and as a picture.
const TOKENS_PER_PAGE: u64 = 2000;
const TAKE_PART: &str = "split it, or extract its text, say with `pdftotext`";

pub fn fit(bytes: Blob) -> Result<Fit> {
    if bytes.len() > MAX_BYTES {
        return Err(unfit(format!("the PDF has more than {} MiB", MAX_BYTES >> 20), TAKE_PART));
    }
    if !has_trailer(&bytes) {
        return Err(damaged("PDF", "its trailer is missing, so it may be cut short"));
    }
    if after(&bytes, "/Encrypt").any(|value| value.starts_with(b"<<") || number(value).is_some()) {
        return Err(unfit("the PDF is encrypted", "save a copy that has no password"));
    }
    let pages = pages(&bytes);
    if pages == 0 {
        return Err(damaged("PDF", "no page can be found in it"));
    }
    if pages > MAX_PAGES {
        return Err(unfit(format!("the PDF has {pages} pages, over {MAX_PAGES}"), TAKE_PART));
    }
    let description = format!("a PDF of {pages} page{}", if pages == 1 { "" } else { "s" });
    Ok(Fit { media_type: MEDIA_TYPE, bytes, tokens: pages * TOKENS_PER_PAGE, description })
}

fn has_trailer(bytes: &[u8]) -> bool {
    let end = bytes.iter().rposition(|byte| *byte != 0).map_or(0, |last| last + 1);
    let tail = &bytes[end.saturating_sub(TRAILER_BYTES)..end];
    after(tail, "startxref").last().is_some_and(|rest| {
        number(rest).is_some_and(|offset| offset < end as u64)
            && memmem::find(rest, b"%%EOF").is_some()
    })
}

/// An edited file may hold a page twice, so the page tree's own count is an upper bound.
fn pages(bytes: &[u8]) -> u64 {
    let packed = packed_objects(bytes);
    let values = |key| after(bytes, key).chain(after(&packed, key));
    let is_page = |value: &&[u8]| {
        let rest = value.strip_prefix(b"/Page");
        rest.is_some_and(|rest| !rest.first().is_some_and(u8::is_ascii_alphanumeric))
    };
    let found = values("/Type").filter(is_page).count() as u64;
    values("/Count").filter_map(number).max().map_or(found, |stated| found.min(stated))
}

/// The content of the object streams, where most newer files keep their pages.
fn packed_objects(bytes: &[u8]) -> Vec<u8> {
    let (mut objects, mut rest) = (Vec::new(), bytes);
    for _ in 0..MAX_OBJECT_STREAMS {
        let header = after(rest, "/ObjStm").next();
        let Some(stream) = header.and_then(|header| after(header, "stream").next()) else { break };
        let room = MAX_INFLATED_BYTES.saturating_sub(objects.len()) as u64;
        // One that does not inflate is plain text, and searched as such, or it hides no page.
        let _ = ZlibDecoder::new(stream).take(room).read_to_end(&mut objects);
        rest = stream;
    }
    objects
}

/// What follows each `key`, less the space between.
fn after<'a>(bytes: &'a [u8], key: &'static str) -> impl Iterator<Item = &'a [u8]> {
    memmem::find_iter(bytes, key).map(move |at| bytes[at + key.len()..].trim_ascii_start())
}

fn number(bytes: &[u8]) -> Option<u64> {
    let digits = bytes.iter().take_while(|byte| byte.is_ascii_digit()).count();
    str::from_utf8(&bytes[..digits]).ok()?.parse().ok()
}
