//! A line for each namespace of deferred tools. It gives no counts, so that a server which gains a
//! tool seldom changes the prompt.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use harness_sdk::prelude::*;

use harness_terms as words;

use super::SEARCH;
use crate::tool::{Namespace, Tool};

/// With the three tools, this keeps any number of deferred ones under 2 KB of a request.
const PROMPT_BYTES: usize = 900;
const HINT_BYTES: usize = 2000;
const MAX_DETAIL_BYTES: usize = 200;
const MAX_LABEL_BYTES: usize = 48;
/// Less would say nothing.
const MIN_DETAIL_BYTES: usize = 12;
/// As JSON writes it.
const NEWLINE_BYTES: usize = 2;
/// For the line that counts the namespaces which do not fit.
const OVERFLOW_BYTES: usize = 20;
/// They say nothing of what a server is about.
const PLAIN_WORDS: [&str; 12] = [
    "get", "list", "create", "update", "delete", "add", "remove", "set", "tool", "all", "new",
    "api",
];

pub fn for_prompt(tools: &[Arc<Tool>]) -> String {
    let lines = lines(tools, PROMPT_BYTES);
    format!(
        "These have more tools. Before you say that you can't do something, try {SEARCH}.\n{lines}"
    )
}

pub fn for_hint(tools: &[Arc<Tool>]) -> String {
    lines(tools, HINT_BYTES)
}

/// Names come first, and details share what is left.
fn lines(tools: &[Arc<Tool>], budget: usize) -> String {
    let mut namespaces = BTreeMap::<&str, Vec<&Tool>>::new();
    for tool in tools {
        namespaces.entry(&tool.namespace.prefix).or_default().push(tool);
    }
    let namespaces =
        Vec::from_iter(namespaces.into_values().map(|tools| (label(&tools[0].namespace), tools)));
    let names: usize = namespaces.iter().map(|(name, _)| name.len() + NEWLINE_BYTES).sum();
    let share = budget.saturating_sub(names) / namespaces.len().max(1);
    let room = share.min(MAX_DETAIL_BYTES).saturating_sub(": ".len());
    let mut left = if names > budget { budget - OVERFLOW_BYTES } else { budget };
    let mut lines = Vec::new();
    for (name, tools) in &namespaces {
        let detail = if room < MIN_DETAIL_BYTES { String::new() } else { detail(tools, room) };
        let line = if detail.is_empty() { name.clone() } else { format!("{name}: {detail}") };
        let Some(rest) = left.checked_sub(line.len() + NEWLINE_BYTES) else {
            lines.push(format!("and {} more", namespaces.len() - lines.len()));
            break;
        };
        left = rest;
        lines.push(line);
    }
    lines.join("\n")
}

/// Its own name, since its prefix may be a mere hash.
pub fn label(namespace: &Namespace) -> String {
    let name = plain(&namespace.name, MAX_LABEL_BYTES);
    if name.is_empty() { namespace.prefix.clone() } else { name }
}

/// A gist that takes no more room in JSON.
fn plain(text: &str, bytes: usize) -> String {
    gist(text, bytes).replace('"', "'").replace('\\', "/")
}

/// What the origin says of itself, then the commonest words of its tools' names.
fn detail(tools: &[&Tool], room: usize) -> String {
    let Some(namespace) = tools.first().map(|tool| &tool.namespace) else { return String::new() };
    let summary =
        plain(&namespace.summary, if room > MAX_DETAIL_BYTES / 2 { room * 2 / 3 } else { room });
    let said = Vec::from_iter(words::split(&namespace.name).chain(words::split(&summary)));
    let topics = topics(tools, &said, room.saturating_sub(summary.len() + " ()".len()));
    match (summary.is_empty(), topics.is_empty()) {
        (true, _) => topics,
        (_, true) => summary,
        _ => format!("{summary} ({topics})"),
    }
}

fn topics(tools: &[&Tool], said: &[String], mut room: usize) -> String {
    // Names repeat their parts, so each part is split only once.
    let mut parts = foldhash::HashMap::<&str, usize>::default();
    for part in tools.iter().flat_map(|tool| tool.described.own_name.split(['_', '-'])) {
        *parts.entry(part).or_default() += 1;
    }
    let mut counts = BTreeMap::<String, usize>::new();
    for (part, count) in parts {
        words::split(part).for_each(|word| *counts.entry(word).or_default() += count);
    }
    counts.retain(|word, _| {
        let is_plain = PLAIN_WORDS.contains(&word.as_str()) || words::is_filler(word);
        let is_code = word.len() < 3 || word.contains(|it: char| it.is_ascii_digit());
        !is_plain && !is_code && !said.contains(word)
    });
    let mut commonest = Vec::from_iter(counts);
    commonest.sort_by_key(|(_, count)| Reverse(*count));
    let (mut chosen, mut stems) = (Vec::new(), Vec::new());
    for (word, _) in commonest {
        let Some(rest) = room.checked_sub(word.len() + ", ".len()) else { break };
        let stem = words::stem(&word);
        if !stems.contains(&stem) {
            room = rest;
            stems.push(stem);
            chosen.push(word);
        }
    }
    chosen.sort();
    chosen.join(", ")
}

/// The start of `text`, as one line of at most this many bytes.
pub fn gist(text: &str, bytes: usize) -> String {
    let text = &text[..text.floor_char_boundary(bytes * 8)];
    let words = text.split(|it: char| it.is_whitespace() || it.is_control());
    let mut line = Vec::from_iter(words.filter(|word| !word.is_empty())).join(" ");
    if line.len() > bytes {
        let most = line.floor_char_boundary(bytes.saturating_sub('…'.len_utf8()));
        line.truncate(line[..most].rfind(' ').filter(|&space| space > most / 2).unwrap_or(most));
        line.push('…');
    }
    line
}
