//! Steps as plain text. It needs no tools and pairs no ids, so any model takes it.

use harness_seams::message::{Part, Role, estimate_tokens};

use crate::history::{SOURCE, Step};
use crate::summary::{SUMMARISED, TRIMMED};
use crate::text::{clip, fair_share};

/// No passage is cut shorter than this; if they are too many for that, the oldest are left out.
const MIN_PASSAGE_TOKENS: u64 = 60;

/// `steps` in about `limit` tokens. What can't be found again by a tool is served first: an
/// earlier summary, then the person's words, each up to half of what is left if others wait.
pub fn transcript(steps: &[&Step], limit: u64) -> String {
    let rank = |step: &Step| {
        if step.is_summary() {
            0
        } else if step.is_prompt() {
            1
        } else {
            2
        }
    };
    let mut texts: Vec<Option<String>> = vec![None; steps.len()];
    let size = |text: &String| estimate_tokens(text) + 1;
    let mut left = limit;
    for turn in 0..3 {
        let later =
            steps.iter().filter(|step| rank(step) > turn).map(|step| step.tokens()).sum::<u64>();
        let chosen = steps.iter().enumerate().filter(|(_, step)| rank(step) == turn);
        for (index, text) in fit(
            chosen.map(|(index, step)| (index, passages(step))).collect(),
            left - later.min(left / 2),
        ) {
            left = left.saturating_sub(size(&text));
            texts[index] = Some(text);
        }
    }
    let runs = texts.chunk_by(|one, next| one.is_none() && next.is_none());
    let lines =
        runs.map(|run| run[0].clone().unwrap_or_else(|| format!("[{} steps left out]", run.len())));
    lines.collect::<Vec<_>>().join("\n")
}

/// The newest of `steps` that fit in `limit`, each whole, with the longest passages cut first.
fn fit(mut steps: Vec<(usize, Vec<String>)>, limit: u64) -> Vec<(usize, String)> {
    let mut least = 0;
    let fits = |(_, passages): &&(usize, Vec<String>)| {
        let is_newest = least == 0;
        least += passages
            .iter()
            .map(|text| estimate_tokens(text).min(MIN_PASSAGE_TOKENS) + 1)
            .sum::<u64>();
        is_newest || least <= limit
    };
    let kept = steps.split_off(steps.len() - steps.iter().rev().take_while(fits).count());
    let sizes: Vec<u64> =
        kept.iter().flat_map(|(_, passages)| passages).map(|text| estimate_tokens(text)).collect();
    let share = fair_share(&sizes, limit.saturating_sub(sizes.len() as u64));
    let joined = |passages: &[String]| {
        passages.iter().map(|text| clip(text, share)).collect::<Vec<_>>().join("\n")
    };
    kept.iter().map(|(index, passages)| (*index, joined(passages))).collect()
}

fn passages(step: &Step) -> Vec<String> {
    let parts = step
        .0
        .iter()
        .flat_map(|entry| entry.message.parts.iter().map(|part| (&entry.message, part)));
    let passages = parts.filter_map(|(message, part)| match part {
        Part::Text(text) if message.source == SOURCE => {
            Some(text.text.trim_start_matches(SUMMARISED).trim_start_matches(TRIMMED).trim().into())
        }
        Part::Text(text) if message.role == Role::Assistant => {
            Some(format!("Agent: {}", text.text))
        }
        Part::Text(text) => Some(format!("User: {}", text.text)),
        Part::Media(media) => Some(format!("User attached {} {}", media.media_type, media.name)),
        Part::ToolCall(call) => Some(format!("Agent called {} {}", call.name, call.arguments)),
        Part::ToolResult(result) => Some(format!("Result: {}", result.text)),
        _ => None,
    });
    passages.collect()
}
