//! Every request can be rebuilt from the log, by a reader that shares no code with the product.

use std::collections::BTreeMap;
use std::fs;

use harness_testkit::{ModelServer, Reply, Request};
use serde_json::value::RawValue;
use serde_json::{Value, json};

use super::{newest, sessions};
use crate::support::{Project, json_lines};

/// Each logged request, as `[model, tools, messages]`, and its epoch unless it asks for a summary.
fn rebuild(events: &[Value]) -> Vec<(Value, Option<u64>)> {
    let (mut header, mut history, mut requests) = (&Value::Null, BTreeMap::new(), Vec::new());
    let plain = |role: &str, text: &Value| json!({ "role": role, "content": text });
    for event in events {
        let (data, model) = (&event["data"], &header["route"]["model"]);
        match event["type"].as_str().unwrap() {
            "request/header" => header = data,
            "assistant/message" | "request/error" => {
                let system = [plain("system", &header["system"])].into_iter();
                let messages: Vec<Value> = system.chain(history.values().cloned()).collect();
                let request = json!([model, header["tools"], gist(&messages)]);
                requests.push((request, header["epoch"].as_u64()));
            }
            "compaction/request" => {
                let messages = [plain("system", &data["system"]), plain("user", &data["prompt"])];
                requests.push((json!([null, [], gist(&messages)]), None));
            }
            _ => {}
        }
        let span = ["first", "last"].map(|end| event["replaces"][end].as_u64());
        if let [Some(first), Some(last)] = span {
            history.retain(|key, _| !(first..=last).contains(key));
        }
        if let Some(message) = event.get("message") {
            history.insert(span[0].or(event["seq"].as_u64()).unwrap(), on_the_wire(message));
        }
    }
    requests
}

fn on_the_wire(message: &Value) -> Value {
    let parts = message["parts"].as_array().unwrap();
    let text: String = parts.iter().filter_map(|part| part["text"].as_str()).collect();
    let calls = parts.iter().filter(|part| part["type"] == "tool_call").map(|call| {
        let function = json!({ "name": call["name"], "arguments": call["arguments"] });
        json!({ "id": call["id"], "type": "function", "function": function })
    });
    let (calls, id) = (Vec::from_iter(calls), &parts[0]["call_id"]);
    json!({ "role": message["role"], "content": text, "tool_calls": calls, "tool_call_id": id })
}

/// The messages, whether an empty field is null or absent.
fn gist(messages: &[Value]) -> Vec<Value> {
    let gists = messages.iter().map(|message| {
        let calls = message["tool_calls"].as_array().cloned().unwrap_or_default();
        let text = message["content"].as_str().unwrap_or_default();
        json!([message["role"], text, calls, message["tool_call_id"]])
    });
    gists.collect()
}

fn as_sent(request: &Request) -> Value {
    let tools = request.body["tools"].as_array();
    let specs = Vec::from_iter(tools.into_iter().flatten().map(|tool| &tool["function"]));
    json!([tools.map(|_| &request.body["model"]), specs, gist(request.messages())])
}

fn extends(later: &Request, earlier: &Request) -> bool {
    let [later, earlier] = [later, earlier]
        .map(|request| serde_json::from_slice::<BTreeMap<&str, &RawValue>>(&request.raw).unwrap());
    let start = earlier["messages"].get().strip_suffix(']').unwrap();
    later["messages"].get().starts_with(start)
        && ["model", "tools"].iter().all(|key| later[key].get() == earlier[key].get())
}

fn model(mut random: fastrand::Rng) -> ModelServer {
    ModelServer::with(move |request| {
        // With no count from the provider, the harness goes by its own estimate.
        let text = |text: &str| {
            Reply::chunks([Reply::delta(json!({ "content": text })), Reply::finish("stop")])
        };
        let echo = json!({ "text": "é\"\n 字x".repeat(random.usize(1..150)) });
        match random.u8(..10) {
            0 => Reply::error(400, "not now"),
            _ if request.body.get("tools").is_none() => text("the story so far"),
            1..=2 => text("an answer"),
            3..=4 => Reply::calls([("echo", echo), ("no_such_tool", json!({}))]),
            _ => Reply::call("echo", echo),
        }
    })
}

#[test]
fn each_request_is_the_logged_one_and_extends_the_last_within_an_epoch() {
    let (mut summaries, mut extended) = (0, 0);
    for seed in 0..4 {
        let (project, mut random) = (Project::linked(), fastrand::Rng::with_seed(seed));
        let server = model(random.fork());
        let (mut name, mut prompt) = ("first".to_owned(), "prompt.text=Be brief.".to_owned());
        for turn in 0..12 {
            match random.u8(..6) {
                0 => name = format!("model-{turn}"),
                // Replay runs under one config, so half of the sessions keep their prompt.
                1 if seed % 2 == 0 => prompt = format!("prompt.text=Be brief, {turn}."),
                2 if turn > 0 => drop(sessions(&project, &["fork", &newest(&project)]).expect(0)),
                _ => {}
            }
            let id = if turn > 0 { newest(&project) } else { String::new() };
            let mut arguments = vec!["--profile", "chat", "--context-window", "5000"];
            arguments.extend(["--max-steps", "5", "--model", &name, "--set", &prompt, "go"]);
            arguments.extend(["--resume", &id].iter().filter(|_| turn > 0));
            project.run(&server, &arguments);
        }
        let log = fs::read_to_string(project.logs().last().unwrap()).unwrap();
        let (logged, sent) = (rebuild(&json_lines(&log)), server.requests());
        assert_eq!(logged.len(), sent.len(), "seed {seed}");
        let mut before: Option<(u64, &Request)> = None;
        for ((rebuilt, epoch), request) in logged.iter().zip(&sent) {
            assert_eq!(*rebuilt, as_sent(request), "seed {seed}");
            let Some(epoch) = *epoch else {
                summaries += 1;
                continue;
            };
            if let Some((_, earlier)) = before.filter(|(last, _)| *last == epoch) {
                assert!(extends(request, earlier), "seed {seed}: {earlier:?}\n{request:?}");
                extended += 1;
            }
            before = Some((epoch, request));
        }
        if seed % 2 == 1 {
            let id = newest(&project);
            sessions(&project, &["replay", &id, "--profile", "chat", "--set", &prompt]).expect(0);
        }
    }
    assert!(summaries > 3 && extended > 50, "too tame: {summaries} and {extended}");
}
