//! Tokens that say what they are by how they begin.

use std::ops::Range;

use harness_masks::looks::{is_mixed, is_random};
use harness_masks::{cuts, touches_cut};

use super::{leading, trailing};

/// No token is longer, and the limit keeps a hostile text from costing more than one pass.
const MAX_BYTES: usize = 8192;

/// A prefix, the least number of bytes after it, and what those may be besides letters and digits.
const SHAPES: &[(&str, usize, &str)] = &[
    // Model providers and hubs.
    ("sk-", 20, "_-"),
    ("gsk_", 40, ""),
    ("xai-", 40, ""),
    ("pplx-", 40, ""),
    ("nvapi-", 40, "_-"),
    ("tvly-", 24, "-"),
    ("hf_", 30, ""),
    ("r8_", 30, ""),
    // Forges and registries.
    ("ghp_", 30, ""),
    ("gho_", 30, ""),
    ("ghu_", 30, ""),
    ("ghs_", 30, ""),
    ("ghr_", 30, ""),
    ("github_pat_", 40, "_"),
    ("glpat-", 20, "_-."),
    ("glrt-", 20, "_-."),
    ("gldt-", 20, "_-"),
    ("glptt-", 20, "_-"),
    ("ATATT", 40, "_-="),
    ("npm_", 36, ""),
    ("pypi-", 50, "_-"),
    ("rubygems_", 40, ""),
    ("dckr_pat_", 24, "_-"),
    // Clouds.
    ("AKIA", 16, ""),
    ("ASIA", 16, ""),
    ("AIza", 35, "_-"),
    ("ya29.", 30, "_-."),
    ("GOCSPX-", 24, "_-"),
    ("LTAI", 12, ""),
    ("AKID", 32, ""),
    ("dop_v1_", 60, ""),
    ("dapi", 32, ""),
    ("hvs.", 24, "_-"),
    ("AGE-SECRET-KEY-1", 50, ""),
    // Services.
    ("xox", 20, "-."),
    ("xapp-", 20, "-"),
    ("hooks.slack.com/services/", 30, "/"),
    ("discord.com/api/webhooks/", 40, "/_-"),
    ("sk_live_", 16, ""),
    ("sk_test_", 16, ""),
    ("rk_live_", 16, ""),
    ("whsec_", 24, "+/="),
    ("SG.", 60, "_-."),
    ("shpat_", 32, ""),
    ("lin_api_", 32, ""),
    ("ntn_", 40, ""),
    ("glsa_", 32, "_"),
    ("sntrys_", 40, "+/=_"),
    ("PMAK-", 50, "-"),
    (JWT, 30, "_-."),
];
const JWT: &str = "eyJ";

/// For each of the first two bytes, a bit for each shape that has it there.
static OPENINGS: [[u64; 256]; 2] = {
    let (mut table, mut index) = ([[0; 256]; 2], 0);
    while index < SHAPES.len() {
        let prefix = SHAPES[index].0.as_bytes();
        table[0][prefix[0] as usize] |= 1 << index;
        table[1][prefix[1] as usize] |= 1 << index;
        index += 1;
    }
    table
};

pub fn find(text: &str) -> Vec<Range<usize>> {
    let (bytes, mut found, mut at) = (text.as_bytes(), Vec::new(), 0);
    while at + 1 < bytes.len() {
        let mut shapes = OPENINGS[0][bytes[at] as usize] & OPENINGS[1][bytes[at + 1] as usize];
        let mut step = 1;
        while shapes != 0 && starts_word(&bytes[..at]) {
            let shape = SHAPES[shapes.trailing_zeros() as usize];
            shapes &= shapes - 1;
            if let Some((length, is_token)) = measure(bytes, at, shape) {
                found.extend(is_token.then_some(at..at + length));
                step = if is_token || length > 256 { length } else { 1 };
                break;
            }
        }
        at += step;
    }
    found
}

/// An escape such as `\n` or `%3D` ends a word too.
fn starts_word(before: &[u8]) -> bool {
    match before {
        [.., b'\\', b'n' | b'r' | b't'] | [.., b'%', b'2' | b'3', _] => true,
        _ => !before.last().is_some_and(u8::is_ascii_alphanumeric),
    }
}

/// The length of the word with this prefix, and whether it is a token.
fn measure(
    bytes: &[u8],
    at: usize,
    (prefix, least, extra): (&str, usize, &str),
) -> Option<(usize, bool)> {
    let rest = bytes[at..].strip_prefix(prefix.as_bytes())?;
    let rest = &rest[..rest.len().min(MAX_BYTES)];
    let body =
        &rest[..leading(rest, |it| it.is_ascii_alphanumeric() || extra.as_bytes().contains(&it))];
    let body = &body[..body.len() - trailing(body, |it| it == b'.')];
    let length = prefix.len() + body.len();
    let is_token = if touches_cut(bytes, &(at..at + length)) {
        body.len() >= 6 && is_mixed(body) || is_random(body)
    } else if body.len() < least || is_sample(body) {
        false
    } else if prefix == JWT {
        body.iter().filter(|it| **it == b'.').count() >= 2
    } else if matches!(prefix, "AKIA" | "ASIA") {
        body.len() == least && !body.iter().any(u8::is_ascii_lowercase)
    } else {
        // Names such as `sk-learn-compatible-estimators-v2` have only short, plain words.
        let is_solid =
            |word: &[u8]| word.len() >= 16 && (is_mixed(word) || word.len() == body.len());
        is_random(body) || body.split(|it| !it.is_ascii_alphanumeric()).any(is_solid)
    };
    Some((length, is_token))
}

/// Such as the samples in a provider's documents.
fn is_sample(body: &[u8]) -> bool {
    body.ends_with(b"EXAMPLE") || body.windows(8).any(|run| run.eq_ignore_ascii_case(b"xxxxxxxx"))
}

/// Random text beside a cut, which may be a token that has lost what would identify it.
pub fn at_cuts(text: &str) -> impl Iterator<Item = Range<usize>> {
    const LENGTHS: Range<usize> = 8..256;
    let bytes = text.as_bytes();
    let is_part = |byte: u8| byte.is_ascii_alphanumeric() || b"_-+/".contains(&byte);
    let sides = cuts(text).flat_map(move |Range { start, end }| {
        let before = trailing(&bytes[start.saturating_sub(LENGTHS.end)..start], is_part);
        let after = leading(&bytes[end..bytes.len().min(end + LENGTHS.end)], is_part);
        [start - before..start, end..end + after]
    });
    sides.filter(move |side| LENGTHS.contains(&side.len()) && is_random(&bytes[side.clone()]))
}
