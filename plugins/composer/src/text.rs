//! Text in which a long paste is a single character.

use std::ops::Range;
use std::sync::Arc;

/// Stands for a paste. As a control character it is always a grapheme of its own.
pub const TOKEN: char = '\0';

pub fn with_unix_line_ends(text: &str) -> String {
    text.replace("\r\n", "\n").replace('\r', "\n")
}

struct Paste {
    text: String,
    label: String,
}

#[derive(Clone, Default)]
pub struct Text {
    shown: String,
    /// One for each token, in order.
    pastes: Vec<Arc<Paste>>,
}

impl Text {
    pub fn new(text: &str) -> Self {
        Self { shown: with_unix_line_ends(text).replace(TOKEN, "\u{fffd}"), pastes: Vec::new() }
    }

    /// All of `text` as one token.
    pub fn folded(text: &str) -> Self {
        let text = Self::new(text).shown;
        let label = match text.lines().count() {
            ..2 => format!("[pasted {} characters]", text.chars().count()),
            lines => format!("[pasted {lines} lines]"),
        };
        Self { shown: TOKEN.into(), pastes: vec![Arc::new(Paste { text, label })] }
    }

    /// With a token for each paste.
    pub fn shown(&self) -> &str {
        &self.shown
    }

    pub fn expanded(&self) -> String {
        let pastes = self.pastes.iter().map(|paste| paste.text.as_str()).chain([""]);
        self.shown.split(TOKEN).zip(pastes).flat_map(<[&str; 2]>::from).collect()
    }

    /// What to show for the token at `offset`.
    pub fn label(&self, offset: usize) -> &str {
        &self.pastes[self.tokens(0..offset)].label
    }

    /// Puts `new` in place of `range`, and returns what was there.
    pub fn splice(&mut self, range: Range<usize>, new: &Self) -> Self {
        let first = self.tokens(0..range.start);
        let tokens = first..first + self.tokens(range.clone());
        let pastes = self.pastes.splice(tokens, new.pastes.iter().cloned()).collect();
        let old = Self { shown: self.shown[range.clone()].into(), pastes };
        self.shown.replace_range(range, &new.shown);
        old
    }

    fn tokens(&self, range: Range<usize>) -> usize {
        if self.pastes.is_empty() { 0 } else { self.shown[range].matches(TOKEN).count() }
    }
}
