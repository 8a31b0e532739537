//! Shows what a child does, as the live output of the call that waits for it.

use std::collections::VecDeque;

use harness_sdk::prelude::*;
use harness_seams::session::events::{Notice, ToolCalled, ToolOutput};
use harness_seams::session::{Event, EventData, NewEvent, Read, Session};

const LINES: usize = 4;

pub fn wanted(after: u64) -> Read {
    Read::new().after(after).types([ToolCalled::TYPE, Notice::TYPE].map(String::from))
}

/// It ends when the child's session is closed.
pub async fn show(parent: &Session, call: &str, mut events: Stream<Blobs>) {
    let mut lines = VecDeque::new();
    while let Some(Ok(batch)) = events.next().await {
        lines.extend(batch.iter().filter_map(|json| line(&json.parse().ok()?)));
        lines.drain(..lines.len().saturating_sub(LINES));
        let output = ToolOutput::new(call, lines.make_contiguous().join("\n"));
        if let Ok(event) = NewEvent::of(&output) {
            let _ = parent.publish(event).await;
        }
    }
}

fn line(event: &Event) -> Option<String> {
    let text = match event.get::<ToolCalled>() {
        Some(call) => format!("{} {}", call.name, call.subject),
        None => event.get::<Notice>().filter(|notice| notice.percent.is_none())?.text,
    };
    text.lines().next().map(|line| line.trim_end().into())
}
