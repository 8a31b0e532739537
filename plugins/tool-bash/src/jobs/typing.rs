//! What typing into a job claims, so that it is no way round the rules for commands.

use harness_script::Script;
use harness_sdk::prelude::*;
use harness_seams::claim::Claim;
use harness_seams::scope::{READABLE, SANDBOX, ScopeExt, WRITABLE};

pub const INTERRUPT: char = '\x03';
/// ^C, ^D, ^Z and ^\ put nothing in a line.
const SIGNALS: [char; 4] = [INTERRUPT, '\x04', '\x1a', '\x1c'];
/// With more, the lines are judged as one script.
const MOST_LINES: usize = 200;
const LONGEST_INPUT: usize = 64 * 1024;

/// What has been typed into one job.
#[derive(Clone, Default)]
pub struct Typed {
    /// The line that has not been entered yet. It is judged again with what follows it.
    pending: String,
    /// A shell has been started in the job by typing its name.
    has_shell: bool,
}

impl Typed {
    /// The claims of typing `keys` into the job that `started` began, and the state after it. It
    /// may block.
    pub fn with(&self, keys: &str, started: &Claim) -> Result<(Vec<Claim>, Self)> {
        let keys = keys.replace("\r\n", "\n").replace('\r', "\n");
        if self.pending.len() + keys.len() > LONGEST_INPUT && keys != "\x03" {
            let cause = format!("Nothing was typed: the limit is {LONGEST_INPUT} bytes.");
            return Err(Error::new(code::INVALID, cause).remedy("Put the text in a file."));
        }
        let claim = |script: &str| {
            let mut claim = started.clone();
            claim.target = script.into();
            claim
        };
        let all = format!("{}{keys}", self.pending);
        let mut after = Self { pending: unfinished(&all).into(), has_shell: self.has_shell };
        let text = all.replace(INTERRUPT, "\n").replace(SIGNALS, "");
        if keys.chars().all(|key| key == INTERRUPT) || text.is_empty() {
            return Ok((vec![nothing(started)], after));
        }
        let whole = claim(&as_shell_reads(&text));
        if !started.confined {
            return Ok((vec![whole, started.clone()], after));
        }
        if self.has_shell || Script::parse(&started.target).opacity().is_some() {
            return Ok((vec![whole], after));
        }
        // Another language is not for the rules to read, as with `python -c`. But the program may
        // hand lines to a shell, so each one that could be a command counts as one.
        let joined = text.replace("\\\n", "");
        let lines = Vec::from_iter(joined.lines().filter(|line| !line.trim().is_empty()));
        if lines.len() > MOST_LINES {
            return Ok((vec![whole, started.clone()], after));
        }
        let mut claims = vec![started.clone()];
        for line in lines {
            match Script::parse(line).opacity() {
                None => claims.push(claim(line)),
                Some(why) if why.ends_with("whatever its input holds") => {
                    after.has_shell = true;
                    return Ok((vec![whole, started.clone()], after));
                }
                Some(_) => {}
            }
        }
        Ok((claims, after))
    }
}

/// The claim of a call that only reads a job, or interrupts it.
pub fn nothing(started: &Claim) -> Claim {
    Claim::new(started.kind, "true").confined(started.confined)
}

/// The end of `keys` that no Enter or ^C has dealt with.
fn unfinished(keys: &str) -> &str {
    let ends_line = |(at, key): &(usize, char)| {
        *key == INTERRUPT || *key == '\n' && !keys[..*at].ends_with('\\')
    };
    let rest = keys.char_indices().rfind(ends_line).map_or(keys, |(at, _)| &keys[at + 1..]);
    if rest.chars().all(|key| SIGNALS.contains(&key)) { "" } else { rest }
}

/// Editing keys, completion and history make the line that runs another than the one typed.
fn as_shell_reads(text: &str) -> String {
    let recalls = |line: &str| {
        let mut after_bang = line.split('!').skip(1).map(|rest| rest.chars().next());
        line.trim_start().starts_with('^')
            || line.contains("!!")
            || after_bang.any(|next| next.is_some_and(|it| !" =(\"".contains(it)))
    };
    let is_edited = text.contains(|key: char| key.is_control() && key != '\n');
    match is_edited || text.lines().any(recalls) {
        true => format!("eval \"$EDITED_LINE\"\n{text}"),
        false => text.into(),
    }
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
        for inputs in [&["rm x\n"][..], &["ls\nr", "m", " x\r"], &["r\x04", "m x\n"]] {
            assert_eq!(claims("bash", true, inputs), ["rm x\n"]);
        }
        assert_eq!(claims("bash", true, &["r\\\n", "m x\n"]), ["r\\\nm x\n"]);
        assert_eq!(claims("bash", true, &["rm", "\x03"]), ["true"]);
        assert_eq!(claims("bash", true, &["e", "\x03", "rm x\n"]), ["rm x\n"]);
        for keys in ["rx\x7fm x\n", "\x1b[A\n", "r\t\n", "!r\n", "x !!\n", "^echo^rm\n"] {
            assert!(Script::parse(&claims("bash", true, &[keys])[0]).opacity().is_some());
        }
    }

    #[test]
    fn another_language_is_free_in_the_sandbox_and_not_outside() {
        assert_eq!(claims("python3", true, &["print(1)\nrm x\n"]), ["python3", "rm x"]);
        assert_eq!(claims("python3", false, &["print(1)\n"]), ["print(1)\n", "python3"]);
        assert_eq!(claims("nix-shell", true, &["bash\n", "$x\n"]), ["$x\n"]);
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
