//! A transcript for a terminal. Content is indented, so that it can't pass for a label.

use crate::transcript::{Block, Voice};

const DETAIL_LINES: usize = 12;
const DETAIL_CHARACTERS: usize = 1200;

/// Unless it `is_full`, long prompts, calls and results are cut short.
pub fn render(blocks: &[Block], is_full: bool) -> String {
    let mut out = String::new();
    for block in blocks {
        match block {
            Block::Title(text) => out += &format!("{text}\n"),
            Block::Heading(text) => out += &format!("\n== {text} ==\n"),
            Block::Note(text) | Block::Image { label: text, .. } => out += &format!("[{text}]\n"),
            Block::Passage { voice, label, body } => {
                let shown = if is_full || *voice != Voice::Detail { body } else { start(body) };
                out += &format!("{label}:\n");
                out.extend(shown.lines().flat_map(|line| ["    ", line, "\n"]));
                if shown.len() < body.len() {
                    let more = body.len() - shown.len();
                    out += &format!("[{more} more bytes; `--full` shows them]\n");
                }
            }
        }
    }
    out
}

fn start(body: &str) -> &str {
    let end = body.char_indices().nth(DETAIL_CHARACTERS).map_or(body.len(), |(at, _)| at);
    &body[..body[..end].match_indices('\n').nth(DETAIL_LINES - 1).map_or(end, |(at, _)| at)]
}
