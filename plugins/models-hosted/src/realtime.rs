//! OpenAI's Realtime API as a model adapter, so that a spoken turn has the usual loop, tools and log.
//!
//! The socket stays open from one step of a turn to the next, and gets only what is new.

mod items;
mod socket;

use std::collections::HashMap;
use std::time::{Duration, Instant};

use futures::stream;
use harness_sdk::BlobId;
use harness_sdk::prelude::*;
use harness_seams::llm::error::TRUNCATED;
use harness_seams::llm::{Adapter, Adapters, Dispatch, Event, Header, Request};
use harness_seams::message::{Media, Message, Text};
use harness_seams::models::Access;
use harness_seams::scope::SESSION;
use harness_wire::rest::Endpoint;
use parking_lot::Mutex;

use socket::Socket;

/// A turn that has not come back by then has ended some other way.
const MAX_IDLE: Duration = Duration::from_secs(1800);

struct Realtime {
    /// The plugin's own, since a socket outlives the call that opened it.
    cx: Context,
    /// By session, while its tools run.
    waiting: Mutex<HashMap<Option<String>, (Instant, Line)>>,
}

/// A socket, and what the server has been told on it.
struct Line {
    socket: Socket,
    header: Header,
    /// The server also has its own answer to these.
    messages: Vec<BlobId>,
}

struct Answering {
    adapter: Arc<Realtime>,
    cx: Context,
    access: Access,
    request: Request,
    line: Line,
}

pub fn contribute(cx: &Context) -> Result<()> {
    let adapter = Arc::new(Realtime { cx: cx.clone(), waiting: Mutex::default() });
    let stream = cx.handler(move |cx, dispatch| adapter.clone().stream(cx, dispatch));
    cx.contribute::<Adapters>(&Adapter::new("openai-realtime", stream)).map(drop)
}

impl Realtime {
    async fn stream(self: Arc<Self>, cx: Context, dispatch: Dispatch) -> Result<Stream<Event>> {
        let Dispatch { request, base_url, api_key, key_source, headers, body, options, .. } =
            dispatch;
        let access = Access::new().table("llm.realtime").base_url(base_url).api_key(api_key);
        let access = access.key_source(key_source).headers(headers).body(body).options(options);
        let ids = Vec::from_iter(request.messages.iter().map(Blob::id));
        let kept = self.waiting.lock().remove(&cx.label(SESSION)).map(|(_, line)| line);
        let (socket, told) = match kept {
            Some(line) if line.header == request.header && ids.starts_with(&line.messages) => {
                (line.socket, line.messages.len() + 1)
            }
            _ => (cx.unless_cancelled(self.open(&access, &request.header)).await??, 0),
        };
        let mut line = Line { socket, header: request.header.clone(), messages: ids };
        for blob in request.messages.iter().skip(told) {
            items::of(&request.header.route, blob.parse()?)?
                .iter()
                .try_for_each(|it| line.socket.send(it))?;
        }
        line.socket.send(&json!({ "type": "response.create" }))?;
        let answering = Answering { adapter: self, cx: cx.clone(), access, request, line };
        Ok(cx.stream(stream::try_unfold(Some(answering), async |answering| match answering {
            Some(answering) => answering.next().await.map(Some),
            None => Ok(None),
        })))
    }

    async fn open(&self, access: &Access, header: &Header) -> Result<Socket> {
        let endpoint = Endpoint::new(&self.cx, access, "/realtime");
        let mut socket = Socket::open(&self.cx, &endpoint, &header.route.model).await?;
        socket.send(&items::session(header, access)?)?;
        Ok(socket)
    }
}

impl Answering {
    async fn next(mut self) -> Result<(Event, Option<Self>)> {
        loop {
            let event = self.cx.unless_cancelled(self.line.socket.receive()).await??;
            let delta = event["delta"].as_str().unwrap_or_default();
            let reported =
                |report| Endpoint::new(&self.cx, &self.access, "/realtime").reported(report);
            let passed_on = match event["type"].as_str().unwrap_or_default() {
                "response.output_audio.delta" => Event::Audio(Media::new("audio/pcm", delta)),
                "response.output_audio_transcript.delta" | "response.output_text.delta" => {
                    Event::Text(Text::new(delta))
                }
                "error" => return Err(reported(&event)),
                "response.done" if event["response"]["status"] == "failed" => {
                    return Err(reported(&event["response"]["status_details"]));
                }
                "response.done" if event["response"]["status"] == "cancelled" => {
                    return Err(Error::new(TRUNCATED, "the server cancelled the answer")
                        .remedy("try again")
                        .retryable());
                }
                "response.done" => return Ok((self.finish(&event["response"]), None)),
                _ => continue,
            };
            return Ok((passed_on, Some(self)));
        }
    }

    fn finish(self, response: &Value) -> Event {
        let Self { adapter, cx, request, line, .. } = self;
        let earlier = || request.messages.iter().filter_map(|blob| blob.parse::<Message>().ok());
        let is_taken =
            |id: &str| earlier().any(|message| message.calls().any(|call| call.id == id));
        let completion = items::answer(response).complete(&request.header.route, is_taken);
        // If an id had to be changed, the server must be told the history anew.
        let is_as_given = |id: &str| items::output(response).any(|item| item["call_id"] == id);
        let mut calls = completion.message.calls().peekable();
        if calls.peek().is_some() && calls.all(|call| is_as_given(&call.id)) {
            let mut waiting = adapter.waiting.lock();
            waiting.retain(|_, (since, _)| since.elapsed() < MAX_IDLE);
            waiting.insert(cx.label(SESSION), (Instant::now(), line));
        }
        drop(calls);
        Event::Done(completion)
    }
}
