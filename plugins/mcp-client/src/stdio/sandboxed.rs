//! Runs a server through `shell`: in the sandbox, or on the far machine.

use futures::FutureExt;
use futures::stream::BoxStream;
use harness_mcp_contract::client::Program;
use harness_sdk::prelude::*;
use harness_seams::shell::{Run, Shell, is_powershell};

use super::Process;

pub async fn start(
    cx: &Context,
    program: &Program,
    input: BoxStream<'static, Blob>,
) -> Result<Process> {
    let shell = cx.service::<Shell>();
    let explain = |error: Error| error.context("the server can't start in the sandbox");
    let interpreter = shell.info(()).await.map_err(explain)?.shell;
    let words = [&program.command].into_iter().chain(&program.args).map(String::as_str);
    let command = if is_powershell(&interpreter) {
        words.fold("&".into(), |command, word| format!("{command} {}", for_powershell(word)))
    } else {
        format!("exec {}", shlex::try_join(words)?)
    };
    let env = program.env.iter().map(|(name, value)| (name.clone(), value.expose().to_owned()));
    let run = Run::new(command)
        .folder(&program.folder)
        .env(env.collect::<std::collections::BTreeMap<_, _>>());
    let run = run.split_stderr(true).stdin(cx.stream(input.map(Ok)));
    let events = shell.run(run).await.map_err(explain)?.events;
    // The provider sees its processes out.
    Ok(Process { events: events.boxed(), gone: async {}.boxed() })
}

fn for_powershell(word: &str) -> String {
    let is_quote = |it: char| matches!(it, '\'' | '\u{2018}'..='\u{201b}');
    let doubled =
        word.chars().flat_map(|it| std::iter::repeat_n(it, 1 + usize::from(is_quote(it))));
    format!("'{}'", String::from_iter(doubled))
}
