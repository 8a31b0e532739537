//! What a script can answer.

use std::io::{self, Write};
use std::net::TcpStream;
use std::sync::atomic::{AtomicU64, Ordering};

use serde_json::{Value, json};

use super::wire::{Close, DONE, Said, unnamed};
use super::{Request, rules};

/// One answer of a [`ModelServer`](super::ModelServer).
///
/// [`text`](Self::text), [`call`](Self::call) and [`calls`](Self::calls) are given in the
/// request's protocol, and report a usage of 10 tokens in and 5 out.
#[derive(Clone, Debug)]
pub struct Reply {
    /// `None` sends nothing at all.
    status: Option<u16>,
    headers: Vec<(String, String)>,
    body: Vec<u8>,
    /// What becomes the body, once the protocol is known.
    said: Option<Said>,
    ending: Ending,
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum Ending {
    /// The body ends, and the connection can be used again.
    KeepAlive,
    /// The body ends as the connection closes.
    Close,
    /// The connection closes in the middle of the body.
    Break,
    /// Nothing more comes.
    Hang,
}

impl Reply {
    /// A final answer, streamed a word at a time.
    pub fn text(text: &str) -> Self {
        Self::saying(Said { text: text.into(), ..Said::default() })
    }

    /// One tool call.
    pub fn call(name: &str, arguments: Value) -> Self {
        Self::calls([(name, arguments)])
    }

    /// Several tool calls in one step. No two calls in a process have the same id.
    pub fn calls<'a>(calls: impl IntoIterator<Item = (&'a str, Value)>) -> Self {
        static SERIAL: AtomicU64 = AtomicU64::new(1);
        let calls = calls.into_iter().map(|(name, arguments)| {
            let id = format!("call_{}", SERIAL.fetch_add(1, Ordering::Relaxed));
            [id, name.into(), arguments.to_string()]
        });
        Self::saying(Said { calls: calls.collect(), ..Said::default() })
    }

    /// Puts reasoning before the text or calls, signed if the protocol signs it.
    #[must_use]
    pub fn reasoning(mut self, reasoning: &str) -> Self {
        self.said.get_or_insert_default().reasoning = reasoning.into();
        self
    }

    /// Reports this many tokens in and out for the text or calls.
    #[must_use]
    pub fn usage(mut self, input: u64, output: u64) -> Self {
        self.said.get_or_insert_default().usage = Some((input, output));
        self
    }

    /// Exactly these chat chunks, then `[DONE]`. See [`delta`](Self::delta) and [`finish`](Self::finish).
    pub fn chunks(chunks: impl IntoIterator<Item = Value>) -> Self {
        Self::stream(unnamed(chunks) + DONE, Ending::KeepAlive)
    }

    /// Exactly these bytes as an event stream; then the connection closes.
    pub fn raw(bytes: impl AsRef<[u8]>) -> Self {
        Self::stream(bytes.as_ref(), Ending::Close)
    }

    /// A plain response, labelled as JSON.
    pub fn status(status: u16, body: &str) -> Self {
        let reply = Self::stream(body, Ending::KeepAlive);
        Self { status: Some(status), ..reply }.header("content-type", "application/json")
    }

    /// An error in OpenAI's form.
    pub fn error(status: u16, message: &str) -> Self {
        Self::status(status, &json!({ "error": { "message": message } }).to_string())
    }

    /// Never answers.
    pub fn hang() -> Self {
        Self { status: None, ..Self::stream("", Ending::Hang) }
    }

    /// Streams this text, and never finishes.
    pub fn text_then_hang(text: &str) -> Self {
        Self::saying(Said { text: text.into(), close: Close::Never, ..Said::default() }).then_hang()
    }

    /// Sets the header with this lower-case name.
    #[must_use]
    pub fn header(mut self, name: &str, value: &str) -> Self {
        self.headers.retain(|(each, _)| each != name);
        self.headers.push((name.into(), value.into()));
        self
    }

    /// Leaves the body open after its last byte.
    #[must_use]
    pub fn then_hang(self) -> Self {
        Self { ending: Ending::Hang, ..self }
    }

    /// Drops the connection without ending the body.
    #[must_use]
    pub fn then_break(self) -> Self {
        Self { ending: Ending::Break, ..self }
    }

    /// The chunk that carries `delta`.
    pub fn delta(delta: Value) -> Value {
        json!({ "choices": [{ "index": 0, "delta": delta, "finish_reason": null }] })
    }

    /// The chunk that ends an answer for this reason.
    pub fn finish(reason: &str) -> Value {
        json!({ "choices": [{ "index": 0, "delta": {}, "finish_reason": reason }] })
    }

    fn saying(said: Said) -> Self {
        Self { said: Some(said), ..Self::stream("", Ending::KeepAlive) }
    }

    fn stream(body: impl Into<Vec<u8>>, ending: Ending) -> Self {
        let headers = vec![("content-type".into(), "text/event-stream".into())];
        Self { status: Some(200), headers, body: body.into(), said: None, ending }
    }

    /// Writes it, and tells whether the connection can take another request.
    pub(super) fn send(mut self, request: &Request, mut socket: &TcpStream) -> io::Result<bool> {
        if let Some(said) = &self.said {
            self.body = request.wire().stream(said, &rules::seal(request, usize::MAX)).into();
        }
        if let Some(status) = self.status {
            socket.write_all(&self.encode(status)?)?;
        }
        if self.ending == Ending::Hang {
            io::copy(&mut socket, &mut io::sink())?;
        }
        Ok(self.ending == Ending::KeepAlive)
    }

    fn encode(&self, status: u16) -> io::Result<Vec<u8>> {
        let mut out = Vec::new();
        write!(out, "HTTP/1.1 {status} Scripted\r\n")?;
        for (name, value) in &self.headers {
            write!(out, "{name}: {value}\r\n")?;
        }
        if self.ending == Ending::Close {
            return Ok([&out, b"connection: close\r\n\r\n".as_slice(), &self.body].concat());
        }
        out.extend(b"transfer-encoding: chunked\r\n\r\n");
        // Like a real server's, the chunks are many and small.
        for line in self.body.split_inclusive(|&byte| byte == b'\n') {
            write!(out, "{:x}\r\n", line.len())?;
            out.extend_from_slice(line);
            out.extend(b"\r\n");
        }
        if self.ending == Ending::KeepAlive {
            out.extend(b"0\r\n\r\n");
        }
        Ok(out)
    }
}
