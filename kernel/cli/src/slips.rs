//! Tells a mistyped subcommand from words that are meant for the main command.

use clap::Command;
use harness_sdk::{Error, Result};

/// Shorter names are a slip away from too many words.
const MIN_NAME_LENGTH: usize = 4;
const LONG_NAME_LENGTH: usize = 8;

/// Fails if `words`, but for a slip or two, are a whole subcommand and no more.
pub fn refuse(words: &[String], grammar: &Command) -> Result<()> {
    let meant = match words {
        [] => return Ok(()),
        [word] if word == "help" || word == "version" => format!("--{word}"),
        _ => match meant(words, grammar) {
            Some(meant) => meant.join(" "),
            None => return Ok(()),
        },
    };
    let typed = words.join(" ");
    Err(Error::config(format!("there is no command `{typed}`")).remedy(format!(
        "did you mean `harness {meant}`? To pass the words on as they are, write `harness -- {typed}`"
    )))
}

fn meant<'a>(words: &'a [String], parent: &'a Command) -> Option<Vec<&'a str>> {
    let [word, rest @ ..] = words else { return Some(Vec::new()) };
    parent.get_subcommands().filter(|it| is_near(word, it.get_name())).find_map(|command| {
        let rest = match rest {
            _ if command.has_subcommands() => meant(rest, command)?,
            [] => Vec::new(),
            [argument] if command.get_positionals().next().is_some() => vec![argument.as_str()],
            _ => return None,
        };
        Some([vec![command.get_name()], rest].concat())
    })
}

/// The first letter is seldom the one that is mistyped, and `rust` is no slip for `trust`.
fn is_near(word: &str, name: &str) -> bool {
    let allowed = match name.len() {
        ..MIN_NAME_LENGTH => 0,
        MIN_NAME_LENGTH..LONG_NAME_LENGTH => 1,
        _ => 2,
    };
    word.chars().next() == name.chars().next()
        && word.len().abs_diff(name.len()) <= allowed
        && strsim::osa_distance(word, name) <= allowed
}
