//! Turns a model's call into one that can run, or into what the model must be told.

use harness_schema::Options;
use harness_sdk::prelude::*;
use harness_seams::message::{Defect, ToolCall};
use harness_seams::tools::{ToolEntry, ToolUse};

const MAX_NAMES_LISTED: usize = 40;

pub fn find<'a>(tools: &'a [ToolEntry], name: &str) -> Result<&'a ToolEntry, String> {
    tools.iter().find(|tool| tool.spec.name == name).ok_or_else(|| {
        let names = tools.iter().map(|tool| tool.spec.name.as_str());
        let hint = match harness_schema::nearest(name, names.clone()) {
            Some(near) => format!("Did you mean `{near}`?"),
            None if tools.is_empty() => "No tools are offered.".into(),
            None => format!(
                "Use one of: {}.",
                names.take(MAX_NAMES_LISTED).collect::<Vec<_>>().join(", ")
            ),
        };
        format!("Nothing ran: there is no tool `{name:.80}`. {hint}")
    })
}

pub fn check(tool: &ToolEntry, call: ToolCall) -> Result<ToolUse, String> {
    let parsed = match call.defect {
        Some(defect) => Err(defect),
        None => serde_json::from_str::<serde_json::Map<_, _>>(&call.arguments)
            .map_err(|error| Defect::new("", error.to_string()).cut(error.is_eof())),
    };
    let mut arguments = Value::Object(parsed.map_err(|defect| explain(&defect))?);
    let options = Options { coerce: true, ..Options::default() };
    let problems = harness_schema::check(&closed(&tool.spec.parameters), &mut arguments, options);
    if !problems.is_empty() {
        let lines: String = problems
            .iter()
            .map(|problem| format!("\n- {}; {}", problem.cause, problem.remedy))
            .collect();
        return Err(format!("Nothing ran: the arguments do not fit `{}`.{lines}", call.name));
    }
    Ok(ToolUse::new(call.id, call.name, arguments).effect(tool.effect).subject(&tool.subject))
}

/// An argument that was ignored, such as `append` on a write, would do harm in silence. So a plain
/// list of parameters takes no others, whether or not it spends the tokens to say so.
fn closed(schema: &Value) -> Value {
    const OPENERS: [&str; 8] = [
        "additionalProperties",
        "patternProperties",
        "$ref",
        "allOf",
        "anyOf",
        "oneOf",
        "if",
        "dependentSchemas",
    ];
    let mut schema = schema.clone();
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
