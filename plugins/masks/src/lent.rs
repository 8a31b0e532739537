//! Takes a caller's tokens out of a text, whatever they look like.

const MASK: &str = "[credential]";
/// A shorter one would match all over ordinary text.
const MIN_BYTES: usize = 6;

/// `text` without `tokens`, with or without a scheme such as `Bearer`, also where JSON or a URL has escaped them.
pub fn scrub(text: &str, tokens: &[&str]) -> String {
    let bare =
        tokens.iter().map(|token| token.split_once(' ').map_or(*token, |(_, rest)| rest.trim()));
    let mut all =
        Vec::from_iter(tokens.iter().copied().chain(bare).filter(|it| it.len() >= MIN_BYTES));
    all.sort_by_key(|token| std::cmp::Reverse(token.len()));
    let (mut scrubbed, mut rest) = (String::with_capacity(text.len()), text);
    while let Some(first) = rest.chars().next() {
        let found = all.iter().find_map(|token| length_at(rest, token));
        let length = found.unwrap_or(first.len_utf8());
        scrubbed += if found.is_some() { MASK } else { &rest[..length] };
        rest = &rest[length..];
    }
    scrubbed
}

/// How many bytes `token` takes, if `text` begins with it.
fn length_at(text: &str, token: &str) -> Option<usize> {
    let mut at = 0;
    for wanted in token.chars() {
        let rest = &text[at..];
        let is_code = |prefix: &str, digits: usize| {
            let hex = rest.strip_prefix(prefix).and_then(|rest| rest.get(..digits));
            hex.is_some_and(|hex| u32::from_str_radix(hex, 16) == Ok(wanted.into()))
                .then_some(prefix.len() + digits)
        };
        let escaped =
            || rest.strip_prefix('\\')?.starts_with(wanted).then_some(1 + wanted.len_utf8());
        let plain = || rest.starts_with(wanted).then_some(wanted.len_utf8());
        at += is_code("%", 2).or_else(|| is_code("\\u", 4)).or_else(escaped).or_else(plain)?;
    }
    Some(at)
}

#[cfg(test)]
mod tests {
    use super::scrub;

    #[test]
    fn a_token_is_found_however_it_is_escaped() {
        let text = r#"漢 a/b+c=é a%2Fb%2bc%3Dé a\/b\u002Bc=\u00e9 a/b+c= ab"#;
        let expected = "漢 [credential] [credential] [credential] a/b+c= ab";
        assert_eq!(scrub(text, &["Bearer a/b+c=é", "ab"]), expected);
    }
}
