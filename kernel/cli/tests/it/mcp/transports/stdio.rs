//! Servers that are programs.

use std::collections::BTreeMap;
use std::sync::Mutex;

use harness_mcp_contract::client::{Program, REFUSED};
use harness_seams::scope::SESSION;

use super::*;
use crate::mcp::scripted::{McpServer, Peer};
use crate::support::{assert_has, wait_until};

fn program(bench: &Bench, server: &McpServer) -> Program {
    let args: Vec<String> = serde_json::from_value(server.config()["args"].clone()).unwrap();
    Program::new("bash", bench.workspace().to_str().unwrap()).args(args)
}

fn script(bench: &Bench, script: &str) -> Program {
    Program::new("sh", bench.workspace().to_str().unwrap()).args(["-c".into(), script.into()])
}

/// A server that leaves all but its calls to the usual answers.
fn calling(answer: impl Fn(&Peer, &Value, &str) + Send + Sync + 'static) -> McpServer {
    McpServer::scripted([], move |peer, message| {
        let name = message["params"]["name"].as_str().filter(|_| message["method"] == "tools/call");
        name.inspect(|name| answer(peer, message, name)).is_some()
    })
}

async fn start(bench: &Bench, server: &McpServer) -> Connection {
    connect(bench, Endpoint::Stdio(program(bench, server))).await.unwrap()
}

#[tokio::test(flavor = "multi_thread")]
async fn noise_is_logged_and_odd_results_arrive_whole() {
    let bench = rig().start().await.unwrap();
    let server = calling(|peer, message, name| {
        let id = &message["id"];
        peer.print("\x1b[1mworking...\x1b[0m\r");
        peer.print(&json!({"id": id, "error": "a log line"}).to_string());
        let raw = |result: &str| {
            peer.print(&format!(r#"{{"jsonrpc":"2.0","id":{id},"result":{result}}}"#))
        };
        match name {
            "odd" => peer.reply(message, odd_result()),
            "cut" => raw(r#"["\ud83d", "\ud83d\ude00", "\\ud83d"]"#),
            "deep" => raw(&format!("{}{}", "[".repeat(500), "]".repeat(500))),
            "batch" => {
                let changed =
                    json!({"jsonrpc": "2.0", "method": "notifications/tools/list_changed"});
                let log = json!({"level": "error", "data": {"disk": "full"}});
                let log =
                    json!({"jsonrpc": "2.0", "method": "notifications/message", "params": log});
                let reply = json!({"jsonrpc": "2.0", "id": id.to_string(), "result": {}});
                peer.print(&json!([log, changed, reply]).to_string());
            }
            _ => peer
                .send(json!({"id": id, "error": {"code": -32602, "message": "no such\x07tool"}})),
        }
    });
    let mut connection = start(&bench, &server).await;
    assert_eq!(
        (&*connection.revision, &connection.info["name"]),
        ("2025-06-18", &json!("scripted"))
    );
    assert_eq!(send(&bench, &connection, call("odd")).await.unwrap(), odd_result());
    let mended = json!(["\u{fffd}", "😀", "\\ud83d"]);
    assert_eq!(send(&bench, &connection, call("cut")).await.unwrap(), mended);
    let error = send(&bench, &connection, call("deep")).await.unwrap_err();
    assert_has(&error.message, &["can't be read"]);
    let error = send(&bench, &connection, call("other")).await.unwrap_err();
    assert_eq!((&*error.code, &*error.message), (REFUSED, "no such tool"));
    assert_eq!(error.details["code"], -32602);
    assert_eq!(send(&bench, &connection, call("batch")).await.unwrap(), json!({}));
    let events = events_until(&mut connection, "ToolsChanged").await;
    assert_has(&events, &["working...\n", "a log line", r#"error: {"disk":"full"}"#]);
    assert_eq!(server.received("initialize")[0]["params"].get("_meta"), None);
    assert_eq!(server.received("notifications/initialized").len(), 1);
}

#[tokio::test(flavor = "multi_thread")]
async fn an_old_server_may_ignore_discovery_or_exit_at_it() {
    let bench = rig().start().await.unwrap();
    for (exits, starts) in [(false, 1), (true, 2)] {
        let server = McpServer::scripted([], move |peer, message| {
            let is_unknown = message["method"] == "server/discover";
            if is_unknown && exits {
                peer.exit();
            }
            is_unknown
        });
        let connection = start(&bench, &server).await;
        send(&bench, &connection, call("hello")).await.unwrap();
        assert_eq!(server.peers().len(), starts);
        assert_eq!(server.received("notifications/cancelled"), [Value::Null; 0]);
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn an_old_server_may_ask_and_report_during_a_call() {
    let bench = rig().start().await.unwrap();
    let open = Mutex::new(Value::Null);
    let server = McpServer::scripted([], move |peer, message| {
        let progress = |step| {
            let token = open.lock().unwrap()["params"]["_meta"]["progressToken"].clone();
            let params = json!({"progressToken": token, "progress": step});
            peer.send(json!({"method": "notifications/progress", "params": params}));
        };
        if message["params"]["name"] == "ask" {
            *open.lock().unwrap() = message.clone();
            progress(1);
            for method in ["ping", "roots/list", "sampling/createMessage", "elicitation/create"] {
                peer.send(json!({"id": method, "method": method, "params": {"message": "Who?"}}));
            }
        } else if message["id"] == "elicitation/create" {
            progress(2);
            peer.reply(&open.lock().unwrap(), message["result"].clone());
        }
        message["method"] == "tools/call"
    });
    let program = program(&bench, &server).roots(["/my app".into()]);
    let connection = connect(&bench, Endpoint::Stdio(program)).await.unwrap();
    let accepted = json!({"action": "accept", "content": {"name": "x"}});
    let ((progress, mut steps), (elicit, mut asked)) =
        (recorder(&bench, ()), recorder(&bench, accepted.clone()));
    let asking = call("ask").progress(progress).elicit(elicit.clone());
    assert_eq!(send(&bench, &connection, asking.clone()).await.unwrap(), accepted);
    assert_eq!([(); 2].map(|()| steps.try_recv().unwrap()["progress"].clone()), [1, 2]);
    assert_eq!(asked.try_recv().unwrap(), json!({"message": "Who?"}));
    let answers = server.wait_for("", 4);
    let answer = |id: &str| answers.iter().find(|it| it["id"] == id).unwrap();
    assert_eq!(answer("ping")["result"], json!({}));
    assert_eq!(answer("roots/list")["result"]["roots"][0]["uri"], "file:///my%20app");
    assert_eq!(answer("sampling/createMessage")["error"]["code"], -32601);

    let declined = json!({"action": "decline"});
    assert_eq!(send(&bench, &connection, call("ask")).await.unwrap(), declined);

    // With two sessions' calls open, nothing says whose question it is.
    let other = bench.kernel().context().narrow(&Scope::default().label(SESSION, "other")).unwrap();
    let hanging = tokio::spawn(connection.request.call(&other, &call("hang").elicit(elicit)));
    let id = server.wait_for("tools/call", 3)[2]["id"].clone();
    assert_eq!(send(&bench, &connection, asking).await.unwrap(), declined);
    hanging.abort();
    assert_eq!(server.wait_for("notifications/cancelled", 1)[0]["params"]["requestId"], id);
}

#[tokio::test(flavor = "multi_thread")]
async fn the_new_revision_has_rounds_and_subscriptions() {
    let bench = rig().start().await.unwrap();
    let server = McpServer::scripted([], |peer, message| {
        let params = &message["params"];
        match message["method"].as_str().unwrap() {
            "server/discover" => peer.reply(message, discovered()),
            "subscriptions/listen" => {
                peer.send(json!({"method": "notifications/subscriptions/acknowledged"}));
                peer.send(json!({"method": "notifications/tools/list_changed"}));
            }
            "tools/call" if params["requestState"] == "first" => {
                peer.reply(message, params.clone())
            }
            "tools/call" => {
                let asked =
                    json!({"who": {"method": "elicitation/create", "params": {"message": "Who?"}}});
                let state = if params["name"] == "endless" { "again" } else { "first" };
                let result = json!({"resultType": "input_required", "inputRequests": asked, "requestState": state});
                peer.reply(message, result);
            }
            _ => {
                peer.send(json!({"id": message["id"], "error": {"code": -32601, "message": "no"}}))
            }
        }
        true
    });
    let mut connection = start(&bench, &server).await;
    assert_eq!((&*connection.revision, &connection.info["name"]), (NEW, &json!("new")));
    events_until(&mut connection, "ToolsChanged").await;
    let filter = &server.received("subscriptions/listen")[0]["params"]["notifications"];
    assert_eq!(*filter, json!({"toolsListChanged": true}));
    let (elicit, _asked) = recorder(&bench, json!({"action": "accept"}));
    let last = send(&bench, &connection, call("ask").elicit(elicit)).await.unwrap();
    assert_eq!(last["inputResponses"], json!({"who": {"action": "accept"}}));
    assert_eq!(last["_meta"]["io.modelcontextprotocol/protocolVersion"], NEW);
    let error = send(&bench, &connection, call("endless")).await.unwrap_err();
    assert_has(&error.message, &["16 rounds"]);
}

#[tokio::test(flavor = "multi_thread")]
async fn a_death_fails_the_open_call_and_sends_no_other() {
    let bench = rig().start().await.unwrap();
    let server = calling(|peer, message, name| match name {
        "quit" => peer.exit(),
        "flood" => peer.print(&"x".repeat((32 << 20) + 1)),
        _ => {
            peer.reply(message, json!({}));
            peer.exit();
        }
    });
    for (tool, cause) in [("quit", "exited with status 0"), ("flood", "over 32 MiB")] {
        let mut connection = start(&bench, &server).await;
        let error = send(&bench, &connection, call(tool)).await.unwrap_err();
        assert!(error.is(code::UNKNOWN_OUTCOME) && error.message.contains(cause), "{error:?}");
        let error = send(&bench, &connection, call("later")).await.unwrap_err();
        assert!(error.is(code::UNAVAILABLE), "{error:?}");
        assert_has(&events_until(&mut connection, "Closed").await, &[cause]);
        assert!(connection.events.next().await.is_none());
    }
    assert_eq!(server.received("tools/call").len(), 2);
    let connection = start(&bench, &server).await;
    assert_eq!(send(&bench, &connection, call("last words")).await.unwrap(), json!({}));
}

#[tokio::test(flavor = "multi_thread")]
async fn a_failed_start_gives_cause_and_remedy() {
    let bench = rig().start().await.unwrap();
    let folder = bench.workspace().to_str().unwrap();
    std::fs::write(bench.workspace().join("plain"), "").unwrap();
    let chatty = "seq 30000 >&2; printf '\\033[31mTOKEN is not set' >&2; exit 3";
    let no_path = BTreeMap::from([("PATH".to_owned(), folder.to_owned().into())]);
    let cases: [(Program, &[&str]); 7] = [
        (Program::new("npx", folder).env(no_path), &["`npx`", "in PATH", "install Node.js"]),
        (Program::new("absent --key 1", folder), &["`absent …`", "the rest in `args`"]),
        (Program::new("./plain", folder), &["make it executable"]),
        (Program::new("sh", "/no/such"), &["does not exist", "at /no/such"]),
        (Program::new("sh\0", folder), &["NUL"]),
        (script(&bench, chatty), &["status 3\n  | 29990\n", "  | TOKEN is not set"]),
        (script(&bench, "kill -9 $$"), &["killed by signal 9"]),
    ];
    for (program, parts) in cases {
        let error = connect(&bench, Endpoint::Stdio(program)).await.unwrap_err();
        assert_has(&error.to_string(), parts);
    }
}

#[tokio::test(flavor = "multi_thread")]
#[cfg(target_os = "linux")]
async fn a_server_is_stopped_in_steps_with_all_that_it_started() {
    const STUBBORN: &str = "trap 'echo term >> steps' TERM
        setsid sh -c 'trap \"\" TERM; echo $$ > stray; exec sleep 600' &
        cat > /dev/null; echo eof >> steps; while :; do sleep 600 & wait; done";
    let bench = rig().start().await.unwrap();
    let read = |name| std::fs::read_to_string(bench.workspace().join(name)).unwrap_or_default();
    let (cx, canceller) = bench.cx().cancellable().unwrap();
    let stubborn = Endpoint::Stdio(script(&bench, STUBBORN));
    let connecting = tokio::spawn(async move { cx.service::<McpClient>().connect(stubborn).await });
    wait_until("it has started", || read("stray").ends_with('\n'));
    canceller.cancel();
    assert!(connecting.await.unwrap().unwrap_err().is(code::CANCELLED));
    bench.kernel().shutdown().await;
    assert_eq!(
        read("steps").lines().collect::<std::collections::BTreeSet<_>>(),
        ["eof", "term"].into()
    );
    assert!(!std::fs::exists(format!("/proc/{}", read("stray").trim())).unwrap());
}
