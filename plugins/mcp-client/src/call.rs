//! The connection as its user sees it, in which the revisions don't differ.

use std::time::Duration;

use futures::stream;
use harness_mcp_contract::client::{Connection, Event, REFUSED, Request};
use harness_sdk::prelude::*;
use tokio::time::{Instant, sleep, timeout};

use crate::greeting::{Greeted, Greeting};
use crate::message::excerpt;
use crate::session::{Session, elicit};

/// How often one request may come back as `input_required`.
const ROUNDS: u32 = 16;
/// The wait, for each round so far, before repeating a request that was asked nothing.
const ROUND_PAUSE: Duration = Duration::from_millis(50);
/// Lists that are read before the server accepts a subscription could miss a change.
const SUBSCRIBING: Duration = Duration::from_millis(500);
const FIRST_PAUSE: Duration = Duration::from_millis(500);
const LONGEST_PAUSE: Duration = Duration::from_secs(60);

impl Greeted {
    pub async fn into_connection(self, cx: &Context) -> Result<Connection> {
        let Self { line, greeting: Greeting { revision, result } } = self;
        let session = line.0.clone();
        let changes = announced_changes(&result["capabilities"]);
        if session.meta.is_some() && !changes.is_empty() {
            let listening = listen(cx.clone(), session.clone(), changes.into());
            tokio::spawn(session.desk.hung_up.clone().run_until_cancelled_owned(listening));
            let _ = timeout(SUBSCRIBING, session.desk.subscribed.notified()).await;
        }
        let request = cx.handler(move |cx, request| {
            let session = session.clone();
            async move { cx.unless_cancelled(complete(&cx, &session, request)).await? }
        });
        let events = stream::unfold(Some(line), async |line| {
            let event = line.as_ref()?.0.desk.next_event().await;
            let line = line.filter(|_| !matches!(event, Event::Closed { .. }));
            Some((Ok(event), line))
        });
        let info = &result["_meta"]["io.modelcontextprotocol/serverInfo"];
        Ok(Connection::new(revision, request, cx.stream(events))
            .capabilities(result["capabilities"].clone())
            .info(result.get("serverInfo").unwrap_or(info).clone())
            .instructions(result["instructions"].as_str().unwrap_or_default()))
    }
}

/// Repeats a request with the input that the server asks for, until it has a result.
async fn complete(cx: &Context, session: &Session, mut request: Request) -> Result<Value> {
    for round in 0..ROUNDS {
        let result = match session.ask(cx, &request).await {
            Err(error) if round > 0 && error.is(code::UNAVAILABLE) => {
                Err(error.recode(code::UNKNOWN_OUTCOME))
            }
            outcome => outcome,
        }?;
        if result["resultType"] != "input_required" {
            return Ok(result);
        }
        let mut answers = serde_json::Map::new();
        for (key, asked) in result["inputRequests"].as_object().into_iter().flatten() {
            answers.insert(key.clone(), answer(cx, session, &request, asked).await?);
        }
        if answers.is_empty() {
            sleep(ROUND_PAUSE * round).await;
        }
        let answers = (!answers.is_empty()).then(|| answers.into());
        let state = result.get("requestState").filter(|state| !state.is_null()).cloned();
        let mut params = request.params.as_object().cloned().unwrap_or_default();
        for (key, value) in [("inputResponses", answers), ("requestState", state)] {
            params.remove(key);
            params.extend(value.map(|value| (key.into(), value)));
        }
        request.params = params.into();
    }
    Err(Error::new(
        code::UNKNOWN_OUTCOME,
        format!("the server still wanted input after {ROUNDS} rounds"),
    ))
}

async fn answer(
    cx: &Context,
    session: &Session,
    request: &Request,
    asked: &Value,
) -> Result<Value> {
    match asked["method"].as_str().unwrap_or_default() {
        "elicitation/create" => Ok(elicit(cx, request, &asked["params"]).await),
        "roots/list" => Ok(session.desk.list_roots()),
        other => {
            let cause = format!("the server needs `{}`, which is not offered", excerpt(other));
            Err(Error::new(REFUSED, cause).details(json!({"code": -32021})))
        }
    }
}

/// The filter for `subscriptions/listen`.
fn announced_changes(capabilities: &Value) -> serde_json::Map<String, Value> {
    let lists = ["tools", "prompts", "resources"].into_iter();
    let changing = lists.filter(|list| capabilities[list]["listChanged"] == true);
    changing.map(|list| (format!("{list}ListChanged"), true.into())).collect()
}

/// Keeps a subscription open, unless the server refuses it.
async fn listen(cx: Context, session: Session, changes: Value) {
    let request = Request::new("subscriptions/listen", json!({"notifications": changes}));
    let (desk, mut pause) = (&session.desk, FIRST_PAUSE);
    let (mut began, mut outcome) = (Instant::now(), session.ask(&cx, &request).await);
    while !outcome.is_err_and(|error| error.is(REFUSED)) {
        if began.elapsed() > LONGEST_PAUSE {
            pause = FIRST_PAUSE;
        }
        sleep(pause).await;
        (began, pause) = (Instant::now(), LONGEST_PAUSE.min(pause * 2));
        let catch_up = async {
            desk.subscribed.notified().await;
            desk.doubt_lists();
            std::future::pending().await
        };
        outcome = tokio::select! {
            outcome = session.ask(&cx, &request) => outcome,
            never = catch_up => never,
        };
    }
}
