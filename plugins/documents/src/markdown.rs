//! Markdown: each outermost block as it was written, and each item of an outermost list.

use harness_seams::documents::Block;
use pulldown_cmark::{Event, Options, Parser, Tag, TagEnd};

pub fn read(text: &str) -> Vec<Block> {
    let options = Options::ENABLE_TABLES
        | Options::ENABLE_YAML_STYLE_METADATA_BLOCKS
        | Options::ENABLE_HEADING_ATTRIBUTES;
    let (mut blocks, mut depth) = (Vec::<Block>::new(), 0);
    let (mut line, mut counted) = (1, 0);
    for (event, range) in Parser::new_ext(text, options).into_offset_iter() {
        let heading = blocks.last_mut().filter(|block| block.level > 0 && depth > 0);
        match (event, heading) {
            (Event::Start(Tag::List(_)) | Event::End(TagEnd::List(_)), _) => {}
            (Event::Start(tag), _) => {
                if depth == 0 {
                    let start = range.start.max(counted);
                    line += text[counted..start].matches('\n').count() as u32;
                    counted = start;
                    let block = match tag {
                        Tag::Heading { level, .. } => Block::new("").level(level as u8),
                        _ => Block::new(text[range].trim_end()),
                    };
                    blocks.push(block.line(line));
                }
                depth += 1;
            }
            (Event::End(_), _) => depth -= 1,
            // Generated pages end their headings in such a link.
            (Event::Text(words) | Event::Code(words), Some(heading)) => {
                heading.text += words.trim_end_matches('¶')
            }
            (Event::SoftBreak | Event::HardBreak, Some(heading)) => heading.text.push(' '),
            _ => {}
        }
    }
    blocks
}

/// Without the backslashes that only keep a sign from being markup.
pub fn unescaped(text: &str) -> String {
    let (mut plain, mut copied, mut seen) = (String::new(), 0, 0);
    for (event, range) in Parser::new_ext(text, Options::ENABLE_TABLES).into_offset_iter() {
        // The parser passes over such a one, and over no other.
        if matches!(event, Event::Text(_)) {
            if range.start > seen && text[..range.start].ends_with('\\') {
                plain += &text[copied..range.start - 1];
                copied = range.start;
            }
            seen = range.end;
        }
    }
    plain + &text[copied..]
}
