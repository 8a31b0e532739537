//! The commands that are known to change nothing and to start nothing.
//!
//! Every option is listed, so an unknown one is never read-only. Those that write (`sort -o`), run
//! a program (`rg --pre`), take file names from a file (`wc --files0-from`) or follow links out of
//! a folder (`grep -R`) are left out on purpose.

use crate::options::Options;
use crate::word::Word;
use crate::{Command, among};

/// What a read-only command looks at.
#[derive(Debug, Default)]
pub struct Reading {
    /// Files and folders. Each may be a glob.
    pub paths: Vec<Word>,
    /// It reads all that is below them too.
    pub recursive: bool,
    /// It is git, which is read-only only if the repository's config names no program.
    pub is_git: bool,
}

#[derive(Clone, Copy, PartialEq)]
enum Operands {
    Text,
    Files,
    /// A second file would be written.
    OneFile,
    /// Files, or else the current folder.
    Places,
    /// A pattern, unless `-e` gives it, and then files.
    Search,
}

/// They do the same harmless thing whatever their arguments are.
const INERT: &str =
    ": true false echo printf pwd exit sleep seq basename dirname tr which whoami id uname nproc";

const PROGRAMS: &[(&str, Operands, &str, &str)] = &[
    ("cat", Operands::Files, "-A -b -e -E -n -s -t -T -v", ""),
    ("head", Operands::Files, "-0 -q -v", "-n -c --lines --bytes"),
    ("tail", Operands::Files, "-0 -q -v", "-n -c --lines --bytes"),
    ("wc", Operands::Files, "-c -l -m -w -L --lines --words --bytes", ""),
    ("nl", Operands::Files, "", "-b -w -v"),
    ("tac", Operands::Files, "", ""),
    ("cmp", Operands::Files, "-s -l", ""),
    ("comm", Operands::Files, "-0", ""),
    ("cut", Operands::Files, "-s", "-b -c -d -f"),
    ("od", Operands::Files, "-b -c -x", "-A -t -N -j"),
    ("sort", Operands::Files, "-b -f -g -h -n -r -s -u -V", "-k -t"),
    ("uniq", Operands::OneFile, "-c -d -i -u", ""),
    ("stat", Operands::Files, "", "-c --format"),
    ("md5sum sha1sum sha256sum sha512sum cksum", Operands::Files, "", ""),
    ("ls", Operands::Places, "-0 -a -A -d -F -h -i -l -n -p -r -R -s -S -t --all --color", ""),
    ("du", Operands::Places, "-a -c -h -k -m -s", "-d --max-depth"),
    ("date", Operands::Text, "-u -R", ""),
    (
        "grep egrep fgrep",
        Operands::Search,
        "-0 -a -c -E -F -h -H -i -I -l -L -n -o -P -q -r -s -v -w -x --color --line-number \
         --ignore-case --recursive",
        "-A -B -C -e -m --include --exclude --exclude-dir",
    ),
    (
        "rg",
        Operands::Search,
        "-c -F -H -i -l -n -N -o -P -q -s -S -u -U -v -w -x --files --files-with-matches --hidden \
         --no-heading --no-ignore --line-number --ignore-case --fixed-strings --count",
        "-A -B -C -e -g -m -t -T --glob --type --max-count --context --color",
    ),
];

const GIT: Options = Options {
    flags: "-0 -a -b -p -r -s -u -v -w --all --abbrev-ref --branch --cached --check --color --date \
        --decorate --follow --format --graph --name-only --name-status --no-color --no-merges \
        --numstat --oneline --porcelain --pretty --reverse --short --shortstat --show-current \
        --show-toplevel --staged --stat",
    valued: "-n -L --author --grep --max-count --since --until",
};

impl Command {
    /// What it reads, if it is known to do nothing else. The commands that it starts are apart.
    pub fn reading(&self) -> Option<Reading> {
        // With a folder in its name, it could be anything.
        let (program, arguments) = (self.words[0].literal()?, self.arguments());
        let texts = || arguments.iter().map(Word::literal).collect::<Option<Vec<String>>>();
        let first = arguments.first().and_then(Word::literal).unwrap_or_default();
        let nothing = |is_so: bool| is_so.then(Reading::default);
        match &*program {
            name if among(INERT, name) => nothing(true),
            "set" => nothing(
                texts()?
                    .iter()
                    .all(|it| among("-e -u -x -o -eu -ex -eo -eux -euo -euxo pipefail", it)),
            ),
            "timeout" => nothing(first.starts_with(|it: char| it.is_ascii_digit())),
            "command" => nothing(!first.is_empty() && (first == "-v" || !first.starts_with('-'))),
            "nice" | "time" => nothing(!first.is_empty() && !first.starts_with('-')),
            // Alone, it prints the environment.
            "env" => nothing(
                !first.starts_with('-') && arguments.iter().any(|it| !it.text().contains('=')),
            ),
            "bash" => nothing(
                first == "-c"
                    && arguments.len() == 2
                    && !arguments[1].text().starts_with(['-', '+']),
            ),
            "test" | "[" => {
                let paths = arguments.iter().filter(|word| !word.text().starts_with('-'));
                Some(Reading { paths: paths.cloned().collect(), ..Reading::default() })
            }
            "sed" => sed(arguments),
            "find" => find(arguments),
            "git" => git(arguments),
            name => listed(name, arguments),
        }
    }
}

fn listed(program: &str, arguments: &[Word]) -> Option<Reading> {
    let &(_, kind, flags, valued) = PROGRAMS.iter().find(|(names, ..)| among(names, program))?;
    let (names, mut operands) = Options { flags, valued }.split(arguments)?;
    let has = |list| names.iter().any(|name| among(list, name));
    let recursive = match kind {
        Operands::Search => program == "rg" || has("-r --recursive"),
        _ => program == "du" || has("-R"),
    };
    match kind {
        Operands::Text => {
            let is_format = |word: &&Word| word.literal().is_some_and(|it| it.starts_with('+'));
            return operands.iter().all(is_format).then(Reading::default);
        }
        Operands::OneFile if operands.len() > 1 || operands.iter().any(|it| it.is_glob()) => {
            return None;
        }
        Operands::Search if !has("-e --files") && !operands.is_empty() => {
            operands.remove(0).literal()?;
        }
        _ => {}
    }
    let mut paths: Vec<Word> = operands.into_iter().cloned().collect();
    if paths.is_empty() && (recursive || kind == Operands::Places) {
        paths.push(Word::of("."));
    }
    Some(Reading { paths, recursive, is_git: false })
}

/// Only `sed -n 10,20p`: its other commands can write files and run programs.
fn sed(arguments: &[Word]) -> Option<Reading> {
    let (_, operands) = Options { flags: "-n", valued: "" }.split(arguments)?;
    let (script, files) = operands.split_first()?;
    let is_range = |range: &str| range.chars().all(|it| it.is_ascii_digit() || ",$".contains(it));
    let prints = script.literal()?.split(';').all(|it| it.strip_suffix('p').is_some_and(is_range));
    prints
        .then(|| Reading { paths: files.iter().copied().cloned().collect(), ..Reading::default() })
}

fn find(arguments: &[Word]) -> Option<Reading> {
    let is_path = |word: &&Word| !word.text().starts_with(['-', '(', '!']);
    let mut paths: Vec<Word> = arguments.iter().take_while(is_path).cloned().collect();
    let mut tests = arguments[paths.len()..].iter();
    while let Some(test) = tests.next() {
        let test = test.literal()?;
        if among(
            "-name -iname -path -ipath -regex -type -size -mtime -mmin -maxdepth -mindepth",
            &test,
        ) {
            tests.next()?.literal()?;
        } else if !among("( ) ! -not -a -and -o -or -empty -prune -print -print0", &test) {
            return None;
        }
    }
    if paths.is_empty() {
        paths.push(Word::of("."));
    }
    Some(Reading { paths, recursive: true, is_git: false })
}

fn git(arguments: &[Word]) -> Option<Reading> {
    let skipped = usize::from(arguments.first()?.literal()? == "--no-pager");
    let (name, arguments) = arguments[skipped..].split_first()?;
    let (name, (_, operands)) = (name.literal()?, GIT.split(arguments)?);
    let only_lists =
        arguments.iter().all(|it| among("-a -r -v -vv --all --show-current", &it.text()));
    let is_known = among("status diff log show blame ls-files rev-parse", &name)
        || name == "branch" && only_lists;
    // `git diff` compares any two files, so revisions are checked as if they were paths.
    let paths = operands.into_iter().cloned().chain([Word::of(".")]).collect();
    is_known.then_some(Reading { paths, recursive: true, is_git: true })
}
