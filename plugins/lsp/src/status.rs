//! For the person: `/lsp`, `harness doctor`, and making way for a reload.

use std::collections::BTreeSet;

use harness_sdk::doctor::{Finding, Health};
use harness_sdk::host::Host;
use harness_sdk::prelude::*;
use harness_seams::claim::Claim;
use harness_seams::scope::{SANDBOX, Sandbox, ScopeExt, WRITABLE, Workspace};

use crate::config::Kind;
use crate::pool::{Pool, Slot};
use crate::{confine, probe, text};

pub async fn command(cx: Context, pool: Arc<Pool>, rest: String) -> Result<String> {
    let scope = cx.scope();
    let place = pool.place(&scope)?;
    match rest.as_str() {
        "" => {}
        "restart" => {
            place.servers().iter().for_each(|server| server.dismiss());
            place.slots.lock().clear();
            *place.installed.lock() = None;
            return Ok(
                "The language servers were stopped. Each starts again when it is needed.".into()
            );
        }
        _ => {
            let cause = format!("`/lsp` does not take `{rest}`");
            return Err(Error::new(code::INVALID, cause).remedy("type `/lsp` or `/lsp restart`"));
        }
    }
    pool.probe(&cx, &place, true).await?;
    let (installed, workspace) =
        (place.installed.lock().clone().unwrap_or_default(), scope.workspace()?);
    let width = pool.kinds().iter().map(|kind| kind.name.len()).max().unwrap_or_default();
    let mut slots = place.slots.lock();
    let lines = pool.kinds().iter().map(|kind| {
        let slot = slots.entry(kind.name.clone()).or_default().review();
        format!("{:width$}  {}", kind.name, state(kind, slot, &installed, workspace))
    });
    Ok(Vec::from_iter(lines).join("\n"))
}

fn state(kind: &Kind, slot: &Slot, installed: &BTreeSet<String>, workspace: &str) -> String {
    let running = slot.servers.values().map(|server| {
        let state = if server.is_ready() { "running" } else { "loading" };
        let ailment = server.link.state.borrow().ailment.as_ref().map(|it| format!(" ({it})"));
        format!(
            "{state} in {}{}",
            text::shown(&server.root, workspace),
            ailment.unwrap_or_default()
        )
    });
    let install = kind.install.iter().map(|command| format!("; to install: {command}"));
    match (&slot.broken, &slot.refused) {
        _ if !slot.servers.is_empty() => Vec::from_iter(running).join(", "),
        _ if !installed.contains(&kind.name) => format!("not found{}", String::from_iter(install)),
        (Some(error), _) => error.message.clone() + &String::from_iter(install),
        (_, Some((_, error))) => format!("needs approval: {}", error.message),
        _ => "found; starts when it is needed".into(),
    }
}

pub async fn doctor(cx: Context, pool: Arc<Pool>) -> Result<Vec<Finding>> {
    let scope =
        confine::scope(&cx.service::<Workspace>().scope(()).await?).grant(WRITABLE, [""; 0]);
    let is_confined = Claim::command(&cx.narrow(&scope)?, "", false).await?.confined;
    let scope = match (is_confined, scope.sandbox()?) {
        (true, _) => scope,
        (false, Sandbox::ReadOnly) => return Ok(Vec::new()),
        // It would run unconfined anyway, but with a warning that the sandbox's own check gives.
        (false, _) => scope.grant(SANDBOX, Sandbox::Off.grant()),
    };
    let installed = probe::installed(&cx.narrow(&scope)?, pool.kinds()).await?;
    let names = pool.kinds().iter().map(|kind| kind.name.as_str());
    let (found, missing): (Vec<_>, Vec<_>) = names.partition(|name| installed.contains(*name));
    let list = |names: &[&str]| if names.is_empty() { "none".into() } else { names.join(", ") };
    let mut text =
        format!("language servers found: {}\nnot found: {}", list(&found), list(&missing));
    if !is_confined && !found.is_empty() {
        text += "\nwith no sandbox, one starts only if a rule or an approval allows its command";
    }
    Ok(vec![Finding::new("lsp", Health::Ok, text)])
}

/// A row that is at work is not swapped, and a server keeps the shell at work. So those that are
/// older than the config are stopped.
pub async fn before_reload(cx: Context, pool: Arc<Pool>) -> Result<Option<bool>> {
    let servers = Vec::from_iter(pool.places().iter().flat_map(|place| place.servers()));
    if !servers.is_empty()
        && let Ok(about) = cx.service::<Host>().about(()).await
    {
        let files = about.files.iter().filter_map(|file| file.metadata().ok());
        let ages =
            files.filter(|it| it.is_file()).filter_map(|it| it.modified().ok()?.elapsed().ok());
        let youngest = ages.min().unwrap_or(std::time::Duration::MAX);
        for server in servers.iter().filter(|server| server.began.elapsed() > youngest) {
            server.dismiss();
            let _ = server.link.until(pool.config.timeout(), |_| false).await;
        }
    }
    Ok(None)
}
