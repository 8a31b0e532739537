//! Shows the person a command's last lines while it runs.

use std::pin::pin;
use std::time::Duration;

use futures::future::{Either, select};
use harness_sdk::prelude::*;
use harness_seams::session::events::ToolOutput;
use harness_seams::session::{NewEvent, Session};
use tokio::sync::watch;

use crate::excerpt::without_torn_start;
use crate::plain::Plain;

const HELD_BYTES: usize = 8 * 1024;
const LINES: usize = 8;
const LINE_BYTES: usize = 400;
/// Before the first showing, and between two.
const PACE: Duration = Duration::from_millis(100);

/// The last bytes of an output.
#[derive(Default)]
pub struct Recent(watch::Sender<Vec<u8>>);

impl Recent {
    pub fn push(&self, bytes: &[u8]) {
        let bytes = &bytes[bytes.len().saturating_sub(HELD_BYTES)..];
        self.0.send_modify(|held| {
            held.drain(..(held.len() + bytes.len()).saturating_sub(HELD_BYTES));
            held.extend_from_slice(bytes);
        });
    }

    /// Changes at each push.
    pub fn changes(&self) -> watch::Receiver<Vec<u8>> {
        self.0.subscribe()
    }

    pub fn tail(&self) -> String {
        let held = self.0.borrow().clone();
        let lines = Plain::of(without_torn_start(&held)).lines;
        let last = lines[lines.len().saturating_sub(LINES)..].iter();
        Vec::from_iter(last.map(|line| &line[..line.floor_char_boundary(LINE_BYTES)])).join("\n")
    }

    /// Publishes the tail under this call's id for as long as `work` takes.
    pub async fn show<T>(&self, cx: &Context, id: &str, work: impl Future<Output = T>) -> T {
        match select(pin!(self.publish(cx, id)), pin!(work)).await {
            Either::Left((_, work)) => work.await,
            Either::Right((outcome, _)) => outcome,
        }
    }

    /// Ends only if there is no session to show it in.
    async fn publish(&self, cx: &Context, id: &str) -> Result<()> {
        let (mut changes, mut shown) = (self.changes(), String::new());
        changes.mark_changed();
        loop {
            cx.sleep(PACE).await;
            changes.changed().await?;
            let tail = self.tail();
            if tail != shown {
                cx.service::<Session>().publish(NewEvent::of(&ToolOutput::new(id, &tail))?).await?;
                shown = tail;
            }
        }
    }
}
