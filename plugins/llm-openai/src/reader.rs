//! Turns a response's body into events: those of one read are joined.

use std::time::{Duration, Instant};

use futures::{FutureExt, stream};
use harness_sdk::prelude::*;
use harness_seams::llm::Event;

use crate::answer::Answer;
use crate::{failure, sse};

/// How long the usage is waited for after the finish reason, and the body's end after `[DONE]`.
const LINGER: Duration = Duration::from_secs(2);

struct Reader {
    cx: Context,
    body: Stream<Blob>,
    form: Form,
    chunks: Chunks,
}

/// Judged by the first byte, as servers mislabel both forms.
enum Form {
    Unknown,
    Events(sse::Parser),
    /// One JSON completion or error, or a web page.
    Whole(Vec<u8>),
}

struct Chunks {
    answer: Answer,
    /// `[DONE]` has come.
    done: bool,
    /// An event has come since `deadline` was set.
    progressed: bool,
    /// When to stop waiting for more of an answer that is finished.
    deadline: Option<Instant>,
}

pub(crate) fn events(cx: &Context, body: Stream<Blob>, answer: Answer) -> Stream<Event> {
    let chunks = Chunks { answer, done: false, progressed: false, deadline: None };
    let reader = Reader { cx: cx.clone(), body, form: Form::Unknown, chunks };
    let batches = stream::unfold(Some(reader), async |reader| {
        let mut reader = reader?;
        let more = reader.read().await;
        let mut events = Vec::from_iter(reader.chunks.answer.fresh().map(Ok));
        match more {
            Ok(true) => return Some((events, Some(reader))),
            Ok(false) => events.push(reader.finish()),
            Err(error) => events.push(Err(error)),
        }
        Some((events, None))
    });
    cx.stream(batches.flat_map(stream::iter))
}

impl Reader {
    /// Takes in one read, and tells whether there may be more.
    async fn read(&mut self) -> Result<bool> {
        let next = match self.chunks.time_left() {
            Some(Duration::ZERO) => None,
            Some(left) => self.cx.timeout(left, self.body.next()).await.unwrap_or(None),
            None => self.body.next().await,
        };
        match next {
            Some(Ok(bytes)) => self.feed(&bytes).map(|()| !self.chunks.done),
            Some(Err(error)) if error.is(code::CANCELLED) => Err(error),
            // A broken connection costs nothing once the answer is finished.
            Some(Err(error)) => {
                self.end()?;
                if self.chunks.answer.is_finished() { Ok(false) } else { Err(error) }
            }
            None => self.end().map(|()| false),
        }
    }

    fn feed(&mut self, bytes: &[u8]) -> Result<()> {
        if let Form::Unknown = self.form {
            self.form = match bytes.trim_ascii_start().first() {
                None => return Ok(()),
                Some(b'{' | b'[' | b'<') => Form::Whole(Vec::new()),
                Some(_) => Form::Events(sse::Parser::default()),
            };
        }
        let held = match &mut self.form {
            Form::Unknown => 0,
            Form::Events(parser) => {
                parser.feed(bytes, |event| self.chunks.event(&event, false))?;
                parser.held()
            }
            Form::Whole(body) => {
                body.extend_from_slice(bytes);
                body.len()
            }
        };
        self.chunks.answer.check_size(held)
    }

    fn end(&mut self) -> Result<()> {
        match &mut self.form {
            Form::Unknown => Ok(()),
            Form::Events(parser) => parser.finish(|event| self.chunks.event(&event, true)),
            Form::Whole(body) => self.chunks.whole(&String::from_utf8_lossy(body)),
        }
    }

    fn finish(self) -> Result<Event> {
        let Self { cx, mut body, chunks, .. } = self;
        // The connection can be used again only if the body is read to its end, but the answer
        // need not wait for that.
        if chunks.done && !matches!(body.next().now_or_never(), Some(None)) {
            let timer = cx.clone();
            cx.spawn(async move {
                let _ = timer.timeout(LINGER, body.count()).await;
                Ok(())
            });
        }
        chunks.answer.finish().map(Event::Done)
    }
}

impl Chunks {
    fn time_left(&mut self) -> Option<Duration> {
        if std::mem::take(&mut self.progressed) && self.answer.is_finished() {
            self.deadline = Some(Instant::now() + LINGER);
        }
        self.deadline.map(|deadline| deadline.saturating_duration_since(Instant::now()))
    }

    /// The `last` event had no blank line after it, so it may have been cut short.
    fn event(&mut self, event: &sse::Event<'_>, last: bool) -> Result<()> {
        let data = event.data.trim_ascii();
        // The strict check is much the faster, and nearly always passes.
        let data = str::from_utf8(data).map_or_else(|_| String::from_utf8_lossy(data), Into::into);
        if self.done || data == "[DONE]" {
            self.done = true;
            return Ok(());
        }
        if event.name == b"error" || data.starts_with("[{") {
            return Err(failure::reported(&self.answer.peer, &data));
        }
        // Anything else is some gateway's keep-alive.
        if !data.starts_with('{') {
            return Ok(());
        }
        self.progressed |= event.name != b"ping";
        match serde_json::from_str(&data) {
            Ok(chunk) => self.answer.push(&chunk, &data, false),
            Err(_) if last || !matches!(event.name, b"" | b"message") => Ok(()),
            // Skipping it could leave a hole in a call's arguments.
            Err(cause) => Err(failure::garbled(&self.answer.peer, &cause)),
        }
    }

    fn whole(&mut self, body: &str) -> Result<()> {
        let body = body.trim();
        match serde_json::from_str(body) {
            _ if body.starts_with('[') => return Err(failure::reported(&self.answer.peer, body)),
            Ok(chunk) => self.answer.push(&chunk, body, true)?,
            Err(cause) if cause.is_eof() => return Ok(()),
            Err(_) => {}
        }
        match self.answer.is_finished() {
            true => Ok(()),
            false => Err(failure::foreign(&self.answer.peer, body)),
        }
    }
}
