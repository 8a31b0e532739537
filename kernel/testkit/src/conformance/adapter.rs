//! The suite for model adapters, and an `http` that plays back a response in exactly the reads
//! that a test names.

mod answers;
mod requests;

use std::collections::VecDeque;

use harness_kernel::load::LibHeader;
use harness_sdk::futures::stream;
use harness_sdk::prelude::*;
use harness_sdk::{Definition, NoConfig, Secret};
use harness_seams::http::{self, Http, HttpProvider};
use harness_seams::llm::{Adapters, Completion, Dispatch, Event, Header, Request, Route};
use harness_seams::message::Message;
use parking_lot::Mutex;

use super::{Report, judge};
use crate::model_server::wire::{Said, unnamed};
use crate::model_server::{rules, strict};
use crate::{Bench, Reply, Wire};

/// Tests the adapter in this `PLUGIN`, which speaks `wire`.
pub async fn check(plugin: &'static LibHeader, wire: Wire) -> Report {
    let prepare = async |_| Ok(Subject::start(plugin, wire).await);
    judge("llm/adapters", &[answers::CASES, requests::CASES], prepare).await
}

/// The key that every request has.
pub const KEY: &str = "sk-0123456789";

/// A response to play back.
#[derive(Default)]
pub struct Played {
    /// The status code.
    pub status: u16,
    /// Names, in lower case, and values.
    pub headers: Vec<(String, String)>,
    /// The body.
    pub reads: Vec<Result<Blob>>,
    /// The body does not end after its reads.
    pub stays_open: bool,
}

impl Played {
    /// A success whose body comes in these reads.
    pub fn reads<T: AsRef<[u8]>>(reads: impl IntoIterator<Item = T>) -> Self {
        let reads = reads.into_iter().map(|read| Ok(read.as_ref().to_vec().into()));
        Self { status: 200, reads: reads.collect(), ..Self::default() }
    }

    /// A refusal.
    pub fn refusal(status: u16, body: &str) -> Self {
        Self { status, ..Self::reads([body]) }
    }

    /// These chat deltas, in one read, finished for this reason.
    pub fn deltas(deltas: impl IntoIterator<Item = Value>, reason: &str) -> Self {
        let chunks = deltas.into_iter().map(Reply::delta).chain([Reply::finish(reason)]);
        Self::reads([sse(chunks) + "data: [DONE]\n\n"])
    }
}

/// An event stream of these chunks.
pub fn sse(chunks: impl IntoIterator<Item = Value>) -> String {
    unnamed(chunks)
}

#[derive(Default)]
struct Player {
    next: Mutex<VecDeque<Played>>,
    sent: Mutex<Vec<http::Request>>,
}

#[async_trait]
impl HttpProvider for Player {
    async fn send(&self, cx: Context, request: http::Request) -> Result<http::Response> {
        self.sent.lock().push(request);
        let Played { status, headers, reads, stays_open } =
            self.next.lock().pop_front().unwrap_or_default();
        let body = stream::iter(reads).chain(stream::pending().take(stays_open.into()));
        Ok(http::Response::new(status, headers, cx.stream(body)))
    }
}

/// An adapter under test, and what it is asked to send.
pub struct Subject {
    bench: Bench,
    player: Arc<Player>,
    wire: Wire,
    /// For the model `m` of the provider `acme`, and empty at first.
    pub request: Request,
    /// `http://host/v1` at first.
    pub base_url: String,
    /// Quirks and settings.
    pub options: Value,
    extra_headers: Vec<(String, Secret)>,
    extra_fields: serde_json::Map<String, Value>,
}

impl Subject {
    /// Starts the adapter in this `PLUGIN`.
    pub async fn start(plugin: &'static LibHeader, wire: Wire) -> Self {
        let player = Arc::new(Player::default());
        let provider = player.clone();
        let start = move |cx: Context, _| std::future::ready(cx.provide::<Http>(provider.clone()));
        let http = Definition::<NoConfig>::new("http").provides::<Http>().start(start).build();
        let rig = Bench::rig().define(http).plugin(plugin, json!({}));
        let header = Header::new(Route::new("acme", "m"), Blob::new(""), Blob::new("[]"));
        Self {
            bench: rig.start().await.unwrap(),
            player,
            request: Request::new(header, Vec::new()),
            base_url: "http://host/v1".into(),
            options: Value::Null,
            wire,
            extra_headers: Vec::new(),
            extra_fields: serde_json::Map::new(),
        }
    }

    /// Adds to the history.
    pub fn push(&mut self, message: &Message) {
        self.request.messages.push(Blob::from_json(message).unwrap());
    }

    /// Has this played first, at the next request.
    pub fn queue(&self, played: Played) {
        self.player.next.lock().push_back(played);
    }

    /// The call's error, or its stream's items.
    pub async fn events(&self, played: Played) -> Result<Vec<Result<Event>>> {
        self.queue(played);
        self.player.sent.lock().clear();
        let dispatch = Dispatch::new(self.request.clone(), &self.base_url)
            .api_key(Secret::from(KEY.to_owned()))
            .key_source("ACME_API_KEY")
            .headers(self.extra_headers.clone())
            .body(self.extra_fields.clone())
            .options(self.options.clone());
        let cx = self.bench.cx();
        let adapter = cx.list::<Adapters>().await?.remove(0).item;
        Ok(adapter.stream.call(cx, &dispatch).await?.collect().await)
    }

    /// The completion, after checking that the deltas add up to it.
    pub async fn answer(&self, played: Played) -> Result<Completion> {
        let mut events = self.events(played).await?;
        let Event::Done(completion) = events.pop().unwrap()? else { panic!("no completion") };
        let streamed = events.into_iter().filter_map(|event| match event.unwrap() {
            Event::Text(text) => Some(text.text),
            _ => None,
        });
        assert_eq!(String::from_iter(streamed), completion.message.text());
        Ok(completion)
    }

    /// The bodies that were sent for the last answer.
    pub fn bodies(&self) -> Vec<Value> {
        let sent = self.player.sent.lock();
        sent.iter().map(|request| request.body.as_ref().unwrap().parse().unwrap()).collect()
    }

    /// Sends the request as it stands.
    pub async fn sent(&self) -> http::Request {
        self.hear(&Said::default()).await.unwrap();
        self.player.sent.lock().pop().unwrap()
    }

    /// Sends it, and gives its body.
    pub async fn body(&self) -> Value {
        self.sent().await.body.unwrap().parse().unwrap()
    }

    /// Sends it, and checks that a strict provider would take it.
    async fn accepted(&self) -> crate::Request {
        let http::Request { method, url, headers, body, .. } = self.sent().await;
        let request =
            crate::Request::new(method, url, headers.into_iter().collect(), body.unwrap().to_vec());
        assert_eq!((request.wire(), strict::check(&request)), (self.wire, Ok(())), "{request:?}");
        request
    }

    async fn hear(&self, said: &Said) -> Result<Completion> {
        self.answer(Played::reads([self.wire.stream(said, "signed")])).await
    }

    /// Adds the answer to the history, signed as a provider would sign it there.
    async fn step(&mut self, said: &Said) -> Message {
        let seal = rules::seal(&self.accepted().await, usize::MAX);
        let played = Played::reads([self.wire.stream(said, &seal)]);
        let message = self.answer(played).await.unwrap().message;
        self.push(&message);
        message
    }

    /// Checks that no split of `body` changes its answer, and gives that.
    pub async fn check_splits(&self, body: &[u8]) -> Completion {
        let whole = self.answer(Played::reads([body])).await.unwrap();
        assert_eq!(self.answer(Played::reads(body.chunks(1))).await.unwrap(), whole);
        for at in 0..body.len() {
            let split = self.answer(Played::reads([&body[..at], &body[at..]])).await;
            assert_eq!(split.unwrap(), whole, "split at {at}");
        }
        whole
    }
}
