//! The `tools` subcommands.

use harness_sdk::NoConfig;
use harness_sdk::command::{Command, Invocation, columns, print, printable};
use harness_sdk::prelude::*;
use harness_seams::scope::Workspace;
use harness_seams::tools::{Standing, State, Tools};

const STATES: [(State, &str, &str); 4] = [
    (State::Executable, "executable", "a usual call runs unasked"),
    (State::Callable, "callable", "a usual call runs once someone approves it"),
    (State::Visible, "visible", "the model is offered it, but a usual call is refused"),
    (State::Registered, "registered", "the model is not offered it"),
];

async fn list(cx: Context, _: Arc<NoConfig>, invocation: Invocation) -> Result<u8> {
    let tools = survey(&cx).await?;
    if invocation.flags.contains_key("json") {
        return print(&format!("{:#}\n", tools.iter().map(as_json).collect::<Value>())).map(|()| 0);
    }
    let heading = ["NAME", "STATE", "ROW", "WHY"].map(String::from);
    let lines = tools.iter().map(|tool| {
        [tool.name.clone(), words(tool.state).0.into(), tool.row.clone(), line(&tool.reason)]
    });
    let mut text = columns(&[heading].into_iter().chain(lines).collect::<Vec<_>>()) + "\n";
    for (_, name, meaning) in STATES.iter().filter(|it| tools.iter().any(|tool| tool.state == it.0))
    {
        text += &format!("{name}: {meaning}\n");
    }
    print(&text).map(|()| 0)
}

async fn explain(cx: Context, _: Arc<NoConfig>, invocation: Invocation) -> Result<u8> {
    let remedy = "`harness tools list` shows the names";
    let [name] = invocation.arguments.as_slice() else {
        return Err(Error::config("this command takes one tool's name").remedy(remedy));
    };
    let tools = survey(&cx).await?;
    let Some(tool) = tools.iter().find(|tool| tool.name == *name) else {
        let near = harness_schema::nearest(name, tools.iter().map(|tool| tool.name.as_str()));
        return Err(Error::config(format!("no row of this profile adds a tool `{name:.80}`"))
            .remedy(near.map_or(remedy.into(), |near| format!("did you mean `{near}`?"))));
    };
    let is_json = invocation.flags.contains_key("json");
    print(&if is_json { format!("{:#}\n", as_json(tool)) } else { account(tool) }).map(|()| 0)
}

async fn survey(cx: &Context) -> Result<Vec<Standing>> {
    cx.narrow(&cx.service::<Workspace>().scope(()).await?)?.service::<Tools>().survey(()).await
}

fn account(tool: &Standing) -> String {
    let (state, meaning) = words(tool.state);
    let mut text = format!("{} is {state}: {meaning}\n", tool.name);
    text += &format!("  why: {}\n  added by: row `{}`\n", line(&tool.reason), line(&tool.row));
    if !tool.requires.is_empty() {
        text += &format!("  requires: {}\n", line(&tool.requires.join(", ")));
    }
    let first = match tool.state {
        State::Registered => "If it were offered, a call would meet, in order",
        _ => "A call meets, in order",
    };
    for (heading, steps) in [(first, &tool.before), ("Then, for its result", &tool.after)] {
        text += &format!("\n{heading}:\n");
        text.extend((1..).zip(steps).map(|(number, step)| format!("{number:3}. {}\n", line(step))));
    }
    text
}

/// Every key, also those that the contract leaves out while they have their default.
fn as_json(tool: &Standing) -> Value {
    let Standing { name, row, state, reason, effect, requires, before, after, .. } = tool;
    json!({
        "name": name, "row": row, "state": state, "reason": reason,
        "effect": effect, "requires": requires, "before": before, "after": after,
    })
}

fn words(state: State) -> (&'static str, &'static str) {
    let known = STATES.iter().find(|(known, ..)| *known == state);
    known.map_or(("unknown", "a later version's state"), |(_, name, meaning)| (name, meaning))
}

fn line(text: &str) -> String {
    printable(&text.replace(['\n', '\t'], " ")).into_owned()
}

plugin! {
    name: "cmd-tools",
    needs: [Tools, Workspace],
    adds: [Command::new("tools list", list), Command::new("tools explain", explain)],
}
