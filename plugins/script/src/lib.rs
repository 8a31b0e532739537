//! Says what a bash script would run, read and write, without running it.
//!
//! Whatever is not certain is reported as a [`Doubt`], so a caller can fail closed.

mod arithmetic;
mod braces;
mod effects;
mod expansions;
mod foreign;
mod git;
mod grammar;
mod options;
mod read_only;
mod walk;
mod word;
mod wrappers;

use std::sync::mpsc;
use std::time::{Duration, Instant};

pub use foreign::Foreign;
pub use read_only::Reading;
pub use word::{Atom, Word, quote};

/// The longest script that is analysed. Linux takes no longer argument.
pub const MAX_BYTES: usize = 128 << 10;
const PATIENCE: Duration = Duration::from_secs(3);

/// All that a script may do, on any path through it.
#[derive(Debug, Default)]
pub struct Script {
    /// Every simple command, however deep. One that another starts comes after that one.
    pub commands: Vec<Command>,
    /// Every redirect to or from a file.
    pub redirects: Vec<Redirect>,
    /// The shell variables that it sets, each with its value.
    pub variables: Vec<(String, Word)>,
    /// Whether it defines a function.
    pub has_functions: bool,
    /// The gravest reason why these lists may be incomplete, in words for a person.
    pub doubt: Option<(Doubt, String)>,
    /// Set by [`Script::run_by`], if the script is in another language.
    pub foreign: Option<Foreign>,
    /// Whether a shell would begin to run it. Code that it hands on, as to `eval`, doesn't count.
    pub syntax: Syntax,
}

/// What a shell makes of a script's text.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Syntax {
    /// No error is known.
    #[default]
    Whole,
    /// Further lines may complete it.
    Unfinished,
    /// It has a syntax error, whatever follows.
    Wrong,
}

/// Why a script may do more than it shows, mildest first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Doubt {
    /// An argument may make a program run another, or open a file of the caller's choice.
    Steers,
    /// An ordinary construct, such as `$((n + 1))` or `find $x`, in which a crafted value could run
    /// a command.
    Evaluates,
    /// It runs something that only running it would reveal, or it could not be parsed.
    Opaque,
}

/// One program and its arguments.
#[derive(Clone, Debug)]
pub struct Command {
    /// The `NAME=value` words before it.
    pub environment: Vec<Word>,
    /// The program, and then its arguments. Never empty.
    pub words: Vec<Word>,
    /// The command that starts it, as `sudo` or `bash -c` would.
    pub via: Option<Via>,
    /// It is in a loop or a function, so its place in the list says nothing of when it runs.
    pub repeats: bool,
    /// It reads a here-document or a here-string.
    pub has_document: bool,
}

/// Where one command stands within another.
#[derive(Clone, Copy, Debug)]
pub struct Via {
    /// The other's index in [`Script::commands`].
    pub command: usize,
    /// The index of the other's word that names this one.
    pub word: usize,
}

/// A file that the shell itself opens.
#[derive(Clone, Debug)]
pub struct Redirect {
    /// Its path.
    pub target: Word,
    /// It may be created or changed.
    pub writes: bool,
}

impl Script {
    /// Analyses `source`. What is too long, too deep or too slow to parse is [`Doubt::Opaque`].
    pub fn parse(source: &str) -> Self {
        if source.len() > MAX_BYTES {
            return Self::opaque(format!("it is longer than {} KiB", MAX_BYTES >> 10));
        }
        // The parser recurses, so it gets a thread with a stack to suit the input.
        let thread = std::thread::Builder::new().stack_size(grammar::stack_for(source));
        let (sender, receiver) = mpsc::channel();
        let (source, deadline) = (source.to_owned(), Instant::now() + PATIENCE);
        drop(thread.spawn(move || drop(sender.send(walk::analyse(&source, deadline)))));
        receiver.recv_timeout(PATIENCE).unwrap_or_else(|_| Self::opaque("it is too complex".into()))
    }

    /// Why it is [`Doubt::Opaque`], if it is.
    pub fn opacity(&self) -> Option<&str> {
        self.doubt.as_ref().filter(|(doubt, _)| *doubt == Doubt::Opaque).map(|(_, why)| &**why)
    }

    fn opaque(why: String) -> Self {
        Self { doubt: Some((Doubt::Opaque, why)), ..Self::default() }
    }
}

impl Command {
    /// The program's name without its folder, unless that is computed.
    pub fn program(&self) -> Option<String> {
        self.words[0].file_name()
    }

    /// The words after the program.
    pub fn arguments(&self) -> &[Word] {
        &self.words[1..]
    }
}

impl std::fmt::Display for Command {
    fn fmt(&self, out: &mut std::fmt::Formatter) -> std::fmt::Result {
        let words = self.environment.iter().chain(&self.words).map(Word::to_string);
        out.write_str(&words.collect::<Vec<_>>().join(" "))
    }
}

/// Whether `word` is one of the words of `list`.
fn among(list: &str, word: &str) -> bool {
    list.split_ascii_whitespace().any(|entry| entry == word)
}
