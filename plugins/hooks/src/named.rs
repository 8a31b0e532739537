//! Finds the files that a hook's command runs.

use harness_script::{Command, Script, Syntax, Word};

use crate::hook::Hook;

/// Their names, which a version may follow; the letters of options that take a value; and those of
/// options after which there is no script.
const INTERPRETERS: &[(&str, &str, &str)] = &[
    (". source sh bash dash ash ksh mksh zsh fish", "oO", "c"),
    ("python pypy", "WX", "cm"),
    ("node nodejs tsx ts-node zx", "rC", "ep"),
    ("ruby", "rICE", "e"),
    ("perl", "I", "eE"),
    ("php", "cdz", "r"),
    ("lua luajit Rscript julia elixir osascript", "l", "e"),
    ("pwsh", "y", "c"),
];
/// Programs that take a subcommand, and then a script or another program.
const RUNNERS: &str = "uv uvx pipx pipenv poetry pdm hatch rye pixi conda mamba micromamba mise \
    direnv nix npm npx pnpm yarn bun bunx deno go java dotnet swift";
const SUBCOMMANDS: &str = "run exec x dlx tool watch";
/// Runners' options that are known to take no value.
const FLAGS: &str = "-- -y --yes -q --quiet --no-install --no-sync --frozen --locked --offline";
/// Programs whose script follows `-f`.
const FILTERS: &str = "awk gawk mawk sed jq make just";
const EXTENSIONS: &str =
    "sh bash zsh fish ps1 py js mjs cjs ts mts cts rb pl php lua R jl exs go java swift";

#[derive(Clone, Copy, PartialEq)]
pub enum Role {
    /// Code, even if the file is not there yet.
    Script,
    /// Code if there is such a file. It may as well be a subcommand or an option's value.
    Possible,
    /// An argument for the script, which the hook itself may change.
    Argument,
}

#[derive(Default)]
pub struct Named {
    pub files: Vec<(String, Role)>,
    /// It also runs a file that only running it would reveal.
    pub is_incomplete: bool,
    /// Relative paths no longer start at the workspace.
    has_moved: bool,
    /// A script's own arguments count too. In the sandbox they are left for a formatter to change.
    takes_arguments: bool,
}

impl Named {
    pub fn by(hook: &Hook) -> Self {
        let script = Script::parse(&hook.script("sh"));
        // What doesn't parse may be for another shell.
        let is_incomplete = script.opacity().is_some() && script.syntax == Syntax::Whole;
        let mut named =
            Self { is_incomplete, takes_arguments: hook.entry.unsandboxed, ..Self::default() };
        for command in &script.commands {
            named.command(command, &script);
        }
        named
    }

    fn command(&mut self, command: &Command, script: &Script) {
        let (first, arguments) = (&command.words[0], command.arguments());
        if first.text().contains('/') || !first.is_literal() {
            self.add(first, Role::Script);
        }
        let program = command.program().unwrap_or_default();
        let moves = |word: &Word| {
            let text = word.text();
            let option = text.split('=').next().unwrap_or_default();
            among("--chdir --directory --cwd", option) || program == "env" && option == "-C"
        };
        self.has_moved |= among("cd pushd", &program) || arguments.iter().any(moves);
        if let Some((valued, inline)) = interpreter(first) {
            if !self.interpreted(arguments, valued, inline) {
                for input in script.redirects.iter().filter(|it| !it.writes) {
                    self.add(&input.target, Role::Script);
                }
            }
        } else if among(RUNNERS, &program) {
            self.run(arguments);
        } else if among(FILTERS, &program) {
            let names_file = |option: &str| {
                among("--file --from-file --makefile --justfile", option)
                    || !option.starts_with("--") && option.starts_with('-') && option.ends_with('f')
            };
            for pair in arguments.windows(2).filter(|pair| names_file(&pair[0].text())) {
                self.add(&pair[1], Role::Script);
            }
        }
    }

    /// Says whether the code is among `words`, and so not read from the input.
    fn interpreted(&mut self, words: &[Word], valued: &str, inline: &str) -> bool {
        let mut option = String::new();
        for (at, word) in words.iter().enumerate() {
            let text = word.text();
            if text.starts_with(['-', '+']) {
                self.attached(word, valued);
                let letters = text[1..].split(|it| valued.contains(it)).next().unwrap_or_default();
                let is_short = !text.starts_with("--") && text.len() <= 5;
                if among("--eval --print --command -Command", &text)
                    || is_short && letters.contains(|it| inline.contains(it)) && text != "-File"
                {
                    return true;
                }
                option = text;
                continue;
            }
            let before = std::mem::take(&mut option);
            let is_long = before.starts_with("--") && before != "--" && !before.contains('=');
            let is_loaded = among("--require --import --loader --rcfile --init-file", &before);
            let is_value = match is_long {
                true => is_loaded || !has_extension(&text),
                false => !before.starts_with("--") && before.ends_with(|it| valued.contains(it)),
            };
            self.add(word, if is_value { role_of(&text) } else { Role::Script });
            if !is_value {
                self.arguments(&words[at + 1..]);
                return true;
            }
        }
        false
    }

    fn run(&mut self, words: &[Word]) {
        // Here a dot is a folder.
        let interpreter = |word: &Word| interpreter(word).filter(|_| word.text() != ".");
        let mut follows_option = false;
        for (at, word) in words.iter().enumerate() {
            let text = word.text();
            if text.starts_with('-') {
                self.attached(word, "");
            } else if let Some((valued, inline)) = interpreter(word) {
                self.interpreted(&words[at + 1..], valued, inline);
            } else if !among(SUBCOMMANDS, &text) {
                self.add(word, role_of(&text));
                if has_extension(&text) {
                    return self.arguments(&words[at + 1..]);
                } else if !follows_option && !words[at..].iter().any(|it| interpreter(it).is_some())
                {
                    // Another program, such as a formatter, whose arguments are its own.
                    return;
                }
            }
            follows_option = text.starts_with('-') && !text.contains('=') && !among(FLAGS, &text);
        }
    }

    /// The value in `--require=./a.js` or `-r./a.rb`.
    fn attached(&mut self, option: &Word, valued: &str) {
        let text = option.text();
        let value = match text.strip_prefix("--") {
            Some(long) => long.split_once('='),
            None => text.split_once(|it| valued.contains(it)),
        };
        if let Some((_, value)) = value.filter(|(_, value)| !value.is_empty()) {
            self.is_incomplete |= !option.is_literal() && has_extension(value);
            self.files.push((value.into(), role_of(value)));
        }
    }

    fn arguments(&mut self, words: &[Word]) {
        for path in words.iter().filter_map(Word::path).filter(|_| self.takes_arguments) {
            let value = path.split_once('=').filter(|_| path.starts_with('-'));
            let path = value.map_or(&*path, |(_, value)| value);
            let role = if has_extension(path) { Role::Possible } else { Role::Argument };
            self.files.push((path.into(), role));
        }
    }

    fn add(&mut self, word: &Word, role: Role) {
        let path = word.path().filter(|_| !word.is_glob());
        let is_lost = |path: &String| self.has_moved && !path.starts_with(['/', '~']);
        self.is_incomplete |= path.as_ref().is_none_or(|it| role == Role::Script && is_lost(it));
        self.files.extend(path.filter(|path| !path.is_empty()).map(|path| (path, role)));
    }
}

/// Its two kinds of option, if `word` names one.
fn interpreter(word: &Word) -> Option<(&'static str, &'static str)> {
    let program = word.file_name()?;
    let name = program.trim_end_matches(|it: char| it.is_ascii_digit() || it == '.');
    let known = INTERPRETERS.iter().find(|it| among(it.0, name) || among(it.0, &program))?;
    Some((known.1, known.2))
}

fn role_of(word: &str) -> Role {
    if has_extension(word) { Role::Script } else { Role::Possible }
}

fn has_extension(word: &str) -> bool {
    word.rsplit_once('.').is_some_and(|(_, extension)| among(EXTENSIONS, extension))
}

fn among(list: &str, word: &str) -> bool {
    list.split_ascii_whitespace().any(|entry| entry == word)
}
