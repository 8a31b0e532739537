//! Brace expansion.

use crate::word::{Atom, Word};

const MAX_WORDS: usize = 64;

/// The words that `word` becomes. Only flat lists such as `a{b,c}` are worked out, and other forms
/// give an unknown word. `None` if the result could be read again as code.
pub fn expand(word: Word) -> Option<Vec<Word>> {
    let atoms = &word.0;
    let open = atoms.iter().position(|atom| *atom == Atom::Bare('{'));
    let close = atoms.iter().rposition(|atom| *atom == Atom::Bare('}'));
    let Some(inside) = open.zip(close).and_then(|(open, close)| atoms.get(open..close)) else {
        return Some(vec![word]);
    };
    let is_range = |atoms: &[Atom]| atoms == [Atom::Bare('.'), Atom::Bare('.')];
    if !inside.contains(&Atom::Bare(',')) && !inside.windows(2).any(is_range) {
        return Some(vec![word]);
    }
    // Braces expand first: `{$,}x` makes a `$x`, and `{Z..a}` a backquote.
    let crosses_cases = |atoms: &[Atom]| match (atoms[0].character(), atoms[3].character()) {
        (Some(from), Some(to)) if from.is_ascii_alphabetic() && to.is_ascii_alphabetic() => {
            is_range(&atoms[1..3]) && from.is_lowercase() != to.is_lowercase()
        }
        _ => false,
    };
    if atoms.contains(&Atom::Bare('$')) || inside.windows(4).any(crosses_cases) {
        return None;
    }
    Some(lists(atoms).unwrap_or_else(|| vec![Word::unknown(&word.text(), true)]))
}

fn lists(mut rest: &[Atom]) -> Option<Vec<Word>> {
    let is_brace = |atom: &Atom| matches!(atom, Atom::Bare('{' | '}'));
    let mut words = vec![Vec::new()];
    while let Some(open) = rest.iter().position(is_brace) {
        let close = open + 1 + rest[open + 1..].iter().position(is_brace)?;
        let choices: Vec<_> = rest[open + 1..close].split(|it| *it == Atom::Bare(',')).collect();
        let is_list = rest[open] == Atom::Bare('{') && rest[close] == Atom::Bare('}');
        if !is_list || choices.len() < 2 || words.len() * choices.len() > MAX_WORDS {
            return None;
        }
        let before = &rest[..open];
        let grown = words.iter().flat_map(|word: &Vec<Atom>| {
            choices.iter().map(move |choice| [word, before, choice].concat())
        });
        words = grown.collect();
        rest = &rest[close + 1..];
    }
    let words = words.into_iter().map(|word| Word([&word, rest].concat()));
    Some(words.filter(|word| !word.0.is_empty()).collect())
}
