//! Checkpoints, `sessions rewind`, `/rewind` and `/diff`.

use std::fs;
use std::path::Path;
use std::process::Command;

use harness_testkit::{ModelServer, Reply};
use rustix::process::Signal;
use serde_json::json;

use crate::pty::Terminal;
use crate::support::{CommandExt, Project, Ran, assert_has, wait_until};

const FREELY: [&str; 4] = ["--approval", "allow", "--sandbox", "off"];

fn bash(command: &str) -> Reply {
    Reply::call("bash", json!({ "command": command }))
}

/// A model that runs one of these in each turn.
fn model(commands: &[&str]) -> ModelServer {
    ModelServer::start(commands.iter().flat_map(|command| [bash(command), Reply::text("done")]))
}

fn sh(folder: &Path, script: &str) -> String {
    let mut shell = Command::new("sh");
    shell.args(["-ec", script]).current_dir(folder).env("GIT_CONFIG_GLOBAL", "/dev/null");
    shell.ran().expect(0).stdout
}

/// Every path's kind, mode and target, and every file's checksum, `.git` included.
fn state(folder: &Path) -> String {
    let modes = "find . -exec ls -ld {} + | awk '{ print $1, $9, $11 }' | sort";
    sh(folder, &format!("{modes}; find . -type f -exec cksum {{}} + | sort"))
}

impl Project {
    fn only_id(&self) -> String {
        self.logs()[0].file_stem().unwrap().display().to_string()
    }

    /// Runs a turn or a command for each line, in the session that there is, if any.
    fn converse(&self, server: &ModelServer, flags: &[&str], lines: &str) -> Ran {
        let mut command = self.harness(server);
        command.args((!self.logs().is_empty()).then_some("--continue"));
        self.run_lines(command.args(FREELY).args(flags), lines)
    }

    /// From another folder than the workspace.
    fn rewind(&self, flags: &[&str]) -> Ran {
        let elsewhere = self.write(self.root.join("elsewhere/file"), "").with_file_name("");
        let mut command = self.command();
        command.current_dir(elsewhere).args(["sessions", "rewind", &self.only_id()]);
        command.args(flags).ran()
    }

    fn text_of(&self, relative: &str) -> String {
        String::from_utf8(self.read(relative)).unwrap()
    }

    #[track_caller]
    fn assert_replays(&self) {
        let ran = self.run_alone(&["--sandbox", "off", "sessions", "replay", &self.only_id()]);
        assert_has(&ran.expect(0).stdout, &["identical"]);
    }
}

fn last_prompts(server: &ModelServer) -> Vec<String> {
    server.requests().last().unwrap().contents("user")
}

#[test]
fn bytes_modes_and_links_come_back_after_rm_and_sed_in_a_repository_with_uncommitted_work() {
    let project = Project::new();
    let setup = "git init -q .; mkdir -p src/deep/empty target; echo target/ > .gitignore
        echo old > a.txt; printf '\\0\\377' > src/blob; echo run > src/run; chmod 751 src/run
        ln -s ../run src/deep/link; chmod 750 src/deep; git add .
        git -c user.name=test -c user.email=test@example.com commit -qm first
        echo staged old >> a.txt; git add a.txt; echo unstaged old >> a.txt
        echo untracked > src/new; echo built > target/out";
    sh(&project.workspace, setup);
    let before = state(&project.workspace);
    let server =
        model(&["rm -r src; sed -i.bak s/old/new/ a.txt; chmod 600 a.txt; ln -s a.txt src"]);
    project.converse(&server, &[], "break it\n").expect(0);
    let after = state(&project.workspace);
    assert_ne!(after, before);

    let preview = project.rewind(&["--dry-run"]).expect(0).stdout;
    assert_has(&preview, &["-unstaged new", "+unstaged old", "bring back  src/run"]);
    assert_eq!(state(&project.workspace), after);
    let report = project.rewind(&[]).expect(0).stdout;
    assert_has(&report, &["turn 1 (\"break it\")", "a.txt.bak", "Not covered (ignored): target/"]);
    assert_eq!(state(&project.workspace), before);
    project.rewind(&[]).expect(2).says(&["no turn left"]);

    project.rewind(&["--undo"]).expect(0);
    assert_eq!(state(&project.workspace), after);
    project.rewind(&["--undo"]).expect(2).says(&["no rewind to undo"]);
    let shown = project.run_alone(&["sessions", "show", &project.only_id()]).expect(0).stdout;
    assert_has(&shown, &["[rewound the files and the conversation to before turn 1", "rm -r src"]);
}

#[test]
fn each_rewind_goes_further_back_and_the_session_goes_on_from_there() {
    let project = Project::linked();
    let server = model(&["echo 1 > f", "echo 2 > f", "echo 3 > f", "echo 4 >> f", "echo 5 >> f"]);
    project.converse(&server, &[], "one\ntwo\nthree\n").expect(0);
    for left in ["2\n", "1\n"] {
        project.rewind(&[]).expect(0);
        assert_eq!(project.text_of("f"), left);
    }
    project.converse(&server, &[], "four\n").expect(0);
    assert_eq!(last_prompts(&server), ["one", "four"]);
    assert_eq!(project.text_of("f"), "1\n4\n");
    project.rewind(&["--undo"]).expect(2).says(&["has gone on"]);

    // Even a turn that was rewound is a place to go back to.
    project.rewind(&["--turn", "3"]).expect(0);
    project.converse(&server, &[], "five\n").expect(0);
    assert_eq!(last_prompts(&server), ["one", "two", "five"]);
    assert_eq!(project.text_of("f"), "2\n5\n");
    project.rewind(&["--turn", "9"]).expect(2).says(&["no turn 9; the last is 5"]);
    project.assert_replays();
}

#[test]
fn files_or_conversation_go_back_alone_and_the_model_hears_of_files_once() {
    let project = Project::linked();
    let server = model(&["echo 1 > f", "echo 2 > g", "true", "echo 4 > h", "true"]);
    let lines = "one\ntwo\n/rewind files\n/rewind files\n/rewind undo\nthree\n";
    project.converse(&server, &[], lines).expect(0);
    assert!(project.path("f").exists() && !project.path("g").exists());
    let told = last_prompts(&server).concat();
    assert_has(&told, &["before their message \"two\"", "deleted   g"]);
    assert!(!told.contains("deleted   f"), "{told}");

    project.converse(&server, &[], "four\n/rewind conversation\nfive\n").expect(0);
    assert_eq!(last_prompts(&server).concat(), told + "five");
    assert_eq!(project.text_of("h"), "4\n");
    project.assert_replays();
}

#[test]
fn undoing_a_rewind_of_files_leaves_the_conversation_and_a_command_hides_no_note() {
    let project = Project::linked();
    let server = model(&["echo 1 > f", "echo 2 | tee g > h", "true", "true"]);
    let lines = "one\n/rewind files\n!echo kept\n/rewind undo\ntwo\n";
    project.converse(&server, &[], lines).expect(0);
    let told = last_prompts(&server).concat();
    assert!(told.contains("kept") && !told.contains("took these files"), "{told}");

    // An undo that skips something corrects the note instead.
    let lines = "/rewind files\n!echo mine > g\n/rewind undo\n!true\nthree\nfour\n";
    project.converse(&server, &[], lines).expect(0);
    let told = last_prompts(&server).concat();
    assert_has(&told, &["deleted   g", "deleted   h", "back      h"]);
    assert_eq!(told.matches("took these files").count(), 2, "{told}");
    project.assert_replays();
}

#[test]
fn a_fork_has_all_of_a_rewind_or_none() {
    for (part, events) in [("both", 0), ("files", 2)] {
        let project = Project::linked();
        project.converse(&model(&["echo 1 > f"]), &[], &format!("one\n/rewind {part}\n")).expect(0);
        let parent = project.logs().remove(0);
        let fork = project.run_alone(&["sessions", "fork", &project.only_id(), "--turn", "1"]);
        let copy = parent.with_file_name(format!("{}.jsonl", fork.expect(0).stdout.trim()));
        assert_eq!(fs::read_to_string(copy).unwrap().matches("\"rewind/").count(), events);
    }
}

#[test]
fn a_turn_that_takes_the_tree_over_the_limit_is_rewound() {
    let project = Project::linked();
    project.write("junk/f", "0\n");
    let before = state(&project.workspace);
    let flood = |count: u32| format!("rm -r junk; mkdir n; cd n; seq {count} | xargs touch");
    let (server, flags) = (model(&[&flood(60), &flood(300)]), ["--set", "rewind.max_files=50"]);
    project.converse(&server, &flags, "one\n/diff\n/rewind last\n").expect(0);
    assert_eq!(state(&project.workspace), before);

    project.converse(&server, &flags, "two\n").expect(0).says(&["higher limits, and force"]);
    let refused = project.rewind(&[flags[0], flags[1], "--force"]);
    assert_has(&refused.stderr, &["raise `max_files`"]);
    project.rewind(&["--force"]).expect(0);
    assert_eq!(state(&project.workspace), before);
}

#[test]
fn a_rewind_reaches_back_across_a_compaction() {
    let project = Project::linked();
    let long = "word ".repeat(500);
    let server = ModelServer::start([&long, &long, "summary", "c", "d"].map(Reply::text));
    project.converse(&server, &[], "one\ntwo\n/compact\nthree\n").expect(0);
    assert_has(&last_prompts(&server).concat(), &["summary"]);
    project.converse(&server, &[], "/rewind 2\nfour\n").expect(0);
    assert_eq!(last_prompts(&server), ["one", "four"]);
    assert!(!project.home.join("checkpoints").exists(), "no turn changed anything");
    project.assert_replays();
}

#[test]
fn the_users_own_work_is_spared_unless_forced_and_added_folders_are_covered() {
    let project = Project::linked();
    let other = project.write(project.root.join("other/file"), "0\n");
    let server = model(&["echo agent | tee mine shared > ../other/file"]);
    let flags = ["--add-dir", other.parent().unwrap().to_str().unwrap()];
    let diff = project.converse(&server, &flags, "go\n/diff\n/diff last\n").expect(0).stdout;
    assert_has(
        &diff,
        &["This session:", "Turn 1:", "+++ b/shared", "-0\n+agent", "/other:\n  changed  file"],
    );
    project.write("shared", "user\n");
    project.write("theirs", "user\n");

    assert_has(&project.rewind(&[]).expect(0).stdout, &["Skipped (changed since): shared"]);
    assert_eq!(sh(&project.workspace, "ls; cat shared ../other/file"), "shared\ntheirs\nuser\n0\n");
    project.rewind(&["--turn", "1", "--files", "--force"]).expect(0);
    assert_eq!(sh(&project.workspace, "ls"), "theirs\n");
    project.rewind(&["--undo"]).expect(0);
    assert_eq!(project.text_of("shared"), "user\n");
}

#[test]
fn a_cancelled_turn_is_rewound_as_any_other_and_a_crashed_one_only_by_force() {
    for (signal, needs_force) in [(Signal::INT, false), (Signal::KILL, true)] {
        let project = Project::linked();
        let server = ModelServer::start([bash("echo 1 > f"), Reply::hang(), Reply::text("ok")]);
        let mut run = project.harness(&server).args(FREELY).arg("go").start();
        wait_until("the call has ended", || server.requests().len() == 2);
        project.rewind(&[]).expect(1).says(&["in use"]);
        run.signal(signal);
        run.wait();
        let report = project.rewind(&[]).expect(0).stdout;
        assert_eq!(project.path("f").exists(), needs_force, "{report}");
        project.rewind(&["--turn", "1", "--files", "--force"]).expect(0);
        assert!(!project.path("f").exists());
        project.converse(&server, &[], "again\n").expect(0);
        assert_eq!(last_prompts(&server).last().unwrap(), "again");
        project.assert_replays();
    }
}

#[test]
fn an_oversized_tree_blocks_no_turn_and_is_named_once() {
    let project = Project::linked();
    sh(&project.workspace, "touch a b c");
    let server = model(&["echo 1 > f", "echo 2 >> f"]);
    let ran = project.converse(&server, &["--set", "rewind.max_files=2"], "one\ntwo\n").expect(0);
    assert_eq!(ran.stderr.matches("more than 2 files").count(), 1, "{}", ran.stderr);
    let report = project.rewind(&["--turn", "1"]).expect(0).stdout;
    assert_has(&report, &["No checkpoint of", "in turn 1, 2", "more than 2 files"]);
    assert_eq!(project.text_of("f"), "1\n2\n");
}

#[test]
fn a_collected_checkpoint_fails_the_rewind_whole_and_the_next_is_sound() {
    let project = Project::linked();
    project.write("old", "0\n");
    let server = model(&["echo 1 > f", "rm old"]);
    project.converse(&server, &[], "one\n").expect(0);
    sh(&project.home, "find checkpoints -name '*.pack' -exec touch -t 200101010000 {} +");
    project.run_alone(&["--set", "gc.max_bytes=0", "gc"]).expect(0);
    project.rewind(&[]).expect(1).says(&["removed to save space", "only the conversation"]);
    project.converse(&server, &[], "two\n/rewind last\n").expect(0);
    assert_eq!(last_prompts(&server), ["one", "two"]);
    assert_eq!(project.text_of("old"), "0\n");
}

#[test]
fn on_a_terminal_both_commands_preview_and_ask() {
    let project = Project::linked();
    project.write("f", "before\n");
    let server = model(&["echo first > f", "echo second > f"]);
    project.converse(&server, &[], "one\ntwo\n").expect(0);
    for (answer, status, left) in [("\n", 1, "second\n"), ("y\n", 0, "first\n")] {
        let mut command = project.command();
        command.args(["sessions", "rewind", &project.only_id()]);
        let mut terminal = Terminal::start(command, |_| {});
        terminal.wait_for("Rewind? [y/N]");
        terminal.press(answer);
        assert_has(&terminal.finish(status), &["-second\n+first"]);
        assert_eq!(project.text_of("f"), left);
    }

    let mut command = project.harness(&server);
    command.env("TERM", "dumb").args(FREELY).arg("--continue");
    let mut terminal = Terminal::start(command, |_| {});
    terminal.press("/rewind\n");
    for shown in ["Turn 1: one", "Only the files", "Cancel"] {
        terminal.wait_for(shown);
        assert_eq!(project.text_of("f"), "first\n");
        terminal.press("1\n");
    }
    terminal.wait_for("takes this back");
    terminal.press("/quit\n");
    assert_has(&terminal.finish(0), &["+before"]);
    assert_eq!(project.text_of("f"), "before\n");
}

#[cfg(target_os = "linux")]
#[test]
fn checkpoints_of_another_machine_are_kept_there() {
    let project = Project::new();
    let helper = project.library("link").parent().unwrap().with_file_name("helper");
    fs::hard_link(env!("CARGO_BIN_EXE_harness-helper"), helper).unwrap();
    let (home, root) = (project.root.join("far"), project.root.join("far/app"));
    project.write(root.join("src/f"), "old\n");
    let exec = format!("env -u HARNESS_HOME HOME={}", home.display());
    let flags = ["--profile", "remote", "--exec", &exec, "--root", root.to_str().unwrap()];
    let before = state(&root);
    let ran = project.converse(&model(&["rm -r src; echo n > new"]), &flags, "go\n/diff\n");
    assert_has(&ran.expect(0).stdout, &["-old"]);
    assert_has(&sh(&home, "find . -name '*.pack'"), &["checkpoints"]);
    assert!(!project.home.join("checkpoints").exists());

    project.rewind(&[]).expect(2).says(&["use the profile and flags that the session had"]);
    project.rewind(&flags).expect(0);
    assert_eq!(state(&root), before);
}
