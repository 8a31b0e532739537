//! Finds keys that no schema names.
//!
//! This is a pass of its own because several schemas may share an object between them, as with
//! `allOf` or a flattened enum, and none of them alone knows all its keys.

use serde_json::Value;

use crate::Step;
use crate::choice::{Aim, aim};
use crate::schema::{CHOICES, item, list, parts, reach, required};
use crate::types::Types;
use crate::walk::{Flow, Walk};

impl<'s> Walk<'s> {
    pub fn close(&mut self, schemas: Vec<&'s Value>, value: &Value, closed: bool) -> Flow {
        if schemas.is_empty() || !(value.is_object() || value.is_array()) {
            return Ok(());
        }
        let mut decided = true;
        let schemas = reach(schemas, |schema| self.applying(schema, value, &mut decided));
        self.spend(schemas.len())?;
        // Validation reports these, and the keys of a value of the wrong shape would only be noise.
        if !decided || schemas.iter().any(|schema| !Types::stated(schema).includes(value)) {
            return Ok(());
        }
        for (index, value) in value.as_array().into_iter().flatten().enumerate() {
            let wanted = schemas.iter().filter_map(|schema| item(schema, index)).collect();
            self.at(Step::Index(index), |walk| walk.close(wanted, value, closed))?;
        }
        let closes = closes(&schemas, closed);
        for (key, value) in value.as_object().into_iter().flatten() {
            let wanted: Vec<_> =
                schemas.iter().flat_map(|schema| self.patterns.member(schema, key)).collect();
            if closes && wanted.is_empty() && !schemas.iter().any(|schema| mentions(schema, key)) {
                self.unknown_key(key, &schemas)?;
            }
            self.at(Step::Key(key.clone()), |walk| walk.close(wanted, value, closed))?;
        }
        Ok(())
    }

    /// The schemas that `schema` brings to bear on this value. Clears `decided` if there is no telling.
    fn applying(&mut self, schema: &'s Value, value: &Value, decided: &mut bool) -> Vec<&'s Value> {
        let mut found: Vec<_> =
            parts(self.root, schema).chain(self.consequence(schema, value)).collect();
        for branches in CHOICES.map(|keyword| list(schema, keyword)) {
            let before = found.len();
            found.extend(branches.iter().filter(|branch| self.passes(branch, value)));
            if found.len() == before && !branches.is_empty() {
                match aim(self.root, branches, value) {
                    Aim::Branch(branch) => found.push(branch),
                    _ => *decided = false,
                }
            }
        }
        found
    }
}

fn closes(schemas: &[&Value], closed: bool) -> bool {
    let said: Vec<_> =
        schemas.iter().filter_map(|schema| schema.get("unevaluatedProperties")).collect();
    if !said.is_empty() {
        return said.into_iter().all(|said| said == false);
    }
    let is_for_objects =
        |schema: &&Value| schema.get("properties").is_some() || Types::stated(schema) != Types::ALL;
    // `propertyNames` marks a map, whose keys are not listed.
    closed
        && schemas.iter().any(is_for_objects)
        && schemas.iter().all(|schema| schema.get("propertyNames").is_none())
}

/// Whether the schema knows a key that it gives no schema to.
fn mentions(schema: &Value, key: &str) -> bool {
    required(schema).any(|other| other == key) || schema["if"]["properties"].get(key).is_some()
}
