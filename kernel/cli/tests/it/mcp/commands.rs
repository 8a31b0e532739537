//! `harness mcp add`, `list` and `remove`.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::Path;

use serde_json::{Value, json};

use super::scripted::{McpServer, tool};
use crate::support::{CommandExt, Project, Ran, assert_has};

fn mcp(project: &Project, words: &[&str]) -> Ran {
    project.command().arg("mcp").args(words).ran()
}

fn text(path: &Path) -> String {
    fs::read_to_string(path).unwrap()
}

fn is_private(path: &Path) -> bool {
    path.metadata().unwrap().permissions().mode() & 0o077 == 0
}

#[test]
fn adding_and_removing_leave_the_rest_of_the_config_as_it_was() {
    let project = Project::linked();
    let before =
        "\u{feff}# Mine\r\n[plugins.llm]\r\nconfig = { model = 'm' }  # why\r\n\r\n# The end\r\n";
    let file = project.configure(before);
    fs::set_permissions(&file, fs::Permissions::from_mode(0o644)).unwrap();
    let added =
        mcp(&project, &["add", "my.files", "-e", "KEY=hunter2", "--", "npx", "-y", "a \"b\""]);
    assert!(!added.expect(0).stdout.contains("hunter2") && is_private(&file));
    let table = "\r\n[plugins.mcp.config.servers.\"my.files\"]\r\ncommand = \"npx\"\r\n\
                 args = [\"-y\", 'a \"b\"']\r\nenv = { KEY = \"hunter2\" }\r\n";
    assert_eq!(text(&file), before.to_owned() + table);

    let other = ["add", "my.files", "http://127.0.0.1/mcp", "-H", "X-Key: ${KEY}"];
    mcp(&project, &other).expect(2).says(&["`my.files`", "--force"]);
    mcp(&project, &[&other[..], &["--force"]].concat()).expect(0);
    assert!(text(&file).contains("X-Key = \"${KEY}\"") && !text(&file).contains("hunter2"));
    mcp(&project, &["add", "py", "python", "-m", "server"]).expect(2).says(&["then `--`"]);
    mcp(&project, &["remove", "my.files"]).expect(0);
    assert_eq!(text(&file), before);
}

#[test]
fn another_programs_config_is_added_in_our_spelling() {
    let project = Project::linked();
    let file = project.configure("[plugins.mcp]\nconfig = { servers = {} }\n");
    let codex = "model = 'm'\n[mcp_servers.a]\nurl = 'http://127.0.0.1/a'\ntool_timeout_sec = 9\n\
                 [mcp_servers.broken]\nargs = []";
    project.write("codex.toml", codex);
    mcp(&project, &["add", "--from", "codex.toml"]).expect(0).says(&["cannot add `broken`"]);
    let pasted = project
        .write("pasted", "```json\n\"b\": {\"command\": \"x\", \"autoApprove\": [\"y\"]},\n```\n");
    let mut adding = project.command();
    adding.args(["mcp", "add", "--from", "-"]).stdin(fs::File::open(pasted).unwrap());
    assert_has(&adding.ran().expect(0).stdout, &["Added `b`", "ignored: autoApprove"]);
    assert_has(
        &text(&file),
        &[r#"a = { url = "http://127.0.0.1/a", timeout_s = 9 }"#, r#"b = { command = "x" }"#],
    );
}

#[test]
fn a_projects_servers_go_in_its_json_and_others_are_pointed_to() {
    let project = Project::linked();
    let before =
        "{\n    // Ours\n    \"mcpServers\": {\n        \"a\": {\"command\": \"x\"}\n    }\n}\n";
    let file = project.write(".mcp.json", before);
    let added =
        mcp(&project, &["add", "-s", "project", "b", r#"{"serverUrl": "http://127.0.0.1/b"}"#]);
    assert_has(&added.expect(0).stdout, &["harness trust"]);
    assert_has(&text(&file), &["// Ours", "\n            \"type\": \"http\",\n"]);
    mcp(&project, &["remove", "b"]).expect(0);
    assert_eq!(text(&file), before);

    project.write("team.json", r#"{"servers": {"c": {"command": "x"}}}"#);
    mcp(&project, &["remove", "c", "-c", "team.json"])
        .expect(2)
        .says(&["team.json", "remove it there"]);
    project.write(".mcp.json", "{\n  \"a\" 1");
    mcp(&project, &["add", "-s", "project", "b", "x"]).expect(2).says(&[".mcp.json:2:7"]);
    assert_eq!(text(&file), "{\n  \"a\" 1");
}

#[test]
fn the_list_has_each_servers_state_and_needs_no_model() {
    let project = Project::new();
    assert_has(&mcp(&project, &["list"]).expect(0).stdout, &["harness mcp add NAME URL"]);
    let good = McpServer::with_tools([tool("one", ""), tool("two", "")]);
    project.configure(format!(
        "{}trust = true\n[plugins.mcp.config.servers]\n\
         off = {{ url = 'http://127.0.0.1/mcp?key=hunter2', disabled = true, oauth.client_secret = 'hunter2' }}\n\
         unset = {{ command = 'x', env.A = '${{NOT_SET}}' }}\n",
        good.toml("good")
    ));
    let listed = mcp(&project, &["list", "--json", "--wait", "60"]).expect(0).stdout;
    let servers: Vec<Value> = serde_json::from_str(&listed).unwrap();
    let facts = servers.iter().map(|it| json!([it["name"], it["state"], it["tools"]]));
    let expected = json!([["good", "ready", 2], ["off", "disabled", 0], ["unset", "failed", 0]]);
    assert_eq!(Value::from_iter(facts), expected);
    let table = mcp(&project, &["list", "--wait", "0"]).expect(0).stdout;
    assert_has(&table, &["http://127.0.0.1/mcp?***", "good: ignored: trust", "NOT_SET"]);
    assert!(!(listed + &table).contains("hunter2"));
}

#[test]
fn a_server_that_is_replaced_keeps_its_limits() {
    let project = Project::linked();
    let limits = ["sandbox = true", "disabled_tools = [\"drop\"]", "always_ask = [\"say\"]"];
    let file = project.configure(format!("[plugins.mcp.config.servers.db]\n{}", limits.join("\n")));
    mcp(&project, &["add", "db", "--force", "--", "serve"]).expect(0);
    assert_has(&text(&file), &limits);
    assert_has(&mcp(&project, &["add", "db", "--", "serve"]).expect(0).stdout, &["is already"]);
}

#[test]
fn a_users_server_is_tied_to_the_files_that_were_meant() {
    let project = Project::linked();
    let [program, script] = ["run", "server.py"].map(|name| project.write(name, ""));
    mcp(&project, &["add", "db", "--", "./run", "server.py", ".", "absent"]).expect(0);
    let stored = format!("command = {program:?}\nargs = [{script:?}, \".\", \"absent\"]");
    assert_has(&text(&project.home.join("config.toml")), &[&stored]);
    let folder = project.write("srv/a.db", "").parent().unwrap().to_owned();
    mcp(&project, &["add", "uv", "--", "uv", "./srv", "--db=srv/a.db", "srv"]).expect(0);
    let stored = format!("args = [{folder:?}, \"--db={}/a.db\", \"srv\"]", folder.display());
    assert_has(&text(&project.home.join("config.toml")), &[&stored]);
    for address in ["localhost:3000", "mcp.example.com/mcp"] {
        mcp(&project, &["add", "web", address]).expect(2).says(&["http://"]);
    }
}

#[test]
fn what_a_server_says_while_it_hangs_at_the_start_is_shown() {
    let project = Project::linked();
    project.configure(
        "[plugins.mcp.config.servers.remote]\ncommand = 'sh'\nstartup_timeout_s = 3\n\
         args = ['-c', 'echo Please sign in | tr a-z A-Z >&2; exec sleep 600']",
    );
    let listed = mcp(&project, &["list", "--wait", "60"]).expect(0).stdout;
    assert_has(&listed, &["did not answer", "PLEASE SIGN IN"]);
}
