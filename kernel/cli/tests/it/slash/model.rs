//! `/model` and `/effort`.

use std::fs;

use harness_testkit::{ModelServer, Reply};
use serde_json::{Value, json};

use super::{Person, model_list, piped};
use crate::support::{CommandExt, Project, assert_has};

/// It answers with the model and the effort that it was asked for.
fn echoing(models: &'static [&str]) -> ModelServer {
    ModelServer::with(|request| match request.method.as_str() {
        "GET" => model_list(models),
        _ => {
            let field = |name: &str| request.body[name].as_str().unwrap_or("-").to_owned();
            Reply::text(&format!("<{} {}>", field("model"), field("reasoning_effort")))
        }
    })
}

fn answers(said: &str) -> Vec<&str> {
    said.lines().filter(|line| line.starts_with('<')).collect()
}

fn store_account(project: &Project, provider: &str, server: &ModelServer, key: Value) {
    let account = json!({ "format": 1, "base_url": server.base_url(), "api_key": key });
    project.write(project.home.join(format!("accounts/{provider}.json")), account.to_string());
}

#[test]
fn a_choice_follows_its_session_until_a_flag_differs() {
    let (project, server) = (Project::linked(), echoing(&[]));
    let lines =
        ["/model gpt-4o", "/effort high", "a", "/new", "b", "/effort default", "/model org/x", "c"];
    let said = piped(&project, &mut project.harness(&server), &lines).expect(0).stdout;
    assert_eq!(answers(&said), ["<gpt-4o high>", "<gpt-4o high>", "<org/x ->"]);
    assert_has(&said, &["openai/gpt-4o (window: 128k tokens)"]);

    let answer =
        |flags: &[&str]| project.harness(&server).args(flags).arg("go").ran().expect(0).stdout;
    assert_eq!(answer(&["--continue"]), "<org/x ->\n");
    assert_eq!(answer(&["--continue", "--effort", "low"]), "<org/x low>\n");
    assert_eq!(answer(&["--continue", "--model", "other"]), "<other ->\n");
    assert_eq!(answer(&[]), "<scripted ->\n");

    let lines = ["/model b", "/effort default", "a", "/model default", "b"];
    let ran = piped(&project, project.harness(&server).args(["--effort", "low"]), &lines).expect(0);
    assert_eq!(answers(&ran.stdout), ["<b ->", "<scripted ->"]);
}

#[test]
fn nothing_of_one_provider_goes_to_another() {
    let (project, first, second) = (Project::linked(), echoing(&[]), echoing(&[]));
    let config =
        "[plugins.llm.config]\napi_key = 'first-key'\nheaders.x-team = 'a'\nbody.user = 'me'\n";
    let file = project.configure(config);
    store_account(&project, "groq", &second, json!("second-key"));
    store_account(&project, "openai-compatible", &second, Value::Null);
    let lines = [
        "/model groq/openai/m --save",
        "a",
        "/model openai-compatible/n",
        "b",
        "/model default",
        "c",
    ];
    let said = piped(&project, &mut project.harness(&first), &lines).expect(0).stdout;
    assert_eq!(answers(&said), ["<openai/m ->", "<n ->", "<scripted ->"]);
    assert_has(&said, &["not saved", "`llm.api_key`", "would go to groq"]);
    assert_eq!(fs::read_to_string(file).unwrap(), config);

    let mut posts = second.requests();
    assert!(posts.iter().all(|it| it.header("x-team").is_none() && it.body["user"].is_null()));
    posts.retain(|request| request.method == "POST");
    let keys = Vec::from_iter(posts.iter().map(|it| it.header("authorization")));
    assert_eq!(keys, [Some("Bearer second-key"), None]);
    assert_eq!(first.requests()[0].header("authorization"), Some("Bearer first-key"));
}

#[test]
fn what_cannot_work_is_refused_and_changes_nothing() {
    let (project, server) = (Project::linked(), echoing(&[]));
    let lines =
        ["/model anthropic/x", "/model azure/x", "/model two words", "/effort hihg", "/model", "a"];
    let ran = piped(&project, &mut project.harness(&server), &lines).expect(1);
    assert_eq!(answers(&ran.stdout), ["<scripted ->"]);
    assert_has(&ran.stdout, &["The model is openai/scripted"]);
    ran.says(&[
        "needs an API key",
        "/setup anthropic",
        "needs a base URL",
        "one word",
        "mean `high`",
    ]);
    assert!(project.events().iter().all(|event| event["type"] != "llm/choice"));
}

#[test]
fn a_name_in_the_providers_list_is_not_taken_for_another_provider() {
    let (project, server) = (Project::linked(), echoing(&["anthropic/claude"]));
    let mut command = project.harness(&server);
    command.args(["-p", "openrouter", "-m", "some/model"]);
    let said = piped(&project, &mut command, &["/model anthropic/claude", "a"]).expect(0).stdout;
    assert_has(&said, &["openrouter/anthropic/claude", "<anthropic/claude ->"]);
}

#[test]
fn fallbacks_follow_the_choice() {
    let (project, spare) = (Project::linked(), echoing(&[]));
    let down = ModelServer::with(|_| Reply::error(503, "down"));
    store_account(&project, "groq", &down, json!("key"));
    let table = format!(
        "{{ provider = 'vllm', model = 'own', base_url = '{}', context_window = 9000 }}",
        spare.base_url()
    );
    project.configure(format!("plugins.llm.config.fallbacks = ['sibling', {table}]"));
    let lines = ["/effort low", "a", "/model groq/g", "b", "/model vllm/own"];
    let said = piped(&project, &mut project.harness(&down), &lines).expect(0).stdout;
    assert_eq!(answers(&said), ["<own ->"; 2]);
    assert_has(&said, &["vllm/own (window: 9k tokens)"]);
    let tried = down
        .requests()
        .into_iter()
        .map(|it| json!([it.body["model"], it.body["reasoning_effort"]]));
    assert_eq!(
        Value::from_iter(tried),
        json!([["scripted", "low"], ["sibling", "low"], ["g", "low"]])
    );
}

#[test]
fn a_detour_gives_way_to_a_choice() {
    let project = Project::linked();
    project.configure("plugins.llm.config.fallbacks = ['spare']");
    let server = ModelServer::with(|request| {
        let is_up = request.body["model"] == "spare" && request.contents("user").len() < 3;
        if is_up { Reply::text("ok") } else { Reply::error(503, "down") }
    });
    let lines = ["a", "/effort low", "b", "/model spare", "c"];
    piped(&project, &mut project.harness(&server), &lines).expect(1);
    let tried = server
        .requests()
        .into_iter()
        .map(|it| json!([it.body["model"], it.body["reasoning_effort"]]));
    let expected = json!([
        ["scripted", null],
        ["spare", null],
        ["scripted", "low"],
        ["spare", "low"],
        ["spare", "low"]
    ]);
    assert_eq!(Value::from_iter(tried), expected);
}

#[test]
fn the_pick_lists_models_or_falls_back_to_a_name() {
    let project = Project::new();
    let list = model_list(&["text-embedding", "scripted", "better"]);
    let server = ModelServer::start([list, Reply::error(404, "gone")]);
    let mut person = Person::at(project.harness(&server));
    person.on("you> ", "/model").on("own answer: ", "2").on("the default.\nyou> ", "/model");
    person.on("1 to 3, or your own answer: ", "typed --");
    person.on("one word of at most 256 bytes\nyou> ", "/effort").on("from 1 to 8: ", "6");
    let screen = person.leave_on("now high.\nyou> ");
    assert_has(
        &screen,
        &["1. scripted  in use\n  2. better\n  3. text-embedding", "now openai/better"],
    );
    assert_has(&screen, &["gave no list", "HTTP 404"]);
    assert_eq!(server.requests()[0].path, "/v1/models");
}

#[test]
fn saving_keeps_the_file_as_it_was_written() {
    let (project, server) = (Project::linked(), echoing(&[]));
    store_account(&project, "vllm", &server, Value::Null);
    let utf16 = |text: &str| {
        Vec::from_iter(format!("\u{feff}{text}").encode_utf16().flat_map(u16::to_le_bytes))
    };
    let table = "[plugins.llm.config]\nprovider = \"vllm\"\nmodel = \"new\"\n";
    let cases: [(Vec<u8>, Vec<u8>); 6] = [
        ("# only a note".into(), format!("# only a note\n\n{table}").into()),
        (
            "# top\r\n[plugins.llm.config] # row\r\nprovider = 'vllm'\r\nmodel = 'old' # why\r\n# end\r\n".into(),
            "# top\r\n[plugins.llm.config] # row\r\nprovider = 'vllm'\r\nmodel = \"new\" # why\r\n# end\r\n".into(),
        ),
        (
            "[plugins.llm]\nconfig = { provider = 'vllm', model = 'old' }\n".into(),
            "[plugins.llm]\nconfig = { provider = 'vllm', model = \"new\" }\n".into(),
        ),
        (
            "plugins.llm.config.provider = 'vllm'\n".into(),
            "plugins.llm.config.provider = 'vllm'\nplugins.llm.config.model = \"new\"\n".into(),
        ),
        ("[plugins.llm]\noptional = true\n".into(), format!("[plugins.llm]\noptional = true\n\n{table}").into()),
        (utf16("# ü\n"), utf16(&format!("# ü\n\n{table}"))),
    ];
    let file = project.write(project.root.join("dotfiles/harness.toml"), "");
    std::os::unix::fs::symlink(&file, project.home.join("config.toml")).unwrap();
    for (before, after) in cases {
        fs::write(&file, before).unwrap();
        piped(&project, &mut project.command(), &["/model vllm/new --save"]).expect(0);
        let saved = fs::read(&file).unwrap();
        assert_eq!(saved, after, "{}", String::from_utf8_lossy(&saved));
    }
    let lines = ["/effort low --save", "/effort high", "a"];
    assert_has(&piped(&project, &mut project.command(), &lines).expect(0).stdout, &["<new high>"]);
    assert_eq!(project.run_alone(&["go"]).expect(0).stdout, "<new low>\n");
}
