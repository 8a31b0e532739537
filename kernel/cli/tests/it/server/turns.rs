//! Turns, and what they ask of the person.

use std::io::{BufRead, Read};

use harness_testkit::{ModelServer, Reply};
use rustix::process::Signal;
use serde_json::{Value, json};

use super::client::{Client, written};
use super::{Served, assert_stored_nowhere, each, import, plain, shop, steps};
use crate::support::{CommandExt, assert_has};

const CANCEL: &str = r#"call cancelOrder {"id": "7"}"#;

fn lent() -> Value {
    json!({ "credentials": { "shop": "token-of-ada" } })
}

#[test]
fn the_first_start_makes_a_key_and_every_route_but_health_needs_one() {
    let (project, model) = plain("");
    let mut server = Served::run(&mut project.harness(&model));
    let link = server.stdout.by_ref().lines().nth(1).unwrap().unwrap();
    let key = link.strip_prefix(&format!("console: http://{}/#key=", server.address)).unwrap();
    let admin = Client::new(&server.address, key);
    assert_eq!(server.get("/api/health"), json!({ "status": "ok" }));
    let document = admin.get("/api/openapi.json");
    for (path, item) in
        document["paths"].as_object().unwrap().iter().filter(|(path, _)| *path != "/api/health")
    {
        for method in item.as_object().unwrap().keys() {
            let line = format!("{} {}", method.to_uppercase(), path.replace(['{', '}'], ""));
            server.send(&line, json!({})).fails(401, "unknown");
            server.with("authorization", "").send(&line, json!({})).fails(401, "Bearer");
        }
    }
    let page = server.raw("GET /", b"");
    assert_has(&page.head, &["text/html", "default-src 'none'; script-src 'self';", "nosniff"]);
    assert_stored_nowhere(&project, key);

    let keys =
        |words: &[&str]| project.command().args(["--profile", "server", "keys"]).args(words).ran();
    let made = keys(&["create", "app", "--pin-user", "ada"]).expect(0).stdout;
    let app = Client::new(&server.address, made.trim());
    let me = app.get("/api/me");
    assert_eq!((&me["userId"], &me["key"]["name"]), (&json!("ada"), &json!("app")));
    assert_has(&keys(&["list"]).expect(0).stdout, &["admin", "user", "ada"]);
    keys(&["create", "--tenant", "acme"]).expect(2).says(&["--pin-tenant"]);
    keys(&["revoke", me["key"]["id"].as_str().unwrap()]).expect(0);
    app.send("GET /api/me", Value::Null).fails(401, "revoked");

    drop(server);
    let mut again = Served::run(&mut project.harness(&model));
    assert_eq!(Client::new(&again.address, key).get("/api/me")["key"]["admin"], true);
    again.running.signal(Signal::TERM);
    assert_eq!(again.stdout.lines().count(), 0, "no second key is made");
    again.running.wait().expect(0);
}

#[test]
fn a_session_goes_on_and_has_neither_files_nor_a_shell_unless_they_are_enabled() {
    let (project, model) = plain("");
    let server = Served::start(&project, &model);
    let first = server.chat("hello", json!({}));
    let session = first["sessionId"].as_str().unwrap();
    assert_eq!(
        (&first["status"], &first["text"]),
        (&json!("completed"), &json!("You said: hello"))
    );
    assert_eq!(
        first["usage"],
        json!({ "inputTokens": 100, "outputTokens": 10, "cacheReadTokens": 0, "cacheWriteTokens": 0, "cost": null })
    );
    let second = server.post(
        "/api/chat",
        json!({ "text": r#"call read_file {"path": "a"}"#, "sessionId": session }),
    );
    assert_has(second["text"].as_str().unwrap(), &["there is no tool `read_file`"]);
    assert_eq!(server.get(&format!("/api/chat/{session}")), second);
    let request = steps(&model).pop().unwrap();
    assert_eq!(request.contents("user")[0], "hello");
    assert!(
        !request
            .tool_names()
            .iter()
            .any(|name| ["bash", "glob", "grep", "class_hierarchy"].contains(&&**name))
    );
    assert!(!request.system().contains(project.workspace.to_str().unwrap()));
    let failed = server.chat("fail", json!({}));
    assert_eq!(
        (&failed["status"], &failed["error"]["code"]),
        (&json!("error"), &json!("provider"))
    );

    let page = server.get("/api/sessions?userId=&tenantId=&limit=1&cursor=");
    let rest =
        server.get(&format!("/api/sessions?cursor={}", page["nextCursor"].as_str().unwrap()));
    assert_eq!(
        (each(&page["items"], "title"), each(&rest["items"], "id"), &rest["nextCursor"]),
        (vec!["fail"], vec![session], &Value::Null)
    );
    let events = server.get(&format!("/api/sessions/{session}/events?cursor=1&limit=2"));
    assert_eq!(
        (each(&events["items"], "type"), &events["nextCursor"]),
        (vec!["turn/start", "step/start"], &json!("3"))
    );
    let trace = server.get(&format!("/api/sessions/{session}/trace"));
    assert_eq!(each(&trace["children"][1]["children"], "kind"), ["request", "tool", "request"]);
    let metrics = server.raw("GET /api/metrics", b"").text();
    assert_has(
        &metrics,
        &[
            "\nharness_turns_total{status=\"completed\"} 2\n",
            "_bucket{le=\"+Inf\"} 3\n",
            "{direction=\"input\"} 300\n",
            "{operation=\"chat\",status=\"200\"} 3\n",
        ],
    );

    drop(server);
    project.write("a", "in the file");
    project.configure(
        "[plugins]\ntool-fs.enabled = true\ntool-bash.enabled = true\nshell.enabled = true",
    );
    let server = Served::start(&project, &model);
    assert_has(
        server.chat(r#"call read_file {"path": "a"}"#, json!({}))["text"].as_str().unwrap(),
        &["in the file"],
    );
    assert!(steps(&model).pop().unwrap().tool_names().contains(&"bash".into()));
}

#[test]
fn only_an_admin_is_told_what_a_provider_says_of_its_key() {
    let ((project, _), model) =
        (plain(""), ModelServer::with(|_| Reply::error(401, "bad key of org-operator")));
    let server = Served::start(&project, &model);
    let user = server.keyed(json!({ "userId": "ada" }));
    let failed = user.chat("hi", json!({}));
    assert_eq!(failed["error"]["code"], "auth");
    let shaped = |client: &Client| {
        client.send("POST /api/structured-output", json!({ "text": "hi", "schema": {} }))
    };
    shaped(&server).fails(422, "org-operator");
    assert!(!shaped(&user).fails(422, "can't use its model").to_string().contains("org-operator"));
    let session = failed["sessionId"].as_str().unwrap();
    for path in
        ["chat/{}", "sessions/{}/events", "sessions/{}/trace?content=true", "sessions/{}/export"]
    {
        let tells = |client: &Client| {
            client
                .get(&format!("/api/{}", path.replace("{}", session)))
                .to_string()
                .contains("org-operator")
        };
        assert_eq!((tells(&server), tells(&user)), (true, false), "{path}");
    }
}

#[test]
fn a_retry_with_its_key_gets_the_first_turn_also_at_once_and_after_a_restart() {
    let (project, model) = plain("");
    let server = Served::start(&project, &model);
    let client = server.with("idempotency-key", "k1");
    let answers = std::thread::scope(|threads| {
        let tries =
            Vec::from_iter((0..6).map(|_| threads.spawn(|| client.chat("once", json!({})))));
        Vec::from_iter(tries.into_iter().map(|it| it.join().unwrap()))
    });
    assert!(answers.iter().all(|answer| *answer == answers[0]), "{answers:?}");
    server.post("/api/chat", json!({ "text": "later", "sessionId": answers[0]["sessionId"] }));
    client.send("POST /api/chat", json!({ "text": "other" })).fails(409, "another request");
    assert_ne!(
        client.chat("once", json!({ "userId": "bo" }))["sessionId"],
        answers[0]["sessionId"]
    );
    drop(server);
    let server = Served::start(&project, &model);
    let client = server.with("idempotency-key", "k1");
    assert_eq!(client.chat("once", json!({})), answers[0]);
    assert_eq!(written(&client.stream(json!({ "text": "once" })).until("done")), "You said: once");
    assert_eq!(steps(&model).len(), 3);
}

#[test]
fn an_approval_is_seen_alike_by_all_and_a_blocking_call_returns_with_it() {
    let ((project, model), api) = (plain(""), ModelServer::with(|_| Reply::status(200, "{}")));
    import(&project, &shop(), &api.origin(), &[]);
    let server = Served::start(&project, &model);
    let asked = server.chat(CANCEL, lent());
    let (session, approval) = (asked["sessionId"].as_str().unwrap(), &asked["approvals"][0]);
    assert_eq!(
        (&asked["status"], &approval["tool"], &approval["arguments"]),
        (&json!("awaiting_approval"), &json!("cancelOrder"), &json!({ "id": "7" }))
    );
    let mut streams = [server.follow(session), server.follow(session)];
    for stream in &mut streams {
        assert_eq!(stream.next_of("waiting")["approvals"], asked["approvals"]);
    }
    assert_eq!(server.get("/api/approvals")["items"], asked["approvals"]);
    assert!(api.requests().is_empty());

    let path =
        |asked: &Value| format!("/api/approvals/{}", asked["approvals"][0]["id"].as_str().unwrap());
    server
        .send(&format!("POST {}", path(&asked)), json!({ "decision": "always" }))
        .fails(400, "once");
    let denied = server.post(&path(&asked), json!({ "decision": "deny", "reason": "wrong order" }));
    assert_has(denied["text"].as_str().unwrap(), &["Denied", "wrong order"]);
    for stream in &mut streams {
        assert_eq!(stream.next_of("waiting")["approvals"], json!([]));
        assert_eq!(stream.next_of("done")["text"], denied["text"]);
    }
    server
        .send(&format!("POST {}", path(&asked)), json!({ "decision": "once" }))
        .fails(409, "another reply");
    assert_eq!(
        server.post(&path(&asked), json!({ "decision": "deny", "reason": "wrong order" })),
        denied
    );
    assert_eq!(approval["about"], "DELETE /orders/{id}");

    let again = json!({ "text": CANCEL, "sessionId": session, "context": lent() });
    let fresh =
        json!({ "decision": "session", "context": { "credentials": { "shop": "fresher-token" } } });
    assert_eq!(
        server.post(&path(&server.post("/api/chat", again.clone())), fresh)["status"],
        "completed"
    );
    assert_eq!(server.post("/api/chat", again)["status"], "completed");
    assert_eq!(
        Vec::from_iter(api.requests().iter().map(|it| it.header("authorization").unwrap())),
        ["Bearer fresher-token", "Bearer token-of-ada"]
    );
    assert_eq!(
        server.chat(CANCEL, lent())["status"],
        "awaiting_approval",
        "the rule holds for one session"
    );
}

#[test]
fn a_question_waits_for_its_answer_but_not_for_ever() {
    let (project, model) = plain("");
    let server = Served::start(&project, &model);
    let ask = r#"call ask_user {"question": "Which?", "choices": ["red", "blue"]}"#;
    let asked = server.chat(ask, json!({}));
    assert_eq!(
        (&asked["status"], &asked["questions"]),
        (&json!("awaiting_answer"), &server.get("/api/questions")["items"])
    );
    let path = format!("/api/questions/{}", asked["questions"][0]["id"].as_str().unwrap());
    server.send(&format!("POST {path}"), json!({ "chosen": [2] })).fails(400, "2 choices");
    assert_eq!(server.post(&path, json!({ "chosen": [1] }))["text"], "The user answered: blue");

    let (project, model) = plain("max_wait_s = 1");
    let server = Served::start(&project, &model);
    assert_eq!(server.stream(json!({ "text": ask })).next_of("done")["status"], "cancelled");
}

#[test]
fn an_approval_is_abandoned_by_a_stop_or_after_a_crash_and_its_session_goes_on() {
    for signal in [Signal::TERM, Signal::KILL] {
        let ((project, model), api) = (plain(""), ModelServer::start([]));
        import(&project, &shop(), &api.origin(), &[]);
        let mut server = Served::start(&project, &model);
        let asked = server.chat(CANCEL, lent());
        server.running.signal(signal);
        assert_eq!(server.running.wait().status, (signal == Signal::TERM).then_some(0));

        let (server, session) =
            (Served::start(&project, &model), asked["sessionId"].as_str().unwrap());
        let status = if signal == Signal::TERM { "cancelled" } else { "interrupted" };
        assert_eq!(
            (
                &server.get(&format!("/api/chat/{session}"))["status"],
                &server.get("/api/approvals")["items"]
            ),
            (&json!(status), &json!([]))
        );
        let abandoned = || {
            each(&server.get(&format!("/api/sessions/{session}/events"))["items"], "type")
                .iter()
                .filter(|it| **it == "approval/abandoned")
                .count()
        };
        assert_eq!(abandoned(), 1);
        let mut stream = server.stream(json!({ "text": "go on", "sessionId": session }));
        assert_eq!(stream.next_of("done")["text"], "You said: go on");
        assert_eq!((abandoned(), api.requests().len()), (1, 0));
    }
}

#[test]
fn a_background_turn_that_is_cancelled_at_once_leaves_a_session_to_go_on_with() {
    let (project, model) = plain("");
    let server = Served::start(&project, &model);
    for _ in 0..10 {
        let id = server.chat("hang", json!({ "outputMode": "background" }))["sessionId"].take();
        let path = format!("/api/chat/{}", id.as_str().unwrap());
        assert_eq!(server.delete(&path)["status"], "cancelled");
        assert_eq!(server.get(&path)["status"], "cancelled");
        let next = server.post("/api/chat", json!({ "text": "say on", "sessionId": id }));
        assert_eq!(next["status"], "completed");
    }
}

#[test]
fn an_upload_is_the_same_text_however_it_was_saved() {
    let (project, model) = plain("");
    let server = Served::start(&project, &model);
    let wide = Vec::from_iter("\u{feff}a;b\r\n1;é\r\n".encode_utf16().flat_map(u16::to_le_bytes));
    let parts =
        [("text", &b"\xef\xbb\xbfsum\r\nup"[..]), ("context", b"\xef\xbb\xbf{}"), ("a.csv", &wide)];
    server.upload("/api/chat", &parts).json(200);
    assert_eq!(
        model.requests()[0].contents("user"),
        ["sum\nup\n\n<file name=\"a.csv\">\na;b\n1;é\n</file>"]
    );
}

#[test]
fn structured_output_is_mended_or_refused() {
    let (project, _) = plain("");
    let answers = ["four", "```json\n{\"n\": 4}\n```", "a", "b", "c", "plain again"];
    let model = ModelServer::start(answers.map(Reply::text));
    let server = Served::start(&project, &model);
    let schema = json!({ "type": "object", "properties": { "n": { "type": "integer" } }, "required": ["n"] });
    let asked = json!({ "text": "2 + 2", "schema": schema });
    let answered = server.post("/api/structured-output", asked.clone());
    assert_eq!(answered["output"], json!({ "n": 4 }));
    assert_eq!(
        server.get(&format!("/api/chat/{}", answered["sessionId"].as_str().unwrap())),
        answered
    );
    assert_has(&model.requests()[0].system(), &[&schema.to_string()]);
    let error = server.send("POST /api/structured-output", asked).fails(422, "does not fit");
    assert_eq!(
        server.post("/api/chat", json!({ "text": "hi", "sessionId": error["sessionId"] }))["text"],
        "plain again"
    );
    server
        .send(
            "POST /api/structured-output",
            json!({ "text": "x", "schema": { "type": "nonsense" } }),
        )
        .fails(400, "`schema`");
}

#[test]
fn with_no_model_it_starts_and_a_turn_says_why_it_cannot() {
    let (project, _) = plain("");
    let server = Served::run(project.command().env("HARNESS_SERVER_API_KEY", super::ADMIN));
    let client = server.with("idempotency-key", "k");
    client.send("POST /api/chat", json!({ "text": "hi" })).fails(503, "provider");
    assert_eq!(client.stream(json!({ "text": "hi" })).next_of("done")["error"]["code"], "config");
    let background = json!({ "text": "hi", "context": { "outputMode": "background" } });
    server.send("POST /api/chat", background).fails(503, "provider");
    assert_eq!(server.get("/api/sessions")["items"], json!([]));
    let mut second = project.command();
    second
        .args(["--profile", "server", "--listen", &server.address])
        .ran()
        .expect(2)
        .says(&["cannot listen", "another port"]);
}
