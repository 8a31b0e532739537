//! What a turn looks like.

use harness_testkit::{ModelServer, Reply};
use rustix::process::Signal;
use serde_json::json;
use vt100::Color;

use super::held_command;
use crate::screen::{ESC, Screen};
use crate::support::{Project, assert_has};

#[test]
fn markdown_shows_while_it_streams_and_is_kept_on_cancel() {
    let answer =
        "# Plan\n\nUse **bold** words.\n\n```json\n{\"key\": 12}\n```\n\n- first\n- and sec";
    let (project, server) = (Project::new(), ModelServer::start([Reply::text_then_hang(answer)]));
    let mut screen = Screen::open(&project, &server, &[]);
    screen.say("explain");
    screen.wait_for("and sec");
    assert_has(&screen.text(), &["› explain", "Use bold words.", "Working", "esc cancels"]);
    assert!(screen.cell("bold").bold() && !screen.cell("words").bold());
    assert_ne!(screen.cell("12}").fgcolor(), Color::Default);
    assert!(!screen.view().alternate_screen());

    screen.press(ESC);
    let text = screen.settle_after("Interrupted");
    assert_eq!(text.matches("and sec").count(), 1, "{text}");
    server.wait_for_hang_up();
    screen.quit();
    let kept = project.events().into_iter().find(|event| event["type"] == "assistant/message");
    assert_eq!(kept.unwrap()["message"]["parts"][0]["text"], answer);
}

#[test]
fn a_long_answer_goes_to_the_scrollback_once_and_in_order() {
    let answer = String::from_iter((0..200).map(|number| format!("line {number}\n")));
    let (project, server) = (Project::linked(), ModelServer::start([Reply::text(&answer)]));
    let mut screen = Screen::open(&project, &server, &[]);
    screen.say("count");
    let text = screen.settle_after("line 199");
    assert!(text.contains(&format!("› count\n\n{answer}\n›")), "{text}");
    assert!(!screen.raw().contains("\x1b[2J") && !screen.raw().contains("\x1b[3J"));
    assert_has(&screen.quit(), &["line 199\n\nTo go on: harness --resume "]);
}

#[test]
fn a_call_is_a_line_with_live_output_and_the_rest_is_folded() {
    let project = Project::new();
    project.write("a.txt", "one\ntwo\n");
    let server = ModelServer::start([
        Reply::call("read_file", json!({ "path": "a.txt" })).reasoning("look before leaping"),
        Reply::call(
            "edit_file",
            json!({ "path": "a.txt", "old_text": "two", "new_text": "three" }),
        ),
        held_command(),
        Reply::call("bash", json!({ "command": "echo went $((1 + 1)) wrong; exit 3" })),
        Reply::text("Done.").usage(50_000, 0),
    ]);
    let mut screen = Screen::open(&project, &server, &["--context-window", "200000"]);
    screen.say("go");
    screen.wait_for("│ waiting");
    screen.wait_for("done · 1s");
    project.write("go", "");
    screen.settle_after("Done.");
    screen.wait_for("scripted · context 25% of 200k · cost unknown · sandbox ");
    let text = screen.text();
    assert_has(&text, &["∴ Thought", "✓ read_file a.txt · 2 lines", "✓ edit_file a.txt · +1 -1"]);
    assert_has(
        &text,
        &["✓ bash echo", "done · 1 line", "✗ bash echo went", "exit 3", "│ went 2 wrong"],
    );
    assert!(!text.contains("leaping") && !text.contains("│ waiting"), "{text}");
    assert_eq!(screen.cell("- two").fgcolor(), Color::Idx(1));
    assert_eq!(screen.cell("+ three").fgcolor(), Color::Idx(2));

    screen.press("\x0f");
    screen.wait_for("look before leaping");
    screen.wait_for("  waiting\n");
    screen.quit();
}

#[test]
fn no_escape_sequence_of_a_model_or_a_tool_reaches_the_terminal() {
    let evil = "\x1b[?1049h\x1b]0;pwned\x07\x1b]52;c;cHduZWQ=\x07\u{9b}31m\x1bP+q\x1b\\";
    let project = Project::new();
    project.write(format!("{evil}.txt"), evil);
    let server = ModelServer::start([
        Reply::call("bash", json!({ "command": format!("cat ./*.txt; false # {evil}") }))
            .reasoning(evil),
        Reply::call("read_file", json!({ "path": format!("{evil}.txt") })),
        Reply::call("write_file", json!({ "path": "b", "content": evil })),
        Reply::call("delete_file", json!({ "path": format!("{evil}.txt") })),
        Reply::call(evil, json!({})),
        Reply::text(&format!("{evil} &#27;[?1049h\n```\n{evil}\n```\nthe end")),
        Reply::error(400, evil),
    ]);
    let mut screen = Screen::open(&project, &server, &["--set", "terminal.bell=never"]);
    screen.say("go");
    screen.wait_for("Allow");
    screen.press("y\r");
    screen.settle_after("the end");
    screen.press("\x0f");
    screen.say("again");
    screen.settle_after("error: ");
    for piece in ["\x1b[?1049", "\x1b]", "\x07", "\u{9b}", "\x1bP"] {
        assert!(!screen.raw().contains(piece), "{piece:?}");
    }
    screen.quit();
}

#[test]
fn no_color_leaves_out_every_colour() {
    let project = Project::linked();
    let server = ModelServer::start([
        Reply::call("write_file", json!({ "path": "a", "content": "new\n" })),
        Reply::text("`code`\n```json\n[1]\n```\nover"),
    ]);
    let mut command = project.harness(&server);
    command.env("NO_COLOR", "1");
    let mut screen = Screen::start(command, (80, 24));
    screen.say("go");
    assert_has(&screen.settle_after("over"), &["+ new"]);
    let raw = screen.raw();
    let styles = raw.split("\x1b[").filter_map(|rest| rest.split_once('m')).map(|(codes, _)| codes);
    let mut codes =
        styles.flat_map(|codes| codes.split(';')).filter_map(|code| code.parse::<u8>().ok());
    assert_eq!(codes.find(|code| *code >= 30), None);
    screen.quit();
}

#[test]
fn a_retry_counts_down_in_place_and_an_empty_answer_is_named() {
    let busy = Reply::error(503, "too busy").header("retry-after", "2");
    let (project, server) = (Project::linked(), ModelServer::start([busy, Reply::text(" ")]));
    let mut command = project.harness(&server);
    command.env("HARNESS_LLM_RETRY_MAX_TRIES", "2");
    let mut screen = Screen::start(command, (80, 24));
    screen.say("go");
    screen.wait_for("Try 2 in ");
    assert_has(&screen.text(), &["too busy"]);
    assert!(!screen.settle_after("without an answer").contains("too busy"));
    screen.quit();
}

#[test]
fn a_call_that_a_crash_cut_off_is_shown_on_resume() {
    let (project, server) = (Project::linked(), ModelServer::start([held_command()]));
    let mut screen = Screen::open(&project, &server, &[]);
    screen.say("go");
    screen.wait_for("│ waiting");
    screen.terminal.run.signal(Signal::KILL);
    screen.terminal.run.wait();
    let screen = Screen::open(&project, &server, &["--continue"]);
    assert_has(&screen.quit(), &["✗ bash echo", "outcome unknown"]);
}

#[test]
fn a_resumed_session_shows_where_it_stands() {
    let project = Project::new();
    let server = ModelServer::start([
        Reply::call("list_dir", json!({ "path": "." })),
        Reply::text("It is **empty**."),
        Reply::text("Still."),
    ]);
    project.run(&server, &["what is here?"]).expect(0);
    let mut screen = Screen::open(&project, &server, &["--continue"]);
    assert_has(&screen.text(), &["── Session ", "› what is here?", "✓ list_dir .", "It is empty."]);
    screen.quit();

    let mut command = project.harness(&server);
    command.arg("--resume");
    screen = Screen::start(command, (80, 24));
    screen.wait_for("what is here?");
    screen.press("\r");
    screen.settle_after("It is empty.");
    screen.say("and now?");
    screen.settle_after("Still.");
    screen.say("/new");
    screen.settle_after("A new session");
    assert!(!screen.quit().contains("To go on"));
    assert_eq!(server.requests()[2].contents("user"), ["what is here?", "and now?"]);
    assert_eq!(project.logs().len(), 1);
}

#[test]
fn changed_config_and_warnings_come_between_the_lines() {
    let (project, server) = (Project::new(), ModelServer::start(["one", "two"].map(Reply::text)));
    let mut screen = Screen::open(&project, &server, &[]);
    project.configure("[plugins.tool-web]\nenabled = false\n[plugins.llm.config]\neffort = 'low'");
    screen.say("first");
    assert_has(&screen.settle_after("one"), &["reloaded: swapped `llm`; stopped `tool-web`"]);
    project.configure("[plugins.no-such-row.config]\nkey = 1");
    screen.say("second");
    screen.wait_for("\nwarning: ");
    assert_has(&screen.settle_after("two"), &["no-such-row"]);
    assert_eq!(screen.quit().matches("Ask anything").count(), 0);
}
