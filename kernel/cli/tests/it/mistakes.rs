//! A newcomer's mistakes are named, and none passes for success.

use std::process::Command;

use harness_sdk::prelude::*;
use harness_sdk::{Definition, List};
use harness_seams::tools::{Catalog, Tool};
use harness_testkit::{Bench, ModelServer, Reply};

use crate::mcp::scripted::{McpServer, tool};
use crate::support::{CommandExt, Project, Ran, assert_has};

fn run(project: &Project, line: &str) -> Ran {
    project.run_alone(&Vec::from_iter(line.split(' ')))
}

#[test]
fn on_the_command_line() {
    let project = Project::linked();
    project.write("a.csv", "source,relation,target\na,b,c\n");
    for (line, said) in [
        ("knowlege add handbook docs", "`harness knowledge add handbook docs`"),
        ("help workflow run", "`harness workflow run --help`"),
        ("graph import a.csv a.csv", "`a.csv` is a file"),
        ("knowledge add a.csv a.csv", "the collection's name first"),
        ("--set tool-fs.memory_mib=5 tools list", "`isolate = true`"),
    ] {
        run(&project, line).expect(2).says(&[said]);
    }
    project.run_alone(&["memroy", "add", "a b"]).expect(2).says(&["`harness memory add \"a b\"`"]);
    run(&project, "--profile server --set documents.isolate=false tools list").expect(0);
    project.write("a.docx", [&b"PK\x03\x04\0"[..], &[b'a'; 9000]].concat());
    project
        .run(&ModelServer::start([]), &["--attach", "a.docx", "go"])
        .expect(2)
        .says(&["nor text"]);
    project.run_alone(&["--resume", "go on"]).expect(2).says(&["`--continue`"]);
    assert_eq!(run(&project, "keys list --json").expect(0).stdout.trim(), "[]");
    assert_has(&run(&project, "--help").stdout, &["add, list, login, logout, remove"]);
}

#[test]
fn in_config() {
    let project = Project::linked();
    for (config, remedy) in [
        ("[plugins.llm]\nconfig = {}\n[plugins.llm.config]", "an earlier line has this key"),
        ("[plugins.llm]\nplugins.llm.config.model = 'm'", "within the table above it"),
        ("plugins.llm.config.model\u{a0}= 'm'", "no-break space"),
    ] {
        project.configure(config);
        run(&project, "go").expect(2).says(&[remedy]);
    }
    project.configure("");
    let bundle = project.home.join("bundles/mine.toml");
    project.write(&bundle, "[flags.note]\nvalue = 'A'\nhelp = 'h'\nset = 'prompt.append'");
    run(&project, "config show").expect(0).says(&["did you mean `sets`?", "mine.toml:4"]);
    project.write(
        &bundle,
        "[flags.note]\nvalue = 'A'\nhelp = 'h'\nsets = 'prompt.append'\nshort = 'm'",
    );
    run(&project, "--note a config show").expect(0).says(&["`-m` stands for"]);
    project.write(&bundle, "[commands.mine]\nrow = 'llm'\nhelp = 'h'\nflags.model.help = 'h'");
    run(&project, "config show").expect(0);
    run(&project, "mine").expect(2).says(&["`--model` is taken", "mine.toml:4"]);
}

#[test]
fn in_an_agents_limits_which_need_no_trust() {
    let project = Project::linked();
    project
        .write(".harness/agents/reader.md", "---\ndescription: Reads\nread_onyl: true\n---\nRead.");
    let ran = project.run(&ModelServer::start([Reply::text("done")]), &["go"]).expect(0);
    assert!(!ran.says(&["did you mean `read_only`?"]).stderr.contains("trust"));
}

#[test]
fn a_star_in_a_servers_list_of_tools_is_a_wildcard() {
    let (project, server) =
        (Project::linked(), McpServer::with_tools([tool("drop_table", ""), tool("get", "")]));
    project.configure(server.toml("db") + "disabled_tools = ['drop_*']");
    let [dropped, got] = project.call_tools([("drop_table", json!({})), ("get", json!({}))]);
    assert_eq!((dropped.contains("got"), &*got), (false, "get got {}"));
}

#[test]
fn the_stock_workflows_see_new_files_and_follow_the_rules() {
    let project = Project::linked();
    let git = "git init -q && git -c user.name=a -c user.email=a@b commit -qm a --allow-empty";
    Command::new("sh").args(["-c", git]).current_dir(&project.workspace).ran().expect(0);
    project.write("né w.py", "eval(x)\n");
    let server = ModelServer::with(|_| Reply::text(r#"{"findings": []}"#));
    let review = ["--approval", "allow", "--sandbox", "off", "workflow", "run", "review"];
    assert_eq!(project.run(&server, &review).expect(0).stdout, "No faults were found.\n");
    assert_has(&server.requests()[0].contents("user").concat(), &["+eval(x)"]);

    let fix = ["--sandbox", "off", "workflow", "run", "fix-tests", "--input", "command=touch ran"];
    project.run(&server, &fix).expect(1).says(&["bash(touch"]);
    project.configure("plugins.policy-approval.config.allow = ['bash(touch *)']");
    assert_eq!(project.run(&server, &fix).expect(0).stdout, "The tests pass already.\n");

    project.write(
        "flow.yaml",
        "steps:\n- shell: a\n- {shell: b, if: 'steps.step1.status == \"success\"'}",
    );
    run(&project, "workflow check flow.yaml").expect(2).says(&["no step has the status `success`"]);
    project.write("flow.yaml", "steps: [{shell: '{{ inputs.nope }}'}]");
    run(&project, "workflow check flow.yaml").expect(2).says(&["there is no input `nope`"]);
}

#[tokio::test]
async fn in_a_plugin() {
    struct Loose;
    impl List for Loose {
        const NAME: &'static str = Catalog::NAME;
        type Item = Value;
    }

    let start = async |cx: Context, _| {
        cx.contribute::<Loose>(&json!({ "spec": { "name": "a" } })).map(drop)
    };
    let bench = Bench::rig().define(Definition::<NoConfig>::new("odd").start(start).build());
    let error = bench.start().await.unwrap().call_tool("a", json!({})).await.unwrap_err();
    assert_has(&error.to_string(), &["row `odd`", "missing field", "tools/catalog"]);

    let nap = async |_: harness_seams::tools::Call<NoConfig>, _: NoConfig| {
        harness_sdk::tokio::time::sleep(std::time::Duration::ZERO).await;
        Ok(String::new())
    };
    let plugin = Definition::<NoConfig>::new("sleepy").adds(move || Tool::new("nap", nap)).build();
    let bench = Bench::rig().define(plugin).start().await.unwrap();
    // As in a library of its own, no runtime is about.
    let call = move || pollster::block_on(bench.call_tool("nap", json!({})));
    assert_has(
        &std::thread::spawn(call).join().unwrap().unwrap_err().to_string(),
        &["`runtime: tokio`"],
    );
}
