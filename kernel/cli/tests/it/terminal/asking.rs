//! Approvals and questions.

use harness_testkit::{ModelServer, Reply};
use serde_json::json;

use super::held_command;
use crate::screen::{DOWN, ESC, Screen, UP};
use crate::support::{Project, assert_has};

fn remove(name: &str) -> Reply {
    Reply::call("bash", json!({ "command": format!("rm {name}") }))
}

#[test]
fn an_approval_shows_the_command_and_the_rule_and_rings() {
    let project = Project::new();
    for name in ["a", "b", "c"] {
        project.write(name, "");
    }
    let replies = [remove("a"), remove("b"), remove("c"), remove("c"), Reply::text("Over.")];
    let server = ModelServer::start(replies);
    let mut screen = Screen::open(&project, &server, &[]);
    screen.say("clean");
    screen.wait_for("│ rm a");
    assert_has(
        &screen.text(),
        &["bash needs approval", "rule: bash(rm a)", "y  Yes, once", "a  Always"],
    );
    assert!(screen.raw().contains('\x07') && project.path("a").exists());
    screen.press("y\r");

    screen.wait_for("│ rm b");
    screen.press("you must not\r");
    screen.wait_for("│ rm c");
    screen.press(&format!("{DOWN}{DOWN}{DOWN}\r"));
    let text = screen.settle_after("Over.");
    assert_has(&text, &["✓ bash rm a · approved", "✗ bash rm b · denied", "allowed from now on"]);
    assert!(!text.contains("Allow?"), "{text}");
    screen.quit();
    assert_eq!(["a", "b", "c"].map(|name| project.path(name).exists()), [false, true, false]);
    assert_has(&server.requests()[2].results()[1], &["you must not"]);
    assert_has(&project.run_alone(&["rules", "list"]).stdout, &["bash(rm c)"]);
}

#[test]
fn a_tall_diff_is_shown_whole_and_esc_refuses_it() {
    let project = Project::new();
    let (path, content) =
        (project.root.join("outside"), String::from_iter((1..=60).map(|n| format!("row {n};\n"))));
    let server = ModelServer::start([Reply::call(
        "write_file",
        json!({ "path": path, "content": content }),
    )]);
    let mut screen = Screen::open(&project, &server, &[]);
    screen.press("\x1b[I");
    screen.say("write");
    screen.wait_for("Allow the write_file call above?");
    let text = screen.text();
    assert!((1..=60).all(|n| text.matches(&format!("+ row {n};")).count() == 1), "{text}");
    assert!(!screen.raw().contains('\x07'), "it rang, though it has the focus");
    screen.press(ESC);
    screen.settle_after("Interrupted");
    screen.quit();
    assert!(!path.exists());
}

#[test]
fn an_approval_leaves_a_draft_alone_and_a_stray_enter_answers_nothing() {
    let project = Project::linked();
    project.write("a", "");
    let server = ModelServer::start([held_command(), remove("a"), Reply::text("Over.")]);
    let mut screen = Screen::open(&project, &server, &[]);
    screen.say("clean");
    screen.wait_for("│ waiting");
    screen.write("half a thou");
    project.write("go", "");
    screen.wait_for("│ rm a");
    screen.press(&format!("\x1b[13u\x1b[13u{UP}"));
    screen.wait_for("❯ n  No");
    screen.press("\r");
    screen.wait_for("Over.");
    screen.wait_until("the draft", |screen| screen.cursor_row() == "› half a thou");
    screen.press("\x03");
    screen.quit();
    assert!(project.path("a").exists());
}
