//! The HTTP+SSE transport of 2024-11-05: one stream of events, which first says where to post.

use futures::FutureExt;
use futures::stream::BoxStream;
use harness_sdk::prelude::*;
use rmcp::model::ServerJsonRpcMessage;
use sse_stream::Sse;
use tokio::sync::mpsc;
use url::Url;

use super::events;
use super::origin::{self, EVENTS, Origin, has_type};
use crate::Unloading;
use crate::channel::{Channel, WAITING};
use crate::desk::Desk;
use crate::message::{self, Outgoing};
use crate::session::Line;

type Events = BoxStream<'static, Result<Sse>>;

pub async fn open(origin: Arc<Origin>, unloading: Unloading) -> Result<Line> {
    let response = origin.send(&origin.cx, origin.request("GET", EVENTS), None).await?;
    if response.status != 200 {
        return Err(origin.failure(response).await.0);
    } else if !has_type(&response, EVENTS) {
        return Err(origin.not_mcp());
    }
    let mut events = events::read(response.body);
    let endpoint = endpoint(&origin, &mut events).await?;
    let (desk, (hear, heard)) = (Desk::new(Vec::new()), mpsc::channel(WAITING));
    let finished = tokio::spawn(listen(desk.clone(), events, hear)).map(drop).boxed();
    let shared = desk.clone();
    let send = Box::new(move |message: Outgoing| {
        let (origin, endpoint, desk) = (origin.clone(), endpoint.clone(), shared.clone());
        let sending = async move {
            let posting = post(&origin, &endpoint, &desk, &message);
            let posted = desk.hung_up.run_until_cancelled(posting).await;
            posted.ok_or_else(Error::cancelled)?.inspect_err(|error| {
                message.errand.iter().for_each(|errand| errand.set_failure(error.clone()));
            })
        };
        sending.boxed()
    });
    Ok(Line::open(desk, Channel { send, heard, finished }, unloading))
}

async fn endpoint(origin: &Origin, events: &mut Events) -> Result<Url> {
    while let Some(event) = events.try_next().await? {
        let (Some("endpoint"), Some(path)) = (event.event.as_deref(), &event.data) else {
            continue;
        };
        let endpoint = origin.url.join(path.trim()).map_err(|_| origin.not_mcp())?;
        if endpoint.origin() != origin.url.origin() {
            let other = endpoint.origin().ascii_serialization();
            let cause = format!("the server wants its messages sent to another origin, {other}");
            return Err(origin
                .locate(Error::new(code::DENIED, cause))
                .remedy("if you trust that one, write it in the server's `url`"));
        }
        return Ok(endpoint);
    }
    Err(origin.not_mcp())
}

async fn listen(desk: Arc<Desk>, mut events: Events, hear: mpsc::Sender<ServerJsonRpcMessage>) {
    let reading = async {
        while let Some(event) = events.try_next().await? {
            let data = event.data.as_deref().filter(|_| events::is_message(&event));
            for message in desk.hear(data.unwrap_or_default(), None) {
                let _ = hear.send(message).await;
            }
        }
        Ok(Error::failed("the server closed its stream of events"))
    };
    tokio::select! {
        cause = reading => desk.end(cause.unwrap_or_else(|error: Error| error)),
        () = hear.closed() => {}
    }
}

async fn post(origin: &Origin, endpoint: &Url, desk: &Desk, message: &Outgoing) -> Result<()> {
    let mut request = origin.post(message);
    request.url = endpoint.to_string();
    let mut response = origin.send(&origin.cx, request, Some(message)).await?;
    if (200..300).contains(&response.status) {
        // Only so that the connection can be used again.
        let _ = origin::read(&mut response, message::LIMIT).await;
        return Ok(());
    }
    let has_expired = response.status == 404;
    let error = origin.failure(response).await.0;
    if has_expired {
        desk.hang_up(error.clone());
    }
    Err(error)
}
