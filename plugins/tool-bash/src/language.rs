//! Tells the model which language the tool takes, if that is not bash.
//!
//! A tool's own description is fixed when its plugin starts, but the `shell` row may be swapped.
//! So each turn asks, and the request gets the answer.

use harness_sdk::prelude::*;
use harness_seams::agent::{AgentRequest, AgentTurn};
use harness_seams::scope::SANDBOX;
use harness_seams::shell::Shell;
use harness_seams::tools::ToolSpec;

use crate::NAME;

/// Label: the name of this turn's shell.
const SHELL: &str = "tool-bash/shell";

pub fn announce(cx: &Context) -> Result<()> {
    cx.wrap::<AgentTurn, _>(0, async |cx, turn, next| {
        // Where no command may run, the shell need not try out its sandbox in order to answer.
        let idle = cx.narrow(&Scope::default().grant(SANDBOX, [""; 0]))?;
        let program = idle.service::<Shell>().info(()).await?.shell;
        // Another machine may say anything, and this goes into each request.
        let is_plain = |letter: char| letter.is_alphanumeric() || "-._+".contains(letter);
        let name =
            program.rsplit('/').next().filter(|it| it.len() <= 32 && it.chars().all(is_plain));
        let name = name.unwrap_or("another shell's language");
        next.run_in(&cx.narrow(&Scope::default().label(SHELL, name))?, &turn).await
    })?;
    cx.wrap::<AgentRequest, _>(0, async |cx, mut header, next| {
        if let Some(note) = cx.scope().labels.get(SHELL).and_then(|shell| note(shell)) {
            let mut tools: Vec<ToolSpec> = header.tools.parse()?;
            for tool in tools.iter_mut().filter(|tool| tool.name == NAME) {
                tool.description = format!("{note} {}", tool.description);
            }
            header.tools = Blob::from_json(&tools)?;
        }
        next.run(&header).await
    })?;
    Ok(())
}

fn note(shell: &str) -> Option<String> {
    let language = match shell {
        "bash" | "rbash" => return None,
        "sh" | "dash" | "ash" => "POSIX sh",
        _ if harness_seams::shell::is_powershell(shell) => "PowerShell",
        other => other,
    };
    Some(format!("Despite its name, this tool takes {language}, not bash."))
}
