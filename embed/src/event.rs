//! A turn's events, as a program wants them.

use harness_seams::session as log;
use harness_seams::session::events::{
    AssistantDelta, AssistantMessage, Notice, ToolCalled, ToolFinished, UsageRecorded,
};

/// Something that happened in a turn.
#[derive(Debug)]
#[non_exhaustive]
pub enum Event {
    /// More of the model's message. None is lost, however slowly the events are read.
    Text(String),
    /// More of its reasoning. A slow reader may miss some.
    Reasoning(String),
    /// The message begins again, since its request was retried. Discard its text so far.
    Restart,
    /// A call enters the pipeline.
    ToolCall(ToolCalled),
    /// A call has ended.
    #[non_exhaustive]
    ToolResult {
        /// Which call, and how.
        finished: ToolFinished,
        /// What the model is told.
        text: String,
    },
    /// What a request cost, and the totals so far.
    Usage(Box<UsageRecorded>),
    /// Something for the person to read, such as a retry.
    Notice(Notice),
    /// Any other event of the log, the model's whole message included.
    Other(Box<log::Event>),
}

/// Makes up for the pieces of text that the log's reader missed.
#[derive(Default)]
pub struct Reader {
    /// What has been given of the present message.
    given: String,
}

impl Reader {
    pub fn read(&mut self, event: log::Event, events: &mut Vec<Event>) {
        if let Some(delta) = event.get::<AssistantDelta>() {
            return self.delta(delta, events);
        }
        if let (Some(_), Some(message)) = (event.get::<AssistantMessage>(), &event.message) {
            let (given, whole) = (std::mem::take(&mut self.given), message.text());
            let rest = whole.strip_prefix(&given).unwrap_or_else(|| {
                events.push(Event::Restart);
                &whole
            });
            events.extend((!rest.is_empty()).then(|| Event::Text(rest.into())));
        }
        let result = |finished| {
            let mut results = event.message.iter().flat_map(|message| message.results());
            Event::ToolResult {
                finished,
                text: results.next().map(|it| it.text.clone()).unwrap_or_default(),
            }
        };
        let typed = (event.get().map(Event::ToolCall))
            .or_else(|| event.get().map(result))
            .or_else(|| event.get().map(|usage| Event::Usage(Box::new(usage))))
            .or_else(|| event.get().map(Event::Notice));
        events.push(typed.unwrap_or_else(|| Event::Other(event.into())));
    }

    fn delta(&mut self, delta: AssistantDelta, events: &mut Vec<Event>) {
        if delta.reasoning {
            return events.push(Event::Reasoning(delta.text));
        }
        if delta.offset == 0 && !self.given.is_empty() {
            self.given.clear();
            events.push(Event::Restart);
        }
        if delta.offset == self.given.len() {
            self.given += &delta.text;
            events.push(Event::Text(delta.text));
        }
    }
}
