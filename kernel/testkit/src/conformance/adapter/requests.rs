//! The suite's cases for what is sent.

use harness_sdk::prelude::*;
use harness_seams::message::{Media, Message, Origin, Part, Role, Text, ToolCall, ToolResult};
use harness_seams::tools::ToolSpec;

use super::answers::calling;
use super::{Played, Subject};
use crate::conformance::Case;
use crate::model_server::wire::Said;
use crate::{Request, Wire};

pub const CASES: &[Case<Subject>] = cases! {
    reasoning_goes_back_to_its_own_model_within_its_epoch:
        "bound reasoning goes back only to its own model, within its epoch",
    any_history_is_valid_and_extends_the_one_before:
        "any history makes a valid request, which extends the one before",
    media_is_sent_or_noted:
        "media from the user and from tools is sent, or its absence is noted",
    the_oldest_media_make_room:
        "when there is too much media the oldest goes, and seldom",
    a_model_without_tools_gets_text:
        "a model without tools gets past calls and results as text",
    a_schema_is_enforced_only_if_it_qualifies:
        "an output schema is enforced only as far as the provider can",
    headers_and_fields_can_be_replaced:
        "the route's own headers and fields replace the adapter's",
};

fn result(result: ToolResult) -> Message {
    Message::new(Role::Tool, [Part::ToolResult(result)])
}

fn image(data: &str) -> Media {
    Media::new("image/png", data).name(format!("{}.png", &data[..1]))
}

fn offer_a_tool(subject: &mut Subject) {
    let choice = json!([{ "properties": { "x": { "type": "string" } } }]);
    let tools = [ToolSpec::new("f", "Does it.", json!({ "type": "object", "anyOf": choice }))];
    subject.request.header.tools = Blob::from_json(&tools).unwrap();
    subject.request.header.system = Blob::new("Be \"brief\".");
}

/// The data of the images and PDFs that were sent.
fn media_in(request: &Request) -> Vec<&str> {
    let parts = request.messages().iter().filter_map(|it| it["content"].as_array()).flatten();
    let urls = parts.flat_map(|part| [&part["image_url"]["url"], &part["file"]["file_data"]]);
    urls.filter_map(|url| Some(url.as_str()?.split_once(',')?.1)).collect()
}

/// All of a body but the brackets that close its history.
fn open_ended(request: &Request) -> Vec<u8> {
    request.raw.strip_suffix(b"]}").unwrap().to_vec()
}

/// Chat completions' reasoning is not bound, so it outlives an epoch.
async fn reasoning_goes_back_to_its_own_model_within_its_epoch(mut subject: Subject) {
    offer_a_tool(&mut subject);
    subject.push(&Message::user("go"));
    for id in ["a", "b"] {
        let said = Said { reasoning: format!("think {id}"), ..calling(&[(id, "{}")]) };
        let message = subject.step(&said).await;
        assert!(matches!(&message.parts[0], Part::Reasoning(it) if it.text == said.reasoning));
        subject.push(&result(ToolResult::new(id, "42")));
    }
    let both = ["think a", "think b"].as_slice();
    let in_new_epoch = if subject.wire == Wire::Chat { both } else { &[] };
    for (provider, model, epoch_start, expected) in [
        ("acme", "m", 1, both),
        ("acme", "n", 1, &[]),
        ("other", "m", 1, &[]),
        ("acme", "m", 5, in_new_epoch),
    ] {
        let route = &mut subject.request.header.route;
        (route.provider, route.model) = (provider.into(), model.into());
        subject.request.epoch_start = epoch_start;
        let sent = subject.accepted().await;
        let thoughts = sent.messages().iter().filter_map(|it| it["reasoning_content"].as_str());
        assert_eq!(Vec::from_iter(thoughts), expected, "{sent:?}");
        assert!(!expected.is_empty() || !format!("{sent:?}").contains("fc_"), "{sent:?}");
    }
}

/// Histories with all that another protocol, a cancel or a compaction can leave behind.
async fn any_history_is_valid_and_extends_the_one_before(mut subject: Subject) {
    const TEXTS: [&str; 5] = ["", " \n", "hi", "\"]}", "漢 🙂"];
    offer_a_tool(&mut subject);
    let theirs = json!({ "signature": "theirs", "field": "reasoning", "item": { "id": "theirs" } });
    for seed in 0..40 {
        let mut random = fastrand::Rng::with_seed(seed);
        let mut before = Vec::new();
        subject.request.messages.clear();
        for step in 0..8 {
            let mut text = || Text::new(TEXTS[random.usize(..TEXTS.len())]);
            let (thought, said, output) = (text(), text(), text().text);
            let media = Vec::from_iter(random.bool().then(|| image("AAAA")));
            if random.bool() {
                let parts =
                    [Part::Text(said)].into_iter().chain(media.into_iter().map(Part::Media));
                subject.push(&Message::new(Role::User, Vec::from_iter(parts)));
            } else {
                let mut ids = vec![format!("functions.f:{step}"), format!("{step:070}")];
                ids.truncate(random.usize(..3));
                let mut parts = vec![Part::Reasoning(thought.opaque(theirs.clone()))];
                parts.push(Part::Text(said.opaque(theirs.clone())));
                parts.extend(ids.iter().map(|id| Part::ToolCall(ToolCall::new(id, "a b.c", "{}"))));
                subject.push(&Message::new(Role::Assistant, parts).origin(Origin::new("x", "m")));
                for id in ids {
                    let told = ToolResult::new(id, &output).is_error(random.bool());
                    subject.push(&result(told.media(media.clone())));
                }
            }
            if step == 0 {
                subject.push(&Message::user("go"));
            }
            let sent = subject.accepted().await;
            assert!(sent.raw.starts_with(&before), "seed {seed}, step {step}: {sent:?}");
            assert!(!format!("{sent:?}").contains("theirs"), "{sent:?}");
            // What ends in an answer must be valid too, but no turn sends it.
            let last: Message = subject.request.messages.last().unwrap().parse().unwrap();
            if last.role != Role::Assistant {
                before = open_ended(&sent);
            }
        }
    }
}

/// From the user and from tools, whether or not those failed.
async fn media_is_sent_or_noted(mut subject: Subject) {
    let pdf = Media::new("application/pdf", "PPPP").name("docs/p.pdf");
    subject.push(&Message::new(Role::User, [Part::Media(image("UUUU")), Part::Media(pdf)]));
    subject.step(&calling(&[("a", "{}"), ("b", "{}")])).await;
    subject.push(&result(ToolResult::new("a", "one").media([image("AAAA")])));
    subject.push(&result(ToolResult::new("b", "two").media([image("BBBB")]).is_error(true)));
    assert_eq!(media_in(&subject.accepted().await), ["UUUU", "PPPP", "AAAA", "BBBB"]);

    subject.options = json!({ "no_pdfs": true });
    assert_eq!(media_in(&subject.accepted().await), ["UUUU", "AAAA", "BBBB"]);

    subject.request.header.route.no_media = true;
    let sent = subject.accepted().await;
    assert!(media_in(&sent).is_empty() && sent.contents("user")[0].contains("PDF docs/p.pdf"));
    assert!(sent.results()[0].starts_with("one\n[The image A.png is left out"), "{sent:?}");
}

/// Seldom, since that rewrites the prefix, and along with the reasoning that was bound to it.
async fn the_oldest_media_make_room(mut subject: Subject) {
    subject.options = json!({ "max_media": 4, "max_media_bytes": 100 });
    for (data, expected) in [
        ("a", "a"),
        ("b", "ab"),
        ("c", "abc"),
        ("d", "abcd"),
        ("e", "de"),
        (&"x".repeat(101), "de"),
        ("f", "def"),
        (&"y".repeat(99), &"y".repeat(99)),
    ] {
        subject.push(&Message::new(Role::User, [Part::Media(image(data))]));
        assert_eq!(media_in(&subject.accepted().await).concat(), expected);
        subject.step(&Said { reasoning: "hm".into(), text: "ok".into(), ..Said::default() }).await;
    }
}

/// Past calls and results too.
async fn a_model_without_tools_gets_text(mut subject: Subject) {
    offer_a_tool(&mut subject);
    subject.push(&Message::user("go"));
    subject.step(&Said { reasoning: "hm".into(), ..calling(&[("a", r#"{"x":1}"#)]) }).await;
    subject.push(&result(ToolResult::new("a", "42")));
    assert_eq!(subject.accepted().await.tool_names(), ["f"]);

    subject.request.header.route.no_tools = true;
    let sent = subject.accepted().await;
    assert!(sent.body.get("tools").is_none() && sent.results().is_empty());
    assert_eq!(sent.contents("assistant"), [r#"[Call a: f {"x":1}]"#]);
    assert_eq!(sent.contents("user"), ["go", "[Result of call a]\n42"]);
    assert_eq!(sent.system(), "Be \"brief\".");
}

/// And only as far as the provider can.
async fn a_schema_is_enforced_only_if_it_qualifies(mut subject: Subject) {
    let with = |x: Value, required: &[&str]| json!({ "type": "object", "properties": { "x": x }, "required": required, "additionalProperties": false });
    let strict = with(json!({ "type": "array", "items": { "type": "string" } }), &["x"]);
    let (place, lenient, loose) = match subject.wire {
        Wire::Chat => ("/response_format", "lenient", "json_object"),
        Wire::Messages => ("/output_config/format", "none", "none"),
        Wire::Responses => ("/text/format", "lenient", "json_object"),
    };
    for (schema, mode, expected) in [
        (strict.clone(), "json_schema", "strict"),
        (with(json!({ "type": "string" }), &[]), "json_schema", lenient),
        (with(json!({ "type": "object" }), &["x"]), "json_schema", lenient),
        (with(json!({ "type": "string", "not": {} }), &["x"]), "json_schema", lenient),
        (json!({ "type": "array" }), "json_schema", "none"),
        (strict.clone(), "json_object", loose),
        (strict, "off", "none"),
    ] {
        subject.request.header.output_schema = schema.clone();
        subject.options = json!({ "schema_mode": mode });
        let body = subject.body().await;
        let asked = match body.pointer(place).map(|it| it.get("json_schema").unwrap_or(it)) {
            None => "none",
            Some(format) if format["schema"] != schema => format["type"].as_str().unwrap(),
            Some(format) if format["strict"] == false => "lenient",
            Some(_) => "strict",
        };
        assert_eq!(asked, expected, "{body}");
    }
}

/// A header's value is a secret.
async fn headers_and_fields_can_be_replaced(mut subject: Subject) {
    offer_a_tool(&mut subject);
    subject.push(&Message::user("go"));
    let key_header = if subject.wire == Wire::Messages { "X-Api-Key" } else { "Authorization" };
    subject.extra_headers = vec![(key_header.into(), "Token 0123456789".to_owned().into())];
    let fields = json!({ "model": "alias", "user": "me", "stream": null, "tools": null });
    subject.extra_fields = serde_json::from_value(fields).unwrap();
    let sent = subject.accepted().await;
    let keys = sent.headers.iter().filter(|(name, _)| name.eq_ignore_ascii_case(key_header));
    assert_eq!(Vec::from_iter(keys.map(|(_, value)| value)), ["Token 0123456789"]);
    assert!(sent.body["model"] == "alias" && sent.body["user"] == "me", "{sent:?}");
    assert!(sent.body.get("stream").or(sent.body.get("tools")).is_none(), "{sent:?}");

    let error = subject.answer(Played::refusal(401, "unknown: 0123456789")).await.unwrap_err();
    assert!(error.message.ends_with("unknown: ***"), "{error}");
}
