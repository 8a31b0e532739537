//! The names and schemas of the tools that sources find.

use std::collections::{BTreeMap, HashSet};
use std::time::Duration;

use harness_sdk::prelude::*;
use harness_seams::scope::TOOLS;
use harness_seams::tools::{Filter, Filters, Found, Offered, Sources, State, Status, Toolset};

use crate::support::*;

fn named(names: &[&str]) -> Vec<Found> {
    names.iter().map(|name| found(name, "")).collect()
}

#[tokio::test]
async fn a_tool_keeps_its_name_unless_it_clashes_or_is_illegal() {
    let bench = registry(json!({})).await;
    let cx = bench.cx();
    add_native(cx, "read_file");
    let long = "x".repeat(100);
    let own = ["search", "read_file", "tool_search", "a.b", "2fa", "天气", &long, "one", "one"];
    add_source(cx, "my files", &named(&own));
    add_source(cx, "web", &named(&["search", "my_files__one", "fetch"]));
    let snapshot = snapshot(cx).await;
    for (name, result) in [
        ("read_file", "native"),
        ("my_files__read_file", "my files/read_file got"),
        ("my_files__tool_search", "my files/tool_search got"),
        ("my_files__search", "my files/search got"),
        ("web__search", "web/search got"),
        ("a_b", "my files/a.b got"),
        ("_2fa", "my files/2fa got"),
        ("fetch", "web/fetch got"),
        ("web__fetch", "web/fetch got"),
        ("my_files__one", "my files/one got"),
        ("web__my_files__one", "web/my_files__one got"),
        ("search", "Did you mean `my_files__search` or `web__search`?"),
    ] {
        assert_has(&call(cx, &snapshot, name, json!({})).await.text, result);
    }
    assert_eq!(inline(&snapshot).len(), 12, "all but the second `one`");
    assert_has(&standing(cx, "a_b").await.notes[0], "`a.b`");
    assert_has(&standing(cx, "web__search").await.notes[0], "goes by its full name");
}

#[tokio::test]
async fn any_names_in_any_order_come_out_legal_distinct_and_the_same() {
    let pieces = ["a", "b", "_", "__", ".", "-", "1", "天", "气", " ", &"long".repeat(8)];
    for seed in 0..20 {
        let mut random = fastrand::Rng::with_seed(seed);
        let mut names = |most: usize| -> Vec<String> {
            let mut name = || {
                String::from_iter((0..random.usize(..4)).map(|_| random.choice(pieces).unwrap()))
            };
            let mut names = Vec::from_iter((0..most).map(|_| name()));
            names.sort();
            names.dedup();
            names
        };
        let tools = |names: Vec<String>| Vec::from_iter(names.iter().map(|name| found(name, "")));
        let mut sets = Vec::from_iter(names(4).into_iter().map(|it| (it, tools(names(8)))));
        let count: usize = sets.iter().map(|(_, tools)| tools.len()).sum();
        let mut first = None;
        for _ in 0..2 {
            random.shuffle(&mut sets);
            let bench = registry(json!({})).await;
            let cx = bench.cx();
            add_native(cx, "a");
            add_native(cx, "a__b");
            for (namespace, tools) in &mut sets {
                random.shuffle(tools);
                add_source(cx, namespace, tools);
            }
            let snapshot = snapshot(cx).await;
            let (mut taken, mut owners) = (HashSet::from(["a", "a__b"]), BTreeMap::new());
            let mut results = Vec::new();
            for Offered { name, full_name, .. } in &snapshot.tools[2..] {
                let result = call(cx, &snapshot, name, json!({})).await.text;
                for name in HashSet::from([name, full_name]) {
                    let is_legal = |it: char| it.is_ascii_alphanumeric() || "_-".contains(it);
                    assert!(name.len() <= 64 && name.chars().all(is_legal), "seed {seed}: {name}");
                    assert!(name.starts_with(|it: char| it.is_alphabetic() || it == '_'), "{name}");
                    assert!(taken.insert(name), "seed {seed}: {name} twice");
                    assert_eq!(call(cx, &snapshot, name, json!({})).await.text, result);
                    // A rule for `PREFIX__*` meets the tools of one origin.
                    if let Some((prefix, _)) = name.split_once("__") {
                        let origin = result.split_once('/').unwrap().0.to_owned();
                        assert_eq!(*owners.entry(prefix).or_insert(origin.clone()), origin);
                    }
                }
                results.push((name.clone(), full_name.clone(), result));
            }
            assert_eq!(results.len(), count, "seed {seed}");
            assert_eq!(*first.get_or_insert(results.clone()), results, "seed {seed}");
            bench.stop().await;
        }
    }
}

#[tokio::test]
async fn a_bad_source_or_tool_costs_only_itself_and_a_slow_source_is_waited_for() {
    let bench = registry(json!({"check_timeout_ms": 1})).await;
    let cx = bench.cx();
    let add = |source: Handler<(), Vec<Toolset>>| cx.contribute::<Sources>(&source).unwrap();
    add(cx.handler(async |_, ()| Err(Error::failed("on purpose"))));
    add(cx.handler(async |_, ()| panic!("on purpose")));
    add(cx.handler(async |cx: Context, ()| {
        cx.sleep(Duration::from_millis(30)).await;
        Ok(vec![toolset(&cx, "slow", &named(&["late"]))])
    }));
    let with_text = |namespace, text: String| {
        let mut set = toolset(cx, namespace, &[]);
        set.tools = text.into();
        set
    };
    let deep = format!("{}{}", "[".repeat(500), "]".repeat(500));
    let deep = format!(r#"{{"name": "deep", "description": "", "parameters": {deep}}}"#);
    let wordy = json!(found("wordy", &"é".repeat(100_000)));
    let off = json!(found("off", "").hidden("its server says so"));
    let mixed = with_text("mixed", format!("[{deep}, 7, {wordy}, {off}]"));
    add_sets(cx, vec![mixed, with_text("broken", "{".into())]);
    let snapshot = snapshot(cx).await;
    assert_eq!(inline(&snapshot), ["wordy", "late"]);
    assert!(snapshot.specs.len() < 5000);
}

#[tokio::test]
async fn arguments_are_refused_only_where_a_strangers_schema_surely_forbids_them() {
    let remote = |name: &str| json!({"$ref": format!("https://schemas.invalid/{name}")});
    let taking = |value: Value| json!({"type": "object", "properties": {"a": value}});
    let mut costly = taking(json!({"$ref": "#/$defs/0"}));
    for level in 0..30 {
        let next = json!({"$ref": format!("#/$defs/{}", level + 1)});
        costly["$defs"][level.to_string()] = json!({"allOf": [next, next]});
    }
    let mut unlisted = taking(json!({}));
    unlisted["required"] = json!(["b"]);
    let keyword = json!({"type": "object", "properties": {"not": {"type": "string"}}});
    let cases = [
        (json!({"type": "object"}), json!({"any": 1}), Status::Ok),
        (json!({"type": "object", "properties": {}}), json!({"any": 1}), Status::Ok),
        (taking(json!({"oneOf": [remote("x"), remote("y")]})), json!({"a": 1}), Status::Ok),
        (taking(json!({"not": remote("x")})), json!({"a": 1}), Status::Ok),
        (taking(json!({"type": "array"})), json!({"a": [1, {}]}), Status::Ok),
        (costly, json!({"a": 1}), Status::Ok),
        (unlisted, json!({"b": 1}), Status::Ok),
        (keyword.clone(), json!({"not": "x"}), Status::Ok),
        (keyword, json!({"not": []}), Status::Invalid),
        (taking(json!({})), json!({"b": 1}), Status::Invalid),
    ];
    for (schema, arguments, status) in cases {
        let bench = registry(json!({})).await;
        let mut tool = found("tool", "");
        tool.parameters = schema.clone();
        add_source(bench.cx(), "server", &[tool]);
        let output = call(bench.cx(), &snapshot(bench.cx()).await, "tool", arguments).await;
        assert_eq!(output.status, status, "{schema}: {}", output.text);
    }
}

#[tokio::test]
async fn config_and_grants_take_full_names_and_a_clash_lifts_no_restriction() {
    let config =
        json!({"disabled": ["a__one", "c__*", "shared", "echo"], "always_ask": ["a__two"]});
    let bench = registry(config).await;
    let cx = bench.cx();
    add_native(cx, "echo");
    add_source(cx, "a", &named(&["one", "two", "three", "shared", "echo"]));
    add_source(cx, "b", &[found("shared", ""), found("four", "").always_asks(true)]);
    add_source(cx, "c", &named(&["five"]));
    let all = snapshot(cx).await;
    assert_eq!(inline(&all), ["a__echo", "three", "two", "four"]);
    for name in ["two", "four"] {
        assert_has(&call(cx, &all, name, json!({})).await.text, "Denied: it needs approval");
        assert_has(&standing(cx, name).await.reason, "every call of this tool needs approval");
    }
    let narrow = cx.narrow(&Scope::default().grant(TOOLS, ["a__three"])).unwrap();
    let granted = snapshot(&narrow).await;
    assert_eq!(inline(&granted), ["three"]);
    assert_eq!(call(&narrow, &granted, "three", json!({})).await.status, Status::Ok);
}

#[tokio::test]
async fn a_filter_that_hangs_on_one_tool_hides_only_that_one() {
    let bench = registry(json!({"check_timeout_ms": 500})).await;
    let cx = bench.cx();
    add_source(cx, "server", &Vec::from_iter((0..40).map(|at| found(&format!("t{at}"), ""))));
    let hide = cx.handler(async |_, tool: Offered| match tool.full_name.as_str() {
        "server__t0" => std::future::pending().await,
        _ => Ok(None),
    });
    cx.contribute::<Filters>(&Filter::new("slow", hide)).unwrap();
    assert_eq!(snapshot(cx).await.tools.len(), 39);
    assert_eq!(standing(cx, "t0").await.state, State::Registered);
}
