//! Approvals and questions.

use harness_masks::lent::scrub;
use harness_sdk::prelude::*;
use harness_seams::approval::{Approval, Choice, Submission};
use harness_seams::questions::Answer;
use harness_seams::scope::SESSION;

use super::chat;
use crate::call::Call;
use crate::fault::absent;
use crate::route::{Items, Nothing, OrEvents};
use crate::turn::{self, Asked, Live, Report, Turned};

#[derive(Deserialize, JsonSchema)]
pub struct Decided {
    id: String,
    decision: Decision,
    /// With a denial: what the person says to the model.
    #[serde(default)]
    #[schemars(length(max = 4000))]
    reason: String,
}

/// There is no `always`, since a saved rule would hold for every tenant.
#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
#[schemars(
    description = "`once` lets this call run, and `session` also whatever its `rules` cover in this session."
)]
enum Decision {
    Once,
    Session,
    Deny,
}

/// With neither field, the question is dismissed.
#[derive(Deserialize, JsonSchema)]
pub struct Answered {
    id: String,
    /// Indexes into its choices, from 0.
    #[serde(default)]
    chosen: Vec<usize>,
    /// What the person wrote.
    #[serde(default)]
    #[schemars(length(max = 20_000))]
    text: String,
}

fn seen(call: &Call) -> Vec<Arc<Live>> {
    let mut all = call.server.turns.all();
    all.retain(|live| call.sees(&live.owner));
    all.sort_by(|one, other| one.session.cmp(&other.session));
    all
}

pub async fn approvals(call: Call, _: Nothing) -> Result<Items<turn::Approval>> {
    Ok(seen(&call).iter().flat_map(|live| live.waiting().approvals).collect())
}

pub async fn questions(call: Call, _: Nothing) -> Result<Items<Asked>> {
    Ok(seen(&call).iter().flat_map(|live| live.waiting().questions).collect())
}

pub async fn decide(
    call: Call,
    Decided { id, decision, reason }: Decided,
) -> Result<OrEvents<Report>> {
    let live = find(&call, "approval", &id)?;
    let choice = match decision {
        Decision::Once => Choice::Once,
        Decision::Session => Choice::Session,
        Decision::Deny => Choice::Deny,
    };
    let cx = call.as_viewer()?.narrow(&Scope::default().label(SESSION, &live.session))?;
    let (own, submission) =
        (live.clone(), Submission::new(&id, choice).reason(scrubbed(&live, &reason)));
    let deciding = async move {
        cx.service::<Approval>().decide(submission).await?;
        own.note_decided(&id);
        Ok(())
    };
    call.server.surely(deciding).await?;
    go_on(&call, live).await
}

pub async fn answer(
    call: Call,
    Answered { id, chosen, text }: Answered,
) -> Result<OrEvents<Report>> {
    let live = find(&call, "question", &id)?;
    live.answer(&id, Answer::new().chosen(chosen).text(scrubbed(&live, &text)))?;
    go_on(&call, live).await
}

/// The token that the turn began with may have expired while it waited, so the user's answer can bring another.
fn find(call: &Call, what: &str, id: &str) -> Result<Arc<Live>> {
    let ended =
        || absent(what, id).remedy("its turn may have ended, or the server may have restarted");
    let live = seen(call).into_iter().find(|live| live.knows(id)).ok_or_else(ended)?;
    chat::last_event(call)?;
    if live.owner == call.owner {
        live.credentials.lock().extend(call.context.credentials.clone());
    }
    Ok(live)
}

fn scrubbed(live: &Live, text: &str) -> String {
    scrub(text, &Vec::from_iter(live.credentials.lock().values().map(Secret::expose)))
}

async fn go_on(call: &Call, live: Arc<Live>) -> Result<OrEvents<Report>> {
    let (session, schema) = (live.session.clone(), live.schema.clone());
    let turned = Turned {
        cx: call.as_viewer()?,
        is_admin: call.is_admin(),
        session,
        after: Some(live.after),
        schema,
        live: Some(live),
    };
    chat::answer(call, turned, chat::last_event(call)?.unwrap_or_default()).await
}
