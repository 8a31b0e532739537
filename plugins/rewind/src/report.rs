//! Says what a rewind does, in plain text that can't steer a terminal.

use std::collections::BTreeMap;

use harness_sdk::command::printable;
use harness_sdk::prelude::*;
use harness_seams::fs::snapshots::{Change, Comparison, Excepted};
use harness_seams::scope::WORKSPACE;

use crate::events::Part;
use crate::rewind::{Effects, Rewind};
use crate::timeline::Record;

/// How many paths are listed a line each, and how many in one line.
const MOST_LINES: usize = 30;
const MOST_IN_LINE: usize = 6;

/// Such as `the files to before turn 2 ("Fix it")`.
fn what(rewind: &Rewind<'_>) -> String {
    let part = match rewind.part {
        Part::Both => "the files and the conversation",
        Part::Conversation => "the conversation",
        Part::Files => "the files",
    };
    match rewind.turn {
        Some(turn) if turn.prompt.is_empty() => format!("{part} to before turn {}", turn.number),
        Some(turn) => {
            format!("{part} to before turn {} (\"{}\")", turn.number, line(&turn.title()))
        }
        None if rewind.turns == 0 => format!("{part} to before the last rewind"),
        None => format!("{part} to before the last rewind, and the turns since"),
    }
}

pub fn question(rewind: &Rewind<'_>) -> String {
    format!("Rewind {}?", what(rewind))
}

pub fn summary(rewind: &Rewind<'_>) -> String {
    format!("rewound {}", what(rewind))
}

pub fn preview(cx: &Context, rewind: &Rewind<'_>, effects: &Effects) -> String {
    format!("This would rewind {}.\n{}", what(rewind), files(cx, rewind, effects))
}

pub fn outcome(cx: &Context, rewind: &Rewind<'_>, effects: &Effects) -> String {
    format!("Rewound {}.\n{}", what(rewind), files(cx, rewind, effects))
}

/// What becomes of the files.
pub fn files(cx: &Context, rewind: &Rewind<'_>, effects: &Effects) -> String {
    let mut out = String::new();
    for (folder, restored) in effects {
        out += &heading(cx, folder, effects.len());
        out += &changed(&restored.done, ["bring back", "delete", "revert"]);
        out += &excepted("Skipped", &restored.skipped);
        out += &excepted("Failed", &restored.failed);
        if restored.more > 0 {
            out += &format!("{} more are skipped or failed.\n", restored.more);
        }
        out += &unrecorded(&restored.done);
        out += &excepted("Not covered", &restored.uncovered);
    }
    if rewind.part.has_files() && effects.values().all(|it| it.done.changed.is_empty()) {
        out.insert_str(0, "No file changes.\n");
    }
    out + &missed(rewind.records)
}

pub fn diff(effects: &Effects) -> String {
    effects.values().map(|restored| restored.done.patch.as_str()).collect()
}

pub fn has_skipped(effects: &Effects) -> bool {
    effects.values().any(|restored| !restored.skipped.is_empty())
}

/// For the model, whose history still tells of the changes.
pub fn note(cx: &Context, rewind: &Rewind<'_>, effects: &Effects) -> String {
    let lists = effects.iter().filter(|(_, it)| !it.done.changed.is_empty()).map(|(folder, it)| {
        heading(cx, folder, effects.len()) + &changed(&it.done, ["back", "deleted", "reverted"])
    });
    let list: String = lists.collect();
    if list.is_empty() {
        return list;
    }
    let moment = rewind.turn.map_or("their last rewind".into(), |turn| {
        format!("their message \"{}\"", line(&turn.title()))
    });
    format!("The user took these files back to how they were before {moment}:\n{list}")
}

/// Names one of `count` folders, unless that goes without saying.
pub fn heading(cx: &Context, folder: &str, count: usize) -> String {
    let is_workspace = cx.scope().labels.get(WORKSPACE).is_some_and(|it| it == folder);
    if is_workspace && count == 1 { String::new() } else { format!("In {}:\n", line(folder)) }
}

/// A line for each path, after the word for being added, removed or modified.
pub fn changed(comparison: &Comparison, words: [&str; 3]) -> String {
    let width = words.map(str::len).into_iter().max().unwrap_or(0);
    let lines = comparison.changed.iter().take(MOST_LINES).map(|changed| {
        let word = match changed.change {
            Change::Added => words[0],
            Change::Removed => words[1],
            _ => words[2],
        };
        format!("  {word:width$}  {}\n", line(&changed.path))
    });
    let more =
        comparison.more.saturating_add(comparison.changed.len().saturating_sub(MOST_LINES) as u64);
    lines.chain((more > 0).then(|| format!("  and {more} more\n"))).collect()
}

pub fn unrecorded(comparison: &Comparison) -> String {
    excepted("Changed, but not recorded", &comparison.unrecorded)
}

/// The turns that ran without a checkpoint.
pub fn missed(records: &[Record]) -> String {
    let mut turns = BTreeMap::<_, Vec<String>>::new();
    for record in records {
        for missed in &record.missed {
            turns.entry(missed).or_default().extend(record.turn.map(|turn| turn.to_string()));
        }
    }
    let lines = turns.into_iter().map(|((folder, why), turns)| {
        line(&format!("No checkpoint of {folder} in turn {}: {why}", some(turns))) + "\n"
    });
    lines.collect()
}

/// A line for each reason.
fn excepted(heading: &str, all: &[Excepted]) -> String {
    let mut reasons = BTreeMap::<_, Vec<_>>::new();
    for Excepted { path, reason, .. } in all {
        reasons.entry(reason).or_default().push(path.clone());
    }
    let lines =
        reasons.into_iter().map(|(why, paths)| format!("{heading} ({why}): {}", some(paths)));
    lines.map(|text| line(&text) + "\n").collect()
}

fn some(mut items: Vec<String>) -> String {
    let more = items.drain(MOST_IN_LINE.min(items.len())..).count();
    items.join(", ") + &if more > 0 { format!(" and {more} more") } else { String::new() }
}

fn line(text: &str) -> String {
    printable(text).replace('\n', "\\n")
}
