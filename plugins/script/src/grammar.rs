//! Calls the parser, and keeps from it the input on which it is slow or differs from bash.

use rable::{Node, RableError};

use crate::walk::Unreadable;
use crate::{Syntax, among};

/// Stand-ins, from the code points that Unicode keeps for a program's own use.
const BRACE: char = '\u{fdd0}';
const BACKQUOTE: char = '\u{fdd1}';
/// The parser backtracks at each one, so its time is exponential in their number.
const MAX_BACKQUOTES: usize = 8;

/// A stack that the parser cannot overflow on `source`. Only what is used is ever committed.
pub fn stack_for(source: &str) -> usize {
    let may_nest = source.bytes().filter(|byte| b"({[!~-+?=*".contains(byte)).count();
    (4 << 20) + source.len().min(4096) * (8 << 10) + source.len() * 1024 + may_nest * (8 << 10)
}

/// Refuses what would confuse [`parse`].
pub fn vet(source: &str) -> Result<(), Unreadable> {
    if source.contains(['\0', BRACE, BACKQUOTE]) {
        return Err("it holds a character that is not text".into());
    }
    if ["$\\\n", "<\\\n", ">\\\n", "(\\\n("].iter().any(|split| source.contains(split)) {
        return Err("a line break splits one of its operators".into());
    }
    Ok(())
}

/// The commands of `source`. Text in them must go through [`restore`].
pub fn parse(source: &str) -> Result<Vec<Node>, Unreadable> {
    rable::parse(&mask(source), false).map_err(|error| format!("it does not parse: {error}"))
}

pub fn syntax(source: &str) -> Syntax {
    let first = source.split_whitespace().next().unwrap_or_default();
    match rable::parse(&mask(source), false) {
        _ if among("} ]] then elif else fi do done esac in", first) => Syntax::Wrong,
        Ok(_) => Syntax::Whole,
        Err(RableError::Parse { pos, .. }) if pos < source.trim_end().chars().count() => {
            Syntax::Wrong
        }
        Err(_) => Syntax::Unfinished,
    }
}

/// The length of the commands with which `rest` begins, up to the `)` that closes them.
pub fn substitution_length(rest: &str) -> Result<usize, Unreadable> {
    // That parenthesis is the first thing that the parser cannot place.
    let stop = match rable::parse(&mask(rest), false) {
        Err(RableError::Parse { pos, .. }) => rest.char_indices().nth(pos),
        _ => None,
    };
    match stop {
        Some((length, ')')) => Ok(length),
        _ => Err("the end of a substitution is unclear".into()),
    }
}

/// Whether [`parse`] takes the backquotes of `source` for text, which is right only if they are quoted.
pub fn ignores_backquotes(source: &str) -> bool {
    source.matches('`').count() > MAX_BACKQUOTES
}

pub fn restore(text: &str) -> String {
    text.replace(BRACE, "{").replace(BACKQUOTE, "`")
}

/// Braces within words go too: the parser's search for their partners is cubic, and is not needed.
fn mask(source: &str) -> String {
    let hides_backquotes = ignores_backquotes(source);
    let masked = source.char_indices().map(|(at, character)| match character {
        '`' if hides_backquotes => BACKQUOTE,
        '{' if source[..at].ends_with('$') || source[at + 1..].starts_with([' ', '\t', '\n']) => {
            '{'
        }
        '{' => BRACE,
        _ => character,
    });
    masked.collect()
}

/// Whether bash and the parser are sure to end a here-document at the same line.
pub fn is_clear_delimiter(source: &str, delimiter: &str) -> bool {
    let is_plain = |character: char| character.is_alphanumeric() || "_-.!".contains(character);
    let is_near_miss = |line: &str| {
        let rest = line.trim_start_matches('\t').strip_prefix(delimiter).unwrap_or_default();
        !rest.is_empty() && (rest.trim().is_empty() || rest.contains(')'))
    };
    let joined = source.replace("\\\n", "");
    !delimiter.is_empty()
        && delimiter.chars().all(is_plain)
        && !source.split('\n').chain(joined.split('\n')).any(is_near_miss)
}
