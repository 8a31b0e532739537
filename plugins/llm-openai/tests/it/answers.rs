//! Text, reasoning, stop reasons and usage, in each provider's dialect.

use harness_sdk::prelude::*;
use harness_seams::llm::{Stop, Usage};
use harness_seams::message::{Origin, Part, Text};
use harness_testkit::Reply;

use crate::support::{Played, sse, start};

#[tokio::test]
async fn usage_is_found_wherever_it_is() {
    let chat = start().await;
    let counts = |field: &str, value: Value| json!({ "prompt_tokens": 10, "completion_tokens": 5.0, "total_tokens": null, field: value });
    let plain = Usage::new(10_u64, 5_u64);
    let cached = plain.cache_read_tokens(4_u64);
    let details = json!({ "cached_tokens": 4, "cache_write_tokens": 3 });
    let reasoning = counts("completion_tokens_details", json!({ "reasoning_tokens": 2 }));
    for (chunk, usage) in [
        (
            json!({ "usage": counts("prompt_tokens_details", details) }),
            Some(cached.cache_write_tokens(3_u64)),
        ),
        (json!({ "usage": counts("prompt_cache_hit_tokens", json!(4)) }), Some(cached)),
        (json!({ "choices": [{ "usage": counts("cached_tokens", json!(4)) }] }), Some(cached)),
        (json!({ "x_groq": { "usage": reasoning } }), Some(plain.reasoning_tokens(2_u64))),
        (json!({ "usage": {} }), None),
    ] {
        let body = sse([Reply::finish("stop"), chunk, json!({ "usage": null })]);
        assert_eq!(chat.answer(Played::reads([body])).await.unwrap().usage, usage);
    }
}

#[tokio::test]
async fn finish_reasons_become_stops() {
    let chat = start().await;
    for (field, reason, stop) in [
        ("content", "end", Stop::End),
        ("content", "function_call", Stop::End),
        ("content", "never_heard_of", Stop::End),
        ("content", "length", Stop::Length),
        ("content", "content_filter", Stop::Refusal),
        ("refusal", "stop", Stop::Refusal),
    ] {
        let answer = chat.answer(Played::deltas([json!({ field: "no" })], reason)).await.unwrap();
        assert_eq!((answer.stop, answer.message.text().as_str()), (stop, "no"));
        assert_eq!(answer.message.origin, Some(Origin::new("acme", "m")));
    }
}

#[tokio::test]
async fn content_may_be_an_array_with_thinking_in_it() {
    let thinking = json!({ "type": "thinking", "thinking": [{ "type": "text", "text": "hm" }] });
    let content = json!([thinking, { "type": "text", "text": "yes" }, { "type": "reference" }]);
    let played = Played::deltas([json!({ "content": content })], "stop");
    let parts = start().await.answer(played).await.unwrap().message.parts;
    assert_eq!(parts, [Part::Reasoning(Text::new("hm")), Part::Text(Text::new("yes"))]);
}

#[tokio::test]
async fn broken_unicode_is_joined_or_replaced() {
    let chat = start().await;
    let cases: [(&[&[u8]], &str); 5] = [
        (&[br"a\ud83d", br"\ude00b"], "a😀b"),
        (&[br"\ud83d\ude00\n\\ud83d"], "😀\n\\ud83d"),
        (&[br"\ud83d", b"a", br"\ude00"], "\u{fffd}a\u{fffd}"),
        (&[br"\ud83d\ud83d\ude00"], "\u{fffd}😀"),
        (&[b"a\xffb"], "a\u{fffd}b"),
    ];
    for (pieces, text) in cases {
        let chunk = |piece: &&[u8]| {
            [br#"data: {"choices":[{"delta":{"content":""#, *piece, b"\"}}]}\n\n"].concat()
        };
        let reads = pieces.iter().map(chunk).chain([sse([Reply::finish("stop")]).into()]);
        assert_eq!(chat.answer(Played::reads(reads)).await.unwrap().message.text(), text);
    }
}

#[tokio::test]
async fn reasoning_goes_back_by_its_own_name_to_its_own_model() {
    for field in ["reasoning_content", "reasoning", "reasoning_text"] {
        let mut chat = start().await;
        let thought = |text| json!({ "reasoning_content": "", field: text });
        let played = Played::deltas(
            [thought("look "), thought("first"), json!({ "content": "ok" })],
            "stop",
        );
        chat.push(&chat.answer(played).await.unwrap().message);
        let bare = json!({ "role": "assistant", "content": "ok" });
        let full = json!({ "role": "assistant", "content": "ok", field: "look first" });
        for (provider, model, expected) in [
            ("acme", "m", &full),
            ("acme", "n", &bare),
            ("other", "m", &bare),
            ("acme", "m", &full),
        ] {
            let route = &mut chat.request.header.route;
            (route.provider, route.model) = (provider.into(), model.into());
            assert_eq!(chat.body().await["messages"][0], *expected);
        }
    }
}

#[tokio::test]
async fn opaque_fields_go_back_to_their_own_model() {
    let mut chat = start().await;
    let text = |text, signature| json!({ "type": "reasoning.text", "index": 0, "text": text, "signature": signature });
    let sealed = json!({ "type": "reasoning.encrypted", "data": "x" });
    let extra = json!({ "google": { "thought_signature": "sig1" } });
    let deltas = [
        json!({ "reasoning_details": [text("a", "")] }),
        json!({ "reasoning_details": [text("b", "signed"), sealed, sealed] }),
        json!({ "tool_calls": [{ "id": "a", "function": { "name": "f" }, "extra_content": extra }] }),
    ];
    chat.push(&chat.answer(Played::deltas(deltas, "stop")).await.unwrap().message);
    let sent = &chat.body().await["messages"][0];
    assert_eq!(sent["reasoning_details"], json!([text("ab", "signed"), sealed, sealed]));
    assert_eq!(sent["tool_calls"][0]["extra_content"], extra);

    chat.request.header.route.model = "other".into();
    let sent = chat.body().await.to_string();
    assert!(!sent.contains("sig1") && !sent.contains("reasoning"), "{sent}");
}
