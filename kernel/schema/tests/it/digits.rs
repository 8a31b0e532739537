//! Integers beyond 64 bits.

use harness_schema::{long_integer, parse_exactly};
use serde_json::{Value, json};

#[test]
fn only_an_integer_beyond_64_bits_becomes_text() {
    let kept = r#"[18446744073709551615, -9223372036854775808, 1e30, 0.123456789012345678901,
            "é\" 18446744073709551616 \\", true]"#;
    assert_eq!(long_integer(kept), None);
    assert_eq!(parse_exactly::<Value>(kept).unwrap(), kept.parse::<Value>().unwrap());
    let long = r#"{"\\":18446744073709551616,"b":[-9223372036854775809]}"#;
    assert_eq!(long_integer(long), Some("18446744073709551616"));
    assert_eq!(
        parse_exactly::<Value>(long).unwrap(),
        json!({ "\\": "18446744073709551616", "b": ["-9223372036854775809"] })
    );
    assert!(parse_exactly::<Value>("{18446744073709551616: 1}").is_err());
}
