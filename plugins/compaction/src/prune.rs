//! Shortens single messages where they stand.

use harness_sdk::prelude::*;
use harness_seams::llm::Route;
use harness_seams::message::{Message, Part, Text};
use harness_seams::session::{NewEvent, Span};

use crate::history::{Entry, Step};
use crate::text::{clip, fair_share};

/// What is left of a pruned result. A change that saves less than this is not made.
const STUB_TOKENS: u64 = 60;
/// Its message is a shortened form of the one that it replaces.
const PRUNE_EVENT: &str = "compaction/prune";
const MEDIA_NOTE: &str = "\n[an image or document was left out]";

/// The events that make some changes, and how many tokens those save.
#[derive(Default)]
pub struct Pruned {
    pub events: Vec<NewEvent>,
    pub saved: u64,
}

/// Takes out what this model is never sent, but the estimate counts.
pub fn unsent(steps: &[Step], route: &Route) -> Result<Pruned> {
    each(steps, |message| {
        let origin = message.origin.as_ref();
        if origin.is_some_and(|by| by.provider != route.provider || by.model != route.model) {
            message.parts.retain(|part| !matches!(part, Part::Reasoning(_)));
        }
        if route.no_media {
            message.parts.iter_mut().for_each(drop_media);
        }
    })
}

/// Leaves a stub of each result.
pub fn results(steps: &[Step]) -> Result<Pruned> {
    each(steps, |message| message.parts.iter_mut().for_each(|part| cut_result(part, STUB_TOKENS)))
}

/// Cuts the longest results and calls, until `steps` take about `total` tokens.
pub fn longest(steps: &[Step], total: u64) -> Result<Pruned> {
    let is_tool_work = |entry: &&Entry| {
        entry.message.results().next().is_some() || entry.message.calls().next().is_some()
    };
    let sizes: Vec<u64> = unpinned(steps).filter(is_tool_work).map(|entry| entry.tokens).collect();
    let rest = steps.iter().map(Step::tokens).sum::<u64>() - sizes.iter().sum::<u64>();
    let share = fair_share(&sizes, total.saturating_sub(rest)).max(STUB_TOKENS);
    each(steps, |message| {
        if message.tokens() <= share {
            return;
        }
        let per_call = share / message.calls().count().max(1) as u64;
        for part in &mut message.parts {
            cut_result(part, share);
            cut_arguments(part, per_call);
        }
    })
}

fn cut_result(part: &mut Part, limit: u64) {
    if let Part::ToolResult(result) = part {
        result.text = clip(&result.text, limit).into_owned();
        drop_media(part);
    }
}

/// The call has run, so its long texts can go. They stay valid JSON.
fn cut_arguments(part: &mut Part, limit: u64) {
    if let Part::ToolCall(call) = part
        && let Ok(mut arguments) = serde_json::from_str::<Value>(&call.arguments)
    {
        let (mut pending, mut texts) = (vec![&mut arguments], Vec::new());
        while let Some(value) = pending.pop() {
            match value {
                Value::String(text) => texts.push(text),
                Value::Array(items) => pending.extend(items),
                Value::Object(fields) => pending.extend(fields.values_mut()),
                _ => {}
            }
        }
        let limit = (limit / texts.len().max(1) as u64).max(STUB_TOKENS);
        for text in texts {
            *text = clip(text, limit).into_owned();
        }
        call.arguments = arguments.to_string();
    }
}

fn drop_media(part: &mut Part) {
    match part {
        Part::Media(_) => *part = Part::Text(Text::new(MEDIA_NOTE)),
        Part::ToolResult(result) if !result.media.is_empty() => {
            result.media.clear();
            result.text += MEDIA_NOTE;
        }
        _ => {}
    }
}

fn unpinned(steps: &[Step]) -> impl Iterator<Item = &Entry> {
    steps.iter().filter(|step| !step.is_pinned()).flat_map(|step| &step.0)
}

fn each(steps: &[Step], change: impl Fn(&mut Message)) -> Result<Pruned> {
    let mut pruned = Pruned::default();
    for entry in unpinned(steps) {
        let mut message = entry.message.clone();
        change(&mut message);
        let saved = entry.tokens.saturating_sub(message.tokens());
        if saved >= STUB_TOKENS && message != entry.message {
            pruned.saved += saved;
            let event = NewEvent::new(PRUNE_EVENT).replaces(Span::new(entry.key, entry.key));
            pruned.events.push(event.with_message(&message)?);
        }
    }
    Ok(pruned)
}
