//! APIs want the top of a schema to be a plain object, with plain names for its properties.

use harness_sdk::prelude::*;

use super::walk::define_required;
use super::{Notes, Object, absorb, describe, has_type, take_array, take_object};

pub fn shape(mut schema: Object, notes: &mut Notes) -> Result<Object, String> {
    if let Some(kind) = schema.get("type").filter(|_| !has_type(&schema, "object")) {
        return Err(format!("its schema has the type {kind}, but arguments are an object"));
    }
    if schema.contains_key("anyOf") {
        merge_choices(&mut schema)?;
        notes.add("", "is a choice at the top level, whose branches were merged");
    }
    if schema.insert("type".into(), "object".into()).is_none() && notes.0.is_empty() {
        notes.add("", "has no `type`, which was added");
    }
    define_required(&mut schema);
    if !schema.contains_key("properties") {
        notes.add("", "is an object without `properties`, which were added");
        schema.insert("properties".into(), json!({}));
    }
    let kept = ["type", "description", "properties", "required", "additionalProperties"];
    schema.retain(|keyword, _| kept.contains(&keyword.as_str()));
    describe_odd_names(&mut schema, notes);
    Ok(schema)
}

fn merge_choices(schema: &mut Object) -> Result<(), String> {
    let mut branches = Vec::new();
    let mut waiting = take_array(schema, "anyOf");
    waiting.reverse();
    while let Some(branch) = waiting.pop() {
        let Value::Object(mut branch) = branch else { continue };
        let inner = take_array(&mut branch, "anyOf");
        let is_only_a_choice = !inner.is_empty() && !branch.contains_key("properties");
        waiting.extend(inner.into_iter().rev());
        if !is_only_a_choice && (has_type(&branch, "object") || !branch.contains_key("type")) {
            branches.push(branch);
        }
    }
    if branches.is_empty() {
        return Err("no branch of its schema is an object, but arguments are one".into());
    }
    let (mut forms, mut demands) = (Object::new(), Vec::new());
    for mut branch in branches {
        for (name, form) in take_object(&mut branch, "properties") {
            if let Value::Array(known) = forms.entry(name).or_insert(json!([]))
                && form != json!({})
                && !known.contains(&form)
            {
                known.push(form);
            }
        }
        demands.push(take_array(&mut branch, "required"));
    }
    let properties =
        forms.into_iter().map(|(name, forms)| match forms.as_array().map(|it| &it[..]) {
            Some([]) => (name, json!({})),
            Some([only]) => (name, only.clone()),
            _ => (name, json!({"anyOf": forms})),
        });
    let mut merged =
        Object::from_iter([("properties".into(), Value::Object(properties.collect()))]);
    let is_common = |name: &&Value| demands.iter().all(|demand| demand.contains(name));
    let common = Vec::from_iter(demands.iter().take(1).flatten().filter(is_common).cloned());
    if demands.iter().all(|demand| demand.len() > common.len()) {
        let names = |demand: &Vec<Value>| {
            Vec::from_iter(demand.iter().filter_map(Value::as_str)).join(" and ")
        };
        let choices = Vec::from_iter(demands.iter().map(names)).join("; or ");
        describe(schema, &format!("Give {choices}."));
    }
    if !common.is_empty() {
        merged.insert("required".into(), common.into());
    }
    absorb(schema, merged);
    Ok(())
}

/// A model can still send such an argument, so nothing has to be renamed on the way back.
fn describe_odd_names(schema: &mut Object, notes: &mut Notes) {
    let is_plain = |name: &str| {
        let is_legal = |byte: u8| byte.is_ascii_alphanumeric() || b"_.-".contains(&byte);
        (1..=64).contains(&name.len()) && name.bytes().all(is_legal)
    };
    let Some(Value::Object(properties)) = schema.get_mut("properties") else { return };
    if properties.keys().all(|name| is_plain(name)) {
        return;
    }
    let (plain, odd): (Object, Object) =
        std::mem::take(properties).into_iter().partition(|(name, _)| is_plain(name));
    *properties = plain;
    let (required, odd_required): (Vec<Value>, Vec<Value>) = take_array(schema, "required")
        .into_iter()
        .partition(|name| name.as_str().is_some_and(is_plain));
    for (name, form) in odd {
        notes.add(&name, "has a name that an API refuses, so it is described in words");
        let name = Value::from(name);
        let verb = if odd_required.contains(&name) { "requires" } else { "takes" };
        describe(schema, &format!("Also {verb} the key {name}: {form}."));
    }
    if !required.is_empty() {
        schema.insert("required".into(), required.into());
    }
    schema.insert("additionalProperties".into(), true.into());
}
