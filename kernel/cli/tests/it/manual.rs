//! The example plugins, and the page that shows them.

use std::fs;

use harness_testkit::{ModelServer, Reply};
use serde_json::json;

use crate::support::{Project, assert_has, built_library, checkout};

const PAGE: &str = "docs/plugins.md";
const EXAMPLES: [&str; 3] = ["tool-reading-time", "policy-generated", "search-bookmarks"];

/// The page's code blocks in this language.
fn blocks(language: &str) -> Vec<String> {
    let page = fs::read_to_string(checkout().join(PAGE)).unwrap();
    let fenced = page.split("```").skip(1).step_by(2);
    fenced.filter_map(|block| Some(block.strip_prefix(language)?.trim_start().into())).collect()
}

/// Has the examples, as `plugins add` would leave them, and the page's own config.
fn project() -> Project {
    let project = Project::new();
    let (mut config, tables) = (String::new(), blocks("toml"));
    for example in EXAMPLES {
        config += &format!("[plugins.{example}]\nuse = {:?}\n", built_library(example));
        let header = format!("[plugins.{example}.config");
        config += tables.iter().find(|table| table.starts_with(&header)).unwrap();
    }
    project.configure(config);
    project
}

#[test]
fn the_pages_code_is_the_examples() {
    let shown = blocks("rust");
    assert_eq!(shown.len(), EXAMPLES.len(), "each Rust block of {PAGE} must be an example");
    for (block, example) in shown.iter().zip(EXAMPLES) {
        let file = format!("examples/{example}/src/lib.rs");
        let code = fs::read_to_string(checkout().join(&file)).unwrap();
        assert!(*block == code, "copy {file} into {PAGE}");
    }
}

#[test]
fn the_tool_runs_unasked_and_within_the_rules() {
    let project = project();
    project.write("long.txt", "word ".repeat(1000));
    project.write("empty.txt", "");
    project.write("private.txt", "word");
    project.write("team.toml", "plugins.policy-approval.config.deny = ['read_file(private.txt)']");
    let calls = ["long.txt", "empty.txt", "private.txt"]
        .map(|path| Reply::call("reading_time", json!({ "path": path })));
    let server = ModelServer::start(calls.into_iter().chain([Reply::text("done")]));
    project.run(&server, &["-c", "team.toml", "go"]).expect(0);
    let [long, empty, private] = server.requests().last().unwrap().results().try_into().unwrap();
    assert_eq!(long, "1000 words: about 4 min");
    assert_has(&empty, &["`empty.txt` has no words", "try another"]);
    assert_has(&private, &["read_file(private.txt)"]);

    let wrong = ["--set", "tool-reading-time.pace=0", "go"];
    project.run(&server, &wrong).expect(2).says(&["`pace`", "row `tool-reading-time`"]);
}

#[test]
fn the_listener_denies_a_write() {
    let project = project();
    let write = |path| ("write_file", json!({ "path": path, "content": "x" }));
    let [denied, _] = project.call_tools([write("Cargo.lock"), write("Cargo.toml")]);
    assert_has(&denied, &["`Cargo.lock` is generated"]);
    assert!(!project.path("Cargo.lock").exists() && project.path("Cargo.toml").exists());
}

#[test]
fn the_provider_answers_the_stock_tool() {
    let [hits] = project().call_tools([("web_search", json!({ "query": "style" }))]);
    assert_has(&hits, &["Style guide", "https://wiki.example/style"]);
}
