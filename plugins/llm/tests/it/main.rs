//! The router, with an adapter that only notes what it is given, so nothing is ever sent. Keys in
//! the environment are covered by the launcher's tests.

#![allow(clippy::unwrap_used)]

use futures::stream;
use harness_sdk::prelude::*;
use harness_sdk::{Definition, NoConfig, futures};
use harness_seams::llm::{Adapter, Adapters, Dispatch, Event, Header, Llm, LlmStream, Request};
use harness_testkit::Bench;
use parking_lot::Mutex;

struct Router {
    bench: Bench,
    sent: Arc<Mutex<Vec<Dispatch>>>,
}

impl Router {
    async fn start(config: Value) -> Self {
        Self::with_listener(config, |_| {}).await
    }

    async fn with_listener(config: Value, change: fn(&mut Request)) -> Self {
        let sent = Arc::new(Mutex::new(Vec::new()));
        let noted = sent.clone();
        let start = move |cx: Context, _| {
            let noted = noted.clone();
            async move {
                let send = cx.handler(move |cx: Context, dispatch| {
                    noted.lock().push(dispatch);
                    async move { Ok(cx.stream(stream::empty::<Result<Event>>())) }
                });
                for name in ["openai-chat", "openai-responses", "anthropic"] {
                    cx.contribute::<Adapters>(&Adapter::new(name, send.clone()))?;
                }
                let listener = move |_, mut request, next: Next<LlmStream>| {
                    change(&mut request);
                    next.run(&request)
                };
                cx.wrap::<LlmStream, _>(0, listener).map(drop)
            }
        };
        let adapter = Definition::<NoConfig>::new("adapter").start(start).build();
        let rig = Bench::rig().plugin(&harness_llm::PLUGIN, config).define(adapter);
        Self { bench: rig.start().await.unwrap(), sent }
    }

    async fn send(&self) -> Result<Dispatch> {
        ask(&self.bench).await?;
        Ok(self.sent.lock().pop().unwrap())
    }
}

async fn ask(bench: &Bench) -> Result<Stream<Event>> {
    let llm = bench.cx().service::<Llm>();
    let header = Header::new(llm.route(()).await?, Blob::new("logged"), Blob::new("[]"));
    llm.stream(Request::new(header, vec![Blob::new("{}")])).await
}

#[tokio::test]
async fn a_preset_gives_the_url_model_and_quirks_and_config_gives_the_rest() {
    let config = json!({
        "provider": "DeepSeek", "api_key": " key\n", "context_window": 9000, "effort": "high",
        "temperature": 0.5, "max_output_tokens": 100,
    });
    let sent = Router::start(config).await.send().await.unwrap();
    let route = json!({
        "provider": "deepseek", "model": "deepseek-flash", "context_window": 9000,
        "max_output_tokens": 100, "effort": "high",
    });
    assert_eq!(json!(sent.request.header.route), route);
    assert_eq!(sent.base_url, "https://api.deepseek.com");
    assert_eq!(sent.api_key.unwrap().expose(), "key");
    let options = ["effort", "temperature", "max_output_tokens", "reasoning_required"];
    assert_eq!(json!(options.map(|key| &sent.options[key])), json!(["high", 0.5, 100, "always"]));
}

#[tokio::test]
async fn every_preset_resolves_and_is_documented() {
    let presets: Value = toml::from_str(include_str!("../../src/presets.toml")).unwrap();
    let manual = include_str!("../../../../docs/providers.md");
    for preset in presets["preset"].as_array().unwrap() {
        let name = preset["name"].as_str().unwrap();
        if preset["adapter"].is_null() || preset["in_process"] == true {
            assert!(
                include_str!("../../../../docs/capabilities.md").contains(&format!("`{name}`"))
            );
            continue;
        }
        let url = preset["base_url"].as_str().unwrap_or("http://[::1]:1/v1");
        let config = json!({ "provider": name, "model": "m", "base_url": url, "api_key": "k" });
        assert_eq!(Router::start(config).await.send().await.unwrap().base_url, url);
        assert!(manual.contains(&format!("`{name}`")), "{name}");
    }
}

#[tokio::test]
async fn openais_own_quirks_hold_only_at_its_own_url() {
    for (url, holds) in [("https://api.openai.com/v1/", true), ("http://127.0.0.1:1/v1", false)] {
        let config = json!({ "provider": "openai", "model": "m", "base_url": url, "api_key": "k" });
        let sent = Router::start(config).await.send().await.unwrap();
        assert_eq!(sent.options["limit_field"] == "max_completion_tokens", holds);
    }
}

#[tokio::test]
async fn a_route_that_cannot_work_says_why_and_hides_secrets() {
    let at = |url: &str| json!({ "base_url": url, "model": "m", "api_key": "k" });
    let with = |key: &str, value| json!({ "provider": "ollama", "model": "m", key: value });
    let keyed = |key: &str| json!({ "provider": "deepseek", "api_key": key });
    for (config, words) in [
        (json!({ "provider": "deepseak" }), "did you mean `deepseek`?"),
        (json!({ "provider": "llamacpp" }), "did you mean `llama.cpp`?"),
        (json!({ "provider": "zzzzzzzz" }), "use one of openai-responses, openai"),
        (json!({ "provider": "ollama", "model": " " }), "--model NAME"),
        (json!({ "provider": "azure", "model": "m" }), "needs a base URL"),
        (json!({ "api_key": "secret", "model": "m" }), "not whose key it is"),
        (at("localhost:8000/v1"), "does not start with http"),
        (at("ftp://me:secret@host/v1?key=secret"), "`ftp://host/v1` does not start with http"),
        (at("http://"), "not a valid URL"),
        (at("http://:80/v1"), "has no host"),
        (at("http://a b/v1"), "not a valid URL"),
        (at("http://host:99999/v1"), "port"),
        (at("http://host:port/v1"), "port"),
        (keyed("secret\nmore"), "character 7 of the key in `llm.api_key`"),
        (keyed("“secret”"), "character 1 of the key"),
        (json!({ "api_key_command": "echo secret" }), "not whose key it is"),
        (with("headers", json!({ "x: secret": "" })), "a name in `llm.headers`"),
        (with("headers", json!({ "x": "secret\n" })), "the value of `x`"),
        (with("fallbacks", json!([{ "model": "m" }])), "`llm.fallbacks[0]` does not say where"),
        (with("fallbacks", json!(["n", { "provider": "azure" }])), "`llm.fallbacks[1].base_url`"),
    ] {
        let router = Router::start(config).await;
        let error = router.bench.cx().service::<Llm>().route(()).await.unwrap_err();
        assert!(error.is(code::CONFIG) && error.to_string().contains(words), "{error:?}");
        assert!(error.place.is_some() && error.remedy.is_some(), "{error}");
        assert!(!error.to_string().contains("secret"), "{error}");
    }
}

#[tokio::test]
async fn a_listener_changes_the_route_but_not_the_content() {
    let config = json!({ "base_url": "http://127.0.0.1:1/v1", "model": "m", "api_key": "k" });
    let router = Router::with_listener(config, |request| {
        request.header.route.model = "other".into();
        request.header.system = Blob::new("unlogged");
        request.messages.clear();
    });
    let Dispatch { request, api_key, .. } = router.await.send().await.unwrap();
    assert_eq!(request.header.route.model, "other");
    assert_eq!((&*request.header.system, request.messages.len()), (&b"logged"[..], 1));
    assert_eq!(api_key.unwrap().expose(), "k");
}

#[tokio::test]
async fn the_configured_key_and_url_do_not_follow_a_change_of_provider() {
    let config = json!({ "base_url": "http://127.0.0.1:1/v1", "model": "m", "api_key": "k" });
    let router = Router::with_listener(config, |it| it.header.route.provider = "ollama".into());
    let sent = router.await.send().await.unwrap();
    assert_eq!((sent.base_url.as_str(), sent.api_key), ("http://localhost:11434/v1", None));
}

#[tokio::test]
async fn a_missing_adapter_is_a_fault_of_config() {
    let config = json!({ "provider": "ollama", "model": "m" });
    let bench = Bench::rig().plugin(&harness_llm::PLUGIN, config).start().await.unwrap();
    let error = ask(&bench).await.unwrap_err();
    assert!(error.is(code::CONFIG) && error.message.contains("`openai-chat`"), "{error:?}");
}

#[tokio::test]
async fn a_well_known_model_has_a_window_unless_it_is_served_here() {
    for (provider, model, window) in [
        ("anthropic", "claude-haiku-4-5", Some(200_000)),
        ("anthropic", "claude-haiku-4-5-20251001", Some(200_000)),
        ("openrouter", "openai/gpt-4o", Some(128_000)),
        ("openai", "gpt-4o-tiny", None),
        ("openai", "#", None),
        ("ollama", "gpt-oss-20b", None),
    ] {
        let config = json!({ "provider": provider, "model": model, "api_key": "k" });
        let sent = Router::start(config).await.send().await.unwrap();
        assert_eq!(sent.request.header.route.context_window, window, "{model}");
    }
}

#[tokio::test]
async fn a_bare_fallback_does_not_inherit_what_describes_the_model() {
    let config = json!({
        "provider": "ollama", "model": "m", "context_window": 9000, "supports_tools": false,
        "supports_media": false, "fallbacks": ["n"],
    });
    let router = Router::start(config).await;
    let llm = router.bench.cx().service::<Llm>();
    let first = llm.route(()).await.unwrap();
    assert!(first.no_tools && first.no_media);
    let fallback = json!({ "provider": "ollama", "model": "n", "endpoint": "fallbacks[0]" });
    assert_eq!(json!(llm.fallbacks(()).await.unwrap()), json!([fallback]));
}
