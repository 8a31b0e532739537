//! A child in a worktree of its own.

use harness_testkit::{ModelServer, Reply};
use serde_json::json;

use super::cast::{FREELY, bash, cast, delegate, results, text};
use crate::support::{CommandExt, Project, assert_has};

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
fn it_has_the_files_as_they_are_and_what_no_patch_holds_is_kept_or_named() {
    let project = Project::linked();
    project.write(".gitignore", "out/\nbuild/\n");
    project.in_shell("echo old | tee assumed skipped > racy");
    project.commit_all();
    // The last is edited in the same second as the index, so its size and time tell nothing.
    project.in_shell(
        "git config core.trustctime false; touch -t 200101010000 racy; git add racy
        git update-index --assume-unchanged assumed; git update-index --skip-worktree skipped
        echo new | tee assumed skipped > racy; touch -t 200101010000 racy .git/index",
    );
    let work = "cat assumed skipped racy; mkdir out build; echo one > 'out/a report'
        head -c 17000000 /dev/urandom > build/large; git init -q sub; echo two > sub/f";
    let kept = "cd $AGENT_DIR/worktrees/*.kept; cat out/* sub/f";
    let server = cast([
        (
            "Top",
            vec![
                delegate("Sub", json!({ "worktree": true })),
                bash(kept),
                delegate("More", json!({ "id": 1 })),
                text("ok"),
            ],
        ),
        ("Sub", vec![bash(work), text("Done.")]),
        // Its worktree is a new folder at the old path.
        ("More", vec![bash("echo more >> racy"), text("Done.")]),
    ]);
    project.run(&server, &["--approval", "allow", "Top"]).expect(0);
    assert_has(&results(&server, "Sub")[0], &["new\nnew\nnew"]);
    let told = results(&server, "Top");
    assert_has(&told[0], &[".kept: out, sub ]", "removed with the worktree: build/ ]"]);
    assert!(!told[0].contains("changed nothing"));
    assert_has(&told[1], &["one\ntwo"]);
    assert_has(&told[2], &[" new\n+more"]);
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

#[test]
fn an_ask_rule_on_the_original_holds_and_a_busy_job_costs_no_report() {
    let project = Project::linked();
    let file = project.write("a.txt", "one\n");
    project.commit_all();
    project.configure(format!(
        "[plugins.policy-approval.config]\nask = ['read_file({})']",
        file.display()
    ));
    let busy =
        json!({ "command": "while :; do : > $((RANDOM % 99)).out; done", "background": true });
    let server = cast([
        ("Top", vec![delegate("Sub", json!({ "worktree": true })), text("ok")]),
        ("Sub", vec![Reply::call("read_file", json!({ "path": "a.txt" })), text("Refused.")]),
        ("Busy", vec![delegate("Job", json!({ "worktree": true })), text("ok")]),
        (
            "Job",
            vec![
                Reply::call("bash", busy),
                bash("until [ -e 1.out ]; do :; done"),
                text("Left it on."),
            ],
        ),
    ]);
    project.run(&server, &["Top"]).expect(0);
    assert_has(&results(&server, "Sub")[0], &["Denied", "ask rule"]);
    project.run_freely(&server, &["Busy"]).expect(0);
    assert_has(&results(&server, "Busy")[0], &["Left it on.", "1.out", "is done"]);
}

#[test]
fn work_outlasts_a_crash_a_stop_and_a_conflict() {
    let project = Project::linked();
    project.write("a.txt", "one\n");
    project.commit_all();
    // A shallow clone, with a new file that is only staged.
    project.in_shell("git rev-parse HEAD > .git/shallow; echo new > b.txt; git add b.txt");
    let again = |task: &str| delegate(task, json!({ "id": 1, "background": task == "Wait" }));
    let begun = project.root.join("begun");
    let server = cast([
        ("Top", vec![delegate("Sub", json!({ "worktree": true }))]),
        ("Sub", vec![bash("echo child > a.txt"), Reply::hang()]),
        (
            "Next",
            vec![
                again("Wait"),
                bash(&format!("until [ -e {begun:?} ]; do sleep 0.01; done")),
                delegate("", json!({ "id": 1, "stop": true })),
                bash("echo parent > a.txt"),
                again("Last"),
                text("ok"),
            ],
        ),
        ("Wait", vec![bash(&format!("touch {begun:?}; sleep 600"))]),
        ("Last", vec![text("Nothing.")]),
    ]);
    let mut running = project.harness(&server).args(FREELY).arg("Top").start();
    server.wait_for(3);
    running.signal(rustix::process::Signal::KILL);
    running.wait();
    project.run_freely(&server, &["--continue", "Next"]).expect(0);
    let told = results(&server, "Top");
    assert_has(&told[3], &["is stopped", "-one\n+child", "git apply"]);
    let earlier = told[5].split("They are in ").nth(1).unwrap().split(" ]").next().unwrap();
    assert_has(&std::fs::read_to_string(earlier).unwrap(), &["+child"]);
}
