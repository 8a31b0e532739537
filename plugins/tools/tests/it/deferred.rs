//! Which tools leave the request, and how they are reached then.

use harness_sdk::prelude::*;
use harness_seams::message::ToolCall;
use harness_seams::scope::TOOLS;
use harness_seams::tools::{AlwaysAsked, Found, Offered, State, Status};

use crate::support::*;

const THREE: [&str; 3] = ["tool_search", "tool_inspect", "tool_invoke"];

fn many(range: std::ops::Range<usize>) -> Vec<Found> {
    range.map(|at| found(&format!("job_{at}"), &format!("Does the job numbered {at}."))).collect()
}

#[tokio::test]
async fn auto_tools_leave_only_once_that_pays() {
    let mut deferred = Vec::new();
    for count in [1, 20, 60, 90, 300] {
        let bench = registry(json!({})).await;
        add_source(bench.cx(), "server", &many(0..count));
        let snapshot = snapshot(bench.cx()).await;
        let is_deferred = inline(&snapshot) == THREE;
        assert!(is_deferred || inline(&snapshot).len() == count && snapshot.guide.is_empty());
        let standing = standing(bench.cx(), "job_0").await;
        assert_eq!(standing.deferred, is_deferred);
        assert_has(&standing.notes[0], "tokens a request");
        deferred.push(is_deferred);
    }
    assert_eq!(deferred, [false, false, false, true, true]);
}

#[tokio::test]
async fn the_guide_is_bounded_whatever_the_servers_say() {
    for servers in [1, 10, 50, 500] {
        let bench = registry(json!({})).await;
        let each = 1000 / servers;
        let sets = (0..servers).map(|at| {
            toolset(bench.cx(), &format!("server-{at}"), &many(at * each..(at + 1) * each))
                .summary("Says \"much\"\n\x1b\\ 很多 ".repeat(100))
        });
        add_sets(bench.cx(), sets.collect());
        let snapshot = snapshot(bench.cx()).await;
        assert!(json!(snapshot.guide).to_string().len() + snapshot.specs.len() < 1700);
        assert!(!snapshot.guide.contains('\x1b'));
        let lines = Vec::from_iter(snapshot.guide.lines().skip(1));
        match servers {
            500 => assert!(lines.last().unwrap().ends_with(" more")),
            _ => assert_eq!(lines.len(), servers),
        }
    }
}

#[tokio::test]
async fn the_most_exact_key_of_the_config_sets_a_tools_deferral() {
    let keys = json!({"*": "always", "a": "never", "a__job_1": "always", "b__*": "never", "kept": "never"});
    let bench = registry(json!({"deferral": keys})).await;
    let cx = bench.cx();
    add_native(cx, "kept");
    add_native(cx, "rare");
    add_source(cx, "a", &many(0..2));
    add_source(cx, "b", &many(2..3));
    let snapshot = snapshot(cx).await;
    assert_eq!(inline(&snapshot), [&["kept", "job_0", "job_2"][..], &THREE].concat());
    assert_eq!(call(cx, &snapshot, "tool_invoke", json!({"name": "rare"})).await.text, "native");

    let bench = registry(json!({"deferral": keys, "disabled": ["tool_search"]})).await;
    add_native(bench.cx(), "rare");
    let snapshot = crate::support::snapshot(bench.cx()).await;
    assert_eq!(inline(&snapshot), ["rare"], "it could not be found");
    let invoked = call(bench.cx(), &snapshot, "tool_invoke", json!({"name": "rare"})).await;
    assert_eq!(invoked.status, Status::Denied);
}

#[tokio::test]
async fn tool_invoke_stands_for_the_tool_that_it_names() {
    let bench = registry(json!({"deferral": {"server": "always"}})).await;
    let cx = bench.cx();
    add_native(cx, "echo");
    add_source(cx, "server", &many(0..2));
    let snapshot = snapshot(cx).await;
    let job = |arguments: Value| json!({"name": "job_1", "arguments": arguments});
    let schema = r#"Parameters: {"type":"object","properties":{"text""#;
    for (arguments, meant, result) in [
        (job(json!({"text": "a"})), "job_1", r#"server/job_1 got {"text":"a"}"#),
        (job(json!(r#"{"text": "a"}"#)), "job_1", r#"server/job_1 got {"text":"a"}"#),
        (job(json!(null)), "job_1", "got {}"),
        (job(json!("")), "job_1", "got {}"),
        (json!({"name": "server__job_1"}), "job_1", "got {}"),
        (json!({"name": "echo"}), "echo", "native"),
        (job(json!({"txet": "a"})), "job_1", schema),
        (job(json!("{")), "job_1", schema),
        (job(json!([1])), "job_1", "not a valid JSON object"),
        (json!({"name": "job_1", "text": "a"}), "tool_invoke", "do not fit `tool_invoke`"),
        (json!({}), "tool_invoke", "do not fit `tool_invoke`"),
        (json!({"name": "jbo_1"}), "tool_invoke", "Did you mean `job_1`?"),
        (json!({"name": "quite_other"}), "tool_invoke", "find one with `tool_search`"),
        (json!({"name": "tool_invoke", "arguments": job(json!({}))}), "tool_invoke", "itself"),
    ] {
        let written = ToolCall::new("id", "tool_invoke", arguments.to_string());
        let resolved = snapshot.resolve.as_ref().unwrap().call(cx, &written).await.unwrap();
        assert_eq!((resolved.id.as_str(), resolved.name.as_str()), ("id", meant));
        for call in [written, resolved] {
            assert_has(&snapshot.execute.call(cx, &call).await.unwrap().text, result);
        }
    }
}

#[tokio::test]
async fn a_tool_that_always_asks_stays_and_is_not_invoked() {
    let bench = registry(json!({"deferral": {"server": "always"}, "always_ask": ["job_0"]})).await;
    let cx = bench.cx();
    add_native(cx, "echo");
    let policy = cx.handler(async |_, _: Vec<Offered>| Ok(vec!["job_1".into(), "echo".into()]));
    cx.contribute::<AlwaysAsked>(&policy).unwrap();
    add_source(cx, "server", &many(0..3));
    let tools = snapshot(cx).await;
    assert_eq!(inline(&tools), [&["echo", "job_0", "job_1"][..], &THREE].concat());
    for name in ["echo", "job_0", "server__job_1"] {
        let refused = call(cx, &tools, "tool_invoke", json!({"name": name})).await;
        assert_has(&refused.text, "Call it directly");
    }
    cx.contribute::<AlwaysAsked>(&cx.handler(async |_, _| Err(Error::failed("broken")))).unwrap();
    assert_eq!(inline(&snapshot(cx).await), ["echo", "job_0", "job_1", "job_2"]);
}

#[tokio::test]
async fn what_is_hidden_or_not_granted_cannot_be_found_inspected_or_invoked() {
    let bench =
        registry(json!({"deferral": {"server": "always"}, "disabled": ["job_zebra"]})).await;
    let cx = bench.cx();
    add_source(cx, "server", &["job_zebra", "job_yak", "job_ox"].map(|name| found(name, "")));
    let narrow = cx.narrow(&Scope::default().grant(TOOLS, ["job_ox"])).unwrap();
    let (wide, own) = (snapshot(cx).await, snapshot(&narrow).await);
    assert!(wide.guide.contains("yak") && !wide.guide.contains("zebra"));
    assert!(!own.guide.contains("yak"));
    for tools in [wide, own] {
        let search =
            async |query| call(&narrow, &tools, "tool_search", json!({"query": query})).await;
        assert_has(&search("job").await.text, "job_ox");
        for name in ["job_zebra", "job_yak"] {
            for query in [name, "job", "nothing"] {
                assert!(!search(query).await.text.contains(&name[4..]), "{query}");
            }
            let inspected = call(&narrow, &tools, "tool_inspect", json!({"name": name})).await;
            assert_has(&inspected.text, "There is no tool");
            let bad = json!({"name": name, "arguments": {"wrong": 1}});
            assert_eq!(call(&narrow, &tools, "tool_invoke", bad).await.status, Status::Denied);
        }
    }
}

#[tokio::test]
async fn a_deferred_tool_whose_schema_cannot_be_mended_is_left_out_too() {
    let bench = registry(json!({"deferral": {"*": "always"}})).await;
    let cx = bench.cx();
    let mut tools = many(0..2);
    tools[1].parameters = json!({"type": "string"});
    add_source(cx, "server", &tools);
    let tools = snapshot(cx).await;
    let hits = call(cx, &tools, "tool_search", json!({"query": "job_1"})).await;
    assert_eq!(hits.details["tools"], json!(["job_0"]));
    for (tool, status) in [("tool_inspect", Status::Invalid), ("tool_invoke", Status::Denied)] {
        assert_eq!(call(cx, &tools, tool, json!({"name": "job_1"})).await.status, status);
    }
    let standing = standing(cx, "job_1").await;
    assert_eq!((standing.state, standing.deferred), (State::Registered, false));
}

#[tokio::test]
async fn the_words_of_the_guide_find_the_tools() {
    let bench = registry(json!({"deferral": {"*": "always"}})).await;
    let cx = bench.cx();
    add_sets(
        cx,
        vec![toolset(cx, "高德地图", &[found("planRoutes", "")]).summary("Maps of China.")],
    );
    let tools = snapshot(cx).await;
    assert_eq!(tools.guide.lines().nth(1), Some("高德地图: Maps of China. (plan, routes)"));
    for query in ["高德地图", "map", "routes"] {
        let hits = call(cx, &tools, "tool_search", json!({"query": query})).await;
        assert_has(&hits.text, "planRoutes (from 高德地图)");
    }
}
