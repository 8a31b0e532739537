//! The requests of rmcp's streamable HTTP transport, made through the `http` seam.

use std::collections::HashMap;
use std::io;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};
use std::time::Duration;

use futures::stream::{self, BoxStream};
use harness_sdk::prelude::*;
use harness_seams::http::{Request, Response};
use http::{HeaderName, HeaderValue};
use rmcp::model::{ClientJsonRpcMessage, JsonRpcMessage, ServerJsonRpcMessage, ServerResult};
use rmcp::transport::common::client_side_sse::SseRetryPolicy;
use rmcp::transport::streamable_http_client::{
    SseError, StreamableHttpClient, StreamableHttpClientTransport,
    StreamableHttpClientTransportConfig, StreamableHttpError, StreamableHttpPostResponse as Posted,
};
use sse_stream::Sse;
use tokio::time::timeout;

use super::origin::{self, EVENTS, JSON, Origin, has_type};
use super::{events, headers};
use crate::Unloading;
use crate::desk::{Desk, Errand};
use crate::greeting::NEW;
use crate::message::{self, Outgoing, RELAYED};
use crate::session::Line;

/// How often in a row a stream may fail to open again, before the server counts as gone.
const RESUMPTIONS: usize = 4;
const FIRST_PAUSE: Duration = Duration::from_millis(250);
/// For the DELETE that ends a session. The harness's exit waits for this.
const FAREWELL: Duration = Duration::from_millis(500);
const POSTS_AT_ONCE: usize = 64;

type Headers = HashMap<HeaderName, HeaderValue>;
type Fault = StreamableHttpError<io::Error>;
type Events = BoxStream<'static, Result<Sse, SseError>>;

pub fn open(origin: Arc<Origin>, unloading: Unloading) -> Line {
    let desk = Desk::new(Vec::new());
    // The URL is the origin's to know.
    let mut config = StreamableHttpClientTransportConfig::default();
    config.retry_config = Arc::new(Backoff);
    config.max_concurrent_requests = POSTS_AT_ONCE;
    let client = Client {
        origin,
        desk: desk.clone(),
        unloading: unloading.clone(),
        has_greeted: Arc::default(),
        had_stream: Arc::default(),
        failed_gets: Arc::default(),
    };
    Line::open(desk, StreamableHttpClientTransport::with_client(client, config), unloading)
}

#[derive(Debug)]
struct Backoff;

impl SseRetryPolicy for Backoff {
    fn retry(&self, failures: usize) -> Option<Duration> {
        (failures < RESUMPTIONS).then(|| FIRST_PAUSE * (1 << failures))
    }
}

#[derive(Clone)]
struct Client {
    origin: Arc<Origin>,
    desk: Arc<Desk>,
    unloading: Unloading,
    has_greeted: Arc<AtomicBool>,
    had_stream: Arc<AtomicBool>,
    failed_gets: Arc<AtomicUsize>,
}

/// The request that a response belongs to.
#[derive(Clone, Default)]
struct Asked {
    errand: Option<Arc<Errand>>,
    is_new: bool,
}

fn add_headers(mut request: Request, session: Option<&str>, headers: &Headers) -> Request {
    let text = |value: &HeaderValue| String::from_utf8_lossy(value.as_bytes()).into_owned();
    request.headers.extend(headers.iter().map(|(name, value)| (name.to_string(), text(value))));
    request.headers.extend(session.map(|id| ("mcp-session-id".into(), id.into())));
    request
}

/// The protocol says 404, but many servers copied an example that says 400.
fn has_expired(status: u16, body: &str) -> bool {
    let body = body.to_lowercase();
    status == 404 || status == 400 && body.contains("no valid session")
}

fn fault(error: Error) -> Fault {
    Fault::Client(io::Error::other(error))
}

impl Client {
    /// `None` if the session has expired.
    async fn post(
        &self,
        message: &Outgoing,
        session: Option<&str>,
        headers: &Headers,
    ) -> Result<Option<Posted>> {
        let revision = headers.get(&HeaderName::from_static("mcp-protocol-version"));
        let is_new = revision.is_some_and(|revision| revision == NEW.as_str());
        let mut request = add_headers(self.origin.post(message), session, headers);
        if let Some(errand) = message.errand.as_ref().filter(|_| is_new) {
            let arguments = &message.json["params"]["arguments"];
            request.headers.extend(headers::of_arguments(&errand.input_schema, arguments));
        }
        let mut response = self.origin.send(&self.origin.cx, request, Some(message)).await?;
        let (status, asked) = (response.status, Asked { errand: message.errand.clone(), is_new });
        if !(200..300).contains(&status) {
            let (error, body) = self.origin.failure(response).await;
            if session.is_some() && has_expired(status, &body) {
                return Ok(None);
            }
            let refusal = refusal(message, status, &body).ok_or(error)?;
            return Ok(Some(Posted::Json(refusal, None)));
        }
        let session = response.header("mcp-session-id").map(Into::into);
        if has_type(&response, EVENTS) && asked.errand.is_some() {
            return Ok(Some(Posted::Sse(self.events(response, asked), session)));
        } else if has_type(&response, EVENTS) {
            return Ok(Some(Posted::Accepted));
        }
        let body = origin::read(&mut response, message::LIMIT).await?;
        if asked.errand.is_none() || status == 202 && !is_new && self.is_greeted() {
            return Ok(Some(Posted::Accepted));
        }
        let mut messages = self.hear(&body, &asked);
        let is_answer = |it: &ServerJsonRpcMessage| !matches!(it, JsonRpcMessage::Request(_));
        let answer = match messages.iter().rposition(is_answer) {
            Some(at) => Some(messages.swap_remove(at)),
            None => refusal(message, status, &body),
        };
        Ok(Some(Posted::Json(answer.ok_or_else(|| self.origin.not_mcp())?, session)))
    }

    fn is_greeted(&self) -> bool {
        self.has_greeted.load(Ordering::Relaxed)
    }

    fn hear(&self, text: &str, asked: &Asked) -> Vec<ServerJsonRpcMessage> {
        let mut messages = self.desk.hear(text, asked.errand.as_deref());
        if asked.is_new && asked.errand.as_ref().is_some_and(|it| it.method == "tools/list") {
            messages.iter_mut().for_each(|message| self.drop_uncallable(message));
        }
        messages
    }

    fn drop_uncallable(&self, message: &mut ServerJsonRpcMessage) {
        if let JsonRpcMessage::Response(response) = message
            && let ServerResult::CustomResult(result) = &mut response.result
            && let Some(Value::Array(tools)) = result.0[RELAYED].get_mut("tools")
        {
            tools.retain(|tool| {
                let fault = headers::fault(&tool["inputSchema"]);
                let name = &tool["name"];
                let tell = |fault: &&str| {
                    self.desk
                        .log(&format!("tool {name} is left out for an `x-mcp-header`: {fault}"));
                };
                fault.inspect(tell).is_none()
            });
        }
    }

    /// The response's events, with each message as rmcp is to see it.
    fn events(&self, response: Response, asked: Asked) -> Events {
        let (client, hung_up) = (self.clone(), self.desk.hung_up.clone());
        let events = events::read(response.body).flat_map(move |event| {
            stream::iter(match event.and_then(|event| client.translate(event, &asked)) {
                Ok(events) => events.into_iter().map(Ok).collect(),
                Err(error) => {
                    asked.errand.iter().for_each(|errand| errand.set_failure(error.clone()));
                    if error == message::too_large() && !asked.is_new {
                        // Resuming would only fetch it again.
                        client.desk.hang_up(error.clone());
                    }
                    vec![Err(SseError::Body(error.into()))]
                }
            })
        });
        events.take_until(hung_up.cancelled_owned()).boxed()
    }

    fn translate(&self, event: Sse, asked: &Asked) -> Result<Vec<Sse>> {
        if event.event.as_deref() == Some("endpoint") && asked.errand.is_some() {
            // An HTTP+SSE server that takes any method for GET.
            return Err(self.origin.not_mcp());
        }
        let data = event.data.as_deref().filter(|_| events::is_message(&event));
        let messages = self.hear(data.unwrap_or_default(), asked);
        // The new revision has no resumption. No server may make this one resume without a pause.
        let id = event.id.filter(|id| !asked.is_new && !id.is_empty());
        let mut events =
            vec![Sse { id, retry: event.retry.map(|ms| ms.max(50)), ..Sse::default() }];
        for message in messages {
            events.push(Sse::default().data(serde_json::to_string(&message)?));
        }
        Ok(events)
    }
}

/// The JSON-RPC error in a body, as the answer to `message` whatever id it has.
fn refusal(message: &Outgoing, status: u16, body: &str) -> Option<ServerJsonRpcMessage> {
    let errand = message.errand.as_ref()?;
    let mut answer = message::parse(body).pop().filter(|it| it["error"].is_object())?;
    // Such a one is the transport's, and so its status tells more.
    if status >= 500 && answer["id"].is_null() || status >= 300 && errand.method == "initialize" {
        return None;
    }
    answer["id"] = message.json["id"].clone();
    message::wrap(answer, None)
}

impl StreamableHttpClient for Client {
    type Error = io::Error;

    async fn post_message(
        &self,
        _: Arc<str>,
        message: ClientJsonRpcMessage,
        session: Option<Arc<str>>,
        _: Option<String>,
        headers: Headers,
    ) -> Result<Posted, Fault> {
        let message = Outgoing::new(&message);
        let posting = self.post(&message, session.as_deref(), &headers);
        let posted = self.desk.hung_up.run_until_cancelled(posting).await;
        let method = message.json["method"].as_str().unwrap_or_default();
        match posted.ok_or(Fault::TransportChannelClosed)? {
            Ok(Some(posted)) => {
                let greets = method == "notifications/initialized";
                if greets && self.has_greeted.swap(true, Ordering::Relaxed) {
                    self.desk.doubt_lists();
                }
                Ok(posted)
            }
            Ok(None) => {
                let error = self.origin.locate(Error::failed("the server has lost its session"));
                message.errand.iter().for_each(|errand| errand.set_failure(error.clone()));
                Err(Fault::SessionExpired)
            }
            Err(error) => {
                message.errand.iter().for_each(|errand| errand.set_failure(error.clone()));
                if matches!(method, "initialize" | "notifications/initialized") {
                    self.desk.hang_up(error.clone());
                }
                Err(fault(error))
            }
        }
    }

    async fn get_stream(
        &self,
        _: Arc<str>,
        session: Option<Arc<str>>,
        last_event: Option<String>,
        _: Option<String>,
        headers: Headers,
    ) -> Result<Events, Fault> {
        let request = self.origin.request("GET", EVENTS);
        let mut request = add_headers(request, session.as_deref(), &headers);
        request.headers.extend(last_event.map(|id| ("last-event-id".into(), id)));
        let response = self.origin.send(&self.origin.cx, request, None).await;
        let outcome = match response {
            Ok(response) if response.status == 200 && has_type(&response, EVENTS) => {
                self.had_stream.store(true, Ordering::Relaxed);
                self.failed_gets.store(0, Ordering::Relaxed);
                return Ok(self.events(response, Asked::default()));
            }
            Ok(response) if response.status < 500 => {
                let (status, (_, body)) = (response.status, self.origin.failure(response).await);
                // Many servers that have no stream say 404, so that is believed only of one that had.
                let had_stream = self.had_stream.load(Ordering::Relaxed);
                return Err(match had_stream && has_expired(status, &body) {
                    true => Fault::SessionExpired,
                    false => Fault::ServerDoesNotSupportSse,
                });
            }
            Ok(response) => self.origin.failure(response).await.0,
            Err(error) => error,
        };
        if self.failed_gets.fetch_add(1, Ordering::Relaxed) + 1 >= RESUMPTIONS {
            self.desk.hang_up(outcome.clone());
        }
        Err(fault(outcome))
    }

    async fn delete_session(
        &self,
        _: Arc<str>,
        session: Arc<str>,
        _: Option<String>,
        headers: Headers,
    ) -> Result<(), Fault> {
        let request = add_headers(self.origin.request("DELETE", JSON), Some(&session), &headers);
        let deleting = async {
            let (origin, mut unloading) = (&self.origin, self.unloading.clone());
            if origin.send(&origin.cx, request.clone(), None).await.is_err()
                && origin.cx.is_cancelled()
            {
                // The plugin is unloading, and only that context can still make a call.
                let last = unloading.wait_for(Option::is_some).await.ok()?.clone()?;
                origin.send(&last.narrow(&origin.cx.scope()).ok()?, request, None).await.ok()?;
            }
            Some(())
        };
        let _ = timeout(FAREWELL, deleting).await;
        Ok(())
    }
}
