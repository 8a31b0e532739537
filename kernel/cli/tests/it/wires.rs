//! The three protocols, and sessions that move between them.

use std::process::Command;

use harness_testkit::{ModelServer, Reply, Request, Wire};
use serde_json::json;

use crate::support::{CommandExt, Project};

const PROVIDERS: [(&str, Wire); 3] =
    [("anthropic", Wire::Messages), ("openai-responses", Wire::Responses), ("openai", Wire::Chat)];

fn on(project: &Project, provider: &str, base_url: &str) -> Command {
    let mut command = project.command();
    command.args(["--provider", provider, "--model", "scripted", "--base-url", base_url]);
    command.env("HARNESS_LLM_API_KEY", "test-key");
    command
}

/// Reads two files in each turn, and thinks first about the prompt.
fn reader() -> (Project, ModelServer) {
    let project = Project::new();
    project.write("a.txt", "apple\n");
    project.write("b.txt", "berry\n");
    let server = ModelServer::with(|request| match request.messages().last().unwrap() {
        last if last["role"] == "tool" => Reply::text("all read"),
        last => Reply::calls(["a.txt", "b.txt"].map(|path| ("read_file", json!({ "path": path }))))
            .reasoning(&format!("about {}", last["content"].as_str().unwrap())),
    });
    (project, server)
}

fn thoughts(request: &Request) -> Vec<&str> {
    request.messages().iter().filter_map(|it| it["reasoning_content"].as_str()).collect()
}

#[test]
fn a_turn_uses_tools_on_each_wire() {
    for (provider, wire) in PROVIDERS {
        let (project, server) = reader();
        let ran = on(&project, provider, &server.base_url()).arg("go").ran().expect(0);
        assert_eq!(ran.stdout, "all read\n");
        let [first, second] = &server.requests()[..] else { panic!("{:?}", server.requests()) };
        assert_eq!(first.wire(), wire);
        assert!(first.tool_names().contains(&"read_file".into()) && !first.system().is_empty());
        let [a, b] = &second.results()[..] else { panic!("{second:?}") };
        assert!(a.contains("apple") && b.contains("berry"), "{second:?}");
    }
}

#[test]
fn reasoning_and_the_prefix_survive_continue() {
    for (provider, _) in PROVIDERS {
        let (project, server) = reader();
        on(&project, provider, &server.base_url()).arg("one").ran().expect(0);
        on(&project, provider, &server.base_url()).args(["--continue", "two"]).ran().expect(0);
        let requests = server.requests();
        assert_eq!((requests.len(), thoughts(&requests[3])), (4, vec!["about one", "about two"]));
        for [before, after] in requests.array_windows() {
            assert!(after.raw.starts_with(before.raw.strip_suffix(b"]}").unwrap()), "{after:?}");
        }
    }
}

#[test]
fn a_session_changes_provider_midway() {
    let (project, server) = reader();
    for (turn, (provider, wire)) in PROVIDERS.into_iter().cycle().take(5).enumerate() {
        let mut command = on(&project, provider, &server.base_url());
        command.args((turn > 0).then_some("--continue")).arg(turn.to_string()).ran().expect(0);
        let requests = server.requests();
        let last = requests.last().unwrap();
        // No request was refused, and each provider has all of the history but others' reasoning.
        assert_eq!((last.wire(), requests.len()), (wire, 2 * turn + 2));
        assert_eq!((last.contents("user").len(), last.results().len()), (turn + 1, 2 * turn + 2));
        assert_eq!(thoughts(last), [format!("about {turn}")]);
    }
}

#[test]
fn the_base_url_is_used_as_given_on_each_wire() {
    let (project, server) = (Project::new(), ModelServer::with(|_| Reply::text("done")));
    let missing = ModelServer::with(|_| Reply::status(404, ""));
    for (provider, wire) in PROVIDERS {
        for given in ["/v1", "/v1/", "/team/v1", ""] {
            on(&project, provider, &(server.origin() + given)).arg("hi").ran().expect(0);
            let path = given.trim_end_matches('/').to_owned() + wire.path();
            assert_eq!(server.requests().pop().unwrap().path, path);
        }
        for (base_url, hints) in [(missing.origin(), true), (missing.base_url(), false)] {
            let ran = on(&project, provider, &base_url).arg("hi").ran().expect(1);
            let ran = ran.says(&["404", &(base_url + wire.path())]);
            assert_eq!(ran.stderr.contains("ends in `/v1`"), hints, "{}", ran.stderr);
        }
    }
}

#[test]
fn a_fallback_gets_back_the_reasoning_of_the_step_in_which_it_took_over() {
    let ((project, fallback), down) = (reader(), ModelServer::with(|_| Reply::error(503, "down")));
    let table =
        format!("provider = 'anthropic', model = 'm', base_url = {:?}", fallback.base_url());
    project.configure(format!("plugins.llm.config.fallbacks = [{{ {table} }}]"));
    on(&project, "openai", &down.base_url()).arg("go").ran().expect(0);
    assert_eq!(thoughts(&fallback.requests()[1]), ["about go"]);
}

#[test]
fn compaction_leaves_a_valid_history_on_each_wire() {
    for (provider, _) in PROVIDERS {
        let (project, mut steps) = (Project::new().uninspected(), 0..20);
        let server = ModelServer::with(move |request| match request.tool_names().is_empty() {
            false if steps.next().is_some() => {
                Reply::call("echo", json!({ "text": "x".repeat(400) })).reasoning("think")
            }
            _ => Reply::text("done"),
        });
        let mut command = on(&project, provider, &server.base_url());
        command.args(["--context-window", "4000", "go"]).ran().expect(0).says(&["summarised"]);
    }
}
