//! A server at a URL, and which transport and revision it has.

mod events;
mod headers;
mod origin;
mod sse;
mod streamable;

use std::pin::pin;
use std::time::Duration;

use harness_mcp_contract::auth::NEEDS_LOGIN;
use harness_mcp_contract::client::{Address, REFUSED};
use harness_sdk::prelude::*;
use tokio::sync::watch;
use tokio::time::timeout;

use crate::greeting::{self, Greeted, Offer};
use origin::Origin;

/// How long a server has to answer `server/discover` before it also gets `initialize`.
const HEAD_START: Duration = Duration::from_secs(2);

pub async fn connect(
    cx: &Context,
    address: &Address,
    unloading: &watch::Sender<Option<Context>>,
) -> Result<Greeted> {
    let origin = Origin::new(cx, address)?;
    let oldest = async {
        let line = sse::open(origin.clone(), unloading.subscribe()).await?;
        let greeting = greeting::initialize(cx, &line.0, Offer::Plain).await?;
        Greeted::new(line, greeting)
    };
    let streamable = async {
        let new = async {
            let line = streamable::open(origin.clone(), unloading.subscribe());
            let greeting = greeting::discover(cx, &line.0).await?;
            Greeted::new(line, greeting)
        };
        let initialize = |offer| {
            let line = streamable::open(origin.clone(), unloading.subscribe());
            async move {
                let greeting = greeting::initialize(cx, &line.0, offer).await?;
                Greeted::new(line, greeting)
            }
        };
        let old = async {
            match initialize(Offer::Full).await {
                Err(error) if error.is(REFUSED) || matches!(status(&error), 400 | 500) => {
                    initialize(Offer::Plain).await
                }
                outcome => outcome,
            }
        };
        first_of(new, old).await
    };
    // A config that says `sse` may be older than its server.
    let outcome = match address.sse {
        true => or_if_rejected(oldest, streamable).await,
        false => or_if_rejected(streamable, oldest).await,
    };
    outcome.map_err(|it| if it.is(code::UNKNOWN_OUTCOME) { it.recode(code::FAILED) } else { it })
}

fn status(error: &Error) -> u64 {
    error.details["status"].as_u64().unwrap_or_default()
}

async fn first_of(
    new: impl Future<Output = Result<Greeted>>,
    old: impl Future<Output = Result<Greeted>>,
) -> Result<Greeted> {
    let (mut new, mut old) = (pin!(new), pin!(old));
    let outcome = match timeout(HEAD_START, &mut new).await {
        Ok(outcome) => outcome,
        Err(_) => tokio::select! {
            outcome = &mut new => outcome,
            outcome = &mut old => return match outcome {
                Err(error) => timeout(HEAD_START, new).await.ok().and_then(Result::ok).ok_or(error),
                greeted => greeted,
            },
        },
    };
    match outcome {
        Err(error) if !error.is(NEEDS_LOGIN) && error.details["sent"] != false => old.await,
        outcome => outcome,
    }
}

/// Tries `second` if the server does not take the first's requests. Failing, it tells of the first.
async fn or_if_rejected(
    first: impl Future<Output = Result<Greeted>>,
    second: impl Future<Output = Result<Greeted>>,
) -> Result<Greeted> {
    match first.await {
        Err(error) if matches!(status(&error), 200 | 400 | 404..=406) => {
            second.await.map_err(|other| if other.is(NEEDS_LOGIN) { other } else { error })
        }
        outcome => outcome,
    }
}
