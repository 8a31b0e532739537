//! Shows what happens in a session while a turn or a command runs.

use std::pin::pin;

use futures::channel::oneshot;
use futures::future::{OptionFuture, join};
use futures::{FutureExt, select_biased};
use harness_front::seat::Seat;
use harness_sdk::prelude::*;
use harness_seams::agent::{Agent, Outcome, Turn};
use harness_seams::message::Message;
use harness_seams::session::{Read, Session};

use crate::ask::Desk;
use crate::screen::Screen;

pub async fn turn(
    cx: &Context,
    seat: &mut Seat,
    message: Option<Message>,
    screen: &Screen,
) -> Result<Outcome> {
    screen.begin(seat.id());
    let turn = Turn::new().input(Vec::from_iter(message));
    during(cx, seat, screen, |cx| async move { cx.service::<Agent>().run(turn).await }).await
}

/// Runs `work` as the session's writer, and attends to it meanwhile.
pub async fn during<T, R: Future<Output = Result<T>>>(
    cx: &Context,
    seat: &mut Seat,
    screen: &Screen,
    work: impl FnOnce(Context) -> R,
) -> Result<T> {
    let cx = seat.enter(cx)?;
    let session = cx.service::<Session>();
    let events = session.subscribe(Read::new().after(seat.shown)).await?;
    let (attending, stop_asking) = cx.cancellable()?;
    let desk = Desk::open(attending).await?;
    let (ended, last) = oneshot::channel();
    let work = work(cx.clone());
    let run = async {
        let outcome = work.await;
        // A command in the background may have left a question open.
        stop_asking.cancel();
        let _ = ended.send(session.history(()).await.map_or(0, |history| history.seq));
        outcome
    };
    let (outcome, followed) = join(run, follow(&cx, seat, events, last, desk, screen)).await;
    if let Err(error) = followed {
        tracing::warn!("the turn could not be shown to its end: {error}");
    }
    outcome
}

/// Shows events up to `last`. They go first, so that a question never appears before what led to it.
async fn follow(
    cx: &Context,
    seat: &mut Seat,
    events: Stream<Blobs>,
    last: oneshot::Receiver<u64>,
    mut desk: Desk,
    screen: &Screen,
) -> Result<()> {
    let (mut events, mut last) = (events.fuse(), pin!(last.fuse()));
    let (mut next_tick, mut goal) = (None, u64::MAX);
    while seat.shown < goal {
        let tick = OptionFuture::from(next_tick.map(|after| cx.sleep(after).fuse()));
        next_tick = select_biased! {
            lines = events.try_next().fuse() => {
                let Some(lines) = lines? else { break };
                seat.shown = last_seq(&lines).unwrap_or(seat.shown);
                screen.show(lines).await
            }
            seq = last => {
                goal = seq.unwrap_or(0);
                next_tick
            }
            asked = desk.called().fuse() => {
                desk.serve(asked).await;
                None
            }
            _ = { tick } => screen.show(Blobs::default()).await,
        }
    }
    Ok(())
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
