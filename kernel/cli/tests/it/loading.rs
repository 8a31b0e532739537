//! Libraries that load only when they are first called.

use std::fs;
use std::path::PathBuf;
use std::sync::Mutex;

use harness_testkit::{ModelServer, Reply};
use serde_json::json;

use crate::support::{CommandExt, Project, assert_has};

/// What is mapped once the model has made these calls.
fn mapped_after<const N: usize>(project: &Project, calls: [Reply; N]) -> String {
    let server = ModelServer::start(calls.into_iter().chain([Reply::hang()]));
    let mut run = project.harness(&server).arg("go").start();
    server.wait_for(N + 1);
    fs::read_to_string(format!("/proc/{}/maps", run.child().id())).unwrap()
}

fn cache_entry(project: &Project, plugin: &str) -> (PathBuf, String) {
    let files = project.home.join("cache/manifests").read_dir().unwrap();
    let mut entries = files.map(|it| it.unwrap().path()).map(|it| {
        let text = fs::read_to_string(&it).unwrap();
        (it, text)
    });
    entries.find(|(_, text)| text.contains(&format!(r#"{{"name":"{plugin}""#))).unwrap()
}

#[test]
fn a_library_that_was_seen_before_waits_for_its_first_call() {
    let project = Project::new();
    project.write("a.txt", "a");
    let request = || {
        let server = ModelServer::start([Reply::text("done")]);
        project.run(&server, &["go"]).expect(0);
        server.requests().remove(0).raw
    };
    assert_eq!(request(), request());

    let has = |maps: &str, name: &str| maps.contains(&format!("libharness_{name}.so"));
    let idle = ["media", "hooks", "llm_anthropic", "mcp", "slash_session", "tool_ask", "tool_web"];
    let for_a_read = ["tool_fs", "policy_approval", "policy_masks", "lsp"];
    let maps = mapped_after(&project, []);
    assert!(has(&maps, "llm_openai") && has(&maps, "fs_local"));
    assert_eq!(idle.iter().chain(&for_a_read).find(|name| has(&maps, name)), None);
    let maps = mapped_after(&project, [Reply::call("read_file", json!({"path": "a.txt"}))]);
    assert_eq!(for_a_read.iter().find(|name| !has(&maps, name)), None);
    assert_eq!(idle.iter().find(|name| has(&maps, name)), None);
}

#[test]
fn a_store_and_its_tool_load_once_it_holds_something() {
    let project = Project::new();
    project.write("notes.md", "Ravens nest early.");
    project.write("birds.csv", "source,relation,target\nraven,eats,berries\n");
    project.call_tools([]);
    let loaded = || {
        let maps = mapped_after(&project, []);
        let names = ["memory_sqlite", "knowledge", "passages_sqlite", "graph", "graph_sqlite"];
        names.map(|name| maps.contains(&format!("libharness_{name}.so")))
    };
    assert_eq!(loaded(), [false; 5]);
    project.run_alone(&["knowledge", "add", "birds", "notes.md"]).expect(0);
    assert_eq!(loaded(), [false, true, true, false, false]);
    project.run_alone(&["graph", "import", "birds", "birds.csv"]).expect(0);
    assert_eq!(loaded(), [false, true, true, true, true]);
}

#[test]
fn an_empty_store_refuses_a_caller_as_a_full_one_does() {
    let project = Project::new();
    // The first run records the store, and the second has its stand-in.
    for _ in 0..2 {
        project.run_alone(&["memory", "list", "--tenant", "acme"]).expect(1).says(&["--user"]);
    }
}

#[test]
fn a_store_that_another_process_begins_is_read_from_then_on() {
    let project = Project::new();
    project.call_tools([]);
    let mut other = project.command();
    other.args(["memory", "add", "Ravens nest early"]);
    let other = Mutex::new(other);
    let server = ModelServer::with(move |request| {
        match request.results().len() {
            1 => assert!(other.lock().unwrap().output().unwrap().status.success()),
            2 => return Reply::text("done"),
            _ => {}
        }
        Reply::call("memory", json!({"action": "search", "text": "ravens"}))
    });
    project.run(&server, &["go"]).expect(0);
    let found = server.requests()[2]
        .results()
        .iter()
        .map(|it| it.contains("nest early"))
        .collect::<Vec<_>>();
    assert_eq!(found, [false, true]);
}

#[test]
fn each_config_has_its_own_recording_and_none_holds_the_config() {
    let project = Project::new();
    project.write("a.txt", "plain");
    for _ in 0..2 {
        for (rules, expected) in [("[]", "plain"), ("['read_file']", "not offered")] {
            project.configure(format!(
                "plugins.policy-approval.config.deny = {rules}\n\
                 plugins.policy-approval.config.allow = ['bash(echo hunter2)']"
            ));
            let [told] = project.call_tools([("read_file", json!({"path": "a.txt"}))]);
            assert_has(&told, &[expected]);
        }
    }
    assert!(!cache_entry(&project, "policy-approval").1.contains("hunter2"));
}

#[test]
fn a_wrong_or_damaged_recording_lets_no_call_through_and_is_replaced() {
    let project = Project::new();
    let write = || project.call_tools([("write_file", json!({"path": "a.txt", "content": "a"}))]);
    project.call_tools([]);
    let (file, right) = cache_entry(&project, "policy-masks");
    let wrong =
        right.replace(r#"\"name\":\"tools/pre-execute\""#, r#"\"name\": \"tools/pre-execute\""#);
    assert_ne!(wrong, right);
    fs::write(&file, wrong).unwrap();
    assert_has(&write()[0], &["Denied", "no longer offers"]);
    assert!(!project.path("a.txt").exists());
    assert_eq!(fs::read_to_string(&file).unwrap(), right);

    fs::write(&file, &right[..right.len() / 2]).unwrap();
    write();
    assert_eq!((project.read("a.txt"), fs::read_to_string(&file).unwrap()), (b"a".into(), right));
}

#[test]
fn a_policy_whose_library_changes_before_its_first_call_denies_until_it_is_back() {
    let project = Project::new();
    project.run(&ModelServer::start([Reply::text("done")]), &["go"]).expect(0);
    let (_, recorded) = cache_entry(&project, "policy-masks");
    let (library, other) = (project.library("policy-masks"), project.library("tool-basics"));
    let aside = library.with_extension("aside");
    let server = ModelServer::with(move |request| {
        let step = request.results().len();
        match step {
            0 => fs::rename(&library, &aside).unwrap(),
            1 => fs::hard_link(&other, &library).unwrap(),
            3 => fs::rename(&aside, &library).unwrap(),
            4 => return Reply::text("done"),
            _ => {}
        }
        Reply::call("write_file", json!({"path": format!("{step}.txt"), "content": "a"}))
    });
    project.run(&server, &["go"]).expect(0);
    let written = [0, 1, 2, 3].map(|step| project.path(&format!("{step}.txt")).exists());
    assert_eq!(written, [false, false, false, true]);
    assert_has(&server.requests()[3].results()[2], &["Denied", "`policy-masks` cannot start"]);
    assert_eq!(cache_entry(&project, "policy-masks").1, recorded);
}
