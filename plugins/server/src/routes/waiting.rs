//! Approvals and questions.

use harness_masks::lent::scrub;
use harness_sdk::prelude::*;
use harness_seams::approval::{Approval, Choice, Submission};
use harness_seams::questions::Answer;
use harness_seams::records::{Put, path};
use harness_seams::scope::SESSION;

use super::{chat, sessions};
use crate::call::Call;
use crate::fault::absent;
use crate::route::{Items, Nothing, OrEvents};
use crate::turn::{self, Asked, Live, Report, Turned};

const REPLIES: &str = "replies";
const KEPT_S: u64 = 86_400;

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
    let choice = match decision {
        Decision::Once => Choice::Once,
        Decision::Session => Choice::Session,
        Decision::Deny => Choice::Deny,
    };
    let (viewer, own) = (call.as_viewer()?, id.clone());
    reply(&call, "approval", id, json!([choice, reason]), async move |live: Arc<Live>| {
        let approval =
            viewer.narrow(&Scope::default().label(SESSION, &live.session))?.service::<Approval>();
        approval.decide(Submission::new(&own, choice).reason(scrubbed(&live, &reason))).await?;
        live.note_decided(&own);
        Ok(())
    })
    .await
}

pub async fn answer(
    call: Call,
    Answered { id, chosen, text }: Answered,
) -> Result<OrEvents<Report>> {
    let own = id.clone();
    reply(&call, "question", id, json!([chosen, text]), async move |live: Arc<Live>| {
        live.answer(&own, Answer::new().chosen(chosen).text(scrubbed(&live, &text)))
    })
    .await
}

/// A reply that was taken. A client that lost the answer can send the same again, and learns what came of it.
#[derive(Serialize, Deserialize)]
struct Taken {
    session: String,
    after: u64,
    fingerprint: String,
}

async fn reply<R: Future<Output = Result<()>> + Send + 'static>(
    call: &Call,
    what: &str,
    id: String,
    said: Value,
    submit: impl FnOnce(Arc<Live>) -> R,
) -> Result<OrEvents<Report>> {
    let position = chat::last_event(call)?.unwrap_or_default();
    let (records, at) = (call.server.records(), path([REPLIES, what, &id]));
    let fingerprint = blake3::hash(format!("{id}{said}").as_bytes()).to_string();
    let ended =
        || absent(what, &id).remedy("its turn may have ended, or the server may have restarted");
    if let Some(taken) = records.get(at.clone()).await? {
        let taken: Taken = serde_json::from_value(taken)?;
        let found = sessions::find(call, &taken.session).await.map_err(|_| ended())?;
        if taken.fingerprint != fingerprint {
            return Err(Error::new(
                code::CONFLICT,
                format!("this changes nothing: the {what} has had another reply"),
            ));
        }
        return chat::answer(call, found.turn_after(call, taken.after)?, position).await;
    }
    let live = seen(call).into_iter().find(|live| live.knows(&id)).ok_or_else(ended)?;
    // The token that the turn began with may have expired while it waited.
    if live.owner == call.owner {
        live.credentials.lock().extend(call.context.credentials.clone());
    }
    let (session, after, schema) = (live.session.clone(), live.after, live.schema.clone());
    let (submitting, taken) =
        (submit(live.clone()), json!(Taken { session: session.clone(), after, fingerprint }));
    let taking = async move {
        submitting.await?;
        records.put(Put::new(at, taken).lasts_s(KEPT_S)).await
    };
    call.server.surely(taking).await?;
    let turned = Turned {
        cx: call.as_viewer()?,
        is_admin: call.is_admin(),
        session,
        after: Some(after),
        schema,
        live: Some(live),
    };
    chat::answer(call, turned, position).await
}

fn scrubbed(live: &Live, text: &str) -> String {
    scrub(text, &Vec::from_iter(live.credentials.lock().values().map(Secret::expose)))
}
