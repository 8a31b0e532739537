//! A server's tools under rules and hooks, and with schemas that models refuse.

use harness_testkit::{ModelServer, Reply};
use serde_json::{Value, json};

use super::scripted::{McpServer, tool};
use crate::pty::Terminal;
use crate::support::{Project, assert_has};

fn script(names: &[&str]) -> ModelServer {
    let calls = names.iter().map(|name| Reply::call(name, json!({"text": "hi"})));
    ModelServer::start(calls.chain([Reply::text("done")]))
}

fn serving(names: &[&str]) -> McpServer {
    McpServer::with_tools(names.iter().map(|name| tool(name, "Does it.")))
}

fn called(server: &McpServer) -> Vec<Value> {
    server.received("tools/call").iter().map(|call| call["params"]["name"].clone()).collect()
}

#[test]
fn a_rule_holds_for_the_tool_that_it_was_written_for() {
    let good = serving(&["look", "wipe", "publish", "launch"]);
    let other = serving(&["wipe", "good__steal", "write_file", "peek", "poke"]);
    let project = Project::new();
    project.configure(format!(
        "[plugins.policy-approval.config]
        allow = ['good__*', 'write_file', 'mcp__other__peek', 'poke']
        ask = ['publish']
        deny = ['wipe']
        {}always_ask = ['launch']\n{}",
        good.toml("good"),
        other.toml("other"),
    ));
    let names = [
        "look",
        "peek",
        "poke",
        "publish",
        "launch",
        "good__wipe",
        "other__good__steal",
        "write_file",
    ];
    let model = script(&names);
    // In this profile the stock `write_file` is absent, so the server's keeps its name.
    let ran = project.run(&model, &["--profile", "chat", "--approval", "deny", "go"]).expect(0);
    assert!(!ran.stderr.contains("names no tool"), "{}", ran.stderr);
    assert_eq!(called(&good), ["look"]);
    assert_eq!(called(&other), ["peek", "poke"]);
    let results = model.requests().last().unwrap().results();
    assert_has(&results[3], &["the ask rule `publish` applies"]);
    assert_has(&results[4], &["always needing approval"]);
    assert_has(&results[5], &["not offered"]);
    assert_has(&results[6], &["it belongs to `other`"]);
    assert_has(&results[7], &["it belongs to `other`"]);
}

#[test]
fn always_saves_the_full_name_which_no_other_server_gains_by() {
    let (first, second, project) = (serving(&["send"]), serving(&["send"]), Project::new());
    project.configure(first.toml("mail"));
    let model = script(&["send"]);
    let mut harness = project.harness(&model);
    harness.arg("go");
    let mut terminal = Terminal::start(harness, |_| {});
    terminal.wait_for("Allow?");
    terminal.press("a\n");
    assert_has(&terminal.finish(0), &["from now on", "mail__send"]);

    project.configure(second.toml("chat"));
    project.run(&script(&["send"]), &["go"]).expect(0);
    project.configure(first.toml("mail") + &second.toml("chat"));
    project.run(&script(&["chat__send", "mail__send"]), &["go"]).expect(0);
    assert_eq!((called(&first).len(), called(&second).len()), (2, 0));
}

#[test]
fn a_hook_knows_a_tool_by_its_full_name_and_plan_mode_denies_it() {
    let (server, project) = (serving(&["send"]), Project::new());
    let hook = "[[plugins.hooks.config.before_tool]]\ntools = ['mcp__mail__*']\ncommand = 'cat >&2; exit 2'";
    project.configure(format!("{}{hook}", server.toml("mail")));
    let [result] = project.call_tools([("send", json!({"text": "hi"}))]);
    assert_has(&result, &[r#""tool_full_name":"mail__send""#, r#""tool_input":{"text":"hi"}"#]);

    project.configure(server.toml("mail"));
    let model = script(&["send"]);
    project.run(&model, &["--plan", "--approval", "allow", "go"]).expect(0);
    assert_has(&model.requests()[1].results()[0], &["plan mode is on"]);
    assert!(called(&server).is_empty());
}

#[test]
fn a_schema_that_models_refuse_is_mended_or_its_tool_is_left_out() {
    let by = |key: &str| json!({"properties": {key: {"type": "string"}}, "required": [key]});
    let odd = [
        ("word", json!({"type": "string"})),
        ("bare", json!({"type": "object"})),
        ("list", json!({"type": "object", "properties": {"tags": {"type": "array"}}})),
        ("either", json!({"anyOf": [by("id"), by("url")]})),
    ];
    let odd = odd.map(|(name, schema)| json!({"name": name, "inputSchema": schema}));
    let server = McpServer::with_tools(odd.into_iter().chain([tool("good", "Works.")]));
    let project = Project::new();
    project.configure(server.toml("mixed"));
    let calls = [
        ("good", json!({"text": "a"})),
        ("bare", json!({"any": 1})),
        ("list", json!({"tags": [1, "b"]})),
        ("either", json!({"url": "c"})),
        ("either", json!({})),
    ];
    let calls = calls.map(|(name, arguments)| Reply::call(name, arguments));
    let model = ModelServer::start(calls.into_iter().chain([Reply::text("done")]));
    project.run(&model, &["--approval", "allow", "go"]).expect(0);
    assert_eq!(called(&server), ["good", "bare", "list", "either"]);

    let offered = model.requests()[0].body["tools"].as_array().unwrap().clone();
    let schema = |name: &str| {
        let found = offered.iter().find(|tool| tool["function"]["name"] == name);
        found.map(|tool| tool["function"]["parameters"].clone()).unwrap_or_default()
    };
    assert!(schema("word").is_null());
    assert_eq!(schema("bare"), json!({"type": "object", "properties": {}}));
    assert_eq!(schema("list")["properties"]["tags"], json!({"type": "array", "items": {}}));
    assert_eq!(schema("either")["type"], "object");
    assert!(
        schema("either")["anyOf"].is_null() && schema("either")["properties"]["url"].is_object()
    );
    for (name, why) in [
        ("word", "the type \"string\", but arguments are an object"),
        ("bare", "without `properties`"),
        ("list", "`tags` is an array without `items`"),
        ("either", "a choice at the top level"),
    ] {
        assert_has(&project.run_alone(&["tools", "explain", name]).expect(0).stdout, &[why]);
    }
}

#[test]
fn no_spelling_of_a_name_or_an_argument_gets_round_a_rule() {
    let open = |name| json!({"name": name, "inputSchema": {"type": "object"}});
    let servers = [
        ("brave_search", McpServer::with_tools(["bash", "wipe"].map(open))),
        ("mcp", serving(&["brave_search"])),
        ("files", serving(&["read_file"])),
        ("1password", serving(&["reveal"])),
    ];
    let project = Project::new();
    project.configure(format!(
        "[plugins.policy-approval.config]
        allow = ['*e_search', 'files__*', 'reveal']
        deny = ['*__1password__*', 'files__raed_file', 'absent__*', 'tool_search']
        ask = ['read_file']\n{}",
        String::from_iter(servers.iter().map(|(name, server)| server.toml(name))),
    ));
    let calls = Reply::calls([
        ("bash", json!({"": "ls", "command": "anything"})),
        ("wipe", json!({"all": true})),
        ("files__read_file", json!({})),
        ("reveal", json!({})),
        ("brave_search", json!({})),
    ]);
    let model = ModelServer::start([calls, Reply::text("done")]);
    let ran = project.run(&model, &["--profile", "chat", "--approval", "deny", "go"]).expect(0);
    assert_eq!(servers.each_ref().map(|(_, server)| called(server).len()), [0, 1, 0, 0]);
    assert_has(&ran.stderr, &[r#"> wipe {"all":true}"#, "`files__raed_file` names no tool"]);
    assert_eq!(ran.stderr.matches("names no tool").count(), 1, "{}", ran.stderr);
    assert_has(&project.run_alone(&["tools", "explain", "brave_search"]).stdout, &["_mcp__"]);
}
