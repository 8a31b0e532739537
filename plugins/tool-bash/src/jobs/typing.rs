//! What typing into a job claims, so that it is no way round the rules for commands.

use harness_script::{Script, Syntax};
use harness_sdk::prelude::*;
use harness_seams::claim::Claim;
use harness_seams::scope::{READABLE, SANDBOX, ScopeExt, WRITABLE};

pub const INTERRUPT: char = '\x03';
const END: char = '\x04';
/// ^C, ^D, ^Z and ^\. What each does to a line depends on the terminal's mode and on the program.
const SIGNALS: [char; 4] = [INTERRUPT, END, '\x1a', '\x1c'];
/// With more, the lines are judged as one script.
const MOST_LINES: usize = 200;
const LONGEST_INPUT: usize = 64 * 1024;

/// What has been typed into one job.
#[derive(Clone, Default)]
pub struct Typed {
    /// The line that has not been entered yet. It is judged again with what follows it.
    pending: String,
    /// What was pending at a ^C. A program that ignores the signal still has it on its line.
    interrupted: String,
    /// Entered lines that a shell would hold until their construct is closed.
    open: String,
    /// A shell has been started in the job by typing its name.
    has_shell: bool,
}

impl Typed {
    /// The claims of typing `keys` into the job that `started` began, and the state after it. The
    /// first claim's `given` is the whole text that was judged. It may block.
    pub fn with(&self, keys: &str, started: &Claim) -> Result<(Vec<Claim>, Self)> {
        let keys = keys.replace("\r\n", "\n").replace('\r', "\n");
        let mut after = self.clone();
        if keys.chars().all(|key| key == INTERRUPT) {
            after.interrupted += &std::mem::take(&mut after.pending);
            after.open.clear();
            return Ok((vec![nothing(started)], after));
        } else if self.pending.is_empty() && keys.chars().all(|key| SIGNALS.contains(&key)) {
            return Ok((vec![nothing(started)], after));
        } else if self.pending.len() + keys.len() > LONGEST_INPUT {
            let cause = format!("Nothing was typed: the limit is {LONGEST_INPUT} bytes.");
            return Err(Error::new(code::INVALID, cause).remedy("Put the text in a file."));
        }
        let all = format!("{}{keys}", self.pending);
        let (mut claims, mut given) = (after.judge(&all, started), without_signals(&all));
        if !self.interrupted.is_empty() {
            let line = all.split_inclusive('\n').next().unwrap_or_default();
            let kept = format!("{}{line}", self.interrupted);
            let more = self.clone().judge(&kept, started);
            claims.extend(more.into_iter().filter(|claim| claim != started));
            given = format!("{}\n{}", given.trim_end_matches('\n'), without_signals(&kept));
        }
        after.pending = unfinished(&all).into();
        if after.pending.len() < all.len() {
            after.interrupted.clear();
        }
        claims[0].given = given;
        Ok((claims, after))
    }

    /// Never empty.
    fn judge(&mut self, all: &str, started: &Claim) -> Vec<Claim> {
        let claim = |script: String| {
            let mut claim = started.clone();
            claim.target = script;
            claim
        };
        let text = without_signals(all);
        let is_edited = all.contains(|key: char| key.is_control() && key != '\n');
        let whole = claim(marked(&text, is_edited || text.lines().any(recalls)));
        if !started.confined {
            return vec![whole, started.clone()];
        } else if self.has_shell || Script::parse(&started.target).opacity().is_some() {
            return vec![whole];
        }
        match self.commands(&text).filter(|_| !is_edited && !self.has_shell) {
            Some(lines) => {
                [started.clone()].into_iter().chain(lines.into_iter().map(claim)).collect()
            }
            None => vec![whole, started.clone()],
        }
    }

    /// Another language is not for the rules to read, as with `python -c`. But the program may hand
    /// lines to a shell, so all that a shell would run counts. `None` if there is too much.
    fn commands(&mut self, text: &str) -> Option<Vec<String>> {
        let mut open = std::mem::take(&mut self.open);
        if text.lines().count() > MOST_LINES {
            return None;
        }
        let mut commands = Vec::new();
        let joined = text.replace("\\\n", "");
        let entered = joined.len() - unfinished(text).replace("\\\n", "").len();
        for line in joined[..entered].lines().filter(|line| !line.trim().is_empty()) {
            let alone = self.command(line, &mut commands);
            let is_continued = !open.is_empty();
            open.extend([line, "\n"]);
            let syntax = if is_continued { self.command(&open, &mut commands) } else { alone };
            if syntax != Syntax::Unfinished {
                open =
                    if alone == Syntax::Unfinished { format!("{line}\n") } else { String::new() };
            } else if open.lines().count() > MOST_LINES || open.len() > LONGEST_INPUT {
                commands.push(marked(&std::mem::take(&mut open), true));
            }
        }
        // A backslash joins nothing in a comment, or after another.
        let parted = text.lines().zip(text.lines().skip(1)).filter(|(it, _)| it.ends_with('\\'));
        for line in parted.map(|(_, line)| line).chain(joined[entered..].lines()) {
            self.command(line, &mut commands);
        }
        self.open = open;
        Some(commands)
    }

    /// Adds `source` to `commands` unless a shell would run none of it.
    fn command(&mut self, source: &str, commands: &mut Vec<String>) -> Syntax {
        let script = Script::parse(source);
        self.has_shell |= script.opacity().is_some_and(|it| it.ends_with("its input holds"));
        if script.syntax == Syntax::Whole && !is_expression(source) {
            commands.push(marked(source, recalls(source)));
        } else if source.split('(').next().is_some_and(recalls) {
            // History is expanded before the line is parsed.
            commands.push(marked(source, true));
        }
        script.syntax
    }
}

/// The claim of a call that only reads a job, or interrupts it.
pub fn nothing(started: &Claim) -> Claim {
    Claim::new(started.kind, "true").confined(started.confined)
}

/// The end of `keys` that no Enter has dealt with.
fn unfinished(keys: &str) -> &str {
    let ends_line = |(at, key): &(usize, char)| *key == '\n' && !keys[..*at].ends_with('\\');
    let rest = keys.char_indices().rfind(ends_line).map_or(keys, |(at, _)| &keys[at + 1..]);
    if rest.chars().all(|key| SIGNALS.contains(&key)) { "" } else { rest }
}

/// The likeliest reading of `keys`.
fn without_signals(keys: &str) -> String {
    keys.replace(END, "").replace(SIGNALS, "\n")
}

/// Whether a shell would put text from its history in `line`.
fn recalls(line: &str) -> bool {
    let mut after_bang = line.split('!').skip(1).map(|rest| rest.chars().next());
    line.trim_start().starts_with('^')
        || line.contains("!!")
        || after_bang.any(|next| next.is_some_and(|it| !" =(\"\n".contains(it)))
}

/// Control keys, completion and history make the line that runs another than the one typed.
fn marked(text: &str, is_edited: bool) -> String {
    if is_edited { format!("eval \"$EDITED_LINE\"\n{text}") } else { text.into() }
}

/// `6*7` or `row[0] = 1`: to a shell a pattern for a program, but only for one with such a digit.
fn is_expression(line: &str) -> bool {
    let first = line.split_whitespace().next().unwrap_or_default();
    let rest = first.trim_start_matches(|it: char| it.is_ascii_alphabetic() || "_.".contains(it));
    let is_number = |text: &str| text.starts_with(|it: char| it.is_ascii_digit());
    let is_index = rest.strip_prefix('[').is_some_and(|it| is_number(it.trim_start_matches('-')));
    (is_index || is_number(first) && first.contains('*'))
        && rest.chars().all(|it| it.is_ascii_digit() || "[]*+-.,:".contains(it))
        && !line.contains([';', '&', '|', '$', '`', '(', '<', '>', '\n'])
}

/// Whether a job that began in the scope `then` may do more than a command could `now`.
pub fn has_more_access(then: &Scope, now: &Scope, started: &Claim) -> bool {
    let grants =
        then.grants.iter().filter(|(key, _)| [READABLE, WRITABLE, SANDBOX].contains(&key.as_str()));
    let mut change = Scope::default();
    change.grants.extend(grants.map(|(key, held)| (key.clone(), held.clone())));
    let was_barred = |(key, all): (&String, &Vec<String>)| {
        all.iter().all(|entry| then.barred(key).contains(entry))
    };
    now.narrowed(change).is_err()
        || !now.bars.iter().all(was_barred)
        || started.beyond && !now.is_askable(started)
}

#[cfg(test)]
mod tests {
    use harness_seams::claim::Kind;
    use harness_seams::scope::{HIDDEN, Sandbox};

    use super::*;

    /// What the last of `inputs` claims.
    fn claims(command: &str, confined: bool, inputs: &[&str]) -> Vec<String> {
        let started = Claim::new(Kind::Command, command).confined(confined);
        let first = (Vec::new(), Typed::default());
        let last =
            inputs.iter().fold(first, |(_, typed), keys| typed.with(keys, &started).unwrap());
        assert!(last.0.iter().all(|claim| claim.confined == confined));
        last.0.into_iter().map(|claim| claim.target).collect()
    }

    #[test]
    fn a_shells_line_is_judged_whole_however_it_is_typed() {
        for inputs in [&["rm x\n"][..], &["ls\nr", "m", " x\r"], &["\x1a", "rm x\n"]] {
            assert_eq!(claims("bash", true, inputs), ["rm x\n"]);
        }
        assert_eq!(claims("bash", true, &["r\\\n", "m x\n"]), ["r\\\nm x\n"]);
        assert_eq!(claims("bash", true, &["rm", "\x03"]), ["true"]);
        assert_eq!(claims("bash", true, &["r", "\x03", "m x\n"]), ["m x\n", "rm x\n"]);
        assert_eq!(claims("bash", true, &["r", "\x03", "\n", "ls\n"]), ["ls\n"]);
    }

    fn is_opaque(claims: &[String]) -> bool {
        claims.iter().any(|claim| Script::parse(claim).opacity().is_some())
    }

    #[test]
    fn keys_that_change_a_line_make_it_opaque_in_every_job() {
        let singles = "rx\x7fm x\n|\x1b[A\n|r\t\n|!r\n|x !!\n|^echo^rm\n|!!:s(echo(rm(\n|\
                       echo \x1arm b\n|echo \x1crm d\n|echo '\x03   rm d #'\n|r\x04m x\n";
        let singles = singles.split('|').map(|keys| vec![keys]);
        for inputs in singles.chain([vec!["echo ", "\x1a"], vec!["echo \x03", "rm x\n"]]) {
            for (job, confined) in [("bash", true), ("python3", true), ("python3", false)] {
                assert!(is_opaque(&claims(job, confined, &inputs)), "{job} {inputs:?}");
            }
        }
    }

    #[test]
    fn only_a_syntax_error_is_left_out_in_an_unknown_program() {
        let opaque = ["rm c; eval \"$x\"\n", "alias ll='rm e'\n", "rm c; eval '('\n", "r[m] x\n"];
        for keys in opaque {
            assert!(is_opaque(&claims("script", true, &[keys])), "{keys}");
        }
        for inputs in [
            &["if true; then rm x\n", "fi\n"][..],
            &["rm x; echo '\n", "'\n"],
            &["{ rm x\n", "true\n", "}\n"],
            &["(rm x\n)\n"],
            &["rm x |\n", "cat\n"],
            &["rm x &&\n", "true\n"],
            &["for a in b; do rm x\n", "done\n"],
            &["# \\\nrm x\n"],
        ] {
            // The parser takes some unfinished lines for whole, and then they are judged early.
            let mut all = (1..=inputs.len()).flat_map(|end| claims("script", true, &inputs[..end]));
            assert!(all.any(|it| it.contains("rm x") && !it.starts_with('#')), "{inputs:?}");
        }
    }

    #[test]
    fn another_language_is_free_in_the_sandbox_and_not_outside() {
        assert_eq!(claims("python3", true, &["print(1)\nrm x\n"]), ["python3", "rm x"]);
        assert_eq!(claims("python3", false, &["print(1)\n"]), ["print(1)\n", "python3"]);
        assert_eq!(claims("nix-shell", true, &["bash\n", "$x\n"]), ["$x\n"]);
        let python = "import os\ndef f(x):\n    if x != 1:\n        return [x]\n    else:\n        \
                      pass\n\nfor a in b:\n    print('hi!')\n\n6*7\nrow[0] = 1\nrow[-1]\nd = {\n\
                      'a': 1,\n}\nmain()\nx = f(2)\nwhile True:\n    break\n\n[1, 2]\nexit()\n";
        let lines = Vec::from_iter(python.split_inclusive('\n'));
        for end in 1..=lines.len() {
            let claims = claims("python3", true, &lines[..end]);
            assert!(!is_opaque(&claims), "{claims:?}");
        }
    }

    #[test]
    fn a_job_has_more_access_once_the_scope_has_narrowed() {
        let then =
            Scope::default().grant(SANDBOX, Sandbox::Workspace.grant()).grant(WRITABLE, ["/w"]);
        let started = Claim::new(Kind::Command, "sh");
        assert!(!has_more_access(&then, &then, &started));
        assert!(has_more_access(&then, &then, &started.clone().beyond(true)));
        for now in [
            then.clone().grant(SANDBOX, Sandbox::ReadOnly.grant()),
            then.clone().grant(WRITABLE, ["/w/a"]),
            then.clone().bar(HIDDEN, ["/w/key"]),
        ] {
            assert!(has_more_access(&then, &now, &started));
            assert!(!has_more_access(&now, &then, &started));
        }
    }
}
