//! Gives a child its parent's history.

use harness_sdk::prelude::*;
use harness_seams::message::{Message, Role};
use harness_seams::session::{Append, EventData, NewEvent, Session};

/// `child/inherited`: carries a message of the parent's.
#[derive(Serialize, Deserialize)]
struct Inherited {}

impl EventData for Inherited {
    const TYPE: &'static str = "child/inherited";
}

/// The step that is under way stays behind, since its calls are not all answered.
pub async fn copy(parent: &Context, child: &Context) -> Result<()> {
    let session = parent.service::<Session>();
    let (mut messages, places) =
        (session.history(()).await?.messages.0, session.outline(()).await?);
    let is_said = |blob: &Blob| blob.parse::<Message>().is_ok_and(|it| it.role != Role::Tool);
    if let Some(last) = messages.iter().rposition(is_said)
        && messages[last].parse::<Message>()?.calls().next().is_some()
    {
        messages.truncate(last);
    }
    let events = std::iter::zip(messages, places).map(|(message, place)| {
        Ok(NewEvent::of(&Inherited {})?.message(message).tokens(place.tokens))
    });
    child
        .service::<Session>()
        .append(Append::new(events.collect::<Result<Vec<_>>>()?))
        .await
        .map(drop)
}
