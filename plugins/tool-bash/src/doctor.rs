//! What `harness doctor` says of the sandbox.

use harness_sdk::doctor::{Finding, Health};
use harness_sdk::prelude::*;
use harness_seams::scope::{Sandbox, ScopeExt, WORLD, Workspace};
use harness_seams::shell::Shell;

pub async fn check(cx: Context) -> Result<Vec<Finding>> {
    let scope = cx.service::<Workspace>().scope(()).await?;
    let mode = scope.sandbox()?;
    let place = scope.labels.get(WORLD).map(|world| format!("on `{world}`: ")).unwrap_or_default();
    let finding = |health, text: String| Finding::new("sandbox", health, place.clone() + &text);
    if mode == Sandbox::Off {
        return Ok(vec![finding(Health::Warning, "off: commands run unconfined".into())]);
    }
    let info = cx.narrow(&scope)?.service::<Shell>().info(()).await?;
    let summary = match (info.enforces.contains(&mode), mode) {
        (true, _) => finding(Health::Ok, format!("{}, in mode `{}`", info.sandbox, mode.name())),
        (false, Sandbox::Workspace) => {
            finding(Health::Warning, "none: commands need approval, and run unconfined".into())
        }
        (false, _) => finding(Health::Warning, format!("none: `{}` refuses commands", mode.name())),
    };
    let gaps = info.sandbox_gaps.into_iter().map(|gap| finding(Health::Warning, gap));
    Ok([summary].into_iter().chain(gaps).collect())
}
