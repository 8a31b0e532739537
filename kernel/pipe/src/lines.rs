//! Reads and writes lines of bounded length.

use std::time::Duration;

use harness_sdk::{Error, Result, code};
use serde::Serialize;
use tokio::io::{AsyncBufReadExt, AsyncRead, AsyncWrite, AsyncWriteExt};
use tokio::io::{BufReader, BufWriter};
use tokio::sync::mpsc::{UnboundedReceiver, UnboundedSender};
use tokio::time::{Instant, timeout, timeout_at};

use crate::wire::{Request, Versioned};

/// How many signs of life a side gives within the silence that the other allows.
const BEATS: u32 = 4;

pub(crate) struct Inbox<R> {
    reader: BufReader<R>,
    /// Kept here, so that a read which is dropped half way loses nothing.
    line: Vec<u8>,
    limit: usize,
    silence: Option<Duration>,
    last_heard: Instant,
}

impl<R: AsyncRead + Unpin> Inbox<R> {
    pub fn new(reader: R, limit: usize, silence: Option<Duration>) -> Self {
        let reader = BufReader::with_capacity(64 << 10, reader);
        Self { reader, line: Vec::new(), limit, silence, last_heard: Instant::now() }
    }

    /// The next line, or `None` once the other side has closed the pipe.
    pub async fn next(&mut self) -> Result<Option<Vec<u8>>> {
        while self.line.len() <= self.limit && !self.line.ends_with(b"\n") && self.read().await? {}
        let line = std::mem::take(&mut self.line);
        if line.len() > self.limit && !line.ends_with(b"\n") {
            return Err(unfit(&line, Error::failed(format!("it is over {} bytes", self.limit))));
        }
        Ok(Some(line).filter(|line| !line.is_empty()))
    }

    /// Adds to the line what has come of it, unless the pipe has closed. Any byte counts as a sign
    /// of life, since a long line may take its time on a slow link.
    async fn read(&mut self) -> Result<bool> {
        let filling = self.reader.fill_buf();
        let mut come = match self.silence {
            None => filling.await?,
            Some(silence) => {
                timeout_at(self.last_heard + silence, filling).await.map_err(|_| {
                    Error::new(code::TIMEOUT, format!("the other side was silent for {silence:?}"))
                })??
            }
        };
        come = &come[..come.len().min(self.limit.saturating_add(1) - self.line.len())];
        let taken = std::io::BufRead::read_until(&mut come, b'\n', &mut self.line)?;
        self.reader.consume(taken);
        self.last_heard = Instant::now();
        Ok(taken > 0)
    }
}

/// Says that the other side wrote `line`, and should not have.
pub(crate) fn unfit(line: &[u8], cause: Error) -> Error {
    let start = String::from_utf8_lossy(&line[..line.len().min(80)]);
    Error::new(code::INVALID, format!("a line breaks the protocol: {}", cause.message))
        .at(format_args!("the line that starts {:?}", start.trim_end()))
        .remedy("write one JSON-RPC message a line to the pipe, and logs to stderr")
}

/// Queues lines, so that reading never waits for writing. Open calls and credit bound the queue.
#[derive(Clone)]
pub(crate) struct Outbox {
    lines: UnboundedSender<Vec<u8>>,
    limit: usize,
}

impl Outbox {
    pub fn new(lines: UnboundedSender<Vec<u8>>, limit: usize) -> Self {
        Self { lines, limit }
    }

    /// Fails only if the message is too long.
    pub fn send(&self, message: impl Serialize) -> Result<()> {
        let mut line = serde_json::to_vec(&Versioned { message })?;
        self.check(line.len())?;
        line.push(b'\n');
        // If the writer has failed, the pipe is about to close.
        let _ = self.lines.send(line);
        Ok(())
    }

    pub fn notify(&self, method: &str, params: impl Serialize) -> Result<()> {
        self.send(Request { id: None, method, params })
    }

    pub fn check(&self, length: usize) -> Result<()> {
        if length <= self.limit {
            return Ok(());
        }
        let message = format!("a message of {length} bytes is over the pipe's {}", self.limit);
        Err(Error::new(code::INVALID, message).remedy("send it in parts, as a stream"))
    }
}

pub(crate) async fn write_all(
    writer: impl AsyncWrite + Unpin,
    mut lines: UnboundedReceiver<Vec<u8>>,
    silence: Option<Duration>,
) -> Result<()> {
    let mut writer = BufWriter::new(writer);
    loop {
        let line = match silence {
            None => lines.recv().await,
            Some(silence) => {
                timeout(silence / BEATS, lines.recv()).await.unwrap_or_else(|_| Some(vec![b'\n']))
            }
        };
        let Some(line) = line else { return Ok(()) };
        writer.write_all(&line).await?;
        if lines.is_empty() {
            writer.flush().await?;
        }
    }
}
