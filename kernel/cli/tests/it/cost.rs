//! Tokens, money and the cost limit.

use harness_testkit::{ModelServer, Reply};
use serde_json::{Value, json};

use crate::retry::{echo, logged};
use crate::support::{CommandExt, Project};

/// A scripted step, with 10 tokens in and 5 out, costs 10 cents.
const PRICES: &str = "[plugins.llm-meter.config.prices]
scripted = { input = 5000, output = 10000 }
";

fn priced(more: &str) -> Project {
    let project = Project::new();
    project.configure(format!("{PRICES}{more}"));
    project
}

/// What each request, its turn so far and the session so far cost.
fn costs(project: &Project) -> Value {
    let recorded = logged(project, "usage/recorded").into_iter();
    recorded.map(|it| json!(["request", "turn", "session"].map(|sum| &it[sum]["cost"]))).collect()
}

fn using(input: u64, read: u64, written: u64, output: u64) -> Reply {
    let details = json!({ "cached_tokens": read, "cache_write_tokens": written });
    let usage = json!({
        "prompt_tokens": input, "completion_tokens": output, "prompt_tokens_details": details,
    });
    let (text, usage) = (json!({ "content": "done" }), json!({ "choices": [], "usage": usage }));
    Reply::chunks([Reply::delta(text), Reply::finish("stop"), usage])
}

/// What a model costs for one such answer.
fn cost_of(project: &Project, provider: &str, model: &str, reply: Reply) -> Value {
    let server = ModelServer::start([reply]);
    let mut command = project.command();
    command.args(["-p", provider, "-m", model, "--base-url", &server.base_url(), "go"]);
    command.ran().expect(0);
    costs(project)[0][0].clone()
}

#[test]
fn totals_run_through_a_turn_and_on_after_a_resume_or_a_fork() {
    let project = priced("");
    let server = ModelServer::start([echo(), Reply::text("1"), Reply::text("2"), Reply::text("3")]);
    project.run(&server, &["go"]).expect(0);
    project.run(&server, &["--continue", "again"]).expect(0);
    assert_eq!(costs(&project), json!([[0.1, 0.1, 0.1], [0.1, 0.2, 0.2], [0.1, 0.1, 0.3]]));
    let usage = &logged(&project, "usage/recorded")[2]["session"]["usage"];
    assert_eq!(*usage, json!({ "input_tokens": 30, "output_tokens": 15 }));

    let id = logged(&project, "session/start")[0]["id"].as_str().unwrap().to_owned();
    let fork = project.run_alone(&["sessions", "fork", &id, "--turn", "1"]).expect(0).stdout;
    project.run(&server, &["--resume", fork.trim(), "otherwise"]).expect(0);
    assert_eq!((project.logs().len(), &costs(&project)[2]), (2, &json!([0.1, 0.1, 0.3])));
}

#[test]
fn cached_tokens_and_long_requests_have_their_own_rates() {
    let project = priced(
        "m = { input = 10, output = 20, cache_read = 1, cache_write = 12, \
         long = { above = 1000, input = 100, output = 200 } }",
    );
    assert_eq!(cost_of(&project, "openai", "m", using(1000, 700, 200, 50)), 0.0051);
    assert_eq!(cost_of(&project, "openai", "m", using(2000, 700, 200, 50)), 0.21);
}

#[test]
fn the_users_price_goes_first_and_an_unknown_one_is_null() {
    let project = priced(r#""groq/gpt-4o" = { input = 1, output = 1 }"#);
    let cost = |provider, model| cost_of(&project, provider, model, using(900_000, 0, 0, 100_000));
    assert_eq!(cost("openai", "gpt-4o"), 3.25);
    assert_eq!(cost("openai", "gpt-6.2-sol"), 5.1);
    assert_eq!(cost("groq", "gpt-4o"), 1.0);
    assert_eq!(cost("ollama", "gpt-4o"), 0.0);
    assert_eq!(cost("openai", "unheard-of"), Value::Null);
}

#[test]
fn a_total_with_an_unknown_part_is_unknown() {
    let project = priced("");
    assert_eq!(cost_of(&project, "openai", "unheard-of", Reply::text("1")), Value::Null);
    project.run(&ModelServer::start([Reply::text("2")]), &["--continue", "go"]).expect(0);
    assert_eq!(costs(&project)[1], json!([0.1, 0.1, null]));
}

#[test]
fn a_summary_counts_towards_its_turn() {
    let project = priced("free = { input = 0, output = 0 }");
    cost_of(&project, "openai", "free", using(900_000, 0, 0, 5));
    let server = ModelServer::with(|_| Reply::text("short"));
    project.run(&server, &["--context-window", "100000", "--continue", "go"]).expect(0);
    assert_eq!(logged(&project, "usage/recorded")[1]["purpose"], "summary");
    assert_eq!(costs(&project)[2], json!([0.1, 0.2, 0.2]));
}

#[test]
fn the_model_that_answered_is_the_one_priced() {
    let project =
        priced("dear = { input = 50000, output = 0 }\n[plugins.llm.config]\nfallbacks = ['dear']");
    let server = ModelServer::start([echo(), Reply::error(402, ""), Reply::text("done")]);
    project.run(&server, &["go"]).expect(0);
    assert_eq!(costs(&project), json!([[0.1, 0.1, 0.1], [0.5, 0.6, 0.6]]));
    assert_eq!(logged(&project, "usage/recorded")[1]["route"]["endpoint"], "fallbacks[0]");
}

#[test]
fn the_limit_stops_each_turn_before_its_next_request() {
    let (project, server) = (priced(""), ModelServer::with(|_| echo()));
    project.run(&server, &["--max-cost", "0.3", "go"]).expect(3).says(&["cost limit of $0.3"]);
    assert_eq!((server.requests().len(), logged(&project, "tool/result").len()), (3, 3));
    project.run(&server, &["--max-cost", "0.15", "--continue", "more"]).expect(3);
    project.run(&server, &["--max-cost", "0", "go"]).expect(3);
    assert_eq!(server.requests().len(), 5);
}

#[test]
fn the_limit_holds_when_no_usage_is_reported() {
    let call = json!({ "id": "a", "function": { "name": "system_info", "arguments": "{}" } });
    let chunks = [Reply::delta(json!({ "tool_calls": [call] })), Reply::finish("tool_calls")];
    let (project, server) = (priced(""), ModelServer::with(move |_| Reply::chunks(chunks.clone())));
    project.run(&server, &["--max-cost", "0.5", "go"]).expect(3).says(&["cost limit"]);
    assert!(logged(&project, "usage/recorded")[0]["estimated"]["input_tokens"].as_u64() > Some(0));
}

#[test]
fn a_limit_that_cannot_be_kept_is_a_usage_error() {
    let server = ModelServer::start([]);
    let with_fallback = priced("[plugins.llm.config]\nfallbacks = ['other']");
    for (project, name) in [(Project::new(), "openai/scripted"), (with_fallback, "openai/other")] {
        project.run(&server, &["--max-cost", "1", "go"]).expect(2).says(&[name, "input = "]);
        assert!(project.logs().is_empty() || logged(&project, "turn/start").is_empty());
    }
    for limit in ["--max-cost=-1", "--max-cost=NaN", "--max-cost=lots"] {
        priced("").run(&server, &[limit, "go"]).expect(2);
    }
    priced("m = { input = -1, output = 1 }").run(&server, &["go"]).expect(2).says(&["input"]);
    assert!(server.requests().is_empty());
}
