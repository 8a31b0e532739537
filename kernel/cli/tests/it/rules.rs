//! Allow, ask and deny rules, as a user meets them.

use std::os::unix::fs::symlink;
use std::process::Command;

use harness_testkit::{ModelServer, Reply};
use serde_json::{Value, json};

use crate::pty::Terminal;
use crate::support::{CommandExt, Project, assert_has};

const REFUSING: &[&str] = &["--sandbox", "off", "--approval", "deny"];
const APPROVING: &[&str] = &["--sandbox", "off", "--approval", "allow"];

fn with_rules(rules: &str) -> Project {
    let project = Project::new();
    project.configure(format!("[plugins.policy-approval.config]\n{rules}"));
    project
}

fn bash(command: &str) -> (&'static str, Value) {
    ("bash", json!({ "command": command }))
}

fn script(calls: impl IntoIterator<Item = (&'static str, Value)>) -> ModelServer {
    let calls = calls.into_iter().map(|(name, arguments)| Reply::call(name, arguments));
    ModelServer::start(calls.chain([Reply::text("done")]))
}

/// What the model is told of each call.
fn told<const N: usize>(
    project: &Project,
    flags: &[&str],
    calls: [(&'static str, Value); N],
) -> [String; N] {
    let server = script(calls);
    project.run(&server, &[flags, &["go"]].concat()).expect(0);
    let mut results = server.requests().last().unwrap().results();
    results.split_off(results.len() - N).try_into().unwrap()
}

/// Asserts how `rules check` begins its answer for each command, with no sandbox.
#[track_caller]
fn check(project: &Project, verdict: &str, commands: &[&str]) {
    for command in commands {
        let said =
            project.run_alone(&["--sandbox", "off", "rules", "check", command]).expect(0).stdout;
        assert!(said.starts_with(verdict), "{command}: {said}");
    }
}

#[test]
fn an_allow_rule_does_not_cover_what_is_chained_to_it() {
    let project = with_rules("allow = ['bash(echo *)']");
    let chains =
        ["&&", ";", "|", "&", "\n"].map(|joint| bash(&format!("echo a {joint} touch mark")));
    for result in told(&project, REFUSING, chains) {
        assert_has(&result, &["Denied: it needs approval", "`touch mark`"]);
    }
    assert!(!project.path("mark").exists());
    let [both, quoted] =
        told(&project, REFUSING, [bash("echo a && echo b"), bash("echo 'a && b'")]);
    assert!(both.starts_with("a\nb") && quoted.starts_with("a && b"), "{both}\n{quoted}");
}

#[test]
fn an_allow_rule_does_not_cover_a_redirect() {
    let project = with_rules("allow = ['bash(cat *)', 'write_file(logs/)']");
    project.write("a.txt", "new");
    project.write("b.txt", "old");
    project.write("logs/a", "");
    symlink("../b.txt", project.path("logs/link")).unwrap();
    let writes = ["cat a.txt > b.txt", "cat > b.txt <<END\nnew\nEND", "cat a.txt > logs/link"];
    for result in told(&project, REFUSING, writes.map(bash)) {
        assert_has(&result, &["Denied: it needs approval", "b.txt"]);
    }
    assert_eq!(project.read("b.txt"), b"old");
    let harmless = ["cat a.txt 2>&1", "cat a.txt 2>/dev/null", "cat <a.txt >logs/a; cat logs/a"];
    for result in told(&project, REFUSING, harmless.map(bash)) {
        assert!(result.starts_with("new"), "{result}");
    }
}

#[test]
fn a_read_deny_holds_for_searches_links_edits_and_commands() {
    let project = with_rules("deny = ['read_file(**/*.pem)', 'read_file(vault/)']");
    project.write("keys/a.pem", "token SECRET");
    project.write("vault/b.txt", "token SECRET");
    project.write("open.txt", "token public");
    symlink("keys/a.pem", project.path("link.txt")).unwrap();
    let refused = [
        ("read_file", json!({ "path": "keys/a.pem" })),
        ("read_file", json!({ "path": "link.txt" })),
        ("grep", json!({ "pattern": "token", "path": "vault" })),
        ("write_file", json!({ "path": "keys/new.pem", "content": "" })),
        bash("cat link.txt"),
        bash("cd keys && head -1 *"),
        bash("tr a b < vault/b.txt"),
        bash("dd if=keys/a.pem"),
    ];
    for result in told(&project, APPROVING, refused) {
        assert_has(&result, &["Denied: the deny rule `read_file("]);
    }
    let passed = [
        ("grep", json!({ "pattern": "token" })),
        ("glob", json!({ "pattern": "**/*" })),
        bash("echo keys/a.pem >> .gitignore; grep -c missing.pem open.txt; ls open.txt"),
    ];
    for result in told(&project, APPROVING, passed) {
        assert_has(&result, &["open.txt"]);
        assert!(!["SECRET", "a.pem", "b.txt"].iter().any(|it| result.contains(it)), "{result}");
    }
}

#[test]
fn a_write_deny_leaves_reading_and_an_ask_rule_keeps_a_file_out_of_searches() {
    let project = with_rules("deny = ['edit_file(/**/*.lock)']\nask = ['read_file(.env)']");
    project.write("a.lock", "x=1");
    project.write("sub/.env", "x=2");
    let [write, delete, sed, cat, read, grep] = told(
        &project,
        REFUSING,
        [
            ("write_file", json!({ "path": "a.lock", "content": "" })),
            ("delete_file", json!({ "path": "a.lock" })),
            bash("sed -i s/1/2/ a.lock"),
            bash("cat a.lock"),
            ("read_file", json!({ "path": "sub/.env" })),
            ("grep", json!({ "pattern": "x=" })),
        ],
    );
    [write, delete, sed]
        .iter()
        .for_each(|result| assert_has(result, &["the deny rule `edit_file("]));
    assert_has(&read, &["needs approval", "the ask rule `read_file(.env)`"]);
    assert!(
        cat.starts_with("x=1") && grep.contains("x=1") && !grep.contains("x=2"),
        "{cat}\n{grep}"
    );
    let [approved] =
        told(&project, APPROVING, [("grep", json!({ "pattern": "x=", "path": "sub/.env" }))]);
    assert_has(&approved, &["x=2"]);
}

#[test]
fn an_allow_rule_opens_a_real_path_outside() {
    let project = with_rules("allow = ['read_file(~/notes/*.md)']");
    project.write("../notes/a.md", "mine");
    let other = project.write("../other/b[1].md", "not mine");
    symlink(&other, project.root.join("notes/link.md")).unwrap();
    let read = |path| ("read_file", json!({ "path": path }));
    let [mine, linked] =
        told(&project, REFUSING, [read("../notes/a.md"), read("../notes/link.md")]);
    assert_has(&mine, &["mine"]);
    assert_has(&linked, &["Denied", "other/b[1].md"]);
    let said = project.run_alone(&["rules", "check", "--as", "read", "../notes/link.md"]).expect(0);
    assert_has(&said.stdout, &[r"/other/b\[1\].md)"]);
}

#[test]
fn a_read_only_command_must_stay_inside() {
    let project = Project::new();
    project.write("src/a.rs", "");
    project.write("odd/-o", "");
    project.write("../secret", "");
    symlink("../secret", project.path("link")).unwrap();
    check(
        &project,
        "allow",
        &["ls -la", "cd src && wc -l *.rs", "grep -rn a . | head -3", "find src -name '*.rs'"],
    );
    check(
        &project,
        "ask",
        &[
            "cat link",
            "cat l*",
            "cat ../secret",
            "cat ~/secret",
            "cd .. && ls",
            "cat $x",
            "cd odd; sort *",
            "grep -R a .",
            "sort < link",
            "cat /proc/self/cwd/src/a.rs",
        ],
    );
    project.configure("plugins.workspace.config.hide = ['src/a.rs']");
    check(&project, "ask", &["cat src/a.rs", "cat src/*", "grep -r a ."]);
}

#[test]
fn git_is_read_only_unless_the_repository_names_a_program() {
    let project = Project::new();
    let git = |arguments: &[&str]| {
        Command::new("git").current_dir(&project.workspace).args(arguments).ran().expect(0)
    };
    check(&project, "ask", &["git status"]);
    git(&["init"]);
    project.write("a", "");
    git(&["add", "a"]);
    check(&project, "allow", &["git status -s && git log --oneline -3", "git diff HEAD -- a"]);
    check(
        &project,
        "ask",
        &["git diff --output=x", "git diff ../a ../b", "git -c a=b status", "git branch x"],
    );
    git(&["config", "core.fsmonitor", "./a"]);
    check(&project, "ask", &["git status"]);
}

#[test]
fn checking_out_a_name_changes_a_file_if_there_is_one_and_no_such_branch() {
    let project =
        with_rules("allow = ['bash(git *)']\ndeny = ['delete_file(a)', 'delete_file(b)']");
    for file in ["a", "b", ".git/refs/heads/b"] {
        project.write(file, "");
    }
    check(&project, "deny", &["git checkout a", "git checkout HEAD a"]);
    check(&project, "allow", &["git checkout main", "git checkout b", "git checkout -b a main"]);
}

#[test]
fn git_leaves_the_sandbox_by_a_wildcard_only_for_a_configured_remote() {
    let project = with_rules("allow = ['unsandboxed(git push *)', 'unsandboxed(git push ../b *)']");
    project.write(".git/config", "[remote \"fork\"]\n\turl = ../a\n");
    let cases = [("fork main", "allow"), ("../b main", "allow"), ("origin", "ask"), ("./a", "ask")];
    for (arguments, verdict) in cases {
        let command = format!("git push {arguments}");
        let said = project.run_alone(&["rules", "check", "--as", "unsandboxed", &command]).stdout;
        assert!(said.starts_with(verdict), "{command}: {said}");
    }
}

#[test]
fn a_sandboxed_command_runs_unasked_unless_it_deletes_and_cannot_read_a_denied_folder() {
    let project = with_rules("deny = ['read_file(./vault/)']");
    project.write("vault/a", "SECRET");
    // Under Landlock, no file can be added beside a hidden one.
    project.write("out/old", "");
    let calls =
        ["for f in a b; do touch out/$f; done", "env rm out/a", "v=va; cat ${v}ult/a"].map(bash);
    let [touch, remove, computed] = told(&project, &[], calls);
    if touch.contains("in no sandbox") {
        return assert!(!project.path("out/a").exists());
    }
    assert!(project.path("out/a").exists() && project.path("out/b").exists(), "{touch}");
    assert_has(&remove, &["Denied", "needs approval"]);
    assert!(computed.contains("vault/a") && !computed.contains("SECRET"), "{computed}");
}

#[test]
fn deny_rules_accumulate_and_a_bare_one_hides_its_tool() {
    let project = with_rules("deny = ['bash(touch *)']");
    let team =
        project.write("../team.toml", "plugins.policy-approval.config.deny = ['delete_*', 'slip']");
    let server = script([bash("env touch mark")]);
    let ran = project
        .run(&server, &[APPROVING, &["-c", team.to_str().unwrap(), "go"]].concat())
        .expect(0);
    ran.says(&["the rule `slip` names no tool"]);
    assert_has(
        &server.requests()[1].results()[0],
        &["the deny rule `bash(touch *)` forbids `touch mark`"],
    );
    let explain = |tool| {
        project
            .run(&server, &["-c", team.to_str().unwrap(), "tools", "explain", tool])
            .expect(0)
            .stdout
    };
    assert_has(&explain("delete_file"), &["registered", "the deny rule `delete_*`"]);
    assert_has(&explain("bash"), &["deny rules: `bash(touch *)`", "mode `ask`"]);
    assert_has(&project.run(&server, &["doctor"]).stdout, &["mode `ask`", "1 deny, 0 ask"]);
}

#[test]
fn a_bad_rule_is_a_config_error() {
    let project = with_rules("deny = ['Bash(rm *)']");
    project.run(&script([]), &["go"]).expect(2).says(&[
        "`deny`",
        "`Bash(rm *)`",
        "called `bash`",
        "policy-approval",
    ]);
}

fn answer(project: &Project, command: &str, keys: &str) {
    let server = script([bash(command)]);
    let mut harness = project.harness(&server);
    harness.args(["--sandbox", "off", "go"]);
    let mut terminal = Terminal::start(harness, |_| {});
    terminal.wait_for("Allow?");
    terminal.press(keys);
    terminal.finish(0);
}

#[test]
fn a_session_rule_survives_a_resume_and_no_more() {
    let project = Project::new();
    answer(&project, "touch mark", "s\n");
    let [resumed] =
        told(&project, &[REFUSING, &["--continue"]].concat(), [bash("touch mark; echo ran")]);
    let [fresh] = told(&project, REFUSING, [bash("touch mark")]);
    assert!(resumed.starts_with("ran") && fresh.starts_with("Denied"), "{resumed}\n{fresh}");
}

#[test]
fn an_always_rule_is_saved_outside_the_workspace_and_can_be_removed() {
    let project = Project::new();
    answer(&project, "touch mark", "a\n");
    assert_eq!(project.workspace.read_dir().unwrap().count(), 1);
    assert_has(
        &project.run_alone(&["rules", "list"]).expect(0).stdout,
        &["allow", "bash(touch mark)", "home/rules.txt"],
    );
    check(&project, "allow: it is allowed by `bash(touch mark)`", &["touch mark"]);
    assert_has(&project.run_alone(&["-C", "..", "rules", "list"]).expect(0).stdout, &["No rules"]);
    project.run_alone(&["rules", "remove", "bash(touch mark)"]).expect(0);
    check(&project, "ask", &["touch mark"]);
    project.run_alone(&["rules", "remove", "bash(touch mark)"]).expect(1).says(&["is not saved"]);
}

#[test]
fn processes_that_change_saved_rules_at_once_lose_no_change() {
    let project = Project::new();
    let rules: Vec<String> = (0..9).map(|number| format!("bash(make t{number})")).collect();
    let file = project.write(
        project.home.join("rules.txt"),
        format!("[{}]\n{}", project.workspace.display(), rules.join("\n")),
    );
    let running: Vec<_> = rules[1..]
        .iter()
        .map(|rule| project.command().args(["rules", "remove", rule]).start())
        .collect();
    running.into_iter().for_each(|process| drop(process.wait().expect(0)));
    assert!(std::fs::read_to_string(file).unwrap().ends_with("]\nbash(make t0)\n"));
}
