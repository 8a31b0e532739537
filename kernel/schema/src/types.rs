//! Sets of JSON types, and which of them a schema admits.

use std::collections::HashMap;

use serde_json::Value;

use crate::number;
use crate::schema::{CHOICES, list, literals, parts};
use crate::walk::MAX_DEPTH;

#[derive(Clone, Copy, PartialEq)]
pub struct Types(u8);

impl Types {
    pub const NONE: Self = Self(0);
    pub const NULL: Self = Self(1);
    pub const BOOLEAN: Self = Self(2);
    pub const INTEGER: Self = Self(4);
    pub const FRACTION: Self = Self(8);
    pub const STRING: Self = Self(16);
    pub const ARRAY: Self = Self(32);
    pub const OBJECT: Self = Self(64);
    pub const ALL: Self = Self(127);

    pub fn named(name: &str) -> Option<Self> {
        Some(match name {
            "null" => Self::NULL,
            "boolean" => Self::BOOLEAN,
            "integer" => Self::INTEGER,
            "number" => Self::INTEGER.or(Self::FRACTION),
            "string" => Self::STRING,
            "array" => Self::ARRAY,
            "object" => Self::OBJECT,
            _ => return None,
        })
    }

    pub fn of(value: &Value) -> Self {
        match value {
            Value::Null => Self::NULL,
            Value::Bool(_) => Self::BOOLEAN,
            Value::Number(n) if number::float(n).fract() == 0.0 => Self::INTEGER,
            Value::Number(_) => Self::FRACTION,
            Value::String(_) => Self::STRING,
            Value::Array(_) => Self::ARRAY,
            Value::Object(_) => Self::OBJECT,
        }
    }

    /// What the `type` keyword of this very schema says.
    pub fn stated(schema: &Value) -> Self {
        let names = std::iter::once(&schema["type"]).chain(list(schema, "type"));
        names.filter_map(|name| Self::named(name.as_str()?)).reduce(Self::or).unwrap_or(Self::ALL)
    }

    /// The types of which the schema may accept some value.
    pub fn admitted(root: &Value, schema: &Value) -> Self {
        Survey { root, count_literals: true, known: HashMap::new() }.visit(schema, 0)
    }

    /// The admitted types, less those that only a `const` or `enum` lets in.
    pub fn unlisted(root: &Value, schema: &Value) -> Self {
        Survey { root, count_literals: false, known: HashMap::new() }.visit(schema, 0)
    }

    pub fn or(self, other: Self) -> Self {
        Self(self.0 | other.0)
    }

    pub fn overlaps(self, other: Self) -> bool {
        self.0 & other.0 != 0
    }

    pub fn covers(self, other: Self) -> bool {
        self.or(other) == self
    }

    /// Only the kinds of number.
    pub fn numeric(self) -> Self {
        Self(self.0 & Self::INTEGER.or(Self::FRACTION).0)
    }

    pub fn includes(self, value: &Value) -> bool {
        self.overlaps(Self::of(value))
    }
}

struct Survey<'s> {
    root: &'s Value,
    count_literals: bool,
    known: HashMap<*const Value, Types>,
}

impl<'s> Survey<'s> {
    fn visit(&mut self, schema: &'s Value, depth: usize) -> Types {
        if schema == false {
            return Types::NONE;
        }
        if let Some(&types) = self.known.get(&std::ptr::from_ref(schema)) {
            return types;
        }
        if depth > MAX_DEPTH {
            return Types::ALL;
        }
        // What a cycle finds when it comes back here.
        self.known.insert(schema, Types::ALL);
        let mut types = Types::stated(schema);
        if let Some(values) = literals(schema) {
            types.0 &= values
                .iter()
                .filter(|_| self.count_literals)
                .map(Types::of)
                .fold(Types::NONE, Types::or)
                .0;
        }
        for part in parts(self.root, schema) {
            types.0 &= self.visit(part, depth + 1).0;
        }
        for keyword in CHOICES {
            let branches = list(schema, keyword).iter().map(|branch| self.visit(branch, depth + 1));
            types.0 &= branches.reduce(Types::or).unwrap_or(Types::ALL).0;
        }
        if schema["nullable"] == true {
            types = types.or(Types::NULL);
        }
        self.known.insert(schema, types);
        types
    }
}
