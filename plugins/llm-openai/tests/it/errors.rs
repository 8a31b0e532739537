//! Providers' errors, and what each means.

use harness_sdk::prelude::*;
use harness_seams::llm::Event;
use harness_seams::llm::error::{AUTH, OVERFLOW, PROVIDER, QUOTA, RATE_LIMIT};
use harness_seams::message::Text;
use harness_testkit::Reply;

use crate::support::{KEY, Played, Subject, sse, start};

fn said(message: &str) -> String {
    json!({ "error": { "message": message } }).to_string()
}

fn coded(code: Value) -> String {
    json!({ "error": { "message": "no", "code": code } }).to_string()
}

async fn refusal(chat: &Subject, status: u16, headers: &[(&str, &str)], body: &str) -> Error {
    let headers = headers.iter().map(|&(name, value)| (name.into(), value.into())).collect();
    let error = chat.events(Played { status, headers, ..Played::reads([body]) }).await.unwrap_err();
    assert_eq!(error.details["status"], status);
    assert!(error.place.is_some() && error.remedy.is_some(), "{error}");
    error
}

#[tokio::test]
async fn refusals_are_sorted() {
    let chat = start().await;
    let too_large =
        "Request too large on tokens per minute (TPM). Reduce the length of the messages.";
    for (status, body, code, retryable) in [
        (400, coded(json!("context_length_exceeded")), OVERFLOW, false),
        (400, coded(json!("1261")), OVERFLOW, false),
        (500, said("Prompt too long"), OVERFLOW, false),
        (
            400,
            said("longer than the model's context length").replace('\'', "\\u0027"),
            OVERFLOW,
            false,
        ),
        (429, said("over the maximum context length per minute"), RATE_LIMIT, true),
        (429, said("You exceeded your quota: check your billing"), RATE_LIMIT, true),
        (429, said(too_large), RATE_LIMIT, false),
        (413, said(too_large), RATE_LIMIT, false),
        (429, coded(json!("insufficient_quota")), QUOTA, false),
        (429, coded(json!("project_spend_limit_exceeded")), QUOTA, false),
        (429, coded(json!(1308)), QUOTA, false),
        (402, String::new(), QUOTA, false),
        (401, String::new(), AUTH, false),
        (400, format!("[{}]", said("API key not valid.")), AUTH, false),
        (400, said("bad"), PROVIDER, false),
        (404, String::new(), PROVIDER, false),
        (408, String::new(), PROVIDER, true),
        (409, String::new(), PROVIDER, true),
        (529, "{".into(), PROVIDER, true),
    ] {
        let error = refusal(&chat, status, &[], &body).await;
        assert_eq!((error.code.as_str(), error.retryable), (code, retryable), "{body}");
    }
}

#[tokio::test]
async fn a_quirk_or_a_header_can_overrule() {
    let mut chat = start().await;
    assert!(refusal(&chat, 400, &[("x-should-retry", "true")], "").await.retryable);
    assert!(!refusal(&chat, 500, &[("x-should-retry", "false")], "").await.retryable);
    chat.options = json!({ "quota_is_throttling": true });
    let error = refusal(&chat, 429, &[], &coded(json!("insufficient_quota"))).await;
    assert!(error.is(RATE_LIMIT) && error.retryable);
}

#[tokio::test]
async fn the_delay_comes_from_headers_or_the_body_and_is_capped() {
    let chat = start().await;
    let after = |value| vec![("retry-after", value)];
    for (headers, body, delay) in [
        (vec![("retry-after", "9"), ("retry-after-ms", "250")], "", Some(250)),
        (after("1.5"), "try again in 9s", Some(1500)),
        (after("Sun, 06 Nov 1994 08:49:37 GMT"), "", Some(0)),
        (after("Fri, 31 Dec 9999 23:59:59 GMT"), "", Some(86_400_000)),
        (after("1e99"), "", Some(86_400_000)),
        (after("NaN"), "Please try again in 4.77s.", Some(4770)),
        (after("-1"), "try again in 1m2.5s", Some(62_500)),
        (vec![], "try again in 20ms", Some(20)),
        (vec![], r#"[{"error":{"details":[{"retryDelay": "37s"}]}}]"#, Some(37_000)),
        (vec![], "try again in a while", None),
    ] {
        let error = refusal(&chat, 429, &headers, body).await;
        assert_eq!(error.details["retry_after_ms"], json!(delay), "{headers:?} {body}");
    }
}

#[tokio::test]
async fn the_providers_words_are_found_and_made_safe() {
    let mut chat = start().await;
    chat.base_url = "http://me:password@host/v1?token=querysecret".into();
    let routed = json!({ "error": { "message": "Failed", "metadata": { "raw": said("why") } } });
    for (body, words) in [
        (r#"{"error":"why"}"#.into(), "why"),
        (r#"{"object":"error","message":"why"}"#.into(), "why"),
        (r#"{"detail":"why"}"#.into(), "why"),
        (format!("[{}]", said("why")), "why"),
        (routed.to_string(), "Failed: why"),
        ("<html><title>why</title><body>long</body></html>".into(), "why"),
        (said("a\n\u{1b}[2Jb"), "a [2Jb"),
        (said(&format!("{KEY} password querysecret")), "*** *** ***"),
    ] {
        let error = refusal(&chat, 500, &[], &body).await;
        assert_eq!(error.message, format!("the provider failed (HTTP 500): {words}"));
        assert_eq!(error.place.as_deref(), Some("http://host/v1/chat/completions"));
    }
    let endless = Played { status: 500, stays_open: true, ..Played::reads(["é".repeat(1 << 20)]) };
    assert!(chat.events(endless).await.unwrap_err().message.chars().count() < 600);
}

#[tokio::test]
async fn remedies_name_what_to_change() {
    let mut chat = start().await;
    assert!(refusal(&chat, 401, &[], "").await.to_string().contains("ACME_API_KEY"));
    let moved = refusal(&chat, 301, &[("location", "https://new/v1?key=k")], "").await;
    assert_eq!(moved.message, "the server redirects to https://new/v1");
    for (base_url, words) in [
        ("http://v1.host:8/", "try `--base-url http://v1.host:8/v1`"),
        ("http://host/v1/chat/completions", "try `--base-url http://host/v1`"),
        ("http://host/v1beta/openai", "check the model's name"),
    ] {
        chat.base_url = base_url.into();
        let error = refusal(&chat, 404, &[], "").await;
        assert!(error.to_string().contains(words), "{error}");
    }
}

#[tokio::test]
async fn an_error_inside_a_stream_follows_the_text_before_it() {
    let chat = start().await;
    let down = json!({ "message": "upstream down" });
    let empty = json!({ "prompt_tokens": 9, "completion_tokens": 0 });
    for (rest, code, retryable, words) in [
        (sse([json!({ "choices": [], "error": down })]), PROVIDER, true, "upstream down"),
        (
            sse([json!({ "choices": [{ "finish_reason": "error", "error": down }] })]),
            PROVIDER,
            true,
            "upstream down",
        ),
        (sse([json!({ "x_groq": { "error": "upstream down" } })]), PROVIDER, true, "upstream down"),
        (sse([down.clone()]), PROVIDER, true, "upstream down"),
        ("event: error\ndata: upstream down".into(), PROVIDER, true, "upstream down"),
        (sse([Reply::finish("network_error")]), PROVIDER, true, "network_error"),
        ("data: {\"choices\":[{\n\n".into(), PROVIDER, true, "can't be read"),
        (format!("data: {}\n\n", coded(json!(400))), PROVIDER, false, "HTTP 400"),
        (format!("data: {}\n\n", coded(json!(429))), RATE_LIMIT, true, "HTTP 429"),
        (format!("data: {}\n\n", said("prompt is too long")), OVERFLOW, false, "too long"),
    ] {
        let body = sse([Reply::delta(json!({ "content": "Hel" }))]) + &rest;
        let events = chat.events(Played::reads([body])).await.unwrap();
        let [first, Err(error)] = &events[..] else { panic!("{events:?}") };
        assert_eq!(*first, Ok(Event::Text(Text::new("Hel"))));
        assert_eq!((error.code.as_str(), error.retryable), (code, retryable), "{rest}");
        assert!(error.message.contains(words), "{error}");
    }
    let silent = sse([Reply::finish("length"), json!({ "usage": empty })]);
    assert!(chat.answer(Played::reads([silent])).await.unwrap_err().is(OVERFLOW));
}

#[tokio::test]
async fn a_success_that_is_not_a_completion_is_an_error() {
    let chat = start().await;
    for (body, words) in [
        (said("upstream down"), "upstream down"),
        (format!("[{}]", said("upstream down")), "upstream down"),
        ("\n<html><title>Sign in</title></html>".into(), "not a chat completion: Sign in"),
        (r#"{"status":"ok"}"#.into(), "not a chat completion"),
        (r#"{"choices":[{"mess"#.into(), "cut off"),
    ] {
        let error = chat.answer(Played::reads([body])).await.unwrap_err();
        assert!(error.message.contains(words), "{error}");
    }
}
