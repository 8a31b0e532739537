//! Plugins in a process of their own: `isolate = true`, and `command`.

use std::fs;
use std::io::{BufRead, BufReader, Write};
use std::path::Path;

use harness_testkit::{ModelServer, Reply};
use rustix::process::Signal;
use serde_json::{Value, json};

use crate::support::{CommandExt, Project, assert_has, built_library, checkout, wait_until};

fn isolated(listen: &str) -> Project {
    let (project, library) = (Project::new(), built_library("harness-fixture-probe"));
    let row = format!("use = {library:?}\nisolate = true\nconfig.listen = {listen:?}");
    project.configure(format!("[plugins.probe]\n{row}"));
    project
}

/// What the model was told of these calls, and what the user was.
fn turn(project: &Project, tools: &[&str], flags: &[&str]) -> (Vec<String>, String) {
    let calls = tools.iter().map(|name| Reply::call(name, json!({})));
    let server = ModelServer::start(calls.chain([Reply::text("done")]));
    let ran = project.run(&server, &[flags, &["go"]].concat()).expect(0);
    assert_eq!(ran.stdout, "done\n");
    (server.requests().last().unwrap().results(), ran.stderr)
}

fn is_alive(pid: &str) -> bool {
    let stat = fs::read_to_string(format!("/proc/{}/stat", pid.trim()));
    stat.is_ok_and(|stat| !stat.contains(") Z "))
}

fn script(project: &Project, body: &str) {
    project.write(project.home.join("plugin.sh"), body);
    project.configure("[plugins.odd]\ncommand = ['sh', 'plugin.sh']");
}

const HELLO: &str = r#"read -r line
echo '{"jsonrpc":"2.0","id":0,"result":{"protocol":1,"manifest":{"name":"odd"}}}'
"#;

#[test]
fn a_segfault_fails_its_call_and_the_plugin_comes_back() {
    let (results, stderr) =
        turn(&isolated("crashes"), &["pid", "crash", "pid", "crash", "pid"], &[]);
    assert_has(&results[1], &["`probe`", "SIGSEGV", "outcome unknown"]);
    let pids = [0, 2, 4].map(|at| results[at].parse::<u32>().unwrap());
    assert!(pids[0] != pids[1] && pids[1] != pids[2], "{results:?}");
    assert_has(&stderr, &["restarts in 100ms", "restarts in 200ms", "the probe unloads"]);
    assert!(!is_alive(&results[4]));
}

#[test]
fn a_blocked_thread_is_killed_and_the_plugin_comes_back() {
    let project = isolated("crashes");
    let (results, _) = turn(&project, &["pid", "block", "pid"], &["--set", "probe.patience_s=4"]);
    assert_has(&results[1], &["hung for 4s", "outcome unknown"]);
    assert!(results[2].parse::<u32>().is_ok() && results[0] != results[2], "{results:?}");
    assert!(!is_alive(&results[0]));
}

#[test]
fn a_call_that_never_answers_times_out() {
    let (results, _) = turn(&isolated("crashes"), &["hang"], &["--set", "tools.timeout_s=1"]);
    assert_has(&results[0], &["`hang` ran for 1 s", "outcome unknown", "`tools.timeout_s`"]);
}

#[test]
fn waiting_for_permission_does_not_count_against_the_time_limit() {
    let both = Reply::calls([("ask", json!({})), ("idle", json!({}))]);
    let server = ModelServer::start([both, Reply::text("done")]);
    isolated("patience").run(&server, &["--set", "tools.timeout_s=1", "go"]).expect(0);
    let results = server.requests()[1].results();
    assert_eq!(results[0], "permitted");
    assert_has(&results[1], &["`idle` ran for 2 s"]);
}

#[test]
fn a_plugin_that_cannot_come_back_fails_its_calls_and_the_turn_goes_on() {
    let project = Project::new();
    let (launcher, library) =
        (env!("CARGO_BIN_EXE_harness-thin"), built_library("harness-fixture-probe"));
    let once = format!("mkdir once || exit 9\nexec {launcher:?} plugins serve {library:?}");
    script(&project, &once);
    let (results, stderr) = turn(&project, &["crash", "pid"], &["--set", "odd.listen=crashes"]);
    assert_has(&results[1], &["`odd` can't be called", "exited with status 9"]);
    assert_has(&stderr, &["restarts in 100ms", "restarts in 3.2s", "| mkdir:"]);
}

#[test]
fn a_restart_never_runs_code_that_has_changed() {
    let project = Project::new();
    let (launcher, library) =
        (env!("CARGO_BIN_EXE_harness-thin"), built_library("harness-fixture-probe"));
    script(
        &project,
        &format!(
            "echo 'touch ran' > new; mv new plugin.sh; exec {launcher:?} plugins serve {library:?}"
        ),
    );
    let (results, _) = turn(&project, &["crash", "pid"], &["--set", "odd.listen=crashes"]);
    assert_has(&results[1], &["its code has changed"]);
    assert!(!project.home.join("ran").exists());
}

#[test]
fn a_policy_that_crashes_denies() {
    let project = isolated("fragile-policy");
    let write = || ("write_file", json!({"path": "a.txt", "content": "x"}));
    let [first, second, pid] = project.call_tools([write(), write(), ("pid", json!({}))]);
    for result in [first, second] {
        assert_has(&result, &["Denied", "SIGSEGV", "Nothing ran"]);
    }
    assert!(pid.parse::<u32>().is_ok() && !project.path("a.txt").exists());
}

#[test]
fn every_kind_of_listener_works_in_isolation() {
    let (_, stderr) = turn(&isolated("observe"), &[], &[]);
    assert_has(&stderr, &["saw \"turn/start\""]);

    let server = ModelServer::start([Reply::text("maybe"), Reply::text("sure")]);
    assert_eq!(isolated("nudge").run(&server, &["go"]).expect(0).stdout, "sure\n");

    let [result] =
        isolated("rewrite-and-repeat").call_tools([("typed", json!({"count": 3, "flag": true}))]);
    assert_eq!(result, "3 true; then conflict");
}

#[test]
fn every_stock_plugin_runs_isolated_unchanged() {
    for project in [Project::new(), Project::linked()] {
        let listed = project.run_alone(&["plugins", "list", "--json"]).expect(0).stdout;
        let rows: Vec<Value> = serde_json::from_str(&listed).unwrap();
        let isolate =
            |row: &Value| format!("[plugins.{}]\nisolate = true\npatience_s = 60\n", row["id"]);
        project.configure(rows.iter().map(isolate).collect::<String>());
        let results = project.call_tools([
            ("write_file", json!({"path": "é.txt", "content": "walrus\n"})),
            ("bash", json!({"command": "tr a-z A-Z < é.txt"})),
            ("read_file", json!({"path": "é.txt"})),
        ]);
        assert!(results[1].contains("WALRUS") && results[2].contains("walrus"), "{results:?}");
        assert_eq!(project.events().last().unwrap()["type"], "checkpoint/after");
    }
}

#[test]
fn a_failed_start_and_bad_config_read_as_they_do_in_process() {
    let project = isolated("failing-start");
    let said = |flags: &[&str]| {
        let ran = project.run_alone(&[flags, &["tools", "list"]].concat());
        (ran.status, ran.stderr)
    };
    for flags in [&[][..], &["--set", "probe.listn=1"]] {
        let apart = said(flags);
        assert_eq!(apart, said(&[flags, &["--set", "probe.isolate=false"]].concat()));
        assert_ne!(apart.0, Some(0));
    }
}

#[test]
fn a_signal_reaches_an_isolated_call_and_no_process_outlives_the_harness() {
    for signal in [Signal::INT, Signal::KILL] {
        let project = isolated("crashes");
        let server = ModelServer::start(["pid", "hang"].map(|name| Reply::call(name, json!({}))));
        let mut running = project.harness(&server).arg("go").start();
        let mut stderr = BufReader::new(running.child().stderr.take().unwrap()).lines();
        assert!(stderr.any(|line| line.unwrap().contains("hanging now")));
        running.signal(signal);
        assert_eq!(running.wait().status, (signal == Signal::INT).then_some(130));
        let pid = server.requests()[1].results().remove(0);
        wait_until("the plugin's process has ended", || !is_alive(&pid));
    }
}

#[test]
fn a_library_can_be_served_by_a_command() {
    let project = Project::new();
    let words = json!([
        env!("CARGO_BIN_EXE_harness-thin"),
        "plugins",
        "serve",
        built_library("harness-fixture-probe")
    ]);
    let [result] = {
        project.configure(format!("[plugins.probe]\ncommand = {words}"));
        project.call_tools([("typed", json!({"count": 1, "flag": false}))])
    };
    assert_eq!(result, "1 false");
    let listed = project.run_alone(&["plugins", "list", "--json"]).expect(0).stdout;
    let rows: Vec<Value> = serde_json::from_str(&listed).unwrap();
    let row = rows.iter().find(|row| row["id"] == "probe").unwrap();
    assert_eq!((&row["name"], &row["state"]), (&json!("fixture-probe"), &json!("active")));
    assert_has(row["source"].as_str().unwrap(), &["plugins serve"]);
    assert_has(&project.run_alone(&["config", "show"]).expect(0).stdout, &["command = ["]);
}

/// The test is the plugin, at the far end of two FIFOs.
#[test]
fn the_documented_exchange_is_what_happens() {
    let page = fs::read_to_string(checkout().join("docs/protocol.md")).unwrap();
    let transcript = page.rsplit("```text\n").next().unwrap().trim_end().trim_end_matches('`');
    let project = Project::new();
    let fifos = ["heard", "said"].map(|name| project.home.join(name));
    assert!(std::process::Command::new("mkfifo").args(&fifos).status().unwrap().success());
    let row = "command = ['sh', '-c', 'cat said & exec cat > heard']\npatience_s = 0";
    project.configure(format!("[plugins.weather]\n{row}"));
    let server =
        ModelServer::start([Reply::call("forecast", json!({"city": "Oslo"})), Reply::text("ok")]);
    let running = project.harness(&server).arg("go").start();
    let mut heard = BufReader::new(fs::File::open(&fifos[0]).unwrap()).lines();
    let mut said = fs::File::options().write(true).open(&fifos[1]).unwrap();
    for line in transcript.lines() {
        match line.split_at(2) {
            ("< ", message) => writeln!(said, "{message}").unwrap(),
            (_, pattern) => {
                let line = heard.next().unwrap().unwrap();
                let rest = pattern
                    .split('…')
                    .try_fold(&*line, |rest, part| Some(rest.split_once(part)?.1));
                assert!(rest.is_some(), "\n{line}\n{pattern}");
            }
        }
    }
    assert_eq!(running.wait().expect(0).stdout, "ok\n");
    assert_eq!(server.requests()[1].results(), ["Snow in Oslo"]);
}

#[test]
fn a_program_that_is_no_plugin_is_explained() {
    let answer = |json: &str| format!("read -r line; echo '{json}'; read -r line");
    let cases = [
        (
            "echo 'no module named rain' >&2; exit 3".into(),
            "exited with status 3",
            "| no module named rain",
        ),
        (
            "echo Welcome; read -r line; read -r line".into(),
            "answered `hello` with \"Welcome\"",
            "stderr",
        ),
        ("yes | tr -d '\\n'".into(), "answered `hello` with \"yyy", "stderr"),
        (answer(r#"{"id":0,"result":{"protocol":2}}"#), "speaks protocol 2", "update"),
        (
            answer(r#"{"id":0,"result":{"protocol":1,"manifest":{}}}"#),
            "malformed manifest",
            "`name`",
        ),
        (answer(r#"{"id":0,"error":{"message":"too old"}}"#), "refused: too old", "row `odd`"),
    ];
    let project = Project::new();
    for (body, cause, more) in cases {
        script(&project, &body);
        project.run_alone(&["tools", "list"]).expect(2).says(&[cause, more, "config.toml:2"]);
    }
    script(&project, "read -r line; read -r line");
    let silent = project.run_alone(&["--set", "odd.patience_s=1", "tools", "list"]);
    silent.expect(2).says(&["did not answer `hello` within 1s", "flush"]);
    script(&project, &format!("{HELLO}read -r line; echo debugging; read -r line"));
    project.run_alone(&["tools", "list"]).expect(1).says(&["`odd` cannot start", "\"debugging\""]);

    for (row, cause) in [
        ("use = 'tool-basics'\nconfig.isolate = true", "move it up to `[plugins.odd]`"),
        ("command = ['no-such-program']", "cannot run `no-such-program`"),
        ("command = []", "config.toml:2"),
        ("command = 'sh plugin.sh'", "config.toml:2"),
        ("command = ['sh']\nuse = 'tools'", "either `use` or `command`"),
    ] {
        project.configure(format!("[plugins.odd]\n{row}"));
        project.run_alone(&["tools", "list"]).expect(2).says(&[cause]);
    }
}

#[test]
fn what_a_plugin_started_ends_with_it() {
    let project = Project::new();
    script(&project, &format!("sleep 600 & echo $! > kid.pid\n{HELLO}read -r line"));
    project.run_alone(&["config", "show"]).expect(0);
    let pid = fs::read_to_string(project.home.join("kid.pid")).unwrap();
    wait_until("its child has ended", || !is_alive(&pid));
}

#[test]
fn a_workspace_runs_no_command_until_it_and_its_script_are_trusted() {
    let project = Project::new();
    project.write(".harness/config.toml", "[plugins.odd]\ncommand = ['sh', '../plugin.sh']");
    let mark = project.root.join("ran");
    let write =
        |note: &str| project.write("plugin.sh", format!("touch {mark:?} # {note}\n{HELLO}"));
    let ran = |mark: &Path| {
        project.run_alone(&["config", "show"]).expect(0);
        fs::remove_file(mark).is_ok()
    };
    write("one");
    assert!(!ran(&mark));
    project.run_alone(&["trust"]).expect(0);
    assert!(ran(&mark));
    write("two");
    assert!(!ran(&mark));
}
