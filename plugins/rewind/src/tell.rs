//! Tells the model of files that a rewind changed under it. That waits for the next turn, since a
//! crash may have left calls in the history that no message may follow yet.

use harness_sdk::prelude::*;
use harness_seams::agent::{PreStep, Step};
use harness_seams::message::Message;
use harness_seams::session::events::{AssistantMessage, UserMessage};
use harness_seams::session::{EventData, Read, Session};

use crate::events::End;
use crate::timeline::events;

const SOURCE: &str = "rewind";

pub fn listen(cx: &Context) -> Result<()> {
    cx.wrap::<PreStep, _>(0, async |cx, mut step: Step, next| {
        if step.step == 1 {
            step.messages.splice(..0, notes(&cx).await?);
        }
        next.run(&step).await
    })?;
    Ok(())
}

async fn notes(cx: &Context) -> Result<Vec<Message>> {
    let session = cx.service::<Session>();
    let Some((rewound, _)) = session.standing_of::<End>().await? else { return Ok(Vec::new()) };
    // The person's own messages prove nothing: a `!command` adds one without a turn.
    let answered = session.standing_of::<AssistantMessage>().await?.map_or(0, |(seq, _)| seq);
    if rewound < answered {
        return Ok(Vec::new());
    }
    let since = Read::new().after(answered).standing(true);
    let mut unread: Vec<String> = Vec::new();
    for event in events(cx, since, &[End::TYPE, UserMessage::TYPE]).await? {
        if let Some(End { note, withdraws, .. }) = event.get() {
            match unread.iter().rposition(|it| *it == withdraws) {
                Some(index) => drop(unread.remove(index)),
                None => unread.extend(Some(note).filter(|note| !note.is_empty())),
            }
        } else if event.message.is_some_and(|message| message.source == SOURCE) {
            unread.clear();
        }
    }
    Ok(unread.into_iter().map(|note| Message::user(note).source(SOURCE)).collect())
}
