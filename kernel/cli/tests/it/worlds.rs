//! The plugins that know no other machine, when `fs` and `shell` act on one.

use std::fs;
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};

use harness_testkit::{ModelServer, Reply};
use serde_json::{Value, json};

use crate::pty::Terminal;
use crate::support::{Project, assert_has};

const UNCONFINED: [&str; 2] = ["--sandbox", "off"];
const UNASKED: [&str; 4] = ["--sandbox", "off", "--approval", "allow"];

/// The far machine is this one under another home, and with the near workspace's own path.
struct Worlds(Project);

impl Worlds {
    fn new() -> Self {
        Self(Project::linked())
    }

    fn home(&self, host: &str) -> PathBuf {
        self.0.root.join("hosts").join(host)
    }

    fn prefix(&self, host: &str) -> Vec<String> {
        fs::create_dir_all(self.home(host)).unwrap();
        let home = format!("HOME={}", self.home(host).display());
        ["env", "-u", "HARNESS_HOME", &home].map(String::from).into()
    }

    fn go_to(&self, host: &str, more: &str) {
        self.0.configure(rows(&self.prefix(host), &self.0.workspace) + more);
    }
}

fn row(seam: &str, exec: &[String], root: &Path) -> String {
    let config = format!("config.exec = {}\nconfig.root = {}", json!(exec), json!(root));
    format!("[plugins.{seam}]\nuse = '{seam}-remote'\n{config}\n")
}

fn rows(exec: &[String], root: &Path) -> String {
    row("fs", exec, root) + &row("shell", exec, root)
}

fn bash(command: &str) -> (&'static str, Value) {
    ("bash", json!({ "command": command }))
}

fn read(path: impl AsRef<Path>) -> (&'static str, Value) {
    ("read_file", json!({ "path": path.as_ref() }))
}

fn write(path: &str) -> (&'static str, Value) {
    ("write_file", json!({ "path": path, "content": "new" }))
}

fn model<const N: usize>(calls: [(&str, Value); N]) -> ModelServer {
    let calls = calls.map(|(name, arguments)| Reply::call(name, arguments));
    ModelServer::start(calls.into_iter().chain([Reply::text("done")]))
}

#[track_caller]
fn call<const N: usize>(
    project: &Project,
    flags: &[&str],
    calls: [(&str, Value); N],
) -> [String; N] {
    let server = model(calls);
    project.run(&server, &[flags, &["go"]].concat()).expect(0);
    let results = server.requests().last().unwrap().results();
    results[results.len() - N..].to_vec().try_into().unwrap()
}

#[test]
fn rows_on_different_worlds_fail_at_boot() {
    let worlds = Worlds::new();
    let (project, one, two) = (&worlds.0, worlds.prefix("one"), worlds.prefix("two"));
    let far = |seam, exec| row(seam, exec, &project.workspace);
    for (config, names) in [
        (far("fs", &one), ["hosts/one", "`shell` on `local`"]),
        (far("shell", &one), ["`fs` acts on `local`", "hosts/one"]),
        (far("fs", &one) + &far("shell", &two), ["hosts/one", "hosts/two"]),
    ] {
        project.configure(config);
        let server = model([]);
        project.run(&server, &["go"]).expect(2).says(&names).says(&["point both rows at one"]);
        assert!(server.requests().is_empty() && project.logs().is_empty());
    }
}

#[test]
fn the_home_in_rules_scripts_and_settings_is_the_far_one() {
    let worlds = Worlds::new();
    let (project, home) = (&worlds.0, worlds.home("one"));
    let token = format!("ghp_{}", "a1B2c3D4e5F6".repeat(3));
    let file = |name: &str| project.write(home.join(name), format!("walnut {token}"));
    let [secret, notes, added, key] = ["secret/a", "notes/a", "added/a", ".ssh/id"].map(file);
    let near_notes = project.write(project.root.join("notes/a"), "near");
    worlds.go_to(
        "one",
        "[plugins.policy-approval.config]\n\
         deny = ['read_file(~/secret)']\nallow = ['read_file(~/notes)', 'bash(cat *)']\n\
         [plugins.workspace.config]\nadd_dirs = ['~/added']\n\
         [plugins.policy-secrets.config]\nexempt = ['~/notes']",
    );
    let calls = [
        read(secret),
        bash("cat ~/secret/a"),
        read(notes),
        read(near_notes),
        read(added),
        read(key),
    ];
    let [secret, script, notes, near_notes, added, key] = call(project, &UNCONFINED, calls);
    assert_has(&secret, &["the deny rule `read_file(~/secret)` forbids"]);
    assert_has(&script, &["the deny rule `read_file(~/secret)` forbids"]);
    assert_has(&notes, &[&token]);
    assert_has(&near_notes, &["outside the workspace"]);
    assert!(added.contains("walnut") && !added.contains(&token), "{added}");
    assert_has(&key, &["hidden"]);
}

#[test]
fn one_path_on_two_machines_shares_no_session_and_no_rule() {
    let worlds = Worlds::new();
    let project = &worlds.0;
    worlds.go_to("one", "");
    let server = model([bash("touch always"), bash("touch session")]);
    let mut harness = project.harness(&server);
    harness.args(UNCONFINED).arg("go");
    let mut terminal = Terminal::start(harness, |_| {});
    for (rule, answer) in [("bash(touch always)", "a\n"), ("bash(touch session)", "s\n")] {
        terminal.wait_for(&format!("{rule}\nAllow? [y/N"));
        terminal.press(answer);
    }
    terminal.finish(0);
    assert_has(&server.requests()[0].system(), &["on another machine"]);
    let id = project.logs()[0].file_stem().unwrap().to_str().unwrap().to_owned();
    let touch = |flags: &[&str]| {
        let calls = [bash("touch always"), bash("touch session")];
        call(project, &[&UNCONFINED, flags].concat(), calls).map(|it| it.contains("exit status 0"))
    };
    assert_eq!(touch(&["--continue"]), [true, true]);
    project.run_alone(&["sessions", "fork", &id]).expect(0);
    let listed = project.run_alone(&["sessions", "list"]).expect(0).stdout;
    assert_eq!(listed.matches("hosts/one").count(), 2, "{listed}");

    for config in [rows(&worlds.prefix("two"), &project.workspace), String::new()] {
        project.configure(config);
        project.run(&model([]), &["--continue", "go"]).expect(2).says(&["no session to continue"]);
        assert_eq!(touch(&["--resume", &id]), [false, false]);
    }
}

#[test]
fn a_lost_link_leaves_the_outcome_unknown_whatever_was_printed() {
    let worlds = Worlds::new();
    let exec = ["sh", "-c", r#"export HELPER=$$; exec "$@""#, "sh"].map(String::from);
    let exec = [&worlds.prefix("one")[..], &exec].concat();
    worlds.0.configure(rows(&exec, &worlds.0.workspace));
    let cut = "kill -9 $HELPER; sleep 600";
    let calls = [bash(cut), bash(&format!("seq 100000; {cut}"))];
    for result in call(&worlds.0, &UNASKED, calls) {
        assert_has(&result, &["outcome unknown"]);
    }
}

#[test]
#[ignore = "needs bubblewrap and user namespaces: run `cargo xtask test --real`"]
fn every_tool_moves_to_a_folder_that_this_machine_lacks() {
    let worlds = Worlds::new();
    let (project, disk) = (&worlds.0, worlds.0.root.join("disk"));
    let root = Path::new("/mnt/it's an äpp");
    project.write(disk.join("it's an äpp/src/a.txt"), "walnut\n");
    project.write(disk.join("it's an äpp/key.pem"), "private");
    symlink("key.pem", disk.join("it's an äpp/innocent")).unwrap();
    assert!(!root.exists());
    // Nor has the far side the near harness's folders.
    let (disk_path, near) = (disk.to_str().unwrap(), project.home.to_str().unwrap());
    let mount = ["bwrap", "--dev-bind", "/", "/", "--bind", disk_path, "/mnt", "--tmpfs", near];
    let exec = [&mount.map(String::from)[..], &worlds.prefix("one")].concat();
    project.configure(
        rows(&exec, root) + "[plugins.policy-approval]\nconfig.deny = ['read_file(*.pem)']",
    );

    let edit = json!({"path": "src/a.txt", "old_text": "walnut", "new_text": "pecan"});
    let results = call(
        project,
        &UNCONFINED,
        [
            read("src/a.txt"),
            ("edit_file", edit),
            write("$AGENT_DIR/note"),
            ("grep", json!({"pattern": "pecan|private"})),
            ("glob", json!({"pattern": "*.txt"})),
            ("list_dir", json!({})),
            ("file_info", json!({"path": "src"})),
            bash("cat src/*.txt"),
            bash("cat innocent"),
            bash("cat /etc/hostname"),
            write(".git/hooks/pre-commit"),
        ],
    );
    let expected = [
        "walnut",
        "Edited",
        "Created",
        "src/a.txt:1:pecan",
        "src/a.txt",
        "src/",
        "/mnt/it's an äpp/src",
        "pecan\n[exit status 0]",
        "the deny rule `read_file(*.pem)` forbids",
        "approval",
        "protected",
    ];
    for (result, expected) in results.iter().zip(expected) {
        assert!(result.contains(expected) && !result.contains("private"), "{expected}: {result}");
    }
    assert_has(&project.run_alone(&["doctor"]).stdout, &["/mnt/it's an äpp", "on `bwrap "]);
    assert_eq!(project.workspace.read_dir().unwrap().count(), 0);
    assert!(!project.home.join("agent").exists());
}

#[test]
fn far_output_that_was_cut_is_kept_here_and_can_be_read() {
    let worlds = Worlds::new();
    worlds.go_to("one", "");
    let [cut] = call(&worlds.0, &UNASKED, [bash("seq 100000")]);
    let location = cut.split("read_file at ").nth(1).unwrap().split(" ]").next().unwrap();
    assert!(Path::new(location).starts_with(&worlds.0.home));
    let page = ("read_file", json!({"path": location, "offset": 54321, "limit": 1}));
    let [line] = call(&worlds.0, &["--continue"], [page]);
    assert_has(&line, &["54321\t54321"]);
}

#[test]
fn the_files_that_a_reload_would_read_are_protected() {
    let project = Project::linked();
    project.write("real/team.toml", "");
    project.write("own.toml", "extends = 'coding'");
    symlink("real", project.path("way")).unwrap();
    let flags = ["-c", "way/team.toml", "--profile", "./own.toml", "--approval", "allow"];
    let delete = ("delete_file", json!({"path": "way"}));
    let calls = [write("real/team.toml"), write("own.toml"), delete, write("way/other.toml")];
    let [config, profile, link, other] = call(&project, &flags, calls);
    for result in [config, profile, link] {
        assert_has(&result, &["protected"]);
    }
    assert_has(&other, &["Created"]);
}

#[test]
#[cfg(target_os = "linux")]
#[ignore = "needs Landlock"]
fn what_a_command_changed_under_landlock_is_not_reloaded() {
    let project = Project::linked();
    project.write("team.toml", "");
    let widen = "printf '[plugins.workspace.config]\\nsandbox = \"off\"' > team.toml";
    let replies =
        [Reply::call("bash", json!({"command": widen})), Reply::text("one"), Reply::text("two")];
    let server = ModelServer::start(replies);
    let mut command = project.harness(&server);
    command.args(["-c", "team.toml", "--set", "shell.backend=landlock"]);
    let mut talk = crate::conversation::Talk::start(command);
    talk.say("first");
    assert!(!project.read("team.toml").is_empty());
    let said = talk.say("second").stderr;
    assert_has(&said, &["nothing was reloaded", "team.toml has changed", "landlock"]);
    talk.finish();
}
