//! The suite's cases for what comes back.

use harness_seams::llm::error::{OVERFLOW, PROVIDER, QUOTA, RATE_LIMIT, TRUNCATED};
use harness_seams::llm::{Event, Stop, Usage};
use harness_seams::message::Text;

use super::{Played, Subject};
use crate::Wire;
use crate::conformance::Case;
use crate::model_server::wire::{Close, Said};

pub const CASES: &[Case<Subject>] = cases! {
    captures_survive_a_split_at_every_byte:
        "a stream gives the same answer however its bytes are read",
    a_capture_cut_before_its_terminal_marker_is_truncated:
        "a stream that breaks off fails with `truncated`, and may be retried",
    errors_are_sorted_wherever_they_come:
        "errors get neutral codes: as a status, inside a stream, and in place of one",
    stops_and_defects_are_told:
        "faulty arguments are never repaired, and a stopped answer's last call is marked cut",
    calls_get_ids_of_their_own:
        "an id that is missing or in use is replaced, and endless calls are refused",
};

/// What llama.cpp sent, and the words on the line that ends an answer.
struct Captures {
    text: &'static str,
    call: &'static str,
    overflow: &'static str,
    marker: &'static str,
}

fn captures(wire: Wire) -> Captures {
    macro_rules! read {
        ($wire:literal, $marker:literal) => {
            Captures {
                text: include_str!(concat!("../../../captures/", $wire, "-text.sse")),
                call: include_str!(concat!("../../../captures/", $wire, "-tool-call.sse")),
                overflow: include_str!(concat!("../../../captures/", $wire, "-overflow-400.json")),
                marker: $marker,
            }
        };
    }
    match wire {
        Wire::Chat => read!("chat", r#""finish_reason":"tool_calls""#),
        Wire::Messages => read!("messages", r#""type":"message_stop""#),
        Wire::Responses => read!("responses", r#""type":"response.completed""#),
    }
}

pub(super) fn calling(calls: &[(&str, &str)]) -> Said {
    let calls = calls.iter().map(|&(id, arguments)| [id, "f", arguments].map(String::from));
    Said { calls: calls.collect(), ..Said::default() }
}

async fn captures_survive_a_split_at_every_byte(subject: Subject) {
    let Captures { text, call, .. } = captures(subject.wire);
    let answer = subject.check_splits(text.as_bytes()).await;
    assert_eq!(answer.message.text(), "The secret word in notes.txt is walnut.");
    assert_eq!(answer.usage, Some(Usage::new(815_u64, 10_u64).cache_read_tokens(792_u64)));

    let answer = subject.check_splits(call.as_bytes()).await;
    let [made] = Vec::from_iter(answer.message.calls())[..] else { panic!("{answer:?}") };
    assert_eq!((&*made.name, &*made.arguments), ("read_file", r#"{"path": "notes.txt"}"#));
    assert!(call.contains(&made.id) && made.defect.is_none() && answer.stop == Stop::End);
}

async fn a_capture_cut_before_its_terminal_marker_is_truncated(subject: Subject) {
    let Captures { call, marker, .. } = captures(subject.wire);
    let start = call.find(marker).unwrap();
    let finished = start + call[start..].find('\n').unwrap();
    for at in 0..call.len() {
        match subject.answer(Played::reads([&call[..at]])).await {
            Ok(_) => assert!(at >= finished, "cut at {at}"),
            Err(it) => assert!(at < finished && it.is(TRUNCATED) && it.retryable, "{at}: {it}"),
        }
    }
}

async fn errors_are_sorted_wherever_they_come(subject: Subject) {
    let overflow = Played::refusal(400, captures(subject.wire).overflow);
    assert!(subject.answer(overflow).await.unwrap_err().is(OVERFLOW));
    for (theirs, message, code, retryable) in [
        ("overloaded_error", "Overloaded", PROVIDER, true),
        ("rate_limit_error", "Slow down", RATE_LIMIT, true),
        ("insufficient_quota", "Spent", QUOTA, false),
        ("billing_error", "Unpaid", QUOTA, false),
        ("invalid_request_error", "prompt is too long", OVERFLOW, false),
        ("invalid_request_error", "Bad", PROVIDER, false),
    ] {
        let close = Close::Failed(theirs, message.into());
        let stream =
            subject.wire.stream(&Said { text: "Hel".into(), close, ..Said::default() }, "");
        let events = subject.events(Played::reads([stream])).await.unwrap();
        let [first, Err(error)] = &events[..] else { panic!("{events:?}") };
        assert_eq!(*first, Ok(Event::Text(Text::new("Hel"))));
        assert_eq!((error.code.as_str(), error.retryable), (code, retryable), "{error}");
        assert!(error.message.ends_with(message), "{error}");
    }
    for (body, words) in [
        (r#"{"error":{"message":"upstream down"}}"#, "upstream down"),
        (r#"{"message":"upstream down"}"#, "upstream down"),
        ("<title>Sign in</title>", "answer is not a"),
        (r#"{"status":"ok"}"#, "answer is not a"),
        ("data: {\"type\":[{\n\n", "can't be read"),
    ] {
        let error = subject.answer(Played::reads([body])).await.unwrap_err();
        assert!(error.message.contains(words), "{error}");
    }
}

async fn stops_and_defects_are_told(subject: Subject) {
    let whole = r#"{"x":1}"#;
    for (arguments, close, stop, kept, cut) in [
        (whole, Close::Finished, Stop::End, whole, None),
        ("", Close::Finished, Stop::End, "{}", None),
        (r#"{"x":"ha"#, Close::Finished, Stop::End, "{}", Some(true)),
        ("{oops}", Close::Finished, Stop::End, "{}", Some(false)),
        ("[1]", Close::Finished, Stop::End, "{}", Some(false)),
        (whole, Close::Length, Stop::Length, "{}", Some(true)),
        (whole, Close::Filtered, Stop::Refusal, "{}", Some(true)),
    ] {
        let said = Said { close, ..calling(&[("a", whole), ("b", arguments)]) };
        let answer = subject.hear(&said).await.unwrap();
        let [first, last] = Vec::from_iter(answer.message.calls())[..] else { panic!("{said:?}") };
        assert_eq!((answer.stop, answer.usage), (stop, Some(Usage::new(10_u64, 5_u64))));
        assert_eq!((&*first.arguments, &first.defect, &*last.arguments), (whole, &None, kept));
        let defect = last.defect.as_ref().map(|it| (it.cut, &*it.received));
        assert_eq!(defect, cut.map(|cut| (cut, arguments)), "{said:?}");
    }
    let no_room = Said { close: Close::Length, usage: Some((9, 0)), ..Said::default() };
    assert!(subject.hear(&no_room).await.unwrap_err().is(OVERFLOW));
}

async fn calls_get_ids_of_their_own(mut subject: Subject) {
    subject.push(&subject.hear(&calling(&[("a", "{}")])).await.unwrap().message);
    let said = calling(&[("a", "{}"), ("", "{}"), ("b", "{}"), ("b", "{}")]);
    let message = subject.hear(&said).await.unwrap().message;
    let made_up = message.calls().map(|call| call.id.starts_with("call_"));
    assert_eq!(Vec::from_iter(made_up), [true, true, false, true]);

    let error = subject.hear(&calling(&[("c", "{}"); 1025])).await.unwrap_err();
    assert!(error.message.contains("1024 tool calls") && !error.retryable, "{error}");
}
