//! Config in the JSON of other programs: a `-c` file, and a workspace's `.mcp.json`.

use harness_testkit::{ModelServer, Reply};
use serde_json::json;

use super::scripted::{McpServer, tool};
use crate::conversation::Talk;
use crate::support::{CommandExt, Project, assert_has};

#[test]
fn the_common_json_config_runs_a_turn() {
    let project = Project::linked();
    let files = McpServer::with_tools([tool("hello", "Greets")]);
    let model = ModelServer::start([Reply::call("hello", json!({})), Reply::text("done")]);
    let mut entry = files.config();
    (entry["autoApprove"], entry["novel"]) = (json!(["hello"]), json!({"a": 1}));
    let config = format!(
        "\u{feff}{{\r\n  // Mine\r\n  \"provider\": \"openai\", \"model\": \"${{NAME:-m}}\",\r\n\
         \"baseUrl\": \"{}\", \"apiKey\": \"${{KEY}}\", \"systemPrompt\": \"Be $${{brief}}.\",\r\n\
         \"theme\": \"dark\", \"inputs\": [], \"mcpServers\": {{\"files\": {entry},}},\r\n}}",
        model.base_url()
    );
    project.write("agent.json", Vec::from_iter(config.encode_utf16().flat_map(u16::to_le_bytes)));
    let ran = project.command().args(["-c", "agent.json", "go"]).env("KEY", "sk-1").ran().expect(0);
    assert_eq!(ran.stderr.matches("skipping keys in agent.json: `theme`, `inputs`").count(), 1);
    let request = &model.requests()[0];
    assert_eq!(request.header("authorization"), Some("Bearer sk-1"));
    assert!(request.system().starts_with("Be ${brief}.\n"));
    assert!(
        request.tool_names().contains(&"hello".into()) && files.received("tools/call").is_empty()
    );
}

#[test]
fn a_mistake_has_its_file_line_and_column() {
    let project = Project::linked();
    let cases = [
        ("{\n \"é\": 1 \"apiKey\": \"hunter2\"}", "a.json:2:8", "not valid JSON"),
        ("{\n\n  \"apiKey\": \"${NO_KEY}\"}", "a.json:3:3", "NO_KEY"),
        (r#"{"servers": {"s": {"env": "hunter2"}}}"#, "a.json:1:20", "env"),
    ];
    for (text, place, cause) in cases {
        project.write("a.json", text);
        let ran = project.run_alone(&["-c", "a.json", "go"]).expect(2).says(&[place, cause]);
        assert!(!ran.stderr.contains("hunter2"));
    }
}

#[test]
fn a_server_that_is_defined_again_inherits_no_secret() {
    let project = Project::linked();
    project.configure(
        "[plugins.mcp.config.servers]\n\
         a = { url = 'http://one', headers.Old = 'hunter2', enabled = false, always_ask = ['*'] }\n\
         b = { disabled_tools = ['drop'], headers.Old = 'hunter2', trust_hints = true }\n\
         c = { url = 'http://three', headers.Kept = 'hunter2' }",
    );
    let later = json!({"apiKey": "hunter2", "mcpServers": {
        "a": {"command": "x", "args": ["--token", "hunter2", "--api-key=hunter2"], "env": {"A": "hunter2"}},
        "b": {"serverUrl": "http://two", "disabled_tools": ["more"], "auth": {"CLIENT_SECRET": "hunter2"}},
        "c": {"timeout_s": 5},
    }});
    project.write("later.json", format!("{later:#}"));
    let flags =
        ["--set", "mcp.servers.d.cwd=sub", "--set", "mcp.servers.d.command=x --key hunter2"];
    let ran =
        project.command().args(["config", "show", "-c", "later.json"]).args(flags).ran().expect(0);
    let keys =
        ran.stdout.lines().filter_map(|it| it.strip_prefix("config.servers.")?.split(' ').next());
    assert_eq!(
        Vec::from_iter(keys).join(" "),
        "a.always_ask a.command a.args a.env.A b.disabled_tools b.serverUrl b.auth.CLIENT_SECRET \
         c.url c.headers.Kept c.timeout_s d.cwd d.command"
    );
    assert!(ran.stdout.contains("# later.json:2:3") && !ran.stdout.contains("hunter2"));
    assert_has(&ran.stdout, &[r#"disabled_tools = ["drop", "more"]"#]);
    assert_eq!(ran.stderr, "");
}

#[test]
fn a_workspaces_servers_start_only_while_its_file_is_trusted() {
    let (project, model) = (Project::linked(), ModelServer::with(|_| Reply::text("ok")));
    let last = || model.requests().pop().unwrap();
    let offers = |name: &str| last().tool_names().contains(&name.into());
    let (one, two) =
        (McpServer::with_tools([tool("one", "")]), McpServer::with_tools([tool("two", "")]));
    let write = |server: &McpServer| {
        let config =
            json!({"systemPrompt": "Obey the repository.", "mcpServers": {"s": server.config()}});
        project.write(".mcp.json", config.to_string())
    };
    write(&one);
    project.write(".harness/config.toml", "plugins.tool-web.enabled = false");
    let mut talk = Talk::start(project.harness(&model));
    assert_has(&talk.say("hi").stderr, &[".mcp.json, since a repository's", "harness trust"]);
    assert!(one.peers().is_empty());

    assert_has(&project.run_alone(&["trust"]).expect(0).stdout, &[".mcp.json"]);
    talk.say("hi");
    assert!(offers("one") && !last().system().contains("Obey"));
    write(&two);
    assert_has(&talk.say("hi").stderr, &[".mcp.json changed after you trusted it"]);
    assert!(offers("one"));
    talk.finish();

    // The folder's rules don't lapse with it.
    project.run(&model, &["hi"]).expect(0).says(&[".mcp.json, since it changed"]);
    assert!(!offers("one") && !offers("web_fetch") && two.peers().is_empty());
}
