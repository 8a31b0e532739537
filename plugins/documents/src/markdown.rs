//! Markdown: each outermost block as it was written, and each item of an outermost list.

use harness_seams::documents::Block;
use pulldown_cmark::{Event, Options, Parser, Tag, TagEnd};

pub fn read(text: &str) -> Vec<Block> {
    let options = Options::ENABLE_TABLES | Options::ENABLE_YAML_STYLE_METADATA_BLOCKS;
    let (mut blocks, mut depth, mut done) = (Vec::<Block>::new(), 0, 0);
    let (mut line, mut counted) = (1, 0);
    let mut line_at = |at: usize| {
        line += text[counted..at.max(counted)].matches('\n').count() as u32;
        counted = at.max(counted);
        line
    };
    // The last rule only ends the text, so that what stands before it is taken too.
    let events = Parser::new_ext(text, options)
        .into_offset_iter()
        .chain([(Event::Rule, text.len()..text.len())]);
    for (event, range) in events
        .filter(|it| !matches!(it.0, Event::Start(Tag::List(_)) | Event::End(TagEnd::List(_))))
    {
        if depth == 0 {
            // The definitions of links and notes give no event.
            let between = text.get(done..range.start).unwrap_or_default().trim_start();
            if !between.is_empty() {
                blocks.push(
                    Block::new(between.trim_end()).line(line_at(range.start - between.len())),
                );
            }
            done = range.end;
        }
        match (event, blocks.last_mut().filter(|block| block.level > 0 && depth > 0)) {
            (Event::Start(tag), _) => {
                let (line, whole) = (line_at(range.start), text[range].trim_end());
                match tag {
                    _ if depth > 0 => {}
                    Tag::Heading { level, .. } => {
                        blocks.push(Block::new("").level(level as u8).line(line))
                    }
                    Tag::Table(_) => {
                        let header = Vec::from_iter(whole.lines().take(2)).join("\n");
                        blocks.extend(crate::table::parts(&header, whole.lines().skip(2), line));
                    }
                    _ => blocks.push(Block::new(whole).line(line)),
                }
                depth += 1;
            }
            (Event::End(_), _) => depth -= 1,
            (Event::Text(words) | Event::Code(words), Some(heading)) => {
                heading.text += without_anchor(&words)
            }
            (Event::SoftBreak | Event::HardBreak, Some(heading)) => heading.text.push(' '),
            _ => {}
        }
    }
    blocks
}

/// Generators end a heading in `{#id}`, or in a link that shows as `¶`.
fn without_anchor(words: &str) -> &str {
    words
        .rsplit_once(" {#")
        .filter(|it| it.1.ends_with('}'))
        .map_or(words, |it| it.0)
        .trim_end_matches('¶')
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
