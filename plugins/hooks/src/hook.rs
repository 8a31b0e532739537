//! One hook, and the calls that it is for.

use std::fmt;
use std::path::Path;

use globset::{GlobBuilder, GlobMatcher};
use harness_sdk::prelude::*;
use harness_seams::claim::Kind;
use harness_seams::scope::ScopeExt;
use harness_seams::shell::is_powershell;
use harness_seams::tools::{FOREIGN_PREFIX, ToolUse};

use crate::config::{Command, Config, Entry};
use crate::named::Named;

/// In a command that is a list, the argument that stands for the call's file.
pub const FILE_WORD: &str = "{file}";
/// The variable that holds the same.
pub const FILE_VARIABLE: &str = "HOOK_FILE";
/// The tool that reads the output of commands which `bash` started.
pub const JOB: &str = "job";
const MAX_SHOWN_BYTES: usize = 60;

#[derive(Clone, Copy, PartialEq)]
pub enum Moment {
    Before,
    After,
    TurnEnd,
}

pub struct Hook {
    pub moment: Moment,
    pub entry: Entry,
    pub tools: Vec<GlobMatcher>,
    files: Vec<GlobMatcher>,
}

impl Hook {
    pub fn all(config: &Config) -> Result<Vec<Self>> {
        let lists = [
            (Moment::Before, "before_tool", &config.before_tool),
            (Moment::After, "after_tool", &config.after_tool),
            (Moment::TurnEnd, "turn_end", &config.turn_end),
        ];
        let hooks = lists.into_iter().flat_map(|(moment, key, entries)| {
            (1..).zip(entries).map(move |(number, entry)| {
                let place =
                    format!("entry {number} of `{key}`, whose file `harness config show` names");
                Self::new(moment, entry.clone()).map_err(|error| error.at(place))
            })
        });
        hooks.collect()
    }

    fn new(moment: Moment, entry: Entry) -> Result<Self> {
        let anchored = |glob: &String| match glob.trim_end_matches('/') {
            name if name.contains('/') => name.strip_prefix("./").unwrap_or(name).to_owned(),
            name => format!("**/{name}"),
        };
        let tools = entry.tools.iter().map(|glob| matcher(glob)).collect::<Result<_>>()?;
        let files =
            entry.files.iter().map(|glob| matcher(&anchored(glob))).collect::<Result<_>>()?;
        let hook = Self { moment, entry, tools, files };
        match hook.fault() {
            Some((cause, remedy)) => Err(Error::config(cause).remedy(remedy)),
            None => Ok(hook),
        }
    }

    fn fault(&self) -> Option<(&str, &str)> {
        let Entry { command, withhold, max_retries, tools, .. } = &self.entry;
        let is_at_end = self.moment == Moment::TurnEnd;
        Some(match command {
            _ if self.text().trim().is_empty() => {
                ("a hook's `command` is empty", "give the program to run")
            }
            Command::Line(line) if line.replace("${file}", "").contains(FILE_WORD) => (
                "`{file}` works only in a `command` that is a list",
                "write \"$HOOK_FILE\" in a line",
            ),
            Command::List(words)
                if words.iter().any(|it| it != FILE_WORD && it.contains(FILE_WORD)) =>
            {
                ("`{file}` must be a whole argument", "use a line, with \"$HOOK_FILE\"")
            }
            Command::List(words) if words[0] == FILE_WORD => {
                ("`{file}` can't be the program", "put a program before it")
            }
            _ if is_at_end && self.takes_file() => {
                ("a turn's end has no `{file}`", "move the hook to `after_tool`")
            }
            _ if tools.iter().any(|name| name.contains(['|', '(', ' '])) => (
                "`tools` takes only names, and `*`",
                "write a list, such as [\"edit_file\", \"write_file\"]",
            ),
            _ if *withhold && self.moment != Moment::After => {
                ("`withhold` is only for `after_tool`", "remove it")
            }
            _ if max_retries.is_some() && !is_at_end => {
                ("`max_retries` is only for `turn_end`", "remove it")
            }
            _ if self.entry.unsandboxed
                && self.entry.protect.is_none()
                && Named::by(self).is_incomplete =>
            {
                (
                    "the script of an `unsandboxed` hook is computed, so it can't be protected",
                    "write its path from the workspace or from `~`, or list its files in `protect`",
                )
            }
            _ => return None,
        })
    }

    pub fn names(&self, tool: &str, full_name: &str) -> bool {
        let has = |tool: &str| self.tools.iter().any(|glob| glob.is_match(tool));
        let has_in_full = |name: &str| has(name) || has(&format!("{FOREIGN_PREFIX}{name}"));
        self.tools.is_empty()
            || has(tool)
            || !full_name.is_empty()
                && [full_name, full_name.trim_start_matches('_')].into_iter().any(has_in_full)
            || self.moment == Moment::After && tool == JOB && has("bash")
    }

    pub fn matches(&self, cx: &Context, call: &ToolUse) -> bool {
        if !self.names(&call.name, &call.full_name)
            || self.takes_file() && files(call).next().is_none()
        {
            return false;
        }
        self.files.is_empty() || {
            let scope = cx.scope();
            let workspace = scope.workspace().unwrap_or("/");
            files(call).map(Path::new).any(|path| {
                // A pattern that matches a folder covers what is in it.
                let relative = path.strip_prefix(workspace).unwrap_or(path);
                self.files.iter().any(|glob| match glob.glob().glob().starts_with('/') {
                    true => path.ancestors().any(|it| glob.is_match(it)),
                    false => relative.ancestors().any(|it| glob.is_match(it)),
                })
            })
        }
    }

    pub fn timeout_s(&self) -> u64 {
        self.entry.timeout_s.unwrap_or(if self.moment == Moment::TurnEnd { 600 } else { 60 })
    }

    fn takes_file(&self) -> bool {
        matches!(&self.entry.command, Command::List(words) if words.iter().any(|it| it == FILE_WORD))
    }

    fn text(&self) -> String {
        match &self.entry.command {
            Command::Line(line) => line.clone(),
            Command::List(words) => words.join(" "),
        }
    }

    /// The script for `shell`. Nothing of a call is ever part of it.
    pub fn script(&self, shell: &str) -> String {
        let words = match &self.entry.command {
            Command::Line(line) => return line.clone(),
            Command::List(words) => words,
        };
        let is_powershell = is_powershell(shell);
        let quoted = words.iter().map(|word| match (word == FILE_WORD, is_powershell) {
            (true, true) => format!("$env:{FILE_VARIABLE}"),
            (true, false) => format!("\"${FILE_VARIABLE}\""),
            (false, true) => format!("'{}'", word.replace('\'', "''")),
            (false, false) => format!("'{}'", word.replace('\'', r"'\''")),
        });
        format!("{}{}", if is_powershell { "& " } else { "" }, Vec::from_iter(quoted).join(" "))
    }
}

/// By its first two words: the model reads this, and later ones may hold a password.
impl fmt::Display for Hook {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        let text = self.text();
        let words = text.split_whitespace().skip_while(|word| word.contains('='));
        let words = words.take(2).take_while(|word| !word.contains(['=', ':']));
        let start = Vec::from_iter(words).join(" ");
        let start = &start[..start.floor_char_boundary(MAX_SHOWN_BYTES)];
        write!(out, "the hook `{start}{}`", if start == text.trim() { "" } else { " …" })
    }
}

/// The real paths that a call names.
pub fn files(call: &ToolUse) -> impl Iterator<Item = &str> {
    let paths = call.claims.iter().filter(|claim| matches!(claim.kind, Kind::Read | Kind::Write));
    paths.map(|claim| claim.target.as_str())
}

fn matcher(glob: &str) -> Result<GlobMatcher> {
    match GlobBuilder::new(glob).literal_separator(true).build() {
        Ok(glob) => Ok(glob.compile_matcher()),
        Err(error) => Err(Error::config(format!("`{glob}` is not a pattern: {}", error.kind()))
            .remedy("use `*`, `**`, `?`, `[a-z]` and `{a,b}`")),
    }
}
