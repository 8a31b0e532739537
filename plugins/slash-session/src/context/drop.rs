//! Drops items. Each leaves a note where it stood, so roles alternate as before and every call
//! keeps its result, whatever a provider demands of a history.

use std::collections::BTreeMap;

use harness_sdk::prelude::*;
use harness_seams::message::{Message, Part, Text, ToolCall};
use harness_seams::session::{NewEvent, Span};

use super::items::{Item, Kind, Past};

/// What the model sees in an item's place.
pub const NOTE: &str = "[The user removed this from the context.]";
/// Its message takes the place of the one that held a dropped item.
const EVENT: &str = "context/drop";
/// A shorter argument stays, so that the model still knows what it did.
const MAX_ARGUMENT_BYTES: usize = 400;

pub fn events(past: &Past, items: &[&Item]) -> Result<Vec<NewEvent>> {
    let mut changed = BTreeMap::new();
    let mut change = |at: usize, edit: &dyn Fn(&mut Message)| {
        edit(changed.entry(at).or_insert_with(|| past.messages[at].1.clone()));
    };
    for item in items {
        match &item.kind {
            Kind::Part(index) => change(item.message, &|message| drop_part(message, *index)),
            Kind::Words => change(item.message, &drop_words),
            Kind::Call(id, result) => {
                for at in [item.message].iter().chain(result) {
                    change(*at, &|message| drop_call(message, id));
                }
            }
        }
    }
    changed.retain(|at, message| *message != past.messages[*at].1);
    let event = |(at, message): (usize, Message)| {
        let key = past.messages[at].0.key;
        NewEvent::new(EVENT).replaces(Span::new(key, key)).with_message(&message)
    };
    changed.into_iter().map(event).collect()
}

fn drop_part(message: &mut Message, index: usize) {
    let is_alone = message.parts.len() == 1;
    let note = if is_alone { NOTE.into() } else { format!("\n{NOTE}\n") };
    message.parts[index] = Part::Text(Text::new(note));
    message.pinned &= !is_alone;
}

/// Without its origin, adapters treat it as another model's, and send nothing that was bound to
/// the reasoning.
fn drop_words(message: &mut Message) {
    message.parts.retain(|part| matches!(part, Part::ToolCall(_)));
    message.parts.insert(0, Part::Text(Text::new(NOTE)));
    (message.origin, message.opaque) = (None, Value::Null);
}

fn drop_call(message: &mut Message, id: &str) {
    for part in &mut message.parts {
        match part {
            Part::ToolCall(call) if call.id == id => drop_long_arguments(call),
            Part::ToolResult(result) if result.call_id == id => {
                (result.text, result.media) = (NOTE.into(), Vec::new());
                message.pinned = false;
            }
            _ => {}
        }
    }
}

fn drop_long_arguments(call: &mut ToolCall) {
    if call.arguments.len() > MAX_ARGUMENT_BYTES
        && let Ok(Value::Object(mut arguments)) = serde_json::from_str(&call.arguments)
    {
        let long = arguments.values_mut().filter(|it| it.to_string().len() > MAX_ARGUMENT_BYTES);
        long.for_each(|value| *value = NOTE.into());
        call.arguments = Value::from(arguments).to_string();
    }
}
