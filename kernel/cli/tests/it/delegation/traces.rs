//! `harness trace`.

use harness_testkit::{ModelServer, Reply};
use rustix::process::Signal;
use serde_json::{Value, json};

use super::cast::{FREELY, PRICES, bash, cast, delegate, text};
use crate::support::{CommandExt, Project, assert_has};

/// A turn with a request, a reflection, an approval and a child. Every body has the word "private".
pub fn eventful() -> ModelServer {
    let search = Reply::call("grep", json!({ "pattern": "private" }));
    cast([
        (
            "Top",
            vec![
                search.usage(1000, 1),
                delegate("Sub private", json!({})).usage(1000, 1),
                text("private").usage(1000, 1),
            ],
        ),
        ("Sub", vec![bash("touch private").usage(2000, 2), text("private").usage(2000, 2)]),
    ])
}

pub const EVENTFUL: [&str; 3] = ["--sandbox", "off", "Top private"];

fn outline(node: &Value) -> String {
    let children = Vec::from_iter(node["children"].as_array().unwrap().iter().map(outline));
    let own = format!("{} {}", node["kind"].as_str().unwrap(), node["name"].as_str().unwrap());
    if children.is_empty() { own } else { format!("{}[{}]", own.trim_end(), children.join(", ")) }
}

#[test]
fn the_tree_has_every_kind_of_span_and_bodies_only_on_request() {
    let project = Project::new();
    project.configure(PRICES);
    project.run(&eventful(), &EVENTFUL).expect(0);
    let (id, trace) = (project.id(), project.trace(&[]));
    assert_eq!(
        outline(&trace),
        "session[turn 1[request scripted, tool grep, reflection empty, request scripted, \
         tool subagent[child general[turn 1[request scripted, tool bash[approval bash], request scripted]]], \
         request scripted]]"
    );
    assert_eq!(
        (&trace["cost"], &trace["requests"], &trace["usage"]["output_tokens"]),
        (&json!(7.0), &json!(5), &json!(7))
    );
    let child = &trace["children"][0]["children"][4]["children"][0];
    assert_eq!(project.trace(&[child["trace_id"].as_str().unwrap()])["parent_trace_id"], id);

    let drawn = project.run_alone(&["trace", &id]).expect(0).stdout;
    assert_has(
        &drawn,
        &["└─ turn 1", "child general", "approval bash (denied)", "4000 tokens in, 4 out  $4.0000"],
    );
    assert!(!drawn.contains("private") && !trace.to_string().contains("private"));
    assert_has(
        &project.run_alone(&["trace", &id, "--content"]).expect(0).stdout,
        &["in: Top private", "touch private"],
    );
    project.run_alone(&["trace", "nothing"]).expect(2).says(&["no session `nothing`"]);
}

#[test]
fn a_workflow_is_traced_and_so_are_a_crash_and_each_task_of_a_child() {
    let project = Project::linked();
    project.write("w.yaml", "steps:\n- { id: each, for_each: [a], shell: 'true' }\n- { id: ask, agent: Work, schema: { type: array } }");
    let server = cast([("Work", vec![text("no"), Reply::hang()])]);
    let mut running =
        project.harness(&server).args(FREELY).args(["workflow", "run", "w.yaml"]).start();
    server.wait_for(2);
    running.signal(Signal::KILL);
    running.wait();
    let trace = project.trace(&[]);
    assert_eq!(
        outline(&trace),
        "session[workflow w.yaml[step each[step each[0][tool bash]], \
         step ask[child general[turn 1[request scripted]], child general[turn 2]]]]"
    );
    assert_eq!(trace["status"], "unfinished");
}
