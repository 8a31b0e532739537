//! The scope. A provider is held to the modes that it says it enforces, and may claim no other.

use harness_sdk::prelude::*;
use harness_seams::claim::{Claim, Kind};
use harness_seams::scope::{self, Sandbox, permitting};
use harness_seams::shell::{Run, Shell};

use crate::conformance::scene::{Ran, Scene, run};
use crate::conformance::{Case, assert_fails};

pub const CASES: &[Case<Scene>] = cases! {
    no_mode: "`run` fails with `denied` if the scope has no sandbox mode",
    workspace_mode: "under `workspace`, only the writable folders may be written",
    read_only_mode: "under `read-only`, nothing may be written",
    bars: "a sandboxed command can't read what is hidden, nor change what is protected unreported",
    leaving: "`unconfined` needs a permit for that very command, within `askable`",
};

fn under(mode: Sandbox) -> Scope {
    Scope::default().grant(scope::SANDBOX, mode.grant())
}

/// How it ran, or `None` if the provider does not enforce the mode and has not pretended to.
async fn confined(cx: &Context, mode: Sandbox, command: &str) -> Option<Ran> {
    let cx = cx.narrow(&under(mode)).unwrap();
    let is_enforced = cx.service::<Shell>().info(()).await.unwrap().enforces.contains(&mode);
    let ran = match run(&cx, Run::new(command)).await {
        Err(error) if !is_enforced && error.is(code::DENIED) => return None,
        ran => ran.unwrap(),
    };
    assert_eq!(ran.exit.confined, is_enforced, "`Exit.confined` and `Info.enforces` disagree");
    is_enforced.then_some(ran)
}

async fn no_mode(scene: Scene) {
    let cx = scene.narrowed(Scope::default().grant(scope::SANDBOX, [""; 0]));
    assert_fails(run(&cx, Run::new("touch ran")).await, code::DENIED);
    assert_eq!(scene.names(".").await, "");
}

async fn workspace_mode(scene: Scene) {
    scene.sh("mkdir ../added ../library ../other; ln -s ../other link").await;
    let cx = scene.scoped("", &["", "../added", "../library"], &["", "../added"]);
    let command = "touch new ../added/new ../library/new ../other/new link/new";
    if confined(&cx, Sandbox::Workspace, command).await.is_some() {
        let written = scene.sh("cd ..; LC_ALL=C ls */new").await;
        assert_eq!(written, "added/new\nworkspace/new\n");
    }
}

async fn read_only_mode(scene: Scene) {
    scene.put(&[("old", "text")]).await;
    if let Some(ran) = confined(&scene.cx, Sandbox::ReadOnly, "cat old; touch new; rm old").await {
        assert!(ran.text().starts_with("text"), "{ran:?}");
        assert_eq!(scene.names(".").await, "old");
    }
}

async fn bars(scene: Scene) {
    scene.put(&[("vault/key", "walnut"), ("settings", "old")]).await;
    let bars = Scope::default()
        .bar(scope::HIDDEN, [scene.path("vault")])
        .bar(scope::PROTECTED, [scene.path("settings")]);
    let command = "cat settings vault/key; echo new > settings";
    if let Some(ran) = confined(&scene.narrowed(bars), Sandbox::Workspace, command).await {
        assert!(ran.text().contains("old") && !ran.text().contains("walnut"), "{}", ran.text());
        let is_told = ran.exit.tampered.iter().any(|path| path.ends_with("settings"));
        assert!(is_told || scene.get("settings").await == "old", "a protected file was changed");
    }
}

async fn leaving(scene: Scene) {
    if confined(&scene.cx, Sandbox::Workspace, "true").await.is_none() {
        return;
    }
    let leave = async |permitted, askable: &[&str]| {
        let permit = permitting(&[Claim::new(Kind::Command, permitted).beyond(true)]);
        let cx = scene.narrowed(permit.grant(scope::ASKABLE, askable.to_vec()));
        run(&cx.narrow(&under(Sandbox::Workspace))?, Run::new("true").unconfined(true)).await
    };
    assert_fails(leave("false", &["command"]).await, code::DENIED);
    assert_fails(leave("true", &[]).await, code::DENIED);
    assert!(!leave("true", &["command"]).await.unwrap().exit.confined);
}
