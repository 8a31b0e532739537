//! A transcript as Markdown, in which no content is read as markup.

use crate::transcript::Block;

pub fn render(blocks: &[Block]) -> String {
    let paragraphs = blocks.iter().map(|block| match block {
        Block::Title(text) => format!("# {}\n", escape(text)),
        Block::Heading(text) => format!("## {}\n", escape(text)),
        Block::Note(text) => format!("> {}\n", escape(text)),
        Block::Image { label, url } => format!("![{}]({url})\n", escape(label)),
        Block::Passage { label, body, .. } => {
            // Only a run of backticks as long as the fence can close it.
            let longest = body.split(|each| each != '`').map(str::len).max().unwrap_or(0);
            let fence = "`".repeat(longest.max(2) + 1);
            format!("**{}**\n\n{fence}text\n{body}\n{fence}\n", escape(label.trim_end()))
        }
    });
    paragraphs.collect::<Vec<_>>().join("\n")
}

/// For one line that begins with our own words. Dots and colons would make links of addresses.
fn escape(text: &str) -> String {
    let mut out = String::with_capacity(text.len());
    for (at, character) in text.char_indices() {
        let is_link = character == ':' && text[at..].starts_with("://")
            || character == '.' && text[..at].ends_with("www");
        if is_link || "\\`*_[]<>&~|#$@!".contains(character) {
            out.push('\\');
        }
        out.push(character);
    }
    out
}
