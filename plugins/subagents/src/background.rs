//! Children that work beside their parent. Their reports come as letters, and the parent's turn
//! does not complete before them, so a one-shot run loses none and a cancel reaches all.

use std::pin::pin;

use futures::future::select;
use harness_sdk::prelude::*;
use harness_seams::agent::{Stopping, TurnStopping};
use harness_seams::inbox::{Inbox, Kind, Letter};
use harness_seams::message::Message;
use harness_seams::session::Session;
use harness_seams::session::events::Notice;
use harness_seams::tools::Output;

use crate::family::Families;

/// After the inbox, and before the listeners that judge a final answer.
const PRIORITY: i32 = -2000;
const MAX_REPORT_BYTES: usize = 100_000;

pub fn listen(home: &Context, families: Arc<Families>) -> Result<()> {
    let wait = move |cx, stopping| wait(families.clone(), cx, stopping);
    home.answer::<TurnStopping, _>(PRIORITY, wait).map(drop)
}

async fn wait(families: Arc<Families>, cx: Context, stopping: Stopping) -> Result<Option<Message>> {
    let Some(family) = families.find(&cx).await else { return Ok(None) };
    let Ok(mut letters) = cx.service::<Inbox>().watch(()).await else { return Ok(None) };
    let mut unfinished = family.unfinished.subscribe();
    let mut has_told = false;
    loop {
        // A report is sent before its task counts as finished, so it can't slip between these.
        let running = unfinished.borrow_and_update().len();
        if has_news(&cx).await? {
            // The inbox answers first, with the letter.
            return cx.serial::<TurnStopping>(&stopping).await;
        } else if running == 0 {
            return Ok(None);
        } else if !std::mem::replace(&mut has_told, true) {
            let whom =
                if running == 1 { "a subagent".into() } else { format!("{running} subagents") };
            cx.service::<Session>().notify(&Notice::new(format!("waiting for {whom}"))).await?;
        }
        let letter = async { letters.by_ref().chain(futures::stream::pending()).next().await };
        cx.unless_cancelled(select(pin!(letter), pin!(unfinished.changed()))).await?;
    }
}

async fn has_news(cx: &Context) -> Result<bool> {
    let waiting = cx.service::<Inbox>().watch(()).await?.try_next().await?.unwrap_or_default();
    Ok(waiting.iter().any(|letter| matches!(letter.kind, Kind::Steering | Kind::News)))
}

/// `parent` is in the parent's scope.
pub async fn report(parent: &Context, id: &str, output: &Output) -> Result<()> {
    let kept = &output.text[..output.text.floor_char_boundary(MAX_REPORT_BYTES)];
    let cut = if kept.len() < output.text.len() { "\n[Cut. Ask it for the rest.]" } else { "" };
    // What follows a closing tag would seem to come from the user.
    let kept = kept.replace("</subagent", "<\\/subagent");
    let text = format!(
        "Subagent {id} has ended. This is its report, and not the user's words:\n\
         <subagent>\n{kept}{cut}\n</subagent>"
    );
    let message =
        Message::user(text).source(parent.row()).shown(format!("subagent {id} has ended"));
    parent.service::<Inbox>().send(Letter::new(Kind::News, message)).await
}
