//! Judging names and values by their looks.

/// Masking a shorter value wherever it occurs would garble ordinary text.
pub const MIN_BYTES: usize = 8;

/// Words that make a `key` a secret one.
const KEY_KINDS: &str = "api secret access private signing encryption master license auth client \
    app account session service subscription admin deploy shared storage hmac jwt";

/// Words that make a `token` a handle that the model must be able to pass back.
const HANDLE_KINDS: &str = "next page pagination continuation cursor sync change update request \
    idempotency client resume";

/// What a name says of its value.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Name {
    /// A person may have chosen it, so it can look like anything.
    Password,
    /// A program made it.
    Token,
    /// Some key, which is a secret only if it looks like one.
    Key,
}

/// Whether a value that is known to be secret should be hidden wherever it occurs. Stand-ins
/// such as `ollama` or `anything` are not.
pub fn is_worth_hiding(value: &str) -> bool {
    let is_word = value.len() < 12 && value.bytes().all(|byte| byte.is_ascii_lowercase());
    value.len() >= MIN_BYTES && !is_word
}

/// Whether it changes between digits, small letters and capitals more often than names do.
pub fn is_random(text: &[u8]) -> bool {
    let changes = text.windows(2).filter(|pair| match (pair[0], pair[1]) {
        (b'a'..=b'z', b'A'..=b'Z') => true,
        (one, next) if one.is_ascii_digit() => next.is_ascii_alphabetic(),
        (one, next) => one.is_ascii_alphabetic() && next.is_ascii_digit(),
    });
    let span = if text.iter().any(u8::is_ascii_digit) { 5 } else { 4 };
    let changes = changes.count();
    changes >= 3 && changes * span >= text.len()
}

/// Whether it has both a letter and a digit.
pub fn is_mixed(text: &[u8]) -> bool {
    text.iter().any(u8::is_ascii_digit) && text.iter().any(u8::is_ascii_alphabetic)
}

/// Judges a variable's, setting's or header's name, in any case style.
pub fn name(name: &str) -> Option<Name> {
    let name = name.trim_end_matches(|it: char| it.is_ascii_digit() || it == '_').as_bytes();
    // The last letters of the words below. Most names need no more than this test.
    if !matches!(
        name.last()?.to_ascii_lowercase(),
        b'a' | b'd' | b'e' | b'h' | b'l' | b'n' | b's' | b't' | b'w' | b'y'
    ) {
        return None;
    }
    let ends = |words: &[&str]| words.iter().any(|word| before(name, word).is_some());
    let ends_in_word = |word| before(name, word).filter(|rest| starts_word(name, rest.len()));
    let follows_word = |word| ends_in_word(word).is_some_and(|rest| !rest.is_empty());
    if ends(&["password", "passwd", "passphrase"])
        || ["pass", "pwd", "pw"].into_iter().any(follows_word)
    {
        return Some(Name::Password);
    }
    if let Some(rest) = before(name, "token") {
        let is_handle = HANDLE_KINDS.split(' ').any(|kind| before(joined(rest), kind).is_some());
        return (!is_handle).then_some(Name::Token);
    }
    if ends(&["secret", "credential", "credentials", "authorization", "key_base", "key-data"])
        || ends_in_word("auth").is_some()
        || follows_word("pat")
    {
        return Some(Name::Token);
    }
    let rest = joined(before(name, "key")?);
    let is = |kind: &str| before(rest, kind).is_some();
    if KEY_KINDS.split(' ').any(is) {
        return Some(Name::Token);
    }
    let is_public = ["pub", "public", "publishable", "gpg", "cache", "site"].into_iter().any(is);
    (follows_word("key") && !is_public).then_some(Name::Key)
}

fn before<'a>(name: &'a [u8], ending: &str) -> Option<&'a [u8]> {
    let (rest, end) = name.split_at(name.len().checked_sub(ending.len())?);
    end.eq_ignore_ascii_case(ending.as_bytes()).then_some(rest)
}

/// Without the sign that joined it to the next word.
fn joined(words: &[u8]) -> &[u8] {
    words.strip_suffix(b"_").or(words.strip_suffix(b"-")).unwrap_or(words)
}

fn starts_word(name: &[u8], at: usize) -> bool {
    name[..at].last().is_none_or(|last| {
        !last.is_ascii_alphabetic() || last.is_ascii_lowercase() && name[at].is_ascii_uppercase()
    })
}
