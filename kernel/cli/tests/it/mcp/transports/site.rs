//! An HTTP server that a test scripts, with one request on each connection.

use std::collections::HashMap;
use std::io::{BufRead, BufReader, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::sync::{Arc, Mutex};

use serde_json::{Value, json};

use crate::support::wait_until;

#[derive(Clone)]
pub struct Site {
    pub origin: String,
    seen: Arc<Mutex<Vec<Seen>>>,
}

#[derive(Clone, Debug)]
pub struct Seen {
    /// A POST's JSON-RPC method, if it has one; or else the HTTP method.
    pub what: String,
    pub path: String,
    pub body: Value,
    headers: HashMap<String, String>,
}

/// The connection ends when this is dropped.
pub struct Exchange {
    pub seen: Seen,
    socket: TcpStream,
}

impl Site {
    pub fn start(script: impl Fn(Exchange) + Send + Sync + 'static) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let origin = format!("http://{}", listener.local_addr().unwrap());
        let (site, script) = (Self { origin, seen: Arc::default() }, Arc::new(script));
        let all = site.seen.clone();
        std::thread::spawn(move || {
            for socket in listener.incoming().map_while(Result::ok) {
                let (all, script) = (all.clone(), script.clone());
                std::thread::spawn(move || {
                    let Some(seen) = read(&socket) else { return };
                    all.lock().unwrap().push(seen.clone());
                    script(Exchange { seen, socket });
                });
            }
        });
        site
    }

    pub fn url(&self) -> String {
        format!("{}/mcp", self.origin)
    }

    pub fn all(&self) -> Vec<Seen> {
        self.seen.lock().unwrap().clone()
    }

    /// The requests of this kind, once there are at least `count`.
    pub fn wait_for(&self, what: &str, count: usize) -> Vec<Seen> {
        let matching = || Vec::from_iter(self.all().into_iter().filter(|seen| seen.what == what));
        wait_until(what, || matching().len() >= count);
        matching()
    }

    /// How often this tool was called.
    pub fn calls(&self, tool: &str) -> usize {
        self.all().iter().filter(|seen| seen.tool() == tool).count()
    }
}

fn read(socket: &TcpStream) -> Option<Seen> {
    let mut reader = BufReader::new(socket);
    let mut head = reader.by_ref().lines().map_while(Result::ok).take_while(|it| !it.is_empty());
    let first = head.next()?;
    let split = |line: String| line.split_once(": ").map(|(a, b)| (a.to_lowercase(), b.to_owned()));
    let headers: HashMap<_, _> = head.filter_map(split).collect();
    let mut body = vec![0; headers.get("content-length").map_or(0, |it| it.parse().unwrap())];
    reader.read_exact(&mut body).ok()?;
    let body: Value = serde_json::from_slice(&body).unwrap_or_default();
    let mut words = first.split(' ');
    let what = body["method"].as_str().unwrap_or(words.next()?).into();
    Some(Seen { what, path: words.next()?.into(), body, headers })
}

impl Seen {
    pub fn header(&self, name: &str) -> &str {
        self.headers.get(name).map_or("", String::as_str)
    }

    pub fn tool(&self) -> &str {
        self.body["params"]["name"].as_str().unwrap_or_default()
    }

    pub fn response(&self, result: Value) -> Value {
        json!({"jsonrpc": "2.0", "id": self.body["id"], "result": result})
    }
}

pub fn greeting(revision: &str) -> Value {
    json!({"protocolVersion": revision, "capabilities": {"tools": {}}})
}

impl Exchange {
    pub fn write(&self, text: &str) {
        let _ = (&self.socket).write_all(text.as_bytes());
    }

    /// Each of `headers` ends in CRLF.
    pub fn respond(&self, status: u16, headers: &str, body: &str) {
        self.write(&format!("HTTP/1.1 {status} X\r\nconnection: close\r\n{headers}\r\n{body}"));
    }

    pub fn reply(&self, result: Value) {
        let body = self.seen.response(result).to_string();
        self.respond(200, "content-type: application/json\r\n", &body);
    }

    pub fn begin_events(&self) {
        self.respond(200, "content-type: text/event-stream; charset=utf-8\r\n", ": hello\r\n\r\n");
    }

    pub fn event(&self, mut message: Value) {
        message["jsonrpc"] = "2.0".into();
        self.write(&format!("event: message\r\ndata: {message}\r\n\r\n"));
    }

    /// Returns when the client closes the connection.
    pub fn hold(&self) {
        let _ = (&self.socket).read(&mut [0]);
    }

    /// As a server of 2025-06-18 that has the one tool `hello`, and calls its session `session`.
    pub fn answer_as_usual(&self, session: &str) {
        match &*self.seen.what {
            "server/discover" => self.respond(400, "", "Bad Request: Server not initialized"),
            "initialize" => {
                let body = self.seen.response(greeting("2025-06-18")).to_string();
                self.respond(200, &format!("mcp-session-id: {session}\r\n"), &body);
            }
            "GET" => self.respond(405, "", ""),
            "tools/list" => self.reply(json!({"tools": [crate::mcp::scripted::tool("hello", "")]})),
            "tools/call" => self.reply(json!({"content": [{"type": "text", "text": "hi"}]})),
            _ => self.respond(202, "", ""),
        }
    }
}
