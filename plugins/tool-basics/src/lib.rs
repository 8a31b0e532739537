//! Tools for the time, system information and echo.

use std::env::consts::{ARCH, OS};

use harness_sdk::prelude::*;
use harness_seams::scope::WORLD;
use harness_seams::shell::{Info, LOCAL, Shell};
use harness_seams::tools::{Call, Tool, Tools};
use jiff::ZonedDateTime;

plugin! {
    name: "tool-basics",
    needs: [Tools],
    uses: [Shell],
    declarative: true,
    adds: [
        Tool::new("current_time", current_time).read_only(),
        Tool::new("system_info", system_info).read_only(),
        Tool::new("echo", echo).read_only(),
    ],
}

/// Get the date and time, local and UTC.
#[derive(Deserialize, JsonSchema)]
struct CurrentTime {}

async fn current_time(call: Call, _: CurrentTime) -> Result<String> {
    // Finding the time zone reads files.
    let now = call.blocking(|| Ok(ZonedDateTime::now())).await?;
    let zone = now.time_zone().iana_name().map(|name| format!(", {name}")).unwrap_or_default();
    let local = now.strftime("%Y-%m-%dT%H:%M:%S%:z");
    Ok(format!("Local: {local} ({}{zone})\nUTC: {:.0}", now.strftime("%A"), now.timestamp()))
}

/// Get the operating system, processor and shell.
#[derive(Deserialize, JsonSchema)]
struct SystemInfo {}

async fn system_info(call: Call, _: SystemInfo) -> Result<String> {
    let info = match call.service::<Shell>().info(()).await {
        Err(error) if error.is(code::UNAVAILABLE) => match call.label(WORLD) {
            // This machine's facts would mislead.
            Some(world) => Info::new(world, "", "", ""),
            None => without_a_shell(),
        },
        info => info?,
    };
    let facts = [
        ("Machine", info.world),
        ("Hostname", info.hostname),
        ("OS", info.os),
        ("Version", info.os_version),
        ("Architecture", info.arch),
        ("CPUs", info.cpus.map(|cpus| cpus.to_string()).unwrap_or_default()),
        ("Shell", info.shell),
    ];
    let known = facts.iter().filter(|(_, value)| !value.is_empty());
    Ok(known.map(|(name, value)| format!("{name}: {value}")).collect::<Vec<_>>().join("\n"))
}

fn without_a_shell() -> Info {
    let cpus = std::thread::available_parallelism().map_or(0, usize::from);
    Info::new(LOCAL, OS, ARCH, "").cpus(u32::try_from(cpus).ok().filter(|cpus| *cpus > 0))
}

/// Repeat a text.
#[derive(Deserialize, JsonSchema)]
struct Echo {
    text: String,
}

async fn echo(_: Call, Echo { text }: Echo) -> Result<String> {
    Ok(text)
}
