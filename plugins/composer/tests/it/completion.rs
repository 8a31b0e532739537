use harness_composer::{Candidate, Completing, Composer, Edit, History, mentions};

use crate::support::{DOWN, ESC, UP, after, candidates, pasted, press, screen};

const FILES: &[&str] = &[
    "src/main.rs.orig",
    "src/main.rs",
    "src/",
    "docs/domain.md",
    "my notes/",
    "my notes/a \"b\".md",
    "odd.",
    "README.md",
];

fn offered() -> Composer {
    let mut composer = Composer::new(History::in_memory());
    composer.offer(Completing::Command, candidates(&["compact", "models", "model", "help"]));
    composer.offer(Completing::Argument("model".into()), candidates(&["big-mini", "big", "small"]));
    composer.offer(Completing::File, candidates(FILES));
    composer
}

#[test]
fn tab_and_enter_complete() {
    use Edit::{Handled, Ignored, Submit};
    let cases = [
        ("/he\t", "/help ", Handled),
        ("/he\r", "/help", Submit),
        ("/model\r", "/model", Submit),
        ("/m\r", "/models", Submit),
        ("/cpt\r", "/compact", Submit),
        (&format!("/{UP}\r"), "/help", Submit),
        (&format!("/he{ESC}\r"), "/he", Submit),
        ("/nothing\t", "/nothing", Ignored),
        ("a /he\t", "a /he", Ignored),
        ("/model\t\r", "/model ", Submit),
        ("/model s\r", "/model small", Submit),
        ("/model big\r", "/model big", Submit),
        ("/model sl\r", "/model sl", Submit),
        ("/model sl\t", "/model small", Handled),
        (&format!("/model {DOWN}\r"), "/model big-mini", Submit),
        ("see @main\r", "see @src/main.rs ", Handled),
        ("see @src/main.rs\r", "see @src/main.rs", Submit),
        ("/model @READ\t", "/model @README.md ", Handled),
        ("@sr\t", "@src/", Handled),
        ("@sr\tm\t", "@src/main.rs ", Handled),
        ("@my\t", "@\"my notes/", Handled),
        ("@my\ta\t", "@\"my notes/a \\\"b\\\".md\" ", Handled),
        ("me@src\t", "me@src", Ignored),
        (&format!("{}\r", pasted("see @main")), "see @main", Submit),
        (&format!("{}\r", pasted("C:\\dir\\")), "C:\\dir\\", Submit),
    ];
    for (keys, text, edit) in cases {
        let mut composer = offered();
        assert_eq!((press(&mut composer, keys), &*composer.text()), (edit, text), "{keys:?}");
    }
}

#[test]
fn every_completed_file_is_read_back() {
    for file in FILES {
        let mut composer = after("@");
        composer.offer(Completing::File, candidates(&[file]));
        press(&mut composer, "\t");
        assert_eq!(mentions(&composer.text()), [*file]);
    }
}

#[test]
fn candidates_may_come_late_and_again() {
    let mut composer = after("/co");
    assert_eq!(composer.completing(), Some((Completing::Command, "co".into())));
    assert_eq!(screen(&mut composer), ["› /co"]);
    let described = |text: &str| Candidate { text: text.into(), detail: format!("Runs {text}") };
    composer.offer(Completing::Command, ["cost", "context"].map(described).into());
    press(&mut composer, DOWN);
    assert_eq!(
        screen(&mut composer),
        ["› /co", "  /cost     Runs cost", "❯ /context  Runs context"]
    );
    composer.offer(Completing::Command, ["copy", "cost", "context"].map(described).into());
    press(&mut composer, "\tdrop 3");
    let argument = Completing::Argument("context".into());
    assert_eq!(composer.completing(), Some((argument, "drop 3".into())));
}

#[test]
fn a_recalled_command_opens_no_menu() {
    let mut composer = offered();
    for text in ["first", "/model"] {
        composer.set_text(text);
        composer.take();
    }
    press(&mut composer, &UP.repeat(2));
    assert_eq!(screen(&mut composer), ["› first"]);
}

#[test]
fn a_file_is_found_among_fifty_thousand() {
    let mut composer = after("@file4999");
    let path = |n| format!("a/very/deep/folder/in/the/tree/{}/file{n}.rs", n % 100);
    let files = (0..50_000).map(|n| Candidate { text: path(n), detail: String::new() });
    composer.offer(Completing::File, files.collect());
    let shown = screen(&mut composer);
    assert_eq!(shown[1], "❯ …/folder/in/the/tree/99/file4999.rs");
    assert!(shown[9].starts_with("  1/"), "{shown:?}");
    press(&mut composer, "7\t");
    assert_eq!(mentions(&composer.text()), [path(49_997)]);
}

#[test]
fn mentions_are_found_in_prose() {
    let cases: &[(&str, &[&str])] = &[
        ("Compare @a.rs, @b/c.rs and\n@.env.", &["a.rs", "b/c.rs", ".env"]),
        ("(see @a.rs) or (@b.rs)?", &["a.rs", "b.rs"]),
        ("@app/(shop)/[id], @.. @../x", &["app/(shop)/[id]", "..", "../x"]),
        ("@\"a @b.png\", then @c", &["a @b.png", "c"]),
        ("@node_modules/@types/x", &["node_modules/@types/x"]),
        ("看 @文件.md，然后", &["文件.md"]),
        ("ann@example.com @ @, @\"\" `@code`", &[]),
    ];
    for (text, paths) in cases {
        assert_eq!(mentions(text), *paths, "{text}");
    }
}
