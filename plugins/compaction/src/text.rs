//! Cuts text down to a number of tokens.

use std::borrow::Cow;

use harness_seams::message::estimate_tokens;

/// `text`, or its start and end around a note, in about `limit` tokens.
pub fn clip(text: &str, limit: u64) -> Cow<'_, str> {
    let tokens = estimate_tokens(text);
    if tokens <= limit {
        return text.into();
    }
    let note = format!("\n[about {} tokens left out to save space]\n", tokens - limit);
    let half = limit.saturating_sub(estimate_tokens(&note)) / 2;
    let head = reach(text.chars(), half);
    let tail = text.len() - reach(text[head..].chars().rev(), half);
    format!("{}{note}{}", &text[..head], &text[tail..]).into()
}

/// How many bytes of `characters` make up `tokens`.
fn reach(characters: impl Iterator<Item = char>, tokens: u64) -> usize {
    let mut quarters = 0;
    let fits = |character: &char| {
        quarters += [1, 2, 4, 4][character.len_utf8() - 1];
        quarters <= tokens.saturating_mul(4)
    };
    characters.take_while(fits).map(char::len_utf8).sum()
}

/// The highest cap on each of `sizes` that brings their sum within `total`.
pub fn fair_share(sizes: &[u64], total: u64) -> u64 {
    let mut sizes = sizes.to_vec();
    sizes.sort_unstable();
    let mut left = total;
    for (done, size) in sizes.iter().enumerate() {
        let share = left / (sizes.len() - done) as u64;
        if *size > share {
            return share;
        }
        left -= size;
    }
    u64::MAX
}
