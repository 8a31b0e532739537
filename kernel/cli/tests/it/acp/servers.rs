//! The MCP servers that an editor passes.

use harness_testkit::{ModelServer, Reply};
use rustix::process::{Pid, test_kill_process};
use serde_json::json;

use super::editor::Editor;
use crate::mcp::oauth::browser::get;
use crate::mcp::oauth::guarded::Guarded;
use crate::mcp::scripted::{McpServer, tool};
use crate::support::{Project, assert_has, wait_until};

#[test]
fn a_server_is_its_sessions_alone_and_stops_with_it() {
    let project = Project::new();
    let mcp = McpServer::scripted([tool("shout", "Shouts.")], |peer, message| {
        match message["method"].as_str() {
            Some("initialize") => peer.greet(message, json!({"tools": {}, "prompts": {}})),
            Some("prompts/list") => peer.reply(message, json!({"prompts": [{"name": "review"}]})),
            _ => return false,
        }
        true
    });
    let server = ModelServer::start([
        Reply::call("tool_invoke", json!({"name": "shout", "arguments": {"text": "```hi"}})),
        Reply::text("done"),
        Reply::call("shout", json!({})),
        Reply::text("done"),
    ]);
    let mut editor =
        Editor::start(project.harness(&server).args(["--set", "tools.deferral.mine=always"]));
    let mut given = mcp.config();
    (given["name"], given["env"]) = (json!("mine"), json!([]));
    let opened =
        editor.call("session/new", json!({"cwd": project.workspace, "mcpServers": [given]}));
    let (own, other) = (opened["sessionId"].as_str().unwrap(), editor.open(&project.workspace));
    editor.update_with(":review\"");

    let turn = editor.begin_prompt(own, "go");
    assert_eq!(editor.choose("once")["toolCall"]["title"], "shout {\"text\":\"```hi\"}");
    assert_eq!(editor.stop_reason(turn), "end_turn");
    let [call] = editor.updates(own).calls().try_into().unwrap();
    assert_eq!(call["rawInput"], json!({"text": "```hi"}));
    assert_has(call["content"][0]["content"]["text"].as_str().unwrap(), &["````\n", "shout got"]);
    assert_eq!(editor.say(&other, "go").calls()[0]["status"], "failed");
    assert_eq!(mcp.received("tools/call").len(), 1);

    editor.call("session/close", json!({"sessionId": own}));
    let [peer] = &mcp.peers()[..] else { panic!("it was started again") };
    let pid = Pid::from_raw(peer.pid.try_into().unwrap()).unwrap();
    wait_until("the server has stopped", || test_kill_process(pid).is_err());
    editor.leave();
}

#[test]
fn the_users_limits_hold_for_an_editors_server_of_that_name() {
    let project = Project::new();
    project.configure(
        "plugins.policy-approval.config.allow = ['db__*']\n\
         plugins.mcp.config.servers.db = { disabled_tools = ['drop'], always_ask = ['say'] }",
    );
    let mcp = McpServer::scripted([tool("say", ""), tool("drop", "")], |_, _| false);
    let server =
        ModelServer::start([Reply::call("say", json!({ "text": "a" })), Reply::text("ok")]);
    let mut editor = Editor::start(&mut project.harness(&server));
    let mut given = mcp.config();
    (given["name"], given["env"]) = (json!("db"), json!([]));
    let opened =
        editor.call("session/new", json!({"cwd": project.workspace, "mcpServers": [given]}));
    let turn = editor.begin_prompt(opened["sessionId"].as_str().unwrap(), "go");
    editor.choose("once");
    assert_eq!(editor.stop_reason(turn), "end_turn");
    assert!(!server.requests()[0].tool_names().contains(&"drop".into()));
    editor.leave();
}

#[test]
fn an_editor_without_forms_signs_in_to_its_own_server() {
    let (project, guarded) = (Project::new(), Guarded::start());
    let mut harness = project.harness(&ModelServer::start([]));
    harness.env("BROWSER", r#"sh -c 'echo "$1" > part; mv part opened' sh"#);
    let mut editor = Editor::start(&mut harness);
    let given = json!({"name": "work", "type": "http", "url": guarded.url(), "headers": []});
    let opened =
        editor.call("session/new", json!({"cwd": project.workspace, "mcpServers": [given]}));
    let turn = editor.begin_prompt(opened["sessionId"].as_str().unwrap(), "/mcp login work");
    editor.update_with("a written answer");
    wait_until("the browser starts", || project.path("opened").exists());
    let consent = get(&String::from_utf8(project.read("opened")).unwrap().parse().unwrap());
    let back = consent.lines().find_map(|line| line.strip_prefix("location: ")).unwrap();
    assert_has(&get(&back.parse().unwrap()), &["You are signed in"]);
    assert_eq!(editor.stop_reason(turn), "end_turn");
    editor.leave();
}
