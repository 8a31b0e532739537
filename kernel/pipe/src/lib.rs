//! Carries envelopes over a pipe, so that a plugin can live in another process, language or
//! machine. Each side [`connect`]s, serves one handler, and gets the other side's.
//!
//! # The protocol
//!
//! Both sides are equal. Each line is one JSON-RPC 2.0 message in UTF-8, of at most 64 MiB; blank
//! lines are skipped. There are no batches. A side takes messages in order, and never stops reading
//! in order to write.
//!
//! A side numbers what it sends (calls, handlers, streams and blobs) from one counter, which starts
//! at 1. Handler 0 is the one that it serves from the start.
//!
//! ## Calls
//!
//! ```text
//! > {"jsonrpc":"2.0","id":1,"method":"call","params":{"handler":0,"method":"greet",
//!    "scope":{},"depth":0,"cancelled":false,"request":{"head":"Ada"}}}
//! < {"jsonrpc":"2.0","id":1,"result":{"head":"Good morning, Ada"}}
//! < {"jsonrpc":"2.0","method":"release","params":{"id":1}}
//! ```
//!
//! `call` is the only request. `handler` and `request` are required; the rest default to what is
//! shown, and `method` to `""`. A call made on behalf of another repeats its `scope` (or narrows
//! it) and its `depth`, and passes on its cancel signal.
//!
//! The request and the result are **envelopes**: `head` is any JSON value, and the optional arrays
//! `blobs`, `streams` and `handlers` hold the sender's ids. The head names them by index.
//!
//! A **failure** is `"error":{"code":-32000,"message":…,"data":…}`, where `data` has `code` and
//! `message`, and may have `place`, `remedy`, `retryable` and `details`.
//!
//! ## Notifications
//!
//! | Method | Params | Sent by | Means |
//! |---|---|---|---|
//! | `cancel` | `id` | the caller | Wind up this call, and whatever it left running. It may follow the answer. |
//! | `abandon` | `id` | the caller | Stop this call now. If it has no answer yet, it gets a failure. |
//! | `release` | `id` | whoever received the id | I am done with this handler, this stream, or this call's cancel signal. |
//! | `pull` | `id`, `count` | a stream's reader | Send up to `count` more items. A stream starts with no credit. |
//! | `item` | `id`, and `result` or `error` | its writer | The next envelope or failure. It uses one credit. |
//! | `end` | `id` | its writer | There are no more items. |
//! | `blob` | `id`, `base64` | its owner | Keep these bytes; envelopes will name them. |
//! | `forget` | `id` | its owner | No later envelope names this blob. |
//!
//! Every call, handler and stream is released exactly once, also one that comes in an answer or
//! item that nobody waits for any more. Releasing a stream stops its writer. A blob is sent once
//! and named many times; its owner forgets the least recently named, to keep them under 64 MiB.
//!
//! ## Faults
//!
//! Messages cross, so a notification about an id that is gone is ignored. So are unknown
//! notifications and fields; an unknown request gets error -32601. Any other line that breaks these
//! rules closes the pipe, since a call might wait for ever on what it was meant to say.
//!
//! When the pipe closes, every open call and stream fails with the code `unavailable`, and the
//! calls being served are cancelled.

mod blobs;
mod lines;
mod peer;
mod proxy;
mod wire;

use std::time::Duration;

use harness_abi::{CallContext, Handler};
use harness_sdk::Result;
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::sync::mpsc;

use crate::lines::{Inbox, Outbox};
use crate::peer::Peer;
use crate::proxy::Link;
pub use crate::proxy::is_closed;

/// The bounds that one side keeps. The defaults are the protocol's.
#[derive(Clone, Copy, Debug)]
pub struct Limits {
    /// The longest line, in bytes. A message that would be longer fails alone, unsent.
    pub line: usize,
    /// How many bytes of blobs the other side is asked to keep between messages.
    pub blob_cache: usize,
    /// How long the calls being served may go on once the pipe has closed.
    pub grace: Duration,
    /// The credit that each stream in an answer starts with. It saves a round trip, but items are
    /// then made before anybody asks for them.
    pub credit: u16,
    /// Closes the pipe when nothing has come for this long, and writes blank lines so that the
    /// other side, which must have the same limit, does not.
    pub silence: Option<Duration>,
}

impl Default for Limits {
    fn default() -> Self {
        let grace = Duration::from_secs(2);
        Self { line: 64 << 20, blob_cache: 64 << 20, grace, credit: 0, silence: None }
    }
}

/// Serves `served` on a pipe. Returns the other side's handler, and the future that runs the pipe.
///
/// The future needs a tokio runtime. It ends when the other side closes the pipe, with an error if
/// that side broke the protocol; dropping it closes the pipe from this side.
///
/// Incoming calls begin in the order in which they were made. Each runs in a child of `root`, and
/// is refused if its scope is wider than that of `root`.
pub fn connect(
    reader: impl AsyncRead + Unpin + Send + 'static,
    writer: impl AsyncWrite + Unpin + Send + 'static,
    root: CallContext,
    served: Handler,
    limits: Limits,
) -> (Handler, impl Future<Output = Result<()>> + Send + 'static) {
    let (link, mut events) = Link::new();
    let (lines, unwritten) = mpsc::unbounded_channel();
    let far = link.handler(0);
    let mut inbox = Inbox::new(reader, limits.line, limits.silence);
    let mut peer = Peer::new(link, Outbox::new(lines, limits.line), root, served, limits);
    let running = async move {
        let mut writing = Box::pin(async move {
            let error = lines::write_all(writer, unwritten, limits.silence).await;
            // A program that has ended may have left its last answers in the pipe.
            tokio::time::sleep(limits.grace).await;
            error
        });
        let outcome = loop {
            tokio::select! {
                line = inbox.next() => match line {
                    Ok(Some(line)) => if let Err(error) = peer.receive(&line) {
                        break Err(lines::unfit(&line, error));
                    },
                    Ok(None) => break Ok(()),
                    Err(error) => break Err(error),
                },
                Some(event) = events.recv() => peer.act(event),
                outcome = &mut writing => break outcome,
            }
        };
        let mut serving = peer.close(outcome.as_ref().err());
        drop((events, inbox, writing));
        let finished = async { while serving.join_next().await.is_some() {} };
        let _ = tokio::time::timeout(limits.grace, finished).await;
        serving.shutdown().await;
        outcome
    };
    (far, running)
}
