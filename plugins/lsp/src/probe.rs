//! The two commands that are run besides servers: which are installed, and which files changed.

use std::collections::{BTreeSet, HashMap};

use harness_sdk::prelude::*;
use harness_seams::fs::{Fs, Glob};
use harness_seams::scope::ScopeExt;
use harness_seams::shell::{Event, Run, Shell, is_powershell};

use crate::config::Kind;

const TIMEOUT_MS: u64 = 15_000;
const MAX_OUTPUT: usize = 16 << 20;

/// The names of the kinds whose program the shell finds. None of them is run.
pub async fn installed(cx: &Context, kinds: &[Arc<Kind>]) -> Result<BTreeSet<String>> {
    let is_powershell = is_powershell(&cx.service::<Shell>().info(()).await?.shell);
    let tests =
        kinds.iter().map(|kind| &kind.program).enumerate().map(
            |(at, program)| match is_powershell {
                true => format!("if (Get-Command {program} -ErrorAction Ignore) {{ {at} }}\n"),
                false => format!("command -v {program} >/dev/null && echo {at}\n"),
            },
        );
    let found = output(cx, Run::new(tests.collect::<String>())).await?;
    let found = found.lines().filter_map(|line| kinds.get(line.trim().parse::<usize>().ok()?));
    Ok(found.map(|kind| kind.name.clone()).collect())
}

/// A checksum for each source and project file below `root`, by real path. Times would miss a
/// quick second change, and one command spares a far machine a call for each file.
pub async fn checksums(cx: &Context, kind: &Kind, root: &str) -> Result<HashMap<String, String>> {
    let names = kind.extensions.keys().map(|end| format!("*.{end}")).chain(kind.roots.clone());
    let glob = Glob::new(format!("{{{}}}", Vec::from_iter(names).join(","))).path(root);
    let (found, scope) = (cx.service::<Fs>().glob(glob).await?.items, cx.scope());
    if found.is_empty() {
        return Ok(HashMap::new());
    }
    let workspace = std::path::Path::new(scope.workspace()?);
    let paths = found.iter().filter(|path| !path.contains('\n'));
    let list: String = paths.map(|path| format!("{}\0", workspace.join(path).display())).collect();
    let input = cx.stream(futures::stream::iter([Ok(Blob::from(list))]));
    let sums = output(cx, Run::new("xargs -0 cksum").stdin(input)).await?;
    let sums = sums.lines().filter_map(|line| Some(line.split_at(line.find('/')?)));
    Ok(sums.map(|(sum, path)| (path.into(), sum.into())).collect())
}

async fn output(cx: &Context, run: Run) -> Result<String> {
    let run = run.split_stderr(true).timeout_ms(TIMEOUT_MS);
    let (mut events, mut output) = (cx.service::<Shell>().run(run).await?.events, Vec::new());
    while let Some(event) = events.try_next().await? {
        match event {
            Event::Output { bytes } if output.len() < MAX_OUTPUT => {
                output.extend_from_slice(&bytes)
            }
            Event::Exit(exit) if exit.stopped.is_some() => {
                return Err(Error::new(code::TIMEOUT, "the shell did not answer in time"));
            }
            _ => {}
        }
    }
    Ok(String::from_utf8_lossy(&output).into())
}
