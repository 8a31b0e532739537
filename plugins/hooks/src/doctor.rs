//! Tells `harness doctor` of hooks that could not start. None of them is run.

use harness_script::{Script, quote};
use harness_sdk::doctor::{Finding, Health};
use harness_sdk::prelude::*;
use harness_seams::scope::{SANDBOX, Sandbox, Workspace};
use harness_seams::shell::{Event, Run, Shell, is_powershell};

use crate::Hooks;
use crate::hook::Hook;
use crate::named::{Named, Role};

const TOPIC: &str = "hooks";
const TIMEOUT_MS: u64 = 15_000;

pub async fn check(hooks: Arc<Hooks>, cx: Context) -> Result<Vec<Finding>> {
    let scope = cx.service::<Workspace>().scope(()).await?;
    let mut findings = vec![Finding::new(TOPIC, Health::Ok, format!("{} set", hooks.all.len()))];
    for hook in &hooks.all {
        let cx = match hook.entry.unsandboxed {
            true => cx.narrow(&scope.clone().grant(SANDBOX, Sandbox::Off.grant()))?,
            false => cx.narrow(&scope)?,
        };
        if let Some(fault) = fault(&cx.service(), hook).await? {
            findings.push(Finding::new(
                TOPIC,
                Health::Error,
                format!("{hook} can't start: {fault}"),
            ));
        }
    }
    Ok(findings)
}

/// Only its first command is looked at, since that may make or find what later ones need.
async fn fault(shell: &Shell, hook: &Hook) -> Result<Option<String>> {
    let script = Script::parse(&hook.script("sh"));
    let is_plain = script.variables.is_empty() && !script.has_functions;
    let first = script.commands.first().filter(|it| is_plain && it.environment.is_empty());
    let Some(program) = first.and_then(|command| command.words[0].literal()) else {
        return Ok(None);
    };
    if is_powershell(&shell.info(()).await?.shell) {
        return Ok(None);
    }
    let (test, remedy) = match program.contains('/') {
        true => ("test -x", "is missing or not executable; check its path, and `chmod +x` it"),
        false => ("command -v", "is not on the PATH; install it, or give its path"),
    };
    if fails(shell, format!("{test} {}", quote(&program))).await? {
        return Ok(Some(format!("`{program}` {remedy}")));
    }
    let named = Some(hook).filter(|_| script.commands.len() == 1).map(Named::by);
    for (path, _) in named.iter().flat_map(|it| &it.files).filter(|it| it.1 == Role::Script) {
        let (home, rest) = path.strip_prefix("~/").map_or(("", path.as_str()), |it| ("~/", it));
        if fails(shell, format!("test -e {home}{}", quote(rest))).await? {
            return Ok(Some(format!("there is no {path}; its path starts at the workspace")));
        }
    }
    Ok(None)
}

async fn fails(shell: &Shell, test: String) -> Result<bool> {
    let mut events = shell.run(Run::new(test).timeout_ms(TIMEOUT_MS)).await?.events;
    while let Some(event) = events.try_next().await? {
        if let Event::Exit(exit) = event {
            return Ok(exit.code.is_some_and(|code| code != 0));
        }
    }
    Ok(false)
}
