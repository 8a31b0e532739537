use harness_composer::{Composer, Edit};

use crate::support::{DOWN, ESC, LEFT, UNDO, UP, after, pasted, press, rows, screen};

#[test]
fn keys_edit_as_in_readline() {
    // `|` is typed last, to show the cursor.
    let cases = [
        ("a\u{202f}漢🙂\x1b[D\x1b[D\x7fx", "ax|漢🙂"),
        ("e\u{301}👩‍👩‍👧🇸🇪\x7f\x02\x08", "|👩‍👩‍👧"),
        ("one\ntwo\x01", "one\n|two"),
        ("one two\x01\x06\x04\x05", "oe two|"),
        ("a src/main.rs \x17", "a |"),
        ("a src/main.rs\x1b\x7f", "a src/main.|"),
        ("one, two three\x1bb\x1bb\x1bd", "one, | three"),
        ("one two\x01\x1bf", "one| two"),
        ("one\ntwo\x15\x15", "one|"),
        ("one\ntwo\x1b<\x0b\x0b\x1b>\x19", "twoone\n|"),
        ("one two three\x17\x17\x19\x19", "one two threetwo three|"),
        ("one two\x1f", "one |"),
        ("one two\x7f\x7f\x15\x1f\x1f", "one two|"),
        ("one\\\rtwo", "one\ntwo|"),
        ("abcd\nx\nabcd\x02\x10\x10", "abc|d\nx\nabcd"),
    ];
    for (keys, expected) in cases {
        assert_eq!(after(&format!("{keys}|")).text(), expected, "{keys:?}");
    }
}

#[test]
fn the_front_end_gets_its_own_keys() {
    let mut composer = after("text");
    for key in [ESC, "\t", "\x1b[Z", "\x03", "\x07", "\x0c", "\x0f", "\x1a", "\x1b[1;3A", "\x1b[I"]
    {
        assert_eq!(press(&mut composer, key), Edit::Ignored, "{key:?}");
    }
    assert_eq!(press(&mut composer, "\x04"), Edit::Handled);
    assert_eq!(press(&mut composer, "\r"), Edit::Submit);
    assert_eq!(composer.take(), "text");
    assert_eq!(press(&mut composer, "\x04"), Edit::Ignored);
    assert_eq!(press(&mut composer, "\r"), Edit::Submit);
    let view = composer.view(10, 3, "Ask anything");
    assert_eq!((rows(&view), view.cursor), (vec!["› Ask any…".into()], Some((0, 2))));
}

#[test]
fn text_wraps_by_word_and_width() {
    let mut composer = after("the quick brown 漢字漢字漢字 abcdefghijklm");
    let view = composer.view(12, 9, "");
    assert_eq!(
        rows(&view),
        ["› the quick", "  brown 漢", "  字漢字漢", "  字", "  abcdefghi", "  jklm"]
    );
    assert_eq!(view.cursor, Some((5, 6)));
    press(&mut composer, &format!("{}|", UP.repeat(5)));
    assert!(composer.text().starts_with("the |quick"));
}

#[test]
fn a_tall_text_scrolls_only_when_the_cursor_leaves() {
    let mut composer = after("1\n2\n3\n4\n5\n6");
    for (keys, expected, row) in [
        ("\x05".into(), ["↑ 4", "  5", "  6"], 2),
        (UP.repeat(2), ["↑ 4", "  5", "  6"], 0),
        (UP.into(), ["↑ 3", "  4", "↓ 5"], 0),
        (DOWN.into(), ["↑ 3", "  4", "↓ 5"], 1),
        ("\x1b[5~".into(), ["› 1", "  2", "↓ 3"], 0),
    ] {
        press(&mut composer, &keys);
        let view = composer.view(20, 3, "");
        assert_eq!(rows(&view), expected);
        assert_eq!(view.cursor, Some((row, 3)));
    }
}

#[test]
fn a_long_paste_is_one_token() {
    let (lines, line) = ("line\n".repeat(120), "é".repeat(1001));
    let mut composer = after(&format!("a{}b", pasted(&lines)));
    press(&mut composer, &format!("{LEFT}{LEFT}{}", pasted(&line)));
    assert_eq!(screen(&mut composer), ["› a[pasted 1001 characters]", "  [pasted 120 lines]b"]);
    assert_eq!(composer.text(), format!("a{line}{lines}b"));
    press(&mut composer, "\x17\x05\x19");
    assert_eq!(composer.text(), format!("a{lines}b{line}"));
    press(&mut composer, "\x7f\x7f\x7f");
    assert_eq!(composer.text(), "a");
    press(&mut composer, UNDO);
    assert_eq!(composer.take(), format!("a{lines}b{line}"));
}

#[test]
fn what_is_pasted_is_only_text() {
    let mut composer = Composer::field();
    assert_eq!(press(&mut composer, &pasted("\x1b[2J\x03\0\u{200b}\r")), Edit::Handled);
    assert_eq!(screen(&mut composer), ["› \\u{1b}[2J\\u{3}\u{fffd}\\u{200b}", ""]);
}

#[test]
fn setting_the_text_can_be_undone() {
    let mut composer = after("draft");
    let huge = "x".repeat(100_000);
    composer.set_text(&huge);
    assert_eq!(screen(&mut composer), ["› [pasted 100000 characters]"]);
    assert_eq!(composer.text(), huge);
    press(&mut composer, UNDO);
    assert_eq!(composer.text(), "draft");
}

#[test]
fn a_secret_is_neither_shown_nor_kept() {
    let mut composer = Composer::secret();
    press(&mut composer, &format!("wrong\x15\x19{}\\", pasted("sk-漢\r")));
    assert_eq!(screen(&mut composer), ["› •••••"]);
    assert_eq!(press(&mut composer, "\r"), Edit::Submit);
    assert_eq!(composer.take(), "sk-漢\\");
    press(&mut composer, &format!("{UP}{UNDO}\x19\x12"));
    assert!(composer.is_empty());
}
