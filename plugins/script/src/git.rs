//! What git's command line means.

use crate::options::{Options, has};
use crate::word::Word;
use crate::{Doubt, among};

const GLOBAL: Options =
    Options { flags: "", valued: "-C -c --git-dir --work-tree --namespace --config-env" };

/// The subcommand, and its arguments.
fn split(words: &[Word]) -> Option<(&Word, &[Word])> {
    words[GLOBAL.skip(words, 1)..].split_first()
}

/// Options by which git runs a program of the caller's choice.
pub fn doubt(words: &[Word]) -> Option<(Doubt, String)> {
    let global = &words[1..GLOBAL.skip(words, 1)];
    if global.iter().any(|word| word.text().to_lowercase().contains("alias.")) {
        return Some((Doubt::Opaque, "it defines a git alias".into()));
    }
    let (name, arguments) = split(words)?;
    let name = name.text();
    let is_remote = among("push pull fetch clone ls-remote archive", &name);
    let letter = match &*name {
        "clone" => Some('u'),
        "rebase" => Some('x'),
        _ => None,
    };
    let names_one = ["--exec", "--receive-pack", "--upload-pack"]
        .iter()
        .any(|long| has(arguments, letter, long));
    ((is_remote || name == "rebase") && names_one)
        .then(|| (Doubt::Opaque, format!("`git {name}` is given a program to run")))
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
