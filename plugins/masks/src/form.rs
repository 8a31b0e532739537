//! The form of a mask: `[masked-secret:` or another label, twelve hex digits, and `]`.

use std::ops::Range;

/// How many hex digits tell one value's mask from another's.
pub const ID_DIGITS: usize = 12;
/// Stands for a value that can never be put back.
pub const ANONYMOUS: &str = "[masked-secret]";

const STEM: &str = "masked-";

/// What sort of value a mask stands for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Label {
    /// A key, token or password.
    Secret,
    /// A phone number.
    Phone,
    /// A payment card's number.
    Card,
    /// A national identity number.
    Identity,
}

impl Label {
    const ALL: [Self; 4] = [Self::Secret, Self::Phone, Self::Card, Self::Identity];

    fn name(self) -> &'static str {
        match self {
            Self::Secret => "secret",
            Self::Phone => "phone",
            Self::Card => "card",
            Self::Identity => "identity",
        }
    }
}

/// The mask for a value with this keyed hash.
pub fn mask(label: Label, hash: u64) -> String {
    format!("[{STEM}{}:{:0ID_DIGITS$x}]", label.name(), hash >> (64 - 4 * ID_DIGITS))
}

/// The hex digits of a whole mask.
pub fn id(mask: &str) -> Option<&str> {
    let (_, id) = mask.strip_prefix('[')?.strip_suffix(']')?.split_once(':')?;
    (id.len() == ID_DIGITS && id.bytes().all(|byte| byte.is_ascii_hexdigit())).then_some(id)
}

/// Where `text` has a mask, or what is plainly a damaged one.
pub fn find(text: &str) -> impl Iterator<Item = Range<usize>> {
    let bytes = text.as_bytes();
    memchr::memchr_iter(b'-', bytes).filter_map(move |dash| {
        let stem = (dash + 1).checked_sub(STEM.len())?;
        let label = after(bytes, stem, STEM)?;
        let named = Label::ALL.iter().find_map(|each| after(bytes, label, each.name()))?;
        let is_bracketed = bytes[..stem].ends_with(b"[");
        let end = match after(bytes, named, ":") {
            Some(id) => {
                let id = after(bytes, id, " ").unwrap_or(id);
                let digits = bytes[id..].iter().take_while(|it| it.is_ascii_hexdigit()).count();
                let rest = id + digits;
                let elided = ["...", "…", "***"].iter().find_map(|dots| after(bytes, rest, dots));
                let is_number = digits >= 4 || is_bracketed && digits > 0 && ends_word(bytes, rest);
                elided.filter(|_| is_bracketed).or(is_number.then_some(rest))?
            }
            None if is_bracketed && bytes[named..].starts_with(b"]") => named,
            None => return None,
        };
        Some(stem - usize::from(is_bracketed)..after(bytes, end, "]").unwrap_or(end))
    })
}

/// The first thing in `text` that looks like a mask, and is not part of `original` as it stands.
pub fn stray<'a>(text: &'a str, original: &str) -> Option<&'a str> {
    let mut found = find(text).map(|range| &text[range]).peekable();
    found.peek()?;
    let literal: std::collections::HashSet<_> = find(original).map(|it| &original[it]).collect();
    found.find(|mask| !literal.contains(mask))
}

fn after(bytes: &[u8], at: usize, word: &str) -> Option<usize> {
    let end = at + word.len();
    bytes.get(at..end)?.eq_ignore_ascii_case(word.as_bytes()).then_some(end)
}

fn ends_word(bytes: &[u8], at: usize) -> bool {
    !bytes.get(at).is_some_and(u8::is_ascii_alphanumeric)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn damaged_masks_are_found_and_talk_of_masks_is_not() {
        let whole = mask(Label::Secret, 0x0123_4567_89ab_cdef);
        assert_eq!(id(&whole), Some("0123456789ab"));
        let elided = format!("{}…]", &whole[..15]);
        let upper = whole.to_uppercase();
        for damaged in [&whole, &whole[1..], &whole[..20], &whole[..17], &elided, &upper, ANONYMOUS]
        {
            assert_eq!(stray(&format!("é KEY={damaged}\n"), ""), Some(damaged));
        }
        for talk in ["grep -F '[masked-secret:' log", "[masked-secret:ID]", ".masked-card:focus"] {
            assert_eq!(stray(talk, ""), None, "{talk}");
        }
        assert_eq!(stray(&whole, &format!("such as {whole}")), None);
    }
}
