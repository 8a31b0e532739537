//! What well-known programs destroy or change.

use crate::options::has;
use crate::word::Word;
use crate::{Command, among, git};

impl Command {
    /// Whether its purpose is to delete files, or to discard work.
    pub fn deletes(&self) -> bool {
        let has_word =
            |is_it: fn(&str) -> bool| self.arguments().iter().any(|it| is_it(&it.text()));
        match &*self.program().unwrap_or_default() {
            "find" => has_word(|word| word == "-delete"),
            "rsync" => has_word(|word| word.starts_with("--del") || word.starts_with("--remove-s")),
            "tar" => has_word(|word| word == "--remove-files"),
            "git" => git::deletes(&self.words),
            name => among("rm rmdir unlink shred srm wipe rimraf trash trash-put", name),
        }
    }

    /// Whether its input may tell it what to do, so that the same words do something else next time.
    pub fn obeys_input(&self) -> bool {
        let program = self.program().unwrap_or_default();
        let program = program.trim_end_matches(|it: char| it.is_ascii_digit() || it == '.');
        let mut texts = self.arguments().iter().map(Word::text);
        self.has_document
            || among("at batch ed ex gdb mysql patch psql redis-cli sqlite ssh", program)
            || texts.clone().any(|text| among("- /dev/stdin", &text))
            || among("bun deno lua node perl php python R ruby tclsh", program)
                && texts.all(|text| text.starts_with('-'))
    }

    /// The arguments that may name a file which it changes or removes.
    pub fn changes(&self) -> &[Word] {
        let arguments = self.arguments();
        match &*self.program().unwrap_or_default() {
            "cp" | "ln" | "install" | "rsync" => &arguments[arguments.len().saturating_sub(1)..],
            "sed" | "perl" if has(arguments, Some('i'), "--in-place") => arguments,
            name if among("mv tee touch truncate chmod chown mkdir", name) => arguments,
            _ if self.deletes() => arguments,
            _ => &[],
        }
    }

    /// Whether a computed word could be the option by which it changes or removes its files.
    pub fn may_hide_changes(&self) -> bool {
        among("sed perl rsync tar", &self.program().unwrap_or_default())
            && self.arguments().iter().any(Word::may_hide_option)
    }

    /// Whether it starts its command in another folder.
    pub fn moves_away(&self) -> bool {
        let has = |letter, long| has(self.arguments(), letter, long);
        match &*self.program().unwrap_or_default() {
            "env" => has(Some('C'), "--chdir"),
            "sudo" => has(Some('D'), "--chdir"),
            "uv" | "poetry" => has(None, "--directory"),
            "find" => self.arguments().iter().any(|it| among("-execdir -okdir", &it.text())),
            name => name == "chroot",
        }
    }

    /// The arguments that may name a file whose content it reads.
    pub fn opens(&self) -> &[Word] {
        match among(
            "echo printf ls test [ find basename dirname",
            &self.program().unwrap_or_default(),
        ) {
            true => &[],
            false => self.arguments(),
        }
    }
}
