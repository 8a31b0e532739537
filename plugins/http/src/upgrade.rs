//! A connection that has left HTTP, as bytes in both directions.

use std::pin::pin;

use futures::future::{Either, select};
use futures::stream;
use harness_sdk::prelude::*;
use harness_seams::http::{NETWORK, Response};
use reqwest::{StatusCode, Upgraded};
use tokio::io::{AsyncReadExt, AsyncWriteExt, WriteHalf};
use tokio::time::timeout;

use crate::exchange::head_of;
use crate::explain::Explain;

const READ_BYTES: usize = 64 << 10;

pub(crate) async fn run(
    cx: &Context,
    request: reqwest::RequestBuilder,
    outgoing: Stream<Blob>,
    explain: Explain,
) -> Result<Response> {
    let sent = cx.unless_cancelled(timeout(explain.patience, request.send())).await?;
    let mut response = sent.map_err(|_| explain.silence())?.map_err(|it| explain.unsent(&it))?;
    let (status, headers) = head_of(&response);
    if response.status() != StatusCode::SWITCHING_PROTOCOLS {
        let reason = cx.unless_cancelled(timeout(explain.patience, response.chunk())).await?;
        let reason = reason.ok().and_then(|it| it.ok().flatten()).map(|it| Ok(Blob::new(it)));
        return Ok(Response::new(status, headers, cx.stream(stream::iter(reason))));
    }
    let connection = response.upgrade().await.map_err(|error| explain.broken(&error))?;
    let (reader, writer) = tokio::io::split(connection);
    // Whoever waits for the next bytes also drives the writing, so nothing outlives the body.
    let state = (reader, Box::pin(write(writer, outgoing)), explain);
    let body = stream::try_unfold(state, async |(mut reader, mut writing, explain)| {
        let mut bytes = Vec::with_capacity(READ_BYTES);
        let count = {
            let read = pin!(timeout(explain.patience, reader.read_buf(&mut bytes)));
            match select(&mut writing, read).await {
                Either::Left((error, _)) => return Err(error),
                Either::Right((read, _)) => read.map_err(|_| explain.silence())?.map_err(broke)?,
            }
        };
        Ok((count > 0).then(|| (bytes.into(), (reader, writing, explain))))
    });
    Ok(Response::new(status, headers, cx.stream(body)))
}

/// It ends only if `outgoing` fails. A connection that has closed is for the reader to find, after
/// the server's last words.
async fn write(mut writer: WriteHalf<Upgraded>, mut outgoing: Stream<Blob>) -> Error {
    loop {
        match outgoing.next().await {
            Some(Ok(bytes))
                if writer.write_all(&bytes).await.is_ok() && writer.flush().await.is_ok() => {}
            Some(Err(error)) => return error,
            _ => return std::future::pending().await,
        }
    }
}

fn broke(cause: std::io::Error) -> Error {
    Error::new(NETWORK, format!("the connection broke: {cause}")).remedy("try again").retryable()
}
