//! Sessions that outlast the agent, and an agent that has no provider.

use harness_testkit::{ModelServer, Reply};
use serde_json::json;

use super::editor::{Editor, prompt, reopening};
use crate::support::{Project, assert_has};

#[test]
fn a_session_goes_from_the_terminal_to_the_editor_and_back() {
    let project = Project::new();
    let same_id = |name: &str, arguments: &str| {
        let function = json!({"name": name, "arguments": arguments});
        let call = json!({"index": 0, "id": "call_0", "type": "function", "function": function});
        Reply::chunks([Reply::delta(json!({"tool_calls": [call]})), Reply::finish("tool_calls")])
    };
    let server = ModelServer::start([
        same_id("write_file", r#"{"path": "a.txt", "content": "a\n"}"#),
        Reply::text("Written.").reasoning("Easy."),
        same_id("list_dir", r#"{"path": "."}"#),
        Reply::text("Listed."),
        Reply::text("Back."),
    ]);
    project.run(&server, &["write a file"]).expect(0);
    let mut editor = Editor::start(&mut project.harness(&server));
    let listed = editor.call("session/list", json!({"cwd": project.workspace}));
    let [found] = &listed["sessions"].as_array().unwrap()[..] else { panic!("{listed}") };
    assert_eq!(
        (&found["title"], &found["cwd"]),
        (&json!("write a file"), &json!(project.workspace))
    );
    let session = found["sessionId"].as_str().unwrap();
    let open = reopening(session, &project.workspace);

    editor.call("session/load", open.clone());
    let replay = editor.updates(session);
    assert_eq!(replay.0[0]["content"]["text"], "write a file");
    assert_eq!([replay.text("agent_thought_chunk"), replay.said()], ["Easy.", "Written."]);
    let [written] = replay.calls().try_into().unwrap();
    let diff = json!({"type": "diff", "path": project.path("a.txt"), "newText": "a\n"});
    assert_eq!((&written["status"], &written["content"]), (&json!("completed"), &json!([diff])));
    editor.refused("session/load", reopening("none", &project.workspace), -32002);
    assert_eq!(editor.call("session/list", json!({}))["sessions"][0]["sessionId"], session);
    // Another folder has another process.
    let held = editor.refused("session/load", reopening(session, &project.root), -32603);
    assert_has(&held, &["in use by another run", "sessions fork"]);

    editor.call("session/resume", open.clone());
    let updates = editor.say(session, "list");
    assert_eq!(updates.said(), "Listed.");
    assert_ne!(updates.calls()[0]["toolCallId"], written["toolCallId"]);
    editor.call("session/close", json!({"sessionId": session}));
    editor.refused("session/prompt", prompt(session, "more"), -32002);
    project.run(&server, &["--resume", session, "again"]).expect(0);
    assert_eq!(server.requests()[4].contents("assistant").last().unwrap(), "Listed.");
    editor.leave();
}

#[test]
fn with_no_provider_the_editor_is_told_what_to_do() {
    let project = Project::new();
    let mut editor = Editor::able(&mut project.command(), json!({"auth": {"terminal": true}}));
    let method = &editor.greeting["authMethods"][0];
    assert_eq!((&method["type"], &method["args"]), (&json!("terminal"), &json!(["--setup"])));
    let error =
        editor.refused("session/new", json!({"cwd": project.workspace, "mcpServers": []}), -32000);
    assert_has(&error, &["provider", "ANTHROPIC_API_KEY"]);
    project.configure("plugins.llm.config = { provider = 'ollama', model = 'any' }");
    editor.open(&project.workspace);
    editor.leave();
}
