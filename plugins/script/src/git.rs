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

const UNLISTED: Options = Options { flags: "", valued: "" };
const VIEWING: Options = Options {
    flags: "-0 -p -w --all --cached --follow --graph --name-only --name-status --numstat --oneline \
        --staged --stat",
    valued: "-n -G -S --author --grep --max-count --since --until",
};
const COMMITTING: Options = Options {
    flags: "-a -n -q -s -v --all --allow-empty --amend --no-edit --no-gpg-sign --no-verify --quiet \
        --signoff",
    valued: "-m -F --author --date --file --fixup --message --trailer",
};

/// Subcommands, their everyday options, and those by which they run a program, or read or write a
/// file, of the caller's choice.
const POWERS: &[(&str, Options, &str)] = &[
    ("push pull fetch ls-remote", TRANSFER, "--exec --receive-pack --upload-pack"),
    ("clone", UNLISTED, "-c -u --config --separate-git-dir --template --upload-pack"),
    ("rebase", UNLISTED, "-x --exec"),
    ("archive", UNLISTED, "-o --add-file --exec --output --remote"),
    ("format-patch bugreport diagnose", UNLISTED, "-o --output --output-directory"),
    ("log show diff", VIEWING, "--no-index --output"),
    (
        "diff-files diff-index diff-tree range-diff reflog rev-list shortlog stash whatchanged",
        UNLISTED,
        "--output",
    ),
    ("difftool", UNLISTED, "-x --extcmd --no-index --output"),
    (
        "blame annotate",
        Options { flags: "-w", valued: "-L" },
        "-S --contents --ignore-revs-file --output",
    ),
    (
        "grep",
        Options { flags: "-i -l -n -w -E -F", valued: "-e" },
        "-f -O --no-index --open-files-in-pager",
    ),
    ("add", Options { flags: "-A -f -u --all", valued: "" }, "--pathspec-from-file"),
    ("commit", COMMITTING, "-F -t --file --pathspec-from-file --template"),
];

/// Why git may run a program, or read or write a file, of the caller's choice.
pub fn doubt(words: &[Word]) -> Option<(Doubt, String)> {
    let end = GLOBAL.skip(words, 1);
    if words[1..end].iter().any(|word| word.text().to_lowercase().contains("alias.")) {
        return Some((Doubt::Opaque, "it defines a git alias".into()));
    }
    let sets_any = |pair: &[Word]| {
        among("-c --config-env", &pair[0].text()) && !pair[1].start().contains('=')
            || pair[1].start().starts_with("--config-env=") && !pair[1].is_literal()
    };
    let head = words.get(..=end).unwrap_or(words);
    if GLOBAL.possible(&head[1..]).is_none()
        || head.windows(2).any(|pair| !pair[1].is_literal() && sets_any(pair))
        || words.get(end).is_some_and(|name| !name.is_literal())
    {
        return Some((Doubt::Steers, "what `git` is to do is computed".into()));
    }
    let (name, arguments) = split(words)?;
    let name = name.text();
    let (_, options, powers) = POWERS.iter().find(|(names, ..)| among(names, &name))?;
    let is_power = |(option, next): &(String, Option<&Word>)| {
        let abbreviates = |power: &str| option.len() > 2 && power.starts_with(option);
        let reads_input = among("-F --file", option)
            && next.is_some_and(|it| it.text() == "-")
            && !arguments.iter().any(has_attached_file);
        !reads_input && powers.split(' ').any(|power| power == option || abbreviates(power))
    };
    let why = match options.possible(arguments).map(|given| given.into_iter().find(is_power)) {
        None => "has a computed word, which could be any option".into(),
        Some(Some((option, _))) => format!("is given a file or a program by `{option}`"),
        Some(None) if name == "diff" && may_compare_outside(arguments) => {
            "may compare files outside the repository".into()
        }
        Some(None) => return None,
    };
    Some((Doubt::Steers, format!("`git {name}` {why}")))
}

/// `-Fpath` or `--file=path`.
fn has_attached_file(word: &Word) -> bool {
    let start = word.start();
    let is_bare = word.is_literal() && COMMITTING.read(&start).takes_next;
    let is_file = |name: &String| among("-F --file", name);
    start.starts_with('-') && !is_bare && COMMITTING.read(&start).names.iter().any(is_file)
}

/// Given two paths of which one is outside the repository, `git diff` implies `--no-index`.
fn may_compare_outside(arguments: &[Word]) -> bool {
    let is_option = |word: &&Word| word.start().starts_with('-') && word.text() != "-";
    let options = arguments.iter().take_while(is_option).take_while(|it| it.text() != "--").count();
    let paths = match &arguments[options..] {
        [dashes, paths @ ..] if dashes.text() == "--" => paths,
        paths => paths,
    };
    let may_leave = |word: &Word| {
        let text = word.text();
        let climbs = |part: &str| part == ".." || word.is_glob() && part.starts_with('.');
        word.is_computed() || text.starts_with(['/', '~']) || text.split('/').any(climbs)
    };
    let may_be_two = paths.len() == 2 || paths.iter().any(|it| it.splits() || it.is_glob());
    may_be_two && paths.iter().any(may_leave)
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

    /// For git with options that may choose its repository or config: the index of the subcommand.
    pub fn git_steering(&self) -> Option<usize> {
        let end = GLOBAL.skip(&self.words, 1);
        let steers = |word: &Word| !among("-P --no-pager --no-optional-locks", &word.text());
        (self.program()? == "git" && self.words[1..end].iter().any(steers)).then_some(end)
    }

    /// For `git checkout NAME`, which discards changes if that is a file and no branch: the name,
    /// and the folders that `-C` enters first.
    pub fn git_checkout(&self) -> Option<(&Word, Vec<&Word>)> {
        let (name, arguments) = split(&self.words)?;
        if self.program()? != "git" || name.text() != "checkout" {
            return None;
        }
        let [operand] = checked_out(arguments)[..] else { return None };
        let global = self.words[..GLOBAL.skip(&self.words, 1)].windows(2);
        Some((operand, global.filter(|it| it[0].text() == "-C").map(|it| &it[1]).collect()))
    }
}

/// The operands of `git checkout`, unless it makes a branch.
fn checked_out(arguments: &[Word]) -> Vec<&Word> {
    let has = |letter, long| has(arguments, letter, long);
    if has(Some('b'), "--orphan") || has(Some('B'), "") {
        return Vec::new();
    }
    let is_value = |at: usize| at > 0 && arguments[at - 1].text() == "--conflict";
    let operands = arguments.iter().enumerate().filter(|(at, _)| !is_value(*at));
    operands.map(|(_, word)| word).filter(|word| !word.start().starts_with('-')).collect()
}

/// Whether `git checkout` is surely given paths.
fn checks_out_paths(arguments: &[Word]) -> bool {
    let is_no_revision = |word: &Word| {
        let start = word.start();
        word.is_glob()
            || start.starts_with(['.', '/', ':', '~'])
            || start.contains(['*', '?', '['])
            || word.end().ends_with('/')
    };
    let operands = checked_out(arguments);
    operands.len() > 1
        || operands.into_iter().any(is_no_revision)
        || has(arguments, Some('p'), "--patch")
        || ["--ours", "--theirs", "--pathspec-from-file"].iter().any(|it| has(arguments, None, it))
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
        "checkout" => forces || has_word("--") || checks_out_paths(arguments),
        "switch" => forces || has(None, "--discard-changes"),
        "restore" => !has(Some('S'), "--staged") || has(Some('W'), "--worktree"),
        "stash" => arguments.first().is_some_and(|word| among("drop clear", &word.text())),
        "branch" => has(Some('D'), "") || forces && has(Some('d'), "--delete"),
        "worktree" => has_word("remove") && forces,
        "submodule" => has_word("deinit update") && forces,
        "read-tree" => has(Some('u'), "") && has(None, "--reset"),
        "checkout-index" => forces,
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
