//! Calls the tools with and without a shell.

#![allow(clippy::unwrap_used)]

use harness_sdk::prelude::*;
use harness_sdk::{Definition, NoConfig};
use harness_seams::shell::{Info, Run, Running, Shell, ShellProvider};
use harness_testkit::{Bench, Rig};

async fn call(rig: Rig, tool: &str, arguments: Value) -> String {
    let bench = rig.plugin(&harness_tool_basics::PLUGIN, json!({})).start().await.unwrap();
    bench.call_tool(tool, arguments).await.unwrap().text
}

struct FarAway;

#[async_trait]
impl ShellProvider for FarAway {
    async fn info(&self, _: Context, (): ()) -> Result<Info> {
        Ok(Info::new("ssh builder", "freebsd", "riscv64", "/bin/sh").cpus(64))
    }

    async fn run(&self, _: Context, _: Run) -> Result<Running> {
        Err(Error::failed("a read-only tool runs no command"))
    }
}

#[tokio::test]
async fn system_info_describes_the_shells_world() {
    let start = async |cx: Context, _| cx.provide::<Shell>(Arc::new(FarAway));
    let shell = Definition::<NoConfig>::new("far").provides::<Shell>().start(start).build();
    assert_eq!(
        call(Bench::rig().define(shell), "system_info", json!({})).await,
        "Machine: ssh builder\nOS: freebsd\nArchitecture: riscv64\nCPUs: 64\nShell: /bin/sh"
    );
}

#[tokio::test]
async fn system_info_works_without_a_shell() {
    let text = call(Bench::rig(), "system_info", json!({})).await;
    assert!(text.contains(std::env::consts::ARCH) && !text.contains("Shell"), "{text}");
}

#[tokio::test]
async fn the_local_time_and_utc_are_the_same_instant() {
    let text = call(Bench::rig(), "current_time", json!({})).await;
    let times: Vec<jiff::Timestamp> =
        text.lines().map(|line| line.split(' ').nth(1).unwrap().parse().unwrap()).collect();
    assert_eq!(times[0], times[1], "{text}");
}

#[tokio::test]
async fn echo_changes_nothing() {
    assert_eq!(call(Bench::rig(), "echo", json!({"text": " 漢\n"})).await, " 漢\n");
}
