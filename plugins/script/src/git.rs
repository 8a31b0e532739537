//! What git's command line means.

use crate::options::{Options, has};
use crate::word::Word;
use crate::{Command, Doubt, among};

const GLOBAL: Options =
    Options { flags: "", valued: "-C -c --git-dir --work-tree --namespace --config-env" };

/// The subcommand, and its arguments.
fn split(words: &[Word]) -> Option<(&Word, &[Word])> {
    words[GLOBAL.skip(words, 1)..].split_first()
}

/// Options by which git runs a program, or writes a file, of the caller's choice.
pub fn doubt(words: &[Word]) -> Option<(Doubt, String)> {
    let global = &words[1..GLOBAL.skip(words, 1)];
    if global.iter().any(|word| word.text().to_lowercase().contains("alias.")) {
        return Some((Doubt::Opaque, "it defines a git alias".into()));
    }
    let (name, arguments) = split(words)?;
    let name = name.text();
    let is_remote = among("push pull fetch clone ls-remote archive", &name);
    let is_viewer = among("log show diff", &name);
    let letter = match &*name {
        "clone" => Some('u'),
        "rebase" => Some('x'),
        _ => None,
    };
    let programs = ["--exec", "--receive-pack", "--upload-pack"];
    let why = if is_viewer && has(arguments, None, "--output") {
        "is given a file to write"
    } else if (is_remote || name == "rebase")
        && programs.iter().any(|it| has(arguments, letter, it))
    {
        "is given a program to run"
    } else if (is_remote || is_viewer)
        && arguments.iter().take_while(|it| it.text() != "--").any(Word::may_hide_option)
    {
        "has a computed word, which could be any option"
    } else {
        return None;
    };
    Some((Doubt::Evaluates, format!("`git {name}` {why}")))
}

/// The options of `push`, `pull` and `fetch` that have no say in where they go.
const TRANSFER: Options = Options {
    flags: "-d -f -n -p -q -t -u -v --all --atomic --autostash --delete --dry-run --ff-only \
        --follow-tags --force --force-with-lease --no-edit --no-rebase --no-tags --no-verify --prune \
        --quiet --rebase --set-upstream --tags --unshallow --verbose",
    valued: "-o --depth --push-option",
};

impl Command {
    /// For `git push`, `pull` or `fetch`: the index of the word that names the other repository,
    /// or one past the last if that is unclear. `None` if it is the configured one.
    pub fn git_remote(&self) -> Option<usize> {
        let (name, arguments) =
            split(&self.words).filter(|_| self.program().as_deref() == Some("git"))?;
        if !among("push pull fetch", &name.text()) {
            return None;
        }
        match TRANSFER.split(arguments) {
            Some((_, operands)) => {
                let remote = operands.first()?;
                self.words.iter().position(|word| std::ptr::eq(word, *remote))
            }
            None => Some(self.words.len()),
        }
    }
}

/// Whether it throws away files, or work that is not committed.
pub fn deletes(words: &[Word]) -> bool {
    let Some((name, arguments)) = split(words) else { return false };
    let has = |letter, long| has(arguments, letter, long);
    let has_word = |list| arguments.iter().any(|word| among(list, &word.text()));
    let forces = has(Some('f'), "--force");
    match &*name.text() {
        "clean" => !has(None, "--dry-run") && !arguments.iter().any(is_dry_run),
        "rm" => !has(None, "--cached"),
        "reset" => has(None, "--hard"),
        "checkout" => forces || has_word("-- ."),
        "switch" => forces || has(None, "--discard-changes"),
        "restore" => !has(Some('S'), "--staged") || has(Some('W'), "--worktree"),
        "stash" => arguments.first().is_some_and(|word| among("drop clear", &word.text())),
        "branch" => has(Some('D'), "") || forces && has(Some('d'), "--delete"),
        "worktree" => has_word("remove") && forces,
        "reflog" => has_word("expire delete"),
        "prune" => true,
        _ => false,
    }
}

/// In `-en` the `n` is a pattern to exclude.
fn is_dry_run(word: &Word) -> bool {
    let text = word.text();
    text.starts_with('-') && text.contains('n') && text[1..].chars().all(|it| "ndfxXq".contains(it))
}
