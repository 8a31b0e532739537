//! A bench with the adapter, and shorthands for what goes in and comes out.

use futures::stream;
use harness_sdk::prelude::*;
use harness_sdk::{Definition, NoConfig, Secret};
use harness_seams::http::{self, Http, HttpProvider};
use harness_seams::llm::{Adapters, Completion, Dispatch, Event, Header, Request, Route};
use harness_seams::message::Message;
use harness_testkit::{Bench, Reply};
use parking_lot::Mutex;

pub const KEY: &str = "sk-0123456789";

/// A response to play back.
#[derive(Default)]
pub struct Played {
    pub status: u16,
    pub headers: Vec<(String, String)>,
    pub reads: Vec<Result<Blob>>,
    /// The body does not end after its reads.
    pub stays_open: bool,
}

impl Played {
    pub fn reads<T: AsRef<[u8]>>(reads: impl IntoIterator<Item = T>) -> Self {
        let reads = reads.into_iter().map(|read| Ok(read.as_ref().to_vec().into()));
        Self { status: 200, reads: reads.collect(), ..Self::default() }
    }

    /// These deltas, in one read, finished for this reason.
    pub fn deltas(deltas: impl IntoIterator<Item = Value>, reason: &str) -> Self {
        let chunks = deltas.into_iter().map(Reply::delta).chain([Reply::finish(reason)]);
        Self::reads([sse(chunks) + "data: [DONE]\n\n"])
    }
}

pub fn sse(chunks: impl IntoIterator<Item = Value>) -> String {
    chunks.into_iter().map(|chunk| format!("data: {chunk}\n\n")).collect()
}

#[derive(Default)]
struct Player {
    next: Mutex<Played>,
    sent: Mutex<Option<http::Request>>,
}

#[async_trait]
impl HttpProvider for Player {
    async fn send(&self, cx: Context, request: http::Request) -> Result<http::Response> {
        *self.sent.lock() = Some(request);
        let Played { status, headers, reads, stays_open } = std::mem::take(&mut *self.next.lock());
        let body = stream::iter(reads).chain(stream::pending().take(stays_open.into()));
        Ok(http::Response::new(status, headers, cx.stream(body)))
    }
}

pub struct Chat {
    bench: Bench,
    player: Arc<Player>,
    pub request: Request,
    pub base_url: String,
    pub options: Value,
}

impl Chat {
    pub async fn start() -> Self {
        let player = Arc::new(Player::default());
        let provider = player.clone();
        let start = move |cx: Context, _| std::future::ready(cx.provide::<Http>(provider.clone()));
        let http = Definition::<NoConfig>::new("http").provides::<Http>().start(start).build();
        let rig = Bench::rig().define(http).plugin(&harness_llm_openai::PLUGIN, json!({}));
        let header = Header::new(Route::new("acme", "m"), Blob::new(""), Blob::new("[]"));
        Self {
            bench: rig.start().await.unwrap(),
            player,
            request: Request::new(header, Vec::new()),
            base_url: "http://host/v1".into(),
            options: Value::Null,
        }
    }

    pub fn push(&mut self, message: &Message) {
        self.request.messages.push(Blob::from_json(message).unwrap());
    }

    /// The call's error, or its stream's items.
    pub async fn events(&self, played: Played) -> Result<Vec<Result<Event>>> {
        *self.player.next.lock() = played;
        let dispatch = Dispatch::new(self.request.clone(), &self.base_url)
            .api_key(Secret::from(KEY.to_owned()))
            .key_source("ACME_API_KEY")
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

    /// Sends the request as it stands.
    pub async fn sent(&self) -> http::Request {
        self.answer(Played::deltas([], "stop")).await.unwrap();
        self.player.sent.lock().take().unwrap()
    }

    pub async fn body(&self) -> Value {
        self.sent().await.body.unwrap().parse().unwrap()
    }
}
