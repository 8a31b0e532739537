//! Rewrites a value before it is judged. No other module changes it.

use serde_json::{Map, Value};

use crate::choice::{names, tags};
use crate::number;
use crate::schema::{CHOICES, item, list, literals, parts, required};
use crate::types::Types;
use crate::walk::{Walk, is_right_sort, size};

impl<'s> Walk<'s> {
    /// Normalises integers and, if asked, coerces.
    pub fn repair(&mut self, schema: &'s Value, value: &mut Value, coerce: bool) {
        if !schema.is_object() || !matches!(self.enter(schema, value), Ok(true)) {
            return;
        }
        match value {
            Value::Object(map) => self.repair_members(schema, map, coerce),
            Value::Array(items) => {
                for (index, value) in items.iter_mut().enumerate() {
                    let Some(wanted) = item(schema, index) else { break };
                    self.repair(wanted, value, coerce);
                }
            }
            _ => repair_scalar(schema, value, coerce),
        }
        for part in parts(self.root, schema) {
            self.repair(part, value, coerce);
        }
        for keyword in CHOICES {
            self.repair_choice(list(schema, keyword), value, coerce);
        }
        if let Some(next) = self.consequence(schema, value) {
            self.repair(next, value, coerce);
        }
        self.leave();
    }

    fn repair_members(&mut self, schema: &'s Value, map: &mut Map<String, Value>, coerce: bool) {
        map.retain(|key, member| {
            if coerce
                && member.is_null()
                && let Some(property) = schema["properties"].get(key)
                && !required(schema).any(|other| other == key)
            {
                return self.passes(property, member);
            }
            for wanted in self.patterns.member(schema, key) {
                self.repair(wanted, member, coerce);
            }
            true
        });
    }

    fn repair_choice(&mut self, branches: &'s [Value], value: &mut Value, coerce: bool) {
        if let Some(branch) = branches.iter().find(|branch| self.passes(branch, value)) {
            return self.repair(branch, value, false);
        }
        for branch in branches.iter().filter(|_| coerce) {
            if self.spend(1 + size(value) / 8).is_err() {
                return;
            }
            if !has_other_tag(self.root, branch, value) {
                // On a copy, so that a branch that still fails leaves nothing behind.
                let mut copy = value.clone();
                self.repair(branch, &mut copy, true);
                if self.passes(branch, &copy) {
                    *value = copy;
                    return;
                }
            }
        }
    }
}

fn repair_scalar(schema: &Value, value: &mut Value, coerce: bool) {
    let stated = Types::stated(schema);
    // Whether the type suits, leaving it to validation to say if the value does.
    let suits = |value: &Value| {
        stated.includes(value) && (stated != Types::ALL || is_right_sort(schema, value))
    };
    if let Value::Number(given) = value {
        let lists_integers = literals(schema).is_some_and(|all| !all.iter().any(Value::is_f64));
        let wants_integer = stated.overlaps(Types::INTEGER)
            && (lists_integers || !stated.overlaps(Types::FRACTION));
        if wants_integer && let Some(integer) = number::normalised(given) {
            *given = integer;
        }
    } else if coerce && !suits(value) {
        // A float here is a fraction, or an integer too large to hold exactly.
        let is_exact = |meant: &Value| !meant.is_f64() || stated.overlaps(Types::FRACTION);
        if let Some(meant) = reading(value).filter(suits).filter(is_exact) {
            *value = meant;
        }
    }
}

/// The number or boolean that a string spells.
fn reading(value: &Value) -> Option<Value> {
    let text = value.as_str()?;
    text.parse().ok().map(Value::Bool).or_else(|| number::parse(text).map(Value::Number))
}

/// Whether no repair can help. Trying every variant of a recursive enum would take exponential time.
fn has_other_tag(root: &Value, branch: &Value, value: &Value) -> bool {
    value.is_object()
        && tags(root, branch).any(|(key, tag)| {
            let given = &value[key];
            !given.is_null()
                && !names(root, tag, given)
                && !reading(given).is_some_and(|meant| names(root, tag, &meant))
        })
}

/// Whether there is anything to normalise.
pub fn holds_whole_float(value: &Value) -> bool {
    match value {
        Value::Number(given) => number::normalised(given).is_some(),
        Value::Array(items) => items.iter().any(holds_whole_float),
        Value::Object(map) => map.values().any(holds_whole_float),
        _ => false,
    }
}
