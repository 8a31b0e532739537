//! Approvals, questions and plan mode.

use harness_testkit::{ModelServer, Reply};
use serde_json::{Value, json};

use super::editor::Editor;
use crate::support::{Project, assert_has};

const PERMISSION: &str = "session/request_permission";

fn each<'a>(list: &'a Value, key: &str) -> Vec<&'a str> {
    list.as_array().unwrap().iter().map(|item| item[key].as_str().unwrap()).collect()
}

#[test]
fn only_an_offered_allow_lets_a_call_run() {
    let project = Project::new();
    let outside = project.root.join("outside/a.txt");
    project.write(project.root.join("outside/other"), "");
    let write = |text| Reply::call("write_file", json!({"path": outside, "content": text}));
    let texts = ["no\n", "no\n", "no\n", "no\n", "one\n", "two\n", "three\n"];
    let server = ModelServer::start(texts.map(write).into_iter().chain([Reply::text("done")]));
    let mut editor = Editor::start(&mut project.harness(&server));
    let session = editor.open(&project.workspace);
    let turn = editor.begin_prompt(&session, "go");

    let asked = editor.choose("reject");
    let kinds = ["allow_once", "allow_always", "allow_always", "reject_once"];
    assert_eq!(each(&asked["options"], "kind"), kinds);
    let call = &asked["toolCall"];
    assert_eq!(call["content"][0], json!({"type": "diff", "path": outside, "newText": "no\n"}));
    assert_has(&call["content"][1].to_string(), &["outside the workspace", "rule: write_file("]);
    assert_eq!(editor.update_with("\"tool_call\"")["toolCallId"], call["toolCallId"]);
    assert_eq!(editor.update_with("\"failed\"")["toolCallId"], call["toolCallId"]);
    editor.choose("yes");
    let request = editor.asked(PERMISSION);
    editor.send(json!({"id": request["id"], "error": {"code": -32603, "message": "broken"}}));
    let request = editor.asked(PERMISSION);
    editor.reply(&request, json!({"outcome": {"outcome": "cancelled"}}));
    let request = editor.asked(PERMISSION);
    assert!(!outside.exists());
    editor.reply(&request, json!({"outcome": {"outcome": "selected", "optionId": "once"}}));
    let diff = &editor.choose("always")["toolCall"]["content"][0];
    assert_eq!((&diff["oldText"], &diff["newText"]), (&json!("one\n"), &json!("two\n")));

    assert_eq!(editor.stop_reason(turn), "end_turn");
    assert_eq!(std::fs::read_to_string(&outside).unwrap(), "three\n");
    assert_has(&editor.updates(&session).said(), &["allowed from now on, saved in"]);
    editor.leave();
}

#[test]
fn questions_are_forms_where_the_editor_has_them() {
    let project = Project::new();
    let ask = |multiple| {
        Reply::call(
            "ask_user",
            json!({"question": "Which?", "choices": ["a", "b", "c"], "multiple": multiple}),
        )
    };
    let server =
        ModelServer::start([ask(false), ask(true), ask(false), ask(false), Reply::text("ok")]);
    let forms = json!({"elicitation": {"form": {}}});
    let mut editor = Editor::able(&mut project.harness(&server), forms);
    let session = editor.open(&project.workspace);
    let turn = editor.begin_prompt(&session, "go");
    let answers =
        [json!({"choice": "1"}), json!({"choice": ["2", "0", "9"]}), json!({"text": "d"})];
    for content in answers {
        let request = editor.asked("elicitation/create");
        assert_eq!(request["params"]["message"], "Which?");
        editor.reply(&request, json!({"action": "accept", "content": content}));
    }
    let request = editor.asked("elicitation/create");
    let choice = &request["params"]["requestedSchema"]["properties"]["choice"];
    assert_eq!(each(&choice["oneOf"], "title"), ["a", "b", "c"]);
    editor.reply(&request, json!({"action": "decline"}));
    assert_eq!(editor.stop_reason(turn), "end_turn");
    let [one, many, written, none] = server.requests()[4].results().try_into().unwrap();
    assert_eq!(
        [one, many, written],
        ["b", "a\nc", "d"].map(|it| format!("The user answered: {it}"))
    );
    assert_has(&none, &["dismissed"]);
    editor.leave();
}

#[test]
fn plan_mode_is_a_mode_that_an_approved_plan_leaves() {
    let project = Project::new();
    let write = || Reply::call("write_file", json!({"path": "a.txt", "content": "a"}));
    let server = ModelServer::start([
        write(),
        Reply::call("ask_user", json!({"question": "Its name?"})),
        Reply::call("present_plan", json!({"plan": "# Write a.txt"})),
        write(),
        Reply::text("done"),
    ]);
    let mut editor = Editor::start(&mut project.harness(&server));
    let session = editor.open(&project.workspace);
    let mode = |id| json!({"sessionId": session, "modeId": id});
    editor.refused("session/set_mode", mode("other"), -32602);
    editor.call("session/set_mode", mode("plan"));
    editor.call("session/set_mode", mode("plan"));
    let turn = editor.begin_prompt(&session, "go");
    let request = editor.asked(PERMISSION);
    assert!(!project.path("a.txt").exists());
    assert_eq!(each(&request["params"]["options"], "optionId"), ["0", "1", "dismiss"]);
    editor.reply(&request, json!({"outcome": {"outcome": "selected", "optionId": "0"}}));
    assert_eq!(editor.stop_reason(turn), "end_turn");
    assert_eq!(project.read("a.txt"), b"a");
    let updates = editor.updates(&session);
    assert_has(&updates.said(), &["Its name?", "a written answer", "# Write a.txt"]);
    let modes = updates.of("current_mode_update").into_iter().map(|it| &it["currentModeId"]);
    assert_eq!(Vec::from_iter(modes), ["plan", "default"]);
    editor.leave();
}
