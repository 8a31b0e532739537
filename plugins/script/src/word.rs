//! A shell word, with its quotes resolved and its unknown parts marked.

use std::borrow::Cow;
use std::fmt;

/// One part of a word.
#[derive(Clone, Debug, PartialEq)]
pub enum Atom {
    /// An unquoted character, which may be special in a glob.
    Bare(char),
    /// A character that stands for itself.
    Quoted(char),
    /// A pair of quotes, which keeps an empty word from vanishing.
    Quotes,
    /// What an expansion will give.
    Unknown {
        /// The expansion as it was written.
        source: Box<str>,
        /// It may give no word, or several.
        splits: bool,
    },
}

/// One word of a command.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Word(pub Vec<Atom>);

impl Atom {
    /// The character, if it is one.
    pub fn character(&self) -> Option<char> {
        match self {
            Self::Bare(character) | Self::Quoted(character) => Some(*character),
            _ => None,
        }
    }
}

impl Word {
    /// A word that is exactly `text`.
    pub fn of(text: &str) -> Self {
        Self([Atom::Quotes].into_iter().chain(text.chars().map(Atom::Quoted)).collect())
    }

    pub(crate) fn unknown(source: &str, splits: bool) -> Self {
        Self(vec![Atom::Unknown { source: source.into(), splits }])
    }

    /// Its characters, with expansions as they were written.
    pub fn text(&self) -> String {
        let mut text = String::new();
        for atom in &self.0 {
            match atom {
                Atom::Unknown { source, .. } => text += source,
                _ => text.extend(atom.character()),
            }
        }
        text
    }

    /// Its value, if it has no expansion and is no glob. A leading `~` is left as it is.
    pub fn literal(&self) -> Option<String> {
        self.is_literal().then(|| self.text())
    }

    /// Whether it has no expansion and is no glob.
    pub fn is_literal(&self) -> bool {
        !self.is_computed() && !self.is_glob()
    }

    /// Whether it has an expansion.
    pub fn is_computed(&self) -> bool {
        self.0.iter().any(|atom| matches!(atom, Atom::Unknown { .. }))
    }

    /// Whether the shell will match it against file names.
    pub fn is_glob(&self) -> bool {
        self.first_wildcard().is_some()
    }

    /// Whether an expansion may turn it into any number of words, of any form.
    pub fn splits(&self) -> bool {
        self.0.iter().any(|atom| matches!(atom, Atom::Unknown { splits: true, .. }))
    }

    /// Whether an expansion could make an option of it.
    pub(crate) fn may_hide_option(&self) -> bool {
        let start = self.start();
        let is_open = start.is_empty() || start.starts_with('-') && !start.contains('=');
        self.splits() || !self.is_literal() && is_open
    }

    /// The characters with which it is sure to begin.
    pub fn start(&self) -> String {
        let sure = self.0[..self.first_wildcard().unwrap_or(self.0.len())].iter();
        let sure = sure.take_while(|atom| !matches!(atom, Atom::Unknown { .. }));
        sure.filter_map(Atom::character).collect()
    }

    /// The characters with which it is sure to end.
    pub fn end(&self) -> String {
        let is_open =
            |atom: &Atom| matches!(atom, Atom::Unknown { .. } | Atom::Bare('*' | '?' | ']'));
        let from = self.0.iter().rposition(is_open).map_or(0, |at| at + 1);
        self.0[from..].iter().filter_map(Atom::character).collect()
    }

    /// What follows its last `/`, if that is certain.
    pub fn file_name(&self) -> Option<String> {
        let from = self.0.iter().rposition(|atom| atom.character() == Some('/'));
        Self(self.0[from.map_or(0, |at| at + 1)..].to_vec()).literal()
    }

    /// The path or glob that it names, if it has no expansion but the home folder. A leading `~`
    /// in the answer always means that folder.
    pub fn path(&self) -> Option<String> {
        let atoms: Vec<_> = self.0.iter().filter(|atom| **atom != Atom::Quotes).cloned().collect();
        if let [Atom::Unknown { source, .. }, rest @ ..] = &atoms[..]
            && matches!(&**source, "$HOME" | "${HOME}")
        {
            let rest = Self(rest.to_vec());
            let is_below = rest.0.is_empty() || rest.start().starts_with('/');
            return (is_below && !rest.is_computed()).then(|| format!("~{}", rest.text()));
        }
        let text = self.text();
        match &self.0[..] {
            _ if self.is_computed() => None,
            [Atom::Bare('~')] | [Atom::Bare('~'), Atom::Bare('/'), ..] => Some(text),
            [Atom::Bare('~'), ..] => None,
            _ if text.starts_with('~') => Some(format!("./{text}")),
            _ => Some(text),
        }
    }

    /// The name of the variable that is the whole word, as in `$cc` or `"${cc}"`.
    pub(crate) fn variable(&self) -> Option<&str> {
        let mut atoms = self.0.iter().filter(|atom| **atom != Atom::Quotes);
        let (Some(Atom::Unknown { source, .. }), None) = (atoms.next(), atoms.next()) else {
            return None;
        };
        Some(source.strip_prefix('$')?.trim_matches(['{', '}'])).filter(|name| is_name(name))
    }

    /// The name and value, if it has the form `NAME=value`.
    pub fn assignment(&self) -> Option<(String, Self)> {
        let at = self.0.iter().position(|atom| atom.character() == Some('='))?;
        let name = Self(self.0[..at].to_vec()).literal()?;
        let name = name.strip_suffix('+').unwrap_or(&name);
        is_name(name).then(|| (name.into(), Self(self.0[at + 1..].to_vec())))
    }

    fn first_wildcard(&self) -> Option<usize> {
        let last_close = self.0.iter().rposition(|atom| *atom == Atom::Bare(']'));
        self.0.iter().enumerate().position(|(at, atom)| match atom {
            Atom::Bare('[') => last_close > Some(at),
            _ => matches!(atom, Atom::Bare('*' | '?')),
        })
    }
}

impl fmt::Display for Word {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        let text = self.text();
        let is_bare = self.0.iter().all(|atom| matches!(atom, Atom::Bare(_)));
        match (self.is_literal() && !is_bare, self.assignment()) {
            (false, _) => out.write_str(&text),
            (true, Some((name, value))) => write!(out, "{name}={}", quote(&value.text())),
            (true, None) => out.write_str(&quote(&text)),
        }
    }
}

/// `text` as one shell word that means only itself.
pub fn quote(text: &str) -> Cow<'_, str> {
    let is_plain =
        |character: char| character.is_alphanumeric() || "_-+=./:@%,".contains(character);
    match !text.is_empty() && text.chars().all(is_plain) {
        true => text.into(),
        false => format!("'{}'", text.replace('\'', r"'\''")).into(),
    }
}

pub(crate) fn is_name(text: &str) -> bool {
    !text.is_empty() && name_length(text) == text.len()
}

/// The length of the variable's name with which `text` begins.
pub(crate) fn name_length(text: &str) -> usize {
    if text.starts_with(|first: char| first.is_ascii_digit()) {
        return 0;
    }
    text.bytes().take_while(|byte| byte.is_ascii_alphanumeric() || *byte == b'_').count()
}
