//! Compares and reads numbers without losing precision.

use std::cmp::Ordering;

use serde_json::{Number, Value};

/// From here on a float no longer tells neighbouring integers apart.
pub const EXACT_BELOW: f64 = (1u64 << 53) as f64;

pub fn float(number: &Number) -> f64 {
    number.as_f64().unwrap_or(f64::NAN)
}

/// The number as an integer, however it is written.
pub fn whole(number: &Number) -> Option<i128> {
    let float = float(number);
    number
        .as_i128()
        .or_else(|| (float.fract() == 0.0 && float.abs() < 1e38).then_some(float as i128))
}

/// The integer that a float such as `3.0` stands for, unless parsing may have rounded it.
pub fn normalised(number: &Number) -> Option<Number> {
    let float = float(number);
    (number.is_f64() && float.fract() == 0.0 && float.abs() < EXACT_BELOW)
        .then(|| (float as i64).into())
}

pub fn compare(a: &Number, b: &Number) -> Ordering {
    match (whole(a), whole(b)) {
        (Some(a), Some(b)) => a.cmp(&b),
        _ => float(a).total_cmp(&float(b)),
    }
}

pub fn is_multiple(number: &Number, of: &Number) -> bool {
    if let (Some(number), Some(of)) = (whole(number), whole(of)) {
        return number.checked_rem(of) == Some(0);
    }
    // Decimal fractions are inexact in binary: 0.3 / 0.1 falls just short of 3.
    let ratio = float(number) / float(of);
    (ratio - ratio.round()).abs() <= ratio.abs() * 4.0 * f64::EPSILON
}

/// Equality as JSON Schema has it, where `1` equals `1.0`.
pub fn equal(a: &Value, b: &Value) -> bool {
    match (a, b) {
        (Value::Number(a), Value::Number(b)) => compare(a, b).is_eq(),
        (Value::Array(_), Value::Array(_)) | (Value::Object(_), Value::Object(_)) => {
            canonical(a) == canonical(b)
        }
        _ => a == b,
    }
}

/// A copy whose `==` and hash agree with [`equal`].
pub fn canonical(value: &Value) -> Value {
    match value {
        Value::Number(number) => {
            whole(number).and_then(Number::from_i128).unwrap_or_else(|| number.clone()).into()
        }
        Value::Array(items) => items.iter().map(canonical).collect(),
        Value::Object(map) => {
            map.iter().map(|(key, member)| (key.clone(), canonical(member))).collect()
        }
        _ => value.clone(),
    }
}

/// The number that `text` spells in JSON's grammar, if every digit survives.
pub fn parse(text: &str) -> Option<Number> {
    text.parse::<Number>().ok()?;
    let written = decimal(text)?;
    let (digits, exponent) = &written;
    if digits.is_empty() {
        return Some(0.into());
    }
    if let Ok(zeros @ 0..20) = usize::try_from(*exponent) {
        let sign = if text.starts_with('-') { "-" } else { "" };
        let integer = format!("{sign}{digits}{}", "0".repeat(zeros)).parse().ok();
        if let Some(number) = integer.and_then(Number::from_i128) {
            return Some(number);
        }
    }
    let float: f64 = text.parse().ok()?;
    Number::from_f64(float).filter(|_| decimal(&format!("{float:e}")).as_ref() == Some(&written))
}

/// The significant digits of a numeral, and the power of ten that scales them.
fn decimal(text: &str) -> Option<(String, i64)> {
    let (mantissa, exponent) = text.split_once(['e', 'E']).unwrap_or((text, "0"));
    let (integer, fraction) = mantissa.split_once('.').unwrap_or((mantissa, ""));
    let all = format!("{integer}{fraction}");
    let digits = all.trim_end_matches('0');
    let shift = (all.len() - digits.len()) as i64 - fraction.len() as i64;
    Some((
        digits.trim_start_matches(['-', '0']).to_owned(),
        exponent.parse::<i64>().ok()?.checked_add(shift)?,
    ))
}
