//! The pattern of `bash(…)`. It is matched by words: strictly to allow, and loosely to forbid.

use harness_script::{Atom, Command, Word};

use super::wild::Wild;
use super::{Fault, Match};

/// Variables that change how much a program says, and never what it runs or where it writes.
const HARMLESS: &str = "CI NO_COLOR FORCE_COLOR CLICOLOR CLICOLOR_FORCE COLUMNS LINES TERM TZ LANG \
    LC_ALL LC_COLLATE LC_CTYPE RUST_BACKTRACE RUST_LOG RUST_TEST_THREADS CARGO_TERM_COLOR NODE_ENV \
    PYTHONUNBUFFERED PYTHONDONTWRITEBYTECODE CGO_ENABLED GOOS GOARCH GIT_TERMINAL_PROMPT";

pub struct CommandPattern {
    environment: Vec<Wild>,
    /// A lone star stands for any number of words.
    words: Vec<Wild>,
    /// The first word without its folder.
    program: Wild,
}

impl CommandPattern {
    pub fn parse(pattern: &str) -> Result<Self, Fault> {
        if pattern.strip_suffix(":*").is_some_and(|it| !it.contains(" run ")) {
            return Err((
                "ends in `:*`".into(),
                "write a space for the colon, as in `bash(git push *)`",
            ));
        }
        let words = split(pattern)?;
        let settings = words.iter().take_while(|word| word.assignment().is_some()).count();
        let (environment, words) = words.split_at(settings);
        let first = words
            .first()
            .ok_or(("names no program".into(), "add one, as in `bash(CC=clang make *)`"))?;
        let name = first.0.rsplit(|atom| atom.character() == Some('/')).next().unwrap_or_default();
        let program = Some(wild(&Word(name.into()))).filter(|name| !name.is_star());
        Ok(Self {
            environment: environment.iter().map(wild).collect(),
            program: program.unwrap_or_else(|| wild(first)),
            words: words.iter().map(wild).collect(),
        })
    }

    /// Whether it is just `*`.
    pub fn is_any(&self) -> bool {
        self.environment.is_empty() && self.words.iter().all(Wild::is_star)
    }

    /// Whether it spells out the word at this index, and all before it.
    pub fn spells(&self, index: usize) -> bool {
        let literal = self.words.iter().take_while(|word| word.literal().is_some()).count();
        index < literal || literal == self.words.len() && index != usize::MAX
    }

    /// Whether `command` is surely one that it describes.
    pub fn allows(&self, command: &Command) -> bool {
        let is_listed = |setting: &Word| self.environment.iter().any(|it| is_surely(it, setting));
        let is_set = |pattern: &Wild| command.environment.iter().any(|it| is_surely(pattern, it));
        let mut reached = Reached::new(&self.words);
        for word in &command.words {
            reached.step(|pattern| is_surely(pattern, word), false);
        }
        reached.is_done()
            && self.environment.iter().all(is_set)
            && command.environment.iter().all(|it| is_harmless_setting(it) || is_listed(it))
    }

    /// Ignores the program's folder, the order of options, and options that it does not name.
    pub fn forbids(&self, command: &Command) -> Match {
        match self.resembles(command, false) {
            true => Match::Yes,
            false if self.resembles(command, true) => Match::Maybe,
            false => Match::No,
        }
    }

    /// If `hopeful`, an unknown word is whatever would make it match.
    fn resembles(&self, command: &Command, hopeful: bool) -> bool {
        let fits = |pattern: &Wild, word: &Word| {
            pattern.matches(&word.text())
                || hopeful
                    && !word.is_literal()
                    && (word.splits() || pattern.may_match(&word.start(), &word.end()))
        };
        let (options, mut operands): (Vec<Wild>, Vec<Wild>) =
            self.words[1..].iter().cloned().partition(|word| is_option(word.start()));
        operands.insert(0, self.program.clone());
        // `git push*` and `*secret*` are meant as text.
        let star = || Wild::parse("*");
        if self.words.last().is_some_and(|last| last.literal().is_none() && last.end().is_empty()) {
            operands.push(star());
        }
        if self.program.literal().is_none() && self.program.start().is_empty() {
            operands.insert(0, star());
        }
        let name =
            command.program().map_or_else(|| command.words[0].clone(), |name| Word::of(&name));
        if hopeful && name.splits() {
            return true;
        }
        let mut reached = Reached::new(&operands);
        reached.step(|it| fits(it, &name) || it.matches(&command.words[0].text()), false);
        let mut may_be_value = false;
        for word in command.arguments() {
            let start = word.start();
            let is_open = hopeful && !word.is_literal() && (word.splits() || start.is_empty());
            let may_be_option = is_option(&start) || is_open;
            reached.step(|it| fits(it, word), may_be_option || may_be_value);
            if hopeful && (word.splits() || word.is_glob()) {
                (0..operands.len()).for_each(|_| reached.step(|it| fits(it, word), true));
            }
            may_be_value = may_be_option && !start.contains('=');
        }
        let has = |option: &Wild| {
            command.arguments().iter().any(|word| fits(option, word))
                || option.literal().is_some_and(|option| has_variant(command.arguments(), option))
        };
        let is_set = |pattern: &Wild| command.environment.iter().any(|word| fits(pattern, word));
        reached.is_done() && options.iter().all(has) && self.environment.iter().all(is_set)
    }
}

/// How many words of a pattern the words so far can account for.
struct Reached<'a> {
    pattern: &'a [Wild],
    counts: Vec<bool>,
}

impl<'a> Reached<'a> {
    fn new(pattern: &'a [Wild]) -> Self {
        let stars = pattern.iter().take_while(|word| word.is_star()).count();
        Self { pattern, counts: (0..=pattern.len()).map(|count| count <= stars).collect() }
    }

    fn step(&mut self, fits: impl Fn(&Wild) -> bool, may_skip: bool) {
        let mut next: Vec<bool> = self.counts.iter().map(|reached| *reached && may_skip).collect();
        for (at, word) in self.pattern.iter().enumerate() {
            next[at] |= word.is_star() && self.counts[at];
            next[at + 1] |= if word.is_star() { next[at] } else { self.counts[at] && fits(word) };
        }
        self.counts = next;
    }

    fn is_done(&self) -> bool {
        self.counts.last() == Some(&true)
    }
}

fn is_option(word: &str) -> bool {
    word.len() > 1 && word.starts_with('-')
}

/// `--force=x` or `--forc` for `--force`, and `-fr` or `-r -f` for `-rf`.
fn has_variant(arguments: &[Word], option: &str) -> bool {
    let starts: Vec<String> =
        arguments.iter().map(Word::start).filter(|it| is_option(it)).collect();
    if option.starts_with("--") {
        let mut names = starts.iter().filter_map(|start| start.split('=').next());
        return names.any(|name| name.len() > 2 && option.starts_with(name));
    }
    let has =
        |letter| starts.iter().any(|start| !start.starts_with("--") && start.contains(letter));
    option.len() <= 4 && option.chars().skip(1).all(has)
}

fn is_surely(pattern: &Wild, word: &Word) -> bool {
    let Some(text) = word.path().filter(|_| !word.is_computed()) else { return false };
    match pattern.literal() {
        Some(literal) => !word.is_glob() && literal == text,
        // `build/*` must not reach `build/../src`, which `build/.*` does in an old bash.
        None => {
            let climbs =
                |part: &str| part == ".." || word.is_glob() && part.starts_with('.') && part != ".";
            pattern.matches(&text) && !text.split(['/', '=']).any(climbs)
        }
    }
}

pub fn is_harmless_setting(setting: &Word) -> bool {
    setting.assignment().is_some_and(|(name, value)| is_harmless(&name, &value))
}

pub fn is_harmless(name: &str, value: &Word) -> bool {
    HARMLESS.split_whitespace().any(|harmless| harmless == name)
        && value.literal().is_some_and(|value| !value.contains(['/', '$', '`']))
}

fn wild(word: &Word) -> Wild {
    let quoted_tilde = word.path().is_some_and(|path| path != word.text());
    let prefix = "./".chars().filter(|_| quoted_tilde).map(Some);
    let atoms = word.0.iter().filter(|atom| **atom != Atom::Quotes);
    prefix.chain(atoms.map(|atom| atom.character().filter(|_| *atom != Atom::Bare('*')))).collect()
}

/// Splits a pattern at spaces, with the shell's quotes and nothing else of its syntax.
fn split(pattern: &str) -> Result<Vec<Word>, Fault> {
    let (mut words, mut atoms, mut quote) = (Vec::new(), Vec::new(), None);
    let mut characters = pattern.chars();
    while let Some(character) = characters.next() {
        match (character, quote) {
            _ if quote == Some(character) => quote = None,
            ('\\', None | Some('"')) => atoms.extend(characters.next().map(Atom::Quoted)),
            (_, Some(_)) => atoms.push(Atom::Quoted(character)),
            ('\'' | '"', None) => {
                quote = Some(character);
                atoms.push(Atom::Quotes);
            }
            (' ', None) => words.push(Word(std::mem::take(&mut atoms))),
            (';' | '&' | '|' | '<' | '>' | '(' | ')' | '$' | '`', None) => {
                return Err((
                    format!("holds `{character}`, but a pattern is the words of one command"),
                    "write a rule for each command, `*` for what varies, and `write_file(PATH)` for a redirect",
                ));
            }
            _ => atoms.push(Atom::Bare(character)),
        }
    }
    words.push(Word(atoms));
    words.retain(|word| !word.0.is_empty());
    quote.map_or(Ok(words), |quote| Err((format!("has an unclosed `{quote}`"), "close the quote")))
}
