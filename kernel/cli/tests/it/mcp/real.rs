//! The official servers, and one on the official Python SDK, through the binary.

use std::path::PathBuf;
use std::process::Command;

use harness_testkit::{ModelServer, Reply};
use serde_json::{Value, json};

use crate::peers::{self, listening, node_program, with_only_loopback};
use crate::pty::Terminal;
use crate::support::{Project, assert_has, checkout};

/// A line-by-line conversation with an agent that has `server` under the name `real`.
fn harness(project: &Project, model: &ModelServer, server: &Value) -> Command {
    let servers = json!({"mcpServers": {"real": server}});
    let config = project.write(project.root.join("mcp.json"), servers.to_string());
    let mut harness = project.harness(model);
    harness.env("PATH", peers::path()).env("TERM", "dumb").arg("-c").arg(config);
    harness.args(["--approval", "allow", "--sandbox", "off", "--set", "mcp.wait_s=60"]);
    harness
}

/// Waits for `shown` after all that was waited for before, and types a line.
#[track_caller]
fn answer(terminal: &mut Terminal, shown: &str, line: &str) {
    terminal.wait_for(shown);
    assert!(!terminal.screen().contains("warning:"), "{}", terminal.screen());
    terminal.screen.clear();
    terminal.press(&format!("{line}\n"));
}

fn talk(mut harness: Command, first: &str) -> Terminal {
    harness.args(["--lines", "--commands"]);
    let mut terminal = Terminal::start(harness, |_| {});
    terminal.press(&format!("{first}\n"));
    terminal
}

fn leave(mut terminal: Terminal, shown: &str) {
    terminal.wait_for(shown);
    terminal.press("\x04");
    let screen = terminal.finish(0);
    assert!(!screen.contains("warning:"), "{screen}");
}

fn use_everything(server: &Value) {
    let document = "demo://resource/static/document/architecture.md";
    let calls = Reply::calls([
        ("get-tiny-image", json!({})),
        ("get-structured-content", json!({"location": "Chicago"})),
        ("trigger-long-running-operation", json!({"duration": 0.1, "steps": 2})),
        ("read_resource", json!({})),
        ("read_resource", json!({"uri": document})),
        ("trigger-elicitation-request", json!({})),
    ]);
    let model = ModelServer::start([calls, Reply::text("first done"), Reply::text("second done")]);
    let project = Project::new();
    let mut terminal = talk(harness(&project, &model, server), "go");
    answer(&mut terminal, "Decline", "2");
    answer(&mut terminal, "first done", "/real:args-prompt Oslo");
    leave(terminal, "second done");

    let last = model.requests().pop().unwrap();
    let expected = ["MCP logo", "humidity", "completed", document, "Architecture", "declined"];
    for (result, part) in std::iter::zip(last.results(), expected) {
        assert_has(&result, &[part]);
    }
    assert_eq!(last.results().len(), expected.len());
    assert_has(&json!(last.messages()).to_string(), &["data:image/png;base64,", "weather in Oslo"]);
}

#[test]
#[ignore = "installs Node and server-everything, and needs bubblewrap"]
fn everything_over_each_transport() {
    with_only_loopback(|| {
        use_everything(&json!({"command": "mcp-server-everything"}));
        // Nothing says that the second is SSE.
        for (transport, path) in [("streamableHttp", "mcp"), ("sse", "sse")] {
            let (_server, port) = listening(node_program("mcp-server-everything").arg(transport));
            use_everything(&json!({"url": format!("http://127.0.0.1:{port}/{path}")}));
        }
    });
}

#[test]
#[ignore = "installs Node and server-filesystem"]
fn filesystem_has_the_folders_that_it_was_given_or_else_the_workspace() {
    let project = Project::new();
    let (given, own) = (project.root.join("my notes/a.txt"), project.path("b.txt"));
    project.write(&given, "a note");
    project.write(&own, "a source");
    let (denied, folder) = ("Access denied", json!([given.parent()]));
    for (args, expected) in [(folder, ["a note", denied]), (json!([]), [denied, "a source"])] {
        let read = |path: &PathBuf| ("read_text_file", json!({"path": path}));
        let calls =
            [read(&given), read(&own)].map(|(name, arguments)| Reply::call(name, arguments));
        let model = ModelServer::start(calls.into_iter().chain([Reply::text("done")]));
        let server = json!({"command": "mcp-server-filesystem", "args": args});
        project.run_lines(&mut harness(&project, &model, &server), "go\n").expect(0);
        let requests = model.requests();
        // Its own `read_file` gives way to ours.
        assert_has(
            &json!(requests[0].tool_names()).to_string(),
            &["\"read_file", "real__read_file"],
        );
        for (result, part) in std::iter::zip(requests[2].results(), expected) {
            assert_has(&result, &[part]);
        }
    }
}

fn use_shop(server: &Value, revision: &str) {
    let calls = Reply::calls([
        ("total", json!({"prices": [2, 3], "region": "Zürich"})),
        ("read_resource", json!({"uri": "shop://hours"})),
        ("open_desk", json!({})),
        ("order", json!({})),
    ]);
    let model = ModelServer::start([calls, Reply::text("first done"), Reply::text("second done")]);
    let project = Project::new();
    let mut terminal = talk(harness(&project, &model, server), "go");
    answer(&mut terminal, "Decline", "1");
    answer(&mut terminal, "Name", "Ada");
    answer(&mut terminal, "first done", "/real:advertise tea");
    leave(terminal, "second done");

    let last = model.requests().pop().unwrap();
    assert_has(&last.results().join("\n"), &["cents", "nine to five", revision, "ordered for Ada"]);
    assert_has(&last.contents("user").join("\n"), &["Praise our tea."]);
    // That server tells of changes only through a subscription.
    assert_eq!(last.tool_names().contains(&"refund".into()), revision == "2026-07-28");
}

#[test]
#[ignore = "installs the MCP SDK with pip, and needs bubblewrap"]
fn a_python_server_over_each_transport() {
    with_only_loopback(|| {
        let script = checkout().join("kernel/cli/tests/it/python/mcp_server.py");
        use_shop(&json!({"command": peers::python(), "args": [script, "stdio"]}), "2026-07-28");
        for (kind, path, revision) in [("http", "mcp", "2026-07-28"), ("sse", "sse", "2025-11-25")]
        {
            let (_server, port) = listening(Command::new(peers::python()).arg(&script).arg(kind));
            let url = format!("http://127.0.0.1:{port}/{path}");
            use_shop(&json!({"type": kind, "url": url}), revision);
        }
    });
}
