//! Reads and writes lines of bounded length.

use harness_sdk::{Error, Result, code};
use serde::Serialize;
use tokio::io::{AsyncBufReadExt, AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt};
use tokio::io::{BufReader, BufWriter};
use tokio::sync::mpsc::{UnboundedReceiver, UnboundedSender};

use crate::wire::{Request, Versioned};

pub(crate) struct Inbox<R> {
    reader: BufReader<R>,
    /// Kept here, so that a read which is dropped half way loses nothing.
    line: Vec<u8>,
    limit: usize,
}

impl<R: AsyncRead + Unpin> Inbox<R> {
    pub fn new(reader: R, limit: usize) -> Self {
        Self { reader: BufReader::with_capacity(64 << 10, reader), line: Vec::new(), limit }
    }

    /// The next line, or `None` once the other side has closed the pipe.
    pub async fn next(&mut self) -> Result<Option<Vec<u8>>> {
        let room = self.limit.saturating_add(1) - self.line.len();
        (&mut self.reader).take(room as u64).read_until(b'\n', &mut self.line).await?;
        let line = std::mem::take(&mut self.line);
        if line.len() > self.limit && !line.ends_with(b"\n") {
            return Err(unfit(&line, Error::failed(format!("it is over {} bytes", self.limit))));
        }
        Ok(Some(line).filter(|line| !line.is_empty()))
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
) -> Result<()> {
    let mut writer = BufWriter::new(writer);
    while let Some(line) = lines.recv().await {
        writer.write_all(&line).await?;
        if lines.is_empty() {
            writer.flush().await?;
        }
    }
    Ok(())
}
