//! Calls that change nothing run together, but a person answers one question at a time.

use harness_sdk::prelude::*;
use harness_seams::session::events::{AssistantMessage, ToolFinished};
use harness_seams::session::{Event, EventData, Read, Session};

/// Results are logged in the order of their calls, so it is enough to count them.
pub async fn wait_for_earlier_calls(cx: &Context, id: &str) -> Result<()> {
    let session = cx.service::<Session>();
    let Some(line) = session.latest(AssistantMessage::TYPE.into()).await? else { return Ok(()) };
    let Event { seq, message: Some(message), .. } = line.parse()? else { return Ok(()) };
    // A call that another tool makes is not in the message.
    let mut awaited = message.calls().position(|call| call.id == id).unwrap_or(0);
    if awaited == 0 {
        return Ok(());
    }
    let results = Read::new().after(seq).types([ToolFinished::TYPE.into()]);
    let mut batches = session.subscribe(results).await?;
    while awaited > 0
        && let Some(batch) = batches.try_next().await?
    {
        awaited = awaited.saturating_sub(batch.iter().count());
    }
    Ok(())
}
