//! The suite for providers of `web-search`.

use harness_kernel::load::LibHeader;
use harness_sdk::futures::stream;
use harness_sdk::prelude::*;
use harness_sdk::{Definition, NoConfig};
use harness_seams::http::{self, Http, HttpProvider};
use harness_seams::web_search::{Hit, Query, WebSearch};
use parking_lot::Mutex;

use super::{Case, Report, judge};
use crate::Bench;

const SEAM: &str = "web-search";

const ANY_ENGINE: &[Case<Subject>] = cases! {
    name: "`engine` names the engine",
    limits: "`search` gives at most `limit` hits, the best first",
    plain_hits: "a hit has an address, and its title and excerpt are plain text",
};

const SCRIPTED_ENGINE: &[Case<Subject>] = cases! {
    no_request: "`engine` makes no request",
    hits_as_given: "the hits are the engine's, first to last",
    no_hits: "finding nothing is no error",
    words_stay_text: "the query is words: none of it becomes a part of the request's syntax",
    failures: "an engine that fails gives an error, and not an empty list",
};

/// Tests the provider that `cx` reaches against its own engine, which must find three pages or
/// more for `words`.
pub async fn check(cx: &Context, words: &str) -> Report {
    let subject = Subject { cx: cx.clone(), words: words.into(), script: None };
    judge(SEAM, &[ANY_ENGINE], async |_| Ok(subject.clone())).await
}

/// Tests a provider that asks its engine through `http`, with no network. `answer` writes the
/// body with which that engine would give these hits. It runs more cases than [`check`].
pub async fn check_scripted(
    plugin: &'static LibHeader,
    config: Value,
    answer: fn(&[Hit]) -> String,
) -> Report {
    let prepare = async |_| {
        let engine = Arc::new(Engine::default());
        *engine.reply.lock() = (200, answer(&pages()));
        let provider = engine.clone();
        let start = move |cx: Context, _| std::future::ready(cx.provide::<Http>(provider.clone()));
        let http = Definition::<NoConfig>::new("http").provides::<Http>().start(start).build();
        let bench = Bench::rig().define(http).plugin(plugin, config.clone()).start().await?;
        let cx = bench.cx().clone();
        let script = Some(Arc::new(Script { engine, answer, _bench: bench }));
        Ok(Subject { cx, words: "walnut".into(), script })
    };
    judge(SEAM, &[ANY_ENGINE, SCRIPTED_ENGINE], prepare).await
}

fn pages() -> Vec<Hit> {
    let page = |n| Hit::new(format!("Tom & Jerry's {n}"), format!("https://example.org/{n}?a=1&b"));
    Vec::from_iter((1..=5).map(|n| page(n).snippet("1 < 2, \"naïve\" 漢字").date("2024-01-02")))
}

#[derive(Default)]
struct Engine {
    reply: Mutex<(u16, String)>,
    asked: Mutex<Vec<http::Request>>,
}

#[async_trait]
impl HttpProvider for Engine {
    async fn send(&self, cx: Context, request: http::Request) -> Result<http::Response> {
        self.asked.lock().push(request);
        let (status, body) = self.reply.lock().clone();
        Ok(http::Response::new(status, Vec::new(), cx.stream(stream::iter([Ok(body.into())]))))
    }
}

struct Script {
    engine: Arc<Engine>,
    answer: fn(&[Hit]) -> String,
    _bench: Bench,
}

#[derive(Clone)]
struct Subject {
    cx: Context,
    words: String,
    script: Option<Arc<Script>>,
}

impl Subject {
    async fn search(&self, limit: usize) -> Result<Vec<Hit>> {
        self.cx.service::<WebSearch>().search(Query::new(&self.words, limit)).await
    }

    fn script(&self) -> &Script {
        self.script.as_ref().unwrap()
    }
}

async fn name(subject: Subject) {
    assert_ne!(subject.cx.service::<WebSearch>().engine(()).await.unwrap().trim(), "");
}

async fn limits(subject: Subject) {
    for limit in [0, 1, 3] {
        assert_eq!(subject.search(limit).await.unwrap().len(), limit);
    }
    assert!(subject.search(usize::MAX).await.unwrap().len() >= 3, "a high limit lost hits");
}

async fn plain_hits(subject: Subject) {
    for hit in subject.search(3).await.unwrap() {
        let has = |markup| hit.title.contains(markup) || hit.snippet.contains(markup);
        assert!(hit.url.contains("://"), "{hit:?}");
        assert!(!["<b>", "<em>", "<strong>", "&amp;", "&#"].into_iter().any(has), "{hit:?}");
    }
}

async fn no_request(subject: Subject) {
    subject.cx.service::<WebSearch>().engine(()).await.unwrap();
    assert_eq!(subject.script().engine.asked.lock().len(), 0);
}

async fn hits_as_given(subject: Subject) {
    let essence = |hits: Vec<Hit>| Vec::from_iter(hits.into_iter().map(|hit| hit.date("")));
    assert_eq!(essence(subject.search(10).await.unwrap()), essence(pages()));
}

async fn no_hits(subject: Subject) {
    let script = subject.script();
    *script.engine.reply.lock() = (200, (script.answer)(&[]));
    assert_eq!(subject.search(10).await.unwrap(), []);
}

async fn words_stay_text(mut subject: Subject) {
    subject.words = "walnut&injected=1 \"x\" #漢\r\nhost: y".into();
    subject.search(3).await.unwrap();
    let request = subject.script().engine.asked.lock().pop().unwrap();
    let (url, body) = (&request.url, request.body.as_deref().unwrap_or_default());
    assert!(url.contains("walnut") || String::from_utf8_lossy(body).contains("walnut"), "{url}");
    assert!(!url.contains("&injected") && !url.contains(['#', '\n', ' ']), "{url}");
    assert!(!request.headers.iter().any(|(_, value)| value.contains('\n')), "{request:?}");
}

async fn failures(subject: Subject) {
    for (status, body) in [(500, "{}"), (429, ""), (200, "<title>Sign in</title>"), (200, "{}")] {
        *subject.script().engine.reply.lock() = (status, body.into());
        let outcome = subject.search(3).await;
        assert!(outcome.is_err(), "status {status} with {body:?} gave {outcome:?}");
    }
}
