//! The editor's side, in plain JSON-RPC.

use std::io::{BufRead, BufReader, Write};
use std::path::Path;
use std::process::{ChildStdin, Command, Stdio};
use std::sync::mpsc::{Receiver, channel};
use std::time::Duration;

use serde_json::{Value, json};

use crate::support::{CommandExt, Ran, Running};

pub struct Editor {
    pub agent: Running,
    pub greeting: Value,
    input: Option<ChildStdin>,
    lines: Receiver<String>,
    /// What has come, and has not been taken.
    heard: Vec<Value>,
    last_id: u64,
}

impl Editor {
    /// One that has no optional ability.
    pub fn start(command: &mut Command) -> Self {
        Self::able(command, json!({}))
    }

    pub fn able(command: &mut Command, abilities: Value) -> Self {
        let mut agent = command.arg("acp").stdin(Stdio::piped()).start();
        let (input, output) = (agent.child().stdin.take(), agent.child().stdout.take().unwrap());
        let (sender, lines) = channel();
        std::thread::spawn(move || {
            BufReader::new(output).lines().try_for_each(|line| sender.send(line.unwrap()))
        });
        let mut editor =
            Self { agent, greeting: Value::Null, input, lines, heard: Vec::new(), last_id: 0 };
        let hello = json!({"protocolVersion": 1, "clientCapabilities": abilities});
        editor.greeting = editor.call("initialize", hello);
        editor
    }

    pub fn write(&mut self, bytes: impl AsRef<[u8]>) {
        self.input.as_ref().unwrap().write_all(bytes.as_ref()).unwrap();
    }

    pub fn send(&mut self, mut message: Value) {
        message["jsonrpc"] = "2.0".into();
        self.write(format!("{message}\n"));
    }

    /// Sends a request, and gives its id.
    pub fn begin(&mut self, method: &str, params: Value) -> u64 {
        self.last_id += 1;
        self.send(json!({"id": self.last_id, "method": method, "params": params}));
        self.last_id
    }

    /// Takes the first message that fits, and reads no further than that.
    #[track_caller]
    pub fn take(&mut self, fits: impl Fn(&Value) -> bool) -> Value {
        loop {
            if let Some(at) = self.heard.iter().position(&fits) {
                return self.heard.remove(at);
            }
            let Ok(line) = self.lines.recv_timeout(Duration::from_secs(60)) else {
                panic!("it never came, after {:#?}", self.heard);
            };
            let message: Value = serde_json::from_str(&line).expect(&line);
            assert_eq!(message["jsonrpc"], "2.0");
            self.heard.push(message);
        }
    }

    #[track_caller]
    pub fn response(&mut self, id: u64) -> Value {
        self.take(|message| message["id"] == id && message.get("method").is_none())
    }

    #[track_caller]
    pub fn call(&mut self, method: &str, params: Value) -> Value {
        let id = self.begin(method, params);
        let mut response = self.response(id);
        assert!(response.get("result").is_some(), "{response}");
        response["result"].take()
    }

    /// Asserts the error's code, and gives its message.
    #[track_caller]
    pub fn refused(&mut self, method: &str, params: Value, code: i64) -> String {
        let id = self.begin(method, params);
        let response = self.response(id);
        assert_eq!(response["error"]["code"], code, "{response}");
        response["error"]["message"].as_str().unwrap().into()
    }

    #[track_caller]
    pub fn open(&mut self, cwd: &Path) -> String {
        let opened = self.call("session/new", json!({"cwd": cwd, "mcpServers": []}));
        opened["sessionId"].as_str().unwrap().into()
    }

    pub fn begin_prompt(&mut self, session: &str, text: &str) -> u64 {
        self.begin("session/prompt", prompt(session, text))
    }

    #[track_caller]
    pub fn stop_reason(&mut self, id: u64) -> String {
        let response = self.response(id);
        response["result"]["stopReason"].as_str().unwrap_or_else(|| panic!("{response}")).into()
    }

    /// Runs a prompt that ends well, and gives the updates that came before its answer.
    #[track_caller]
    pub fn say(&mut self, session: &str, text: &str) -> Updates {
        let id = self.begin_prompt(session, text);
        assert_eq!(self.stop_reason(id), "end_turn");
        self.updates(session)
    }

    pub fn cancel(&mut self, session: &str) {
        self.send(json!({"method": "session/cancel", "params": {"sessionId": session}}));
    }

    #[track_caller]
    pub fn asked(&mut self, method: &str) -> Value {
        self.take(|message| message["method"] == method)
    }

    pub fn reply(&mut self, request: &Value, result: Value) {
        self.send(json!({"id": request["id"], "result": result}));
    }

    /// Answers the next permission request, and gives its parameters.
    #[track_caller]
    pub fn choose(&mut self, option: &str) -> Value {
        let mut request = self.asked("session/request_permission");
        self.reply(&request, json!({"outcome": {"outcome": "selected", "optionId": option}}));
        request["params"].take()
    }

    /// Waits for an update whose JSON has this text.
    #[track_caller]
    pub fn update_with(&mut self, text: &str) -> Value {
        let fits = |it: &Value| it["method"] == "session/update" && it.to_string().contains(text);
        self.take(fits)["params"]["update"].take()
    }

    /// Takes this session's updates so far.
    pub fn updates(&mut self, session: &str) -> Updates {
        let is_its = |it: &mut Value| {
            it["method"] == "session/update" && it["params"]["sessionId"] == session
        };
        Updates(
            self.heard.extract_if(.., is_its).map(|mut it| it["params"]["update"].take()).collect(),
        )
    }

    pub fn hang_up(&mut self) {
        self.input = None;
    }

    pub fn leave(mut self) -> Ran {
        self.hang_up();
        let ran = self.agent.wait().expect(0);
        assert!(!ran.stderr.contains("had not ended"), "{}", ran.stderr);
        ran
    }
}

pub fn prompt(session: &str, text: &str) -> Value {
    json!({"sessionId": session, "prompt": [{"type": "text", "text": text}]})
}

pub fn reopening(session: &str, cwd: &Path) -> Value {
    json!({"sessionId": session, "cwd": cwd, "mcpServers": []})
}

#[derive(Debug)]
pub struct Updates(pub Vec<Value>);

impl Updates {
    pub fn of(&self, kind: &str) -> Vec<&Value> {
        self.0.iter().filter(|update| update["sessionUpdate"] == kind).collect()
    }

    pub fn text(&self, kind: &str) -> String {
        self.of(kind).iter().filter_map(|chunk| chunk["content"]["text"].as_str()).collect()
    }

    pub fn said(&self) -> String {
        self.text("agent_message_chunk")
    }

    /// Each call as it stands after its updates.
    pub fn calls(&self) -> Vec<Value> {
        let mut calls = Vec::from_iter(self.of("tool_call").into_iter().cloned());
        for update in self.of("tool_call_update") {
            let call = calls.iter_mut().find(|call| call["toolCallId"] == update["toolCallId"]);
            call.unwrap().as_object_mut().unwrap().extend(update.as_object().unwrap().clone());
        }
        calls
    }
}
