//! The text of an approval, and what its answers mean.

use harness_front::approval::{RUNS, heading, one_line, touches};
use harness_seams::approval::{Choice, Pending, Submission};
use harness_seams::tools::ToolUse;

const MAX_LINES_IN_VIEW: usize = 12;

/// All that goes before the prompt. `session` is the front end's own.
pub fn describe(pending: &Pending, session: &str) -> String {
    let Pending { call, rules, diff, .. } = pending;
    let heading = format!("{}: {}\n", heading(pending, session), one_line(&pending.reason));
    let arguments = if diff.is_empty() { arguments(call) } else { quoted(diff.trim_end()) };
    let claims = touched(call);
    let rules: String =
        rules.iter().map(|rule| format!("  s or a would allow: {}\n", one_line(rule))).collect();
    let is_long = |text: &str| {
        text.lines().count() > MAX_LINES_IN_VIEW || text.chars().count() > MAX_LINES_IN_VIEW * 80
    };
    let body = format!("{arguments}{claims}{rules}");
    let reminder = if is_long(&body) { reminder(&arguments) } else { String::new() };
    heading + &body + &reminder
}

pub fn prompt(pending: &Pending) -> &'static str {
    if pending.rules.is_empty() {
        "Allow? [y/N, or say why not] "
    } else {
        "Allow? [y/N, s: for this session, a: always, or say why not] "
    }
}

/// `None` for an answer that was not on offer.
pub fn read_answer(pending: &Pending, typed: &str) -> Option<Submission> {
    let has_rules = !pending.rules.is_empty();
    let choice = match typed.trim().to_lowercase().as_str() {
        "y" | "yes" => Choice::Once,
        "s" | "session" => has_rules.then_some(Choice::Session)?,
        "a" | "always" => has_rules.then_some(Choice::Always)?,
        "" | "n" | "no" => Choice::Deny,
        _ => return Some(Submission::new(&pending.id, Choice::Deny).reason(typed.trim())),
    };
    Some(Submission::new(&pending.id, choice))
}

/// Every argument in full.
fn arguments(call: &ToolUse) -> String {
    let each = call.arguments.as_object().into_iter().flatten();
    each.map(|(name, value)| match value.as_str() {
        Some(text) if call.is_subject(name) => quoted(text),
        _ => quoted(&format!("{name}: {value}")),
    })
    .collect()
}

fn touched(call: &ToolUse) -> String {
    let each = touches(call).map(|touch| match touch {
        (RUNS, script) => format!("  {RUNS}:\n{}", quoted(script)),
        (verb, target) => format!("  {verb} {}\n", one_line(target)),
    });
    each.collect()
}

/// The start of a long call may have scrolled out of sight by the time of the question.
fn reminder(shown: &str) -> String {
    let (lines, characters) = (shown.lines().count(), shown.chars().count());
    let words = shown.split_whitespace().filter(|word| *word != "|");
    let start: String = words.flat_map(|word| word.chars().chain([' '])).take(120).collect();
    format!(
        "That is {lines} lines and {characters} characters; scroll up for all of it. It begins: {start}\n"
    )
}

/// Each line is marked, so that none can pass for ours.
fn quoted(text: &str) -> String {
    text.split('\n').map(|line| format!("  | {line}\n")).collect()
}
