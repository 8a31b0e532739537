//! What a command is given, and what comes back.

use harness_sdk::prelude::*;
use harness_sdk::{Definition, NoConfig, Secret};
use harness_seams::scope::{SANDBOX, Sandbox, WORKSPACE};
use harness_seams::secrets::{Holder, Known};
use harness_seams::shell::{Run, Shell};
use harness_testkit::Bench;

use crate::{boot, run, sh, try_boot};

#[tokio::test]
async fn a_call_may_replace_the_unattended_variables() {
    let bench = boot().await;
    assert_eq!(sh(&bench, "echo $PAGER").await.output, "cat\n");
    let given = Run::new("echo $PAGER").env([("PAGER".into(), "less".into())]);
    assert_eq!(run(bench.cx(), given).await.unwrap().output, "less\n");
}

#[tokio::test]
async fn bad_requests_are_explained() {
    let bench = boot().await;
    let cases = [
        (Run::new("echo \0"), "NUL"),
        (Run::new("#".repeat(131_071)), "the limit is 131070"),
        (Run::new("true").folder("missing"), "folder can't be entered"),
        (Run::new("true").env([("A=B".into(), String::new())]), "\"A=B\""),
    ];
    for (request, expected) in cases {
        let error = run(bench.cx(), request).await.unwrap_err();
        assert!(error.message.contains(expected) && error.remedy.is_some(), "{error}");
    }
    assert_eq!(sh(&bench, &format!("-x;{}", "#".repeat(131_067))).await.exit.code, Some(127));
}

#[tokio::test]
async fn no_sandbox_is_claimed_without_one_and_a_missing_scope_denies() {
    let bench = try_boot(json!({"backend": "none"})).await.unwrap();
    let info = bench.cx().service::<Shell>().info(()).await.unwrap();
    assert_eq!((info.world.as_str(), info.enforces), ("local", vec![Sandbox::Off]));

    let workspace = Scope::default().label(WORKSPACE, bench.workspace().to_string_lossy());
    let read_only = workspace.clone().grant(SANDBOX, Sandbox::ReadOnly.grant());
    let nowhere = Scope::default().grant(SANDBOX, Sandbox::Off.grant());
    for scope in [workspace, read_only, nowhere] {
        let cx = bench.kernel().context().narrow(&scope).unwrap();
        assert!(run(&cx, Run::new("touch mark")).await.unwrap_err().is(code::DENIED));
    }
    assert!(!bench.workspace().join("mark").exists());
}

#[tokio::test]
async fn config_chooses_the_shell_and_its_environment() {
    let env = json!({"PAGER": "mine"});
    let config = json!({"shell": "sh", "args": ["-ec"], "env": env, "hide_env": ["CARGO_*_NAME"]});
    let bench = try_boot(config).await.unwrap();
    let ran = sh(&bench, "echo ${0##*/} $PAGER ${CARGO_PKG_NAME-hidden}; false; echo more").await;
    assert_eq!(ran.output, "sh mine hidden\n");

    let error = async { run(try_boot(json!({"shell": "nosh"})).await?.cx(), Run::new("")).await };
    assert!(error.await.unwrap_err().to_string().contains("`nosh` was not found"));
}

#[tokio::test]
async fn no_variable_holds_a_known_secret() {
    let holder = Definition::<NoConfig>::new("holder").start(async |cx: Context, _| {
        let values = ["a-long-secret", "x", ""].map(|text| Secret::from(text.to_owned()));
        let values = cx.handler(move |_, ()| std::future::ready(Ok(values.to_vec())));
        cx.contribute::<Known>(&Holder::new(values)).map(drop)
    });
    let env = json!({"A": "Bearer a-long-secret", "B": "x", "C": "xyz"});
    let rig = Bench::rig().plugin(&harness_shell_local::PLUGIN, json!({"env": env}));
    let bench = rig.define(holder.build()).start().await.unwrap();
    assert_eq!(sh(&bench, "echo ${A-gone} ${B-gone} $C").await.output, "gone gone xyz\n");
}
