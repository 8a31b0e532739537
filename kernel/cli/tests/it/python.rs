//! The Python SDK, against the real host. The plugins are in `python/`, and in the manual.

use std::fs;
use std::path::Path;
use std::process::Command;

use harness_testkit::{ModelServer, Reply};
use rustix::process::Signal;
use serde_json::{Value, json};

use crate::support::{CommandExt, Project, assert_has, checkout, wait_until};

const SDK: &str = "plugins/cmd-plugins/templates/python/harness_sdk.py";

/// A project with the SDK in its home, where a script beside it can import it.
fn with_sdk() -> Project {
    let project = Project::new();
    fs::copy(checkout().join(SDK), project.home.join("harness_sdk.py")).unwrap();
    project
}

fn with_fixtures(names: &[&str]) -> Project {
    let project = with_sdk();
    let folder = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/it/python");
    let rows = names.iter().map(|name| {
        let file = format!("{name}.py");
        fs::copy(folder.join(&file), project.home.join(&file)).unwrap();
        format!("[plugins.{name}]\ncommand = ['python3', '{file}']\n")
    });
    project.configure(rows.collect::<String>());
    project
}

/// What the model was told of these calls, and what the user was.
fn turn<const N: usize>(
    project: &Project,
    calls: [(&str, Value); N],
    flags: &[&str],
) -> ([String; N], String) {
    let calls = calls.map(|(name, arguments)| Reply::call(name, arguments));
    let server = ModelServer::start(calls.into_iter().chain([Reply::text("done")]));
    let ran = project.run(&server, &[flags, &["--sandbox", "off", "go"]].concat()).expect(0);
    (server.requests().last().unwrap().results().try_into().unwrap(), ran.stderr)
}

fn bare(name: &str) -> (&str, Value) {
    (name, json!({}))
}

#[test]
#[ignore = "needs python3"]
fn the_scaffold_passes_its_tests_and_greets() {
    let project = Project::new();
    project.run_alone(&["plugins", "new", "hi-there", "--lang", "python"]).expect(0);
    let mut tests = Command::new("python3");
    tests.args(["-m", "unittest"]).current_dir(project.path("hi-there"));
    tests.ran().expect(0).says(&["Ran 2 tests"]);
    assert_has(&fs::read_to_string(project.path("hi-there/.gitignore")).unwrap(), &["*.tar.gz"]);

    project.run_alone(&["plugins", "add", "hi-there"]).expect(0);
    let greet = || [("greet", json!({"name": "Åda"}))];
    assert_eq!(turn(&project, greet(), &[]).0, ["Hello, Åda!"]);
    assert_eq!(turn(&project, greet(), &["--set", "hi-there.greeting=Hei"]).0, ["Hei, Åda!"]);
}

#[test]
#[ignore = "needs python3"]
fn the_manuals_examples_work() {
    let project = with_sdk();
    let manual = fs::read_to_string(checkout().join("docs/python.md")).unwrap();
    let (mut script, mut config) = (String::new(), String::new());
    for block in manual.split("```").skip(1).step_by(2) {
        match block.split_once('\n').unwrap() {
            ("python", code) => script.push_str(code),
            ("toml", rows) => config.push_str(rows),
            _ => {}
        }
    }
    // The later examples go above the last line of the first.
    let script = script.replace("plugin.run()\n", "") + "plugin.run()\n";
    project.write(project.home.join("notes.py"), script);
    project.configure(config);
    project.write("essay.txt", "word ".repeat(450));

    let server = ModelServer::start([
        Reply::call("reading_time", json!({"path": "essay.txt"})),
        Reply::call("bash", json!({"command": "git push --force"})),
        Reply::call("web_search", json!({"query": "holiday"})),
        Reply::text("done"),
    ]);
    let flags = ["--approval", "allow", "--sandbox", "off", "go"];
    project.run(&server, &flags).expect(0).says(&["the model wrote 4 characters"]);
    let request = server.requests().pop().unwrap();
    let results = request.results();
    assert_eq!(results[0], "essay.txt: about 3 min");
    assert_has(&results[1], &["Denied", "Ask the user to push"]);
    assert_has(&results[2], &["https://wiki.example/holidays"]);
    assert_has(&request.system(), &["Give reading times in minutes."]);
}

#[test]
#[ignore = "needs python3"]
fn mistakes_are_refused_where_they_are_defined() {
    let mut tests = Command::new("python3");
    tests.args(["-B", "-m", "unittest", "mistakes"]);
    tests.current_dir(checkout().join("kernel/cli/tests/it/python"));
    tests.env("PYTHONPATH", checkout().join(SDK).parent().unwrap());
    tests.ran().expect(0).says(&["Ran 8 tests"]);
}

#[test]
#[ignore = "needs python3"]
fn a_careless_plugin_finds_its_files_and_is_told_its_faults() {
    let project = with_sdk();
    project.write(project.home.join("far/careless.py"), include_str!("python/careless.py"));
    project.write(project.home.join("far/data.txt"), "beside");
    project.write(project.home.join("given.txt"), "given");
    let command = "['env', 'PYTHONPATH=.', 'python3', 'far/careless.py', 'given.txt']";
    project.configure(format!("[plugins.careless]\ncommand = {command}\n"));

    let files = |fault: &str| ("files", json!({"fault": fault}));
    let calls = ["", "forget", "unawaited", "Allow", "bare"].map(files);
    let ([read, forgot, unawaited, unknown, shapeless], stderr) = turn(&project, calls, &[]);
    assert_eq!(read, "beside beside given");
    assert_has(&forgot, &["`judge`", "`tools/pre-execute`", "`careless`", "returned None"]);
    assert_has(&unawaited, &["`careless`", "returned a coroutine"]);
    assert_has(&unknown, &["`careless`", "unknown verdict 'Allow'"]);
    assert_has(&shapeless, &["`careless`", "returned 'block'"]);
    assert_has(&stderr, &["knows no hook `tools/before`", "is above `late`"]);
}

#[test]
#[ignore = "needs python3"]
fn type_hints_make_the_schema_and_the_arguments() {
    let order = json!({"dishes": [{"name": "soup", "size": "l"}], "tip": 10, "notes": {"a": 1}});
    let server = ModelServer::start([Reply::call("order", order), Reply::text("done")]);
    with_fixtures(&["typed"]).run(&server, &["go"]).expect(0);
    let request = server.requests().pop().unwrap();
    let given = "([Dish(name='soup', size=<Size.LARGE: 'l'>)], 10.0, 2, 'in', False, {'a': 1})";
    assert_eq!(request.results(), [given]);

    let mut specs = request.body["tools"].as_array().unwrap().iter().map(|tool| &tool["function"]);
    let spec = specs.find(|spec| spec["name"] == "order").unwrap();
    assert_eq!(spec["description"], "Order a meal.");
    let dish = json!({
        "type": "object", "additionalProperties": false, "required": ["name"],
        "properties": {
            "name": {"type": "string", "description": "What the menu calls it."},
            "size": {"type": "string", "enum": ["s", "l"], "default": "s"},
        },
    });
    let expected = json!({
        "type": "object", "additionalProperties": false, "required": ["dishes", "tip"],
        "properties": {
            "dishes": {"type": "array", "items": dish},
            "tip": {"type": "number", "description": "In per cent, before tax."},
            "guests": {"type": "integer", "description": "How many eat.", "minimum": 1, "default": 2},
            "where": {"type": "string", "enum": ["in", "out"], "default": "in"},
            "rush": {"type": "boolean", "default": false},
            "notes": {"type": "object", "additionalProperties": {"type": "integer"}},
        },
    });
    assert_eq!(spec["parameters"], expected);
}

#[test]
#[ignore = "needs python3"]
fn a_tool_may_be_deferred_or_always_ask() {
    let calls = Reply::calls([("tool_invoke", json!({"name": "tide"})), bare("launch")]);
    let server = ModelServer::start([calls, Reply::text("done")]);
    let allow = "policy-approval.allow=['launch']";
    with_fixtures(&["seldom"]).run(&server, &["--set", allow, "go"]).expect(0);
    let request = server.requests().pop().unwrap();
    let offers = |name: &str| request.tool_names().contains(&name.into());
    assert!(offers("launch") && !offers("tide"));
    let results = request.results();
    assert_eq!(results[0], "at noon");
    assert_has(&results[1], &["approv"]);
}

#[test]
#[ignore = "needs python3"]
fn config_is_checked_and_its_secrets_are_masked() {
    let (project, server) = (with_fixtures(&["typed"]), ModelServer::start([]));
    let run = |setting| project.run(&server, &["--set", setting, "go"]).expect(2);
    run("typed.pace=fast").says(&["`pace`", "whole number"]);
    run("typed.pace=13").says(&["`pace` may not be 13", "typed.py:"]);
    let shown = project.run_alone(&["--set", "typed.key=hunter2", "config", "show"]).expect(0);
    assert!(shown.stdout.contains("typed") && !shown.stdout.contains("hunter2"), "{shown:?}");
}

#[test]
#[ignore = "needs python3"]
fn no_mishap_of_a_tool_costs_the_process() {
    let give = |what| ("give", json!({"what": what}));
    let cases = [
        (bare("noisy"), &["read ''"][..]),
        (give("nan"), &[r#"{"mean":null,"dish":{"name":"soup","size":"s"}}"#]),
        (give("surrogate"), &["caf\u{fffd}"]),
        (give("huge"), &["65 MiB", "stream it in parts"]),
        (give("ring"), &["holds itself"]),
        (give("object"), &["cannot send a `object`"]),
        (give("output"), &["fine"]),
        (give("exit"), &["SystemExit", "typed.py:"]),
        (("divide", json!({"by": 0})), &["ZeroDivisionError", "typed.py:", "in divide"]),
        (bare("refuse"), &["the kitchen is closed", "come back at six"]),
        (bare("overrun"), &["ran for 1 s"]),
    ];
    let calls = cases.clone().map(|(call, _)| call);
    let (results, stderr) = turn(&with_fixtures(&["typed"]), calls, &["--set", "typed.pace=4"]);
    for (result, (_, parts)) in results.iter().zip(cases) {
        assert_has(result, parts);
    }
    assert!(stderr.contains("leaving at pace 4") && !stderr.contains("restarts"), "{stderr}");
}

#[test]
#[ignore = "needs python3"]
fn a_crash_or_a_blocked_loop_restarts_it_and_a_slow_thread_does_not() {
    let slow = ("block_a_thread", json!({"seconds": 4}));
    let pid = || bare("pid");
    let calls = [pid(), bare("crash"), pid(), slow, pid(), bare("block_the_loop"), pid()];
    let ([first, crashed, second, slept, still, blocked, third], _) =
        turn(&with_fixtures(&["typed"]), calls, &["--set", "typed.patience_s=3"]);
    assert_has(&crashed, &["outcome unknown"]);
    assert_eq!((&*slept, &still), ("woke", &second));
    assert_has(&blocked, &["hung for 3s"]);
    let pids = [first, second, third].map(|pid| pid.parse::<u32>().unwrap());
    assert!(pids[0] != pids[1] && pids[1] != pids[2], "{pids:?}");
}

#[test]
#[ignore = "needs python3"]
fn an_interrupt_reaches_tasks_threads_and_nested_calls() {
    let project = with_fixtures(&["typed"]);
    for tool in ["nap", "relay", "watch"] {
        let server = ModelServer::start([Reply::calls([bare(tool)])]);
        let has = |mark| project.home.join(format!("{tool}.{mark}")).exists();
        let flags = ["--approval", "allow", "--sandbox", "off", "go"];
        let mut running = project.harness(&server).args(flags).start();
        wait_until("the tool runs", || has("began"));
        running.signal(Signal::INT);
        running.wait().expect(130).says(&["leaving"]);
        assert!(has("ended"), "{tool}");
    }
    assert_has(&json!(project.events()).to_string(), &["wound up"]);
}

#[test]
#[ignore = "needs python3"]
fn a_command_gets_its_arguments_and_sets_the_status() {
    let project = with_fixtures(&["typed"]);
    let command = "[commands.count]\nrow = 'typed'\nhelp = 'Count'\narguments = 'WORDS'\n\
                   flags.all = { help = 'All' }";
    project.write(project.home.join("bundles/count.toml"), command);
    let ran = project.run_alone(&["count", "--all", "a", "b", "c", "d"]);
    assert_eq!(ran.stdout, "4 words\n");
    ran.expect(4).says(&["counted ['a', 'b', 'c', 'd'] with {'all': True}"]);
}

#[test]
#[ignore = "needs python3"]
fn fs_and_shell_are_called_in_the_callers_scope() {
    let project = with_fixtures(&["world"]);
    project.write(
        "in/a.txt",
        Vec::from_iter("\u{feff}héllo".encode_utf16().flat_map(u16::to_be_bytes)),
    );
    let wide = |text: &str| Vec::from_iter(text.encode_utf16().flat_map(u16::to_le_bytes));
    project.write("wide.txt", wide("\u{feff}a\r\né\r\n"));
    project.write("b.txt", "other");
    let outside = project.write(project.root.join("outside.txt"), "private");
    let narrow = project.path("in");
    let calls = [
        ("shout", json!({"source": "in/a.txt", "target": "out/a.txt"})),
        ("shout", json!({"source": outside, "target": "stolen.txt"})),
        ("peek", json!({"path": outside})),
        ("peek", json!({"path": "in/a.txt", "only": narrow})),
        ("peek", json!({"path": "b.txt", "only": narrow})),
        ("peek", json!({"path": outside, "only": project.root})),
        ("plead", json!({"path": outside})),
        ("feed", json!({"script": "wc -l"})),
        ("feed", json!({"script": "touch ran"})),
        ("shout", json!({"source": "wide.txt", "target": "wide.txt"})),
    ];
    let rule = r#"policy-approval.allow=["bash(wc *)"]"#;
    let ([wrote, claimed, unclaimed, within, narrowed, widened, pleaded, fed, unruled, _], _) =
        turn(&project, calls, &["--set", rule]);
    assert_eq!((&*wrote, project.read("out/a.txt")), ("Done.", "HÉLLO".into()));
    for refused in [claimed, unruled] {
        assert_has(&refused, &["Denied"]);
    }
    for refused in [unclaimed, narrowed] {
        assert_has(&refused, &["outside"]);
    }
    assert_has(&widened, &["not widen it"]);
    assert_eq!([within, pleaded], ["héllo", "denied"]);
    assert_has(&fed, &["0:", "100"]);
    assert!(!project.path("stolen.txt").exists() && !project.path("ran").exists());
    assert_eq!(project.read("wide.txt"), wide("\u{feff}A\r\nÉ\r\n"));
}

#[test]
#[ignore = "needs python3"]
fn a_replaced_file_keeps_the_end_that_most_lines_had() {
    let project = with_fixtures(&["world"]);
    project.write("new.txt", "b\n");
    project.write("windows.txt", "a\nb\r\nc\r\n");
    project.write("unix.txt", "a\r\nb\nc\n");
    let replace = |target| ("shout", json!({"source": "new.txt", "target": target}));
    let (results, _) = turn(&project, [replace("windows.txt"), replace("unix.txt")], &[]);
    assert_eq!(results, ["Done.", "Done."]);
    assert_eq!(project.read("windows.txt"), b"B\r\n");
    assert_eq!(project.read("unix.txt"), b"B\n");
}

#[test]
#[ignore = "needs python3"]
fn an_adapter_streams_through_listeners_of_each_mode() {
    let (project, server) = (with_fixtures(&["model"]), ModelServer::start([]));
    let ran = project.run(&server, &["--set", "llm-openai.enabled=false", "go"]).expect(0);
    assert_eq!(ran.stdout, "3 messages, ending in again +inner +outer\n");
    ran.says(&["'turn/start'", "'assistant/message'"]);
}

#[test]
#[ignore = "needs python3"]
fn two_plugins_use_the_whole_protocol_and_leak_nothing() {
    let [a, b, c, d, e] =
        ["streams", "failures", "attachments", "hooks_and_lists", "giving_up"].map(bare);
    let calls = [a, b, c, d, e, ("leaks", json!({"rounds": 300}))];
    assert_eq!(with_fixtures(&["lab", "checks"]).call_tools(calls), ["Done."; 6]);
}
