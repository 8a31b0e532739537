//! The keywords of JSON Schema, by the form of value that each takes.

/// What a keyword's value must be.
#[derive(Clone, Copy, PartialEq)]
pub enum Form {
    Schema,
    /// A schema, or draft 7's list of them.
    Items,
    SchemaList,
    SchemaMap,
    Types,
    Reference,
    Pattern,
    Count,
    Number,
    /// A number, or draft 4's flag.
    Bound,
    Positive,
    Flag,
    Names,
    NamesMap,
    Values,
    Any,
    /// It constrains nothing.
    Annotation,
    /// It constrains, and `harness_schema` does not check it in full. This says what to write.
    Unchecked(&'static str),
}

const GROUPS: &[(Form, &[&str])] = &[
    (Form::Schema, &["additionalItems", "additionalProperties", "contains", "propertyNames"]),
    (Form::Schema, &["not", "if", "then", "else"]),
    (Form::Items, &["items"]),
    (Form::SchemaList, &["allOf", "anyOf", "oneOf", "prefixItems"]),
    (Form::SchemaMap, &["properties", "patternProperties"]),
    (Form::Types, &["type"]),
    (Form::Reference, &["$ref"]),
    (Form::Pattern, &["pattern"]),
    (Form::Count, &["minLength", "maxLength", "minProperties", "maxProperties"]),
    (Form::Count, &["minItems", "maxItems", "minContains", "maxContains"]),
    (Form::Number, &["minimum", "maximum"]),
    (Form::Bound, &["exclusiveMinimum", "exclusiveMaximum"]),
    (Form::Positive, &["multipleOf"]),
    (Form::Flag, &["uniqueItems", "nullable"]),
    (Form::Names, &["required"]),
    (Form::NamesMap, &["dependentRequired"]),
    (Form::Values, &["enum"]),
    (Form::Any, &["const"]),
    // A definition matters only if a `$ref` leads to it.
    (Form::Annotation, &["$defs", "definitions", "$schema", "$id", "id", "$comment"]),
    (Form::Annotation, &["$anchor", "$dynamicAnchor", "$recursiveAnchor", "$vocabulary"]),
    (Form::Annotation, &["title", "description", "default", "example", "examples", "format"]),
    (Form::Annotation, &["deprecated", "readOnly", "writeOnly"]),
    (Form::Annotation, &["contentEncoding", "contentMediaType", "contentSchema"]),
    (Form::Unchecked("`dependentRequired`, or `if` and `then`"), &["dependencies"]),
    (Form::Unchecked("`if` and `then`"), &["dependentSchemas"]),
    (Form::Unchecked("`additionalProperties`"), &["unevaluatedProperties"]),
    (Form::Unchecked("`items`"), &["unevaluatedItems"]),
    (Form::Unchecked("`$ref`"), &["$dynamicRef", "$recursiveRef"]),
    (Form::Unchecked("`allOf`, `not` or `multipleOf`"), &["extends", "disallow", "divisibleBy"]),
];

/// The names that `type` takes.
pub const TYPES: [&str; 7] = ["object", "array", "string", "number", "integer", "boolean", "null"];

/// Those whose schemas apply to the same value, and not to a part of it.
pub const IN_PLACE: [&str; 8] = ["$ref", "allOf", "anyOf", "oneOf", "not", "if", "then", "else"];

/// Lower and upper limits.
pub const RANGES: [[&str; 2]; 5] = [
    ["minimum", "maximum"],
    ["minLength", "maxLength"],
    ["minItems", "maxItems"],
    ["minContains", "maxContains"],
    ["minProperties", "maxProperties"],
];

impl Form {
    pub fn of(keyword: &str) -> Option<Self> {
        GROUPS.iter().find(|(_, keywords)| keywords.contains(&keyword)).map(|(form, _)| *form)
    }
}

/// The constraint that an unknown keyword looks like a slip for.
pub fn meant(unknown: &str) -> Option<&'static str> {
    let constraints = GROUPS.iter().filter(|(form, _)| *form != Form::Annotation);
    let names = constraints.flat_map(|(_, keywords)| keywords.iter().copied());
    // An extension, such as `x-nullable` or `enumNames`, adds to a keyword's name on purpose.
    harness_schema::nearest(unknown, names)
        .filter(|name| !unknown.starts_with("x-") && unknown.len() <= name.len() + 2)
}
