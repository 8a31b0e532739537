//! Begins a turn, or finds the one that the same request began before.

use harness_sdk::prelude::*;
use harness_seams::agent::Turn;
use harness_seams::approval::Approval;
use harness_seams::child::COST;
use harness_seams::records::{Put, path};
use harness_seams::scope::SESSION;
use harness_seams::session::events::{SessionStart, TurnEnd, TurnStart};
use harness_seams::session::{Open, Opened, Read, Session};
use parking_lot::Mutex;
use tokio::sync::Mutex as Queue;

use super::report::tallied;
use super::run::{FOLLOWED, Run};
use super::{Admission, Live, Turned, message};
use crate::call::Call;
use crate::fault::{absent, if_there, invalid};
use crate::usage;

pub const IDEMPOTENCY: &str = "idempotency";
const REMEMBERED_S: u64 = 86_400;
const MAX_KEY_BYTES: usize = 255;

pub struct Prompt {
    pub text: String,
    pub session: Option<String>,
    /// What the answer must fit, or null.
    pub schema: Value,
}

/// Requests with one `Idempotency-Key` take the same one, so that the second finds the first's turn.
#[derive(Default)]
pub struct Locks([Queue<()>; 32]);

#[derive(Serialize, Deserialize)]
struct Begun {
    fingerprint: String,
    session: String,
    after: u64,
}

/// It must not be dropped halfway, or the session would stay open. With `only_earlier`, it begins nothing.
pub async fn begin(call: &Call, prompt: Prompt, only_earlier: bool) -> Result<Turned> {
    let nothing = || {
        Error::new(
            code::NOT_FOUND,
            "no turn began with this `Idempotency-Key`, so there is none to resume",
        )
    };
    let Some(key) = call.header("idempotency-key")? else { return start(call, prompt, None).await };
    if !(1..=MAX_KEY_BYTES).contains(&key.len()) {
        return Err(invalid(format!(
            "`Idempotency-Key` must have 1 to {MAX_KEY_BYTES} characters"
        )));
    }
    let record = path([IDEMPOTENCY, &call.owner.tenant, &call.owner.user, key]);
    let locks = &call.server.turns.retries.0;
    let _alone = locks
        [usize::from(blake3::hash(record.concat().as_bytes()).as_bytes()[0]) % locks.len()]
    .lock()
    .await;
    let fingerprint = fingerprint(call, &prompt);
    if let Some(begun) = call.server.records().get(record.clone()).await? {
        let begun: Begun = serde_json::from_value(begun)?;
        if begun.fingerprint != fingerprint {
            return Err(Error::new(
                code::CONFLICT,
                "this `Idempotency-Key` was used for another request",
            )
            .remedy("use a new key for each new message"));
        }
        let live = call.server.turns.get(&begun.session).filter(|live| live.after == begun.after);
        let earlier = turned(call, begun.session, begun.after, prompt.schema.clone(), live)?;
        let gone = |error: Error| {
            if error.is(code::NOT_FOUND) {
                Error::new(
                    code::NOT_FOUND,
                    "the session that this `Idempotency-Key` began was erased",
                )
            } else {
                error
            }
        };
        // With no event, the process died before the turn had done anything.
        if earlier.live.is_some() || earlier.tally().await.map_err(gone)?.mark > 0 {
            return Ok(earlier);
        }
    }
    if only_earlier {
        return Err(nothing());
    }
    start(call, prompt, Some((record, fingerprint))).await
}

/// A retry may have a fresher token, or another output mode.
fn fingerprint(call: &Call, Prompt { text, session, schema }: &Prompt) -> String {
    let files = Vec::from_iter(
        call.files.iter().map(|file| (&file.name, blake3::hash(&file.bytes).to_string())),
    );
    let context = &call.context;
    let all = json!([
        text,
        session,
        schema,
        files,
        context.tools,
        context.collections,
        context.graph_spaces
    ]);
    blake3::hash(all.to_string().as_bytes()).to_string()
}

fn turned(
    call: &Call,
    session: String,
    after: u64,
    schema: Value,
    live: Option<Arc<Live>>,
) -> Result<Turned> {
    Ok(Turned {
        cx: call.as_user()?,
        is_admin: call.is_admin(),
        session,
        after: Some(after),
        schema,
        live,
    })
}

async fn start(
    call: &Call,
    prompt: Prompt,
    remembered: Option<(Vec<String>, String)>,
) -> Result<Turned> {
    let Call { server, owner, settings, .. } = call;
    if let Some(id) = &prompt.session {
        make_way(call, id).await?;
    }
    let admission = Admission::new(server, owner, settings)?;
    let dollars = usage::dollars_left(server, &owner.tenant, settings).await?;
    let cx = call.as_agent().await?;
    let turn = Turn::new().input([message::of(&cx, call, &prompt.text).await?]);
    let turn = turn
        .instructions(settings.prompt.clone().unwrap_or_default())
        .output_schema(prompt.schema.clone());

    let opened = open(&cx, prompt.session.as_deref()).await?;
    let cx = cx.narrow(
        &dollars.into_iter().fold(opened.scope(), |scope, dollars| scope.limit(COST, dollars)),
    )?;
    let ready = async {
        check_resumable(&cx, &opened, prompt.session.as_deref()).await?;
        message::keep(&cx, &call.files).await?;
        let events = cx
            .service::<Session>()
            .subscribe(Read::new().after(opened.seq).types(tallied(&FOLLOWED)))
            .await?;
        // With no owner of approvals, the pipeline denies whatever would need one.
        let approvals = if_there(cx.service::<Approval>().attend(()).await.map(Some))?;
        if let Some((record, fingerprint)) = &remembered {
            let begun = Begun {
                fingerprint: fingerprint.clone(),
                session: opened.id.clone(),
                after: opened.seq,
            };
            server
                .records()
                .put(Put::new(record.clone(), json!(begun)).lasts_s(REMEMBERED_S))
                .await?;
        }
        Ok((events, approvals, cx.cancellable()?))
    };
    let (events, approvals, (cancellable, canceller)) = match ready.await {
        Ok(ready) => ready,
        Err(error) => return cx.service::<Session>().close(()).await.and(Err(error)),
    };
    let (state, tally, partial) = Default::default();
    let live = Arc::new(Live {
        session: opened.id.clone(),
        owner: owner.clone(),
        settings: settings.clone(),
        after: opened.seq,
        schema: prompt.schema.clone(),
        credentials: Mutex::new(call.context.credentials.clone()),
        canceller,
        state,
        tally,
        partial,
    });
    server.turns.live.lock().insert(opened.id.clone(), live.clone());
    if admission.is_shut_out() {
        live.cancel();
    }
    let run = Run {
        server: server.clone(),
        live: live.clone(),
        cx,
        admission: Some(admission),
        record: remembered.map(|(record, _)| record),
    };
    server.cx.spawn(run.until_its_end(cancellable, turn, events, approvals));
    turned(call, opened.id, opened.seq, prompt.schema, Some(live))
}

/// A client that has seen `turn/end` may send its next message before the session is closed.
async fn make_way(call: &Call, id: &str) -> Result<()> {
    let Some(live) = call.server.turns.get(id).filter(|live| live.owner == call.owner) else {
        return Ok(());
    };
    let within = call.as_user()?.narrow(&Scope::default().label(SESSION, id))?;
    let has_ended = match within.service::<Session>().latest_of::<TurnStart>().await {
        Ok(Some((started, _))) if started > live.after => within
            .service::<Session>()
            .latest_of::<TurnEnd>()
            .await
            .map_or(true, |end| end.is_some_and(|(ended, _)| ended > started)),
        Ok(_) => false,
        Err(_) => true,
    };
    if !has_ended {
        return Err(busy());
    }
    live.ended().await;
    Ok(())
}

async fn open(cx: &Context, id: Option<&str>) -> Result<Opened> {
    let opened = cx.service::<Session>().open(Open::new().id(id.map(String::from))).await;
    opened.map_err(|error| match (error.code.as_str(), id) {
        (code::NOT_FOUND | code::CONFIG, Some(id)) => absent("session", id),
        (code::CONFLICT, _) => busy(),
        _ => error,
    })
}

/// The provider also takes a part of an id, and the id of a child.
async fn check_resumable(cx: &Context, opened: &Opened, id: Option<&str>) -> Result<()> {
    let Some(id) = id else { return Ok(()) };
    let start = cx.service::<Session>().latest_of::<SessionStart>().await?;
    let is_conversation =
        start.is_some_and(|(_, start)| start.caller.is_empty() && start.kind.is_empty());
    if opened.id == id && is_conversation { Ok(()) } else { Err(absent("session", id)) }
}

fn busy() -> Error {
    Error::new(code::CONFLICT, "a turn is running in this session")
        .retryable()
        .remedy("wait for it, answer what it waits for, or cancel it")
}
