//! The official Python client as the editor.

use std::process::Command;

use harness_testkit::{ModelServer, Reply};
use serde_json::json;

use crate::peers::{self, listening, node_program, with_only_loopback};
use crate::support::{CommandExt, Project, assert_has, checkout};

#[test]
#[ignore = "installs the official ACP client and MCP servers"]
fn the_official_client_holds_a_session_and_loads_it_again() {
    with_only_loopback(|| {
        let everything =
            |transport| listening(node_program("mcp-server-everything").arg(transport));
        let [(_http, http), (_sse, sse)] = ["streamableHttp", "sse"].map(everything);
        let url = |port, path| format!("http://127.0.0.1:{port}/{path}");
        let project = Project::new();
        let program = "mcp-server-filesystem";
        let path = json!({"name": "PATH", "value": peers::path().to_str()});
        let servers = json!([
            {"name": "files", "command": "/usr/bin/env", "args": [program, "."], "env": [path]},
            {"name": "new", "type": "http", "url": url(http, "mcp"), "headers": []},
            {"name": "old", "type": "sse", "url": url(sse, "sse"), "headers": []},
        ]);
        project.write("a.txt", "old\n");
        project.configure("plugins.policy-approval.config.ask = ['edit_file', 'delete_file']");
        let server = ModelServer::start([
            Reply::calls([
                ("todo", json!({"items": [{"text": "Edit", "status": "pending"}]})),
                ("read_file", json!({"path": "a.txt"})),
                ("edit_file", json!({"path": "a.txt", "old_text": "old", "new_text": "new"})),
                ("ask_user", json!({"question": "Which?", "choices": ["this", "that"]})),
                ("read_text_file", json!({"path": project.path("a.txt")})),
                ("new__get-sum", json!({"a": 1, "b": 2})),
                ("old__get-sum", json!({"a": 3, "b": 4})),
            ]),
            Reply::text("All of it is done.").reasoning("It went well.").usage(900, 9),
            Reply::call("delete_file", json!({"path": "a.txt"})),
            Reply::chunks([Reply::delta(json!({"content": "Cut"})), Reply::finish("length")]),
        ]);
        let agent = project.harness(&server);
        let mut client = Command::new(peers::python());
        client
            .arg(checkout().join("kernel/cli/tests/it/python/editor.py"))
            .arg(agent.get_program());
        client.args(agent.get_args()).args(["acp", "--context-window", "200000"]).env_clear();
        client.envs(agent.get_envs().filter_map(|(name, value)| Some((name, value?))));
        client.env("SERVERS", servers.to_string()).current_dir(&project.workspace).ran().expect(0);

        let [.., chosen, read, three, seven] = &server.requests()[1].results()[..] else {
            panic!()
        };
        for (result, part) in [(chosen, "that"), (read, "new"), (three, "is 3"), (seven, "is 7")] {
            assert_has(result, &[part]);
        }
        assert_eq!(project.read("a.txt"), b"new\n");
    });
}
