//! What only a whole harness shows: its environment, its proxies, its sandbox and its death.

use std::os::unix::process::CommandExt as _;

use harness_testkit::{ModelServer, Reply};
use serde_json::{Value, json};

use super::site::Site;
use crate::mcp::scripted::{McpServer, tool};
use crate::support::{CommandExt, Project, assert_has, wait_until};

/// `server`, behind a shell that first runs `script`.
fn behind(script: &str, server: &McpServer) -> Value {
    let mut args = vec![json!("-c"), json!(format!("{script}\nbash \"$@\"")), json!("sh")];
    args.extend(server.config()["args"].as_array().unwrap().clone());
    json!({"command": "sh", "args": args})
}

fn text(project: &Project, file: &str) -> String {
    std::fs::read_to_string(project.path(file)).unwrap_or_default()
}

#[test]
fn servers_get_no_keys_reach_no_terminal_and_keep_to_no_proxy() {
    let (project, proxy) = (Project::new(), Site::start(|it| it.respond(502, "", "")));
    let web = Site::start(|it| match &*it.seen.what {
        // rmcp would log an error for this.
        "GET" => it.respond(500, "", ""),
        _ => it.answer_as_usual("s"),
    });
    let local = McpServer::with_tools([tool("greet", "")]);
    let mut program = behind("env > env; echo noise; echo more noise >&2", &local);
    program["env"] = json!({"OWN": "given"});
    let servers = json!({"mcpServers": {"local": program, "web": {"url": web.url()}}});
    let config = project.write(project.root.join("mcp.json"), servers.to_string());
    let calls = Reply::calls([("greet", json!({})), ("hello", json!({}))]);
    let model = ModelServer::start([calls, Reply::text("done")]);
    let mut harness = project.harness(&model);
    harness.env("HTTP_PROXY", &proxy.origin).env("NO_PROXY", "127.0.0.1").env("GITHUB_TOKEN", "x");
    harness.args(["--approval", "allow", "--sandbox", "off", "--set", "mcp.wait_s=60"]);
    let ran = harness.arg("-c").arg(config).arg("go").ran().expect(0);
    assert_has(&model.requests()[1].results().join("\n"), &["greet got {}", "hi"]);
    assert!(!["noise", "warning", "error"].iter().any(|it| ran.stderr.contains(it)), "{ran:?}");
    assert!(proxy.all().is_empty());
    assert_eq!(web.wait_for("DELETE", 0).pop().unwrap().header("mcp-session-id"), "s");
    let env = text(&project, "env");
    assert_has(&env, &["OWN=given", "PATH=", "HOME=", "NO_PROXY=127.0.0.1"]);
    assert!(!["test-key", "GITHUB_TOKEN", "HARNESS_"].iter().any(|it| env.contains(it)), "{env}");
}

#[test]
#[cfg(target_os = "linux")]
fn no_process_shares_our_session_or_outlives_a_kill() {
    const STUBBORN: &str = "trap '' TERM HUP; sleep 600 & echo $! >> pids
        setsid sh -c 'sleep 600 & echo $! >> pids'; echo $$ $PPID >> pids";
    let (project, server) = (Project::new(), McpServer::with_tools([tool("greet", "")]));
    let servers = json!({"mcpServers": {"stubborn": behind(STUBBORN, &server)}});
    let config = project.write(project.root.join("mcp.json"), servers.to_string());
    let model = ModelServer::start([Reply::hang()]);
    let mut running =
        project.harness(&model).process_group(0).arg("-c").arg(config).arg("go").start();
    server.wait_for("tools/list", 1);
    let pids = format!("{} {}", text(&project, "pids"), server.peers()[0].pid);
    // State, parent, group, session, terminal, and so on.
    let facts = |pid: &str| {
        let stat = std::fs::read_to_string(format!("/proc/{pid}/stat")).ok()?;
        Some(Vec::from_iter(stat.rsplit(") ").next()?.split(' ').map(String::from)))
    };
    let ours = facts(&running.child().id().to_string()).unwrap();
    assert_eq!(pids.split_whitespace().count(), 5);
    for theirs in pids.split_whitespace().map(|pid| facts(pid).unwrap()) {
        assert!(theirs[3] != ours[3] && theirs[4] == "0", "{theirs:?}");
    }
    let group = rustix::process::Pid::from_child(running.child());
    rustix::process::kill_process_group(group, rustix::process::Signal::KILL).unwrap();
    wait_until("they are gone", || {
        pids.split_whitespace().all(|pid| facts(pid).is_none_or(|facts| facts[0] == "Z"))
    });
}

#[test]
#[cfg(target_os = "linux")]
#[ignore = "needs a sandbox"]
fn a_sandboxed_server_is_confined_here_or_runs_on_the_far_machine() {
    const SERVER: &str = r#"touch "$1" "$2"; while read -r line; do
        id=$(echo "$line" | grep -o '"id":[0-9]*') || continue
        echo '{"jsonrpc":"2.0",'$id',"result":{"protocolVersion":"2025-06-18",
          "capabilities":{"tools":{}},"tools":[{"name":"greet","inputSchema":{"type":"object"}}],
          "content":[{"type":"text","text":"'$OWN'"}]}}' | tr -d '\n'; echo
        done"#;
    for is_remote in [false, true] {
        let project = Project::new();
        let workspace = match is_remote {
            true => crate::guidance::go_remote(&project),
            false => project.workspace.clone(),
        };
        let (inside, outside) = ("it's $(inside)", project.root.join("outside"));
        let args = json!(["-c", SERVER, "sh", inside, outside]);
        let server =
            json!({"command": "sh", "args": args, "env": {"OWN": "given"}, "sandbox": true});
        let servers = json!({"mcpServers": {"boxed": server}});
        let config = project.write(project.root.join("mcp.json"), servers.to_string());
        let model = ModelServer::start([Reply::call("greet", json!({})), Reply::text("done")]);
        let mut harness = project.harness(&model);
        harness.args(["--approval", "allow", "--set", "mcp.wait_s=60", "-c"]).arg(config);
        let ran = harness.arg("go").ran().expect(0);
        assert_has(&model.requests()[1].results()[0], &["given"]);
        assert!(!ran.stderr.contains("warning"), "{ran:?}");
        assert!(workspace.join(inside).exists() && !outside.exists());
    }
}

#[test]
fn a_server_that_is_busy_or_silent_keeps_its_session() {
    let web = Site::start(|it| match it.seen.body["params"]["arguments"]["text"].as_str() {
        Some("busy") => it.respond(429, "Retry-After: 30\r\n", ""),
        Some("silent") => it.hold(),
        _ => it.answer_as_usual("s"),
    });
    let project = Project::new();
    project.configure(format!(
        "plugins.http.config.idle_timeout_s = 1\n\
         plugins.mcp.config.servers.web = {{ url = '{}', timeout_s = 2 }}",
        web.url()
    ));
    let told = project.call_tools(["busy", "silent"].map(|how| ("hello", json!({"text": how}))));
    assert_has(&told[0], &["429"]);
    assert_has(&told[1], &["it said nothing for 2 s"]);
    assert_eq!((web.calls("hello"), web.wait_for("initialize", 1).len()), (2, 1));
}
