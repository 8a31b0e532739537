//! The session that this front end writes, and a turn in it.

use std::pin::pin;

use futures::channel::oneshot;
use futures::future::{OptionFuture, join};
use futures::{FutureExt, select_biased};
use harness_sdk::command::Invocation;
use harness_sdk::prelude::*;
use harness_seams::agent::{Agent, Outcome, Turn};
use harness_seams::message::Message;
use harness_seams::scope::{ScopeExt, WORLD, Workspace};
use harness_seams::session::events::TurnEnd;
use harness_seams::session::{EventData, Open, Opened, Query, Read, Session};

use crate::ask::Desk;
use crate::screen::Screen;
use crate::terminal::aside;

/// A workspace, and the machine that it is on.
type Place = (String, Option<String>);

/// Between turns it holds no call or stream, so any plugin can be swapped then.
pub struct Seat {
    /// Its `seq` is that of the last event shown.
    opened: Opened,
    place: Place,
}

impl Seat {
    pub async fn open(cx: &Context, id: Option<String>) -> Result<Self> {
        let opened =
            cx.service::<Session>().open(Open::new().id(id)).await.map_err(as_bad_usage)?;
        Ok(Self { opened, place: place(cx)? })
    }

    pub fn id(&self) -> &str {
        &self.opened.id
    }

    /// Opens the session again if a swap has closed it, or has moved the workspace.
    pub async fn renew(&mut self, cx: &Context) -> Result<()> {
        let session = cx.narrow(&self.opened.scope())?.service::<Session>();
        if session.latest(TurnEnd::TYPE.into()).await.is_ok() {
            if place(cx)? == self.place {
                return Ok(());
            }
            session.close(()).await?;
        }
        let sessions = cx.service::<Session>();
        let opened = match sessions.open(Open::new().id(self.opened.id.clone())).await {
            Err(error) if error.is(code::NOT_FOUND) => {
                if self.opened.seq > 1 {
                    aside(&format!("session {} is not kept here, so a new one begins", self.id()));
                }
                sessions.open(Open::new()).await
            }
            opened => opened,
        };
        *self = Self { opened: opened?, place: place(cx)? };
        Ok(())
    }

    /// Runs a turn, and shows it meanwhile.
    pub async fn turn(
        &mut self,
        cx: &Context,
        message: Option<Message>,
        screen: &Screen,
    ) -> Result<Outcome> {
        let cx = cx.narrow(&self.opened.scope())?;
        let session = cx.service::<Session>();
        let events = session.subscribe(Read::new().after(self.opened.seq)).await?;
        screen.begin(self.id());
        let (attending, stop_asking) = cx.cancellable()?;
        let desk = Desk::open(attending).await;
        let (ended, last) = oneshot::channel();
        let run = async {
            let turn = Turn::new().input(Vec::from_iter(message));
            let outcome = cx.service::<Agent>().run(turn).await;
            // A command in the background may have left a question open.
            stop_asking.cancel();
            let _ = ended.send(session.history(()).await.map_or(0, |history| history.seq));
            outcome
        };
        let (outcome, followed) = join(run, self.follow(&cx, events, last, desk, screen)).await;
        if let Err(error) = followed {
            tracing::warn!("the turn could not be shown to its end: {error}");
        }
        outcome
    }

    pub async fn close(self, cx: &Context) -> Result<()> {
        cx.narrow(&self.opened.scope())?.service::<Session>().close(()).await
    }

    /// Shows events up to `last`. They go first, so that a question never appears before what led
    /// to it.
    async fn follow(
        &mut self,
        cx: &Context,
        events: Stream<Blobs>,
        last: oneshot::Receiver<u64>,
        mut desk: Desk,
        screen: &Screen,
    ) -> Result<()> {
        let (mut events, mut last) = (events.fuse(), pin!(last.fuse()));
        let (mut next_tick, mut goal) = (None, u64::MAX);
        while self.opened.seq < goal {
            let tick = OptionFuture::from(next_tick.map(|after| cx.sleep(after).fuse()));
            next_tick = select_biased! {
                lines = events.try_next().fuse() => {
                    let Some(lines) = lines? else { break };
                    self.opened.seq = last_seq(&lines).unwrap_or(self.opened.seq);
                    screen.show(lines).await
                }
                seq = last => {
                    goal = seq.unwrap_or(0);
                    next_tick
                }
                () = desk.called().fuse() => {
                    desk.serve().await;
                    None
                }
                _ = { tick } => screen.show(Blobs::default()).await,
            }
        }
        Ok(())
    }
}

fn place(cx: &Context) -> Result<Place> {
    let mut scope = cx.scope();
    Ok((scope.workspace()?.into(), scope.labels.remove(WORLD)))
}

/// An event that is only published has none.
fn last_seq(lines: &[Blob]) -> Option<u64> {
    #[derive(Deserialize)]
    struct Numbered {
        seq: u64,
    }
    let numbered = lines.iter().rev().filter_map(|line| line.parse::<Numbered>().ok());
    numbered.map(|line| line.seq).find(|seq| *seq > 0)
}

/// `cx` within the boundary that holds now.
pub async fn in_workspace(cx: &Context) -> Result<Context> {
    cx.narrow(&cx.service::<Workspace>().scope(()).await?)
}

pub async fn earlier_session(cx: &Context, invocation: &Invocation) -> Result<Option<String>> {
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
