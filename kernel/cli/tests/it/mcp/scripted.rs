//! An MCP server that a test scripts. The harness starts a real process, which relays its standard
//! input and output to a thread of the test.

use std::io::{BufRead, BufReader, Write};
use std::net::{Shutdown, TcpListener, TcpStream};
use std::sync::{Arc, Condvar, Mutex};
use std::time::Duration;

use serde_json::{Value, json};

use crate::support::wait_until;

/// The first line names the process. Its input goes on in the background, so that it ends with the socket.
const RELAY: &str = r#"exec 3<>"/dev/tcp/127.0.0.1/$1"; echo $$ >&3
{ cat; echo '"eof"'; } <&0 >&3 2>/dev/null & exec cat <&3"#;
const PATIENCE: Duration = Duration::from_secs(60);

/// Answers a message and returns true, or returns false to leave it to the usual answers.
type Script = dyn Fn(&Peer, &Value) -> bool + Send + Sync;

#[derive(Clone)]
pub struct McpServer(Arc<Shared>);

struct Shared {
    port: u16,
    script: Box<Script>,
    seen: Mutex<Seen>,
    changed: Condvar,
}

#[derive(Default)]
struct Seen {
    tools: Vec<Value>,
    messages: Vec<Value>,
    peers: Vec<Peer>,
}

/// One start of the server.
#[derive(Clone)]
pub struct Peer {
    pub pid: u32,
    socket: Arc<Mutex<TcpStream>>,
}

/// A tool that takes an optional `text`.
pub fn tool(name: &str, description: &str) -> Value {
    let schema = json!({"type": "object", "properties": {"text": {"type": "string"}}});
    json!({"name": name, "description": description, "inputSchema": schema})
}

impl McpServer {
    /// It speaks revision 2025-06-18, and answers each call with `NAME got ARGUMENTS`.
    pub fn with_tools(tools: impl IntoIterator<Item = Value>) -> Self {
        Self::scripted(tools, |_, _| false)
    }

    pub fn scripted(
        tools: impl IntoIterator<Item = Value>,
        script: impl Fn(&Peer, &Value) -> bool + Send + Sync + 'static,
    ) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let server = Self(Arc::new(Shared {
            port: listener.local_addr().unwrap().port(),
            script: Box::new(script),
            seen: Mutex::new(Seen { tools: tools.into_iter().collect(), ..Seen::default() }),
            changed: Condvar::new(),
        }));
        let accepting = server.clone();
        std::thread::spawn(move || {
            for socket in listener.incoming().map_while(Result::ok) {
                let server = accepting.clone();
                std::thread::spawn(move || server.serve(socket));
            }
        });
        server
    }

    /// Its entry under `mcpServers`.
    pub fn config(&self) -> Value {
        json!({"command": "bash", "args": ["-c", RELAY, "relay", self.0.port.to_string()]})
    }

    /// Its table in a config file. More keys may follow.
    pub fn toml(&self, name: &str) -> String {
        let args = &self.config()["args"];
        format!("[plugins.mcp.config.servers.{name:?}]\ncommand = \"bash\"\nargs = {args}\n")
    }

    /// What it lists from now on.
    pub fn set_tools(&self, tools: impl IntoIterator<Item = Value>) {
        self.0.seen.lock().unwrap().tools = tools.into_iter().collect();
    }

    /// Each of its starts so far.
    pub fn peers(&self) -> Vec<Peer> {
        self.0.seen.lock().unwrap().peers.clone()
    }

    /// Waits until each process that it has had is gone.
    pub fn wait_until_gone(&self) {
        let is_gone = |peer: &Peer| {
            let stat = std::fs::read_to_string(format!("/proc/{}/stat", peer.pid));
            !stat.is_ok_and(|stat| !stat.contains(") Z "))
        };
        wait_until("the server is gone", || self.peers().iter().all(is_gone));
    }

    /// The messages with this method so far. The method `""` gives the responses.
    pub fn received(&self, method: &str) -> Vec<Value> {
        self.wait_for(method, 0)
    }

    /// The same, once there are at least `count`.
    pub fn wait_for(&self, method: &str, count: usize) -> Vec<Value> {
        let matching = |seen: &Seen| -> Vec<Value> {
            let is_it = |message: &&Value| message["method"].as_str().unwrap_or("") == method;
            seen.messages.iter().filter(is_it).cloned().collect()
        };
        let seen = self.0.seen.lock().unwrap();
        let too_few = |seen: &mut Seen| matching(seen).len() < count;
        let (seen, waited) = self.0.changed.wait_timeout_while(seen, PATIENCE, too_few).unwrap();
        assert!(!waited.timed_out(), "no {count} of `{method}` in {:?}", seen.messages);
        matching(&seen)
    }

    fn serve(&self, socket: TcpStream) {
        socket.set_nodelay(true).unwrap();
        let mut lines = BufReader::new(socket.try_clone().unwrap()).lines().map_while(Result::ok);
        let Some(pid) = lines.next().and_then(|line| line.parse().ok()) else { return };
        let peer = Peer { pid, socket: Arc::new(Mutex::new(socket)) };
        self.0.seen.lock().unwrap().peers.push(peer.clone());
        let messages = lines.map_while(|line| serde_json::from_str::<Value>(&line).ok());
        for message in messages.take_while(|message| message != "eof") {
            self.0.seen.lock().unwrap().messages.push(message.clone());
            self.0.changed.notify_all();
            if !(self.0.script)(&peer, &message) {
                self.answer(&peer, &message);
            }
        }
        peer.exit();
    }

    fn answer(&self, peer: &Peer, message: &Value) {
        let (Some(method), Some(id)) = (message["method"].as_str(), message.get("id")) else {
            return;
        };
        let params = &message["params"];
        match method {
            "initialize" => peer.greet(message, json!({"tools": {"listChanged": true}})),
            "ping" => peer.reply(message, json!({})),
            "tools/list" => {
                let tools = self.0.seen.lock().unwrap().tools.clone();
                peer.reply(message, json!({"tools": tools}));
            }
            "tools/call" => {
                let name = params["name"].as_str().unwrap();
                peer.reply_text(message, &format!("{name} got {}", params["arguments"]));
            }
            _ => {
                let error = json!({"code": -32601, "message": "Method not found"});
                peer.send(json!({"id": id, "error": error}));
            }
        }
    }
}

impl Peer {
    /// Writes one line to the server's standard output.
    pub fn print(&self, line: &str) {
        let _ = self.socket.lock().unwrap().write_all(format!("{line}\n").as_bytes());
    }

    /// Sends a message, with `jsonrpc` added.
    pub fn send(&self, mut message: Value) {
        message["jsonrpc"] = "2.0".into();
        self.print(&message.to_string());
    }

    pub fn reply(&self, request: &Value, result: Value) {
        self.send(json!({"id": request["id"], "result": result}));
    }

    pub fn reply_text(&self, request: &Value, text: &str) {
        self.reply(request, json!({"content": [{"type": "text", "text": text}]}));
    }

    /// Answers `initialize`.
    pub fn greet(&self, request: &Value, capabilities: Value) {
        let info = json!({"name": "scripted", "version": "1"});
        let greeting = json!({"protocolVersion": "2025-06-18", "capabilities": capabilities, "serverInfo": info});
        self.reply(request, greeting);
    }

    /// Ends the process.
    pub fn exit(&self) {
        let _ = self.socket.lock().unwrap().shutdown(Shutdown::Both);
    }
}
