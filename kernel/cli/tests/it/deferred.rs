//! Deferred tools: what they cost, how the model finds them, and that every check sees the real one.

use harness_testkit::{ModelServer, Reply};
use rustix::process::Signal;
use serde_json::{Value, json};

use crate::mcp::scripted::{McpServer, tool};
use crate::support::{CommandExt, Project, assert_has, json_lines};

const THREE: [&str; 3] = ["tool_search", "tool_inspect", "tool_invoke"];

fn jobs(numbers: std::ops::Range<usize>) -> impl Iterator<Item = Value> {
    let things = ["invoice", "customer", "order", "parcel", "refund", "coupon", "supplier"];
    numbers.map(move |number| {
        let thing = things[number % things.len()];
        tool(&format!("get_{thing}_{number}"), &format!("Fetch the {thing} numbered {number}."))
    })
}

fn invoke(name: &str, arguments: Value) -> (&'static str, Value) {
    ("tool_invoke", json!({"name": name, "arguments": arguments}))
}

fn logged(project: &Project, kind: &str) -> Vec<Value> {
    let events = project.events().into_iter().filter(|event| event["type"] == kind);
    events.map(|event| event["data"].clone()).collect()
}

#[test]
fn a_thousand_tools_add_under_two_kilobytes() {
    let project = Project::linked();
    let first_request = || {
        let model = ModelServer::start([Reply::text("done")]);
        project.run(&model, &["go"]).expect(0);
        model.requests().remove(0)
    };
    let plain = first_request();
    for count in [1, 10, 50] {
        let each = 1000 / count;
        let server = |at| McpServer::with_tools(jobs(at * each..(at + 1) * each));
        let tables = (0..count).map(|at| server(at).toml(&format!("shop-{at}")));
        project.configure(format!("plugins.mcp.config.wait_s = 60\n{}", String::from_iter(tables)));
        let request = first_request();
        let added = request.raw.len() - plain.raw.len();
        assert!(added < 2000, "{count} servers add {added} bytes");
        assert_eq!(request.tool_names()[plain.tool_names().len()..], THREE);
        let system = request.system();
        assert_eq!(system.lines().filter(|line| line.starts_with("shop-")).count(), count);
    }
}

#[test]
fn finding_and_calling_a_tool_only_extends_the_request() {
    let project = Project::linked();
    let shop = McpServer::with_tools(jobs(0..200).chain([tool("sendPostcard", "寄一张明信片")]));
    project.configure(shop.toml("shop"));
    let model = ModelServer::start([
        Reply::call("tool_search", json!({"query": "postcards"})),
        Reply::call("tool_inspect", json!({"name": "shop__sendPostcard"})),
        Reply::calls([invoke("sendPostcard", json!({"text": "hello"}))]),
        Reply::text("sent"),
        Reply::calls([("get_order_2", json!({})), invoke("get_order_2", json!({"txet": ""}))]),
        Reply::text("fetched"),
        Reply::call("tool_search", json!({"query": "明信片"})),
        Reply::text("found"),
    ]);
    let mut harness = project.harness(&model);
    project.run_lines(harness.args(["--approval", "allow"]), "send\nfetch\n").expect(0);
    project.run(&model, &["--continue", "find"]).expect(0);

    let requests = model.requests();
    for [earlier, later] in requests.array_windows() {
        assert!(later.raw.starts_with(earlier.raw.strip_suffix(b"]}").unwrap()));
    }
    let results = requests.last().unwrap().results();
    for shown in [0, 1, 5] {
        assert_has(&results[shown], &["sendPostcard (from shop): 寄一张明信片\nParameters: {"]);
    }
    assert_has(&results[2], &[r#"sendPostcard got {"text":"hello"}"#]);
    assert_has(&results[3], &["get_order_2 got {}"]);
    assert_has(&results[4], &["do not fit `get_order_2`", "Parameters: {"]);
    let called = &logged(&project, "tool/call")[2];
    let seen = json!([called["name"], called["via"], called["arguments"]]);
    assert_eq!(seen, json!(["sendPostcard", "tool_invoke", {"text": "hello"}]));
    assert_eq!(logged(&project, "tool/result")[2]["name"], "sendPostcard");

    let log = project.logs().remove(0);
    project.run(&model, &["sessions", "replay", log.to_str().unwrap()]).expect(0);
    assert_eq!(shop.received("tools/call").len(), 2, "each ran once, and none in the replay");
}

#[test]
fn rules_approvals_and_the_outcome_see_the_real_tool() {
    let project = Project::linked();
    project.write("private.txt", "secret");
    let shop = McpServer::with_tools(jobs(0..200));
    let config = r#"
        [plugins.policy-approval.config]
        allow = ["shop__get_invoice_0", "shop__get_parcel_3", "tool_invoke"]
        ask = ["shop__get_refund_4"]
        deny = ["get_order_2", "read_file(private.txt)"]
        [plugins.tools.config]
        always_ask = ["shop__get_parcel_3"]
    "#;
    project.configure(config.to_owned() + &shop.toml("shop"));
    let calls = [
        invoke("get_invoice_0", json!({})),
        invoke("get_customer_1", json!({"text": "a"})),
        invoke("get_order_2", json!({})),
        invoke("read_file", json!({"path": "private.txt"})),
        invoke("get_parcel_3", json!({})),
        invoke("get_refund_4", json!({})),
        ("get_parcel_3", json!({})),
    ];
    let model = ModelServer::start([Reply::calls(calls), Reply::text("done")]);
    let ran = project.run(&model, &["--json", "--approval", "deny", "go"]).expect(0);
    let request = model.requests().remove(1);
    let mut names = request.tool_names();
    names.retain(|name| name.starts_with("get_"));
    assert_eq!(names, ["get_parcel_3", "get_refund_4"]);
    for refused in &request.results()[4..6] {
        assert_has(refused, &["Call it directly"]);
    }
    let denied = json_lines(&ran.stdout).pop().unwrap()["denied"].take();
    let names = Vec::from_iter(denied.as_array().unwrap().iter().map(|call| &call["name"]));
    assert_eq!(names, ["get_customer_1", "get_order_2", "read_file", "get_parcel_3"]);
    assert_eq!(denied[0]["arguments"], json!({"text": "a"}));
    assert_eq!(shop.received("tools/call").len(), 1);
}

#[test]
fn invoked_calls_run_together_only_if_their_own_tools_may() {
    let meet = |name: &str| invoke("meet", json!({ "name": name }));
    let calls = [meet("slow"), meet("quick"), invoke("change", json!({}))];
    let model = ModelServer::start([Reply::calls(calls), Reply::text("done")]);
    let flags = ["--set", "tools.deferral={meet='always', change='always'}", "go"];
    Project::new().with_probe("").run(&model, &flags).expect(0);
    let expected = ["slow after 0 changes", "quick after 0 changes", "change 1 beside 0 calls"];
    assert_eq!(model.requests()[1].results(), expected);
}

#[test]
fn after_a_crash_each_invoked_call_is_closed_under_its_own_name() {
    let project = Project::linked();
    let shop = McpServer::scripted(jobs(0..200), |_, message| message["method"] == "tools/call");
    project.configure(shop.toml("shop"));
    let calls = ["get_invoice_0", "get_customer_1"].map(|name| invoke(name, json!({})));
    let model = ModelServer::start([Reply::calls(calls), Reply::text("done")]);
    let mut run = project.harness(&model).args(["--approval", "allow", "go"]).start();
    shop.wait_for("tools/call", 1);
    run.signal(Signal::KILL);
    run.wait();
    project.run(&model, &["--continue"]).expect(0);
    let names = Vec::from_iter(logged(&project, "tool/result").iter().map(|it| it["name"].clone()));
    assert_eq!(names, ["get_invoice_0", "get_customer_1"]);
    assert_has(&model.requests()[1].results().concat(), &["outcome unknown", "not started"]);
}

#[test]
fn list_and_explain_show_origin_and_deferral_and_no_control_characters() {
    let project = Project::linked();
    let odd = tool("odd.\u{1b}[2J\u{9b}name", "");
    project.configure(McpServer::with_tools(jobs(0..200).chain([odd])).toml("shop"));
    let print = |arguments: &[&str]| {
        let text = project.run_alone(arguments).expect(0).stdout;
        assert!(!text.contains(['\u{1b}', '\u{9b}']), "{text}");
        text
    };
    assert_has(&print(&["tools", "list"]), &["callable, deferred  mcp: shop", "tool_invoke"]);
    let listed: Vec<Value> = serde_json::from_str(&print(&["tools", "list", "--json"])).unwrap();
    let odd = listed.iter().find(|it| it["name"].as_str().unwrap().starts_with("odd_")).unwrap();
    assert_eq!(odd["deferred"], true);
    assert_has(odd["notes"][0].as_str().unwrap(), &["odd.\u{1b}[2J\u{9b}name"]);
    let explained = print(&["tools", "explain", odd["full_name"].as_str().unwrap()]);
    assert_has(&explained, &["origin: shop", "full name: shop__odd_", "note: it is deferred: "]);
}

#[test]
fn a_conversation_counts_what_is_sent_and_compacts_a_long_invocation() {
    let (project, server) = (Project::linked(), McpServer::with_tools(jobs(0..200)));
    project
        .configure(format!("plugins.mcp.config.max_result_bytes = 1000\n{}", server.toml("shop")));
    let (name, long) = invoke("get_order_2", json!({"text": "word ".repeat(20_000)}));
    let calls = std::sync::Mutex::new(Some(Reply::call(name, long)));
    let model =
        ModelServer::with(move |_| calls.lock().unwrap().take().unwrap_or(Reply::text("done")));
    let mut harness = project.harness(&model);
    harness.args(["--approval", "allow", "--context-window", "16000"]);
    let ran = project.run_lines(&mut harness, "go\n/tools\n/context\n").expect(0);
    let sent = format!("{} tools", model.requests()[0].tool_names().len());
    assert_has(&(ran.stdout + &ran.stderr), &["done", "shop__*", "200, found by a search", &sent]);
}
