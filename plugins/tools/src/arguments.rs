//! Turns a model's call into one that can run, or into what the model must be told.

use harness_schema::Options;
use harness_sdk::prelude::*;
use harness_seams::message::{Defect, ToolCall};
use harness_seams::tools::{Offered, ToolUse};

use crate::described::Schema;
use crate::loose;
use crate::tool::Tool;

pub fn check(tool: &Tool, call: ToolCall) -> Result<ToolUse, String> {
    let parsed = match call.defect {
        Some(defect) => Err(defect),
        None => serde_json::from_str::<serde_json::Map<_, _>>(&call.arguments)
            .map_err(|error| Defect::new("", error.to_string()).cut(error.is_eof())),
    };
    let mut arguments = Value::Object(parsed.map_err(|defect| explain(&defect))?);
    if let Some(number) = harness_schema::long_integer(&call.arguments) {
        return Err(format!(
            "Nothing ran: {number:.80} does not fit in 64 bits, and would be rounded.\n\
             Send it as a string, if `{}` takes one there. If not, tell the user.",
            call.name
        ));
    }
    let options = Options { coerce: true, ..Options::default() };
    let mut problems = harness_schema::check(&schema(tool), &mut arguments, options);
    problems.retain(|problem| !(tool.is_sourced() && loose::is_surrender(problem)));
    if !problems.is_empty() {
        let lines: String = problems
            .iter()
            .map(|problem| format!("\n- {}; {}", problem.cause, problem.remedy))
            .collect();
        return Err(format!("Nothing ran: the arguments do not fit `{}`.{lines}", call.name));
    }
    let Offered { name, effect, subject, full_name, always_asks, .. } = &tool.offered;
    let call = ToolUse::new(call.id, name, arguments).effect(*effect).subject(subject);
    Ok(call.full_name(full_name).always_asks(*always_asks))
}

fn schema(tool: &Tool) -> Value {
    let Schema { original, shown, .. } = tool.described.schema();
    let mut schema = original.as_ref().unwrap_or(shown).clone();
    if tool.is_sourced() {
        loose::loosen(&mut schema);
        if loose::is_open(&schema) {
            return schema;
        }
    }
    closed(schema)
}

/// An argument that was ignored, such as `append` on a write, would do harm in silence. So a plain
/// list of parameters takes no others, whether or not it spends the tokens to say so.
fn closed(mut schema: Value) -> Value {
    const OPENERS: [&str; 9] = [
        "additionalProperties",
        "patternProperties",
        "$ref",
        "allOf",
        "anyOf",
        "oneOf",
        "if",
        "dependentSchemas",
        "dependencies",
    ];
    if schema.get("properties").is_some()
        && OPENERS.iter().all(|keyword| schema.get(keyword).is_none())
    {
        schema["additionalProperties"] = false.into();
    }
    schema
}

fn explain(defect: &Defect) -> String {
    let reason = &defect.reason;
    if defect.cut {
        format!(
            "Nothing ran: the call was cut off before its arguments were complete ({reason}).\n\
             Send it again, in smaller pieces if it was long."
        )
    } else {
        format!(
            "Nothing ran: the arguments are not a valid JSON object ({reason}).\n\
             Send the call again with valid JSON."
        )
    }
}
