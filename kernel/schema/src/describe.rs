//! Answers questions about a place in a schema, with no value at hand.

use serde_json::Value;

use crate::Step;
use crate::schema::{Patterns, alternatives, entries, item, items, reach};
use crate::types::Types;

/// What a schema says of one place in a value. See [`describe`].
#[derive(Clone, Debug)]
pub struct Described<'a> {
    root: &'a Value,
    schemas: Vec<&'a Value>,
}

/// The schema of the value at `keys` (through `$ref`, nullable wrappers, `anyOf`/`oneOf`/`allOf`,
/// `properties`, `additionalProperties`).
pub fn describe<'a>(schema: &'a Value, keys: &[&str]) -> Described<'a> {
    let mut patterns = Patterns::default();
    let start = Described { root: schema, schemas: vec![schema] };
    keys.iter().fold(start, |place, key| place.descend(|schema| patterns.member(schema, key)))
}

impl<'a> Described<'a> {
    /// Whether some schema describes the value.
    pub fn is_known(&self) -> bool {
        self.schemas.iter().any(|&schema| schema != false)
    }

    /// Whether some value of `json_type` ("string", "array", ...) may stand here, so "integer" and
    /// "number" imply each other. True if nothing is said of type.
    pub fn accepts(&self, json_type: &str) -> bool {
        let said = self.schemas.iter().map(|schema| Types::admitted(self.root, schema));
        let said =
            said.filter(|&types| types != Types::ALL && types != Types::NONE).reduce(Types::or);
        said.is_none_or(|said| Types::named(json_type).is_some_and(|asked| said.overlaps(asked)))
    }

    /// As [`accepts`](Self::accepts), for the items of an array here.
    pub fn items_accept(&self, json_type: &str) -> bool {
        self.descend(all_items).accepts(json_type)
    }

    /// Whether `keyword`, such as "writeOnly", is true beside the `$ref`, in its target or in a branch.
    pub fn is_marked(&self, keyword: &str) -> bool {
        self.expanded().iter().any(|schema| schema[keyword] == true)
    }

    /// The place at `path`, and whether a value there could give a secret away.
    pub(crate) fn locate(
        root: &'a Value,
        path: &[Step],
        patterns: &mut Patterns<'a>,
    ) -> (Self, bool) {
        let mut place = Self { root, schemas: vec![root] };
        let mut inside_secret = false;
        for step in path {
            inside_secret |= place.is_marked("writeOnly");
            place = match step {
                Step::Key(key) => place.descend(|schema| patterns.member(schema, key)),
                Step::Index(index) => place.descend(|schema| {
                    item(schema, *index).into_iter().chain(schema.get("contains"))
                }),
            };
        }
        // A string written where a table of secrets belongs is probably the secret itself.
        let within = reach(place.schemas.clone(), |schema| {
            let members = entries(schema, "properties").chain(entries(schema, "patternProperties"));
            let members =
                members.map(|(_, member)| member).chain(schema.get("additionalProperties"));
            possibilities(root, schema).chain(members).chain(all_items(schema))
        });
        (place, inside_secret || within.iter().any(|schema| schema["writeOnly"] == true))
    }

    /// Every schema that might apply here.
    pub(crate) fn expanded(&self) -> Vec<&'a Value> {
        reach(self.schemas.clone(), |schema| possibilities(self.root, schema))
    }

    fn descend<I: IntoIterator<Item = &'a Value>>(
        &self,
        children: impl FnMut(&'a Value) -> I,
    ) -> Self {
        Self { root: self.root, schemas: self.expanded().into_iter().flat_map(children).collect() }
    }
}

fn possibilities<'a>(root: &'a Value, schema: &'a Value) -> impl Iterator<Item = &'a Value> {
    alternatives(root, schema).chain(schema.get("then")).chain(schema.get("else"))
}

fn all_items(schema: &Value) -> impl Iterator<Item = &Value> {
    let (leading, rest) = items(schema);
    leading.iter().chain(rest)
}
