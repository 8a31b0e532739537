//! What a command is given, and what comes back.

use harness_sdk::prelude::*;
use harness_sdk::{Definition, NoConfig, Secret};
use harness_seams::scope::{SANDBOX, Sandbox, WORKSPACE};
use harness_seams::secrets::{Holder, Known};
use harness_seams::shell::{Exit, Run, Shell};
use harness_testkit::Bench;

use crate::{boot, run, sh, try_boot};

#[tokio::test]
async fn output_is_merged_in_order_unless_asked_for_apart() {
    let bench = boot().await;
    let command = "echo a; echo b >&2; echo c >/dev/stdout; echo d >/dev/stderr; exit 7";
    let merged = sh(&bench, command).await;
    assert_eq!((merged.output.as_str(), merged.exit), ("a\nb\nc\nd\n", Exit::new().code(7)));
    let apart = run(bench.cx(), Run::new(command).split_stderr(true)).await.unwrap();
    assert_eq!((apart.output.as_str(), apart.stderr.as_str()), ("a\nc\n", "b\nd\n"));
}

#[tokio::test]
async fn a_signal_is_named() {
    let exit = sh(&boot().await, "kill -USR1 $$").await.exit;
    assert_eq!(exit, Exit::new().signal("SIGUSR1".to_owned()));
}

#[tokio::test]
async fn a_flood_arrives_whole() {
    let ran = sh(&boot().await, "yes 123456789 | head -c 20000000; echo end").await;
    assert!(ran.output == "123456789\n".repeat(2_000_000) + "end\n");
}

#[tokio::test]
async fn input_is_empty_unless_given() {
    let bench = boot().await;
    assert_eq!(sh(&bench, "cat; read x; echo $?").await.output, "1\n");
    let text = "0123456789".repeat(30_000);
    let blobs = futures::stream::repeat(Ok(Blob::from(text.clone())));
    let given = Run::new("cat").stdin(bench.cx().stream(blobs.clone().take(3)));
    assert!(run(bench.cx(), given).await.unwrap().output == text.repeat(3));
    let endless = Run::new("head -c 4").stdin(bench.cx().stream(blobs));
    assert_eq!(run(bench.cx(), endless).await.unwrap().output, "0123");
}

#[tokio::test]
async fn the_folder_and_variables_last_for_one_command() {
    let bench = boot().await;
    let folder = bench.workspace().join("a 'b' é");
    std::fs::create_dir(&folder).unwrap();
    let command = r#"echo "$PWD|$X|$PAGER""#;
    let env = [("X".into(), "1=\n2".into()), ("PAGER".into(), String::new())];
    let ran = run(bench.cx(), Run::new(command).folder("a 'b' é").env(env)).await.unwrap();
    assert_eq!(ran.output, format!("{}|1=\n2|\n", folder.display()));
    assert_eq!(sh(&bench, command).await.output, format!("{}||cat\n", bench.workspace().display()));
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
    assert!(run(bench.cx(), Run::new("true").timeout_ms(u64::MAX)).await.unwrap().exit.succeeded());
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

#[tokio::test(flavor = "multi_thread")]
async fn commands_run_side_by_side() {
    let bench = boot().await;
    let command =
        |n| format!("touch {n}; until set -- *; [ $# = 12 ]; do sleep 0.02; done; echo {n}");
    let all = (0..12).map(|n| run(bench.cx(), Run::new(command(n))));
    for (n, ran) in futures::future::try_join_all(all).await.unwrap().iter().enumerate() {
        assert_eq!(ran.output, format!("{n}\n"));
    }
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
