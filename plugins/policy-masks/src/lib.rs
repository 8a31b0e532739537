//! Refuses calls that would write a mask in place of a secret. It is apart from the plugin that
//! masks, since a session keeps its masks when that one is disabled.

use std::future::ready;

use harness_masks::form;
use harness_sdk::prelude::*;
use harness_seams::tools::{
    Decision, Effect, Explainer, Explainers, Explanation, Guard, Guards, Offered, PreExecute,
    ToolUse, Verdict,
};

/// Outside the approval policy, so that nobody is asked about a call that the guard would deny.
const PRIORITY: i32 = -2000;

plugin! {
    name: "policy-masks",
    config: Config,
    declarative: true,
    start: start,
}

/// Which calls may hold a mask.
#[derive(Deserialize, JsonSchema)]
#[serde(default)]
struct Config {
    /// The tools that may be given a mask, since they put the value back or write no file.
    allow: Vec<String>,
}

impl Default for Config {
    fn default() -> Self {
        Self { allow: vec!["write_file".into(), "edit_file".into()] }
    }
}

impl Config {
    fn checks(&self, name: &str, full_name: &str, effect: Effect) -> bool {
        // A server's `write_file` is not ours, and puts no value back.
        let name = if full_name.is_empty() { name } else { full_name };
        effect.changes() && !self.allow.iter().any(|allowed| allowed == name)
    }

    fn objection(&self, call: &ToolUse) -> Option<String> {
        let mask = self
            .checks(&call.name, &call.full_name, call.effect)
            .then(|| first_mask(&call.arguments))??;
        Some(format!(
            "its arguments hold `{mask}`, a mask for a hidden value, and `{}` would use the mask \
             itself. To change a file that has such a value, use `edit_file` or `write_file`, which \
             keep it. A command can read the value from its file or variable.",
            call.name
        ))
    }
}

fn first_mask(value: &Value) -> Option<&str> {
    match value {
        Value::String(text) => form::stray(text, ""),
        Value::Array(items) => items.iter().find_map(first_mask),
        Value::Object(fields) => fields
            .iter()
            .find_map(|(key, value)| form::stray(key, "").or_else(|| first_mask(value))),
        _ => None,
    }
}

async fn start(cx: Context, config: Arc<Config>) -> Result<()> {
    let (early, last) = (config.clone(), config.clone());
    cx.wrap(PRIORITY, move |_, call: ToolUse, next: Next<PreExecute>| {
        let objection = early.objection(&call);
        async move {
            match objection {
                Some(reason) => Ok(Decision::new(Verdict::Deny).reason(reason)),
                None => next.run(&call).await,
            }
        }
    })?;
    let check = cx.handler(move |_, call: ToolUse| ready(Ok(last.objection(&call))));
    cx.contribute::<Guards>(&Guard::new("masks", check))?;
    let explain = cx.handler(move |_, tool: Offered| {
        let line = "it is denied if its arguments hold the mask of a secret".to_owned();
        let lines =
            Vec::from_iter(config.checks(&tool.name, &tool.full_name, tool.effect).then_some(line));
        ready(Ok(Explanation::new().before(lines)))
    });
    cx.contribute::<Explainers>(&Explainer::new(explain)).map(drop)
}
