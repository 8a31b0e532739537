//! A provider for each capability, against servers that hold requests to the documented shapes.

mod chat;
mod generation;
mod realtime;
mod retrieval;
mod vendor;

use serde_json::Value;

use crate::pty::Terminal;
use crate::support::{Project, assert_has};

const KEY: &str = "vendor-Key-8431-plum-harbour";

/// Config that has `url` serve `capability`, with `more` keys.
fn served(capability: &str, url: &str, more: &str) -> String {
    format!(
        "[plugins.llm.config.{capability}]\nbase_url = '{url}'\nmodel = '{capability}-1'\napi_key = '{KEY}'\n{more}\n"
    )
}

fn json(project: &Project, arguments: &[&str]) -> Value {
    serde_json::from_str(&project.run_alone(arguments).expect(0).stdout).unwrap()
}

#[test]
fn each_capability_is_listed_with_what_serves_it_or_what_is_wrong() {
    let project = Project::linked();
    let own = "[plugins.llm.config]\nprovider = 'ollama'\nmodel = 'big'\ncheap = 'small'\nimage = 'openai'\n\
        transcription = 'local'\nvideo = { provider = 'zhipo' }\nspeech = 'hashed'\n";
    project
        .configure(own.to_owned() + &served("rerank", "http://localhost:1/v1", "concurrency = 3"));
    let listed = json(&project, &["models", "list", "--json"]);
    let of =
        |name: &str| listed.as_array().unwrap().iter().find(|it| it["capability"] == name).unwrap();
    assert_eq!(listed.as_array().unwrap().len(), 11);
    for (capability, provider, model) in [
        ("chat", "ollama", "big"),
        ("cheap", "ollama", "small"),
        ("embedding", "hashed", "ngrams-256"),
        ("rerank", "openai-compatible", "rerank-1"),
        ("vision", "", ""),
    ] {
        assert_eq!([&of(capability)["provider"], &of(capability)["model"]], [provider, model]);
    }
    assert_eq!(of("rerank")["concurrency"], 3);
    for (capability, said) in [
        ("image", "OPENAI_API_KEY"),
        ("transcription", "cargo xtask install --all"),
        ("video", "did you mean `zhipu`"),
        ("speech", "no models for `speech`"),
    ] {
        assert_has(&of(capability)["error"].to_string(), &[said]);
    }
    assert_has(
        &project.run_alone(&["models", "list"]).expect(0).stdout,
        &["not configured", "rerank-1"],
    );
    assert!(!project.run_alone(&["config", "show"]).expect(0).stdout.contains(KEY));
    project
        .run_alone(&["models", "classify", "a", "b", "c"])
        .expect(2)
        .says(&["`llm.classifier`", "\"local\""]);
}

#[test]
fn with_no_provider_a_script_is_told_the_ways_and_a_person_is_offered_the_local_one() {
    let project = Project::linked();
    project.run_alone(&["hello"]).expect(2).says(&["--provider local", "OPENAI_API_KEY"]);
    let mut command = project.command();
    command.arg("hello");
    let mut terminal = Terminal::start(command, |_| {});
    terminal.wait_for("A number from 1 to 21: ");
    assert_has(&terminal.screen(), &["1. local", "no account"]);
    terminal.press("1\n");
    assert_has(&terminal.finish(2), &["`llm-local`", "cargo xtask run"]);
    assert!(!project.home.join("config.toml").exists());
}

#[test]
fn a_plugin_that_is_not_installed_is_no_row_unless_one_insists() {
    let project = Project::new();
    project.configure("plugins.llm-local.config.offline = true");
    let ran = project.run_alone(&["plugins", "list"]).expect(0);
    assert!(
        !ran.stdout.contains("llm-local") && ran.stderr.is_empty(),
        "{}{}",
        ran.stdout,
        ran.stderr
    );
    project.run_alone(&["-p", "local", "hello"]).expect(2).says(&["`llm-local`", "install --all"]);
    let insisting = ["--set", "llm-local.if_installed=false", "hello"];
    project.run_alone(&insisting).expect(2).says(&["no plugin named `llm-local`"]);
    project.configure("plugins.tool-todo.if_installed = true");
    assert_has(&project.run_alone(&["plugins", "list"]).expect(0).stdout, &["tool-todo"]);
}
