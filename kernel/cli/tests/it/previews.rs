//! What people see of the file tools' work: a diff before they approve it, and a summary after.

use harness_testkit::ModelServer;
use serde_json::{Value, json};

use crate::plan::{converse, lines, results, script, write};
use crate::support::{Project, assert_has};

fn details(project: &Project, key: &str) -> Vec<Value> {
    let results = project.events().into_iter().filter(|event| event["type"] == "tool/result");
    results.map(|event| event["data"]["details"][key].clone()).collect()
}

#[test]
fn the_person_sees_the_diff_and_the_model_and_the_log_do_not() {
    let project = Project::new();
    project.write("../outside", "UNREAD\n");
    let long = format!("{} THE END\n", "x".repeat(600));
    let calls = [("delete_file", json!({"path": "../outside"})), write("../new", &long)];
    let server = ModelServer::start(script(calls));
    let mut terminal = converse(&project, &server, &[]);
    terminal.press("go\n");
    terminal.wait_for("UNREAD");
    terminal.press("n\n");
    terminal.wait_for("THE END");
    terminal.press("y\n");
    terminal.wait_for("done");
    terminal.press("/quit\n");
    terminal.finish(0);
    assert!(project.path("../outside").exists() && project.path("../new").exists());
    assert!(!std::fs::read_to_string(&project.logs()[0]).unwrap().contains("UNREAD"));
}

#[test]
fn each_result_has_a_summary_and_each_change_a_diff() {
    let project = Project::new();
    let text: String = (1..=20).map(|number| format!("line {number}\n")).collect();
    let path = json!({"path": "a"});
    project.call_tools([
        write("a", &text),
        ("edit_file", json!({"path": "a", "old_text": "line 10", "new_text": "ten\nTEN"})),
        ("read_file", path.clone()),
        ("grep", json!({"pattern": "line 2", "context": 1})),
        ("glob", json!({"pattern": "*"})),
        ("list_dir", json!({})),
        ("delete_file", path),
    ]);
    let expected =
        ["+20 -0", "+2 -1", "21 lines", "2 matches in 1 file", "1 file", "1 entry", "+0 -21"];
    assert_eq!(details(&project, "summary"), expected);
    let diffs = details(&project, "diff");
    for (at, start) in [
        (0, "--- /dev/null\n+++ a\n@@ -0,0 +1,20 @@\n+line 1\n"),
        (1, "--- a\n+++ a\n@@ -7,7 +7,8 @@\n line 7\n"),
        (6, "--- a\n+++ /dev/null\n@@ -1,21 +0,0 @@\n-line 1\n"),
    ] {
        assert!(diffs[at].as_str().unwrap().starts_with(start), "{}", diffs[at]);
    }
}

#[test]
fn a_logged_diff_holds_no_piece_of_a_secret() {
    let project = Project::new();
    let mut random = fastrand::Rng::with_seed(7);
    let mut noise = |length| String::from_iter((0..length).map(|_| random.alphanumeric()));
    let (body, token) = ([(); 8].map(|()| noise(64)), noise(36));
    let [begin, end] = ["BEGIN", "END"].map(|word| format!("-----{word} PRIVATE KEY-----"));
    let cut_line = format!("{} ghp_{token}", ".".repeat(480));
    project.write("a", format!("{begin}\n{}\n{end}\nold\n{cut_line}\n", body.join("\n")));
    project.call_tools([
        ("read_file", json!({"path": "a"})),
        ("edit_file", json!({"path": "a", "old_text": "\nold", "new_text": "\nnew"})),
        ("delete_file", json!({"path": "a"})),
    ]);
    assert_eq!(details(&project, "summary")[1], "+1 -1");
    let log = std::fs::read_to_string(&project.logs()[0]).unwrap();
    assert!(body.iter().chain([&token]).all(|secret| !log.contains(&secret[..10])), "{log}");
}

#[test]
fn a_read_that_was_rewound_does_not_count() {
    let project = Project::new();
    project.write("a", "old");
    let calls = script([("read_file", json!({"path": "a"}))]).chain(script([write("a", "new")]));
    let server = ModelServer::start(script([]).chain(calls));
    lines(&project, &server, &[], "hello\nread it\n/rewind 2 conversation\nchange it\n");
    assert_has(&server.requests().pop().unwrap().results()[0], &["have not read it"]);
    assert_has(&results(&project, &["--continue"], [write("a", "new")])[0], &["have not read it"]);
}
