//! Scripts for a shell whose language is not bash's.

use crate::{Doubt, Script, among};

/// Those that have no syntax which bash lacks.
const KNOWN: &str = "bash rbash sh dash ash";
/// Bash's own syntax, in which another shell may see the start of a further command.
const BASHISMS: [&str; 7] = ["$'", "&>", "[[", "((", "$[", "|&", "=("];

/// A script for a shell whose language is unknown. What [`Script`] lists for it is a guess.
#[derive(Debug)]
pub struct Foreign {
    /// The shell's name.
    pub shell: String,
    /// It is one line of bare words, which any shell takes for a command and its arguments. What
    /// that command does is still unknown: it may be built in, or an alias.
    pub is_plain: bool,
}

impl Script {
    /// Notes that `source`, which this was parsed from, is for the shell at this path.
    #[must_use]
    pub fn run_by(mut self, shell: &str, source: &str) -> Self {
        let name = shell.rsplit('/').next().unwrap_or_default();
        if !among(KNOWN, name) {
            let is_plain = source.split(' ').all(is_bare) && !self.commands.is_empty();
            self.foreign = Some(Foreign { shell: name.into(), is_plain });
        } else if let Some(why) = misreading(name, source).filter(|_| self.opacity().is_none()) {
            self.doubt = Some((Doubt::Opaque, why));
        }
        self
    }
}

/// Why `shell` might run something in `source` that bash would not.
pub(crate) fn misreading(shell: &str, source: &str) -> Option<String> {
    // Arithmetic is the same in all, and a line may be joined in the middle of a mark.
    let source = source.replace("\\\n", "").replace("$((", "");
    let mark =
        BASHISMS.iter().find(|mark| !among("bash rbash", shell) && source.contains(**mark))?;
    Some(format!("`{shell}` may not read `{mark}` as bash does"))
}

fn is_bare(word: &str) -> bool {
    // PowerShell reads `-Path:x` as an option and its value, and `FileSystem::x` as the path `x`.
    let marks = if word.starts_with('-') { "_-" } else { "_-./" };
    word.chars().all(|it| it.is_ascii_alphanumeric() || marks.contains(it))
}
