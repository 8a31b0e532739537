//! Gathers blocks into passages. One never spans a heading or a page.

use std::collections::HashSet;

use harness_seams::documents::Block;
use harness_seams::passages::Passage;
use xxhash_rust::xxh3::xxh3_64_with_seed;

/// A block up to this many times the usual size stays whole.
const STRETCH: usize = 4;
/// Each passage repeats its headings, so a longer one counts as a paragraph.
const MAX_HEADING_BYTES: usize = 300;

pub fn passages(source: &str, blocks: &[Block], size: usize) -> Vec<Passage> {
    let (mut passages, mut above) = (Vec::<Passage>::new(), Vec::<&Block>::new());
    // The last passage has only headings so far, which stay with what follows.
    let mut is_bare = false;
    for block in blocks {
        let is_heading = block.level > 0 && block.text.len() <= MAX_HEADING_BYTES;
        if is_heading {
            is_bare &= above.last().is_some_and(|last| last.level < block.level);
            above.retain(|outer| outer.level < block.level);
            above.push(block);
        }
        let heading = Vec::from_iter(above.iter().map(|it| it.text.trim())).join(" > ");
        let mut line = block.line;
        for piece in pieces(&block.text, size) {
            let fits = |last: &Passage| !is_heading && last.text.len() + piece.len() < size;
            match passages.last_mut() {
                Some(last) if last.page == block.page && (is_bare || fits(last)) => {
                    last.text.extend(["\n\n", piece.trim_end()]);
                    last.heading.clone_from(&heading);
                }
                _ => passages.push(
                    Passage::new(0_u64, source, piece.trim_end())
                        .heading(&heading)
                        .page(block.page)
                        .line(line),
                ),
            }
            line += if line > 0 { piece.matches('\n').count() as u32 } else { 0 };
            is_bare = is_heading;
        }
    }
    passages.retain(|passage| !passage.text.trim().is_empty());
    (0..).zip(&mut passages).for_each(|(position, passage)| passage.position = position);
    name(&mut passages);
    passages
}

/// By content, so that a passage keeps its id and its vector when others change around it.
fn name(passages: &mut [Passage]) {
    let mut taken = HashSet::new();
    let mut repeats = std::collections::HashMap::<u64, u64>::new();
    for passage in passages {
        let content =
            [&passage.source, &passage.heading, &passage.text].map(String::as_str).join("\0");
        let seed = repeats.entry(xxh3_64_with_seed(content.as_bytes(), 0)).or_default();
        loop {
            passage.id = xxh3_64_with_seed(content.as_bytes(), *seed) >> 1;
            *seed += 1;
            if taken.insert(passage.id) {
                break;
            }
        }
    }
}

/// A block that is too long is cut at the best place in each second half: a line, a sentence or a word.
fn pieces(mut text: &str, size: usize) -> Vec<&str> {
    let (mut pieces, is_whole) = (Vec::new(), text.len() <= size * STRETCH);
    while !is_whole && text.len() > size {
        let most = &text[..text.floor_char_boundary(size)];
        let after = |ends: &[&str]| {
            ends.iter()
                .filter_map(|end| Some(most.rfind(end)? + end.len()))
                .max()
                .filter(|at| *at > size / 2)
        };
        let at = after(&[".\n", "\n\n"]).or_else(|| after(&[". ", "? ", "! ", "。", "？", "！"]));
        let piece;
        (piece, text) = text.split_at(
            at.or_else(|| after(&["\n"])).or_else(|| after(&[" ", "，"])).unwrap_or(most.len()),
        );
        pieces.push(piece);
    }
    pieces.push(text);
    pieces
}

#[cfg(test)]
mod tests {
    use super::*;

    fn heading(level: u8, text: &str) -> Block {
        Block::new(text).level(level)
    }

    #[test]
    fn paragraphs_stay_whole_and_headings_stay_with_them() {
        let long = "long ".repeat(70) + "end";
        let blocks = [
            heading(1, "Guide"),
            heading(2, "Empty"),
            heading(2, "Leave"),
            Block::new(&long),
            Block::new("one"),
            Block::new("two"),
            Block::new("next page").page(2_u32),
            heading(1, "Pay").page(2_u32),
            Block::new("three").page(3_u32),
        ];
        let found =
            Vec::from_iter(passages("a", &blocks, 100).into_iter().map(|it| (it.heading, it.text)));
        let expected = [
            ("Guide > Empty", "Guide\n\nEmpty"),
            ("Guide > Leave", &format!("Leave\n\n{long}")),
            ("Guide > Leave", "one\n\ntwo"),
            ("Guide > Leave", "next page"),
            ("Pay", "Pay"),
            ("Pay", "three"),
        ];
        assert_eq!(found, expected.map(|(heading, text)| (heading.to_owned(), text.to_owned())));
    }

    #[test]
    fn a_huge_block_is_cut_with_nothing_lost_and_repeats_get_their_own_ids() {
        for unit in ["A sentence ends here. ", "这是一句话。", "漢", "word ", "line\n"] {
            let text = unit.repeat(500);
            let found = passages("a", &[Block::new(&text)], 100);
            let bare = |text: &str| String::from_iter(text.split_whitespace());
            assert_eq!(bare(&String::from_iter(found.iter().map(|it| &*it.text))), bare(&text));
            assert!(
                found.iter().all(|it| it.text.len() <= 102 && it.text.ends_with(unit.trim_end())),
                "{found:?}"
            );
            assert_eq!(HashSet::<u64>::from_iter(found.iter().map(|it| it.id)).len(), found.len());
        }
    }
}
