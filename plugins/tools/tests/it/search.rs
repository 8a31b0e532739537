//! What `tool_search` finds. The tools and the queries were written and labelled by a model.

use harness_sdk::prelude::*;
use harness_seams::tools::{Found, Snapshot};
use harness_testkit::Bench;

use crate::support::*;

/// Under each `[server]`, a line is `name(parameters): description`.
const TOOLS: &str = include_str!("search/tools.txt");
/// A line is `query => the right tools`.
const QUERIES: &str = include_str!("search/queries.txt");

async fn catalog() -> (Bench, Snapshot) {
    let bench = registry(json!({"deferral": {"*": "always"}})).await;
    for section in TOOLS.split("\n\n") {
        let (heading, lines) = section.split_once('\n').unwrap();
        let tools = Vec::from_iter(lines.lines().map(tool));
        add_source(bench.cx(), heading.trim_matches(['[', ']']), &tools);
    }
    let snapshot = snapshot(bench.cx()).await;
    (bench, snapshot)
}

fn tool(line: &str) -> Found {
    let (name, rest) = line.split_once('(').unwrap();
    let (keys, description) = rest.split_once("): ").unwrap();
    let mut tool = found(name, description);
    let keys = keys.split_whitespace().map(|key| (key, json!({"type": "string"})));
    tool.parameters["properties"] = keys.collect();
    tool
}

async fn hits(bench: &Bench, tools: &Snapshot, query: &str) -> Vec<String> {
    let output = call(bench.cx(), tools, "tool_search", json!({"query": query})).await;
    Vec::deserialize(&output.details["tools"]).unwrap()
}

#[tokio::test]
async fn the_right_tool_is_nearly_always_among_the_first_three() {
    let (bench, tools) = catalog().await;
    let mut ranks = Vec::new();
    for (query, right) in QUERIES.lines().map(|line| line.split_once(" => ").unwrap()) {
        let right = Vec::from_iter(right.split(' '));
        assert!(right.iter().all(|name| tools.tools.iter().any(|it| it.name == *name)), "{query}");
        let hits = hits(&bench, &tools, query).await;
        let rank = hits.iter().position(|hit| right.contains(&hit.as_str()));
        if rank != Some(0) {
            println!("{query}: wanted {right:?}, got {hits:?}");
        }
        ranks.push(rank.unwrap_or(usize::MAX));
    }
    let [first, three, six] = [1, 3, 6].map(|top| ranks.iter().filter(|&&it| it < top).count());
    let (queries, count) = (ranks.len(), tools.tools.len() - 3);
    println!("{count} tools, {queries} queries: first {first}, top three {three}, top six {six}");
    assert!(first * 100 >= queries * 75 && three * 100 >= queries * 85);
}

#[tokio::test]
async fn a_query_may_take_any_form() {
    let (bench, tools) = catalog().await;
    for (query, first) in [
        ("get_issue", "get_issue"),
        ("`github__get_issue`, please", "get_issue"),
        ("GetIssue", "get_issue"),
        ("API-post-page", "API-post-page"),
        ("transition jira issues", "transitionJiraIssue"),
        ("list branch", "list_branches"),
        ("searching repos", "search_repositories"),
        ("snoozeMinutes", "set_reminder"),
        ("明天北京的天气怎么样", "maps_weather"),
        ("雨", "maps_weather"),
        ("請求書を作りたい", "create_bill"),
        ("송금", "transfer_money"),
    ] {
        assert_eq!(hits(&bench, &tools, query).await[0], first, "{query}");
    }
    let search =
        async |query: &str| call(bench.cx(), &tools, "tool_search", json!({"query": query})).await;
    let found = search("github").await.text;
    assert_eq!(found.matches("\nParameters: {").count(), 3, "{found}");
    assert_has(&found, "Also: ");
    for query in ["xylophone", "", "?!", &"龘".repeat(100_000)] {
        let hint = search(query).await.text;
        assert!(hint.starts_with("No tool matches.") && hint.contains("\nslack: "), "{hint}");
    }
}
