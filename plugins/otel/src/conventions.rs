//! Our spans in the words of OpenTelemetry's GenAI conventions. What those lack is under `harness.`.

use harness_sdk::prelude::*;
use harness_seams::llm::Route;
use harness_trace::{Body, Kind, Span};

use crate::follow::Placed;
use crate::otlp::{self, KeyValue};

const INTERNAL: i32 = 1;
const CLIENT: i32 = 3;
const ERROR: i32 = 2;
const OPERATION: &str = "gen_ai.operation.name";
/// Where the conventions have another name for a provider than we have.
const PROVIDERS: [(&str, &str); 4] = [
    ("azure", "azure.ai.openai"),
    ("gemini", "gcp.gemini"),
    ("mistral", "mistral_ai"),
    ("openai-responses", "openai"),
];

pub fn span(Placed { span, session, trace, id, parent, agent }: &Placed) -> otlp::Span {
    let agent = if agent.is_empty() { "harness" } else { agent };
    let text = KeyValue::text;
    let (operation, subject, mut attributes) = match span.kind {
        Kind::Turn | Kind::Child => ("invoke_agent", agent, vec![text("gen_ai.agent.name", agent)]),
        Kind::Workflow => {
            ("invoke_workflow", &*span.name, vec![text("gen_ai.workflow.name", &span.name)])
        }
        Kind::Tool => {
            let call =
                [text("gen_ai.tool.name", &span.name), text("gen_ai.tool.call.id", &span.id)];
            ("execute_tool", &*span.name, call.into())
        }
        Kind::Request => ("chat", &*span.name, request(span)),
        Kind::Step => ("step", &*span.name, Vec::new()),
        Kind::Approval => ("approval", &*span.name, Vec::new()),
        Kind::Reflection => ("reflection", &*span.name, Vec::new()),
    };
    let is_conventional = !matches!(span.kind, Kind::Step | Kind::Approval | Kind::Reflection);
    attributes.push(text(if is_conventional { OPERATION } else { "harness.operation" }, operation));
    attributes
        .extend([text("gen_ai.conversation.id", session), text("harness.status", &span.status)]);
    attributes.extend(error_type(span).into_iter().chain(content(span)));
    otlp::Span {
        trace_id: trace.into(),
        span_id: id.into(),
        parent_span_id: parent.map(Vec::from).unwrap_or_default(),
        name: format!("{operation} {subject}").trim_end().into(),
        kind: if span.kind == Kind::Request { CLIENT } else { INTERNAL },
        start_time_unix_nano: span.start.saturating_mul(1_000_000),
        end_time_unix_nano: span.end.saturating_mul(1_000_000),
        attributes,
        status: span.has_failed().then_some(otlp::Status { code: ERROR }),
    }
}

/// What a request's span and its metrics share.
pub fn model(route: Option<&Route>) -> Vec<KeyValue> {
    let named = route.into_iter().flat_map(|Route { provider, model, .. }| {
        let provider = PROVIDERS
            .iter()
            .find(|(ours, _)| ours == provider)
            .map_or(provider.as_str(), |(_, theirs)| theirs);
        [
            KeyValue::text("gen_ai.provider.name", provider),
            KeyValue::text("gen_ai.request.model", model),
        ]
    });
    named.collect()
}

pub fn operation(name: &str) -> KeyValue {
    KeyValue::text(OPERATION, name)
}

pub fn error_type(span: &Span) -> Option<KeyValue> {
    span.has_failed().then(|| {
        KeyValue::text("error.type", if span.error.is_empty() { &span.status } else { &span.error })
    })
}

fn request(span: &Span) -> Vec<KeyValue> {
    let mut attributes = model(span.route.as_ref());
    if let Some(spent) = span.spent {
        let counts = [
            ("gen_ai.usage.input_tokens", spent.usage.input_tokens),
            ("gen_ai.usage.output_tokens", spent.usage.output_tokens),
            ("gen_ai.usage.cache_read.input_tokens", spent.usage.cache_read_tokens),
            ("gen_ai.usage.cache_creation.input_tokens", spent.usage.cache_write_tokens),
        ];
        attributes.extend(
            counts
                .into_iter()
                .filter(|(_, count)| *count > 0)
                .map(|(key, count)| KeyValue::count(key, count)),
        );
        attributes.extend(spent.cost.map(|dollars| KeyValue::number("harness.cost_usd", dollars)));
    }
    if !span.has_failed() {
        attributes.push(KeyValue::texts("gen_ai.response.finish_reasons", &[finish_reason(span)]));
    }
    attributes.extend(
        (!span.purpose.is_empty()).then(|| KeyValue::text("harness.purpose", &span.purpose)),
    );
    attributes
}

fn finish_reason(span: &Span) -> &str {
    match span.status.as_str() {
        "end" | "completed" => "stop",
        "tool_calls" => "tool_call",
        "refusal" => "content_filter",
        other => other,
    }
}

/// A body is empty unless `content` is on.
fn content(span: &Span) -> Vec<KeyValue> {
    let Body { input, output } = &span.body;
    let parts = |text| json!([{ "type": "text", "content": text }]);
    let pairs = match span.kind {
        Kind::Turn | Kind::Request => {
            let answer = json!([{ "role": "assistant", "parts": parts(output), "finish_reason": finish_reason(span) }]);
            [
                (
                    "gen_ai.input.messages",
                    json!([{ "role": "user", "parts": parts(input) }]).to_string(),
                ),
                ("gen_ai.output.messages", answer.to_string()),
            ]
        }
        Kind::Tool => [
            ("gen_ai.tool.call.arguments", input.clone()),
            ("gen_ai.tool.call.result", output.clone()),
        ],
        _ => [("harness.input", input.clone()), ("harness.output", output.clone())],
    };
    let present = std::iter::zip([input, output], pairs).filter(|(body, _)| !body.is_empty());
    present.map(|(_, (key, value))| KeyValue::text(key, &value)).collect()
}
