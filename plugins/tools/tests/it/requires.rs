//! Disabling along `requires`, on random graphs.

use std::collections::{BTreeMap, BTreeSet};

use harness_sdk::prelude::*;
use harness_seams::message::ToolCall;
use harness_seams::scope::TOOLS;
use harness_seams::tools::{Catalog, Effect, Output, State, Status, ToolEntry, ToolSpec, Tools};
use harness_testkit::Bench;

use crate::support;

#[derive(Clone, Debug)]
struct Node {
    name: String,
    requires: Vec<String>,
    hides_itself: bool,
}

/// A registry with these tools, added in this order.
async fn registry(nodes: Vec<Node>) -> Bench {
    let bench = support::registry(json!({})).await;
    let cx = bench.cx();
    for Node { name, requires, hides_itself } in nodes {
        let run = cx.handler(async |_, _| Ok(Output::new("ran")));
        let hide = cx.handler(async |_, ()| Ok(Some("off".into())));
        let entry = ToolEntry::new(ToolSpec::new(name, "", json!({})), run);
        let entry = entry.effect(Effect::Read).requires(requires);
        cx.contribute::<Catalog>(&entry.hide(hides_itself.then_some(hide))).unwrap();
    }
    bench
}

/// By another method than the registry's: all that the tool can reach must be there, and shown.
fn is_visible(nodes: &[Node], granted: &[String], name: &str) -> bool {
    let (mut seen, mut next) = (BTreeSet::new(), vec![name]);
    while let Some(name) = next.pop() {
        match nodes.iter().find(|node| node.name == name) {
            Some(node) if !node.hides_itself && granted.contains(&node.name) => {
                if seen.insert(name) {
                    next.extend(node.requires.iter().map(String::as_str));
                }
            }
            _ => return false,
        }
    }
    true
}

#[tokio::test]
async fn any_order_gives_the_same_tools_for_the_same_reasons() {
    let (mut shown, mut lost) = (0, 0);
    for seed in 0..100 {
        let mut random = fastrand::Rng::with_seed(seed);
        let count = random.usize(1..12);
        // One name more than there are tools, so that some requirements are absent.
        let mut nodes: Vec<Node> = (0..count)
            .map(|at| Node {
                name: format!("t{at}"),
                requires: (0..random.usize(0..3))
                    .map(|_| format!("t{}", random.usize(0..=count)))
                    .collect(),
                hides_itself: random.u8(0..10) == 0,
            })
            .collect();
        let names = nodes.iter().map(|node| node.name.clone());
        let granted: Vec<String> = names.filter(|_| random.u8(0..10) > 0).collect();
        let mut first = None;
        for _ in 0..3 {
            random.shuffle(&mut nodes);
            let bench = registry(nodes.clone()).await;
            let cx = bench.cx().narrow(&Scope::default().grant(TOOLS, &granted)).unwrap();
            let snapshot = cx.service::<Tools>().snapshot(()).await.unwrap();
            let mut reasons = BTreeMap::new();
            for tool in cx.service::<Tools>().survey(()).await.unwrap() {
                let call = ToolCall::new("call", &tool.name, "{}");
                let seen = [
                    snapshot.tools.iter().any(|offered| offered.name == tool.name),
                    snapshot.execute.call(&cx, &call).await.unwrap().status == Status::Ok,
                    tool.state != State::Registered,
                ];
                let expected = is_visible(&nodes, &granted, &tool.name);
                assert_eq!(seen, [expected; 3], "seed {seed}: {} of {nodes:?}", tool.name);
                shown += usize::from(expected && !tool.requires.is_empty());
                lost += usize::from(tool.reason.ends_with("which is hidden"));
                reasons.insert(tool.name, tool.reason);
            }
            assert_eq!(first.get_or_insert_with(|| reasons.clone()), &reasons, "seed {seed}");
            bench.stop().await;
        }
    }
    assert!(shown > 100 && lost > 100, "the graphs are too plain: {shown}, {lost}");
}

#[tokio::test]
async fn a_snapshot_keeps_its_tools_but_cannot_widen_a_scope() {
    let node = Node { name: "first".into(), requires: Vec::new(), hides_itself: false };
    let bench = registry(vec![node]).await;
    let cx = bench.cx();
    let snapshot = cx.service::<Tools>().snapshot(()).await.unwrap();
    let run = cx.handler(async |_, _| Ok(Output::new("ran")));
    let late = ToolEntry::new(ToolSpec::new("late", "", json!({})), run).effect(Effect::Read);
    cx.contribute::<Catalog>(&late).unwrap();
    assert_eq!(cx.service::<Tools>().snapshot(()).await.unwrap().tools.len(), 2);

    let status = async |cx: &Context, name| {
        snapshot.execute.call(cx, &ToolCall::new("call", name, "{}")).await.unwrap().status
    };
    assert_eq!(status(cx, "late").await, Status::Invalid);
    assert_eq!(status(cx, "first").await, Status::Ok);
    let narrower = cx.narrow(&Scope::default().grant(TOOLS, ["late"])).unwrap();
    assert_eq!(status(&narrower, "first").await, Status::Denied);
}
