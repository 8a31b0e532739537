//! Checks a plan against what this profile has: its tools, its agents, and the schemas it can check.

use harness_sdk::prelude::*;
use harness_seams::structured::Structured;
use harness_seams::subagents::Subagents;
use harness_seams::tools::{Offered, Snapshot, ToolSpec};

use crate::action::SHELL;
use crate::fault::{Fault, Faults, choose};
use crate::plan::{Action, Name, Plan};

pub async fn vet(cx: &Context, plan: &Plan, snapshot: &Snapshot) -> Result<()> {
    let has_agents =
        plan.steps.iter().any(|step| matches!(step.action, Some(Action::Agent { .. })));
    let agents = if has_agents { Some(cx.service::<Subagents>().agents(()).await) } else { None };
    let has = |name: &str| {
        snapshot
            .tools
            .iter()
            .any(|Offered { name: own, full_name, .. }| own == name || full_name == name)
    };
    let (specs, mut faults) = (snapshot.specs.parse::<Vec<ToolSpec>>()?, Faults::default());
    for step in &plan.steps {
        let mut commands = Vec::from_iter(&step.check);
        match (&step.action, &agents) {
            (Some(Action::Shell(command)), _) => commands.push(command),
            (Some(Action::Tool { name: Name { place, text }, .. }), _) if !has(text) => {
                let remedy = choose(text, snapshot.tools.iter().map(|tool| tool.name.as_str()));
                faults.0.push(place.fault(format!("there is no tool `{text:.80}` here"), remedy));
            }
            (Some(Action::Tool { name, keys, .. }), _) => {
                let spec = specs.iter().find(|spec| spec.name == name.text);
                faults.0.extend(spec.into_iter().flat_map(|spec| misfits(spec, name, keys)));
            }
            (Some(Action::Agent { .. }), Some(Err(error))) => {
                faults.0.push(step.id.place.fault(
                    format!("no agent can run: {}", error.message),
                    "enable the row `subagents`",
                ));
            }
            (Some(Action::Agent { name: Some(Name { place, text }), .. }), Some(Ok(agents)))
                if agents.iter().all(|it| it.name != *text) =>
            {
                let remedy = choose(text, agents.iter().map(|agent| agent.name.as_str()));
                faults.0.push(place.fault(format!("there is no agent `{text:.80}`"), remedy));
            }
            _ => {}
        }
        for command in commands.into_iter().filter(|_| !has(SHELL)) {
            let remedy = format!(
                "use a profile with that tool; `harness tools explain {SHELL}` says why it is absent"
            );
            faults
                .0
                .push(command.place.fault(format!("a command needs the `{SHELL}` tool"), remedy));
        }
        if let Some((place, schema)) = &step.schema
            && let Err(error) = cx.service::<Structured>().instruct(schema.clone()).await
        {
            let cause = format!("this schema can't be used: {}", error.message);
            faults.0.push(place.fault(cause, error.remedy.clone().unwrap_or_default()));
        }
        if !faults.has_room() {
            break;
        }
    }
    faults.verdict(&plan.file, "")
}

/// Only the keys can be checked, since the values may come from earlier steps.
fn misfits(ToolSpec { parameters, .. }: &ToolSpec, tool: &Name, keys: &[Name]) -> Vec<Fault> {
    let Some(known) = parameters["properties"].as_object() else { return Vec::new() };
    let is_closed =
        parameters["additionalProperties"].is_null() || parameters["additionalProperties"] == false;
    let unknown =
        keys.iter().filter(|key| is_closed && !known.contains_key(&key.text)).map(|key| {
            let cause = format!("`{}` has no argument `{:.80}`", tool.text, key.text);
            key.place.fault(cause, choose(&key.text, known.keys().map(String::as_str)))
        });
    let required =
        parameters["required"].as_array().into_iter().flatten().filter_map(Value::as_str);
    let missing = required.filter(|name| keys.iter().all(|key| key.text != *name));
    let missing = missing.map(|name| {
        tool.place.fault(format!("`{}` needs `{name}`", tool.text), "add it to `arguments`")
    });
    unknown.chain(missing).collect()
}
