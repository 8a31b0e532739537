//! Integers that are too long for 64 bits, which parsing would round to floats in silence.

use std::ops::Range;

use serde::de::DeserializeOwned;

/// The first integer in this JSON text that does not fit in 64 bits.
pub fn long_integer(json: &str) -> Option<&str> {
    long_integers(json).next().map(|place| &json[place])
}

/// Parses JSON, and gives each integer that does not fit in 64 bits as a string of its digits.
pub fn parse_exactly<T: DeserializeOwned>(json: &str) -> serde_json::Result<T> {
    let parsed = serde_json::from_str(json)?;
    let (mut quoted, mut end) = (String::new(), 0);
    for place in long_integers(json) {
        quoted.extend([&json[end..place.start], "\"", &json[place.clone()], "\""]);
        end = place.end;
    }
    if end == 0 { Ok(parsed) } else { serde_json::from_str(&(quoted + &json[end..])) }
}

fn long_integers(json: &str) -> impl Iterator<Item = Range<usize>> {
    let (bytes, mut at) = (json.as_bytes(), 0);
    std::iter::from_fn(move || {
        while let Some(first) = bytes.get(at) {
            let start = at;
            at += 1;
            if *first == b'"' {
                while let Some(byte) = bytes.get(at).filter(|byte| **byte != b'"') {
                    at += if *byte == b'\\' { 2 } else { 1 };
                }
                at += 1;
            } else if matches!(first, b'-' | b'0'..=b'9') {
                let goes_on = |byte: &&u8| byte.is_ascii_digit() || b".eE+-".contains(byte);
                at += bytes[at..].iter().take_while(goes_on).count();
                if is_long(&json[start..at]) {
                    return Some(start..at);
                }
            }
        }
        None
    })
}

fn is_long(numeral: &str) -> bool {
    !numeral.contains(['.', 'e', 'E'])
        && numeral.parse::<i64>().is_err()
        && numeral.parse::<u64>().is_err()
}
