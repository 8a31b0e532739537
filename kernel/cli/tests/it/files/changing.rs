//! Editing and writing.

use std::fs::{self, Permissions};
use std::os::unix::fs::PermissionsExt;
use std::process::Command;

use serde_json::json;

use super::{Call, bash, edit, read, results, script, write};
use crate::support::{CommandExt, Project, assert_has};

/// Reads the file `f`, then makes the call. Gives both results and the file's bytes.
fn change(before: &[u8], call: Call) -> (String, String, Vec<u8>) {
    let project = Project::new();
    project.write("f", before);
    let [seen, result] = project.call_tools([read("f"), call]);
    (seen, result, project.read("f"))
}

#[test]
fn an_edit_keeps_encoding_bom_and_line_ends() {
    let cases: [(&[u8], &str, &str, &[u8]); 10] = [
        (b"one\r\ntwo\r\nend\r\n", "one\ntwo", "one\nmid\ntwo", b"one\r\nmid\r\ntwo\r\nend\r\n"),
        (b"one\ntwo\n", "one\r\ntwo", "1\r\n2", b"1\n2\n"),
        (b"one\rtwo\r", "two", "two\nend", b"one\rtwo\rend\r"),
        (b"a\r\nb\nc\r\n", "a\nb\nc", "A\nB\nC", b"A\r\nB\nC\r\n"),
        (b"\xef\xbb\xbfx = 1\n", "x = 1", "x = 2", b"\xef\xbb\xbfx = 2\n"),
        (b"x = 1\n", "x = 1", "x = 2", b"x = 2\n"),
        (b"\xff\xfeh\0i\0\n\0", "hi", "ho", b"\xff\xfeh\0o\0\n\0"),
        (b"\0h\0i\0\n", "hi", "hé", b"\0h\0\xe9\0\n"),
        (b"caf\xe9 au lait\n", "café", "thé", b"th\xe9 au lait\n"),
        (b"\xc3\xa9t\xc3\xa9 \xff 1\n", "1", "é", b"\xc3\xa9t\xc3\xa9 \xff \xc3\xa9\n"),
    ];
    for (before, old, new, expected) in cases {
        let (seen, result, after) = change(before, edit("f", old, new));
        assert_has(&seen, &[old.lines().next().unwrap()]);
        assert_eq!(after, expected, "{result}");
    }
}

#[test]
fn a_write_keeps_them_too() {
    let cases: [(&[u8], &str, &[u8]); 5] = [
        (b"\xef\xbb\xbfa\r\n", "x\ny\n", b"\xef\xbb\xbfx\r\ny\r\n"),
        (b"\xfe\xff\0a", "b\n", b"\xfe\xff\0b\0\n"),
        (b"caf\xe9\n", "thé\r\n", b"th\xe9\n"),
        (b"", "a\r\n", b"a\r\n"),
        (b"\0\x01\x02", "é", b"\xc3\xa9"),
    ];
    for (before, content, expected) in cases {
        let (_, result, after) = change(before, write("f", content));
        assert_eq!(after, expected, "{result}");
    }
}

#[test]
fn a_refusal_changes_nothing_and_helps() {
    let code = b"fn main() {\n\tlet total = price * count;\n\tshow(total);\n}\n";
    let cases: [(&[u8], Call, &[&str]); 10] = [
        (code, edit("f", "    show(total);", "x"), &["whitespace", "3\t\tshow(total);"]),
        (code, edit("f", "3\t\tshow(total);\n4\t}", "x"), &["line numbers", "4\t}"]),
        (code, edit("f", "let total = cost * count;", "x"), &["nearest", "2\t\tlet total = price"]),
        (code, edit("f", "print(sum)", "show(total)"), &["there already, at line 3"]),
        (code, edit("f", "total", "sum"), &["2 places", "lines 2, 3", "replace_all"]),
        (code, edit("f", "", "x"), &["empty"]),
        (b"aaa", edit("f", "aa", "b"), &["2 places"]),
        (b"caf\xe9\n", edit("f", "caf", "漢"), &["windows-1252", "U+6F22"]),
        (b"caf\xe9\n", write("f", "🙂"), &["windows-1252", "U+1F642"]),
        (b"a\0\0\0\x01", edit("f", "a", "b"), &["binary"]),
    ];
    for (before, call, parts) in cases {
        let (_, result, after) = change(before, call);
        assert_has(&result, &["Nothing changed"]);
        assert_has(&result, parts);
        assert_eq!(after, before);
    }
}

#[test]
fn the_same_text_leaves_the_file_alone() {
    let project = Project::new();
    let path = project.write("f", "abc\n");
    let modified = || path.metadata().unwrap().modified().unwrap();
    let before = modified();
    let [_, edited, written] =
        project.call_tools([read("f"), edit("f", "abc", "abc"), write("f", "abc\n")]);
    assert_has(&edited, &["Nothing changed"]);
    assert_has(&written, &["Nothing changed"]);
    assert_eq!(modified(), before);
}

#[test]
fn the_mode_is_kept() {
    let project = Project::new();
    for mode in [0o755, 0o600] {
        let path = project.write("run.sh", "echo 1\n");
        fs::set_permissions(&path, Permissions::from_mode(mode)).unwrap();
        for (call, text) in
            [(edit("run.sh", "1", "2"), "echo 2\n"), (write("run.sh", "3\n"), "3\n")]
        {
            project.call_tools([read("run.sh"), call]);
            assert_eq!(project.read("run.sh"), text.as_bytes());
            assert_eq!(path.metadata().unwrap().permissions().mode() & 0o777, mode);
        }
    }
}

#[test]
fn a_file_must_have_been_read_and_be_unchanged() {
    let project = Project::new();
    project.write("f", "one");
    let [unread_edit, unread_write, _, _, stale_edit, stale_write, ..] = project.call_tools([
        edit("f", "one", "x"),
        write("f", "x"),
        read("f"),
        bash("touch -r f time; printf two > f; touch -r time f; ln -s f link"),
        edit("f", "two", "x"),
        write("f", "x"),
        read("link"),
        edit("./f", "two", "three"),
        edit("link", "three", "four"),
        write("new/deep/g", "a"),
        edit("new/deep/g", "a", "b"),
    ]);
    assert_has(&unread_edit, &["have not read", "read_file"]);
    assert_has(&stale_edit, &["has changed since", "read_file"]);
    assert_eq!([unread_write, stale_write], [unread_edit, stale_edit]);
    assert_eq!([project.read("f"), project.read("new/deep/g")], [&b"four"[..], b"b"]);
}

#[test]
fn what_was_read_lasts_as_long_as_the_session() {
    let project = Project::new();
    project.write("f", "1");
    project.write("g", "1");
    project.call_tools([read("f"), edit("f", "1", "2"), read("g")]);
    project.write("g", "2");
    let server = script([edit("f", "2", "3"), edit("g", "2", "3")]);
    project.run(&server, &["--continue", "go on"]).expect(0);
    assert_has(results(&server).last().unwrap(), &["has changed since"]);
    let [in_another] = project.call_tools([edit("f", "3", "4")]);
    assert_has(&in_another, &["have not read"]);
    assert_eq!([project.read("f"), project.read("g")], [b"3", b"2"]);
}

#[test]
fn replacing_all_logs_a_bounded_diff() {
    let project = Project::new();
    project.write("f", "old\r\n".repeat(10_000));
    let all = json!({"path": "f", "old_text": "old", "new_text": "new", "replace_all": true});
    let [_, result] = project.call_tools([read("f"), ("edit_file", all)]);
    assert_has(&result, &["10000 replacements", "lines 1, 2,", "10, …"]);
    assert_eq!(project.read("f"), "new\r\n".repeat(10_000).as_bytes());
    let event = project.events().into_iter().rfind(|event| event["type"] == "tool/result").unwrap();
    let diff = event["data"]["details"]["diff"].as_str().unwrap();
    assert_has(diff, &["--- f\n+++ f\n@@ -1,10000 +1,10000 @@\n-old\n", "…\n"]);
    assert!(diff.len() < 17_000);
}

#[test]
fn a_write_that_runs_out_of_room_loses_nothing() {
    let project = Project::new();
    let before = "a".repeat(3000);
    project.write("plain", &before);
    fs::hard_link(project.write("linked", &before), project.path("twin")).unwrap();
    let new = "b".repeat(1000);
    let grow = |path| {
        ("edit_file", json!({"path": path, "old_text": "a", "new_text": new, "replace_all": true}))
    };
    let server = script([read("plain"), read("linked"), grow("plain"), grow("linked")]);
    let harness = project.harness(&server);
    let mut limited = Command::new("sh");
    limited.args(["-c", r#"trap "" XFSZ; ulimit -f 1024; exec "$@" go"#, "sh"]);
    limited.arg(harness.get_program()).args(harness.get_args()).current_dir(&project.workspace);
    limited.env_clear().envs(harness.get_envs().filter_map(|(key, value)| Some((key, value?))));
    limited.ran().expect(0);
    for (result, path) in results(&server)[2..].iter().zip(["plain", "linked"]) {
        assert_has(result, &["cannot write", "too large"]);
        assert_eq!(project.read(path), before.as_bytes());
    }
    assert_eq!(project.workspace.read_dir().unwrap().count(), 3);
}
