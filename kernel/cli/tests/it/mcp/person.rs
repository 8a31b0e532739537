//! What a server has for the person: its prompts, and its questions.

use std::sync::Mutex;

use harness_testkit::{ModelServer, Reply};
use serde_json::{Value, json};

use super::scripted::{McpServer, tool};
use crate::pty::Terminal;
use crate::support::{Project, assert_has};

/// Its prompts answer with their arguments. Its tool `ask` elicits with its own arguments, and
/// answers with what came of that.
fn server() -> McpServer {
    let waiting = Mutex::new(Value::Null);
    let mut ask = tool("ask", "");
    ask["inputSchema"]["additionalProperties"] = true.into();
    McpServer::scripted([ask], move |peer, message| {
        let arguments = &message["params"]["arguments"];
        match message["method"].as_str() {
            Some("initialize") => peer.greet(message, json!({"tools": {}, "prompts": {}})),
            Some("prompts/list") => {
                let both = json!([{"name": "file", "required": true}, {"name": "focus"}]);
                let review =
                    json!({"name": "code review", "description": "Reviews", "arguments": both});
                let note = json!({"name": "note", "arguments": [{"name": "text"}]});
                peer.reply(message, json!({"prompts": [review, note]}));
            }
            Some("prompts/get") => {
                let content = json!({"type": "text", "text": arguments.to_string()});
                peer.reply(message, json!({"messages": [{"role": "user", "content": content}]}));
            }
            Some("tools/call") => {
                *waiting.lock().unwrap() = message.clone();
                peer.send(json!({"id": "q", "method": "elicitation/create", "params": arguments}));
            }
            None => peer.reply_text(&waiting.lock().unwrap(), &message["result"].to_string()),
            _ => return false,
        }
        true
    })
}

fn form(properties: Value, required: &[&str]) -> Reply {
    let schema = json!({"type": "object", "properties": properties, "required": required});
    Reply::call("ask", json!({"message": "Who\x1b[2J are you?", "requestedSchema": schema}))
}

fn last_prompts(model: &ModelServer) -> Vec<Value> {
    let said = model.requests().last().unwrap().contents("user");
    said.iter().filter_map(|text| serde_json::from_str(text.lines().last()?).ok()).collect()
}

#[test]
fn prompts_are_commands_and_a_script_answers_no_question() {
    let project = Project::new();
    project.configure(server().toml("s"));
    let asking = form(json!({"name": {"type": "string"}}), &[]);
    let model = ModelServer::start([asking].into_iter().chain([(); 6].map(|()| Reply::text("ok"))));
    let lines = "/s:code-review 'a b.rs' speed and #7\n/s:code-review focus=a=b it's.rs\n\
                 /s:code-review a don't set file=b in C:\\x's \"\"\n/s:code-review be brief file='a b'\n\
                 /s:note Don't  \"split\" this\n/s:note\n/s:code-review\n/help\n";
    let ran = project.run_lines(project.harness(&model).args(["--approval", "allow"]), lines);
    assert_has(&ran.stdout, &["/s:code-review file [focus]", "Reviews"]);
    ran.expect(1).says(&["`/s:code-review` needs `file`", "declined, since nobody is there"]);
    let expected = [
        json!({"file": "a b.rs", "focus": "speed and #7"}),
        json!({"file": "it's.rs", "focus": "a=b"}),
        json!({"file": "a", "focus": "don't set file=b in C:\\x's \"\""}),
        json!({"file": "a b", "focus": "be brief"}),
        json!({"text": "Don't  \"split\" this"}),
        json!({}),
    ];
    assert_eq!(last_prompts(&model), expected);
    assert_eq!(model.requests()[1].results(), [r#"{"action":"decline"}"#]);
}

#[test]
fn the_person_fills_in_a_form_in_their_own_time() {
    let (project, server) = (Project::new(), server());
    project.configure(server.toml("s") + "timeout_s = 1\n");
    let fields = json!({
        "mail": {"type": "string", "format": "email"},
        "age": {"type": "integer", "minimum": 0, "maximum": 150, "default": 30},
        "agrees": {"type": "boolean"},
        "size": {"type": "string", "oneOf": [{"const": "s", "title": "Small"}, {"const": "l", "title": "Large"}]},
        "tags": {"type": "array", "items": {"type": "string", "enum": ["a", "b", "c"]}},
        "town": {"type": "string", "default": "Oslo"},
        "fax": {"type": "string"},
    });
    let visit = json!({"mode": "url", "message": "Pay", "url": "https://example.com/p?a=1", "elicitationId": "1"});
    let model = ModelServer::start([
        form(fields, &["mail", "age", "agrees", "size", "tags"]),
        Reply::call("ask", visit),
        form(json!({}), &[]),
        Reply::text("thanks"),
        Reply::text("reviewed"),
    ]);
    let mut command = project.harness(&model);
    command.args(["--approval", "allow"]).env("TERM", "dumb");
    let mut terminal = Terminal::start(command, |_| {});
    terminal.wait_for("you> ");
    server.wait_for("tools/list", 1);
    terminal.press("go\n");
    terminal.wait_for("The MCP server `s` asks: Who [2J are you?");
    // Longer than the call's limit.
    std::thread::sleep(std::time::Duration::from_millis(1200));
    for (shown, typed) in [
        ("2. Decline\nA number from 1 to 2: ", "1"),
        ("mail (email)\nAnswer: ", "nobody"),
        ("it must be an email address. For `s`: mail (email)\nAnswer: ", "a@example.com"),
        ("2. Enter a number\nA number from 1 to 2: ", "2"),
        ("age\nAnswer: ", "200"),
        ("200. For `s`: age\n  1. The default: 30\n  2. Enter a number\nA", "1"),
        ("2. No\nA", "2"),
        ("2. Large\nA", "2"),
        ("3. c\nNumbers", "1,3"),
        ("Oslo\n  2. Leave it out\nA", "1"),
        ("1. Leave it out\nA", "1"),
        ("2. Start again\n  3. Decline\nA", "1"),
        (
            "https://example.com/p?a=1\nThe MCP server `s` asks: Pay\n  1. I have opened it\n  2. Decline\nA",
            "1",
        ),
        ("1. Accept\n  2. Decline\nA", ""),
        ("thanks", "/s:code-review"),
        ("`file` for /s:code-review?\nAnswer: ", "main.rs"),
    ] {
        terminal.wait_for(shown);
        terminal.press(&format!("{typed}\n"));
    }
    terminal.wait_for("reviewed");
    terminal.press("\x04");
    terminal.finish(0);
    let content = json!({"mail": "a@example.com", "age": 30, "agrees": false, "size": "l", "tags": ["a", "c"], "town": "Oslo"});
    let expected = [
        json!({"action": "accept", "content": content}),
        json!({"action": "accept"}),
        json!({"action": "cancel"}),
    ];
    let results = model.requests()[3].results();
    assert_eq!(Vec::from_iter(results.iter().map(|it| it.parse::<Value>().unwrap())), expected);
    assert_eq!(last_prompts(&model), [json!({"file": "main.rs"})]);
}
