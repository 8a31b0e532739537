//! Plain text: paragraphs between blank lines, and headings that are underlined.

use harness_seams::documents::Block;

pub fn read(text: &str) -> Vec<Block> {
    let lines = Vec::from_iter((1_u32..).zip(text.lines()));
    // Each new kind of underline is one level deeper, as in reStructuredText.
    let (mut blocks, mut underlines) = (Vec::new(), Vec::new());
    for mut paragraph in lines.split(|(_, line)| line.trim().is_empty()) {
        let overline = usize::from(paragraph.first().is_some_and(|(_, line)| rule(line).is_some()));
        if let [(number, title), (_, under), rest @ ..] = &paragraph[overline..]
            && let Some(sign) = rule(under)
        {
            if !underlines.contains(&(sign, overline)) {
                underlines.push((sign, overline));
            }
            let level = underlines.iter().take_while(|it| **it != (sign, overline)).count() + 1;
            blocks.push(Block::new(title.trim()).level(level as u8).line(*number));
            paragraph = rest;
        }
        if let Some((number, _)) = paragraph.first() {
            let text = Vec::from_iter(paragraph.iter().map(|(_, line)| line.trim_end())).join("\n");
            blocks.push(Block::new(text).line(*number));
        }
    }
    blocks
}

/// The sign that a line repeats, if it has nothing else.
fn rule(line: &str) -> Option<char> {
    let line = line.trim_end();
    line.chars().next().filter(|sign| {
        "=-~^*#".contains(*sign) && line.len() > 2 && line.chars().all(|it| it == *sign)
    })
}
