//! Reads one word: resolves its quotes, and visits the commands in its expansions.
//!
//! The parser has already split the words. Whatever suggests that bash would split them otherwise,
//! such as a bare `;` inside one, makes the script unreadable.

use crate::arithmetic::closing;
use crate::walk::{Step, Walker};
use crate::word::{Atom, Word, name_length};
use crate::{Doubt, grammar};

/// What surrounds the text that is being read.
#[derive(Clone, Copy, PartialEq)]
enum Within {
    Word,
    /// The inside of `name=(…)`.
    Array,
    /// The right side of `=~`.
    Regex,
    DoubleQuotes,
    Document,
    /// What follows the operator in `${name:-…}`.
    Braces {
        quoted: bool,
    },
}

impl Within {
    fn is_quoted(self) -> bool {
        matches!(self, Self::DoubleQuotes | Self::Document | Self::Braces { quoted: true })
    }

    fn end(self) -> Option<char> {
        match self {
            Self::DoubleQuotes => Some('"'),
            Self::Braces { .. } => Some('}'),
            _ => None,
        }
    }

    fn forbids(self, character: char) -> bool {
        match self {
            Self::Word => " \t\n;&|<>()".contains(character),
            Self::Array => ";&|<>()".contains(character),
            Self::Regex => "\n;&<>".contains(character),
            // Whether these quote anything there depends on the operator.
            Self::Braces { quoted: true } => character == '\'',
            _ => false,
        }
    }
}

impl Walker {
    pub fn word(&mut self, raw: &str) -> Step<Word> {
        self.whole(raw, Within::Word)
    }

    pub fn regex(&mut self, raw: &str) -> Step<Word> {
        self.whole(raw, Within::Regex)
    }

    pub fn document_body(&mut self, raw: &str) -> Step<Word> {
        self.whole(raw, Within::Document)
    }

    /// A word that may be `name=(…)`.
    pub fn assignment(&mut self, raw: &str) -> Step<Word> {
        let (name, rest) = raw.split_at(name_length(raw));
        let array =
            rest.trim_start_matches('+').strip_prefix("=(").and_then(|it| it.strip_suffix(')'));
        let Some(elements) = array else { return self.word(raw) };
        let value = self.whole(elements, Within::Array)?;
        if value.0.contains(&Atom::Bare('[')) || value.0.contains(&Atom::Bare('{')) {
            self.evaluated(&value);
        }
        let value = Word::unknown(&format!("({elements})"), false);
        Ok(Word([Word::of(&format!("{name}=")).0, value.0].concat()))
    }

    fn whole(&mut self, mut raw: &str, within: Within) -> Step<Word> {
        self.atoms(&mut raw, within).map(Word)
    }

    /// Takes text from `rest` up to and with the end of `within`.
    fn atoms(&mut self, rest: &mut &str, within: Within) -> Step<Vec<Atom>> {
        let mut atoms = Vec::new();
        let quoted = within.is_quoted();
        loop {
            let from = *rest;
            let Some(character) = take(rest) else {
                return within.end().map_or(Ok(atoms), |end| Err(format!("a `{end}` is missing")));
            };
            let unknown = |rest: &str, splits| Atom::Unknown {
                source: from[..from.len() - rest.len()].into(),
                splits,
            };
            match character {
                _ if within.end() == Some(character) => return Ok(atoms),
                '\\' => atoms.extend(escaped(rest, within).map(Atom::Quoted)),
                '\'' if !quoted => {
                    let (text, after) = rest.split_once('\'').ok_or("a `'` is missing")?;
                    atoms.extend(Word::of(text).0);
                    *rest = after;
                }
                '"' if within != Within::Document => {
                    atoms.push(Atom::Quotes);
                    atoms.extend(self.nested(|it| it.atoms(rest, Within::DoubleQuotes))?);
                }
                '`' => {
                    self.backquoted(rest, within)?;
                    atoms.push(unknown(rest, !quoted));
                }
                '<' | '>'
                    if rest.starts_with('(')
                        && within != Within::DoubleQuotes
                        && within != Within::Document =>
                {
                    self.substitution(rest)?;
                    atoms.push(unknown(rest, false));
                }
                '$' if rest.starts_with('\'') && !quoted => atoms.extend(ansi_c(rest)?.0),
                '$' if rest.starts_with('"') && !quoted => {}
                '$' if self.nested(|it| it.expansion(rest, quoted))? => {
                    let source = &from[..from.len() - rest.len()];
                    let is_list = !source.starts_with("$(") && source.contains('@');
                    atoms.push(unknown(rest, !quoted || is_list));
                }
                _ if within.forbids(character) => {
                    return Err(format!(
                        "the `{}` in one of its words is unclear",
                        character.escape_debug()
                    ));
                }
                _ if quoted => atoms.push(Atom::Quoted(character)),
                _ => atoms.push(Atom::Bare(character)),
            }
        }
    }

    /// Takes what follows a `$`, and says whether that is an expansion.
    fn expansion(&mut self, rest: &mut &str, quoted: bool) -> Step<bool> {
        if let Some(inside) = rest.strip_prefix("((") {
            let length = closing(inside, b'(', b')').filter(|at| inside[*at..].starts_with("))"));
            let length = length.ok_or("a `$((` may be arithmetic or commands")?;
            self.arithmetic(&inside[..length])?;
            *rest = &inside[length + 2..];
        } else if rest.starts_with('(') {
            self.substitution(rest)?;
        } else if rest.starts_with('[') {
            return Err("it uses the old `$[…]`".into());
        } else if let Some(inside) = rest.strip_prefix('{') {
            *rest = inside;
            self.parameter(rest, quoted)?;
        } else {
            let length = name_length(rest).max(rest.starts_with(is_special).into());
            *rest = &rest[length..];
            return Ok(length > 0);
        }
        Ok(true)
    }

    /// Takes what follows a `${`.
    fn parameter(&mut self, rest: &mut &str, quoted: bool) -> Step {
        let is_indirect = rest.starts_with('!') && name_length(&rest[1..]) > 0;
        if is_indirect || rest.starts_with('#') && name_length(&rest[1..]) > 0 {
            take(rest);
        }
        let digits = rest.bytes().take_while(u8::is_ascii_digit).count();
        let length = name_length(rest).max(digits).max(rest.starts_with(is_special).into());
        let name;
        (name, *rest) = rest.split_at(length);
        if let Some(inside) = rest.strip_prefix('[') {
            let length = closing(inside, b'[', b']').ok_or("a `]` is missing")?;
            if &inside[..length] != "@" {
                self.arithmetic(&inside[..length])?;
            }
            *rest = &inside[length + 1..];
        }
        let operator = *rest;
        if name.is_empty() || !operator.starts_with(|it| "}:-=?+#%/^,@".contains(it)) {
            return Err("one of its `${…}` is unclear".into());
        }
        let operand = Word(self.atoms(rest, Within::Braces { quoted })?);
        let test = operator.strip_prefix(':').unwrap_or(operator);
        if test.starts_with('=') {
            self.script.variables.push((name.into(), Word::unknown(&operand.text(), true)));
        }
        if operator.starts_with(':') && !test.starts_with(['-', '=', '?', '+']) {
            // An offset is arithmetic, in which single quotes hide nothing.
            if !operand.text().chars().all(|it| it.is_ascii_digit() || " :-".contains(it)) {
                self.evaluated(&operand);
            }
        }
        if operator.starts_with("@P") {
            self.doubt(Doubt::Opaque, format!("it runs the commands that `{name}` holds"));
        }
        if is_indirect || operator.starts_with('@') {
            self.doubt(
                Doubt::Evaluates,
                format!("bash evaluates `{name}`, which could run a command"),
            );
        }
        Ok(())
    }

    /// Takes `(commands)`.
    fn substitution(&mut self, rest: &mut &str) -> Step {
        let inside = &rest[1..];
        let length = grammar::substitution_length(inside)?;
        *rest = &inside[length + 1..];
        self.source(&inside[..length])
    }

    /// Takes what follows an opening backquote.
    fn backquoted(&mut self, rest: &mut &str, within: Within) -> Step {
        if self.place.ignores_backquotes && within != Within::Document {
            return Err("it has too many backquotes; write `$(…)`".into());
        }
        let (inside, after) = rest.split_once('`').ok_or("a backquote is missing")?;
        // What a backslash means there depends on every quote around it.
        if inside.contains('\\') {
            return Err("it has a backslash in backquotes; write `$(…)`".into());
        }
        *rest = after;
        self.source(inside)
    }
}

fn is_special(character: char) -> bool {
    character.is_ascii_digit() || "@*#?-$!".contains(character)
}

fn take(rest: &mut &str) -> Option<char> {
    let mut characters = rest.chars();
    let first = characters.next();
    *rest = characters.as_str();
    first
}

/// Takes what a backslash escapes, if anything, and gives the character that is meant.
fn escaped(rest: &mut &str, within: Within) -> Option<char> {
    let is_escape = match within {
        Within::DoubleQuotes => rest.starts_with(['$', '`', '\\', '\n', '"']),
        Within::Document => rest.starts_with(['$', '`', '\\', '\n']),
        _ => !rest.is_empty(),
    };
    if is_escape { take(rest).filter(|character| *character != '\n') } else { Some('\\') }
}

/// Takes the `'…'` of `$'…'`. With any but the common escapes, its value counts as unknown.
fn ansi_c(rest: &mut &str) -> Step<Word> {
    let (from, mut text) = (*rest, Some(String::new()));
    take(rest);
    loop {
        let character = match take(rest).ok_or("a `'` is missing")? {
            '\'' => break,
            '\\' => match take(rest) {
                Some('n') => Some('\n'),
                Some('r') => Some('\r'),
                Some('t') => Some('\t'),
                other => other.filter(|character| "\\'\"".contains(*character)),
            },
            character => Some(character),
        };
        text = text.zip(character).map(|(text, next)| text + next.encode_utf8(&mut [0; 4]));
    }
    let source = format!("${}", &from[..from.len() - rest.len()]);
    Ok(text.map_or_else(|| Word::unknown(&source, false), |text| Word::of(&text)))
}
