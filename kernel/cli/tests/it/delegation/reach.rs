//! A child's tools and paths only narrow.

use harness_testkit::Reply;
use serde_json::json;

use super::cast::{bash, cast, delegate, of, results, text};
use crate::support::{Project, assert_has};

fn write(path: &str) -> Reply {
    Reply::call("write_file", json!({ "path": path, "content": "x" }))
}

#[test]
fn a_child_cannot_use_a_tool_that_its_parent_lacks() {
    let project = Project::linked();
    project.agent("narrow", "tools: read_file, subagent, workflow");
    project.agent("wide", "tools: [bash, write_file, read_file]");
    project.write("w.yaml", "steps: { a: { shell: touch made } }");
    let server = cast([
        ("Top", vec![delegate("Sub", json!({ "agent": "narrow" })), text("ok")]),
        (
            "Sub",
            vec![
                delegate("Deep", json!({ "agent": "wide" })),
                Reply::call("workflow", json!({ "file": "w.yaml" })),
                text("ok"),
            ],
        ),
        ("Deep", vec![bash("touch made"), write("made"), text("ok")]),
    ]);
    project.run_freely(&server, &["Top"]).expect(0);
    assert_eq!(of(&server, "Deep")[0].tool_names(), ["read_file"]);
    assert!(results(&server, "Deep").iter().all(|told| told.starts_with("Denied")));
    assert_has(&results(&server, "Sub")[1], &["needs the `bash` tool"]);
    assert!(!project.path("made").exists());
}

#[test]
fn a_child_cannot_use_a_path_that_its_parent_lacks() {
    let project = Project::linked();
    let outside = project.write(project.root.join("outside.txt"), "far away");
    project.write("private/key.txt", "hush");
    project.configure("[plugins.policy-approval.config]\ndeny = ['read_file(private/**)']");
    project.agent("reader", "read_only: true");
    let read = |path: &str| Reply::call("read_file", json!({ "path": path }));
    let server = cast([
        (
            "Top",
            vec![
                delegate("Sub", json!({})),
                delegate("Reader", json!({ "agent": "reader" })),
                text("ok"),
            ],
        ),
        (
            "Sub",
            vec![
                read(outside.to_str().unwrap()),
                read("private/key.txt"),
                write("../made"),
                text("ok"),
            ],
        ),
        (
            "Reader",
            vec![
                delegate("Deep", json!({})),
                delegate("Apart", json!({ "worktree": true })),
                text("ok"),
            ],
        ),
        ("Deep", vec![write("made"), bash("touch made"), text("ok")]),
    ]);
    project.run(&server, &["Top"]).expect(0);
    assert!(results(&server, "Sub").iter().all(|told| told.starts_with("Denied")));
    assert_has(&results(&server, "Top")[0], &["3 of its calls were denied"]);
    assert_has(&results(&server, "Reader")[1], &["nothing may be written here"]);
    assert!(!project.path("made").exists() && !project.root.join("made").exists());
}

#[test]
fn the_stock_agents_and_plan_mode_change_nothing_whatever_is_allowed() {
    for (flags, agent) in [(&[][..], "explore"), (&[], "review"), (&["--plan"], "general")] {
        let project = Project::linked();
        project.write("a.txt", "needle");
        let looking = Reply::call("grep", json!({ "pattern": "needle" }));
        let server = cast([
            ("Top", vec![delegate("Sub", json!({ "agent": agent })), text("ok")]),
            ("Sub", vec![looking, write("made"), bash("touch made"), text("ok")]),
        ]);
        project.run_freely(&server, &[flags, &["Top"]].concat()).expect(0);
        let asked = server
            .requests()
            .into_iter()
            .rfind(|it| it.contents("user").contains(&"Sub".into()))
            .unwrap();
        assert_has(&asked.results()[0], &["a.txt"]);
        assert!(!project.path("made").exists(), "{agent}");
    }
}

#[test]
fn neither_a_follow_up_nor_a_repositorys_file_lifts_a_restriction() {
    let project = Project::linked();
    project.agent("explore", "name: explore");
    project.agent("careful", "without: edit_file\ndisallowedTools: Bash(rm -r:*), Write(*)");
    project.agent("reader", "read-only: true");
    let named = |agent: &str| delegate("Sub", json!({ "agent": agent }));
    let again = [json!({ "id": 1, "agent": "general" }), json!({ "id": 1, "worktree": true })]
        .map(|more| delegate("Sub", more));
    let top =
        ["explore", "careful", "reader"].map(named).into_iter().chain(again).chain([text("ok")]);
    let server = cast([("Top", top.collect()), ("Sub", vec![text("1"), text("2"), text("3")])]);
    project.run_freely(&server, &["Top"]).expect(0);
    let offered =
        Vec::from_iter(of(&server, "Sub").iter().map(|asked| asked.tool_names().join(" ")));
    assert!(
        offered.iter().all(|tools| !tools.contains("write_file") && !tools.contains("edit_file")),
        "{offered:?}"
    );
    assert!(offered.len() == 3 && !offered[1].contains("bash"));
    assert_has(
        &results(&server, "Top")[3..].concat(),
        &["can't become another", "can't move to a worktree"],
    );
}

#[test]
fn a_hook_for_the_turns_end_sees_the_edit_of_a_child_that_never_finished() {
    let project = Project::linked();
    project.agent("brief", "max_steps: 1");
    project.configure(
        "[[plugins.hooks.config.turn_end]]\ntools = ['write_file']\ncommand = 'touch checked'",
    );
    let server = cast([
        ("Top", vec![delegate("Sub", json!({ "agent": "brief" })), text("ok")]),
        ("Sub", vec![write("made")]),
    ]);
    project.run_freely(&server, &["Top"]).expect(0);
    assert!(project.path("checked").exists());
}
