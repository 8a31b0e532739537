use std::fs::{self, File};
use std::os::unix::fs::PermissionsExt;
use std::path::Path;
use std::thread;

use harness_composer::{Composer, Edit, History};
use tempfile::tempdir;

use crate::support::{DOWN, ESC, UNDO, UP, press, screen};

fn submitted(history: History, texts: &[&str]) -> Composer {
    let mut composer = Composer::new(history);
    for text in texts {
        composer.set_text(text);
        composer.take();
    }
    composer
}

/// What a new process finds by pressing Up, the newest first.
fn recalled(file: &Path) -> Vec<String> {
    let mut composer = Composer::new(History::open(file.into()));
    let mut texts = vec![String::new()];
    loop {
        press(&mut composer, &format!("\x1b<{UP}"));
        if texts.last() == Some(&composer.text()) {
            return texts.split_off(1);
        }
        texts.push(composer.text());
    }
}

#[test]
fn walking_keeps_the_draft_and_every_edit() {
    let mut composer = submitted(History::in_memory(), &["one", "two\nrows"]);
    press(&mut composer, "draft");
    for (keys, text) in [
        (UP, "two\nrows"),
        (UP, "two\nrows"),
        (UP, "one"),
        ("!\x10", "one!"),
        (&DOWN.repeat(4), "draft"),
        (&UP.repeat(3), "one!"),
    ] {
        press(&mut composer, keys);
        assert_eq!(composer.text(), text);
    }
    composer.set_text("");
    press(&mut composer, &UNDO.repeat(2));
    assert_eq!(composer.text(), "draft");
}

#[test]
fn a_search_steps_through_distinct_matches() {
    let entries = ["Fix the build", "fix tests", "other", "fix tests"];
    let mut composer = submitted(History::in_memory(), &entries);
    press(&mut composer, "draft\x12");
    for (keys, shown) in [
        ("fix", ["› fix tests", "  search: fix"]),
        ("\x12", ["› Fix the build", "  search: fix"]),
        ("\x12", ["› Fix the build", "  search: fix"]),
        (DOWN, ["› fix tests", "  search: fix"]),
        ("z", ["› draft", "  no match: fixz"]),
        ("\x15F", ["› Fix the build", "  search: F"]),
    ] {
        press(&mut composer, keys);
        assert_eq!(screen(&mut composer), shown);
    }
    assert_eq!(press(&mut composer, ESC), Edit::Handled);
    assert_eq!(screen(&mut composer), ["› draft"]);
    assert_eq!(press(&mut composer, "\x12oth\r"), Edit::Handled);
    assert_eq!(press(&mut composer, "s\r"), Edit::Submit);
    assert_eq!(composer.take(), "others");
}

#[test]
fn the_file_is_private_and_keeps_what_is_worth_it() {
    let folder = tempdir().unwrap();
    let file = folder.path().join("data/history.jsonl");
    let large = "x".repeat(20_000);
    submitted(History::open(file.clone()), &["", " private", &large]);
    assert!(!file.parent().unwrap().exists());
    submitted(History::open(file.clone()), &["one", "one", "two\n漢"]);
    submitted(History::open(file.clone()), &["two\n漢"]);
    let expected = "{\"v\":1,\"text\":\"one\"}\n{\"v\":1,\"text\":\"two\\n漢\"}\n";
    assert_eq!(fs::read_to_string(&file).unwrap(), expected);
    let mode = |path: &Path| fs::metadata(path).unwrap().permissions().mode() & 0o777;
    assert_eq!((mode(&file), mode(file.parent().unwrap())), (0o600, 0o700));
    assert_eq!(recalled(&file), ["two\n漢", "one"]);
}

#[test]
fn damage_costs_only_the_damaged_lines() {
    let folder = tempdir().unwrap();
    let file = folder.path().join("history.jsonl");
    let lines: [&[u8]; 4] = [
        b"\xef\xbb\xbf{\"v\":1,\"text\":\"kept\"}\r\n\n",
        b"\xff\0\0\n[1]\n{\"v\":1,\"text\":7}\n",
        b"{\"v\":2,\"text\":\"later\"}\n",
        b"{\"v\":1,\"te",
    ];
    fs::write(&file, lines.concat()).unwrap();
    submitted(History::open(file.clone()), &["new"]);
    assert_eq!(recalled(&file), ["new", "kept"]);
}

#[test]
fn a_file_that_is_unusable_or_locked_stops_nothing() {
    let folder = tempdir().unwrap();
    let locked = folder.path().join("locked");
    let holder = File::create(&locked).unwrap();
    holder.lock().unwrap();
    for file in [folder.path().into(), locked.join("below"), locked.clone()] {
        let mut composer = submitted(History::open(file), &["one"]);
        press(&mut composer, &UP.repeat(2));
        assert_eq!(composer.text(), "one");
    }
    assert_eq!(recalled(&locked), ["one"]);
}

#[test]
fn writers_share_a_file_that_stays_bounded() {
    let folder = tempdir().unwrap();
    let file = &folder.path().join("history.jsonl");
    thread::scope(|scope| {
        for writer in 0..4 {
            scope.spawn(move || {
                for n in 0..40 {
                    let text = format!("{writer} {n} {}", "x".repeat(8000));
                    submitted(History::open(file.clone()), &[&text]);
                }
            });
        }
    });
    submitted(History::open(file.clone()), &["last"]);
    let stored = fs::read_to_string(file).unwrap();
    assert!((500_000..=1 << 20).contains(&stored.len()), "{}", stored.len());
    for line in stored.lines().filter(|line| !line.is_empty()) {
        assert_eq!(serde_json::from_str::<serde_json::Value>(line).unwrap()["v"], 1);
    }
    assert!(stored.ends_with("\"last\"}\n"));
}
