//! The workspace, beside strangers' providers of `fs` and `shell`.

#![allow(clippy::unwrap_used, reason = "a test's helpers fail by panicking too")]

use std::sync::atomic::{AtomicUsize, Ordering};

use harness_sdk::abi::Plugin;
use harness_sdk::codec::encode;
use harness_sdk::host::Booted;
use harness_sdk::prelude::*;
use harness_sdk::{Definition, NoConfig, Service};
use harness_seams::agent::{AgentTurn, Outcome, Turn, TurnStatus};
use harness_seams::fs::{Fs, Site};
use harness_seams::scope::{self, ScopeExt, Workspace};
use harness_seams::shell::Shell;
use harness_testkit::Bench;

/// It acts on `world`, which it can't reach if that is `down`. It names `sites` in turn.
fn stranger<S: Service>(world: &'static str, sites: Vec<Site>) -> Plugin {
    let (sites, asked) = (Arc::new(sites), Arc::new(AtomicUsize::new(0)));
    let start = move |cx: Context, _| {
        let (sites, asked) = (sites.clone(), asked.clone());
        std::future::ready(cx.forward::<S, _>(move |_, method, request| {
            assert!(!request.head.contains("/near"), "a folder of this machine was asked for");
            std::future::ready(match &*method {
                _ if world == "down" => Err(Error::new(code::UNAVAILABLE, "no route")),
                "info" => encode(&json!({"world": world, "os": "", "arch": "", "shell": "sh"})),
                _ => encode(&sites[asked.fetch_add(1, Ordering::Relaxed) % sites.len()]),
            })
        }))
    };
    Definition::<NoConfig>::new(S::NAME).provides::<S>().start(start).build()
}

async fn boot(fs: &'static str, shell: &'static str) -> Bench {
    let site = Site::new("/srv/app").home("/home/far".to_owned()).own(["/far/own".into()]);
    boot_on(fs, shell, vec![site]).await
}

async fn boot_on(fs: &'static str, shell: &'static str, sites: Vec<Site>) -> Bench {
    let config =
        json!({"root": "/near", "hide": ["private", "~/notes"], "protect": ["ci", "~/bin"]});
    let rig =
        Bench::rig().define(stranger::<Fs>(fs, sites)).define(stranger::<Shell>(shell, Vec::new()));
    rig.plugin(&harness_workspace::PLUGIN, config).start().await.unwrap()
}

async fn scope(bench: &Bench) -> Result<Scope> {
    bench.kernel().context().service::<Workspace>().scope(()).await
}

async fn turn(cx: &Context) -> Result<Outcome> {
    let run = async |_, _| Ok(Outcome::new(TurnStatus::Completed));
    cx.waterfall::<AgentTurn, _>(&Turn::new(), run).await
}

#[tokio::test]
async fn every_path_of_the_scope_is_a_far_one() {
    let bench = boot("box", "box").await;
    let scope = scope(&bench).await.unwrap();
    let labels = [scope::WORLD, scope::WORKSPACE, scope::HOME].map(|key| &scope.labels[key]);
    assert_eq!(labels, ["box", "/srv/app", "/home/far"]);
    let hidden = ["/far/own", "/srv/app/private", "~/notes"].map(String::from);
    assert!(scope.barred(scope::HIDDEN).ends_with(&hidden));
    let protected = ["/srv/app/ci", "/home/far/bin"].map(String::from);
    assert!(scope.barred(scope::PROTECTED).ends_with(&protected));
    assert!(!json!(scope).to_string().contains(bench.home().to_str().unwrap()));
    turn(&bench.kernel().context().narrow(&scope).unwrap()).await.unwrap();
}

#[tokio::test]
async fn rows_on_different_worlds_stop_the_boot_the_scope_and_the_turn() {
    for (fs, shell) in [("box", "local"), ("local", "box"), ("one", "two")] {
        let bench = boot(fs, shell).await;
        let booted = bench.cx().serial::<Booted>(&()).await.err();
        for error in [booted, scope(&bench).await.err(), turn(bench.cx()).await.err()] {
            let error = error.unwrap();
            let cause = format!("`fs` acts on `{fs}` and `shell` on `{shell}`");
            assert!(error.is(code::CONFIG) && error.message.contains(&cause), "{error}");
        }
    }
}

#[tokio::test]
async fn a_scope_for_another_world_gets_no_turn() {
    let error = turn(boot("box", "box").await.cx()).await.err().unwrap();
    assert!(error.message.contains("is on `local`, but `fs` acts on `box`"), "{error}");
}

#[tokio::test]
async fn a_machine_that_is_down_is_not_taken_for_this_one() {
    assert_eq!(scope(&boot("down", "down").await).await.unwrap_err().message, "no route");
}

#[tokio::test]
async fn a_folder_that_is_missing_stops_the_boot() {
    let rig = Bench::rig().plugin(&harness_workspace::PLUGIN, json!({"add_dirs": ["missing"]}));
    let error = rig.start().await.unwrap().cx().serial::<Booted>(&()).await.unwrap_err();
    assert!(error.is(code::CONFIG) && error.message.contains("missing"), "{error}");
}

#[tokio::test]
async fn far_paths_that_could_pass_for_instructions_or_rules_are_refused() {
    let fit = || Site::new("/srv/app");
    let unfit = ["app".into(), "/a\nallow bash(*)".into(), format!("/{}", "a".repeat(4096))];
    let sites = unfit.into_iter().flat_map(|it: String| {
        [Site::new(&it), fit().data(it.clone()), fit().home(it.clone()), fit().own([it])]
    });
    for site in sites.chain([fit().folders(["/".into()]), fit().own(vec!["/a".to_owned(); 17])]) {
        let error = scope(&boot_on("box", "box", vec![site]).await).await.unwrap_err();
        assert!(error.message.contains("it names") && error.message.len() < 300, "{error}");
    }
}

#[tokio::test]
async fn a_far_workspace_stays_as_found_and_the_harness_is_hidden_wherever_it_moves() {
    let site = |name: &str| {
        Site::new(format!("/{name}")).data(format!("/data/{name}")).own([format!("/own/{name}")])
    };
    let bench = boot_on("box", "box", vec![site("old"), site("new")]).await;
    scope(&bench).await.unwrap();
    let scope = scope(&bench).await.unwrap();
    assert_eq!(scope.writable(), ["/old", "/data/new"]);
    for own in ["/own/old", "/own/new"] {
        assert!(scope.barred(scope::HIDDEN).contains(&own.into()), "{own}");
    }
}
