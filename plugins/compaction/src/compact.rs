//! Makes room, by the gentlest means that is enough. Every change is an event that replaces whole
//! steps, or one result's text, so the history is valid after any of them.

use harness_sdk::prelude::*;
use harness_seams::llm::{Header, error};
use harness_seams::message::Part;
use harness_seams::session::events::Notice;
use harness_seams::session::{Append, NewEvent, Session, Span};

use crate::gauge::Gauge;
use crate::history::{self, Entry, Step};
use crate::summary;
use crate::text::{clip, fair_share};

/// What is left of a pruned result.
const STUB_TOKENS: u64 = 60;
/// A summary of less than this is not worth a request.
const MIN_SUMMARY_TOKENS: u64 = 100;

/// Says whether it changed the history.
pub async fn run(cx: &Context, header: &Header, gauge: &Gauge) -> Result<bool> {
    let session = cx.service::<Session>();
    let steps = history::read(&session).await?;
    let sixth = (gauge.capacity / 6).min(gauge.history / 4);
    let (old, _) = steps.split_at(history::tail_start(&steps, sixth, gauge.capacity / 3));

    // Landing just below the threshold would spoil the provider's cache again at the next step.
    let (pruned, saved) = shorten_results(old, STUB_TOKENS)?;
    let mut how = if gauge.history.saturating_sub(saved) <= gauge.threshold * 3 / 4 {
        apply(&session, pruned).await?.then_some("pruned old tool results")
    } else {
        summarise(cx, header, gauge, &steps, old.len()).await?
    };

    let mut size = session.history(()).await?.tokens;
    if size > gauge.room {
        let steps = history::read(&session).await?;
        let sizes: Vec<u64> = results(&steps).map(|entry| entry.tokens).collect();
        let rest = size - sizes.iter().sum::<u64>();
        let share = fair_share(&sizes, (gauge.room * 4 / 5).saturating_sub(rest));
        let (shortened, _) = shorten_results(&steps, share.max(STUB_TOKENS))?;
        if apply(&session, shortened).await? {
            how = how.or(Some("shortened the newest tool results"));
            size = session.history(()).await?.tokens;
        }
    }
    if let Some(how) = how {
        let text =
            format!("compacted the history from about {} to {size} tokens: {how}", gauge.history);
        session.notify(&Notice::new(text)).await?;
    }
    // An assumed window is no reason to refuse: the provider will say.
    if size > gauge.room && gauge.is_known && !gauge.is_refused {
        return Err(does_not_fit(&format!(
            "the history takes about {size} tokens, and the prompt and tools leave {} of {}",
            gauge.room, gauge.window
        )));
    }
    Ok(how.is_some())
}

pub fn does_not_fit(why: &str) -> Error {
    Error::new(
        error::OVERFLOW,
        format!("the context does not fit the model's window, even compacted: {why}"),
    )
    .remedy("send less, offer fewer tools, or choose a larger model; and check `--context-window`")
}

/// Replaces the first `count` steps, except those that must stay, by one message.
async fn summarise(
    cx: &Context,
    header: &Header,
    gauge: &Gauge,
    steps: &[Step],
    count: usize,
) -> Result<Option<&'static str>> {
    // The task in hand is kept in the person's own words, if it is short.
    let task = steps
        .iter()
        .rfind(|step| step.is_prompt())
        .filter(|step| step.tokens() <= gauge.capacity / 6);
    let stays = |step: &Step| step.is_pinned() || task.is_some_and(|task| std::ptr::eq(task, step));
    let runs: Vec<&[Step]> = steps[..count].split(stays).filter(|run| !run.is_empty()).collect();
    let going: Vec<&Step> = runs.iter().copied().flatten().collect();
    let fresh: u64 = going.iter().filter(|step| !step.is_summary()).map(|step| step.tokens()).sum();
    // If the prompt and tools alone nearly fill the window, every step is due, with little to gain.
    let is_urgent = gauge.history > gauge.room;
    if fresh == 0 || fresh < gauge.capacity / 20 && !is_urgent {
        return Ok(None);
    }
    let size = (gauge.threshold / 6).max(MIN_SUMMARY_TOKENS);
    let reach = if gauge.is_refused {
        gauge.room.max(MIN_SUMMARY_TOKENS)
    } else {
        gauge.room.max(gauge.window / 2).min(gauge.window) * 2 / 3
    };
    let (message, is_summary) = summary::write(cx, &header.route, &going, size, reach).await?;

    let mut events: Vec<NewEvent> = runs
        .iter()
        .map(|run| NewEvent::new("compaction/drop").replaces(history::span(run)))
        .collect();
    if let Some(first) = events.first_mut() {
        let kind = if is_summary { "compaction/summary" } else { "compaction/trim" };
        *first = NewEvent::new(kind).replaces(first.replaces).with_message(&message)?;
    }
    apply(&cx.service::<Session>(), events).await?;
    Ok(Some(if is_summary {
        "summarised the oldest part"
    } else {
        "the summary failed, so the oldest part was trimmed"
    }))
}

fn results(steps: &[Step]) -> impl Iterator<Item = &Entry> {
    let entries = steps.iter().filter(|step| !step.is_pinned()).flat_map(|step| &step.0);
    entries.filter(|entry| entry.message.results().next().is_some())
}

/// The events that cut each result to `limit` tokens, and how many that saves.
fn shorten_results(steps: &[Step], limit: u64) -> Result<(Vec<NewEvent>, u64)> {
    let (mut events, mut saved) = (Vec::new(), 0);
    for entry in results(steps).filter(|entry| entry.tokens > limit.saturating_add(STUB_TOKENS)) {
        let mut message = entry.message.clone();
        for part in &mut message.parts {
            let Part::ToolResult(result) = part else { continue };
            result.text = clip(&result.text, limit).into_owned();
            if !std::mem::take(&mut result.media).is_empty() {
                result.text += "\n[its image or document was left out to save space]";
            }
        }
        saved += entry.tokens.saturating_sub(message.tokens());
        events.push(
            NewEvent::new("compaction/prune")
                .replaces(Span::new(entry.key, entry.key))
                .with_message(&message)?,
        );
    }
    Ok((events, saved))
}

async fn apply(session: &Session, events: Vec<NewEvent>) -> Result<bool> {
    let any = !events.is_empty();
    session.append(Append::new(events)).await?;
    Ok(any)
}
