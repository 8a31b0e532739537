//! The composer.

use harness_testkit::{ModelServer, Reply};

use super::picture;
use crate::screen::{LEFT, Screen, UP};
use crate::support::{Project, assert_has};

fn echoing() -> ModelServer {
    let mut count = 0;
    ModelServer::with(move |_| {
        count += 1;
        Reply::text(&format!("Answer {count}."))
    })
}

#[test]
fn a_paste_is_one_prompt_with_or_without_brackets() {
    for paste in ["\x1b[200~one\rtwo\rthree\x1b[201~", "one\rtwo\rthree"] {
        let (project, server) = (Project::linked(), echoing());
        let mut screen = Screen::open(&project, &server, &[]);
        screen.press(paste);
        screen.wait_for("› one\n  two\n  three\n  scripted");
        assert!(server.requests().is_empty());
        screen.press("\r");
        screen.settle_after("Answer 1.");
        screen.quit();
        assert_eq!(server.requests()[0].contents("user"), ["one\ntwo\nthree"]);
    }
}

#[test]
fn a_long_paste_is_folded_and_sent_whole() {
    let (project, server) = (Project::linked(), echoing());
    let mut screen = Screen::open(&project, &server, &[]);
    let log = Vec::from_iter((0..3000).map(|number| format!("entry {number}"))).join("\n");
    screen.press(&format!("\x1b[200~{log}\x1b[201~"));
    screen.wait_for("[pasted 3000 lines]");
    screen.press("\r");
    assert_has(&screen.settle_after("Answer 1."), &["› entry 0\n", "… 3000 lines"]);
    screen.quit();
    assert_eq!(server.requests()[0].contents("user"), [log]);
}

#[test]
fn a_pasted_page_that_begins_like_a_command_is_a_prompt() {
    let (project, server) = (Project::linked(), echoing());
    let mut screen = Screen::open(&project, &server, &[]);
    screen.press("\x1b[200~!important\rtouch mark\x1b[201~\r");
    screen.settle_after("Answer 1.");
    screen.quit();
    assert_eq!(server.requests()[0].contents("user"), [" !important\ntouch mark"]);
    assert!(!project.path("mark").exists());
}

#[test]
fn wide_characters_wrap_and_edit_on_twenty_columns() {
    let (project, server) =
        (Project::linked(), ModelServer::start([Reply::text(&"漢".repeat(30))]));
    let mut screen = Screen::start(project.harness(&server), (20, 24));
    screen.write("a\u{202f}漢🙂");
    screen.press(&format!("{LEFT}{LEFT}\x7fx"));
    screen.wait_for("› ax漢🙂");
    assert_eq!(screen.view().cursor_position().1, 4);
    screen.press("\r");
    screen.settle_after(&format!("{}\n", "漢".repeat(10)).repeat(3));
    screen.quit();
    assert_eq!(server.requests()[0].contents("user"), ["ax漢🙂"]);
}

#[test]
fn history_lasts_and_can_be_searched() {
    let (project, server) = (Project::linked(), echoing());
    let mut screen = Screen::open(&project, &server, &[]);
    screen.press("find the needle\x1b[13;2uin two lines\r");
    screen.settle_after("Answer 1.");
    screen.say("something else");
    screen.settle_after("Answer 2.");
    screen.quit();

    screen = Screen::open(&project, &server, &[]);
    screen.press(UP);
    screen.wait_for("› something else");
    screen.press("\x03\x12needle");
    screen.wait_for("in two lines");
    screen.press("\r");
    screen.wait_until("the match", |screen| !screen.text().contains("search"));
    screen.press("\r");
    screen.settle_after("Answer 3.");
    screen.quit();
    assert_eq!(server.requests()[2].contents("user"), ["find the needle\nin two lines"]);
}

#[test]
fn the_draft_can_be_edited_in_an_editor() {
    let (project, server) = (Project::linked(), echoing());
    let script = project.write(
        project.root.join("edit"),
        "printf 'Editor> '; read more; echo \" $more\" >> \"$1\"",
    );
    let mut command = project.harness(&server);
    command.env("EDITOR", format!("sh {}", script.display()));
    let mut screen = Screen::start(command, (80, 24));
    screen.write("a draft");
    screen.press("\x07");
    screen.wait_for("Editor>");
    screen.press("and more\r");
    screen.wait_for("› a draft and more");
    screen.press("\x07");
    screen.wait_until("the editor", |screen| screen.cursor_row() == "Editor>");
    screen.press("\x03");
    screen.wait_for("draft is unchanged");
    screen.press("\r");
    screen.settle_after("Answer 1.");
    screen.quit();
    assert_eq!(server.requests()[0].contents("user"), ["a draft and more"]);
}

#[test]
fn commands_complete_and_a_path_is_no_command() {
    let (project, server) = (Project::new(), echoing());
    let mut screen = Screen::open(&project, &server, &[]);
    screen.write("/hel");
    screen.wait_until("the menu", |screen| screen.text().contains("/help "));
    screen.press("\r");
    let text = screen.settle_after("ctrl+g");
    let commands = "help model effort new resume fork compact context cost diff rewind plan tools plugins reload quit";
    commands.split(' ').for_each(|name| assert_has(&text, &[&format!("\n/{name}")]));
    screen.press("\x1b[200~/cots\x1b[201~\r");
    screen.settle_after("did you mean /cost?");
    screen.say("/usr/bin is full");
    screen.settle_after("Answer 1.");
    screen.press("/quit\r");
    screen.end(Some(0));
    assert_eq!(server.requests()[0].contents("user"), ["/usr/bin is full"]);
}

#[test]
fn files_complete_and_are_attached() {
    let (project, server) = (Project::new(), echoing());
    project.write("src/deep/my notes.txt", "the contents");
    project.write("shot.png", picture());
    let dropped = project.write(project.root.join("on desk.png"), picture());
    let private = project.write(project.root.join("private.png"), "not for the model");
    let mut screen = Screen::open(&project, &server, &[]);
    screen.write("see @mynot");
    screen.wait_for("src/deep/my notes.txt");
    screen.press("\t");
    screen.wait_for("› see @\"src/deep/my notes.txt\"");
    screen.press(&format!("\x1b[200~'{}'\x1b[201~", dropped.display()));
    screen.press(&format!("\x1b[200~@shot.png, @{} and @nobody\x1b[201~\r", private.display()));
    let text = screen.settle_after("Answer 1.");
    assert_has(&text, &["attached src/deep/my notes.txt", "attached shot.png", "is not attached"]);
    screen.quit();
    let sent = server.requests()[0].messages().last().unwrap().to_string();
    assert!(sent.contains("the contents") && !sent.contains("not for the model"), "{sent}");
    assert_eq!(sent.matches("data:image/png").count(), 2);
}
