//! Commands that start other commands, or that set variables.

use crate::arithmetic::holds_code;
use crate::foreign::misreading;
use crate::options::{self, Options};
use crate::walk::{Step, Walker};
use crate::word::{Word, is_name};
use crate::{Command, Doubt, Via, among, git};

/// The words that start another program, the options that take a value, and how many operands
/// come before that program.
const WRAPPERS: &[(&str, &str, usize)] = &[
    // What the parser leaves of `time -- make`.
    ("--", "", 0),
    ("builtin", "", 0),
    ("busybox", "", 0),
    ("caffeinate", "-t -w", 0),
    ("chroot", "--userspec --groups", 1),
    ("chrt", "", 1),
    ("command", "", 0),
    ("doas", "-u -C", 0),
    ("env", "-u -C -a --unset --chdir --argv0", 0),
    ("exec", "-a", 0),
    ("fakeroot", "", 0),
    ("flock", "-w -E --timeout --conflict-exit-code", 1),
    ("ionice", "-c -n --class --classdata", 0),
    ("nice", "-n --adjustment", 0),
    ("nohup", "", 0),
    ("npx", "-p --package", 0),
    ("parallel", "-j -n -N --jobs", 0),
    ("setsid", "", 0),
    ("stdbuf", "-i -o -e --input --output --error", 0),
    ("strace", "-e -o -p -s -E -P -u", 0),
    ("sudo", "-u -g -h -p -C -D -R -T -U -r -t --user --group --host --prompt --chdir", 0),
    ("taskset", "", 1),
    ("time", "-f -o --format --output", 0),
    ("timeout", "-k -s --kill-after --signal", 1),
    ("unbuffer", "", 0),
    ("unshare", "", 0),
    (
        "xargs",
        "-a -d -E -I -L -n -P -s --arg-file --delimiter --max-args --max-procs --max-chars",
        0,
    ),
    ("bundle exec", "", 0),
    ("npm exec", "-p --package", 0),
    ("pnpm exec", "", 0),
    ("poetry run", "", 0),
    ("uv run", "-p --python --with --project --directory --group --extra --package", 0),
];
const SHELLS: &str = "bash sh dash ash zsh ksh mksh rbash";

impl Walker {
    /// Visits what `command`, which is the last one recorded, would start.
    pub fn started_by(&mut self, command: &Command, input: Option<&Word>) -> Step {
        let (words, index) = (&command.words[..], self.script.commands.len() - 1);
        let via = |word| Via { command: index, word };
        let Some(program) = command.program() else {
            if words[0].variable().is_none() {
                self.doubt(Doubt::Opaque, format!("the program `{}` is computed", words[0]));
            }
            return Ok(());
        };
        let has_option = |letter, long| options::has(command.arguments(), Some(letter), long);
        match program.as_str() {
            name if among(SHELLS, name) => self.shell(words, input, index),
            "eval" => {
                let at = 1 + usize::from(words.get(1).is_some_and(|word| word.text() == "--"));
                self.code(&words[at..], via(words.len() - 1))
            }
            "watch" => {
                let at = Options { flags: "", valued: "-n --interval" }.skip(words, 1);
                self.code(&words[at..], via(words.len() - 1))
            }
            "trap" => {
                let at = Options { flags: "", valued: "" }.skip(words, 1);
                let code = words.get(at..=at).filter(|_| at + 1 < words.len());
                self.code(code.unwrap_or_default(), via(at))
            }
            "alias" => {
                self.doubt(Doubt::Opaque, "it defines an alias");
                Ok(())
            }
            "su" | "script" | "flock" if has_option('c', "--command") => {
                let at = words
                    .iter()
                    .position(|it| options::has(std::slice::from_ref(it), Some('c'), "--command"));
                let at = at.map_or(0, |at| at + 1);
                self.code(words.get(at..=at).unwrap_or_default(), via(at))
            }
            "su" | "script" => {
                self.vet_options(Options { flags: "", valued: "" }, words);
                Ok(())
            }
            "find" => self.actions(words, "-exec -execdir -ok -okdir", index),
            "fd" | "fdfind" => self.actions(words, "-x -X --exec --exec-batch", index),
            "git" => {
                if let Some((doubt, why)) = git::doubt(words) {
                    self.doubt(doubt, why);
                }
                Ok(())
            }
            "command" if words.get(1).is_some_and(|it| among("-v -V", &it.text())) => Ok(()),
            _ => {
                self.builtin(&program, command.arguments());
                self.wrapped(&program, words, input, index)
            }
        }
    }

    fn wrapped(
        &mut self,
        program: &str,
        words: &[Word],
        input: Option<&Word>,
        index: usize,
    ) -> Step {
        let two = format!("{program} {}", words.get(1).map(Word::text).unwrap_or_default());
        let wrapper = WRAPPERS.iter().find(|(name, ..)| *name == program || *name == two);
        let Some(&(name, valued, operands)) = wrapper else {
            let may_wrap =
                WRAPPERS.iter().any(|it| it.0.split_once(' ').unzip().0 == Some(program));
            if may_wrap && words.get(1).is_some_and(|word| !word.is_literal()) {
                self.doubt(Doubt::Steers, format!("what `{program}` is to do is computed"));
            }
            return Ok(());
        };
        let options = Options { flags: "", valued };
        let first = options.skip(words, name.split(' ').count());
        self.vet_options(options, words.get(..first + operands).unwrap_or(words));
        let own = &words[..first];
        if program == "env" && options::has(own, Some('S'), "--split-string") {
            self.doubt(Doubt::Opaque, "`env -S` splits a command of its own");
        }
        let rest = words.get(first + operands..).unwrap_or_default();
        let is_setting = |word: &&Word| word.start().contains('=') || word.text() == "-";
        let settings = match among("env sudo --", program) {
            true => rest.iter().take_while(is_setting).count(),
            false => 0,
        };
        let (environment, mut inner) = (rest[..settings].to_vec(), rest[settings..].to_vec());
        if inner.is_empty() {
            return Ok(());
        }
        let at = words.len() - inner.len();
        if words[1..at].iter().any(|word| word.splits() || word.is_glob()) {
            self.doubt(Doubt::Evaluates, format!("the options of `{program}` are computed"));
        }
        if among("xargs parallel", program) {
            let slot = placeholder(own);
            inner = inner.iter().map(|word| filled(word, &slot)).collect();
            inner.push(Word::unknown("…", true));
        }
        self.place.via = Some(Via { command: index, word: at });
        self.command(environment, inner, input)
    }

    /// `words` are a program and what it may take for options.
    fn vet_options(&mut self, options: Options, words: &[Word]) {
        if options.possible(&words[1..]).is_none() {
            self.doubt(Doubt::Steers, format!("the options of `{}` are computed", words[0]));
        }
    }

    fn shell(&mut self, words: &[Word], input: Option<&Word>, index: usize) -> Step {
        let options = Options { flags: "", valued: "-o -O --rcfile --init-file" };
        let mut at = options.skip(words, 1);
        while let Some(word) = words.get(at).filter(|word| word.start().starts_with('+')) {
            at = options.skip(words, at + 1 + usize::from(word.text().ends_with(['o', 'O'])));
        }
        at += usize::from(words.get(at).is_some_and(|word| word.text() == "-"));
        self.vet_options(options, words.get(..=at).unwrap_or(words));
        let has = |letter| options::has(&words[1..at], Some(letter), "");
        let via = Via { command: index, word: at };
        let name = words[0].text();
        let code = words.get(at).filter(|_| has('c')).or(input).map(Word::text).unwrap_or_default();
        if let Some(why) = misreading(name.rsplit('/').next().unwrap_or_default(), &code) {
            self.doubt(Doubt::Opaque, why);
        }
        match (words.get(at), input) {
            (Some(code), _) if has('c') => self.code(std::slice::from_ref(code), via),
            (Some(file), _) if !has('s') && !is_stream(file) => Ok(()),
            (_, Some(input)) => {
                self.code(std::slice::from_ref(input), Via { word: usize::MAX, ..via })
            }
            _ if words[1..].iter().any(|word| among("--version --help -n", &word.text())) => Ok(()),
            _ => {
                self.doubt(Doubt::Opaque, format!("`{}` runs whatever its input holds", words[0]));
                Ok(())
            }
        }
    }

    /// Visits the script that `words` spell together.
    fn code(&mut self, words: &[Word], via: Via) -> Step {
        let source = words.iter().map(Word::text).collect::<Vec<_>>().join(" ");
        (self.place.via, self.place.repeats) = (Some(via), true);
        if !words.iter().all(Word::is_literal) {
            self.doubt(Doubt::Opaque, format!("it runs `{source}`, which is computed"));
        }
        self.source(&source)
    }

    /// The commands of `find -exec … ;` and the like.
    fn actions(&mut self, words: &[Word], starters: &str, index: usize) -> Step {
        let mut at = 1;
        while let Some(word) = words.get(at) {
            if word.may_hide_option() {
                self.doubt(
                    Doubt::Evaluates,
                    format!("`{word}` could be any option of `{}`", words[0]),
                );
            }
            at += 1;
            if among(starters, &word.text()) {
                let is_end = |end: &usize| match &*words[*end].text() {
                    "+" => words[end - 1].text() == "{}",
                    text => text == ";",
                };
                let end = (at..words.len()).find(is_end).unwrap_or(words.len());
                let inner: Vec<_> = words[at..end].iter().map(|word| filled(word, "{}")).collect();
                if !inner.is_empty() {
                    self.place.via = Some(Via { command: index, word: at });
                    self.command(Vec::new(), inner, None)?;
                }
                at = end;
            }
        }
        Ok(())
    }

    /// Builtins that set variables, or take a variable's name, in which a subscript is evaluated.
    fn builtin(&mut self, program: &str, arguments: &[Word]) {
        let could_be = |word: &Word, text: &str| match word.literal() {
            Some(literal) => literal.starts_with(text),
            None => word.splits() || text.starts_with(&word.start()),
        };
        match program {
            "export" | "declare" | "typeset" | "local" | "readonly" => {
                for word in arguments {
                    match word.assignment() {
                        Some(_) => self.assign(word),
                        None if word.literal().is_some_and(|name| is_name(&name)) => {}
                        None => self.evaluated(word),
                    }
                }
            }
            "read" | "mapfile" | "readarray" | "getopts" | "unset" | "let" | "wait" => {
                for word in arguments {
                    match word.literal().filter(|_| program != "let") {
                        Some(name) if is_name(&name) => {
                            self.script.variables.push((name, Word::unknown("…", true)));
                        }
                        Some(text) if among("-r -s -t", &text) || text.is_empty() => {}
                        _ => self.evaluated(word),
                    }
                }
            }
            "printf" => {
                let sets = |format: &Word| {
                    let text = format.text();
                    let mut formats = text.split('%').skip(1);
                    let is_modifier =
                        |it: char| it.is_ascii_digit() || "#'-+ .*hjlLtz".contains(it);
                    !format.is_literal()
                        || text.starts_with('-')
                        || formats.any(|it| it.trim_start_matches(is_modifier).starts_with('n'))
                };
                if arguments.first().is_some_and(sets) {
                    arguments.iter().for_each(|word| self.evaluated(word));
                }
            }
            "test" | "[" => {
                let may_name = |pair: &[Word]| {
                    could_be(&pair[0], "-v") && pair[1].literal().is_none_or(|it| it.contains('['))
                };
                let odd = arguments.windows(2).find(|pair| may_name(pair)).map(|pair| &pair[1]);
                if let Some(word) = odd.or(arguments.iter().find(|it| it.splits() || it.is_glob()))
                {
                    self.evaluated(word);
                }
            }
            "source" | "." if arguments.first().is_some_and(is_stream) => {
                self.doubt(Doubt::Opaque, format!("`{program}` runs whatever its input holds"));
            }
            "hash" | "enable" | "compgen" | "fc" if arguments.len() > 1 => {
                self.doubt(Doubt::Opaque, format!("`{program}` can run a program by another name"));
            }
            _ => {}
        }
    }

    /// Tries each value that the script gives to a variable which it runs, as in `cc=gcc; $cc x.c`.
    /// The variable may have others, so the command stays in the list with an unknown program.
    pub fn follow_variables(&mut self) -> Step {
        let variables = self.script.variables.clone();
        let evaluates = self.script.doubt.as_ref().is_some_and(|(it, _)| *it >= Doubt::Evaluates);
        if evaluates && variables.iter().any(|(_, value)| holds_code(value)) {
            return Err("it evaluates variables, and one of them holds a command".into());
        }
        let mut index = 0;
        while let Some(command) = self.script.commands.get(index).cloned() {
            let name = command.words[0].variable();
            if name.is_some_and(|name| name == "_" || name.starts_with("BASH_") || name == "REPLY")
            {
                return Err(format!("the program `{}` is computed", command.words[0]));
            }
            for (_, value) in variables.iter().filter(|(other, _)| Some(&**other) == name) {
                let start: Vec<Word> = match value.literal() {
                    Some(text) => text.split_whitespace().map(Word::of).collect(),
                    None if value.file_name().is_some() => vec![value.clone()],
                    None => return Err(format!("the program `{}` is computed", command.words[0])),
                };
                let words = [&start, command.arguments()].concat();
                self.place.via = Some(Via { command: index, word: usize::MAX });
                if !words.is_empty() {
                    self.command(Vec::new(), words, None)?;
                }
            }
            index += 1;
        }
        Ok(())
    }
}

fn is_stream(file: &Word) -> bool {
    file.text() == "-"
        || ["<(", "/dev/", "/proc/"].iter().any(|start| file.text().starts_with(start))
}

/// What `xargs -I` replaces.
fn placeholder(options: &[Word]) -> String {
    let texts: Vec<String> = options.iter().map(Word::text).collect();
    let named = texts.iter().enumerate().find_map(|(at, text)| match text.split_once('I') {
        Some((flags, "")) if flags.starts_with('-') => texts.get(at + 1).map(String::as_str),
        Some((flags, slot)) if flags.starts_with('-') => Some(slot),
        _ => {
            text.strip_prefix("--replace=").or(text.strip_prefix("-i")).filter(|it| !it.is_empty())
        }
    });
    named.unwrap_or("{}").into()
}

fn filled(word: &Word, slot: &str) -> Word {
    let text = word.text();
    if text.contains(slot) { Word::unknown(&text, false) } else { word.clone() }
}
