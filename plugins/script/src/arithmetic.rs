//! Where bash evaluates data: a variable that holds `a[$(cmd)]` runs `cmd` when used as a number.

use crate::Doubt;
use crate::walk::{Step, Walker};
use crate::word::{Atom, Word};

impl Walker {
    pub fn arithmetic(&mut self, expression: &str) -> Step {
        // Bash reads `((a); (b))` as subshells.
        if closing(expression, b'(', b')').is_some() {
            return Err("a `((` may be arithmetic or commands".into());
        }
        let is_constant = |it: char| it.is_ascii_digit() || " \t+-*/%()<>=!&|^~?:,".contains(it);
        if !expression.chars().all(is_constant) {
            let word = self.document_body(expression)?;
            let is_odd = |atom: &Atom| atom.character().is_some_and(|it| "\n'\\".contains(it));
            if word.0.iter().any(is_odd) {
                return Err("its arithmetic has quotes or line breaks".into());
            }
            self.evaluated(&word);
        }
        Ok(())
    }

    /// Notes that bash will take `word` for an expression, or for a variable's name.
    pub fn evaluated(&mut self, word: &Word) {
        let doubt = if holds_code(word) { Doubt::Opaque } else { Doubt::Evaluates };
        self.doubt(doubt, format!("bash evaluates `{}`, which could run a command", word.text()));
    }
}

/// Whether its own characters spell a substitution.
pub fn holds_code(word: &Word) -> bool {
    let text: String = word.0.iter().filter_map(Atom::character).collect();
    text.contains("$(") || text.contains('`')
}

/// The place of the first `close` that has no `open` before it.
pub fn closing(text: &str, open: u8, close: u8) -> Option<usize> {
    let mut depth = 0_isize;
    text.bytes().position(|byte| {
        depth += isize::from(byte == open) - isize::from(byte == close);
        depth < 0
    })
}
