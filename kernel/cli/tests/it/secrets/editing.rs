//! Changing a file that has masked values.

use super::*;

fn edit(path: &str, old: &str, new: &str) -> (&'static str, Value) {
    ("edit_file", json!({"path": path, "old_text": old, "new_text": new}))
}

fn write(path: &str, content: &str) -> (&'static str, Value) {
    ("write_file", json!({"path": path, "content": content}))
}

/// The masks of a file. They hold in later runs too.
fn masks_of<const N: usize>(project: &Project, path: &str) -> [String; N] {
    masks(&project.call_tools([read(path)])[0]).try_into().unwrap()
}

#[test]
fn edits_around_across_and_of_a_mask_keep_the_value_in_any_encoding() {
    let utf8: fn(&str) -> Vec<u8> = |text| text.into();
    let latin1 = |text: &str| text.chars().map(|it| it as u8).collect();
    let utf16 = |text: &str| {
        "\u{feff}".encode_utf16().chain(text.encode_utf16()).flat_map(u16::to_le_bytes).collect()
    };
    for (encode, end) in [(utf8, "\n"), (latin1, "\r\n"), (utf16, "\r\n"), (utf8, "\r")] {
        let project = Project::new();
        let (token, password) = (token(1), format!("été{}", random(2, 9)));
        let stored = |text: String| encode(&text.replace('\n', end));
        project.write(
            ".env",
            stored(format!("# déjà réglé\nGH={token}\nDB_PASSWORD={password}\nPORT=80\n")),
        );
        let [first, second] = masks_of(&project, ".env");
        let results = project.call_tools([
            read(".env"),
            edit(".env", "PORT=80", "PORT=81"),
            edit(".env", &format!("GH={first}\nDB_"), &format!("GITHUB={first}\nNEW=1\nPG_")),
            read(".env"),
        ]);
        assert_has(&results[3], &[&format!("GITHUB={first}"), "NEW=1", "PORT=81"]);
        project.call_tools([
            read(".env"),
            write(".env", &format!("# déjà\nOTHER={second}\nGH={first}\n")),
        ]);
        assert_eq!(project.read(".env"), stored(format!("# déjà\nOTHER={password}\nGH={token}\n")));
        let events = project.events();
        let diff = events.iter().rev().find_map(|event| event["data"]["details"]["diff"].as_str());
        assert_has(diff.unwrap(), &[&format!("OTHER={second}")]);
    }
}

#[test]
fn an_edit_never_reaches_inside_a_value_and_its_hints_show_none() {
    let project = Project::new();
    let secret = format!("{}staging{}", random(3, 6), random(4, 6));
    let padding = "x".repeat(380);
    project.write("a.yml", format!("env: staging\nnote: {padding} password: {secret}\n"));
    let all =
        json!({"path": "a.yml", "old_text": "staging", "new_text": "live", "replace_all": true});
    let [_, replaced, inside, near, word] = project.call_tools([
        read("a.yml"),
        ("edit_file", all),
        edit("a.yml", "staging", "live"),
        edit("a.yml", &format!("note:  {padding} password:"), "note:"),
        edit("a.yml", "secret", "public"),
    ]);
    assert_has(&replaced, &["1 replacement"]);
    [&inside, &word].into_iter().for_each(|result| assert_has(result, &["is not in"]));
    assert_has(&near, &["differs only in whitespace"]);
    assert!(!near.contains(&secret[..3]), "{near}");
    assert_eq!(
        project.read("a.yml"),
        format!("env: live\nnote: {padding} password: {secret}\n").as_bytes()
    );
}

#[test]
fn a_foreign_or_damaged_mask_is_refused() {
    let project = Project::new();
    let original = format!("GH={}\n", token(5));
    project.write(".env", &original);
    project.write("other.env", format!("GH={}\n", token(6)));
    let ([own], [foreign]) = (masks_of(&project, ".env"), masks_of(&project, "other.env"));
    let damaged = |mask: &str| write(".env", &format!("GH={mask}\nA=1\n"));
    let [_, results @ ..] = project.call_tools([
        read(".env"),
        damaged(&foreign),
        damaged(&own[..20]),
        damaged(&own.replace("masked-secret", "hidden")),
        damaged("[masked-secret]"),
        damaged("[MASKED]"),
        edit(".env", &own[..22], "x"),
        write("copy.env", &format!("GH={own}\n")),
    ]);
    for result in results {
        assert_has(
            &result,
            &["Nothing changed", "stands for nothing in this file", "copy each mask whole"],
        );
    }
    assert_eq!(project.read(".env"), original.as_bytes());
    assert!(!project.path("copy.env").exists());

    let [_, dropped] = project.call_tools([read(".env"), write(".env", "GH=\n")]);
    assert_has(&dropped, &["removed 1 masked value"]);
}

#[test]
fn no_other_call_may_write_a_mask_even_once_masking_is_off() {
    let project = Project::new();
    let original = format!("GH={}\n", token(7));
    project.write(".env", &original);
    let [mask] = masks_of(&project, ".env");
    let content = format!("GH={mask}\nA=1\n");
    let heredoc = bash(&format!("cat > .env <<'END'\n{content}END"));
    for enabled in ["true", "false"] {
        project.configure(format!("[plugins.policy-secrets]\nenabled = {enabled}"));
        let [denied] = project.call_tools([heredoc.clone()]);
        assert_has(&denied, &["Denied", &mask, "edit_file"]);
    }
    let (name, arguments) = write(".env", &content);
    let server = ModelServer::start([Reply::call(name, arguments), Reply::text("done")]);
    let first = project.logs()[0].file_stem().unwrap().to_str().unwrap().to_owned();
    project.run(&server, &["--resume", &first, "add A"]).expect(0);
    assert_has(server.requests()[1].results().last().unwrap(), &["masking is now off"]);
    assert_eq!(project.read(".env"), original.as_bytes());
}

#[test]
fn a_file_that_quotes_a_mask_stays_editable() {
    let project = Project::new();
    let quoted = format!("[masked-secret:{}]", "0a".repeat(6));
    project.write("notes.md", format!("It looks like {quoted}.\n"));
    let (old, new) = (format!("like {quoted}."), format!("like {quoted}, or [masked-secret:ID]."));
    project.call_tools([read("notes.md"), edit("notes.md", &old, &new)]);
    assert_eq!(project.read("notes.md"), format!("It looks {new}\n").as_bytes());
}

#[test]
fn masks_survive_a_resume_and_a_replay() {
    let project = Project::new();
    let key = private_key(20);
    project.write("key.pem", &key);
    let (name, arguments) = read("key.pem");
    let before = ModelServer::start([Reply::call(name, arguments), Reply::text("read")]);
    project.run(&before, &["look"]).expect(0);
    let page = &before.requests()[1].results()[0];
    let lines = page.lines().filter_map(|line| Some(format!("  {}\n", line.split_once('\t')?.1)));
    let (name, arguments) = write("key.pem", &format!("key: |\n{}", String::from_iter(lines)));
    let after = ModelServer::start([Reply::call(name, arguments), Reply::text("done")]);
    project.run(&after, &["--continue", "make it YAML"]).expect(0);

    let indented: String = key.lines().map(|line| format!("  {line}\n")).collect();
    assert_eq!(project.read("key.pem"), format!("key: |\n{indented}").as_bytes());
    assert!(after.requests()[0].messages().starts_with(before.requests()[1].messages()));
    let log = project.logs().pop().unwrap();
    let replayed = project.run_alone(&["sessions", "replay", log.to_str().unwrap()]).expect(0);
    assert_has(&replayed.stdout, &["identical"]);
}
