//! Tells the model of files that a rewind changed under it. That waits for the next turn, since a
//! crash may have left calls in the history that no message may follow yet.

use harness_sdk::prelude::*;
use harness_seams::agent::{PreStep, Step};
use harness_seams::message::Message;
use harness_seams::session::events::UserMessage;
use harness_seams::session::{EventData, Read, Session};

use crate::events::End;
use crate::timeline::events;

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
    let told = session.standing_of::<UserMessage>().await?.map_or(0, |(seq, _)| seq);
    if rewound < told {
        return Ok(Vec::new());
    }
    let since = events(cx, Read::new().after(told).standing(true), &[End::TYPE]).await?;
    let notes = since.iter().filter_map(|event| event.get::<End>()).map(|end| end.note);
    Ok(notes
        .filter(|note| !note.is_empty())
        .map(|note| Message::user(note).source("rewind"))
        .collect())
}
