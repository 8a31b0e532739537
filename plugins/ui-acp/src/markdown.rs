//! An editor renders what it is sent, so text that is not ours is made inert first.

use harness_sdk::command::printable;

/// Text that reads as itself, line for line.
pub fn escaped(text: &str) -> String {
    let escape = |it: char| "\\`*_[]<>#|~&".contains(it).then_some('\\').into_iter().chain([it]);
    let text = printable(text);
    let lines = text.lines().map(|line| String::from_iter(line.trim().chars().flat_map(escape)));
    Vec::from_iter(lines).join("  \n")
}

/// A code block that nothing in `text` can close.
pub fn fenced(language: &str, text: &str) -> String {
    let longest = text.split(|it| it != '`').map(str::len).max().unwrap_or(0);
    let fence = "`".repeat(longest.max(2) + 1);
    format!("{fence}{language}\n{}\n{fence}", printable(text.replace("\r\n", "\n").trim_end()))
}

/// The first line of `text`, for a title or a label.
pub fn headline(text: &str) -> String {
    let text = text.trim();
    let first = text.lines().next().unwrap_or_default();
    format!("{}{}", printable(first), if first.len() < text.len() { " …" } else { "" })
}
