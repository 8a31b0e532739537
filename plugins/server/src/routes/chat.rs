//! Running, reading and cancelling turns.

use harness_sdk::prelude::*;
use harness_seams::structured::Structured;
use serde_json::Map;

use super::sessions::{self, Named};
use crate::call::{Call, OutputMode};
use crate::fault::{NO_OUTPUT, invalid, public};
use crate::route::OrEvents;
use crate::turn::{Position, Prompt, Report, Status, Turned, begin, word};

const MAX_SCHEMA_BYTES: usize = 100_000;

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Chat {
    /// What the user says. It may be empty if there is a file.
    text: String,
    /// The session to go on with. Without it, a new one begins.
    session_id: Option<String>,
}

#[derive(Deserialize, JsonSchema)]
pub struct Shaped {
    #[serde(flatten)]
    chat: Chat,
    /// The JSON Schema that the answer must fit.
    schema: Map<String, Value>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Latest {
    session_id: String,
    /// Answer only once the turn has ended, or needs the person.
    #[serde(default)]
    wait: bool,
}

pub async fn chat(call: Call, chat: Chat) -> Result<OrEvents<Report>> {
    run(call, Prompt { text: chat.text, session: chat.session_id, schema: Value::Null }).await
}

pub async fn structured(call: Call, Shaped { chat, schema }: Shaped) -> Result<OrEvents<Report>> {
    let schema = Value::Object(schema);
    if schema.to_string().len() > MAX_SCHEMA_BYTES {
        return Err(invalid(format!("`schema` has more than {MAX_SCHEMA_BYTES} bytes")));
    }
    let unsound = |error: Error| {
        if error.is(code::CONFIG) {
            error.context("`schema` can't be used").recode(code::INVALID)
        } else {
            error
        }
    };
    call.server.cx.service::<Structured>().instruct(schema.clone()).await.map_err(unsound)?;
    run(call, Prompt { text: chat.text, session: chat.session_id, schema }).await
}

async fn run(call: Call, prompt: Prompt) -> Result<OrEvents<Report>> {
    let resumed = last_event(&call)?;
    // A client that reconnects sends its whole request again, and that must not be a second turn.
    if let Some(position) = resumed.filter(|_| !call.headers.contains_key("idempotency-key")) {
        let unknown = || {
            invalid(
                "`Last-Event-ID` needs the `sessionId`, or the `Idempotency-Key` of the first request",
            )
        };
        let turned = sessions::find(&call, &prompt.session.ok_or_else(unknown)?)
            .await?
            .turn_at(&call, position.seq)
            .await?;
        return answer(&call, Turned { schema: prompt.schema, ..turned }, position).await;
    }
    let server = call.server.clone();
    let beginning = async move { Ok((begin(&call, prompt, resumed.is_some()).await?, call)) };
    let (turned, mut call) = server.surely(beginning).await?;
    // The wait may be long.
    call.files.clear();
    answer(&call, turned, resumed.unwrap_or_default()).await
}

pub fn last_event(call: &Call) -> Result<Option<Position>> {
    call.header("last-event-id")?.filter(|id| !id.is_empty()).map(str::parse).transpose()
}

/// In the request's output mode.
pub async fn answer(call: &Call, turned: Turned, position: Position) -> Result<OrEvents<Report>> {
    match call.context.output_mode {
        OutputMode::Streaming => return turned.stream(call, position).await.map(OrEvents::Events),
        OutputMode::Blocking => turned.wait().await,
        OutputMode::Background => turned.wait_for_its_start().await,
    }
    let tally = turned.tally().await?;
    let has_begun = tally.mark > 0;
    let report = turned.report_of(tally).await;
    let is_under_way = matches!(
        report.status,
        Status::Running | Status::AwaitingApproval | Status::AwaitingAnswer
    );
    match report.cause.clone() {
        Some(cause) if !has_begun => Err(cause),
        cause if !turned.schema.is_null() && report.output.is_none() && !is_under_way => {
            let why = cause.map_or_else(
                || format!("the turn was {}", word(report.status)),
                |it| if call.is_admin() { it } else { public(&it) }.message.clone(),
            );
            Err(Error::new(NO_OUTPUT, why).details(json!({ "session_id": report.session_id })))
        }
        _ => Ok(OrEvents::Whole(report)),
    }
}

pub async fn latest(call: Call, Latest { session_id, wait }: Latest) -> Result<Report> {
    let turned = sessions::find(&call, &session_id).await?.last_turn(&call)?;
    if wait {
        turned.wait().await;
    }
    turned.report().await
}

pub async fn cancel(call: Call, Named { session_id }: Named) -> Result<Report> {
    let turned = sessions::find(&call, &session_id).await?.last_turn(&call)?;
    if let Some(live) = &turned.live {
        live.cancel().await?;
    }
    turned.report().await
}
