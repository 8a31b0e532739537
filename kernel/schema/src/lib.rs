//! Checks JSON against a JSON Schema, and explains what is wrong.
//!
//! The schema is read as it is, with no compile step.
//!
//! ```
//! use harness_schema::{Options, check};
//! use serde_json::json;
//!
//! let schema = json!({"properties": {"pace": {"type": "integer", "default": 200}}});
//! let problems = check(&schema, &mut json!({"pace": "ten"}), Options::default());
//! assert_eq!(problems[0].cause, r#"`pace` must be a whole number, but is "ten""#);
//! assert_eq!(problems[0].remedy, "write a whole number, such as 200");
//! ```
//!
//! # Keywords
//!
//! | For | Checked |
//! |---|---|
//! | any value | boolean schemas, `type`, `enum`, `const`, OpenAPI's `nullable` |
//! | composition | `allOf`, `anyOf`, `oneOf`, `not`, `if`/`then`/`else`, `$ref` to `#` or `#/a/pointer` |
//! | objects | `properties`, `patternProperties`, `additionalProperties`, `required`, `dependentRequired`, `propertyNames`, `minProperties`, `maxProperties` |
//! | arrays | `prefixItems`, `items` (and draft 7's tuples, with `additionalItems`), `contains`, `minContains`, `maxContains`, `minItems`, `maxItems`, `uniqueItems` |
//! | strings | `minLength`, `maxLength`, `pattern` |
//! | numbers | `minimum`, `maximum`, their exclusive forms (draft 4's too), `multipleOf`, and the ranges of integer formats such as `uint32` |
//!
//! `unevaluatedProperties: false` rejects unknown keys as [`Options::closed`] does, so it plays no
//! part in choosing a branch.
//!
//! Everything else is ignored, notably: other `format`s, `dependencies`, `dependentSchemas`,
//! `unevaluatedItems`, a schema under `unevaluatedProperties`, the `content*` keywords, `$schema`,
//! `$id`, `$anchor`, `$dynamicRef` and `$recursiveRef`. So are a malformed keyword, a pattern that
//! `regex-lite` cannot compile, and a `$ref` that is remote, dangling or leads back to itself.
//!
//! # Limits
//!
//! Work is bounded in proportion to the size of the value. A check that runs past the bound
//! reports a problem, so that nothing passes unchecked.
//!
//! Messages never quote an array or an object, nor a value whose schema is `writeOnly`, lies inside
//! such a schema, or contains one.

mod array;
mod choice;
mod closed;
mod describe;
mod digits;
mod explain;
mod nearest;
mod number;
mod object;
mod problem;
mod repair;
mod scalar;
mod schema;
mod types;
mod variables;
mod walk;
mod words;

use serde_json::Value;

pub use describe::{Described, describe};
pub use digits::{long_integer, parse_exactly};
pub use nearest::nearest;
pub use problem::{Kind, Problem, Step};
pub use variables::expand;

/// How [`check`] departs from the specification. By default it does not.
#[derive(Clone, Copy, Debug, Default)]
pub struct Options {
    /// Accept, and rewrite in place, a value that means exactly one thing in the wanted type.
    ///
    /// A string that spells a number or a boolean becomes one, and null is removed from an optional
    /// property that does not accept it. A value that is valid as it stands is not coerced.
    pub coerce: bool,
    /// Treat an object schema that says nothing of `additionalProperties` as closed.
    ///
    /// A key is known if any schema that applies to the object names it, so composed schemas work.
    pub closed: bool,
}

/// Checks `value` against `schema`. Returns no problems if it is valid, and at most ten.
///
/// In every mode, an integer written as `3.0` is rewritten to `3`, so that serde accepts it.
pub fn check(schema: &Value, value: &mut Value, options: Options) -> Vec<Problem> {
    let mut walk = walk::Walk::new(schema, value);
    if options.coerce || repair::holds_whole_float(value) {
        let coerce = options.coerce && !walk.passes(schema, value);
        walk.repair(schema, value, coerce);
    }
    // Unknown keys come first, as a misspelt key often explains a missing one.
    let _ =
        walk.close(vec![schema], value, options.closed).and_then(|()| walk.validate(schema, value));
    walk.finish()
}
