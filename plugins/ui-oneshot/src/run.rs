//! The command: finds the session, runs the turn, and shows it meanwhile.

use futures::future::{OptionFuture, join};
use futures::{FutureExt, select_biased};
use harness_sdk::command::Invocation;
use harness_sdk::prelude::*;
use harness_seams::agent::{Agent, Outcome, Turn, TurnStatus};
use harness_seams::scope::{ScopeExt, Workspace};
use harness_seams::session::{Open, Query, Read, Session};

use crate::ask::Desk;
use crate::json::JsonView;
use crate::screen::{Screen, View};
use crate::text::TextView;
use crate::{Config, attach, input};

pub async fn main(cx: Context, config: Arc<Config>, invocation: Invocation) -> Result<u8> {
    let view: Box<dyn View> = if invocation.flags.contains_key("json") {
        Box::new(JsonView::default())
    } else {
        Box::new(TextView::new(config.stream))
    };
    let (cx, canceller) = cx.cancellable()?;
    let screen = Screen::new(&cx, view, canceller);
    let (session, outcome) = match turn(&cx, &config, &invocation, &screen).await {
        Ok((session, outcome)) => (Some(session), outcome),
        Err(_) if cx.is_cancelled() => (None, Outcome::new(TurnStatus::Cancelled)),
        Err(error) => (None, Outcome::new(TurnStatus::Error).error(error)),
    };
    screen.end(session, outcome.clone()).await?;
    Ok(match outcome.status {
        TurnStatus::Completed => 0,
        TurnStatus::Limit => 3,
        TurnStatus::Cancelled | TurnStatus::Interrupted => 130,
        _ if outcome.error.is_some_and(|error| error.is(code::CONFIG)) => 2,
        _ => 1,
    })
}

async fn turn(
    cx: &Context,
    config: &Config,
    invocation: &Invocation,
    screen: &Screen,
) -> Result<(String, Outcome)> {
    let cx = cx.narrow(&cx.service::<Workspace>().scope(()).await?)?;
    let id = earlier_session(&cx, invocation).await?;
    let prompt =
        input::prompt(&cx, &invocation.arguments, id.is_some(), config.stdin_wait_s).await?;
    let message = attach::message(&cx, invocation, prompt).await?;
    let opened = cx.service::<Session>().open(Open::new().id(id)).await.map_err(as_bad_usage)?;
    let cx = cx.narrow(&opened.scope())?;
    let session = cx.service::<Session>();
    let events = session.subscribe(Read::new().after(opened.seq)).await?;
    screen.begin(&opened.id);
    let (attending, stop_asking) = cx.cancellable()?;
    let desk = Desk::open(attending).await;
    let run = async {
        let turn = Turn::new().input(Vec::from_iter(message));
        let outcome = cx.service::<Agent>().run(turn).await;
        // A command in the background may have left a question open.
        stop_asking.cancel();
        // This also ends the subscription.
        session.close(()).await.and(outcome)
    };
    let (outcome, followed) = join(run, follow(&cx, events, desk, screen)).await;
    if let Err(error) = followed {
        tracing::warn!("the turn could not be shown to its end: {error}");
    }
    Ok((opened.id, outcome?))
}

/// Events go first, so that a question never appears before what led to it.
async fn follow(
    cx: &Context,
    events: Stream<Blobs>,
    mut desk: Desk,
    screen: &Screen,
) -> Result<()> {
    let mut events = events.fuse();
    let mut next_tick = None;
    loop {
        let tick = OptionFuture::from(next_tick.map(|after| cx.sleep(after).fuse()));
        next_tick = select_biased! {
            lines = events.try_next().fuse() => match lines? {
                Some(lines) => screen.show(lines).await,
                None => return Ok(()),
            },
            () = desk.called().fuse() => {
                desk.serve().await;
                None
            }
            _ = { tick } => screen.show(Blobs::default()).await,
        }
    }
}

async fn earlier_session(cx: &Context, invocation: &Invocation) -> Result<Option<String>> {
    match (invocation.flags.get("resume"), invocation.flags.get("continue")) {
        (None, None) => return Ok(None),
        (Some(Value::String(_)), Some(_)) => {
            return Err(Error::config("`--continue` and `--resume ID` name different sessions")
                .remedy("give only one"));
        }
        (Some(Value::String(id)), None) => return Ok(Some(id.clone())),
        _ => {}
    }
    let workspace = cx.scope().workspace()?.to_owned();
    let latest =
        cx.service::<Session>().list(Query::new().workspace(workspace.clone()).limit(1)).await?;
    let none = || {
        Error::config("this workspace has no session to continue")
            .at(workspace)
            .remedy("give a prompt without `--continue`")
    };
    latest.into_iter().next().map(|summary| Some(summary.id)).ok_or_else(none)
}

/// An id that names no session is a mistake on the command line.
fn as_bad_usage(error: Error) -> Error {
    if error.is(code::NOT_FOUND) { error.recode(code::CONFIG) } else { error }
}
