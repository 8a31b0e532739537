//! Retry and failover.

use std::process::Command;

use harness_testkit::{ModelServer, Reply};
use rustix::process::Signal;
use serde_json::{Value, json};

use crate::support::{CommandExt, Project, assert_has, json_lines, wait_until};

/// The launcher with three tries, and hardly a wait between them.
pub fn retrying(project: &Project, server: &ModelServer) -> Command {
    let mut command = project.harness(server);
    command.env("HARNESS_LLM_RETRY_MAX_TRIES", "3").env("HARNESS_LLM_RETRY_FIRST_DELAY_MS", "4");
    // However slow the machine.
    command.env("HARNESS_LLM_RETRY_BUDGET_S", "100");
    command
}

/// The data of the newest session's events of one type.
pub fn logged(project: &Project, kind: &str) -> Vec<Value> {
    let events = project.events().into_iter().filter(|event| event["type"] == kind);
    events.map(|event| event["data"].clone()).collect()
}

pub fn echo() -> Reply {
    Reply::call("echo", json!({ "text": "hi" }))
}

fn with_fallbacks(list: &str) -> Project {
    let project = Project::new();
    project.configure(format!("[plugins.llm.config]\nfallbacks = {list}"));
    project
}

fn models(server: &ModelServer) -> String {
    let requests = server.requests();
    Vec::from_iter(requests.iter().map(|it| it.body["model"].as_str().unwrap())).join(" ")
}

fn overflow() -> Reply {
    Reply::error(400, "maximum context length")
}

#[test]
fn a_passing_failure_is_told_logged_and_tried_again() {
    let project = Project::new();
    let server = ModelServer::start([
        Reply::error(503, "busy"),
        Reply::error(429, "slow"),
        Reply::text("done"),
    ]);
    let ran = retrying(&project, &server).arg("go").ran().expect(0);
    assert_eq!(ran.says(&["busy", "trying again"]).stdout, "done\n");
    let retries = logged(&project, "llm/retry");
    assert_eq!(retries.len(), 2);
    for (retry, (code, waits)) in retries.iter().zip([("provider", 3..=4), ("rate_limit", 6..=8)]) {
        assert!(
            retry["error"]["code"] == code && waits.contains(&retry["wait_ms"].as_u64().unwrap())
        );
    }
    assert_eq!(server.requests()[0].raw, server.requests()[2].raw);
}

#[test]
fn tries_are_bounded_in_number_and_in_time() {
    let (project, server) = (Project::new(), ModelServer::with(|_| Reply::error(500, "down")));
    retrying(&project, &server).arg("go").ran().expect(1).says(&["after 3 tries", "down"]);
    assert_eq!(server.requests().len(), 3);
    retrying(&project, &server).args(["--set", "llm-retry.budget_s=0", "go"]).ran().expect(1);
    assert_eq!(server.requests().len(), 4);
}

#[test]
fn what_would_fail_again_is_not_retried() {
    for reply in [
        Reply::error(401, "bad key").header("x-should-retry", "true"),
        Reply::error(429, "insufficient_quota"),
        Reply::error(400, "malformed"),
        Reply::error(500, "final").header("x-should-retry", "false"),
        overflow(),
    ] {
        let (project, server) = (Project::new(), ModelServer::with(move |_| reply.clone()));
        retrying(&project, &server).arg("go").ran().expect(1);
        assert!(logged(&project, "llm/retry").is_empty());
    }
}

#[test]
fn retry_after_is_honoured_within_its_own_budget() {
    let limited = |seconds| Reply::error(429, "slow down").header("retry-after", seconds);
    let project = Project::new();
    let server = ModelServer::start([limited("0.2"), Reply::text("done"), limited("400")]);
    retrying(&project, &server).args(["--set", "llm-retry.budget_s=0", "go"]).ran().expect(0);
    assert_eq!(logged(&project, "llm/retry")[0]["wait_ms"], 200);
    retrying(&project, &server).arg("go").ran().expect(1).says(&["wait 400 s", "slow down"]);
    assert_eq!(server.requests().len(), 3);
}

#[test]
fn a_cancel_ends_the_wait_and_keeps_no_void_text() {
    let project = Project::new();
    let cut = Reply::raw(format!("data: {}\n\n", Reply::delta(json!({ "content": "Hel" }))));
    let server = ModelServer::start([cut]);
    let mut command = retrying(&project, &server);
    for key in ["first_delay_ms", "max_delay_ms"] {
        command.args(["--set", &format!("llm-retry.{key}=90000")]);
    }
    let mut running = command.args(["--json", "go"]).start();
    server.wait_for(1);
    let log = || std::fs::read_to_string(&project.logs()[0]).unwrap();
    wait_until("the wait begins", || log().contains("llm/retry"));
    running.signal(Signal::INT);
    let lines = json_lines(&running.wait().expect(130).stdout);
    assert_eq!(lines.last().unwrap()["status"], "cancelled");
    assert!(server.requests().len() == 1 && logged(&project, "assistant/message").is_empty());
}

#[test]
fn a_silent_stream_is_tried_again() {
    let server = ModelServer::start([Reply::text_then_hang("Hel"), Reply::text("done")]);
    let project = Project::new();
    let ran = retrying(&project, &server).args(["--set", "http.idle_timeout_s=2", "go"]).ran();
    assert_eq!(ran.expect(0).stdout, "done\n");
    assert_eq!(logged(&project, "llm/retry")[0]["error"]["code"], "timeout");
}

#[test]
fn failover_goes_down_the_list_and_stays() {
    let project = with_fallbacks(r#"["second", "third"]"#);
    let down = Reply::error(503, "busy");
    let missing = Reply::error(400, "Model Not Exist");
    let server = ModelServer::start([down.clone(), down, missing, echo(), Reply::text("done")]);
    let ran = retrying(&project, &server).arg("go").ran().expect(0);
    assert_eq!(ran.says(&["switching to openai/second"]).stdout, "done\n");
    assert_eq!(models(&server), "scripted scripted second third third");
    let switches = logged(&project, "llm/failover");
    assert_eq!(Vec::from_iter(switches.iter().map(|it| &it["to"]["model"])), ["second", "third"]);
    let header = logged(&project, "request/header").pop().unwrap();
    assert!(header["route"]["model"] == "third" && header["changed"] == json!(["route"]));

    let id = logged(&project, "session/start")[0]["id"].as_str().unwrap().to_owned();
    project.run_alone(&["sessions", "replay", &id]).expect(0);
}

#[test]
fn the_first_model_is_tried_again_after_a_time_or_when_the_rest_fail() {
    let spent = || Reply::error(402, "no credit");
    let project = with_fallbacks(r#"["second"]"#);
    let server = ModelServer::start([spent(), echo(), Reply::text("done")]);
    project.run(&server, &["--set", "llm-retry.return_after_s=0", "go"]).expect(0);
    assert_eq!(models(&server), "scripted second scripted");
    assert!(logged(&project, "llm/failover")[1]["error"].is_null());

    let server = ModelServer::start([spent(), echo(), spent(), echo(), Reply::text("done")]);
    project.run(&server, &["go"]).expect(0);
    assert_eq!(models(&server), "scripted second second scripted scripted");
}

#[test]
fn a_fault_of_the_request_causes_no_failover() {
    for reply in [overflow(), Reply::error(400, "malformed")] {
        let server = ModelServer::with(move |_| reply.clone());
        with_fallbacks(r#"["second"]"#).run(&server, &["go"]).expect(1);
        assert!(!models(&server).contains("second"));
    }
}

#[test]
fn if_all_fail_each_cause_is_given_and_the_last_gets_every_try() {
    let project = with_fallbacks(r#"["second"]"#);
    let down = std::iter::repeat_n(Reply::error(500, "upstream down"), 3);
    let server = ModelServer::start([Reply::error(401, "bad key")].into_iter().chain(down));
    let ran = retrying(&project, &server).arg("go").ran().expect(1);
    let (_, report) = ran.stderr.split_once("every model failed").unwrap();
    assert_has(report, &["openai/scripted", "bad key", "openai/second", "upstream down"]);
    assert_eq!(models(&server), "scripted second second second");
}

#[test]
fn a_fallback_elsewhere_gets_only_its_own_key_headers_and_fields() {
    let first = ModelServer::with(|_| Reply::error(402, "no credit"));
    let keyless = ModelServer::start([Reply::error(404, "")]);
    let last = ModelServer::start([Reply::text("done")]);
    let project = Project::new();
    project.configure(format!(
        r#"[plugins.llm.config]
        headers = {{ x-first = "hush-1" }}
        body = {{ first = true }}
        fallbacks = [
            "second",
            {{ base_url = "{}", model = "m" }},
            {{ base_url = "{}", model = "m", api_key = "hush-2", headers.x-last = "hush-3" }},
        ]"#,
        keyless.base_url(),
        last.base_url(),
    ));
    project.run(&first, &["go"]).expect(0);
    let seen = [first, keyless, last].map(|server| {
        let request = server.requests().pop().unwrap();
        let headers = ["authorization", "x-first", "x-last"].map(|name| request.header(name));
        json!([headers, request.body["first"]])
    });
    assert_eq!(seen[0], json!([["Bearer test-key", "hush-1", null], true]));
    assert_eq!(seen[1], json!([[null, null, null], null]));
    assert_eq!(seen[2], json!([["Bearer hush-2", null, "hush-3"], null]));
    let shown = project.run_alone(&["config", "show"]).expect(0).stdout;
    assert!(!format!("{shown}{:?}", project.events()).contains("hush"), "{shown}");
}
