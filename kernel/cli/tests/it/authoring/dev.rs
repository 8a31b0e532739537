//! `dev`: each save reaches the agent, unless it is broken.

use std::io::{BufRead, BufReader};
use std::sync::mpsc::{Receiver, channel};
use std::time::Duration;

use harness_testkit::{ModelServer, Reply};
use rustix::process::{Pid, Signal, test_kill_process};
use serde_json::json;

use super::{
    edit, false_cargo, greeting, plugins, plugins_command, process_plugin, running_mark, text,
    with_rust,
};
use crate::pty::Terminal;
use crate::support::{CommandExt, Project, Running, assert_has, wait_until};

struct Dev {
    run: Running,
    lines: Receiver<String>,
}

impl Dev {
    fn start(project: &Project, folder: &str) -> Self {
        let mut run = plugins_command(project, &["dev", folder]).start();
        let said = BufReader::new(run.child().stderr.take().unwrap());
        let (sender, lines) = channel();
        std::thread::spawn(move || said.lines().try_for_each(|line| sender.send(line.unwrap())));
        let dev = Self { run, lines };
        dev.wait_for("Watching");
        dev.wait_for("any agent that can change");
        dev
    }

    #[track_caller]
    fn wait_for(&self, part: &str) {
        let mut seen = String::new();
        while !seen.contains(part) {
            // Another test may hold the target folder for a whole cold build.
            let line = self.lines.recv_timeout(Duration::from_secs(600));
            seen += &(line.unwrap_or_else(|_| panic!("{part:?} never came:\n{seen}")) + "\n");
        }
    }

    fn stop(mut self) {
        self.run.signal(Signal::TERM);
        self.run.wait().expect(0);
    }
}

#[test]
fn a_good_save_is_installed_and_a_broken_one_is_not() {
    let project = Project::linked();
    plugins(&project, &["new", "watched"]).expect(0);
    let (dev, source) = (Dev::start(&project, "watched"), "watched/src/lib.rs");
    edit(&project, source, "{name}!", "{name}?");
    dev.wait_for("Reinstalled");
    assert_eq!(greeting(&project), "Hello, Ada?");

    edit(&project, source, "{name}?", "{nobody}");
    dev.wait_for("`nobody`");
    dev.wait_for("Nothing was swapped");
    let failing = "read_only()],\nstart: async |_, _| Err(Error::failed(\"not today\")),";
    let changed = text(&project, source).replace("{nobody}", "{name}.");
    project.write(source, changed.replace("read_only()],", failing));
    dev.wait_for("not today");
    assert_eq!(greeting(&project), "Hello, Ada?");
    dev.stop();
}

/// A `cargo` that leaves its child's id in a file, and waits for that child for ever.
#[test]
fn no_build_is_left_running() {
    let project = Project::linked();
    project.write("slow/Cargo.toml", "[package]\nname = 'slow'");
    let script = "sleep 600 &\necho $$ $! > draft; mv draft pids; wait";
    let path = false_cargo(&project, &format!("cd {:?}\n{script}", project.workspace));
    let mut run = plugins_command(&project, &["dev", "slow"]).env("PATH", path).start();
    wait_until("the build begins", || project.path("pids").exists());
    run.signal(Signal::INT);
    // This also waits for every process that has its standard error.
    run.wait().expect(130);
    let cargo = text(&project, "pids").split(' ').next().unwrap().parse().unwrap();
    assert!(test_kill_process(Pid::from_raw(cargo).unwrap()).is_err());
}

#[test]
fn a_save_during_an_install_is_not_lost() {
    let project = Project::linked();
    process_plugin(&project, "probe", "one");
    let dev = Dev::start(&project, "probe");
    let (held, gate) = (project.path("held"), project.path("gate"));
    let hold = format!("touch {held:?}; until [ -e {gate:?} ]; do sleep 0.02; done; echo two");
    edit(&project, "probe/run.sh", "echo one", &hold);
    wait_until("the second version is tried", || held.exists());
    edit(&project, "probe/run.sh", &hold, "echo three");
    project.write(gate, "");
    dev.wait_for("Reinstalled");
    dev.wait_for("Reinstalled");
    dev.stop();
    assert_eq!(running_mark(&project), "three");
}

#[test]
fn on_a_terminal_the_agent_opens_and_gets_each_save() {
    let project = Project::linked();
    plugins(&project, &["new", "talking"]).expect(0);
    // The terminal would not wait for a cold build.
    plugins(&project, &["add", "talking"]).expect(0);
    let turn = |end| [Reply::call("greet", json!({"name": "Ada"})), Reply::text(end)];
    let server = ModelServer::start(["first done", "second done"].into_iter().flat_map(turn));
    let mut command = project.harness(&server);
    with_rust(&mut command).args(["plugins", "dev", "talking"]);
    let mut terminal = Terminal::start(command, |_| {});
    terminal.wait_for("Watching");
    terminal.press("greet her\n");
    terminal.wait_for("first done");
    edit(&project, "talking/src/lib.rs", "{name}!", "{name}, again");
    terminal.wait_for("Reinstalled");
    terminal.press("once more\n");
    terminal.wait_for("second done");
    terminal.press("\x04");
    terminal.finish(0);
    assert_eq!(server.requests().last().unwrap().results(), ["Hello, Ada!", "Hello, Ada, again"]);
}

/// Has the agent that `dev` opens make `call`. Gives the screen, and whether `probe/new` came of it.
fn agent_tries(flags: &[&str], call: Reply) -> (String, bool) {
    let project = Project::linked();
    process_plugin(&project, "probe", "one");
    let server = ModelServer::start([call, Reply::text("all done")]);
    let mut command = project.harness(&server);
    command.args(["--approval", "allow", "plugins", "dev", "probe"]).args(flags);
    let mut terminal = Terminal::start(command, |_| {});
    terminal.wait_for("he agent");
    terminal.press("go\n");
    terminal.wait_for("all done");
    terminal.press("\x04");
    (terminal.finish(0), project.path("probe/new").exists())
}

#[test]
fn the_agent_changes_the_watched_folder_only_if_the_user_lets_it() {
    let write = || Reply::call("write_file", json!({"path": "probe/new", "content": "x"}));
    let (screen, is_written) = agent_tries(&["--sandbox", "off"], write());
    assert_has(&screen, &["file tools can't change", "they have no sandbox"]);
    assert!(!is_written);
    let (screen, is_written) = agent_tries(&["--agent-edits"], write());
    assert_has(&screen, &["the agent may change", "outside the sandbox"]);
    assert!(is_written);
}

#[test]
#[cfg(target_os = "linux")]
#[ignore = "needs bubblewrap and Landlock"]
fn a_command_is_kept_from_the_watched_folder_or_the_user_is_told() {
    let touch = || Reply::call("bash", json!({"command": "touch probe/new"}));
    let (screen, is_written) = agent_tries(&["--set", "shell.backend=bubblewrap"], touch());
    assert_has(&screen, &["The agent can't change", "`--agent-edits`"]);
    assert!(!is_written);
    let (screen, _) = agent_tries(&["--set", "shell.backend=landlock"], touch());
    assert_has(&screen, &["its commands can (landlock only reports a change)"]);
}
