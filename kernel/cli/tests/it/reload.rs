//! Changes of config and code that take effect between the turns of a conversation.

use std::fs;
use std::process::Command;

use harness_testkit::{ModelServer, Reply, Request};
use serde_json::{Value, json};

use crate::conversation::Talk;
use crate::support::{Project, assert_has, built_library};

/// Told `NAME ARGUMENTS` it makes that call, and answers with the result.
fn obedient() -> ModelServer {
    ModelServer::with(|request: &Request| {
        let last = request.messages().last().unwrap();
        let text = last["content"].as_str().unwrap();
        match text.split_once(' ').filter(|_| last["role"] == "user") {
            Some((name, arguments)) => Reply::call(name, serde_json::from_str(arguments).unwrap()),
            None => Reply::text(text),
        }
    })
}

fn with(mut command: Command, arguments: &[&str]) -> Talk {
    command.args(arguments);
    Talk::start(command)
}

fn offers(server: &ModelServer, name: &str) -> bool {
    server.requests().last().unwrap().tool_names().iter().any(|each| each == name)
}

impl Talk {
    /// What standard error got during a turn that calls nothing.
    #[track_caller]
    fn news(&mut self) -> String {
        self.say("hello").stderr
    }

    #[track_caller]
    fn call(&mut self, name: &str, arguments: Value) -> String {
        let said = self.say(&format!("{name} {arguments}"));
        said.events.last().unwrap()["answer"].as_str().unwrap().into()
    }
}

#[test]
fn rows_start_swap_and_stop_and_a_new_tool_list_begins_an_epoch() {
    let (project, server) = (Project::new(), obedient());
    let mut talk = Talk::start(project.harness(&server));
    assert_eq!(talk.news(), "");

    let probe = built_library("harness-fixture-probe");
    project.configure(format!(
        "[plugins]\nprobe.use = {probe:?}\ntool-web.enabled = false\nagent-loop.config.max_steps = 9"
    ));
    let said = talk.say("hello");
    assert_eq!(
        said.stderr,
        "reloaded: started `probe`; swapped `agent-loop`; stopped `tool-web`\n"
    );
    let header = said.events.iter().find(|event| event["type"] == "request/header").unwrap();
    assert_eq!(
        (&header["data"]["epoch"], &header["data"]["changed"]),
        (&json!(2), &json!(["tools"]))
    );
    assert!(offers(&server, "typed") && !offers(&server, "web_fetch"));

    // The same values on other lines are no change.
    let same =
        format!("# mine\n\n{}", fs::read_to_string(project.home.join("config.toml")).unwrap());
    project.configure(same);
    let said = talk.say("hello");
    assert!(said.stderr.is_empty() && said.events.iter().all(|it| it["type"] != "request/header"));
    talk.finish();
}

#[test]
fn a_rebuilt_library_is_swapped_in_and_a_broken_one_is_not() {
    let (project, server) = (Project::new(), obedient());
    let (built, library) = (built_library("harness-fixture-probe"), project.root.join("probe.so"));
    fs::copy(&built, &library).unwrap();
    project.write(project.root.join("more.toml"), "");
    project.write(project.root.join("own.toml"), "extends = 'coding'");
    let mut command = project.harness(&server);
    command.current_dir(&project.root);
    let line = "-C workspace --profile own.toml -c more.toml --set probe.use=./probe.so";
    let mut talk = with(command, &Vec::from_iter(line.split(' ')));
    assert_has(&talk.call("change", json!({})), &["change 1 "]);

    fs::write(&library, &fs::read(&built).unwrap()[..100_000]).unwrap();
    assert_has(&talk.news(), &["`probe` is as it was", "truncated"]);
    assert_eq!(talk.news(), "");
    assert_has(&talk.call("change", json!({})), &["change 2 "]);

    fs::copy(&built, &library).unwrap();
    assert_eq!(talk.news(), "reloaded: swapped `probe`\n");
    assert_has(&talk.call("change", json!({})), &["change 1 "]);

    project.write(project.root.join("more.toml"), "plugins.probe.config.listen = 'failing-start'");
    assert_has(&talk.news(), &["`probe` is as it was", "not today", "come back later"]);
    assert_eq!(talk.news(), "");
    assert_has(&talk.call("change", json!({})), &["change 2 "]);
    talk.finish();
}

#[test]
fn unfit_config_changes_nothing_and_is_reported_once() {
    let (project, server) = (Project::linked(), obedient());
    let mut talk = Talk::start(project.harness(&server));
    talk.news();
    for (unfit, cause) in [
        ("agent-loop.config.max_steps = 'ten'", "must be a whole number"),
        ("agent-loop.config = {", "not valid TOML"),
        ("agent-lop.config.max_steps = 1", "did you mean `agent-loop`"),
        ("shell.enabled = false", "nothing provides `shell`"),
        ("new.use = 'no-such'", "no plugin named `no-such`"),
    ] {
        project.configure(format!("[plugins]\ntool-web.enabled = false\n{unfit}"));
        assert_has(&talk.news(), &["nothing was reloaded", cause, "config.toml:3"]);
        assert_eq!(talk.news(), "");
        assert!(offers(&server, "web_fetch"));
    }
    project.configure("plugins.tool-web.enabled = false");
    assert_eq!(talk.news(), "reloaded: stopped `tool-web`\n");
    talk.finish();
}

#[test]
fn the_front_end_and_what_it_needs_stay() {
    let (project, server) = (Project::linked(), obedient());
    let mut talk = Talk::start(project.harness(&server));
    talk.news();
    project.configure("plugins.ui.config.stdin_wait_s = 1");
    assert_has(&talk.news(), &["`ui` is as it was", "restart to apply"]);
    assert_eq!(talk.news(), "");
    project.configure("[plugins]\nui.enabled = false\nagent-loop.enabled = false");
    assert_has(&talk.news(), &["`agent-loop` is as it was: `ui` is running, and needs it"]);
    talk.finish();
}

#[test]
fn a_conversation_outlasts_the_swap_of_every_other_library() {
    let (project, server) = (Project::new(), obedient());
    let mut talk = with(project.harness(&server), &["--approval", "allow", "--sandbox", "off"]);
    let pid = talk.call("bash", json!({"command": "sleep 600 >/dev/null 2>&1 & echo pid $!"}));
    let pid = pid.split_whitespace().nth(1).unwrap().parse().unwrap();
    let pid = rustix::process::Pid::from_raw(pid).unwrap();

    // The user's folder comes before the install.
    let (install, own) = (project.library("llm").with_file_name(""), project.home.join("plugins"));
    fs::create_dir(&own).unwrap();
    for library in install.read_dir().unwrap().map(Result::unwrap) {
        fs::copy(library.path(), own.join(library.file_name())).unwrap();
    }
    let news = talk.news();
    assert_has(&news, &["`session`", "`policy-approval`", "`http`", "had left running has ended"]);
    assert_eq!(news.matches("is as it was").count(), 1, "{news}");
    assert!(rustix::process::test_kill_process(pid).is_err());
    assert_has(&talk.call("bash", json!({"command": "echo again"})), &["again"]);
    talk.finish();
    assert_eq!(project.logs().len(), 1);
    assert_eq!(server.requests().last().unwrap().contents("user").len(), 3);
    assert_eq!(project.events().iter().filter(|it| it["type"] == "request/header").count(), 1);
}

#[test]
fn a_changed_workspace_config_neither_applies_nor_lapses_until_it_is_trusted() {
    let (project, server) = (Project::linked(), obedient());
    project.write("a.txt", "content");
    let read = |talk: &mut Talk| talk.call("read_file", json!({"path": "a.txt"}));
    let config = ".harness/config.toml";
    project.write(config, "plugins.policy-approval.config.deny = ['read_file(a.txt)']");
    project.run_alone(&["trust"]).expect(0);
    let mut talk = Talk::start(project.harness(&server));
    assert!(!read(&mut talk).contains("content"));

    project.write(config, "plugins.tool-web.enabled = false");
    assert_has(&talk.news(), &["config.toml changed after you trusted it", "harness trust"]);
    assert!(!read(&mut talk).contains("content") && offers(&server, "web_fetch"));
    fs::remove_dir_all(project.path(".harness")).unwrap();
    assert!(!read(&mut talk).contains("content"));

    project.write(config, "plugins.tool-web.enabled = false");
    project.run_alone(&["trust"]).expect(0);
    assert!(read(&mut talk).contains("content") && !offers(&server, "web_fetch"));
    project.run_alone(&["trust", "--revoke"]).expect(0);
    assert_eq!(talk.news(), "reloaded: started `tool-web`\n");
    talk.finish();
}

#[test]
fn config_from_a_pipe_does_not_lapse() {
    let (project, server) = (Project::linked(), obedient());
    let pipe = project.root.join("pipe");
    assert!(Command::new("mkfifo").arg(&pipe).status().unwrap().success());
    let mut talk = with(project.harness(&server), &["-c", pipe.to_str().unwrap()]);
    fs::write(&pipe, "plugins.tool-web.enabled = false").unwrap();
    assert_has(&talk.news(), &["cannot be read twice"]);
    assert!(!offers(&server, "web_fetch"));
    talk.finish();
}

#[test]
fn the_agent_cannot_change_what_a_reload_would_read() {
    let (project, server) = (Project::linked(), obedient());
    project.write("top.toml", "extends = 'sub/base.toml'");
    project.write("sub/base.toml", "extends = 'coding'\nbundles = ['../bundle.toml']");
    project.write("bundle.toml", "");
    project.write("more.toml", "");
    project.write("other.toml", "");
    let arguments = ["--approval", "allow", "--profile", "top.toml", "-c", "more.toml"];
    let mut talk = with(project.harness(&server), &arguments);
    for file in ["top.toml", "sub/base.toml", "bundle.toml", "more.toml", "other.toml"] {
        let said = talk.call("delete_file", json!({"path": file}));
        assert_eq!(project.path(file).exists(), file != "other.toml", "{file}: {said}");
    }
    talk.finish();
}

#[test]
fn an_unchanged_process_is_left_alone() {
    let (project, server) = (Project::linked(), obedient());
    let (program, probe) = (env!("CARGO_BIN_EXE_harness"), built_library("harness-fixture-probe"));
    let script = format!("echo >> starts\nexec {program:?} plugins serve {probe:?}\n");
    project.write(project.root.join("plugin.sh"), &script);
    let starts = || fs::read(project.root.join("starts")).unwrap().len();
    let mut command = project.harness(&server);
    command.current_dir(&project.root);
    let mut talk =
        with(command, &["-C", "workspace", "--set", "probe.command=['sh', 'plugin.sh']"]);
    assert_has(&talk.call("change", json!({})), &["change 1 "]);
    project.configure("plugins.tool-web.enabled = false");
    assert_eq!(talk.news(), "reloaded: stopped `tool-web`\n");
    assert_eq!(starts(), 1);

    project.write(project.root.join("plugin.sh"), "echo >> starts");
    assert_has(&talk.news(), &["`probe` is as it was"]);
    assert_has(&talk.call("change", json!({})), &["change 2 "]);
    assert_eq!(starts(), 3, "a program that fails is tried before each turn");

    project.write(project.root.join("plugin.sh"), &script);
    assert_has(&talk.call("change", json!({})), &["change 1 "]);
    assert_eq!(starts(), 4);
    talk.finish();
}

#[test]
fn a_process_that_has_no_room_for_another_library_says_so_and_goes_on() {
    let (project, server) = (Project::linked(), obedient());
    let (built, library) = (built_library("harness-fixture-probe"), project.root.join("probe.so"));
    fs::copy(&built, &library).unwrap();
    project.configure(format!("plugins.probe.use = {library:?}"));
    let (usual, mut limited) = (project.harness(&server), Command::new("sh"));
    limited.args(["-c", "ulimit -n 100; exec \"$@\"", "sh"]);
    limited.arg(usual.get_program()).args(usual.get_args()).current_dir(&project.workspace);
    limited.env_clear().envs(usual.get_envs().filter_map(|(name, value)| Some((name, value?))));
    limited.stdout(std::process::Stdio::piped());
    let mut talk = Talk::start(limited);
    talk.news();
    let mut rebuilds = (0..50).map(|_| {
        fs::copy(&built, &library).unwrap();
        talk.news()
    });
    let refusal = rebuilds.find(|news| news != "reloaded: swapped `probe`\n").unwrap();
    assert_has(&refusal, &["too few file descriptors", "isolate = true"]);
    assert_has(&talk.call("change", json!({})), &["change 1 "]);
    talk.finish();
}

/// A process plugin that registers nothing, and answers `start` with `outcome`.
fn shell_plugin(outcome: &str) -> String {
    let manifest = r#"{"name":"odd","exclusive":true}"#;
    format!(
        r#"read -r line
echo '{{"jsonrpc":"2.0","id":0,"result":{{"protocol":1,"manifest":{manifest}}}}}'
read -r line
echo '{{"jsonrpc":"2.0","id":1,{outcome}}}'
read -r line
"#
    )
}

const STARTS: &str = r#""result":{"head":null}"#;
const ODD: &str = "[plugins.odd]\ncommand = ['sh', 'odd.sh']\npatience_s = 0\n";

#[test]
fn no_turn_runs_while_a_row_is_lost() {
    let (project, server) = (Project::new(), obedient());
    let script = project.write(project.home.join("odd.sh"), shell_plugin(STARTS));
    project.configure(ODD);
    let mut talk = Talk::start(project.harness(&server));
    assert_eq!(talk.news(), "");

    fs::write(&script, shell_plugin(r#""error":{"code":1,"message":"broken"}"#)).unwrap();
    for _ in 0..2 {
        let said = talk.try_to_say("hello");
        assert_has(&said.events.last().unwrap()["error"].to_string(), &["row `odd` is down"]);
    }
    assert_eq!(server.requests().len(), 1);

    fs::write(&script, shell_plugin(STARTS)).unwrap();
    assert_eq!(talk.news(), "reloaded: started `odd`\n");
}

#[test]
fn a_process_that_failed_to_load_is_tried_again() {
    let (project, server) = (Project::new(), obedient());
    let mut talk = Talk::start(project.harness(&server));
    assert_eq!(talk.news(), "");
    project.write(project.home.join("odd.sh"), ". ./imported.sh");
    project.configure(ODD);
    assert_has(&talk.news(), &["imported.sh"]);
    assert_eq!(talk.news(), "");
    project.write(project.home.join("imported.sh"), shell_plugin(STARTS));
    assert_eq!(talk.news(), "reloaded: started `odd`\n");
}

#[test]
fn a_disabled_rows_program_is_never_run() {
    let project = Project::new();
    project.configure(
        "[plugins]\nodd = { command = ['touch', 'ran'], enabled = false }\nshell.enabled = false",
    );
    project.run_alone(&["tools", "list"]).expect(2).says(&["disables row `shell`"]);
    project.configure(
        "[plugins]\nodd = { command = ['touch', 'ran'], enabled = false }\nb.use = 'search-brave'",
    );
    project.write(project.home.join("profiles/bare.toml"), "");
    project.run_alone(&["--profile", "bare", "config", "show"]).says(&["nothing provides"]);
    assert!(!project.home.join("ran").exists());
}

#[test]
fn the_agent_cannot_put_code_where_a_reload_would_find_it() {
    let (project, server) = (Project::new(), obedient());
    project.write("own/keep", "");
    project.write("team.toml", "[plugins.odd]\ncommand = ['sh', 'later.sh']\noptional = true");
    let mut command = project.harness(&server);
    command.env("HARNESS_PLUGIN_PATH", project.path("own"));
    let mut talk = with(command, &["-c", "team.toml", "--approval", "allow"]);
    for path in ["own/libharness_tools.so", "later.sh"] {
        assert_has(&talk.call("write_file", json!({"path": path, "content": "x"})), &["protected"]);
    }
}
