//! The keywords for objects.

use serde_json::{Map, Value};

use crate::schema::{entries, required};
use crate::walk::{Flow, Walk};
use crate::{Kind, Step, words};

impl<'s> Walk<'s> {
    pub fn object(&mut self, schema: &'s Value, map: &Map<String, Value>) -> Flow {
        self.spend(map.len() / 8)?;
        if schema["additionalProperties"] == false {
            for key in map.keys() {
                if self.patterns.declared(schema, key).is_empty() {
                    self.unknown_key(key, &[schema])?;
                }
            }
        }
        for key in required(schema).filter(|&key| !map.contains_key(key)) {
            self.missing_key(key, Vec::from_iter(schema["properties"].get(key)), None)?;
        }
        for (present, needs) in
            entries(schema, "dependentRequired").filter(|&(key, _)| map.contains_key(key))
        {
            let needs = needs.as_array().into_iter().flatten().filter_map(Value::as_str);
            for key in needs.filter(|&key| !map.contains_key(key)) {
                self.missing_key(
                    key,
                    Vec::from_iter(schema["properties"].get(key)),
                    Some(present),
                )?;
            }
        }
        self.count(schema, ["minProperties", "maxProperties"], "key", || map.len())?;
        if let Some(names) = schema.get("propertyNames") {
            map.keys().try_for_each(|key| self.key_name(names, key))?;
        }
        // Scalars first: a wrong tag then fails a branch before its recursive members are visited.
        let is_nested = |member: &Value| member.is_object() || member.is_array();
        let scalars = map.iter().filter(|(_, member)| !is_nested(member));
        for (key, member) in scalars.chain(map.iter().filter(|(_, member)| is_nested(member))) {
            for wanted in self.patterns.member(schema, key) {
                let is_reported =
                    wanted == false && std::ptr::eq(wanted, &schema["additionalProperties"]);
                if !is_reported {
                    self.at(Step::Key(key.clone()), |walk| walk.validate(wanted, member))?;
                }
            }
        }
        Ok(())
    }

    fn key_name(&mut self, names: &'s Value, key: &str) -> Flow {
        if self.passes(names, &key.into()) {
            return Ok(());
        }
        self.at(Step::Key(key.into()), |walk| {
            walk.report(Kind::UnknownKey, |walk| {
                (
                    format!("key {} is not allowed", words::name(&walk.path)),
                    words::rename(walk.root, names, key),
                )
            })
        })
    }
}
