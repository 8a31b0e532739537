//! Server-sent events, each of bounded size.

use std::io::{self, Cursor};
use std::sync::OnceLock;

use futures::stream::BoxStream;
use harness_sdk::prelude::*;
use sse_stream::{Sse, SseStream};

use crate::message;

/// The first error is the last item.
pub fn read(body: Stream<Blob>) -> BoxStream<'static, Result<Sse>> {
    let cause = Arc::new(OnceLock::new());
    let (kept, mut meter) = (cause.clone(), Meter::default());
    let chunks = body.map(move |chunk| match chunk.and_then(|chunk| meter.admit(chunk)) {
        Ok(chunk) => Ok(Cursor::new(chunk)),
        Err(error) => Err(io::Error::other(kept.get_or_init(|| error).clone())),
    });
    let events = SseStream::from_bytes_stream(chunks).scan(false, move |has_failed, event| {
        let explain = |error| {
            let malformed = || Error::failed(format!("the server's events are malformed: {error}"));
            cause.get().cloned().unwrap_or_else(malformed)
        };
        let is_over = std::mem::replace(has_failed, event.is_err());
        std::future::ready((!is_over).then(|| event.map_err(explain)))
    });
    events.boxed()
}

pub fn is_message(event: &Sse) -> bool {
    matches!(event.event.as_deref(), None | Some("" | "message"))
}

/// Counts the bytes since the last blank line.
#[derive(Default)]
struct Meter {
    length: usize,
    last: u8,
}

impl Meter {
    fn admit(&mut self, chunk: Blob) -> Result<Blob> {
        let before = |at: usize| at.checked_sub(1).map_or(self.last, |at| chunk[at]);
        let is_blank =
            |at: &usize| matches!((before(*at), chunk[*at]), (b'\n', _) | (b'\r', b'\r'));
        let blank = memchr::memrchr2_iter(b'\n', b'\r', &chunk).find(is_blank);
        self.length = blank.map_or(self.length + chunk.len(), |at| chunk.len() - at);
        self.last = chunk.last().copied().unwrap_or(self.last);
        if self.length > message::LIMIT { Err(message::too_large()) } else { Ok(chunk) }
    }
}
