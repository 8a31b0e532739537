//! What other plugins bring to the screen.

use harness_testkit::{ModelServer, Reply};
use serde_json::json;

use super::held_command;
use crate::screen::{DOWN, ESC, Screen};
use crate::support::{Project, assert_has};

#[test]
fn rewind_previews_and_then_takes_back_files_and_conversation() {
    let project = Project::new();
    project.write("a.txt", "old\n");
    let sed = Reply::call("bash", json!({ "command": "sed -i s/old/new/ a.txt" }));
    let server = ModelServer::start([
        Reply::text("Hello."),
        sed,
        Reply::text("Changed."),
        Reply::text("Again."),
    ]);
    let mut screen = Screen::open(&project, &server, &["--approval", "allow"]);
    screen.say("hi");
    screen.settle_after("Hello.");
    screen.say("change it");
    screen.settle_after("Changed.");
    screen.say("/rewind last");
    screen.wait_for("❯ 1. ");
    screen.press("\r");
    screen.wait_for("+ old");
    assert_has(&screen.text(), &["a.txt", "- new"]);
    assert_eq!(project.read("a.txt"), b"new\n");
    screen.press("\r");
    screen.wait_for("The conversation now ends with this ──\n\n› hi\n\nHello.");
    screen.wait_until("the prompt", |screen| screen.cursor_row() == "› change it");
    assert_eq!(project.read("a.txt"), b"old\n");
    screen.press(" gently\r");
    screen.settle_after("Again.");
    screen.quit();
    assert_eq!(server.requests()[3].contents("user"), ["hi", "change it gently"]);
}

#[test]
fn the_todo_list_is_in_view_while_it_has_open_items() {
    let list = |second| {
        let items = [("Read it", "completed"), ("Fix it", second)];
        let items = items.map(|(text, status)| json!({ "text": text, "status": status }));
        Reply::call("todo", json!({ "items": items }))
    };
    let project = Project::linked();
    let server = ModelServer::start([
        list("in_progress"),
        held_command(),
        list("completed"),
        Reply::text("Over."),
    ]);
    let mut screen = Screen::open(&project, &server, &[]);
    screen.say("work");
    screen.wait_for("  ✓ Read it\n  ▸ Fix it");
    project.write("go", "");
    screen.settle_after("Over.");
    screen.wait_until("no list", |screen| !screen.text().contains("Fix it"));
    screen.quit();
}

#[test]
fn the_agent_asks_and_esc_cancels_its_turn() {
    let ask = || {
        Reply::call(
            "ask_user",
            json!({ "question": "Which store?", "choices": ["SQLite", "Files"] }),
        )
    };
    let (project, server) = (Project::linked(), ModelServer::start([ask(), ask(), ask()]));
    let mut screen = Screen::open(&project, &server, &[]);
    screen.say("build it");
    for (number, keys) in [&format!("{DOWN}\r"), "1st my own\r", ESC].into_iter().enumerate() {
        screen.wait_until("the question", |screen| {
            screen.text().matches("✓ ask_user").count() == number
                && screen.text().contains("SQLite")
        });
        screen.press(keys);
    }
    assert_has(
        &screen.settle_after("Interrupted"),
        &["Which store? · Files", "Which store? · 1st my own"],
    );
    screen.quit();
    let results = server.requests()[2].results();
    assert!(results[0].contains("Files") && results[1].contains("1st my own"), "{results:?}");
}

#[test]
fn a_long_question_is_shown_to_its_end() {
    let question = "Some background.\n".repeat(30) + "May I drop the table?";
    let ask = Reply::call("ask_user", json!({ "question": question, "choices": ["Yes", "No"] }));
    let (project, server) = (Project::linked(), ModelServer::start([ask]));
    let mut screen = Screen::open(&project, &server, &[]);
    screen.say("tidy");
    screen.wait_for("1. Yes");
    assert_has(&screen.text(), &[&question]);
    screen.press(ESC);
    screen.settle_after("Interrupted");
    screen.quit();
}

#[test]
fn shift_tab_plans_and_an_approved_plan_goes_on() {
    let write = || Reply::call("write_file", json!({ "path": "a", "content": "x" }));
    let plan = Reply::call("present_plan", json!({ "plan": "1. Write **a**" }));
    let (project, server) =
        (Project::linked(), ModelServer::start([write(), plan, write(), Reply::text("Over.")]));
    let mut screen = Screen::open(&project, &server, &[]);
    screen.press("\x1b[Z");
    screen.wait_for("plan mode · scripted");
    screen.say("do it");
    screen.wait_for("1. Write a");
    assert_has(&screen.text(), &["✗ write_file a · denied"]);
    assert!(!project.path("a").exists());
    screen.press("1\r");
    screen.settle_after("Over.");
    screen.wait_until("no badge", |screen| !screen.text().contains("plan mode · "));
    screen.quit();
    assert_eq!(project.read("a"), b"x");
}

#[test]
fn a_job_that_ends_wakes_the_idle_agent() {
    let job = json!({ "command": "until [ -e go ]; do sleep 0.02; done", "background": true });
    let project = Project::linked();
    let server = ModelServer::start([
        Reply::call("bash", job),
        Reply::text("Started."),
        Reply::text("It ended."),
    ]);
    let mut screen = Screen::open(&project, &server, &[]);
    screen.say("build");
    screen.settle_after("Started.");
    screen.wait_for("1 job · scripted");
    project.write("go", "");
    assert_has(&screen.settle_after("It ended."), &["job 1 has ended"]);
    screen.wait_until("no badge", |screen| !screen.text().contains("1 job · "));
    screen.quit();
}

#[test]
fn the_users_own_command_shows_live_and_reaches_the_model() {
    let (project, server) = (Project::linked(), ModelServer::start([Reply::text("Seen.")]));
    let mut screen = Screen::open(&project, &server, &[]);
    screen.say("!echo $((6 * 7)); until [ -e go ]; do sleep 0.02; done");
    screen.wait_for("│ 42");
    project.write("go", "");
    screen.wait_for("\n42\n");
    screen.say("and?");
    assert_eq!(screen.settle_after("Seen.").matches("› !").count(), 1, "{}", screen.text());
    screen.quit();
    assert_has(&server.requests()[0].contents("user").concat(), &["42", "and?"]);
}

#[test]
fn the_status_line_follows_the_model_and_effort() {
    let (project, server) = (Project::linked(), ModelServer::start([Reply::text("Hi.")]));
    let mut screen = Screen::open(&project, &server, &[]);
    screen.say("/model other");
    screen.say("/effort high");
    screen.wait_for("  other high · context");
    screen.say("hello");
    screen.settle_after("Hi.");
    screen.quit();
    assert_eq!(server.requests()[0].body["model"], "other");
}

#[test]
fn a_first_run_takes_a_key_that_is_never_shown_or_remembered() {
    let key = "plum7Kettle93harbour41Qz";
    let server = ModelServer::with(|request| match &*request.method {
        "GET" => Reply::status(200, r#"{"data": [{"id": "small"}]}"#),
        _ => Reply::text("Ready."),
    });
    let project = Project::new();
    let mut screen = Screen::start(project.command(), (100, 30));
    let answers = [
        ("Which provider", "openai-compatible\r".into()),
        ("What is the URL", format!("{}\r", server.base_url())),
        ("Enter a key", "2".into()),
        ("Paste the API key", format!("\x1b[200~{key}\x1b[201~\r")),
        ("1. small", "\r".into()),
        ("  small · context", "hello\r".into()),
    ];
    for (question, keys) in answers {
        screen.wait_for(question);
        screen.press(&keys);
    }
    screen.settle_after("Ready.");
    assert!(!screen.raw().contains(key));
    screen.quit();
    assert_eq!(server.requests()[1].header("authorization"), Some(&*format!("Bearer {key}")));
    let history = project.home.join("history").read_dir().unwrap().next().unwrap().unwrap();
    assert_eq!(project.read(history.path().to_str().unwrap()), b"{\"v\":1,\"text\":\"hello\"}\n");
}
