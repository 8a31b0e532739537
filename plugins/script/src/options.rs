//! Splits arguments into options and operands, as `getopt_long` does.

use crate::word::Word;

/// The options of one program, each a list of words such as `-n --lines`.
#[derive(Clone, Copy)]
pub struct Options {
    pub flags: &'static str,
    /// Those that take a value.
    pub valued: &'static str,
}

/// What one option turned out to be.
#[derive(Default)]
pub struct Found {
    /// Its letters or its long name, each with its dashes.
    pub names: Vec<String>,
    /// Its value is the next word.
    pub takes_next: bool,
}

impl Options {
    /// `text` begins with a dash.
    pub fn read(&self, text: &str) -> Found {
        if text.starts_with("--") {
            let name = text.split('=').next().unwrap_or(text);
            let takes_next = name == text && crate::among(self.valued, name);
            return Found { names: vec![name.into()], takes_next };
        }
        let mut names = Vec::new();
        for (at, letter) in text.char_indices().skip(1) {
            names.push(format!("-{letter}"));
            if crate::among(self.valued, &format!("-{letter}")) {
                return Found { names, takes_next: at + letter.len_utf8() == text.len() };
            }
        }
        Found { names, takes_next: false }
    }

    /// The index of the first operand, for a program whose options all come before it.
    pub fn skip(&self, words: &[Word], mut at: usize) -> usize {
        while let Some(word) = words.get(at).filter(|word| word.start().starts_with('-')) {
            let text = word.text();
            if text == "-" {
                break;
            }
            at += 1 + usize::from(self.read(&text).takes_next);
            if text == "--" {
                break;
            }
        }
        at.min(words.len())
    }

    /// The options' names and the operands. `None` unless every option is a listed one.
    pub fn split<'a>(&self, words: &'a [Word]) -> Option<(Vec<String>, Vec<&'a Word>)> {
        let (mut names, mut operands) = (Vec::new(), Vec::new());
        let mut words = words.iter();
        while let Some(word) = words.next() {
            match word.text() {
                _ if word.is_computed() => return None,
                text if text == "--" => operands.extend(words.by_ref()),
                text if text.starts_with('-') && text != "-" => {
                    let found = self.read(&word.literal()?);
                    if found.takes_next {
                        words.next()?.literal()?;
                    }
                    names.extend(found.names);
                }
                _ => operands.push(word),
            }
        }
        names.iter().all(|name| self.lists(name)).then_some((names, operands))
    }

    /// Every option that `words` may give, listed or not, with the word after it. `None` if a
    /// computed word or a glob could give any other.
    pub fn possible<'a>(&self, words: &'a [Word]) -> Option<Vec<(String, Option<&'a Word>)>> {
        let (mut given, mut words) = (Vec::new(), words.iter().peekable());
        // An unlisted option may take the next word, even a `--`, as its value.
        let mut may_be_value = false;
        while let Some(word) = words.next() {
            let start = word.start();
            if word.is_literal() && start == "--" && !may_be_value {
                break;
            }
            let is_long = start.starts_with("--");
            let found = start.starts_with('-').then(|| self.read(&start));
            let Found { names, takes_next } = found.unwrap_or_default();
            let is_listed = names.iter().all(|name| self.lists(name));
            let has_value = match is_long {
                true => start.contains('='),
                false => names.last().is_some_and(|name| crate::among(self.valued, name)),
            };
            let is_open = !word.is_literal() && !has_value && !start.starts_with(|it| it != '-');
            if word.splits() || is_open {
                return None;
            }
            given.extend(names.into_iter().map(|name| (name, words.peek().copied())));
            if takes_next && is_listed && !may_be_value && word.is_literal() {
                let is_many = |it: &Word| it.splits() || it.is_glob() && it.may_hide_option();
                if words.next().is_some_and(is_many) {
                    return None;
                }
            } else {
                may_be_value = takes_next || !(is_listed || is_long && has_value);
            }
        }
        Some(given)
    }

    fn lists(&self, name: &str) -> bool {
        let is_count = name.len() == 2 && name.ends_with(|it: char| it.is_ascii_digit());
        crate::among(self.flags, if is_count { "-0" } else { name })
            || crate::among(self.valued, name)
    }
}

/// Whether `words` has the short option `letter`, or the long one or an abbreviation of it.
pub fn has(words: &[Word], letter: Option<char>, long: &str) -> bool {
    words.iter().map(Word::text).take_while(|text| text != "--").any(|text| {
        let name = text.split('=').next().unwrap_or_default();
        match name.starts_with("--") {
            true => name.len() > 2 && long.starts_with(name),
            false => name.starts_with('-') && letter.is_some_and(|letter| name.contains(letter)),
        }
    })
}
