//! JSON that means the same to every reader, and places in its text.

use std::collections::{HashMap, HashSet};
use std::fmt;

use harness_sdk::prelude::*;
use serde::de::{self, Deserializer, MapAccess, SeqAccess, Visitor};
use serde_json::value::RawValue;

/// Refuses a repeated key: we would check its last value, and another reader might take the first.
pub fn parse(text: &str) -> serde_json::Result<Value> {
    serde_json::from_str::<UniqueKeys>(text)?;
    serde_json::from_str(text)
}

/// The line, from 1, of the value at this JSON pointer.
pub fn line_of(text: &str, pointer: &str) -> usize {
    let mut place = text.trim_start();
    for step in pointer.split('/').skip(1) {
        let Some(inner) = member(place, &step.replace("~1", "/").replace("~0", "~")) else { break };
        place = inner;
    }
    let offset = place.as_ptr().addr() - text.as_ptr().addr();
    text[..offset].matches('\n').count() + 1
}

fn member<'a>(text: &'a str, key: &str) -> Option<&'a str> {
    let found: &RawValue = match serde_json::from_str::<HashMap<String, &RawValue>>(text) {
        Ok(members) => members.get(key).copied()?,
        Err(_) => {
            serde_json::from_str::<Vec<&RawValue>>(text).ok()?.get(key.parse::<usize>().ok()?)?
        }
    };
    Some(found.get())
}

struct UniqueKeys;

impl<'de> Deserialize<'de> for UniqueKeys {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(Self)
    }
}

macro_rules! accept {
    ($($method:ident($($value:ty)?),)*) => {$(
        fn $method<E>(self $(, _: $value)?) -> Result<Self, E> {
            Ok(self)
        }
    )*};
}

impl<'de> Visitor<'de> for UniqueKeys {
    type Value = Self;

    fn expecting(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str("a JSON value")
    }

    accept! {
        visit_unit(),
        visit_bool(bool),
        visit_i64(i64),
        visit_u64(u64),
        visit_f64(f64),
        visit_str(&str),
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut items: A) -> Result<Self, A::Error> {
        while items.next_element::<Self>()?.is_some() {}
        Ok(self)
    }

    fn visit_map<A: MapAccess<'de>>(self, mut members: A) -> Result<Self, A::Error> {
        let mut keys = HashSet::new();
        while let Some(key) = members.next_key::<String>()? {
            if let Some(key) = keys.replace(key) {
                return Err(de::Error::custom(format!("the key {key:?} comes twice")));
            }
            members.next_value::<Self>()?;
        }
        Ok(self)
    }
}
