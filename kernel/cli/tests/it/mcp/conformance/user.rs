//! Uses a scenario's server as a person would: configures it, signs in, and has the model call its tools.

use std::process::Command;

use harness_testkit::{ModelServer, Reply, Request};
use serde_json::{Value, json};

use crate::mcp::oauth::browser::SigningIn;
use crate::pty::Terminal;
use crate::support::Project;

/// Where the right end is an error, what it says.
const REFUSALS: [(&str, &str); 7] = [
    ("auth/iss-normalized", "issuer mismatch"),
    ("auth/iss-supported-missing", "missing required issuer"),
    ("auth/iss-unexpected", "issuer mismatch"),
    ("auth/iss-wrong-issuer", "issuer mismatch"),
    ("auth/metadata-issuer-mismatch", "issuer mismatch"),
    ("auth/resource-mismatch", "resource mismatch"),
    ("auth/scope-retry-limit", "wants more permission"),
];
/// Their servers ask the person questions.
const ATTENDED: [&str; 2] =
    ["elicitation-sep1034-client-defaults", "sep-2322-client-request-state"];
const SIGN_IN: &str = "run `harness mcp login s`";

pub fn visit(scenario: &str, url: &str, context: &Value) -> Result<(), String> {
    let project = Project::linked();
    let oauth = settings(&project, scenario, context);
    let signs_in = scenario.starts_with("auth/") && oauth.get("grant").is_none();
    let config = json!({"mcpServers": {"s": {"url": url, "oauth": oauth}}});
    project.write("servers.json", config.to_string());
    let attempt = || {
        if signs_in {
            let login = ["-c", "servers.json", "mcp", "login", "s", "--no-browser"];
            let ran = SigningIn::start(project.command().args(login)).agree();
            if ran.status != Some(0) {
                return Err(ran.stderr);
            }
        }
        converse(&project, scenario, context)
    };
    // The harness never signs in again by itself. This person does once, when told to.
    let outcome =
        attempt().or_else(|said| if said.contains(SIGN_IN) { attempt() } else { Err(said) });
    match (outcome, REFUSALS.iter().find(|(name, _)| *name == scenario)) {
        (Err(said), Some((_, cause))) if said.contains(cause) => Ok(()),
        (Ok(()), Some(_)) => Err("it was not refused".into()),
        (outcome, _) => outcome,
    }
}

/// What the person would have been given for their config.
fn settings(project: &Project, scenario: &str, given: &Value) -> Value {
    let file = |key: &str| project.write(key, given[key].as_str().unwrap());
    let (id, secret) = (&given["client_id"], &given["client_secret"]);
    match scenario {
        "auth/basic-cimd" => {
            json!({"client_id": "https://conformance-test.local/client-metadata.json"})
        }
        "auth/pre-registration" => {
            json!({"client_id": id, "client_secret": secret, "issuer": given["issuer"]})
        }
        "auth/client-credentials-basic" => {
            json!({"grant": "client_credentials", "client_id": id, "client_secret": secret})
        }
        "auth/client-credentials-jwt" => {
            json!({"grant": "client_credentials", "client_id": id, "private_key_file": file("private_key_pem")})
        }
        "auth/wif-jwt-bearer" => {
            json!({"grant": "jwt_bearer", "client_id": id, "assertion_file": file("valid_jwt")})
        }
        _ => json!({}),
    }
}

/// Fails with what went wrong, if a call did or the server was left out.
fn converse(project: &Project, scenario: &str, context: &Value) -> Result<(), String> {
    let given = context["toolCalls"].clone();
    let model = ModelServer::with(move |request| reply(request, &given));
    let mut command = project.harness(&model);
    // With no tools but the server's.
    project.write("bare.toml", r#"bundles = ["base", "terminal"]"#);
    command.args(["--profile", "./bare.toml", "-c", "servers.json", "--approval", "allow"]);
    command.args(["--set", "mcp.wait_s=60"]);
    let shown = if ATTENDED.contains(&scenario) {
        attend(command)
    } else {
        let more =
            "/mcp resources s\n/mcp read s file:///path/to/file%20name.txt\n/s:test_prompt\n";
        let more = if scenario == "http-standard-headers" { more } else { "" };
        let ran = project.run_lines(&mut command, &format!("go\n{more}"));
        // That server's one prompt has no messages, which the harness rightly reports.
        if ran.status != Some(0) && !ran.stderr.ends_with("gave an empty prompt\n") {
            return Err(ran.stderr);
        }
        ran.stderr
    };
    let events = project.events();
    // That server lists a tool, and has no way to call it.
    let calls_work = scenario != "json-schema-ref-no-deref";
    let has_failed =
        |event: &&Value| event["type"] == "tool/result" && event["data"]["status"] != "ok";
    match events.iter().find(has_failed).filter(|_| calls_work) {
        Some(_) => Err(model.requests().last().unwrap().results().join("\n")),
        None if shown.contains("is left out:") || shown.contains("is down:") => Err(shown),
        None => Ok(()),
    }
}

/// Takes the first choice of each question, which agrees, or keeps a default.
fn attend(mut command: Command) -> String {
    command.env("TERM", "dumb").arg("--lines");
    let mut terminal = Terminal::start(command, |_| {});
    terminal.wait_for("you> ");
    terminal.press("go\n");
    let mut answered = 0;
    while terminal.screen().matches("you> ").count() < 2 && terminal.read() {
        if terminal.screen().matches("A number from 1 to").count() > answered {
            terminal.press("1\n");
            answered += 1;
        }
    }
    terminal.press("\x04");
    terminal.finish(0)
}

/// Makes the calls that the scenario gives, or else calls every tool on offer.
fn reply(request: &Request, given: &Value) -> Reply {
    let offered = Vec::from_iter(request.body["tools"].as_array().into_iter().flatten());
    let schema = |name: &str| {
        let tool = offered.iter().find(|tool| tool["function"]["name"] == name);
        tool.map(|tool| &tool["function"]["parameters"])
    };
    let arguments = |name: &str| match name {
        "add_numbers" => Some(json!({"a": 2, "b": 3})),
        // As the model was shown it.
        "json_schema_echo" => Some(json!({"schema": schema("json_schema_2020_12_tool")})),
        "valid_tool" => Some(json!({"region": "north"})),
        "lookup_user" => Some(json!({"id": "one", "profile": {}})),
        "json_schema_2020_12_tool" | "read_resource" => None,
        _ => Some(json!({})),
    };
    let names = request.tool_names();
    let calls = match given.as_array() {
        Some(given) => Vec::from_iter(
            given.iter().map(|it| (it["name"].as_str().unwrap(), it["arguments"].clone())),
        ),
        None => Vec::from_iter(names.iter().filter_map(|name| Some((&**name, arguments(name)?)))),
    };
    if calls.is_empty() || !request.results().is_empty() {
        Reply::text("done")
    } else {
        Reply::calls(calls)
    }
}
