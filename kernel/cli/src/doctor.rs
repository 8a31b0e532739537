//! `harness doctor`: what is in force, and what is wrong. It works when a boot would fail.

use std::collections::HashSet;
use std::time::Duration;

use harness_kernel::{Assembly, Recipe, Supervisor};
use harness_sdk::command::{print, printable};
use harness_sdk::doctor::{Checks, Finding, Health};
use harness_sdk::protocol::Folders;
use harness_sdk::{Context, Error, Result};
use serde_json::json;

use crate::builtin::start;

const PATIENCE: Duration = Duration::from_secs(20);

/// What the launcher knows before any plugin runs.
pub struct Known {
    pub profile: String,
    pub folders: Folders,
    pub trust: Vec<Finding>,
}

pub async fn run(
    assembly: Result<Assembly>,
    recipe: Recipe,
    known: Known,
    json: bool,
) -> Result<u8> {
    let Known { profile, folders, trust } = known;
    let version = format!("{}, profile `{profile}`", env!("CARGO_PKG_VERSION"));
    let [config, data, cache] =
        [&folders.config, &folders.data, &folders.cache].map(|it| it.display());
    let places = format!("config {config}\ndata {data}\ncache {cache}");
    let mut findings = vec![
        Finding::new("harness", Health::Ok, version),
        Finding::new("folders", Health::Ok, places),
    ];
    findings.extend(trust);
    match assembly {
        Ok(assembly) => {
            let examine = async |host: &Supervisor| examine(host, &assembly).await;
            findings.extend(crate::supervise(recipe, &assembly, folders, examine).await?);
        }
        Err(error) => findings.push(Finding::new("config", Health::Error, error.to_string())),
    }
    print(&if json { format!("{:#}\n", json!(findings)) } else { table(&findings) })?;
    Ok(findings.iter().any(|finding| finding.health == Health::Error).into())
}

async fn examine(host: &Supervisor, assembly: &Assembly) -> Result<Vec<Finding>> {
    let started = start(assembly, &assembly.chosen(None)?, host.kernel()).await?;
    let fault = assembly.fault.clone().into_iter().chain(host.check().await.err());
    let mut findings: Vec<_> =
        fault.map(|error| Finding::new("config", Health::Error, error.to_string())).collect();
    let is_active = |(part, error): &&(&harness_kernel::Part, Option<Error>)| {
        part.spec.disabled.is_none() && error.is_none()
    };
    let active = started.iter().filter(is_active).count();
    findings.push(Finding::new("plugins", Health::Ok, format!("{active} started")));
    for (part, error) in &started {
        let health = if part.spec.optional.is_some() { Health::Warning } else { Health::Error };
        findings
            .extend(error.iter().map(|error| Finding::new("plugins", health, error.to_string())));
    }
    findings.extend(checks(host.kernel().context()).await?);
    // One fault, such as a machine that is out of reach, fails every check that needs it.
    let mut said = HashSet::new();
    findings.retain(|finding| finding.health != Health::Error || said.insert(finding.text.clone()));
    Ok(findings)
}

async fn checks(cx: &Context) -> Result<Vec<Finding>> {
    let mut findings = Vec::new();
    for check in cx.list::<Checks>().await? {
        match cx.timeout(PATIENCE, check.item.run.call(cx, &())).await.flatten() {
            Ok(found) => findings.extend(found),
            Err(error) => findings.push(Finding::new(check.row, Health::Error, error.to_string())),
        }
    }
    Ok(findings)
}

fn table(findings: &[Finding]) -> String {
    let width = findings.iter().map(|finding| finding.topic.chars().count()).max().unwrap_or(0);
    let mut text = String::new();
    for Finding { topic, health, text: lines, .. } in findings {
        let health = json!(health);
        let mut start = format!("{:7}  {topic:width$}", health.as_str().unwrap_or_default());
        for line in lines.lines() {
            text += &format!("{start}  {}\n", line.trim_start());
            start = " ".repeat(start.chars().count());
        }
    }
    printable(&text).into()
}
