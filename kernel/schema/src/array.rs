//! The keywords for arrays.

use std::collections::HashMap;

use serde_json::Value;

use crate::number::canonical;
use crate::walk::{Flow, Walk};
use crate::{Step, schema, words};

impl<'s> Walk<'s> {
    pub fn array(&mut self, schema: &'s Value, items: &[Value]) -> Flow {
        self.count(schema, ["minItems", "maxItems"], "item", || items.len())?;
        for (index, item) in items.iter().enumerate() {
            let Some(wanted) = schema::item(schema, index) else { break };
            self.at(Step::Index(index), |walk| walk.validate(wanted, item))?;
        }
        if schema["uniqueItems"] == true {
            self.unique(items)?;
        }
        schema.get("contains").map_or(Ok(()), |wanted| self.contains(schema, wanted, items))
    }

    fn unique(&mut self, items: &[Value]) -> Flow {
        self.spend(items.len())?;
        let mut seen = HashMap::new();
        for (index, item) in items.iter().enumerate() {
            let first = *seen.entry(canonical(item)).or_insert(index);
            if first != index {
                let original = words::name(&[self.path.as_slice(), &[Step::Index(first)]].concat());
                self.at(Step::Index(index), |walk| {
                    walk.fault(|| (format!("repeats {original}"), "remove it".into()))
                })?;
            }
        }
        Ok(())
    }

    fn contains(&mut self, schema: &'s Value, wanted: &'s Value, items: &[Value]) -> Flow {
        let found = items.iter().filter(|item| self.passes(wanted, item)).count() as u64;
        let least = schema["minContains"].as_u64().unwrap_or(1);
        let most = schema["maxContains"].as_u64().unwrap_or(u64::MAX);
        let (relation, bound, verb) = match found {
            _ if found < least => ("at least", least, "add"),
            _ if found > most => ("at most", most, "remove"),
            _ => return Ok(()),
        };
        let root = self.root;
        self.fault(|| {
            let cause = format!(
                "must have {relation} {}, but has {found}",
                words::counted(bound, "matching item")
            );
            (
                cause,
                format!(
                    "{verb} {} that fits the schema's `contains`",
                    words::wanted(root, &[wanted])
                ),
            )
        })
    }
}
