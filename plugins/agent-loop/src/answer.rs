//! Receives the model's answer, and shows it to subscribers as it comes.

use std::task::Poll;

use harness_sdk::prelude::*;
use harness_seams::llm::{Completion, Event, Llm, Request, error};
use harness_seams::message::{Message, Part, Role, Text};
use harness_seams::session::events::{AssistantDelta, AssistantMessage};
use harness_seams::session::{NewEvent, Session};

/// A stream that is always ready would keep a subscriber on the same task from ever running.
const EVENTS_BETWEEN_YIELDS: usize = 16;

/// The message, and its event's data. Text that was cut short by a cancel is kept, with no `stop`.
pub async fn receive(cx: &Context, request: Request) -> Result<(Message, AssistantMessage)> {
    let mut text = String::new();
    match cx.unless_cancelled(follow(cx, request, &mut text)).await.flatten() {
        Ok(Completion { message, stop, usage, .. }) => {
            Ok((message, AssistantMessage::new().stop(stop).usage(usage)))
        }
        Err(_) if cx.is_cancelled() && !text.is_empty() => Ok((
            Message::new(Role::Assistant, [Part::Text(Text::new(text))]),
            AssistantMessage::new(),
        )),
        Err(error) => Err(error),
    }
}

async fn follow(cx: &Context, request: Request, text: &mut String) -> Result<Completion> {
    let session = cx.service::<Session>();
    let mut events = cx.service::<Llm>().stream(request).await?.enumerate();
    let mut reasoned = 0;
    while let Some((count, event)) = events.next().await {
        let delta = match event? {
            Event::Done(completion) => return Ok(completion),
            Event::Text(more) => {
                let offset = text.len();
                text.push_str(&more.text);
                AssistantDelta::new(more.text, offset)
            }
            Event::Reasoning(more) => {
                let offset = reasoned;
                reasoned += more.text.len();
                AssistantDelta::new(more.text, offset).reasoning(true)
            }
            Event::Restart => {
                text.clear();
                reasoned = 0;
                continue;
            }
            _ => continue,
        };
        session.publish(NewEvent::of(&delta)?).await?;
        if count % EVENTS_BETWEEN_YIELDS == 0 {
            yield_now().await;
        }
    }
    Err(Error::new(error::TRUNCATED, "the model's answer ended before it was complete").retryable())
}

async fn yield_now() {
    let mut has_yielded = false;
    std::future::poll_fn(|task| {
        if std::mem::replace(&mut has_yielded, true) {
            return Poll::Ready(());
        }
        task.waker().wake_by_ref();
        Poll::Pending
    })
    .await;
}
