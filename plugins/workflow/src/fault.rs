//! What is wrong with a file, and where.

use harness_sdk::prelude::*;
pub use harness_yaml::{Fault, Place};

const MOST_SHOWN: usize = 20;

#[derive(Default)]
pub struct Faults(pub Vec<Fault>);

/// Where `text` next stands in `source` as whole words, with `-` and `_` alike; or else here.
fn find(from: Place, source: &str, text: &str) -> Place {
    let (text, is_word) = (text.replace('-', "_"), |it: char| it.is_alphanumeric() || it == '_');
    let found = (1..).zip(source.lines()).skip(from.line - 1).find_map(|(line, whole)| {
        let (whole, skipped) =
            (whole.replace('-', "_"), if line == from.line { from.column - 1 } else { 0 });
        let start = whole.char_indices().nth(skipped)?.0;
        let goes_on =
            |at: &usize| text.ends_with(is_word) && whole[at + text.len()..].starts_with(is_word);
        let at = whole[start..]
            .match_indices(&text)
            .map(|(at, _)| start + at)
            .find(|at| !goes_on(at))?;
        Some(Place { line, column: whole[..at].chars().count() + 1 })
    });
    found.filter(|_| !text.is_empty()).unwrap_or(from)
}

impl Faults {
    /// Notes a fault, so that the check can go on.
    pub fn keep<T>(&mut self, outcome: Result<T, Fault>) -> Option<T> {
        outcome.map_err(|fault| self.0.push(fault)).ok()
    }

    /// Whether more would be worth looking for.
    pub fn has_room(&self) -> bool {
        self.0.len() <= MOST_SHOWN
    }

    /// All of them as one error, in the file's order.
    pub fn verdict(mut self, file: &str, source: &str) -> Result<()> {
        self.0.truncate(2 * MOST_SHOWN);
        for fault in &mut self.0 {
            fault.place = find(fault.place, source, &std::mem::take(&mut fault.near));
        }
        self.0.sort();
        self.0.dedup();
        let error =
            |it: &Fault| Error::config(&it.cause).at(it.place.within(file)).remedy(&it.remedy);
        match self.0.as_slice() {
            [] => Ok(()),
            [only] => Err(error(only)),
            all => {
                let shown =
                    all.iter().take(MOST_SHOWN).map(|fault| format!("\n\n{}", error(fault)));
                let count = if self.has_room() {
                    all.len().to_string()
                } else {
                    format!("over {MOST_SHOWN}")
                };
                Err(Error::config(format!("{file} has {count} faults{}", String::from_iter(shown))))
            }
        }
    }
}

/// The remedy for a name that is not among `known`.
pub fn choose<'a>(name: &str, known: impl Iterator<Item = &'a str> + Clone) -> String {
    if let Some(near) = harness_schema::nearest(name, known.clone()) {
        return format!("did you mean `{near}`?");
    }
    match Vec::from_iter(known.take(MOST_SHOWN)).join(", ") {
        all if all.is_empty() => "there is none".into(),
        all => format!("use one of: {all}"),
    }
}
