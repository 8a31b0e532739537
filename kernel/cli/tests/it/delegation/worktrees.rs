//! A child in a worktree of its own.

use harness_testkit::{ModelServer, Reply};
use serde_json::json;

use super::cast::{bash, cast, delegate, results, text};
use crate::support::{Project, assert_has};

#[test]
fn its_changes_come_back_as_a_diff_that_applies_and_the_repository_is_untouched() {
    for (sandbox, folder) in [("off", "."), ("workspace", "."), ("workspace", "sub")] {
        let project = Project::linked();
        project.write("sub/keep", "");
        project.write(format!("{folder}/a.txt"), "one\n");
        project.commit_all();
        project.write(format!("{folder}/a.txt"), "one\nunsaved\n");
        let state = "find .git -type f | sort | xargs cksum; cat a.txt sub/a.txt 2>&1 || true";
        let before = project.in_shell(state);
        let server = cast([
            (
                "Top",
                vec![
                    delegate("Sub", json!({ "worktree": true })),
                    delegate("More", json!({ "id": 1 })),
                    text("ok"),
                ],
            ),
            ("Sub", vec![bash("git status --short; echo two >> a.txt"), text("Added.")]),
            (
                "More",
                vec![
                    Reply::call("write_file", json!({ "path": "b.txt", "content": "new\n" })),
                    text("Made."),
                ],
            ),
        ]);
        let flags = ["-C", folder, "--approval", "allow", "--sandbox", sandbox];
        project.run(&server, &[&flags[..], &["Top"]].concat()).expect(0);
        let told = results(&server, "Top").remove(1);
        assert_has(&told, &["Made.", " unsaved\n+two", "+new", "not in the workspace"]);
        assert_eq!(project.in_shell(state), before);

        let command = told.split("run: ").nth(1).unwrap().split(" ]").next().unwrap();
        let server = ModelServer::start([
            bash(&format!("{command} && cat a.txt b.txt && ls $AGENT_DIR/worktrees")),
            text("ok"),
        ]);
        project.run(&server, &[&flags[..], &["Take"]].concat()).expect(0);
        let applied = server.requests()[1].results().remove(0);
        assert!(
            applied.starts_with("one\nunsaved\ntwo\nnew\n") && applied.lines().count() == 6,
            "{applied}"
        );
    }
}

#[test]
fn what_is_denied_in_the_repository_is_denied_in_its_copy_and_no_repository_is_an_error() {
    let project = Project::linked();
    let secret = project.write("private/key.txt", "hush");
    project.configure(format!(
        "[plugins.policy-approval.config]\ndeny = ['read_file({})']",
        secret.display()
    ));
    let script = || {
        cast([
            ("Top", vec![delegate("Sub", json!({ "worktree": true })), text("ok")]),
            (
                "Sub",
                vec![Reply::call("read_file", json!({ "path": "private/key.txt" })), text("ok")],
            ),
        ])
    };
    let server = script();
    project.run_freely(&server, &["Top"]).expect(0);
    assert_has(&results(&server, "Top")[0], &["no worktree could be made", "not a git repository"]);
    project.commit_all();
    let server = script();
    project.run_freely(&server, &["Top"]).expect(0);
    assert_has(&results(&server, "Sub")[0], &["Denied"]);
    assert_has(&results(&server, "Top")[0], &["changed nothing"]);
}
