//! Language servers. The default tests use a toy one; see `toy`.

mod edits;
mod faults;
mod real;
mod toy;

use std::sync::mpsc::{Sender, channel};

use harness_testkit::{ModelServer, Reply, Request};
use serde_json::{Value, json};

use crate::conversation::Talk;
use crate::support::{Project, assert_has};

const UNCONFINED: &[&str] = &["--sandbox", "off", "--approval", "allow"];

/// A conversation in which each turn makes one call.
struct Agent {
    talk: Talk,
    model: ModelServer,
    calls: Sender<Reply>,
}

impl Agent {
    fn start(project: &Project, arguments: &[&str]) -> Self {
        Self::with(project, |command| {
            command.args(arguments);
        })
    }

    fn with(project: &Project, adjust: impl FnOnce(&mut std::process::Command)) -> Self {
        let (calls, queue) = channel();
        let model = ModelServer::with(move |_| queue.try_recv().unwrap_or(Reply::text("done")));
        let mut command = project.harness(&model);
        adjust(&mut command);
        Self { talk: Talk::start(command), model, calls }
    }

    fn last_request(&self) -> Request {
        self.model.requests().pop().unwrap()
    }

    #[track_caller]
    fn call(&mut self, name: &str, arguments: Value) -> String {
        self.calls.send(Reply::call(name, arguments)).unwrap();
        self.talk.say("go");
        self.last_request().results().pop().unwrap()
    }

    #[track_caller]
    fn ask(&mut self, op: &str, path: &str, line: u32, symbol: &str) -> String {
        self.call("lsp", json!({"op": op, "path": path, "line": line, "symbol": symbol}))
    }

    /// It also waits until the server has loaded.
    #[track_caller]
    fn diagnostics(&mut self, path: &str) -> String {
        self.call("lsp", json!({"op": "diagnostics", "path": path}))
    }

    /// The new errors in the edit's result.
    #[track_caller]
    fn edit(&mut self, path: &str, old: &str, new: &str) -> String {
        self.call("read_file", json!({"path": path}));
        let result =
            self.call("edit_file", json!({"path": path, "old_text": old, "new_text": new}));
        assert!(result.starts_with("Edited"), "{result}");
        result.split_once("\n\nNew errors:\n").map_or("", |(_, errors)| errors).into()
    }

    /// Every message with late errors so far, after one more turn.
    fn late(&mut self) -> Vec<String> {
        self.talk.say("go");
        let messages = self.last_request().contents("user");
        let late = messages.iter().filter_map(|it| it.split_once("New errors since your edits:\n"));
        late.map(|(_, errors)| errors.lines().take_while(|it| !it.is_empty()).collect()).collect()
    }
}

/// Also the toy server's entry.
#[test]
fn navigation_is_right_whatever_the_encoding_and_the_path() {
    toy::serve_if_asked();
    let project = toy::project("pull", "");
    let (library, main) = ("lib ü/100% #1.toy", "main.toy");
    project.write(library, "\u{feff}def alpha\r\n\r\ndef beta\r\n");
    project.write(main, "😀é use alphabet use alpha\nuse beta\n");
    let mut agent = Agent::start(&project, UNCONFINED);
    assert_eq!(agent.ask("definition", main, 1, "alpha"), format!("{library}:1: def alpha"));
    assert_eq!(
        agent.ask("references", library, 2, "beta"),
        format!("{library}:3: def beta\nmain.toy:2: use beta")
    );
    assert_eq!(agent.ask("hover", library, 1, "alpha"), "about alpha");
    let outline = agent.call("lsp", json!({"op": "symbols", "path": library}));
    assert_eq!(outline, format!("{library}:1: def alpha\n{library}:3: def beta"));
    let found = agent.call("lsp", json!({"op": "symbols", "path": ".", "symbol": "bet"}));
    assert_eq!(found, format!("{library}:3: def beta"));
    assert_eq!(agent.diagnostics(main), "main.toy:1: undefined alphabet");
    assert_has(&agent.ask("hover", main, 40, "beta"), &["not on line 40", "on line 2"]);

    project.write("many.toy", "use beta\n".repeat(500));
    let many = agent.ask("references", main, 2, "beta");
    assert_eq!((many.lines().count(), many.lines().last()), (101, Some("[402 more]")));

    let tools = agent.last_request().body["tools"].as_array().unwrap().clone();
    let tool = tools.iter().find(|tool| tool["function"]["name"] == "lsp").unwrap();
    assert!(tool.to_string().len() < 620, "{tool}");
    assert_eq!(toy::running(&project), 1);
    agent.talk.finish();
    assert_eq!(toy::running(&project), 0);
    assert_eq!(project.events().iter().filter(|it| it["type"] == "request/header").count(), 1);
}

#[test]
fn hidden_files_stay_hidden() {
    let rules = "[plugins.policy-approval.config]\ndeny = ['read_file(**/private*)']";
    let project = toy::project("pull", rules);
    project.write("private.toy", "def key hunter2\n");
    project.write("main.toy", "use key\n");
    let mut agent = Agent::start(&project, UNCONFINED);
    assert_eq!(agent.ask("references", "main.toy", 1, "key"), "main.toy:1: use key");
    assert_eq!(agent.ask("definition", "main.toy", 1, "key"), "Nothing found.");
    assert_eq!(agent.ask("symbols", "main.toy", 1, "key"), "Nothing found.");
    assert_has(&agent.ask("hover", "main.toy", 1, "key"), &["hidden"]);
    assert_has(&agent.diagnostics("private.toy"), &["Denied"]);
}

#[test]
fn with_no_sandbox_a_server_starts_only_if_its_command_is_allowed() {
    let project = toy::project("pull", "");
    project.write("main.toy", "def a\n");
    let mut agent = Agent::start(&project, &["--sandbox", "off"]);
    agent.call("read_file", json!({"path": "main.toy"}));
    assert_eq!(agent.edit("main.toy", "def", "use"), "");
    assert_has(&agent.diagnostics("main.toy"), &["needs approval"]);
    assert_eq!(toy::running(&project), 0);

    let program = std::env::current_exe().unwrap();
    let rule = format!("policy-approval.allow=['bash({} *)']", program.display());
    let mut agent = Agent::start(&project, &["--sandbox", "off", "--set", &rule]);
    agent.call("read_file", json!({"path": "main.toy"}));
    crate::support::wait_until("the read has started it", || toy::running(&project) == 1);
}

#[test]
fn a_servers_start_is_judged_as_a_bash_command() {
    let unconfined = |rule| vec!["--sandbox", "off", "--set", rule];
    let approved = |rule| [UNCONFINED, &["--set", rule]].concat();
    for (flags, answer, servers) in [
        (unconfined("policy-approval.allow=['lsp']"), "needs approval", 0),
        (approved("policy-approval.deny=['bash']"), "the deny rule `bash`", 0),
        (approved("policy-approval.deny=['lsp']"), "not offered", 0),
        (unconfined("policy-approval.allow=['bash']"), "undefined a", 1),
    ] {
        let project = toy::project("pull", "");
        project.write("main.toy", "def a\n");
        let mut agent = Agent::start(&project, &flags);
        agent.edit("main.toy", "def", "use");
        assert_has(&agent.diagnostics("main.toy"), &[answer]);
        assert_eq!(toy::running(&project), servers, "{flags:?}");
    }
}

#[test]
#[ignore = "needs a sandbox"]
fn in_plan_mode_a_server_starts_and_can_write_nothing() {
    let program = std::env::current_exe().unwrap();
    for more in [&[][..], UNCONFINED] {
        let project = toy::project("litter", "");
        project.write("main.toy", "use a\n");
        project.write("other.toy", "");
        let flags = ["--plan", "--add-dir", program.parent().unwrap().to_str().unwrap()];
        let mut agent = Agent::start(&project, &[&flags, more].concat());
        if more.is_empty() {
            agent.call("read_file", json!({"path": "other.toy"}));
            crate::support::wait_until("the read has started it", || toy::running(&project) == 1);
        }
        assert_eq!(agent.diagnostics("main.toy"), "main.toy:1: undefined a");
        assert!(!project.path("litter").exists());
    }
}

#[test]
#[ignore = "needs a sandbox"]
fn in_a_sandbox_a_server_starts_unasked_and_cannot_write_the_workspace() {
    let project = toy::project("litter", "");
    project.write("main.toy", "use a\n");
    // The sandbox has a /tmp of its own, and the build may lie there.
    let program = std::env::current_exe().unwrap();
    let mut agent =
        Agent::start(&project, &["--add-dir", program.parent().unwrap().to_str().unwrap()]);
    agent.call("read_file", json!({"path": "main.toy"}));
    crate::support::wait_until("the read has started it", || toy::running(&project) == 1);
    assert_eq!(agent.diagnostics("main.toy"), "main.toy:1: undefined a");
    let scratch = agent.call("bash", json!({"command": "cat $AGENT_DIR/lsp/*/kept"}));
    assert_has(&scratch, &["scratch works"]);
    assert!(!project.path("litter").exists());

    // What the user does meanwhile is not taken for the server's doing.
    let own = project.write(".harness/notes.txt", "");
    agent.talk.finish();
    assert!(own.exists() && toy::running(&project) == 0);
}

#[test]
fn doctor_and_the_command_say_what_was_found() {
    let absent = "servers.gopls.command = 'no-such-server'";
    let project = toy::project("pull", absent);
    let report = project.run_alone(&["--sandbox", "off", "doctor"]).stdout;
    assert_has(&report, &["language servers found: toy", "gopls"]);

    project.write("main.toy", "");
    let call = Reply::call("lsp", json!({"op": "diagnostics", "path": "main.toy"}));
    let model = ModelServer::start([call, Reply::text("done")]);
    let lines = "go\n/lsp\n/lsp restart\n/lsp\n";
    let said = project.run_lines(project.harness(&model).args(UNCONFINED), lines).expect(0).stdout;
    assert_has(&said, &["running in .", "not found; to install: go install", "were stopped"]);
    assert_eq!(said.matches("running in").count(), 1, "{said}");

    let incomplete = ["--set", "lsp.servers={mine={command='x'}}", "go"];
    project.run(&model, &incomplete).expect(2).says(&["`mine` needs a `command` and `extensions`"]);
}
