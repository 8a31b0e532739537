//! The agent's todo list.

use harness_testkit::{ModelServer, Reply};
use serde_json::{Value, json};

use crate::plan::{lines, replay, results};
use crate::support::{Project, assert_has};

fn todo(items: &[(&str, &str)]) -> (&'static str, Value) {
    let items = items.iter().map(|(text, status)| json!({ "text": text, "status": status }));
    ("todo", json!({ "items": Vec::from_iter(items) }))
}

#[test]
fn the_list_is_logged_and_a_bad_one_leaves_it_alone() {
    let project = Project::new();
    let good = todo(&[("read\n\u{1b} it", "completed"), ("mend it", "in_progress")]);
    let calls =
        [good, todo(&[(" ", "pending")]), todo(&[("x", "pending"); 51]), todo(&[("x", "soon")])];
    let told = results(&project, &[], calls);
    assert_eq!(told[0], "Todo list: 1 of 2 done.");
    told[1..3].iter().for_each(|told| assert_has(told, &["The list is unchanged"]));
    assert_has(&told[3], &["in_progress"]);
    let shown = lines(&project, &ModelServer::start([]), &["--continue"], "/todos\n").stdout;
    assert_has(&shown, &["[x] read it\n[>] mend it"]);
}

#[test]
fn the_list_and_plan_mode_outlast_a_compaction() {
    let project = Project::new().uninspected();
    let mut steps = 0..;
    let server = ModelServer::with(move |request| {
        if request.body.get("tools").is_none() {
            return Reply::text("THE SUMMARY");
        }
        match steps.next().unwrap() {
            0 => Reply::call("todo", todo(&[("mend it", "pending")]).1),
            1..30 => Reply::call("echo", json!({ "text": "x ".repeat(1000) })),
            _ => Reply::text("done"),
        }
    });
    project.run(&server, &["--plan", "--context-window", "12000", "go"]).expect(0);
    let said = server.requests().pop().unwrap().contents("user").join("\n");
    let after = said.split_once("THE SUMMARY").unwrap().1;
    assert_has(after, &["[ ] mend it", "Plan mode is on"]);
    replay(&project);
}
