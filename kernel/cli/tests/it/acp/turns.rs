//! What goes into a turn, and what the editor sees of it.

use std::io::Cursor;

use base64::prelude::{BASE64_STANDARD, Engine};
use harness_testkit::{ModelServer, Reply};
use serde_json::{Value, json};

use super::editor::{Editor, prompt};
use crate::retry::retrying;
use crate::support::{Project, assert_has};

#[test]
fn a_turn_streams_with_its_calls_diffs_plan_and_usage() {
    let project = Project::new().with_probe("chatter");
    let lines =
        |range: std::ops::Range<u32>| String::from_iter(range.map(|n| format!("line {n}\n")));
    let file = project.write("a.txt", format!("{}-- old\n{}end", lines(1..6), lines(7..20)));
    let wait = "echo first; until [ -e go ]; do sleep 0.01; done; echo '```'; exit 3";
    let server = ModelServer::start([
        Reply::calls([
            ("read_file", json!({"path": "./a.txt", "offset": 2})),
            ("todo", json!({"items": [{"text": "Edit", "status": "in_progress"}]})),
        ])
        .reasoning("Look first."),
        Reply::calls([
            ("edit_file", json!({"path": "a.txt", "old_text": "-- old", "new_text": "++ new"})),
            ("write_file", json!({"path": "b.txt", "content": "no line end"})),
            ("bash", json!({"command": wait})),
        ]),
        Reply::text("It is all done.").usage(1200, 34),
    ]);
    let mut editor =
        Editor::start(project.harness(&server).args(["--context-window", "50000"]).args([
            "--sandbox",
            "off",
            "--approval",
            "allow",
        ]));
    assert_eq!(editor.greeting["protocolVersion"], 1);
    let session = editor.open(&project.workspace);
    let turn = editor.begin_prompt(&session, "go");
    let live = editor.update_with("```\\nfirst\\n```");
    assert_eq!(live["sessionUpdate"], "tool_call_update");
    project.write("go", "");
    assert_eq!(editor.stop_reason(turn), "end_turn");

    let updates = editor.updates(&session);
    assert_eq!(updates.said(), "It is all done.");
    assert_eq!(updates.text("agent_thought_chunk"), "Look first.");
    let entry = json!({"content": "Edit", "priority": "medium", "status": "in_progress"});
    assert_eq!(updates.of("plan")[0]["entries"], json!([entry]));
    let usage = updates.of("usage_update").pop().unwrap();
    assert_eq!((&usage["used"], &usage["size"]), (&json!(1234), &json!(50000)));
    let [read, _, edit, write, bash] = updates.calls().try_into().unwrap();
    assert_eq!((&read["title"], &read["kind"]), (&json!("read_file ./a.txt"), &json!("read")));
    assert_eq!(read["locations"], json!([{"path": file, "line": 2}]));
    assert_eq!(read["rawInput"], json!({"path": "./a.txt", "offset": 2}));
    let around = |line| format!("{}{line}\n{}", lines(3..6), lines(7..10));
    let diff = json!({"type": "diff", "path": file, "oldText": around("-- old"), "newText": around("++ new")});
    assert_eq!((&edit["status"], &edit["content"]), (&json!("completed"), &json!([diff])));
    assert_eq!(edit["locations"], json!([{"path": file, "line": 6}]));
    let created = json!({"type": "diff", "path": project.path("b.txt"), "newText": "no line end"});
    assert_eq!(write["content"], json!([created]));
    assert_eq!((&bash["kind"], &bash["status"]), (&json!("execute"), &json!("failed")));
    assert_has(bash["content"][0]["content"]["text"].as_str().unwrap(), &["````\nfirst\n```\n"]);
    editor.leave().says(&["chatter on standard output"]);
}

#[test]
fn bad_input_is_refused_and_good_blocks_reach_the_model() {
    let project = Project::new();
    let server = ModelServer::start([Reply::text("seen")]);
    let mut editor = Editor::start(project.harness(&server).args(["--profile", "chat"]));
    for (line, code) in [(&b"{oops\n"[..], -32700), (b"\xff\n", -32700), (b"\n[1]\n", -32600)] {
        editor.write(line);
        assert_eq!(editor.take(|it| it.get("error").is_some())["error"]["code"], code);
    }
    editor.send(json!({"method": "no/such"}));
    editor.refused("no/such", Value::Null, -32601);
    editor.refused("session/new", json!([]), -32602);
    editor.refused("session/new", json!({"cwd": "here", "mcpServers": []}), -32602);
    let missing = json!({"cwd": project.path("missing"), "mcpServers": []});
    assert_has(&editor.refused("session/new", missing, -32602), &["cannot work in", "exists"]);
    editor.refused("session/prompt", prompt("none", "hi"), -32002);

    let session = editor.open(&project.workspace);
    let with = |blocks| json!({"sessionId": session, "prompt": blocks});
    let sound = json!([{"type": "audio", "data": "", "mimeType": "audio/wav"}]);
    let torn = json!([{"type": "image", "data": "!", "mimeType": "image/png"}]);
    for blocks in [json!(7), json!([]), sound, torn] {
        editor.refused("session/prompt", with(blocks), -32602);
    }
    let mut png = Cursor::new(Vec::new());
    image::RgbImage::new(4, 4).write_to(&mut png, image::ImageFormat::Png).unwrap();
    let blocks = json!([
        {"type": "text", "text": "!compare"},
        {"type": "resource_link", "name": "a b", "uri": "file:///src/a%20b.rs"},
        {"type": "text", "text": " with "},
        {"type": "resource", "resource": {"uri": "file:///src/c.rs#L1:2", "text": "unsaved"}},
        {"type": "image", "mimeType": "image/png", "data": BASE64_STANDARD.encode(png.get_ref())},
    ]);
    assert_eq!(editor.call("session/prompt", with(blocks))["stopReason"], "end_turn");
    let sent = server.requests()[0].messages().last().unwrap().to_string();
    let file = r#"<file name=\"/src/c.rs#L1:2\">\nunsaved\n</file>"#;
    assert_has(
        &sent,
        &["!compare /src/a b.rs with /src/c.rs#L1:2", file, "data:image/png;base64,"],
    );
    editor.leave();
}

#[test]
fn each_ending_has_its_reason_and_a_retry_is_announced() {
    let project = Project::new();
    let text = |text| Reply::delta(json!({"content": text}));
    let look = || Reply::call("list_dir", json!({"path": "."}));
    let server = ModelServer::start([
        Reply::raw(format!("data: {}\n\n", text("Half an"))),
        Reply::text("Another answer"),
        Reply::chunks([text("long"), Reply::finish("length")]),
        Reply::chunks([text("no"), Reply::finish("content_filter")]),
        look(),
        look(),
        Reply::error(401, "bad key"),
    ]);
    let notices = json!({"session": {"notices": {}}});
    let mut editor = Editor::able(retrying(&project, &server).args(["--max-steps", "2"]), notices);
    let session = editor.open(&project.workspace);
    let updates = editor.say(&session, "one");
    let broke_off = "*(the text above broke off; this is the new answer)*";
    assert_eq!(updates.said(), format!("Half an\n\n{broke_off}\n\nAnother answer"));
    assert_has(updates.of("notice")[0]["title"].as_str().unwrap(), &["trying again"]);
    for reason in ["max_tokens", "refusal", "max_turn_requests"] {
        let turn = editor.begin_prompt(&session, "more");
        assert_eq!(editor.stop_reason(turn), reason);
    }
    assert_has(&editor.update_with("step limit of 2").to_string(), &["--max-steps"]);
    let error = editor.refused("session/prompt", prompt(&session, "again"), -32603);
    assert_has(&error, &["bad key", "OPENAI_API_KEY"]);
    editor.leave();
}

#[test]
fn commands_and_menus_work_and_changed_config_is_taken_up() {
    let project = Project::new();
    let server = ModelServer::start([Reply::text("written"), Reply::text("hi")]);
    let mut editor = Editor::start(&mut project.harness(&server));
    let opened = editor.call("session/new", json!({"cwd": project.workspace, "mcpServers": []}));
    let session = opened["sessionId"].as_str().unwrap();
    let current = |holder: &Value| -> Vec<Value> {
        let options = holder["configOptions"].as_array().unwrap();
        options.iter().map(|option| option["currentValue"].clone()).collect()
    };
    assert_eq!(current(&opened), ["default", "scripted", "default"]);
    let offered = editor.update_with("available_commands_update").to_string();
    assert_has(&offered, &[r#""name":"compact""#, r#""hint":"[WISHES]""#]);
    assert!(!offered.contains(r#""name":"quit""#));

    assert_has(&editor.say(session, "/todos").said(), &["The todo list is empty."]);
    assert_has(&editor.refused("session/prompt", prompt(session, "/todo"), -32002), &["/todos?"]);
    editor.refused("session/prompt", prompt(session, "/new"), -32602);
    assert_eq!(editor.say(session, "/init briefly").said(), "written");
    let updates = editor.say(session, "/model other");
    assert_eq!(current(updates.of("config_option_update")[0])[1], "other");
    let set = |id, value| json!({"sessionId": session, "configId": id, "value": value});
    editor.refused("session/set_config_option", set("effort", "--save"), -32602);
    let changed = editor.call("session/set_config_option", set("effort", "high"));
    assert_eq!(current(&changed), ["default", "other", "high"]);

    project.configure("plugins.prompt.config.text = 'Be brief.'");
    assert_has(&editor.say(session, "hello").said(), &["> reloaded: swapped"]);
    let request = server.requests().pop().unwrap();
    assert_eq!(
        (&request.body["model"], &request.body["reasoning_effort"]),
        (&json!("other"), &json!("high"))
    );
    assert_has(&request.system(), &["Be brief."]);
    editor.leave();
}
