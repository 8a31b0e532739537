//! Listing commands, moving between sessions, and cost.

use harness_testkit::{ModelServer, Reply};

use super::{ANSWERED, Person, piped};
use crate::support::{CommandExt, Project, assert_has};

fn answering() -> ModelServer {
    ModelServer::with(|request| {
        Reply::text(&format!("heard {}", request.contents("user").join("+")))
    })
}

#[test]
fn the_lists_fit_a_terminal_and_need_no_model() {
    let project = Project::new();
    project.configure("[plugins.tool-web]\nenabled = false");
    let lines =
        ["/help", "/tools", "/plugins", "/cost", "/fork", "/resume", "/reload", "/exit", "no"];
    let said = piped(&project, &mut project.command(), &lines).expect(0).stdout;
    assert_has(&said, &["/resume [ID]", "/compact [FOCUS]", "runs unasked", "asks first"]);
    assert_has(
        &said,
        &["session (session-log)", "disabled:\n  tool-web", "Nothing has been spent"],
    );
    assert_has(&said, &["nothing to fork", "no other session"]);
    assert_eq!(said.lines().find(|line| line.chars().count() > 80), None);
    assert!(project.logs().is_empty());
}

#[test]
fn sessions_are_begun_forked_and_resumed() {
    let (project, server) = (Project::linked(), answering());
    let lines = ["a", "/fork", "b", "/new", "c", "/clear", "/resume"];
    let said = piped(&project, &mut project.harness(&server), &lines).expect(0).stdout;
    assert_has(&said, &["heard a+b\n", "heard c\n", "c  just now"]);
    assert_eq!(project.logs().len(), 3);

    let original = said.split("/resume ").nth(1).unwrap().split(' ').next().unwrap();
    let resume = format!("/resume {original}");
    let lines = ["/resume nonesuch", &resume, &resume, "d", "/new now"];
    let ran = piped(&project, &mut project.harness(&server), &lines).expect(1);
    assert_eq!(ran.stdout, "That is this session.\nheard a+d\n");
    ran.says(&["`/resume` alone lists them", "`/new` takes nothing"]);
}

#[test]
fn the_pick_has_this_workspace_first() {
    let (project, server) = (Project::linked(), answering());
    project.run(&server, &["near"]).expect(0);
    project
        .harness(&server)
        .current_dir(project.write("../far/x", "").parent().unwrap())
        .arg("far")
        .ran()
        .expect(0);
    let mut person = Person::at(project.harness(&server));
    person.on("you> ", "/resume").on("from 1 to 2: ", "1").on("2: 1\nyou> ", "more");
    let screen = person.leave_on(ANSWERED);
    assert_has(&screen, &["heard near+more\n", "1. near  just now · ", "2. far  just now, in /"]);
}

#[test]
fn cost_is_by_turn_session_and_model() {
    let project = Project::linked();
    project.configure("plugins.llm-meter.config.prices.scripted = { input = 10, output = 100 }");
    let server = ModelServer::with(|_| Reply::text("ok").usage(2000, 100));
    let lines = ["a", "b", "/cost", "/model unpriced", "c", "/cost"];
    let said = piped(&project, &mut project.harness(&server), &lines).expect(0).stdout;
    assert_has(
        &said,
        &[
            "Last turn: $0.0300, 1 request\n  2.0k in (0 cached), 100 out\nSession: $0.0600, 2 requests",
            "Last turn: price unknown, 1 request",
            "Session: $0.0600 and more at an unknown price, 3 requests\n  6.0k in (0 cached), 300 out",
            "openai/scripted: $0.0600, 2 requests",
            "openai/unpriced: price unknown",
        ],
    );
}
