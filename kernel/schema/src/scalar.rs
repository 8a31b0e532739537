//! The keywords for strings and numbers.

use std::cmp::Ordering::{Greater, Less};

use serde_json::{Number, Value};

use crate::number::{EXACT_BELOW, compare, float, is_multiple};
use crate::walk::{Flow, Walk};
use crate::words;

impl<'s> Walk<'s> {
    pub fn string(&mut self, schema: &'s Value, text: &str, value: &Value) -> Flow {
        self.count(schema, ["minLength", "maxLength"], "character", || text.chars().count())?;
        if let Some(pattern) = schema["pattern"].as_str()
            && self.patterns.matches(pattern, text) == Some(false)
        {
            self.unmet(schema, value, None, || {
                format!("match the pattern `{}`", words::pattern(pattern))
            })?;
        }
        Ok(())
    }

    pub fn number(&mut self, schema: &'s Value, number: &Number, value: &Value) -> Flow {
        let range = schema["format"].as_str().and_then(range);
        let (least, most) = range.clone().unzip();
        let sides = [
            (Less, "minimum", "exclusiveMinimum", least, "at least", "greater than"),
            (Greater, "maximum", "exclusiveMaximum", most, "at most", "less than"),
        ];
        for (beyond, inclusive, exclusive, implied, within, strictly) in sides {
            let bounds = [
                (schema[exclusive].as_number(), true),
                // Draft 4 makes the plain bound exclusive with a flag.
                (schema[inclusive].as_number(), schema[exclusive] == true),
                (implied.as_ref(), false),
            ];
            for (bound, strict) in bounds {
                let Some(bound) = bound else { continue };
                let order = compare(number, bound);
                if order == beyond || (strict && order.is_eq()) {
                    let relation = if strict { strictly } else { within };
                    return self
                        .unmet(schema, value, Some(bound), || format!("be {relation} {bound}"));
                }
            }
        }
        if let Some(step) = schema["multipleOf"].as_number()
            && float(step) > 0.0
            && !is_multiple(number, step)
        {
            return self.unmet(schema, value, Some(step), || format!("be a multiple of {step}"));
        }
        // Too large to normalise safely, and serde would refuse it as a float.
        if range.is_some() && number.is_f64() && float(number).abs() >= EXACT_BELOW {
            return self.fault(|| {
                ("is too large to be exact in this form".into(), "write it in plain digits".into())
            });
        }
        Ok(())
    }
}

/// The range of an integer format, as schemars and OpenAPI name them.
fn range(format: &str) -> Option<(Number, Number)> {
    Some(match format {
        "int8" => (i8::MIN.into(), i8::MAX.into()),
        "int16" => (i16::MIN.into(), i16::MAX.into()),
        "int32" => (i32::MIN.into(), i32::MAX.into()),
        "int64" => (i64::MIN.into(), i64::MAX.into()),
        "int" => (isize::MIN.into(), isize::MAX.into()),
        "uint8" => (0.into(), u8::MAX.into()),
        "uint16" => (0.into(), u16::MAX.into()),
        "uint32" => (0.into(), u32::MAX.into()),
        "uint64" => (0.into(), u64::MAX.into()),
        "uint" => (0.into(), usize::MAX.into()),
        _ => return None,
    })
}
