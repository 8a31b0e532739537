//! Splitting and stemming.

use unicode_normalization::char::is_combining_mark;

const FILLERS: [&str; 32] = [
    "a", "an", "and", "are", "as", "at", "be", "by", "can", "do", "for", "from", "how", "i", "in",
    "into", "is", "it", "its", "my", "of", "on", "or", "s", "that", "the", "this", "to", "what",
    "which", "with", "you",
];

/// How a run of letters with no spaces between its words is taken.
#[derive(Clone, Copy, PartialEq)]
pub enum Side {
    /// As pairs and as single letters, so that a query of one letter finds it.
    Document,
    /// As pairs.
    Query,
}

/// The stems of a text, without its fillers, in order.
pub fn terms(text: &str, side: Side) -> Vec<String> {
    let mut terms = Vec::new();
    for run in runs(text) {
        if run.starts_with(is_unspaced) {
            let letters = Vec::from_iter(run.chars());
            terms.extend(letters.windows(2).map(String::from_iter));
            if side == Side::Document || letters.len() == 1 {
                terms.extend(letters.iter().map(char::to_string));
            }
            continue;
        }
        let mut words = humps(run);
        // So that `github` finds `GitHub`.
        if words.len() > 1 {
            words.push(run.to_lowercase());
        }
        terms.extend(words.iter().filter(|word| !is_filler(word)).map(|word| stem(word)));
    }
    terms
}

/// The words of prose, or of a name in any case style, in lower case.
pub fn split(text: &str) -> impl Iterator<Item = String> {
    runs(text).flat_map(humps)
}

/// Whether a word in lower case is too common to search for.
pub fn is_filler(word: &str) -> bool {
    FILLERS.contains(&word)
}

/// Takes off English endings, so that `branches` meets `branch`, and `creating` meets `create`.
pub fn stem(word: &str) -> String {
    if !word.bytes().all(|byte| byte.is_ascii_lowercase()) || word.len() < 3 {
        return word.into();
    }
    let is_singular = ["ss", "us", "sis"].iter().any(|ending| word.ends_with(ending));
    let mut stem = word.strip_suffix('s').filter(|_| !is_singular).unwrap_or(word);
    let is_stem = |rest: &&str| rest.len() > 2 && rest.contains(['a', 'e', 'i', 'o', 'u', 'y']);
    if let Some(rest) =
        ["ing", "ed", "e"].iter().find_map(|it| stem.strip_suffix(it).filter(is_stem))
    {
        stem = rest;
    }
    match stem.as_bytes() {
        [_, _, .., one, other] if one == other => stem[..stem.len() - 1].into(),
        [.., b'y'] => format!("{}i", &stem[..stem.len() - 1]),
        _ => stem.into(),
    }
}

/// Stretches of letters and digits, each either all in a script with spaces or all in one without.
pub(crate) fn runs(text: &str) -> impl Iterator<Item = &str> {
    let is_letter = |it: char| it.is_alphanumeric() || !it.is_ascii() && is_combining_mark(it);
    text.split(move |it| !is_letter(it)).flat_map(|mut rest| {
        std::iter::from_fn(move || {
            let kind = is_unspaced(rest.chars().next()?);
            let run;
            (run, rest) =
                rest.split_at(rest.find(|it| is_unspaced(it) != kind).unwrap_or(rest.len()));
            Some(run)
        })
    })
}

/// Splits `getHTTPStatus` in three, and `listPRs` in two.
fn humps(run: &str) -> Vec<String> {
    let letters = Vec::from_iter(run.char_indices());
    let letter = |at: usize| letters.get(at).map_or(' ', |(_, letter)| *letter);
    let begins_word = |&at: &usize| {
        let is_plural = letter(at + 1) == 's' && !letter(at + 2).is_lowercase();
        letter(at).is_uppercase()
            && (!letter(at - 1).is_uppercase() || letter(at + 1).is_lowercase() && !is_plural)
    };
    let (mut words, mut start) = (Vec::new(), 0);
    for end in (1..letters.len()).filter(begins_word).map(|at| letters[at].0).chain([run.len()]) {
        words.push(run[start..end].to_lowercase());
        start = end;
    }
    words
}

/// Thai, Han and kana. Hangul too, whose words carry their particles.
pub fn is_unspaced(letter: char) -> bool {
    matches!(
        u32::from(letter),
        0x0e00..=0x0e7f | 0x3005..=0x9fff | 0xac00..=0xd7af | 0xf900..=0xfaff | 0xff66..=0xff9f | 0x2_0000..=0x3_ffff
    )
}
