//! Servers at a URL.

use std::collections::BTreeMap;
use std::sync::Mutex;
use std::sync::atomic::{AtomicUsize, Ordering};

use harness_mcp_contract::auth::{Account, Login, McpAuth, McpAuthProvider, NEEDS_LOGIN, Wanted};
use harness_mcp_contract::client::{Address, REFUSED};
use harness_sdk::Definition;

use super::site::{Exchange, Site, greeting};
use super::*;
use crate::support::{assert_has, wait_until};

fn address(site: &Site) -> Address {
    let key = BTreeMap::from([("X-Key".to_owned(), "sesame".to_owned().into())]);
    Address::new(site.url() + "?token=hidden").headers(key)
}

async fn reach(bench: &Bench, site: &Site) -> Connection {
    connect(bench, Endpoint::Http(address(site))).await.unwrap()
}

#[tokio::test(flavor = "multi_thread")]
async fn a_session_is_kept_renewed_and_ended() {
    let bench = rig().start().await.unwrap();
    let (current, cut) = (AtomicUsize::new(1), Mutex::new(Value::Null));
    let site = Site::start(move |it| {
        let session = current.load(Ordering::SeqCst).to_string();
        match (&*it.seen.what, it.seen.tool()) {
            ("initialize" | "server/discover", _) => it.answer_as_usual(&session),
            _ if it.seen.header("mcp-session-id") != session => it.respond(404, "", ""),
            ("GET", _) => {
                it.begin_events();
                match it.seen.header("last-event-id") {
                    "e1" => it.event(cut.lock().unwrap().clone()),
                    _ => it.event(json!({"method": "notifications/prompts/list_changed"})),
                }
                it.hold();
            }
            (_, "streamed") => {
                it.begin_events();
                it.write("data: working...\n\n");
                let token = &it.seen.body["params"]["_meta"]["progressToken"];
                it.event(
                    json!({"method": "notifications/progress", "params": {"progressToken": token}}),
                );
                it.event(it.seen.response(odd_result()));
            }
            (_, "resumed") => {
                *cut.lock().unwrap() = it.seen.response(json!({}));
                it.begin_events();
                it.write("id: e1\nretry: 1\ndata:\n\n");
            }
            (_, "forget") => {
                current.fetch_add(1, Ordering::SeqCst);
                it.reply(odd_result());
            }
            (_, "hang") => it.hold(),
            _ => it.answer_as_usual(&session),
        }
    });
    let mut connection = reach(&bench, &site).await;
    events_until(&mut connection, "PromptsChanged").await;
    let (progress, mut steps) = recorder(&bench, ());
    let streamed = call("streamed").progress(progress);
    assert_eq!(send(&bench, &connection, streamed).await.unwrap(), odd_result());
    assert!(steps.try_recv().is_ok());
    assert_eq!(send(&bench, &connection, call("resumed")).await.unwrap(), json!({}));
    assert_eq!(site.calls("resumed"), 1);

    let hanging = tokio::spawn(connection.request.call(bench.cx(), &call("hang")));
    wait_until("it has the call", || site.calls("hang") == 1);
    hanging.abort();
    site.wait_for("notifications/cancelled", 1);

    assert_eq!(send(&bench, &connection, call("forget")).await.unwrap(), odd_result());
    send(&bench, &connection, call("hello")).await.unwrap();
    assert_eq!((site.calls("hello"), site.wait_for("initialize", 2).len()), (2, 2));
    assert_has(&events_until(&mut connection, "ToolsChanged").await, &["working..."]);

    drop(connection);
    bench.stop().await;
    let last = site.wait_for("DELETE", 0).pop().unwrap();
    let headers = ["mcp-session-id", "mcp-protocol-version"].map(|name| last.header(name));
    assert_eq!(headers, ["2", "2025-06-18"]);
    assert!(site.all().iter().all(|seen| seen.header("x-key") == "sesame"));
}

#[tokio::test(flavor = "multi_thread")]
async fn a_failure_says_whether_the_call_may_have_run_and_it_is_not_sent_again() {
    let bench = rig().start().await.unwrap();
    let elsewhere = Site::start(|it| it.answer_as_usual("s"));
    let moved = format!("location: {}\r\n", elsewhere.url());
    let site = Site::start(move |it| match it.seen.tool() {
        "dropped" => {}
        "cut" => it.begin_events(),
        "gateway" => it.respond(502, "content-type: text/html\r\n", "<html>"),
        "page" => it.respond(200, "content-type: text/html\r\n", "<html>"),
        "limited" => it.respond(429, "", "slow down"),
        "moved" => it.respond(307, &moved, ""),
        "wrong" => {
            it.respond(400, "", r#"{"jsonrpc":"2.0","id":null,"error":{"code":1,"message":"no"}}"#)
        }
        "huge" => it.respond(200, "", &" ".repeat(33 << 20)),
        "endless" => {
            it.begin_events();
            it.write(&format!("data: {}\n", "x".repeat(1 << 20)).repeat(33));
        }
        _ => it.answer_as_usual("s"),
    });
    let connection = reach(&bench, &site).await;
    for (tool, code, cause) in [
        ("dropped", code::UNKNOWN_OUTCOME, "no HTTP answer"),
        ("cut", code::UNKNOWN_OUTCOME, "broke off"),
        ("gateway", code::UNKNOWN_OUTCOME, "status 502\n"),
        ("page", code::UNKNOWN_OUTCOME, "not MCP"),
        ("limited", code::UNAVAILABLE, "429: slow down"),
        ("moved", code::UNAVAILABLE, &elsewhere.url()),
        ("wrong", REFUSED, "no"),
        ("huge", code::UNKNOWN_OUTCOME, "over 32 MiB"),
        ("endless", code::UNKNOWN_OUTCOME, "over 32 MiB"),
    ] {
        let error = send(&bench, &connection, call(tool)).await.unwrap_err();
        assert_has(&format!("{error:?}"), &[code, cause]);
        assert!(site.calls(tool) == 1 && !error.to_string().contains("hidden"), "{tool}");
    }
    assert!(elsewhere.all().is_empty());
}

#[tokio::test(flavor = "multi_thread")]
async fn the_new_revision_names_its_requests_in_headers_and_cancels_by_closing() {
    let bench = rig().start().await.unwrap();
    let marked = |name: &str, kind: &str| json!({"type": kind, "x-mcp-header": name});
    let nested = json!({"properties": {"zone": marked("Zone", "integer")}});
    let properties =
        json!({"city": marked("City", "string"), "dry": marked("Dry", "boolean"), "in": nested});
    let schema = json!({"properties": properties, "default": {"x-mcp-header": 1}});
    let faulty = [
        json!({"a": marked("A B", "string")}),
        json!({"a": marked("A", "number")}),
        json!({"a": marked("A", "string"), "b": marked("a", "string")}),
        json!({"a": {"items": marked("A", "string")}}),
    ];
    let faulty = faulty.map(|it| json!({"name": "faulty", "inputSchema": {"properties": it}}));
    let good = json!({"name": "good", "inputSchema": schema});
    let tools = json!({"tools": Vec::from_iter(faulty.into_iter().chain([good.clone()]))});
    let (closed, mut has_closed) = mpsc::unbounded_channel();
    let site = Site::start(move |it| match (&*it.seen.what, it.seen.tool()) {
        ("server/discover", _) => it.reply(discovered()),
        // Each ends at once, so the client has to subscribe again.
        ("subscriptions/listen", _) => {
            it.begin_events();
            it.event(json!({"method": "notifications/subscriptions/acknowledged"}));
        }
        ("tools/list", _) => it.reply(tools.clone()),
        (_, "hang") => {
            it.begin_events();
            it.hold();
            closed.send(()).unwrap();
        }
        _ => it.reply(json!({})),
    });
    let mut connection = reach(&bench, &site).await;
    let listed = send(&bench, &connection, Request::new("tools/list", json!({}))).await.unwrap();
    assert_eq!(listed, json!({"tools": [good]}));
    let arguments = json!({"city": "Zürich\r\nX: y", "dry": null, "in": {"zone": 3}});
    let request = Request::new("tools/call", json!({"name": "good", "arguments": arguments}));
    send(&bench, &connection, request.input_schema(schema)).await.unwrap();
    let seen = site.wait_for("tools/call", 1).remove(0);
    let names = ["protocol-version", "method", "name", "param-city", "param-dry", "param-zone"];
    let expected = [NEW, "tools/call", "good", "=?base64?WsO8cmljaA0KWDogeQ==?=", "", "3"];
    assert_eq!(names.map(|name| seen.header(&format!("mcp-{name}"))), expected);

    let hanging = tokio::spawn(connection.request.call(bench.cx(), &call("hang")));
    wait_until("it has the call", || site.calls("hang") == 1);
    hanging.abort();
    soon(has_closed.recv()).await;
    assert_has(&events_until(&mut connection, "ToolsChanged").await, &[r#""faulty" is left out"#]);
    let unwanted = ["initialize", "GET", "notifications/cancelled"];
    assert!(site.all().iter().all(|seen| !unwanted.contains(&&*seen.what)));
}

/// Gives the token `t0`, and after each refusal the next.
#[derive(Default)]
struct Tokens(Mutex<Vec<Wanted>>);

#[async_trait]
impl McpAuthProvider for Tokens {
    async fn token(&self, _: Context, wanted: Wanted) -> Result<Option<Secret>> {
        if wanted.refusal.as_ref().is_some_and(|refusal| refusal.status == 403) {
            return Err(Error::new(NEEDS_LOGIN, "sign in"));
        }
        let mut refusals = self.0.lock().unwrap();
        refusals.extend(wanted.refusal.is_some().then_some(wanted));
        Ok(Some(format!("t{}", refusals.len()).into()))
    }

    async fn login(&self, _: Context, _: Login) -> Result<()> {
        unreachable!()
    }

    async fn logout(&self, _: Context, _: Account) -> Result<bool> {
        unreachable!()
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn a_refused_token_is_replaced_a_bounded_number_of_times() {
    let site = Site::start(|it| match (it.seen.header("authorization"), it.seen.tool()) {
        ("" | "Bearer t0" | "mine", _) | (_, "never") => {
            it.respond(401, "www-authenticate: Bearer realm=\"x\"\r\n", "");
        }
        (_, "scoped") => it.respond(403, "", ""),
        _ => it.answer_as_usual("s"),
    });
    let with_account = address(&site).account(Account::new("docs", site.url()));
    let alone = rig().start().await.unwrap();
    let error = connect(&alone, Endpoint::Http(with_account.clone())).await.unwrap_err();
    assert_has(&error.to_string(), &["status 401", "`headers`"]);

    let tokens = Arc::new(Tokens::default());
    let provider = tokens.clone();
    let auth = Definition::<NoConfig>::new("auth").provides::<McpAuth>();
    let auth = auth
        .start(move |cx: Context, _| std::future::ready(cx.provide::<McpAuth>(provider.clone())));
    let bench = rig().define(auth.build()).start().await.unwrap();
    let own = BTreeMap::from([("Authorization".to_owned(), "mine".to_owned().into())]);
    connect(&bench, Endpoint::Http(with_account.clone().headers(own))).await.unwrap_err();
    assert!(tokens.0.lock().unwrap().is_empty());

    let connection = connect(&bench, Endpoint::Http(with_account)).await.unwrap();
    let refusal = tokens.0.lock().unwrap()[0].refusal.clone().unwrap();
    assert_eq!(
        (&*refusal.challenge, refusal.token.unwrap().expose()),
        ("Bearer realm=\"x\"", "t0")
    );
    for (tool, tries) in [("never", 3), ("scoped", 1)] {
        let error = send(&bench, &connection, call(tool)).await.unwrap_err();
        assert_eq!((&*error.code, site.calls(tool)), (NEEDS_LOGIN, tries));
    }
}

/// A server of the HTTP+SSE transport, which wants its messages at `endpoint`.
fn oldest(endpoint: String) -> Site {
    let stream: Mutex<Option<Exchange>> = Mutex::default();
    Site::start(move |it| {
        let mut stream = stream.lock().unwrap();
        if it.seen.what == "GET" {
            it.begin_events();
            it.write(&format!("event: endpoint\ndata: {endpoint}\n\n"));
            *stream = Some(it);
            return;
        }
        it.respond(if it.seen.path == endpoint { 202 } else { 405 }, "", "");
        let reply = |result| stream.iter().for_each(|to| to.event(it.seen.response(json!(result))));
        match (&*it.seen.what, it.seen.tool()) {
            _ if it.seen.path != endpoint => {}
            ("initialize", _) => reply(&greeting("2024-11-05")),
            (_, "odd") => reply(&odd_result()),
            (_, "quit") => *stream = None,
            _ => {}
        }
    })
}

#[tokio::test(flavor = "multi_thread")]
async fn either_transport_falls_back_to_the_other() {
    let bench = rig().start().await.unwrap();
    for is_named in [false, true] {
        let site = oldest("/messages?id=1".into());
        let endpoint = Endpoint::Http(address(&site).sse(is_named));
        let mut connection = connect(&bench, endpoint).await.unwrap();
        assert_eq!((&*connection.revision, site.all()[0].what == "GET"), ("2024-11-05", is_named));
        assert_eq!(send(&bench, &connection, call("odd")).await.unwrap(), odd_result());
        let error = send(&bench, &connection, call("quit")).await.unwrap_err();
        assert!(error.is(code::UNKNOWN_OUTCOME), "{error:?}");
        events_until(&mut connection, "closed its stream").await;
    }
    let newer = Site::start(|it| {
        let capabilities = &it.seen.body["params"]["capabilities"];
        match capabilities["elicitation"].get("form") {
            Some(_) => it.respond(500, "", "Unrecognized field \"form\""),
            None => it.answer_as_usual("s"),
        }
    });
    connect(&bench, Endpoint::Http(address(&newer).sse(true))).await.unwrap();

    let seen = newer.all().len();
    let leading_away = Endpoint::Http(address(&oldest(newer.origin.clone() + "/away")).sse(true));
    assert_has(&connect(&bench, leading_away).await.unwrap_err().message, &["another origin"]);
    assert!(newer.all()[seen..].iter().all(|seen| seen.path != "/away"));

    let page = Site::start(|it| it.respond(200, "content-type: text/html\r\n", "<html>"));
    let error = connect(&bench, Endpoint::Http(address(&page))).await.unwrap_err();
    assert_has(&error.to_string(), &["not MCP", &page.url(), "ends in /mcp"]);
}

#[tokio::test(flavor = "multi_thread")]
async fn an_old_server_may_never_answer_discovery() {
    let bench = rig().start().await.unwrap();
    let site = Site::start(|it| match &*it.seen.what {
        "server/discover" => it.hold(),
        _ => it.answer_as_usual("s"),
    });
    assert_eq!(reach(&bench, &site).await.revision, "2025-06-18");
}
