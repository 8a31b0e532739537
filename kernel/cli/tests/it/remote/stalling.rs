//! A far side that is alive, but slow to answer or never does.

use std::fs;

use harness_sdk::prelude::*;
use harness_seams::shell::Shell;

use super::{ALLOW, Far, JOINING, bench};
use crate::support::{assert_has, wait_until};

/// From now on, what is sent there passes through this `sed` script. Only text gets through.
fn edit(far: &Far, script: &str) {
    far.reach_by(&far.script(&format!("shift; sed -u '{script}' | \"$@\"")), "");
}

#[test]
fn the_boot_does_not_wait_for_ever() {
    let far = Far::new();
    far.call(&[], []);
    for (sign, what) in [("plugin", "`start`"), ("info", "`info`"), ("site", "`site`")] {
        edit(&far, &format!("/\"{sign}\"/d"));
        far.refused(&["--set", "link.connect_timeout_s=2"]).says(&[what, "`connect_timeout_s`"]);
    }
}

#[test]
fn nor_does_a_command() {
    let far = Far::new();
    far.call(&[], []);
    edit(&far, r#"/unheard/d; s/"timeout_ms":[0-9]*/"timeout_ms":null/"#);
    let calls = ["echo unheard", "echo begun; sleep 600"]
        .map(|command| ("bash", json!({ "command": command, "timeout_s": 1 })));
    let flags = [ALLOW, &["--sandbox", "off", "--set", "tool-bash.margin_s=1"]].concat();
    let [unheard, endless] = far.call(&flags, calls);
    assert_has(&unheard, &["outcome unknown", "within 2 s"]);
    assert_has(&endless, &["begun", "outcome unknown", "within 2 s"]);
}

#[test]
#[ignore = "needs a sandbox: run `cargo xtask test --real`"]
fn a_command_waits_for_as_long_as_the_user_thinks() {
    let far = Far::new();
    let port = crate::sandbox::network::serve(|_| b"from the host\n".into());
    far.project.write(far.root.join("fetch"), super::working::fetch(port));
    let server = super::model([("bash", json!({ "command": "bash fetch", "timeout_s": 2 }))]);
    let harness = far.harness(&server, &["--set", "tool-bash.margin_s=1"]);
    let mut terminal = crate::pty::Terminal::start(harness, |_| {});
    terminal.wait_for("Allow? [y/N");
    // The passing of time is what is tested.
    std::thread::sleep(std::time::Duration::from_secs(5));
    terminal.press("y\n");
    terminal.finish(0);
    assert_eq!(super::results(&server), [format!("from the host\n{}", super::OK)]);
}

#[tokio::test(flavor = "multi_thread")]
async fn connecting_goes_on_when_its_caller_gives_up() {
    let far = Far::new();
    let gate = r#"echo >> "$HOME/tries"; until [ -e "$HOME/go" ]; do sleep 0.05; done"#;
    let bench = bench(&far.script(&format!("{gate}{JOINING}")), &far.root).await;
    let (cx, canceller) = bench.cx().cancellable().unwrap();
    let (shell, tries) = (cx.service::<Shell>(), far.home.join("tries"));
    let begun = tokio::task::spawn_blocking(move || wait_until("it connects", || tries.exists()));
    let mut first = Box::pin(shell.info(()));
    tokio::select! {
        early = &mut first => panic!("{early:?}"),
        begun = begun => begun.unwrap(),
    }
    canceller.cancel();
    assert!(first.await.unwrap_err().is(code::CANCELLED));

    fs::write(far.home.join("go"), "").unwrap();
    bench.cx().service::<Shell>().info(()).await.unwrap();
    assert_eq!(fs::read_to_string(far.home.join("tries")).unwrap(), "\n");
    bench.stop().await;
}
