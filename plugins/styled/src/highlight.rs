//! Colours code with the terminal's own palette.

use std::sync::LazyLock;
use std::time::{Duration, Instant};

use syntect::parsing::{ParseState, Scope, ScopeStack, SyntaxReference, SyntaxSet};

use crate::line::{Line, Style};
use crate::verbatim::{odd_spaces_revealed, verbatim};

/// A longer line is probably data, and some grammars are quadratic.
const MAX_LINE_BYTES: usize = 1000;
/// What one block may cost before the rest of it is left plain.
const PATIENCE: Duration = Duration::from_secs(2);

/// The first match wins.
const THEME: [(&str, Style); 24] = [
    ("comment", Style::DIM),
    ("constant.character.escape", Style::CYAN),
    ("constant", Style::YELLOW),
    ("entity.name.section", Style::BOLD),
    ("entity.name.function", Style::BLUE),
    ("entity.name.tag", Style::BLUE),
    ("entity.name", Style::CYAN),
    ("entity.other", Style::CYAN),
    ("keyword.operator.word", Style::MAGENTA),
    ("keyword.operator", Style::PLAIN),
    ("keyword", Style::MAGENTA),
    ("markup.bold", Style::BOLD),
    ("markup.deleted", Style::RED),
    ("markup.heading", Style::BOLD),
    ("markup.inserted", Style::GREEN),
    ("meta.diff", Style::CYAN),
    ("meta.interpolation", Style::PLAIN),
    ("storage", Style::MAGENTA),
    ("string", Style::GREEN),
    ("support.function", Style::BLUE),
    ("support.macro", Style::BLUE),
    ("support", Style::CYAN),
    ("variable.function", Style::BLUE),
    ("variable.language", Style::MAGENTA),
];

static SYNTAXES: LazyLock<SyntaxSet> = LazyLock::new(two_face::syntax::extra_newlines);
static STYLES: LazyLock<Vec<(Scope, Style)>> = LazyLock::new(|| {
    THEME.iter().filter_map(|&(scope, style)| Some((Scope::new(scope).ok()?, style))).collect()
});

/// `text` highlighted and unwrapped, hiding nothing. `language` is a name, an extension or a
/// file's path; if it is unknown, the text is left plain.
pub fn code(text: &str, language: &str) -> Vec<Line> {
    let mut highlighter = Highlighter::new(language);
    text.split_terminator('\n').map(|line| highlighter.line(&odd_spaces_revealed(line))).collect()
}

/// Takes the lines of one block in order.
#[derive(Clone)]
pub(crate) struct Highlighter {
    parser: Option<ParseState>,
    scopes: ScopeStack,
    spent: Duration,
}

impl Highlighter {
    pub fn new(language: &str) -> Self {
        let parser = syntax(language).map(ParseState::new);
        Self { parser, scopes: ScopeStack::new(), spent: Duration::ZERO }
    }

    pub fn line(&mut self, text: &str) -> Line {
        if text.len() <= MAX_LINE_BYTES && self.parser.is_some() {
            let start = Instant::now();
            let line = self.parse(text);
            self.spent += start.elapsed();
            if line.is_none() || self.spent > PATIENCE {
                *self = Self::new("");
            }
            if let Some(line) = line {
                return line;
            }
        }
        verbatim([(text, Style::PLAIN)])
    }

    fn parse(&mut self, text: &str) -> Option<Line> {
        let changes = self.parser.as_mut()?.parse_line(&format!("{text}\n"), &SYNTAXES).ok()?;
        let (mut pieces, mut start) = (Vec::new(), 0);
        for (at, change) in changes {
            let end = at.clamp(start, text.len());
            if end > start {
                pieces.push((text.get(start..end)?, self.style()));
            }
            start = end;
            self.scopes.apply(&change).ok()?;
        }
        pieces.push((text.get(start..)?, self.style()));
        Some(verbatim(pieces))
    }

    fn style(&self) -> Style {
        let themed = |scope: &Scope| STYLES.iter().find(|(prefix, _)| prefix.is_prefix_of(*scope));
        let innermost = self.scopes.as_slice().iter().rev().find_map(themed);
        innermost.map_or(Style::PLAIN, |(_, style)| *style)
    }
}

fn syntax(language: &str) -> Option<&'static SyntaxReference> {
    let word = language.trim().split([' ', ',', ':', '{']).next()?.to_ascii_lowercase();
    let name = match word.rsplit('/').next()? {
        "" | "text" | "txt" | "plain" | "plaintext" | "console" | "output" => return None,
        "shell" | "zsh" => "bash",
        "csharp" => "cs",
        "golang" => "go",
        "jsonc" | "json5" | "jsonl" => "json",
        "jsx" => "tsx",
        "python3" => "py",
        name => name,
    };
    let by_extension = || SYNTAXES.find_syntax_by_extension(name.rsplit_once('.')?.1);
    SYNTAXES.find_syntax_by_token(name).or_else(by_extension)
}
