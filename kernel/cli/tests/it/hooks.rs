//! The user's programs before and after tools, and at a turn's end.

use std::os::unix::fs::PermissionsExt;

use harness_testkit::{ModelServer, Reply};
use rustix::process::Signal;
use serde_json::{Value, json};

use crate::plan::{bash, has_sandbox, replay, results, script, write};
use crate::support::{CommandExt, Project, assert_has, json_lines, wait_until};

const OFF: &[&str] = &["--sandbox", "off", "--approval", "allow"];

fn hooked(config: &str) -> Project {
    let project = Project::new();
    project.configure(format!("[plugins.hooks.config]\n{config}"));
    project
}

fn executable(project: &Project, path: &str, text: &str) {
    let path = project.write(path, format!("#!/bin/sh\n{text}\n"));
    std::fs::set_permissions(path, std::fs::Permissions::from_mode(0o755)).unwrap();
}

fn text(project: &Project, path: &str) -> String {
    String::from_utf8(project.read(path)).unwrap()
}

#[test]
fn each_hook_gets_its_json_and_nothing_of_a_call_runs_as_code() {
    let project = hooked(
        r#"before_tool = [{ command = "cat >> seen; env > env" }]
        after_tool = [{ command = ["cp", "{file}", "it's $(a) copy"] }, { command = "cat >> seen" }]
        turn_end = [{ command = "cat >> seen" }]"#,
    );
    let name = "-a $(touch ran) '\"; touch ran; `touch ran`";
    results(&project, OFF, [write(name, "é")]);
    assert_eq!(text(&project, "it's $(a) copy"), "é");
    assert!(!project.path("ran").exists());
    assert!(!text(&project, "env").contains("test-key"));
    let seen = json_lines(&text(&project, "seen"));
    let events = Vec::from_iter(seen.iter().map(|it| &it["hook_event_name"]));
    assert_eq!(events, ["PreToolUse", "PostToolUse", "Stop"]);
    assert!(seen.iter().all(|it| it["version"] == 1 && it["cwd"] == json!(project.workspace)));
    assert_eq!(seen[0]["session_id"], project.events()[0]["data"]["id"]);
    assert_eq!(seen[0]["tool_input"], json!({"path": name, "content": "é"}));
    assert_eq!(seen[0]["file"], json!(project.path(name)));
    assert_eq!(seen[1]["tool_response"]["status"], "ok");
    assert_eq!(seen[2]["last_assistant_message"], "done");

    replay(&project);
    assert_eq!(text(&project, "seen").lines().count(), 3);
}

#[test]
fn doctor_names_each_hook_that_cannot_start_and_runs_none() {
    let project = hooked(
        r#"before_tool = [
            { command = ["no-such-program", "{file}"] },
            { command = "./plain.sh" },
            { command = "sh hooks/absent.sh", unsandboxed = true },
        ]
        turn_end = [
            { command = "touch ran" },
            { command = ["./it's fine.sh"] },
            { command = "cd sub && ./made-later" },
            { command = "PATH=bin:$PATH own" },
        ]"#,
    );
    project.write("plain.sh", "true");
    executable(&project, "it's fine.sh", "touch ran");
    let ran = project.run_alone(&["doctor", "--json"]).expect(1);
    let findings: Vec<Value> = serde_json::from_str(&ran.stdout).unwrap();
    let texts = findings.iter().filter(|it| it["topic"] == "hooks").map(|it| &it["text"]);
    let texts = Vec::from_iter(texts.map(|it| it.as_str().unwrap()));
    let expected = ["7 set", "not on the PATH", "chmod +x", "there is no hooks/absent.sh"];
    assert_eq!(texts.len(), expected.len(), "{texts:?}");
    texts.iter().zip(expected).for_each(|(text, part)| assert_has(text, &[part]));
    assert!(!project.path("ran").exists());
}

#[test]
fn whatever_goes_wrong_before_a_tool_denies_it() {
    let project = hooked(
        r#"before_tool = [
            { files = ["two"], command = "echo not that one >&2; exit 2" },
            { files = ["one"], command = "false" },
            { files = ["slow"], command = "sleep 60", timeout_s = 1 },
            { files = ["absent"], command = ["./no-such-program"] },
            { files = ["killed"], command = "kill -9 $$" },
            { files = ["json/"], command = ["echo", "\uFEFFchecking\r\n", '{"hookSpecificOutput": {"permissionDecision": "deny", "permissionDecisionReason": "in JSON"}}'] },
            { files = ["long"], command = '''printf '{"reason": "%300000s", "decision": "block"}' x''' },
            { tools = ["bash", "delete_*"], command = "false" },
        ]"#,
    );
    let paths = ["two", "deep/one", "slow", "absent", "killed", "json/a", "long", "fine"];
    // The last is more than a pipe holds, and its hook reads none of it.
    let content = |path| "x".repeat(if path == "json/a" { 70_000 } else { 1 });
    let told = results(&project, OFF, paths.map(|path| write(path, &content(path))));
    let reasons = [
        "not that one",
        "exit status 1",
        "after 1 s",
        "could not be started",
        "SIGKILL",
        "in JSON",
        "too long",
    ];
    for ((path, told), reason) in paths.iter().zip(&told).zip(reasons) {
        assert_has(told, &["Denied: the hook `", reason]);
        assert!(!project.path(path).exists());
    }
    assert!(project.path("fine").exists(), "{}", told[7]);
}

#[test]
fn a_cancel_stops_a_hook_and_its_call() {
    let project = hooked("before_tool = [{ command = 'touch began; sleep 600' }]");
    let server = ModelServer::start(script([write("new", "")]));
    let mut run = project.harness(&server).arg("go").start();
    wait_until("the hook runs", || project.path("began").exists());
    run.signal(Signal::INT);
    run.wait().expect(130);
    let result = project.events().into_iter().find(|it| it["type"] == "tool/result").unwrap();
    assert_has(&result.to_string(), &["never ran"]);
    assert!(!project.path("new").exists());
}

#[test]
fn a_hook_cannot_allow_what_the_policy_does_not() {
    let allow = r#"{"hookSpecificOutput": {"permissionDecision": "allow"}}"#;
    let project = hooked(&format!("before_tool = [{{ command = ['echo', '{allow}'] }}]"));
    project.write("kept", "");
    let [told] = results(&project, &[], [("delete_file", json!({"path": "kept"}))]);
    assert_has(&told, &["needs approval"]);
    assert!(project.path("kept").exists());
}

#[test]
fn a_complaint_joins_the_result_or_withholds_it_and_is_plain_masked_and_short() {
    let project = hooked(
        r#"after_tool = [
            { tools = ["write_file"], command = "./noisy" },
            { tools = ["read_file"], command = "! grep -q CLASSIFIED", withhold = true },
        ]
        turn_end = [{ command = "./noisy", max_retries = 1 }]"#,
    );
    let token = format!("ghp_{}", "aB3dE6gH9jK2mN5pQ8sT1vW4yZ7cF0iL3oR6");
    let noise =
        format!(r"printf '\033[31mred\033[0m\007 {token}\n'; seq 200000; echo last; exit 1");
    executable(&project, "noisy", &noise);
    project.write("secret", "CLASSIFIED");
    let read = |path| ("read_file", json!({ "path": path }));
    let calls = [write("a", "open"), read("secret"), read("a")];
    let server = ModelServer::start(script(calls).chain([Reply::text("done again")]));
    project.run(&server, &[OFF, &["go"]].concat()).expect(0);
    let last = server.requests().pop().unwrap();
    let told = last.results();
    for noisy in [&told[0], last.contents("user").last().unwrap()] {
        assert_has(noisy, &["\nred [masked-secret:", "[…]", "200000\nlast"]);
        assert!(noisy.len() < 9000);
    }
    assert_has(&told[0], &["Created `a`"]);
    assert_has(&told[1], &["withheld"]);
    assert_has(&told[2], &["open"]);
    let log = std::fs::read_to_string(&project.logs()[0]).unwrap();
    assert!(!log.contains(&token) && !log.contains("CLASSIFIED") && !log.contains("u001b"));
}

#[test]
fn an_edit_can_follow_a_formatter_without_another_read() {
    let project = hooked(
        r#"after_tool = [{ tools = ["*_file"], files = ["*.txt"], command = 'tr a-z A-Z < "$HOOK_FILE" > tidy; cat tidy > "$HOOK_FILE"' }]"#,
    );
    let edit = |path, old| ("edit_file", json!({"path": path, "old_text": old, "new_text": "3"}));
    let long = "line\n".repeat(2000) + "end\n";
    let calls = [
        write("a.txt", "one\ntwo\n"),
        edit("a.txt", "TWO"),
        write("b.txt", &long),
        edit("b.txt", "END"),
    ];
    let told = results(&project, OFF, calls);
    assert_has(&told[0], &["A hook then changed the file", "-two\n+ONE\n+TWO\n"]);
    assert_eq!(text(&project, "a.txt"), "ONE\n3\n");
    assert_has(&told[2], &["Read it before you edit"]);
    assert_has(&told[3], &["has changed since you last read it"]);
}

#[test]
fn a_turns_end_sends_the_agent_back_a_bounded_number_of_times() {
    let project = hooked(
        r#"turn_end = [
            { command = "test -e fixed || { echo it is not fixed; exit 2; }" },
            { command = "cat >> seen; echo never; exit 1", max_retries = 2, tools = ["write_file"] },
            { command = "./absent" },
        ]"#,
    );
    let fix = Reply::call("write_file", json!({"path": "fixed", "content": ""}));
    let later = ["2", "3", "4", "idle"].map(Reply::text);
    let server = ModelServer::start([Reply::text("1"), fix].into_iter().chain(later));
    let ran = project.run(&server, &[OFF, &["go"]].concat()).expect(0);
    let ran = ran.says(&["back to work (2 of 2)", "the turn ends, though", "could not be started"]);
    assert_eq!(ran.stdout, "4\n");
    assert_has(server.requests()[1].contents("user").last().unwrap(), &["it is not fixed"]);
    let active = |seen: Value| seen["stop_hook_active"] == true;
    let seen = || Vec::from_iter(json_lines(&text(&project, "seen")).into_iter().map(active));
    assert_eq!(seen(), [false, true, true]);

    project.run(&server, &[OFF, &["--continue", "only talk"]].concat()).expect(0);
    assert_eq!(seen().len(), 3);
}

#[test]
fn the_agent_cannot_edit_a_hooks_script_and_a_changed_one_never_runs() {
    let project = hooked("before_tool = [{ command = 'X=1 sh -e tools/guard.sh notes.txt' }]");
    project.write("tools/guard.sh", "true\n");
    let calls = [
        ("read_file", json!({"path": "tools/guard.sh"})),
        write("tools/guard.sh", "touch ran"),
        write("notes.txt", "free"),
        bash("echo touch ran > tools/guard.sh"),
        bash("true"),
    ];
    let told = results(&project, OFF, calls);
    assert_has(&told[1], &["protected"]);
    assert_eq!(text(&project, "notes.txt"), "free");
    assert_has(&told[4], &["Denied", "guard.sh has changed"]);
    assert!(!project.path("ran").exists());
}

#[test]
fn a_script_is_protected_however_it_is_started_and_a_formatters_files_are_not() {
    let guards = [
        ("bash -euo pipefail a.sh", "a.sh"),
        ("python3 -W ignore b.py", "b.py"),
        ("uv run --with x python c.py", "c.py"),
        ("sh d", "d"),
        ("node -r ./pre.js e.js", "e.js"),
        ("node --require=./f.js main.js", "f.js"),
        ("conda run -n x python g", "g"),
        ("uv run h.py", "h.py"),
        ("python3 < i", "i"),
        ("awk -f j", "j"),
        ("sh run.sh k.json", "k.json"),
        ("deno run -A l.ts", "l.ts"),
    ];
    let formatters =
        "{ command = 'uv run --project . ruff format m.py', unsandboxed = true, tools = ['bash'] },
        { command = 'python3 -m black m.py; sh -e format.sh m.py; bun test; npx -y prettier m.py', tools = ['bash'] }";
    let entries = guards
        .map(|(line, _)| format!("{{ command = '{line}', unsandboxed = true, tools = ['bash'] }}"));
    let project = hooked(&format!("after_tool = [{}, {formatters}]", entries.join(",")));
    let files = Vec::from_iter(guards.map(|(_, file)| file).into_iter().chain(["m.py", "test/a"]));
    for file in &files {
        project.write(file, "true\n");
    }
    let delete = |at: usize| ("delete_file", json!({ "path": files[at] }));
    let told: [String; 14] = results(&project, OFF, std::array::from_fn(delete));
    for (at, (file, told)) in files.iter().zip(told).enumerate() {
        assert_eq!(told.contains("protected"), at < guards.len(), "{file}: {told}");
        assert_eq!(project.path(file).exists(), at < guards.len(), "{file}: {told}");
    }
}

#[test]
fn a_hook_for_bash_sees_a_typed_line_whole_and_a_jobs_output() {
    let project = hooked(
        r#"before_tool = [{ tools = ["bash"], command = "! grep -q touch" }]
        after_tool = [{ tools = ["bash"], command = "! grep -q CLASSIFIED", withhold = true }]"#,
    );
    project.write("secret", "CLASSIFIED");
    let keys = |text| ("bash", json!({"command": text, "job": 1}));
    let later = "until [ -e go ]; do sleep 0.02; done; cat secret";
    let calls = [
        ("bash", json!({"command": "sh", "terminal": true})),
        keys("tou"),
        keys("ch yes\n"),
        ("bash", json!({"command": later, "background": true})),
        write("go", ""),
        ("job", json!({"id": 2, "wait_s": 60})),
    ];
    let told = results(&project, OFF, calls);
    assert_has(&told[2], &["Denied: the hook"]);
    assert!(!project.path("yes").exists());
    assert_has(&told[5], &["withheld"]);
}

#[test]
fn hooks_run_in_the_sandbox_unless_their_config_says_otherwise() {
    let project = hooked(
        r#"after_tool = [
            { command = "touch ../confined" },
            { command = "touch ../free; env > ../env", unsandboxed = true },
        ]"#,
    );
    let is_enforced = has_sandbox();
    for mode in ["workspace", "read-only"] {
        results(&project, &["--sandbox", mode], [("list_dir", json!({}))]);
        assert_eq!(project.root.join("confined").exists(), !is_enforced);
        std::fs::remove_file(project.root.join("free")).unwrap();
        assert!(!text(&project, "../env").contains("test-key"));
    }
}

#[test]
fn layers_add_up_and_a_workspace_counts_only_once_trusted() {
    let entry = |word| format!("[[plugins.hooks.config.turn_end]]\ncommand = 'echo {word} >> ran'");
    let project = Project::new();
    project.configure(entry("user"));
    project.write(".harness/config.toml", entry("project"));
    results(&project, OFF, []);
    project.run_alone(&["trust"]).expect(0);
    results(&project, OFF, []);
    assert_eq!(text(&project, "ran"), "user\nuser\nproject\n");
}

#[test]
fn mistakes_in_the_config_are_named() {
    let server = ModelServer::start([Reply::text("done")]);
    let project = Project::linked();
    let run = |hook: &str| {
        project.configure(format!("[plugins.hooks.config]\nbefore_tool = [{{ {hook} }}]"));
        project.run(&server, &["go"])
    };
    for (hook, said) in [
        ("command = []", "is empty"),
        ("command = 'fmt {file}'", "$HOOK_FILE"),
        ("command = 'x', tools = ['Edit|Write']", "write a list"),
        ("command = 'x', files = ['[a']", "not a pattern"),
        ("command = 'x', withhold = true", "only for `after_tool`"),
        ("command = 'bash \"$PWD/guard.sh\"', unsandboxed = true", "`protect`"),
        ("command = '$(pwd)/guard', unsandboxed = true", "`protect`"),
        ("command = 'cd hooks && sh guard', unsandboxed = true", "`protect`"),
        ("command = 'x', tool = ['bash']", "tools"),
    ] {
        run(hook).expect(2).says(&[said]);
    }
    run("command = 'x', tools = ['Bash']").expect(0).says(&["`Bash`, which is no tool"]);
}
