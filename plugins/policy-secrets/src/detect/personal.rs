//! Phone, identity and card numbers.

use harness_masks::form::Label;

use super::{Find, leading};

/// No number here is written in more groups, or has more digits.
const MAX_GROUPS: usize = 6;
const MAX_DIGITS: usize = 19;

pub fn find(text: &str) -> Vec<Find> {
    let (bytes, mut found, mut at) = (text.as_bytes(), Vec::new(), 0);
    while at < bytes.len() {
        let may_start =
            matches!(bytes[at], b'0'..=b'9' | b'+' | b'(') && !joins(bytes[..at].iter().rev());
        let find = may_start.then(|| number(bytes, at)).flatten();
        at = find.as_ref().map_or(at + 1, |find| find.range.end);
        found.extend(find);
    }
    found
}

/// Whether the bytes on one side make a number part of a name, a fraction or a longer id.
fn joins<'a>(mut side: impl Iterator<Item = &'a u8>) -> bool {
    match side.next() {
        Some(b'.') => side.next().is_some_and(u8::is_ascii_digit),
        next => next.is_some_and(|it| it.is_ascii_alphanumeric() || *it == b'_'),
    }
}

/// The longest number that starts at `start`.
fn number(bytes: &[u8], start: usize) -> Option<Find> {
    let (mut at, mut longest) = (start + usize::from(!bytes[start].is_ascii_digit()), None);
    let (mut digits, mut groups) = (Vec::new(), Vec::new());
    while groups.len() < MAX_GROUPS {
        let length = leading(&bytes[at..], |it| it.is_ascii_digit());
        if length == 0 || digits.len() + length > MAX_DIGITS {
            break;
        }
        digits.extend(bytes[at..at + length].iter().map(|digit| u32::from(digit - b'0')));
        groups.push(length);
        at += length;
        if groups == [17] && matches!(bytes.get(at), Some(b'X' | b'x')) {
            digits.push(10);
            at += 1;
        }
        if !joins(bytes[at..].iter())
            && let Some(label) = classify(&bytes[start..at], &digits, &groups)
        {
            longest = Some(Find { range: start..at, label, is_whole: false });
        }
        at += match &bytes[at..] {
            [b')', b' ' | b'-', ..] | [b' ', b'(', ..] => 2,
            [b' ' | b'-' | b'.' | b')', ..] => 1,
            _ => break,
        };
    }
    longest
}

fn classify(written: &[u8], digits: &[u32], groups: &[usize]) -> Option<Label> {
    let is_mobile_in_china = matches!(digits, [1, 3..=9, ..]) && matches!(groups, [11] | [3, 4, 4]);
    let is_north_american = groups == [3, 3, 4] && digits[0] >= 2 && digits[3] >= 2;
    match written[0] {
        b'+' => ((10..=15).contains(&digits.len()) && digits[0] > 0).then_some(Label::Phone),
        b'(' => (is_north_american && written[4] == b')').then_some(Label::Phone),
        _ if groups.len() == 1 && is_resident_id(digits) => Some(Label::Identity),
        _ if groups == [3, 2, 4] && written[3] == b'-' && is_social_security(digits) => {
            Some(Label::Identity)
        }
        _ if is_card(digits, groups) => Some(Label::Card),
        _ => (is_mobile_in_china || is_north_american && matches!(written[3], b'-' | b'.'))
            .then_some(Label::Phone),
    }
}

fn value(digits: &[u32]) -> u32 {
    digits.iter().fold(0, |sum, digit| sum * 10 + digit)
}

/// China's: a region, a date of birth, and a check digit by ISO 7064 MOD 11-2.
fn is_resident_id(digits: &[u32]) -> bool {
    digits.len() == 18
        && digits[0] > 0
        && (1900..2100).contains(&value(&digits[6..10]))
        && (1..=12).contains(&value(&digits[10..12]))
        && (1..=31).contains(&value(&digits[12..14]))
        && digits.iter().fold(0, |sum, digit| (sum * 2 + digit) % 11) == 1
}

/// It has no check digit, but some ranges are never issued.
fn is_social_security(digits: &[u32]) -> bool {
    !matches!(value(&digits[..3]), 0 | 666 | 900..)
        && value(&digits[3..5]) > 0
        && value(&digits[5..]) > 0
}

fn is_card(digits: &[u32], groups: &[usize]) -> bool {
    let is_issued = matches!(
        (digits, digits.len()),
        ([4, ..] | [6, 0 | 2 | 4 | 5, ..], 16..=19)
            | ([5, 1..=5, ..] | [2, 2..=7, ..] | [3, 5, ..], 16)
            | ([3, 4 | 7, ..], 15)
            | ([3, 0 | 6 | 8, ..], 14)
    );
    let luhn = |(place, digit): (usize, &u32)| {
        if place % 2 == 1 { digit * 2 % 10 + digit / 5 } else { *digit }
    };
    is_issued
        && matches!(groups, [_] | [4, 4, 4, 4] | [4, 4, 4, 4, _] | [4, 6, _])
        && !digits.contains(&10)
        && digits.iter().rev().enumerate().map(luhn).sum::<u32>() % 10 == 0
}
